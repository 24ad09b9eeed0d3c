"""From papers to checked cards, by way of two language models that code keeps honest."""

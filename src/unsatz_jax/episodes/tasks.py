"""What Inspect AI loads on start: the tasks, as `unsatz_jax/NAME`. Anything heavy is imported on use."""

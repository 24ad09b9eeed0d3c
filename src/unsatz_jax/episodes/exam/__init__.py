"""The ENSO exam for an agent: three phases in a sandbox, and the grading of its checkpoints afterwards."""

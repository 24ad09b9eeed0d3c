"""Text to `Program` and back. Nothing here imports JAX."""

"""The engine's kernels on an NVIDIA GPU: each item of a batch runs on a block of threads, with loops of its own."""

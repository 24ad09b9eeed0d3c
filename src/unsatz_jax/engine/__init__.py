"""Programs and arrays to numbers. Nothing here reads a file or prints."""

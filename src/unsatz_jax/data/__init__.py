"""Tables and program files in, results out."""

"""transformers models on this machine. Importing this package loads torch."""

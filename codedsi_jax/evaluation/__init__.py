"""Rankings in, metrics and run files out."""

"""The NumPy path, which answers one query or encodes a few documents before JAX could have been imported."""

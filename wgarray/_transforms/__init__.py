"""Functions that turn NumPy programs into other programs."""

"""NumPy's chapter on sorting, searching and counting."""

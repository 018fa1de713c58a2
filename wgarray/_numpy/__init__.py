"""NumPy's functions, composed from the primitives. One file to a topic."""

"""NumPy's chapter of mathematical functions, apart from the ufuncs, which are in `ufuncs`."""

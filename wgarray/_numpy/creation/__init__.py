"""NumPy's array creation routines. Those that read files or text are in `_numpy.io`."""

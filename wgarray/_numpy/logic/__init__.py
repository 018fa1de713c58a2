"""NumPy's logic functions.

Those that are ufuncs are in `_numpy.ufuncs`, and `all` and `any` are in `maths.reductions`.
"""

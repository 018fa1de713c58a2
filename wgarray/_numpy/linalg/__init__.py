"""NumPy's chapter on linear algebra: `numpy.linalg`, and the products of the main namespace.

`eig` and `eigvals` have no device code, and are in `host_only`.
"""

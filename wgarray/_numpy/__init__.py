"""NumPy's functions, composed from the primitives.

The folders and files follow the chapters of NumPy's reference. `arguments` holds what they share,
and `mirror` supplies the names that wgarray takes from NumPy as they are.
"""

"""NumPy's array manipulation routines.

`asarray` and its variants are in `creation.from_data`, `copyto` is in `indexing.put`, and `unique`
is in `sets`.
"""

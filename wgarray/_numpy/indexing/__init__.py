"""NumPy's indexing routines: making index arrays, taking, putting and iterating.

`nonzero` and `where` are in `sorting.searching`, and `ogrid` is in `creation.grids`. Indexing
itself, `x[key]`, is in `_array.indexing`.
"""

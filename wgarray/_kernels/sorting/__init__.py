"""Kernels that sort and search.

Rows that fit in workgroup memory are sorted by `bitonic`. Longer ones go to `merge` or to `radix`,
whichever a model of their costs prefers. All of them compare the keys that `keys` defines.
"""

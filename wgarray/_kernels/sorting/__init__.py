"""Kernels that sort and search.

Rows that fit in workgroup memory are sorted by `bitonic`. Longer ones go to `merge` or to `radix`,
whichever a model of their costs prefers. `select` finds a few ranks without sorting, and `search`
finds places in a sorted row. All of them compare the keys that `keys` defines.
"""

"""Lazy evaluation: `apply` appends to a `tape`, whose flush runs a cached `plan`.

A plan is made by `fusion` (which values are stored), `schedule` (the kernels and their order)
and `registers` (which buffer holds what).
"""

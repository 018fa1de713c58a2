"""The reading and checking of arguments, which the functions of all chapters share.

- `aliases`: the types of the arguments that recur in public signatures.
- `common`: integers, shapes, axes, `copy`, `order`, `casting` and `out`.
- `indices`: arrays of indices, their bounds, and `mode`.
- `operands`: whether an array argument goes to the device or stays on the host.
"""

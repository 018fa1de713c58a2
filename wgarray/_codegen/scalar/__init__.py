"""Scalar arithmetic, written in Python and traced into WGSL.

- `value` and `tracing` are the language: expressions, variables, control flow and functions.
- `native`, `pairs` and `softfloat` implement its machine types, and `deferred` keeps the code of
  emulated float64 short. `routes` replaces single operations that a device gets wrong.
- `real`, `integer`, `complexes`, `casts`, `fields` and `remainder` give NumPy's meaning to the
  operations on each kind of dtype.
- `operation` gathers the code of one operation for all dtypes.
"""

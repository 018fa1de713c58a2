"""Scalar arithmetic, written in Python and traced into WGSL.

`value` and `tracing` are the language; `native`, `pairs` and `softfloat` implement its types;
the other modules give NumPy's meaning to each kind of dtype.
"""

"""Transcendental functions, written once for float32 and float64.

WGSL's own are far less accurate than NumPy's in float32, and compile to garbage in float64. A
function whose name ends in `_wide` takes or returns a `DoubleWord`, or its two parts.
"""

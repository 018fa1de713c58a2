"""Transcendental functions, written once for float32 and float64.

WGSL's own are far from NumPy's in float32, and compile to garbage in float64.
"""

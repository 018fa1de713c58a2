"""The names by which `_kernels/fft/roots.py` imports two helpers."""

from wgarray._codegen.maths.double_word import DoubleWord as Wide
from wgarray._codegen.maths.polynomials import polynomial

__all__ = ["Wide", "polynomial"]

"""Convolution and correlation of vectors."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy

from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.operands import require_vector
from wgarray._numpy.manipulation.shapes import atleast_1d
from wgarray._primitives import correlate as primitive
from wgarray._types import ArrayLike

ConvolutionMode: TypeAlias = Literal["valid", "same", "full"]


def _mode_number(mode: ConvolutionMode) -> int:
    """Return 0, 1 or 2 for the mode "valid", "same" or "full".

    NumPy checks the mode on a tiny call, and the length of its result tells the three apart.
    """
    return len(numpy.correlate((0, 0), (0, 0), mode)) - 1


def _vectors(a: Array, v: Array) -> list[ndarray]:
    """Check that both operands are vectors that are not empty, and return them in one dtype."""
    for x, name in ((a, "first"), (v, "second")):
        require_vector(x)
        if not x.size:
            raise ValueError(f"{name} array argument cannot be empty")
    dtype = numpy.promote_types(a.dtype, v.dtype)
    return [to_device(a, dtype), to_device(v, dtype)]


def _slide(signal: Array, taps: Array, mode: int, centre: int) -> ndarray:
    """Return the correlation of a signal with taps that are no more in number than its samples.

    `mode` comes from `_mode_number`. In mode "same", tap `centre` meets sample 0 in the first
    result.
    """
    n, m = signal.size, taps.size
    count, shift = [(n - m + 1, 0), (n, -centre), (n + m - 1, 1 - m)][mode]
    return wrap(primitive.correlate(signal, taps, count, shift))


@implements(numpy.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: ConvolutionMode = "valid") -> ndarray:
    """Slide the conjugate of `v` along `a`, and return the sum of the products at each shift.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    number, (a, v) = _mode_number(mode), _vectors(*all_to_device([a, v]))
    if a.size >= v.size:
        return _slide(a, v.conj(), number, v.size // 2)
    return _slide(v.conj()[::-1], a[::-1], number, (a.size - 1) // 2)


@implements(numpy.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: Any = "full") -> ndarray:
    """Slide the reverse of `v` along `a`, and return the sum of the products at each shift.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    given = _vectors(*map(atleast_1d, all_to_device([a, v])))
    signal, taps = sorted(given, key=len, reverse=True)
    return _slide(signal, taps[::-1], _mode_number(mode), taps.size // 2)

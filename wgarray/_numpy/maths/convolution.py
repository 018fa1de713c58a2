"""Convolution and correlation of vectors."""

from typing import Any

import numpy

from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._numpy.manipulation.shapes import atleast_1d
from wgarray._primitives import correlate as primitive


def require_vector(x: Array) -> None:
    if x.ndim != 1:
        raise ValueError(
            f"object {'too deep' if x.ndim else 'of too small depth'} for desired array"
        )


def _mode_number(mode: Any) -> int:
    """NumPy judges the mode, and the length of its result tells valid, same and full apart."""
    return len(numpy.correlate((0, 0), (0, 0), mode)) - 1


def _vectors(a: Array, v: Array) -> list[Any]:
    for x, name in ((a, "first"), (v, "second")):
        require_vector(x)
        if not x.size:
            raise ValueError(f"{name} array argument cannot be empty")
    dtype = numpy.promote_types(a.dtype, v.dtype)
    return [to_device(a, dtype), to_device(v, dtype)]


def _slide(signal: Array, taps: Array, mode: int, centre: int) -> Any:
    """The taps are no longer than the signal. In mode "same", tap `centre` meets sample 0."""
    n, m = signal.size, taps.size
    count, shift = [(n - m + 1, 0), (n, -centre), (n + m - 1, 1 - m)][mode]
    return wrap(primitive.correlate(signal, taps, count, shift))


@implements(numpy.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    """Slide one sequence, conjugated, along another and sum the products at each shift."""
    mode, (a, v) = _mode_number(mode), _vectors(*all_to_device([a, v]))
    if a.size >= v.size:
        return _slide(a, v.conj(), mode, v.size // 2)
    return _slide(v.conj()[::-1], a[::-1], mode, (a.size - 1) // 2)


@implements(numpy.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    """Slide one sequence, reversed, along another and sum the products at each shift."""
    given = _vectors(*map(atleast_1d, all_to_device([a, v])))
    signal, taps = sorted(given, key=len, reverse=True)
    return _slide(signal, taps[::-1], _mode_number(mode), taps.size // 2)

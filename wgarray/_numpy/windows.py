"""Window functions, and the two special functions that go with them."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from wgarray._array.convert import stream_among, to_device
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT64
from wgarray._numpy.creation import from_shape, ranges
from wgarray._numpy.maths.special import i0


def _number(length: Any) -> float:
    if numpy.ndim(length):
        raise ValueError("the length of a window must be a scalar")
    return float(length + 0.0)


def _window(length: Any, shape: Callable[[Any], Any]) -> Any:
    """`shape` is a function of the position, from -1 to 1."""
    device, length = stream_among([length]).device, _number(length)
    if length <= 1:
        return from_shape.ones(int(length == 1), device=device)
    return shape(ranges.arange(1 - length, length, 2, device=device) / (length - 1))


@implements(numpy.bartlett, creates=True)
def bartlett(M: Any) -> Any:
    """A triangular window of `M` points."""
    return _window(M, lambda x: 1 - abs(x))


@implements(numpy.blackman, creates=True)
def blackman(M: Any) -> Any:
    """Blackman's window of `M` points, a sum of three cosine terms."""
    return _window(
        M, lambda x: 0.42 + 0.5 * numpy.cos(math.pi * x) + 0.08 * numpy.cos(2 * math.pi * x)
    )


@implements(numpy.hamming, creates=True)
def hamming(M: Any) -> Any:
    """Hamming's window of `M` points, a raised cosine whose ends are 0.08."""
    return _window(M, lambda x: 0.54 + 0.46 * numpy.cos(math.pi * x))


@implements(numpy.hanning, creates=True)
def hanning(M: Any) -> Any:
    """Hann's window of `M` points, a raised cosine whose ends are 0."""
    return _window(M, lambda x: 0.5 + 0.5 * numpy.cos(math.pi * x))


@implements(numpy.kaiser, creates=True)
def kaiser(M: Any, beta: Any) -> Any:
    """Kaiser's window of `M` points, which narrows as `beta` grows."""
    device, length = stream_among([beta, M]).device, _number(M)
    if length == 1:
        return from_shape.ones(1, device=device)
    centre = (length - 1) / 2
    x = (ranges.arange(length, device=device) - centre) / centre
    beta = to_device(beta, None, stream_among([x]))
    if beta.ndim:
        raise ValueError("beta must be a scalar")
    return i0(beta * numpy.sqrt(1 - x * x)) / i0(beta.astype(FLOAT64))

"""Window functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import numpy

from wgarray._array.convert import HostOnly, stream_among, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import FLOAT64
from wgarray._numpy import ufuncs
from wgarray._numpy.creation import from_shape, ranges
from wgarray._numpy.maths.special import i0
from wgarray._types import ArrayLike


def _host_length(length: Any) -> float:
    """Return the length of a window as a Python float. A device scalar is read."""
    if numpy.ndim(length):
        raise ValueError("the length of a window must be a scalar")
    if isinstance(length, numpy.longdouble):  # the window has that dtype too
        raise HostOnly(length.dtype)
    return float(length + 0.0)


def _window(length: SupportsFloat, shape: Callable[[ndarray], ndarray]) -> ndarray:
    """Return a window of `length` points, given its shape as a function on -1 to 1."""
    device, length = stream_among([length]).device, _host_length(length)
    if length <= 1:
        return from_shape.ones(int(length == 1), device=device)
    return shape(ranges.arange(1 - length, length, 2, device=device) / (length - 1))


@implements(numpy.bartlett, creates=True)
def bartlett(M: SupportsFloat) -> ndarray:
    """Return a triangular window of `M` points."""
    return _window(M, lambda x: 1 - abs(x))


@implements(numpy.blackman, creates=True)
def blackman(M: SupportsFloat) -> ndarray:
    """Return Blackman's window of `M` points, a sum of three cosine terms."""
    return _window(
        M, lambda x: 0.42 + 0.5 * ufuncs.cos(math.pi * x) + 0.08 * ufuncs.cos(2 * math.pi * x)
    )


@implements(numpy.hamming, creates=True)
def hamming(M: SupportsFloat) -> ndarray:
    """Return Hamming's window of `M` points, a raised cosine whose ends are 0.08."""
    return _window(M, lambda x: 0.54 + 0.46 * ufuncs.cos(math.pi * x))


@implements(numpy.hanning, creates=True)
def hanning(M: SupportsFloat) -> ndarray:
    """Return Hann's window of `M` points, a raised cosine whose ends are 0."""
    return _window(M, lambda x: 0.5 + 0.5 * ufuncs.cos(math.pi * x))


@implements(numpy.kaiser, creates=True)
def kaiser(M: SupportsFloat, beta: ArrayLike) -> ndarray:
    """Return Kaiser's window of `M` points, which narrows as `beta` grows."""
    device, length = stream_among([beta, M]).device, _host_length(M)
    if length == 1:
        return from_shape.ones(1, device=device)
    centre = (length - 1) / 2
    x = (ranges.arange(length, device=device) - centre) / centre
    beta = to_device(beta, None, stream_among([x]))
    if beta.ndim:
        raise ValueError("beta must be a scalar")
    return i0(beta * ufuncs.sqrt(1 - x * x)) / i0(beta.astype(FLOAT64))

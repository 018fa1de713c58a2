"""Window functions, and the two special functions that go with them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array.convert import tape_among, to_device
from wgarray._array.core import result
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT32, FLOAT64
from wgarray._numpy import creation, selection

# I0 is a power series in (x / 2) ** 2, and exp(x) / sqrt(x) times an asymptotic one in 1 / x.
_POWER_SERIES = [1 / math.factorial(k) ** 2 for k in range(35)]
_ASYMPTOTIC_SERIES = [
    math.prod(range(1, 2 * k, 2)) ** 2 / (math.factorial(k) * 8**k) / math.sqrt(2 * math.pi)
    for k in range(28)
]
# Where the second takes over, and the terms of each that reach the dtype's precision there.
_I0_PLANS = {FLOAT32: (8.0, 15, 14), FLOAT64: (18.0, 35, 28)}


def _series(coefficients: Sequence[float], x: Any) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _square_error(x: Any) -> Any:
    """What rounding takes from `x * x` in float64, found by splitting `x` into halves."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return (high * high - x * x) + (x - high) * (x + high)


@implements(numpy.i0)
def i0(x: Any) -> Any:
    """The modified Bessel function I0."""
    x = to_device(x)
    if x.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT64
    size = abs(x.astype(numpy.promote_types(dtype, FLOAT32)))
    border, near_terms, far_terms = _I0_PLANS[size.dtype]
    near = _series(_POWER_SERIES[:near_terms], 0.25 * (size * size))
    if dtype == FLOAT64:  # the slope by x ** 2, roughly, undoes what its rounding cost: up to 5 ulp
        near = near + near * (_square_error(size) / (2 * numpy.sqrt(size * size + 4)))
    far = _series(_ASYMPTOTIC_SERIES[:far_terms], 1 / size) / numpy.sqrt(size) * numpy.exp(size)
    return numpy.where(size <= border, near, far).astype(dtype, copy=False)


@implements(numpy.sinc)
def sinc(x: Any) -> Any:
    """sin(pi x) / (pi x), which is 1 at 0."""
    x = to_device(x)
    angle = math.pi * x
    return result(selection.where(angle == 0, 1, numpy.sin(angle) / angle))


def _number(length: Any) -> float:
    if numpy.ndim(length):
        raise ValueError("the length of a window must be a scalar")
    return float(length + 0.0)


def _window(length: Any, shape: Callable[[Any], Any]) -> Any:
    """`shape` is a function of the position, from -1 to 1."""
    device, length = tape_among([length]).device, _number(length)
    if length <= 1:
        return creation.ones(int(length == 1), device=device)
    return shape(creation.arange(1 - length, length, 2, device=device) / (length - 1))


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
    device, length = tape_among([beta, M]).device, _number(M)
    if length == 1:
        return creation.ones(1, device=device)
    centre = (length - 1) / 2
    x = (creation.arange(length, device=device) - centre) / centre
    beta = to_device(beta, None, tape_among([x]))
    if beta.ndim:
        raise ValueError("beta must be a scalar")
    return i0(beta * numpy.sqrt(1 - x * x)) / i0(beta.astype(FLOAT64))

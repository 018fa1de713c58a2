"""The Bessel function `i0`, and `sinc`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import result
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT32, FLOAT64, is_complex, is_float
from wgarray._numpy.sorting import searching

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
    if is_complex(x.dtype):
        raise TypeError("i0 not supported for complex values")
    dtype = x.dtype if is_float(x.dtype) else FLOAT64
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
    return result(searching.where(angle == 0, 1, numpy.sin(angle) / angle))

"""The Bessel function `i0`, and `sinc`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import result
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import FLOAT32, FLOAT64, component, is_complex, is_float
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.slopes import with_slope
from wgarray._numpy.sorting import searching
from wgarray._types import ArrayLike

# Near zero, I0 is a power series in (x / 2) ** 2. Further out, it is exp(x) / sqrt(x) times an
# asymptotic series in 1 / x.
_POWER_SERIES = [1 / math.factorial(k) ** 2 for k in range(35)]
_ASYMPTOTIC_SERIES = [
    math.prod(range(1, 2 * k, 2)) ** 2 / (math.factorial(k) * 8**k) / math.sqrt(2 * math.pi)
    for k in range(28)
]
# Its slope has series of the same kinds, of which the first is multiplied by x / 2.
_SLOPE_POWER_SERIES = [c / (k + 1) for k, c in enumerate(_POWER_SERIES)]
_SLOPE_ASYMPTOTIC_SERIES = [c * (1 + 2 * k) / (1 - 2 * k) for k, c in enumerate(_ASYMPTOTIC_SERIES)]
# For each dtype: the x at which the asymptotic series takes over, and how many terms each series
# needs there to reach the dtype's precision.
_I0_CROSSOVERS = {FLOAT32: (8.0, 15, 14), FLOAT64: (18.0, 35, 28)}

# Near zero, the slope of sin(t) / t is t times a series in t ** 2, since its closed form cancels.
_SINC_SLOPE_SERIES = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 12)]
_SINC_CROSSOVER = 1.5
_SINC_TERMS = {FLOAT32: 7, FLOAT64: 11}  # enough for the second derivative at the crossover


def _series(coefficients: Sequence[float], x: ndarray) -> ndarray:
    """Evaluate a polynomial by Horner's rule. Its coefficients start with the constant term."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _square_error(x: ndarray) -> ndarray:
    """Return the rounding error of `x * x` in float64, by Dekker's splitting of `x` into halves."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return (high * high - x * x) + (x - high) * (x + high)


def _i0_slope(x: ndarray) -> ndarray:
    """Return I1. Near zero it takes no `abs`, whose kink would hide the second derivative."""
    (border, near_terms, far_terms), size = _I0_CROSSOVERS[x.dtype], abs(x)
    near = 0.5 * x * _series(_SLOPE_POWER_SERIES[:near_terms], 0.25 * (x * x))
    far = _series(_SLOPE_ASYMPTOTIC_SERIES[:far_terms], 1 / size) / ufuncs.sqrt(size)
    return searching.where(size <= border, near, far * ufuncs.exp(size) * ufuncs.sign(x))


@implements(numpy.i0)
def i0(x: ArrayLike) -> ndarray:
    """Return the modified Bessel function of the first kind and order 0, for real `x`.

    It is computed from other series than NumPy's, so the last bits may differ.
    """
    x = to_device(x)
    if is_complex(x.dtype):
        raise TypeError("i0 not supported for complex values")
    dtype = x.dtype if is_float(x.dtype) else FLOAT64
    x = x.astype(numpy.promote_types(dtype, FLOAT32))
    size = abs(x)
    border, near_terms, far_terms = _I0_CROSSOVERS[size.dtype]
    near = _series(_POWER_SERIES[:near_terms], 0.25 * (size * size))
    if dtype == FLOAT64:
        # Rounding x ** 2 costs up to 5 ulp, which a rough derivative by x ** 2 wins back.
        near = near + near * (_square_error(size) / (2 * ufuncs.sqrt(size * size + 4)))
    far = _series(_ASYMPTOTIC_SERIES[:far_terms], 1 / size) / ufuncs.sqrt(size) * ufuncs.exp(size)
    found = with_slope(searching.where(size <= border, near, far), x, lambda: _i0_slope(x))
    return found.astype(dtype, copy=False)


def _sinc_slope(x: ndarray) -> ndarray:
    angle = math.pi * x.astype(numpy.promote_types(x.dtype, FLOAT32), copy=False)
    terms = _SINC_TERMS[component(angle.dtype)]
    near = angle * _series(_SINC_SLOPE_SERIES[:terms], angle * angle)
    far = (ufuncs.cos(angle) - ufuncs.sin(angle) / angle) / angle
    slope = math.pi * searching.where(abs(angle) < _SINC_CROSSOVER, near, far)
    return slope.astype(x.dtype, copy=False)


@implements(numpy.sinc)
def sinc(x: ArrayLike) -> ndarray:
    """Return `sin(pi * x) / (pi * x)`, and 1 where `x` is 0."""
    x = to_device(x)
    angle = math.pi * x
    found = result(searching.where(angle == 0, 1, ufuncs.sin(angle) / angle))
    return with_slope(found, x, lambda: _sinc_slope(x))

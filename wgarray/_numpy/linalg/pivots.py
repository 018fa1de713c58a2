"""Products of the pivots of an LU factorisation, which keep within the range of their dtype."""

from __future__ import annotations

import math

import numpy

from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_complex
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.slopes import differentiated_as
from wgarray._numpy.logic import truth
from wgarray._numpy.maths import reductions
from wgarray._numpy.sorting import searching


def sign_and_logarithm(factors: ndarray) -> tuple[ndarray, ndarray]:
    """Return the sign of the product along the last axis, and the logarithm of its magnitude."""
    size = abs(factors)
    singular, total = truth.any(size == 0, -1), reductions.sum(ufuncs.log(size), -1)
    logarithm = differentiated_as(searching.where(singular, -math.inf, total), total)
    if not is_complex(factors.dtype):
        sign = reductions.prod(1 - 2 * (factors < 0).astype(factors.dtype), -1)
        return searching.where(singular, 0, sign), logarithm
    # The outer `sign` restores the modulus of 1, from which the product drifts.
    sign = ufuncs.sign(reductions.prod(ufuncs.sign(factors), -1))
    return differentiated_as(searching.where(singular, 0, sign), sign), logarithm


def product_of_pivots(factors: ndarray) -> ndarray:
    """Return the product along the last axis."""
    sign, logarithm = sign_and_logarithm(factors)
    # The plain product is the more accurate, but only safe if no part of it can leave the range.
    span = reductions.sum(abs(ufuncs.log(abs(factors))), -1)
    safe = span < -math.log(numpy.finfo(factors.dtype).tiny)
    return searching.where(safe, reductions.prod(factors, -1), sign * ufuncs.exp(logarithm))

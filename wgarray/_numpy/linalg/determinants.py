"""Determinants, which are products of the pivots of an LU factorisation."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy

from wgarray._array.core import result, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_complex
from wgarray._numpy import ufuncs
from wgarray._numpy.linalg.matrix_stacks import as_matrices
from wgarray._numpy.logic import truth
from wgarray._numpy.maths import reductions
from wgarray._numpy.sorting import searching
from wgarray._primitives.linalg import lu
from wgarray._types import ArrayLike

# The result is NumPy's own named tuple. NumPy does not export it, and declares its fields as host
# arrays, so a type checker is shown this instead.
if TYPE_CHECKING:

    class SlogdetResult(NamedTuple):
        sign: ndarray
        logabsdet: ndarray

else:
    from wgarray._interop.numpy import SlogdetResult


def _determinant_factors(a: ArrayLike) -> ndarray:
    """Return, for each matrix, a vector of numbers whose product is its determinant."""
    a = as_matrices(a, square=True)
    return wrap(lu.determinant_factors(a)) if a.size else a.reshape(a.shape[:-1])


def _sign_and_logarithm(factors: ndarray) -> tuple[ndarray, ndarray]:
    """Return the sign of the product along the last axis, and the logarithm of its magnitude."""
    size = abs(factors)
    singular = truth.any(size == 0, -1)
    logarithm = searching.where(singular, -math.inf, reductions.sum(ufuncs.log(size), -1))
    if is_complex(factors.dtype):
        # The outer `sign` restores the modulus of 1, from which the product drifts.
        sign = ufuncs.sign(reductions.prod(ufuncs.sign(factors), -1))
    else:
        sign = reductions.prod(1 - 2 * (factors < 0).astype(factors.dtype), -1)
    return searching.where(singular, 0, sign), logarithm


@implements(numpy.linalg.slogdet)
def slogdet(a: ArrayLike) -> SlogdetResult:
    """Return the sign of each matrix's determinant, and the logarithm of its magnitude.

    Single precision is computed in single precision, where NumPy uses double.
    """
    return SlogdetResult(*map(result, _sign_and_logarithm(_determinant_factors(a))))


@implements(numpy.linalg.det)
def det(a: ArrayLike) -> ndarray:
    """Return the determinant of a square matrix, or of each in a stack.

    Single precision is computed in single precision, where NumPy uses double.
    """
    factors = _determinant_factors(a)
    sign, logarithm = _sign_and_logarithm(factors)
    # The plain product is the more accurate, but only safe if no part of it can leave the range.
    span = reductions.sum(abs(ufuncs.log(abs(factors))), -1)
    safe = span < -math.log(numpy.finfo(factors.dtype).tiny)
    product = reductions.prod(factors, -1)
    return result(searching.where(safe, product, sign * ufuncs.exp(logarithm)))

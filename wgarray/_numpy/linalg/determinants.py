"""Determinants, which are products of the pivots of an LU factorisation."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy

from wgarray._array.core import result, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.trace import requires_grad
from wgarray._numpy.linalg.cofactors import with_cofactor_slopes
from wgarray._numpy.linalg.matrix_stacks import as_matrices, stacked
from wgarray._numpy.linalg.pivots import product_of_pivots, sign_and_logarithm
from wgarray._numpy.linalg.placement import or_lapack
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


def _determinants(a: ndarray) -> ndarray:
    return product_of_pivots(_determinant_factors(a))


@implements(numpy.linalg.slogdet)
@or_lapack
def slogdet(a: ArrayLike) -> SlogdetResult:
    """Return the sign of each matrix's determinant, and the logarithm of its magnitude.

    Single precision is computed in single precision, where NumPy uses double.
    """
    return SlogdetResult(*map(result, sign_and_logarithm(_determinant_factors(a))))


@implements(numpy.linalg.det)
@or_lapack
def det(a: ArrayLike) -> ndarray:
    """Return the determinant of a square matrix, or of each in a stack.

    Single precision is computed in single precision, where NumPy uses double.
    """
    a = as_matrices(a, square=True)
    if a.size and requires_grad(a):
        return result(with_cofactor_slopes(_determinants, stacked(a)).reshape(a.shape[:-2]))
    return result(_determinants(a))

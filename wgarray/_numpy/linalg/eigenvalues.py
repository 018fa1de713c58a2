"""Eigenvalues and eigenvectors of symmetric and Hermitian matrices.

`eig` and `eigvals`, which take any square matrix, have no device code and are in `host_only`.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import component
from wgarray._names import stable
from wgarray._numpy import ufuncs
from wgarray._numpy.indexing import take
from wgarray._numpy.linalg.decomposition_rules import Decomposition, eigh_rule
from wgarray._numpy.linalg.jacobi import has_warm_start, orthogonalise, warm_start
from wgarray._numpy.linalg.matrix_stacks import (
    adjoint,
    as_matrices,
    frobenius,
    index_grid,
    largest_part,
    normalised,
    scale_factors,
    stacked,
    unstacked,
    zeros_beside,
)
from wgarray._numpy.linalg.placement import or_lapack
from wgarray._numpy.sorting import searching
from wgarray._numpy.sorting.sort import argsort
from wgarray._types import ArrayLike

Triangle: TypeAlias = Literal["L", "U", "l", "u"]

LOOSE_BOUND_ORDER = 8  # up to this order, the Frobenius norm is close enough to the spectral norm
SHIFT = 1.25  # the multiple of the bound on the eigenvalues that is added to the diagonal


@stable
class EighResult(NamedTuple):
    """The eigenvalues, and the eigenvectors as columns, that `eigh` returns."""

    eigenvalues: ndarray
    eigenvectors: ndarray


def _spectral_bound(a: ndarray) -> ndarray:
    """Return a positive bound on the magnitudes of the eigenvalues of scaled Hermitian matrices."""
    size = frobenius(a)
    zero = size == 0
    size = searching.where(zero, 1, size)
    if a.shape[1] <= LOOSE_BOUND_ORDER:
        return size
    power = a * (1 / size)
    for _ in range(3):  # the eighth power gives a bound within a factor of n ** (1 / 16)
        power = power @ power
    return searching.where(zero, 1, size * ufuncs.sqrt(ufuncs.sqrt(ufuncs.sqrt(frobenius(power)))))


def _eigh(a: ndarray) -> tuple[ndarray, ndarray]:
    """Return the eigenvalues and eigenvectors of a stack, reading only the lower triangles.

    A shift makes each matrix positive definite and well conditioned. Its singular vectors are then
    the eigenvectors, and they are the rotated rows themselves, so no rotations need be accumulated.
    """
    n, failure = a.shape[1], "Eigenvalues did not converge"
    i, j = index_grid(a, n, n)
    a = searching.where(i > j, a, searching.where(i == j, a.real, adjoint(a)))
    largest = largest_part(a, (1, 2))
    finite = ufuncs.isfinite(largest)
    if n > 2 and not finite.all():  # LAPACK does not iterate on a smaller one, and gives NaN
        raise LinAlgError(failure)
    down, up = scale_factors(largest)
    scaled = searching.where(finite, a * down, 0)
    rows = scaled + (i == j) * (SHIFT * _spectral_bound(scaled))
    if has_warm_start(n):
        rows = warm_start(scaled) @ rows
    rows = normalised(orthogonalise(rows, [], failure))
    # Rayleigh quotients, unlike the lengths of the rows, lose nothing to the shift.
    values = ((rows @ scaled) * rows.conj()).real.sum(2)
    order = argsort(values, axis=1)
    values = take.take_along_axis(values, order, 1) * up[:, 0]
    vectors = adjoint(take.take_along_axis(rows, order[:, :, None], 1))
    if n == 1:
        return a[:, 0].real.copy(), vectors
    return searching.where(finite[:, 0], values, math.nan), searching.where(
        finite, vectors, math.nan
    )


@implements(numpy.linalg.eigh)
@or_lapack
def eigh(a: ArrayLike, UPLO: Triangle = "L") -> EighResult:
    """Return the ascending eigenvalues, and the eigenvectors as columns, of Hermitian matrices.

    Only the triangle that `UPLO` names is read, so only it has a gradient. The eigenvectors may
    have other signs or phases than NumPy's. Single precision is computed in single precision, where
    NumPy uses double. A matrix larger than 2 by 2 that is not finite raises LinAlgError.
    """
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = as_matrices(a, square=True)
    if not a.size:
        return EighResult(
            zeros_beside(a, *a.shape[:-1], dtype=component(a.dtype)), zeros_beside(a, *a.shape)
        )
    results = [(a.shape[-1:], component(a.dtype)), (a.shape[-2:], a.dtype)]
    lower = stacked(a) if UPLO.upper() == "L" else adjoint(stacked(a))
    values, vectors = Decomposition(_eigh, results, eigh_rule)(lower)
    return EighResult(unstacked(values, a), unstacked(vectors, a))


@implements(numpy.linalg.eigvalsh)
@or_lapack
def eigvalsh(a: ArrayLike, UPLO: Triangle = "L") -> ndarray:
    """Return the ascending eigenvalues of a symmetric or Hermitian matrix, or of each in a stack.

    This takes as long as `eigh`. Single precision is computed in single precision, where NumPy uses
    double. A matrix larger than 2 by 2 that is not finite raises LinAlgError.
    """
    return eigh(a, UPLO).eigenvalues

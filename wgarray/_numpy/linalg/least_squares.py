"""Least squares and pseudo-inverses, which are computed from the SVD."""

from __future__ import annotations

import math
from typing import Any, SupportsFloat

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import all_to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._core.trace import is_traced, requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, FLOAT64, component
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.common import NOT_GIVEN
from wgarray._numpy.arguments.results import giving_host_scalars
from wgarray._numpy.linalg.decomposition_rules import Decomposition, hermitian_from_lower, pinv_rule
from wgarray._numpy.linalg.decompositions import SVDResult, svd
from wgarray._numpy.linalg.matrix_stacks import (
    adjoint,
    as_matrices,
    per_matrix,
    require_matrix,
    squared_moduli,
    stacked,
    unstacked,
    zeros_beside,
)
from wgarray._numpy.linalg.placement import or_lapack
from wgarray._numpy.sorting import searching
from wgarray._types import ArrayLike

# In single precision, a singular value may be mostly rounding error if its ratio to the largest is
# below this times the square root of the matrix's longer side.
SINGLE_NOISE = 2e-6
# The derivative of `pinv` takes the singular values that a cutoff up to this drops to be zero.
NOISE_CUTOFF = 1e-6


def _truncated_svd(
    a: ndarray, rcond: float | ndarray, hermitian: bool = False
) -> tuple[SVDResult, ndarray]:
    """Return the reduced SVD, and which singular values are above `rcond` times the largest.

    NumPy factorises single precision in double, and its default cutoffs count on that. So if a
    value that is mostly rounding error might be kept, the SVD is repeated in double precision, and
    the result has that wider dtype.
    """
    found = svd(a, full_matrices=False, hermitian=hermitian)
    largest = found.S[..., :1]
    if found.S.dtype == FLOAT32:
        noise = SINGLE_NOISE * math.sqrt(max(a.shape[-2:]))
        in_doubt = rcond < noise if is_traced(a) else (noise * largest > found.S) & (rcond < noise)
        if (isinstance(in_doubt, Value) and is_traced(in_doubt)) or numpy.any(in_doubt):
            return _truncated_svd(a.astype(numpy.promote_types(a.dtype, FLOAT64)), rcond, hermitian)
    return found, rcond * largest < found.S


def _pinv(a: ndarray, rcond: float | ndarray, hermitian: bool) -> ndarray:
    """Return the pseudo-inverses of matrices, from their truncated SVD."""
    (u, values, vh), kept = _truncated_svd(a, rcond, hermitian)
    inverses = searching.where(kept, 1 / values, 0)
    return ((adjoint(vh) * inverses[..., None, :]) @ adjoint(u)).astype(a.dtype, copy=False)


@implements(numpy.linalg.pinv)
def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = NOT_GIVEN,
) -> ndarray:
    """Return the pseudo-inverse of each matrix, treating its small singular values as zero.

    Single precision is computed in single precision, unless a singular value that is mostly
    rounding error might be kept. The work is then done in double precision, as NumPy always does
    it.
    """
    if rcond is not None and rtol is not NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    a = as_matrices(a, square=False)
    if rcond is None:
        rcond = 1e-15 if rtol is NOT_GIVEN else rtol
    if rcond is None:
        rcond = max(a.shape[-2:]) * float(numpy.finfo(a.dtype).eps)
    if not a.size:
        return zeros_beside(a, *a.mT.shape)
    if not isinstance(rcond, int | float) or rcond > NOISE_CUTOFF or not requires_grad(a):
        return _pinv(a, per_matrix(rcond, a), hermitian)
    stack = hermitian_from_lower(stacked(a)) if hermitian else stacked(a)
    results = [(a.mT.shape[-2:], a.dtype)]
    return unstacked(
        Decomposition(lambda x: [_pinv(x, rcond, hermitian)], results, pinv_rule)(stack)[0], a
    )


@giving_host_scalars()
@implements(numpy.linalg.lstsq)
@or_lapack
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: SupportsFloat | None = None
) -> tuple[ndarray, ndarray, numpy.int32 | ndarray, ndarray]:
    """Return the `x` that minimises `norm(a @ x - b)`, with residuals, rank and singular values.

    Single precision is computed in single precision, unless a singular value that is mostly
    rounding error might be kept. The work is then done in double precision, as NumPy always does
    it.

    Inside `jit` or `vmap` the rank is not known, so it is a device scalar, and the residuals are
    given whenever `a` has more rows than columns.
    """
    a, b = all_to_device([a, b])
    is_vector = b.ndim == 1
    b = b[:, None] if is_vector else b
    require_matrix(a)
    require_matrix(b)
    if len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    a, b = as_matrices(a, square=False), as_matrices(b, square=False)
    (m, n), dtype = a.shape, numpy.promote_types(a.dtype, b.dtype)
    eps, real = float(numpy.finfo(FLOAT64).eps), component(dtype)
    cutoff = eps * max(m, n) if rcond is None else float(rcond)
    if not 0 < cutoff < 1:  # as in LAPACK
        cutoff = eps / 2
    message = "SVD did not converge in Linear Least Squares"
    a = unless_any(a, ~ufuncs.isfinite(a), LinAlgError, message)
    (u, values, vh), kept = _truncated_svd(a.astype(dtype, copy=False), cutoff)
    rank: Any = kept.sum(dtype="int32")
    rank = rank if is_traced(rank) else numpy.int32(int(rank))
    if requires_grad(a):
        x = pinv(a.astype(dtype, copy=False), cutoff) @ b
        fitted = a @ x
    else:
        projected = adjoint(u) @ b
        x = adjoint(vh) @ searching.where(kept[:, None], projected / values[:, None], 0)
        fitted = u @ projected
    has_residuals = n < m and (isinstance(rank, Value) or rank == n)
    residuals = squared_moduli(b - fitted).sum(0) if has_residuals else zeros_beside(a, 0)
    x = (x[:, 0] if is_vector else x).astype(dtype)
    return x, residuals.real.astype(real), rank, values.astype(real)

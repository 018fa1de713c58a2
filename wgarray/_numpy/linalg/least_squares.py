"""Pseudo-inverses, ranks and least squares, which rest on the SVD."""

import math
from typing import Any

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.value_checks import raise_if_any
from wgarray._core.trace import is_traced, requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, FLOAT64, component
from wgarray._engine.apply import stream_for
from wgarray._numpy.linalg.decomposition_rules import (
    Decomposition,
    hermitian_from_lower,
    pinv_rule,
)
from wgarray._numpy.linalg.decompositions import (
    SVDResult,
    squared_moduli,
    stacked,
    svd,
    unstacked,
    zeros_beside,
)
from wgarray._numpy.linalg.products import require_matrix
from wgarray._numpy.linalg.solvers import adjoint, as_matrices

SINGLE_NOISE = 2e-6  # times the root of the longer side: a relative singular value in doubt
NOISE_CUTOFF = 1e-6  # what a cutoff up to this drops is zero, as far as a derivative is concerned
_UNSET: Any = numpy._NoValue


def _per_matrix(tolerance: Any, like: Any) -> Any:
    """A tolerance for each matrix, to set against its singular values."""
    if isinstance(tolerance, int | float):
        return tolerance
    return to_device(tolerance, stream=stream_for([like]))[..., None]


def _truncated_svd(a: Any, rcond: Any, hermitian: bool = False) -> tuple[SVDResult, Any]:
    """The reduced SVD, and which of its values are above `rcond` times the largest.

    NumPy factors single precision in double, and its default cutoffs count on that. So must we,
    where a value that is mostly rounding error might be kept. The SVD is then of the wider dtype.
    """
    found = svd(a, full_matrices=False, hermitian=hermitian)
    largest = found.S[..., :1]
    if found.S.dtype == FLOAT32:
        noise = SINGLE_NOISE * math.sqrt(max(a.shape[-2:]))
        in_doubt = rcond < noise if is_traced(a) else (noise * largest > found.S) & (rcond < noise)
        if (isinstance(in_doubt, Value) and is_traced(in_doubt)) or numpy.any(in_doubt):
            return _truncated_svd(a.astype(numpy.promote_types(a.dtype, FLOAT64)), rcond, hermitian)
    return found, rcond * largest < found.S


def _pinv(a: Any, rcond: Any, hermitian: bool) -> Any:
    (u, values, vh), kept = _truncated_svd(a, rcond, hermitian)
    inverses = numpy.where(kept, 1 / values, 0)
    return ((adjoint(vh) * inverses[..., None, :]) @ adjoint(u)).astype(a.dtype, copy=False)


@implements(numpy.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    """The pseudo-inverse of matrices, treating small singular values as zero."""
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    a = as_matrices(a, square=False)
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rtol
    if rcond is None:
        rcond = max(a.shape[-2:]) * float(numpy.finfo(a.dtype).eps)
    if not a.size:
        return zeros_beside(a, *a.mT.shape)
    if not isinstance(rcond, int | float) or rcond > NOISE_CUTOFF or not requires_grad(a):
        return _pinv(a, _per_matrix(rcond, a), hermitian)
    stack = hermitian_from_lower(stacked(a)) if hermitian else stacked(a)
    kinds = [(a.mT.shape[-2:], a.dtype)]
    return unstacked(
        Decomposition(lambda x: [_pinv(x, rcond, hermitian)], kinds, pinv_rule)(stack)[0], a
    )


@implements(numpy.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The number of singular values above a tolerance."""
    if rtol is not None and tol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a: Any = to_device(A)
    if a.ndim < 2:
        return int((a != 0).any())
    values = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return numpy.count_nonzero(values > _per_matrix(tol, a), axis=-1)
    if rtol is None:
        rtol = max(a.shape[-2:]) * float(numpy.finfo(values.dtype).eps)
    return numpy.count_nonzero(values > values[..., :1] * _per_matrix(rtol, a), axis=-1)


@implements(numpy.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    """The x that minimises `norm(a @ x - b)`, with residuals, rank and singular values."""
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
    rcond = eps * max(m, n) if rcond is None else float(rcond)
    if not 0 < rcond < 1:  # as in LAPACK
        rcond = eps / 2
    raise_if_any(~numpy.isfinite(a), LinAlgError, "SVD did not converge in Linear Least Squares")
    (u, values, vh), kept = _truncated_svd(a.astype(dtype, copy=False), rcond)
    rank: Any = kept.sum(dtype="int32")
    rank = rank if is_traced(rank) else numpy.int32(int(rank))
    if requires_grad(a):
        x = pinv(a.astype(dtype, copy=False), rcond) @ b
        fitted = a @ x
    else:
        projected = adjoint(u) @ b
        x = adjoint(vh) @ numpy.where(kept[:, None], projected / values[:, None], 0)
        fitted = u @ projected
    has_residuals = n < m and (isinstance(rank, Value) or rank == n)
    residuals = squared_moduli(b - fitted).sum(0) if has_residuals else zeros_beside(a, 0)
    x = (x[:, 0] if is_vector else x).astype(dtype)
    return x, residuals.real.astype(real), rank, values.astype(real)

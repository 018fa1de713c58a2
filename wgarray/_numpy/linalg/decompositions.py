"""The Cholesky, QR and singular value decompositions.

The private functions work on stacks of the shape (batch, rows, columns).
"""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple, overload

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import HostOnly
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.trace import innermost, requires_grad
from wgarray._dtypes import component
from wgarray._errors import with_user_line
from wgarray._kernels.linalg.jacobi import negligible
from wgarray._names import stable
from wgarray._numpy import ufuncs
from wgarray._numpy.indexing import take
from wgarray._numpy.linalg.decomposition_rules import (
    Decomposition,
    qr_rule,
    singular_values_rule,
    svd_rule,
)
from wgarray._numpy.linalg.eigenvalues import eigh
from wgarray._numpy.linalg.householder import factorise, times_q, upper_triangle
from wgarray._numpy.linalg.jacobi import SMALL_ORDER, has_warm_start, orthogonalise, warm_start
from wgarray._numpy.linalg.matrix_stacks import (
    adjoint,
    as_matrices,
    identities,
    index_grid,
    largest_part,
    scale_factors,
    squared_moduli,
    stacked,
    unless_failed,
    unstacked,
    zeros_beside,
)
from wgarray._numpy.linalg.placement import or_lapack
from wgarray._numpy.sorting import searching
from wgarray._numpy.sorting.sort import argsort
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy
from wgarray._primitives.linalg import cholesky as cholesky_primitive
from wgarray._types import ArrayLike

# A Gram matrix resolves a row whose squared length is above this many epsilons of the greatest.
RESOLVED = 16


@stable
class QRResult(NamedTuple):
    """The factors that `qr` returns."""

    Q: ndarray
    R: ndarray


@stable
class SVDResult(NamedTuple):
    """The factors that `svd` returns."""

    U: ndarray
    S: ndarray
    Vh: ndarray


@implements(numpy.linalg.cholesky)
@or_lapack
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> ndarray:
    """Return the lower triangular `L` for which `L @ L.conj().mT == a`.

    With `upper`, return its conjugate transpose. Only that triangle of `a` is read, so only it has
    a gradient. Single precision is computed in single precision, where NumPy uses double.

    A matrix that is not positive definite raises LinAlgError. Inside `jit` or `vmap`, the error is
    raised when the result is read instead.
    """
    a = as_matrices(a, square=True)
    if not a.size:
        return wrap(copy(a))
    factor, failed = cholesky_primitive.cholesky(views.swap_last(a) if upper else a)
    factor = copy(views.swap_last(factor)) if upper else factor
    return wrap(unless_failed(factor, failed, "Matrix is not positive definite"))


def _qr(a: ndarray, mode: str) -> tuple[Any, ndarray]:
    """Return the two results of `qr` for a stack. In mode "r" the first is None."""
    (batch, m, n), k = a.shape, min(a.shape[1:])
    inner = m if mode == "complete" else k
    if not a.size:
        if mode == "raw":
            return zeros_beside(a, batch, n, m), zeros_beside(a, batch, k)
        return identities(a, m, inner), zeros_beside(a, batch, inner, n)
    down, up = scale_factors(largest_part(a, 1))  # scaling a column changes no reflection
    factored = factorise((a * down).mT)
    r = upper_triangle(factored, m if mode == "raw" else inner) * up
    if mode == "raw":
        j, i = index_grid(a, n, m)
        packed = searching.where(i > j, factored[:, :, :m] * factored[:, :, -1:], r.mT)
        return packed, factored[:, :k, -2].copy()
    return None if mode == "r" else times_q(factored, identities(a, inner, m)).mT, r


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> ndarray: ...
@overload
def qr(a: ArrayLike, mode: Literal["raw"]) -> tuple[ndarray, ndarray]: ...
@overload
def qr(a: ArrayLike, mode: str) -> Any: ...
@implements(numpy.linalg.qr)
@or_lapack
def qr(a: ArrayLike, mode: str = "reduced") -> ndarray | tuple[ndarray, ndarray]:
    """Factorise each matrix as `Q @ R`, with orthonormal columns in Q and R upper triangular.

    Single precision is computed in single precision, where NumPy uses double. Mode "raw" has no
    derivative. NumPy's deprecated modes, such as "full" and "economic", fall back to the host.
    """
    if mode in ("f", "full", "e", "economic"):  # deprecated
        raise HostOnly
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    a = as_matrices(a, square=False)
    (m, n), stack = a.shape[-2:], stacked(a)
    if mode == "raw" and requires_grad(a):
        raise TypeError(with_user_line("qr has no derivative in raw mode", "use another mode"))
    if a.size and innermost([a]) is not None:
        k = m if mode == "complete" else min(m, n)
        shapes = [(n, m), (k,)] if mode == "raw" else [(m, k), (k, n)]
        compute = functools.partial(_qr, mode="reduced" if mode == "r" else mode)
        first, second = Decomposition(compute, [(x, a.dtype) for x in shapes], qr_rule)(stack)
    else:
        first, second = _qr(stack, mode)
    if mode == "r":
        return unstacked(second, a)
    pair = unstacked(first, a), unstacked(second, a)
    return pair if mode == "raw" else QRResult(*pair)


def _preconditioned(a: ndarray) -> tuple[ndarray, ndarray]:
    """Return the Householder factorisation of tall matrices A, and the square X for which A = QX.

    X is R with its columns permuted, because a large matrix is factorised with its longest columns
    first. That leaves the rows of X nearer to orthogonal. Where the lengths span many decades, it
    saves two sweeps in three.
    """
    n = a.shape[2]
    if n <= SMALL_ORDER:
        factored = factorise(a.mT)
        return factored, upper_triangle(factored, n)
    order = argsort(-squared_moduli(a).sum(1, keepdims=True), axis=2)
    factored = factorise(take.take_along_axis(a, order, 2).mT)
    return factored, take.take_along_axis(upper_triangle(factored, n), argsort(order, axis=2), 2)


def _resolved_gram(rows: ndarray) -> ndarray:
    """Return the Gram matrices of some rows, divided by the greatest squared length.

    A row that is too short for the Gram matrix to resolve is decoupled from the others and given an
    eigenvalue of its own, so that `warm_start` does not mix it with them.
    """
    (i, j), n = index_grid(rows, *rows.shape[1:]), rows.shape[1]
    squares = squared_moduli(rows).sum(2, keepdims=True)
    greatest = squares.max(1, keepdims=True)
    long = squares > RESOLVED * float(numpy.finfo(rows.dtype).eps) * greatest
    apart = searching.where(i == j, (i + 1).astype(rows.dtype) / -n, 0)
    return searching.where(long & long.mT, rows @ adjoint(rows) / greatest, apart)


def _by_length(work: ndarray) -> tuple[ndarray, ndarray]:
    """Return the lengths of orthogonalised rows, longest first, and `work` in that order."""
    lengths = ufuncs.sqrt(squared_moduli(work[:, :, : work.shape[1]]).sum(2, keepdims=True))
    order = argsort(-lengths, axis=1, stable=True)
    return take.take_along_axis(lengths, order, 1), take.take_along_axis(work, order, 1)


def _basis(lengths: ndarray, rows: ndarray) -> ndarray:
    """Return an orthonormal basis, given the lengths and the rows from `_by_length`.

    The rows that were too short to be rotated are replaced by ones that complete the basis.
    """
    n, rotated = rows.shape[1], lengths > 2 * negligible(rows.dtype)
    rows = searching.where(rotated, rows / lengths, 0)
    if rotated.all():
        return rows
    factored = factorise(rows)
    found = times_q(factored, identities(rows, n, n))
    return searching.where(factored[:, :, -3:-2].real < 0, -found, found)


def _tall_svd(a: ndarray, full: bool, vectors: bool) -> tuple[Any, ndarray, Any]:
    """Return U, S and Vh for scaled matrices that have at least as many rows as columns.

    With A = QX, the rotations J give JX = S Vh, so that U = Q J*. U and Vh are None unless
    `vectors` is true.
    """
    _, m, n = a.shape
    (factored, rows), rotations = _preconditioned(a), identities(a, n, n)
    if has_warm_start(n):
        rotations = warm_start(_resolved_gram(rows))
        rows = rotations @ rows
    work = orthogonalise(rows, [rotations] if vectors else [], "SVD did not converge")
    lengths, work = _by_length(work)
    if not vectors:
        return None, lengths[:, :, 0], None
    vh, columns = _basis(lengths, work[:, :, :n]), identities(a, m if full else n, m)
    columns[:, :n, :n] = work[:, :, n:].conj()
    return times_q(factored, columns).mT, lengths[:, :, 0], vh


@functools.cache
def refuses_infinity() -> bool:
    """Return whether the installed NumPy's SVD raises LinAlgError for an infinite element.

    NumPy 2.4 gives NaN instead, and the change came with some release of 2.5.
    """
    try:
        with numpy.errstate(all="ignore"):
            numpy.linalg.svdvals([[math.inf]])
    except LinAlgError:
        return True
    return False


def _svd(a: ndarray, full: bool, vectors: bool) -> tuple[Any, ndarray, Any]:
    """Return U, S and Vh for a stack that is not empty. U and Vh are None without `vectors`."""
    if a.shape[1] < a.shape[2]:
        u, values, vh = _svd(a.mT, full, vectors)
        return (vh.mT, values, u.mT) if vectors else (None, values, None)
    largest = largest_part(a, (1, 2))
    finite, (down, up) = ufuncs.isfinite(largest), scale_factors(largest)
    if (~finite if refuses_infinity() else ufuncs.isnan(largest)).any():
        raise LinAlgError("SVD did not converge")
    u, values, vh = _tall_svd(searching.where(finite, a * down, 0), full, vectors)
    return u, searching.where(finite[:, 0], values * up[:, 0], math.nan), vh


def _svd_op(a: ndarray, full: bool, vectors: bool) -> Decomposition:
    """Return the higher-order op for the SVD, or the singular values alone, of stacks like `a`."""
    (m, n), k = a.shape[1:], min(a.shape[1:])
    values = (k,), component(a.dtype)
    if not vectors:
        rule = functools.partial(singular_values_rule, _svd_op(a, False, True))
        return Decomposition(lambda x: _svd(x, False, False)[1:2], [values], rule)
    results = [((m, m if full else k), a.dtype), values, ((n if full else k, n), a.dtype)]
    return Decomposition(lambda x: _svd(x, full, True), results, svd_rule)


def _hermitian_svd(a: ndarray) -> SVDResult:
    """Return the SVD of Hermitian matrices, from their eigenvalues and eigenvectors."""
    values, vectors = eigh(a)
    order = argsort(abs(values), axis=-1)[..., ::-1]
    values = take.take_along_axis(values, order, -1)
    u = take.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), adjoint(searching.where(values[..., None, :] < 0, -u, u)))


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False
) -> ndarray: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any: ...
@implements(numpy.linalg.svd)
@or_lapack
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | ndarray:
    """Factorise each matrix as `U @ diag(S) @ Vh`, with the singular values S descending.

    If `compute_uv` is false, return S alone. The singular vectors may have other signs or phases
    than NumPy's. Single precision is computed in single precision, where NumPy uses double.
    """
    a = as_matrices(a, square=hermitian)
    stack, (m, n) = stacked(a), a.shape[-2:]
    if not a.size:
        k = min(m, n)
        u = identities(stack, m, m if full_matrices else k)
        values = zeros_beside(a, len(stack), k, dtype=component(a.dtype))
        vh = identities(stack, n if full_matrices else k, n)
    elif hermitian:
        u, values, vh = _hermitian_svd(stack)
    elif compute_uv:
        u, values, vh = _svd_op(stack, full_matrices, True)(stack)
    else:
        (values,) = _svd_op(stack, False, False)(stack)
    if not compute_uv:
        return unstacked(values, a)
    return SVDResult(*(unstacked(x, a) for x in (u, values, vh)))


@implements(numpy.linalg.svdvals)
def svdvals(x: ArrayLike, /) -> ndarray:
    """Return the descending singular values of a matrix, or of each in a stack.

    Single precision is computed in single precision, where NumPy uses double.
    """
    return svd(x, compute_uv=False)

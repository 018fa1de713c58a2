"""QR, Hermitian eigenvalues and singular values, and what rests on them.

The private functions work on (batch, rows, columns) arrays that are not empty.
"""

import math
from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import HostOnly, all_to_device, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT32, FLOAT64, component
from wgarray._engine.apply import tape_for
from wgarray._kernels.householder import MAX_ROWS
from wgarray._kernels.jacobi import negligible
from wgarray._numpy.solvers import adjoint, as_matrices
from wgarray._primitives import jacobi
from wgarray._primitives import qr as householder
from wgarray._primitives.elementwise import fill, iota

MAX_SWEEPS = 100  # about ten are usual, and thirty for values spread over many decades
UNCHECKED_SWEEPS = 2  # hardly any matrix is done sooner, and a check is a read-back
LOOSE_BOUND_ORDER = 8  # up to here the Frobenius norm is close enough to the spectral one
SHIFT = 1.25  # times a bound on the eigenvalues
SINGLE_NOISE = 2e-6  # times the root of the longer side: a relative singular value in doubt
_UNSET: Any = numpy._NoValue  # type: ignore[attr-defined]


class QRResult(NamedTuple):
    Q: Any
    R: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _stacked(a: Any) -> Any:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def _unstacked(x: Any, like: Any) -> Any:
    return x.reshape(*like.shape[:-2], *x.shape[1:])


def _zeros(like: Any, *shape: int, dtype: Any = None) -> Any:
    return wrap(fill(shape, 0, dtype or like.dtype, tape_for([like])))


def _grid(like: Any, rows: int, columns: int) -> tuple[Any, Any]:
    tape = tape_for([like])
    return wrap(iota((rows, 1), tape)), wrap(iota((1, columns), tape))


def _identity(like: Any, rows: int, columns: int) -> Any:
    """One for each matrix of `like`."""
    i, j = _grid(like, rows, columns)
    return _zeros(like, len(like), rows, columns) + (i == j)


def _squares(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _largest(x: Any, axis: Any) -> Any:
    sizes = numpy.maximum(abs(x.real), abs(x.imag)) if x.dtype.kind == "c" else abs(x)
    return sizes.max(axis, keepdims=True)


def _scales(largest: Any) -> tuple[Any, Any]:
    """The power of two that brings a size near 1, so that squares are safe, and its inverse."""
    limit = numpy.finfo(largest.dtype).maxexp - 2
    exponent = numpy.clip(numpy.frexp(largest)[1], -limit, limit)
    one = numpy.ones_like(largest)
    return numpy.ldexp(one, -exponent), numpy.ldexp(one, exponent)


def _factor(columns: Any) -> Any:
    if columns.shape[2] > MAX_ROWS:
        raise HostOnly
    return wrap(householder.factor(columns))


def _times_q(factored: Any, columns: Any) -> Any:
    return wrap(householder.multiply_by_q(factored, columns))


def _triangle(factored: Any, rows: int) -> Any:
    """The first rows of R."""
    i, j = _grid(factored, rows, factored.shape[1])
    diagonal = numpy.where(i == j, factored[:, None, :, -3], 0)
    return numpy.where(i < j, factored[:, :, :rows].mT, diagonal)


def _qr(a: Any, mode: str) -> tuple[Any, ...]:
    (batch, m, n), k = a.shape, min(a.shape[1:])
    inner = m if mode == "complete" else k
    if not a.size:
        if mode == "raw":
            return _zeros(a, batch, n, m), _zeros(a, batch, k)
        return _identity(a, m, inner), _zeros(a, batch, inner, n)
    down, up = _scales(_largest(a, 1))  # scaling a column changes no reflection
    factored = _factor((a * down).mT)
    r = _triangle(factored, m if mode == "raw" else inner) * up
    if mode == "raw":
        j, i = _grid(a, n, m)
        packed = numpy.where(i > j, factored[:, :, :m] * factored[:, :, -1:], r.mT)
        return packed, factored[:, :k, -2].copy()
    return None if mode == "r" else _times_q(factored, _identity(a, inner, m)).mT, r


@implements(numpy.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode in ("f", "full", "e", "economic"):  # deprecated
        raise HostOnly
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    a = as_matrices(a, square=False)
    first, second = _qr(_stacked(a), mode)
    if mode == "r":
        return _unstacked(second, a)
    pair = _unstacked(first, a), _unstacked(second, a)
    return pair if mode == "raw" else QRResult(*pair)


def _orthogonalise(rows: Any, followers: list[Any], failure: str) -> Any:
    """Rotate the rows of square matrices until they are orthogonal, and the followers' alike."""
    batch, n, _ = rows.shape
    work = numpy.concatenate([rows, *followers, _zeros(rows, batch, n, 1)], axis=2)
    if n == 1:
        return work[:, :, :-1]
    for number in range(1, MAX_SWEEPS + 1):
        work = wrap(jacobi.sweep(work, n, number))
        if n > 2 and number <= UNCHECKED_SWEEPS:
            tape_for([work]).flush()  # so that every sweep meets the same few plans
        elif not (work[:, :, -1].real == number).any():
            return work[:, :, :-1]
    raise LinAlgError(failure)


def _frobenius(a: Any) -> Any:
    return numpy.sqrt(_squares(a).sum((1, 2), keepdims=True))


def _spectral_bound(a: Any) -> Any:
    """A positive bound on the sizes of the eigenvalues of scaled Hermitian matrices."""
    size = _frobenius(a)
    zero = size == 0
    size = numpy.where(zero, 1, size)
    if a.shape[1] <= LOOSE_BOUND_ORDER:
        return size
    power = a * (1 / size)
    for _ in range(3):  # the eighth power gives a bound within a factor of n ** (1 / 16)
        power = power @ power
    return numpy.where(zero, 1, size * numpy.sqrt(numpy.sqrt(numpy.sqrt(_frobenius(power)))))


def _eigh(a: Any) -> tuple[Any, Any]:
    """From the lower triangles.

    A shift makes the matrix positive and well conditioned. Its singular vectors are then the
    eigenvectors, and they are the rotated rows themselves, so no rotations need be accumulated.
    """
    n, failure = a.shape[1], "Eigenvalues did not converge"
    i, j = _grid(a, n, n)
    a = numpy.where(i > j, a, numpy.where(i == j, a.real, adjoint(a)))
    largest = _largest(a, (1, 2))
    finite = numpy.isfinite(largest)
    if n > 2 and not finite.all():  # LAPACK does not iterate on a smaller one, and gives NaN
        raise LinAlgError(failure)
    down, up = _scales(largest)
    scaled = numpy.where(finite, a * down, 0)
    rows = _orthogonalise(scaled + (i == j) * (SHIFT * _spectral_bound(scaled)), [], failure)
    rows = rows / numpy.sqrt(_squares(rows).sum(2, keepdims=True))
    # Rayleigh quotients, unlike the lengths of the rows, lose nothing to the shift.
    values = ((rows @ scaled) * rows.conj()).real.sum(2)
    order = numpy.argsort(values, axis=1)
    values = numpy.take_along_axis(values, order, 1) * up[:, 0]
    vectors = adjoint(numpy.take_along_axis(rows, order[:, :, None], 1))
    if n == 1:
        return a[:, 0].real.copy(), vectors
    return numpy.where(finite[:, 0], values, math.nan), numpy.where(finite, vectors, math.nan)


@implements(numpy.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = as_matrices(a, square=True)
    if not a.size:
        return EighResult(_zeros(a, *a.shape[:-1], dtype=component(a.dtype)), _zeros(a, *a.shape))
    values, vectors = _eigh(_stacked(a) if UPLO.upper() == "L" else adjoint(_stacked(a)))
    return EighResult(_unstacked(values, a), _unstacked(vectors, a))


@implements(numpy.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigh(a, UPLO).eigenvalues


def _completed(rows: Any) -> Any:
    """Orthonormal rows, with the zero ones that follow them replaced by more."""
    n = rows.shape[1]
    factored = _factor(rows)
    found = _times_q(factored, _identity(rows, n, n))
    return numpy.where(factored[:, :, -3:-2].real < 0, -found, found)


def _svd(a: Any, full: bool, vectors: bool) -> tuple[Any, Any, Any]:
    """A = QR, and rotations J make the rows of R orthogonal: JR = S Vh, and U = Q J*."""
    _, m, n = a.shape
    if m < n:
        u, values, vh = _svd(a.mT, full, vectors)
        return (vh.mT, values, u.mT) if vectors else (None, values, None)
    largest, failure = _largest(a, (1, 2)), "SVD did not converge"
    if numpy.isnan(largest).any():
        raise LinAlgError(failure)
    finite, (down, up) = numpy.isfinite(largest), _scales(largest)
    factored = _factor(numpy.where(finite, a * down, 0).mT)
    work = _orthogonalise(_triangle(factored, n), [_identity(a, n, n)] if vectors else [], failure)
    lengths = numpy.sqrt(_squares(work[:, :, :n]).sum(2))
    order = numpy.argsort(-lengths, axis=1, stable=True)
    lengths = numpy.take_along_axis(lengths, order, 1)
    values = numpy.where(finite[:, 0], lengths * up[:, 0], math.nan)
    if not vectors:
        return None, values, None
    work, lengths = numpy.take_along_axis(work, order[:, :, None], 1), lengths[:, :, None]
    rotated = lengths > 2 * negligible(a.dtype)
    vh = numpy.where(rotated, work[:, :, :n] / lengths, 0)
    if not rotated.all():
        vh = _completed(vh)
    columns = _identity(a, m if full else n, m)
    columns[:, :n, :n] = work[:, :, n:].conj()
    return _times_q(factored, columns).mT, values, vh


def _hermitian_svd(a: Any) -> SVDResult:
    values, vectors = eigh(a)
    order = numpy.argsort(abs(values), axis=-1)[..., ::-1]
    values = numpy.take_along_axis(values, order, -1)
    u = numpy.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), adjoint(numpy.where(values[..., None, :] < 0, -u, u)))


@implements(numpy.linalg.svd)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = as_matrices(a, square=hermitian)
    stack, (m, n) = _stacked(a), a.shape[-2:]
    if not a.size:
        k = min(m, n)
        u = _identity(stack, m, m if full_matrices else k)
        values = _zeros(a, len(stack), k, dtype=component(a.dtype))
        vh = _identity(stack, n if full_matrices else k, n)
    elif hermitian:
        u, values, vh = _hermitian_svd(stack)
    else:
        u, values, vh = _svd(stack, full_matrices, compute_uv)
    if not compute_uv:
        return _unstacked(values, a)
    return SVDResult(*(_unstacked(x, a) for x in (u, values, vh)))


@implements(numpy.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def _per_matrix(tolerance: Any, like: Any) -> Any:
    """A tolerance for each matrix, to set against its singular values."""
    if isinstance(tolerance, int | float):
        return tolerance
    return to_device(tolerance, tape=tape_for([like]))[..., None]  # type: ignore[index]


def _truncated_svd(a: Any, rcond: Any, hermitian: bool = False) -> tuple[SVDResult, Any]:
    """The reduced SVD, and which of its values are above `rcond` times the largest.

    NumPy factors single precision in double, and its default cutoffs count on that. So must we,
    where a value that is mostly rounding error might be kept. The SVD is then of the wider dtype.
    """
    found = svd(a, full_matrices=False, hermitian=hermitian)
    largest = found.S[..., :1]
    if found.S.dtype == FLOAT32:
        noise = SINGLE_NOISE * math.sqrt(max(a.shape[-2:]))
        if ((found.S < noise * largest) & (rcond < noise)).any():
            return _truncated_svd(a.astype(numpy.promote_types(a.dtype, FLOAT64)), rcond, hermitian)
    return found, rcond * largest < found.S


@implements(numpy.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    a = as_matrices(a, square=False)
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rtol
    if rcond is None:
        rcond = max(a.shape[-2:]) * float(numpy.finfo(a.dtype).eps)
    if not a.size:
        return _zeros(a, *a.mT.shape)
    (u, values, vh), kept = _truncated_svd(a, _per_matrix(rcond, a), hermitian)
    inverses = numpy.where(kept, 1 / values, 0)
    return ((adjoint(vh) * inverses[..., None, :]) @ adjoint(u)).astype(a.dtype, copy=False)


@implements(numpy.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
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
    a, b = all_to_device([a, b])
    is_vector = b.ndim == 1
    b = b[:, None] if is_vector else b
    for x in (a, b):
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    if len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    a, b = as_matrices(a, square=False), as_matrices(b, square=False)
    (m, n), dtype = a.shape, numpy.promote_types(a.dtype, b.dtype)
    eps, real = float(numpy.finfo(FLOAT64).eps), component(dtype)
    rcond = eps * max(m, n) if rcond is None else float(rcond)
    if not 0 < rcond < 1:  # as in LAPACK
        rcond = eps / 2
    if not numpy.isfinite(a).all():
        raise LinAlgError("SVD did not converge in Linear Least Squares")
    (u, values, vh), kept = _truncated_svd(a.astype(dtype, copy=False), rcond)
    rank, projected = numpy.int32(int(kept.sum())), adjoint(u) @ b
    x = adjoint(vh) @ numpy.where(kept[:, None], projected / values[:, None], 0)
    residuals = _squares(b - u @ projected).sum(0) if rank == n < m else _zeros(a, 0)
    x = (x[:, 0] if is_vector else x).astype(dtype)
    return x, residuals.real.astype(real), rank, values.astype(real)

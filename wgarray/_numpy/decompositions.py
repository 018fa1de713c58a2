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
from wgarray._numpy.products import require_matrix
from wgarray._numpy.solvers import adjoint, as_matrices
from wgarray._numpy.sorting import argsort
from wgarray._primitives import jacobi
from wgarray._primitives import qr as householder
from wgarray._primitives.elementwise import fill, iota

MAX_SWEEPS = 100  # about ten are usual
UNCHECKED_SWEEPS = 2  # hardly any matrix is done sooner, and a check is a read-back
CONVERGED = 8  # a cosine between rows, in epsilons, that rounding alone does not reach
PATIENCE = 0.01  # the share of a sweep's largest cosine below which the next puts off large turns
LOOSE_BOUND_ORDER = 8  # up to here the Frobenius norm is close enough to the spectral one
SHIFT = 1.25  # times a bound on the eigenvalues
# Above this order, a matrix is graded if its root mean square eigenvalue is below this share of the
# bound. Without a head start, one of order 160 took 25 sweeps, not 11, with 5 times the error.
GRADED_ORDER = 16
GRADED_SHARE = 0.3
# A matrix with few columns occupies few workgroups, so its SVD starts from slabs of rows.
SLAB_COLUMNS = 128
SLAB_ROWS = 8192
MAX_SLABS = 1024
SINGLE_NOISE = 2e-6  # times the root of the longer side: a relative singular value in doubt
_UNSET: Any = numpy._NoValue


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


def _preconditioned(a: Any) -> tuple[Any, Any]:
    """A factored matrix, and the square X for which A = QX.

    Taking the longest columns first leaves X's rows nearer orthogonal. Where their lengths span
    many decades, that saves two sweeps in three.
    """
    n = a.shape[2]
    if n <= GRADED_ORDER:
        factored = _factor(a.mT)
        return factored, _triangle(factored, n)
    order = argsort(-_squares(a).sum(1, keepdims=True), axis=2)
    factored = _factor(numpy.take_along_axis(a, order, 2).mT)
    return factored, numpy.take_along_axis(_triangle(factored, n), argsort(order, axis=2), 2)


def _orthogonalise(rows: Any, followers: list[Any], failure: str) -> Any:
    """Rotate the rows of square matrices until they are orthogonal, and the followers' alike."""
    batch, n, _ = rows.shape
    work: Any = numpy.concatenate([rows, *followers, _zeros(rows, batch, n, 2)], axis=2)
    if n == 1:
        return work[:, :, :-2]
    tape, tolerance = tape_for([work]), CONVERGED * float(numpy.finfo(work.dtype).eps)
    for number in range(MAX_SWEEPS):
        tape.flush()  # so that one plan serves every sweep
        work = wrap(jacobi.sweep(work, n))
        worst = work[:, :, -1].real.max(1, keepdims=True)
        work[:, :, -2], work[:, :, -1] = PATIENCE * worst, 0
        unfinished = (worst > tolerance).any()
        if (n == 2 or number >= UNCHECKED_SWEEPS) and not unfinished:
            return work[:, :, :-2]
    raise LinAlgError(failure)


def _by_length(work: Any) -> tuple[Any, Any]:
    """The lengths of orthogonalised rows, longest first, and `work` in that order."""
    lengths = numpy.sqrt(_squares(work[:, :, : work.shape[1]]).sum(2, keepdims=True))
    order = argsort(-lengths, axis=1, stable=True)
    return numpy.take_along_axis(lengths, order, 1), numpy.take_along_axis(work, order, 1)


def _basis(lengths: Any, rows: Any) -> Any:
    """Normalise rows from `_by_length`. Any too short to have been rotated are made anew."""
    n, rotated = rows.shape[1], lengths > 2 * negligible(rows.dtype)
    rows = numpy.where(rotated, rows / lengths, 0)
    if rotated.all():
        return rows
    factored = _factor(rows)
    found = _times_q(factored, _identity(rows, n, n))
    return numpy.where(factored[:, :, -3:-2].real < 0, -found, found)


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
    But the shift crowds small eigenvalues together, so a graded matrix starts from its own
    singular vectors, which mix only eigenvalues of equal size.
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
    bound = _spectral_bound(scaled)
    rows = scaled + (i == j) * (SHIFT * bound)
    if n > GRADED_ORDER and (_frobenius(scaled) < GRADED_SHARE * math.sqrt(n) * bound).any():
        start = _orthogonalise(_preconditioned(scaled)[1], [], failure)
        rows = _basis(*_by_length(start)) @ rows
    rows = _orthogonalise(rows, [], failure)
    rows = rows / numpy.sqrt(_squares(rows).sum(2, keepdims=True))
    # Rayleigh quotients, unlike the lengths of the rows, lose nothing to the shift.
    values = ((rows @ scaled) * rows.conj()).real.sum(2)
    order = argsort(values, axis=1)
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


def _tall_svd(a: Any, full: bool, vectors: bool) -> tuple[Any, Any, Any]:
    """Of scaled matrices. A = QR, and rotations J give JR = S Vh, so that U = Q J*."""
    _, m, n = a.shape
    if m > 2 * SLAB_ROWS and n <= SLAB_COLUMNS and not (full and vectors):
        return _slab_svd(a, vectors)
    (factored, rows), followers = _preconditioned(a), [_identity(a, n, n)] if vectors else []
    work = _orthogonalise(rows, followers, "SVD did not converge")
    lengths, work = _by_length(work)
    if not vectors:
        return None, lengths[:, :, 0], None
    vh, columns = _basis(lengths, work[:, :, :n]), _identity(a, m if full else n, m)
    columns[:, :n, :n] = work[:, :, n:].conj()
    return _times_q(factored, columns).mT, lengths[:, :, 0], vh


def _slab_svd(a: Any, vectors: bool) -> tuple[Any, Any, Any]:
    """The reduced SVD, from that of the stacked R factors of slabs of rows."""
    batch, m, n = a.shape
    slabs = min(MAX_SLABS, m // SLAB_ROWS)
    rows = -(-m // slabs)
    padded = numpy.concatenate([a, _zeros(a, batch, slabs * rows - m, n)], axis=1)
    factored = _factor(padded.reshape(-1, rows, n).mT)
    del padded
    u, values, vh = _tall_svd(_triangle(factored, n).reshape(batch, -1, n), False, vectors)
    if not vectors:
        return None, values, None
    columns = _zeros(a, batch * slabs, n, rows)
    columns[:, :, :n] = u.reshape(-1, n, n).mT
    return _times_q(factored, columns).mT.reshape(batch, -1, n)[:, :m], values, vh


def _svd(a: Any, full: bool, vectors: bool) -> tuple[Any, Any, Any]:
    if a.shape[1] < a.shape[2]:
        u, values, vh = _svd(a.mT, full, vectors)
        return (vh.mT, values, u.mT) if vectors else (None, values, None)
    largest = _largest(a, (1, 2))
    if numpy.isnan(largest).any():
        raise LinAlgError("SVD did not converge")
    finite, (down, up) = numpy.isfinite(largest), _scales(largest)
    u, values, vh = _tall_svd(numpy.where(finite, a * down, 0), full, vectors)
    return u, numpy.where(finite[:, 0], values * up[:, 0], math.nan), vh


def _hermitian_svd(a: Any) -> SVDResult:
    values, vectors = eigh(a)
    order = argsort(abs(values), axis=-1)[..., ::-1]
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
        if ((noise * largest > found.S) & (rcond < noise)).any():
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
    if not numpy.isfinite(a).all():
        raise LinAlgError("SVD did not converge in Linear Least Squares")
    (u, values, vh), kept = _truncated_svd(a.astype(dtype, copy=False), rcond)
    rank, projected = numpy.int32(int(kept.sum())), adjoint(u) @ b
    x = adjoint(vh) @ numpy.where(kept[:, None], projected / values[:, None], 0)
    residuals = _squares(b - u @ projected).sum(0) if rank == n < m else _zeros(a, 0)
    x = (x[:, 0] if is_vector else x).astype(dtype)
    return x, residuals.real.astype(real), rank, values.astype(real)

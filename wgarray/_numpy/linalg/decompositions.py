"""QR, Hermitian eigenvalues and singular values.

The private functions work on (batch, rows, columns) arrays that are not empty.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import HostOnly
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._core.trace import innermost, requires_grad
from wgarray._dtypes import component, is_complex
from wgarray._engine.apply import stream_for
from wgarray._errors import with_user_line
from wgarray._kernels.linalg.inverse_iteration import MAX_ORDER
from wgarray._kernels.linalg.jacobi import negligible
from wgarray._names import stable
from wgarray._numpy.linalg.decomposition_rules import (
    Decomposition,
    eigh_rule,
    qr_rule,
    singular_values_rule,
    svd_rule,
)
from wgarray._numpy.linalg.solvers import adjoint, as_matrices
from wgarray._numpy.sorting.sort import argsort
from wgarray._primitives.elementwise import fill, iota
from wgarray._primitives.linalg import jacobi
from wgarray._primitives.linalg import qr as householder

MAX_SWEEPS = 100  # about ten are usual without a head start
UNCHECKED_SWEEPS = 2  # hardly any matrix is done sooner, and a check is a read-back
CONVERGED = 8  # a cosine between rows, in epsilons, that rounding alone does not reach
PATIENCE = 0.01  # the share of a sweep's largest cosine below which the next puts off large turns
LOOSE_BOUND_ORDER = 8  # up to here the Frobenius norm is close enough to the spectral one
SHIFT = 1.25  # times a bound on the eigenvalues
# Above this order, the rotations start from estimated eigenvectors, and take about two sweeps.
SMALL_ORDER = 16
RESOLVED = 16  # the least squared length, in epsilons of the greatest, that a Gram matrix resolves


@stable
class QRResult(NamedTuple):
    Q: Any
    R: Any


@stable
class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


@stable
class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def stacked(a: Any) -> Any:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def unstacked(x: Any, like: Any) -> Any:
    return x.reshape(*like.shape[:-2], *x.shape[1:])


def zeros_beside(like: Any, *shape: int, dtype: Any = None) -> Any:
    return wrap(fill(shape, 0, dtype or like.dtype, stream_for([like])))


def _grid(like: Any, rows: int, columns: int) -> tuple[Any, Any]:
    stream = stream_for([like])
    return wrap(iota((rows, 1), stream)), wrap(iota((1, columns), stream))


def _identity(like: Any, rows: int, columns: int) -> Any:
    """One for each matrix of `like`."""
    i, j = _grid(like, rows, columns)
    return zeros_beside(like, len(like), rows, columns) + (i == j)


def squared_moduli(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x


def _largest(x: Any, axis: Any) -> Any:
    sizes = numpy.maximum(abs(x.real), abs(x.imag)) if is_complex(x.dtype) else abs(x)
    return sizes.max(axis, keepdims=True)


def _scales(largest: Any) -> tuple[Any, Any]:
    """The power of two that brings a size near 1, so that squares are safe, and its inverse."""
    limit = numpy.finfo(largest.dtype).maxexp - 2
    exponent = numpy.clip(numpy.frexp(largest)[1], -limit, limit)
    one = numpy.ones_like(largest)
    return numpy.ldexp(one, -exponent), numpy.ldexp(one, exponent)


def _factor(columns: Any) -> Any:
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
            return zeros_beside(a, batch, n, m), zeros_beside(a, batch, k)
        return _identity(a, m, inner), zeros_beside(a, batch, inner, n)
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
    """Factor matrices as Q @ R, with orthonormal columns in Q and an upper triangular R."""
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


def _preconditioned(a: Any) -> tuple[Any, Any]:
    """A factored matrix, and the square X for which A = QX.

    Taking the longest columns first leaves X's rows nearer orthogonal. Where their lengths span
    many decades, that saves two sweeps in three.
    """
    n = a.shape[2]
    if n <= SMALL_ORDER:
        factored = _factor(a.mT)
        return factored, _triangle(factored, n)
    order = argsort(-squared_moduli(a).sum(1, keepdims=True), axis=2)
    factored = _factor(numpy.take_along_axis(a, order, 2).mT)
    return factored, numpy.take_along_axis(_triangle(factored, n), argsort(order, axis=2), 2)


def _has_head_start(n: int) -> bool:
    return SMALL_ORDER < n <= MAX_ORDER


def _head_start(hermitian: Any) -> Any:
    """Unitary matrices U for which U H U* is nearly diagonal. If it is not, only time is lost."""
    n, eps = hermitian.shape[1], float(numpy.finfo(hermitian.dtype).eps)
    identity = _identity(hermitian, n, n)
    # A diagonal matrix keeps its exact eigenvectors, even where its eigenvalues repeat.
    coupled = ((hermitian != 0) & (identity == 0)).any((1, 2), keepdims=True)
    estimates = _normalised(wrap(jacobi.estimate_eigenvectors(hermitian)))
    rows = numpy.where(coupled, estimates, identity)
    excess = rows @ adjoint(rows) - identity
    if (_frobenius(excess) < eps**0.25).all():  # each of two Newton steps squares the excess
        rows = rows - 0.5 * (excess @ rows)
    else:
        rows = _times_q(_factor(numpy.where(numpy.isfinite(rows), rows, 0)), identity)
    # Even Q gains from a step: what is left of the excess counts as an error in H.
    return rows - 0.5 * ((rows @ adjoint(rows) - identity) @ rows)


def _resolved_gram(rows: Any) -> Any:
    """The products of rows. Those too short to count get eigenvalues apart, and so stay unmixed."""
    (i, j), n = _grid(rows, *rows.shape[1:]), rows.shape[1]
    squares = squared_moduli(rows).sum(2, keepdims=True)
    greatest = squares.max(1, keepdims=True)
    long = squares > RESOLVED * float(numpy.finfo(rows.dtype).eps) * greatest
    apart = numpy.where(i == j, (i + 1).astype(rows.dtype) / -n, 0)
    return numpy.where(long & long.mT, rows @ adjoint(rows) / greatest, apart)


def _normalised(rows: Any) -> Any:
    return rows / numpy.sqrt(squared_moduli(rows).sum(2, keepdims=True))


def _orthogonalise(rows: Any, followers: list[Any], failure: str) -> Any:
    """Rotate the rows of square matrices until they are orthogonal, and the followers' alike."""
    batch, n, _ = rows.shape
    work: Any = numpy.concatenate([rows, *followers, zeros_beside(rows, batch, n, 2)], axis=2)
    if n == 1:
        return work[:, :, :-2]
    stream, tolerance = stream_for([work]), CONVERGED * float(numpy.finfo(work.dtype).eps)
    unchecked = 0 if n == 2 or _has_head_start(n) else UNCHECKED_SWEEPS
    for number in range(MAX_SWEEPS):
        stream.flush()  # so that one plan serves every sweep
        work = wrap(jacobi.sweep(work, n))
        worst = work[:, :, -1].real.max(1, keepdims=True)
        work[:, :, -2], work[:, :, -1] = PATIENCE * worst, 0
        unfinished = (worst > tolerance).any()
        if number >= unchecked and not unfinished:
            return work[:, :, :-2]
    raise LinAlgError(failure)


def _by_length(work: Any) -> tuple[Any, Any]:
    """The lengths of orthogonalised rows, longest first, and `work` in that order."""
    lengths = numpy.sqrt(squared_moduli(work[:, :, : work.shape[1]]).sum(2, keepdims=True))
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
    return numpy.sqrt(squared_moduli(a).sum((1, 2), keepdims=True))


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
    rows = scaled + (i == j) * (SHIFT * _spectral_bound(scaled))
    if _has_head_start(n):
        rows = _head_start(scaled) @ rows
    rows = _normalised(_orthogonalise(rows, [], failure))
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
    """Ascending eigenvalues, and eigenvectors as columns, of symmetric or Hermitian matrices."""
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = as_matrices(a, square=True)
    if not a.size:
        return EighResult(
            zeros_beside(a, *a.shape[:-1], dtype=component(a.dtype)), zeros_beside(a, *a.shape)
        )
    kinds = [(a.shape[-1:], component(a.dtype)), (a.shape[-2:], a.dtype)]
    lower = stacked(a) if UPLO.upper() == "L" else adjoint(stacked(a))
    values, vectors = Decomposition(_eigh, kinds, eigh_rule)(lower)
    return EighResult(unstacked(values, a), unstacked(vectors, a))


@implements(numpy.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """Ascending eigenvalues of symmetric or Hermitian matrices."""
    return eigh(a, UPLO).eigenvalues


def _tall_svd(a: Any, full: bool, vectors: bool) -> tuple[Any, Any, Any]:
    """Of scaled matrices. A = QR, and rotations J give JR = S Vh, so that U = Q J*."""
    _, m, n = a.shape
    (factored, rows), turn = _preconditioned(a), _identity(a, n, n)
    if _has_head_start(n):
        turn = _head_start(_resolved_gram(rows))
        rows = turn @ rows
    work = _orthogonalise(rows, [turn] if vectors else [], "SVD did not converge")
    lengths, work = _by_length(work)
    if not vectors:
        return None, lengths[:, :, 0], None
    vh, columns = _basis(lengths, work[:, :, :n]), _identity(a, m if full else n, m)
    columns[:, :n, :n] = work[:, :, n:].conj()
    return _times_q(factored, columns).mT, lengths[:, :, 0], vh


@functools.cache
def refuses_infinity() -> bool:
    """Whether the installed NumPy's SVD does. Before some release of 2.5 it gave NaN."""
    try:
        with numpy.errstate(all="ignore"):
            numpy.linalg.svdvals([[math.inf]])
    except LinAlgError:
        return True
    return False


def _svd(a: Any, full: bool, vectors: bool) -> tuple[Any, Any, Any]:
    if a.shape[1] < a.shape[2]:
        u, values, vh = _svd(a.mT, full, vectors)
        return (vh.mT, values, u.mT) if vectors else (None, values, None)
    largest = _largest(a, (1, 2))
    finite, (down, up) = numpy.isfinite(largest), _scales(largest)
    if (~finite if refuses_infinity() else numpy.isnan(largest)).any():
        raise LinAlgError("SVD did not converge")
    u, values, vh = _tall_svd(numpy.where(finite, a * down, 0), full, vectors)
    return u, numpy.where(finite[:, 0], values * up[:, 0], math.nan), vh


def _svd_routine(a: Any, full: bool, vectors: bool) -> Decomposition:
    (m, n), k = a.shape[1:], min(a.shape[1:])
    values = (k,), component(a.dtype)
    if not vectors:
        rule = functools.partial(singular_values_rule, _svd_routine(a, False, True))
        return Decomposition(lambda x: _svd(x, False, False)[1:2], [values], rule)
    kinds = [((m, m if full else k), a.dtype), values, ((n if full else k, n), a.dtype)]
    return Decomposition(lambda x: _svd(x, full, True), kinds, svd_rule)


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
    """Factor matrices as U @ diag(S) @ Vh, with the singular values S descending."""
    a = as_matrices(a, square=hermitian)
    stack, (m, n) = stacked(a), a.shape[-2:]
    if not a.size:
        k = min(m, n)
        u = _identity(stack, m, m if full_matrices else k)
        values = zeros_beside(a, len(stack), k, dtype=component(a.dtype))
        vh = _identity(stack, n if full_matrices else k, n)
    elif hermitian:
        u, values, vh = _hermitian_svd(stack)
    elif compute_uv:
        u, values, vh = _svd_routine(stack, full_matrices, True)(stack)
    else:
        (values,) = _svd_routine(stack, False, False)(stack)
    if not compute_uv:
        return unstacked(values, a)
    return SVDResult(*(unstacked(x, a) for x in (u, values, vh)))


@implements(numpy.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    """The singular values of matrices, descending."""
    return svd(x, compute_uv=False)

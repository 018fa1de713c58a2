"""The one-sided Jacobi iteration, on which `svd` and `eigh` build.

A sweep rotates every pair of rows once. The host repeats sweeps until it reads that the rows are
orthogonal. The rows of a large matrix start so near to that, that their rotations are first tried
all at once, by matrix products, and mostly no sweep is needed.

Every array here is a stack of the shape (batch, rows, columns) that is not empty.
"""

from __future__ import annotations

import math

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._engine.apply import stream_for
from wgarray._kernels.linalg.inverse_iteration import MAX_ORDER
from wgarray._kernels.linalg.jacobi import ROTATE_ABOVE, negligible
from wgarray._numpy import ufuncs
from wgarray._numpy.linalg.householder import factorise, times_q
from wgarray._numpy.linalg.matrix_stacks import (
    adjoint,
    frobenius,
    identities,
    index_grid,
    normalised,
    zeros_beside,
)
from wgarray._numpy.manipulation import joining
from wgarray._numpy.sorting import searching
from wgarray._primitives.linalg import jacobi

MAX_SWEEPS = 100  # about ten sweeps are usual without a warm start
# Convergence is not checked after the first sweeps: hardly any matrix is done so soon, and a check
# is a read-back.
UNCHECKED_SWEEPS = 2
# Rows count as orthogonal if their cosine is within this many epsilons, which allows for rounding.
CONVERGED = 8
# A sweep puts off a large rotation if its cosine is below this share of the last sweep's largest.
PATIENCE = 0.01
# Above this order, the rotations start from estimated eigenvectors, and take about two sweeps.
SMALL_ORDER = 16
# From this order, a sweep has many more dispatches than rotating all the rows at once.
AT_ONCE_FROM = 128
# Rows are rotated at once only above this many epsilons. A smaller cosine may be mere rounding in
# the matrix product that found it, and acting on that would add error.
AT_ONCE_ABOVE = 0.65


def has_warm_start(n: int) -> bool:
    """Return whether the rotations start from estimated eigenvectors for matrices of order `n`."""
    return SMALL_ORDER < n <= MAX_ORDER


def warm_start(hermitian: ndarray) -> ndarray:
    """Return, for each Hermitian H, a unitary U for which U H U* is nearly diagonal.

    A poor estimate only costs more sweeps, and does not change the result's accuracy.
    """
    n, eps = hermitian.shape[1], float(numpy.finfo(hermitian.dtype).eps)
    identity = identities(hermitian, n, n)
    # A diagonal matrix keeps its exact eigenvectors, even where its eigenvalues repeat.
    coupled = ((hermitian != 0) & (identity == 0)).any((1, 2), keepdims=True)
    estimates = normalised(wrap(jacobi.estimate_eigenvectors(hermitian)))
    rows = searching.where(coupled, estimates, identity)
    excess = rows @ adjoint(rows) - identity
    if (frobenius(excess) < eps**0.25).all():  # each of two Newton steps squares the excess
        rows = rows - 0.5 * (excess @ rows)
    else:
        rows = times_q(factorise(searching.where(ufuncs.isfinite(rows), rows, 0)), identity)
    # Even a Householder Q gains from a Newton step, since any excess acts as an error in H.
    return rows - 0.5 * ((rows @ adjoint(rows) - identity) @ rows)


def _overlaps(rows: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Return the rows' exactly Hermitian Gram matrix, its diagonal as a column, and their cosines.

    The cosines are magnitudes. They are zero on the diagonal, and for rows too short to rotate.
    """
    gram, (i, j) = rows @ adjoint(rows), index_grid(rows, *rows.shape[1:])
    squares = gram.diagonal(0, 1, 2).real[:, :, None]
    gram, lengths = 0.5 * (gram + adjoint(gram)), ufuncs.sqrt(squares)
    is_ignored = (i == j) | (ufuncs.minimum(lengths, lengths.mT) <= negligible(rows.dtype))
    return gram, squares, searching.where(is_ignored, 0, abs(gram) / (lengths * lengths.mT))


def _rotated_at_once(work: ndarray) -> ndarray:
    """Do together all the small rotations that would make the rows' leading squares orthogonal.

    Their angles form a skew-Hermitian matrix K. Then I + K + K K / 2 departs from a unitary matrix
    by only K ** 4 / 4, so the rows whose angles could make that matter are left to the sweeps.
    """
    eps = float(numpy.finfo(work.dtype).eps)
    small, (gram, squares, cosines) = eps**0.25, _overlaps(work[:, :, : work.shape[1]])
    gaps = squares - squares.mT
    wanted = (
        (cosines > AT_ONCE_ABOVE * eps) & (cosines < small) & (abs(gram) < small / 8 * abs(gaps))
    )
    angles = searching.where(wanted, gram / gaps, 0)
    is_safe = abs(angles).sum(2, keepdims=True) < small  # the greatest sum bounds the norm of K
    angles = searching.where(is_safe & is_safe.mT, angles, 0)
    return work + (angles + 0.5 * (angles @ angles)) @ work


def _is_orthogonal(rows: ndarray) -> bool:
    """Return whether the rows are as orthogonal as the sweeps would leave them."""
    cosines = _overlaps(rows)[2] * (1 / float(numpy.finfo(rows.dtype).eps))
    # A sweep leaves each cosine under `ROTATE_ABOVE`. Here that must hold for a row's mean square.
    terms = searching.where(cosines <= CONVERGED, cosines * cosines, math.inf)
    return bool((terms.sum(2) <= rows.shape[1] * ROTATE_ABOVE**2).all())


def orthogonalise(rows: ndarray, followers: list[ndarray], failure: str) -> ndarray:
    """Rotate the rows of square matrices until they are orthogonal.

    The rows of the `followers` get the same rotations, and are returned as further columns. If the
    sweeps do not converge, raise LinAlgError with the message `failure`.
    """
    batch, n, _ = rows.shape
    parts = [rows, *followers]
    if n >= AT_ONCE_FROM and has_warm_start(n):
        work = _rotated_at_once(joining.concatenate(parts, axis=2))
        if _is_orthogonal(work[:, :, :n]):
            return work
        parts = [work]
    work = joining.concatenate([*parts, zeros_beside(rows, batch, n, 2)], axis=2)
    if n == 1:
        return work[:, :, :-2]
    stream, tolerance = stream_for([work]), CONVERGED * float(numpy.finfo(work.dtype).eps)
    unchecked = 0 if n == 2 or has_warm_start(n) else UNCHECKED_SWEEPS
    for number in range(MAX_SWEEPS):
        stream.flush_when_compiled()  # so that one plan serves every sweep
        work = wrap(jacobi.sweep(work, n))
        worst = work[:, :, -1].real.max(1, keepdims=True)
        # The last two cells of a row hold the next sweep's threshold and the largest cosine met.
        work[:, :, -2], work[:, :, -1] = PATIENCE * worst, 0
        unfinished = (worst > tolerance).any()
        if number >= unchecked and not unfinished:
            return work[:, :, :-2]
    raise LinAlgError(failure)

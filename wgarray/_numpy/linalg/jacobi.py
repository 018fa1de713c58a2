"""The one-sided Jacobi iteration, on which `svd` and `eigh` build.

A sweep rotates every pair of rows once. The host repeats sweeps until it reads that the rows are
orthogonal. Every array here is a stack of the shape (batch, rows, columns) that is not empty.
"""

from __future__ import annotations

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._engine.apply import stream_for
from wgarray._kernels.linalg.inverse_iteration import MAX_ORDER
from wgarray._numpy import ufuncs
from wgarray._numpy.linalg.householder import factorise, times_q
from wgarray._numpy.linalg.matrix_stacks import (
    adjoint,
    frobenius,
    identities,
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


def orthogonalise(rows: ndarray, followers: list[ndarray], failure: str) -> ndarray:
    """Rotate the rows of square matrices until they are orthogonal.

    The rows of the `followers` get the same rotations, and are returned as further columns. If the
    sweeps do not converge, raise LinAlgError with the message `failure`.
    """
    batch, n, _ = rows.shape
    work = joining.concatenate([rows, *followers, zeros_beside(rows, batch, n, 2)], axis=2)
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

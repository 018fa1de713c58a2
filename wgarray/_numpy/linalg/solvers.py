"""Linear systems and inverses of square matrices, which are solved by LU factorisation."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy
from numpy.linalg import LinAlgError

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.linalg.matrix_stacks import as_inexact, as_matrices, unless_failed
from wgarray._numpy.linalg.placement import or_lapack
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, copy
from wgarray._primitives.linalg import lu
from wgarray._types import ArrayLike


def _solve(a: Value, b: Value) -> Value:
    """Solve for stacks of matrices `a` and `b` of one dtype, whose batch axes broadcast.

    The batch axes along which only `b` varies become more columns of `b`, so that each matrix of
    `a` is factorised once.
    """
    batch = _layouts.broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    rank, (n, k) = len(batch), b.shape[-2:]
    b = views.broadcast(b, (*batch, n, k))
    if 0 in batch or not n:
        return copy(b)
    sizes = (1,) * (rank + 2 - a.ndim) + a.shape[:-2]
    own = [axis for axis in range(rank) if sizes[axis] > 1]
    order = [*own, rank, *(axis for axis in range(rank) if axis not in own), rank + 1]
    b = views.permute(b, order)
    rows = b.shape[: len(own) + 1]
    columns = math.prod(b.shape[len(rows) :])
    x, singular = lu.solve(views.reshape(a, (*rows, n)), views.reshape(b, (*rows, columns)))
    x = copy(views.permute(views.reshape(x, b.shape), [order.index(i) for i in range(rank + 2)]))
    return unless_failed(x, singular, "Singular matrix")


@implements(numpy.linalg.solve)
@or_lapack
def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Return the `x` for which `a @ x == b`, where `a` is a square matrix or a stack of them.

    Single precision is computed in single precision, where NumPy uses double. A singular matrix
    raises LinAlgError. Inside `jit` or `vmap`, the error is raised when the result is read instead.
    """
    a, b = all_to_device([a, b])
    a, b = as_matrices(a, square=True), as_inexact(b)
    if not b.ndim:
        raise ValueError("solve: Input operand 1 does not have enough dimensions (has 0)")
    columns = views.unsqueeze(b, [1]) if b.ndim == 1 else b
    if columns.shape[-2] != a.shape[-1]:
        raise ValueError(
            "solve: Input operand 1 has a mismatch in its core dimension 0 "
            f"(size {columns.shape[-2]} is different from {a.shape[-1]})"
        )
    dtype = numpy.promote_types(a.dtype, b.dtype)
    x = _solve(cast(a, dtype), cast(columns, dtype))
    return core.wrap(views.reshape(x, x.shape[:-1]) if b.ndim == 1 else x)


@implements(numpy.linalg.inv)
@or_lapack
def inv(a: ArrayLike) -> ndarray:
    """Return the inverse of a square matrix, or of each in a stack.

    Single precision is computed in single precision, where NumPy uses double. A singular matrix
    raises LinAlgError. Inside `jit` or `vmap`, the error is raised when the result is read instead.
    """
    a = as_matrices(a, square=True)
    if not a.size:
        return core.wrap(copy(a))
    x, singular = lu.solve(a, lu.identity(a))
    return core.wrap(unless_failed(x, singular, "Singular matrix"))


@implements(numpy.linalg.tensorinv)
def tensorinv(a: ArrayLike, ind: int = 2) -> ndarray:
    """Return the inverse of an array with respect to `tensordot` over `ind` axes.

    Single precision is computed in single precision, where NumPy uses double. A singular array
    raises LinAlgError. Inside `jit` or `vmap`, the error is raised when the result is read instead.
    """
    a = to_device(a)
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    inverse = inv(a.reshape(math.prod(a.shape[ind:]), -1))
    return owning(inverse.reshape(a.shape[ind:] + a.shape[:ind]))


@implements(numpy.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Iterable[int] | None = None) -> ndarray:
    """Return the `x` for which `tensordot(a, x, x.ndim) == b`.

    Single precision is computed in single precision, where NumPy uses double. A singular array
    raises LinAlgError. Inside `jit` or `vmap`, the error is raised when the result is read instead.
    """
    a, b = all_to_device([a, b])
    order = list(range(a.ndim))
    for axis in () if axes is None else axes:
        order.remove(axis)
        order.append(axis)
    a = a.transpose(order)
    shape = a.shape[b.ndim - a.ndim :]
    n = math.prod(shape)
    if a.size != n * n:
        raise LinAlgError(
            "Input arrays must satisfy the requirement "
            "prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
        )
    return owning(solve(a.reshape(n, n), b.reshape(b.size)).reshape(shape))

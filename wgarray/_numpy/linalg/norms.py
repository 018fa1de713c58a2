"""Norms of vectors and matrices, condition numbers and ranks."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import to_device
from wgarray._array.core import result, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.trace import requires_grad
from wgarray._dtypes import FLOAT64, is_complex, is_inexact
from wgarray._layouts import Shape
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.common import normalize_axis_tuple
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.arguments.slopes import differentiated_as, with_slope
from wgarray._numpy.linalg.decompositions import refuses_infinity, svd, svdvals
from wgarray._numpy.linalg.matrix_stacks import as_matrices, per_matrix
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths import reductions
from wgarray._numpy.sorting import searching
from wgarray._primitives.elementwise import stopped
from wgarray._primitives.linalg import lu
from wgarray._types import ArrayLike, Axes

NormOrder: TypeAlias = float | Literal["fro", "nuc"] | None


def _inexact(x: ArrayLike) -> ndarray:
    """Return `x` on the device, converted to float64 if it holds integers or booleans."""
    x = to_device(x)
    return x if is_inexact(x.dtype) else to_device(x, FLOAT64)


def _axes(axis: Any, ndim: int) -> Shape:
    """Return an `axis` argument as axes in the order given, which tells rows from columns."""
    if axis is None:
        return tuple(range(ndim))
    return normalize_axis_tuple(axis if isinstance(axis, tuple) else int(axis), ndim)


def _vector_norm(x: ndarray, ord: NormOrder, axes: Shape, keepdims: bool) -> ndarray:
    """Return the norm of the elements along `axes`, taken as one vector."""
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        squares = x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x
        return ufuncs.root_of_squares(reductions.sum(squares, axes, keepdims=keepdims))
    size = abs(x)
    if ord == math.inf:
        return reductions.max(size, axes, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return reductions.min(size, axes, keepdims=keepdims)
    if ord in (0, 1):
        return reductions.sum(size if ord else size != 0, axes, size.dtype, keepdims=keepdims)
    found = _power_norm(size, float(ord), axes, keepdims)
    if not (x.size and requires_grad(x)):
        return found
    terms = with_slope(size, size, lambda: _power_norm_slopes(size, float(ord), axes))
    return differentiated_as(found, reductions.sum(terms, axes, keepdims=keepdims))


def _power_norm(size: ndarray, ord: float, axes: Shape, keepdims: bool) -> ndarray:
    return reductions.sum(size**ord, axes, keepdims=keepdims) ** (1 / ord)


def _power_norm_slopes(size: ndarray, ord: float, axes: Shape) -> ndarray:
    """Return the slopes of `_power_norm`, which are taken to be zero where it or a size is zero.

    They do not depend on the scale, so it is divided out, and no power leaves the range.
    """
    leading = reductions.max if ord > 0 else reductions.min
    unit = leading(wrap(stopped(size)), axes, keepdims=True)
    scaled = size / unit
    slopes = (scaled / _power_norm(scaled, ord, axes, True)) ** (ord - 1)
    return differentiated_as(searching.where((unit == 0) | (size == 0), 0, slopes), slopes)


def _matrix_norm(x: ndarray, ord: Any, axes: Shape, keepdims: bool) -> ndarray:
    """Return the norm of the matrices whose rows and columns lie along the two `axes`.

    Each is a vector norm: of the elements, of the singular values, or of the row or column sums.
    """
    x = shapes.moveaxis(x, axes, (-2, -1))
    if ord in (None, "fro", "f"):
        found = _vector_norm(x, 2, (x.ndim - 2, x.ndim - 1), False)
    elif ord in (2, -2, "nuc", 1, -1, math.inf, -math.inf):
        by_values = ord in (2, -2, "nuc")
        sizes = svdvals(x) if by_values else abs(x).sum(-2 if abs(ord) == 1 else -1)
        found = _vector_norm(sizes, 1 if ord == "nuc" else ord * math.inf, (x.ndim - 2,), False)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return owning(shapes.expand_dims(found, axes)) if keepdims else found


@implements(numpy.linalg.norm)
def norm(x: ArrayLike, ord: NormOrder = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """Return a vector norm along one axis or a matrix norm along two, by default the Euclidean one.

    The terms are added in another order than in NumPy, so the last bits may differ. The matrix
    norms 2, -2 and "nuc" call `svdvals`, and only they wait for the device.
    """
    x = _inexact(x)
    axes = _axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _matrix_norm(x, ord, axes, keepdims)


@implements(numpy.linalg.vector_norm)
def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> ndarray:
    """Return the norm of the elements along some axes, by default all, taken as one vector.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    x = _inexact(x)
    return _vector_norm(x, ord, _axes(axis, x.ndim), keepdims)


@implements(numpy.linalg.matrix_norm)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: NormOrder = "fro") -> ndarray:
    """Return the norm of each matrix in the last two axes, by default the Frobenius norm.

    The terms are added in another order than in NumPy, so the last bits may differ. The norms 2, -2
    and "nuc" call `svdvals`, and only they wait for the device.
    """
    return norm(x, ord, (-2, -1), keepdims)


@implements(numpy.linalg.cond)
def cond(x: ArrayLike, p: NormOrder = None) -> ndarray:
    """Return the condition number in the norm `p` of a matrix, or of each in a stack.

    Single precision is computed in single precision, where NumPy uses double. The call waits for
    the device only if `p` is None, 2, -2 or "nuc", which need singular values.
    """
    x = to_device(x)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        x = as_matrices(x, square=False)
        finite = ufuncs.isfinite(x).all((-2, -1), keepdims=True)
        values = svdvals(searching.where(finite, x, 0) if refuses_infinity() else x)
        largest, smallest = values[..., 0], values[..., -1]
        ratio = smallest / largest if p == -2 else largest / smallest
    else:
        x = as_matrices(x, square=True)
        inverse, zero_pivots = lu.solve(x, lu.identity(x))
        ratio = matrix_norm(x, ord=p) * matrix_norm(wrap(inverse), ord=p)
        ratio = differentiated_as(
            searching.where(wrap(zero_pivots).any(-1), math.nan, ratio), ratio
        )
    singular = ufuncs.isnan(ratio) & ~ufuncs.isnan(x).any((-2, -1))
    return result(differentiated_as(searching.where(singular, math.inf, ratio), ratio))


@implements(numpy.linalg.matrix_rank)
def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> ndarray:
    """Return the number of singular values of each matrix that are above a tolerance.

    Single precision is computed in single precision, where NumPy uses double. As in NumPy, an array
    with fewer than two axes gives a Python int.
    """
    if rtol is not None and tol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = to_device(A)
    if a.ndim < 2:
        return int((a != 0).any())  # type: ignore[return-value]
    values = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return searching.count_nonzero(values > per_matrix(tol, a), axis=-1)
    if rtol is None:
        rtol = max(a.shape[-2:]) * float(numpy.finfo(values.dtype).eps)
    return searching.count_nonzero(values > values[..., :1] * per_matrix(rtol, a), axis=-1)

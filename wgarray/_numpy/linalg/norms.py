"""Norms of vectors and matrices."""

import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError

from wgarray._array.convert import to_device
from wgarray._array.core import result, wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import FLOAT64, is_complex, is_inexact
from wgarray._layouts import Shape
from wgarray._numpy.linalg.decompositions import refuses_infinity
from wgarray._numpy.linalg.solvers import as_matrices
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths import reductions
from wgarray._numpy.sorting import searching
from wgarray._primitives.linalg import lu


def _inexact(x: Any) -> Any:
    x = to_device(x)
    return x if is_inexact(x.dtype) else to_device(x, FLOAT64)


def _axes(axis: Any, ndim: int) -> Shape:
    """In the order given, which tells a matrix's rows from its columns."""
    if axis is None:
        return tuple(range(ndim))
    return normalize_axis_tuple(axis if isinstance(axis, tuple) else int(axis), ndim)


def _of_vectors(x: Any, ord: Any, axes: Shape, keepdims: bool) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        squares = x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x
        return numpy.sqrt(reductions.sum(squares, axes, keepdims=keepdims))
    size = abs(x)
    if ord == math.inf:
        return reductions.max(size, axes, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return reductions.min(size, axes, keepdims=keepdims)
    if ord in (0, 1):
        return reductions.sum(size if ord else size != 0, axes, size.dtype, keepdims=keepdims)
    return reductions.sum(size ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _of_matrices(x: Any, ord: Any, axes: Shape, keepdims: bool) -> Any:
    """Each of these is a vector norm of the singular values, or of the row or column sums."""
    x = shapes.moveaxis(x, axes, (-2, -1))
    if ord in (None, "fro", "f"):
        found = _of_vectors(x, 2, (x.ndim - 2, x.ndim - 1), False)
    elif ord in (2, -2, "nuc", 1, -1, math.inf, -math.inf):
        by_values = ord in (2, -2, "nuc")
        sizes = numpy.linalg.svdvals(x) if by_values else abs(x).sum(-2 if abs(ord) == 1 else -1)
        found = _of_vectors(sizes, 1 if ord == "nuc" else ord * math.inf, (x.ndim - 2,), False)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return shapes.expand_dims(found, axes) if keepdims else found


@implements(numpy.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector norm along one axis or a matrix norm along two, by default the Euclidean one."""
    x = _inexact(x)
    axes = _axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return _of_vectors(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _of_matrices(x, ord, axes, keepdims)


@implements(numpy.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    """A norm of the elements along some axes, taken as one vector."""
    x = _inexact(x)
    return _of_vectors(x, ord, _axes(axis, x.ndim), keepdims)


@implements(numpy.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    """A norm of the matrices in the last two axes, by default Frobenius's."""
    return norm(x, ord, (-2, -1), keepdims)


@implements(numpy.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    """The condition number of matrices, in the norm `p`."""
    x = to_device(x)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        x = as_matrices(x, square=False)
        finite = numpy.isfinite(x).all((-2, -1), keepdims=True)
        values = numpy.linalg.svdvals(numpy.where(finite, x, 0) if refuses_infinity() else x)
        largest, smallest = values[..., 0], values[..., -1]
        ratio = smallest / largest if p == -2 else largest / smallest
    else:
        x = as_matrices(x, square=True)
        inverse, zero_pivots = lu.solve(x, lu.identity(x))
        ratio = matrix_norm(x, ord=p) * matrix_norm(wrap(inverse), ord=p)
        ratio = numpy.where(wrap(zero_pivots).any(-1), math.nan, ratio)
    singular = numpy.isnan(ratio) & ~numpy.isnan(x).any((-2, -1))
    return result(searching.where(singular, math.inf, ratio))

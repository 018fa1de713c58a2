"""Triangles, diagonals and traces of matrices, and their indices."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from wgarray import _view
from wgarray._array.convert import device_dtype, tape_among, tape_named, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import INT32, INT64, UINT32
from wgarray._engine.apply import tape_for
from wgarray._engine.tape import Tape
from wgarray._numpy import creation, finding, reductions, shapes
from wgarray._numpy.arguments import as_shape
from wgarray._numpy.index_arguments import bounded
from wgarray._primitives import table
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.elementwise import Term, iota
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scan import scan
from wgarray._primitives.search import insertion_points


def _lower(rows: int, columns: int, k: Any, tape: Tape) -> Term:
    k = min(max(operator.index(k), -rows), columns)
    return table.less_equal(iota((columns,), tape, INT32) - k, iota((rows, 1), tape, INT32))


def _sides(rows: Any, columns: Any) -> tuple[int, ...]:
    sides = (rows, rows if columns is None else columns)
    return as_shape([max(operator.index(side), 0) for side in sides])


@implements(numpy.tri, creates=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, *, like: Any = None) -> Any:
    """A matrix with ones on and below diagonal `k`, and zeros above."""
    rows, columns = _sides(N, M)
    return wrap(_lower(rows, columns, k, tape_named(None)).astype(device_dtype(dtype)))


def _triangle(m: Any, k: Any, keep_lower: bool) -> Any:
    x = to_device(m)
    if not x.ndim:
        raise TypeError("a triangle needs an array of at least one dimension")
    lower = _lower(x.shape[-min(x.ndim, 2)], x.shape[-1], k, tape_for([x]))
    return wrap(table.where(lower, x, 0) if keep_lower else table.where(lower, 0, x))


@implements(numpy.tril)
def tril(m: Any, k: Any = 0) -> Any:
    """A copy with zeros above diagonal `k`."""
    return _triangle(m, k, keep_lower=True)


@implements(numpy.triu)
def triu(m: Any, k: Any = 0) -> Any:
    """A copy with zeros below diagonal `k`."""
    return _triangle(m, operator.index(k) - 1, keep_lower=False)


@implements(numpy.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    """The sums of the diagonals across two axes."""
    return reductions.sum(shapes.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(numpy.linalg.trace)
def matrix_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The sum of a diagonal of each matrix in the last two axes."""
    return trace(x, offset, -2, -1, dtype)


@implements(numpy.linalg.diagonal)
def matrix_diagonal(x: Any, /, *, offset: int = 0) -> Any:
    """A diagonal of each matrix in the last two axes."""
    return shapes.diagonal(x, offset, -2, -1)


@implements(numpy.diagflat, creates=True)
def diagflat(v: Any, k: Any = 0) -> Any:
    """A matrix with the flattened array on diagonal `k`."""
    x, k = to_device(v), operator.index(k)
    found = creation.zeros_like(x, shape=(x.size + abs(k),) * 2)
    assign(shapes.diagonal(found, k), shapes.reshape(x, -1))
    return found


@implements(numpy.diag)
def diag(v: Any, k: Any = 0) -> Any:
    """A matrix with a vector on diagonal `k`, or that diagonal of a matrix."""
    x = to_device(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(x, k) if x.ndim == 1 else shapes.diagonal(x, k)


@implements(numpy.diag_indices, creates=True)
def diag_indices(n: Any, ndim: int = 2) -> Any:
    """The index of the main diagonal of an array with `ndim` axes of length `n`."""
    return (creation.arange(n),) * ndim


@implements(numpy.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    """The index of an array's main diagonal."""
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    if len(set(arr.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    return (creation.arange(arr.shape[0], device=tape_among([arr]).device),) * arr.ndim


def _lower_count(rows: int, columns: int, k: int) -> int:
    """How many elements are on or below a diagonal: a triangle, less the corners that jut out."""

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    return triangle(rows + k) - triangle(k) - triangle(rows + k - columns) + triangle(k - columns)


def _triangle_indices(shape: tuple[int, ...], k: Any, lower: bool, tape: Tape) -> Any:
    """The count follows from the shape, so this needs neither a mask nor a read-back."""
    rows, columns = shape
    k = min(max(operator.index(k) - (not lower), -rows), columns)
    count = _lower_count(rows, columns, k)
    count = count if lower else rows * columns - count
    tape.check_size(_view.dense((count,), INT64))
    if not count:
        return tuple(wrap(empty((0,), INT64, tape)) for _ in shape)
    reach = iota((rows,), tape, INT32) + (k + 1)
    split = table.minimum(table.maximum(reach, 0), columns).astype(UINT32)
    ends = scan(SUM, split if lower else columns - split, 0)
    number = iota((count,), tape)
    row = bounded(insertion_points(ends, number, right=True), 0, rows - 1)
    # Count back from where each row's part ends.
    column = number - wrap(Term.of(ends) - (split if lower else columns))[row]
    return tuple(
        bounded(Term.of(x).astype(INT64), 0, size - 1) for x, size in zip((row, column), shape)
    )


def _matrix_shape(arr: Any) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@implements(numpy.tril_indices, creates=True)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    """The index of the elements on and below diagonal `k`, for a matrix's size."""
    return _triangle_indices(_sides(n, m), k, True, tape_named(None))


@implements(numpy.triu_indices, creates=True)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    """The index of the elements on and above diagonal `k`, for a matrix's size."""
    return _triangle_indices(_sides(n, m), k, False, tape_named(None))


@implements(numpy.tril_indices_from)
def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    """The index of a matrix's elements on and below diagonal `k`."""
    return _triangle_indices(_matrix_shape(arr), k, True, tape_among([arr]))


@implements(numpy.triu_indices_from)
def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    """The index of a matrix's elements on and above diagonal `k`."""
    return _triangle_indices(_matrix_shape(arr), k, False, tape_among([arr]))


@implements(numpy.mask_indices, creates=True)
def mask_indices(n: Any, mask_func: Callable[..., Any], k: Any = 0) -> Any:
    """The index of the elements of a square matrix that a function such as `triu` keeps."""
    return finding.nonzero(mask_func(creation.ones((n, n), int), k))

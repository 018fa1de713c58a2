"""`diagonal`, and the index arrays of diagonals and triangles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array.convert import stream_among, stream_named
from wgarray._array.core import view, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import INT32, INT64, UINT32
from wgarray._engine.stream import Stream
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import as_matrix_shape
from wgarray._numpy.arguments.indices import with_bounds
from wgarray._numpy.arguments.operands import to_array
from wgarray._numpy.creation import from_shape, ranges
from wgarray._numpy.sorting import searching
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._primitives.search import insertion_points
from wgarray._types import ArrayLike


@implements(numpy.diagonal)
def diagonal(
    a: ArrayLike, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> ndarray:
    """Return a read-only view of the diagonals across two axes, which become the last axis."""
    a = to_array(a)
    numbers = map(operator.index, (offset, axis1, axis2))
    return view(a, views.restride(a, *_diagonal_layout(a._layout, *numbers)), writeable=False)


@lru_cache(CACHE_SIZE)
def _diagonal_layout(x: Layout, offset: int, first: int, second: int) -> tuple[Shape, Shape, int]:
    """Return the shape and strides of a diagonal, and how far its start is from the array's."""
    wanted = numpy.diagonal(numpy.broadcast_to(False, x.shape), offset, first, second).shape
    first, second = first % len(x.shape), second % len(x.shape)
    others = [stride for axis, stride in enumerate(x.strides) if axis not in (first, second)]
    down, across = x.strides[first], x.strides[second]
    return wanted, (*others, down + across), offset * across if offset > 0 else -offset * down


@implements(numpy.diag_indices, creates=True)
def diag_indices(n: int | numpy.integer | ndarray, ndim: int = 2) -> tuple[ndarray, ...]:
    """Return the indices of the main diagonal of an array with `ndim` axes of length `n`."""
    return (ranges.arange(n),) * ndim


@implements(numpy.diag_indices_from)
def diag_indices_from(arr: AnyArray) -> tuple[ndarray, ...]:
    """Return the indices of an array's main diagonal."""
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    if len(set(arr.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    return diag_indices(arr.shape[0], arr.ndim)


def _lower_count(rows: int, columns: int, k: int) -> int:
    """Return how many elements of a matrix are on or below diagonal `k`.

    They form a triangle, less the corners that jut out of the matrix.
    """

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    return triangle(rows + k) - triangle(k) - triangle(rows + k - columns) + triangle(k - columns)


def _triangle_indices(
    shape: Shape, k: SupportsIndex, lower: bool, stream: Stream
) -> tuple[ndarray, ...]:
    """Return the rows and columns of the lower or the upper triangle that diagonal `k` bounds.

    Their number follows from the shape, so this needs neither a mask nor a read-back.
    """
    rows, columns = shape
    k = min(max(operator.index(k) - (not lower), -rows), columns)
    count = _lower_count(rows, columns, k)
    count = count if lower else rows * columns - count
    stream.check_size(_layouts.dense((count,), INT64))
    if not count:
        return tuple(wrap(empty((0,), INT64, stream)) for _ in shape)
    reach = iota((rows,), stream, INT32) + (k + 1)
    split = table.minimum(table.maximum(reach, 0), columns).astype(UINT32)
    ends = scan(SUM, split if lower else columns - split, 0)
    number = iota((count,), stream)
    row = with_bounds(insertion_points(ends, number, right=True), 0, rows - 1)
    # Count back from where each row's part ends.
    column = number - wrap(MathValue.of(ends) - (split if lower else columns))[row]
    return tuple(
        with_bounds(MathValue.of(x).astype(INT64), 0, size - 1)
        for x, size in zip((row, column), shape)
    )


def _matrix_shape(arr: AnyArray) -> Shape:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@implements(numpy.tril_indices, creates=True)
def tril_indices(
    n: SupportsIndex, k: SupportsIndex = 0, m: SupportsIndex | None = None
) -> tuple[ndarray, ...]:
    """Return the indices on and below diagonal `k` of an `n` by `m` matrix.

    `n`, `m` and `k` must be integers, where NumPy also takes floats.
    """
    return _triangle_indices(as_matrix_shape(n, m), k, True, stream_named(None))


@implements(numpy.triu_indices, creates=True)
def triu_indices(
    n: SupportsIndex, k: SupportsIndex = 0, m: SupportsIndex | None = None
) -> tuple[ndarray, ...]:
    """Return the indices on and above diagonal `k` of an `n` by `m` matrix.

    `n`, `m` and `k` must be integers, where NumPy also takes floats.
    """
    return _triangle_indices(as_matrix_shape(n, m), k, False, stream_named(None))


@implements(numpy.tril_indices_from)
def tril_indices_from(arr: AnyArray, k: SupportsIndex = 0) -> tuple[ndarray, ...]:
    """Return the indices of a matrix's elements on and below diagonal `k`."""
    return _triangle_indices(_matrix_shape(arr), k, True, stream_among([arr]))


@implements(numpy.triu_indices_from)
def triu_indices_from(arr: AnyArray, k: SupportsIndex = 0) -> tuple[ndarray, ...]:
    """Return the indices of a matrix's elements on and above diagonal `k`."""
    return _triangle_indices(_matrix_shape(arr), k, False, stream_among([arr]))


@implements(numpy.mask_indices, creates=True)
def mask_indices(
    n: SupportsIndex, mask_func: Callable[[ndarray, Any], ArrayLike], k: object = 0
) -> tuple[ndarray, ...]:
    """Return the indices of an `n` by `n` matrix that a function such as `triu` keeps.

    `mask_func` gets a device array.
    """
    return searching.nonzero(mask_func(from_shape.ones((n, n), int), k))

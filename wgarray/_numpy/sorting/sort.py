"""Sorting, partitioning, and `searchsorted`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import within
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import (
    COMPLEX64,
    COMPLEX128,
    INT64,
    UINT32,
    is_bool,
    is_complex,
    is_integer,
)
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.aliases import Arrays
from wgarray._numpy.arguments.common import as_integer, normalize_axis_index
from wgarray._numpy.arguments.operands import require_vector
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.sorting.lexical_order import fewer_keys, lexical_order
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, fill
from wgarray._primitives.search import insertion_points
from wgarray._primitives.select import is_better_partitioned, partitioning_order
from wgarray._primitives.sort import reordered, sorted_along, sorting_order
from wgarray._types import ArrayLike, HostArray

SortKind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"]
FieldOrder: TypeAlias = str | Sequence[str] | None  # the fields of records, which NumPy sorts


def as_indices(positions: Value, high: int, distinct: bool = False) -> Value:
    """Return uint32 positions as int64, and record that they lie from 0 to `high`.

    Indexing with them then needs no bounds check. `distinct` says that no position repeats.
    """
    found = cast(positions, INT64)
    if found.size:
        found._storage.node.facts = IndexFacts(0, high, distinct)
    return found


def _has_no_axes(x: object) -> bool:
    return numpy.isscalar(x) or getattr(x, "shape", None) == ()


def _along(x: Value, axis: SupportsIndex | None) -> tuple[Value, int]:
    """Return the value to work on and the axis to work along. None flattens it."""
    if axis is None:
        return views.reshape(x, (x.size,)), 0
    return x, normalize_axis_index(axis, x.ndim)


def _as_order(positions: Value, axis: int) -> ndarray:
    """Return as indices some uint32 positions that are a permutation along an axis."""
    length = positions.shape[axis]
    return core.wrap(as_indices(positions, length - 1, distinct=length == positions.size))


def _prepare_sort(
    a: ArrayLike,
    axis: SupportsIndex | None,
    kind: SortKind | None,
    order: FieldOrder,
    stable: bool | None,
    descending: bool,
) -> tuple[Value, int]:
    """Check the arguments of a sort, and return the value to sort and the axis to sort along."""
    try:
        x: Value = to_device(a)
    except HostOnly:
        if descending:
            raise TypeError("descending=True needs a dtype that the device holds") from None
        raise
    if kind is not None or order is not None:
        numpy.empty(0).sort(kind=kind, order=order, stable=stable)  # raises NumPy's errors
    return _along(x, axis)


@implements(numpy.sort)
def sort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: SortKind | None = None,
    order: FieldOrder = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ndarray:
    """Return a copy of the array, sorted along an axis.

    The sort is always stable, so `kind` and `stable` have no effect. `descending` comes from the
    Array API standard, and needs a dtype that the device holds. NaN comes last in both directions.
    """
    x, axis = _prepare_sort(a, axis, kind, order, stable, descending)
    return core.wrap(sorted_along(x, axis, bool(descending)))


@implements(numpy.argsort, creates=True)
def argsort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: SortKind | None = None,
    order: FieldOrder = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ndarray:
    """Return the indices that would sort the array along an axis.

    The sort is always stable, so `kind` and `stable` have no effect. `descending` comes from the
    Array API standard, and needs a dtype that the device holds. NaN comes last in both directions.
    """
    if _has_no_axes(a):
        a = numpy.reshape(a, 1)
    x, axis = _prepare_sort(
        a, axis if axis is None else as_integer(axis), kind, order, stable, descending
    )
    return _as_order(sorting_order(x, axis, bool(descending)), axis)


@implements(numpy.sort_complex, creates=True)
def sort_complex(a: ArrayLike) -> ndarray:
    """Return a complex copy of the array, sorted by real part and then by imaginary part."""
    found = sort(to_device(a))
    if is_complex(found.dtype):
        return found
    is_narrow = is_integer(found.dtype) and found.itemsize < 4
    return found.astype(COMPLEX64 if is_narrow else COMPLEX128)


def _check_partition(
    x: Value,
    kth: ArrayLike,
    axis: SupportsIndex | None,
    kind: Literal["introselect"],
    order: FieldOrder,
) -> HostArray:
    """Check the arguments of `partition` or `argpartition`, and return the distinct ranks."""
    probe: HostArray = numpy.empty(1)
    probe.partition(0, kind=kind, order=order)  # raises NumPy's errors
    length = x.size if axis is None else x.shape[normalize_axis_index(axis, x.ndim)]
    places = numpy.asarray(kth)
    if places.ndim > 1:
        raise ValueError("object too deep for desired array")
    if is_bool(places.dtype):
        raise ValueError("Booleans unacceptable as partition index")
    if not is_integer(places.dtype):
        raise TypeError("Partition index must be integer")
    outside = places[(places < -length) | (places >= length)]
    if x.size and outside.size:
        raise ValueError(f"kth(={outside[0]}) out of bounds ({length})")
    return numpy.unique(places.astype(INT64) % max(1, length)).astype(UINT32)


def _partitioned(x: Value, axis: int, ranks: HostArray) -> Value | None:
    """Return the positions that partition `x` along an axis, or None if a sort is cheaper."""
    if not is_better_partitioned(x, axis, ranks.size):
        return None
    return partitioning_order(x, axis, to_device(ranks, UINT32, stream_for([x])))


@implements(numpy.partition)
def partition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: FieldOrder = None,
) -> ndarray:
    """Return a copy in which element `kth` along an axis is where sorting would put it.

    The other elements may be in another order than in NumPy. The call waits for the device only if
    `kth` is a device array.
    """
    x: Value = to_device(a)
    ranks = _check_partition(x, kth, axis, kind, order)
    x, axis = _along(x, axis)
    positions = _partitioned(x, axis, ranks)
    return core.wrap(sorted_along(x, axis) if positions is None else reordered(x, positions, axis))


@implements(numpy.argpartition, creates=True)
def argpartition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: FieldOrder = None,
) -> ndarray:
    """Return the indices that would partition the array at `kth` along an axis.

    The index at `kth` is that of a stable sort, and the others may be in another order than in
    NumPy. The call waits for the device only if `kth` is a device array.
    """
    x: Value = shapes.atleast_1d(to_device(a))
    ranks = _check_partition(x, kth, axis, kind, order)
    x, axis = _along(x, axis if axis is None else as_integer(axis))
    return _as_order(_partitioned(x, axis, ranks) or sorting_order(x, axis), axis)


@implements(numpy.lexsort)
def lexsort(keys: Arrays, axis: SupportsIndex = -1) -> ndarray:
    """Return the indices that stably sort by several keys, the last being the most significant."""
    axis = operator.index(axis)
    if isinstance(keys, numpy.ndarray):
        keys = to_device(keys)
    if _has_no_axes(keys) or not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    stack: Any = keys if isinstance(keys, Value) else None
    parts = all_to_device(list(keys)) if stack is None else [stack[0]]
    shape = parts[0].shape
    if any(x.shape != shape for x in parts):
        raise ValueError("all keys need to be the same shape")
    axis = normalize_axis_index(axis, len(shape) or 1)
    if parts[0].size < 2:
        return core.result(fill(shape, 0, INT64, stream_for(parts)))
    return _as_order(lexical_order(parts if stack is None else fewer_keys(stack, axis), axis), axis)


def _through_sorter(a: Value, sorter: Value) -> Value:
    """Check the `sorter` of `searchsorted`, and return `a` in the order that it gives."""
    if sorter.ndim != 1:
        raise TypeError("could not parse sorter argument")
    if not is_integer(sorter.dtype):
        raise TypeError("sorter must only contain integers")
    if sorter.size != a.size:
        raise ValueError("sorter.size must equal a.size")
    if not a.size:
        return a
    sorter = within(sorter, 0, a.size - 1, ValueError, "Sorter index out of range.")
    return reordered(a, cast(sorter, UINT32), 0)


@implements(numpy.searchsorted)
def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> ndarray:
    """Return the indices at which inserting the values `v` would keep the vector `a` sorted.

    If `sorter` is given and its bounds are not known, the call waits for the device to check them.
    Those of a result of `argsort` are known. Inside `jit` or `vmap`, a bad `sorter` is reported
    when the result is read instead.
    """
    a, v, *sorters = all_to_device([a, v] if sorter is None else [a, v, sorter])
    if not isinstance(side, str):
        raise TypeError(f"search side must be str, not {type(side).__name__}")
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    require_vector(a)
    row = _through_sorter(a, *sorters) if sorters else a
    return core.result(as_indices(insertion_points(row, v, side == "right", INT64), a.size))

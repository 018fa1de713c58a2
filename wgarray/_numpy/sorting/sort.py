"""Sorting and searching sorted arrays."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core
from wgarray._array.convert import HostOnly, all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.value_checks import within
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import COMPLEX64, COMPLEX128, INT64, UINT32, is_bool, is_complex, is_integer
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.common import as_integer
from wgarray._numpy.arguments.parameters import require_vector
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.sorting.lexical_order import fewer_keys, lexical_order
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, fill
from wgarray._primitives.search import insertion_points
from wgarray._primitives.sort import reordered, sorted_along, sorting_order


def as_indices(positions: Value, high: int, distinct: bool = False) -> Value:
    """uint32 positions up to `high` as int64, so that indexing with them needs no check."""
    found = cast(positions, INT64)
    if found.size:
        found._storage.node.facts = IndexFacts(0, high, distinct)
    return found


def _has_no_axes(x: Any) -> bool:
    return numpy.isscalar(x) or getattr(x, "shape", None) == ()


def _rows(
    a: Any, axis: Any, kind: Any, order: Any, stable: Any, descending: Any
) -> tuple[Value, int]:
    try:
        x: Value = to_device(a)
    except HostOnly:
        if descending:
            raise TypeError("descending=True needs a dtype that the device holds") from None
        raise
    if kind is not None or order is not None:
        numpy.empty(0).sort(kind=kind, order=order, stable=stable)  # raises NumPy's errors
    if axis is None:
        return views.reshape(x, (x.size,)), 0
    return x, normalize_axis_index(axis, x.ndim)


@implements(numpy.sort)
def sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = False,
) -> Any:
    """A sorted copy. The sort is always stable, and NaN is last in both directions."""
    x, axis = _rows(a, axis, kind, order, stable, descending)
    return core.wrap(sorted_along(x, axis, bool(descending)))


@implements(numpy.argsort, creates=True)
def argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = False,
) -> Any:
    """The indices that `sort` would take the elements from."""
    if _has_no_axes(a):
        a = numpy.reshape(a, 1)
    x, axis = _rows(a, axis if axis is None else as_integer(axis), kind, order, stable, descending)
    positions, length = sorting_order(x, axis, bool(descending)), x.shape[axis]
    return core.wrap(as_indices(positions, length - 1, distinct=length == x.size))


@implements(numpy.sort_complex, creates=True)
def sort_complex(a: Any) -> Any:
    """Sort by real part and then by imaginary part, giving complex numbers."""
    found = sort(to_device(a))
    if is_complex(found.dtype):
        return found
    is_narrow = is_integer(found.dtype) and found.itemsize < 4
    return found.astype(COMPLEX64 if is_narrow else COMPLEX128)


def _check_partition(x: Value, kth: Any, axis: Any, kind: Any, order: Any) -> None:
    numpy.empty(1).partition(0, kind=kind, order=order)  # raises NumPy's errors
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


@implements(numpy.partition)
def partition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> Any:
    """A sorted copy, which is partitioned at every place."""
    x = to_device(a)
    _check_partition(x, kth, axis, kind, order)
    return sort(x, axis)


@implements(numpy.argpartition, creates=True)
def argpartition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> Any:
    """The indices that `partition` would take the elements from."""
    x = shapes.atleast_1d(to_device(a))
    _check_partition(x, kth, axis, kind, order)
    return argsort(x, axis)


@implements(numpy.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    """The indices that sort by several keys, of which the last counts most."""
    axis = operator.index(axis)
    if isinstance(keys, numpy.ndarray):
        keys = to_device(keys)
    if _has_no_axes(keys) or not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    is_stacked = isinstance(keys, Value)
    parts = [keys[0]] if is_stacked else all_to_device(list(keys))
    shape = parts[0].shape
    if any(x.shape != shape for x in parts):
        raise ValueError("all keys need to be the same shape")
    axis = normalize_axis_index(axis, len(shape) or 1)
    if parts[0].size < 2:
        return core.result(fill(shape, 0, INT64, stream_for(parts)))
    order = lexical_order(fewer_keys(keys, axis) if is_stacked else parts, axis)
    return core.wrap(as_indices(order, shape[axis] - 1, distinct=shape[axis] == order.size))


def _through_sorter(a: Value, sorter: Value) -> Value:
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
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    """Where values would go in a sorted vector, to keep it sorted."""
    a, v, *sorters = all_to_device([a, v] if sorter is None else [a, v, sorter])
    if not isinstance(side, str):
        raise TypeError(f"search side must be str, not {type(side).__name__}")
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    require_vector(a)
    if sorters:
        a = _through_sorter(a, *sorters)
    return core.result(as_indices(insertion_points(a, v, side == "right"), a.size))

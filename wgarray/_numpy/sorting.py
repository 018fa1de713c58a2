"""Sorting and searching sorted arrays."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core
from wgarray._array.convert import HostOnly, all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ranges import exact_facts, known_facts
from wgarray._dtypes import INT64, UINT32
from wgarray._graph import IndexFacts, Value
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast
from wgarray._primitives.order import reordered, sorted_along, sorting_order
from wgarray._primitives.search import insertion_points


def as_indices(positions: Value, high: int, distinct: bool = False) -> Value:
    """uint32 positions up to `high` as int64, so that indexing with them needs no check."""
    found = cast(positions, INT64)
    if found.size:
        found._storage.node.facts = IndexFacts(0, high, distinct)
    return found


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
    return x, normalize_axis_index(operator.index(axis), x.ndim)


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


@implements(numpy.argsort)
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
    if isinstance(a, Value) and not a.ndim:
        a = core.wrap(views.reshape(a, (1,)))
    x, axis = _rows(a, axis, kind, order, stable, descending)
    positions, length = sorting_order(x, axis, bool(descending)), x.shape[axis]
    return core.wrap(as_indices(positions, length - 1, distinct=length == x.size))


def _through_sorter(a: Value, sorter: Value) -> Value:
    if sorter.ndim != 1:
        raise TypeError("could not parse sorter argument")
    if sorter.dtype.kind not in "iu":
        raise TypeError("sorter must only contain integers")
    if sorter.size != a.size:
        raise ValueError("sorter.size must equal a.size")
    if not a.size:
        return a
    facts = known_facts(sorter)
    if facts is None or facts.low < 0 or facts.high >= a.size:
        facts = exact_facts(sorter)
    if facts.low < 0 or facts.high >= a.size:
        raise ValueError("Sorter index out of range.")
    return reordered(a, cast(sorter, UINT32), 0)


@implements(numpy.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a, v, *sorters = all_to_device([a, v] if sorter is None else [a, v, sorter])
    if not isinstance(side, str):
        raise TypeError(f"search side must be str, not {type(side).__name__}")
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    if a.ndim != 1:
        problem = "too deep" if a.ndim else "of too small depth"
        raise ValueError(f"object {problem} for desired array")
    if sorters:
        a = _through_sorter(a, *sorters)
    return core.result(as_indices(insertion_points(a, v, side == "right"), a.size))

"""Distinct values and membership. A result whose length depends on the data reads that back."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core
from wgarray._array.convert import all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.index_bounds import exact_facts
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import INT32, INT64, UINT32, UINT64, is_exact, is_float
from wgarray._engine.apply import stream_for
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.sorting.lexical_order import fewer_keys, lexical_order
from wgarray._numpy.sorting.sort import as_indices, sort
from wgarray._numpy.statistics.bincount import tally
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate, empty
from wgarray._primitives.compact import true_positions
from wgarray._primitives.elementwise import MathValue, cast, fill, iota
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import ANY, SUM, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._primitives.search import are_among, starts_of_runs
from wgarray._primitives.sort import reordered, sorted_along, sorting_order

MANY = 1 << 18  # narrow integers, for which a table of counts is worth the read of their bounds
MAX_TALLIES = 4096  # a longer table gets too few copies to keep its atomic additions apart

# NumPy does not export its named tuples.
_ALL: Any = type(numpy.unique_all([]))
_COUNTS: Any = type(numpy.unique_counts([]))
_INVERSE: Any = type(numpy.unique_inverse([]))


class _Runs:
    """The runs of equal elements in a sorted array. `indices` and `inverse` need it `tracked`."""

    def __init__(self, x: Any, tracked: bool, equal_nan: bool = False) -> None:
        x = to_device(x)
        self._shape, self._size, self._stream = x.shape, x.size, stream_for([x])
        flat = views.reshape(x, (x.size,))
        if tracked:
            self._order = sorting_order(flat, 0)
            self._sorted = reordered(flat, self._order, 0)
        else:
            self._sorted = sorted_along(flat, 0)
        self._is_start = starts_of_runs(self._sorted, equal_nan)
        self._starts = true_positions(self._is_start)

    def values(self) -> Any:
        return core.wrap(reordered(self._sorted, self._starts, 0))

    def indices(self) -> Any:
        firsts = reordered(self._order, self._starts, 0)
        return core.wrap(as_indices(firsts, self._size - 1, distinct=True))

    def inverse(self) -> Any:
        found = empty(self._shape, UINT32, self._stream)
        numbers = MathValue.of(scan(SUM, self._is_start, 0, UINT32)) - 1
        scatter(views.restride(found, (self._size,), (0,)), numbers, self._order)
        return core.wrap(as_indices(found, self._starts.size - 1))

    def counts(self) -> Any:
        bounds = concatenate(
            [self._starts, fill((1,), self._size, UINT32, self._stream)], 0, UINT32
        )
        ends = MathValue.of(views.section(bounds, 0, slice(1, None)))
        return core.wrap(as_indices(ends - self._starts, self._size))


class _SliceRuns(_Runs):
    """The same for the slices along an axis. One that holds NaN equals no other."""

    def __init__(self, x: Any, axis: int) -> None:
        length, self._source, self._axis = x.shape[axis], x, axis
        self._shape, self._size, self._stream = (length,), length, stream_for([x])
        if x.size:
            keys = numpy.moveaxis(x, axis, -1).reshape(-1, length)
            self._order = lexical_order(fewer_keys(keys[::-1], 0), 0)
            ordered = _taken(keys, self._order, 1)
            changes = starts_of_runs(views.reshape(ordered, (x.size,)), equal_nan=False)
            self._is_start = reduce(ANY, views.reshape(changes, keys.shape), (0,))
        else:
            self._order = iota((length,), self._stream)
            self._is_start = table.equal(self._order, 0)
        self._starts = true_positions(self._is_start)

    def values(self) -> Any:
        return _taken(self._source, reordered(self._order, self._starts, 0), self._axis)


class _Tallies:
    """The values and counts of many narrow integers that lie close together. They need no sort."""

    def __init__(self, x: Value, low: int, high: int) -> None:
        flat = MathValue.of(views.reshape(x, (x.size,)))
        self._counts = tally(flat.astype(INT32) - low, high - low + 1, None, INT64)
        self._present = true_positions(self._counts != 0)
        self._low, self._dtype = low, x.dtype

    def values(self) -> Any:
        return core.wrap(
            (MathValue.of(self._present).astype(INT32) + self._low).astype(self._dtype)
        )

    def counts(self) -> Any:
        return core.wrap(reordered(self._counts, self._present, 0))


def _distinct(x: Any, equal_nan: bool = False) -> Any:
    """What gives the `values` and `counts` of an array."""
    x = to_device(x)
    if is_exact(x.dtype) and x.itemsize <= 2 and x.size >= MANY and not is_traced(x):
        low, high = exact_facts(x)[:2]
        if high - low < MAX_TALLIES:
            return _Tallies(x, int(low), int(high))
    return _Runs(x, False, equal_nan)


def _taken(x: Value, positions: Value, axis: int) -> Any:
    """The slices at a vector of distinct uint32 positions."""
    shape = (*x.shape[:axis], positions.size, *x.shape[axis + 1 :])
    spread = views.unsqueeze(positions, range(1, x.ndim - axis))
    return core.wrap(reordered(x, views.broadcast(spread, shape), axis))


@implements(numpy.unique, creates=True)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    """The distinct elements, which are always sorted."""
    ar = to_device(ar)
    if axis is not None:
        axis = normalize_axis_index(axis, ar.ndim)
    runs: Any
    if axis is not None and ar.ndim > 1:
        runs = _SliceRuns(ar, axis)
    elif return_index or return_inverse:
        runs = _Runs(ar, True, bool(equal_nan))
    else:
        runs = _distinct(ar, bool(equal_nan))
    wanted = {"values": True, "indices": return_index, "inverse": return_inverse}
    wanted["counts"] = return_counts
    found = tuple(getattr(runs, part)() for part, is_wanted in wanted.items() if is_wanted)
    return found if len(found) > 1 else found[0]


@implements(numpy.unique_all)
def unique_all(x: Any) -> Any:
    """The distinct values, their first positions, each element's place among them, and counts."""
    runs = _Runs(x, tracked=True)
    return _ALL(runs.values(), runs.indices(), runs.inverse(), runs.counts())


@implements(numpy.unique_counts)
def unique_counts(x: Any) -> Any:
    """The distinct values, and how often each occurs."""
    runs = _distinct(x)
    return _COUNTS(runs.values(), runs.counts())


@implements(numpy.unique_inverse)
def unique_inverse(x: Any) -> Any:
    """The distinct values, and each element's place among them."""
    runs = _Runs(x, tracked=True)
    return _INVERSE(runs.values(), runs.inverse())


@implements(numpy.unique_values)
def unique_values(x: Any) -> Any:
    """The distinct values, as a flat array."""
    return _distinct(x).values()


@implements(numpy.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: Any = False,
    invert: Any = False,
    *,
    kind: Any = None,
) -> Any:
    """Where the elements of one array occur among those of another."""
    x, choices = all_to_device([element, test_elements])
    kinds = {x.dtype.kind, choices.dtype.kind}
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: '{kind}'. Please use None, 'sort' or 'table'.")
    if kind == "table" and kinds & set("fc"):
        raise ValueError("The 'table' method is only supported for boolean or integer arrays.")
    dtype = numpy.promote_types(x.dtype, choices.dtype)
    mixed = kinds == set("iu") and is_float(dtype)  # float64 would confuse large integers
    dtype = UINT64 if mixed else dtype
    values = MathValue.of(cast(x, dtype))
    found = are_among(values, sorted_along(cast(views.reshape(choices, (choices.size,)), dtype), 0))
    if mixed:  # the top bit means one thing in each dtype
        found = table.logical_and(found, table.less(values, 1 << 63))
    return core.wrap(table.logical_not(found) if invert else found)


def _as_sets(ar1: Any, ar2: Any, assume_unique: Any) -> list[Any]:
    return [shapes.ravel(x) if assume_unique else unique(x) for x in all_to_device([ar1, ar2])]


@implements(numpy.union1d, creates=True)
def union1d(ar1: Any, ar2: Any) -> Any:
    """The distinct values that are in either array, ascending."""
    parts: list[Any] = all_to_device([ar1, ar2])
    dtypes = (
        x if type(x) in (int, float, complex) else part.dtype for x, part in zip((ar1, ar2), parts)
    )
    dtype = numpy.result_type(*dtypes)  # a Python number does not widen the other set
    return unique(numpy.concatenate([x.astype(dtype).ravel() for x in parts]))


@implements(numpy.intersect1d, creates=True)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    """The distinct values that are in both arrays, ascending."""
    if return_indices and not assume_unique:
        (x, x_origins), (y, y_origins) = (unique(x, True) for x in all_to_device([ar1, ar2]))
        common, in_x, in_y = intersect1d(x, y, True, True)
        return common, x_origins[in_x], y_origins[in_y]
    x, y = _as_sets(ar1, ar2, assume_unique)
    both = joining.concatenate([x, y])
    order = sorting_order(both, 0) if return_indices else None
    merged = sorted_along(both, 0) if order is None else reordered(both, order, 0)
    pairs = true_positions(~core.wrap(starts_of_runs(merged, equal_nan=False))[1:])
    common = _taken(merged, pairs, 0)
    if order is None:
        return common
    in_x, in_y = (_taken(core.wrap(order)[shift:], pairs, 0).astype(INT64) for shift in (0, 1))
    return common, in_x, in_y - x.size


@implements(numpy.setxor1d, creates=True)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    """The distinct values that are in just one of two arrays, ascending."""
    merged = sort(joining.concatenate(_as_sets(ar1, ar2, assume_unique)))
    is_start = core.wrap(starts_of_runs(merged, equal_nan=False))
    return merged[is_start & numpy.roll(is_start, -1)]


@implements(numpy.setdiff1d, creates=True)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    """The distinct values of the first array that the second lacks."""
    x, y = all_to_device([ar1, ar2])
    kept = shapes.ravel(x) if assume_unique else unique(x)
    return kept[isin(kept, y, invert=True)]

"""NumPy's set routines: the distinct values of an array, membership, and operations on sets.

All but `isin` read the length of their result back from the device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex, overload

import numpy

from wgarray._array import core
from wgarray._array.convert import all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.index_bounds import exact_facts, known_facts
from wgarray._array.ndarray import ndarray
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import INT32, INT64, UINT32, UINT64, is_exact, is_float, kind_of
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.common import normalize_axis_index
from wgarray._numpy.manipulation import joining, rearranging, shapes
from wgarray._numpy.sorting.lexical_order import fewer_keys, lexical_order
from wgarray._numpy.sorting.sort import as_indices, sort
from wgarray._numpy.statistics.bincount import tally
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.compact import true_positions
from wgarray._primitives.elementwise import MathValue, cast, iota
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import ANY, SUM, reduce
from wgarray._primitives.roll import rolled
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._primitives.scatter_add import CROWDED
from wgarray._primitives.search import are_among, starts_of_runs
from wgarray._primitives.sort import reordered, sorted_along, sorting_order
from wgarray._types import ArrayLike

# From this many narrow integers on, counting them saves more than reading their bounds back costs.
MIN_TALLIED_SIZE = 1 << 18
# Wider ones are less often close together, so their bounds are read only before a longer sort.
MIN_WIDE_TALLIED_SIZE = 1 << 21

# The results are NumPy's own named tuples. NumPy does not export them, and declares their fields as
# host arrays, so a type checker is shown these instead.
if TYPE_CHECKING:

    class UniqueAllResult(NamedTuple):
        values: ndarray
        indices: ndarray
        inverse_indices: ndarray
        counts: ndarray

    class UniqueCountsResult(NamedTuple):
        values: ndarray
        counts: ndarray

    class UniqueInverseResult(NamedTuple):
        values: ndarray
        inverse_indices: ndarray

else:
    UniqueAllResult = type(numpy.unique_all([]))
    UniqueCountsResult = type(numpy.unique_counts([]))
    UniqueInverseResult = type(numpy.unique_inverse([]))


class _Runs:
    """The runs of equal elements in a flattened array, once it is sorted.

    `indices` and `inverse` can be called only if `tracked` is true, which keeps the sorting order.
    """

    def __init__(self, x: ArrayLike, tracked: bool, equal_nan: bool = False) -> None:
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

    def values(self) -> ndarray:
        """Return the value of each run."""
        return core.wrap(reordered(self._sorted, self._starts, 0))

    def indices(self) -> ndarray:
        """Return the position in the flattened array at which each value first occurs."""
        firsts = reordered(self._order, self._starts, 0)
        return core.wrap(as_indices(firsts, self._size - 1, distinct=True))

    def inverse(self) -> ndarray:
        """Return the number of the run that each element belongs to, in the array's shape."""
        found = empty(self._shape, UINT32, self._stream)
        numbers = MathValue.of(scan(SUM, self._is_start, 0, UINT32)) - 1
        scatter(views.restride(found, (self._size,), (0,)), numbers, self._order)
        return core.wrap(as_indices(found, self._starts.size - 1))

    def counts(self) -> ndarray:
        """Return the length of each run."""
        starts = MathValue.of(self._starts)
        following = MathValue.of(rolled(starts, (-1,)))  # the first run follows the last
        ends = table.where(table.equal(following, 0), self._size, following)
        return core.wrap(as_indices(ends - starts, self._size))


class _SliceRuns(_Runs):
    """The runs of equal slices along an axis. A slice that holds NaN equals no other."""

    def __init__(self, x: ndarray, axis: int) -> None:
        length, self._source, self._axis = x.shape[axis], x, axis
        self._shape, self._size, self._stream = (length,), length, stream_for([x])
        if x.size:
            keys = shapes.moveaxis(x, axis, -1).reshape(-1, length)
            self._order = lexical_order(fewer_keys(keys[::-1], 0), 0)
            ordered = _taken(keys, self._order, 1)
            changes = starts_of_runs(views.reshape(ordered, (x.size,)), equal_nan=False)
            self._is_start = reduce(ANY, views.reshape(changes, keys.shape), (0,))
        else:
            self._order = iota((length,), self._stream)
            self._is_start = table.equal(self._order, 0)
        self._starts = true_positions(self._is_start)

    def values(self) -> ndarray:
        return _taken(self._source, reordered(self._order, self._starts, 0), self._axis)


class _Tallies:
    """The distinct values and counts of integers, found by counting instead of sorting.

    The integers must lie from `low` to `high`, and there is a counter for each number in that
    range.
    """

    def __init__(self, x: Value, low: int, high: int) -> None:
        flat = MathValue.of(views.reshape(x, (x.size,)))
        self._work = x.dtype if x.dtype.itemsize >= 4 else INT32
        self._counts = tally(flat.astype(self._work) - low, high - low + 1, None, INT64)
        self._present = true_positions(self._counts != 0)
        self._low, self._dtype = low, x.dtype

    def values(self) -> ndarray:
        return core.wrap(
            (MathValue.of(self._present).astype(self._work) + self._low).astype(self._dtype)
        )

    def counts(self) -> ndarray:
        return core.wrap(reordered(self._counts, self._present, 0))


def _distinct(x: ArrayLike, equal_nan: bool = False) -> _Runs | _Tallies:
    """Return the cheapest object that gives the distinct `values` of `x` and their `counts`."""
    x = to_device(x)
    least = MIN_TALLIED_SIZE if x.itemsize <= 2 else MIN_WIDE_TALLIED_SIZE
    if is_exact(x.dtype) and x.size >= least and not is_traced(x):
        facts = known_facts(x)
        low, high = (facts if facts and facts.tight else exact_facts(x))[:2]
        if CROWDED * (high - low + 1) <= x.size:
            return _Tallies(x, int(low), int(high))
    return _Runs(x, False, equal_nan)


def _taken(x: Value, positions: Value, axis: int) -> ndarray:
    """Return the slices of `x` along an axis at a vector of distinct uint32 positions."""
    shape = (*x.shape[:axis], positions.size, *x.shape[axis + 1 :])
    spread = views.unsqueeze(positions, range(1, x.ndim - axis))
    return core.wrap(reordered(x, views.broadcast(spread, shape), axis))


# fmt: off
@overload
def unique(
    ar: ArrayLike, return_index: Literal[False] = False, return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False, axis: SupportsIndex | None = None, *,
    equal_nan: bool = True, sorted: bool = True,
) -> ndarray: ...
@overload
def unique(
    ar: ArrayLike, return_index: Literal[True], return_inverse: bool = False,
    return_counts: bool = False, axis: SupportsIndex | None = None, *,
    equal_nan: bool = True, sorted: bool = True,
) -> tuple[ndarray, ...]: ...
@overload
def unique(
    ar: ArrayLike, return_index: bool = False, *, return_inverse: Literal[True],
    return_counts: bool = False, axis: SupportsIndex | None = None,
    equal_nan: bool = True, sorted: bool = True,
) -> tuple[ndarray, ...]: ...
@overload
def unique(
    ar: ArrayLike, return_index: bool = False, return_inverse: bool = False,
    *, return_counts: Literal[True], axis: SupportsIndex | None = None,
    equal_nan: bool = True, sorted: bool = True,
) -> tuple[ndarray, ...]: ...
@overload
def unique(
    ar: ArrayLike, return_index: bool = False, return_inverse: bool = False,
    return_counts: bool = False, axis: SupportsIndex | None = None, *,
    equal_nan: bool = True, sorted: bool = True,
) -> Any: ...
# fmt: on
@implements(numpy.unique, creates=True)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> ndarray | tuple[ndarray, ...]:
    """Return the distinct elements of an array, or its distinct slices along `axis`.

    The `return_` flags add, in this order: the index of each value's first occurrence, the indices
    that rebuild the array from the values, and how often each value occurs.

    The values are always sorted, so `sorted` is ignored. The length of the result depends on the
    values, so this cannot be used inside `jit` or `vmap`.
    """
    ar = to_device(ar)
    if axis is not None:
        axis = normalize_axis_index(axis, ar.ndim)
    runs: _Runs | _Tallies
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
def unique_all(x: ArrayLike) -> UniqueAllResult:
    """Return the distinct values, their first indices, the inverse indices and the counts.

    The values are always sorted. The length of the result depends on the values, so this cannot be
    used inside `jit` or `vmap`.
    """
    runs = _Runs(x, tracked=True)
    return UniqueAllResult(runs.values(), runs.indices(), runs.inverse(), runs.counts())


@implements(numpy.unique_counts)
def unique_counts(x: ArrayLike) -> UniqueCountsResult:
    """Return the distinct values of an array, and how often each occurs.

    The values are always sorted. The length of the result depends on the values, so this cannot be
    used inside `jit` or `vmap`.
    """
    runs = _distinct(x)
    return UniqueCountsResult(runs.values(), runs.counts())


@implements(numpy.unique_inverse)
def unique_inverse(x: ArrayLike) -> UniqueInverseResult:
    """Return the distinct values of an array, and the indices that rebuild it from them.

    The values are always sorted. The length of the result depends on the values, so this cannot be
    used inside `jit` or `vmap`.
    """
    runs = _Runs(x, tracked=True)
    return UniqueInverseResult(runs.values(), runs.inverse())


@implements(numpy.unique_values)
def unique_values(x: ArrayLike) -> ndarray:
    """Return the distinct values of an array, as a vector.

    The values are always sorted. The length of the result depends on the values, so this cannot be
    used inside `jit` or `vmap`.
    """
    return _distinct(x).values()


@implements(numpy.isin)
def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Literal["sort", "table"] | None = None,
) -> ndarray:
    """Return whether each value in `element` occurs in `test_elements`.

    It always sorts `test_elements` and searches them, so `assume_unique` is ignored and `kind` is
    only checked.
    """
    x, choices = all_to_device([element, test_elements])
    kinds = {kind_of(x.dtype), kind_of(choices.dtype)}
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: '{kind}'. Please use None, 'sort' or 'table'.")
    if kind == "table" and kinds & set("fc"):
        raise ValueError("The 'table' method is only supported for boolean or integer arrays.")
    dtype = numpy.promote_types(x.dtype, choices.dtype)
    mixed = kinds == set("iu") and is_float(dtype)  # float64 would confuse large integers
    dtype = UINT64 if mixed else dtype
    values = MathValue.of(cast(x, dtype))
    found = are_among(values, sorted_along(cast(views.reshape(choices, (choices.size,)), dtype), 0))
    if mixed:  # a set top bit is a negative number on one side and a large one on the other
        found = table.logical_and(found, table.less(values, 1 << 63))
    return core.wrap(table.logical_not(found) if invert else found)


def _as_sets(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool) -> list[ndarray]:
    """Return two arrays as vectors of distinct values."""
    return [shapes.ravel(x) if assume_unique else unique(x) for x in all_to_device([ar1, ar2])]


@implements(numpy.union1d, creates=True)
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> ndarray:
    """Return the sorted, distinct values that are in either of two arrays.

    The length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
    parts = all_to_device([ar1, ar2])
    dtypes = (
        x if type(x) in (int, float, complex) else part.dtype for x, part in zip((ar1, ar2), parts)
    )
    dtype = numpy.result_type(*dtypes)  # a Python number does not widen the other set
    return unique(joining.concatenate([x.astype(dtype).ravel() for x in parts]))


# fmt: off
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False,
    return_indices: Literal[False] = False,
) -> ndarray: ...
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, *, return_indices: Literal[True],
) -> tuple[ndarray, ndarray, ndarray]: ...
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False,
) -> Any: ...
# fmt: on
@implements(numpy.intersect1d, creates=True)
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> ndarray | tuple[ndarray, ndarray, ndarray]:
    """Return the sorted, distinct values that are in both of two arrays.

    With `return_indices`, also return the index of each value's first occurrence in each array. The
    length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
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
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> ndarray:
    """Return the sorted, distinct values that are in exactly one of two arrays.

    The length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
    merged = sort(joining.concatenate(_as_sets(ar1, ar2, assume_unique)))
    is_start = core.wrap(starts_of_runs(merged, equal_nan=False))
    return merged[is_start & rearranging.roll(is_start, -1)]


@implements(numpy.setdiff1d, creates=True)
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> ndarray:
    """Return the distinct values of `ar1` that are not in `ar2`.

    The length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
    x, y = all_to_device([ar1, ar2])
    kept = shapes.ravel(x) if assume_unique else unique(x)
    return kept[isin(kept, y, invert=True)]

"""The methods of ufuncs: `reduce`, `accumulate`, `reduceat`, `outer` and `at`.

An operation that may be regrouped runs as a tree or a scan. Any other has to take its steps one
after another, so it runs on the device only up to `MAX_STEPS` steps, and on the host beyond. The
`ufunc` class is in a lower layer, and finds these functions through the registry.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any

import numpy

from wgarray._array import indexing
from wgarray._array.convert import (
    HostOnly,
    as_dtype,
    device_dtype,
    stream_among,
    to_device,
    to_mask,
)
from wgarray._array.core import Array, require_writeable, wrap
from wgarray._array.dispatch import registry
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import ufunc
from wgarray._array.value_checks import within
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, INT64, UINT32, DType, is_inexact, is_integer, kind_of
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    NOT_GIVEN,
    deliver,
    device_output,
    normalize_axis_index,
    require_cast,
)
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.maths.cumulative import accumulate_along
from wgarray._numpy.maths.reductions import fold
from wgarray._numpy.sorting import searching
from wgarray._numpy.sorting.sort import as_indices
from wgarray._primitives import views
from wgarray._primitives.assign import assign, concatenate, drafted
from wgarray._primitives.compact import repeated_positions
from wgarray._primitives.elementwise import MathValue, as_stored, cast, copy, fill, iota
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.reduce import BY_OPERATION, SUM, Reduction
from wgarray._primitives.scalar import table, transcendental
from wgarray._primitives.scan import scan
from wgarray._primitives.scatter_add import cell_numbers, occurrence_numbers, scatter_fold
from wgarray._types import ArrayLike, DTypeLike, HostArray

MAX_STEPS = 256  # a step costs about 20 µs of Python, so beyond this many the host is faster
MAX_OVERLAP = 2  # `reduceat` copies its slices if they cover its input at most this many times

# These operations drop the sign of an element, so no value is a true identity for them.
_SIGN_DROPPING = (table.gcd, table.lcm, transcendental.hypot)
# The low bits of these operations' results depend only on the low bits of their operands.
_WRAPPING = (table.add, table.multiply, table.bitwise_and, table.bitwise_or, table.bitwise_xor)


def _reduction_of(function: ufunc) -> Reduction | None:
    """Return the reduction of a ufunc's operation, or None if it may not be regrouped."""
    return BY_OPERATION.get(function._operations[0])


def _stand_in(x: ndarray) -> HostArray:
    """Return a host array of at most one element, on which NumPy can check a call made on `x`."""
    return numpy.ones([min(n, 1) for n in x.shape], x.dtype)


def _fold_dtype(function: ufunc, x: Array, dtype: DTypeLike | None, out: Array | None) -> DType:
    """Return the dtype in which NumPy would reduce or accumulate `x`."""
    if dtype is None and out is not None:
        given = out.dtype, x.dtype, None
        dtype = function._original.resolve_dtypes(given, casting="unsafe", reduction=True)[0]
    dtype = dtype if dtype is None else as_dtype(dtype)
    found = function._original.reduce(numpy.ones(1, x.dtype), 0, dtype)
    return device_dtype(getattr(found, "dtype", object))


def _steps(
    function: ufunc, rows: ndarray, total: ndarray | None, masks: ndarray | None = None
) -> Iterator[ndarray]:
    """Fold the rows into `total` one at a time, and yield the total after each.

    Where a row's mask is false, the total is unchanged. Without masks, `total` may be None, and the
    first row then starts it.
    """
    if len(rows) > MAX_STEPS:
        raise HostOnly
    for number, row in enumerate(rows):
        if total is None:
            total = row
        elif masks is None:
            total = function(total, row)
        else:
            following = function(total, row)
            total = searching.where(masks[number], following, total)
        yield total


def _reduce(
    function: ufunc,
    array: ArrayLike,
    axis: Any = 0,
    dtype: DTypeLike | None = None,
    out: AnyArray | EllipsisType | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Compute `function.reduce`."""
    if out is ...:  # this asks for an array even where the result has no axes
        found = _reduce(function, array, axis, dtype, None, keepdims, initial, where)
        return found if found.ndim else wrap(copy(found))
    out, x = device_output(out), to_device(array)
    dtype, kind = _fold_dtype(function, x, dtype, out), _reduction_of(function)
    if kind is not None and (kind.combine is not table.lcm or x.size > 1):
        return fold(kind, x, axis, dtype, out, keepdims, initial, where)
    given = initial is not NOT_GIVEN and initial is not None
    function._original.reduce(
        _stand_in(x), axis, dtype, initial=1 if given else None, where=where is True or [True]
    )
    if isinstance(axis, tuple) and not axis:  # each element is a fold by itself
        x, keepdims = shapes.expand_dims(x, 0), False
    (axis,) = axis if isinstance(axis, tuple) and axis else (axis or 0,)
    stream, rows = stream_for([x]), shapes.moveaxis(shapes.atleast_1d(to_device(x, dtype)), axis, 0)
    masks = None
    if where is not True:
        masks = shapes.moveaxis(shapes.broadcast_to(to_mask(where, stream), x.shape), axis, 0)
    total = to_device(initial, dtype, stream) if given else None
    if function._original is numpy.subtract and len(rows) > MAX_STEPS:
        total, rows = (total, rows) if given else (rows[0], rows[1:])
        rows, masks = rows.sum(0, dtype, keepdims=True, where=masks is None or masks), None
    *_, total = total, *_steps(function, rows, total, masks)
    found = shapes.broadcast_to(total, rows.shape[1:]).copy()
    return deliver(shapes.expand_dims(found, axis) if keepdims and x.ndim else found, out)


def _accumulate(
    function: ufunc,
    array: ArrayLike,
    axis: int | tuple[int] | None = 0,
    dtype: DTypeLike | None = None,
    out: AnyArray | EllipsisType | None = None,
) -> ndarray:
    """Compute `function.accumulate`."""
    out, x = device_output(None if out is ... else out), to_device(array)
    dtype, kind = _fold_dtype(function, x, dtype, out), _reduction_of(function)
    function._original.accumulate(_stand_in(x), axis, dtype)
    (axis,) = axis if isinstance(axis, tuple) else (axis or 0,)
    if kind is not None and kind.combine not in _SIGN_DROPPING:
        return accumulate_along(kind, x, axis, dtype, out)
    rows = shapes.moveaxis(to_device(x, dtype), axis, 0)
    if kind is not None:
        found = joining.concatenate([rows[:1], accumulate_along(kind, rows, 0, dtype, None)[1:]])
    elif function._original is numpy.subtract and (len(rows) > MAX_STEPS or is_integer(dtype)):
        found = joining.concatenate([rows[:1], -rows[1:]]).cumsum(0, dtype)
    else:
        found = joining.stack(list(_steps(function, rows, None))) if len(rows) else rows
    return deliver(shapes.moveaxis(found, 0, axis).copy(), out)


def _reduceat(
    function: ufunc,
    array: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: AnyArray | EllipsisType | None = None,
) -> ndarray:
    """Compute `function.reduceat`."""
    out, x = device_output(None if out is ... else out), to_device(array)
    dtype, kind, stream = (
        _fold_dtype(function, x, dtype, out),
        _reduction_of(function),
        stream_for([x]),
    )
    function._original.reduceat(numpy.ones(1, dtype), [0], 0, dtype)  # `reduce` accepts more
    if not x.ndim:
        raise TypeError("cannot reduceat on a scalar")
    axis = normalize_axis_index(axis, x.ndim)
    starts = to_device(indices, None if hasattr(indices, "dtype") else INT64, stream)
    require_cast(starts.dtype, INT64, "safe")
    starts = starts.astype(UINT32) if kind_of(starts.dtype) == "b" else starts  # it is no mask
    if starts.ndim != 1:
        raise ValueError("the indices of reduceat must be one-dimensional")
    rows = shapes.moveaxis(to_device(x, dtype), axis, 0)
    message = f"index {{}} out-of-bounds in {function.__name__}.reduceat [0, {len(rows)})"
    starts = within(starts, 0, len(rows) - 1, IndexError, message)
    found = rows[starts]
    if found.size:
        starts = starts.astype(UINT32)
        stops = wrap(concatenate([starts[1:], fill((1,), len(rows), UINT32, stream)], 0, UINT32))
        lengths = searching.where(stops > starts, stops - starts, 1)
        found = _fold_slices(function, kind, rows, found, starts, lengths)
    return deliver(shapes.moveaxis(found, 0, axis).copy(), out)


def _fold_slices(
    function: ufunc,
    kind: Reduction | None,
    rows: ndarray,
    first: ndarray,
    starts: ndarray,
    lengths: ndarray,
) -> ndarray:
    """Return the reduction of each slice of `rows`, given its first row, start and length."""
    column = (-1,) + (1,) * (rows.ndim - 1)
    if kind is None:
        longest = int(lengths.max())
        if longest > MAX_STEPS:
            raise HostOnly
        for step in range(1, longest):
            following = function(first, rows[starts + ufuncs.minimum(step, lengths - 1)])
            first = searching.where((step < lengths).reshape(column), following, first)
        return first
    if is_traced(lengths) or lengths.sum(dtype=INT64) > MAX_OVERLAP * (len(rows) + len(lengths)):
        return _fold_by_tree(function, rows, first, starts + 1, starts + lengths)
    # Slices may overlap a little, so they are laid end to end first.
    owners, ends = wrap(repeated_positions(lengths)), lengths.cumsum(dtype=UINT32)
    sources = wrap(iota(owners.shape, stream_for([rows]))) + (starts + lengths - ends)[owners]
    found = wrap(scan(kind, rows[sources], 0, None, owners.reshape(column)))[ends - 1]
    return searching.where((lengths > 1).reshape(column), found, first)


def _fold_by_tree(
    function: ufunc, rows: ndarray, totals: ndarray, starts: ndarray, stops: ndarray
) -> ndarray:
    """Fold a slice of `rows` into each of `totals`, at a cost that does not follow their overlap.

    Each level of a tree holds the folds of pairs from the level below. A slice takes at most one
    entry of a level at each of its ends, and leaves what lies between to the levels above.
    """
    dtype, column = rows.dtype, (-1,) + (1,) * (rows.ndim - 1)
    if dtype == FLOAT16:
        rows, totals = rows.astype(FLOAT32), totals.astype(FLOAT32)
    for level in range((len(rows) - 1).bit_length()):
        low, high = (starts - 1 >> level) + 1, stops >> level
        for end, entry in (low, low), (high, high - 1):
            entry = wrap(as_indices(ufuncs.minimum(entry, len(rows) - 1), len(rows) - 1))
            is_taken = (low < high) & (end & 1 == 1)
            following = function(totals, rows[entry])
            totals = searching.where(is_taken.reshape(column), following, totals)
        totals = wrap(as_stored(totals))  # so that all levels share one shader
        rows = function(rows[:-1:2], rows[1::2])
    return totals.astype(dtype)


def _outer(function: ufunc, A: ArrayLike, B: ArrayLike, /, **kwargs: Any) -> ndarray:
    """Compute `function.outer`."""
    if function.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    stream = stream_among([A, B])
    x, y = to_device(A, None, stream), to_device(B, None, stream)
    return function(wrap(views.unsqueeze(x, range(x.ndim, x.ndim + y.ndim))), y, **kwargs)


def _at(function: ufunc, a: object, indices: object, b: ArrayLike | None = None, /) -> None:
    """Compute `function.at`, which updates an element of `a` each time that an index names it."""
    if not isinstance(a, Array):
        raise HostOnly
    require_writeable(a, "output array")
    values = [] if b is None else [to_device(b, None, stream_for([a]))]
    function._original.at(numpy.ones(1, a.dtype), [], *(numpy.ones(1, x.dtype) for x in values))
    target, offsets, distinct = indexing.points(a, indices)
    spread = [wrap(views.broadcast(x, target.shape)) for x in values]
    if not target.size:
        return
    if offsets is None:
        assign(target, function(wrap(target), *spread))
        return
    kind = SUM if function._original is numpy.subtract else _reduction_of(function)
    dtype = _regrouped_dtype(function, kind, a.dtype, b, values)
    if kind is not None and dtype is not None:
        addend = MathValue.of(cast(values[0], dtype))
        negated = function._original is numpy.subtract
        basis = (indices, a._layout) if isinstance(indices, Array) else None
        scatter_fold(kind, target, -addend if negated else addend, offsets, distinct, basis)
    elif distinct:
        scatter(target, function(wrap(gather(target, offsets, True)), *spread), offsets)
    else:
        _at_in_rounds(function, target, offsets, [x.copy() for x in spread])


def _regrouped_dtype(
    function: ufunc, kind: Reduction | None, target: DType, b: object, values: Sequence[Array]
) -> DType | None:
    """Return the dtype in which `at` may combine an element's values before applying them.

    Return None if combining them first could change the result by more than rounding.
    """
    if kind is None:
        return None
    dtype: DType = function._original.resolve_dtypes((target, values[0].dtype, None))[-1]
    if dtype == target or (is_inexact(target) and kind_of(dtype) == kind_of(target)):
        return target if isinstance(b, float | int) else dtype
    wraps = kind.combine in _WRAPPING and is_integer(target) and is_integer(dtype)
    return target if wraps else None


def _at_in_rounds(function: ufunc, target: Value, offsets: Value, values: list[ndarray]) -> None:
    """Compute `at` for an operation that cannot be regrouped, with indices that may repeat.

    Round k applies the k-th update of every element, so no round writes an element twice.
    """
    offsets = wrap(offsets).copy()
    occurrences = wrap(occurrence_numbers(*cell_numbers(target, offsets)))
    rounds = int(occurrences.max()) + 1
    if rounds > MAX_STEPS:
        raise HostOnly
    with drafted(target) as draft:
        for turn in range(rounds):
            found = function(wrap(gather(draft, offsets, False)), *values)
            scatter(draft, found, offsets, occurrences == turn)


registry.update(reduce=_reduce, accumulate=_accumulate, reduceat=_reduceat, outer=_outer, at=_at)

"""Adding and removing elements: `append`, `insert`, `delete`, `resize` and `trim_zeros`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeVar, overload

import numpy

from wgarray._array.convert import all_to_device, download, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, UINT32, is_integer
from wgarray._engine.apply import stream_for
from wgarray._layouts import Shape
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import as_shape, normalize_axis_index, normalize_axis_tuple
from wgarray._numpy.arguments.indices import as_index, index_to_device, with_bounds, within_axis
from wgarray._numpy.creation import from_data, from_shape, ranges
from wgarray._numpy.manipulation import joining, shapes, tiling
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate, empty
from wgarray._primitives.checks import wrapped
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import MAX, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scatter_add import sort_keys
from wgarray._primitives.search import insertion_points
from wgarray._types import ArrayLike, Axes, ShapeLike

_Item = TypeVar("_Item")


@implements(numpy.append, creates=True)
def append(arr: ArrayLike, values: ArrayLike, axis: SupportsIndex | None = None) -> ndarray:
    """Return a new array with `values` after the end of an axis, or of the flattened array."""
    return joining.concatenate(all_to_device([arr, values]), axis)


def _array_and_axis(arr: ArrayLike, axis: SupportsIndex | None) -> tuple[ndarray, int]:
    """Return `arr` on the device and its axis. With no axis, the array is flattened."""
    x = to_device(arr)
    return (shapes.reshape(x, -1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def _shape_with_length(x: Value, axis: int, length: int) -> Shape:
    """Return the shape of `x` with another length along one axis."""
    return (*x.shape[:axis], length, *x.shape[axis + 1 :])


def _slice_positions(part: slice, x: ndarray, axis: int) -> ndarray:
    """Return the positions that a slice selects along an axis of `x`."""
    return ranges.arange(*part.indices(x.shape[axis]), device=x.device)


def _positions_between_gaps(count: int, gaps: Value) -> ndarray:
    """Return the first `count` positions, each moved up by the number of `gaps` at or below it.

    `gaps` must be sorted.
    """
    plain = iota((count,), stream_for([gaps]))
    moved = plain + insertion_points(gaps, plain, right=True)
    return with_bounds(moved, 0, count + gaps.size - 1, distinct=True)


def _spliced(x: ndarray, axis: int, start: int, stop: int, new: list[Value]) -> ndarray:
    """Return a copy of `x` with the `new` parts in place of a range along an axis."""
    before, after = (views.section(x, axis, part) for part in (slice(start), slice(stop, None)))
    return wrap(concatenate([before, *new, after], axis, x.dtype))


def _insert_at_one_place(x: ndarray, axis: int, index: AnyArray, values: ArrayLike) -> ndarray:
    """Return a copy of `x` with all of `values` before the single position in `index`."""
    place = numpy.asarray(index).reshape(())
    place = within_axis(place, x.shape[axis], axis, past_end=True)
    if not is_integer(index.dtype):
        raise TypeError(f"the place to insert at must be an integer, not {index.dtype}")
    values = from_data.array(values, copy=None, ndmin=x.ndim)
    if not index.ndim:  # the first axis of the values counts the new slices
        values = shapes.moveaxis(values, 0, axis)
    new = from_shape.full_like(x, values, shape=_shape_with_length(x, axis, values.shape[axis]))
    return _spliced(x, axis, int(place), int(place), [new])


@implements(numpy.insert, creates=True)
def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: SupportsIndex | None = None
) -> ndarray:
    """Return a new array with `values` before the positions `obj` along an axis.

    The result is always in C order. If `obj` is on the device, the call waits for it, unless it
    holds several integers whose bounds are already known.
    """
    x, axis = _array_and_axis(arr, axis)
    length, stream = x.shape[axis], stream_for([x])
    index = _slice_positions(obj, x, axis) if isinstance(obj, slice) else as_index(obj)
    if index.ndim > 1 or (index.dtype == BOOL and not index.ndim):
        raise ValueError("argument obj to insert must be one dimensional, or one integer")
    if index.dtype == BOOL:
        (index,) = index.nonzero()
    values = to_device(values, x.dtype, stream)
    if index.size == 1:
        return _insert_at_one_place(x, axis, index, values)
    if not is_integer(index.dtype):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    index, total = index_to_device(index, stream), length + index.size
    index = within_axis(index, length, axis, past_end=True)
    # Negative places count from the length, which is itself a valid place.
    places = table.where(
        table.less(MathValue.of(index), 0), wrapped(index, length), index.astype(UINT32)
    )
    gaps, origins = sort_keys(places, length + 1)
    targets = empty(index.shape, UINT32, stream)
    scatter(views.restride(targets, index.shape, (0,)), gaps + iota(index.shape, stream), origins)
    found = wrap(empty(_shape_with_length(x, axis, total), x.dtype, stream))
    before = (slice(None),) * axis
    found[*before, with_bounds(targets, 0, total - 1, distinct=True)] = values
    found[*before, _positions_between_gaps(length, gaps)] = x
    return found


@implements(numpy.delete, creates=True)
def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: SupportsIndex | None = None) -> ndarray:
    """Return a new array without the positions `obj` along an axis.

    The result is always in C order. If `obj` is on the device, the call waits for it.
    """
    x, axis = _array_and_axis(arr, axis)
    length, stream = x.shape[axis], stream_for([x])
    before = (slice(None),) * axis
    if isinstance(obj, slice):
        removed: Any = range(*obj.indices(length))
        removed = removed if removed.step > 0 else removed[::-1]
    else:
        index = as_index(obj)
        if index.dtype == BOOL:
            if index.shape != (length,):
                raise ValueError(
                    "boolean array argument obj to delete must be one dimensional and match the "
                    f"axis length of {length}"
                )
            return x[*before, ~index]
        if not is_integer(index.dtype):
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
        index = within_axis(index, length, axis)
        if isinstance(index, Value) and index.size > 1:  # repeats decide the result's length
            kept = from_shape.ones(length, BOOL, device=x.device)
            kept[index] = False
            return x[*before, kept]
        removed = numpy.unique(numpy.asarray(index).astype(INT64) % max(length, 1))
    count = len(removed)
    if not count:
        return x.copy()
    if removed[-1] - removed[0] == count - 1:
        return _spliced(x, axis, int(removed[0]), int(removed[-1]) + 1, [])
    if isinstance(removed, range):
        gaps = iota((count,), stream) * (removed.step - 1) + removed.start
    else:
        gaps = MathValue.of(to_device(removed, UINT32, stream)) - iota((count,), stream)
    return x[*before, _positions_between_gaps(length - count, gaps)]


@implements(numpy.resize, creates=True)
def resize(a: ArrayLike, new_shape: ShapeLike) -> ndarray:
    """Return a new array of another shape, filled by repeating the elements as often as needed."""
    x, shape = to_device(a), as_shape(new_shape)
    if not x.size:
        return from_shape.zeros_like(x, shape=shape)
    return tiling.cycled(x, math.prod(shape)).reshape(shape).copy()


def _nonzero_ranges(x: Value, axes: Shape) -> list[slice]:
    """Return, for each of `axes`, the shortest slice that holds all nonzero elements of `x`.

    The slices are found on the device and read back together.
    """
    stream, nonzero, reaches = stream_for([x]), MathValue.of(x).astype(BOOL), []
    for axis in axes:
        size = x.shape[axis]
        place = iota((size,) + (1,) * (x.ndim - 1 - axis), stream)
        for distance in (size - place, place + 1):
            reach = reduce(MAX, table.where(nonzero, distance, 0), tuple(range(x.ndim)))
            reaches.append(views.unsqueeze(reach, [0]))
    found = download(concatenate(reaches, 0, UINT32)).reshape(-1, 2).tolist()
    return [slice(x.shape[axis] - back, stop) for axis, (back, stop) in zip(axes, found)]


@overload
def trim_zeros(filt: AnyArray, trim: str = ..., axis: Axes = ...) -> ndarray: ...
@overload
def trim_zeros(filt: Sequence[_Item], trim: str = ..., axis: Axes = ...) -> Sequence[_Item]: ...
@implements(numpy.trim_zeros)
def trim_zeros(
    filt: ArrayLike | Sequence[_Item], trim: str = "fb", axis: Axes = None
) -> ndarray | Sequence[_Item]:
    """Return `filt` without the zeros at its front, its back or both.

    An array gives a view, and a list or a tuple keeps its type.
    """
    x, sides = to_device(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim, "axis")
    source = filt if isinstance(filt, list | tuple) else x  # a sequence keeps its type
    if not axes:
        return source
    key = [slice(None)] * x.ndim
    for place, part in zip(axes, _nonzero_ranges(x, axes)):
        start = part.start if "f" in sides else None
        key[place] = slice(start, part.stop if "b" in sides or not part.stop else None)
    return source[key[0] if x.ndim == 1 else tuple(key)]  # type: ignore[index]

"""Copies of an array with elements added or removed."""

import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wgarray._array.convert import all_to_device, download, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, UINT32, is_integer
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.common import as_shape
from wgarray._numpy.arguments.indices import as_index, index_to_device, with_bounds, within_axis
from wgarray._numpy.creation import from_data, from_shape, ranges
from wgarray._numpy.manipulation import joining, shapes, tiling
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate, empty
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.gather import scatter, wrapped
from wgarray._primitives.reduce import MAX, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scatter_add import sort_keys
from wgarray._primitives.search import insertion_points


@implements(numpy.append, creates=True)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    """A new array with `values` after the end of an axis."""
    return joining.concatenate(all_to_device([arr, values]), axis)


def _with_axis(arr: Any, axis: Any) -> tuple[Any, int]:
    x = to_device(arr)
    return (shapes.reshape(x, -1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def _resized(x: Value, axis: int, length: int) -> tuple[int, ...]:
    return (*x.shape[:axis], length, *x.shape[axis + 1 :])


def _positions(part: slice, x: Any, axis: int) -> Any:
    return ranges.arange(*part.indices(x.shape[axis]), device=x.device)


def _shifted(count: int, gaps: Value) -> Any:
    """The first `count` positions, each moved up by the number of sorted `gaps` at or below it."""
    plain = iota((count,), stream_for([gaps]))
    moved = plain + insertion_points(gaps, plain, right=True)
    return with_bounds(moved, 0, count + gaps.size - 1, distinct=True)


def _spliced(x: Any, axis: int, start: int, stop: int, new: list[Value]) -> Any:
    """`x` with the `new` parts in place of a range."""
    before, after = (views.section(x, axis, part) for part in (slice(start), slice(stop, None)))
    return wrap(concatenate([before, *new, after], axis, x.dtype))


def _insert_at_one_place(x: Any, axis: int, index: Any, values: Any) -> Any:
    place = numpy.asarray(index).reshape(())
    place = within_axis(place, x.shape[axis], axis, past_end=True)
    if not is_integer(index.dtype):
        raise TypeError(f"the place to insert at must be an integer, not {index.dtype}")
    values = from_data.array(values, copy=None, ndmin=x.ndim)
    if not index.ndim:  # the first axis of the values counts the new slices
        values = shapes.moveaxis(values, 0, axis)
    new = from_shape.full_like(x, values, shape=_resized(x, axis, values.shape[axis]))
    return _spliced(x, axis, int(place), int(place), [new])


@implements(numpy.insert, creates=True)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    """A new array with `values` put in before the given positions along an axis."""
    x, axis = _with_axis(arr, axis)
    length, stream = x.shape[axis], stream_for([x])
    index = _positions(obj, x, axis) if isinstance(obj, slice) else as_index(obj)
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
    found, before = wrap(empty(_resized(x, axis, total), x.dtype, stream)), (slice(None),) * axis
    found[*before, with_bounds(targets, 0, total - 1, distinct=True)] = values
    found[*before, _shifted(length, gaps)] = x
    return found


@implements(numpy.delete, creates=True)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    """A new array without the given positions along an axis."""
    x, axis = _with_axis(arr, axis)
    length, stream, before = x.shape[axis], stream_for([x]), (slice(None),) * axis
    if isinstance(obj, slice):
        doomed: Any = range(*obj.indices(length))
        doomed = doomed if doomed.step > 0 else doomed[::-1]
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
        doomed = numpy.unique(numpy.asarray(index).astype(INT64) % max(length, 1))
    count = len(doomed)
    if not count:
        return x.copy()
    if doomed[-1] - doomed[0] == count - 1:
        return _spliced(x, axis, int(doomed[0]), int(doomed[-1]) + 1, [])
    if isinstance(doomed, range):
        gaps = iota((count,), stream) * (doomed.step - 1) + doomed.start
    else:
        gaps = MathValue.of(to_device(doomed, UINT32, stream)) - iota((count,), stream)
    return x[*before, _shifted(length - count, gaps)]


@implements(numpy.resize, creates=True)
def resize(a: Any, new_shape: Any) -> Any:
    """A new array of another shape, filled by repeating the elements as often as needed."""
    x, shape = to_device(a), as_shape(new_shape)
    if not x.size:
        return from_shape.zeros_like(x, shape=shape)
    return tiling.cycled(x, math.prod(shape)).copy().reshape(shape)


def _occupied(x: Value, axes: tuple[int, ...]) -> list[slice]:
    """Along each axis, the least range that holds all that is not zero."""
    stream, nonzero, reaches = stream_for([x]), MathValue.of(x).astype(BOOL), []
    for axis in axes:
        size = x.shape[axis]
        place = iota((size,) + (1,) * (x.ndim - 1 - axis), stream)
        for distance in (size - place, place + 1):
            reach = reduce(MAX, table.where(nonzero, distance, 0), tuple(range(x.ndim)))
            reaches.append(views.unsqueeze(reach, [0]))
    found = download(concatenate(reaches, 0, UINT32)).reshape(-1, 2).tolist()
    return [slice(x.shape[axis] - back, stop) for axis, (back, stop) in zip(axes, found)]


@implements(numpy.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    """The array without the zeros at its front, its back or both."""
    x, sides = to_device(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim, "axis")
    source = filt if isinstance(filt, list | tuple) else x  # a sequence keeps its type
    if not axes:
        return source
    key = [slice(None)] * x.ndim
    for place, part in zip(axes, _occupied(x, axes)):
        start = part.start if "f" in sides else None
        key[place] = slice(start, part.stop if "b" in sides or not part.stop else None)
    return source[key[0] if x.ndim == 1 else tuple(key)]  # type: ignore[index]

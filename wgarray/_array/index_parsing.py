"""The parsing of an index into the view that its slices leave and the arrays that pick from it."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from wgarray import _dtypes, _layouts
from wgarray._array import core
from wgarray._array.convert import HostOnly, download, holds_arrays, to_device
from wgarray._array.core import MAX_DIMENSIONS, Array
from wgarray._array.traced_slices import window_of
from wgarray._core.facts import FEW_INDICES
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import is_bool, is_exact
from wgarray._errors import TracingError
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.compact import coordinates, true_positions
from wgarray._types import HostArray

_VALID_INDICES = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)
_ARRAYS = (Array, numpy.ndarray)


class Pick(NamedTuple):
    """An integer array, on the host or the device, and the axis that it indexes.

    Attributes:
        index: The array.
        axis: The number of the axis, for messages.
        size: The length of the axis.
        stride: The stride of the axis, in elements.
        of_mask: Whether the array comes from a mask, whose picks never name an element twice.
        of_slice: Whether it is the checked shift of a slice with a traced start.
    """

    index: Any
    axis: int
    size: int
    stride: int
    of_mask: bool = False
    of_slice: bool = False


class Selection(NamedTuple):
    """A parsed index.

    Attributes:
        rest: The view that the slices and integers leave, without the axes that arrays index.
        picks: The integer arrays, including those that stand for masks and for traced slices.
        place: The position among the axes of `rest` at which the arrays' axes go.
        is_element: Whether no axis is left and there is no ellipsis, so that a result with no axes
            is a scalar.
    """

    rest: Value
    picks: Sequence[Pick]
    place: int
    is_element: bool


def out_of_bounds(index: int, axis: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def is_integer(item: object) -> bool:
    """Return whether an item of an index is a device scalar of an integer dtype."""
    return isinstance(item, Array) and core.is_scalar(item) and _dtypes.is_integer(item.dtype)


def _normalise(item: Any) -> Any:
    """Convert an index's item to None, Ellipsis, a slice, an int, or an integer or bool array."""
    if item is None or item is ... or type(item) in (slice, int):
        return item
    if isinstance(item, (list, tuple)) and holds_arrays(item):
        try:
            item = to_device(item)
        except HostOnly:
            raise IndexError(_VALID_INDICES) from None
    elif isinstance(item, numpy.ndarray):
        item = numpy.asarray(item)  # NumPy ignores a subclass, and so a mask
    elif not isinstance(item, Array):
        is_scalar = not getattr(item, "ndim", 0) and not isinstance(item, bool | numpy.bool_)
        if hasattr(item, "__index__") and is_scalar:
            return operator.index(item)
        is_range = type(item) is range and max(abs(item.start), abs(item.stop)) < 2**62
        item = numpy.arange(item.start, item.stop, item.step) if is_range else numpy.asarray(item)
        if not item.size:
            item = item.astype(numpy.intp)
        if not is_exact(item.dtype):
            raise IndexError(_VALID_INDICES)
    if not is_exact(item.dtype):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if is_integer(item) and not is_traced(item):
        return int(download(item))  # an integer gives a view, which needs its value
    return item


def _is_mask(item: object) -> bool:
    return isinstance(item, _ARRAYS) and is_bool(item.dtype)


def _axes_used(item: Any) -> int:
    """Return how many axes an item of an index uses up."""
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


@lru_cache(CACHE_SIZE)
def _merged_axes(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """Merge axes into the fewest that visit the same elements in order, but at least one."""
    sizes, (steps,) = _layouts.collapse(shape, [strides])
    return sizes or (1,), steps or (0,)


@lru_cache(CACHE_SIZE)
def check_mask(mask: Shape, shape: Shape, axis: int) -> None:
    """Raise NumPy's error unless a mask's shape matches the axes of `shape` from `axis` on."""
    for step, (size, wanted) in enumerate(zip(mask, shape[axis:])):
        if size not in (0, wanted):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis + step}; size of "
                f"axis is {wanted} but size of corresponding boolean axis is {size}"
            )


def _mask_picks(mask: Array | HostArray, x: Value, axis: int) -> list[Pick]:
    """Return the integer arrays that stand for a mask over the axes of `x` from `axis` on."""
    shape, strides = mask.shape, x._layout.strides
    check_mask(shape, x.shape, axis)
    if not shape:
        return [Pick(numpy.zeros(int(bool(mask)), numpy.intp), axis, 1, 0)]
    if isinstance(mask, Array):
        sizes, steps = _merged_axes(shape, strides[axis : axis + len(shape)])
        positions = true_positions(mask)
        if len(sizes) == 1:
            return [Pick(positions, axis, sizes[0], steps[0], True)]
        axes = zip(coordinates(positions, sizes), sizes, steps)
        return [Pick(index, axis, size, step, True) for index, size, step in axes]
    return [Pick(i, a, x.shape[a], strides[a], True) for a, i in enumerate(mask.nonzero(), axis)]


def select(x: Value, key: Any) -> Selection:
    """Parse the index in `x[key]`, and raise NumPy's errors for all but its arrays' values."""
    sizes, steps = x._layout.shape, x._layout.strides
    if type(key) is core.classes["array"]:
        given = key._layout
        if is_exact(given.dtype) and 0 < len(given.shape) <= len(sizes):
            return _select_leading(x, key)
    items = list(map(_normalise, key)) if isinstance(key, tuple) else [_normalise(key)]
    widths = list(map(_axes_used, items))
    taken = sum(widths)
    if taken > len(sizes):
        raise IndexError(
            f"too many indices for array: array is {len(sizes)}-dimensional, "
            f"but {taken} were indexed"
        )
    shape: list[int] = []
    strides: list[int] = []
    picks: list[Pick] = []
    places = []  # for each integer or array: its place among the items, and among the axes
    axis = shift = ellipses = 0
    for number, item in enumerate(items):
        if type(item) is slice:
            try:
                chosen = range(*item.indices(sizes[axis]))
            except TracingError:
                if (window := window_of(item, sizes[axis], axis)) is None:
                    raise
                chosen = window.steps
                picks.append(Pick(window.shift, axis, window.shifts, steps[axis], of_slice=True))
            shape.append(len(chosen))
            strides.append(steps[axis] * chosen.step if len(chosen) > 1 else steps[axis])
            shift += steps[axis] * chosen.start
            axis += 1
        elif item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            ellipses += 1
            if ellipses > 1:
                raise IndexError("an index can only have a single ellipsis ('...')")
            skipped = slice(axis, axis + len(sizes) - taken)
            shape += sizes[skipped]
            strides += steps[skipped]
            axis = skipped.stop
        else:
            places.append((number, len(shape)))
            if type(item) is int:
                if not -sizes[axis] <= item < sizes[axis]:
                    raise out_of_bounds(item, axis, sizes[axis])
                shift += steps[axis] * (item % sizes[axis])
            elif _is_mask(item):
                picks += _mask_picks(item, x, axis)
            else:
                picks.append(Pick(item, axis, sizes[axis], steps[axis]))
            axis += widths[number]
    rest = views.restride(x, (*shape, *sizes[axis:]), (*strides, *steps[axis:]), shift)
    if rest.ndim > MAX_DIMENSIONS:
        raise IndexError(f"number of dimensions must be within [0, {MAX_DIMENSIONS}]")
    together = bool(places) and places[-1][0] - places[0][0] == len(places) - 1
    return Selection(rest, picks, places[0][1] if together else 0, not rest.ndim and not ellipses)


def _select_leading(x: Value, index: Array) -> Selection:
    """Do what `select` does, for an index that is a single device array."""
    shape, strides = x._layout.shape, x._layout.strides
    if is_bool(index._layout.dtype):
        picks, taken = _mask_picks(index, x, 0), len(index._layout.shape)
    else:
        picks, taken = [Pick(index, 0, shape[0], strides[0])], 1
    rest = views.restride(x, shape[taken:], strides[taken:])
    return Selection(rest, picks, 0, len(shape) == taken)


def basic_view(layout: Layout, key: object) -> tuple[Layout, int] | None:
    """Return the layout of a view and the shift of its offset, in a third of the time of `select`.

    The key may hold only Python's integers, None, and slices of step 1 that are not empty. For any
    other key, or one that is wrong, the result is None.
    """
    sizes, steps = layout.shape, layout.strides
    shape, strides, axis, shift = [], [], 0, 0
    for item in key if type(key) is tuple else (key,):
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        if axis == len(sizes):
            return None
        size, stride = sizes[axis], steps[axis]
        axis += 1
        if type(item) is slice:
            try:
                start, stop, step = item.indices(size)
            except TracingError:
                return None
            if start >= stop or step != 1:
                return None
            shift += stride * start
            shape.append(stop - start)
            strides.append(stride)
        elif type(item) is int and -size <= item < size:
            shift += stride * (item % size)
        else:
            return None
    if not layout.size or len(shape) + len(sizes) > MAX_DIMENSIONS:
        return None
    if axis < len(sizes):
        shape += sizes[axis:]
        strides += steps[axis:]
    return _layouts.strided(tuple(shape), tuple(strides), layout.dtype), shift


def as_view(selection: Selection) -> Value | None:
    """Return the elements of a selection as a view, or None if they cannot be one.

    They can if its only array is a short one on the host that goes in even steps, such as [0, -1].
    """
    rest, picks, place, _ = selection
    index, _, size, stride = picks[0][:4]
    if (
        isinstance(index, Value)
        or picks[1:]
        or index.ndim != 1
        or not 0 < index.size <= FEW_INDICES
    ):
        return None
    chosen = [n + size if n < 0 else n for n in index.tolist()]
    first, step = chosen[0], chosen[1] - chosen[0] if chosen[1:] else 1
    if not (step and 0 <= first < size and 0 <= chosen[-1] < size):
        return None
    if chosen != list(range(first, first + step * len(chosen), step)):
        return None
    shape, strides = list(rest.shape), list(rest._layout.strides)
    shape.insert(place, len(chosen))
    strides.insert(place, step * stride)
    return views.restride(rest, tuple(shape), tuple(strides), first * stride)

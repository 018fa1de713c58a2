"""NumPy's indexing, to read and to write."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from wgarray import _view
from wgarray._array import core
from wgarray._array.convert import HostOnly, download, holds_arrays, to_device, upload
from wgarray._array.core import MAX_DIMENSIONS, Array, require_writeable
from wgarray._array.ranges import FEW_INDICES, exact_facts, facts_of_source, host_facts, known_facts
from wgarray._dtypes import BOOL, UINT32
from wgarray._engine.apply import share, tape_for
from wgarray._engine.tape import HOST_COPY_BYTES
from wgarray._errors import user_line
from wgarray._graph import IndexFacts, Value
from wgarray._levels import in_progress, is_followed, is_traced, thread_tracer, version_of
from wgarray._primitives import gather, table, views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.compact import coordinates, true_positions
from wgarray._primitives.elementwise import Term, cast, copy, fill
from wgarray._primitives.sort import last_occurrences
from wgarray._view import CACHE_SIZE, Layout, Shape

_VALID_INDICES = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)
_ARRAYS = (Array, numpy.ndarray)


class _Pick(NamedTuple):
    """An integer array, on the host or the device, and the axis that it indexes."""

    index: Any
    axis: int
    size: int
    stride: int
    of_mask: bool = False  # the picks of one mask never name an element twice


class _Selection(NamedTuple):
    """A parsed index: the view that its slices leave, and its arrays."""

    rest: Value
    picks: Sequence[_Pick]
    place: int  # where among the axes of `rest` the arrays' axes go
    is_element: bool  # whether every axis got an integer


def _out_of_bounds(index: int, axis: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _is_integer(item: Any) -> bool:
    return isinstance(item, Array) and core.is_scalar(item) and item.dtype.kind in "iu"


def _normalise(item: Any) -> Any:
    """One of: None, Ellipsis, a slice, an int, or an integer or boolean array."""
    if item is None or item is ... or type(item) in (slice, int):
        return item
    if isinstance(item, (list, tuple)) and holds_arrays(item):
        try:
            item = to_device(item)
        except HostOnly:
            raise IndexError(_VALID_INDICES) from None
    elif not isinstance(item, _ARRAYS):
        if hasattr(item, "__index__") and not isinstance(item, bool | numpy.bool_):
            return operator.index(item)
        is_range = type(item) is range and max(abs(item.start), abs(item.stop)) < 2**62
        item = numpy.arange(item.start, item.stop, item.step) if is_range else numpy.asarray(item)
        if not item.size:
            item = item.astype(numpy.intp)
        if item.dtype.kind not in "biu":
            raise IndexError(_VALID_INDICES)
    if item.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if _is_integer(item) and not is_traced(item):
        return int(download(item))  # an integer gives a view, which needs its value
    return item


def _is_mask(item: Any) -> bool:
    return isinstance(item, _ARRAYS) and item.dtype.kind == "b"


def _width(item: Any) -> int:
    """How many axes an index takes."""
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


@lru_cache(CACHE_SIZE)
def _runs(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The fewest axes that make the same walk, but at least one."""
    sizes, (steps,) = _view.collapse(shape, [strides])
    return sizes or (1,), steps or (0,)


@lru_cache(CACHE_SIZE)
def _check_mask(mask: Shape, shape: Shape, axis: int) -> None:
    for step, (size, wanted) in enumerate(zip(mask, shape[axis:])):
        if size not in (0, wanted):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis + step}; size of "
                f"axis is {wanted} but size of corresponding boolean axis is {size}"
            )


def _mask_picks(mask: Any, x: Value, axis: int) -> list[_Pick]:
    shape, strides = mask.shape, x._layout.strides
    _check_mask(shape, x.shape, axis)
    if not shape:
        return [_Pick(numpy.zeros(int(bool(mask)), numpy.intp), axis, 1, 0)]
    if isinstance(mask, Array):
        sizes, steps = _runs(shape, strides[axis : axis + len(shape)])
        positions = true_positions(mask)
        if len(sizes) == 1:
            return [_Pick(positions, axis, sizes[0], steps[0], True)]
        axes = zip(coordinates(positions, sizes), sizes, steps)
        return [_Pick(index, axis, size, step, True) for index, size, step in axes]
    return [_Pick(i, a, x.shape[a], strides[a], True) for a, i in enumerate(mask.nonzero(), axis)]


def _select(x: Value, key: Any) -> _Selection:
    sizes, steps = x._layout.shape, x._layout.strides
    if type(key) is core.classes["array"]:
        given = key._layout
        if given.dtype.kind in "biu" and 0 < len(given.shape) <= len(sizes):
            return _select_leading(x, key)
    items = list(map(_normalise, key)) if type(key) is tuple else [_normalise(key)]
    widths = list(map(_width, items))
    taken = sum(widths)
    if taken > len(sizes):
        raise IndexError(
            f"too many indices for array: array is {len(sizes)}-dimensional, "
            f"but {taken} were indexed"
        )
    shape: list[int] = []
    strides: list[int] = []
    picks: list[_Pick] = []
    places = []  # for each integer or array: its place among the items, and among the axes
    axis = shift = ellipses = 0
    for number, item in enumerate(items):
        if type(item) is slice:
            chosen = range(*item.indices(sizes[axis]))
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
                    raise _out_of_bounds(item, axis, sizes[axis])
                shift += steps[axis] * (item % sizes[axis])
            elif _is_mask(item):
                picks += _mask_picks(item, x, axis)
            else:
                picks.append(_Pick(item, axis, sizes[axis], steps[axis]))
            axis += widths[number]
    rest = views.restride(x, (*shape, *sizes[axis:]), (*strides, *steps[axis:]), shift)
    if rest.ndim > MAX_DIMENSIONS:
        raise IndexError(f"number of dimensions must be within [0, {MAX_DIMENSIONS}]")
    together = bool(places) and places[-1][0] - places[0][0] == len(places) - 1
    return _Selection(rest, picks, places[0][1] if together else 0, not rest.ndim and not ellipses)


def _select_leading(x: Value, index: Array) -> _Selection:
    """`_select` for one device array alone."""
    shape, strides = x._layout.shape, x._layout.strides
    if index._layout.dtype.kind == "b":
        picks, taken = _mask_picks(index, x, 0), len(index._layout.shape)
    else:
        picks, taken = [_Pick(index, 0, shape[0], strides[0])], 1
    rest = views.restride(x, shape[taken:], strides[taken:])
    return _Selection(rest, picks, 0, len(shape) == taken)


def _basic_view(layout: Layout, key: Any) -> tuple[Layout, int] | None:
    """The layout and shift for Python's integers, slices and None alone, in a third of the time."""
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
            start, stop, step = item.indices(size)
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
    return _view.strided(tuple(shape), tuple(strides), layout.dtype), shift


def _device_facts(index: Value, size: int, writing: bool) -> IndexFacts | None:
    """Bounds that settle whether an index fits its axis, or None if the device may check it."""
    facts = known_facts(index, size)
    if facts is not None and (facts.tight or facts.is_within(size)):
        return facts
    if size and (not writing or is_traced(index)):
        return None
    facts = facts_of_source(index)
    return facts if facts is not None and facts.is_within(size) else exact_facts(index)


def _as_view(selection: _Selection) -> Value | None:
    """If its one array is a short host one in even steps, such as [0, -1], what that names."""
    rest, picks, place, _ = selection
    index, _, size, stride, _ = picks[0]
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


def _joint_shape(picks: Sequence[_Pick]) -> Shape:
    shapes = [pick.index.shape for pick in picks]
    try:
        return shapes[0] if len(set(shapes)) == 1 else _view.broadcast_shapes(shapes)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(_view.format_shape, shapes))
        ) from None


@lru_cache(CACHE_SIZE)
def _spread(rest: Layout, place: int, shape: Shape) -> Layout:
    """With some more axes, along which it stands still."""
    sizes, steps = rest.shape, rest.strides
    return _view.strided(
        sizes[:place] + shape + sizes[place:],
        steps[:place] + (0,) * len(shape) + steps[place:],
        rest.dtype,
    )


class _Points:
    """The elements that a selection with arrays names.

    Attributes:
        view, offsets: As `gather` and `scatter` take them.
        distinct: True only if no element is named twice.
    """

    def __init__(self, selection: _Selection, writing: bool) -> None:
        rest, picks, place, _ = selection
        shape = picks[0].index.shape if len(picks) == 1 else _joint_shape(picks)
        layout = _spread(rest._layout, place, shape)
        self.view = Value(rest._storage, layout, rest._offset if layout.size else 0)
        self._picks, self._rest, self._count = picks, rest._layout, math.prod(shape)
        self._trailing = (1,) * (len(self._rest.shape) - place)
        self.distinct = self._count <= 1
        if self._count:
            self._indices = [self._resolve(pick, writing) for pick in picks]
        if layout.size:
            self.offsets = self._combine([pick.stride for pick in picks])

    @property
    def injective(self) -> bool:
        """Whether different indices name different memory."""
        shape, strides = self._rest.shape, self._rest.strides
        for pick in self._picks:
            shape, strides = (*shape, pick.size), (*strides, pick.stride)
        return _view.is_injective(shape, strides)

    def _resolve(self, pick: _Pick, writing: bool) -> Any:
        """Indices counted from the start of their axis: a host array, or a uint32 Term."""
        index, axis, size, _, of_mask = pick
        if not isinstance(index, Value):
            facts = host_facts(index, not of_mask and (writing or is_followed(self.view)))
        elif of_mask:
            self.distinct |= index.size == self._count
            return Term.of(index)
        elif (known := _device_facts(index, size, writing)) is None:
            return gather.checked(index, size)
        else:
            facts = known
        if not facts.is_within(size):
            raise _out_of_bounds(facts.high if facts.high >= size else facts.low, axis, size)
        # With both signs, two numbers can name one element.
        distinct = of_mask or (facts.distinct and facts.high - facts.low < size)
        if distinct and index.size == self._count:
            self.distinct = True
        if not isinstance(index, Value):
            index = index.astype(numpy.int64, copy=False)
            return index % size if facts.low < 0 else index
        return Term.of(cast(index, UINT32)) if facts.low >= 0 else gather.wrapped(index, size)

    def _combine(self, strides: list[int]) -> Value:
        """The sum of each index times its stride, shaped to broadcast against `view`."""
        total = known = None
        for index, stride in zip(self._indices, strides):
            if type(index) is Term:
                term = index if stride == 1 else index * (stride % 2**32)
                total = term if total is None else total + term
            else:
                known = index * stride if known is None else known + index * stride
        if known is not None:
            term = Term.of(upload(numpy.asarray(known).astype(UINT32), tape_for([self.view])))
            total = term if total is None else total + term
        assert total is not None
        return views.reshape(total, total.shape + self._trailing) if self._trailing else total

    def winners(self) -> Value:
        """Which points no later point overwrites."""
        sizes = tuple(pick.size for pick in self._picks)
        keys = self._combine(list(_view.dense_strides(sizes)))
        return last_occurrences(keys, math.prod(sizes))


def _note_stand_in(value: Value) -> None:
    """A traced integer gives a copy where NumPy gives a view. See that no write to it is lost."""
    level = thread_tracer()
    if level is not None:
        level.stand_ins[value._storage] = version_of(value._storage), user_line()


def get(x: Array, key: Any) -> Any:
    """x[key]"""
    basic = _basic_view(x._layout, key)
    if basic is not None:
        value = Value(x._storage, basic[0], x._offset + basic[1])
        return core.view(x, value) if basic[0].shape else _element(value)
    selection = _select(x, key)
    if not selection.picks:
        return _element(selection.rest) if selection.is_element else core.view(x, selection.rest)
    if (view := _as_view(selection)) is not None:
        return core.wrap(copy(view))
    points = _Points(selection, writing=False)
    if points.view.size:
        value = gather.gather(points.view, points.offsets, points.distinct and points.injective)
    else:
        value = empty(points.view.shape, x.dtype, tape_for([x]))
    if selection.is_element and not value.ndim:
        return core.result(value)
    if in_progress() and all(_is_integer(pick.index) for pick in selection.picks):
        _note_stand_in(value)
    return core.wrap(value)


def _element(value: Value) -> Any:
    """One of a small array reads through that array's host copy."""
    small = value._storage.node.layout.nbytes <= HOST_COPY_BYTES
    return core.result(share(value) if small else copy(value))


def points(x: Array, key: Any) -> tuple[Value, Value | None, bool]:
    """What a write would reach: a view, any offsets, and whether no element is named twice."""
    selection = _select(x, key)
    if not selection.picks:
        return selection.rest, None, True
    found = _Points(selection, writing=True)
    return found.view, found.offsets if found.view.size else None, found.distinct


def fitted(value: Value, shape: Shape) -> Value:
    """Assignment ignores leading axes of length one."""
    given = value._layout.shape
    if given == shape:
        return value
    extra = len(given) - len(shape)
    if extra > 0 and all(size == 1 for size in given[:extra]):
        value = views.permute(value, range(extra, value.ndim))
    return views.broadcast(value, shape)


def _set_masked(x: Array, mask: Array, value: Value) -> None:
    """One value, or one row, for all the places of a mask: no need to know how many there are."""
    _check_mask(mask.shape, x.shape, 0)
    row = fitted(value, x.shape[mask.ndim :])
    if not mask.size:
        return
    spread = Term.of(views.unsqueeze(mask, range(mask.ndim, x.ndim)))
    assign(x, table.where(spread, row, x))


def _agrees(value: Value, view: Value) -> bool:
    """Whether it makes no difference which of the writes to one element wins."""
    varies = zip(_view.moving_strides(value._layout), view._layout.strides)
    return not is_followed(value) and not any(ours and not its for ours, its in varies)


def put(x: Array, key: Any, new: Any) -> None:
    """x[key] = new"""
    require_writeable(x)
    if isinstance(new, numpy.generic):  # unlike an array's elements, it must fit
        new = numpy.array([new.item() if new.dtype.kind in "iuf" else new], x.dtype).reshape(())
    tape = x._storage.node.tape
    try:
        is_number = type(new) in (int, float)
        value = fill((), new, x.dtype, tape) if is_number else to_device(new, x.dtype, tape)
    except HostOnly:
        value = to_device(numpy.asarray(new, x.dtype), None, tape)
    if in_progress() and (level := thread_tracer()) is not None:  # as `x[i] += 1` ends
        level.stand_ins.pop(value._storage, None)
    if isinstance(key, Array) and key.dtype == BOOL and value.ndim <= x.ndim - key.ndim:
        _set_masked(x, key, value)
        return
    basic = _basic_view(x._layout, key)
    if basic is not None and (basic[0].shape or not value.ndim):
        assign(Value(x._storage, basic[0], x._offset + basic[1]), fitted(value, basic[0].shape))
        return
    selection = _select(x, key)
    if not selection.picks:
        if selection.is_element and value.ndim:
            raise ValueError("setting an array element with a sequence.")
        assign(selection.rest, fitted(value, selection.rest.shape))
        return
    if (view := _as_view(selection)) is not None:
        assign(view, fitted(value, view.shape))
        return
    points = _Points(selection, writing=True)
    stretched = fitted(value, points.view.shape)
    if points.view.size:
        mask = None if points.distinct or _agrees(stretched, points.view) else points.winners()
        gather.scatter(points.view, stretched, points.offsets, mask)

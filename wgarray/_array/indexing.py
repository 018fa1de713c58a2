"""NumPy's indexing, to read and to write."""

import math
import operator
from collections.abc import Sequence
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
from wgarray._levels import is_followed, is_traced, thread_tracer, version_of
from wgarray._primitives import gather, table, views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.compact import coordinates, true_positions
from wgarray._primitives.elementwise import Term, cast, copy, fill
from wgarray._primitives.sort import last_occurrences
from wgarray._view import Shape

_VALID_INDICES = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)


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
    if isinstance(item, list | tuple) and holds_arrays(item):
        try:
            item = to_device(item)
        except HostOnly:
            raise IndexError(_VALID_INDICES) from None
    elif not isinstance(item, Array | numpy.ndarray):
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
    return isinstance(item, Array | numpy.ndarray) and item.dtype == BOOL


def _width(item: Any) -> int:
    """How many axes an index takes."""
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _check_mask(mask: Any, shape: Shape, axis: int) -> None:
    for step, (size, wanted) in enumerate(zip(mask.shape, shape[axis:])):
        if size not in (0, wanted):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis + step}; size of "
                f"axis is {wanted} but size of corresponding boolean axis is {size}"
            )


def _mask_picks(mask: Any, x: Value, axis: int) -> list[_Pick]:
    _check_mask(mask, x.shape, axis)
    if not mask.ndim:
        return [_Pick(numpy.zeros(int(bool(mask)), numpy.intp), axis, 1, 0)]
    strides = x._layout.strides
    if isinstance(mask, Array):
        sizes, (steps,) = _view.collapse(mask.shape, [strides[axis : axis + mask.ndim]])
        positions = true_positions(mask)
        found = coordinates(positions, sizes) if len(sizes) > 1 else [positions]
        axes = zip(found, sizes or [1], steps or [0])
        return [_Pick(index, axis, size, step, True) for index, size, step in axes]
    return [_Pick(i, a, x.shape[a], strides[a], True) for a, i in enumerate(mask.nonzero(), axis)]


def _select(x: Value, key: Any) -> _Selection:
    if type(key) is core.classes["array"] and key.dtype.kind in "biu" and 0 < key.ndim <= x.ndim:
        return _select_leading(x, key)
    items = [_normalise(item) for item in key] if type(key) is tuple else [_normalise(key)]
    sizes, steps = x._layout.shape, x._layout.strides
    taken = sum(map(_width, items))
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
            axis += _width(item)
    rest = views.restride(x, (*shape, *sizes[axis:]), (*strides, *steps[axis:]), shift)
    if rest.ndim > MAX_DIMENSIONS:
        raise IndexError(f"number of dimensions must be within [0, {MAX_DIMENSIONS}]")
    together = bool(places) and places[-1][0] - places[0][0] == len(places) - 1
    return _Selection(rest, picks, places[0][1] if together else 0, not rest.ndim and not ellipses)


def _select_leading(x: Value, index: Array) -> _Selection:
    """`_select` for one device array alone."""
    shape, strides, taken = x.shape, x._layout.strides, _width(index)
    picks = _mask_picks(index, x, 0) if _is_mask(index) else [_Pick(index, 0, shape[0], strides[0])]
    return _Selection(
        views.restride(x, shape[taken:], strides[taken:]), picks, 0, len(shape) == taken
    )


def _select_basic(x: Value, key: Any) -> _Selection | None:
    """`_select` for Python's integers, slices and None alone, in a third of the time."""
    layout, offset = x._layout, x._offset
    sizes, steps = layout.shape, layout.strides
    shape, strides, axis = [], [], 0
    for item in key if type(key) is tuple else (key,):
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        if axis == len(sizes):
            return None
        size, stride = sizes[axis], steps[axis]
        axis += 1
        if type(item) is int and -size <= item < size:
            offset += stride * (item % size)
        elif type(item) is slice and item.step is None:
            start, stop, _ = item.indices(size)
            if start >= stop:
                return None
            offset += stride * start
            shape.append(stop - start)
            strides.append(stride)
        else:
            return None
    if not layout.size or len(shape) + len(sizes) > MAX_DIMENSIONS:
        return None
    rest = _view.strided((*shape, *sizes[axis:]), (*strides, *steps[axis:]), layout.dtype)
    return _Selection(Value(x._storage, rest, offset), (), 0, not rest.shape)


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
    rest, (pick, *others), place, _ = selection
    index, size = pick.index, pick.size
    if others or isinstance(index, Value) or index.ndim != 1 or not 0 < len(index) <= FEW_INDICES:
        return None
    chosen = [n + size if n < 0 else n for n in index.tolist()]
    first, step = chosen[0], chosen[1] - chosen[0] if chosen[1:] else 1
    if not (step and 0 <= first < size and 0 <= chosen[-1] < size):
        return None
    if chosen != list(range(first, first + step * len(chosen), step)):
        return None
    shape, strides = list(rest.shape), list(rest._layout.strides)
    shape.insert(place, len(chosen))
    strides.insert(place, step * pick.stride)
    return views.restride(rest, tuple(shape), tuple(strides), first * pick.stride)


def _joint_shape(shapes: list[Shape]) -> Shape:
    try:
        return shapes[0] if len(shapes) == 1 else _view.broadcast_shapes(shapes)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(_view.format_shape, shapes))
        ) from None


class _Points:
    """The elements that a selection with arrays names.

    Attributes:
        view, offsets: As `gather` and `scatter` take them.
        distinct: True only if no element is named twice.
    """

    def __init__(self, selection: _Selection, writing: bool) -> None:
        rest, picks, place, _ = selection
        self._shape = _joint_shape([pick.index.shape for pick in picks])
        shape, strides = list(rest.shape), list(rest._layout.strides)
        shape[place:place], strides[place:place] = self._shape, [0] * len(self._shape)
        self.view = views.restride(rest, tuple(shape), tuple(strides))
        self._tape = tape_for([rest])
        self._picks, self._rest = picks, rest._layout
        self._needs_distinct = writing or is_followed(rest)
        self._trailing = (1,) * (rest.ndim - place)
        self.distinct = math.prod(self._shape) <= 1
        if math.prod(self._shape):
            self._indices = [self._resolve(pick, writing) for pick in picks]
        if self.view.size:
            self.offsets = self._combine([pick.stride for pick in picks])

    @property
    def injective(self) -> bool:
        """Whether different indices name different memory."""
        axes = [(pick.size, pick.stride) for pick in self._picks]
        return _view.is_injective(*zip(*axes, *zip(self._rest.shape, self._rest.strides)))

    def _resolve(self, pick: _Pick, writing: bool) -> Any:
        """Indices counted from the start of their axis: a host array, or a uint32 Term."""
        index, axis, size, _, of_mask = pick
        if not isinstance(index, Value):
            facts = host_facts(index, self._needs_distinct and not of_mask)
        elif of_mask:
            self.distinct |= index.size == math.prod(self._shape)
            return Term.of(index)
        elif (known := _device_facts(index, size, writing)) is None:
            return gather.checked(index, size)
        else:
            facts = known
        if not facts.is_within(size):
            raise _out_of_bounds(facts.high if facts.high >= size else facts.low, axis, size)
        # With both signs, two numbers can name one element.
        distinct = of_mask or (facts.distinct and facts.high - facts.low < size)
        if distinct and index.size == math.prod(self._shape):
            self.distinct = True
        if not isinstance(index, Value):
            return index.astype(numpy.int64) % size
        return Term.of(cast(index, UINT32)) if facts.low >= 0 else gather.wrapped(index, size)

    def _combine(self, strides: list[int]) -> Value:
        """The sum of each index times its stride, shaped to broadcast against `view`."""
        pairs = list(zip(self._indices, strides))
        terms = [i if n == 1 else i * (n % 2**32) for i, n in pairs if isinstance(i, Term)]
        known = [index * stride for index, stride in pairs if not isinstance(index, Term)]
        if known:
            terms.append(Term.of(upload(numpy.asarray(sum(known)).astype(UINT32), self._tape)))
        total = sum(terms[1:], terms[0])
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
    selection = _select_basic(x, key) or _select(x, key)
    value = selection.rest
    if selection.picks:
        if (view := _as_view(selection)) is not None:
            return core.wrap(copy(view))
        points = _Points(selection, writing=False)
        if points.view.size:
            value = gather.gather(points.view, points.offsets, points.distinct and points.injective)
        else:
            value = empty(points.view.shape, x.dtype, tape_for([x]))
        if selection.is_element and not value.ndim:
            return core.result(value)
        if all(_is_integer(pick.index) for pick in selection.picks):
            _note_stand_in(value)
        return core.wrap(value)
    if not selection.is_element:
        return core.view(x, value)
    # An element of a small array reads through that array's host copy.
    small = x._storage.node.layout.nbytes <= HOST_COPY_BYTES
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
    if value.shape == shape:
        return value
    extra = value.ndim - len(shape)
    if extra > 0 and all(size == 1 for size in value.shape[:extra]):
        value = views.permute(value, range(extra, value.ndim))
    return views.broadcast(value, shape)


def _set_masked(x: Array, mask: Array, value: Value) -> None:
    """One value, or one row, for all the places of a mask: no need to know how many there are."""
    _check_mask(mask, x.shape, 0)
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
    if (level := thread_tracer()) is not None:  # as `x[i] += 1` ends
        level.stand_ins.pop(value._storage, None)
    if isinstance(key, Array) and key.dtype == BOOL and value.ndim <= x.ndim - key.ndim:
        _set_masked(x, key, value)
        return
    selection = _select_basic(x, key) or _select(x, key)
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

"""NumPy's indexing, for both reading and writing."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Sequence
from functools import lru_cache
from types import EllipsisType
from typing import TYPE_CHECKING, SupportsIndex, TypeAlias

import numpy

from wgarray import _layouts, _orders
from wgarray._array import core
from wgarray._array.convert import HostOnly, to_device, upload
from wgarray._array.core import Array, require_writeable
from wgarray._array.hosted import as_parameter
from wgarray._array.index_bounds import exact_facts, facts_of_source, known_facts
from wgarray._array.index_parsing import (
    Pick,
    Selection,
    as_view,
    basic_view,
    check_mask,
    is_integer,
    out_of_bounds,
    select,
)
from wgarray._array.value_checks import within
from wgarray._core.facts import host_facts
from wgarray._core.links import Link, apparent_layout, link_of_copy, links
from wgarray._core.node import IndexFacts
from wgarray._core.storage import Storage, discard_mirror
from wgarray._core.trace import (
    capturing,
    in_progress,
    innermost_hiding_trace,
    is_traced,
    requires_grad,
)
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, DType, is_real_number, is_signed
from wgarray._engine.apply import replace, share, stream_for
from wgarray._engine.terms import term_of
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._orders import AxisOrder
from wgarray._placement.work import shape_of
from wgarray._primitives import checks, gather, views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.elementwise import MathValue, cast, copy, fill, is_whole
from wgarray._primitives.scalar import table
from wgarray._primitives.scatter_add import last_occurrences
from wgarray._runtime.allocator import MIN_CAPACITY
from wgarray._types import ArrayLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

# What may stand between the brackets. Checkers infer `object` for the items of a tuple that is
# built from slices and arrays, so those are left open.
Index: TypeAlias = SupportsIndex | slice | EllipsisType | ArrayLike | tuple[object, ...] | None


def _device_facts(index: Value, size: int, writing: bool) -> IndexFacts | None:
    """Return bounds that settle whether an index fits its axis, or None if the device may check."""
    facts = known_facts(index, size)
    if facts is not None and (facts.tight or facts.is_within(size)):
        return facts
    if size and (not writing or is_traced(index)):
        return None
    facts = facts_of_source(index)
    return facts if facts is not None and facts.is_within(size) else exact_facts(index)


def _joint_shape(picks: Sequence[Pick]) -> Shape:
    shapes = [pick.index.shape for pick in picks]
    try:
        return shapes[0] if len(set(shapes)) == 1 else _layouts.broadcast_shapes(shapes)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(_layouts.format_shape, shapes))
        ) from None


@lru_cache(CACHE_SIZE)
def _with_broadcast_axes(rest: Layout, place: int, shape: Shape) -> Layout:
    """Insert axes of `shape` into a layout at `place`, with strides of zero."""
    sizes, steps = rest.shape, rest.strides
    return _layouts.strided(
        sizes[:place] + shape + sizes[place:],
        steps[:place] + (0,) * len(shape) + steps[place:],
        rest.dtype,
    )


class _IndexedPoints:
    """The elements that a selection with index arrays names.

    Attributes:
        view: A view with the shape of the result, whose strides are zero along the arrays' axes.
        offsets: What `gather` and `scatter` add to each position in `view`. It is unset if the view
            is empty.
        distinct: True only if no element is named twice.
    """

    def __init__(self, selection: Selection, writing: bool) -> None:
        rest, picks, place, _ = selection
        shape = picks[0].index.shape if len(picks) == 1 else _joint_shape(picks)
        layout = _with_broadcast_axes(rest._layout, place, shape)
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
            if not pick.of_slice:  # it moves all the points alike
                shape, strides = (*shape, pick.size), (*strides, pick.stride)
        return _layouts.is_injective(shape, strides)

    def _resolve(self, pick: Pick, writing: bool) -> HostArray | MathValue:
        """Check a pick, and return its indices counted from zero, as uint32 if on the device."""
        index, axis, size, _, of_mask, of_slice = pick
        if not isinstance(index, Value):
            facts = host_facts(index, not of_mask and (writing or requires_grad(self.view)))
        elif of_mask or of_slice:
            self.distinct |= index.size == self._count
            return MathValue.of(index)
        elif (known := _device_facts(index, size, writing)) is None:
            return checks.checked(index, size)
        else:
            facts = known
        if not facts.is_within(size):
            raise out_of_bounds(facts.high if facts.high >= size else facts.low, axis, size)
        # A negative index and a positive one can name the same element.
        distinct = of_mask or (facts.distinct and facts.high - facts.low < size)
        if distinct and index.size == self._count:
            self.distinct = True
        if not isinstance(index, Value):
            index = index.astype(numpy.int64, copy=False)
            return index % size if facts.low < 0 else index
        return MathValue.of(cast(index, UINT32)) if facts.low >= 0 else checks.wrapped(index, size)

    def _combine(self, strides: list[int]) -> Value:
        """Return the sum of each index times its stride, shaped to broadcast against `view`."""
        total = known = None
        for index, stride in zip(self._indices, strides):
            if type(index) is MathValue:
                term = index if stride == 1 else index * (stride % 2**32)
                total = term if total is None else total + term
            else:
                known = index * stride if known is None else known + index * stride
        if known is not None:
            term = MathValue.of(
                upload(numpy.asarray(known).astype(UINT32), stream_for([self.view]))
            )
            total = term if total is None else total + term
        assert total is not None
        return views.reshape(total, total.shape + self._trailing) if self._trailing else total

    def last_writes(self) -> Value:
        """Return a mask of the points that no later point overwrites."""
        sizes = tuple(pick.size for pick in self._picks)
        keys = self._combine(list(_layouts.dense_strides(sizes)))
        return last_occurrences(keys, math.prod(sizes))


def _place_of_view(selection: Selection) -> Hashable | None:
    """Return what identifies a selection that is a view in NumPy but is traced, or else None."""
    rest, picks, _, _ = selection
    trace = innermost_hiding_trace()
    if trace is None or not all(pick.of_slice or is_integer(pick.index) for pick in picks):
        return None
    shifts = [(term_of(pick.index, trace), pick.size, pick.stride) for pick in picks]
    return id(rest._storage), rest._layout, rest._offset, *shifts


def _link_copy(picked: Value, source: Value, offsets: Value, place: Hashable) -> None:
    """Make what `gather` has picked act as a view of its source, until the trace ends."""
    trace, layout = innermost_hiding_trace(), picked._layout
    assert trace is not None
    offsets, distinct = share(offsets), _layouts.is_injective(source.shape, source._layout.strides)

    def read(copy: Storage) -> None:
        replace(Value(copy, layout), gather.gather(source, offsets, distinct))

    def write(copy: Storage) -> None:
        gather.scatter(source, Value(copy, layout), offsets)

    discard_mirror(source._storage)  # a write on the host would go unnoticed
    link = Link(source._storage, picked._storage, place, apparent_layout(source), read, write)
    trace.links.append(link)


def _is_own_view(value: Value, selection: Selection) -> bool:
    """Return whether a value is the linked copy of a selection, as at the end of `x[i] += 1`."""
    ours = link_of_copy(value._storage)
    if ours is None or value.shape != selection.rest.shape:
        return False
    is_all = is_whole(views.arrange(value, _order_of(selection)))
    return is_all and ours.place == _place_of_view(selection)


def _order_of(selection: Selection) -> AxisOrder:
    """Return the order in memory of the copy that a selection with index arrays gives."""
    indices = [
        x._layout if isinstance(x := pick.index, Value) else _orders.layout_of_host(x)
        for pick in selection.picks
    ]
    return _orders.of_picked(selection.rest._layout, selection.place, *indices)


def get(x: Array, key: Index) -> ndarray:
    """Return `x[key]`."""
    basic = basic_view(x._layout, key)
    if basic is not None:
        value = Value(x._storage, basic[0], x._offset + basic[1])
        return core.view(x, value) if basic[0].shape else element(value)
    selection = select(x, key)
    if not selection.picks:
        return element(selection.rest) if selection.is_element else core.view(x, selection.rest)
    if (view := as_view(selection)) is not None:
        return core.wrap(views.copy_in_order(view, _order_of(selection)))
    points = _IndexedPoints(selection, writing=False)
    is_element = selection.is_element and not points.view.ndim
    place = _place_of_view(selection) if in_progress() and not is_element else None
    if points.view.size:
        axes = _order_of(selection)
        source, offsets = views.arrange(points.view, axes), views.arrange(points.offsets, axes)
        value = gather.gather(source, offsets, points.distinct and points.injective)
        if place is not None:
            _link_copy(value, source, offsets, place)
        value = views.restore(value, axes)
    else:
        value = empty(points.view.shape, x.dtype, stream_for([x]))
    if is_element:
        return core.result(value)
    found = core.wrap(value)
    if place is not None:
        whole = core.view(x, x)
        found._base, found._writeable = whole._base, whole._writeable
    return found


def element(value: Value) -> ndarray:
    """Return one element as a scalar, which keeps no more memory alive than one buffer.

    A copy remembers its source. While that is unchanged, a loop that reads many elements is served
    from one read-back.
    """
    source = value._storage.node
    if source.layout.nbytes <= MIN_CAPACITY:
        return core.result(share(value))
    found = copy(value)
    if value._storage.marks is None and capturing() is None:
        found._storage.node.origin = weakref.ref(source), value._offset * value.dtype.itemsize
    return core.result(found)


def points(x: Array, key: object) -> tuple[Value, Value | None, bool]:
    """Return what a write to `x[key]` reaches: a view, any offsets, and whether none repeats."""
    selection = select(x, key)
    if not selection.picks:
        return selection.rest, None, True
    found = _IndexedPoints(selection, writing=True)
    return found.view, found.offsets if found.view.size else None, found.distinct


def fitted(value: Value, shape: Shape) -> Value:
    """Broadcast a value to a shape as assignment does, which ignores leading axes of length one."""
    given = value._layout.shape
    if given == shape:
        return value
    extra = len(given) - len(shape)
    if extra > 0 and all(size == 1 for size in given[:extra]):
        value = views.permute(value, range(extra, value.ndim))
    return views.broadcast(value, shape)


def _set_masked(x: Array, mask: Array, value: Value) -> None:
    """Write one value or row wherever a mask is true, without counting those places."""
    check_mask(mask.shape, x.shape, 0)
    row = fitted(value, x.shape[mask.ndim :])
    if mask.size:
        put_where(x, 0, mask, row)


def put_where(x: Value, axis: int, mask: Value, value: Value) -> None:
    """Write a value that broadcasts to `x`, where a mask over the axes from `axis` on is true."""
    own, rank = len(mask._layout.shape), len(x._layout.shape) - axis
    spread = MathValue.of(mask if own == rank else views.unsqueeze(mask, range(own, rank)))
    with stream_for([x]).lock:  # or another thread's write to the other places could be lost
        assign(x, table.where(spread, value, x))


def _repeats_agree(value: Value, view: Value) -> bool:
    """Return whether it makes no difference which of the writes to one element comes last."""
    varies = zip(_layouts.moving_strides(value._layout), view._layout.strides)
    return not requires_grad(value) and not any(ours and not its for ours, its in varies)


def _must_fit(given: DType, x: Array, key: Index) -> bool:
    """Return whether NumPy checks the range of an integer scalar that is written to `x[key]`."""
    if not is_signed(x.dtype) or numpy.can_cast(given, x.dtype):
        return False
    items = key if isinstance(key, tuple) else (key,)
    return not any(shape_of(item) or isinstance(item, bool) for item in items)


def written_value(x: Array, key: Index, new: ArrayLike) -> Value:
    """Return the value of `x[key] = new` on the device of `x`, and in its dtype."""
    if isinstance(new, numpy.integer):
        new = numpy.array(
            new.item() if _must_fit(new.dtype, x, key) else new.astype(x.dtype), x.dtype
        )
    elif isinstance(new, numpy.generic):  # unlike an array's elements, a scalar must fit the dtype
        new = numpy.array([new.item() if is_real_number(new.dtype) else new], x.dtype).reshape(())
    elif is_integer(new) and _must_fit(new.dtype, x, key):  # type: ignore[union-attr]
        info, problem = numpy.iinfo(x.dtype), f"integer {{}} is out of bounds for {x.dtype}"
        new = within(new, info.min, info.max, OverflowError, problem)
    elif isinstance(new, Array) and new._host_view is not None and as_parameter(new) is not new:
        new = core.wrap(upload(numpy.asarray(new._host_view), stream_for([x])))  # this one can fuse
    stream = x._storage.node.stream
    try:
        is_number = type(new) in (int, float)
        return fill((), new, x.dtype, stream) if is_number else to_device(new, x.dtype, stream)
    except HostOnly:
        return to_device(numpy.asarray(new, x.dtype), None, stream)


def put(x: Array, key: Index, new: ArrayLike) -> None:
    """Do `x[key] = new`."""
    require_writeable(x)
    value = written_value(x, key, new)
    if isinstance(key, Array) and key.dtype == BOOL and value.ndim <= x.ndim - key.ndim:
        _set_masked(x, key, value)
        return
    basic = basic_view(x._layout, key)
    if basic is not None and (basic[0].shape or not value.ndim):
        assign(Value(x._storage, basic[0], x._offset + basic[1]), fitted(value, basic[0].shape))
        return
    selection = select(x, key)
    is_mask = selection.is_element and selection.picks and selection.picks[0].of_mask
    if value.ndim > 1 and is_mask and not (isinstance(key, tuple) and len(key) > 1):
        raise TypeError(
            "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, "
            f"input has {value.ndim} dimensions"
        )
    if not selection.picks:
        if selection.is_element and value.ndim:
            if not isinstance(new, Array | numpy.ndarray):
                raise ValueError("setting an array element with a sequence.")
            # This raises NumPy's error, which depends on the dtype. A bool takes an array of one.
            numpy.empty(1, x.dtype)[0] = numpy.broadcast_to(0, value.shape)
        assign(selection.rest, fitted(value, selection.rest.shape))
        return
    if (view := as_view(selection)) is not None:
        assign(view, fitted(value, view.shape))
        return
    if links and _is_own_view(value, selection):
        return
    points = _IndexedPoints(selection, writing=True)
    stretched = fitted(value, points.view.shape)
    if points.view.size:
        mask = (
            None
            if points.distinct or _repeats_agree(stretched, points.view)
            else points.last_writes()
        )
        gather.scatter(points.view, stretched, points.offsets, mask)

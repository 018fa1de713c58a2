"""Reading and writing through an index that has one mask on the device, with no wait."""

from __future__ import annotations

import operator
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy

from wgarray import _layouts, _orders
from wgarray._array import indexing
from wgarray._array.convert import convert
from wgarray._array.core import Array, classes, wrap
from wgarray._array.hosted import NUMBERS, home_of_array
from wgarray._array.index_parsing import select
from wgarray._array.indexing import Index
from wgarray._array.masks.deferred import Selected, expression_of, full_shape, make_real, selection
from wgarray._array.masks.held import make_room_for
from wgarray._array.masks.mask import is_known_sparse
from wgarray._array.traced_slices import has_traced_slice
from wgarray._core.home import other_homes
from wgarray._core.policy import SMALL_WORK
from wgarray._core.trace import capturing, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import BOOL
from wgarray._engine.apply import share
from wgarray._primitives import views
from wgarray._primitives.elementwise import SNAPSHOT_RATIO
from wgarray._types import ArrayLike

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

_BASIC = frozenset({int, slice, NoneType, EllipsisType})
_ALL = slice(None)


class _Masked(NamedTuple):
    """An index as the view that its other items leave, and a mask over the axes from `axis` on."""

    view: Value
    axis: int
    mask: ndarray


def _as_masked(x: Array, key: Any) -> _Masked | None:
    """Parse an index of one mask and basic items. Return None for any other, or a wrong one."""
    kind = classes["array"]
    if type(key) is kind is type(x) and not other_homes:  # the usual case
        mask = cast("ndarray", key)
        ours, its = mask._layout, x._layout
        fits = ours.dtype == BOOL and ours.shape == its.shape[: len(ours.shape)]
        return _Masked(x, 0, mask) if fits and ours.shape and its.size else None
    items = key if type(key) is tuple else (key,)
    place = -1
    for number, item in enumerate(items):
        if type(item) is kind and place < 0 and item.dtype == BOOL:
            place = number
        elif type(item) not in _BASIC and not isinstance(item, numpy.integer):
            return None
    if place < 0 or type(x) is not kind:
        return None
    mask = items[place]
    if not mask.ndim or (other_homes and home_of_array(mask) is not home_of_array(x)):
        return None
    found = _Masked(x, 0, mask) if len(items) == 1 else _with_basic_items(x, items, place)
    if found is None or not found.view.size:
        return None
    return found if found.view.shape[found.axis :][: mask.ndim] == mask.shape else None


def _with_basic_items(x: Array, items: tuple[Any, ...], place: int) -> _Masked | None:
    mask, before = items[place], items[:place]
    if has_traced_slice(items):
        return None
    try:
        view = select(x, (*before, *[_ALL] * mask.ndim, *items[place + 1 :])).rest
    except IndexError:
        return None
    axis = sum(item is None or type(item) is slice for item in before)
    if any(item is ... for item in before):
        after = sum(item is None or type(item) is slice for item in items[place + 1 :])
        axis = view.ndim - after - mask.ndim
    # As for any index array, the mask's axis goes first if a slice parts it from an integer.
    picking = [n for n, item in enumerate(items) if type(item) is int or type(item) not in _BASIC]
    if picking[-1] - picking[0] < len(picking):
        return _Masked(view, axis, mask)
    own = range(axis, axis + mask.ndim)
    return _Masked(views.permute(view, [*own, *range(axis), *range(own.stop, view.ndim)]), 0, mask)


def ordered_snapshot(x: Value) -> ndarray:
    """Return the present elements of `x`, in the order in memory that it has."""
    layout = x._layout
    if layout.nbytes * SNAPSHOT_RATIO >= x._storage.node.layout.nbytes:
        return wrap(share(x))
    return wrap(views.copy_in_order(x, _orders.of_layout(layout)))


def _may_defer(x: Value, mask: Value) -> bool:
    """Return whether a selection is best computed later, and may be under other traces."""
    if capturing() is not None:
        return is_traced(mask)
    for trace in (*(x._storage.marks or ()), *(mask._storage.marks or ())):
        if trace.open and trace.depth < 0:  # another thread's capture has made the array
            return False
    return not is_known_sparse(mask)


def get(x: Array, key: Index) -> ndarray:
    """Return `x[key]` on the device, deferred if the index has one mask."""
    masked = _as_masked(x, key)
    if masked is None or not _may_defer(masked.view, masked.mask):
        return indexing.get(x, key)
    source = ordered_snapshot(masked.view)
    if capturing() is None:
        make_room_for(source._storage.node)
    found = selection(source, x._storage, masked.axis, masked.mask)
    _note_use(masked.view)
    _note_use(masked.mask)
    return found


def _note_use(x: Value) -> None:
    """Tell the placement rule of large work on an array. The kernels will read only a snapshot."""
    storage = x._storage
    if (account := storage.account) is not None and x._layout.size > SMALL_WORK:
        account.charged = 0.0
        if storage.mirror is not None:
            with home_of_array(x).lock:
                if (mirror := storage.mirror) is not None:
                    mirror.note_large_use(storage)


def deferred_view(x: ndarray, key: Any) -> ndarray | None:
    """Return a view of a deferred array that leaves its unknown axis whole, or else None."""
    gate, items = expression_of(x), key if type(key) is tuple else (key,)
    if gate is None or not _BASIC.issuperset(map(type, items)) or has_traced_slice(key):
        return None
    # Stand-ins of two lengths show which axis is the unknown one, and that none of it is cut off.
    shapes, stand_in = [], numpy.empty((), BOOL)
    for length in (0, 1):
        shape = (*gate.shape[: gate.axis], length, *gate.shape[gate.axis + 1 :])
        try:
            shapes.append(numpy.broadcast_to(stand_in, shape)[key].shape)
        except (IndexError, TypeError, ValueError):
            return None
    if any(type(item) is slice and item != _ALL for item in _items_at(items, gate)):
        return None
    axis = list(map(operator.ne, *shapes)).index(True)
    shape = (*shapes[0][:axis], gate.shape[gate.axis], *shapes[0][axis + 1 :])
    view = Selected(gate.mask, shape, axis, gate.dtype, lambda y: indexing.get(y, key), (gate,))
    view.parent, view.is_flat = x, False
    return view.new_array()


def _items_at(items: tuple[Any, ...], gate: Selected) -> list[Any]:
    """Return the item of a basic index that applies to the unknown axis, if one does."""
    used = [item for item in items if item is not None]
    if ... in used:
        at = used.index(...)
        used[at : at + 1] = [_ALL] * (gate.ndim - len(used) + 1)
    return used[gate.axis : gate.axis + 1]


def _is_injective(x: Value) -> bool:
    return x._layout.contiguous or _layouts.is_injective(x.shape, x._layout.strides)


def put_deferred(x: Array, key: Index, value: ndarray) -> bool:
    """Do `x[key] = value` if the value is deferred by the index's mask, and return whether so."""
    gate = expression_of(value)
    masked = None if gate is None or not x._writeable else _as_masked(x, key)
    if gate is None or masked is None:
        return False
    view, axis, mask = masked
    shape = full_shape(view, axis, mask)
    fits = gate.shape == shape or (
        gate.ndim <= len(shape)
        and all(ours in (1, its) for ours, its in zip(gate.shape[::-1], shape[::-1]))
    )
    if not fits or gate.trailing != len(shape) - axis - 1 or not _is_injective(view):
        return False
    found = gate.spread(2 * view._layout.nbytes, True) if gate.mask.is_in(mask) else None
    if found is None:
        return False
    new: Value = found if gate.dtype is x.dtype else convert(found, x.dtype)
    if not gate.is_flat:
        new = views.reshape(
            new, (*gate.shape[: gate.axis], *mask.shape, *gate.shape[gate.axis + 1 :])
        )
    indexing.put_where(view, axis, mask, new)
    return True


def put(x: Array, key: Index, new: ArrayLike) -> None:
    """Do `x[key] = new` on the device. One mask needs no wait if `new` lacks its axis."""
    masked = _as_masked(x, key) if type(key) is tuple and x._writeable else None
    if masked is not None and _is_injective(masked.view):
        view, axis, mask = masked
        trailing = view.ndim - axis - mask.ndim
        is_array = isinstance(new, Array | numpy.ndarray) and new.ndim <= trailing
        is_row = type(new) in (list, tuple) and trailing and NUMBERS.issuperset(map(type, new))  # type: ignore[arg-type]
        if is_array or is_row or type(new) in NUMBERS:
            value = indexing.written_value(x, key, new)
            row = indexing.fitted(value, view.shape[view.ndim - trailing :])
            return indexing.put_where(view, axis, mask, row)
    for item in key if type(key) is tuple else (key,):
        make_real(item)  # the flush would store the value, if that were on the stream by then
    return indexing.put(x, key, new)

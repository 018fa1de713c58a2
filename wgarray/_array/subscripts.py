"""`x[key]` and `x[key] = value`, on whichever side is cheaper.

As for operators, the commonest cases on the host are written in line. The device's code is in the
`indexing` module.
"""

from __future__ import annotations

import operator
import sys
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy

from wgarray._array import core, indexing
from wgarray._array.core import Array, new_object
from wgarray._array.hosted import (
    HOST_ARRAY,
    NUMBERS,
    NUMPY_SCALARS,
    PLACED_CLASSES,
    PLACED_SCALARS,
    SCALAR_CLASSES,
    bind,
    host_result,
    is_followed,
    is_large_on_device,
)
from wgarray._array.index_parsing import basic_view, is_integer
from wgarray._array.indexing import Index
from wgarray._array.masks import picking
from wgarray._array.placement import charge, is_rented, place
from wgarray._array.traced_slices import has_traced_slice
from wgarray._core.home import CLOSED, Home
from wgarray._core.policy import policy
from wgarray._core.trace import capturing, device_only_scopes
from wgarray._core.value import Value
from wgarray._dtypes import ALL, BOOL, is_inexact
from wgarray._errors import TracingError
from wgarray._interop.numpy import is_shuffling
from wgarray._placement import conventions, work
from wgarray._placement.rules import HostRule
from wgarray._runtime.stats import counters
from wgarray._types import ArrayLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

_INTEGERS = frozenset({int, *(x for x in NUMPY_SCALARS if issubclass(x, numpy.integer))})
_BASIC = _INTEGERS | {slice, NoneType, EllipsisType}  # the items that give a view or an element
_INEXACT = frozenset(filter(is_inexact, ALL))
_WRITTEN_AS_THEY_ARE = _INTEGERS | {bool, float, complex}  # unlike NumPy's floats into integers

_GET = HostRule(operator.getitem, work.indexed, waits=lambda args: work.has_mask(args[1]))
_SET = HostRule(
    conventions.setitem,
    work.indexed,
    changed=conventions.changed_by_setitem,
    waits=lambda args: work.has_mask(args[1]) and work.size_of(args[2]) > 1,
    outputs=range(1),
)


def getitem(self: ndarray, key: Any) -> ndarray:
    """Return `self[key]`."""
    gate, data = self._gate, self._host_view
    home = gate.readable
    if home is None or device_only_scopes:
        is_deferred = gate is not CLOSED and gate.is_deferred
        if is_deferred and (view := picking.deferred_view(self, key)) is not None:
            return view
        storage = self._storage
        basic = basic_view(self._layout, key) if storage.mirror is None else None
        if basic and basic[0].shape:
            x = new_object(type(self))
            x._storage = storage
            x._layout = basic[0]
            x._offset = self._offset + basic[1]
            x._gate = CLOSED
            x._host_view = None
            x._base = self if self._base is None else self._base
            x._writeable = self._writeable
            return x
        if basic and policy.limit < 0:
            return indexing.element(Value(storage, basic[0], self._offset + basic[1]))
        if type(key) is type(self) and is_large_on_device(key):
            return picking.get(self, key)
        return placed_getitem(self, key)
    kind = type(key)
    if kind is tuple:
        for item in key:
            if type(item) is not int and type(item) not in _BASIC:
                return _pick(self, key, home, data)
    elif kind not in _BASIC:
        if kind in PLACED_SCALARS and type(key._host_view) in _INTEGERS:
            return getitem(self, key._host_view)
        return _pick(self, key, home, data)
    try:
        found, is_doubtful = data[key], home.is_busy
    except TracingError:  # a slice has a traced bound
        return indexing.get(self, key)
    if type(found) is not HOST_ARRAY:
        if is_doubtful:
            with home.lock:
                home.is_busy, found = False, data[key]
        counters.host_operations += 1
        x = SCALAR_CLASSES[type(found)]()
        x._host_view = found
        x._gate = home
        return x
    if gate is home:
        self._make_storage()
        return getitem(self, key)
    x = new_object(type(self))
    x._host_view = found
    x._gate = gate
    x._storage = self._storage
    x._base = self if self._base is None else self._base
    x._writeable = self._writeable
    if gate.is_watched:
        gate.watch(x)
    return x


def _host_key(key: Any, home: Home, data: HostArray) -> tuple[Any, int] | None:
    """Return NumPy's version of an index, and a bound on the elements that its arrays pick.

    The bound is -1 if it has no arrays. The result is None unless all of them are on the host.
    """
    items, bound = [], -1
    for item in key if type(key) is tuple else (key,):
        kind = type(item)
        if kind in PLACED_CLASSES and item._gate.readable is home:
            item = item._host_view
            if type(item) not in _INTEGERS:
                bound = (data.size if bound < 0 else bound) * (item.dtype is BOOL or item.size)
        elif kind is range or (kind is list and _INTEGERS.issuperset(map(type, item))):
            bound = (data.size if bound < 0 else bound) * len(item)
        elif kind not in _BASIC or (kind is slice and has_traced_slice(item)):
            return None
        items.append(item)
    if bound > policy.limit:
        is_flat = data.ndim == len(items) == 1 and type(items[0]) is HOST_ARRAY
        bound = items[0].size if is_flat else int(_GET.estimate(work.indexed, (data, key), {}))
    return tuple(items) if type(key) is tuple else items[0], bound


def _pick(x: ndarray, key: Index, home: Home, data: HostArray) -> ndarray:
    """Index an array on the host by a key that has wgarray's scalars or arrays in it."""
    known = _host_key(key, home, data)
    if known is None and type(key) is type(x) and is_large_on_device(key):
        return picking.get(x, key)
    if known is None or known[1] > policy.limit:
        return placed_getitem(x, key)
    if known[1] < 0:
        return getitem(x, known[0])
    with home.lock:
        home.is_busy = True
        found = data[known[0]]
    return host_result(found, home)


def _with_integers(key: Any) -> Any:
    """Return an index in which subclasses of `tuple` and `int` have become their bases.

    Integer scalars are read. The device's code would read them too, since they give a view.
    """
    if isinstance(key, tuple):
        is_plain = type(key) is tuple and _BASIC.issuperset(map(type, key))
        return key if is_plain else tuple(map(_with_integers, key))
    if isinstance(key, int):
        return key if type(key) is bool else int(key)
    is_known = type(key) in PLACED_SCALARS and is_integer(key) and not is_followed(key)
    return operator.index(key) if is_known else key


def _is_view(x: Array, key: object) -> bool:
    """Return whether an index gives a view of an array."""
    kinds = list(map(type, key)) if type(key) is tuple else [type(key)]
    is_element = len(kinds) == x.ndim and _INTEGERS.issuperset(kinds)
    return _BASIC.issuperset(kinds) and not is_element and not core.is_scalar(x)


def placed_getitem(x: Array, key: Index) -> ndarray:
    """Return `x[key]` for an array or a scalar in any place, and any index."""
    if policy.limit < 0 or (device_only_scopes and capturing()) or has_traced_slice(key):
        return picking.get(x, key)
    key = _with_integers(key)
    if not _is_view(x, key):
        return place(_GET, picking.get, (x, key), {})
    mirror = x._storage.mirror
    if x._gate.readable is None and mirror is not None:
        with mirror.home.lock:
            if mirror.readable is not None:
                bind(x)
                return getitem(x, key)  # type: ignore[arg-type]
    return indexing.get(x, key)


def setitem(self: ndarray, key: Any, value: Any) -> None:
    """Do `self[key] = value`."""
    gate, data = self._gate, self._host_view
    if not gate.writable or device_only_scopes or not self._writeable:
        if type(key) is int and type(value) is type(self) and _shuffled(self, key, value):
            return None
        if type(value) is type(self):
            if value._gate.is_deferred and picking.put_deferred(self, key, value):
                return None
            if is_large_on_device(value):
                return picking.put(self, key, value)
        if type(key) is type(self) and is_large_on_device(key):
            return indexing.put(self, key, value)
        if gate is CLOSED and is_rented(self) and not work.has_mask(key):
            size = value.size if isinstance(value, Array) else 1
            account = self._storage.account  # the write replaces that of a small array
            indexing.put(self, key, value)
            self._storage.account = account
            return charge(self, value, self, size)
        return placed_setitem(self, key, value)
    kind = type(value)
    if kind in _WRITTEN_AS_THEY_ARE or (kind in NUMBERS and data.dtype in _INEXACT):
        new = value
    elif kind in PLACED_SCALARS and value._gate is gate.readable:
        new = value._host_view
        if new.dtype is not data.dtype and _may_overflow(new, data):
            return placed_setitem(self, key, value)
    elif type(key) is int and kind is type(self) and _shuffled(self, key, value):
        return None
    else:
        return _put(self, key, value, None)
    if type(key) is tuple:
        for item in key:
            if type(item) is not int:
                return _put(self, key, value, new)
        if len(key) != data.ndim:
            return _put(self, key, value, new)
    elif type(key) is not int or data.ndim != 1:
        return _put(self, key, value, new)
    if gate.readable is None or gate.readable.is_busy:
        return _put(self, key, value, new)
    # If another thread uploads the array meanwhile, the write is just repeated.
    data[key] = new
    if self._gate is not gate or not gate.writable:
        return placed_setitem(self, key, value)
    counters.host_operations += 1
    return None


def _shuffled(x: ndarray, key: int, row: ndarray) -> bool:
    """Return whether `x[key] = row` is half of a swap by NumPy's `shuffle`, and if so do it."""
    if (
        row._base is None
        or row._storage is not x._storage
        or not is_shuffling(sys._getframe(1).f_back)
    ):
        return False
    other = (row._offset - x._offset) // x._layout.strides[0] if x.size else key
    if other < key:  # the first half does the whole swap
        x[[key, other]] = x[[other, key]]
    return True


def _put(x: ndarray, key: Any, value: Any, new: Any) -> None:
    """Write to an array that the host may write. `new` is NumPy's version of a scalar value."""
    gate, data = x._gate, x._host_view
    home = gate.readable
    if home is None:
        return placed_setitem(x, key, value)
    if new is None:
        if type(value) is not type(x) or value._gate.readable is not home:
            return placed_setitem(x, key, value)
        new = value._host_view
        if new.size > policy.limit or (new.dtype is not data.dtype and _may_overflow(new, data)):
            return placed_setitem(x, key, value)
        is_shared = (value._gate is gate and gate is not home) or value is x
    else:
        is_shared = False
    index, target = key, None
    for item in key if type(key) is tuple else (key,):
        if type(item) not in _BASIC:
            known = _host_key(key, home, data)
            if known is None or known[1] > policy.limit or (known[1] >= 0 and _is_among(x, key)):
                return placed_setitem(x, key, value)
            if known[1] < 0:
                return setitem(x, known[0], value)
            index = known[0]
            break
    else:
        if is_shared or data.size > policy.limit:
            try:
                target = data[key]
            except TracingError:  # a slice has a traced bound
                return indexing.put(x, key, value)
            if target.size > policy.limit:
                return placed_setitem(x, key, value)
    if is_shared and (target is None or target.strides != new.strides):
        new = new.copy()  # NumPy allows for overlap only between views that step alike
    with home.lock:
        home.is_busy = True
        if x._gate.writable and x._host_view is data:
            try:
                data[index] = new
            except TracingError:
                return indexing.put(x, key, value)
            home.is_busy = False
            counters.host_operations += 1
            return None
    return placed_setitem(x, key, value)


def _may_overflow(new: HostArray, data: HostArray) -> bool:
    """Return whether a write casts floats to integers, whose range must then be checked."""
    return new.dtype in _INEXACT and data.dtype not in _INEXACT


def _is_among(x: Array, key: Any) -> bool:
    """Return whether an index may have an array in it that shares memory with `x`."""
    items = key if type(key) is tuple else (key,)
    if type(x._gate) is Home:  # it has no views
        return any(item is x for item in items)
    return any(isinstance(item, Array) and item._gate is x._gate for item in items)


def placed_setitem(x: Array, key: Index, value: ArrayLike) -> None:
    """Do `x[key] = value` for an array in any place, and any index and value."""
    if type(value) is type(x) and value._gate.is_deferred and picking.put_deferred(x, key, value):
        return None
    if policy.limit < 0 or (device_only_scopes and capturing()) or has_traced_slice(key):
        return picking.put(x, key, value)
    if isinstance(value, numpy.floating) and x.dtype not in _INEXACT:
        value = value.item()  # it must then fit, as on the device
    place(_SET, picking.put, (x, _with_integers(key), value), {})
    return None

"""`x[key]` and `x[key] = value`, on whichever side is cheaper.

As for operators, the commonest cases on the host are written in line. The device's code is in the
`indexing` module.
"""

from __future__ import annotations

import operator
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy

from wgarray._array import core, indexing
from wgarray._array.core import Array, new_object
from wgarray._array.hosted import (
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
from wgarray._array.placement import place
from wgarray._core.home import Home
from wgarray._core.policy import policy
from wgarray._core.trace import capturing, open_captures
from wgarray._core.value import Value
from wgarray._dtypes import ALL, BOOL, is_inexact
from wgarray._placement import conventions, work
from wgarray._placement.rules import HostRule
from wgarray._runtime.stats import counters
from wgarray._types import ArrayLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

_INTEGERS = frozenset({int, *(x for x in NUMPY_SCALARS if issubclass(x, numpy.integer))})
_BASIC = _INTEGERS | {slice, NoneType, EllipsisType}  # the items that give a view or an element
_INEXACT = frozenset(filter(is_inexact, ALL))

_GET = HostRule(operator.getitem, work.indexed, waits=lambda args: work.has_mask(args[1]))
_SET = HostRule(
    conventions.setitem,
    work.indexed,
    changed=conventions.changed_by_setitem,
    waits=lambda args: work.has_mask(args[1]) and work.size_of(args[2]) > 1,
    outputs=range(1),
)


def getitem(self: ndarray, key: Index) -> ndarray:
    """Return `self[key]`."""
    gate, data = self._gate, self._host_view
    home = gate.readable
    if home is None or open_captures:
        if self._storage.mirror is None:
            basic = basic_view(self._layout, key)
            if basic is not None and basic[0].shape:
                return core.view(self, Value(self._storage, basic[0], self._offset + basic[1]))
        return placed_getitem(self, key)
    if type(key) is tuple:
        for item in key:
            if type(item) not in _BASIC:
                return _pick(self, key, home, data)
    elif type(key) not in _BASIC:
        return _pick(self, key, home, data)
    found = data[key]
    kind = type(found)
    if kind is not numpy.ndarray:
        counters.host_operations += 1
        x = new_object(SCALAR_CLASSES[kind])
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
    if gate.views is not None:
        gate.watch(x)  # type: ignore[attr-defined]  # only a mirror has views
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
        elif kind not in _BASIC:
            return None
        items.append(item)
    if bound > policy.limit:
        is_flat = data.ndim == len(items) == 1 and items[0].ndim
        bound = items[0].size if is_flat else int(_GET.estimate(work.indexed, (data, key), {}))
    return tuple(items) if type(key) is tuple else items[0], bound


def _pick(x: ndarray, key: Index, home: Home, data: HostArray) -> ndarray:
    """Index an array on the host by a key that has wgarray's scalars or arrays in it."""
    known = _host_key(key, home, data)
    if known is None or known[1] > policy.limit:
        return placed_getitem(x, key)
    if known[1] < 0:
        return getitem(x, known[0])
    with home.lock:
        found = data[known[0]]
    return host_result(found, home)


def _with_integers(key: Any) -> Any:
    """Read the integer scalars in an index. The device's code would too, since they give a view."""
    if type(key) is tuple:
        return key if PLACED_SCALARS.isdisjoint(map(type, key)) else tuple(map(_with_integers, key))
    is_known = type(key) in PLACED_SCALARS and is_integer(key) and not is_followed(key)
    return operator.index(key) if is_known else key


def _is_view(x: Array, key: object) -> bool:
    """Return whether an index gives a view of an array."""
    kinds = list(map(type, key)) if type(key) is tuple else [type(key)]
    is_element = len(kinds) == x.ndim and _INTEGERS.issuperset(kinds)
    return _BASIC.issuperset(kinds) and not is_element and not core.is_scalar(x)


def placed_getitem(x: Array, key: Index) -> ndarray:
    """Return `x[key]` for an array or a scalar in any place, and any index."""
    if policy.limit < 0 or capturing() is not None:
        return indexing.get(x, key)
    key = _with_integers(key)
    if not _is_view(x, key):
        return place(_GET, indexing.get, (x, key), {})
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
    home = gate.readable
    if not gate.writable or home is None or open_captures or not self._writeable:
        return placed_setitem(self, key, value)
    kind = type(value)
    if kind in NUMBERS:
        new = value
    elif kind in PLACED_CLASSES and value._gate.readable is home:
        new = value._host_view
        if new.dtype is not data.dtype and data.dtype not in _INEXACT:
            return placed_setitem(self, key, value)
        if kind is type(self):
            if new.size > policy.limit:
                return placed_setitem(self, key, value)
            if (value._gate is gate and gate is not home) or value is self:
                new = new.copy()  # NumPy does not always read an overlapping value first
    else:
        return placed_setitem(self, key, value)
    index, size = key, -1
    for item in key if type(key) is tuple else (key,):
        if type(item) not in _BASIC:
            known = _host_key(key, home, data)
            if known is None or known[1] > policy.limit:
                return placed_setitem(self, key, value)
            index, size = known
            if size >= 0 and _is_among(self, key):
                return placed_setitem(self, key, value)
            break
    if data.size <= policy.limit or size >= 0 or data[index].size <= policy.limit:
        with home.lock:
            if self._gate.writable and self._host_view is data:
                data[index] = new
                counters.host_operations += 1
                return None
    return placed_setitem(self, key, value)


def _is_among(x: Array, key: Any) -> bool:
    """Return whether an index may have an array in it that shares memory with `x`."""
    items = key if type(key) is tuple else (key,)
    if type(x._gate) is Home:  # it has no views
        return any(item is x for item in items)
    return any(isinstance(item, Array) and item._gate is x._gate for item in items)


def placed_setitem(x: Array, key: Index, value: ArrayLike) -> None:
    """Do `x[key] = value` for an array in any place, and any index and value."""
    if policy.limit < 0 or capturing() is not None:
        return indexing.put(x, key, value)
    if isinstance(value, Array) and is_large_on_device(value):
        return indexing.put(x, key, value)
    place(_SET, indexing.put, (x, _with_integers(key), value), {})
    return None

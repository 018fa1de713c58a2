"""Arrays whose elements are on the host: making them, and giving an array its NumPy view."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from wgarray import _layouts
from wgarray._array.core import Array, classes, is_scalar, new_object
from wgarray._core.home import Home, other_homes
from wgarray._core.links import links
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing, innermost
from wgarray._core.value import Value
from wgarray._dtypes import ON_DEVICE
from wgarray._placement.mirror import fetch, home_of_storage, view_at
from wgarray._runtime.stats import counters
from wgarray._types import HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

# The types of NumPy's scalars that the device holds. Some dtypes have two, as long and long long.
NUMPY_SCALARS = {
    dtype.type for dtype in map(numpy.dtype, numpy.typecodes["All"]) if dtype in ON_DEVICE
}
HOST_ARRAY = numpy.ndarray  # CPython cannot cache the attributes of a module such as NumPy
NUMBERS = frozenset({bool, int, float, complex, *NUMPY_SCALARS})

# The `ndarray` module fills these. The first maps each of NUMPY_SCALARS to wgarray's class for it.
# The others have the classes whose objects may be on the host, which weak scalars may not.
SCALAR_CLASSES: dict[type, Any] = {}
PLACED_SCALARS: set[type] = set()
PLACED_CLASSES: set[type] = set()


def hosted(data: Any, home: Home) -> ndarray:
    """Return an array or a scalar that takes over a NumPy one, which nothing else may refer to.

    An array must have no gaps and no negative strides, but its axes may be in any order.
    """
    x = new_object(SCALAR_CLASSES.get(type(data)) or classes["array"])
    x._host_view = data
    x._gate = home
    x._base = None
    x._writeable = True
    return x


def host_result(found: Any, home: Home) -> ndarray:
    """Count an operation on the host, and return its new array or scalar, as `hosted` does."""
    counters.host_operations += 1
    if type(found) is not HOST_ARRAY:
        x: Any = SCALAR_CLASSES[type(found)]()
    else:
        x = new_object(classes["array"])
        x._base = None
        x._writeable = True
    x._host_view = found
    x._gate = home
    return x


def as_parameter(x: Array) -> Any:
    """Return NumPy's scalar for a scalar on the host, which a kernel takes with no upload."""
    data = x._host_view
    if data is None or type(data) is numpy.ndarray or other_homes:  # a number has no device
        return x
    return data if capturing() is None else x


def hosted_view(parent: Array, data: HostArray) -> ndarray:
    """Return the view of an array that a view of its `_host_view` stands for, under the lock."""
    x = new_object(classes["array"])
    if type(parent._gate) is Home:
        parent._make_storage()
    x._storage = parent._storage
    x._host_view = data
    gate = x._gate = parent._gate
    x._base = parent if parent._base is None else parent._base
    x._writeable = parent._writeable and data.flags.writeable
    if 0 in data.strides and data.size and not _layouts.is_injective(data.shape, data.strides):
        x._writeable = False
    if gate.is_watched:
        gate.watch(x)
    return x


def is_newborn_size(nbytes: int) -> bool:
    """Return whether a new array of this size waits on the host until large work needs it."""
    return policy.limit >= 0 and nbytes <= policy.newborn_bytes and capturing() is None


def home_of_array(x: Value) -> Home:
    """Return the home of an array or a value, without moving its elements."""
    return (isinstance(x, Array) and x._gate.readable) or home_of_storage(x._storage)


def is_on_host(x: Array) -> bool:
    """Return whether an array's elements count as on the host, and so may be bound for free."""
    return x._gate.readable is not None or x._storage.mirror is not None


def is_large_on_device(x: Array) -> bool:
    """Return whether work on all of an array plainly belongs on the device."""
    return not x._gate.readable and x._layout.size > policy.limit and type(x._storage) is Storage


def is_followed(x: Array) -> bool:
    """Return whether a transform follows an array, which must then stay on the device."""
    if x._gate.readable is not None:
        return False
    storage = x._storage
    return (storage.marks is not None and bool(innermost([x]))) or id(storage) in links


def bind(x: Array) -> None:
    """Give an array an up-to-date NumPy view, fetching if need be. The caller holds the lock."""
    if x._gate.readable is None:
        home_of_array(x).exclusively([x._storage], lambda: _bind(x))


def _bind(x: Array) -> None:
    mirror = fetch(x._storage)
    assert mirror.data is not None
    if is_scalar(x):
        x._host_view, x._gate = view_at(mirror.data, x._layout, x._offset)[()], mirror.home
    elif x._gate is not mirror:
        data = view_at(mirror.data, x._layout, x._offset)
        mirror.watch(x)
        x._host_view, x._gate = data, mirror


def host_copy(x: Value) -> HostArray | None:
    """Return a copy in C order of the elements of `x`, or None if only the device has them."""
    home = home_of_array(x)
    with home.lock:
        home.is_busy = True
        if isinstance(x, Array) and x._gate.readable is not None:
            return numpy.array(x._host_view, order="C")
        mirror = x._storage.mirror
        if mirror is None or (mirror.data is None and mirror.uniform is None):
            return None
        return view_at(mirror.elements(), x._layout, x._offset).copy()

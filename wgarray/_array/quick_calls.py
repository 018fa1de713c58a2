"""Quick ways for common calls whose arrays are all on the host, and plainly small.

They choose as the placement rule does and make the same NumPy call, with less Python around it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from wgarray._array.core import classes, new_object
from wgarray._array.host_call import ATOMS, Arguments, Keywords, Operands, adopt
from wgarray._array.hosted import (
    HOST_ARRAY,
    PLACED_CLASSES,
    SCALAR_CLASSES,
    host_result,
    hosted_view,
)
from wgarray._array.placement import place
from wgarray._core.home import Home, home_of
from wgarray._core.policy import policy
from wgarray._core.trace import device_only_scopes
from wgarray._dtypes import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    ON_DEVICE,
    is_inexact,
    is_integer,
)
from wgarray._placement.conventions import NeedsDevice
from wgarray._placement.rules import HostRule
from wgarray._placement.work import PRODUCTS_PER_ELEMENT, broadcast_size, shape_of
from wgarray._runtime.stats import counters
from wgarray._types import HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray


FEW_ITEMS = 64
FEW_LEVELS = 1
_BROADCAST = (HOST_ARRAY, list, range)
_BLAS = {FLOAT32, FLOAT64, COMPLEX64, COMPLEX128}


def quick_call(
    rule: HostRule, on_device: Callable[..., Any], args: Arguments, kwargs: Keywords
) -> Any:
    """Do what `place` does. The quick way takes arrays, numbers and short sequences of them."""
    limit, out = policy.limit, None
    if limit < 0 or device_only_scopes or len(args) > rule.first_written:
        return place(rule, on_device, args, kwargs)
    home: Home | None = None
    hosts, largest, product = [], 0, 1
    for x in args:
        kind = type(x)
        if kind in PLACED_CLASSES:
            its = x._gate.readable
            if its is None or (its is not home and home is not None):
                return place(rule, on_device, args, kwargs)
            home, x = its, x._host_view
            size = x.size
        elif kind in ATOMS:
            hosts.append(x)
            continue
        elif kind is tuple or kind is list or kind is range:
            size = len(x)
            if size > FEW_ITEMS:
                return place(rule, on_device, args, kwargs)
            if kind is not range and not ATOMS.issuperset(map(type, x)):
                x, size, home = _gather(x, home, 0)
                if x is None:
                    return place(rule, on_device, args, kwargs)
        else:
            return place(rule, on_device, args, kwargs)
        hosts.append(x)
        product *= size or 1
        if size > largest:
            largest = size
    options = kwargs
    if kwargs:
        if "out" in kwargs:
            out = kwargs["out"]
            if not _is_plain_output(out, home):
                return place(rule, on_device, args, kwargs)
            options = {**kwargs, "out": out._host_view}
        for name, x in kwargs.items():
            is_plain = type(x) in ATOMS or (type(x) is tuple and ATOMS.issuperset(map(type, x)))
            if name != "out" and ((name in rule.options and name != "dtype") or not is_plain):
                return place(rule, on_device, args, kwargs)
    if home is not None and (len(args) > rule.dtype_at or "dtype" in kwargs):
        dtypes = rule.dtypes(args, kwargs)
        if dtypes and is_integer(dtypes[0]):  # the cast may need a check
            return place(rule, on_device, args, kwargs)
    if not rule.is_bounded and rule.touched and rule.estimate(rule.touched, hosts, options) > limit:
        return place(rule, on_device, args, kwargs)
    if product > limit and (
        largest > limit
        or broadcast_size((), *[shape_of(x) for x in hosts if type(x) in _BROADCAST]) > limit
    ):
        return place(rule, on_device, args, kwargs)
    if rule.work is not None:
        is_known = rule.is_product and product <= limit
        if not is_known and rule.estimate(rule.work, hosts, options) > limit:
            return place(rule, on_device, args, kwargs)
    if not rule.reads and not (args and type(args[0]) is classes["array"]):
        return on_device(*args, **kwargs)
    if home is None:
        home = home_of()
        if policy.limit < 0:  # making the first home has read WGARRAY_PLACEMENT
            return on_device(*args, **kwargs)
    try:
        with home.lock:
            home.is_busy = True
            if out is not None and not (out._gate.writable and out._host_view is options["out"]):
                raise NeedsDevice  # or rather, its mirror must first be told of the write
            found = rule.function(*hosts, **options)
            home.is_busy = False
            if not rule.reads and _is_view(found, args[0]._host_view):
                return hosted_view(args[0], found)
    except (NeedsDevice, TypeError, AttributeError):  # nothing has been written
        return place(rule, on_device, args, kwargs)
    kind = type(found)
    if kind in SCALAR_CLASSES:
        return host_result(found, home)
    if kind is HOST_ARRAY and found.dtype in ON_DEVICE:
        if out is not None and found is options["out"]:
            counters.host_operations += 1
            return out
        if found.flags.writeable and _is_new(found, hosts):
            return host_result(found, home)
    if not rule.reads and args[0]._host_view is not hosts[0]:  # another thread has moved it
        return place(rule, on_device, args, kwargs)
    counters.host_operations += rule.reads
    try:
        with home.lock:
            return adopt(found, Operands(args, kwargs), home, [out])
    except NeedsDevice:
        return on_device(*args, **kwargs)


def _gather(items: Sequence[Any], home: Home | None, depth: int) -> tuple[Any, int, Home | None]:
    """Return NumPy's version of a short sequence, its elements in all, and the home of its arrays.

    The first is None if the sequence needs the general way.
    """
    found, size = [], 0
    for x in items:
        kind = type(x)
        if kind in PLACED_CLASSES:
            its = x._gate.readable
            if its is None or (its is not home and home is not None):
                return None, 0, None
            home, x = its, x._host_view
            size += x.size
        elif kind in ATOMS:
            size += 1
        elif kind in (tuple, list, range) and depth < FEW_LEVELS and len(x) <= FEW_ITEMS:
            x, count, home = (x, len(x), home) if kind is range else _gather(x, home, depth + 1)
            if x is None:
                return None, 0, None
            size += count
        else:
            return None, 0, None
        found.append(x)
    return found if type(items) is list else tuple(found), size, home


def _is_new(found: HostArray, hosts: Sequence[object]) -> bool:
    """Return True only if a result has no gaps, and shares no memory with some arguments."""
    owner = found if found.base is None else found.base
    if owner is not found and not (
        type(owner) is HOST_ARRAY and owner.base is None and found.flags.c_contiguous
    ):
        return False
    for x in hosts:  # noqa: SIM110  # a generator would be slower
        if x is owner or (type(x) is HOST_ARRAY and x.base is owner):
            return False
    return True


def _is_view(found: object, data: HostArray | None) -> bool:
    """Return whether a result is a new view of a NumPy array."""
    if type(found) is not HOST_ARRAY or data is None or found is data or found.base is None:
        return False
    return found.base is data or found.base is data.base


def _is_plain_output(out: Any, home: Home | None) -> bool:
    """Return whether NumPy may write to an `out` with no check of casts or of its size."""
    if type(out) is not classes["array"] or home is None or out._gate.readable is not home:
        return False
    data = out._host_view
    return out._writeable and data.size <= policy.limit and is_inexact(data.dtype)


def small_product(function: Callable[[Any, Any], Any], x: Any, y: Any) -> ndarray | None:
    """Return NumPy's product of two arrays if it is plainly small work, and otherwise None."""
    kind = classes["array"]
    if type(x) is not kind or type(y) is not kind or device_only_scopes:
        return None
    home, a, b = x._gate.readable, x._host_view, y._host_view
    if home is None or y._gate.readable is not home:
        return None
    limit = policy.limit
    if a.size * b.size > limit:
        if a.size > limit or b.size > limit:
            return None
        if b.ndim != 1:
            results = a.shape[0] * b.shape[1] if a.ndim == b.ndim == 2 else limit + 1
            if (
                results > limit
                or a.dtype not in _BLAS
                or results * len(b) > limit * PRODUCTS_PER_ELEMENT
            ):
                return None
    with home.lock:
        home.is_busy = True
        found = function(a, b)
        home.is_busy = False
    counters.host_operations += 1
    if found.ndim:
        result = new_object(kind)
        result._base = None
        result._writeable = True
    else:
        result = SCALAR_CLASSES[type(found)]()
    result._host_view = found
    result._gate = home
    return result

"""The placement rule, which runs a small call in NumPy and leaves any other to the device code.

Operators, indexing and a few methods have quicker ways for operands that are already on the host.
Those make the same choice and the same NumPy call, and come here in every other case.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy

from wgarray._array.convert import home_named
from wgarray._array.core import Array, classes
from wgarray._array.hosted import (
    NUMBERS,
    PLACED_CLASSES,
    SCALAR_CLASSES,
    bind,
    home_of_array,
    hosted,
    hosted_view,
    is_followed,
    is_on_host,
    overlaps_itself,
)
from wgarray._core.home import Home, home_of
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing, open_captures
from wgarray._dtypes import ALL, ON_DEVICE, is_inexact, is_integer
from wgarray._interop.numpy import NO_VALUE
from wgarray._placement import accounts
from wgarray._placement.accounts import Account
from wgarray._placement.conventions import NeedsDevice, require_castable
from wgarray._placement.mirror import Mirror, whole_layout
from wgarray._placement.rules import MAX_SLACK, HostRule, device_slack
from wgarray._placement.work import broadcast_size
from wgarray._runtime.adapters import Device
from wgarray._runtime.stats import counters
from wgarray._types import HostArray

# The types of the arguments that hold no array, and that NumPy takes as they are.
ATOMS = frozenset({
    *NUMBERS, NoneType, EllipsisType, slice, str, type, Device, type(NO_VALUE),
    *(type(numpy.dtype(kind)) for kind in (*ALL, "q", "Q")),
})  # fmt: skip
MAX_DEPTH = 64  # of nested sequences

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]


class _Operands:
    """The arguments of a call as NumPy is to get them, and the arrays among them.

    An array that has no up-to-date NumPy view must be bound, and the arguments gathered again.

    Attributes:
        arrays: wgarray's arrays and scalars.
        size: The elements of the largest argument, or of the arrays broadcast together.
        home: The home of the arrays if they all have views and share it, and otherwise None.
    """

    __slots__ = ("args", "arrays", "home", "is_ready", "kwargs", "shapes", "size")

    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        """Gather the arguments, or raise NeedsDevice if NumPy must not be given one."""
        self.arrays: list[Array] = []
        self.home: Home | None = None
        self.is_ready = True
        self.shapes: list[tuple[int, ...]] = []
        self.size = 0
        self.args = self._gather(args, 0)[0]
        self.kwargs = dict(zip(kwargs, self._gather(kwargs.values(), 0)[0])) if kwargs else {}
        if len(self.shapes) > 1:
            self.size = max(self.size, broadcast_size(*self.shapes))

    def _gather(self, items: Iterable[Any], depth: int) -> tuple[list[Any], int]:
        """Return NumPy's versions of some items, and how many elements they have in all."""
        found, total = [], 0
        for x in items:
            kind = type(x)
            if kind in ATOMS:
                found.append(x)
                total += 1
                continue
            if kind in PLACED_CLASSES:
                self.arrays.append(x)
                home, data = x._gate.readable, x._host_view
                if home is None or (self.home is not home and self.home is not None):
                    self.is_ready, data = False, x
                self.home = home
                x = data
            elif kind is not numpy.ndarray or x.dtype not in ON_DEVICE:
                x, size = self._gather_sequence(x, depth)
                found.append(x)
                total += size
                self.size = max(self.size, size)
                continue
            found.append(x)
            size = x.size
            total += size
            if size > 1 and not depth:
                self.shapes.append(x.shape)
            if size > self.size:
                self.size = size
        return found, total

    def _gather_sequence(self, x: object, depth: int) -> tuple[object, int]:
        most = MAX_SLACK * max(policy.limit, MAX_DEPTH)
        if not isinstance(x, Sequence) or depth > MAX_DEPTH or len(x) > most or self.size > most:
            raise NeedsDevice
        if type(x) is range or ATOMS.issuperset(map(type, x)):
            return x, len(x)
        items, size = self._gather(x, depth + 1)
        return tuple(items) if isinstance(x, tuple) else items, size


def place(
    rule: HostRule,
    on_device: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    on_host: Callable[..., Any] | None = None,
) -> Any:
    """Run a call in NumPy if that is estimated to be cheaper, and otherwise call `on_device`.

    `on_host` takes the place of the rule's function, if that must be bound to an object.
    """
    if policy.limit < 0 or (open_captures and capturing() is not None):
        return on_device(*args, **kwargs)
    try:
        operands = _Operands(args, kwargs)
        home, account = _choose(rule, operands, args, kwargs)
        if account is None:
            with home.lock:
                return _run_on_host(rule, on_host or rule.function, operands, home, args, kwargs)
    except NeedsDevice:
        account = None
    found = on_device(*args, **kwargs)
    if account is not None:
        _share_account(account, [*rule.written(args, kwargs), *_parts(found)])
    return found


def _choose(
    rule: HostRule, operands: _Operands, args: Arguments, kwargs: Keywords
) -> tuple[Home, Account | None]:
    """Return the home of a small call, and the account that is still unpaid, if there is one.

    Raise NeedsDevice for a call that is large, or that only the device may run.
    """
    arrays = operands.arrays
    if not operands.is_ready:
        if any(map(is_followed, arrays)) or len(set(map(home_of_array, arrays))) > 1:
            raise NeedsDevice
        home = home_of_array(arrays[0])
    else:
        home = operands.home or home_of()
    if kwargs and (device := kwargs.get("device")) is not None:
        named = home_named(device)
        if arrays and named is not home:
            raise NeedsDevice
        home = named
    work = operands.size if rule.touched is None else rule.estimate(rule.touched, args, kwargs)
    _require_small(work, rule, home, arrays)
    absent = () if operands.is_ready else [x._storage for x in arrays if not is_on_host(x)]
    if not rule.reads:  # the device code then moves nothing either, and is needed for host data
        is_array = args and type(args[0]) is classes["array"]
        if not (is_array and (operands.is_ready or all(map(_has_elements_here, arrays)))):
            raise NeedsDevice
    if not absent:
        return home, None
    if work > policy.limit:
        raise NeedsDevice
    fee = accounts.WAITING_CALL_PRICE if rule.waits(args) else accounts.call_fee(work)
    fee += sum(_upload_price(x) for x in arrays if is_on_host(x))
    return home, accounts.rent(absent, fee, work)


def _has_elements_here(x: Array) -> bool:
    """Return whether an array can be bound with no fetch, and without waking a resting mirror."""
    mirror = None if x._gate.readable else x._storage.mirror
    return (x._gate.readable or (mirror and mirror.readable)) is not None


def _is_only_on_host(x: Array) -> bool:
    return type(x._gate) is Home or _upload_price(x) > 0


def _upload_price(x: Array) -> float:
    if x.size <= 1 and type(x._gate) is Home:
        return 0.0
    mirror = x._storage.mirror
    return 0.0 if mirror is None else mirror.upload_price(x._storage)


def _require_small(work: float, rule: HostRule, home: Home, arrays: Sequence[Array]) -> None:
    """Raise NeedsDevice unless this much work is cheaper on the host.

    Somewhat more than the limit is, for calls and devices that gain little, unless a large operand
    is on the device already.
    """
    limit = policy.limit
    if work <= limit:
        return
    if work > limit * MAX_SLACK or not all(_is_only_on_host(x) for x in arrays if x.size > limit):
        raise NeedsDevice
    limit *= rule.slack
    if work > limit and work > limit * device_slack(home.device, [x.dtype for x in arrays]):
        raise NeedsDevice


def _run_on_host(
    rule: HostRule,
    function: Callable[..., Any],
    operands: _Operands,
    home: Home,
    args: Arguments,
    kwargs: Keywords,
) -> Any:
    """Call NumPy, under the home's lock. Raise NeedsDevice only before anything is written."""
    written = rule.written(args, kwargs) if kwargs or len(args) > rule.first_written else ()
    if written or not operands.is_ready:
        for x in operands.arrays:
            bind(x)
        operands = _Operands(args, kwargs)
    hosts, options = operands.args, operands.kwargs
    if rule.work is not None:
        _require_small(rule.estimate(rule.work, hosts, options), rule, home, operands.arrays)
    if options and "device" in options:
        options["device"] = None
    if written or options or len(args) > rule.first_option:
        _check_casts(rule, operands, written)
    if written:
        hosts = _prepare_writes(rule, operands, written)
    try:
        found = function(*hosts, **options)
    except (TypeError, AttributeError):
        if written or rule.is_strict:
            raise
        raise NeedsDevice from None  # the device code takes a few arguments that NumPy refuses
    is_fortran = (options or len(args) > rule.first_option) and rule.asks_fortran(args, kwargs)
    if rule.wraps_scalars or type(found) is numpy.ndarray:
        found = _adopt(found, operands, home, written, bool(is_fortran or rule.is_fortran))
    counters.host_operations += rule.reads
    return found


def _check_casts(rule: HostRule, operands: _Operands, written: Sequence[Any]) -> None:
    """Leave a cast of floats beyond an integer's range to the device, which defines it."""
    dtypes = [x.dtype for x in written if hasattr(x, "dtype")]
    dtypes += rule.dtypes(operands.args, operands.kwargs)
    for dtype in filter(is_integer, dtypes):
        for x in operands.arrays:
            if is_inexact(x.dtype):
                if rule.is_strict and operands.kwargs.get("casting") == "unsafe":
                    raise NeedsDevice  # a ufunc's results may be out of range too
                if not rule.is_strict:
                    require_castable(x._host_view, dtype)


def _prepare_writes(rule: HostRule, operands: _Operands, written: Sequence[Any]) -> list[Any]:
    """Tell the mirrors what will change, and return arguments that the writes cannot overlap."""
    hosts, ours = operands.args, [x for x in written if isinstance(x, Array)]
    for x in written:
        is_ours = type(x) is classes["array"] and x._writeable
        if not is_ours and type(x) is not numpy.ndarray:
            raise NeedsDevice  # whose code raises the error, or writes to a list
    for x in ours:
        if isinstance(x._gate, Mirror) and not x._gate.writable:
            part = x._host_view if rule.changed is None else rule.changed(*hosts, **operands.kwargs)
            x._gate.before_write(x._storage, part)
    if rule.first_written:  # NumPy's functions with `out` allow for overlap
        return hosts

    def apart(value: object) -> object:
        if type(value) is tuple:
            return tuple(map(apart, value))
        is_shared = isinstance(value, numpy.ndarray) and numpy.may_share_memory(value, hosts[0])
        return numpy.array(value) if is_shared else value

    operands.kwargs.update({name: apart(x) for name, x in operands.kwargs.items()})
    return [*hosts[:1], *map(apart, hosts[1:])]


def _adopt(
    found: Any, operands: _Operands, home: Home, written: Sequence[Any], is_fortran: bool
) -> Any:
    """Turn NumPy's result into wgarray's: an operand, a view of one, or a new array."""
    kind = type(found)
    if kind in SCALAR_CLASSES:
        return hosted(found, home)
    if kind is not numpy.ndarray:
        if not isinstance(found, tuple | list):
            return found
        parts = [_adopt(x, operands, home, written, is_fortran) for x in found]
        return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
    if found.dtype not in ON_DEVICE:
        if operands.arrays and not written:  # it may hold or view their memory
            raise NeedsDevice
        return found
    is_shared = found.base is not None
    for x in operands.arrays:
        if found is x._host_view:
            return x
    for x in operands.arrays if is_shared else ():
        if type(x) is classes["array"] and _is_view(found, x._host_view):
            view = hosted_view(x, found)
            view._writeable = view._writeable and not overlaps_itself(found)
            return view
    for x in (*operands.args, *operands.kwargs.values()):
        if found is x:
            if any(found is out for out in written):
                return found
            is_shared = True
    flags = found.flags
    if is_shared or not (flags.f_contiguous if is_fortran else flags.c_contiguous):
        return hosted(found.copy("F" if is_fortran else "C"), home)
    result = hosted(found, home)
    result._writeable = flags.writeable
    return result


def _is_view(found: HostArray, data: HostArray) -> bool:
    base = found.base
    return base is data or base is data.base or numpy.may_share_memory(found, data)


def _parts(found: object) -> Sequence[object]:
    return found if isinstance(found, tuple | list) else (found,)


def _share_account(account: Account, results: Iterable[object]) -> None:
    """Give the small results of a call on the device the account that kept the call there."""
    for x in results:
        if isinstance(x, Array) and not is_on_host(x):
            storage: Storage = x._storage
            if whole_layout(storage).size <= policy.limit:
                storage.account = account

"""The placement rule, which runs a small call in NumPy and leaves any other to the device code.

Operators, indexing and a few methods have quicker ways for operands that are already on the host.
Those make the same choice and the same NumPy call, and come here in every other case.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy

from wgarray._array.convert import home_named
from wgarray._array.core import Array, classes
from wgarray._array.hosted import (
    HOST_ARRAY,
    NUMBERS,
    PLACED_CLASSES,
    SCALAR_CLASSES,
    bind,
    home_of_array,
    host_result,
    hosted,
    hosted_view,
    is_followed,
    is_on_host,
)
from wgarray._core.home import Home, home_of
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing, open_captures
from wgarray._dtypes import ALL, ON_DEVICE, is_inexact, is_integer
from wgarray._interop.numpy import NO_VALUE
from wgarray._layouts import Shape
from wgarray._placement import accounts
from wgarray._placement.accounts import Account
from wgarray._placement.conventions import NeedsDevice, require_castable
from wgarray._placement.mirror import Mirror
from wgarray._placement.rules import MAX_SLACK, HostRule, device_slack
from wgarray._placement.work import broadcast_size
from wgarray._runtime.adapters import Device
from wgarray._runtime.stats import counters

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
        items: How many items the sequences among the arguments have.
        is_ready: Whether all the arrays have up-to-date views, and belong to one home.
        home: That home, or None if there are no arrays.
    """

    __slots__ = ("args", "arrays", "home", "is_ready", "items", "kwargs", "size")

    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        """Gather the arguments, or raise NeedsDevice if NumPy must not be given one."""
        self.arrays: list[Array] = []
        self.home: Home | None = None
        self.is_ready = True
        self.size = self.items = 0
        shapes: list[Shape] = []
        self.args = self._gather(args, shapes, 0)
        self.kwargs = dict(kwargs)
        if kwargs and not ATOMS.issuperset(map(type, kwargs.values())):
            self.kwargs = dict(zip(kwargs, self._gather(kwargs.values(), shapes, 0)))
        if len(shapes) > 1:
            self.size = max(self.size, broadcast_size(*shapes))

    def _gather(self, items: Iterable[Any], shapes: list[Shape], depth: int) -> list[Any]:
        """Return NumPy's versions of some items, and add the shapes of their arrays to `shapes`."""
        found = []
        for x in items:
            kind = type(x)
            if kind in PLACED_CLASSES:
                self.arrays.append(x)
                home = x._gate.readable
                if home is None or (self.home is not home and self.home is not None):
                    self.is_ready = False
                else:
                    x = x._host_view
                self.home = home
            elif kind in ATOMS:
                found.append(x)
                continue
            elif kind is not HOST_ARRAY or x.dtype not in ON_DEVICE:
                found.append(self._gather_sequence(x, shapes, depth))
                continue
            found.append(x)
            shapes.append(x.shape)
            if x.size > self.size:
                self.size = x.size
        return found

    def _gather_sequence(self, x: Any, shapes: list[Shape], depth: int) -> object:
        """Return NumPy's version of a sequence, which counts as one array of all its elements."""
        kind = type(x)
        if kind is not tuple and kind is not list and not isinstance(x, Sequence):
            raise NeedsDevice
        size = len(x)
        self.items += size
        if depth > MAX_DEPTH or self.items > MAX_SLACK * policy.limit + MAX_DEPTH:
            raise NeedsDevice
        if kind is not range and not ATOMS.issuperset(map(type, x)):
            inner: list[Shape] = []
            items = self._gather(x, inner, depth + 1)
            size += sum(map(math.prod, inner)) - len(inner)
            x = tuple(items) if isinstance(x, tuple) else items
        if depth:
            shapes.append((size,))
        if size > self.size:
            self.size = size
        return x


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
    limit = policy.limit
    if limit < 0 or (open_captures and capturing() is not None):
        return on_device(*args, **kwargs)
    # Most calls that stay on the device show that by their positional arguments.
    absent, size = [], 0
    for x in args[0] if rule.takes_sequence and args and type(args[0]) in (list, tuple) else args:
        if type(x) in PLACED_CLASSES and x._gate.readable is None:
            storage, count = x._storage, x._layout.size
            if type(storage) is Storage:
                if rule.touched is None or x is not args[0]:
                    if count > limit:
                        return on_device(*args, **kwargs)
                    size = max(size, count)
                if storage.mirror is None:
                    if storage.marks is not None and is_followed(x):
                        return on_device(*args, **kwargs)
                    absent.append(storage)
    if absent and not rule.reads:
        return on_device(*args, **kwargs)
    if absent and not accounts.are_paid(absent) and not _is_dear(rule, args):
        return _rent(rule, on_device, args, kwargs, absent, size)
    try:
        operands = _Operands(args, kwargs)
        if (
            operands.is_ready
            and operands.size <= limit
            and rule.is_bounded
            and not (kwargs and "device" in kwargs)
        ):
            home, account = operands.home or home_of(), None
        else:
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


def _is_dear(rule: HostRule, args: Arguments) -> bool:
    """Return whether one call on the device might cost as much as a fetch."""
    for x in args:
        if type(x) is classes["array"] and x._gate.writable and x._gate.is_huge:
            return True  # all of it would have to be uploaded
    return rule.waits is not None and rule.waits(args)


def _rent(
    rule: HostRule,
    on_device: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    absent: list[Storage],
    size: int,
) -> Any:
    """Run a call on the device, and then charge it. Its result shows its work with no estimate."""
    owing = list(map(accounts.account_of, absent))  # a write would replace its target's account
    found = on_device(*args, **kwargs)
    result = args[0] if found is None and rule.first_written == 0 else found
    is_single = type(result) in PLACED_CLASSES
    if is_single and found is not None:
        size = max(size, result.size)
    if size <= policy.limit:
        account = accounts.rent(owing, accounts.call_fee(size), size)
        _share_account(account, (result,) if is_single else _parts(found))
    return found


def place_one(
    rule: HostRule, on_device: Callable[..., Any], args: Arguments, kwargs: Keywords
) -> Any:
    """Do what `place` does, but more quickly for a small array on the host and a few numbers.

    The first argument is an ndarray, and the rule is one whose work that array's size bounds.
    """
    x, rest = args[0], args[1:]
    home, data = x._gate.readable, x._host_view
    if (
        home is None
        or open_captures
        or data.size > policy.limit
        or len(args) > rule.first_option
        or (rest and not _are_plain(rest))
        or (kwargs and not (rule.options.isdisjoint(kwargs) and _are_plain(kwargs.values())))
    ):
        return place(rule, on_device, args, kwargs)
    try:
        with home.lock:
            found = rule.function(data, *rest, **kwargs)
    except (NeedsDevice, TypeError, AttributeError):
        return place(rule, on_device, args, kwargs)
    kind = type(found)
    if kind in SCALAR_CLASSES:
        return host_result(found, home)
    if kind is HOST_ARRAY and found is not data and found.dtype is data.dtype:
        base = found.base
        if base is None and found.flags.writeable and not rule.is_fortran:
            return host_result(found, home)
        if base is not None and (base is data or base is data.base) and x._host_view is data:
            return hosted_view(x, found)
    counters.host_operations += rule.reads
    try:
        return _adopt(found, _Operands(args, kwargs), home, (), rule.is_fortran)
    except NeedsDevice:
        return on_device(*args, **kwargs)


def _are_plain(values: Iterable[object]) -> bool:
    """Return whether some arguments are numbers and the like, or short tuples of them."""
    for x in values:
        if type(x) not in ATOMS and not (
            type(x) is tuple and len(x) <= MAX_DEPTH and ATOMS.issuperset(map(type, x))
        ):
            return False
    return True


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
    if not rule.reads and not operands.is_ready and not all(map(_has_elements_here, arrays)):
        raise NeedsDevice  # whose code moves no elements either
    if not absent:
        return home, None
    if work > policy.limit:
        raise NeedsDevice
    fee = (
        accounts.WAITING_CALL_PRICE if rule.waits and rule.waits(args) else accounts.call_fee(work)
    )
    fee += sum(_upload_price(x) for x in arrays if is_on_host(x))
    account = accounts.rent(list(map(accounts.account_of, absent)), fee, work)
    return home, None if account.is_paid else account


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
    if not rule.reads and not (args and type(args[0]) is classes["array"]):
        raise NeedsDevice  # a view is of a copy of host data, which the device code makes
    has_options = len(args) > rule.first_option or (kwargs and not rule.options.isdisjoint(kwargs))
    written = rule.written(args, kwargs) if has_options else ()
    if written or not operands.is_ready:
        for x in operands.arrays:
            bind(x)
        operands = _Operands(args, kwargs)
    hosts, options, is_fortran = operands.args, operands.kwargs, rule.is_fortran
    if rule.work is not None and (work := rule.estimate(rule.work, hosts, options)) > policy.limit:
        _require_small(work, rule, home, operands.arrays)
    if has_options:
        if "device" in options:
            options["device"] = None
        is_fortran = is_fortran or rule.asks_fortran(args, kwargs)
        _check_casts(rule, operands, written)
        hosts = _prepare_writes(rule, operands, written) if written else hosts
    try:
        found = function(*hosts, **options)
    except (TypeError, AttributeError):
        if written or rule.is_strict:
            raise
        raise NeedsDevice from None  # the device code takes a few arguments that NumPy refuses
    if rule.wraps_scalars or type(found) is HOST_ARRAY:
        found = _adopt(found, operands, home, written, is_fortran)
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
        if not is_ours and type(x) is not HOST_ARRAY:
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
    if kind is not HOST_ARRAY:
        if not isinstance(found, tuple | list):
            return found
        parts = [_adopt(x, operands, home, written, is_fortran) for x in found]
        return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
    if found.dtype not in ON_DEVICE:
        if operands.arrays and not written:  # it may hold or view their memory
            raise NeedsDevice
        return found
    base = found.base
    is_shared = base is not None
    for x in operands.arrays:
        if found is x._host_view:
            return x
    for x in operands.arrays if is_shared else ():
        data = x._host_view
        if type(data) is kind and (
            base is data or base is data.base or numpy.may_share_memory(found, data)
        ):
            return hosted_view(x, found)
    for x in (*operands.args, *operands.kwargs.values()) if operands.kwargs else operands.args:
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


def _parts(found: object) -> Sequence[object]:
    return found if isinstance(found, tuple | list) else (found,)


def _share_account(account: Account, results: Iterable[object]) -> None:
    """Give the small results of a call on the device the account that kept the call there."""
    for x in results:
        if isinstance(x, Array) and x._gate.readable is None:
            storage = x._storage
            if storage.mirror is None and storage.node.layout.size <= policy.limit:
                storage.account = account

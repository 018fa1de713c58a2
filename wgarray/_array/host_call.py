"""One call of NumPy on the host: its arguments, its writes and its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy

from wgarray._array.core import Array, classes
from wgarray._array.hosted import (
    HOST_ARRAY,
    NUMBERS,
    PLACED_CLASSES,
    SCALAR_CLASSES,
    bind,
    hosted,
    hosted_view,
)
from wgarray._core.home import Home
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._dtypes import ALL, ON_DEVICE, is_inexact, is_integer
from wgarray._engine.late_errors import has_failed
from wgarray._interop.numpy import NO_VALUE
from wgarray._layouts import Shape
from wgarray._placement.conventions import NeedsDevice, require_castable
from wgarray._placement.loans import cut_loose, region_of
from wgarray._placement.mirror import Mirror
from wgarray._placement.rules import (
    MAX_SLACK,
    MIDDLING_SLACK,
    MIDDLING_USES,
    UPDATE_IN_USES,
    WAIT_IN_USES,
    HostRule,
    device_slack,
)
from wgarray._placement.work import broadcast_size, indexed, shape_of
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


class Operands:
    """The arguments of a call as NumPy is to get them, and the arrays among them.

    An array that has no up-to-date NumPy view must be bound, and the arguments gathered again.

    Attributes:
        arrays: wgarray's arrays and scalars.
        size: The elements of the largest argument, or of the arrays broadcast together.
        middling_uses: For middling work, how many such calls have led up to it, this one included.
        items: How many items the sequences among the arguments have.
        is_ready: Whether all the arrays have up-to-date views, and belong to one home.
        home: That home, or None if there are no arrays.
    """

    __slots__ = ("args", "arrays", "home", "is_ready", "items", "kwargs", "middling_uses", "size")

    def __init__(self, args: Arguments, kwargs: Keywords) -> None:
        """Gather the arguments, or raise NeedsDevice if NumPy must not be given one."""
        self.arrays: list[Array] = []
        self.home: Home | None = None
        self.is_ready = True
        self.size = self.items = self.middling_uses = 0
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
            elif kind in ATOMS or isinstance(x, int):  # as an IntEnum is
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
        count = len(self.arrays)
        if kind is not range and not ATOMS.issuperset(map(type, x)):
            inner: list[Shape] = []
            items = self._gather(x, inner, depth + 1)
            size += sum(map(math.prod, inner)) - len(inner)
            x = tuple(items) if isinstance(x, tuple) else items
        if depth or kind is list:
            shape = shape_of(x)  # nested lists broadcast by their shape, unless they are ragged
            is_regular = math.prod(shape) == size and len(self.arrays) == count
            shapes.append(shape if is_regular else (size,))
        if size > self.size:
            self.size = size
        return x


def run_on_host(
    rule: HostRule,
    function: Callable[..., Any],
    operands: Operands,
    home: Home,
    args: Arguments,
    kwargs: Keywords,
) -> Any:
    """Call NumPy, under the home's lock. Raise NeedsDevice only before anything is written."""
    if not rule.reads and not (args and type(args[0]) is classes["array"]):
        raise NeedsDevice  # a view is of a copy of host data, which the device code makes
    has_options = len(args) > rule.first_option or (kwargs and not rule.options.isdisjoint(kwargs))
    written = rule.written(args, kwargs) if has_options else ()
    is_stale = written or not operands.is_ready or not rule.reads  # these need the present views
    while is_stale:
        for x in operands.arrays:
            try:
                bind(x)
            except Exception:
                if has_failed(x._storage.node):  # the call may overwrite it, or must pass that on
                    raise NeedsDevice from None
                raise
        uses, operands = operands.middling_uses, Operands(args, kwargs)
        operands.middling_uses = uses
        is_stale = not operands.is_ready  # a fetch ages the other mirrors, which shuts their gates
        is_stale = is_stale or (bool(written) and _ends_loans(rule, operands, written))
    hosts, options = operands.args, operands.kwargs
    if rule.work is not None and (work := rule.estimate(rule.work, hosts, options)) > policy.limit:
        require_small(work, rule, home, operands)
    if has_options:
        if "device" in options:
            options["device"] = None
        _check_casts(rule, operands, written)
    try:
        if written:
            storages = [x._storage for x in written if isinstance(x, Array)]
            found = home.exclusively(
                storages, lambda: function(*_prepare_writes(rule, operands, written), **options)
            )
        else:
            found = function(*hosts, **options)
    except (TypeError, AttributeError):
        if written or rule.is_strict:
            raise
        raise NeedsDevice from None  # the device code takes a few arguments that NumPy refuses
    if rule.wraps_scalars or type(found) is HOST_ARRAY:
        found = adopt(found, operands, home, written)
    if operands.middling_uses:
        saved = WAIT_IN_USES if rule.waits and rule.waits(args) else 0
        if saved and rule.touched is indexed:
            _note_masked_use(args[0], is_write=bool(written))
        _count_middling_use([*operands.arrays, found], max(0, operands.middling_uses - saved))
    counters.host_operations += rule.reads
    return found


def _ends_loans(rule: HostRule, operands: Operands, written: Sequence[Any]) -> bool:
    """Cut loose the loans whose elements a call will write, and return whether there were any."""
    found = False
    for x in written:
        is_guarded = type(x) is classes["array"] and x._writeable and not x._gate.writable
        if is_guarded and (loan := getattr(x._storage, "loan", None)):
            part = _changed(rule, operands, x)
            view = region_of(part, loan.memory) if part.size else None
            found |= view is not None and cut_loose(x._storage, view)
    return found


def _changed(rule: HostRule, operands: Operands, x: Array) -> HostArray:
    """Return a view that spans the elements of an array that a call will write."""
    return x._host_view if rule.changed is None else rule.changed(*operands.args, **operands.kwargs)


def _check_casts(rule: HostRule, operands: Operands, written: Sequence[Any]) -> None:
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


def _prepare_writes(rule: HostRule, operands: Operands, written: Sequence[Any]) -> list[Any]:
    """Tell the mirrors what will change, and return arguments that the writes cannot overlap."""
    hosts, ours = operands.args, [x for x in written if isinstance(x, Array)]
    for x in written:
        is_ours = type(x) is classes["array"] and x._writeable
        if not is_ours and type(x) is not HOST_ARRAY:
            raise NeedsDevice  # whose code raises the error, or writes to a list
    if any(x._gate is not x._storage.mirror for x in ours):
        raise NeedsDevice  # a signal handler has just taken one from the host
    for x in ours:
        if isinstance(x._gate, Mirror) and not x._gate.writable:
            x._gate.before_write(x._storage, _changed(rule, operands, x))
    if rule.first_written:  # NumPy's functions with `out` allow for overlap
        if rule.is_strict and "where" in operands.kwargs:  # but a ufunc may spoil what is masked
            outputs = [x._host_view for x in ours]
            count = rule.first_written
            return [*(_apart(x, outputs) for x in hosts[:count]), *hosts[count:]]
        return hosts
    targets = hosts[:1]
    operands.kwargs.update({name: _apart(x, targets) for name, x in operands.kwargs.items()})
    return [*targets, *[_apart(x, targets) for x in hosts[1:]]]


def _apart(value: object, targets: Sequence[Any]) -> object:
    """Return an argument with a copy in place of each array that may overlap one of `targets`."""
    if type(value) is tuple:
        return tuple([_apart(x, targets) for x in value])
    if isinstance(value, numpy.ndarray):
        for target in targets:
            if numpy.may_share_memory(value, target):
                return numpy.array(value)
    return value


def adopt(found: Any, operands: Operands, home: Home, written: Sequence[Any]) -> Any:
    """Turn NumPy's result into wgarray's: an operand, a view of one, or a new array."""
    kind = type(found)
    if kind in SCALAR_CLASSES:
        return hosted(found, home)
    if kind is not HOST_ARRAY:
        if not isinstance(found, tuple | list):
            return found
        parts = [adopt(x, operands, home, written) for x in found]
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
    dtype = ON_DEVICE[found.dtype]  # an unpickled array has an equal one, which is slower to use
    if is_shared:
        return hosted(found.astype(dtype), home)
    result = hosted(found if found.dtype is dtype else found.astype(dtype), home)
    result._writeable = found.flags.writeable
    return result


def upload_price(x: Array) -> float:
    if x.size <= 1 and type(x._gate) is Home:
        return 0.0
    mirror = x._storage.mirror
    return 0.0 if mirror is None else mirror.upload_price(x._storage)


def require_small(work: float, rule: HostRule, home: Home, operands: Operands) -> None:
    """Raise NeedsDevice unless this much work is cheaper on the host.

    Somewhat more than the limit is, unless a large operand is on the device already: for calls and
    devices that gain little, and for middling work until it has been repeated often.
    """
    limit, arrays = policy.limit, operands.arrays
    if work <= limit:
        return
    is_middling = work <= limit * MIDDLING_SLACK
    if work > limit * MAX_SLACK:
        raise NeedsDevice
    if any(x.size > limit and type(x._storage) is Storage for x in arrays):
        raise NeedsDevice
    if work <= limit * rule.slack:
        return
    if is_middling:
        uses = [
            max(gate.middling_uses, UPDATE_IN_USES * gate.masked_updates)
            for x in arrays
            if isinstance(gate := x._gate, Mirror)
        ]
        if max(uses, default=0) < MIDDLING_USES:
            operands.middling_uses = max(uses, default=0) + 1
            return
    if work > limit * rule.slack * device_slack(home.device, [x.dtype for x in arrays]):
        raise NeedsDevice


def _note_masked_use(x: Array, is_write: bool) -> None:
    """Count the updates such as `x[mask] += 1`, for which the device would not have waited."""
    if (mirror := x._storage.mirror) is not None:
        mirror.masked_updates += is_write and mirror.is_selected
        mirror.is_selected = not is_write


def _count_middling_use(arrays: Iterable[object], uses: int) -> None:
    """Give the operands and results of middling work on the host their count of such calls."""
    for x in arrays:
        if isinstance(x, Array) and x.size > policy.limit // 2 and (mirror := x._storage.mirror):
            mirror.middling_uses = uses

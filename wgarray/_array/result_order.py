"""The order in memory of the results of NumPy's functions, which their device code leaves to this.

Device code makes C order. Where NumPy's result has another, a function that treats all axes alike
runs on operands whose axes are arranged in that order, which costs nothing. Any other result is
copied, and the copy of one that is computed element by element joins the kernel that computes it.
A function that is made of others often needs no rule.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import _layouts, _orders
from wgarray._array import core
from wgarray._array.core import Array
from wgarray._array.hosted import HOST_ARRAY, hosted
from wgarray._core.facts import facts_of
from wgarray._core.trace import is_traced
from wgarray._dtypes import BOOL, FLOAT16, is_complex, is_inexact, is_integer
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._orders import AxisOrder, is_plain, of_elementwise
from wgarray._placement.rules import HostRule
from wgarray._placement.work import is_mask, shape_of, size_of
from wgarray._primitives import views

Function = Callable[..., Any]
Order = Sequence[int] | None  # unlike an `AxisOrder`, this may spell out C order

MAX_CONTRACTED_AXES = 20  # of `einsum`'s operands, whose stand-ins may take 2 ** this many steps

_SEQUENCES = (list, tuple)
_COMPANIONS = ("where", "mean", "discont", "period")  # these broadcast against the first argument


def _is_array(x: object) -> bool:
    return isinstance(x, Array) or type(x) is HOST_ARRAY


def _layout(x: Any) -> Layout:
    """Return the layout of an argument, in which anything but an array has C order."""
    if isinstance(x, Array):
        return x._layout
    if isinstance(x, HOST_ARRAY):
        return _orders.layout_of_host(x)
    return _layouts.dense(shape_of(x), BOOL)


@functools.cache
def _parameters(function: Function) -> tuple[list[str], dict[str, object]]:
    """Return the names of a function's positional parameters, and the defaults of all."""
    parameters = inspect.signature(function).parameters.values()
    positional = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return positional, {x.name: None if x.default is x.empty else x.default for x in parameters}


class _BoundCall:
    """The arguments of a call.

    Attributes:
        args: The positional arguments.
        given: The arguments and the defaults, by name.
        operands: Those of them that may be positional, in order.
    """

    def __init__(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._function, self.args, self._kwargs = function, args, kwargs
        self._positional, defaults = _parameters(function)
        self.given: dict[str, Any] = {**defaults, **dict(zip(self._positional, args)), **kwargs}
        self.operands = [self.given[name] for name in self._positional]

    @property
    def layout(self) -> Layout:
        """The layout of the first operand."""
        return _layout(self.operands[0])

    def axes(self, name: str = "axis") -> list[int]:
        """Return the axes that an argument names, counted from the front. None names them all."""
        axis, every = self.given[name], range(len(self.layout.shape))
        named = every if axis is None else axis if shape_of(axis) else [axis]
        return [every[operator.index(x)] for x in named]

    def run(self, first: object, changes: Mapping[str, object]) -> Any:
        """Call the function with another first operand, and some other arguments changed."""
        changed = {self._positional[0]: first, **changes}
        args = [changed.pop(name, x) for name, x in zip(self._positional, self.args)]
        return self._function(*args, *self.args[len(args) :], **{**self._kwargs, **changed})


class _Ordering(NamedTuple):
    """How the results of a function lie in memory.

    Attributes:
        order: Gives the order of one result of a call, from the layout in which it was made.
        arrangement: Gives the order in which to arrange the operands, before the call.
        is_plain: Says whether a result that is made in C order is right, if all the operands have
            such layouts. None means that the other arguments matter too.
        takes_sequence: Whether the operands are the items of the first argument.
    """

    order: Callable[[_BoundCall, Layout], Order]
    arrangement: Callable[[_BoundCall], AxisOrder] | None = None
    is_plain: Callable[[Layout], bool] | None = is_plain
    takes_sequence: bool = False


# Orders of the first operand's axes.


def _iterated(call: _BoundCall) -> AxisOrder:
    """Return the order in which a ufunc goes through the operand, and any mask or weights."""
    layout = call.layout
    other = _layout(call.given.get("where", call.given.get("weights")))
    return of_elementwise(layout, *[other] * bool(_layouts.broadcast(other, layout.shape)))


def _copied(call: _BoundCall) -> AxisOrder:
    return _orders.like(call.layout, "K")


def _copied_first(call: _BoundCall) -> AxisOrder:
    """Return the order of a function that starts with a copy, and may then apply a mask."""
    return _iterated(call) if _is_array(call.given.get("where")) else _copied(call)


def _merged(order: Callable[[_BoundCall], AxisOrder]) -> Callable[[_BoundCall], AxisOrder]:
    """Make the order of a function that goes to C order to merge several axes into one."""
    return lambda call: order(call) if len(call.axes()) == 1 else None


def _joined(call: _BoundCall) -> AxisOrder:
    parts, axis = call.operands[0], operator.index(call.given["axis"])
    layouts = dict.fromkeys(map(_layout, [parts[0]] if _is_array(parts) else parts))
    others = {(x.shape[:axis], x.shape[axis:][1:]) for x in layouts}
    return _orders.of_joined(*layouts) if len(others) == 1 else None


def _deleted(call: _BoundCall) -> AxisOrder:
    """Return the order of what `delete` leaves, which is picked if several places are listed."""
    layout, places, axis = call.layout, call.given["obj"], call.axes()[0]
    if isinstance(places, slice) or (size_of(places) == 1 and not is_mask(places)):
        return _orders.like(layout, "A")
    return _orders.along(layout, axis)


def _before_reducing(call: _BoundCall) -> AxisOrder:
    """Return the arrangement for a reduction, which needs none if what it leaves is in C order."""
    axes, reduced = _iterated(call), call.axes()
    left = [1 if axis in reduced else size for axis, size in enumerate(call.layout.shape)]
    return axes and _orders.unless_c(axes, tuple(left))


# Orders of a result's axes.


def _left(call: _BoundCall, axes: AxisOrder, made: Layout) -> AxisOrder:
    """Return an order of the operand's axes for a result, which may lack those that are named."""
    if axes is None or len(axes) == len(made.shape):
        return axes
    reduced = call.axes()
    kept = [axis for axis in axes if axis not in reduced]
    return tuple(map(sorted(kept).index, kept))


def _led_by(axis: int, rest: Order, made: Layout) -> Order:
    """Return the order in which one axis has the longest steps, and the others have an order."""
    count = len(made.shape)
    axis = range(count)[operator.index(axis)]
    return [axis, *(n + (n >= axis) for n in rest or range(count - 1))]


def _as_made(call: _BoundCall, made: Layout) -> Order:
    return _orders.like(made, "K")


def _blank_like(call: _BoundCall, made: Layout) -> Order:
    return _orders.like(call.layout, "K", made.shape)


def _fortran_if_so(call: _BoundCall, made: Layout) -> Order:
    return _orders.like(call.layout, "A", made.shape)


def _broadcast(count: int) -> Callable[[_BoundCall, Layout], Order]:
    """Make the order of a ufunc of the first few operands."""
    return lambda call, _: of_elementwise(*map(_layout, call.operands[:count]))


def _is_complex(call: _BoundCall) -> bool:
    return _is_array(call.operands[0]) and is_complex(call.operands[0].dtype)


def _rounded(call: _BoundCall, made: Layout) -> Order:
    decimals, dtype = operator.index(call.given["decimals"]), made.dtype
    if is_complex(dtype) or (is_integer(dtype) and decimals >= 0):
        return _copied(call)
    return _fortran_if_so(call, made) if decimals else _iterated(call)


def _triangle(call: _BoundCall, made: Layout) -> Order:
    return of_elementwise(call.layout, _layouts.dense(made.shape[-2:], BOOL))


def _tiled(call: _BoundCall, made: Layout) -> Order:
    padded = _orders.arrange(call.layout, tuple(range(len(made.shape))))
    return _orders.like(padded, "K") if padded.shape == made.shape else None


def _sliced(call: _BoundCall, made: Layout) -> Order:
    """Return the order of `reduceat`, which takes no account of the steps along its axis."""
    layout, (axis,) = call.layout, call.axes()
    strides = (*layout.strides[:axis], 0, *layout.strides[axis + 1 :])
    return of_elementwise(_layouts.strided(made.shape, strides, BOOL))


def _spaced(call: _BoundCall, made: Layout) -> Order:
    ends = of_elementwise(*map(_layout, call.operands[:2]))
    return _led_by(call.given["axis"], ends, made)


def _distinct(call: _BoundCall, made: Layout) -> Order:
    axis = call.given["axis"]
    return None if axis is None else _led_by(axis, None, made)


def _scaled(call: _BoundCall, made: Layout) -> Order:
    """Return the order of a `dot` with a scalar, which is C order wherever BLAS computes it."""
    is_blas = len(made.shape) == 2 and is_inexact(made.dtype) and made.dtype != FLOAT16
    return None if is_blas else _as_made(call, made)


def _stack(layout: Layout, own: Iterable[int]) -> Layout:
    """Return a layout without the axes of each of its matrices or vectors."""
    count = len(layout.shape)
    dropped = {operator.index(axis) % (count or 1) for axis in own}
    return _layouts.permute(layout, tuple(n for n in range(count) if n not in dropped))


def _stacked(*ranks: int) -> _Ordering:
    """Make the rule for stacks of matrices or vectors, whose own axes get the shortest steps."""

    def order(call: _BoundCall, made: Layout) -> Order:
        given, count = call.given, len(made.shape)
        if isinstance(letter := given.get("order"), str) and letter.upper() != "K":
            return _as_made(call, made)
        named = given.get("axes") or [range(-rank, 0) for rank in ranks]
        if hasattr(given.get("axis"), "__index__"):
            named = [given["axis"]] * (len(ranks) + 1)
        owns: list[Any] = [x if shape_of(x) else [x] for x in named]
        stacks = [_stack(_layout(x), own) for x, own, _ in zip(call.operands, owns, ranks)]
        depth = max(len(x.shape) for x in stacks)
        is_named = len(owns) > len(ranks) and depth < count
        inner = [operator.index(n) % count for n in owns[-1]] if is_named else range(depth, count)
        outer = [n for n in range(count) if n not in inner]
        return [*(outer[n] for n in of_elementwise(*stacks) or range(depth)), *inner]

    @functools.lru_cache(CACHE_SIZE)
    def has_plain_stack(layout: Layout) -> bool:
        return is_plain(_stack(layout, (-2, -1)))

    return _Ordering(order, is_plain=has_plain_stack if min(ranks) == 2 else None)


def _contracted(call: _BoundCall, made: Layout) -> Order:
    """Return the order of `einsum`, which is C order if it is optimised, long or plain."""
    arrays, letter = [_layout(x) for x in call.args if _is_array(x)], call.given["order"]
    if (letter := (letter or "K").upper()) != "K":
        are_fortran = all(_layouts.is_contiguous(x.shape[::-1], x.strides[::-1]) for x in arrays)
        is_fortran = letter == "F" or (letter == "A" and are_fortran)
        return _orders.fortran(made.shape) if is_fortran else None
    is_long = sum(len(shape_of(x)) for x in call.args) > MAX_CONTRACTED_AXES
    if call.given["optimize"] is not False or is_long or all(map(is_plain, arrays)):
        return None
    if isinstance(call.args[0], str | bytes):
        return _contracted_by_numpy(call.args[0], *map(_layout, call.args[1:]))
    lists = {*range(1, len(call.args), 2), len(call.args) - 1}  # these have the subscripts
    return _contracted_by_numpy(
        *[tuple(x) if n in lists else _layout(x) for n, x in enumerate(call.args)]
    )


@functools.lru_cache(CACHE_SIZE)
def _contracted_by_numpy(*arguments: Any) -> Order:
    """Return the order of `einsum` for subscripts and layouts, by calling it on small stand-ins."""
    found = numpy.einsum(*[_orders.stand_in(x) if type(x) is Layout else x for x in arguments])
    return _orders.by_strides(found.shape, found.strides)


def _along(
    order: Callable[[_BoundCall], AxisOrder],
    arrangement: Callable[[_BoundCall], AxisOrder] | None = None,
    **options: Any,
) -> _Ordering:
    """Make the rule of a function that works along axes, and keeps an order of its operand."""
    return _Ordering(lambda call, made: _left(call, order(call), made), arrangement, **options)


def _table(rows: Mapping[str, _Ordering]) -> dict[str, _Ordering]:
    return {name: rule for names, rule in rows.items() for name in names.split()}


def _any_layout(layout: Layout) -> bool:
    return True


def _is_plain_to_reduce(layout: Layout) -> bool:
    """Return whether reducing any of a layout's axes leaves C order."""
    return len(layout.shape) < 3 or is_plain(layout)


_C_ORDER = _Ordering(lambda call, made: None, is_plain=_any_layout)

# These rules give NumPy's order, and so are needed only on the device.
_EXACT = _table({
    "sum prod max min any all mean var std ufunc.reduce":
        _along(_iterated, _before_reducing, is_plain=_is_plain_to_reduce),
    "cumsum cumprod ufunc.accumulate": _along(_iterated, _iterated),
    "ufunc.reduceat": _Ordering(_sliced),
    "sort partition unwrap gradient": _along(_copied, _copied),
    "fft.fft fft.ifft fft.rfft fft.irfft fft.ihfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2"
    " fft.fftn fft.ifftn fft.rfftn fft.irfftn": _Ordering(_blank_like, _copied),
    "concatenate": _along(_joined, _joined, takes_sequence=True),
    "block": _Ordering(lambda call, x: None if _is_array(call.operands[0]) else _as_made(call, x)),
    "delete": _along(_deleted, _deleted, is_plain=None),
    "insert packbits unpackbits": _Ordering(_fortran_if_so),
    "roll": _Ordering(lambda call, _: None if call.given["axis"] is None else _copied(call)),
    "piecewise": _Ordering(_blank_like),
    "tile": _Ordering(_tiled),
    "where": _Ordering(_broadcast(3)),
    "unravel_index": _Ordering(_broadcast(1)),
    "ravel_multi_index": _Ordering(
        lambda call, _: of_elementwise(*map(_layout, call.operands[0])), takes_sequence=True
    ),
    "tril triu": _Ordering(_triangle),
    "round": _Ordering(_rounded),
    "iscomplex": _Ordering(lambda call, _: _iterated(call) if _is_complex(call) else None),
    "isreal": _Ordering(
        lambda call, x: _iterated(call) if _is_complex(call) else _fortran_if_so(call, x)
    ),
    "unique": _Ordering(_distinct, is_plain=None),
    "take compress repeat diagflat": _C_ORDER,
    "dot inner": _Ordering(_scaled, is_plain=_any_layout),
    "matmul linalg.solve": _stacked(2, 2),
    "matvec": _stacked(2, 1),
    "vecmat": _stacked(1, 2),
    "vecdot": _stacked(1, 1),
    "linalg.inv linalg.det linalg.slogdet linalg.cholesky linalg.eigh linalg.eigvalsh"
    " linalg.svdvals": _stacked(2),
    "linalg.matrix_power": _Ordering(
        lambda call, made: _as_made(call, made) if call.given["n"] else _copied(call)
    ),
})  # fmt: skip

# NumPy's order for these is at times an accident of its steps, so their rules bind the host too.
_SETTLED = _table({
    "count_nonzero nansum nanprod nancumsum nancumprod nanmean nanvar nanstd":
        _along(_copied_first),
    "average": _along(_iterated),
    "cumulative_sum cumulative_prod fft.hfft": _along(_iterated, _iterated),
    "median": _along(_merged(_copied)),
    "nanmedian linalg.vector_norm": _along(_merged(_iterated)),
    "i0": _Ordering(_broadcast(1)),
    "isclose lib.scimath.power": _Ordering(_broadcast(2)),
    "imag": _Ordering(_fortran_if_so),
    "linspace logspace geomspace": _Ordering(_spaced, is_plain=None),
    "linalg.qr linalg.svd": _stacked(2),
    "einsum": _Ordering(_contracted, is_plain=None),
    "cross linalg.cross quantile percentile nanquantile nanpercentile": _C_ORDER,
})  # fmt: skip


# Giving results their order.


def _arranged(x: Any, axes: Shape) -> Any:
    """Return an argument with its axes arranged. Raise TypeError if it is no array that fits."""
    if not shape_of(x):
        return x
    if not _is_array(x) or x.ndim > len(axes):
        raise TypeError
    if isinstance(x, Array):
        return core.wrap(views.arrange(x, axes))
    return x[(None,) * (len(axes) - x.ndim)].transpose(axes)


def _arranged_call(
    rule: _Ordering, call: _BoundCall, axes: Shape
) -> tuple[object, dict[str, object]]:
    """Return the first operand of a call that works in an order, and the arguments that change."""
    given, first = call.given, call.operands[0]
    changes = {name: _arranged(given[name], axes) for name in _COMPANIONS if name in given}
    name = "axes" if "axes" in given else "axis"
    axis = given[name]
    # With no axes named, `gradient` and `fftn` take each in turn, and the others flatten.
    is_each = axis is None and ("edge_order" in given or given.get("s", ()) is None)
    places = tuple(map(axes.index, range(len(axes))))
    if type(axis) in (tuple, list) and all(type(n) is int for n in axis):
        changes[name] = type(axis)([places[n] for n in axis])
    elif is_each or type(axis) is int:
        changes[name] = places if is_each else places[axis]
    else:
        raise TypeError
    if rule.takes_sequence:
        return [_arranged(x, axes) for x in first], changes
    return _arranged(first, axes), changes


def _each(change: Callable[[Any], object], found: Any) -> Any:
    """Apply a function to each result that has several axes."""
    if isinstance(found, tuple):
        parts = [_each(change, x) for x in found]
        return found._make(parts) if hasattr(found, "_make") else tuple(parts)
    return change(found) if _is_array(found) and found.ndim > 1 else found


def _run_arranged(rule: _Ordering, call: _BoundCall) -> Any:
    """Make a call on arranged operands, or return None if it needs none or can have none."""
    try:
        axes = rule.arrangement(call) if rule.arrangement else None
        if axes is None or list(axes) == sorted(axes) or call.given.get("out") is not None:
            return None
        first, changes = _arranged_call(rule, call, axes)
    except (TypeError, ValueError, LookupError):  # the function knows what to make of bad arguments
        return None
    found = call.run(first, changes)
    return _each(lambda x: core.wrap(views.restore(x, _left(call, axes, x._layout))), found)


def _is_given(x: Any, call: _BoundCall) -> bool:
    """Return whether a result is one of the arguments, or a view of one."""
    arrays = [y for y in (*call.args, *call.given.values()) if type(y) is type(x)]
    if isinstance(x, Array):
        return any(x._storage is y._storage for y in arrays)
    return any(numpy.may_share_memory(x, y) for y in arrays)


def _in_order(rule: _Ordering, call: _BoundCall, x: Any) -> Any:
    """Return a result if it lies as a rule says, and otherwise a copy that does."""
    made = _layout(x)
    order = rule.order(call, made) if made.size else None
    axes = _orders.unless_c(order, made.shape) if order and len(order) == x.ndim else None
    if (made if axes is None else _orders.arrange(made, axes)).contiguous or _is_given(x, call):
        return x
    if not isinstance(x, Array):
        found = _orders.host_copy(x, axes)
        found.flags.writeable = x.flags.writeable
        return found
    home, data = x._gate.readable, x._host_view
    if home is not None and data is not None:  # the device code was made of calls that are placed
        copy = hosted(_orders.host_copy(data, axes), home)
    else:
        copy = core.wrap(views.copy_in_order(x, axes))
        if not is_traced(x) and x.dtype == x._storage.node.layout.dtype:
            copy._storage.node.facts = facts_of(x._storage.node)
    copy._writeable = x._writeable
    return copy


def _are_plain(arguments: Iterable[Any], test: Callable[[Layout], bool], is_nested: bool) -> bool:
    """Return whether the layouts of all the arrays among some arguments pass a test."""
    for x in arguments:
        if isinstance(x, Array):
            if not (x._layout.contiguous or test(x._layout)):
                return False
        elif isinstance(x, HOST_ARRAY):
            if not (x.flags.c_contiguous or test(_layout(x))):
                return False
        elif isinstance(x, _SEQUENCES):
            is_empty = not x  # as the axes of a reduction are, if it leaves them all
            if is_empty or (is_nested and not _are_plain(x, test, False)):
                return False
    return True


def _is_in_c_order(found: Any) -> bool:
    if isinstance(found, Array):
        return found._layout.contiguous
    if isinstance(found, tuple):
        return all(map(_is_in_c_order, found))
    return type(found) is not HOST_ARRAY or found.flags.c_contiguous


def _following(rule: _Ordering, function: Function, ours: Function) -> Function:
    """Wrap a function so that its results follow a rule. `ours` names its parameters."""
    test, nests = rule.is_plain, rule.takes_sequence
    arranges = function is ours and rule.arrangement is not None

    def ordered(*args: object, **kwargs: object) -> object:
        is_usual = (
            test is not None
            and _are_plain(args, test, nests)
            and (not kwargs or ("axes" not in kwargs and _are_plain(kwargs.values(), test, nests)))
        )
        call = _BoundCall(ours, args, kwargs) if arranges and not is_usual else None
        if call is None or (found := _run_arranged(rule, call)) is None:
            found = function(*args, **kwargs)
        if (is_usual and _is_in_c_order(found)) or getattr(found, "ndim", 2) < 2:
            return found
        call = call or _BoundCall(ours, args, kwargs)
        if (out := call.given.get("out")) is not None and out is not ...:
            return found
        return _each(functools.partial(_in_order, rule, call), found)

    return ordered


def device_code_in_order(name: str, function: Function) -> Function:
    """Return the device code of a function, made to give its results their order."""
    rule = _EXACT.get(name) or _SETTLED.get(name)
    return function if rule is None else _following(rule, function, function)


def host_rule_in_order(name: str, function: Function, host: HostRule | None) -> HostRule | None:
    """Return the host rule of a function, made to give the orders that its device code does."""
    if host is None or name not in _SETTLED:
        return host
    return dataclasses.replace(host, function=_following(_SETTLED[name], host.function, function))

"""Universal functions, which resolve dtypes as NumPy does and then apply a scalar function."""

from __future__ import annotations

import functools
import struct
import typing
from collections.abc import Callable, Sequence
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy

from wgarray import _layouts, _orders
from wgarray._array import core
from wgarray._array.convert import (
    PLAIN_ARRAYS,
    HostOnly,
    as_dtype,
    convert,
    device_dtype,
    stream_among,
    to_device,
    to_mask,
)
from wgarray._array.core import Array, make, new_object, require_writeable
from wgarray._array.device_choice import beside_its_arrays
from wgarray._array.dispatch import HOST_SCALARS, registry
from wgarray._array.errstate import Lenient, check_ufunc, checked_call, strict_kinds
from wgarray._array.fallback import defer, on_host
from wgarray._array.hosted import NUMBERS, PLACED_CLASSES, as_parameter, host_result
from wgarray._array.lending import copy_out
from wgarray._array.masks.deferred import is_deferred
from wgarray._array.masks.elementwise import apply_ufunc
from wgarray._array.neighbours import foreign_among
from wgarray._array.placement import charge, is_rented, place
from wgarray._array.quick_calls import quick_call
from wgarray._array.result_order import device_code_in_order
from wgarray._core.home import CLOSED, other_homes
from wgarray._core.policy import policy
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing, device_only_scopes
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, ON_DEVICE, UINT64, DType, is_complex, is_integer, kind_of
from wgarray._engine.apply import append
from wgarray._errors import warn
from wgarray._interop.numpy import errstate_token
from wgarray._layouts import CACHE_SIZE, Layout
from wgarray._locks import cached_property
from wgarray._lru import LruCache
from wgarray._orders import AxisOrder
from wgarray._placement.conventions import NeedsDevice
from wgarray._placement.rules import HostRule, ufunc_rule
from wgarray._placement.work import broadcast_size
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MAP, MathValue, Signature, cast, evaluate, fill
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._types import ArrayLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

# A rule computes one result of a ufunc once its dtypes are resolved. The usual one is `evaluate`.
Rule = Callable[[ScalarFunction, Sequence[Any], tuple[DType, ...], DType], Value]
# A shortcut holds an op, the function that packs its offsets and scalars, and its result's class
# and layout.
_Shortcut = tuple[Op, Callable[..., bytes], type[Array], Layout]

_WEAK = (int, float, complex)  # Python scalars, which take the dtype of what they meet
# The `struct` format that packs a scalar of each dtype into whole 32-bit words.
_FORMATS = {
    "b1": "?3x", "i1": "b3x", "u1": "B3x", "i2": "h2x", "u2": "H2x", "i4": "i", "u4": "I",
    "i8": "q", "u8": "Q", "f2": "e2x", "f4": "f", "f8": "d", "c8": "ff", "c16": "dd",
}  # fmt: skip
_PACKED_KINDS: dict[type, str] = {
    bool: "biuf", int: "iufc", float: "fc", complex: "c", numpy.float64: "fc",
}  # fmt: skip


class ufunc:
    """An elementwise function with NumPy's broadcasting, promotion and keywords.

    A ufunc with two results, such as `frexp`, returns a tuple. Calls are annotated `ndarray`
    regardless, which type checkers unpack into arrays as they would the tuple. Attributes that are
    not defined here, such as `identity` and `types`, are those of NumPy's ufunc.

    Attributes:
        nin: The number of operands.
        nout: The number of results.
    """

    def __init__(self, original: Any, *operations: ScalarFunction, rule: Rule = evaluate) -> None:
        """Register a ufunc in place of NumPy's `original`, with an operation for each result."""
        self._original = original
        self._operations = operations
        self._rule = rule
        # A shortcut's key has the layout of each array operand, and the type of each host scalar.
        self._shortcuts: LruCache[tuple[object, ...], _Shortcut] = LruCache(CACHE_SIZE)
        # `_binary` unpacks what this returns without a test, and takes None's TypeError as a miss.
        self._shortcut: Callable[[tuple[object, ...]], Any] = self._shortcuts.get
        # This maps the `_kinds` of operands to the dtypes to work in, and the dtype of the result.
        self._loops: dict[tuple[object, ...], tuple[tuple[DType, ...], DType]] = {}
        self.__name__: str = original.__name__
        self.__doc__ = f"`numpy.{self.__name__}` on the device."
        self.nin: int = original.nin
        self.nout: int = original.nout
        registry[original] = self

    @cached_property
    def _host_rule(self) -> HostRule:
        return ufunc_rule(self._original, "__call__")

    def __repr__(self) -> str:
        return f"<ufunc '{self.__name__}'>"

    def __eq__(self, other: object) -> bool:
        """Return whether `other` is this ufunc or NumPy's, which `__array_ufunc__` is given."""
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> str:
        return self.__name__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__signature__":
            raise AttributeError(name)
        return getattr(self._original, name)  # identity, types, resolve_dtypes and so on

    def __call__(self, *args: ArrayLike | None, **kwargs: object) -> ndarray:
        if kwargs or len(args) != self.nin:
            if not self.nin <= len(args) <= self.nin + self.nout or _are_numbers(args, kwargs):
                return self._call(args, kwargs)
            return quick_call(self._host_rule, self._call_with, args, kwargs)
        if len(args) == 1:
            if type(args[0]) in NUMBERS:
                return self._original(args[0])
            return self._place_unary(self._host_rule, args[0])
        return self._place_binary(*args)

    def _place_unary(self, rule: HostRule, x: Any) -> ndarray:
        """Apply the ufunc to one operand, by the rule's function if that is cheaper."""
        kind = type(x)
        if kind in PLACED_CLASSES:
            home, data = x._gate.readable, x._host_view
            if home is None:
                if x._gate.is_deferred and (found := apply_ufunc(self, x)) is not None:
                    return found
                if x._layout.size > policy.limit and type(x._storage) is Storage:
                    return self._unary(x)
                if self.nout == 1 and is_rented(x):
                    found = self._unary(x)
                    charge(x, None, found, x.size)
                    return found
            elif data.size <= policy.limit and not device_only_scopes and self.nout == 1:
                try:
                    with home.lock:
                        home.is_busy = True
                        return host_result(rule.function(data), home)
                except NeedsDevice:
                    return self._unary(x)
        elif isinstance(x, HOST_SCALARS):
            return self._original(x)
        return place(rule, self._unary, (x,), {})

    def _place_binary(self, x: Any, y: Any) -> ndarray:
        """Apply the ufunc to two operands, on the host if that is cheaper."""
        first, second = (y, x) if type(x) in NUMBERS else (x, y)
        if type(first) in PLACED_CLASSES:
            home, a = first._gate.readable, first._host_view
            if home is None:
                is_selected = first._gate.is_deferred or (
                    type(second) in PLACED_CLASSES and second._gate.is_deferred
                )
                if is_selected and (found := apply_ufunc(self, x, y)) is not None:
                    return found
                if first._layout.size > policy.limit and type(first._storage) is Storage:
                    return self._binary(x, y)
                if self.nout == 1 and isinstance(second, Array | float | int) and is_rented(first):
                    found = self._binary(x, y)
                    charge(first, second, found, found.size)
                    return found
            elif not device_only_scopes and self.nout == 1:
                size = policy.limit + 1
                if type(second) in NUMBERS:
                    b, size = second, a.size
                elif type(second) in PLACED_CLASSES and second._gate.readable is home:
                    b = second._host_view
                    size = a.size * b.size
                    if size > policy.limit:
                        size = broadcast_size(a.shape, b.shape)
                if size <= policy.limit:
                    with home.lock:
                        home.is_busy = True
                        found = self._original(a, b) if first is x else self._original(b, a)
                    return host_result(found, home)
        elif _are_numbers((x, y), {}):
            return self._original(x, y)
        if is_deferred(y) and (found := apply_ufunc(self, x, y)) is not None:
            return found
        return quick_call(self._host_rule, self._binary, (x, y), {})

    def _call_with(self, /, *args: object, **kwargs: object) -> ndarray:
        """Apply the ufunc with options. If the only one is a plain `out`, try the shortcut."""
        operands, options = args[: self.nin], (*args[self.nin :], *kwargs)
        out = typing.cast("ndarray", kwargs.get("out") if kwargs else args[-1])
        if (
            len(options) == self.nout == 1
            and type(out) is core.classes["array"]
            and type(operands[0]) is type(out)
            and isinstance(operands[-1], Array | float | int)
            and out._writeable
            and not other_homes
            and errstate_token() is Lenient.token
        ):
            try:
                value = self._unary(*operands) if self.nin == 1 else self._binary(*operands)
            except (TypeError, ValueError):  # the full call raises too, and perhaps another error
                value = None
            if isinstance(value, Array) and (value.shape, value.dtype) == (out.shape, out.dtype):
                assign(out, value)
                return out
        return self._call(args, kwargs)

    def _unary(self, x: object) -> ndarray:
        """Apply the ufunc to one operand, by a shortcut if there is one, and else by `_call`."""
        if isinstance(x, Array) and x._storage.marks is None and errstate_token() is Lenient.token:
            shortcut = self._shortcut((x._layout,))
            if shortcut is not None and not (device_only_scopes and capturing()):
                op, pack, kind, layout = shortcut
                storage, args = x._storage, pack(x._offset)
                return make(kind, append(op, (storage,), args, storage.node.stream), layout)
        return self._call((x,), {})

    def _binary(self, x: Any, y: Any) -> ndarray:
        """Apply the ufunc to two operands, by a shortcut if there is one, and else by `_call`.

        This is the hottest path to the device. A scalar on the host becomes a parameter.
        """
        is_left, is_right = isinstance(x, Array), isinstance(y, Array)
        if is_left and is_right and (x._host_view is not None or y._host_view is not None):
            if (number := as_parameter(y)) is not y:
                y, is_right = number, False
            elif (number := as_parameter(x)) is not x:
                x, is_left = number, False
        try:
            if not is_left:
                op, pack, kind, layout = self._shortcut((type(x), y._layout))
                storage, args = y._storage, pack(y._offset, x)
                sources: tuple[Storage, ...] = (storage,)
            elif not is_right:
                op, pack, kind, layout = self._shortcut((x._layout, type(y)))
                storage, args = x._storage, pack(x._offset, y)
                sources = (storage,)
            else:
                op, pack, kind, layout = self._shortcut((x._layout, y._layout))
                storage, other, args = x._storage, y._storage, pack(x._offset, y._offset)
                sources = (storage, other)
                if other.marks is not None or (
                    other_homes and storage.node.stream is not other.node.stream
                ):
                    raise KeyError
        except (KeyError, TypeError, AttributeError, struct.error, OverflowError):
            pass
        else:
            is_free = storage.marks is None and not (device_only_scopes and capturing())
            if is_free and errstate_token() is Lenient.token:
                result = new_object(kind)  # this is `make`, whose call would add a tenth
                result._storage = append(op, sources, args, storage.node.stream)
                result._layout = layout
                result._offset = 0
                result._gate = CLOSED
                result._host_view = result._base = None
                result._writeable = True
                return result
        return self._call((x, y), {})

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Apply the ufunc to any arguments, on the device if possible and else on the host."""
        loop = None if kwargs else self._loops.get(_kinds(args))
        if loop is not None and errstate_token() is Lenient.token:
            value = self._evaluate(self._operations[0], args, *loop, _order_of(args))
            if value.size:
                self._remember(args, *loop)
            return core.result(value)
        if not self.nin <= len(args) <= self.nin + self.nout:
            raise TypeError(
                f"{self.__name__}() takes from {self.nin} to {self.nin + self.nout} positional "
                f"arguments but {len(args)} were given"
            )
        if len(args) > self.nin:
            if "out" in kwargs:
                raise TypeError("cannot specify 'out' as both a positional and keyword argument")
            out = (*args[self.nin :], *[None] * (self.nin + self.nout - len(args)))
            args, kwargs = args[: self.nin], {**kwargs, "out": out}
        if _are_numbers(args, kwargs):
            return self._original(*args, **kwargs)
        if foreign := foreign_among((*args, *kwargs.values())):
            return self._defer(args, kwargs, foreign)
        if kwargs.get("where", True) is not True and "out" not in kwargs:
            warn("'where' used without 'out' leaves the other elements unspecified", UserWarning)
            kwargs = {**kwargs, "out": (None,) * self.nout}  # so NumPy does not warn as well
        try:
            return self._on_device(args, **kwargs)
        except HostOnly:
            pass
        return on_host(self._original, args, kwargs)

    def _defer(self, args: Sequence[object], kwargs: dict[str, Any], foreign: list[object]) -> Any:
        return defer(self._original, args, kwargs, foreign, "__array_ufunc__")

    def _on_device(
        self,
        args: Sequence[Any],
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: Any = "same_kind",
        order: Any = "K",
        subok: bool = True,
        **others: Any,
    ) -> Any:
        """Apply the ufunc on the device, or raise HostOnly before anything is written."""
        as_arrays = out is ...
        if self.nout > 1 and not (out is None or as_arrays or isinstance(out, tuple)):
            raise TypeError("'out' must be a tuple of arrays")
        outs = out if isinstance(out, tuple) else (None if as_arrays else out,) * self.nout
        if others.get("signature", "") is None:
            raise TypeError("the signature object to ufunc must be a string or a tuple.")
        signature = others.pop("signature", None)
        if not isinstance(subok, bool):
            raise TypeError("'subok' must be a boolean")
        is_order = order is None or (isinstance(order, str) and order in ("K", "C", "A", "F"))
        if others or not is_order or len(outs) != self.nout:
            raise HostOnly
        if not all(x is None or isinstance(x, Array) or type(x) in PLAIN_ARRAYS for x in outs):
            raise HostOnly
        for x in outs:
            if isinstance(x, Array):
                require_writeable(x, "output array")
        for x in args:  # a call that only NumPy can do must open no device
            if isinstance(x, numpy.ndarray | numpy.generic):
                device_dtype(x.dtype)
        stream = stream_among((*args, *outs))
        operands = [x if is_host_scalar(x) else to_device(x, None, stream) for x in args]
        given = [_promotion_type(x) for x in operands]
        if all(kind is int for kind in given):  # NumPy would compare them as objects
            given = [INT64] * len(given)
        choices: dict[str, Any] = {"casting": casting}
        if signature is not None:
            if dtype is not None:
                raise TypeError("cannot specify both 'signature' and 'dtype'")
            choices["signature"] = signature
        elif dtype is not None:
            choices["signature"] = (None,) * self.nin + (as_dtype(dtype),) * self.nout
        wanted = (*given, *(x if x is None else x.dtype for x in outs))
        resolved = tuple(map(device_dtype, self._original.resolve_dtypes(wanted, **choices)))
        dtypes, results = resolved[: self.nin], resolved[self.nin :]
        if not all(operation.supports(dtypes[0]) for operation in self._operations):
            raise HostOnly
        is_weak = False
        for n, x in enumerate(operands):
            if isinstance(x, Array) and x._python_type:
                is_weak = True  # a shortcut could not tell it from an ordinary scalar of its dtype
                if self._rule is compare and is_integer(dtypes[n]) and UINT64 not in dtypes:
                    dtypes = (INT64, INT64)
                operands[n] = cast(x, dtypes[n])
        if not any(isinstance(x, Value) for x in operands):
            operands[0] = fill((), operands[0], dtypes[0], stream)
        mask = None if where is True else to_mask(where, stream)
        axes = None if all(x is not None for x in outs) else _order_of([*operands, mask], order)
        values = [
            self._evaluate(op, operands, dtypes, r, axes)
            for op, r in zip(self._operations, results)
        ]
        is_usual = out is None and choices == {"casting": "same_kind"} and self.nout == 1
        if is_usual and not is_weak and values[0].size and all(map(is_, operands, args)):
            self._loops[_kinds(args)] = dtypes, results[0]
            self._remember(args, dtypes, results[0])
        for x, value in zip(outs, values):
            if x is not None:
                _check_output(x, value.shape if mask is None else _joint_shape(value, mask))
        if kinds := strict_kinds():
            arrays = [core.wrap(x) if isinstance(x, Value) else x for x in operands]
            check_ufunc(self._original, arrays, [*map(core.wrap, values)], mask, kinds, dtype)
        finish = core.wrap if as_arrays else core.result
        found = [_deliver(x, value, mask, axes, finish) for x, value in zip(outs, values)]
        return found[0] if self.nout == 1 else tuple(found)

    def _evaluate(
        self,
        operation: ScalarFunction,
        operands: Sequence[Any],
        dtypes: tuple[DType, ...],
        result: DType,
        axes: AxisOrder,
    ) -> Value:
        """Compute one result, which lies in memory in an order."""
        if axes is None or len(axes) != max(getattr(x, "ndim", 0) for x in operands):
            return self._rule(operation, operands, dtypes, result)
        arranged = [
            core.wrap(views.arrange(x, axes)) if getattr(x, "ndim", 0) else x for x in operands
        ]
        return views.restore(self._rule(operation, arranged, dtypes, result), axes)

    def _remember(self, args: Sequence[object], dtypes: tuple[DType, ...], result: DType) -> None:
        """Store a shortcut for arguments of these layouts and types, if one can serve them."""
        key = tuple([x._layout if isinstance(x, Array) else type(x) for x in args])
        if self._shortcut(key) or not _is_plain(self._rule, dtypes):
            return
        is_array = tuple(isinstance(x, Array) for x in args)
        layouts = tuple(x._layout for x in args if isinstance(x, Array))
        packing, has_parts = "<" + "I" * len(layouts), False
        for x, dtype in zip(args, dtypes):
            if not isinstance(x, Array):
                # struct converts an integer or a float as NumPy does, but only to its own kind.
                kinds = _PACKED_KINDS.get(type(x), "")
                if kind_of(dtype) not in kinds and getattr(x, "dtype", None) != dtype:
                    return
                has_parts = is_complex(dtype)
                packing += _FORMATS[f"{kind_of(dtype)}{dtype.itemsize}"]
        axes = _orders.of_elementwise(*layouts)
        if axes is not None:
            layouts = tuple(_orders.arrange(x, axes) if x.shape else x for x in layouts)
        op = MAP.op(layouts, Signature(self._operations[0], dtypes, is_array, result))
        layout = op.result if axes is None else _orders.restore(op.result, axes)
        pack: Callable[..., bytes] = struct.Struct(packing).pack
        if has_parts:
            pack = functools.partial(_pack_parts, pack)
        self._shortcuts.put(key, (op, pack, core.result_class(layout), layout))

    def _method(self, name: str, args: Sequence[object], kwargs: dict[str, object]) -> Any:
        """Run a method such as `reduce`, on whichever side is cheaper."""
        on_device = functools.partial(self._method_on_device, name)
        return quick_call(ufunc_rule(self._original, name), on_device, args, kwargs)

    @beside_its_arrays
    def _method_on_device(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """Run a method such as `reduce`, on the device if possible and else on the host."""
        original = getattr(self._original, name)
        if foreign := foreign_among((*args, *kwargs.values())):
            return defer(original, args, kwargs, foreign, "__array_ufunc__")
        try:
            return checked_call(original, _method_code(self, name), args, kwargs)
        except HostOnly:
            pass
        written = ufunc_rule(self._original, name).written(args, kwargs)
        return on_host(original, args, kwargs, written=written)

    def reduce(self, *args: object, **kwargs: object) -> ndarray:
        """Combine the elements of an array along axes, as `add.reduce` sums them."""
        return self._method("reduce", args, kwargs)

    def accumulate(self, *args: object, **kwargs: object) -> ndarray:
        """Return the running reductions along an axis, as `add.accumulate` gives running sums."""
        return self._method("accumulate", args, kwargs)

    def reduceat(self, *args: object, **kwargs: object) -> ndarray:
        """Reduce the slices of an axis that start at the given indices."""
        return self._method("reduceat", args, kwargs)

    def outer(self, *args: object, **kwargs: object) -> ndarray:
        """Apply the ufunc to every pair of an element of one array and an element of another."""
        return self._method("outer", args, kwargs)

    def at(self, *args: object, **kwargs: object) -> None:
        """Apply the ufunc in place at some indices, once for each time that an index occurs."""
        return self._method("at", args, kwargs)  # an `__array_ufunc__` may give a result


class DeviceUfunc(ufunc):
    """A ufunc that NumPy lacks, and that therefore runs on the device however small the work."""

    def __call__(self, *args: ArrayLike | None, **kwargs: object) -> ndarray:
        is_selected = not kwargs and len(args) == self.nin and any(map(is_deferred, args))
        if is_selected and (found := apply_ufunc(self, *args)) is not None:
            return found
        if not kwargs and len(args) == self.nin == 1:
            return self._unary(args[0])
        return self._call(args, kwargs)

    def _method(self, name: str, args: Sequence[object], kwargs: dict[str, object]) -> Any:
        return self._method_on_device(name, *args, **kwargs)

    def _defer(self, args: Sequence[object], kwargs: dict[str, Any], foreign: list[object]) -> Any:
        return self._original(*args, **kwargs)  # which moves their elements to the device


@functools.cache
def _method_code(function: ufunc, name: str) -> Callable[..., Any]:
    """Return the device code of a ufunc's method."""
    return device_code_in_order(f"ufunc.{name}", functools.partial(registry[name], function))


def _pack_parts(pack: Callable[..., bytes], offset: int, number: complex) -> bytes:
    return pack(offset, number.real, number.imag)


def _are_numbers(args: Sequence[object], kwargs: dict[str, object]) -> bool:
    """Return whether a call has only Python's and NumPy's scalars, and so gives NumPy's."""
    return all(isinstance(x, HOST_SCALARS) for x in args) and not {"out", "where"} & set(kwargs)


def is_host_scalar(x: object) -> bool:
    """Return whether `x` is a Python number, or a NumPy scalar of a dtype that the device holds."""
    if isinstance(x, numpy.generic):
        return x.dtype in ON_DEVICE
    return type(x) in _WEAK or type(x) is bool


def _kinds(args: Sequence[object]) -> tuple[object, ...]:
    """Return all that the choice of dtypes depends on: each operand's dtype or Python type."""
    return tuple([(x.dtype, x._python_type) if isinstance(x, Array) else type(x) for x in args])


def _order_of(operands: Sequence[object], order: str | None = "K") -> AxisOrder:
    """Return the order in memory of a result, for an `order` argument."""
    layouts = [x._layout for x in operands if isinstance(x, Value)]
    if order is None or order == "K":
        return _orders.of_elementwise(*layouts)
    is_fortran = all(_layouts.is_contiguous(x.shape[::-1], x.strides[::-1]) for x in layouts)
    if order == "F" or (order == "A" and is_fortran):
        return _orders.fortran(_layouts.broadcast_shapes([x.shape for x in layouts]))
    return None


def _promotion_type(x: Any) -> DType | type:
    """Return what `resolve_dtypes` takes for an operand: its Python type if weak, or its dtype."""
    kind = x._python_type if isinstance(x, Array) else type(x)
    return kind if kind in _WEAK else BOOL if kind is bool else x.dtype


def _joint_shape(a: Value, b: Value) -> _layouts.Shape:
    return _layouts.broadcast_shapes([a.shape, b.shape])


def _check_output(out: Array | HostArray, shape: _layouts.Shape) -> None:
    """Raise NumPy's error unless a result of this shape broadcasts to that of `out`."""
    joint = _layouts.broadcast_shapes([shape, out.shape])
    if joint != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {_layouts.format_shape(out.shape)} "
            f"doesn't match the broadcast shape {_layouts.format_shape(joint)}"
        )


def _deliver(
    out: Array | HostArray | None,
    value: Value,
    mask: Value | None,
    axes: AxisOrder,
    finish: Callable[[Value], ndarray],
) -> Array | HostArray:
    """Write a result to `out` where `mask` is true, or with no `out`, return `finish` of it."""
    if out is None:
        if mask is not None:  # the other elements are unspecified
            value = views.copy_in_order(views.broadcast(value, _joint_shape(value, mask)), axes)
        return finish(value)
    if not isinstance(out, Array):  # as in `host += device`
        chosen = True if mask is None else copy_out(core.wrap(mask))
        numpy.copyto(out, copy_out(core.wrap(value)), "unsafe", chosen)
        return out
    value = convert(value, out.dtype)
    assign(out, value if mask is None else table.where(MathValue.of(mask), value, out))
    return out


# Rules for the ufuncs that are not simply `evaluate`.


def compare(
    operation: ScalarFunction, operands: Sequence[Any], dtypes: tuple[DType, ...], _: DType
) -> Value:
    """Compare two operands. Integers compare by value, whatever their dtypes.

    That takes care for a Python int that is beyond the other operand's dtype, and for uint64
    against int64.
    """
    for side, (x, dtype) in enumerate(zip(operands, dtypes)):
        if type(x) is int and is_integer(dtype):
            info, other = numpy.iinfo(dtype), operands[1 - side]
            if not info.min <= x <= info.max:
                truth = getattr(numpy, operation.name)(*((0, x) if side else (x, 0)))
                return fill(other.shape, truth, BOOL, stream_among([other]))
    if dtypes[0] == dtypes[1]:
        return evaluate(operation, operands, dtypes, BOOL)
    side = dtypes.index(INT64)
    stream = stream_among(operands)
    x, y = (to_device(x, dtype, stream) for x, dtype in zip(operands, dtypes))
    if_negative = bool(getattr(numpy, operation.name)(*((0, -1) if side else (-1, 0))))
    unsigned = MathValue.of(evaluate(operation, (x, y), (UINT64, UINT64), BOOL))
    return table.where(table.less(MathValue.of((x, y)[side]), 0), if_negative, unsigned)


def _is_plain(rule: Rule, dtypes: tuple[DType, ...]) -> bool:
    """Return whether a rule does just what `evaluate` does, for scalars that fit their dtypes."""
    return rule is evaluate or (rule is compare and dtypes[0] == dtypes[1])

"""The methods of Python's operators.

Each first tries the host, in line, since a loop of small steps spends its time here: every Python
call would add a tenth to it. Any other case goes to the placement rule, or if an operand is large
and on the device, straight to the ufunc.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy

from wgarray._array import core
from wgarray._array.convert import to_host
from wgarray._array.core import Array, classes, new_object
from wgarray._array.dispatch import registry
from wgarray._array.fallback import on_host
from wgarray._array.hosted import (
    HOST_ARRAY,
    NUMBERS,
    PLACED_CLASSES,
    PLACED_SCALARS,
    SCALAR_CLASSES,
    host_result,
    is_large_on_device,
)
from wgarray._array.masks.elementwise import apply_ufunc, update
from wgarray._array.neighbours import is_for_host_library, is_foreign, wraps_arrays
from wgarray._array.placement import charge, is_rented, place
from wgarray._array.quick_calls import small_product
from wgarray._core.home import CLOSED
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import device_only_scopes
from wgarray._dtypes import is_text
from wgarray._engine.apply import replace
from wgarray._names import Function
from wgarray._placement import conventions
from wgarray._placement.rules import HostRule
from wgarray._placement.work import broadcast_size
from wgarray._primitives.assign import assign
from wgarray._runtime.stats import counters
from wgarray._types import ArrayLike

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

    Method = Callable[[Any, ArrayLike], ndarray]

Operator = Callable[[Any, Any], Any]

# The ufunc of each binary operator, by the name of its method.
UFUNCS = {
    "add": numpy.add, "sub": numpy.subtract, "mul": numpy.multiply, "truediv": numpy.divide,
    "floordiv": numpy.floor_divide, "mod": numpy.remainder, "pow": numpy.power,
    "and": numpy.bitwise_and, "or": numpy.bitwise_or, "xor": numpy.bitwise_xor,
    "lshift": numpy.left_shift, "rshift": numpy.right_shift,
    "lt": numpy.less, "le": numpy.less_equal, "gt": numpy.greater, "ge": numpy.greater_equal,
    "eq": numpy.equal, "ne": numpy.not_equal,
}  # fmt: skip

_QUICK_OPERANDS = (Array, float, int)  # the commonest operands, none of which is foreign
_PYTHON_REALS = (float, int)
_SEQUENCES = (list, tuple, str, bytes)


def with_foreign(name: str, x: Array, other: object, swap: bool = False, prefix: str = "") -> Any:
    """Do an operator whose other operand is a foreign array, as a NumPy array would.

    `prefix` is "i" for an operator that works in place.
    """
    if getattr(other, "__array_ufunc__", True) is None and not (swap or prefix):
        return NotImplemented
    operands = (other, x) if swap else (x, other)
    if wraps_arrays(other, "__array_ufunc__"):
        original = {**UFUNCS, "matmul": numpy.matmul, "divmod": numpy.divmod}[name]
        return original(*operands, **{"out": (x,)} if prefix else {})
    function = divmod if name == "divmod" else getattr(operator, f"__{prefix}{name}__")
    return on_host(function, operands, {}, written=[x] if prefix else [])


def _is_text(x: object) -> TypeGuard[ArrayLike]:
    return isinstance(x, str | bytes) or (isinstance(x, numpy.ndarray) and is_text(x.dtype))


def with_own_code(method: Function) -> Function:
    """Give a function from a factory a copy of its code.

    CPython adapts code to the types that it meets, and would otherwise see every operator's types.
    """
    method.__code__ = method.__code__.replace()
    return method


def _placed(name: str, swap: bool) -> Callable[[ndarray, Any], ndarray]:
    """Make the method of a binary operator, for operands of any kind and in any place."""
    original = UFUNCS[name]
    rule = HostRule(getattr(operator, f"__{name}__"), is_strict=True)
    is_power, is_equality = name == "pow" and not swap, name in ("eq", "ne")

    def method(self: ndarray, other: Any) -> Any:
        if self._gate.is_deferred or (isinstance(other, Array) and other._gate.is_deferred):
            if is_power and type(other) is int and other == 2:
                found = apply_ufunc(registry[numpy.square], self)
            else:
                found = apply_ufunc(registry[original], *((other, self) if swap else (self, other)))
            if found is not None:
                return found
        if not isinstance(other, _QUICK_OPERANDS):
            if is_foreign(other):
                return with_foreign(name, self, other, swap)
            if core.is_scalar(self) and is_for_host_library((self, other)):
                return rule.function(*(other, to_host(self))[:: 1 if swap else -1])
            if is_equality and (other is None or _is_text(other)):  # the ufunc would refuse these
                shape = numpy.broadcast_shapes(
                    self.shape, () if other is None else numpy.shape(other)
                )
                return registry[numpy.full_like](self, name == "ne", bool, shape=shape)[()]
            if isinstance(other, _SEQUENCES) and core.is_scalar(self):  # NumPy's scalars differ
                return registry[original](*((other, self) if swap else (self, other)))
        elif is_power and type(other) is int and other == 2:
            if is_large_on_device(self):
                return _square(self, 2)
            if self._gate.readable is None and is_rented(self):
                found = _square(self, 2)
                charge(self, None, found, found.size)
                return found
            return place(rule, _square, (self, 2), {})
        on_device = registry[original]._binary
        operands = (other, self) if swap else (self, other)
        if isinstance(other, Array) and is_large_on_device(other):
            return on_device(*operands)
        return place(rule, on_device, operands, {})

    return method


def _square(x: ndarray, two: int) -> ndarray:
    """Compute `x ** 2`. As in NumPy, that is `square` for an array, so booleans give int8."""
    if core.is_scalar(x) and x.dtype == bool:
        return registry[numpy.power]._binary(x, two)
    return registry[numpy.square]._unary(x)


def binary(name: str, swap: bool = False) -> Method:
    """Make an array's method for a binary operator, or with `swap`, its reflected method."""
    function: Operator = getattr(operator, f"__{name}__")
    original, otherwise, is_power = UFUNCS[name], _placed(name, swap), name == "pow"

    def method(self: ndarray, other: Any) -> ndarray:
        home, a = self._gate.readable, self._host_view
        if home is None:
            if (
                is_power
                or (self._gate is not CLOSED and self._gate.is_deferred)
                or type(self._storage) is not Storage
                or (
                    other._gate is not CLOSED and other._gate.is_deferred
                    if isinstance(other, Array)
                    else not isinstance(other, _PYTHON_REALS)
                )
            ):
                return otherwise(self, other)
            is_large = self._layout.size > policy.limit
            if not is_large and not is_rented(self):
                return otherwise(self, other)
            on_device = registry[original]._binary
            x = on_device(other, self) if swap else on_device(self, other)
            if not is_large:
                charge(self, other, x, x._layout.size)
            return x
        if device_only_scopes:
            return otherwise(self, other)
        kind = type(other)
        if kind in NUMBERS:
            b, size = other, a.size
        elif kind in PLACED_CLASSES and other._gate.readable is home:
            b = other._host_view
            size = a.size * b.size
            if size > policy.limit:
                size = broadcast_size(a.shape, b.shape)
        else:
            return otherwise(self, other)
        if size > policy.limit:
            return otherwise(self, other)
        with home.lock:
            home.is_busy = True
            found = function(b, a) if swap else function(a, b)
            home.is_busy = False
        if type(found) is not HOST_ARRAY:
            return host_result(found, home)
        counters.host_operations += 1
        x = new_object(classes["array"])
        x._host_view = found
        x._gate = home
        x._base = None
        x._writeable = True
        return x

    return with_own_code(method)


def scalar_binary(name: str, swap: bool = False) -> Method:
    """Make a scalar's method for a binary operator. Scalars never change, so it needs no lock."""
    function: Operator = getattr(operator, f"__{name}__")
    otherwise = binary(name, swap)

    def forward(self: ndarray, other: Any) -> ndarray:
        home, kind = self._gate, type(other)
        if home is CLOSED or device_only_scopes:
            return otherwise(self, other)
        if kind in NUMBERS:
            found = function(self._host_view, other)
        elif kind in PLACED_SCALARS and other._gate is home:
            found = function(self._host_view, other._host_view)
        else:
            return otherwise(self, other)
        counters.host_operations += 1
        x = SCALAR_CLASSES[type(found)]()
        x._host_view = found
        x._gate = home
        return x

    def reflected(self: ndarray, other: Any) -> ndarray:
        home, kind = self._gate, type(other)
        if kind is complex and type(self._host_view) is numpy.float64:
            # Python would take the float64 for a float, and give a complex of its own type.
            return reflected(self, numpy.complex128(other))
        if home is CLOSED or device_only_scopes or kind not in NUMBERS:
            return otherwise(self, other)
        found = function(other, self._host_view)
        counters.host_operations += 1
        x = SCALAR_CLASSES[type(found)]()
        x._host_view = found
        x._gate = home
        return x

    return with_own_code(reflected if swap else forward)


def unary(name: str, original: numpy.ufunc) -> Callable[[Any], ndarray]:
    """Make the method of a unary operator."""
    rule = HostRule(getattr(operator, name), is_strict=True)
    return lambda self: registry[original]._place_unary(rule, self)


def scalar_unary(name: str, original: numpy.ufunc) -> Callable[[Any], ndarray]:
    """Make a scalar's method for a unary operator."""
    function, otherwise = getattr(operator, name), unary(name, original)

    def method(self: ndarray) -> ndarray:
        if self._gate is CLOSED or device_only_scopes:
            return otherwise(self)
        found = function(self._host_view)
        counters.host_operations += 1
        x = SCALAR_CLASSES[type(found)]()
        x._host_view = found
        x._gate = self._gate
        return x

    return method


def pair(swap: bool = False) -> Callable[[Any, ArrayLike], tuple[ndarray, ndarray]]:
    """Make the method of `divmod`, or with `swap`, its reflected method."""

    def method(self: ndarray, other: ArrayLike) -> tuple[ndarray, ndarray]:
        if is_foreign(other):
            return with_foreign("divmod", self, other, swap)
        return registry[numpy.divmod](*((other, self) if swap else (self, other)))

    return method


def matmul(self: Any, other: ArrayLike) -> ndarray:
    """Return `self @ other`."""
    found = small_product(operator.matmul, self, other)
    if found is not None:
        return found
    if not isinstance(other, Array) and is_foreign(other):
        return with_foreign("matmul", self, other)
    return registry[numpy.matmul](self, other)


def _in_place_on_device(name: str) -> Method:
    """Make the device code of an in-place operator.

    It first tries the ufunc's fast path. That result serves if it has the array's shape and dtype,
    and otherwise the ufunc is called with `out`.
    """
    original = UFUNCS[name]

    def method(self: ndarray, other: ArrayLike) -> ndarray:
        function = registry[original]
        if self._writeable and isinstance(other, _QUICK_OPERANDS):
            try:
                value = function._binary(self, other)
            except ValueError:  # the full call raises too, and for a bad cast before a bad shape
                value = None
            layout = self._layout
            if isinstance(value, Array) and (
                value._layout is layout or (value.shape, value.dtype) == (self.shape, self.dtype)
            ):
                if value._layout is layout is self._storage.node.layout:
                    replace(self, value)
                else:
                    assign(self, value)
                return self
        elif is_foreign(other):
            return with_foreign(name, self, other, prefix="i")
        return function._call((self, other), {"out": self})

    return method


def _power_in_place(a: Any, b: Any) -> Any:
    """Do `a **= b` on the host, where NumPy would write what precedes a negative integer power."""
    return operator.ipow(a, b) if type(b) in NUMBERS else conventions.power(a, b, out=a)


def in_place(name: str) -> Method:
    """Make the method of an in-place operator."""
    function: Operator = _power_in_place if name == "pow" else getattr(operator, f"__i{name}__")
    rule = HostRule(function, is_strict=True, outputs=range(1))
    on_device = _in_place_on_device(name)

    def method(self: ndarray, other: Any) -> ndarray:
        home, a = self._gate.readable, self._host_view
        if home is None:
            if self._gate.is_deferred and update(registry[UFUNCS[name]], self, other):
                return self
            if self._layout.size > policy.limit and type(self._storage) is Storage:
                return on_device(self, other)
        elif not device_only_scopes and self._writeable and a.size <= policy.limit:
            kind = type(other)
            if kind in NUMBERS or (kind in PLACED_CLASSES and other._gate.readable is home):
                b = other if kind in NUMBERS else other._host_view
                with home.lock:
                    home.is_busy = True
                    if self._gate.writable and self._host_view is a:
                        function(a, b)
                        home.is_busy = False
                        counters.host_operations += 1
                        return self
        return place(rule, on_device, (self, other), {})

    return with_own_code(method)

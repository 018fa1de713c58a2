"""Weak scalars, which stand for Python's numbers in traced code and promote as those do."""

from __future__ import annotations

from collections.abc import Callable

from wgarray._array import core
from wgarray._array.core import Array
from wgarray._array.ndarray import ComplexScalar, IntegerScalar, RealScalar, Scalar, ndarray
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, COMPLEX128, FLOAT64, INT64
from wgarray._primitives.elementwise import cast

_ARITHMETIC = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "lshift", "rshift",
)  # fmt: skip
_BITWISE = ("and", "or", "xor")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class WeakBool(Scalar):
    """A device scalar that stands for a Python bool."""

    __slots__ = ()
    _python_type = bool


class WeakInteger(IntegerScalar):
    """A device scalar that stands for a Python int."""

    __slots__ = ()
    _python_type = int


class WeakReal(RealScalar):
    """A device scalar that stands for a Python float."""

    __slots__ = ()
    _python_type = float


class WeakComplex(ComplexScalar):
    """A device scalar that stands for a Python complex."""

    __slots__ = ()
    _python_type = complex


_CLASSES = {BOOL: WeakBool, INT64: WeakInteger, FLOAT64: WeakReal, COMPLEX128: WeakComplex}
_WEAK = {bool, int, float, complex, *_CLASSES.values()}


def weak(value: Value) -> ndarray:
    """Return a weak scalar if the value could be a Python number, and else an ordinary result."""
    if value.ndim or value.dtype not in _CLASSES:
        return core.result(value)
    return core.make(_CLASSES[value.dtype], value._storage, value._layout, value._offset)


def is_weak(x: object) -> bool:
    """Return whether `x` is a Python number or a weak scalar."""
    return type(x) in _WEAK


def _staying_weak(operator: Callable[..., object], bool_as_int: bool) -> Callable[..., object]:
    """Wrap an operator so that weak operands give a weak result.

    With `bool_as_int`, a WeakBool is first converted to an integer, as in Python's arithmetic.
    """

    def method(self: Array, *others: object) -> object:
        if not all(map(is_weak, others)):
            return operator(self, *others)
        if bool_as_int and type(self) is WeakBool:  # True + True is 2
            self = weak(cast(self, INT64))
        found = operator(self, *others)
        if isinstance(found, tuple):
            return tuple(map(weak, found))
        return weak(found) if isinstance(found, Value) else found

    return method


for _kind in _CLASSES.values():
    _numeric = [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "neg", "pos", "abs", "round"]
    for _name in (*_numeric, *_BITWISE, *(f"r{name}" for name in _BITWISE), *_COMPARISONS):
        if _method := getattr(_kind, f"__{_name}__", None):
            setattr(_kind, f"__{_name}__", _staying_weak(_method, _name in _numeric))

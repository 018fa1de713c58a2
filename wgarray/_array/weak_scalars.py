"""Device scalars that stand for Python's numbers in traced code, and promote as those do."""

from collections.abc import Callable
from typing import Any

from wgarray._array import core
from wgarray._array.ndarray import ComplexScalar, IntegerScalar, RealScalar, Scalar
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, COMPLEX128, FLOAT64, INT64
from wgarray._primitives.elementwise import cast

_ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "divmod",
    "pow",
    "lshift",
    "rshift",
)
_BITWISE = ("and", "or", "xor")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class WeakBool(Scalar):
    __slots__ = ()
    _python_type = bool


class WeakInteger(IntegerScalar):
    __slots__ = ()
    _python_type = int


class WeakReal(RealScalar):
    __slots__ = ()
    _python_type = float


class WeakComplex(ComplexScalar):
    __slots__ = ()
    _python_type = complex


_CLASSES = {BOOL: WeakBool, INT64: WeakInteger, FLOAT64: WeakReal, COMPLEX128: WeakComplex}
_WEAK = {bool, int, float, complex, *_CLASSES.values()}


def weak(value: Value) -> Any:
    """A weak scalar if the value could be a Python number, and otherwise an ordinary result."""
    if value.ndim or value.dtype not in _CLASSES:
        return core.result(value)
    return core.make(_CLASSES[value.dtype], value._storage, value._layout, value._offset)


def is_weak(x: Any) -> bool:
    return type(x) in _WEAK


def _staying_weak(operator: Callable[..., Any], counts_truth: bool) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        if not all(map(is_weak, others)):
            return operator(self, *others)
        if counts_truth and type(self) is WeakBool:  # True + True is 2
            self = weak(cast(self, INT64))
        found = operator(self, *others)
        if isinstance(found, tuple):
            return tuple(map(weak, found))
        return weak(found) if isinstance(found, Value) else found

    return method


for _kind in _CLASSES.values():
    _counting = [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "neg", "pos", "abs", "round"]
    for _name in (*_counting, *_BITWISE, *(f"r{name}" for name in _BITWISE), *_COMPARISONS):
        if _method := getattr(_kind, f"__{_name}__", None):
            setattr(_kind, f"__{_name}__", _staying_weak(_method, _name in _counting))

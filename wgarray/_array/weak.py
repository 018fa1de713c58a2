"""Device scalars that stand for Python's numbers in traced code, and promote as those do."""

from collections.abc import Callable
from typing import Any

from wgarray._array import core
from wgarray._array.ndarray import IntegerScalar, RealScalar
from wgarray._graph import Value

_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")


class WeakReal(RealScalar):
    __slots__ = ()
    _python_type = float


class WeakInteger(IntegerScalar):
    __slots__ = ()
    _python_type = int


def weak(value: Value) -> Any:
    """Of a float64 or an int64 with no axes."""
    kind = WeakReal if value.dtype.kind == "f" else WeakInteger
    return core.make(kind, value._storage, value._layout, value._offset)


def is_weak(x: Any) -> bool:
    return type(x) in (bool, int, float, WeakReal, WeakInteger)


def _staying_weak(operator: Callable[..., Any]) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        found = operator(*operands)
        return weak(found) if all(map(is_weak, operands)) else found

    return method


for _kind in (WeakReal, WeakInteger):
    for _name in (*_OPERATORS, *(f"r{name}" for name in _OPERATORS), "neg", "pos", "abs"):
        setattr(_kind, f"__{_name}__", _staying_weak(getattr(_kind, f"__{_name}__")))

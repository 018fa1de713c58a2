"""Numbers that note how they are used, so that one run of the planner serves many sizes.

A `Size` stands in for a number. Arithmetic on it adds an assignment to its `SizeTape`, and whatever
lets its value steer the code, such as a comparison or a conversion to `int`, adds a test that the
answer stays the same. It is no subclass of `int`, so nothing can read its value unseen. The tape
then becomes a function. For other numbers, that returns what the code would have returned, or None
if the code would have taken another path.

Hashing needs more care, because a dict never compares keys whose hashes differ. So the tape tests
that the sizes that were hashed keep their pattern of equal and unequal values. Each tape also salts
its hashes, so that a cache never gives a `Size` to other code.
"""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_NAMES = re.compile(r"\bs\d+")
_salts = itertools.count()


def _arithmetic(
    symbol: str, operation: Callable[[Any, Any], Any], neutral: int | None = None
) -> tuple[Callable[[Size, object], Any], Callable[[Size, object], Any]]:
    """Return an operator's method and its reflection. A right operand of `neutral` does nothing."""

    def method(x: Size, y: object, is_reflected: bool = False) -> Any:
        tape, value = x.tape, y.value if isinstance(y, Size) else y
        if not isinstance(value, int | float):
            return NotImplemented
        if type(y) is int and x.value not in tape.constants:
            if y == neutral and (symbol in "+*" or not is_reflected):
                return x
            if y == 0 and symbol == "*" and type(x.value) is int:
                return 0
        other, is_count = tape.write(y), x.is_count or (isinstance(y, Size) and y.is_count)
        if is_reflected:
            return tape.assign(f"{other} {symbol} {x.name}", operation(value, x.value), is_count)
        return tape.assign(f"{x.name} {symbol} {other}", operation(x.value, value), is_count)

    return method, lambda x, y: method(x, y, True)


def _comparison(
    symbol: str, opposite: str, operation: Callable[[Any, Any], bool]
) -> Callable[[Size, object], Any]:
    """Return the method of a comparison, which requires its answer to stay the same."""

    def method(x: Size, y: object) -> Any:
        value = y.value if isinstance(y, Size) else y
        if not isinstance(value, int | float):
            if hasattr(value, "__float__"):  # Python would call such a number unequal
                raise TypeError(f"a size cannot be compared with a {type(value).__name__}")
            return NotImplemented
        answer = operation(x.value, value)
        if (other := x.tape.write(y)) != x.name:
            x.tape.require(f"{x.name} {symbol if answer else opposite} {other}")
        return answer

    return method


class Size:
    """An integer or a float, with the name of the variable that holds it on a tape.

    Attributes:
        is_count: Whether it comes from `as_count`, and so stays a `Size` whatever its value is.
    """

    __slots__ = ("is_count", "name", "tape", "value")

    def __init__(self, tape: SizeTape, name: str, value: Any, is_count: bool = False) -> None:
        self.tape, self.name, self.value, self.is_count = tape, name, value, is_count

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift, 0)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift, 0)
    __eq__, __ne__ = _comparison("==", "!=", operator.eq), _comparison("!=", "==", operator.ne)
    __lt__, __ge__ = _comparison("<", ">=", operator.lt), _comparison(">=", "<", operator.ge)
    __gt__, __le__ = _comparison(">", "<=", operator.gt), _comparison("<=", ">", operator.le)

    def __divmod__(self, other: object) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self.tape.assign(f"-{self.name}", -self.value, self.is_count)

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def bit_length(self) -> Any:
        return self.tape.assign(f"{self.name}.bit_length()", self.value.bit_length(), self.is_count)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        self.tape.note_hash(self)
        return hash((self.tape.salt, self.value))

    def _fixed(self) -> Any:
        """Return the value, and require it to stay the same."""
        self.tape.require(f"{self.name} == {self.tape.write(self.value)}")
        return self.value

    def __index__(self) -> int:
        return operator.index(self._fixed())

    def __int__(self) -> int:
        return int(self._fixed())

    def __float__(self) -> float:
        return float(self._fixed())

    def __repr__(self) -> str:
        return repr(self._fixed())


class SizeTape:
    """The assignments and the tests that some code has made on sizes, as lines of Python.

    Attributes:
        constants: The integers that code may use as keys. Only a count can be one of them.
        salt: A number that no other tape has.
    """

    def __init__(self, constants: Iterable[int]) -> None:
        self.constants = frozenset(constants)
        self.salt = next(_salts)
        # Each expression, in order, with the name that it is assigned to, or "" if it is a test.
        self._lines: dict[str, str] = {}
        self._hashed: dict[float, Size] = {}
        self._globals: dict[str, object] = {"new": tuple.__new__}

    def variable(self, text: str, value: object, is_count: bool = False) -> Any:
        """Return a `Size` for an expression, which may use the parameters of `function`."""
        return Size(self, self._lines.setdefault(text, f"s{len(self._lines)}"), value, is_count)

    def assign(self, text: str, value: object, is_count: bool = False) -> Any:
        """Return the result of an expression: a `Size`, or one of the constants."""
        if is_count or type(value) is not int or value not in self.constants:
            return self.variable(text, value, is_count)
        self.require(f"{text} == {value}")
        return value

    def require(self, test: str) -> None:
        """Make the function return None unless a test holds."""
        self._lines[test] = ""

    def note_hash(self, size: Size) -> None:
        if size.value in self.constants:
            self.require(f"{size.name} == {size.value}")
        elif size.name != (first := self._hashed.setdefault(size.value, size)).name:
            self.require(f"{size.name} == {first.name}")

    def write(self, x: object) -> str:
        """Return an expression for any value. Sizes may lie within its tuples, named or not."""
        if isinstance(x, Size):
            return x.name
        if type(x) is int:
            return str(x)
        if isinstance(x, tuple) and _holds_sizes(x):
            parts = f"({', '.join(map(self.write, x))},)"
            return parts if type(x) is tuple else f"new({self.write(type(x))}, {parts})"
        name = f"g{id(x)}"
        self._globals[name] = x
        return name

    def function(self, parameters: Sequence[str], result: T) -> Callable[..., T | None]:
        """Return the function that computes a result, and empty the tape."""
        distinct = [size.name for size in self._hashed.values()] + [*map(str, self.constants)]
        self.require(f"len({{{', '.join(distinct)}}}) == {len(distinct)}")
        lines = [f"return {self.write(result)}"]
        needed = set(_NAMES.findall(lines[0]))
        for text, name in reversed(self._lines.items()):
            if not name or name in needed:
                lines.append(f"{name} = {text}" if name else f"if not {text}: return")
                needed.update(_NAMES.findall(text))
        lines.append(f"def formula({', '.join(parameters)}):")
        scope, self._globals = self._globals, {}
        self._lines, self._hashed = {}, {}  # caches may keep the tape alive
        exec(compile("\n ".join(reversed(lines)), __file__, "exec"), scope)
        return cast("Callable[..., T | None]", scope["formula"])


def _holds_sizes(parts: tuple[object, ...]) -> bool:
    return any(type(x) is Size or (isinstance(x, tuple) and _holds_sizes(x)) for x in parts)


def as_count(x: int) -> int:
    """Return a number from which counts, such as those of workgroups, are to be worked out.

    No count is used as a key, so a tape need not tell a count of 1 from any other.
    """
    return cast(int, Size(x.tape, x.name, x.value, True)) if isinstance(x, Size) else x


def called_afresh(function: Callable[P, T]) -> Callable[P, T]:
    """Make a tape call a pure function again, rather than follow the branches within it.

    The function takes positional arguments and returns a tuple. The integers in that are counts,
    which may vary, and the tape requires the other items to stay the same.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        tapes = [x.tape for x in arguments if type(x) is Size]
        if not tapes:
            return function(*arguments)  # type: ignore[call-arg]
        found: Any = function(*[x.value if type(x) is Size else x for x in arguments])  # type: ignore[call-arg]
        tape, items = tapes[0], []
        name = tape.assign(f"{tape.write(function)}(*{tape.write(arguments)})", found).name
        for number, item in enumerate(found):
            if type(item) is not int:
                tape.require(f"{name}[{number}] == {tape.write(item)}")
            items.append(
                tape.assign(f"{name}[{number}]", item, True) if type(item) is int else item
            )
        return tuple.__new__(type(found), items)

    return cast("Callable[P, T]", call)

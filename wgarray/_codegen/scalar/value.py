"""Typed WGSL expressions. Applying an operator to one writes a statement of the shader.

There are seven machine types: bool, int32, uint32, int64, uint64, float32 and float64. Narrower
dtypes are held in the 32-bit type of their kind, and a complex number is a pair. A Python number
beside an `Expr` becomes a constant of its type, and two `Expr`s must agree in type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, overload

import numpy

from wgarray import _dtypes
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope
from wgarray._dtypes import DType, is_bool, is_complex, is_float, kind_of

HostReal: TypeAlias = int | float | numpy.integer | numpy.floating  # what can become a constant


class MachineType:
    """The implementation of one machine type on one target: its WGSL name and its operations."""

    native = True  # whether WGSL has the type itself, so that it is not emulated
    converts_itself = False  # whether it has its own code for conversions, though it is native

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype
        self.width = 8 * dtype.itemsize

    def let(self, expression: str) -> Expr:
        """Write a statement that names some WGSL of this type, and return that name."""
        return Expr(self, scope().let(expression))

    def constant(self, number: HostReal) -> Expr:
        raise NotImplementedError

    def unary(self, name: str, x: Expr) -> Expr:
        """Apply `-`, `~`, `floor`, `sqrt`, `leading_zeros` or `count_ones`."""
        raise NotImplementedError

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        """Apply one of `+ - * / & | ^`, or `<<` or `>>` by a uint32 below the width."""
        raise NotImplementedError

    def compare(self, symbol: str, x: Expr, y: Expr) -> Expr:
        """Apply `<`, `<=` or `==`."""
        return machine(_dtypes.BOOL).let(f"{x.code} {symbol} {y.code}")

    def multiply_add(self, x: Expr, y: Expr, z: Expr) -> Expr:
        return x * y + z

    def convert(self, x: Expr, to: MachineType) -> Expr:
        """Convert `x` to the type `to`. One of the two types is this one."""
        raise NotImplementedError

    def bits(self, x: Expr) -> Expr:
        """Reinterpret `x` as the unsigned type of the same width."""
        raise NotImplementedError

    def from_bits(self, bits: Expr) -> Expr:
        """Reinterpret an unsigned integer of the same width as this type."""
        raise NotImplementedError

    @property
    def unsigned(self) -> MachineType:
        """The unsigned integer type that holds the bits of this one."""
        return machine(_dtypes.UINT64 if self.width == 64 else _dtypes.UINT32)


def _arithmetic(symbol: str, swap: bool = False) -> Callable[[Expr, Expr | HostReal], Expr]:
    def method(self: Expr, other: Expr | HostReal) -> Expr:
        kind = self.type
        y = other if type(other) is Expr and other.type is kind else self.like(other)
        return kind.binary(symbol, y, self) if swap else kind.binary(symbol, self, y)

    return method


def _comparison(symbol: str, swap: bool = False) -> Callable[[Expr, Expr | HostReal], Expr]:
    def method(self: Expr, other: Expr | HostReal) -> Expr:
        x, y = (self.like(other), self) if swap else (self, self.like(other))
        return self.type.compare(symbol, x, y)

    return method


def _shift(symbol: str) -> Callable[[Expr, Expr | int], Expr]:
    def method(self: Expr, count: Expr | int) -> Expr:
        if isinstance(count, int):
            assert 0 <= count < self.type.width
            return self.type.binary(symbol, self, u32(count)) if count else self
        return self.type.binary(symbol, self, count.to(_dtypes.UINT32))

    return method


class Expr:
    """A value of a machine type in the shader being written. `code` is its WGSL text.

    Float `+ - *` round once each, as written, and the compiler cannot rearrange them. So does `/`
    in float64, but in float32 it is the hardware's, which may be a few ulp out. A float comparison
    is not reliable on NaN once it is negated. The module `real` has exact versions of both.
    Integer `/` truncates, and its divisor must not be 0.
    """

    __slots__ = ("code", "type")
    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None

    def __init__(self, type: MachineType, code: str) -> None:
        self.type = type
        self.code = code

    def __str__(self) -> str:
        return self.code

    def __format__(self, _: str) -> str:
        return self.code  # an f-string would otherwise take twice as long, by way of `__str__`

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth yet; use select, when, & or |")

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def like(self, other: Expr | HostReal) -> Expr:
        """Return a number as a constant of this type, or an `Expr` after checking its type."""
        if not isinstance(other, Expr):
            return self.type.constant(other)
        if other.type is not self.type and other.dtype != self.dtype:
            raise TypeError(f"cannot mix {self.dtype} and {other.dtype} in a kernel")
        return other

    def to(self, dtype: DType) -> Expr:
        """Convert to a dtype as C does. A float must be within the range of an integer dtype."""
        if dtype == self.dtype:
            return self
        to = machine(dtype)
        if is_bool(self.dtype):
            return select(self, to.constant(1), 0)
        # An emulated type has the code for its conversions. Of two such types, the float has it.
        converter = max(
            self.type, to, key=lambda m: (m.converts_itself or not m.native, is_float(m.dtype))
        )
        return converter.convert(self, to)

    def bits(self) -> Expr:
        """Reinterpret the value as an unsigned integer of the same width."""
        return self.type.bits(self)

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", swap=True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", swap=True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("/"), _arithmetic("/", swap=True)
    __and__ = __rand__ = _arithmetic("&")
    __or__ = __ror__ = _arithmetic("|")
    __xor__ = __rxor__ = _arithmetic("^")
    __lshift__, __rshift__ = _shift("<<"), _shift(">>")
    __lt__, __gt__ = _comparison("<"), _comparison("<", swap=True)
    __le__, __ge__ = _comparison("<="), _comparison("<=", swap=True)

    def __eq__(self, other: Expr | HostReal) -> Expr:  # type: ignore[override]
        return self.type.compare("==", self, self.like(other))

    def __ne__(self, other: Expr | HostReal) -> Expr:  # type: ignore[override]
        return ~(self == other)  # WGSL's own != is false for NaN

    def __neg__(self) -> Expr:
        return self.type.unary("-", self)

    def __invert__(self) -> Expr:
        return self.type.unary("~", self)


class Complex(NamedTuple):
    """A complex value in the shader being written."""

    re: Expr
    im: Expr


Scalar = Expr | Complex

# Each module that implements machine types adds a function here, which returns None for others.
implementations: list[Callable[[Target, DType], MachineType | None]] = []


def machine_dtype(dtype: DType) -> DType:
    """Return the machine type that holds a value of `dtype`, or each part of a complex one."""
    dtype = _dtypes.component(dtype)
    return dtype if is_bool(dtype) or dtype.itemsize >= 4 else numpy.dtype(f"{kind_of(dtype)}4")


def machine(dtype: DType) -> MachineType:
    """Return the implementation of `machine_dtype(dtype)` for the shader being written."""
    body = scope()
    found = body.machines.get(dtype)
    if found is None:
        made = (make(body.target, machine_dtype(dtype)) for make in implementations)
        found = body.machines[dtype] = next(m for m in made if m is not None)
    return found


def constant(number: Any, dtype: DType) -> Any:
    """Return a number as an `Expr`, or as a `Complex` if the dtype is complex."""
    kind = machine(dtype)
    if is_complex(dtype):
        return Complex(kind.constant(number.real), kind.constant(number.imag))
    return kind.constant(number)


def u32(source: int | str) -> Expr:
    """Return a uint32, given as a number or as WGSL text."""
    kind = machine(_dtypes.UINT32)
    return Expr(kind, source) if isinstance(source, str) else kind.constant(source)


def hidden_zero() -> Expr:
    """Return a uint32 zero that arrives at run time.

    Mixing it into a value keeps the shader compiler from seeing how that value was computed.
    """
    return u32("hidden" if scope().target.inlines_parameters else "params.zero")


def from_bits(bits: Expr, dtype: DType) -> Expr:
    """Reinterpret an unsigned integer as a dtype of the same width."""
    return machine(dtype).from_bits(bits)


@overload
def select(condition: Expr, yes: Expr | HostReal, no: Expr | HostReal) -> Expr: ...
@overload
def select(condition: Expr, yes: Complex, no: Complex) -> Complex: ...
@overload
def select(condition: Expr, yes: object, no: object) -> Any: ...
def select(condition: Expr, yes: Any, no: Any) -> object:
    """Return `yes` where a condition holds, and `no` elsewhere.

    They are two `Expr`s, an `Expr` and a number, or two tuples of such pairs.
    """
    if isinstance(yes, tuple):
        return rebuild(type(yes), [select(condition, a, b) for a, b in zip(yes, no)])
    model = yes if isinstance(yes, Expr) else no
    return model.type.let(f"select({model.like(no)}, {model.like(yes)}, {condition})")


def rebuild(kind: Any, parts: Sequence[object]) -> Any:
    """Return a tuple or a named tuple of the given class."""
    return tuple(parts) if kind is tuple else kind(*parts)


def multiply_add(x: Expr, y: Expr | HostReal, z: Expr | HostReal) -> Expr:
    """Return x * y + z as fast as possible: rounded once or twice, as the driver likes.

    The compiler may also regroup a chain of them.
    """
    return x.type.multiply_add(x, x.like(y), x.like(z))


def leading_zeros(x: Expr) -> Expr:
    """Count the leading zero bits of an unsigned integer, as a uint32."""
    return x.type.unary("leading_zeros", x)


def count_ones(x: Expr) -> Expr:
    """Count the set bits of an unsigned integer, as a uint32."""
    return x.type.unary("count_ones", x)


def smaller(x: Expr, y: Expr | HostReal) -> Expr:
    """Return the lesser of two values. If one is NaN, it may return either."""
    y = x.like(y)
    return x.type.let(f"min({x}, {y})") if x.type.native else select(x < y, x, y)


def larger(x: Expr, y: Expr | HostReal) -> Expr:
    """Return the greater of two values. If one is NaN, it may return either."""
    y = x.like(y)
    return x.type.let(f"max({x}, {y})") if x.type.native else select(x < y, y, x)


def split_words(x: Expr) -> tuple[Expr, Expr]:
    """Return the low and the high half of a uint64."""
    return x.to(_dtypes.UINT32), (x >> 32).to(_dtypes.UINT32)


def join_words(low: Expr, high: Expr) -> Expr:
    """Return the uint64 that has two uint32 for its halves."""
    return low.to(_dtypes.UINT64) | (high.to(_dtypes.UINT64) << 32)

"""The machine types that WGSL has itself."""

from functools import lru_cache

import numpy

from wgarray import _dtypes
from wgarray._codegen.scalar.value import (
    Expr,
    HostReal,
    MachineType,
    count_ones,
    hidden_zero,
    implementations,
    leading_zeros,
    machine,
    select,
    split_words,
)
from wgarray._codegen.target import Target
from wgarray._codegen.writer import declare, scope
from wgarray._dtypes import DType, is_float, is_unsigned, kind_of
from wgarray._layouts import CACHE_SIZE


class Logical(MachineType):
    """WGSL's bool."""

    def constant(self, number: HostReal) -> Expr:
        return Expr(self, "true" if number else "false")

    def unary(self, name: str, x: Expr) -> Expr:
        return self.let(f"!{x}")

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        return self.let(f"{x} {'!=' if symbol == '^' else symbol} {y}")

    def compare(self, symbol: str, x: Expr, y: Expr) -> Expr:
        if symbol == "==":
            return super().compare(symbol, x, y)
        return ~x & y if symbol == "<" else ~x | y


def count_halves(name: str, x: Expr) -> Expr:
    """Count the bits of a uint64 by its halves, since doing it directly aborts some drivers."""
    low, high = split_words(x)
    if name == "count_ones":
        return count_ones(low) + count_ones(high)
    return select(high == 0, leading_zeros(low) + 32, leading_zeros(high))


class Integer(MachineType):
    """One of WGSL's signed or unsigned integer types."""

    def __init__(self, name: str, dtype: DType) -> None:
        super().__init__(name, dtype)
        self._spelt = lru_cache(CACHE_SIZE)(self._spell)

    def constant(self, number: HostReal) -> Expr:
        return self._spelt(int(number))

    def _spell(self, number: int) -> Expr:
        if is_unsigned(self.dtype):
            return Expr(self, f"{number % (1 << self.width)}{'u' if self.width == 32 else 'lu'}")
        if number == -(1 << 63):
            return Expr(self, f"i64({number + 1} - 1)")
        return Expr(self, f"{self.name}({number})")

    def unary(self, name: str, x: Expr) -> Expr:
        if name == "-":
            return 0 - x
        if name == "~":
            return self.let(f"~{x}")
        if self.width == 64:
            return count_halves(name, x)
        return self.let(f"{'countOneBits' if name == 'count_ones' else 'countLeadingZeros'}({x})")

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        return Expr(self, scope().let(f"{x.code} {symbol} {y.code}"))

    def convert(self, x: Expr, to: MachineType) -> Expr:
        resized = machine(numpy.dtype(f"{kind_of(self.dtype)}{to.dtype.itemsize}"))
        if resized.width != self.width:
            x = resized.let(f"{resized.name}({x})")
            if resized.dtype == _dtypes.INT64:  # Mesa 22 gets the sign wrong if it sees this
                x ^= resized.let(f"i64({hidden_zero()})")
        return x if resized.dtype == to.dtype else to.let(f"bitcast<{to.name}>({x})")

    def bits(self, x: Expr) -> Expr:
        return x.to(self.unsigned.dtype)

    def from_bits(self, bits: Expr) -> Expr:
        return bits.to(self.dtype)


class Real(MachineType):
    """One of WGSL's float types, with each operation rounded as it is written.

    Shader compilers fold, reorder and contract float arithmetic as if it were exact. So each result
    passes through `keep`, which XORs its bits with a zero that is read at run time.
    """

    def _hide(self, name: str, symbol: str, expression: str) -> str:
        """Return WGSL that combines the bits of an expression with the hidden zero by `symbol`."""
        word = self.unsigned.name
        mixed = f"bitcast<{word}>(x) {symbol} {word}({hidden_zero()})"
        name = f"{name}_{self.name}"
        declare(
            f"fn {name}(x: {self.name}) -> {self.name} {{ return bitcast<{self.name}>({mixed}); }}"
        )
        return f"{name}({expression})"

    def keep(self, expression: str) -> Expr:
        """Name the value of an expression in a way that the compiler cannot see through."""
        return self.let(self._hide("keep", "^", expression))

    def _apart(self, x: Expr) -> str:
        """Return a copy that the compiler cannot match with x, to fold x - x or x == x."""
        return self._hide("apart", "|", x.code)

    def constant(self, number: HostReal) -> Expr:
        value = self.dtype.type(number)
        if numpy.finfo(self.dtype).tiny <= abs(value) < numpy.inf:
            text = f"{float(value)!r}{'f' if self.width == 32 else 'lf'}"
            return Expr(self, f"({text})" if value < 0 else text)
        # WGSL cannot spell infinity or NaN, and a visible zero invites x * 0 = 0.
        word = self.unsigned
        bits = word.constant(value.view(word.dtype))
        return Expr(self, f"bitcast<{self.name}>({bits} ^ {word.name}({hidden_zero()}))")

    def unary(self, name: str, x: Expr) -> Expr:
        if name == "-":
            sign = hidden_zero().to(self.unsigned.dtype) | 1 << (self.width - 1)
            return self.from_bits(x.bits() ^ sign)
        return self.keep(f"{name}({x})")

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        return self.keep(f"{x} {symbol} {self._apart(y) if symbol in '-/' else y}")

    def compare(self, symbol: str, x: Expr, y: Expr) -> Expr:
        return super().compare(symbol, x, y if symbol == "<" else Expr(self, self._apart(y)))

    def multiply_add(self, x: Expr, y: Expr, z: Expr) -> Expr:
        return self.let(f"fma({x}, {y}, {z})")

    def convert(self, x: Expr, to: MachineType) -> Expr:
        text = f"{to.name}({x})"
        return to.keep(text) if isinstance(to, Real) else to.let(text)

    def bits(self, x: Expr) -> Expr:
        return self.unsigned.let(f"bitcast<{self.unsigned.name}>({x})")

    def from_bits(self, bits: Expr) -> Expr:
        return self.let(f"bitcast<{self.name}>({bits})")


def _native(target: Target, dtype: DType) -> MachineType | None:
    if dtype == _dtypes.BOOL:
        return Logical("bool", dtype)
    if dtype.itemsize == 8 and not (target.float64 if is_float(dtype) else target.int64):
        return None
    return (Real if is_float(dtype) else Integer)(f"{kind_of(dtype)}{8 * dtype.itemsize}", dtype)


implementations.append(_native)

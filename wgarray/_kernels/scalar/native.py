"""The machine types that WGSL has itself."""

from typing import Any

import numpy

from wgarray import _dtypes
from wgarray._dtypes import DType
from wgarray._kernels.code import Target, declare
from wgarray._kernels.scalar.value import (
    Machine,
    Val,
    count_ones,
    hidden_zero,
    implementations,
    leading_zeros,
    machine,
    select,
    split_words,
)


class Logical(Machine):
    def constant(self, number: Any) -> Val:
        return Val(self, "true" if number else "false")

    def unary(self, name: str, x: Val) -> Val:
        return self.let(f"!{x}")

    def binary(self, symbol: str, x: Val, y: Val) -> Val:
        return self.let(f"{x} {'!=' if symbol == '^' else symbol} {y}")

    def compare(self, symbol: str, x: Val, y: Val) -> Val:
        if symbol == "==":
            return super().compare(symbol, x, y)
        return ~x & y if symbol == "<" else ~x | y


def count_halves(name: str, x: Val) -> Val:
    """Count the bits of a uint64 on its halves. Doing it directly aborts some drivers."""
    low, high = split_words(x)
    if name == "count_ones":
        return count_ones(low) + count_ones(high)
    return select(high == 0, leading_zeros(low) + 32, leading_zeros(high))


class Integer(Machine):
    def constant(self, number: Any) -> Val:
        number = int(number)
        if self.dtype.kind == "u":
            return Val(self, f"{number % (1 << self.width)}{'u' if self.width == 32 else 'lu'}")
        if number == -(1 << 63):
            return Val(self, f"i64({number + 1} - 1)")
        return Val(self, f"{self.name}({number})")

    def unary(self, name: str, x: Val) -> Val:
        if name == "-":
            return 0 - x
        if name == "~":
            return self.let(f"~{x}")
        if self.width == 64:
            return count_halves(name, x)
        return self.let(f"{'countOneBits' if name == 'count_ones' else 'countLeadingZeros'}({x})")

    def binary(self, symbol: str, x: Val, y: Val) -> Val:
        return self.let(f"{x} {symbol} {y}")

    def convert(self, x: Val, to: Machine) -> Val:
        resized = machine(numpy.dtype(f"{self.dtype.kind}{to.dtype.itemsize}"))
        if resized.width != self.width:
            x = resized.let(f"{resized.name}({x})")
            if resized.dtype == _dtypes.INT64:  # Mesa 22 gets the sign wrong if it sees this
                x ^= resized.let(f"i64({hidden_zero()})")
        return x if resized.dtype == to.dtype else to.let(f"bitcast<{to.name}>({x})")

    def bits(self, x: Val) -> Val:
        return x.to(self.unsigned.dtype)

    def from_bits(self, bits: Val) -> Val:
        return bits.to(self.dtype)


class Real(Machine):
    """Shader compilers fold, reorder and contract float arithmetic as if it were exact.

    So each result passes through `keep`, which XORs its bits with a zero read at run time.
    """

    def _hide(self, name: str, symbol: str, expression: str) -> str:
        word = self.unsigned.name
        mixed = f"bitcast<{word}>(x) {symbol} {word}({hidden_zero()})"
        name = f"{name}_{self.name}"
        declare(
            f"fn {name}(x: {self.name}) -> {self.name} {{ return bitcast<{self.name}>({mixed}); }}"
        )
        return f"{name}({expression})"

    def keep(self, expression: str) -> Val:
        return self.let(self._hide("keep", "^", expression))

    def _apart(self, x: Val) -> str:
        """A copy that cannot be recognised, lest x - x become 0 or x == x true."""
        return self._hide("apart", "|", x.code)

    def constant(self, number: Any) -> Val:
        value = self.dtype.type(number)
        if numpy.finfo(self.dtype).tiny <= abs(value) < numpy.inf:
            text = f"{float(value)!r}{'f' if self.width == 32 else 'lf'}"
            return Val(self, f"({text})" if value < 0 else text)
        # WGSL cannot spell infinity or NaN, and a visible zero invites x * 0 = 0.
        word = self.unsigned
        bits = word.constant(value.view(word.dtype))
        return Val(self, f"bitcast<{self.name}>({bits} ^ {word.name}({hidden_zero()}))")

    def unary(self, name: str, x: Val) -> Val:
        if name == "-":
            sign = hidden_zero().to(self.unsigned.dtype) | 1 << (self.width - 1)
            return self.from_bits(x.bits() ^ sign)
        return self.keep(f"{name}({x})")

    def binary(self, symbol: str, x: Val, y: Val) -> Val:
        return self.keep(f"{x} {symbol} {self._apart(y) if symbol in '-/' else y}")

    def compare(self, symbol: str, x: Val, y: Val) -> Val:
        return super().compare(symbol, x, y if symbol == "<" else Val(self, self._apart(y)))

    def multiply_add(self, x: Val, y: Val, z: Val) -> Val:
        return self.let(f"fma({x}, {y}, {z})")

    def convert(self, x: Val, to: Machine) -> Val:
        text = f"{to.name}({x})"
        return to.keep(text) if isinstance(to, Real) else to.let(text)

    def bits(self, x: Val) -> Val:
        return self.unsigned.let(f"bitcast<{self.unsigned.name}>({x})")

    def from_bits(self, bits: Val) -> Val:
        return self.let(f"bitcast<{self.name}>({bits})")


def _native(target: Target, dtype: DType) -> Machine | None:
    if dtype == _dtypes.BOOL:
        return Logical("bool", dtype)
    if dtype.itemsize == 8 and not (target.float64 if dtype.kind == "f" else target.int64):
        return None
    return (Real if dtype.kind == "f" else Integer)(f"{dtype.kind}{8 * dtype.itemsize}", dtype)


implementations.append(_native)

"""int64 and uint64 for devices that lack them, on the functions in pairs.wgsl."""

from typing import Any

from wgarray._dtypes import BOOL, FLOAT32, UINT32, DType
from wgarray._kernels.code import Target, declare, wgsl_file
from wgarray._kernels.scalar.native import count_halves
from wgarray._kernels.scalar.value import Machine, Val, implementations, machine, u32

_FUNCTIONS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "<<": "left",
    ">>": "right",
}


class Pair(Machine):
    native = False

    def _call(self, name: str, *arguments: Val) -> str:
        declare(wgsl_file("pairs"))
        differs = name in ("divide", "right", "less", "to_f32") and self.dtype.kind == "i"
        return f"pair_{name}{'_signed' * differs}({', '.join(map(str, arguments))})"

    def constant(self, number: Any) -> Val:
        high, low = divmod(int(number) % (1 << 64), 1 << 32)
        return Val(self, f"vec2({low:#x}u, {high:#x}u)")

    def unary(self, name: str, x: Val) -> Val:
        if name in ("-", "~"):
            return 0 - x if name == "-" else self.let(f"~{x}")
        return count_halves(name, x)

    def binary(self, symbol: str, x: Val, y: Val) -> Val:
        if symbol in _FUNCTIONS:
            return self.let(self._call(_FUNCTIONS[symbol], x, y))
        return self.let(f"{x} {symbol} {y}")

    def compare(self, symbol: str, x: Val, y: Val) -> Val:
        truth = machine(BOOL)
        if symbol == "==":
            return truth.let(f"all({x} == {y})")
        return truth.let(
            self._call("less", x, y) if symbol == "<" else "!" + self._call("less", y, x)
        )

    def convert(self, x: Val, to: Machine) -> Val:
        if isinstance(x.type, Pair) and isinstance(to, Pair):
            return Val(to, x.code)
        if to.dtype == FLOAT32:
            return to.let(self._call("to_f32", x))
        if x.dtype == FLOAT32:
            return to.let(self._call("from_f32", x))
        if isinstance(x.type, Pair):
            return u32(f"{x}.x").to(to.dtype)
        high = (x >> 31).to(UINT32) if x.dtype.kind == "i" else u32(0)
        return to.let(f"vec2({x.to(UINT32)}, {high})")

    def bits(self, x: Val) -> Val:
        return Val(self.unsigned, x.code)

    def from_bits(self, bits: Val) -> Val:
        return Val(self, bits.code)


def _pair(target: Target, dtype: DType) -> Machine | None:
    missing = dtype.kind in "iu" and dtype.itemsize == 8 and not target.int64
    return Pair("vec2<u32>", dtype) if missing else None


implementations.append(_pair)

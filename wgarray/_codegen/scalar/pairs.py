"""Emulated int64 and uint64 for devices that lack them, by the functions in pairs.wgsl."""

from wgarray._codegen.scalar.native import count_halves
from wgarray._codegen.scalar.value import Expr, HostReal, MachineType, implementations, machine, u32
from wgarray._codegen.target import Target
from wgarray._codegen.writer import declare, scope, wgsl_file
from wgarray._dtypes import BOOL, FLOAT32, UINT32, DType, is_integer, is_signed

_FUNCTIONS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "<<": "left",
    ">>": "right",
}


def _shifted(symbol: str, x: Expr, count: int) -> str:
    """Return the WGSL of an unsigned pair that is shifted by a constant from 1 to 63."""
    order, back = (1, ">>") if symbol == "<<" else (-1, "<<")
    giver, taker = [f"{x}.x", f"{x}.y"][::order]
    moved = f"{giver} {symbol} {count % 32}u"
    joined = f"({taker} {symbol} {count}u) | ({giver} {back} {32 - count}u)"
    words = [moved, joined] if count < 32 else ["0u", moved]
    return f"vec2({', '.join(words[::order])})"


class Pair(MachineType):
    """A 64-bit integer type, held as a vector of its low and high words."""

    native = False

    def _call(self, name: str, *arguments: Expr) -> str:
        declare(wgsl_file("pairs"))
        differs = name in ("divide", "right", "less", "to_f32") and is_signed(self.dtype)
        return f"pair_{name}{'_signed' * differs}({', '.join(map(str, arguments))})"

    def constant(self, number: HostReal) -> Expr:
        high, low = divmod(int(number) % (1 << 64), 1 << 32)
        return Expr(self, f"vec2({low:#x}u, {high:#x}u)")

    def unary(self, name: str, x: Expr) -> Expr:
        if name in ("-", "~"):
            return 0 - x if name == "-" else self.let(f"~{x}")
        return count_halves(name, x)

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        if scope().target.through_fxc and symbol in ("<<", ">>") and not is_signed(self.dtype):
            count = y.code.removesuffix("u")
            if count.isdigit() and 0 < int(count) < 64:  # FXC is slow to fold it into the call
                return self.let(_shifted(symbol, x, int(count)))
        if symbol in _FUNCTIONS:
            return self.let(self._call(_FUNCTIONS[symbol], x, y))
        return self.let(f"{x} {symbol} {y}")

    def compare(self, symbol: str, x: Expr, y: Expr) -> Expr:
        truth = machine(BOOL)
        if symbol == "==":
            return truth.let(f"all({x} == {y})")
        return truth.let(
            self._call("less", x, y) if symbol == "<" else "!" + self._call("less", y, x)
        )

    def convert(self, x: Expr, to: MachineType) -> Expr:
        if isinstance(x.type, Pair) and isinstance(to, Pair):
            return Expr(to, x.code)
        if to.dtype == FLOAT32:
            return to.let(self._call("to_f32", x))
        if x.dtype == FLOAT32:
            return to.let(self._call("from_f32", x))
        if isinstance(x.type, Pair):
            return u32(f"{x}.x").to(to.dtype)
        high = (x >> 31).to(UINT32) if is_signed(x.dtype) else u32(0)
        return to.let(f"vec2({x.to(UINT32)}, {high})")

    def bits(self, x: Expr) -> Expr:
        return Expr(self.unsigned, x.code)

    def from_bits(self, bits: Expr) -> Expr:
        return Expr(self, bits.code)


def _pair(target: Target, dtype: DType) -> MachineType | None:
    missing = is_integer(dtype) and dtype.itemsize == 8 and not target.int64
    return Pair("vec2<u32>", dtype) if missing else None


implementations.append(_pair)

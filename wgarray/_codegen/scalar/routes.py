"""Machine types that WGSL has, but some of whose operations the device cannot be trusted with.

Every operator of an `Expr` comes through its machine type. So no kernel can reach an instruction
that `Target.avoids` names, and none needs to know which route it is given.
"""

from wgarray._codegen.scalar import real, softfloat
from wgarray._codegen.scalar.native import Integer, Real
from wgarray._codegen.scalar.tracing import Var, wgsl_function, when
from wgarray._codegen.scalar.value import (
    Expr,
    MachineType,
    from_bits,
    implementations,
    join_words,
    select,
    split_words,
    u32,
)
from wgarray._codegen.target import Target
from wgarray._codegen.writer import declare, wgsl_file
from wgarray._dtypes import FLOAT32, FLOAT64, DType, is_integer, is_signed, kind_of


def _own(like: Expr, expression: str) -> Expr:
    """Return the device's own value of some WGSL, which nothing has checked yet."""
    assert isinstance(like.type, Real)
    return like.type.keep(expression)


@wgsl_function
def _checked_quotient(x: Expr, y: Expr) -> Expr:
    return real.checked_quotient(x, y, _own(y, f"{y.like(1)} / {y}"), softfloat.divide)


@wgsl_function
def _checked_root(x: Expr) -> Expr:
    """Take the device's square root of a float64, or one in integers unless it proves to be right.

    With h for half a gap, a root r is right if x - r * r is within 2 r h of h * h. That remainder
    and 2 r h are multiples of 4 h * h, so it is enough that the remainder is within 2 r h of zero.
    """
    root = real.absolute(_own(x, f"sqrt({x})"))
    twice = from_bits(root.bits() + (1 << softfloat.POINT), FLOAT64)
    is_right = real.is_nearest(root, real.fused(-root, root, x), twice)
    result = Var(select(real.is_zero(x), x, root))
    with when(~(is_right | real.is_zero(x))):
        result.set(softfloat.sqrt(x))
    return result.get()


def _with_zero(result: Expr, signs: Expr) -> Expr:
    """Return `result`, but if it is zero, give it the top bit of `signs`."""
    zero = from_bits(signs & 1 << signs.type.width - 1, result.dtype)
    return select(real.is_zero(result), zero, result)


class RoutedReal(Real):
    """A native float type that takes an exact route around each operation that is avoided."""

    def __init__(self, name: str, dtype: DType, avoids: frozenset[str]) -> None:
        super().__init__(name, dtype)
        self._avoids = avoids
        self.converts_itself = self._routes("convert")

    def _routes(self, operation: str) -> bool:
        return f"{operation}-{self.name}" in self._avoids

    def unary(self, name: str, x: Expr) -> Expr:
        if name == "-" or not self._routes(name):
            return super().unary(name, x)
        if name == "floor":
            return softfloat.floor(x)
        return _checked_root(x) if real.has_fused_multiply_add(x) else softfloat.sqrt(x)

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        if symbol == "/" and self._routes("divide"):
            if self.dtype == FLOAT32:  # this stays an estimate, which `real.divide` corrects
                return real.special_quotient(x, y, super().binary(symbol, x, y))
            return (_checked_quotient if real.has_fused_multiply_add(x) else softfloat.divide)(x, y)
        result = super().binary(symbol, x, y)
        if not self._routes("zeros"):
            return result
        a, b = x.bits(), y.bits()
        return _with_zero(result, a & b if symbol == "+" else a & ~b if symbol == "-" else a ^ b)

    def multiply_add(self, x: Expr, y: Expr, z: Expr) -> Expr:
        result = super().multiply_add(x, y, z)
        if not self._routes("zeros"):
            return result
        return _with_zero(result, (x.bits() ^ y.bits()) & z.bits())

    def compare(self, symbol: str, x: Expr, y: Expr) -> Expr:
        return (softfloat.compare if self._routes("compare") else super().compare)(symbol, x, y)

    def convert(self, x: Expr, to: MachineType) -> Expr:
        return softfloat.convert(x, to.dtype) if self.converts_itself else super().convert(x, to)


class RoutedInteger(Integer):
    """A native 64-bit integer type that is divided as a pair of words.

    wgpu guards each division with a `select`, which Metal finds ambiguous for 64-bit integers.
    """

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        if symbol != "/":
            return super().binary(symbol, x, y)
        declare(wgsl_file("pairs"))
        pairs = ", ".join("vec2({}, {})".format(*split_words(z.bits())) for z in (x, y))
        found = self.let(f"pair_divide{'_signed' * is_signed(self.dtype)}({pairs})")
        return join_words(u32(f"{found}.x"), u32(f"{found}.y")).to(self.dtype)


def _routed(target: Target, dtype: DType) -> MachineType | None:
    name = f"{kind_of(dtype)}{8 * dtype.itemsize}"
    if is_integer(dtype) and dtype.itemsize == 8 and target.int64 and "divide-i64" in target.avoids:
        return RoutedInteger(name, dtype)
    is_native = dtype == FLOAT32 or (dtype == FLOAT64 and target.float64)
    if is_native and any(word.endswith(f"-{name}") for word in target.avoids):
        return RoutedReal(name, dtype, target.avoids)
    return None


implementations.insert(0, _routed)  # ahead of the plain native types

"""Integer operations with NumPy's results. Callers wrap the result to a narrow dtype."""

from wgarray._codegen.scalar.tracing import Var, leave_if, loop, wgsl_function
from wgarray._codegen.scalar.value import Expr, count_ones, larger, select, smaller
from wgarray._dtypes import is_signed


def _is_signed(x: Expr) -> bool:
    return is_signed(x.dtype)


def absolute(x: Expr) -> Expr:
    return select(x < 0, -x, x) if _is_signed(x) else x


def sign(x: Expr) -> Expr:
    return larger(smaller(x, 1), -1) if _is_signed(x) else smaller(x, 1)


@wgsl_function
def truncated_divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """Return the quotient and the remainder as in C, or zeros for a zero divisor.

    It works on magnitudes, since signed `%` is wrong on NVIDIA's driver and on OpenGL.
    """
    quotient = (absolute(x).bits() / larger(absolute(y).bits(), 1)).to(x.dtype)
    if _is_signed(x):
        quotient = select((x ^ y) < 0, -quotient, quotient)
    return select(y == 0, (x.like(0), x.like(0)), (quotient, x - quotient * y))


@wgsl_function
def floored_divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """Return the quotient and the remainder as in Python, or zeros for a zero divisor."""
    quotient, rest = truncated_divmod(x, y)
    if not _is_signed(x):
        return quotient, rest
    return select((rest != 0) & ((rest ^ y) < 0), (quotient - 1, rest + y), (quotient, rest))


@wgsl_function
def power(x: Expr, y: Expr) -> Expr:
    """Return x ** y by repeated squaring. The caller has refused negative exponents."""
    state = Var((x.like(1), x, y.bits()))
    with loop():
        result, base, rest = state.get()
        leave_if(rest == 0)
        state.set((select((rest & 1) == 1, result * base, result), base * base, rest >> 1))
    return state.get()[0]


def reciprocal(x: Expr) -> Expr:
    return select(absolute(x) == 1, x, 0)


def count_bits(x: Expr) -> Expr:
    """Count the set bits of |x|."""
    return count_ones(absolute(x).bits())


@wgsl_function
def gcd(x: Expr, y: Expr) -> Expr:
    state = Var((absolute(x).bits(), absolute(y).bits()))
    with loop():
        a, b = state.get()
        leave_if(b == 0)
        state.set((b, a - a / b * b))
    return state.get()[0].to(x.dtype)


def lcm(x: Expr, y: Expr) -> Expr:
    return (absolute(x).bits() / larger(gcd(x, y).bits(), 1)).to(x.dtype) * absolute(y)


def left_shift(x: Expr, count: Expr) -> Expr:
    """Shift left. A count that is negative, or at least the width, shifts every bit out."""
    width = x.type.width
    return select(count.bits() < width, x << (count & width - 1), 0)


def right_shift(x: Expr, count: Expr) -> Expr:
    """Shift right. A count that is negative, or at least the width, shifts every bit out."""
    width = x.type.width
    shifted = x >> smaller(count.bits(), width - 1)
    return shifted if _is_signed(x) else select(count < width, shifted, 0)

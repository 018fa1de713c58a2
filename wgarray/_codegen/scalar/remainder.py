"""Exact floating-point remainders, by long division of the mantissas."""

import math

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, leave_if, loop, wgsl_function
from wgarray._codegen.scalar.value import Expr, leading_zeros, select, smaller
from wgarray._dtypes import FLOAT32, INT32, INT64

DIGIT_BITS = 18  # a float32 estimate of a digit this long is off by less than one


def _approximate(x: Expr) -> Expr:
    """Return a signed mantissa as a float32, in units that depend only on its width."""
    return (x >> 24 if x.dtype == INT64 else x).to(INT32).to(FLOAT32)


def estimate_inverse(divisor: Expr) -> Expr:
    """Return the approximate reciprocal of a mantissa, as `divide_digit` takes it."""
    return 1 / _approximate(divisor)


def divide_digit(rest: Expr, divisor: Expr, inverse: Expr, bits: Expr) -> tuple[Expr, Expr]:
    """Return one digit of (rest << bits) / divisor, and the remainder. Both may be negative.

    The remainder is smaller than the divisor, so wrapping arithmetic finds it exactly.
    """
    estimate = _approximate(rest) * inverse * real.power_of_two(bits, inverse)
    digit = real.floor(estimate + 0.5).to(INT32).to(rest.dtype)
    return digit, (rest << bits) - digit * divisor


@wgsl_function
def fmod(x: Expr, y: Expr) -> Expr:
    """Return the remainder that has the sign of x, as C's fmod does."""
    signed = INT64 if x.type.width == 64 else INT32
    (top, top_exponent), (bottom, exponent) = real.unpack(x), real.unpack(y)
    undefined = ~real.is_finite(x) | real.is_nan(y) | real.is_zero(y)
    unchanged = real.magnitude_bits(x) < real.magnitude_bits(y)
    divisor = bottom.to(signed)
    inverse = estimate_inverse(divisor)
    state = Var((top.to(signed), select(undefined | unchanged, 0, top_exponent - exponent)))
    with loop():
        rest, left = state.get()
        bits = smaller(left, DIGIT_BITS)
        state.set((divide_digit(rest, divisor, inverse, bits)[1], left - bits))
        leave_if(left == bits)
    rest = state.get()[0]
    size = select(rest < 0, rest + divisor, rest).bits()
    shift = leading_zeros(size | 1).to(INT32) - (x.type.width - 1 - real.fraction_bits(x))
    found = real.pack(real.sign_bit(x), exponent - shift, size << (shift + 2), x)
    found = select(size == 0, real.copy_sign(x.like(0), x), found)
    return select(undefined, math.nan, select(unchanged, x, found))


def _wraps(rest: Expr, y: Expr) -> Expr:
    """Return whether a truncated remainder has the wrong sign for floored division."""
    return (real.sign_bit(rest) ^ real.sign_bit(y)) & ~real.is_zero(rest)


@wgsl_function
def remainder(x: Expr, y: Expr) -> Expr:
    """Return the remainder that has the sign of y, as Python's % does."""
    rest = fmod(x, y)
    return real.copy_sign(select(_wraps(rest, y), rest + y, rest), y)


@wgsl_function
def floor_divide(x: Expr, y: Expr) -> Expr:
    """Return Python's x // y, which agrees with % even where x / y rounds up to a whole number."""
    rest = fmod(x, y)
    quotient = real.divide(x - select(real.is_zero(y), 0, rest), y)
    quotient = select(_wraps(rest, y), quotient - 1, quotient)
    whole = real.floor(quotient)
    whole = select(real.less(x.like(0.5), quotient - whole), whole + 1, whole)
    zero = select(real.sign_bit(x) ^ real.sign_bit(y), x.like(-0.0), 0)
    return select(real.is_zero(quotient), zero, whole)

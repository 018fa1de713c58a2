"""Floating-point operations with IEEE 754's results, NaN and signed zero included."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from wgarray._codegen.scalar.tracing import Var, wgsl_function, when
from wgarray._codegen.scalar.value import (
    Expr,
    HostReal,
    from_bits,
    hidden_zero,
    larger,
    leading_zeros,
    multiply_add,
    select,
    smaller,
)
from wgarray._codegen.writer import scope
from wgarray._dtypes import FLOAT32, INT32, UINT32


def fraction_bits(x: Expr) -> int:
    """Return the number of bits after the point in the type of x: 23 or 52."""
    return int(numpy.finfo(x.dtype).nmant)


def bias(x: Expr) -> int:
    """Return the bias of the exponent in the type of x: 127 or 1023."""
    return int(numpy.finfo(x.dtype).maxexp) - 1


def _sign_mask(x: Expr) -> int:
    return 1 << (x.type.width - 1)


def _infinity_bits(x: Expr) -> int:
    return (2 * bias(x) + 1) << fraction_bits(x)


def magnitude_bits(x: Expr) -> Expr:
    """Return the bits of |x|. They are in the order of the magnitudes, with NaN above infinity."""
    return x.bits() & _sign_mask(x) - 1


def is_nan(x: Expr) -> Expr:
    return magnitude_bits(x) > _infinity_bits(x)


def is_inf(x: Expr) -> Expr:
    return magnitude_bits(x) == _infinity_bits(x)


def is_finite(x: Expr) -> Expr:
    return magnitude_bits(x) < _infinity_bits(x)


def is_zero(x: Expr) -> Expr:
    return magnitude_bits(x) == 0


def sign_bit(x: Expr) -> Expr:
    return x.bits() >= _sign_mask(x)


def absolute(x: Expr) -> Expr:
    return from_bits(magnitude_bits(x), x.dtype)


def copy_sign(x: Expr, y: Expr) -> Expr:
    return from_bits(magnitude_bits(x) | y.bits() & _sign_mask(y), x.dtype)


def _opaque(condition: Expr) -> Expr:
    """Hide a comparison from the compiler, which would turn `not (a < b)` into `a >= b`.

    The two differ for NaN.
    """
    return (condition.to(UINT32) ^ hidden_zero()) != 0


def less(x: Expr, y: Expr) -> Expr:
    return _opaque(x < y)


def less_equal(x: Expr, y: Expr) -> Expr:
    return _opaque(x <= y)


def equal(x: Expr, y: Expr) -> Expr:
    return _opaque(x == y)


def maximum(x: Expr, y: Expr) -> Expr:
    return select(is_nan(x) | (~is_nan(y) & (y < x)), x, y)


def minimum(x: Expr, y: Expr) -> Expr:
    return select(is_nan(x) | (~is_nan(y) & (x < y)), x, y)


def heaviside(x: Expr, at_zero: Expr) -> Expr:
    return select(is_nan(x), x, select(is_zero(x), at_zero, select(sign_bit(x), 0, x.like(1))))


def sign(x: Expr) -> Expr:
    return select(is_nan(x), x, select(is_zero(x), 0, copy_sign(x.like(1), x)))


def floor(x: Expr) -> Expr:
    return x.type.unary("floor", x)


def ceil(x: Expr) -> Expr:
    return -floor(-x)


def trunc(x: Expr) -> Expr:
    return copy_sign(floor(absolute(x)), x)


def rint(x: Expr) -> Expr:
    """Round to the nearest whole number, and ties to the even one."""
    whole = 2.0 ** fraction_bits(x)  # from here on every float is whole
    size = absolute(x)
    return select(size < whole, copy_sign((size + whole) - whole, x), x)


def power_of_two(exponent: Expr, like: Expr) -> Expr:
    """Return 2 ** exponent in the type of `like`, for an int32 in the range of normal numbers."""
    field = (exponent + bias(like)).to(UINT32).to(like.type.unsigned.dtype)
    return from_bits(field << fraction_bits(like), like.dtype)


@wgsl_function
def unpack(x: Expr) -> tuple[Expr, Expr]:
    """Return an integer m whose top bit is at `fraction_bits`, and an int32 e: |x| = 1.m * 2 ** e.

    x must be finite and not zero. Subnormals are right even where the driver flushes them.
    """
    point, size = fraction_bits(x), magnitude_bits(x)
    field = (size >> point).to(INT32)
    shift = select(field == 0, leading_zeros(size).to(INT32) - (x.type.width - 1 - point), 0)
    mantissa = (size << shift) & (1 << point) - 1 | 1 << point
    return mantissa, larger(field, 1) - shift - bias(x)


def pack(negative: Expr, exponent: Expr, mantissa: Expr, like: Expr) -> Expr:
    """Round 1.m * 2 ** exponent to the nearest float, with overflow and gradual underflow.

    The top bit of `mantissa` is two places above `fraction_bits`. Its last bit is sticky: it is
    set if anything nonzero lies beyond.
    """
    return from_bits(
        round_fields(negative, exponent, mantissa, fraction_bits(like), bias(like)), like.dtype
    )


@wgsl_function
def round_fields(negative: Expr, exponent: Expr, mantissa: Expr, point: int, offset: int) -> Expr:
    """Return the bits of `pack`, in a format with `point` fraction bits and the bias `offset`."""
    infinity = (2 * offset + 1) << point
    field = smaller(exponent + offset, 2 * offset + 1)
    shift = smaller(larger(1 - field, 0), point + 4)
    kept = mantissa >> shift
    kept |= ((kept << shift) != mantissa).to(kept.dtype)
    rounded = (kept + 1 + ((kept >> 2) & 1)) >> 2
    # The leading bit, and a carry out of the rounding, add themselves to the exponent field.
    bits = (larger(field - 1, 0).to(UINT32).to(kept.dtype) << point) + rounded
    return smaller(bits, infinity) | negative.to(kept.dtype) << infinity.bit_length()


def has_fused_multiply_add(x: Expr) -> bool:
    """Return whether the target's `fma` rounds only once for the type of x."""
    target = scope().target
    return target.fused_float32 if x.dtype == FLOAT32 else target.fused_float64


def fused(x: Expr, y: Expr | HostReal, z: Expr | HostReal) -> Expr:
    """Return x * y + z, which is rounded once on a target that `has_fused_multiply_add`."""
    return from_bits(
        multiply_add(x, y, z).bits() ^ hidden_zero().to(x.type.unsigned.dtype), x.dtype
    )


def special_quotient(x: Expr, y: Expr, ordinary: Expr) -> Expr:
    """Return x / y where either is zero, infinite or NaN, and `ordinary` elsewhere."""
    large, small = is_inf(x) | is_zero(y), is_zero(x) | is_inf(y)
    signed = from_bits(x.bits() ^ y.bits(), x.dtype)
    limit = copy_sign(select(large, x.like(math.inf), 0), signed)
    return select(
        is_nan(x) | is_nan(y) | (large & small), math.nan, select(large | small, limit, ordinary)
    )


def special_root(x: Expr, ordinary: Expr) -> Expr:
    """Return `ordinary` where x is positive and finite, and sqrt(x) elsewhere."""
    root = select(is_finite(x), ordinary, x)
    return select(is_zero(x), x, select(sign_bit(x), math.nan, root))


def is_within(x: Expr, exponent: int) -> Expr:
    """Return whether 2 ** -exponent <= |x| < 2 ** exponent."""
    point = fraction_bits(x)
    return magnitude_bits(x) - (bias(x) - exponent << point) < 2 * exponent << point


def _is_moderate(x: Expr) -> Expr:
    """Return whether a float32 is of a size at which no correction term underflows."""
    return is_within(x, 40)


def _is_checkable(x: Expr) -> Expr:
    """Return whether half an ulp of the product of two such floats is sure to be normal."""
    return is_within(x, (bias(x) - fraction_bits(x) - 3) // 2)


def is_nearest(result: Expr, rest: Expr, slope: Expr) -> Expr:
    """Return whether |rest| is less than |slope| times half the gap from `result` towards zero.

    `slope` must be checkable, and the answer is false unless `result` is. The bound is then a
    float, so a `rest` that was rounded is below it only if the true one is.
    """
    point = fraction_bits(result)
    binade = magnitude_bits(result) - 1 & _infinity_bits(result)
    bound = magnitude_bits(slope) + binade - (bias(result) + point + 1 << point)
    return _is_checkable(result) & (magnitude_bits(rest) < bound)


def checked_quotient(x: Expr, y: Expr, inverse: Expr, exact: Callable[[Expr, Expr], Expr]) -> Expr:
    """Divide with an estimate of 1 / y and a fused `fma`, and by `exact` unless that proves right.

    The proof is the remainder x - q * y, so it holds however poor the estimate is. One that is
    within a few ulp fails only for a quotient that is extremely near to a tie.
    """
    minus_y, estimate = -y, x * inverse
    quotient = fused(fused(minus_y, estimate, x), inverse, estimate)
    is_right = is_nearest(quotient, fused(minus_y, quotient, x), y)
    zero = from_bits((x.bits() ^ y.bits()) & _sign_mask(x), x.dtype)
    result = Var(select(is_zero(x), zero, quotient))
    with when(~((is_right | is_zero(x)) & _is_checkable(y))):
        result.set(exact(x, y))
    return result.get()


@wgsl_function
def _divide_by_integers(x: Expr, y: Expr) -> Expr:
    """Divide any two float32, correcting an estimate by its exact integer remainder."""
    (top, top_exponent), (bottom, bottom_exponent) = unpack(x), unpack(y)
    below = top < bottom
    top = select(below, top << 1, top)
    divisor = bottom.to(FLOAT32)
    # An estimate of top * 2 ** 24 / bottom is off by little, so its remainder fits in 32 bits.
    quotient = (top.to(FLOAT32) / divisor * 2.0**24).to(INT32)
    rest = (top << 24).to(INT32) - quotient * bottom.to(INT32)
    step = floor(rest.to(FLOAT32) / divisor + 0.5).to(INT32)
    rest -= step * bottom.to(INT32)
    quotient += step - (rest < 0).to(INT32)
    mantissa = quotient.to(UINT32) << 1 | (rest != 0).to(UINT32)
    exponent = top_exponent - bottom_exponent - below.to(INT32)
    return special_quotient(x, y, pack(sign_bit(x) ^ sign_bit(y), exponent, mantissa, x))


@wgsl_function
def _divide_float32(x: Expr, y: Expr) -> Expr:
    if not has_fused_multiply_add(x):
        return _divide_by_integers(x, y)
    if "divide-f32" in scope().target.avoids:
        return checked_quotient(x, y, 1 / y, _divide_by_integers)
    # This needs the right reciprocal where every bit of y is set, which a probe makes sure of.
    # Outside the branch, what depends on y alone can be shared by many quotients.
    minus_y, inverse = -y, 1 / y
    inverse = fused(fused(minus_y, inverse, 1), inverse, inverse)
    estimate = quotient = x * inverse
    for _ in range(2):
        quotient = multiply_add(fused(minus_y, quotient, x), inverse, quotient)
    result = Var(copy_sign(quotient, estimate))
    with when(~((_is_moderate(x) | is_zero(x)) & _is_moderate(y))):
        result.set(_divide_by_integers(x, y))
    return result.get()


def divide(x: Any, y: Any) -> Expr:
    """Return the correctly rounded quotient. A GPU's own float32 one is wrong for 29% of pairs."""
    x, y = (x, x.like(y)) if isinstance(x, Expr) else (y.like(x), y)
    return _divide_float32(x, y) if x.dtype == FLOAT32 else x / y


@wgsl_function
def _corrected_product(x: Expr, scale: Expr, negated: Expr, inverse: Expr) -> Expr:
    """Return x * scale * inverse, corrected by its remainder. `negated` is -1 / inverse."""
    scaled = x * scale
    estimate = scaled * inverse
    rest = fused(estimate, negated, scaled)
    return select(is_finite(rest) & ~is_zero(rest), fused(rest, inverse, estimate), estimate)


def division_by(y: Expr) -> Callable[[Expr], Expr]:
    """Return a function that divides by `y`, for a kernel that has many such quotients.

    Where `fma` is fused, they share one reciprocal, and have no branch to keep them from
    overlapping. One near to a tie or to underflow may be misrounded, but `y / y` is exactly 1.
    """
    if not (y.type.native and has_fused_multiply_add(y)):
        return lambda x: divide(x, y)
    size, far = absolute(y), 2.0 ** (bias(y) // 2)
    scale = select(size > far, 1 / far, select(size < 1 / far, far, y.like(1)))
    scaled = y * scale  # so that the reciprocal neither overflows nor underflows
    negated, inverse = -scaled, divide(1, scaled)
    return lambda x: _corrected_product(x, scale, negated, inverse)


@wgsl_function
def _sqrt_float32(x: Expr) -> Expr:
    mantissa, exponent = unpack(x)
    mantissa <<= exponent & 1
    # The root of mantissa * 2 ** 25 has 25 bits; correct the hardware's estimate of it.
    estimate = x.type.unary("sqrt", mantissa.to(FLOAT32) * 2.0**25)
    root, square = estimate.to(INT32), (mantissa << 25).to(INT32)
    root += floor((square - root * root).to(FLOAT32) / (estimate * 2) + 0.5).to(INT32)
    rest = square - root * root
    root -= (rest < 0).to(INT32)
    # A root is never a tie, never subnormal and never overflows.
    bits = (((exponent >> 1) + 126) << 23) + ((root + 1) >> 1)
    return special_root(x, from_bits(bits.to(UINT32), FLOAT32))


def sqrt(x: Expr) -> Expr:
    """Return the correctly rounded square root."""
    return _sqrt_float32(x) if x.dtype == FLOAT32 else x.type.unary("sqrt", x)

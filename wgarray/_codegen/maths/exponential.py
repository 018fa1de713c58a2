"""Exponentials, logarithms, powers and roots."""

import math
from collections.abc import Callable

from wgarray._codegen.maths.double_word import (
    DoubleWord,
    exact_product,
    exact_sum,
    ordered_sum,
    times_constant,
)
from wgarray._codegen.maths.polynomials import for_precision, polynomial
from wgarray._codegen.maths.tables import exponential as tables
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, from_bits, larger, multiply_add, select, smaller
from wgarray._dtypes import INT32


def scale(x: Expr, exponent: Expr) -> Expr:
    """Return x * 2 ** exponent, for x near 1 and an int32 of up to twice the largest exponent."""
    half = exponent >> 1
    return x * real.power_of_two(half, x) * real.power_of_two(exponent - half, x)


def clamp_exponent(x: Expr) -> Expr:
    """Limit x to a little beyond where exp(x) overflows or vanishes."""
    limit = (real.bias(x) + real.fraction_bits(x) + 4) * math.log(2)
    return smaller(larger(x, -limit), limit)


@wgsl_function
def exp_parts(x: Expr, extra: Expr) -> tuple[Expr, Expr, Expr]:
    """Return an int32 k and floats r and t, with exp(x + extra) = 2 ** k * (1 + r + t).

    The caller must have clamped x, and `extra` is at most a few ulp of it.
    """
    ln2_high, ln2_low = for_precision(tables.LN2, x)
    k = real.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - k * ln2_high  # exact: ln2_high has few bits
    correction = extra - k * ln2_low
    r = rest + correction
    return k.to(INT32), r, multiply_add(r * r, polynomial(r, tables.EXP), (rest - r) + correction)


def exp_wide(x: Expr, extra: Expr) -> Expr:
    """Return exp(x + extra), for x other than NaN."""
    k, r, tail = exp_parts(clamp_exponent(x), extra)
    high, low = ordered_sum(x.like(1), r)
    return scale(high + (low + tail), k)


def _exp_float32(x: Expr) -> Expr:
    """Return exp(x) in a third of the instructions of `exp_wide`.

    It converts no float to an integer, which is slow on a GPU.
    """
    ln2_high, ln2_low = for_precision(tables.LN2, x)
    bounded, shifter = clamp_exponent(x), 1.5 * 2.0**23
    shifted = real.fused(bounded, x.like(1 / math.log(2)), x.like(shifter))  # its low bits are k
    k, whole = shifted - shifter, shifted.bits()
    rest = real.fused(k, x.like(-ln2_high), bounded)
    r = multiply_add(k, -ln2_low, rest)
    near_one = real.fused(r * r, polynomial(r, tables.EXP), r) + 1
    # Half of the scaling is added to the exponent's field, where the shifter's bits fall off.
    half = whole >> 1
    scaled = from_bits(near_one.bits() + (half << 23), x.dtype)
    return scaled * from_bits((whole - half + 127) << 23, x.dtype)


@wgsl_function
def exp(x: Expr) -> Expr:
    if x.type.width == 32:
        return select(real.is_nan(x), x, _exp_float32(x))
    return select(real.is_nan(x), x, exp_wide(x, x.like(0)))


@wgsl_function
def expm1(x: Expr) -> Expr:
    # Below -40 the answer is -1 in either precision.
    k, r, tail = exp_parts(clamp_exponent(larger(x, -40)), x.like(0))
    one = real.power_of_two(-smaller(k, 100), x)  # 1, scaled as the rest is
    high, low = ordered_sum(1 - one, r)
    return select(real.is_nan(x) | (k == 0) & (x * x < 1e-36), x, scale(high + (low + tail), k))


@wgsl_function
def exp2(x: Expr) -> Expr:
    limit = real.bias(x) + real.fraction_bits(x) + 4
    bounded = smaller(larger(x, -limit), limit)
    k = real.rint(bounded)
    r, extra = times_constant(DoubleWord(bounded - k, x.like(0)), tables.LN2_WIDE)
    high, low = ordered_sum(x.like(1), r)
    tail = multiply_add(r * r, polynomial(r, tables.EXP), extra * high)
    return select(real.is_nan(x), x, scale(high + (low + tail), k.to(INT32)))


@wgsl_function
def log_parts(x: Expr) -> tuple[Expr, Expr]:
    """Return floats e and f with |x| = 2 ** e * (1 + f), and sqrt(1/2) <= 1 + f <= sqrt(2)."""
    mantissa, exponent = real.unpack(x)
    point = real.fraction_bits(x)
    upper = mantissa > int(math.sqrt(2) * 2**point)
    field = select(upper, mantissa.like(real.bias(x) - 2 << point), real.bias(x) - 1 << point)
    return (exponent + upper.to(INT32)).to(x.dtype), from_bits(mantissa + field, x.dtype) - 1


def special_log(x: Expr, ordinary: Expr) -> Expr:
    """Return `ordinary` where x is positive and finite, and log(x) elsewhere."""
    result = select(real.sign_bit(x), math.nan, select(real.is_finite(x), ordinary, x))
    return select(real.is_zero(x), -math.inf, result)


@wgsl_function
def log_near(x: Expr, extra: Expr) -> Expr:
    """Return log(x) + extra, for a positive finite x and an `extra` that is small beside log(2)."""
    # log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f.
    ln2_high, ln2_low = for_precision(tables.LN2, x)
    e, f = log_parts(x)
    s, half_square = f / (f + 2), f * f * 0.5
    z = s * s
    series = z * multiply_add(z, polynomial(z, tables.ATANH), 2 / 3)
    small = half_square - multiply_add(s, half_square + series, multiply_add(e, ln2_low, extra))
    return e * ln2_high + (f - small)


@wgsl_function
def log(x: Expr) -> Expr:
    return special_log(x, log_near(x, x.like(0)))


@wgsl_function
def log1p(x: Expr) -> Expr:
    total, lost = exact_sum(x.like(1), x)
    found = special_log(total, log_near(total, select(x < 1e30, lost / total, 0)))
    return select(real.magnitude_bits(x) < x.like(1e-18).bits(), x, found)


def twice_atanh(top: Expr, bottom: DoubleWord, sign: Expr | None = None) -> DoubleWord:
    """Return 2 atanh(top / bottom) to a dozen extra bits, for a ratio of size up to 3 - sqrt(8).

    Where `sign` is -1 rather than 1, the terms alternate, which gives 2 arctan instead.
    """
    third_high, third_low = for_precision(tables.TWO_THIRDS, top)
    table = tables.ATANH if sign is None else tables.ATANH_OR_ARCTAN
    inverse = 1 / bottom.high
    s = top * inverse
    back = exact_product(s, bottom.high)
    s_low = (((top - back.high) - back.low) - s * bottom.low) * inverse
    # 2 atanh(s) = 2 s + s**3 (2/3 + s**2 (...)), with s_low entering through the derivative.
    z = exact_product(s, s if sign is None else s * sign)
    cube = exact_product(z.high, s)
    factor = ordered_sum(top.like(third_high), z.high * polynomial(z.high, table))
    series = exact_product(cube.high, factor.high)
    low = series.low + cube.high * (factor.low + third_low) + (cube.low + z.low * s) * factor.high
    low += s_low * 2 * multiply_add(z.high, z.high + 1, 1)
    total = ordered_sum(s * 2, series.high)
    return DoubleWord(total.high, total.low + low)


@wgsl_function
def log_wide(x: Expr) -> DoubleWord:
    """Return log|x| to a dozen more bits than a float holds, for a finite x other than zero."""
    ln2_high, ln2_low = for_precision(tables.LN2, x)
    e, f = log_parts(x)
    fraction = twice_atanh(f, ordered_sum(x.like(2), f))
    total = ordered_sum(e * ln2_high, fraction.high)
    return ordered_sum(total.high, total.low + (fraction.low + e * ln2_low))


@wgsl_function
def log2(x: Expr) -> Expr:
    high, low = times_constant(log_wide(x), tables.LOG2_E)
    return special_log(x, high + low)


@wgsl_function
def log10(x: Expr) -> Expr:
    high, low = times_constant(log_wide(x), tables.LOG10_E)
    return special_log(x, high + low)


@wgsl_function
def cbrt(x: Expr) -> Expr:
    root = real.copy_sign(exp_wide(*times_constant(log_wide(x), tables.THIRD)), x)
    return select(real.is_finite(x) & ~real.is_zero(x), root, x)


def _log_add(
    x: Expr, y: Expr, exponential: Callable[[Expr], Expr], base: float
) -> tuple[Expr, Expr]:
    """Return the larger of two logarithms, and what the smaller adds to it, in natural units."""
    top = real.maximum(x, y)
    gap, lost = exact_sum(real.minimum(x, y), -top)
    share = exponential(gap)
    share = multiply_add(share, select(real.is_finite(lost), lost, 0) * math.log(base), share)
    return top, select(real.is_finite(top), log1p(share), 0)


@wgsl_function
def logaddexp(x: Expr, y: Expr) -> Expr:
    top, gain = _log_add(x, y, exp, math.e)
    return top + gain


@wgsl_function
def logaddexp2(x: Expr, y: Expr) -> Expr:
    top, gain = _log_add(x, y, exp2, 2)
    high, low = times_constant(DoubleWord(gain, x.like(0)), tables.LOG2_E)
    return (top + high) + low


@wgsl_function
def power(x: Expr, y: Expr) -> Expr:
    """Return C's pow. The error stays near half an ulp, so a representable answer is exact."""
    huge = 2.0 ** (real.fraction_bits(x) + 16)  # this power is out of range unless |x| is 1
    bounded = smaller(larger(y, -huge), huge)
    logarithm = log_wide(x)
    product = exact_product(logarithm.high, bounded)
    extra = select(real.absolute(product.high) < 1000, product.low + logarithm.low * bounded, 0)
    result = exp_wide(product.high, extra)
    limit = select(real.is_zero(x) ^ real.sign_bit(y), x.like(0), math.inf)
    result = select(real.is_zero(x) | real.is_inf(x), limit, result)
    whole = real.floor(bounded) == bounded
    odd = whole & (real.floor(bounded * 0.5) * 2 != bounded)
    result = select(odd, real.copy_sign(result, x), result)
    undefined = real.sign_bit(x) & ~whole & real.is_finite(x) & ~real.is_zero(x)
    result = select(undefined | real.is_nan(x) | real.is_nan(y), math.nan, result)
    return select(real.is_zero(y) | (x.bits() == x.like(1).bits()), 1, result)

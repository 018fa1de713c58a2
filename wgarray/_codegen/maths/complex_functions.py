"""Complex roots, exponentials, logarithms and powers, with the special values of C99 Annex G."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from wgarray._codegen.maths.double_word import (
    DoubleWord,
    exact_product,
    exact_sum,
    ordered_sum,
    times_constant,
)
from wgarray._codegen.maths.exponential import exp_parts, log_near, log_parts, log_wide, twice_atanh
from wgarray._codegen.maths.polynomials import for_precision
from wgarray._codegen.maths.tables import exponential as tables
from wgarray._codegen.maths.trigonometric import arctan2, arctan2_parts, sin_cos, sin_cos_ln2
from wgarray._codegen.scalar import complexes, real
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, wgsl_function, when
from wgarray._codegen.scalar.value import (
    Complex,
    Expr,
    hidden_zero,
    larger,
    leading_zeros,
    multiply_add,
    select,
    smaller,
    u32,
)
from wgarray._dtypes import INT32, UINT32

MULTIPLIED_POWERS = 100  # NumPy multiplies out whole exponents below this
TRUSTED_POWERS = 4  # up to this exponent, the product is close enough without a check
NEGLIGIBLE_EXPONENT = 60  # 2 ** -this is lost beside 1 in either precision


@wgsl_function
def sqrt(z: Complex) -> Complex:
    scaled = complexes.times(z, complexes.headroom(z))
    mean = (real.absolute(scaled.re) + complexes.absolute(scaled)) * 0.5
    major = real.sqrt(mean) * complexes.headroom(z, -0.5)
    minor = select(real.is_zero(major), 0, real.divide(real.absolute(z.im), major * 2))
    major, minor = select(real.is_inf(z.im), (major.like(math.inf), math.inf), (major, minor))
    re, im = select(real.sign_bit(z.re), (minor, major), (major, minor))
    return Complex(re, real.copy_sign(im, z.im))


class ScaledExp(NamedTuple):
    """The values exp(x), expm1(x) and 1, each divided by 2 ** exponent.

    A product with a sine can be in range when exp(x) is not, so the scaling is applied last.
    `expm1` and `one` are right only for x > -40.
    """

    exponent: Expr
    exp: Expr
    expm1: Expr
    one: Expr


def scaled_exp(x: Expr, extra: Expr) -> ScaledExp:
    """Return the scaled exponential of x + extra, where `extra` is at most a few ulp of x."""
    limit = (2 * real.bias(x) + real.fraction_bits(x) + 4) * math.log(2)
    k, r, tail = exp_parts(smaller(larger(x, -limit), limit), extra)
    tail = select(real.is_nan(x), x, tail)
    one = real.power_of_two(-smaller(larger(k, -NEGLIGIBLE_EXPONENT), NEGLIGIBLE_EXPONENT), x)
    rest = r + tail
    return ScaledExp(k, rest + 1, rest + (1 - one), one)


def rescale(x: Expr, exponent: Expr) -> Expr:
    """Return x * 2 ** exponent, for an int32 of up to three times the largest exponent."""
    third = exponent / 3
    step = real.power_of_two(third, x)
    return x * step * step * real.power_of_two(exponent - third * 2, x)


def _polar(z: Complex, size: ScaledExp, sine: Expr, cosine: Expr) -> Complex:
    """Return exp(z), given the exponential of z.re, and the sine and cosine of z.im."""
    doubled = size.exp * 2  # above 1, so that the product with a tiny sine is not flushed
    re, im = (rescale(doubled * part, size.exponent - 1) for part in (cosine, sine))
    no_angle = real.is_inf(z.re) & ~real.is_finite(z.im)
    vanishes = no_angle & real.sign_bit(z.re)
    re = select(vanishes, 0, select(no_angle, z.re, re))
    return Complex(re, select(vanishes | real.is_zero(z.im), real.copy_sign(re.like(0), z.im), im))


@wgsl_function
def exp(z: Complex) -> Complex:
    return _polar(z, scaled_exp(z.re, z.re.like(0)), *sin_cos(z.im))


def _correction(low: Expr, order: int = 1) -> Expr:
    """Return `low`, or zero if it is NaN or too large to be a correction.

    It is too large if a rotation by it, expanded to `order`, would change a modulus.
    """
    limit = complexes.exponent_bits(-(real.fraction_bits(low) + 1) // (2 * order), low)
    return select(real.magnitude_bits(low) < limit, low, 0)


@wgsl_function
def exp2(z: Complex) -> Complex:
    high, low = times_constant(DoubleWord(z.re, z.re.like(0)), tables.LN2_WIDE)
    return _polar(z, scaled_exp(high, _correction(low)), *sin_cos_ln2(z.im))


@wgsl_function
def expm1(z: Complex) -> Complex:
    size, (sine, cosine) = scaled_exp(z.re, z.re.like(0)), sin_cos(z.im)
    re, im = _polar(z, size, sine, cosine)
    # exp(x) cos(y) - 1 = expm1(x) cos(y) - sin(y)**2 / (1 + cos(y)), which does not cancel near 0.
    near = real.less(real.absolute(z.re), re.like(1)) & real.less(re.like(0.5), cosine)
    gain = size.expm1 * real.power_of_two(size.exponent, re)
    return Complex(select(near, gain * cosine - sine * sine / (cosine + 1), re - 1), im)


def _squared_modulus(z: Complex, extra: Expr | None = None) -> tuple[Expr, Expr, Expr]:
    """Return s, a small t and a whole e, with log|z + extra| = (log(s) + t) / 2 + e log(2)."""
    step = complexes.squaring_step(z.re)
    factor = complexes.squaring_scale(z, 2.0**-step, 1, 2.0**step)
    re, im = complexes.times(z, factor)
    first, second = exact_product(re, re), exact_product(im, im)
    square, low = exact_sum(first.high, second.high)
    low += first.low + second.low
    if extra is not None:
        low = multiply_add(re * 2, extra * factor, low)
    return square, low / square, complexes.squaring_scale(z, step, 0, -step)


def _special_log(z: Complex, square: Expr, ordinary: Expr) -> Expr:
    """Return log|z| where z is zero or not finite, and `ordinary` elsewhere."""
    found = select(real.is_zero(square), -math.inf, ordinary)
    return select(complexes.is_inf(z), math.inf, select(complexes.is_nan(z), math.nan, found))


def _log(z: Complex, extra: Expr | None = None) -> Complex:
    """Return log(z + extra), where `extra` is a small real correction."""
    square, small, exponent = _squared_modulus(z, extra)
    re = multiply_add(exponent, math.log(2), log_near(square, small) * 0.5)
    return Complex(_special_log(z, square, re), arctan2(z.im, z.re))


@wgsl_function
def log(z: Complex) -> Complex:
    return _log(z)


@wgsl_function
def log1p(z: Complex) -> Complex:
    total, lost = exact_sum(z.re.like(1), z.re)
    return _log(Complex(total, z.im), lost)


@wgsl_function
def _log_modulus_wide(z: Complex) -> DoubleWord:
    """Return log|z| as a double word."""
    square, small, exponent = _squared_modulus(z)
    ln2_high, ln2_low = for_precision(tables.LN2, square)
    logarithm = log_wide(square)
    high, low = exact_sum(exponent * ln2_high, logarithm.high * 0.5)
    low += multiply_add(exponent, ln2_low, (logarithm.low + small) * 0.5)
    high, low = ordered_sum(high, low)
    return DoubleWord(_special_log(z, square, high), low)


def _log_to_base(z: Complex, table: Mapping[int, tuple[float, float]]) -> Complex:
    """Return log(z) times a generated constant.

    The real part is rounded only once, so that a power of the base has a whole logarithm.
    """
    factor, _ = for_precision(table, z.re)
    high, low = times_constant(_log_modulus_wide(z), table)
    return Complex(high + _correction(low), arctan2(z.im, z.re) * factor)


@wgsl_function
def log2(z: Complex) -> Complex:
    return _log_to_base(z, tables.LOG2_E)


@wgsl_function
def log10(z: Complex) -> Complex:
    return _log_to_base(z, tables.LOG10_E)


def _whole_power(x: Complex, count: Expr) -> Complex:
    """Return x ** count for a uint32 above 0. Each pass either squares or multiplies by x."""
    result = Var(x)
    state = Var((u32(1 << 30) >> leading_zeros(count), count == 0))
    with loop():
        bit, must_multiply = state.get()
        leave_if((bit == 0) & ~must_multiply)
        so_far = result.get()
        result.set(complexes.multiply(so_far, select(must_multiply, x, so_far)))
        state.set((select(must_multiply, bit, bit >> 1), ~must_multiply & ((count & bit) != 0)))
    return result.get()


def _for_both(
    function: Callable[..., DoubleWord],
    first: tuple[Expr | DoubleWord, ...],
    second: tuple[Expr | DoubleWord, ...],
    like: Expr,
) -> tuple[DoubleWord, DoubleWord]:
    """Call a function with each of two tuples of arguments.

    For an emulated type the calls share one copy of the code, since it is slow to compile.
    """
    if like.type.native:
        return function(*first), function(*second)
    earlier, later = (Var(DoubleWord(like, like)) for _ in range(2))
    with counting(u32(0), hidden_zero() + 2) as step:  # the hidden zero prevents unrolling
        earlier.set(later.get())
        later.set(function(*select(step == 0, first, second)))
    return earlier.get(), later.get()


@wgsl_function
def _plus_atanh(base: DoubleWord, top: Expr, bottom: DoubleWord, sign: Expr) -> DoubleWord:
    """Return base + atanh(top / bottom), or the same with arctan where `sign` is -1.

    `base` must be the larger term, or zero.
    """
    twice = twice_atanh(top, bottom, sign)
    high, low = ordered_sum(base.high, twice.high * 0.5)
    return ordered_sum(high, low + multiply_add(twice.low, 0.5, base.low))


@wgsl_function
def _log_wide(z: Complex) -> tuple[DoubleWord, DoubleWord]:
    """Return both parts of log(z), to a dozen more bits than a float holds."""
    square, small, exponent = _squared_modulus(z)
    ln2_high, ln2_low = for_precision(tables.LN2, square)
    e, f = log_parts(square)
    octaves = multiply_add(e, 0.5, exponent)
    base = DoubleWord(octaves * ln2_high, multiply_add(octaves, ln2_low, small * 0.5))
    radial = base, f, ordered_sum(f.like(2), f), f.like(1)
    modulus, angle = _for_both(_plus_atanh, radial, (*arctan2_parts(z.im, z.re), f.like(-1)), f)
    return (
        DoubleWord(_special_log(z, square, modulus.high), modulus.low),
        DoubleWord(real.copy_sign(angle.high, z.im), angle.low),
    )


@wgsl_function
def _combination(a: Expr, x: DoubleWord, b: Expr, y: DoubleWord) -> DoubleWord:
    """Return a * x + b * y."""
    first, second = exact_product(a, x.high), exact_product(b, y.high)
    high, low = exact_sum(first.high, second.high)
    low += multiply_add(a, x.low, first.low) + multiply_add(b, y.low, second.low)
    total = exact_sum(high, select(real.is_finite(low), low, 0))
    # Adding a correction of zero must not change the sign of a zero.
    return DoubleWord(select(real.is_zero(low), high, total.high), _correction(total.low, 2))


def _general_power(x: Complex, y: Complex) -> Complex:
    """Return x ** y as exp(y * log(x))."""
    modulus, angle = _log_wide(x)
    re, im = _for_both(
        _combination, (y.re, modulus, -y.im, angle), (y.re, angle, y.im, modulus), y.re
    )
    sine, cosine = sin_cos(im.high)
    # Rotate by `im.low` to second order, since y.im * log|x| can be so large that it is not small.
    half = im.low * -0.5
    turned = (
        sine + im.low * multiply_add(half, sine, cosine),
        cosine + im.low * (half * cosine - sine),
    )
    return _polar(Complex(re.high, im.high), scaled_exp(*re), *turned)


def _is_tiny(z: Complex) -> Expr:
    """Return whether an ulp of z is near the subnormals, which a driver may flush."""
    least = real.fraction_bits(z.re) + 2 - real.bias(z.re)
    return complexes.size_bits(z) < complexes.exponent_bits(least, z.re)


def _confirmed(product: Complex, general: Complex) -> Complex:
    """Return `product` if it is within a few ulp of `general`, and otherwise `general`.

    Even then, a part of `product` that is zero is kept if that part is close enough.
    """
    point = real.fraction_bits(product.re)
    factor = select(_is_tiny(general), product.re.like(2.0**NEGLIGIBLE_EXPONENT), 1)
    scaled = complexes.times(general, factor)
    gap = complexes.subtract(complexes.times(product, factor), scaled)
    size = complexes.size_bits(scaled)
    re, im = (
        real.is_zero(d) | (real.magnitude_bits(d) + (point - 1 << point) <= size) for d in gap
    )
    return Complex(
        select(re & (im | real.is_zero(product.re)), product.re, general.re),
        select(im & (re | real.is_zero(product.im)), product.im, general.im),
    )


@wgsl_function
def power(x: Complex, y: Complex) -> Complex:
    """Return x ** y.

    Whole exponents are multiplied out, which is exact for the likes of 1j ** 50. But that loses up
    to an ulp for each unit of the exponent, so a longer product is used only if it agrees with the
    result by the logarithm.

    The error is within 8 ulp of the modulus for |y| up to 1000. Beyond that, the logarithm's own
    error, magnified by |y|, begins to show.
    """
    zero, size = y.re.like(0), real.absolute(y.re)
    one = Complex(zero.like(1), zero)
    at_zero = select(real.less(zero, y.re), zero, math.nan)
    no_exponent = complexes.size_bits(y) == 0
    result = Var(select(no_exponent, one, Complex(at_zero, at_zero)))
    pending = Var(~no_exponent & (complexes.size_bits(x) != 0))
    needs_check = Var(no_exponent & False)
    small = real.less(size, size.like(MULTIPLIED_POWERS)) & real.less(zero, size)
    with when(pending.get() & small & real.is_zero(y.im) & (real.floor(size) == size)):
        product, inverted = _whole_power(x, size.to(INT32).to(UINT32)), real.sign_bit(y.re)
        result.set(product)
        with when(inverted):
            result.set(complexes.divide(one, product))
        # The reciprocal of a product that left the range is better found through the logarithm.
        tiny, finite = _is_tiny(product), complexes.is_finite(product)
        lost = inverted & (tiny | ~finite)
        needs_check.set(~lost & finite & (tiny | (size > TRUSTED_POWERS)))
        pending.set(needs_check.get() | lost)
    with when(pending.get()):
        general = _general_power(x, y)
        result.set(select(needs_check.get(), _confirmed(result.get(), general), general))
    return result.get()

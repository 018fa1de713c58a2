"""The trigonometric functions and their inverses."""

import itertools
import math

from wgarray._codegen.maths.double_word import DoubleWord, exact_product, ordered_sum
from wgarray._codegen.maths.polynomials import for_precision, polynomial
from wgarray._codegen.maths.tables import trigonometric as tables
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, lookup, wgsl_function, when
from wgarray._codegen.scalar.value import (
    Expr,
    from_bits,
    join_words,
    larger,
    leading_zeros,
    multiply_add,
    select,
    smaller,
    split_words,
    u32,
)
from wgarray._dtypes import INT32, UINT32, UINT64

# The least float times this is a normal number, and so is a difference of two such products.
EXTREME = 2.0**60


def _negate_if(condition: Expr, x: Expr) -> Expr:
    sign = condition.to(x.type.unsigned.dtype) << x.type.width - 1
    return from_bits(x.bits() ^ sign, x.dtype)


def _add_multiple(x: Expr, count: Expr, part: float) -> Expr:
    """Return x + count * part, for an exact product.

    Unlike with `multiply_add`, the compiler cannot regroup a chain of these.
    """
    return real.fused(count, part, x) if real.has_fused_multiply_add(x) else x + count * part


def _long_product(x: Expr, y: Expr) -> Expr:
    return x.to(UINT64) * y.to(UINT64)


def _count_quadrants(x: Expr, table: tuple[int, ...]) -> list[Expr]:
    """Return x times a table's constant, modulo 4, as words from the least significant.

    Two bits precede the point, and x must be at least 1. Earlier bits of the constant add only
    whole turns and later ones are too small, so a window of it is enough (Payne and Hanek's
    method).
    """
    point, count = real.fraction_bits(x), for_precision(tables.WINDOW_WORDS, x)
    exponent = (x.bits() >> point).to(UINT32) - real.bias(x)
    first, shift = exponent >> 5, exponent & 31
    read = [lookup(table, first + i) for i in reversed(range(count + 1))]
    window = [high << shift | low >> 1 >> 31 - shift for low, high in itertools.pairwise(read)]
    mantissa = x.bits() & (1 << point) - 1 | 1 << point
    total = [u32(0)] * count
    for i, digit in enumerate(split_words(mantissa) if x.type.width == 64 else [mantissa]):
        carry = u32(0)
        for j in range(i, count):
            column = _long_product(digit, window[j - i]) + total[j].to(UINT64) + carry.to(UINT64)
            total[j], carry = split_words(column)
    return total


def _reduce_by_integers(x: Expr, table: tuple[int, ...]) -> tuple[Expr, Expr, Expr]:
    """Return the nearest quadrant, and two floats that sum to the rest in radians.

    Infinity gives NaN.
    """
    *_, fourth, third, second, first = [u32(0), *_count_quadrants(x, table)]
    high, low = join_words(second, first), join_words(fourth, third)
    high, low = high << 2 | low >> 62, low << 2
    over = high >= 1 << 63  # nearer to the next quadrant
    high, low = select(over, (~high, ~low), (high, low))
    # No float is within 2 ** -62 of a multiple of pi / 2, so `high` holds the leading bit.
    shift = leading_zeros(high | 1)
    lower, upper = split_words(high << shift | low >> 1 >> 63 - shift)
    pi_upper, pi_lower = map(u32, divmod(tables.QUARTER_PI_BITS, 1 << 32))
    crossed = (_long_product(upper, pi_lower) >> 32) + (_long_product(lower, pi_upper) >> 32)
    radians = _long_product(upper, pi_upper) + crossed  # in units of 2 ** -(63 + shift)
    precision, word = real.fraction_bits(x) + 1, x.type.unsigned.dtype
    unit = _negate_if(over, real.power_of_two(1 - precision - shift.to(INT32), x))
    unit = select(real.is_finite(x), unit, math.nan)
    leading = (radians >> 64 - precision).to(word).to(x.dtype)
    trailing = (radians << precision >> 48).to(UINT32).to(x.dtype) * 2.0**-16
    return (first >> 30) + over.to(UINT32), leading * unit, trailing * unit


@wgsl_function
def _reduce(x: Expr) -> tuple[Expr, DoubleWord]:
    """Return k and r with |x| = k pi / 2 + r. k is a uint32 whose last two bits are right."""
    size = real.absolute(x)
    *leading, middle, last = for_precision(tables.HALF_PI, x)
    whole = 2.0 ** real.fraction_bits(x)  # adding this leaves the nearest integer in the last bits
    shifted = multiply_add(size, 2 / math.pi, whole)
    k, rest = shifted - whole, size
    for part in leading:
        rest = _add_multiple(rest, k, -part)  # exact
    high = _add_multiple(rest, k, -middle)
    low = multiply_add(k, -last, _add_multiple(rest - high, k, -middle))
    found = Var((shifted.bits().to(UINT32), high, low))
    with when(size.bits() > x.like(1.5 * 2 ** for_precision(tables.QUADRANT_BITS, x)).bits()):
        found.set(_reduce_by_integers(size, for_precision(tables.QUADRANTS, x)))
    quadrant, high, low = found.get()
    return quadrant, ordered_sum(high, low)


def _sine(quadrant: Expr, r: Expr) -> Expr:
    """Return sin(quadrant * pi / 2 + r), by a polynomial whose coefficients the quadrant picks."""
    odd, z = (quadrant & 1) != 0, r * r
    pairs = itertools.zip_longest(
        for_precision(tables.COS, r), for_precision(tables.SIN, r), fillvalue=0
    )
    *lower, total = [select(odd, r.like(of_cos), of_sin) for of_cos, of_sin in pairs]
    for coefficient in reversed(lower):
        total = multiply_add(total, z, coefficient)
    first = select(odd, 1, r)
    return _negate_if((quadrant & 2) != 0, multiply_add(first * z, total, first))


@wgsl_function
def sin(x: Expr) -> Expr:
    quadrant, r = _reduce(x)
    return _sine(quadrant + (real.sign_bit(x).to(UINT32) << 1), r.high)


@wgsl_function
def cos(x: Expr) -> Expr:
    quadrant, r = _reduce(x)
    return _sine(quadrant + 1, r.high)


def _sine_and_cosine(negative: Expr, quadrant: Expr, r: Expr) -> tuple[Expr, Expr]:
    """Return the sine and cosine of quadrant * pi / 2 + r, or of minus that if `negative`."""
    z = r * r
    sine = multiply_add(r * z, polynomial(z, tables.SIN), r)
    cosine = multiply_add(z, polynomial(z, tables.COS), 1)
    sine, cosine = select((quadrant & 1) != 0, (cosine, sine), (sine, cosine))
    return (
        _negate_if(((quadrant & 2) != 0) ^ negative, sine),
        _negate_if((quadrant + 1 & 2) != 0, cosine),
    )


@wgsl_function
def sin_cos(x: Expr) -> tuple[Expr, Expr]:
    quadrant, r = _reduce(x)
    return _sine_and_cosine(real.sign_bit(x), quadrant, r.high)


@wgsl_function
def sin_cos_ln2(x: Expr) -> tuple[Expr, Expr]:
    """Return the sine and cosine of x * log(2), which is not rounded before it is reduced."""
    size = real.absolute(x)
    found = Var((u32(0), size * math.log(2)))
    with when(size.bits() >= x.like(1).bits()):
        quadrant, high, low = _reduce_by_integers(size, for_precision(tables.LN2_QUADRANTS, x))
        found.set((quadrant, high + low))
    return _sine_and_cosine(real.sign_bit(x), *found.get())


def _quotient(top: DoubleWord, bottom: DoubleWord) -> DoubleWord:
    """Return top / bottom from one approximate division. `bottom` must be of moderate size."""
    inverse = 1 / bottom.high
    estimate = top.high * inverse
    back = exact_product(estimate, bottom.high)
    rest = ((top.high - back.high) - back.low) + (top.low - estimate * bottom.low)
    return DoubleWord(estimate, rest * inverse)


@wgsl_function
def tan(x: Expr) -> Expr:
    # r cot(r) has a far shorter series than tan(r), and r divides it or is divided by it.
    quadrant, r = _reduce(x)
    odd, z = (quadrant & 1) != 0, r.high * r.high
    bend = multiply_add(z, polynomial(z, tables.COT), r.high * r.low * (-2 / 3))
    product = ordered_sum(x.like(1), bend)
    high, low = _quotient(*select(odd, (product, r), (r, product)))
    return _negate_if(odd ^ real.sign_bit(x), high + low)


def _plus_octants(octants: Expr, lead: Expr, tail: Expr) -> Expr:
    """Return octants * pi / 4 + lead + tail."""
    high, low = for_precision(tables.QUARTER_PI, lead)
    return _add_multiple(lead, octants, high) + multiply_add(octants, low, tail)


def _arcsin_parts(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Return whether |x| > 1/2, and two terms that sum to arccos|x| if so, or else to arcsin|x|."""
    size = real.absolute(x)
    steep = size.bits() > x.like(0.5).bits()
    found = Var((size, size * size))
    with when(steep):
        # arccos(x) = 2 arcsin(sqrt((1 - x) / 2))
        z = multiply_add(size, -0.5, 0.5)
        found.set((select(size.bits() > x.like(1).bits(), math.nan, real.sqrt(z) * 2), z))
    lead, z = found.get()
    return steep, lead, lead * z * polynomial(z, tables.ARCSIN)


@wgsl_function
def arcsin(x: Expr) -> Expr:
    steep, lead, tail = _arcsin_parts(x)
    # Subtract pi / 2 in two steps, so that no sum above 1 is rounded for a result below 1.
    high, low = for_precision(tables.QUARTER_PI, x)
    octant = select(steep, x.like(-1), 0)
    halfway = _add_multiple(lead, octant, high) + multiply_add(octant, 2 * low, tail)
    return real.copy_sign(_add_multiple(halfway, octant, high), x)


@wgsl_function
def arccos(x: Expr) -> Expr:
    steep, lead, tail = _arcsin_parts(x)
    # The angle is measured from 0, pi / 2 or pi; where it runs backwards, find its negative.
    octants = select(real.sign_bit(x), select(steep, x.like(-4), 2), select(steep, x.like(0), -2))
    return real.absolute(_plus_octants(octants, lead, tail))


def _fold(y: Expr, x: Expr) -> tuple[Expr, Expr, Expr]:
    """Return whether |y| > |x|, and then the lesser and the greater of the two magnitudes."""
    y, x = real.absolute(y), real.absolute(x)
    steep = y.bits() > x.bits()
    return steep, select(steep, x, y), select(steep, y, x)


def _octants(diagonal: Expr, steep: Expr, backward: Expr) -> Expr:
    """Return the int32 n for which the angle before `_fold` is |n pi / 4 + arctan(t)|."""
    octants = diagonal.to(INT32) - (steep.to(INT32) << 1)
    return octants + select(backward, select(steep, octants.like(4), -4), 0)


def _angle(small: Expr, large: Expr, steep: Expr, backward: Expr) -> Expr:
    """Return the angle, up to its sign, of a point that `_fold` took apart. `backward` is x < 0."""
    # Past a slope of 1/2 measure from the diagonal. The difference is then exact.
    diagonal = small + small > large
    t = real.divide(*select(diagonal, (small - large, small + large), (small, large)))
    z = t * t
    octants = _octants(diagonal, steep, backward).to(t.dtype)
    return _plus_octants(octants, t, t * z * polynomial(z, tables.ARCTAN))


@wgsl_function
def arctan(x: Expr) -> Expr:
    steep, small, large = _fold(x, x.like(1))
    return real.copy_sign(_angle(small, large, steep, steep.like(False)), x)


def _scaled_sides(small: Expr, large: Expr, factor: Expr) -> tuple[Expr, Expr]:
    """Scale both by `factor`, and give two zeros or two infinities a definite slope."""
    small, large = small * factor, large * factor
    corner = real.is_inf(small) & real.is_inf(large)
    return select(corner, 1, small), select(corner | real.is_zero(large), 1, large)


@wgsl_function
def arctan2(y: Expr, x: Expr) -> Expr:
    steep, small, large = _fold(y, x)
    factor = select(large < 1 / EXTREME, EXTREME, select(large > EXTREME, x.like(0.25), 1))
    return real.copy_sign(_angle(*_scaled_sides(small, large, factor), steep, real.sign_bit(x)), y)


@wgsl_function
def arctan2_parts(y: Expr, x: Expr) -> tuple[DoubleWord, Expr, DoubleWord]:
    """Return an angle a and exact p and q, with |p / q| < 1/6 and arctan2 = a + arctan(p / q)."""
    steep, small, large = _fold(y, x)
    exponent = (large.bits() >> real.fraction_bits(x)).to(INT32) - real.bias(x)
    factor = real.power_of_two(larger(smaller(-exponent, real.bias(x)), 1 - real.bias(x)), x)
    small, large = _scaled_sides(small, large, factor)
    small, large = select(real.is_inf(large), (x.like(0), x.like(1)), (small, large))
    # Measure from a slope of 0, 1/4, 1/2 or 1. Turning by a power of two loses nothing.
    edges = [large * edge for edge in (0.125, 0.36, 0.72)]
    past_quarter, past_half, diagonal = (small.bits() > edge.bits() for edge in edges)
    start = (x.like(0),) * 3
    start = select(past_quarter, (0.25, *for_precision(tables.ARCTAN_QUARTER, x)), start)
    start = select(past_half, (0.5, *for_precision(tables.ARCTAN_HALF, x)), start)
    slope, high, low = select(diagonal, (1, 0, 0), start)
    octants = _octants(diagonal, steep, real.sign_bit(x))
    backward, count = (octants < 0) ^ real.sign_bit(y), octants.to(x.dtype)
    pi_high, pi_low = for_precision(tables.QUARTER_PI, x)
    high, low = count * pi_high + high, multiply_add(count, pi_low, low)
    top, bottom = small - large * slope, ordered_sum(large, small * slope)
    high, low, top = (_negate_if(backward, part) for part in (high, low, top))
    return DoubleWord(high, low), top, bottom

"""The error function, its complement and its inverse, and the normal distribution."""

import math

from wgarray._codegen.maths.double_word import DoubleWord, exact_product, exact_sum, ordered_sum
from wgarray._codegen.maths.exponential import exp_parts, log_near, scale
from wgarray._codegen.maths.polynomials import for_precision, interval, piecewise, polynomial
from wgarray._codegen.maths.tables import error_function as tables
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, multiply_add, select, smaller

TINY = 2.0**-60  # below this, a small correction in proportion to x could be flushed to zero


@wgsl_function
def erf(x: Expr) -> Expr:
    # The fourth root of erfc is flat enough for a polynomial, which saves an exponential.
    size = smaller(real.absolute(x), for_precision(tables.ERF_SATURATED, x))
    near = multiply_add(size, polynomial(size * size, tables.ERF_NEAR), size)
    near = select(size < TINY, size * (2 / math.sqrt(math.pi)), near)
    root = polynomial(size - 2, tables.ERF_FAR)
    square = root * root
    found = select(size < tables.ERF_SEAM, near, 1 - square * square)
    return select(real.is_nan(x), x, real.copy_sign(found, x))


def _tail(x: DoubleWord, square: DoubleWord, doublings: int) -> Expr:
    """Return erfc(x) * 2 ** doublings, given x * x. x is between 0 and where erfc vanishes."""
    k, r, tail = exp_parts(-square.high, -square.low)
    excess = polynomial(x.high / (x.high + 2) - 0.375, tables.ERFC)
    # Compute (1 + r + tail) (1 + excess) / (1 + 2 x), and correct it by the division's remainder.
    high, low = ordered_sum(r.like(1), r)
    low += tail
    top = ordered_sum(high, multiply_add(high + low, excess, low))
    bottom = exact_sum(r.like(1), x.high * 2)
    inverse = 1 / bottom.high
    quotient = top.high * inverse
    back = exact_product(quotient, bottom.high)
    rest = (top.high - back.high) - back.low + top.low
    rest -= quotient * multiply_add(x.low, 2, bottom.low)
    return scale(multiply_add(rest, inverse, quotient), k + doublings)


def scaled_erfc(x: Expr) -> Expr:
    """Return erfc(x) * exp(x * x), for x between 0 and where erfc vanishes."""
    return (polynomial(x / (x + 2) - 0.375, tables.ERFC) + 1) / (x * 2 + 1)


@wgsl_function
def erfc(x: Expr) -> Expr:
    size = smaller(real.absolute(x), for_precision(tables.ERFC_VANISHED, x))
    tail = _tail(DoubleWord(size, x.like(0)), exact_product(size, size), 0)
    tail = select(real.is_zero(x), 1, tail)
    return select(real.is_nan(x), x, select(real.sign_bit(x), 2 - tail, tail))


@wgsl_function
def ndtr(x: Expr) -> Expr:
    # The exponent comes from x itself: rounding x / sqrt(2) first would cost x * x ulp.
    high, low = for_precision(tables.ROOT_HALF, x)
    size = smaller(real.absolute(x), for_precision(tables.ERFC_VANISHED, x) / high)
    scaled = exact_product(size, x.like(high))
    scaled = DoubleWord(scaled.high, multiply_add(size, low, scaled.low))
    tail = select(real.is_zero(x), 0.5, _tail(scaled, exact_product(size, size * 0.5), -1))
    return select(real.is_nan(x), x, select(real.sign_bit(x), tail, 1 - tail))


@wgsl_function
def erfinv(x: Expr) -> Expr:
    size = real.absolute(x)
    gap = 1 - size
    w = -log_near(multiply_add(gap, size, gap), x.like(0))
    lead, rest = piecewise(w, interval(w, 2, 1), tables.ERFINV)
    found = select(size < TINY, size * (lead + rest), multiply_add(size, lead, size * rest))
    one = x.like(1).bits()
    found = real.copy_sign(select(size.bits() == one, math.inf, found), x)
    found = select(real.is_zero(x), 0, found)  # SciPy drops the sign of zero
    return select(size.bits() > one, math.nan, found)

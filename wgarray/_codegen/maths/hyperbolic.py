"""The hyperbolic functions and their inverses."""

import math

from wgarray._codegen.maths.double_word import DoubleWord, exact_product, exact_sum, ordered_sum
from wgarray._codegen.maths.exponential import (
    clamp_exponent,
    exp_parts,
    expm1,
    log1p,
    log_near,
    scale,
)
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, select, smaller

SATURATED = 20  # beyond this, exp(-x) is lost beside exp(x) in either precision
HUGE = 2.0**28  # beyond this, 1 is lost beside x * x in either precision


def _unless_tiny(x: Expr, result: Expr) -> Expr:
    """Return the result of an odd function with the sign of x, or x itself if it is tiny or NaN."""
    tiny = real.magnitude_bits(x) < x.like(1 / HUGE).bits()
    return select(tiny | real.is_nan(x), x, real.copy_sign(result, x))


@wgsl_function
def sinh_cosh(x: Expr) -> tuple[Expr, Expr]:
    size = real.absolute(x)
    k, r, tail = exp_parts(clamp_exponent(size), x.like(0))
    high, low = ordered_sum(x.like(1), r)
    growth = high + (low + tail)  # exp(size) is growth * 2 ** k
    one = real.power_of_two(-smaller(k, 60), x)  # 1, scaled as growth is
    high, low = ordered_sum(1 - one, r)
    low += tail
    excess = high + low  # expm1(size), scaled likewise
    # With E = exp(x) - 1: 2 sinh = E + E / (E + 1), and 2 cosh = 2 + E * E / (E + 1).
    share = real.divide(excess, growth)
    sinh = scale(high + (low + share * one), k - 1)
    cosh = scale(select(k > 0, growth + real.divide(one * one, growth), excess * share + 2), k - 1)
    return _unless_tiny(x, sinh), select(real.is_nan(x), x, cosh)


def sinh(x: Expr) -> Expr:
    return sinh_cosh(x)[0]


def cosh(x: Expr) -> Expr:
    return sinh_cosh(x)[1]


@wgsl_function
def tanh(x: Expr) -> Expr:
    grown = expm1(smaller(real.absolute(x), SATURATED) * 2)
    below = exact_sum(grown, x.like(2))
    ratio = real.divide(grown, below.high)
    return _unless_tiny(x, ratio - ratio * (below.low / below.high))


def _log_with_root(x: Expr, square: DoubleWord) -> Expr:
    """Return log(x + sqrt(square)) for finite x >= 0, where `square` is x * x + 1 or x * x - 1."""
    root = real.sqrt(square.high)
    back = exact_product(root, root)
    missing = (((square.high - back.high) - back.low) + square.low) / (root * 2)
    total, lost = exact_sum(x, root)
    extra = (lost + select(real.is_zero(root), 0, missing)) / total
    return log_near(*select(x > HUGE, (x, x.like(math.log(2))), (total, extra)))


def _square_plus(x: Expr, number: float) -> DoubleWord:
    square = exact_product(x, x)
    total = exact_sum(square.high, x.like(number))
    return ordered_sum(total.high, total.low + square.low)


@wgsl_function
def arcsinh(x: Expr) -> Expr:
    size = real.absolute(x)
    found = _log_with_root(size, _square_plus(size, 1))
    # 1 + size is not held closely enough for a very small size, but the series is short there.
    found = select(
        size < 2.0 ** -(real.fraction_bits(x) // 4), size - size * size * size * (1 / 6), found
    )
    return _unless_tiny(x, select(real.is_inf(x), x, found))


@wgsl_function
def arccosh(x: Expr) -> Expr:
    found = select(real.is_finite(x), _log_with_root(x, _square_plus(x, -1)), x)
    return select(real.less(x, x.like(1)), math.nan, found)


@wgsl_function
def arctanh(x: Expr) -> Expr:
    # 2 atanh(x) = log1p(2 x / (1 - x)), and for small x that ratio is 2 x plus a little.
    size = real.absolute(x)
    small = size < 0.5
    ratio = real.divide(select(small, size * size, size), 1 - size) + select(small, size, 0)
    return _unless_tiny(x, select(size > 1, math.nan, log1p(ratio * 2) * 0.5))

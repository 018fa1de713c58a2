"""Double-word arithmetic, which holds a number as the unevaluated sum of two floats."""

from collections.abc import Mapping
from typing import NamedTuple

from wgarray._codegen.maths.polynomials import for_precision
from wgarray._codegen.scalar import real, softfloat
from wgarray._codegen.scalar.value import Expr, from_bits, multiply_add


class DoubleWord(NamedTuple):
    """The number high + low, where low is about an ulp of high or less."""

    high: Expr
    low: Expr


def ordered_sum(large: Expr, small: Expr) -> DoubleWord:
    """Return the exact sum, given that |large| >= |small| or that large is 0 (Fast2Sum)."""
    total = large + small
    return DoubleWord(total, (large - total) + small)


def exact_sum(x: Expr, y: Expr) -> DoubleWord:
    """Return the exact sum of any two floats (2Sum)."""
    total = x + y
    from_y = total - x
    return DoubleWord(total, (x - (total - from_y)) + (y - from_y))


def _halves(x: Expr) -> tuple[Expr, Expr]:
    """Split x into the high half of its digits, and the rest."""
    high = from_bits(
        x.bits() & ~x.bits().like((1 << (real.fraction_bits(x) + 2) // 2) - 1), x.dtype
    )
    return high, x - high


def exact_product(x: Expr, y: Expr) -> DoubleWord:
    """Return the product to twice the precision, barring overflow and underflow."""
    product = x * y
    if not x.type.native:
        return DoubleWord(product, softfloat.product_error(x, y, product))
    if real.has_fused_multiply_add(x):
        return DoubleWord(product, real.fused(x, y, -product))
    (a, b), (c, d) = _halves(x), _halves(y)
    return DoubleWord(product, (((a * c - product) + a * d) + b * c) + b * d)


def times_constant(x: DoubleWord, table: Mapping[int, tuple[float, float]]) -> DoubleWord:
    """Multiply by a generated constant of two parts."""
    high, low = for_precision(table, x.high)
    product = exact_product(x.high, x.high.like(high))
    return DoubleWord(product.high, product.low + multiply_add(x.high, low, x.low * high))

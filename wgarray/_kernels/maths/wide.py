"""Polynomials, and arithmetic on unevaluated sums of two floats."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wgarray._kernels.scalar import real, softfloat
from wgarray._kernels.scalar.value import Val, from_bits, multiply_add


class Wide(NamedTuple):
    """high + low, where low is about an ulp of high or less."""

    high: Val
    low: Val


def for_precision(table: Mapping[int, Any], x: Val) -> Any:
    """The entry of a generated table for the width of `x`."""
    return table[x.type.width]


def polynomial(x: Val, table: Mapping[int, Sequence[float]]) -> Val:
    """Horner's rule on generated coefficients, lowest degree first."""
    *lower, top = for_precision(table, x)
    total = x.like(top)
    for coefficient in reversed(lower):
        total = multiply_add(total, x, coefficient)
    return total


def ordered_sum(large: Val, small: Val) -> Wide:
    """The exact sum, given that |large| >= |small| or large is 0."""
    total = large + small
    return Wide(total, (large - total) + small)


def exact_sum(x: Val, y: Val) -> Wide:
    total = x + y
    from_y = total - x
    return Wide(total, (x - (total - from_y)) + (y - from_y))


def _halves(x: Val) -> tuple[Val, Val]:
    high = from_bits(
        x.bits() & ~x.bits().like((1 << (real.fraction_bits(x) + 2) // 2) - 1), x.dtype
    )
    return high, x - high


def exact_product(x: Val, y: Val) -> Wide:
    """The product to twice the precision, barring overflow and underflow."""
    product = x * y
    if not x.type.native:
        return Wide(product, softfloat.product_error(x, y, product))
    if real.has_fused_multiply_add(x):
        return Wide(product, real.fused(x, y, -product))
    (a, b), (c, d) = _halves(x), _halves(y)
    return Wide(product, (((a * c - product) + a * d) + b * c) + b * d)

"""Polynomials, and arithmetic on unevaluated sums of two floats."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from wgarray._codegen.scalar import real, softfloat
from wgarray._codegen.scalar.tracing import Var, when
from wgarray._codegen.scalar.value import Expr, from_bits, larger, multiply_add
from wgarray._dtypes import UINT32

_Entry = TypeVar("_Entry")


class Wide(NamedTuple):
    """high + low, where low is about an ulp of high or less."""

    high: Expr
    low: Expr


def for_precision(table: Mapping[int, _Entry], x: Expr) -> _Entry:
    """The entry of a generated table for the width of `x`."""
    return table[x.type.width]


def polynomial(x: Expr, table: Mapping[int, Sequence[float]]) -> Expr:
    """Horner's rule on generated coefficients, lowest degree first."""
    *lower, top = for_precision(table, x)
    total = x.like(top)
    for coefficient in reversed(lower):
        total = multiply_add(total, x, coefficient)
    return total


def interval(x: Expr, first: float, per_octave: int) -> Expr:
    """0 for |x| below a power of two, `first`; then 1, 2 and so on for equal parts of octaves."""
    start = (real.bias(x) + int(math.log2(first))) * per_octave - 1
    steps = real.magnitude_bits(x) >> real.fraction_bits(x) - int(math.log2(per_octave))
    return larger(steps.to(UINT32), start) - start


def piecewise(
    x: Expr, row: Expr, table: Mapping[int, Sequence[Sequence[float]]]
) -> tuple[Expr, Expr]:
    """One of a table's polynomials, as its leading constant and the rest.

    A row holds a centre, that constant, and the coefficients of x - centre, highest first.
    The last row also serves for any beyond it.
    """
    # Branches, because Mesa 22 takes seconds to compile a `lookup` in a table of this size.
    *rows, last = for_precision(table, x)
    chosen = Var(tuple(map(x.like, last)))
    for number, numbers in enumerate(rows):
        with when(row == number):
            chosen.set(numbers)
    centre, lead, total, *lower = chosen.get()
    offset = x - centre
    for coefficient in lower:
        total = multiply_add(total, offset, coefficient)
    return lead, total


def ordered_sum(large: Expr, small: Expr) -> Wide:
    """The exact sum, given that |large| >= |small| or large is 0."""
    total = large + small
    return Wide(total, (large - total) + small)


def exact_sum(x: Expr, y: Expr) -> Wide:
    total = x + y
    from_y = total - x
    return Wide(total, (x - (total - from_y)) + (y - from_y))


def _halves(x: Expr) -> tuple[Expr, Expr]:
    high = from_bits(
        x.bits() & ~x.bits().like((1 << (real.fraction_bits(x) + 2) // 2) - 1), x.dtype
    )
    return high, x - high


def exact_product(x: Expr, y: Expr) -> Wide:
    """The product to twice the precision, barring overflow and underflow."""
    product = x * y
    if not x.type.native:
        return Wide(product, softfloat.product_error(x, y, product))
    if real.has_fused_multiply_add(x):
        return Wide(product, real.fused(x, y, -product))
    (a, b), (c, d) = _halves(x), _halves(y)
    return Wide(product, (((a * c - product) + a * d) + b * c) + b * d)


def times_constant(x: Wide, table: Mapping[int, tuple[float, float]]) -> Wide:
    """The product with a generated constant of two parts."""
    high, low = for_precision(table, x.high)
    product = exact_product(x.high, x.high.like(high))
    return Wide(product.high, product.low + multiply_add(x.high, low, x.low * high))

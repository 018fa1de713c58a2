"""The moduli of a sliced product, and the shape of its planes."""

import math

from wgarray._codegen.scalar.value import Expr, multiply_add

SIDE = 128  # the lines in a tile
DEPTH = 8  # the points of the inner axis that a workgroup multiplies at a time
# A residue is at most 723 in size; see `reduced`. So 32 products and one more residue stay below
# 2 ** 24, and float32 sums them exactly, in any order and whether or not its `fma` is fused.
MAX_MODULUS, EXACT_TERMS = 1440, 32


def _coprime_numbers(count: int) -> list[int]:
    """Return large moduli, of which no two have a common factor."""
    found: list[int] = []
    for number in range(MAX_MODULUS - 1, 1, -1):
        if len(found) < count and math.gcd(number, math.prod(found)) == 1:
            found.append(number)
    return found


# Each modulus costs one float32 product, and gives each factor five more bits. With these, nothing
# is lost from a line unless its elements differ in size by over 2 ** 40.
MODULI = _coprime_numbers(19)
RANGE = math.prod(MODULI)
PLANES = len(MODULI) + 1  # The last plane has rough magnitudes, whose product bounds |a| @ |b|.


def integer_bits(span: int) -> int:
    """Return how many bits the factors may have, if `span` of their products are to be summed.

    The sum must stay clear of half of `RANGE`, so that a rough quotient tells its sign.
    """
    return ((RANGE * 49 // 100).bit_length() - 1 - (span - 1).bit_length()) // 2


def nearest_integer(x: Expr) -> Expr:
    """Round a float32. A tie may go either way."""
    return x.type.let(f"round({x})")


def reduced(x: Expr, modulus: Expr | float, inverse: Expr | float) -> Expr:
    """Return a small number that is congruent to a float32 integer, which is below 2 ** 24.

    The quotient is a little inexact, so the result's size may exceed half the modulus, by up to 3.
    """
    quotient = nearest_integer(x.type.let(f"{x} * {x.like(inverse)}"))
    return multiply_add(x.type.let(f"-{quotient}"), modulus, x)

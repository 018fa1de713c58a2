"""The evaluation of the polynomials whose coefficients are in the generated tables."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, when
from wgarray._codegen.scalar.value import Expr, larger, multiply_add
from wgarray._dtypes import UINT32

_Entry = TypeVar("_Entry")


def for_precision(table: Mapping[int, _Entry], x: Expr) -> _Entry:
    """Return the entry of a generated table for the width of `x`."""
    return table[x.type.width]


def polynomial(x: Expr, table: Mapping[int, Sequence[float]]) -> Expr:
    """Evaluate a polynomial by Horner's rule. The table has the lowest degree first."""
    *lower, top = for_precision(table, x)
    total = x.like(top)
    for coefficient in reversed(lower):
        total = multiply_add(total, x, coefficient)
    return total


def interval(x: Expr, first: float, per_octave: int) -> Expr:
    """Return the number of the interval that |x| is in, which is its row for `piecewise`.

    Interval 0 is everything below `first`, a power of two. From there on, each octave is split into
    `per_octave` equal intervals.
    """
    start = (real.bias(x) + int(math.log2(first))) * per_octave - 1
    steps = real.magnitude_bits(x) >> real.fraction_bits(x) - int(math.log2(per_octave))
    return larger(steps.to(UINT32), start) - start


def piecewise(
    x: Expr, row: Expr, table: Mapping[int, Sequence[Sequence[float]]]
) -> tuple[Expr, Expr]:
    """Evaluate one of a table's polynomials, and return its leading constant and the rest apart.

    A row holds a centre, that constant, and the coefficients of x - centre, highest first. The last
    row also serves for any row number beyond it.
    """
    # This branches because Mesa 22 takes seconds to compile a `lookup` in a table of this size.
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

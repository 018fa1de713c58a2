"""Fitting polynomials and splitting constants, for float32 and float64.

Each polynomial interpolates its function at Chebyshev nodes, which is within a bit of the best
possible fit, and has the lowest degree that meets the error asked of it.
"""

from collections.abc import Callable

import mpmath
import numpy
from mpmath import mpf

PRECISION = {32: 24, 64: 53}
mpmath.mp.dps = 80


def rounded(x: mpf, width: int) -> float:
    return float(numpy.dtype(f"f{width // 8}").type(float(x)))


def fit(function: Callable[[mpf], mpf], low: mpf, high: mpf, slack: int) -> dict[int, tuple]:
    """Coefficients, lowest first, with an absolute error under 2 ** (slack - precision)."""
    table = {}
    for width, bits in PRECISION.items():
        for terms in range(2, 40):
            found, error = mpmath.chebyfit(function, [low, high], terms, error=True)
            if error < mpf(2) ** (slack - bits):
                break
        else:
            raise ValueError("no polynomial of degree under 40 is close enough")
        table[width] = tuple(rounded(c, width) for c in reversed(found))
    return table


def split(x: mpf, parts: int = 2, spare: dict[int, int] | None = None) -> dict[int, tuple]:
    """Floats that sum to x. All but the last end in `spare` zero bits, so multiples are exact."""
    table = {}
    for width, bits in PRECISION.items():
        pieces, rest = [], x
        for _ in range(parts - 1):
            with mpmath.workprec(bits - (spare[width] if spare else 0)):
                piece = +rest
            pieces.append(float(piece))
            rest -= piece
        table[width] = (*pieces, rounded(rest, width))
    return table


def series(term: Callable[[int], mpf]) -> Callable[[mpf], mpf]:
    """The function with these Taylor coefficients; the sum has no cancellation at zero."""
    terms = [term(n) for n in reversed(range(120))]
    return lambda x: mpmath.polyval(terms, x)

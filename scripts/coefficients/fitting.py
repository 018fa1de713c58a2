"""Fitting polynomials and splitting constants, for float32 and float64.

Each polynomial interpolates its function at Chebyshev nodes, which is within a bit of the best
possible fit, and has the lowest degree that meets the error asked of it.
"""

from collections.abc import Callable, Sequence

import mpmath
import numpy
from mpmath import mpf

Piece = tuple[Callable[[mpf], mpf], float, float]  # a function, and the ends of its interval

NODES = 40
PRECISION = {32: 24, 64: 53}
mpmath.mp.dps = 80

_ANGLES = [mpmath.pi * (k + mpf(1) / 2) / NODES for k in range(NODES)]
_COSINES = [[mpmath.cos(n * angle) for angle in _ANGLES] for n in range(NODES)]


def rounded(x: mpf, width: int) -> float:
    """Round x to a float of `width` bits."""
    return float(numpy.dtype(f"f{width // 8}").type(float(x)))


def fit(function: Callable[[mpf], mpf], low: mpf, high: mpf, slack: int) -> dict[int, tuple]:
    """Return a polynomial's coefficients for each width, lowest first.

    Its absolute error is under 2 ** (slack - precision).
    """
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
    """Return floats that sum to x, for each width.

    All but the last end in `spare` zero bits, so that their small multiples are exact.
    """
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
    """Return the function with these Taylor coefficients. Its sum does not cancel at zero."""
    terms = [term(n) for n in reversed(range(120))]
    return lambda x: mpmath.polyval(terms, x)


def _chebyshev(function: Callable[[mpf], mpf], low: float, high: float) -> list[mpf]:
    """Return the coefficients of a function's Chebyshev series on an interval."""
    values = [function((high + low + (high - low) * node) / 2) for node in _COSINES[1]]
    return [mpmath.fdot(values, row) * (2 if n else 1) / NODES for n, row in enumerate(_COSINES)]


def _length(series: Sequence[mpf], error: mpf) -> int:
    """Return how many terms must be kept for the rest to sum to less than `error`."""
    return next(n for n in range(2, NODES - 2) if mpmath.fsum(series[n:], absolute=True) < error)


def _powers(series: Sequence[mpf], low: float, high: float, centre: float) -> list[mpf]:
    """Convert a Chebyshev series on an interval to the coefficients of the powers of x - centre."""
    slope, offset = 2 / mpf(high - low), mpf(2 * centre - high - low) / (high - low)
    zeros = [mpf(0)] * len(series)
    total, now, before = zeros, [mpf(1), *zeros[1:]], [offset, slope, *zeros[2:]]
    for coefficient in series:
        total = [t + coefficient * c for t, c in zip(total, now)]
        raised = zip(now, [0, *now], before)
        now, before = [2 * (offset * a + slope * b) - c for a, b, c in raised], now
    return total


def truncated(piece: Piece, centre: float, width: int, slack: int) -> tuple[float, ...]:
    """Fit as `fit` does, but for one width, in powers of x - centre, and with fewer calls."""
    series = _chebyshev(*piece)
    series = series[: _length(series, mpf(2) ** (slack - PRECISION[width]))]
    return tuple(rounded(c, width) for c in _powers(series, *piece[1:], centre))


def rows(pieces: Sequence[Piece], width: int, slack: int) -> tuple[tuple[float, ...], ...]:
    """Return a table for `piecewise`. The error is relative to the size of each function."""
    expansions = [_chebyshev(*piece) for piece in pieces]
    error = mpf(2) ** (slack - PRECISION[width])
    length = max(_length(series, error * abs(series[0])) for series in expansions)
    table = []
    for (_, low, high), series in zip(pieces, expansions):
        centre = (low + high) / 2
        first, *others = _powers(series[:length], low, high, centre)
        lead = rounded(first, width)
        row = (centre, lead, *reversed(others), first - lead)
        table.append(tuple(rounded(c, width) for c in row))
    return tuple(table)

"""Constants for the error function, its complement and its inverse."""

import itertools
from collections.abc import Callable, Sequence

import mpmath
from fitting import PRECISION, rounded, split
from mpmath import mpf

Piece = tuple[Callable[[mpf], mpf], float, float]  # a function, and the ends of its interval

NODES = 40
ERF_SEAM = 1.0625  # both formulas are at their worst here; at 1 or 1.125 one is over 2 ulp
ERF_SATURATED = {32: 4.0, 64: 6.0}
ERFC_VANISHED = {32: 10.5, 64: 27.5}
ERFINV_EDGES = {32: (0, 2, 4, 8, 16), 64: (0, 2, 4, 8, 16, 32, 37)}

_ANGLES = [mpmath.pi * (k + mpf(1) / 2) / NODES for k in range(NODES)]
_COSINES = [[mpmath.cos(n * angle) for angle in _ANGLES] for n in range(NODES)]


def _chebyshev(function: Callable[[mpf], mpf], low: float, high: float) -> list[mpf]:
    values = [function((high + low + (high - low) * node) / 2) for node in _COSINES[1]]
    return [mpmath.fdot(values, row) * (2 if n else 1) / NODES for n, row in enumerate(_COSINES)]


def _length(series: Sequence[mpf], error: mpf) -> int:
    """How many terms leave out less than `error`."""
    return next(n for n in range(2, NODES - 2) if mpmath.fsum(series[n:], absolute=True) < error)


def _powers(series: Sequence[mpf], low: float, high: float, centre: float) -> list[mpf]:
    """A Chebyshev series on an interval, in powers of x - centre."""
    slope, offset = 2 / mpf(high - low), mpf(2 * centre - high - low) / (high - low)
    zeros = [mpf(0)] * len(series)
    total, now, before = zeros, [mpf(1), *zeros[1:]], [offset, slope, *zeros[2:]]
    for coefficient in series:
        total = [t + coefficient * c for t, c in zip(total, now)]
        raised = zip(now, [0, *now], before)
        now, before = [2 * (offset * a + slope * b) - c for a, b, c in raised], now
    return total


def truncated(piece: Piece, centre: float, width: int, slack: int) -> tuple[float, ...]:
    """As `fitting.fit`, in powers of x - centre, and with few calls of a slow function."""
    series = _chebyshev(*piece)
    series = series[: _length(series, mpf(2) ** (slack - PRECISION[width]))]
    return tuple(rounded(c, width) for c in _powers(series, *piece[1:], centre))


def rows(pieces: Sequence[Piece], width: int, slack: int) -> tuple[tuple[float, ...], ...]:
    """A table for `piecewise`. The error is relative to the size of each function."""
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


def _erf_near(square: mpf) -> mpf:
    x = mpmath.sqrt(square)
    return mpmath.erf(x) / x - 1


def _erf_far(x: mpf) -> mpf:
    return mpmath.erfc(x) ** 0.25


def _erfc(u: mpf) -> mpf:
    x = 2 * u / (1 - u)
    return (1 + 2 * x) * mpmath.exp(x * x) * mpmath.erfc(x) - 1


def _erfinv(w: mpf) -> mpf:
    x = mpmath.sqrt(-mpmath.expm1(-w))
    return mpmath.erfinv(x) / x


def tables() -> dict[str, tuple[str, object]]:
    return {
        "ROOT_HALF": ("sqrt(1 / 2)", split(mpmath.sqrt(0.5))),
        "ERF_SEAM": ("where erf changes formula", ERF_SEAM),
        "ERF_SATURATED": ("erf rounds to 1 before here", ERF_SATURATED),
        "ERFC_VANISHED": ("erfc rounds to 0 before here", ERFC_VANISHED),
        "ERF_NEAR": (
            "erf(x) / x - 1 in x**2, for |x| <= ERF_SEAM",
            {width: truncated((_erf_near, 0, ERF_SEAM**2), 0, width, -2) for width in PRECISION},
        ),
        "ERF_FAR": (
            "erfc(x) ** (1 / 4) in x - 2, from ERF_SEAM to ERF_SATURATED",
            {
                width: truncated((_erf_far, ERF_SEAM, end), 2, width, -1)
                for width, end in ERF_SATURATED.items()
            },
        ),
        "ERFC": (
            "(1 + 2 x) exp(x**2) erfc(x) - 1 in x / (x + 2) - 3 / 8, from 0 to ERFC_VANISHED",
            {
                width: truncated((_erfc, 0, end / (end + 2)), 0.375, width, -2)
                for width, end in ERFC_VANISHED.items()
            },
        ),
        "ERFINV": (
            "erfinv(x) / x in w = -log(1 - x**2): a row for w < 2, and for each octave after",
            {
                width: rows([(_erfinv, *ends) for ends in itertools.pairwise(edges)], width, -2)
                for width, edges in ERFINV_EDGES.items()
            },
        ),
    }

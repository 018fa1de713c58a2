"""Constants for the logarithm of the gamma function and its derivatives."""

import itertools
from collections.abc import Callable

import mpmath
from fitting import PRECISION, rows, split, truncated
from mpmath import mpf

Function = Callable[[mpf], mpf]

EDGES = (0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8)
BERNOULLI_TERMS = 10
ROOT = mpmath.findroot(mpmath.digamma, 1.46)


def _by_interval(small: Function, middle: Function, large: Function) -> dict[int, tuple]:
    """Return a table for `piecewise`, given its functions below, between and above the edges."""
    pieces = [
        (small, 0, EDGES[0]),
        *((middle, *ends) for ends in itertools.pairwise(EDGES)),
        (lambda inverse: large(1 / inverse), 0, 1 / EDGES[-1]),
    ]
    return {width: rows(pieces, width, -2) for width in PRECISION}


def _of_square(function: Function, slack: int) -> dict[int, tuple]:
    """Fit an even function of r, for |r| <= 1 / 2, as a polynomial in r ** 2."""
    piece = (lambda square: function(mpmath.sqrt(square)), 0, 0.25)
    return {width: truncated(piece, 0, width, slack) for width in PRECISION}


def tables() -> dict[str, tuple[str, object]]:
    return {
        "DIGAMMA_ROOT": ("where digamma is zero on the positive axis", split(ROOT)),
        "BERNOULLI": (
            "the Bernoulli numbers B(2), B(4) and so on",
            tuple(float(mpmath.bernoulli(2 * k + 2)) for k in range(BERNOULLI_TERMS)),
        ),
        "SINE": (
            "(sin(pi r) / (pi r) - 1) / r**2 in r**2, for |r| <= 1 / 2",
            _of_square(lambda r: (mpmath.sincpi(r) - 1) / r**2, -1),
        ),
        "COTANGENT": (
            "(pi r cot(pi r) / (1 - 4 r**2) - 1) / r**2 in r**2, for |r| <= 1 / 2",
            _of_square(
                lambda r: (mpmath.cospi(r) / mpmath.sincpi(r) / (1 - 4 * r**2) - 1) / r**2, -1
            ),
        ),
        "GAMMALN": (
            "gammaln(1 + x) / x; gammaln(x) over x - 1 or x - 2; the rest of Stirling's formula",
            _by_interval(
                lambda x: mpmath.loggamma(1 + x) / x,
                lambda x: mpmath.loggamma(x) / (x - (1 if x < 1.5 else 2)),
                lambda x: mpmath.loggamma(x) - (x - 0.5) * (mpmath.log(x) - 1),
            ),
        ),
        "DIGAMMA": (
            "digamma(1 + x); digamma(x), over x - root from 1 to 2; x (digamma(x) - log(x))",
            _by_interval(
                lambda x: mpmath.digamma(1 + x),
                lambda x: mpmath.digamma(x) / (x - ROOT if 1 < x < 2 else 1),
                lambda x: x * (mpmath.digamma(x) - mpmath.log(x)),
            ),
        ),
    }

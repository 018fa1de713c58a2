"""Constants for the error function, its complement and its inverse."""

import itertools

import mpmath
from fitting import PRECISION, rows, split, truncated
from mpmath import mpf

ERF_SEAM = 1.0625  # both formulas are at their worst here; at 1 or 1.125 one is over 2 ulp
ERF_SATURATED = {32: 4.0, 64: 6.0}
ERFC_VANISHED = {32: 10.5, 64: 27.5}
ERFINV_EDGES = {32: (0, 2, 4, 8, 16), 64: (0, 2, 4, 8, 16, 32, 37)}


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
        "ERF_SATURATED": ("a point from which on erf rounds to 1", ERF_SATURATED),
        "ERFC_VANISHED": ("a point from which on erfc rounds to 0", ERFC_VANISHED),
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

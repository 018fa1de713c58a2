"""Constants for the trigonometric functions and their inverses."""

import mpmath
from fitting import PRECISION, fit, series, split
from mpmath import mpf

QUADRANT_BITS = {32: 13, 64: 17}
QUADRANT_PARTS = {32: 4, 64: 3}
LARGEST_EXPONENT = {32: 127, 64: 1023}
WINDOW_WORDS = {32: 3, 64: 6}


def words(x: mpf) -> dict[int, tuple]:
    """Return the fraction bits of x as 32-bit words, after precision + 1 zeros.

    Those are the zeros with which the window for the argument 1 begins.
    """
    table = {}
    for width, bits in PRECISION.items():
        count = LARGEST_EXPONENT[width] // 32 + WINDOW_WORDS[width] + 1
        whole = int(mpmath.ldexp(x, 32 * count - (bits + 1)))
        table[width] = tuple(whole >> 32 * i & 0xFFFFFFFF for i in reversed(range(count)))
    return table


def tables() -> dict[str, tuple[str, object]]:
    pi, factorial = mpmath.pi, mpmath.factorial
    reach = (pi / 4 * mpf("1.002")) ** 2
    with mpmath.workprec(1400):
        quadrants, ln2_quadrants = words(2 / pi), words(2 * mpmath.log(2) / pi)
    return {
        "QUADRANT_BITS": (
            "the number of bits in the multipliers that HALF_PI serves",
            QUADRANT_BITS,
        ),
        "HALF_PI": (
            "pi / 2; every part but the last, times such a multiplier, is exact",
            {w: split(pi / 2, parts, QUADRANT_BITS)[w] for w, parts in QUADRANT_PARTS.items()},
        ),
        "QUARTER_PI": (
            "pi / 4; up to four times the first part is exact",
            split(pi / 4, spare={32: 2, 64: 2}),
        ),
        "ARCTAN_HALF": (
            "arctan(1 / 2); the first part adds exactly to multiples of QUARTER_PI's",
            split(mpmath.acot(2), spare={32: 3, 64: 3}),
        ),
        "ARCTAN_QUARTER": (
            "arctan(1 / 4), split likewise",
            split(mpmath.acot(4), spare={32: 4, 64: 4}),
        ),
        "QUARTER_PI_BITS": ("pi / 4 * 2**64", int(mpmath.ldexp(pi, 62))),
        "WINDOW_WORDS": ("how many words of the next two tables one argument needs", WINDOW_WORDS),
        "QUADRANTS": ("2 / pi in 32-bit words, after precision + 1 zeros", quadrants),
        "LN2_QUADRANTS": ("log(2) * 2 / pi, in the form of QUADRANTS", ln2_quadrants),
        "SIN": (
            "(sin(r) - r) / r**3 in r**2, for |r| <= pi / 4",
            fit(series(lambda n: (-1) ** (n + 1) / factorial(2 * n + 3)), 0, reach, -1),
        ),
        "COS": (
            "(cos(r) - 1) / r**2 in r**2, for |r| <= pi / 4",
            fit(series(lambda n: (-1) ** (n + 1) / factorial(2 * n + 2)), 0, reach, -1),
        ),
        "COT": (
            "(r cot(r) - 1) / r**2 in r**2, for |r| <= pi / 4",
            fit(series(lambda n: -2 * mpmath.zeta(2 * n + 2) / pi ** (2 * n + 2)), 0, reach, -2),
        ),
        "ARCSIN": (
            "(arcsin(s) - s) / s**3 in s**2, for |s| <= 1 / 2",
            fit(
                series(lambda n: mpmath.binomial(2 * n + 2, n + 1) / 4 ** (n + 1) / (2 * n + 3)),
                0,
                mpf(1) / 4,
                -1,
            ),
        ),
        "ARCTAN": (
            "(arctan(t) - t) / t**3 in t**2, for |t| <= 1 / 2",
            fit(series(lambda n: mpf(-1) ** (n + 1) / (2 * n + 3)), 0, mpf(1) / 4, -1),
        ),
    }

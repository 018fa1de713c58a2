"""Constants for exponentials and logarithms."""

import mpmath
from fitting import fit, series, split
from mpmath import mpf

EXPONENT_BITS = {32: 9, 64: 12}


def tables() -> dict[str, tuple[str, object]]:
    half_ln2 = mpmath.log(2) / 2 * mpf("1.001")
    largest_s = (mpmath.sqrt(2) - 1) / (mpmath.sqrt(2) + 1) * mpf("1.001")
    return {
        "LN2": (
            "log(2); any exponent times the first part is exact",
            split(mpmath.log(2), spare=EXPONENT_BITS),
        ),
        "LN2_WIDE": ("log(2)", split(mpmath.log(2))),
        "LOG2_E": ("1 / log(2)", split(1 / mpmath.log(2))),
        "LOG10_E": ("1 / log(10)", split(1 / mpmath.log(10))),
        "THIRD": ("1 / 3", split(mpf(1) / 3)),
        "TWO_THIRDS": ("2 / 3", split(mpf(2) / 3)),
        "EXP": (
            "(exp(r) - 1 - r) / r**2 for |r| <= log(2) / 2",
            fit(series(lambda n: 1 / mpmath.factorial(n + 2)), -half_ln2, half_ln2, -2),
        ),
        "ATANH": (
            "(2 atanh(s) - 2 s - 2 s**3 / 3) / s**5 in s**2, for |s| <= 3 - sqrt(8)",
            fit(series(lambda n: mpf(2) / (2 * n + 5)), 0, largest_s**2, -1),
        ),
        "ATANH_OR_ARCTAN": (
            "as ATANH, but for imaginary s as well",
            fit(series(lambda n: mpf(2) / (2 * n + 5)), -(largest_s**2), largest_s**2, -1),
        ),
    }

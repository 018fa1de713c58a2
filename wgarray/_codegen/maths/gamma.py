"""The logarithm of the gamma function, and its derivatives of every order.

The tables have one row for x below SMALL, which is shifted by 1 away from the pole. They have one
for each half octave up to LARGE, and one in 1 / x for the rest. A negative x is reflected.
"""

import math

from wgarray._codegen.maths.double_word import ordered_sum
from wgarray._codegen.maths.exponential import log_near
from wgarray._codegen.maths.polynomials import for_precision, interval, piecewise, polynomial
from wgarray._codegen.maths.tables import gamma as tables
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, wgsl_function, when
from wgarray._codegen.scalar.value import Expr, multiply_add, select, u32

SMALL, LARGE = 0.5, 8.0
SHIFT = 10  # from this plus the order on, the asymptotic series of polygamma is within an ulp


def _past_pole(x: Expr) -> Expr:
    """Return x minus the nearest whole number, exactly."""
    return select(real.absolute(x) < SMALL, x, x - real.rint(x))


def _sine(r: Expr) -> Expr:
    """Return sin(pi r) / pi for |r| <= 1 / 2."""
    square = r * r
    return multiply_add(r * square, polynomial(square, tables.SINE), r)


def _cotangent_ratio(r: Expr) -> Expr:
    """Return pi r cot(pi r) for |r| <= 1 / 2. Its zeros are factored out, to keep them exact."""
    square, twice = r * r, real.absolute(r) * 2
    gap = 1 - twice
    high, low = ordered_sum(*select(twice < 0.5, (r.like(1), square * -4), (gap, gap * twice)))
    return high + multiply_add(high * square, polynomial(square, tables.COTANGENT), low)


@wgsl_function
def gammaln(x: Expr) -> Expr:
    size, negative = real.absolute(x), real.sign_bit(x)
    small, large = size < SMALL, size >= LARGE
    row = interval(size, SMALL, 2)
    lead, rest = piecewise(select(large, 1 / size, size), row, tables.GAMMALN)
    logarithm = log_near(size, x.like(0))
    past_root = size - select(small, 0, select(size < 1.5, x.like(1), 2))
    # Stirling's formula, (x - 1/2) (log(x) - 1) + ..., has the same shape as the other rows.
    factors = select(
        large, (size - 0.5, logarithm - 1, lead + rest), (past_root, lead, past_root * rest)
    )
    found = multiply_add(*factors)
    result = Var(select(small, found - logarithm, select(real.is_zero(found), 0, found)))
    with when(negative):
        # gamma(-a) gamma(1 + a) = -pi / sin(pi a), and `found` is of 1 + a only for small a.
        sine = _sine(_past_pole(size))
        reflected = -(log_near(select(small, sine, sine * size), x.like(0)) + found)
        result.set(select(real.is_zero(sine), math.inf, reflected))
    return select(real.is_finite(x), select(real.is_zero(x), math.inf, result.get()), x)


@wgsl_function
def digamma(x: Expr) -> Expr:
    size, negative = real.absolute(x), real.sign_bit(x)
    small, large = size < SMALL, size >= LARGE
    inverse = 1 / size
    lead, rest = piecewise(select(large, inverse, size), interval(size, SMALL, 2), tables.DIGAMMA)
    value = lead + rest
    root_high, root_low = for_precision(tables.DIGAMMA_ROOT, x)
    past_root = size - root_high
    near_root = multiply_add(past_root, lead, multiply_add(past_root, rest, value * -root_low))
    found = select((size >= 1) & (size < 2), near_root, value)
    found = select(large, multiply_add(value, inverse, log_near(size, x.like(0))), found)
    result = Var(found)
    with when(negative | small):
        # From digamma(1 + |x|), subtract 1 / x if x is positive, and pi cot(pi x) if negative.
        r = _past_pole(x)
        pole = real.divide(select(negative, _cotangent_ratio(r), 1), r)
        shifted = select(small, found, found + inverse)
        result.set(select(real.is_zero(r) & ~small, math.nan, shifted - pole))
    return select(real.is_finite(x), result.get(), select(negative, math.nan, x))


def _series(x: Expr, coefficients: list[float]) -> Expr:
    return polynomial(x, {x.type.width: coefficients})


def _whole_power(x: Expr, exponent: int) -> Expr:
    if exponent == 1:
        return x
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _zeta(x: Expr, order: int) -> Expr:
    """Return the sum of (x + k) ** -(order + 1) over k >= 0, for x >= 0, by Euler-Maclaurin."""
    shift = SHIFT + order
    inverse = 1 / (x + shift)
    weights = [
        number * math.comb(2 * k + order - 1, order) / (2 * k)
        for k, number in enumerate(tables.BERNOULLI, 1)
    ]
    series = multiply_add(inverse, _series(inverse * inverse, weights), 0.5)
    total = Var(multiply_add(inverse, series, 1 / order) * _whole_power(inverse, order))
    with counting(u32(0), shift) as done:  # the smallest terms first
        term = real.divide(1, x + (shift - 1 - done).to(x.dtype))
        total.set(total.get() + _whole_power(term, order + 1))
    return total.get()


def _two_sided_zeta(x: Expr, order: int) -> Expr:
    """Return the sum of (x + k) ** -(order + 1) over all whole k.

    That is a polynomial in c = pi cot(pi x), since c' = -pi**2 - c**2.
    """
    weights = [0.0, 1.0]
    for step in range(1, order + 1):
        slope = [power * weight / step for power, weight in enumerate(weights)][1:]
        weights = [math.pi**2 * a + b for a, b in zip([*slope, 0, 0], [0, 0, *slope])]
    r = _past_pole(x)
    c = real.divide(_cotangent_ratio(r), r)
    if order % 2:
        return _series(c * c, weights[::2])
    return c * _series(c * c, weights[1::2])


@wgsl_function
def polygamma(x: Expr, order: int) -> Expr:
    """Return a derivative of digamma, of an order of at least 1."""
    negative = real.sign_bit(x)
    total = Var(_zeta(select(negative, 1 - x, x), order))
    with when(negative):
        mirrored = total.get() if order % 2 else -total.get()
        total.set(_two_sided_zeta(x, order) - mirrored)
    found = total.get() * float((-1) ** (order + 1) * math.factorial(order))
    return select(real.is_finite(x), found, select(negative | real.is_nan(x), x.like(math.nan), 0))

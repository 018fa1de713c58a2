"""The scalar table's entries for exponentials, powers, hyperbolic functions and trigonometry."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from wgarray._codegen.maths import (
    complex_functions,
    complex_trigonometric,
    exponential,
    hyperbolic,
    logistic,
    trigonometric,
)
from wgarray._codegen.scalar import complexes, fields, integer, real
from wgarray._codegen.scalar.value import Complex, Expr, select
from wgarray._dtypes import is_complex
from wgarray._primitives.scalar.function import (
    Partial,
    ScalarFunction,
)
from wgarray._primitives.scalar.table import (
    COMPLEX_FUNCTION_COST,
    absolute,
    equal,
    greater,
    isfinite,
    isinf,
    isnan,
    less,
    logical_and,
    nonnegative,
    scale,
    sqrt,
    square,
    where,
    with_slopes,
)

if TYPE_CHECKING:
    from wgarray._primitives.elementwise import MathValue


def _function(name: str, module: ModuleType, partial: Partial, cost: int) -> ScalarFunction:
    """Return the entry for the function `name` of one real argument in `module`.

    The code for complex numbers is the function of that name in the matching complex module.
    """
    twin = complex_trigonometric if module in (hyperbolic, trigonometric) else complex_functions
    code = {"f": getattr(module, name), "c": getattr(twin, name)}
    return ScalarFunction(name, code, partial, cost={"f": cost, "c": COMPLEX_FUNCTION_COST})


def _log_domain(x: MathValue) -> MathValue:
    """Return `x`, but NaN where it is real and has no logarithm."""
    return x if is_complex(x.dtype) else nonnegative(x)


# Exponentials

_LN2, _LN10 = math.log(2), math.log(10)

exp = _function("exp", exponential, lambda out: out, cost=35)
exp2: ScalarFunction = _function("exp2", exponential, lambda out: out * _LN2, cost=40)
ldexp = ScalarFunction(
    "ldexp", {"f": fields.ldexp}, lambda y, out: exp2(y.astype(out.dtype)), None, cost=30
)
expm1 = _function("expm1", exponential, lambda x: exp(x), cost=40)
log = _function("log", exponential, lambda x: 1 / _log_domain(x), cost=45)
log2 = _function("log2", exponential, lambda x: (1 / _LN2) / _log_domain(x), cost=90)
log10 = _function("log10", exponential, lambda x: (1 / _LN10) / _log_domain(x), cost=90)
log1p = _function("log1p", exponential, lambda x: 1 / _log_domain(1 + x), cost=60)
cbrt = ScalarFunction("cbrt", {"f": exponential.cbrt}, lambda out: 1 / (3 * out * out), cost=120)
expit_slope = ScalarFunction(
    "expit_slope", {"f": logistic.expit_slope}, lambda x, out: out * tanh(-0.5 * x), cost=50
)
expit = ScalarFunction("expit", {"f": logistic.expit}, lambda x: expit_slope(x), cost=50)
logaddexp = ScalarFunction(
    "logaddexp",
    {"f": exponential.logaddexp},
    lambda x, y: expit(_gap(x, y)),
    lambda x, y: expit(_gap(y, x)),
    cost=100,
)
logaddexp2 = ScalarFunction(
    "logaddexp2",
    {"f": exponential.logaddexp2},
    lambda x, y: expit(_gap(x, y) * _LN2),
    lambda x, y: expit(_gap(y, x) * _LN2),
    cost=110,
)
power: ScalarFunction = ScalarFunction(
    "power",
    {"iu": integer.power, "f": exponential.power, "c": complex_functions.power},
    lambda x, y: _power_by_base(x, y),
    lambda x, y, out: _power_by_exponent(x, y, out),
    cost={"iu": 640, "f": 150, "c": 700},
)


def _lowered_power(x: MathValue, y: MathValue) -> tuple[MathValue, MathValue]:
    """Return x ** (y - 1) as a numerator and a denominator, since y - 1 would round a small y."""
    size = absolute(x)
    divides = logical_and(less(absolute(y), 0.5), logical_and(greater(size, 0), isfinite(size)))
    return power(x, where(divides, y, y - 1)), where(divides, x, 1)


def _power_by_base(x: MathValue, y: MathValue) -> MathValue:
    """Return y * x ** (y - 1), which is zero for y = 0 whatever x is."""
    above, below = _lowered_power(x, y)
    slope = scale(y, above) / below

    def curvature() -> MathValue:
        direct = scale(y, scale(y - 1, power(x, y - 2)))
        return where(equal(below, 1), direct, (y - 1) * slope / below)

    return with_slopes(slope, (x, curvature), (y, lambda: _power_by_both(x, y)))


def _power_by_exponent(x: MathValue, y: MathValue, out: MathValue) -> MathValue:
    """Return x ** y * log(x), which is zero for x = 0 and y > 0."""
    logarithm = log(x)
    found = _times_logarithm(out, logarithm)
    return with_slopes(
        found, (x, lambda: _power_by_both(x, y)), (y, lambda: _times_logarithm(found, logarithm))
    )


def _power_by_both(x: MathValue, y: MathValue) -> MathValue:
    """Return the mixed second derivative of x ** y."""
    above, below = _lowered_power(x, y)
    return _times_logarithm(above, 1 + y * log(x)) / below


def _times_logarithm(x: MathValue, logarithm: MathValue) -> MathValue:
    """Multiply a power by a logarithm of its base. A zero outweighs an infinity, but not NaN."""
    return where(isinf(logarithm), scale(x, logarithm), x * logarithm)


def _half_power(name: str, code: Callable[[Expr, Expr], Expr], partial: Partial) -> ScalarFunction:
    """Return the entry for a power that `code` computes from the base and its square root.

    That takes a quarter of the time of `power`. No step overflows unless the result does.
    """

    def from_root(x: Expr) -> Expr:
        x = select(real.is_zero(x) | real.is_inf(x), real.absolute(x), x)
        return code(x, real.sqrt(x))

    return ScalarFunction(name, {"f": from_root}, partial, cost=45)


# The entries that replace `power` for some constant exponents.
HALF_POWERS = {
    1.5: _half_power("power_3_2", operator.mul, lambda x: 1.5 * sqrt(x)),
    -0.5: _half_power("power_m1_2", lambda _, r: real.divide(1, r), lambda x, out: -0.5 * out / x),
    -1.5: _half_power(
        "power_m3_2", lambda x, r: real.divide(real.divide(1, r), x), lambda x, out: -1.5 * out / x
    ),
}


def _gap(x: MathValue, y: MathValue) -> MathValue:
    """Return x - y, but 0 between equal infinities."""
    gap = x - y
    return with_slopes(where(logical_and(isinf(x), equal(x, y)), 0, gap), (gap, lambda: 1))


# Hyperbolic functions

sinh: ScalarFunction = _function("sinh", hyperbolic, lambda x: cosh(x), cost=70)
cosh: ScalarFunction = _function("cosh", hyperbolic, lambda x: sinh(x), cost=70)
tanh: ScalarFunction = _function("tanh", hyperbolic, lambda x: _tanh_slope(x), cost=65)
sech_squared = ScalarFunction(
    "sech_squared",
    {"f": lambda x: logistic.expit_slope(x * 2) * 4},
    lambda x, out: -2 * tanh(x) * out,
    cost=52,
)
arcsinh = _function("arcsinh", hyperbolic, lambda x: _arcsinh_slope(x), cost=100)
arccosh = _function("arccosh", hyperbolic, lambda x: _arccosh_slope(x), cost=100)
arctanh = _function("arctanh", hyperbolic, lambda x: _arctanh_slope(x), cost=80)


def _tanh_slope(x: MathValue) -> MathValue:
    """Return 1 / cosh(x) ** 2. As 1 - tanh(x) ** 2, it would lose every digit far from zero."""
    if not is_complex(x.dtype):
        return sech_squared(x)
    decay = exp(where(less(x, 0), 2 * x, -2 * x))
    slope = 4 * decay / square(1 + decay)
    return with_slopes(slope, (x, lambda: -2 * tanh(x) * slope))


def _over_root(x: MathValue, root: MathValue, factor: float) -> MathValue:
    """Return 1 / root, where the square of `root` is a constant plus factor * x ** 2."""
    slope = 1 / root
    return with_slopes(slope, (x, lambda: x * slope * -factor * slope * slope))


def _over_quadratic(x: MathValue, slope: MathValue, factor: float) -> MathValue:
    """Return `slope`, which is 1 / (1 + factor * x ** 2), with its derivative."""
    return with_slopes(slope, (x, lambda: x * slope * (-2 * factor) * slope))


def _arcsinh_slope(x: MathValue) -> MathValue:
    if not is_complex(x.dtype):
        return _over_root(x, hypot(x, 1), 1)
    return _over_root(x, _cosine_of_arcsin(_times_i(x)), 1)


def _arccosh_slope(x: MathValue) -> MathValue:
    return _over_root(x, sqrt(x - 1) * sqrt(_plus_one(x)), 1)


def _arctanh_slope(x: MathValue) -> MathValue:
    return _over_quadratic(x, 1 / _log_domain(1 - x) / _log_domain(1 + x), -1)


# Trigonometry

sin: ScalarFunction = _function("sin", trigonometric, lambda x: cos(x), cost=60)
cos: ScalarFunction = _function("cos", trigonometric, lambda x: -sin(x), cost=60)
tan = _function("tan", trigonometric, lambda x: _tan_slope(x), cost=80)
arcsin = _function("arcsin", trigonometric, lambda x: _arcsin_slope(x), cost=60)
arccos = _function("arccos", trigonometric, lambda x: -_arcsin_slope(x), cost=60)
arctan = _function("arctan", trigonometric, lambda x: _arctan_slope(x), cost=60)
arctan2 = ScalarFunction(
    "arctan2",
    {"f": trigonometric.arctan2},
    lambda x, y: _turning(x, y),
    lambda x, y: -_turning(y, x),
    cost=80,
)
hypot: ScalarFunction = ScalarFunction(
    "hypot",
    {"f": complexes.hypot},
    lambda x, y: _stretching(x, y),
    lambda x, y: _stretching(y, x),
    cost=35,
)
deg2rad = ScalarFunction("deg2rad", {"f": lambda x: x * (math.pi / 180)}, math.pi / 180)
rad2deg = ScalarFunction("rad2deg", {"f": lambda x: x * (180 / math.pi)}, 180 / math.pi)


# A product with 1j would lose the sign of a zero, which tells the sides of a branch cut apart.
# The slope is an array because a number may not be complex.
_times_i = ScalarFunction(
    "times_i", {"c": lambda x: Complex(-x.im, x.re)}, lambda x: where(isnan(x), x, 1j)
)


def _tan_slope(x: MathValue) -> MathValue:
    return _tanh_slope(_times_i(x)) if is_complex(x.dtype) else 1 + square(tan(x))


def _arcsin_slope(x: MathValue) -> MathValue:
    return _over_root(x, _cosine_of_arcsin(x), -1)


def _arctan_slope(x: MathValue) -> MathValue:
    if not is_complex(x.dtype):
        return _over_quadratic(x, 1 / (1 + x * x), 1)
    return _over_quadratic(x, 1 / (x + 1j) / (x - 1j), 1)


def _plus_one(x: MathValue) -> MathValue:
    """Return x + 1, keeping the sign of a zero imaginary part."""
    return x - -1


def _cosine_of_arcsin(x: MathValue) -> MathValue:
    """Return sqrt(1 - x ** 2), keeping the sign of a zero imaginary part on a branch cut."""
    return sqrt(-(x - 1) if is_complex(x.dtype) else 1 - x) * sqrt(_plus_one(x))


def _direction(x: MathValue, y: MathValue) -> tuple[MathValue, MathValue, MathValue]:
    """Return x / r, y / r and r, where r is hypot(x, y). The ratios survive an overflow of r."""
    radius = hypot(x, y)
    shrink = 1 - 0.5 * isinf(radius).astype(x.dtype)
    x, y = x * shrink, y * shrink
    shrunk = hypot(x, y)
    return x / shrunk, y / shrunk, radius


def _stretching(x: MathValue, y: MathValue) -> MathValue:
    """Return the slope of hypot(x, y) by x, which is taken to be zero at the origin."""
    along, across, radius = _direction(x, y)
    return with_slopes(
        where(equal(radius, 0), 0, along),
        (x, lambda: across / radius * across),
        (y, lambda: -(across / radius * along)),
    )


def _turning(x: MathValue, y: MathValue) -> MathValue:
    """Return the slope of arctan2(x, y) by x."""
    radius = hypot(x, y)
    along, across = x / radius / radius, y / radius / radius
    return with_slopes(
        across, (x, lambda: -2 * along * across), (y, lambda: (along - across) * (along + across))
    )

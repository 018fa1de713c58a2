"""The scalar table's activation functions. As one operation, each needs just one residual."""

import math

from wgarray._codegen.maths import error_function, exponential, logistic
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.value import Expr, select, smaller
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table, transcendental
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.scalar.transcendental import expit, expit_slope

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The tanh form of GELU is x * expit(_LINEAR * x + _CUBIC * x ** 3).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR
_SATURATED = 40  # beyond this, the slope of either form is 0 or 1 in either precision


def _normal_cdf(x: Expr) -> Expr:
    """Return the standard normal distribution function, at a third of the cost of `ndtr`.

    It lacks the relative accuracy of `ndtr` far below zero, which is of no use here.
    """
    return error_function.erf(x * math.sqrt(0.5)) * 0.5 + 0.5


def _gelu_slope(x: Expr) -> Expr:
    """Return ndtr(x) + x times the normal density, with one exponential for both terms."""
    size = smaller(real.absolute(x), _SATURATED)
    tail = 0.5 * error_function.scaled_erfc(size * math.sqrt(0.5)) - _NORMAL_PEAK * size
    below = exponential.exp(size * size * -0.5) * tail
    return select(real.is_nan(x), x, select(real.sign_bit(x), below, 1 - below))


def _clamped(x: MathValue) -> MathValue:
    return table.minimum(table.maximum(x, -_SATURATED), _SATURATED)


def _gelu_curvature(x: MathValue) -> MathValue:
    square = table.square(_clamped(x))
    return transcendental.exp(-0.5 * square) * (_NORMAL_PEAK * (2 - square))


def _gelu_tanh_slope(x: MathValue) -> MathValue:
    x = _clamped(x)
    inner, steepness = x * (_LINEAR + _CUBIC * x * x), _LINEAR + 3 * _CUBIC * x * x
    return expit(inner) + expit_slope(inner) * (x * steepness)


relu = ScalarFunction(
    "relu",
    {
        "iu": lambda x: select(x < 0, 0, x),
        "f": lambda x: select(real.less_equal(x, x.like(0)), 0, x),
    },
    lambda out: table.logical_not(table.less_equal(out, 0)),
    closed=True,
    cost=2,
)
gelu_slope = ScalarFunction("gelu_slope", {"f": _gelu_slope}, _gelu_curvature, cost=65)
gelu = ScalarFunction(
    "gelu",
    {"f": lambda x: x * _normal_cdf(x)},
    lambda x: gelu_slope(x),
    cost=40,
)
gelu_tanh = ScalarFunction(
    "gelu_tanh",
    {"f": lambda x: x * logistic.expit(x * (x * x * _CUBIC + _LINEAR))},
    _gelu_tanh_slope,
    cost=55,
)
silu = ScalarFunction(
    "silu",
    {"f": lambda x: x * logistic.expit(x)},
    lambda x: expit(x) + table.scale(expit_slope(x), x),
    cost=52,
)

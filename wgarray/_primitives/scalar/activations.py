"""The scalar table's activation functions. As one operation, each needs just one residual."""

import math

from wgarray._codegen.maths import error_function, logistic
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.value import Expr, select
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.special import expit, expit_slope
from wgarray._primitives.scalar.table import ScalarFunction

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The tanh form of GELU is x * expit(_LINEAR * x + _CUBIC * x ** 3).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _normal_cdf(x: Expr) -> Expr:
    """Return the standard normal distribution function, at a third of the cost of `ndtr`.

    It lacks the relative accuracy of `ndtr` far below zero, which is of no use here.
    """
    return error_function.erf(x * math.sqrt(0.5)) * 0.5 + 0.5


def _normal_density(x: MathValue) -> MathValue:
    return MathValue.of(_NORMAL_PEAK * table.exp(-0.5 * x * x))


def _gelu_tanh_slope(x: MathValue) -> MathValue:
    inner, steepness = x * (_LINEAR + _CUBIC * x * x), _LINEAR + 3 * _CUBIC * x * x
    return MathValue.of(expit(inner) + table.scale(expit_slope(inner), x * steepness))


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
normal_share = ScalarFunction("normal_share", {"f": _normal_cdf}, _normal_density, cost=38)
gelu = ScalarFunction(
    "gelu",
    {"f": lambda x: x * _normal_cdf(x)},
    lambda x: normal_share(x) + table.scale(_normal_density(x), x),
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

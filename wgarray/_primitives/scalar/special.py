"""The scalar table's entries for `wgarray.special`."""

import functools
import math

from wgarray._codegen.maths import error_function, gamma, logistic
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.scalar.table import equal, nonnegative, scale, where, with_slopes
from wgarray._primitives.scalar.transcendental import exp, log

_ERF_SLOPE = 2 / math.sqrt(math.pi)  # the derivative at zero
_NDTR_SLOPE = 1 / math.sqrt(2 * math.pi)

erf = ScalarFunction(
    "erf", {"f": error_function.erf}, lambda x: _ERF_SLOPE * exp(-(x * x)), cost=35
)
erfc = ScalarFunction(
    "erfc", {"f": error_function.erfc}, lambda x: -_ERF_SLOPE * exp(-(x * x)), cost=90
)
erfinv = ScalarFunction(
    "erfinv", {"f": error_function.erfinv}, lambda out: exp(out * out) * (1 / _ERF_SLOPE), cost=80
)
ndtr = ScalarFunction(
    "ndtr", {"f": error_function.ndtr}, lambda x: _NDTR_SLOPE * exp(-0.5 * x * x), cost=95
)


@functools.cache
def polygamma(order: int) -> ScalarFunction:
    """Return the scalar function for a derivative of digamma, of an order of at least 1."""
    return ScalarFunction(
        f"polygamma{order}",
        {"f": lambda x: gamma.polygamma(x, order)},
        lambda x: polygamma(order + 1)(x),
        cost=250,
    )


digamma = ScalarFunction("digamma", {"f": gamma.digamma}, lambda x: polygamma(1)(x), cost=130)
gammaln = ScalarFunction("gammaln", {"f": gamma.gammaln}, lambda x: digamma(x), cost=150)


def _xlogy_by_y(x: MathValue, y: MathValue) -> MathValue:
    """Return x / y, which is zero for x = 0 whatever y is."""
    inverse = 1 / nonnegative(y)
    slope = where(equal(x, 0), 0, x / nonnegative(y))
    return with_slopes(slope, (x, lambda: inverse), (y, lambda: -scale(slope, inverse)))


logit = ScalarFunction(
    "logit", {"f": logistic.logit}, lambda x: 1 / nonnegative(x * (1 - x)), cost=75
)
xlogy = ScalarFunction("xlogy", {"f": logistic.xlogy}, lambda y: log(y), _xlogy_by_y, cost=50)

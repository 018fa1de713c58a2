"""The logistic function, its derivative and its inverse, and `xlogy`."""

import math

from wgarray._codegen.maths.double_word import exact_product, ordered_sum
from wgarray._codegen.maths.exponential import exp, log, log_near
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, select

NEGLIGIBLE = 2.0**-60  # below this, x is lost beside 1 in either precision


@wgsl_function
def expit(x: Expr) -> Expr:
    decay = exp(-real.absolute(x))
    return real.divide(select(real.sign_bit(x), decay, 1), decay + 1)


@wgsl_function
def expit_slope(x: Expr) -> Expr:
    """Return the derivative of expit. As expit * (1 - expit) it would cancel for a large x."""
    decay = exp(-real.absolute(x))
    return real.divide(decay, decay * (decay + 2) + 1)


@wgsl_function
def logit(x: Expr) -> Expr:
    # The odds are near 1 when x is near 1/2, so what their rounding loses is passed on too.
    against = ordered_sum(x.like(1), -x)
    odds = real.divide(x, against.high)
    back = exact_product(odds, against.high)
    lost = (((x - back.high) - back.low) - odds * against.low) / x
    found = log_near(*select(x < NEGLIGIBLE, (x, x.like(0)), (odds, lost)))
    one = x.like(1).bits()
    found = select(x.bits() < one, found, select(x.bits() == one, x.like(math.inf), math.nan))
    return select(real.is_zero(x), -math.inf, found)


@wgsl_function
def xlogy(x: Expr, y: Expr) -> Expr:
    return select(real.is_zero(x) & ~real.is_nan(y), 0, x * log(y))

"""Gamma, binomial and Poisson variates, as scalar functions of a Philox block's inputs.

An element that rejects a candidate takes another block, whose counter has the number of the attempt
in the top byte of the element's position. So no element's number depends on another's attempts.
Each test of acceptance is arranged so that nothing cancels, however large the parameters are.

Arithmetic comes in long runs, with choices and comparisons after them, since emulated float64 has
one copy of its code for each run.
"""

import math

from wgarray._codegen.maths import exponential
from wgarray._codegen.maths.polynomials import polynomial
from wgarray._codegen.maths.tables import exponential as tables
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import (
    Var,
    counting,
    leave_if,
    lookup,
    wgsl_function,
    when,
)
from wgarray._codegen.scalar.value import Expr, hidden_zero, larger, select, smaller, u32
from wgarray._dtypes import FLOAT64, UINT32, UINT64
from wgarray._kernels.random_bits import Uint128, philox, positive_unit

# At least 2 candidates in 3 are accepted, so the chance that this many all fail is below 1e-30.
ATTEMPTS = 64
DECAY_UNIT = 2.0**200  # in these units, the decay of the least positive shape is finite

_LEAST_REJECTED_MEAN = 10  # the method of rejection holds from here on
_MOST_SEARCHED = 64  # a count with a smaller mean has a chance below 1e-29 of reaching this
_SERIES_REACH = 0.17  # how far from zero the table of atanh holds
# The error of Stirling's formula for log(j!), for j from 1 on. Five terms of its series follow.
_STIRLING_ERRORS = [
    math.lgamma(j) - (j - 0.5) * math.log(j) + j - math.log(2 * math.pi) / 2 for j in range(1, 13)
]
_STIRLING_SERIES = {64: (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)}


def _block(key: Expr, counter: Uint128, attempt: Expr) -> Uint128:
    return philox(key, Uint128(counter.low ^ attempt.to(UINT64) << 56, counter.high))


def _uniforms(key: Expr, counter: Uint128, attempt: Expr) -> tuple[Expr, Expr]:
    """Return the two float64 in (0, 1) that an element has for one attempt."""
    block = _block(key, counter, attempt)
    return positive_unit(block.low), positive_unit(block.high)


def _log(x: Expr) -> Expr:
    return exponential.log_near(x, x.like(0))


@wgsl_function
def gamma_body(shape: Expr, key: Expr, position: Expr, draw: Expr) -> Expr:
    """Return a gamma variate of a shape, or of one more than a shape that is below 1.

    This is Cheng's method GB. The logarithm of the variate over the shape has a density that is
    proportional to exp(-shape * (exp(v) - 1 - v)), and a logistic density covers that.
    """
    raised = select(shape < 1, shape + 1, shape)
    size = select(real.is_finite(raised), larger(raised, 1), 1)
    width, ratio = math.sqrt(0.5) / real.sqrt(size - 0.5), Var(size)
    with counting(u32(0), hidden_zero() + ATTEMPTS) as attempt:
        u, height = _uniforms(key, Uint128(position, draw), attempt)
        v = width * _log(u / (1 - u))
        octave, lead, tail = exponential.exp_parts(v, v.like(0))
        candidate = exponential.scale(1 + (lead + tail), octave)
        excess = select(octave == 0, tail, candidate - 1 - v)
        ratio.set(candidate)
        leave_if(_log(4 * u * (1 - u) * height) + size * excess <= 0)
    return raised * ratio.get()


@wgsl_function
def gamma_decay(shape: Expr, key: Expr, position: Expr, draw: Expr) -> Expr:
    """Return the d for which `gamma_body` times exp(-d * DECAY_UNIT) has the shape itself."""
    u, _ = _uniforms(key, Uint128(position, draw), u32(ATTEMPTS))
    return select(real.less(shape, shape.like(1)), -_log(u) / (shape * DECAY_UNIT), 0)


def _log_weight(following: Expr, gap: Expr, mean: Expr, logarithm: Expr) -> Expr:
    """Return the logarithm of a Poisson probability, less a term that depends only on the mean.

    `following` is one more than the count, `gap` is that less the mean, and `logarithm` is that of
    their ratio.
    """
    listed = len(_STIRLING_ERRORS)
    known = lookup(_STIRLING_ERRORS, smaller(following, listed).to(UINT32) - 1, FLOAT64)
    is_listed, inverse = following <= listed, 1 / following
    series = inverse * polynomial(inverse * inverse, _STIRLING_SERIES)
    v = gap * 0.5 / (mean + gap * 0.5)  # the logarithm is 2 atanh(v)
    square, half = v * v, logarithm * 0.5
    beyond_linear = v * square * (square * polynomial(square, tables.ATANH) + 2 / 3)
    near, far = half - gap * v - following * beyond_linear, half - following * logarithm + gap
    return select(real.absolute(v) < _SERIES_REACH, near, far) - select(is_listed, known, series)


@wgsl_function
def searched_count(trials: Expr, mean: Expr, key: Expr, position: Expr, draw: Expr) -> Expr:
    """Return a binomial variate less the floor of its mean, or 0 unless that mean is small.

    Infinitely many trials give a Poisson variate. The count is that at which the distribution
    function passes a uniform variate.
    """
    found = Var(mean.like(0))
    with when(real.less(real.absolute(mean), mean.like(_LEAST_REJECTED_MEAN))):
        most = larger(trials, 1)
        u, _ = _uniforms(key, Uint128(position, draw), u32(0))
        chance = mean / most
        exponent = select(chance > 1e-18, exponential.log1p(-chance) * most, -mean)
        count, rest, mass = Var(u.like(0)), Var(u), Var(exponential.exp(exponent))
        with counting(u32(0), hidden_zero() + _MOST_SEARCHED):
            k, left, share = count.get(), rest.get(), mass.get()
            following, beyond = k + 1, left - share
            later = share * (mean - chance * k) / ((1 - chance) * following)
            # If the later masses are negligible, only rounding has left something of `u`.
            leave_if((left <= share) | (k >= trials) | (later < 1e-18))
            count.set(following)
            rest.set(beyond)
            mass.set(later)
        found.set(count.get() - real.floor(mean))
    return found.get()


@wgsl_function
def rejected_count(trials: Expr, mean: Expr, key: Expr, position: Expr, draw: Expr) -> Expr:
    """Return what `searched_count` does, but for any other mean up to half of the trials.

    This is Hörmann's transformed rejection, BTRS. A binomial probability is proportional to the
    product of two Poisson probabilities, for the successes and for the failures. The first pass
    only weighs the mode, so that the shader has one copy of that code. The result is exact even
    where the count itself would be too large for a float64.
    """
    whole, zero, one = real.floor(mean), mean.like(0), mean.like(1)
    fraction, chance, misses = mean - whole, mean / trials, trials - mean
    deviation = real.sqrt(mean * (1 - chance))
    slope = 1.15 + 2.53 * deviation
    flare = 0.0248 * slope + 0.01 * chance - 0.0873
    cover, room, centre = (2.83 + 5.1 / slope) * deviation, trials - whole, fraction + 0.5
    mode, terms = real.floor(fraction + chance), select(real.is_finite(trials), u32(3), 2)
    is_wanted = real.is_finite(mean) & (mean >= _LEAST_REJECTED_MEAN)
    found, peak = Var(zero), Var(zero)
    with counting(u32(0), select(is_wanted, u32(ATTEMPTS + 1), 0)) as attempt:
        block, is_first = _block(key, Uint128(position, draw), attempt), attempt == 0
        sign = select((block.low & 1) == 0, one, -1)
        edge, height = (positive_unit(x) for x in block)
        edge *= 0.5
        level = height * cover / (flare / (edge * edge) + slope)
        candidate = real.floor((2 * flare / edge + slope) * (0.5 - edge) * sign + centre)
        offset = select(is_first, mode, candidate)
        successes = (whole + offset + 1, offset + 1 - fraction, mean)
        failures = (room - offset + 1, fraction + 1 - offset, misses)
        is_possible, margin = (successes[0] >= 1) & (failures[0] >= 1), Var(zero)
        # The margin is the two weights, less the logarithm of the level, which is term 0.
        with counting(is_first.to(UINT32), select(is_possible, terms, 0)) as term:
            side = select(term == 1, successes, failures)
            above, gap, below = select(term == 0, (one, zero, level), side)
            logarithm = _log(above / below)
            weight = _log_weight(above, gap, below, logarithm)
            margin.set(margin.get() + select(term == 0, logarithm, weight))
        peak.set(select(is_first, margin.get(), peak.get()))
        is_accepted = is_possible & ~is_first & (margin.get() >= peak.get())
        found.set(select(is_accepted, offset, mode))
        leave_if(is_accepted)
    return found.get()

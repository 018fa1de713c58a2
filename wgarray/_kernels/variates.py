"""Gamma, binomial and Poisson variates, as scalar functions of a Philox block's inputs.

An element that rejects a candidate takes another block, whose counter has the number of the attempt
in the top byte of the element's position. So no element's number depends on another's attempts.
Each test of acceptance is arranged so that nothing cancels, however large the parameters are.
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
    otherwise,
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


def _uniforms(key: Expr, counter: Uint128, attempt: Expr) -> tuple[Expr, Expr]:
    """Return the two float64 in (0, 1) that an element has for one attempt."""
    block = philox(key, Uint128(counter.low ^ attempt.to(UINT64) << 56, counter.high))
    return positive_unit(block.low), positive_unit(block.high)


def _log(x: Expr) -> Expr:
    return exponential.log_near(x, x.like(0))


@wgsl_function
def gamma_body(key: Expr, position: Expr, draw: Expr, shape: Expr) -> Expr:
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
def gamma_decay(key: Expr, position: Expr, draw: Expr, shape: Expr) -> Expr:
    """Return the d for which `gamma_body` times exp(-d * DECAY_UNIT) has the shape itself."""
    u, _ = _uniforms(key, Uint128(position, draw), u32(ATTEMPTS))
    return select(real.less(shape, shape.like(1)), -_log(u) / (shape * DECAY_UNIT), 0)


def _log_weight(following: Expr, gap: Expr, mean: Expr) -> Expr:
    """Return the logarithm of a Poisson probability, less a term that depends only on the mean.

    `following` is one more than the count, and `gap` is that less the mean.
    """
    logarithm, inverse = _log(following / mean), 1 / following
    v = gap * 0.5 / (mean + gap * 0.5)  # the logarithm is 2 atanh(v)
    square = v * v
    beyond_linear = v * square * (square * polynomial(square, tables.ATANH) + 2 / 3)
    is_near = real.absolute(v) < _SERIES_REACH
    deviance = select(is_near, gap * v + following * beyond_linear, following * logarithm - gap)
    listed = len(_STIRLING_ERRORS)
    error = select(
        following <= listed,
        lookup(_STIRLING_ERRORS, smaller(following, listed).to(UINT32) - 1, FLOAT64),
        inverse * polynomial(inverse * inverse, _STIRLING_SERIES),
    )
    return logarithm * 0.5 - deviance - error


def _searched(u: Expr, trials: Expr, mean: Expr, chance: Expr) -> Expr:
    """Return the count at which the distribution function passes `u`."""
    stretch = select(chance > 1e-18, exponential.log1p(-chance) / chance, -1)
    count, rest, mass = Var(u.like(0)), Var(u), Var(exponential.exp(mean * stretch))
    with counting(u32(0), hidden_zero() + _MOST_SEARCHED):
        k = count.get()
        leave_if((rest.get() <= mass.get()) | (k >= trials))
        rest.set(rest.get() - mass.get())
        mass.set(mass.get() * (mean - chance * k) / ((1 - chance) * (k + 1)))
        leave_if(mass.get() < 1e-18)  # only rounding has left something of `u`
        count.set(k + 1)
    return count.get()


def _rejected(key: Expr, counter: Uint128, trials: Expr, mean: Expr, chance: Expr) -> Expr:
    """Return a count less the floor of its mean, by Hörmann's transformed rejection, BTRS.

    A binomial probability is proportional to the product of two Poisson probabilities, for the
    successes and for the failures. The first pass only weighs the mode, so that the shader has one
    copy of that code.
    """
    whole = real.floor(mean)
    fraction, deviation = mean - whole, real.sqrt(mean * (1 - chance))
    slope = 1.15 + 2.53 * deviation
    flare = 0.0248 * slope + 0.01 * chance - 0.0873
    cover = (2.83 + 5.1 / slope) * deviation
    mode, sides = real.floor(fraction + chance), select(real.is_finite(trials), u32(2), 1)
    found, peak = Var(mode), Var(mean.like(0))
    with counting(u32(0), hidden_zero() + ATTEMPTS + 1) as attempt:
        u, height = _uniforms(key, counter, attempt)
        edge, is_first = smaller(u, 1 - u), attempt == 0
        candidate = real.floor((2 * flare / edge + slope) * (u - 0.5) + (fraction + 0.5))
        offset = select(is_first, mode, candidate)
        successes = (whole + offset + 1, offset + 1 - fraction, mean)
        failures = (trials - whole - offset + 1, fraction + 1 - offset, trials - mean)
        is_possible, weight = (successes[0] >= 1) & (failures[0] >= 1), Var(mean.like(0))
        with counting(u32(0), select(is_possible, sides, 0)) as side:
            weight.set(weight.get() + _log_weight(*select(side == 0, successes, failures)))
        peak.set(select(is_first, weight.get(), peak.get()))
        level = _log(height * cover / (flare / (edge * edge) + slope))
        is_accepted = is_possible & ~is_first & (level <= weight.get() - peak.get())
        found.set(select(is_accepted, offset, mode))
        leave_if(is_accepted)
    return found.get()


@wgsl_function
def count_offset(key: Expr, position: Expr, draw: Expr, trials: Expr, mean: Expr) -> Expr:
    """Return a binomial variate less the floor of its mean, which is at most half of the trials.

    Infinitely many trials give a Poisson variate. The offset is exact where the count itself would
    be too large for a float64.
    """
    mean = select(real.is_finite(mean), larger(mean, 0), 0)
    chance, counter, found = mean / larger(trials, 1), Uint128(position, draw), Var(mean)
    with when(mean < _LEAST_REJECTED_MEAN):
        u, _ = _uniforms(key, counter, u32(0))
        found.set(_searched(u, trials, mean, chance) - real.floor(mean))
    with otherwise():
        found.set(_rejected(key, counter, trials, mean, chance))
    return found.get()

"""The derivatives of the softmax, its logarithm and `logsumexp`, which `special` and `nn` share.

Where one probability is near 1, its slope is a difference of nearly equal numbers. But adding a
constant to all scores changes nothing, so that slope is also minus the sum of the others.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

from wgarray._array.ndarray import ndarray
from wgarray._core.trace import requires_grad
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.slopes import differentiated_as
from wgarray._numpy.sorting.searching import where
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._transforms.gradients import stop_gradient
from wgarray._types import Axes

AlongAxes: TypeAlias = Callable[[ndarray, Axes], ndarray]
_Residuals: TypeAlias = tuple[ndarray, ndarray, ndarray | None, ndarray]

DOMINANT = 0.75  # at most one probability is above this, however they were rounded


def balanced(
    slopes: Callable[[], ndarray], is_dominant: Callable[[], ndarray], axes: Axes
) -> ndarray:
    """Return slopes whose sum is zero, with that of a dominant class taken from the others.

    Both arrays are computed afresh for each use, since a shared one would be stored.
    """
    others = where(is_dominant(), 0, slopes()).sum(axes, keepdims=True)
    return where(is_dominant(), -others, slopes())


def _with_vjp_from_output(
    function: AlongAxes, vjp: Callable[[Axes, ndarray, ndarray], ndarray]
) -> AlongAxes:
    """Return `function` with the rule `vjp(axes, output, cotangent)`, and no other residual."""
    rule = custom_vjp(function, nondiff_argnums=(1,))
    rule.defvjp(lambda x, axes: (rule(x, axes),) * 2, lambda *given: (vjp(*given),))
    return rule


def _softmax_vjp(axes: Axes, y: ndarray, g: ndarray) -> ndarray:
    mean = (g * y).sum(axes, keepdims=True)
    return balanced(lambda: y * (g - mean), lambda: y > DOMINANT, axes)


def _log_softmax_vjp(axes: Axes, y: ndarray, g: ndarray) -> ndarray:
    total = g.sum(axes, keepdims=True)
    return balanced(lambda: g - ufuncs.exp(y) * total, lambda: y > math.log(DOMINANT), axes)


def as_softmax(function: AlongAxes) -> AlongAxes:
    """Give a function that computes a softmax the derivatives of one."""
    return _with_vjp_from_output(function, _softmax_vjp)


def as_log_softmax(function: AlongAxes) -> AlongAxes:
    """Give a function that computes the logarithm of a softmax the derivatives of one."""
    return _with_vjp_from_output(function, _log_softmax_vjp)


@functools.partial(custom_vjp, nondiff_argnums=(4,))
def as_logsumexp(
    found: ndarray, a: ndarray, b: ndarray | None, peak: ndarray, axes: Axes
) -> ndarray:
    """Return `found`, with the derivatives of log|sum(b * exp(a))|.

    The weights have the shape of `a`. The result and `peak`, a constant shift that keeps exp(a)
    within the range, have kept their axes.
    """
    return found


def _logsumexp_forward(
    found: ndarray, a: ndarray, b: ndarray | None, peak: ndarray, axes: Axes
) -> tuple[ndarray, _Residuals]:
    return as_logsumexp(found, a, b, peak, axes), (stop_gradient(found), a, b, peak)


def _logsumexp_backward(
    axes: Axes, residuals: _Residuals, g: ndarray
) -> tuple[ndarray | None, ...]:
    found, a, b, peak = residuals
    is_undefined = ufuncs.isnan(found)
    if b is None:  # scores that are all -inf are tied, as in `logaddexp`, and their peak is 0
        a = differentiated_as(where(found == -math.inf, 0, a), a)
    terms = powers = ufuncs.exp(a - peak)
    if b is not None:  # an element without weight may lie far above the peak
        is_lost = (b == 0) & ufuncs.isinf(powers)
        terms = b * where(is_lost, 0, powers)
        terms = differentiated_as(terms, b * powers) if requires_grad(b) else terms
    total = terms.sum(axes, keepdims=True) * where(is_undefined, math.nan, a.dtype.type(1))
    by_a, by_b = terms / total, powers / total
    if requires_grad(by_a):  # the slopes by `a` add up to a constant
        sizes, shares = abs(terms), by_a
        is_dominant = sizes > DOMINANT * sizes.sum(axes, keepdims=True)
        by_a = differentiated_as(shares, balanced(lambda: shares, lambda: is_dominant, axes))
        by_b = by_b if b is None else where(is_dominant, by_a / b, by_b)
    return None, g * by_a, None if b is None else g * by_b, None


as_logsumexp.defvjp(_logsumexp_forward, _logsumexp_backward)

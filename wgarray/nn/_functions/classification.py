"""Losses over an axis of classes."""

import operator
from typing import Any, NamedTuple

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import stream_among, to_device
from wgarray._array.index_bounds import known_facts
from wgarray._dtypes import is_float, is_integer
from wgarray._kernels.rows import MIN_POINTS
from wgarray._numpy import ufuncs
from wgarray._numpy.manipulation.shapes import broadcast_to, expand_dims
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.sort import reordered
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._transforms.gradients import stop_gradient
from wgarray.nn._functions.distances import beside, prediction, require_reduction, times
from wgarray.nn._functions.dropping import probability
from wgarray.nn._functions.labels import matches, valid_labels
from wgarray.nn._functions.operands import widened

# Here every array has the rank of the scores, with length 1 along the axes that it lacks. Each use
# of a cheap value computes its own: a shared one would be stored, by a dispatch of its own.


class _Settings(NamedTuple):
    axis: int
    classes: int
    ignored: int
    smoothing: float
    summed: bool


def _is_soft(target: Any) -> bool:
    return bool(is_float(target.dtype))


def _numbers(labels: Any, how: _Settings) -> Any:
    """The labels as uint32. One that is ignored is not below the number of classes."""
    found = labels.astype("uint32")
    looks_valid = how.ignored % 2**32 < how.classes
    return where(labels != how.ignored, found, how.classes) if looks_valid else found


def _at_labels(x: Any, labels: Any, how: _Settings) -> Any:
    """`x` at each label, or at the first class for one that is ignored."""
    spread = broadcast_to(x, _layouts.broadcast_shapes([x.shape, labels.shape]))
    numbers = _numbers(labels, how)
    return core.wrap(reordered(spread, where(numbers < how.classes, numbers, 0), how.axis))


def _if_counted(x: Any, target: Any, how: _Settings) -> Any:
    return x if _is_soft(target) else where(_numbers(target, how) < how.classes, x, 0)


def _shares(target: Any, weight: Any, dtype: Any, how: _Settings) -> Any:
    """How much each class's surprise counts."""
    found = target if _is_soft(target) else matches(_numbers(target, how), how.classes, how.axis)
    found = found.astype(dtype)
    if how.smoothing:
        found = found * (1 - how.smoothing) + how.smoothing / how.classes
    return found if weight is None else found * weight


def _total(terms: Any, target: Any, count: Any, how: _Settings) -> Any:
    terms = _if_counted(terms, target, how) * (1 / count)
    return terms.sum() if how.summed else terms.sum(how.axis)


def _surprises(x: Any, largest: Any, total: Any) -> Any:
    return (largest - widened(x)) + ufuncs.log(total)


def _forward(x: Any, target: Any, weight: Any, count: Any, how: _Settings) -> Any:
    largest = stop_gradient(widened(x)).max(how.axis, keepdims=True)
    total = ufuncs.exp(widened(x) - largest).sum(how.axis, keepdims=True)
    # Few scores are bound by dispatches, so one sum takes all their terms. Many are bound by
    # memory, so each row's term is gathered, or summed while the row is in registers.
    are_many = x.size >= MIN_POINTS
    if are_many and not _is_soft(target) and not how.smoothing:
        terms = _surprises(_at_labels(x, target, how), largest, total)
        terms = terms if weight is None else times(_at_labels(weight, target, how), terms)
    else:
        terms = times(_surprises(x, largest, total), _shares(target, weight, total.dtype, how))
        terms = terms.sum(how.axis, keepdims=True) if are_many else terms
    return _total(terms, target, count, how), (x, target, weight, count, largest, total)


def _backward(how: _Settings, saved: Any, g: Any) -> Any:
    x, target, weight, count, largest, total = saved
    g, dtype = g if how.summed else expand_dims(g, how.axis), total.dtype
    is_plain = weight is None and not _is_soft(target)
    mass = 1 if is_plain else _shares(target, weight, dtype, how).sum(how.axis, keepdims=True)
    slopes = ufuncs.exp(widened(x) - largest) * (mass / total) - _shares(target, weight, dtype, how)
    by_x = times(slopes, _if_counted(g / count, target, how))
    if is_plain:
        return by_x, None, None, None
    # What nothing asks for is dropped before it runs.
    by_shares = _if_counted(_surprises(x, largest, total) * (g / count), target, how)
    by_target = by_shares * (1 - how.smoothing) if _is_soft(target) else None
    if weight is None:
        return by_x, by_target, None, None
    others = tuple(axis for axis in range(x.ndim) if axis != how.axis)
    by_weight = times(_shares(target, None, dtype, how), by_shares).sum(others, keepdims=True)
    by_target = None if by_target is None else by_target * weight
    return by_x, by_target, by_weight, -(by_weight * weight).sum() / count


_CROSS_ENTROPY = custom_vjp(lambda *given: _forward(*given)[0], nondiff_argnums=(4,))
_CROSS_ENTROPY.defvjp(_forward, _backward)


def _negated(x: Any, labels: Any, weight: Any, count: Any, how: _Settings) -> Any:
    terms = -widened(_at_labels(x, labels, how))
    terms = terms if weight is None else times(_at_labels(weight, labels, how), terms)
    return _total(terms, labels, count, how)


def _checked_count(x: Any, labels: Any, weight: Any, how: _Settings) -> Any:
    """The labels' total weight. The check of their range fuses into that sum."""
    facts = known_facts(labels) if labels.size and is_integer(labels.dtype) else None
    ignored = None if facts and not facts.low <= how.ignored <= facts.high else how.ignored
    problem = f"a label is outside the range of {how.classes} classes"
    valid = expand_dims(valid_labels(labels, how.classes, problem, ignored), how.axis)
    if not labels.size or (ignored is None and weight is None):
        return labels.size
    each = widened(x).dtype.type(1) if weight is None else _at_labels(weight, valid, how)
    return _if_counted(each, valid, how).sum()


def _loss(
    function: Any, x: Any, target: Any, weight: Any, ignored: int, reduction: str, smoothing: float
) -> Any:
    axis = min(1, x.ndim - 1)
    if not x.ndim or not x.shape[axis]:
        raise ValueError(f"the input must have shape (C,) or (N, C, ...) with C > 0, not {x.shape}")
    is_summed = require_reduction(reduction) != "none"
    how = _Settings(axis, x.shape[axis], operator.index(ignored), smoothing, is_summed)
    if (weight := beside(x, weight)) is not None:
        if weight.shape != (how.classes,):
            raise ValueError(f"weight must have shape ({how.classes},), not {weight.shape}")
        weight = expand_dims(weight, [other for other in range(x.ndim) if other != axis])
    if function is _CROSS_ENTROPY and _is_soft(target) and target.shape == x.shape:
        if ignored >= 0:
            raise ValueError("ignore_index needs labels, but the target holds probabilities")
        count = x.size // how.classes
    elif target.shape == x.shape[:axis] + x.shape[axis + 1 :]:
        count, target = _checked_count(x, target, weight, how), expand_dims(target, axis)
    else:
        raise ValueError(f"a target of shape {target.shape} does not fit an input of {x.shape}")
    if not x.size:
        return x.sum(axis) if not how.summed else x.sum() / int(reduction == "sum")
    count = count if reduction == "mean" else 1
    return function(x, target, weight, count, how).astype(x.dtype, copy=False)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The negative log-likelihood of a target under softmax(input).

    It never overflows, and stores nothing of the input's size but its gradient.

    Args:
        input: Logits of shape (C,), (N, C) or (N, C, ...).
        target: Integer labels, shaped like `input` without its class axis, or probabilities shaped
            like `input`. A label out of range raises IndexError: at the call if the host knows the
            labels, or else at the next read.
        weight: A weight for each class.
        ignore_index: A label that counts for nothing.
        reduction: "mean", "sum" or "none". The mean divides by the labels' total weight, or by the
            number of distributions.
        label_smoothing: The share of each target that is spread over all classes.
    """
    x = prediction("cross_entropy", input, target)
    smoothing = probability("label_smoothing", label_smoothing)
    y = to_device(target, None, stream_among([x]))
    return _loss(_CROSS_ENTROPY, x, y, weight, ignore_index, reduction, smoothing)


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Any:
    """-weight[label] * input[label], for log-probabilities. The rest is as in `cross_entropy`."""
    x = prediction("nll_loss", input, target)
    y = to_device(target, None, stream_among([x]))
    return _loss(_negated, x, y, weight, ignore_index, reduction, 0.0)

"""The losses that compare scores for classes with labels: `cross_entropy` and `nll_loss`."""

from __future__ import annotations

import operator
from collections.abc import (
    Callable,
)
from typing import NamedTuple, TypeAlias

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import stream_among, to_device
from wgarray._array.index_bounds import known_facts
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.trace import requires_grad
from wgarray._dtypes import DType, is_float, is_integer
from wgarray._kernels.rows import MIN_POINTS
from wgarray._numpy import ufuncs
from wgarray._numpy.creation.from_shape import zeros_like
from wgarray._numpy.manipulation.shapes import broadcast_to, expand_dims
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.checks import after
from wgarray._primitives.sort import reordered
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._transforms.gradients import stop_gradient
from wgarray._transforms.softmax_rules import DOMINANT, balanced
from wgarray._types import ArrayLike
from wgarray.nn._functions.dropout import checked_probability
from wgarray.nn._functions.elementwise_losses import (
    loss_input,
    loss_operand,
    require_reduction,
    safe_multiply,
)
from wgarray.nn._functions.embedding import matches, valid_labels
from wgarray.nn._functions.operands import widened

# In the private functions here, every array has the rank of the scores, with length 1 along the
# axes that it lacks. A cheap value is computed again for each use, since a shared one would be
# stored by a dispatch of its own.

_Count: TypeAlias = ndarray | int  # what the sum of the losses is divided by
_Residuals: TypeAlias = tuple[ndarray, ndarray, ndarray | None, _Count, ndarray, ndarray]


class _LossOptions(NamedTuple):
    """The arguments of a loss that are not differentiated."""

    axis: int  # the axis of classes
    classes: int
    ignored: int  # the label that adds nothing
    smoothing: float
    summed: bool  # whether the samples' losses are added up


def _is_soft(target: ndarray) -> bool:
    """Return whether a target holds probabilities rather than labels."""
    return bool(is_float(target.dtype))


def _class_indices(labels: ndarray, options: _LossOptions) -> ndarray:
    """Return the labels as uint32. An ignored one becomes at least the number of classes."""
    found = labels.astype("uint32")
    looks_valid = options.ignored % 2**32 < options.classes
    return where(labels != options.ignored, found, options.classes) if looks_valid else found


def _at_labels(x: ndarray, labels: ndarray, options: _LossOptions) -> ndarray:
    """Return the entry of `x` at each label, or at the first class for an ignored label."""
    expanded = broadcast_to(x, _layouts.broadcast_shapes([x.shape, labels.shape]))
    indices = _class_indices(labels, options)
    return core.wrap(
        reordered(expanded, where(indices < options.classes, indices, 0), options.axis)
    )


def _unless_ignored(x: ndarray, target: ndarray, options: _LossOptions) -> ndarray:
    """Return `x` with zeros where the label is ignored."""
    return x if _is_soft(target) else where(_class_indices(target, options) < options.classes, x, 0)


def _class_weights(
    target: ndarray, weight: ndarray | None, dtype: DType, options: _LossOptions
) -> ndarray:
    """Return the factor of each class's negative log-probability in the loss."""
    found = (
        target
        if _is_soft(target)
        else matches(_class_indices(target, options), options.classes, options.axis)
    ).astype(dtype)
    if options.smoothing:
        found = found * (1 - options.smoothing) + options.smoothing / options.classes
    return found if weight is None else found * weight


def _reduced(terms: ndarray, target: ndarray, count: _Count, options: _LossOptions) -> ndarray:
    """Return the sum of the terms divided by `count`, for each sample or over all of them."""
    terms = _unless_ignored(terms, target, options) * (1 / count)
    return terms.sum() if options.summed else terms.sum(options.axis)


def _excesses(x: ndarray, target: ndarray, largest: ndarray, options: _LossOptions) -> ndarray:
    """Return exp(x - largest), less 1 at the label, or at the first class for a soft target.

    Where the label's probability is near 1, their sum keeps the digits of the other classes. Its
    loss and its slope consist of those.
    """
    labels = zeros_like(x, "uint32", shape=(1,) * x.ndim) if _is_soft(target) else target
    is_label = matches(labels, options.classes, options.axis)
    return ufuncs.exp(widened(x) - largest) - is_label.astype(largest.dtype)


def _negative_log_probs(x: ndarray, largest: ndarray, excess: ndarray) -> ndarray:
    """Return -log(softmax(x)), given the largest score and the sum of `_excesses`."""
    return (largest - widened(x)) + ufuncs.log1p(excess)


def _forward(
    x: ndarray, target: ndarray, weight: ndarray | None, count: _Count, options: _LossOptions
) -> tuple[ndarray, _Residuals]:
    """Return the cross-entropy and the residuals for `_backward`."""
    largest = stop_gradient(widened(x)).max(options.axis, keepdims=True)
    excess = _excesses(x, target, largest, options).sum(options.axis, keepdims=True)
    # With few scores the cost is in dispatches, so one sum takes all the terms. With many it is in
    # memory traffic, so each row's term is gathered, or summed while the row is in registers.
    are_many = x.size >= MIN_POINTS
    if are_many and not _is_soft(target) and not options.smoothing:
        terms = _negative_log_probs(_at_labels(x, target, options), largest, excess)
        terms = (
            terms if weight is None else safe_multiply(_at_labels(weight, target, options), terms)
        )
    else:
        terms = safe_multiply(
            _negative_log_probs(x, largest, excess),
            _class_weights(target, weight, excess.dtype, options),
        )
        terms = terms.sum(options.axis, keepdims=True) if are_many else terms
    return _reduced(terms, target, count, options), (x, target, weight, count, largest, excess)


def _backward(
    options: _LossOptions, residuals: _Residuals, g: ndarray
) -> tuple[ndarray | None, ...]:
    """Return the cotangents of the scores, the target, the weight and the count."""
    x, target, weight, count, largest, excess = residuals
    g, dtype = g if options.summed else expand_dims(g, options.axis), excess.dtype
    is_plain = weight is None and not _is_soft(target)
    mass = (
        1
        if is_plain
        else _class_weights(target, weight, dtype, options).sum(options.axis, keepdims=True)
    )

    def differences() -> ndarray:
        shares = ufuncs.exp(widened(x) - largest) * (mass / (excess + 1))
        return shares - _class_weights(target, weight, dtype, options)

    factor = g / count
    if _is_soft(target) or requires_grad(x):
        slopes = balanced(
            differences, lambda: (widened(x) == largest) & (excess < 1 / DOMINANT - 1), options.axis
        )
    elif options.smoothing:
        slopes = differences()
    else:
        # Each row has just one factor, so that the kernel fits the bindings of core WebGPU.
        terms, factor = ufuncs.exp(widened(x) - largest), factor * (mass / (excess + 1))
        slopes = where(matches(target, options.classes, options.axis), terms - 1 - excess, terms)
    d_x = safe_multiply(slopes, _unless_ignored(factor, target, options))
    if is_plain:
        return d_x, None, None, None
    # A cotangent that nothing reads is dropped before it runs.
    d_class_weights = _unless_ignored(
        _negative_log_probs(x, largest, excess) * (g / count), target, options
    )
    d_target = d_class_weights * (1 - options.smoothing) if _is_soft(target) else None
    if weight is None:
        return d_x, d_target, None, None
    others = tuple(axis for axis in range(x.ndim) if axis != options.axis)
    d_weight = safe_multiply(_class_weights(target, None, dtype, options), d_class_weights).sum(
        others, keepdims=True
    )
    d_target = None if d_target is None else d_target * weight
    return d_x, d_target, d_weight, -(d_weight * weight).sum() / count


_CROSS_ENTROPY = custom_vjp(lambda *given: _forward(*given)[0], nondiff_argnums=(4,))
_CROSS_ENTROPY.defvjp(_forward, _backward)


def _nll(
    x: ndarray, labels: ndarray, weight: ndarray | None, count: _Count, options: _LossOptions
) -> ndarray:
    """Return the negative log-likelihood of the labels under the log-probabilities `x`."""
    terms = -widened(_at_labels(x, labels, options))
    terms = terms if weight is None else safe_multiply(_at_labels(weight, labels, options), terms)
    return _reduced(terms, labels, count, options)


def _checked_labels(
    x: ndarray, labels: ndarray, weight: ndarray | None, options: _LossOptions, is_mean: bool
) -> tuple[ndarray, _Count]:
    """Return the labels and the divisor of the loss. One of them carries the check of their range.

    For a mean the divisor is the labels' total weight, and the check fuses into that sum.
    """
    facts = known_facts(labels) if labels.size and is_integer(labels.dtype) else None
    is_proven = not labels.size or bool(facts and facts.low >= 0 and facts.high < options.classes)
    ignored = None if facts and not facts.low <= options.ignored <= facts.high else options.ignored
    problem = f"a label is outside the range of {options.classes} classes"
    valid = expand_dims(valid_labels(labels, options.classes, problem, ignored), options.axis)
    labels = expand_dims(labels, options.axis)
    if is_mean and labels.size and (ignored is not None or weight is not None):
        each = widened(x).dtype.type(1) if weight is None else _at_labels(weight, valid, options)
        return labels, _unless_ignored(each, valid, options).sum()
    return labels if is_proven else core.wrap(after(labels, valid)), labels.size if is_mean else 1


def _loss(
    function: Callable[..., ndarray],
    x: ndarray,
    target: ndarray,
    weight: ArrayLike | None,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> ndarray:
    """Check the arguments of a loss, give them all the rank of `x`, and call `function`."""
    axis = min(1, x.ndim - 1)
    if not x.ndim or not x.shape[axis]:
        raise ValueError(f"the input must have shape (C,) or (N, C, ...) with C > 0, not {x.shape}")
    is_summed = require_reduction(reduction) != "none"
    options = _LossOptions(axis, x.shape[axis], operator.index(ignored), smoothing, is_summed)
    if (weight := loss_operand(x, weight)) is not None:
        if weight.shape != (options.classes,):
            raise ValueError(f"weight must have shape ({options.classes},), not {weight.shape}")
        weight = expand_dims(weight, [other for other in range(x.ndim) if other != axis])
    count: _Count
    if function is _CROSS_ENTROPY and _is_soft(target) and target.shape == x.shape:
        if ignored >= 0:
            raise ValueError("ignore_index needs labels, but the target holds probabilities")
        count = x.size // options.classes if reduction == "mean" else 1
    elif target.shape == x.shape[:axis] + x.shape[axis + 1 :]:
        target, count = _checked_labels(x, target, weight, options, reduction == "mean")
    else:
        raise ValueError(f"a target of shape {target.shape} does not fit an input of {x.shape}")
    if not x.size:
        return x.sum(axis) if not options.summed else x.sum() / int(reduction == "sum")
    return function(x, target, weight, count, options).astype(x.dtype, copy=False)


@device_only
def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> ndarray:
    """Return the negative log-likelihood of a target under softmax(input).

    It never overflows, and stores no array of the input's size except the gradient.

    Args:
        input: Logits of shape (C,), (N, C) or (N, C, ...).
        target: Integer labels, shaped like `input` without its class axis, or probabilities shaped
            like `input`. A label out of range raises IndexError: at the call if the host knows the
            labels, or else when the result is read.
        weight: A weight for each class.
        ignore_index: A label that adds nothing to the loss.
        reduction: "mean", "sum" or "none". The mean divides by the labels' total weight, or for
            probabilities by the number of distributions.
        label_smoothing: The fraction of each target that is spread over all classes.
    """
    x = loss_input("cross_entropy", input, target)
    smoothing = checked_probability("label_smoothing", label_smoothing)
    y = to_device(target, None, stream_among([x]))
    return _loss(_CROSS_ENTROPY, x, y, weight, ignore_index, reduction, smoothing)


@device_only
def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> ndarray:
    """Return -weight[label] * input[label], for an input of log-probabilities.

    The target holds integer labels. The shapes and the other arguments are as in `cross_entropy`.
    """
    x = loss_input("nll_loss", input, target)
    y = to_device(target, None, stream_among([x]))
    return _loss(_nll, x, y, weight, ignore_index, reduction, 0.0)

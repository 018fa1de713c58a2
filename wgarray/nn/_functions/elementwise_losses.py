"""The losses that compare two arrays element by element.

Each returns the dtype of its input, to which the other arrays are cast. Losses of float16 are
computed in float32.
"""

from __future__ import annotations

from typing import overload

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.trace import requires_grad
from wgarray._dtypes import DType, is_real
from wgarray._errors import warn
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.slopes import differentiated_as
from wgarray._numpy.manipulation.shapes import broadcast_to
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike
from wgarray.nn._functions.operands import float_operands, widened


def require_reduction(reduction: str, *more: str) -> str:
    """Return `reduction`. Raise unless it is "mean", "sum", "none" or one of `more`."""
    if reduction not in (known := ("mean", "sum", "none", *more)):
        raise ValueError(f"reduction must be one of {known}, not {reduction!r}")
    return reduction


@overload
def loss_operand(x: ndarray, other: ArrayLike) -> ndarray: ...
@overload
def loss_operand(x: ndarray, other: None) -> None: ...
def loss_operand(x: ndarray, other: ArrayLike | None) -> ndarray | None:
    """Return a target or a weight on the device of `x`, in the dtype that the loss computes in.

    None stays None.
    """
    if other is None:
        return None
    if not is_real(dtype := getattr(other, "dtype", x.dtype)):
        raise TypeError(f"a loss needs real numbers, not {dtype}")
    return to_device(other, numpy.promote_types(x.dtype, "float32"), stream_among([x]))


def loss_input(name: str, input: ArrayLike, target: ArrayLike) -> ndarray:
    """Return the input of the loss `name` as floats. Host data goes to the target's device."""
    return float_operands(name, to_device(input, None, stream_among([target])))[0]


def safe_multiply(x: ndarray, y: ndarray) -> ndarray:
    """Return x * y, in which zero times infinity is zero."""
    return core.wrap(MathValue.apply(table.scale, [x, y]))


def _reduced(
    losses: ndarray, reduction: str, dtype: DType, count: ndarray | int | None = None
) -> ndarray:
    """Apply a reduction. A mean divides by `count`, which defaults to the number of losses."""
    if require_reduction(reduction) == "mean" and count is None and losses.size:
        losses = (losses * (1 / losses.size)).sum()  # dividing afterwards is one more dispatch
    elif reduction != "none":
        losses = (
            losses.sum() if reduction == "sum" else losses.sum() / (0 if count is None else count)
        )
    return losses.astype(dtype, copy=False)[()]


def _differences(name: str, input: ArrayLike, target: ArrayLike) -> tuple[ndarray, DType]:
    """Return input - target and the input's dtype. Warn if the two shapes differ."""
    x = loss_input(name, input, target)
    y = loss_operand(x, target)
    found = widened(x) - y
    if x.shape != y.shape:
        warn(
            f"{name} broadcasts an input of shape {x.shape} with a target of {y.shape}", UserWarning
        )
    return found, x.dtype


def _broadcast_weight(name: str, weight: ArrayLike, like: ndarray) -> ndarray:
    """Return the weight `name`, broadcast to the shape of `like`."""
    found = loss_operand(like, weight)
    if _layouts.broadcast(found._layout, like.shape) is None:
        raise ValueError(f"{name} has shape {found.shape}, which does not fit {like.shape}")
    return broadcast_to(found, like.shape)


def _weighted_mean(
    losses: ndarray, weight: ArrayLike | None, reduction: str, dtype: DType
) -> ndarray:
    """Weigh the losses and reduce them. A mean divides by the sum of the weights."""
    if weight is None:
        return _reduced(losses, reduction, dtype)
    weight = _broadcast_weight("weight", weight, losses)
    return _reduced(losses * weight, reduction, dtype, weight.sum())


@device_only
def mse_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", weight: ArrayLike | None = None
) -> ndarray:
    """Return the mean of weight * (input - target) ** 2, or another `reduction` of it.

    `weight` broadcasts to the shape of the losses, and the mean divides by its sum.
    """
    difference, dtype = _differences("mse_loss", input, target)
    return _weighted_mean(ufuncs.square(difference), weight, reduction, dtype)


@device_only
def l1_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", weight: ArrayLike | None = None
) -> ndarray:
    """Return the mean of weight * |input - target|, or another `reduction` of it.

    `weight` broadcasts to the shape of the losses, and the mean divides by its sum.
    """
    difference, dtype = _differences("l1_loss", input, target)
    return _weighted_mean(abs(difference), weight, reduction, dtype)


def _huber(difference: ndarray, delta: float) -> ndarray:
    size = abs(difference)
    return where(size < delta, 0.5 * ufuncs.square(difference), delta * (size - 0.5 * delta))


@device_only
def huber_loss(
    input: ArrayLike,
    target: ArrayLike,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: ArrayLike | None = None,
) -> ndarray:
    """Return the mean, or another `reduction`, of a loss that is linear beyond `delta`.

        d = |input - target|
        loss = weight * (d ** 2 / 2 if d < delta else delta * (d - delta / 2))

    The mean divides by the number of elements, whatever the weights are.
    """
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    difference, dtype = _differences("huber_loss", input, target)
    losses = _huber(difference, float(delta))
    losses = losses if weight is None else losses * _broadcast_weight("weight", weight, losses)
    return _reduced(losses, reduction, dtype)


@device_only
def smooth_l1_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0
) -> ndarray:
    """Return `huber_loss` with delta = beta, divided by beta. With beta = 0 it is `l1_loss`."""
    if not beta >= 0:
        raise ValueError(f"beta must not be negative, but is {beta}")
    difference, dtype = _differences("smooth_l1_loss", input, target)
    losses = _huber(difference, float(beta)) / float(beta) if beta else abs(difference)
    return _reduced(losses, reduction, dtype)


@device_only
def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> ndarray:
    """Return the mean, or another `reduction`, of the cross-entropy of sigmoid(input).

        p = sigmoid(input)
        loss = -weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))

    It never overflows. `target` has the input's shape, and both weights broadcast to that.
    """
    if target is None:
        raise TypeError("binary_cross_entropy_with_logits needs a target, not None")
    x = loss_input("binary_cross_entropy_with_logits", input, target)
    logits, y = widened(x), loss_operand(x, target)
    if y.shape != x.shape:
        raise ValueError(f"a target of shape {y.shape} does not fit an input of {x.shape}")
    positive = y if pos_weight is None else y * _broadcast_weight("pos_weight", pos_weight, y)
    losses = safe_multiply(positive, ufuncs.logaddexp(0, -logits))
    losses = losses + safe_multiply(1 - y, ufuncs.logaddexp(0, logits))
    if pos_weight is None and requires_grad(y):  # near zero, the target's two slopes would cancel
        near_zero = ufuncs.logaddexp(0, logits) - logits * y
        losses = differentiated_as(losses, where(abs(logits) < 1, near_zero, losses))
    losses = losses if weight is None else losses * _broadcast_weight("weight", weight, y)
    return _reduced(losses, reduction, x.dtype)


@device_only
def kl_div(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False
) -> ndarray:
    """Return a `reduction` of target * (log(target) - input), for an input of log-probabilities.

    With `log_target`, the target holds log-probabilities too. The reduction "batchmean" divides the
    sum by the length of the first axis, and so gives the mean divergence. "mean" divides by the
    number of elements.
    """
    x = loss_input("kl_div", input, target)
    y = loss_operand(x, target)
    probabilities, logs = (ufuncs.exp(y), y) if log_target else (y, ufuncs.log(y))
    gaps = logs - widened(x)
    if log_target and requires_grad(y):  # the slope by a logarithm of -inf is zero
        gaps = where(y == -numpy.inf, 0, gaps)
    losses = safe_multiply(probabilities, gaps)
    if require_reduction(reduction, "batchmean") == "batchmean":
        return _reduced(losses, "mean", x.dtype, len(x) if x.ndim else 1)
    return _reduced(losses, reduction, x.dtype)

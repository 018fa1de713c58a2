"""Normalisation functions. They take variances about the mean, in float32 or wider."""

from __future__ import annotations

import math
import operator
from collections.abc import (
    Sequence,
)
from typing import Any, TypeAlias

from wgarray import _orders
from wgarray._array import core
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.trace import in_progress
from wgarray._kernels.rows import MAX_LENGTH
from wgarray._layouts import Shape
from wgarray._numpy import ufuncs
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.reduce import SUM, reduce
from wgarray._transforms.batch_trace import BatchTrace
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._transforms.gradients import stop_gradient
from wgarray._types import ArrayLike
from wgarray.nn._functions.operands import PerAxis, float_operands, widened

MIN_PIECE = 32  # the fewest elements that are worth summing apart, before their sums are summed

_Normalized: TypeAlias = tuple[ndarray, ndarray | None, ndarray]  # the result, mean and variance
_Residuals: TypeAlias = tuple[ndarray, ndarray | None, ndarray | None, ndarray | None, ndarray]


def _average(x: ndarray, axes: Shape) -> ndarray:
    return x.sum(axes, keepdims=True) * (1 / math.prod(x.shape[axis] for axis in axes))


def _levels(x: ndarray, axes: Shape) -> list[Shape]:
    """Return the groups of `axes` over which to sum in turn.

    One kernel takes several sums of a row that fits in registers, and reads it only once. So a
    longer row is cut into pieces that fit, such as the planes of a channel.
    """
    sizes = [x.shape[axis] for axis in axes]
    if math.prod(sizes) > MAX_LENGTH and x._layout.contiguous:
        for cut in range(1, len(axes)):
            if axes[cut] + len(axes) - cut == x.ndim and math.prod(sizes[cut:]) <= MAX_LENGTH:
                return [axes[cut:], axes[:cut]] if math.prod(sizes[cut:]) >= MIN_PIECE else [axes]
    return [axes]


def _moments(x: ndarray, axes: Shape, centred: bool) -> tuple[ndarray | None, ndarray]:
    """Return the mean and the variance, or unless `centred`, None and the mean square."""
    inner, *outer = _levels(x, axes) if centred else [axes]
    own = _average(widened(x), inner) if centred else None
    deviation = _centred(x, own)
    square = _average(deviation * deviation, inner)
    if own is None or not outer:
        return own, square
    # The deviations from a piece's own mean do not quite cancel, since that mean was rounded.
    excess = _average(deviation, inner)
    mean = _average(own, *outer)
    shift = own - mean
    return mean, _average(square + shift * (shift + 2 * excess), *outer)


def _centred(x: ndarray, mean: ndarray | None) -> ndarray:
    """Return `x` in float32 or wider, less `mean` if that is given."""
    return widened(x) if mean is None else widened(x) - mean


def _affine(x: ndarray, weight: ndarray | None, bias: ndarray | None) -> ndarray:
    """Return x * weight + bias, leaving out whichever is None."""
    x = x if weight is None else x * widened(weight)
    return x if bias is None else x + widened(bias)


def _summed_to(x: ndarray, like: ndarray | None) -> ndarray | None:
    """Sum `x` along the axes on which `like` has length 1. If that is None, so is the result."""
    if like is None:
        return None
    axes = tuple(axis for axis, length in enumerate(like.shape) if length < x.shape[axis])
    return x.sum(axes, keepdims=True) if axes else x


def _normalize(
    x: ndarray, weight: ndarray | None, bias: ndarray | None, axes: Shape, centred: bool, eps: float
) -> _Normalized:
    """Return the normalised array, and its two moments, which have no derivative.

    `weight` and `bias` have the rank of `x`.
    """
    return _forward(x, weight, bias, axes, centred, eps)[0]


def _forward(
    x: ndarray, weight: ndarray | None, bias: ndarray | None, axes: Shape, centred: bool, eps: float
) -> tuple[_Normalized, _Residuals]:
    """Return the results of `_normalize`, and the residuals for `_backward`."""
    mean, variance = _moments(x, axes, centred)
    scale = 1 / ufuncs.sqrt(variance + eps)
    result = _affine(_centred(x, mean) * scale, weight, bias).astype(x.dtype, copy=False)
    return (result, mean, variance), (x, weight, bias, mean, scale)


def _backward(
    axes: Shape, centred: bool, eps: float, residuals: _Residuals, cotangents: _Normalized
) -> tuple[ndarray, ndarray | None, ndarray | None]:
    """Return the cotangents of the input, the weight and the bias.

    The input is the only large residual. Differentiating each step would keep three such arrays.
    """
    (x, weight, bias, mean, scale), g = residuals, widened(cotangents[0])
    unit = _centred(x, mean) * scale
    if all(y is None or y.shape[axis] == 1 for y in (weight, bias) for axis in axes):
        # The weight and the bias are constant along the axes, so two sums serve all the gradients.
        count, total, along = math.prod(x.shape[axis] for axis in axes), g, g * unit
        for level in _levels(x, axes):
            total, along = total.sum(level, keepdims=True), along.sum(level, keepdims=True)
        d_x = _centred(g, total * (1 / count) if centred else None) - unit * (along * (1 / count))
        d_x = _affine(d_x * scale, weight, None)
        return d_x, _summed_to(along, weight), _summed_to(total, bias)
    # The sums across the rows come first, so that they do not part the work along the rows.
    d_weight, d_bias = _summed_to(g * unit, weight), _summed_to(g, bias)
    inner = _affine(g, weight, None)
    d_x = _centred(inner, _average(inner, axes) if centred else None)
    return (d_x - unit * _average(inner * unit, axes)) * scale, d_weight, d_bias


_NORMALIZE = custom_vjp(_normalize, nondiff_argnums=(3, 4, 5))
_NORMALIZE.defvjp(_forward, _backward)


def _shaped(name: str, x: ndarray | None, wanted: Shape, shape: Shape) -> ndarray | None:
    """Check that the argument `name` has the shape `wanted`, and reshape it. None stays None."""
    if x is not None and x.shape != wanted:
        raise ValueError(f"{name} must have shape {wanted}, not {x.shape}")
    return None if x is None else x.reshape(shape)


def _inputs(name: str, input: ArrayLike, *others: ArrayLike | None) -> list[Any]:
    """Return a normalisation's input and its other operands, or None for each, as float arrays.

    A float16 input stays float16 beside float32 weights and statistics, and so does the result.
    """
    (x,), (_, *rest) = float_operands(name, input), float_operands(name, input, *others)
    is_wider = any(y is not None and y.itemsize > max(4, x.itemsize) for y in rest)
    return [x.astype("float64") if is_wider else x, *rest]


def _over_last_axes(
    x: ndarray, sizes: PerAxis, weight: Any, bias: Any, centred: bool, eps: float
) -> ndarray:
    """Check the shapes, and normalise `x` over its last axes, whose lengths are `sizes`."""
    sizes = tuple(map(operator.index, sizes if isinstance(sizes, Sequence) else [sizes]))
    if not sizes or x.shape[-len(sizes) :] != sizes:
        raise ValueError(f"an input of shape {x.shape} does not end in normalized_shape {sizes}")
    first = x.ndim - len(sizes)
    shape, axes = (1,) * first + sizes, tuple(range(first, x.ndim))
    if (_orders.of_layout(x._layout) or axes)[-len(axes) :] != axes:
        x = x.copy()  # in C order, one kernel does all of each row
    weight, bias = _shaped("weight", weight, sizes, shape), _shaped("bias", bias, sizes, shape)
    return _NORMALIZE(x, weight, bias, axes, centred, eps)[0] if x.size else x.copy()


@device_only
def layer_norm(
    input: ArrayLike,
    normalized_shape: PerAxis,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> ndarray:
    """Return (input - mean) / sqrt(variance + eps) * weight + bias.

    The statistics are over the last axes, whose lengths are `normalized_shape`. That is also the
    shape of `weight` and `bias`.
    """
    x, weight, bias = _inputs("layer_norm", input, weight, bias)
    return _over_last_axes(x, normalized_shape, weight, bias, True, eps)


@device_only
def rms_norm(
    input: ArrayLike,
    normalized_shape: PerAxis,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> ndarray:
    """Return input / sqrt(mean(input ** 2) + eps) * weight.

    The mean is over the last axes, whose lengths are `normalized_shape`. `eps` defaults to the
    machine epsilon of float32, or of float64 for such an input.
    """
    x, weight = _inputs("rms_norm", input, weight)
    eps = (2.0**-52 if x.itemsize == 8 else 2.0**-23) if eps is None else eps
    return _over_last_axes(x, normalized_shape, weight, None, False, eps)


def _channels(name: str, x: ndarray) -> int:
    if x.ndim < 2:
        raise ValueError(f"{name} needs an input of shape (N, C, ...), not {x.shape}")
    return int(x.shape[1])


@device_only
def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> ndarray:
    """Return an input of shape (N, C, ...), normalised in each group of channels of each sample.

    `weight` and `bias`, of shape (C,), then scale and shift each channel.
    """
    x, weight, bias = _inputs("group_norm", input, weight, bias)
    channels = _channels("group_norm", x)
    if operator.index(num_groups) < 1 or channels % num_groups:
        raise ValueError(f"{channels} channels cannot be divided into {num_groups} groups")
    shape = (1, num_groups, channels // num_groups, 1)
    weight = _shaped("weight", weight, (channels,), shape)
    bias = _shaped("bias", bias, (channels,), shape)
    if not x.size:
        return x.copy()
    grouped = x.reshape(len(x), *shape[1:3], -1)
    return _NORMALIZE(grouped, weight, bias, (2, 3), True, eps)[0].reshape(x.shape)


def _over_mapped_axes(x: ndarray, running: ndarray) -> ndarray:
    """Return the average of `x` over the batch of each `vmap` that maps it but not `running`."""
    for trace in reversed(in_progress()):
        if isinstance(trace, BatchTrace) and trace.is_batched(x) and not trace.is_batched(running):
            x = core.wrap(MathValue.of(reduce(SUM, trace.stacked(x), (0,))) * (1 / trace.size))
    return x


def _update_running(running: Any, new: ndarray, momentum: float | ndarray) -> None:
    """Move a running statistic, unless it is None, towards `new` in place."""
    if running is not None:
        old = widened(running)
        new = _over_mapped_axes(stop_gradient(new), old).reshape(-1)
        running[...] = old * (1 - momentum) + new * momentum


@device_only
def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float | ndarray = 0.1,
    eps: float = 1e-5,
) -> ndarray:
    """Return an input of shape (N, C, ...) with each channel normalised, scaled and shifted.

    In `training` it uses the batch's statistics, and moves the running ones, if given, towards them
    in place by the fraction `momentum`. Otherwise it uses the running ones. Under `vmap` each
    element uses its own statistics, and running ones that are not mapped move towards their mean.
    """
    x, *given = _inputs("batch_norm", input, running_mean, running_var, weight, bias)
    channels = _channels("batch_norm", x)
    shape, axes = (1, channels) + (1,) * (x.ndim - 2), (0, *range(2, x.ndim))
    names = "running_mean", "running_var", "weight", "bias"
    mean, variance, weight, bias = (
        _shaped(*pair, (channels,), shape) for pair in zip(names, given)
    )
    if not training:
        if mean is None or variance is None:
            raise ValueError("batch_norm needs running_mean and running_var unless it is training")
        scale = _affine(1 / ufuncs.sqrt(widened(variance) + eps), weight, None)
        return _affine(_centred(x, widened(mean)), scale, bias).astype(x.dtype, copy=False)
    if not x.size:
        return x.copy()
    count = x.size // channels
    if count == 1:
        raise ValueError(f"training needs more than one value per channel, but got shape {x.shape}")
    result, batch_mean, batch_var = _NORMALIZE(x, weight, bias, axes, True, eps)
    assert batch_mean is not None
    _update_running(running_mean, batch_mean, momentum)
    _update_running(running_var, batch_var * (count / (count - 1)), momentum)
    return result

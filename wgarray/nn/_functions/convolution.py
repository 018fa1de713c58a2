"""Convolutions and their transposes. As in PyTorch, the filter is not flipped."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

from wgarray._array import core
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._layouts import Shape
from wgarray._primitives.convolution import FEATURES, IMAGE, Sliding, convolution
from wgarray._types import ArrayLike
from wgarray.nn._functions.operands import MAX_REACH, PerAxis, float_operands, per_axis

_Operands: TypeAlias = tuple[ArrayLike, ArrayLike, ArrayLike | None]  # input, weight and bias


def _operands(name: str, rank: int, groups: int, *arrays: ArrayLike | None) -> list[Any]:
    """Check and return the input, the weight and the bias. The weight gains an axis of groups."""
    x, weight, bias = float_operands(name, *arrays, needed=2)
    if x.ndim not in (rank + 1, rank + 2) or weight.ndim != rank + 2:
        raise ValueError(
            f"{name} needs an input of {rank + 1} or {rank + 2} axes and a weight of {rank + 2}, "
            f"not shapes {x.shape} and {weight.shape}"
        )
    if operator.index(groups) < 1 or len(weight) % groups:
        raise ValueError(f"a weight of shape {weight.shape} cannot be divided into {groups} groups")
    if 0 in weight.shape[2:]:
        raise ValueError(f"a weight of shape {weight.shape} has no taps")
    return [x, weight.reshape(groups, len(weight) // groups, *weight.shape[1:]), bias]


def _convolved(
    role: int, x: ndarray, filter: ndarray, bias: ndarray | None, axes: list[Sliding]
) -> ndarray:
    """Apply the convolution primitive, and add the bias.

    `role` is FEATURES for a convolution, and IMAGE for its transpose.
    """
    rank, (groups, *widths) = len(axes), filter.shape[:3]
    made, used = widths if role == FEATURES else widths[::-1]
    *samples, channels = x.shape[:-rank]
    if channels != groups * used:
        raise ValueError(f"the weight takes {groups * used} channels, but the input is {x.shape}")
    if bias is not None and bias.shape != (groups * made,):
        raise ValueError(f"the bias must have shape ({groups * made},), not {bias.shape}")
    if any(min(axis.size, axis.counts) < 1 for axis in axes):
        raise ValueError(f"an input of shape {x.shape} is too small for {filter.shape[3:]} taps")
    if any(a.padding + a.taps * a.dilation + a.counts * a.stride > MAX_REACH for a in axes):
        raise ValueError("the stride, padding or dilation is too large")
    x = x.reshape(*(samples or [1]), groups, used, *x.shape[-rank:])
    pair = (x, filter) if role == FEATURES else (filter, x)
    found = core.wrap(convolution(role, *pair, tuple(axes)))
    found = found.reshape(*samples, groups * made, *found.shape[3:])
    return (found if bias is None else found + bias.reshape(-1, *[1] * rank)).astype(x.dtype)


def paddings(padding: PerAxis | str, spans: list[int], strides: Shape) -> list[tuple[int, int]]:
    """Return the padding before and after each axis.

    `spans` holds the distance from the first tap to the last along each axis.
    """
    if not isinstance(padding, str):
        return [(n, n) for n in per_axis("padding", padding, len(spans), least=0)]
    if padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same', 'valid' or integers, not {padding!r}")
    if padding == "same" and max(strides) > 1:
        raise ValueError("padding='same' needs a stride of 1")
    return [(n // 2, n - n // 2) if padding == "same" else (0, 0) for n in spans]


def _forward(
    rank: int,
    arrays: _Operands,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
) -> ndarray:
    x, filter, bias = _operands(f"conv{rank}d", rank, groups, *arrays)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    spans = [(taps - 1) * d for taps, d in zip(filter.shape[3:], dilations)]
    axes = []
    for axis, (before, after) in enumerate(paddings(padding, spans, strides)):
        size, taps, step = x.shape[axis - rank], filter.shape[3 + axis], strides[axis]
        counts = (size + before + after - spans[axis] - 1) // step + 1
        axes.append(Sliding(size, taps, counts, step, before, dilations[axis]))
    return _convolved(FEATURES, x, filter, bias, axes)


def _transposed(
    rank: int,
    arrays: _Operands,
    stride: PerAxis,
    padding: PerAxis,
    extra: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> ndarray:
    x, filter, bias = _operands(f"conv_transpose{rank}d", rank, groups, *arrays)
    settings = (
        per_axis("stride", stride, rank),
        per_axis("padding", padding, rank, least=0),
        per_axis("dilation", dilation, rank),
        per_axis("output_padding", extra, rank, least=0),
    )
    axes = []
    for counts, taps, step, pad, d, more in zip(x.shape[-rank:], filter.shape[3:], *settings):
        if more >= max(step, d):
            raise ValueError("output_padding must be smaller than the stride or the dilation")
        size = (counts - 1) * step - 2 * pad + (taps - 1) * d + more + 1
        axes.append(Sliding(size, taps, counts, step, pad, d))
    return _convolved(IMAGE, x, filter, bias, axes)


@device_only
def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> ndarray:
    """Return the correlation of a signal with F filters, plus a bias for each filter.

    The input has shape (N, C, L) or (C, L), and the weight (F, C / groups, taps). The other
    arguments are those of `conv2d`, for one axis.
    """
    return _forward(1, (input, weight, bias), stride, padding, dilation, groups)


@device_only
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> ndarray:
    """Return the correlation of an image with F filters, plus a bias for each filter.

    The input has shape (N, C, H, W) or (C, H, W), and the weight (F, C / groups, rows, columns).
    `padding` is the number of zeros beyond each edge, or "same" or "valid". `nn.Conv2d` describes
    the other arguments and the output's shape.
    """
    return _forward(2, (input, weight, bias), stride, padding, dilation, groups)


@device_only
def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> ndarray:
    """Return the transpose of `conv1d` applied to a signal, plus a bias for each of F channels.

    The input has shape (N, C, L) or (C, L), and the weight (C, F / groups, taps). The other
    arguments are those of `conv_transpose2d`, for one axis.
    """
    return _transposed(1, (input, weight, bias), stride, padding, output_padding, groups, dilation)


@device_only
def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> ndarray:
    """Return the transpose of `conv2d` applied to an image, plus a bias for each of F channels.

    The input has shape (N, C, H, W) or (C, H, W), and the weight (C, F / groups, rows, columns).
    `nn.ConvTranspose2d` describes the other arguments and the output's shape.
    """
    return _transposed(2, (input, weight, bias), stride, padding, output_padding, groups, dilation)

"""Convolutions. As in PyTorch, the filter is not flipped."""

import operator
from typing import Any

from wgarray._array import core
from wgarray._layouts import Shape
from wgarray._primitives.convolution import FEATURES, IMAGE, Sliding, convolution
from wgarray.nn._functions.operands import MAX_REACH, float_operands, per_axis


def _operands(name: str, rank: int, groups: int, *arrays: Any) -> list[Any]:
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


def _convolved(role: int, x: Any, filter: Any, bias: Any, axes: list[Sliding]) -> Any:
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


def paddings(padding: Any, spans: list[int], strides: Shape) -> list[tuple[int, int]]:
    """Before and after each axis."""
    if not isinstance(padding, str):
        return [(n, n) for n in per_axis("padding", padding, len(spans), least=0)]
    if padding not in ("same", "valid"):
        raise ValueError(f"padding must be 'same', 'valid' or integers, not {padding!r}")
    if padding == "same" and max(strides) > 1:
        raise ValueError("padding='same' needs a stride of 1")
    return [(n // 2, n - n // 2) if padding == "same" else (0, 0) for n in spans]


def _forward(rank: int, arrays: Any, stride: Any, padding: Any, dilation: Any, groups: int) -> Any:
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
    rank: int, arrays: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> Any:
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


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Correlate (N, C, L) or (C, L) with a weight of shape (F, C / groups, taps)."""
    return _forward(1, (input, weight, bias), stride, padding, dilation, groups)


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Correlate (N, C, H, W) or (C, H, W) with a weight of shape (F, C / groups, rows, columns).

    `padding` is zeros on both sides of each axis, or "same" or "valid".
    """
    return _forward(2, (input, weight, bias), stride, padding, dilation, groups)


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    """The transpose of `conv1d`, with a weight of shape (C, F / groups, taps)."""
    return _transposed(1, (input, weight, bias), stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    """The transpose of `conv2d`, with a weight of shape (C, F / groups, rows, columns)."""
    return _transposed(2, (input, weight, bias), stride, padding, output_padding, groups, dilation)

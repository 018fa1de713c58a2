"""Pooling functions. A signal is pooled as an image of one row."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import (
    Sequence,
)
from typing import Any, TypeAlias

import numpy

from wgarray._array import core
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.value import Value
from wgarray._kernels.pooling import ARGMAX, PICK, SUM, Windows
from wgarray._numpy.creation.ranges import arange
from wgarray._primitives.pooling import Axes, pool
from wgarray._types import ArrayLike, DTypeLike
from wgarray.nn._functions.operands import MAX_REACH, PerAxis, float_operands, per_axis, widened

# The most pixels that one invocation visits. A larger window is pooled one axis at a time.
MAX_WINDOW = 1 << 14

# The kernel size, the stride, the padding and the dilation, as the user gave them.
_WindowSettings: TypeAlias = tuple[PerAxis, PerAxis | None, PerAxis, PerAxis]


def _as_image(name: str, input: ArrayLike, rank: int) -> ndarray:
    """Check the input of the function `name`, and return it with two spatial axes."""
    (x,) = float_operands(name, input)
    if x.ndim not in (rank + 1, rank + 2) or 0 in x.shape[-rank:]:
        raise ValueError(f"{name} needs {rank + 1} or {rank + 2} axes and pixels, not {x.shape}")
    return x if rank == 2 else x[..., None, :]


def _from_image(x: ndarray, dtype: DTypeLike, rank: int) -> ndarray:
    """Undo `_as_image` on a result, and cast it to `dtype`."""
    return x.reshape(x.shape if rank == 2 else x.shape[:-2] + x.shape[-1:]).astype(dtype)


def _identity_windows(size: int) -> Windows:
    """Return the windows that leave an axis of this size as it is."""
    return Windows(size, size, 1)


def _sliding_windows(x: ndarray, rank: int, settings: _WindowSettings, ceil_mode: bool) -> Axes:
    """Check a pooling's settings, and return the windows along the two last axes of `x`."""
    kernel_size, stride, padding, dilation = settings
    given = (
        per_axis("kernel_size", kernel_size, rank),
        per_axis("stride", kernel_size if stride is None or stride in ((), []) else stride, rank),
        per_axis("padding", padding, rank, least=0),
        per_axis("dilation", dilation, rank),
    )
    axes = [_identity_windows(1)] * (2 - rank)
    for size, taps, step, pad, d in zip(x.shape[-rank:], *given):
        if 2 * pad > taps:
            raise ValueError(f"padding must be at most half of kernel_size {taps}, not {pad}")
        counts = (size + 2 * pad - (taps - 1) * d - 1 + (step - 1) * bool(ceil_mode)) // step + 1
        counts -= (counts - 1) * step >= size + pad  # no window may start after the image
        starts = range(-pad, min(0, counts * step - pad), step)
        if counts < 1 or any(start % d >= size for start in starts):
            raise ValueError(f"an input of size {size} is too small for a window of {taps} taps")
        if taps * d + counts * step > MAX_REACH:
            raise ValueError("the kernel_size, stride or dilation is too large")
        axes.append(Windows(size, counts, taps, step, pad, d))
    return tuple(axes)


def _passes(axes: Axes) -> list[Axes]:
    """Return the windows for each pass: one pass, or one for each axis if the window is large."""
    rows, columns = axes
    if rows.longest * columns.longest <= MAX_WINDOW:
        return [axes]
    if max(rows.longest, columns.longest) > MAX_WINDOW:
        raise ValueError(
            f"a window may span {MAX_WINDOW:,} pixels along an axis; "
            "for more, reshape the input and take its max or mean"
        )
    return [(_identity_windows(rows.size), columns), (rows, _identity_windows(columns.counts))]


def _max_pool(
    rank: int, input: ArrayLike, settings: _WindowSettings, ceil_mode: bool, return_indices: bool
) -> ndarray | tuple[ndarray, ndarray]:
    x = _as_image(f"max_pool{rank}d", input, rank)
    found: Value = x
    positions = None
    for axes in _passes(_sliding_windows(x, rank, settings, ceil_mode)):
        best = pool(ARGMAX, axes, found)
        found, positions = (
            pool(PICK, axes, found, best),
            pool(PICK, axes, positions, best) if positions else best,
        )
    result = _from_image(core.wrap(found), x.dtype, rank)
    return (result, _from_image(core.wrap(positions), "int64", rank)) if return_indices else result  # type: ignore[arg-type]


def _lengths(axis: Windows, with_padding: bool, x: ndarray) -> ndarray | int:
    """Return the length of each window along an axis, or one number if all are equal."""

    def lengths(index: Any) -> Any:
        if not axis.taps:
            return -((index + 1) * -axis.size // axis.counts) - index * axis.size // axis.counts
        start, margin = index * axis.stride - axis.padding, axis.padding * with_padding
        return numpy.minimum(start + axis.taps, axis.size + margin) - numpy.maximum(start, -margin)

    known = lengths(numpy.arange(axis.counts))
    if (known == known[0]).all():
        return int(known[0])
    return lengths(arange(axis.counts, dtype="int32", device=x.device)).astype(x.dtype)


def _averages(x: Value, axes: Axes, with_padding: bool, divisor: int | None = None) -> ndarray:
    """Return the mean of each window, or its sum over `divisor` if that is given."""
    sums = core.wrap(functools.reduce(lambda y, part: pool(SUM, part, y), _passes(axes), x))
    if divisor is not None:
        if not operator.index(divisor):
            raise ValueError("divisor_override must not be 0")
        return sums / operator.index(divisor)
    down, across = (_lengths(axis, with_padding, sums) for axis in axes)
    return sums / ((down if isinstance(down, int) else down[:, None]) * across)


def _avg_pool(
    rank: int,
    input: ArrayLike,
    settings: tuple[PerAxis, PerAxis | None, PerAxis],
    ceil_mode: bool,
    *options: Any,
) -> ndarray:
    x = _as_image(f"avg_pool{rank}d", input, rank)
    axes = _sliding_windows(x, rank, (*settings, 1), ceil_mode)
    return _from_image(_averages(x, axes, *options), x.dtype, rank)


def _adaptive_avg_pool(rank: int, input: ArrayLike, output_size: Any) -> ndarray:
    x = _as_image(f"adaptive_avg_pool{rank}d", input, rank)
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [size if n is None else n for n, size in zip(output_size, x.shape[-rank:])]
    counts = (1,) * (2 - rank) + per_axis("output_size", output_size, rank)
    rows, columns = axes = tuple(map(Windows, x.shape[-2:], counts))
    if all(axis.size % axis.counts == 0 for axis in axes):
        blocks = rows.size // rows.counts, columns.size // columns.counts
        tiled = widened(x).reshape(*x.shape[:-2], rows.counts, blocks[0], columns.counts, blocks[1])
        return _from_image(tiled.sum((-3, -1)) / math.prod(blocks), x.dtype, rank)
    if any((axis.size + 1) * (axis.counts + 1) > MAX_REACH for axis in axes):
        raise ValueError(f"sizes of {x.shape[-rank:]} and {output_size} are too large together")
    return _from_image(_averages(x, axes, False), x.dtype, rank)


@device_only
def max_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> ndarray | Any:
    """Return the greatest value in each window of (N, C, L) or (C, L).

    The arguments are those of `max_pool2d`, for one axis.
    """
    return _max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


@device_only
def max_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> ndarray | Any:
    """Return the greatest value in each window of (N, C, H, W) or (C, H, W).

    Of equal values, the first gets the gradient. With `return_indices` the result is a pair, whose
    second array has the position of each maximum within its flattened image. `stride` defaults to
    `kernel_size`. `nn.MaxPool2d` describes the other arguments and the output's shape.
    """
    return _max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


@device_only
def avg_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> ndarray:
    """Return the mean of each window of (N, C, L) or (C, L).

    The arguments are those of `avg_pool2d`, for one axis.
    """
    return _avg_pool(1, input, (kernel_size, stride, padding), ceil_mode, count_include_pad)


@device_only
def avg_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> ndarray:
    """Return the mean of each window of (N, C, H, W) or (C, H, W).

    `stride` defaults to `kernel_size`. `nn.AvgPool2d` describes the other arguments and the
    output's shape.
    """
    settings = kernel_size, stride, padding
    return _avg_pool(2, input, settings, ceil_mode, count_include_pad, divisor_override)


@device_only
def adaptive_avg_pool1d(input: ArrayLike, output_size: int | Sequence[int | None]) -> ndarray:
    """Return the means of `output_size` windows that cover (N, C, L) or (C, L) evenly."""
    return _adaptive_avg_pool(1, input, output_size)


@device_only
def adaptive_avg_pool2d(input: ArrayLike, output_size: int | Sequence[int | None]) -> ndarray:
    """Return the means of a grid of windows that covers (N, C, H, W) or (C, H, W) evenly.

    `output_size` is the number of windows along both axes, or a pair. None in a pair keeps the
    length of that axis.
    """
    return _adaptive_avg_pool(2, input, output_size)

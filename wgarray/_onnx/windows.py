"""Translation of convolution, pooling, padding and rolling."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._dtypes import BOOL, FLOAT32, INT64, UINT32
from wgarray._kernels.pooling import ARGMAX, PICK, SUM, Windows
from wgarray._layouts import Shape
from wgarray._onnx import tensors
from wgarray._onnx.reductions import arg_extreme
from wgarray._onnx.tensors import Tensor, Unsupported, cast, constant, reshape, where, widened
from wgarray._primitives.convolution import FEATURES, FILTER, Sliding
from wgarray._primitives.pooling import Axes
from wgarray._types import HostArray


class _MaximaSource(NamedTuple):
    """The note on the positions of greatest pixels: the image and the windows that they are of."""

    image: Tensor
    axes: Axes


def _overhang(axis: Sliding | Windows) -> int:
    """Return how far the last window reaches beyond the last pixel, or negative if it is short."""
    last = (axis.counts - 1) * axis.stride + (axis.taps - 1) * axis.dilation - axis.padding
    return last + 1 - axis.size


def _padding_after(axis: Sliding | Windows) -> int:
    """Return the padding after an axis: that before it, if that gives the right window count."""
    overhang = _overhang(axis)
    return axis.padding if overhang <= axis.padding < overhang + axis.stride else max(0, overhang)


def _settings(axes: Sequence[Sliding | Windows], after: Sequence[int]) -> dict[str, Any]:
    """Return the attributes that describe some windows to a convolution or pooling operator."""
    return {
        "kernel_shape": tuple(axis.taps for axis in axes),
        "strides": tuple(axis.stride for axis in axes),
        "dilations": tuple(axis.dilation for axis in axes),
        "pads": (*(axis.padding for axis in axes), *after),
    }


def _merged(x: Tensor, axis: int) -> Tensor:
    """Return `x` widened, and with its axis of groups joined to the next axis."""
    return widened(
        reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:][:2]), *x.shape[axis + 2 :]))
    )


def _transposed(
    axes: Sequence[Sliding], x: Tensor, filter: Tensor, shape: Shape, groups: int
) -> Tensor:
    """Translate a transposed convolution.

    ONNX's output_padding must be below the stride, so zeros added to the input make up any more.
    """
    axes = [a._replace(counts=a.counts + max(0, -_overhang(a)) // a.stride) for a in axes]
    wider = (*x.shape[:2], *(axis.counts for axis in axes))
    if wider != x.shape:
        x = padded(x, wider, (0,) * x.ndim)
    overhangs = list(map(_overhang, axes))
    settings = _settings(axes, [max(0, n) for n in overhangs])
    settings["output_padding"] = tuple(max(0, -n) for n in overhangs)
    return tensors.operate("ConvTranspose", [x, filter], shape, group=groups, **settings)


def convolution(role: int, axes: Sequence[Sliding], a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    """Return the convolution primitive's result, with its groups and channels as one axis."""
    if role == FILTER:
        raise Unsupported("for the gradient of a weight")
    samples, groups, channels, *sizes = shape
    if role != FEATURES:
        shape = (samples, groups * channels, *sizes)
        return _transposed(axes, _merged(b, 1), _merged(a, 0), shape, groups)
    inputs = [_merged(a, 1), _merged(b, 0)]
    after = list(map(_padding_after, axes))
    counts = [x.counts + (n - _overhang(x)) // x.stride for x, n in zip(axes, after)]
    shape = (samples, groups * channels, *counts)
    found = tensors.operate("Conv", inputs, shape, group=groups, **_settings(axes, after))
    for axis, size in enumerate(sizes, 2):
        found = tensors.section(found, axis, range(size))
    return found


def _pixels(axis: Windows) -> tuple[HostArray, HostArray]:
    """Return a row of pixel indices for each window, and a mask of the entries that count.

    An entry that does not count repeats the nearest one that does.
    """
    index = numpy.arange(axis.counts)[:, None]
    if axis.taps:
        found = index * axis.stride - axis.padding + numpy.arange(axis.taps) * axis.dilation
        counted = (found >= 0) & (found < axis.size)
    else:
        starts, stops = index * axis.size // axis.counts, -((index + 1) * -axis.size // axis.counts)
        found = starts + numpy.arange((stops - starts).max())
        counted = found < stops
    first = found.min(1, keepdims=True, where=counted, initial=axis.size)
    return found.clip(first, found.max(1, keepdims=True, where=counted, initial=0)), counted


def _suits_operators(x: Tensor, axes: Axes) -> bool:
    """Return whether ONNX's own pooling operators can pool `x` over these windows."""
    return x.dtype == FLOAT32 and all(
        x.taps > max(x.padding, _padding_after(x)) and _padding_after(x) < _overhang(x) + x.stride
        for x in axes
    )


def _pooled(operator: str, x: Tensor, axes: Axes, **attributes: Any) -> Tensor:
    """Apply one of ONNX's pooling operators to the last two axes of `x`."""
    outer = x.shape[:-2] if x.ndim == 4 else (1, math.prod(x.shape[:-2]))
    counts = tuple(axis.counts for axis in axes)
    attributes |= _settings(axes, list(map(_padding_after, axes)))
    images = reshape(x, outer + x.shape[-2:])
    found = tensors.operate(operator, [images], outer + counts, **attributes)
    return reshape(found, x.shape[:-2] + counts)


def _sums(x: Tensor, axes: Axes) -> Tensor:
    """Return the sum of each window."""
    if _suits_operators(x, axes):
        taps = math.prod(axis.taps for axis in axes)
        return _pooled("AveragePool", x, axes, count_include_pad=1) * taps
    for axis, windows in enumerate(axes, x.ndim - 2):
        pixels, counted = _pixels(windows)
        mask = constant(counted.reshape(counted.shape + (1,) * (x.ndim - 1 - axis)), BOOL)
        spread = where(mask, tensors.take(x, constant(pixels), axis), 0)
        shape = tensors.with_length(x.shape, axis, windows.counts)
        x = reshape(tensors.reduced("ReduceSum", spread, [axis + 1]), shape)
    return x


def _maxima(x: Tensor, axes: Axes) -> Tensor:
    """Return the greatest value in each window.

    MaxPool may pass over NaN and lose -inf, so a second one finds the windows that give those.
    """
    kinds = cast(x > -math.inf, FLOAT32) + 2 * cast(tensors.isnan(x), FLOAT32)
    kinds, found = _pooled("MaxPool", kinds, axes), _pooled("MaxPool", x, axes)
    return where(kinds > 1, math.nan, where(kinds < 1, -math.inf, found))


def _planes(x: Tensor) -> Tensor:
    """Return `x` as a matrix with a row for each image plane."""
    return reshape(x, (math.prod(x.shape[:-2]), math.prod(x.shape[-2:])))


def _places_of_maxima(x: Tensor, axes: Axes) -> Tensor:
    """Return the position of each window's greatest pixel within its plane."""
    down, across = (constant(_pixels(axis)[0]) for axis in axes)
    (rows, height), (columns, width) = down.shape, across.shape
    places = reshape(down, (rows, 1, height, 1)) * axes[1].size
    places += reshape(across, (columns, 1, width))
    places = reshape(places, (rows * columns, height * width))
    best = arg_extreme("ArgMax", tensors.take(_planes(x), places, 1), last_nan=True)
    best += reshape(tensors.arange(rows * columns, height * width), (rows * columns, 1))
    found = cast(tensors.take(tensors.flat(places), best), UINT32)
    found.note = _MaximaSource(x, axes)
    return found


def pool(mode: str, axes: Axes, x: Tensor, places: Tensor | None = None) -> Tensor:
    """Return the elements of the pooling primitive's result, in any shape."""
    if mode == SUM:
        return _sums(widened(x), axes)
    if mode == ARGMAX:
        return _places_of_maxima(x, axes)
    if mode != PICK or places is None:
        raise Unsupported("for a gradient")
    note = tensors.unreshaped(places).note
    if isinstance(note, _MaximaSource) and (note.image.shape, note.axes) == (x.shape, axes):
        is_own = tensors.unreshaped(note.image) is tensors.unreshaped(x)
        if is_own and _suits_operators(widened(x), axes):
            return _maxima(widened(x), axes)
    return tensors.take_along(_planes(x), _planes(cast(places, INT64)), 1)


def padded(x: Tensor, shape: Shape, starts: Shape) -> Tensor:
    """Return zeros of `shape` with `x` placed at `starts`."""
    ends = [size - start - length for size, start, length in zip(shape, starts, x.shape)]
    return cast(tensors.operate("Pad", [widened(x), constant([*starts, *ends])], shape), x.dtype)


def rolled(x: Tensor, shifts: Shape) -> Tensor:
    for axis, (shift, size) in enumerate(zip(shifts, x.shape)):
        if shift:
            parts = range(size - shift, size), range(size - shift)
            x = tensors.concatenate([tensors.section(x, axis, part) for part in parts], axis)
    return x

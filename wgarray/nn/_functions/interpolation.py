"""Resizing, one axis at a time. Each output is a weighted sum of a few inputs."""

from __future__ import annotations

import functools
import math
from collections.abc import (
    Sequence,
)

import numpy

from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._engine.apply import stream_for
from wgarray._locks import cached_property
from wgarray._numpy.creation.from_data import astype
from wgarray._numpy.indexing.take import take
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray._types import ArrayLike, HostArray
from wgarray.nn._functions.operands import PerAxis, float_operands, per_axis, widened

_NEAREST = ("nearest", "nearest-exact")
_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}  # spatial axes, by mode
_SHARPNESS = -0.75  # the free parameter of Keys's cubic, as PyTorch and OpenCV set it


class _Taps:
    """The sparse matrix that resizes an axis of `length` inputs.

    Output i is the sum over k of weights[k, i] * input[sources[k, i]].
    """

    def __init__(self, sources: HostArray, weights: HostArray, length: int) -> None:
        self.sources = sources.clip(0, length - 1).astype("int32")
        self.weights = weights
        self.length = length

    @cached_property
    def transposed(self) -> _Taps:
        """The transposed matrix, with which the vjp is a gather too, and needs no device sort."""
        taps, outputs = self.weights.nonzero()
        order = self.sources[taps, outputs].argsort(kind="stable")
        taps, outputs = taps[order], outputs[order]
        inputs = self.sources[taps, outputs]
        ranks = numpy.arange(len(inputs)) - inputs.searchsorted(inputs)
        sources, weights = numpy.zeros((2, ranks.max() + 1, self.length))
        sources[ranks, inputs], weights[ranks, inputs] = outputs, self.weights[taps, outputs]
        return _Taps(sources, weights, self.sources.shape[1])


def _cubic(distance: HostArray) -> HostArray:
    """Return the weight that Keys's cubic gives to an input at each distance, from 0 to 2."""
    near = ((_SHARPNESS + 2) * distance - (_SHARPNESS + 3)) * distance**2 + 1
    return numpy.where(distance <= 1, near, _SHARPNESS * (distance - 1) * (distance - 2) ** 2)


@functools.lru_cache(64)
def _taps(mode: str, old: int, new: int, step: float, align_corners: bool) -> _Taps:
    """Return the matrix that resizes an axis from `old` to `new` elements.

    `step` is the distance between outputs, measured in inputs.
    """
    outputs = numpy.arange(new)
    if mode == "area":
        starts, stops = outputs * old // new, -(-(outputs + 1) * old // new)
        sources = starts + numpy.arange((stops - starts).max())[:, None]
        return _Taps(sources, (sources < stops) / (stops - starts), old)
    if mode in _NEAREST:  # float32's rounding settles the ties, as it does in PyTorch
        places = (outputs + (mode != "nearest") / 2).astype("float32") * numpy.float32(step)
        return _Taps(numpy.floor(places)[None], numpy.ones((1, new)), old)
    places = numpy.linspace(0, old - 1, new) if align_corners else (outputs + 0.5) * step - 0.5
    reach = 2 if mode == "bicubic" else 1
    sources = numpy.floor(places) + numpy.arange(1 - reach, 1 + reach)[:, None]
    distances = abs(sources - places)
    return _Taps(sources, _cubic(distances) if mode == "bicubic" else 1 - distances, old)


def _resample(x: ndarray, axis: int, taps: _Taps) -> ndarray:
    """Apply a resizing matrix along one axis of `x`."""
    if len(taps.weights) == 1 and (taps.weights == 1).all():
        return take(x, taps.sources[0], axis)
    values = widened(take(x, taps.sources, axis))
    shape = taps.weights.shape + (1,) * (x.ndim - 1 - axis)
    weights = to_device(taps.weights.reshape(shape), values.dtype, stream_for([x]))
    # Unlike a plain product, this keeps an infinity that has no weight from making a NaN.
    return core.wrap(MathValue.apply(table.scale, [values, weights])).sum(axis)


_RESAMPLE = custom_vjp(_resample, nondiff_argnums=(1, 2))
_RESAMPLE.defvjp(
    lambda x, axis, taps: (_RESAMPLE(x, axis, taps), None),
    lambda axis, taps, _, g: (_RESAMPLE(g, axis, taps.transposed),),
)


def _factors(scale_factor: float | Sequence[float], count: int) -> list[float]:
    """Return a scale factor for each of `count` axes."""
    given = list(scale_factor) if isinstance(scale_factor, Sequence) else [scale_factor] * count
    if len(given) != count or not all(0 < factor < math.inf for factor in given):
        raise ValueError(f"scale_factor must be 1 or {count} positive numbers, not {scale_factor}")
    return list(map(float, given))


@device_only
def interpolate(
    input: ArrayLike,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> ndarray:
    """Return an input of shape (N, C, ...) with the axes after the first two resized.

    Args:
        input: A floating-point array. The two nearest modes take any dtype.
        size: The new lengths, or one length for all axes.
        scale_factor: What to multiply the lengths by, rounding down. Give either this or `size`.
        mode: "nearest", "nearest-exact" (which measures from the middles of pixels) or "area"; for
            one axis "linear"; for two "bilinear" or "bicubic"; for three "trilinear".
        align_corners: Whether the middles of the first and last pixels line up, rather than their
            outer edges.
        recompute_scale_factor: Whether to sample by the ratio of the rounded lengths, rather than
            by `scale_factor`.
        antialias: Not supported, and must be False.
    """
    if mode not in (modes := (*_NEAREST, "area", *_AXES)):
        raise ValueError(f"mode must be one of {modes}, not {mode!r}")
    x = to_device(input) if mode in _NEAREST else float_operands("interpolate", input)[0]
    lengths = x.shape[2:]
    if not lengths or 0 in lengths or len(lengths) != _AXES.get(mode, len(lengths)):
        raise ValueError(f"an input of shape {x.shape} cannot be resized with mode {mode!r}")
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor")
    if align_corners is not None and mode not in _AXES:
        raise ValueError(f"align_corners does not go with mode {mode!r}")
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor does not go with size")
    if antialias:
        raise ValueError("antialias is not supported; mode 'area' shrinks without aliasing")
    steps = None
    if size is None:
        assert scale_factor is not None
        factors = _factors(scale_factor, len(lengths))
        size = [math.floor(old * factor) for old, factor in zip(lengths, factors)]
        steps = None if recompute_scale_factor else [1 / factor for factor in factors]
    sizes, found = per_axis("size", size, len(lengths)), x
    for axis, (old, new) in reversed(list(enumerate(zip(lengths, sizes), 2))):
        step = steps[axis - 2] if steps else old / new
        if old != new or (mode == "bicubic" and step != 1):
            found = _RESAMPLE(found, axis, _taps(mode, old, new, step, bool(align_corners)))
    return astype(found, x.dtype)

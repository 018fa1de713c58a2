"""Quantisation of weights to int8, with a scale for each block of a row."""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

from wgarray._array import core
from wgarray._array.convert import all_to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import INT8, is_float
from wgarray._numpy import ufuncs
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.pad import padded
from wgarray._primitives.quantized import dequantized, quantized_product
from wgarray._transforms.gradients import stop_gradient
from wgarray._types import ArrayLike, DTypeLike
from wgarray.nn._functions.operands import float_operands, widened

BLOCK_SIZE = 64
_LIMIT = 127  # the largest magnitude of a quantised value


class Quantized(NamedTuple):
    """An array stored as int8 `values` times `scales`, which is what `quantize` returns.

    Each scale belongs to `block_size` neighbouring values along the last axis.
    """

    values: ndarray
    scales: ndarray
    block_size: int


def _blocks(shape: tuple[int, ...], block_size: int) -> tuple[int, int]:
    """Return the number of blocks in a row, and their size."""
    if operator.index(block_size) < 1 or not shape:
        raise ValueError(f"an array of shape {shape} has no blocks of {block_size}")
    return -(-shape[-1] // block_size), max(1, min(block_size, shape[-1]))


@device_only
def quantize(input: ArrayLike, block_size: int = BLOCK_SIZE) -> Quantized:
    """Round an array to int8, scaling each block so that its largest magnitude becomes 127.

    A block is `block_size` neighbouring values along the last axis, and a row's last block may be
    short. The scales are float32. A block with an infinity or a NaN is dequantised as NaN.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> weight = nn.quantize(np.ones((3, 4), "float32"), block_size=2)
    >>> weight.values.dtype, weight.values.shape, weight.scales.shape
    (dtype('int8'), (3, 4), (3, 2))
    """
    x = stop_gradient(float_operands("quantize", input)[0]).astype("float32")
    (count, size), outer = _blocks(x.shape, block_size), x.shape[:-1]
    full_blocks = x
    if x.size and count * size > x.shape[-1]:
        full_blocks = core.wrap(padded(x, (*outer, count * size), (0,) * x.ndim))
    blocks = full_blocks.reshape(*outer, count, size)
    scales = abs(blocks).max(-1, keepdims=True) / _LIMIT
    values = where(ufuncs.isfinite(scales) & (scales > 0), ufuncs.rint(blocks / scales), 0)
    values = values.clip(-_LIMIT, _LIMIT).astype(INT8).reshape(*outer, count * size)
    return Quantized(values[..., : x.shape[-1]].copy(), scales[..., 0].copy(), int(block_size))


def _checked_parts(weight: Quantized) -> tuple[ndarray, ndarray, int]:
    """Check a quantised array, and return its values, its scales and the size of its blocks."""
    if not isinstance(weight, Quantized):
        raise TypeError(f"this needs what `quantize` gives, not a {type(weight).__name__}")
    values, scales = all_to_device(weight[:2])
    if values.dtype != INT8 or not is_float(scales.dtype):
        raise TypeError(f"int8 values need float scales, not {values.dtype} and {scales.dtype}")
    count, size = _blocks(values.shape, weight.block_size)
    if scales.shape != (*values.shape[:-1], count):
        raise ValueError(f"scales of shape {scales.shape} do not fit values of {values.shape}")
    return values, widened(scales), size


@device_only
def dequantize(quantized: Quantized, dtype: DTypeLike = "float32") -> ndarray:
    """Return the floating-point array that a result of `quantize` stands for.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> restored = nn.dequantize(nn.quantize(np.ones((3, 4), "float32"), block_size=2))
    >>> restored.dtype, restored.shape
    (dtype('float32'), (3, 4))
    """
    return core.wrap(dequantized(*_checked_parts(quantized))).astype(dtype)


@device_only
def quantized_linear(input: ArrayLike, weight: Quantized, bias: ArrayLike | None = None) -> ndarray:
    """Return input @ dequantize(weight).T + bias in the input's dtype, without dequantising."""
    (x,), (values, scales, size) = float_operands("quantized_linear", input), _checked_parts(weight)
    if values.ndim != 2 or x.shape[-1:] != values.shape[1:]:
        raise ValueError(f"an input of shape {x.shape} does not fit a weight of {values.shape}")
    rows = widened(x).reshape(math.prod(x.shape[:-1]), x.shape[-1])
    found = core.wrap(quantized_product(rows, values, scales, size))
    found = found.reshape(*x.shape[:-1], len(values))
    return (found if bias is None else found + bias).astype(x.dtype)

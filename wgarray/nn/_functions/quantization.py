"""Weights as int8, with a scale for each block of a row."""

import math
import operator
from typing import Any, NamedTuple

from wgarray._array import core
from wgarray._array.convert import all_to_device
from wgarray._dtypes import INT8, is_float
from wgarray._numpy import ufuncs
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.pad import padded
from wgarray._primitives.quantized import dequantized, quantized_product
from wgarray._transforms.gradients import stop_gradient
from wgarray.nn._functions.operands import float_operands, widened

BLOCK_SIZE = 64
_LIMIT = 127


class Quantized(NamedTuple):
    """An array as `values` times `scales`, one for each `block_size` values along the last axis."""

    values: Any
    scales: Any
    block_size: int


def _blocks(shape: tuple[int, ...], block_size: int) -> tuple[int, int]:
    """How many there are in a row, and their size."""
    if operator.index(block_size) < 1 or not shape:
        raise ValueError(f"an array of shape {shape} has no blocks of {block_size}")
    return -(-shape[-1] // block_size), max(1, min(block_size, shape[-1]))


def quantize(input: Any, block_size: int = BLOCK_SIZE) -> Quantized:
    """Round to int8, scaling each block so that its largest magnitude becomes 127.

    The scales are float32, and a row's last block may be short. A block with an infinity or a NaN
    comes back as NaN.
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


def _checked_parts(weight: Quantized) -> tuple[Any, Any, int]:
    if not isinstance(weight, Quantized):
        raise TypeError(f"this needs what `quantize` gives, not a {type(weight).__name__}")
    values, scales = all_to_device(weight[:2])
    if values.dtype != INT8 or not is_float(scales.dtype):
        raise TypeError(f"int8 values need float scales, not {values.dtype} and {scales.dtype}")
    count, size = _blocks(values.shape, weight.block_size)
    if scales.shape != (*values.shape[:-1], count):
        raise ValueError(f"scales of shape {scales.shape} do not fit values of {values.shape}")
    return values, widened(scales), size


def dequantize(quantized: Quantized, dtype: Any = "float32") -> Any:
    """The array that the result of `quantize` stands for."""
    return core.wrap(dequantized(*_checked_parts(quantized))).astype(dtype)


def quantized_linear(input: Any, weight: Quantized, bias: Any = None) -> Any:
    """input @ dequantize(weight).T + bias, in the input's dtype, reading the int8 in place."""
    (x,), (values, scales, size) = float_operands("quantized_linear", input), _checked_parts(weight)
    if values.ndim != 2 or x.shape[-1:] != values.shape[1:]:
        raise ValueError(f"an input of shape {x.shape} does not fit a weight of {values.shape}")
    rows = widened(x).reshape(math.prod(x.shape[:-1]), x.shape[-1])
    found = core.wrap(quantized_product(rows, values, scales, size))
    found = found.reshape(*x.shape[:-1], len(values))
    return (found if bias is None else found + bias).astype(x.dtype)

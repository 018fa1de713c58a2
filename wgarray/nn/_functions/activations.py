"""Activation functions and the softmax."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import is_real_number
from wgarray._numpy import ufuncs
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import activations, transcendental
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._transforms.softmax_rules import AlongAxes, as_log_softmax, as_softmax
from wgarray._types import ArrayLike, Axes, DTypeLike
from wgarray.nn._functions.operands import float_operands, widened


def write_back(input: Any, result: ndarray, inplace: bool) -> ndarray:
    """Return `result`, or with `inplace` write it to `input` and return that."""
    if not inplace:
        return result
    input[...] = result
    return input


def _applied(name: str, operation: ScalarFunction, input: ArrayLike) -> ndarray:
    """Apply a scalar function to a floating-point input. It computes float16 in float32."""
    (x,) = float_operands(name, input)
    return core.result(MathValue.apply(operation, [widened(x)]).astype(x.dtype))


@device_only
def relu(input: ArrayLike, inplace: bool = False) -> ndarray:
    """Return max(input, 0), whose gradient at 0 is 0. `inplace` writes it to the input."""
    x = to_device(input)
    if not is_real_number(x.dtype):
        raise TypeError(f"relu needs real numbers, not {x.dtype}")
    return write_back(input, core.result(MathValue.apply(activations.relu, [x])), inplace)


@device_only
def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> ndarray:
    """Return the input where it is positive, and negative_slope * input elsewhere.

    With `inplace`, the result is written to the input.
    """
    (x,) = float_operands("leaky_relu", input)
    result = where(x > 0, x, (widened(x) * negative_slope).astype(x.dtype, copy=False))
    return write_back(input, result, inplace)


@device_only
def gelu(input: ArrayLike, approximate: str = "none") -> ndarray:
    """Return input * (1 + erf(input / sqrt(2))) / 2.

    With `approximate="tanh"`, it returns the usual estimate of that by tanh.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    operation = activations.gelu_tanh if approximate == "tanh" else activations.gelu
    return _applied("gelu", operation, input)


@device_only
def silu(input: ArrayLike, inplace: bool = False) -> ndarray:
    """Return input * sigmoid(input). `inplace` writes it to the input."""
    return write_back(input, _applied("silu", activations.silu, input), inplace)


@device_only
def sigmoid(input: ArrayLike) -> ndarray:
    """Return 1 / (1 + exp(-input))."""
    return _applied("sigmoid", transcendental.expit, input)


@device_only
def tanh(input: ArrayLike) -> ndarray:
    """Return the hyperbolic tangent of a floating-point input."""
    return _applied("tanh", transcendental.tanh, input)


@as_softmax
def _softmax(x: ndarray, axis: Axes) -> ndarray:
    powers = ufuncs.exp(x - x.max(axis, keepdims=True))
    return powers * (1 / powers.sum(axis, keepdims=True))


@as_log_softmax
def _log_softmax(x: ndarray, axis: Axes) -> ndarray:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - ufuncs.log(ufuncs.exp(shifted).sum(axis, keepdims=True))


def _along_axis(
    name: str, function: AlongAxes, input: ArrayLike, dim: int, dtype: DTypeLike | None
) -> ndarray:
    """Check the arguments of a softmax, and apply `function` in float32 or wider."""
    (x,) = float_operands(name, input if dtype is None else to_device(input).astype(dtype))
    rows = widened(x).reshape(x.shape or (1,))
    axis = normalize_axis_index(dim, rows.ndim)
    return (function(rows, axis) if x.size else rows).reshape(x.shape).astype(x.dtype)


@device_only
def softmax(input: ArrayLike, dim: int = -1, dtype: DTypeLike | None = None) -> ndarray:
    """Return exp(input) / sum(exp(input)) along the axis `dim`, without overflow.

    If `dtype` is given, the input is first cast to it.
    """
    return _along_axis("softmax", _softmax, input, dim, dtype)


@device_only
def log_softmax(input: ArrayLike, dim: int = -1, dtype: DTypeLike | None = None) -> ndarray:
    """Return log(softmax(input)) along the axis `dim`, without overflow or underflow.

    If `dtype` is given, the input is first cast to it.
    """
    return _along_axis("log_softmax", _log_softmax, input, dim, dtype)

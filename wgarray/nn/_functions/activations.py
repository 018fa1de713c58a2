"""Activations, and the softmax."""

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._dtypes import is_real_number
from wgarray._numpy import ufuncs
from wgarray._numpy.sorting.searching import where
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import activations, special, table
from wgarray._primitives.scalar.table import ScalarFunction
from wgarray._transforms.custom_derivatives import custom_vjp
from wgarray.nn._functions.operands import float_operands, widened


def write_back(input: Any, result: Any, inplace: bool) -> Any:
    if not inplace:
        return result
    input[...] = result
    return input


def _applied(name: str, operation: ScalarFunction, input: Any) -> Any:
    (x,) = float_operands(name, input)
    return core.result(MathValue.apply(operation, [widened(x)]).astype(x.dtype))


def relu(input: Any, inplace: bool = False) -> Any:
    """max(input, 0), whose gradient at 0 is 0."""
    x = to_device(input)
    if not is_real_number(x.dtype):
        raise TypeError(f"relu needs real numbers, not {x.dtype}")
    return write_back(input, core.result(MathValue.apply(activations.relu, [x])), inplace)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    """input where it is positive, and elsewhere negative_slope * input."""
    (x,) = float_operands("leaky_relu", input)
    result = where(x > 0, x, (widened(x) * negative_slope).astype(x.dtype, copy=False))
    return write_back(input, result, inplace)


def gelu(input: Any, approximate: str = "none") -> Any:
    """input times the normal distribution's share below it, or with "tanh" an estimate of that."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    operation = activations.gelu_tanh if approximate == "tanh" else activations.gelu
    return _applied("gelu", operation, input)


def silu(input: Any, inplace: bool = False) -> Any:
    """input * sigmoid(input)"""
    return write_back(input, _applied("silu", activations.silu, input), inplace)


def sigmoid(input: Any) -> Any:
    """1 / (1 + exp(-input))"""
    return _applied("sigmoid", special.expit, input)


def tanh(input: Any) -> Any:
    """The hyperbolic tangent."""
    return _applied("tanh", table.tanh, input)


def _softmax(x: Any, axis: int) -> Any:
    powers = ufuncs.exp(x - x.max(axis, keepdims=True))
    return powers * (1 / powers.sum(axis, keepdims=True))


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - ufuncs.log(ufuncs.exp(shifted).sum(axis, keepdims=True))


def _with_vjp_from_output(function: Any, vjp: Any) -> Any:
    rule = custom_vjp(function, nondiff_argnums=(1,))
    rule.defvjp(lambda x, axis: (rule(x, axis),) * 2, lambda *given: (vjp(*given),))
    return rule


_SOFTMAX = _with_vjp_from_output(
    _softmax, lambda axis, y, g: y * (g - (g * y).sum(axis, keepdims=True))
)
_LOG_SOFTMAX = _with_vjp_from_output(
    _log_softmax, lambda axis, y, g: g - ufuncs.exp(y) * g.sum(axis, keepdims=True)
)


def _along_axis(name: str, function: Any, input: Any, dim: int, dtype: Any) -> Any:
    (x,) = float_operands(name, input if dtype is None else to_device(input).astype(dtype))
    rows = widened(x).reshape(x.shape or (1,))
    axis = normalize_axis_index(dim, rows.ndim)
    return (function(rows, axis) if x.size else rows).reshape(x.shape).astype(x.dtype)


def softmax(input: Any, dim: int = -1, dtype: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along an axis, without overflow. x is first cast to any `dtype`."""
    return _along_axis("softmax", _SOFTMAX, input, dim, dtype)


def log_softmax(input: Any, dim: int = -1, dtype: Any = None) -> Any:
    """log(softmax(x)), without overflow or underflow."""
    return _along_axis("log_softmax", _LOG_SOFTMAX, input, dim, dtype)

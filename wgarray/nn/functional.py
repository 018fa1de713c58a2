"""The layers as functions."""

from typing import Any

from wgarray._numpy import ufuncs as _ufuncs
from wgarray._numpy.creation import asarray as _asarray
from wgarray._numpy.selection import where as _where
from wgarray._transforms.gradients import stop_gradient as _stop_gradient

__all__ = ["linear", "log_softmax", "relu"]


def linear(input: Any, weight: Any, bias: Any = None) -> Any:
    """input @ weight.T + bias"""
    product = _asarray(input) @ _asarray(weight).T
    return product if bias is None else product + bias


def relu(input: Any, inplace: bool = False) -> Any:
    """max(input, 0), whose gradient at 0 is 0."""
    x = _asarray(input)
    result = _where(x <= 0, 0, x)
    if not inplace:
        return result
    x[...] = result
    return x


def log_softmax(input: Any, dim: int = -1) -> Any:
    """log(exp(x) / sum(exp(x))) along an axis, without overflow."""
    x = _asarray(input)
    shifted = x - _stop_gradient(x).max(axis=dim, keepdims=True)
    return shifted - _ufuncs.log(_ufuncs.exp(shifted).sum(axis=dim, keepdims=True))

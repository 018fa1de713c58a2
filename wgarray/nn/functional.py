"""The layers as functions."""

from wgarray.nn._functions import *  # noqa: F403
from wgarray.nn._functions.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    tanh,
)
from wgarray.nn._functions.linear import linear
from wgarray.nn._functions.normalization import batch_norm, group_norm, layer_norm, rms_norm

__all__ = [
    "batch_norm",
    "gelu",
    "group_norm",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]

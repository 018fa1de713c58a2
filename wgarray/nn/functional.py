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
from wgarray.nn._functions.attention import scaled_dot_product_attention
from wgarray.nn._functions.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from wgarray.nn._functions.linear import linear
from wgarray.nn._functions.normalization import batch_norm, group_norm, layer_norm, rms_norm
from wgarray.nn._functions.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from wgarray.nn._functions.quantization import quantized_linear

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "gelu",
    "group_norm",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "quantized_linear",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]

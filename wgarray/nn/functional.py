"""The layers and losses as functions, with PyTorch's signatures."""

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
from wgarray.nn._functions.classification_losses import cross_entropy, nll_loss
from wgarray.nn._functions.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from wgarray.nn._functions.dropout import dropout
from wgarray.nn._functions.elementwise_losses import (
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from wgarray.nn._functions.embedding import embedding, one_hot
from wgarray.nn._functions.interpolation import interpolate
from wgarray.nn._functions.linear import linear
from wgarray.nn._functions.manipulation import flatten, pad, topk
from wgarray.nn._functions.multihead_attention import multi_head_attention_forward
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
from wgarray.nn._functions.recurrent import gru, gru_cell, lstm, lstm_cell

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "flatten",
    "gelu",
    "group_norm",
    "gru",
    "gru_cell",
    "huber_loss",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "lstm",
    "lstm_cell",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "multi_head_attention_forward",
    "nll_loss",
    "one_hot",
    "pad",
    "quantized_linear",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "tanh",
    "topk",
]

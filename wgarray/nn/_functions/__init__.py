"""The layers as functions, one family to a file."""

from wgarray.nn._functions.classification import cross_entropy, nll_loss
from wgarray.nn._functions.distances import (
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from wgarray.nn._functions.dropping import dropout
from wgarray.nn._functions.labels import embedding, one_hot
from wgarray.nn._functions.multihead import multi_head_attention_forward
from wgarray.nn._functions.rearranging import flatten, pad, topk
from wgarray.nn._functions.recurrent import gru, gru_cell, lstm, lstm_cell
from wgarray.nn._functions.resizing import interpolate

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dropout",
    "embedding",
    "flatten",
    "gru",
    "gru_cell",
    "huber_loss",
    "interpolate",
    "kl_div",
    "l1_loss",
    "lstm",
    "lstm_cell",
    "mse_loss",
    "multi_head_attention_forward",
    "nll_loss",
    "one_hot",
    "pad",
    "smooth_l1_loss",
    "topk",
]

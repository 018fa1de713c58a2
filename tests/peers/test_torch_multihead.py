"""Multi-head attention against PyTorch's."""

import numpy
import pytest
import torch
from support import sample
from twins import check_layer, twins
from versus_torch import check_function

from wgarray import nn

pytestmark = pytest.mark.filterwarnings("ignore:Support for mismatched")
each_way = pytest.mark.parametrize("need_weights", [True, False])


def hiding(*shape):
    """Return a boolean mask that leaves each query its first key."""
    found = sample(shape, "bool", 7)
    found[..., 0] = False
    return found


def causal(length):
    return numpy.triu(numpy.ones((length, length), bool), 1)


def attention(dtype="float32", **options):
    return twins(lambda library: library.MultiheadAttention(6, 2, **options), dtype)


class OnItself:
    def __call__(self, x, **options):
        return super().__call__(x, x, x, **options)


def self_attention(library):
    return type("Layer", (OnItself, library.MultiheadAttention), {})(6, 2, batch_first=True)


@each_way
@pytest.mark.parametrize(
    "settings, shapes, options",
    [
        ({}, [(5, 3, 6), (7, 3, 6), (7, 3, 6)], {"attn_mask": hiding(6, 5, 7)}),
        (
            {"kdim": 4, "vdim": 5, "batch_first": True, "bias": False},
            [(3, 5, 6), (3, 7, 4), (3, 7, 5)],
            {"attn_mask": sample((5, 7)), "key_padding_mask": hiding(3, 7)},
        ),
        (
            {"add_bias_kv": True, "add_zero_attn": True},
            [(5, 3, 6), (7, 3, 6), (7, 3, 6)],
            {"attn_mask": hiding(5, 7), "key_padding_mask": hiding(3, 7)},
        ),
        (
            {"batch_first": True},
            [(5, 6), (7, 6), (7, 6)],
            {"key_padding_mask": sample(7), "average_attn_weights": False},
        ),
    ],
)
def test_attention(settings, shapes, options, need_weights):
    inputs = [sample(shape, seed=n) for n, shape in enumerate(shapes)]
    check_layer(*attention(**settings), *inputs, **options, need_weights=need_weights)


@each_way
@pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(x, marks=pytest.mark.slow) for x in ("float16", "float64"))]
)
def test_causal_self_attention(dtype, need_weights):
    options = {"attn_mask": causal(37), "is_causal": True, "need_weights": need_weights}
    check_layer(*twins(self_attention, dtype), sample((2, 37, 6), dtype), **options)


def test_function_with_static_keys_and_values():
    def call(functional, x, weight, out, k, v):
        fixed = 6, 2, weight, None, None, None, False, 0.0, out, None
        return functional.multi_head_attention_forward(x, x, x, *fixed, static_k=k, static_v=v)[0]

    shapes = (5, 3, 6), (18, 6), (6, 6), (6, 4, 3), (6, 4, 3)
    check_function(
        lambda *xs: call(nn.functional, *xs),
        lambda *xs: call(torch.nn.functional, *xs),
        *(sample(shape, seed=n) / 2 for n, shape in enumerate(shapes)),
    )


@pytest.mark.parametrize(
    "settings, shape, options",
    [
        ({}, (5, 3, 6), {"src_key_padding_mask": hiding(3, 5)}),
        (
            {"norm_first": True, "activation": "gelu", "batch_first": True, "bias": False},
            (3, 5, 6),
            {"src_mask": causal(5), "is_causal": True},
        ),
        ({"layer_norm_eps": 0.1}, (5, 6), {}),
    ],
)
def test_encoder_layer(settings, shape, options):
    pair = twins(lambda library: library.TransformerEncoderLayer(6, 2, 11, 0.0, **settings))
    check_layer(*pair, sample(shape), **options)


def test_encoder():
    def build(library):
        layer = library.TransformerEncoderLayer(6, 2, 11)
        return library.TransformerEncoder(layer, 2, library.LayerNorm(6), False).eval()

    check_layer(*twins(build), sample((5, 3, 6)), mask=causal(5), src_key_padding_mask=hiding(3, 5))

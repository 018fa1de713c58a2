"""Attention against PyTorch's."""

import numpy
import pytest
import torch
from support import sample
from versus_torch import check_function, check_functional

from wgarray.nn import functional as F

NAME = "scaled_dot_product_attention"


def inputs(batch, queries, keys, depth, width, dtype="float32"):
    shapes = (queries, depth), (keys, depth), (keys, width)
    return [sample((*batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(64, 64, 16, 16), (70, 133, 5, 67), (131, 9, 70, 3), (6, 1100, 8, 8), (2, 50, 8, 8)],
    ids=str,
)
def test_shapes(sizes, is_causal):
    check_functional(NAME, *inputs((2, 2), *sizes), is_causal=is_causal)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_dtypes(dtype):
    check_functional(NAME, *inputs((2,), 37, 41, 9, 6, dtype), is_causal=True, scale=0.7)


@pytest.mark.parametrize("queries", [3, 70])
@pytest.mark.parametrize("kind", ["bool", "constant", "learned"])
def test_masks_with_rows_that_see_nothing(kind, queries):
    arrays, seen = inputs((2, 3), queries, 75, 8, 8), sample((2, 1, queries, 75), bool)
    seen[0, 0, 1], seen[1, 0, 2, :70] = False, False
    bias = numpy.where(seen, sample(seen.shape), -numpy.inf)
    if kind == "constant":
        theirs = torch.nn.functional.scaled_dot_product_attention
        check_function(
            lambda *xs: F.scaled_dot_product_attention(*xs, bias),
            lambda *xs: theirs(*xs, torch.from_numpy(bias).double()),
            *arrays,
        )
    else:
        check_functional(NAME, *arrays, seen if kind == "bool" else bias)


def test_grouped_queries():
    query, (_, key, value) = sample((2, 6, 19, 8), seed=5), inputs((2, 2), 19, 23, 8, 8)
    check_functional(NAME, query, key, value, enable_gqa=True, is_causal=True)
    check_functional(NAME, query, key, value, sample((6, 19, 23), bool), enable_gqa=True)


def test_heads_as_views_of_one_projection():
    def call(attention, x):
        return attention(*(x[:, :, n].swapaxes(1, 2) for n in range(3)), is_causal=True)

    check_function(
        lambda x: call(F.scaled_dot_product_attention, x),
        lambda x: call(torch.nn.functional.scaled_dot_product_attention, x),
        sample((2, 33, 3, 4, 8)),
    )

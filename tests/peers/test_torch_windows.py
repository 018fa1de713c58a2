"""Convolution and pooling."""

import numpy
import pytest
import torch
from support import sample
from versus_torch import assert_close, check_function, check_functional

import wgarray as wg
from wgarray.nn import functional as F

T = torch.nn.functional

# The input, the weight and the options.
CONVOLUTIONS = [
    ((2, 3, 9, 11), (5, 3, 3, 3), {"padding": 1}),
    ((2, 6, 13, 10), (9, 2, 3, 2), {"stride": (2, 3), "padding": (2, 0), "groups": 3}),
    ((3, 4, 12, 12), (4, 4, 3, 3), {"stride": 2, "dilation": (2, 3), "padding": 3}),
    ((2, 5, 7, 8), (7, 5, 1, 1), {"stride": 2}),
    ((4, 9, 8), (4, 1, 3, 3), {"groups": 4, "padding": 1, "stride": 2}),
    ((1, 300, 5, 5), (70, 300, 3, 3), {"stride": 2, "padding": 1}),
    ((2, 4, 70001), (3, 4, 5), {"dilation": 2}),
    ((2, 4, 20), (6, 2, 4), {"stride": 3, "padding": 5, "groups": 2}),
]


@pytest.mark.parametrize("shape, weight, options", CONVOLUTIONS, ids=str)
def test_convolution(shape, weight, options):
    arrays = sample(shape), sample(weight, seed=1), sample(weight[0], seed=2)
    check_functional(f"conv{len(weight) - 2}d", *arrays, **options)


@pytest.mark.parametrize("shape, weight, options", [CONVOLUTIONS[n] for n in (1, 2, 4, 7)], ids=str)
def test_transposed_convolution(shape, weight, options):
    rank, groups = len(weight) - 2, options.get("groups", 1)
    x = sample((*shape[: -rank - 1], weight[0], *shape[-rank:]))
    arrays = x, sample(weight, seed=1), sample(weight[1] * groups, seed=2)
    check_functional(f"conv_transpose{rank}d", *arrays, output_padding=1, **options)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_convolution_of_other_dtypes_with_uneven_padding(dtype):
    arrays = sample((2, 3, 7, 6), dtype), sample((5, 3, 4, 2), dtype, 1), sample(5, dtype, 2)
    check_functional("conv2d", *arrays, padding="same")


def test_convolution_of_views():
    def call(f, flip, x, w):
        return f.conv2d(flip(x.swapaxes(1, 3), (2,))[:, ::2], w.swapaxes(0, 1), padding=1)

    check_function(
        lambda *xs: call(F, numpy.flip, *xs),
        lambda *xs: call(T, torch.flip, *xs),
        sample((2, 5, 6, 8)),
        sample((4, 3, 2, 3)),
    )


WINDOWS = [
    {"kernel_size": 2},
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": (3, 4), "stride": (1, 3), "padding": (0, 2), "ceil_mode": True},
    {"kernel_size": 2, "stride": 5, "padding": 1, "ceil_mode": True},
]


@pytest.mark.parametrize("options", [*WINDOWS, {**WINDOWS[1], "dilation": (2, 3)}], ids=str)
def test_max_pool_with_ties_and_special_values(options):
    x = sample((2, 3, 11, 14)).round()
    x[0, 0, :4, :4], x[0, 1, 3, 3] = -numpy.inf, numpy.nan
    check_functional("max_pool2d", x, **options)
    got = F.max_pool2d(x, **options, return_indices=True)[1]
    assert_close(got, T.max_pool2d(torch.from_numpy(x), **options, return_indices=True)[1])


@pytest.mark.parametrize(
    "more", [{}, {"count_include_pad": False}, {"divisor_override": 3}], ids=str
)
@pytest.mark.parametrize("options", WINDOWS, ids=str)
def test_avg_pool(options, more):
    check_functional("avg_pool2d", sample((3, 11, 14)), **options, **more)


@pytest.mark.parametrize("size", [1, (3, 7), (5, 4), (None, 20), (20, 3)])
def test_adaptive_avg_pool(size):
    check_functional("adaptive_avg_pool2d", sample((2, 3, 9, 14)), output_size=size)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_pooling_of_signals(dtype):
    x = sample((2, 3, 17), dtype)
    check_functional("max_pool1d", x, **WINDOWS[1])
    check_functional("avg_pool1d", x, **WINDOWS[1], count_include_pad=False)
    check_functional("adaptive_avg_pool1d", x, output_size=5)


def test_windows_too_large_for_one_loop():
    x, options = sample((1, 300, 310)).round(1) + 1, {"kernel_size": 290, "stride": 10}
    check_functional("avg_pool2d", x, **options)
    check_functional("max_pool2d", x, **options)
    got = F.max_pool2d(wg.array(x), **options, return_indices=True)[1]
    assert_close(got, T.max_pool2d(torch.from_numpy(x), **options, return_indices=True)[1])

"""Activations against PyTorch's."""

import numpy
import pytest
import torch
from support import sample
from versus_torch import assert_close, check_function, check_functional, to_torch

import wgarray as wg
from wgarray.nn import functional as F

T = torch.nn.functional
each_float = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])


@each_float
@pytest.mark.parametrize(
    "name, options",
    [
        *((name, {}) for name in ("relu", "gelu", "silu", "sigmoid", "tanh")),
        ("leaky_relu", {"negative_slope": 0.2}),
        ("gelu", {"approximate": "tanh"}),
        ("softmax", {"dim": 1}),
        ("log_softmax", {"dim": -1}),
    ],
)
def test_activation(name, options, dtype):
    x = sample((3, 7, 5), dtype) * 3
    x.flat[:6] = 0, 12, -14, 50, -200, 6e4
    check_functional(name, x, **options)


@each_float
def test_linear(dtype):
    check_functional("linear", sample((2, 5, 33), dtype), sample((7, 33), dtype), sample(7, dtype))


def norm_inputs(shape, sizes, dtype):
    return sample(shape, dtype) * 2 + 3, sample(sizes, dtype, 1), sample(sizes, dtype, 2)


def check_both(call, *arrays):
    check_function(lambda *xs: call(F, *xs), lambda *xs: call(T, *xs), *arrays)


@each_float
def test_layer_norm(dtype):
    inputs = norm_inputs((3, 5, 7), (5, 7), dtype)
    check_both(lambda f, x, w, b: f.layer_norm(x, (5, 7), w, b), *inputs)


def test_norms_of_long_rows_and_without_weights():
    x, w, b = norm_inputs((70, 1001), 1001, "float32")
    check_both(lambda f, x, w, b: f.layer_norm(x, [1001], w, b, 1e-2), x, w, b)
    check_both(lambda f, x: f.layer_norm(x, [1001]), x)
    check_both(lambda f, x: f.rms_norm(x, [1001], eps=1e-3), x)


@each_float
def test_rms_norm(dtype):
    x, w, _ = norm_inputs((3, 5, 7), 7, dtype)
    check_both(lambda f, x, w: f.rms_norm(x, (7,), w), x, w)


@pytest.mark.parametrize("shape, groups", [((3, 6, 5, 2), 2), ((2, 6, 9), 6), ((4, 6), 1)])
def test_group_norm(shape, groups):
    check_both(lambda f, x, w, b: f.group_norm(x, groups, w, b), *norm_inputs(shape, 6, "float32"))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "shape, dtype", [((5, 3), "float32"), ((2, 3, 7), "float16"), ((4, 3, 37, 29), "float32")]
)
def test_batch_norm_and_its_running_statistics(shape, dtype, training):
    first = sample(3, dtype, 3), sample(3, dtype, 4) ** 2 + numpy.ones(3, dtype)
    running = {F: list(map(wg.array, first)), T: [to_torch(x).detach() for x in first]}
    inputs = norm_inputs(shape, 3, dtype)
    check_both(lambda f, x, w, b: f.batch_norm(x, *running[f], w, b, training, 0.3), *inputs)
    for got, want in zip(running[F], running[T]):
        assert_close(got, want, dtype)

"""Losses against PyTorch's."""

import numpy
import pytest
import torch
from support import sample
from twins import check_layer, twins
from versus_torch import check_function, check_functional, to_torch

from wgarray import nn

each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def labels_for(shape, ignored=-100):
    axis = min(1, len(shape) - 1)
    found = numpy.random.default_rng(0).integers(0, shape[axis], shape[:axis] + shape[axis + 1 :])
    found.flat[1::3] = ignored
    return found


def positive(shape, dtype="float32", seed=5):
    return abs(sample(shape, dtype, seed)) + numpy.dtype(dtype).type(0.1)


def check_loss(name, *arrays, **options):
    """Compare a loss with PyTorch's. Arrays among the options are constants."""
    tensors = {k: to_torch(x).detach() if hasattr(x, "shape") else x for k, x in options.items()}
    ours, theirs = getattr(nn.losses, name), getattr(torch.nn.functional, name)
    assert getattr(nn.functional, name) is ours
    check_function(lambda *xs: ours(*xs, **options), lambda *xs: theirs(*xs, **tensors), *arrays)


@each_reduction
@pytest.mark.parametrize(
    "shape, options",
    [
        ((7, 5), {}),
        ((7, 5), {"weight": positive(5), "label_smoothing": 0.2}),
        ((3, 5, 2, 3), {"weight": positive(5), "ignore_index": 2}),
        ((5,), {"label_smoothing": 0.1}),
    ],
)
def test_cross_entropy(shape, options, reduction):
    labels = labels_for(shape, options.get("ignore_index", -100))
    check_loss("cross_entropy", sample(shape) * 3 + 1000, labels, reduction=reduction, **options)


@pytest.mark.parametrize(
    "shape, dtype, weighted",
    [((9, 9001), "float32", True), ((700, 101), "float16", False), ((7, 5), "float64", True)],
)
def test_cross_entropy_of_many_logits_and_other_precisions(shape, dtype, weighted):
    options = {"weight": positive(shape[1], dtype)} if weighted else {}
    logits, labels = sample(shape, dtype) * 3, labels_for(shape)
    check_loss("cross_entropy", logits, labels, **options)
    check_loss("cross_entropy", logits, labels, **options, label_smoothing=0.1)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_entropy_with_probabilities(weighted, reduction):
    arrays = sample((3, 5, 2)), positive((3, 5, 2)), *[positive(5)] * weighted
    check_functional("cross_entropy", *arrays, reduction=reduction, label_smoothing=0.2 * weighted)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("rows", [0, 3])
def test_mean_of_no_labels_is_nan_with_no_gradient(name, rows):
    check_loss(name, sample((rows, 5)), numpy.full(rows, -100))


@each_reduction
@pytest.mark.parametrize("shape, options", [((5,), {}), ((3, 5, 4), {"weight": positive(5)})])
def test_nll_loss(shape, options, reduction):
    check_loss("nll_loss", -positive(shape), labels_for(shape), reduction=reduction, **options)


DISTANCES = [
    ("mse_loss", {}),
    ("mse_loss", {"weight": positive((3, 7))}),
    ("l1_loss", {"weight": positive((3, 7))}),
    ("huber_loss", {"delta": 0.7, "weight": positive((3, 7))}),
    ("smooth_l1_loss", {"beta": 0.7}),
    ("smooth_l1_loss", {"beta": 0.0}),
    ("binary_cross_entropy_with_logits", {}),
    ("binary_cross_entropy_with_logits", {"weight": positive((3, 1)), "pos_weight": positive(7)}),
    ("kl_div", {"reduction": "batchmean"}),
    ("kl_div", {"reduction": "sum", "log_target": True}),
]


def pair(dtype):
    x, y = sample((3, 7), dtype) * 2, numpy.minimum(positive((3, 7), dtype, 1), 1)
    x[0, :4] = 0, y[0, 1], 100, -100
    return x, y


@pytest.mark.parametrize("name, options", DISTANCES)
def test_distance(name, options):
    check_loss(name, *pair("float32"), **options)
    check_loss(name, *pair("float32"), **options | {"reduction": "none"})


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("name, options", DISTANCES)
def test_distance_in_other_precisions(name, options, dtype):
    check_loss(name, *pair(dtype), **options)


@pytest.mark.parametrize(
    "name, options",
    [
        ("CrossEntropyLoss", {"weight": 7, "ignore_index": 1, "label_smoothing": 0.1}),
        ("NLLLoss", {"weight": 7, "ignore_index": 1, "reduction": "sum"}),
        ("MSELoss", {"reduction": "none"}),
        ("L1Loss", {}),
        ("HuberLoss", {"delta": 0.7}),
        ("SmoothL1Loss", {"beta": 0.7}),
        ("BCEWithLogitsLoss", {"pos_weight": 7}),
        ("KLDivLoss", {"reduction": "sum", "log_target": True}),
    ],
)
def test_module(name, options):
    def build(library):
        ones = numpy.ones if library is nn else torch.ones
        return getattr(library, name)(
            **{k: ones(x) if "weight" in k else x for k, x in options.items()}
        )

    x, y = pair("float32")
    check_layer(*twins(build), x, labels_for(x.shape, 1) if "ignore_index" in options else y)

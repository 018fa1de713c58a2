"""Recurrent layers against PyTorch's."""

import pytest
from support import sample
from twins import check_layer, twins

# PyTorch remarks on which of its own kernels it uses.
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def states(name, leading, dtype, width=5):
    h = sample((*leading, width), dtype, 1)
    return (h, sample((*leading, 5), dtype, 2)) if name.startswith("LSTM") else h


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize(
    "options, shape, leading",
    [
        ({}, (9, 3, 7), None),
        ({"num_layers": 2, "bidirectional": True, "batch_first": True}, (3, 6, 7), (4, 3)),
        ({"bias": False, "batch_first": True}, (4, 7), (1,)),
        ({"bidirectional": True}, (1, 3, 7), (2, 3)),
        ({"num_layers": 2, "dropout": 1.0}, (4, 3, 7), None),
    ],
)
def test_sequences(name, options, shape, leading):
    pair = twins(lambda library: getattr(library, name)(7, 5, **options))
    check_layer(*pair, sample(shape), leading and states(name, leading, "float32"))


@pytest.mark.parametrize("name, dtype", [("LSTM", "float16"), ("GRU", "float64")])
def test_other_precisions(name, dtype):
    pair = twins(lambda library: getattr(library, name)(7, 5), dtype)
    check_layer(*pair, sample((40, 3, 7), dtype), states(name, (1, 3), dtype))


@pytest.mark.parametrize("bias", [True, False])
def test_projection(bias):
    pair = twins(lambda library: library.LSTM(7, 5, 2, bias, bidirectional=True, proj_size=2))
    check_layer(*pair, sample((6, 3, 7)), states("LSTM", (4, 3), "float32", width=2))


def test_dropout_is_off_in_evaluation():
    pair = twins(lambda library: library.GRU(7, 5, 2, dropout=0.5).eval())
    check_layer(*pair, sample((4, 3, 7)))


@pytest.mark.parametrize("name", ["LSTMCell", "GRUCell"])
@pytest.mark.parametrize("leading, bias", [((3,), True), ((), False)])
def test_cells(name, leading, bias):
    pair = twins(lambda library: getattr(library, name)(7, 5, bias))
    check_layer(*pair, sample((*leading, 7)), states(name, leading, "float32") if bias else None)

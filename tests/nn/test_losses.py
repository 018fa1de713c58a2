"""What comparing with PyTorch does not show of the losses."""

import numpy
import pytest
from support import assert_same, check_derivatives, counted, sample

import wgarray as wg
from wgarray import nn
from wgarray.nn.losses import cross_entropy

each_way = pytest.mark.parametrize("transform", [lambda f: f, wg.jit], ids=["eager", "jit"])


def on_device(shape, dtype="float32"):
    """Return logits, and labels of which the host knows nothing."""
    logits, labels = wg.array(sample(shape, dtype)), wg.array(numpy.arange(shape[0]) % shape[1])
    labels = labels ^ 0
    wg.synchronize()
    return logits, labels


@each_way
@pytest.mark.parametrize(
    "shape, dtype, options",
    [
        ((600, 500), "float32", {}),
        ((30, 10_000), "float16", {}),
        ((600, 500), "float16", {"label_smoothing": 0.1, "weight": numpy.ones(500, "f4")}),
    ],
)
def test_cross_entropy_stores_only_its_gradient(transform, shape, dtype, options):
    logits, labels = on_device(shape, dtype)

    def loss(x, y):
        return cross_entropy(x, y, **options)

    with counted() as counts:
        value = transform(loss)(logits, labels)
    assert counts["extra_bytes"] < 0.1 * logits.nbytes
    with counted() as counts:
        again, gradient = transform(wg.value_and_grad(loss))(logits, labels)
    assert counts["extra_bytes"] < 1.3 * gradient.nbytes and again == value


def test_cross_entropy_saves_nothing_large_between_its_passes():
    logits, labels = on_device((600, 500))
    with counted() as counts:
        _, pullback = wg.vjp(lambda x: cross_entropy(x, labels), logits)
    assert counts["extra_bytes"] < 0.1 * logits.nbytes and pullback(numpy.float32(1))[0].any()


@each_way
def test_cross_entropy_with_its_gradient_takes_few_dispatches(transform):
    (logits, labels), bias = on_device((256, 10)), wg.ones(10, "f4")
    step = transform(wg.value_and_grad(lambda x, y: cross_entropy(x + bias, y)))
    with counted() as counts:
        value, gradient = step(logits, labels)
    assert counts["dispatches"] <= 5 and value > 0 and gradient.any()


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("bad, dtype", [(3, "u1"), (-1, "i1"), (2**32, "i8")])
def test_a_bad_label_raises_even_if_only_the_gradient_is_read(name, bad, dtype):
    function, logits = getattr(nn.losses, name), wg.zeros((2, 3), "f4")
    with pytest.raises(IndexError, match=f"3 classes: {bad}"):
        function(logits, numpy.array([0, bad], dtype))
    gradient = wg.jit(wg.grad(function))(logits, wg.array([0, bad], dtype))
    with pytest.raises(IndexError, match=r"3 classes.*test_losses\.py"):
        gradient.tolist()


def test_an_ignored_row_may_hold_anything():
    logits = numpy.array([[0, 0], [numpy.nan, numpy.inf]], "f4")
    value, gradient = wg.value_and_grad(cross_entropy)(logits, [0, -100])
    assert_same(value, numpy.log(numpy.float32(2)), rtol=1e-6)
    assert gradient.tolist() == [[-0.5, 0.5], [0, 0]]


def test_derivatives_by_class_weights_and_of_the_gradient():
    logits, labels = sample((4, 3), "f8"), numpy.array([0, 2, -100, 2])

    def loss(x, weight):
        return cross_entropy(x, labels, weight, label_smoothing=0.1)

    weight = numpy.array([1, 2, 0.5])
    check_derivatives(lambda np, w: np.asarray(loss(logits, w))[None], weight, sample(3, "f8"))
    gradient = wg.grad(lambda x: loss(x, weight))
    check_derivatives(lambda np, x: np.asarray(gradient(x)), logits, sample((4, 3), "f8", 1))


def test_a_class_of_no_probability_adds_nothing():
    logs, target = numpy.array([0, -numpy.inf], "f4"), numpy.array([1, 0], "f4")
    for function in (cross_entropy, nn.losses.kl_div):
        value, gradient = wg.value_and_grad(function)(logs, target)
        assert value == 0 and gradient[1] == 0


def test_a_target_takes_the_dtype_of_the_input():
    x = wg.full(70_000, 200, "f2")
    assert_same(nn.losses.mse_loss(x, numpy.zeros(70_000)), numpy.float16(40_000))


def test_broadcasting_a_target_warns():
    with pytest.warns(UserWarning, match=r"\(3, 1\).*\(3,\)"):
        assert nn.losses.l1_loss(wg.ones((3, 1), "f4"), wg.zeros(3, "f4"), reduction="sum") == 9


@pytest.mark.parametrize(
    "error, source",
    [
        (ValueError, "cross_entropy(x, [0, 1], reduction='average')"),
        (ValueError, "cross_entropy(x, [0, 1], label_smoothing=2)"),
        (ValueError, "cross_entropy(x, [0, 1, 2])"),
        (ValueError, "cross_entropy(x, [0, 1], [1, 1])"),
        (ValueError, "cross_entropy(x, x, ignore_index=0)"),
        (ValueError, "cross_entropy(x[:, :0], [0, 0])"),
        (TypeError, "cross_entropy(x, [0.0, 1.0])"),
        (TypeError, "cross_entropy(x.astype(int), [0, 1])"),
        (TypeError, "cross_entropy(x, [0, 1], None, True)"),
        (ValueError, "nll_loss(x, x)"),
        (ValueError, "mse_loss(x, x, reduction='batchmean')"),
        (ValueError, "mse_loss(x, x, weight=[1, 1])"),
        (TypeError, "mse_loss(x, x * 1j)"),
        (ValueError, "huber_loss(x, x, delta=0)"),
        (ValueError, "smooth_l1_loss(x, x, beta=-1)"),
        (ValueError, "binary_cross_entropy_with_logits(x, x[0])"),
    ],
)
def test_bad_input(error, source):
    with pytest.raises(error):
        eval(source, {**vars(nn.losses), "x": wg.ones((2, 3), "f4")})

"""Small models, losses and optimizers against formulas in NumPy."""

import collections
import copy

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray import nn

Pair = collections.namedtuple("Pair", "left right")


def network():
    nn.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 5, bias=False))


def loss(model, x, y):
    return nn.losses.cross_entropy(model(x), y)


def test_parameters_have_pytorch_s_names_shapes_and_scale():
    model = network()
    found = {name: (x.shape, x.dtype) for name, x in model.named_parameters()}
    assert found == {"0.weight": ((9, 6), "f4"), "0.bias": ((9,), "f4"), "2.weight": ((5, 9), "f4")}
    assert 0.3 < abs(model[0].weight).max() <= 6**-0.5
    assert (network()[0].weight == model[0].weight).all()
    assert len(model) == 3 and len(model[1:]) == 2
    assert "(0): Linear(in_features=6, out_features=9, bias=True)" in repr(model)
    assert not any(m.training for m in model.eval().modules())


def test_gradient_is_a_module_and_matches_backpropagation():
    model, x, y = network(), sample((7, 6)), numpy.arange(7) % 5
    value, grads = wg.value_and_grad(loss)(model, x, y)
    w1, b1, w2 = map(numpy.asarray, model.parameters())
    hidden = numpy.maximum(x @ w1.T + b1, 0)
    p = numpy.exp(hidden @ w2.T)
    p /= p.sum(1, keepdims=True)
    assert_same(value, -numpy.log(p[range(7), y]).mean(), rtol=1e-6)
    p[range(7), y] -= 1
    back = (p / 7) @ w2 * (hidden > 0)
    assert type(grads) is nn.Sequential
    assert_same(
        list(grads.parameters()), [back.T @ x, back.sum(0), p.T @ hidden / 7], scaled_atol=1e-5
    )


def test_tied_and_nested_parameters():
    class Tied(nn.Module):
        def __init__(self):
            self.w = wg.full(2, 3, "f4")
            self.more = {"same": Pair(self.w, None), "steps": wg.zeros(1, "i4")}

        def forward(self):
            return (self.w * self.more["same"][0]).sum()

    model = Tied()
    assert [name for name, _ in model.named_parameters()] == ["w"]
    grads = wg.grad(lambda m: m())(model)
    assert grads.w.tolist() == [6, 6] and grads.more["same"][0] is grads.w
    twin = copy.deepcopy(model)
    assert twin.w is twin.more["same"][0] is not model.w


def test_cross_entropy_options():
    logits, labels = sample((4, 3, 2)) * 50, numpy.array([[0, 1], [2, -100], [1, 1], [0, 2]])
    weight = numpy.array([1, 2, 0.5], "f4")
    moved = numpy.moveaxis(logits, 1, -1).astype("f8")
    surprise = (numpy.logaddexp.reduce(moved, -1, keepdims=True) - moved) * weight
    counted = labels >= 0
    own = numpy.take_along_axis(surprise, (labels * counted)[..., None], -1)[..., 0]
    each = ((0.9 * own + 0.1 * surprise.mean(-1)) * counted).astype("f4")
    wanted = {"none": each, "sum": each.sum(), "mean": each.sum() / weight[labels[counted]].sum()}
    for reduction, want in wanted.items():
        got = nn.losses.cross_entropy(
            logits, labels, weight, reduction=reduction, label_smoothing=0.1
        )
        assert_same(got, want, rtol=1e-6)


def test_infinitely_unlikely_classes_do_no_harm():
    logits = numpy.array([[0, -numpy.inf, 0]], "f4")
    value, gradient = wg.value_and_grad(nn.losses.cross_entropy)(logits, [0])
    assert_same(
        (value, gradient),
        (numpy.log(numpy.float32(2)), numpy.array([[-0.5, 0, 0.5]], "f4")),
        rtol=1e-6,
    )


@pytest.mark.parametrize("bad", [3, -1])
def test_label_out_of_range_raises(bad):
    logits = wg.zeros((2, 3), "f4")
    with pytest.raises(IndexError, match="label"):
        nn.losses.cross_entropy(logits, [0, bad])
    value = nn.losses.cross_entropy(logits, wg.array([0, bad], "i4") + 0)
    with pytest.raises(IndexError, match=r"label.*test_nn\.py"):
        float(value)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("loss", [nn.functional.cross_entropy, nn.functional.nll_loss])
@pytest.mark.parametrize("unseen", [lambda x: x + 0, abs], ids=["bounded", "unbounded"])
def test_a_bad_label_spoils_the_loss_and_its_gradient(unseen, loss, reduction):
    def total(logits, labels):
        return loss(logits, unseen(labels), reduction=reduction).sum()

    for function in total, wg.grad(total):
        for run in function, wg.jit(function):
            with pytest.raises(IndexError, match="label"):
                run(wg.zeros((2, 3), "f4"), wg.array([0, 3], "i4")).tolist()
            assert numpy.isfinite(
                run(wg.zeros((2, 3), "f4"), wg.array([0, 2], "i4")).tolist()
            ).all()


def test_adamw_follows_its_formula():
    want, mean, square = sample(50).astype("f8"), 0, 0
    params = {"w": wg.array(want, "f4")}
    optimizer = nn.optim.AdamW(params, lr=0.01, weight_decay=0.1)
    for step in range(1, 6):
        g = sample(50, seed=step)
        optimizer.step({"w": g})
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
        change = mean / (1 - 0.9**step) / (numpy.sqrt(square / (1 - 0.999**step)) + 1e-8)
        want = want * (1 - 0.001) - 0.01 * change
    assert_same(params["w"], want.astype("f4"), rtol=1e-6)


def test_adamw_is_one_kernel_a_parameter_and_in_place():
    params = [wg.ones(shape, "f4") for shape in ((100, 100), (200, 30), (5000,))]
    grads = [x * 2 for x in params]
    optimizer = nn.optim.AdamW(params)
    with counted() as counts:
        optimizer.step(grads)
    # One more counts the step, and one finds its bias corrections.
    assert counts["dispatches"] <= len(params) + 2 and counts["extra_bytes"] < 2000


def test_array_in_two_places_takes_one_step():
    w = wg.ones(1, "f4")
    optimizer = nn.optim.AdamW([w, w], lr=0.125, weight_decay=0)
    optimizer.step(wg.grad(lambda p: (3 * p[0] - p[1]).sum())([w, w]))
    assert_same(w, numpy.array([0.875], "f4"), rtol=1e-6)


def test_float16_loss_does_not_overflow():
    value = nn.losses.cross_entropy(wg.zeros((70_000, 2), "f2"), wg.zeros(70_000, "i4"))
    assert_same(value, numpy.log(numpy.float16(2)))


def test_mismatched_gradients_change_nothing():
    params = [wg.ones(2, "f4"), wg.ones(3, "f4")]
    with pytest.raises(ValueError, match="shape"):
        nn.optim.AdamW(params).step([wg.ones(2), wg.ones(4)])
    assert params[0].tolist() == [1, 1]
    with pytest.raises(TypeError, match="wgarray arrays"):
        nn.optim.AdamW([numpy.ones(2)])


def test_training_learns_without_reading_back():
    model, x = network(), wg.array(sample((64, 6)))
    y = x[:, :5].argmax(axis=1)
    optimizer = nn.optim.AdamW(model.parameters(), lr=0.05)
    with counted() as counts:
        for _ in range(60):
            optimizer.step(wg.grad(loss)(model, x, y))
    assert counts["downloads"] == 0
    assert (model(x).argmax(axis=1) == y).mean() > 0.95

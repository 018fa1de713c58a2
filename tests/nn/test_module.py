"""Modules: their parameters, their state and their use under the transforms."""

import copy
import functools
import pickle

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg
from wgarray import nn


class Counting(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.extras = [wg.ones(3, "f4")]
        self.register_buffer("calls", wg.zeros((), "i4"))
        self.register_buffer("shift", wg.ones(3, "f4"), persistent=False)

    def forward(self, x):
        self.calls += self.training
        return (self.second(self.first(x)) * self.extras[0] + self.shift).sum()


def on_host(model):
    return [numpy.array(x) for x in model.state_dict().values()]


def test_names():
    model = Counting()
    parameters = ["first.weight", "first.bias", "second.bias", "extras.0"]
    assert [name for name, _ in model.named_parameters()] == parameters
    assert [name for name, _ in model.named_buffers()] == ["calls", "shift"]
    assert set(model.state_dict()) == {*parameters, "second.weight", "calls"}
    assert list(model.children()) == [model.get_submodule("first"), model.second]
    assert len(wg.tree.leaves(model)) == 4 and len(list(model.parameters(recurse=False))) == 1


def test_buffers_advance_under_grad_and_jit_until_eval():
    model, x = Counting(), sample((2, 3))
    step = wg.jit(lambda x: wg.grad(lambda m: m(x))(model))
    wg.grad(lambda m: m(x))(model), step(x), step(x)
    model.eval()
    step(x)
    assert model.calls == 3


def test_loading_writes_in_place_and_needs_one_name_of_a_tie():
    model, other, x = Counting().eval(), Counting().eval(), sample((2, 3))
    compiled = wg.jit(lambda x: model(x))
    compiled(x)
    state = {name: x for name, x in other.state_dict().items() if name != "first.weight"}
    assert model.load_state_dict(state) == ([], [])
    assert compiled(x) == other(x) and model.first.weight is model.second.weight
    assert model.load_state_dict({"z": 1}, strict=False).unexpected_keys == ["z"]


def test_mismatch_lists_every_fault_and_changes_nothing():
    model, state = Counting(), Counting().state_dict()
    before = on_host(model)
    del state["first.bias"]
    state |= {"more": 0, "second.bias": numpy.ones(4), "extras.0": numpy.ones(()), "calls": 0.5}
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    for words in ("missing keys: 'first.bias'", "'more'", "(4,), but needs (3,)", "'extras.0' has"):
        assert words in str(caught.value)
    assert "'calls' has dtype float64" in str(caught.value)
    assert_same(list(model.state_dict().values()), before)


def test_frozen_parameters_get_zeros_and_cost_no_work():
    model, x = Counting(), wg.array(sample((20, 3)))
    gradient = wg.jit(lambda: wg.grad(lambda m: m(x))(model))
    dispatches, moved = [], []
    for change in (model.unfreeze, lambda: model.freeze("second"), model.requires_grad_):
        change()
        with counted() as counts:
            grads = gradient()
        dispatches.append(counts["dispatches"])
        moved.append([bool(g.any()) for g in grads.parameters()])
    assert moved == [[True] * 4, [False, True, False, True], [True] * 4]
    assert dispatches[1] < dispatches[0]
    with pytest.raises(KeyError, match="third"):
        model.freeze("third")


def test_casting_keeps_ties_and_integers_and_reaches_jit():
    model, x = Counting(), sample((2, 3), "f2")
    compiled = wg.jit(lambda x: model(x))
    assert compiled(x).dtype == "f4" and model.half() is model and compiled(x).dtype == "f2"
    assert model.first.weight is model.second.weight
    assert (model.shift.dtype, model.calls.dtype) == ("f2", "i4")
    assert model.to(model.shift.device, wg.float32).extras[0].dtype == "f4"
    with pytest.raises(TypeError, match="floating-point"):
        model.to("int8")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_have_buffers_of_their_own(duplicate):
    model = Counting().freeze("first.bias")
    twin = duplicate(model)
    assert not wg.grad(lambda m: m(sample((2, 3))))(twin).first.bias.any()
    assert (twin.calls, model.calls) == (1, 0) and twin.first.weight is twin.second.weight


def test_list_that_contains_itself():
    model = nn.Linear(2, 2)
    model.loop = []
    model.loop.append(model.loop)
    assert wg.jit(lambda x: model(x))(sample(2)).shape == (2,) and len(model.state_dict()) == 2
    with pytest.raises(ValueError, match="contains itself"):
        wg.tree.leaves(model)


@pytest.mark.parametrize(
    "keep",
    [
        lambda m: m.inner,
        lambda m: functools.partial(type(m).inner, m),
        lambda m: wg.jit(m.inner),
    ],
)
def test_function_kept_by_a_module_follows_its_copies(keep):
    class Keeping(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(2, 1)
            self.call = keep(self)

        def inner(self, x):
            return self.layer(x)

    model, x = Keeping(), wg.array([3, 4], "f4")
    assert model.call(x) == model.layer(x)
    assert wg.grad(lambda m: m.call(x).sum())(model).layer.weight.tolist() == [[3, 4]]
    twin = wg.tree.map(wg.ones_like, model)
    assert twin.call(x) == 8 and wg.tree.flatten(twin)[1] == wg.tree.flatten(model)[1]


def test_jit_sees_changes_through_any_method_and_after_a_cast():
    class Scaling(nn.Linear):
        def scaled(self, x):
            return self.factor * x

    model, x = Scaling(2, 2), wg.ones(2, "f4")
    scaled, product = wg.jit(model.scaled), wg.jit(lambda x: x @ model.weight)
    for model.factor in (2, 3):
        assert scaled(x)[0] == model.factor
    product(x)
    model.half().weight[...] = 1
    assert product(x).tolist() == [2, 2]


def test_flags_end_with_their_attribute():
    model = Counting().freeze("first")
    model.first.bias = nn.Parameter([1.0, 2, 3]).astype("f4")
    del model.shift
    model.shift = wg.ones((), "f4") * 2
    grads = wg.grad(lambda m: m(sample((2, 3))))(model)
    assert grads.first.bias.any() and grads.shift == 6 and not grads.first.weight.any()
    nn.optim.SGD(model, lr=0.5).step(grads)
    assert model.shift == -1


@pytest.mark.parametrize(
    "hold",
    [lambda x: x, lambda x: wg.reshape(x, (2, 2)), lambda x: wg.split(x, 2), lambda x: {"a": (x,)}],
)
def test_a_module_with_a_numpy_array_of_floats_runs_but_is_not_differentiated(hold):
    model, x = nn.Linear(2, 2), wg.ones((1, 2), "f4")
    model.table = hold(sample(4))
    model.load_state_dict(nn.Linear(2, 2).state_dict())
    assert model.eval()(x).shape == (1, 2)
    with pytest.raises(TypeError, match=r"Linear\.table .*test_module\.py.*nn\.Parameter"):
        wg.grad(lambda m: m(x).sum())(model)
    model.table = hold(numpy.arange(4))
    assert list(model.state_dict()) == ["weight", "bias"]


def test_a_numpy_array_that_has_a_role_is_uploaded():
    model = nn.Linear(2, 2)
    model.bias = sample(2)
    model.register_parameter("gain", sample(2))
    model.register_buffer("mean", sample(2))
    assert [type(x) for x in model.state_dict().values()] == [wg.ndarray] * 4


def test_a_numpy_array_that_is_appended_later_is_not_overlooked():
    model = Counting()
    model.extras[0] = numpy.ones(3, "f4")
    with pytest.raises(TypeError, match="NumPy array"):
        wg.grad(lambda m: m(sample((2, 3))))(model)


def test_gradients_on_the_host_are_still_trees():
    ones = wg.tree.map(lambda x: numpy.ones(x.shape), nn.Linear(2, 1))
    assert wg.tree.map(numpy.add, ones, ones).weight.tolist() == [[2, 2]]


def test_slots_are_refused_since_their_values_would_be_lost():
    with pytest.raises(TypeError, match="Slim has __slots__"):

        class Slim(nn.Module):
            __slots__ = ("weight",)

"""Parts of a module that are wrapped, or hidden."""

import collections
import copy
import functools
import logging
import pickle
import types

import pytest
from small import Holder, gradient, numbers, one, scaling, total

import wgarray as wg
from wgarray import nn

WRAPPERS = {
    "checkpoint": wg.checkpoint,
    "jit": wg.jit,
    "vmap": wg.vmap,
    "partial": functools.partial,
    "method": lambda m: m.forward,
    "checkpoint of a method": lambda m: wg.checkpoint(m.__call__),
    "jit with options": lambda m: wg.jit(static_argnums=())(m),
    "keyword": lambda m: wg.vmap(fun=m, in_axes=0),
    "nested": lambda m: functools.partial(wg.jit(wg.vmap(functools.partial(wg.checkpoint(m))))),
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def apply_to(module, x, gain=1):
    return module(x) * gain


@each_wrapper
@pytest.mark.parametrize("mode", [lambda f: f, wg.jit], ids=["eager", "jit"])
def test_a_wrapped_part_trains(wrap, mode):
    for choose in (lambda m: m, Holder.parameters):
        block = scaling()
        model = Holder(wrap(block))
        optimizer = nn.optim.SGD(choose(model), lr=0.25)
        mode(lambda: optimizer.step(gradient(model)))()  # noqa: B023
        assert (block.weight.item(), model.head.weight.item()) == (1.25, 2.5)
        assert total(model) == 1.25 * 2.5


@each_wrapper
def test_a_wrapped_part_saves_loads_and_moves(wrap, tmp_path):
    model, plain = Holder(wrap(scaling())), Holder(scaling(7))
    assert total(model) == 6 and list(model.state_dict()) == list(plain.state_dict())
    nn.save(plain, tmp_path / "model.safetensors")
    model.load_state_dict(nn.load(tmp_path / "model.safetensors"))
    assert total(model) == 21 and "(part): Linear" in repr(model)
    assert model.half().part(one().astype("f2")).dtype == "f2"
    assert numbers(gradient(model.float().freeze("part"))) == [0, 7]


@each_wrapper
def test_a_wrapped_part_follows_eval(wrap):
    model = Holder(wrap(nn.Sequential(scaling(), nn.Dropout(1.0))))
    assert [total(model.train(mode)).item() for mode in (True, False, True)] == [0, 6, 0]


@each_wrapper
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: wg.tree.map(wg.copy, x)],
)
def test_a_copy_has_its_own_wrapped_part(wrap, duplicate):
    model = Holder(wrap(scaling()))
    assert total(model) == 6
    twin = duplicate(model)
    twin.state_dict()["part.weight"][...] = 5
    assert (total(model), total(twin), numbers(gradient(twin))) == (6, 15, [3, 5])


@each_wrapper
def test_containers_take_wrapped_parts(wrap):
    model = nn.Sequential(wrap(scaling()), scaling(3))
    assert (list(model.state_dict()), numbers(gradient(model))) == (
        ["0.weight", "1.weight"],
        [3, 2],
    )
    assert list(nn.ModuleDict({"a": wrap(scaling())}).state_dict()) == ["a.weight"]


def test_a_transformed_module_has_the_attributes_of_the_module():
    block = nn.Sequential(scaling())
    wrapped = wg.checkpoint(block)
    wrapped.label = "first"
    assert (block.label, gradient(Holder(wrapped)).part[0].weight.item()) == ("first", 3)


def test_a_module_among_the_arguments_of_a_partial():
    gain = wg.full((), 5, "f4")
    for part, name in (
        (functools.partial(apply_to, scaling(), gain=gain), "part.0.weight"),
        (functools.partial(lambda x, m: apply_to(m, x, 5), m=scaling()), "part.m.weight"),
    ):
        model = Holder(part)
        assert list(model.state_dict()) == [name, "head.weight"]
        assert numbers(gradient(model)) == [15, 10]


def test_wrapping_what_the_module_has_already_adds_no_names():
    model = Holder(scaling())
    model.quick, model.slope = wg.jit(model.part), wg.grad(model.loss)
    model.part.notify = model.loss
    assert list(model.state_dict()) == ["part.weight", "head.weight"]
    assert not model.eval().part.training and "Holder" in repr(model)
    twin = pickle.loads(pickle.dumps(model))
    assert numbers(wg.grad(lambda m: m.quick(one()).sum() + m.part.notify())(twin)) == [4, 2]


def test_a_part_may_be_the_derivative_of_a_method():
    class Potential(nn.Module):
        def __init__(self):
            self.layer, self.force = scaling(), wg.grad(self.energy)

        def energy(self, x):
            return self.layer(x).sum() ** 2

    assert numbers(wg.grad(lambda m: m.force(one()).sum())(Potential())) == [8]


HIDERS = {
    "closure": lambda m: lambda x: m(x),
    "default": lambda m: lambda x, m=m: m(x),
    "global": lambda m: eval("lambda x: m(x)", {"m": m}),
    "transformed closure": lambda m: wg.checkpoint(wg.jit(lambda x: m(x))),
    "set": lambda m: {m},
    "frozenset": lambda m: frozenset([m]),
    "deque": lambda m: collections.deque([m]),
    "object": lambda m: types.SimpleNamespace(inner=types.SimpleNamespace(layers=[m])),
    "list in a partial": lambda m: functools.partial(apply_to, [m]),
    "in a list": lambda m: [lambda x: m(x)],
}


@pytest.mark.parametrize("hide", HIDERS.values(), ids=HIDERS)
def test_a_hidden_module_is_refused_unless_it_is_frozen(hide):
    model, block = Holder(scaling()), scaling()
    model.part.extra = hide(block)
    for use in (gradient, Holder.state_dict, Holder.eval):
        with pytest.raises(TypeError, match=r"Linear\.extra hides a Linear.*test_parts\.py"):
            use(model)
    block.freeze()
    assert numbers(gradient(model.eval())) == [3, 2]


def test_a_hidden_parameter_or_dropout_is_refused():
    gain, dropout = nn.Parameter([2.0]), nn.Dropout()
    for part in (lambda x: x * gain, functools.partial(wg.multiply, gain)):
        with pytest.raises(TypeError, match="hides a parameter"):
            gradient(Holder(part))
    with pytest.raises(TypeError, match="hides a Dropout"):
        Holder(lambda x: dropout(x)).eval()


def test_other_objects_are_left_alone():
    constant = wg.full((), 2, "f4")
    model = Holder(lambda x: x * constant)
    model.log, model.rng = logging.getLogger("parts"), wg.random.device_rng(0)
    model.optimizer = nn.optim.SGD(model, lr=0.5)
    model.head.context = types.SimpleNamespace(owner=model, cache=one())
    model.optimizer.step(gradient(model.eval()))
    assert numbers(model.state_dict()) == [2]
    assert numbers(wg.grad(lambda m: gradient(m).head.weight.sum())(model)) == [0]


def test_a_closure_over_the_module_itself_never_stands_in_for_a_copy():
    model = Holder(None)
    model.part = lambda x: model.head(x)
    assert total(model) == 9
    with pytest.raises(TypeError, match=r"Holder\.head\.weight is read from the module itself"):
        gradient(model)
    with pytest.raises(TypeError, match=r"Holder\.part is a function that closes over"):
        total(wg.tree.map(wg.ones_like, model))
    with pytest.raises(TypeError, match="hides a Holder"):
        gradient(copy.deepcopy(model))


@pytest.mark.parametrize("make", [lambda: nn.Linear(1, 1), lambda: nn.Parameter([1.0])])
def test_a_part_that_the_class_holds_is_not_overlooked(make):
    class Net(nn.Module):
        shared, activation = make(), nn.ReLU()

    with pytest.raises(TypeError, match=r"class attribute Net\.shared hides"):
        Net().state_dict()
    net = Net()
    net.own = net.shared
    assert net.state_dict()

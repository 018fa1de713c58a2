"""What `forward` writes to its module, when a transform has given it a copy."""

import dataclasses

import pytest
from small import Holder, gradient, numbers, one, scaling, total

import wgarray as wg
from wgarray import nn

LASTING = {
    "grad": gradient,
    "jvp": lambda m: wg.jvp(total, (m,), (m,)),
    "hessian": wg.hessian(total),
    "checkpoint": wg.grad(wg.checkpoint(total)),
    "vmap": lambda m: wg.vmap(lambda m, x: m(x), (None, 0))(m, one()),
    "vmap of grad": lambda m: wg.vmap(lambda m, _: gradient(m), (None, 0))(m, one()),
}
custom_total = wg.custom_vjp(total)
custom_total.defvjp(lambda m: (total(m), m), lambda m, _: (m,))
each_transform = pytest.mark.parametrize("transform", LASTING.values(), ids=LASTING)


@dataclasses.dataclass
class Progress:
    steps: int = 0


class Acting(nn.Module):
    def __init__(self, act):
        self.layer, self.fixed, self.act = scaling(), scaling().freeze(), act
        self.calls, self.sizes, self.seen, self.progress = 0, [], {"old": 1}, Progress()

    def forward(self, x):
        self.act(self)
        return self.layer(x)


def keep_records(m):
    m.calls += 1
    m.sizes.append(m.calls)
    m.seen[m.calls] = m.seen.pop("old", None)
    m.progress.steps += 1
    m.new = "made"
    m.layer.eval()


@each_transform
def test_plain_attributes_last(transform):
    part = Acting(keep_records)
    model, sizes, progress = Holder(part), part.sizes, part.progress
    transform(model), transform(model)
    assert (part.calls, sizes, part.seen, progress.steps) == (2, [1, 2], {1: 1, 2: None}, 2)
    assert (part.new, part.layer.training) == ("made", False)


def test_a_layer_that_initialises_itself_does_so_once():
    class Centring(nn.Module):
        def __init__(self):
            self.gain, self.is_ready = one(), False
            self.register_buffer("centre", one())

        def forward(self, x):
            if not self.is_ready:
                self.centre[...], self.is_ready = x, True
            return (x - self.centre) * self.gain

    layer = Centring()
    slopes = [wg.grad(lambda m, x: m(one() * x).sum())(layer, x).gain.item() for x in (2, 7)]
    assert (slopes, layer.centre.item()) == ([0, 5], 2)


@pytest.mark.parametrize(
    "transform",
    [
        wg.jit(total),
        wg.jit(gradient),
        lambda m: wg.scan(lambda m, _: (m, total(m)), m, length=2),
        lambda m: wg.scan(lambda x, m: (m(x), None), one(), wg.tree.map(lambda x: x[None], m)),
        lambda m: wg.while_loop(lambda m: m.layer.weight.sum() < 0, lambda m: (total(m), m)[1], m),
        custom_total,
        wg.grad(custom_total),
        lambda m: wg.fori_loop(0, 2, lambda _, m: wg.tree.map(wg.add, m, gradient(m)), m),
    ],
)
def test_what_a_replay_would_not_set_is_refused(transform):
    model = Acting(keep_records)
    with pytest.raises(TypeError, match="calls"):
        transform(model)
    assert (model.calls, model.sizes) == (0, [])
    transform(Acting(lambda m: vars(m).update(sizes=[], calls=0)))  # nothing changes


@pytest.mark.parametrize(
    "transform", [*LASTING.values(), wg.jit(gradient), lambda m: wg.jit(lambda: gradient(m))()]
)
def test_writes_to_a_frozen_parameter_last(transform):
    model = Acting(lambda m: m.fixed.weight.__iadd__(1))
    transform(model), transform(model)
    assert numbers(model) == [2, 4]


def test_a_frozen_parameter_keeps_no_derivative():
    model = Acting(lambda m: m.fixed.weight.__iadd__(m.layer.weight))
    assert numbers(gradient(model)) == [1, 0] and numbers(model) == [2, 4]


@pytest.mark.parametrize("name", ["grad", "jvp", "checkpoint", "vmap of grad"])
def test_a_write_to_a_trained_parameter_is_refused(name):
    model = Acting(lambda m: m.layer.weight.__imul__(2))
    with pytest.raises(TypeError, match=r"Acting\.layer\.weight is written"):
        LASTING[name](model)
    assert numbers(model) == [2, 2]


@each_transform
@pytest.mark.parametrize(
    "act",
    [
        lambda m: setattr(m, "kept", m.layer(one())),
        lambda m: m.sizes.append(m.layer(one())),
        lambda m: m.register_buffer("late", one()),
        lambda m: setattr(m, "layer", scaling()),
    ],
)
def test_keeping_an_array_or_a_module_is_refused(transform, act):
    model = Acting(act)
    with pytest.raises(TypeError, match=r"Acting\.\S+ is set, at .*return it"):
        transform(model)
    assert list(model.state_dict()) == ["layer.weight", "fixed.weight"]


@pytest.mark.parametrize("mode", [lambda f: f, wg.jit], ids=["eager", "jit"])
def test_the_function_itself_may_change_the_mode_and_the_weights_of_its_copy(mode):
    def loss(m):
        m.eval().freeze("head")
        m.part[0].weight *= 2
        return total(m)

    model = Holder(nn.Sequential(scaling(), nn.Dropout(1.0)))
    assert mode(wg.grad(loss))(model).part[0].weight.item() == 6
    assert numbers(model) == [2, 3] and model.part[1].training and not model.head._frozen


def test_a_branch_cannot_pick_between_modules_with_different_buffers():
    def pick(first, second):
        return wg.jit(lambda flag: wg.cond(flag, lambda: first, lambda: second))(wg.asarray(True))

    assert numbers(pick(scaling(2), scaling(3))) == [2]
    with pytest.raises(TypeError, match="running_mean"):
        pick(nn.BatchNorm1d(1), nn.BatchNorm1d(1))


def test_what_a_custom_rule_sets_is_refused():
    forward, backward = wg.custom_jvp(total), wg.custom_vjp(total)
    forward.defjvp(lambda ms, ts: (setattr(ms[0], "calls", 1) or total(*ms), total(*ts)))
    backward.defvjp(lambda m: (total(m), m), lambda m, _: (setattr(m, "calls", 1) or m,))
    for function in (forward, backward):
        with pytest.raises(TypeError, match=r"Linear\.calls is set"):
            wg.grad(function)(scaling())


@pytest.mark.parametrize("is_argument", [False, True])
def test_steps_that_switch_modes_and_frozen_sets_are_replayed(is_argument):
    model, traces = Holder(nn.Dropout(1.0)), []

    def step(mode, m):
        traces.append(0)
        m = (m or model).train(mode).requires_grad_(not mode)
        return gradient(m).head.weight

    jitted = wg.jit(step)
    for mode in [False, True] * 5 + [True]:
        assert jitted(mode, model if is_argument else None).item() == (not mode)
        assert (model.part.training, bool(model.head._frozen)) == (mode, mode)
    assert len(traces) == 5  # one for each mode and each state that it was called in

"""Modules that are stacked with `tree.map`, and then mapped."""

import copy
import pickle

import numpy
import pytest
from small import Holder, gradient, numbers, one, scaling
from support import assert_same, sample

import wgarray as wg
from wgarray import nn


def stack(members):
    return wg.tree.map(lambda *arrays: wg.stack(arrays), *members)


def member(stacked, index):
    return wg.tree.map(lambda x: x[index], stacked)


def shifted(mean, affine=True):
    layer = nn.BatchNorm1d(1, eps=0.25, affine=affine).eval()
    layer.running_mean[...], layer.running_var[...] = mean, 0.75
    return layer


def outputs(stacked):
    return wg.vmap(lambda m: m(one()))(stacked).ravel().tolist()


def networks():
    nn.manual_seed(0)
    return [nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=None)) for _ in range(3)]


def assert_members(stacked, members):
    for index, want in enumerate(members):
        for name, x in member(stacked, index).state_dict().items():
            assert_same(x, numpy.asarray(want.state_dict()[name]), scaled_atol=1e-5)


@pytest.mark.parametrize("affine", [True, False])
def test_each_member_keeps_its_buffers(affine):
    stacked = stack([shifted(mean, affine) for mean in (0, 10, 20)])
    for same in (stacked, copy.deepcopy(stacked), pickle.loads(pickle.dumps(stacked))):
        assert outputs(same) == [1, -9, -19]
    assert stacked.state_dict()["running_mean"].tolist() == [[0], [10], [20]]
    assert member(stacked, 1)(one()).item() == -9
    assert outputs(member(stacked, slice(1, None))) == [-9, -19]
    assert outputs(wg.tree.map(lambda *x: wg.concatenate(x), stacked, stacked)) == [1, -9, -19] * 2
    assert wg.jit(wg.vmap(lambda m: m(one())))(stacked).ravel().tolist() == [1, -9, -19]
    assert wg.scan(lambda x, m: (m(x), None), one(), stacked)[0].item() == -29


def test_ensembles_in_trees_in_modules_and_in_each_other():
    pair, other = stack([shifted(0), shifted(10)]), stack([shifted(2), shifted(3)])
    nested = wg.vmap(wg.vmap(lambda m: m(one())))(stack([pair, other]))
    assert nested.ravel().tolist() == [1, -9, -1, -2]
    trees = stack([{"x": one() * n, "m": Holder(wg.checkpoint(shifted(n * 3)))} for n in (1, 2)])
    assert wg.vmap(lambda t: t["m"](t["x"]))(trees).ravel().tolist() == [-6, -12]
    unmapped = wg.vmap(lambda m, x: wg.vmap(lambda m: m(x))(m), (None, 0))(pair, one()[None])
    assert unmapped.ravel().tolist() == [1, -9]


def test_arrays_of_integers_are_stacked_too():
    class Picking(nn.Module):
        def __init__(self, index):
            self.values, self.index = wg.asarray([5, 6], "f4"), wg.asarray([index])

        def forward(self, x):
            return self.values[self.index]

    assert outputs(stack([Picking(1), Picking(0)])) == [6, 5]


@pytest.mark.parametrize("mode", [lambda f: f, wg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("order", ["vmap of grad", "grad of vmap"])
def test_training_moves_each_member_as_it_would_move_alone(order, mode):
    members, x = networks(), wg.asarray(sample((8, 4)))
    stacked = stack(members)

    def loss(m):
        return ((m(x) - x) ** 2).mean() + m[0].bias.sum()

    both = wg.vmap(wg.grad(loss))
    both = both if order == "vmap of grad" else wg.grad(lambda m: wg.vmap(loss)(m).sum())
    optimizer = nn.optim.SGD(stacked.parameters(), 0.1)
    step = mode(lambda: optimizer.step(nn.optim.clip_grad_value(both(stacked), 100)))
    for _ in range(2):
        step()
        for alone in members:
            nn.optim.SGD(alone, 0.1).step(wg.grad(loss)(alone))
    assert_members(stacked, members)
    updated = wg.tree.map(lambda p, g: p - g, stacked, both(stacked))
    assert updated[1].running_mean is stacked[1].running_mean


def test_a_batch_inside_each_member_is_averaged():
    members, x = networks(), wg.asarray(sample((2, 8, 4)))
    stacked = stack(members)
    wg.vmap(lambda m: wg.vmap(m)(x))(stacked)
    for alone in members:
        wg.vmap(alone)(x)
    assert_members(stacked, members)


def test_members_that_vmap_returns_keep_their_buffers():
    assert outputs(wg.vmap(shifted)(wg.asarray([0, 10], "f4"))) == [1, -9]


def test_members_cannot_train_one_common_buffer():
    repeated = wg.tree.map(lambda x: wg.stack([x, x * 2]), shifted(3))
    assert outputs(repeated) == [-2, -4]
    with pytest.raises(TypeError, match="one common buffer"):
        wg.vmap(lambda m: m(wg.ones((2, 1), "f4")))(repeated.train())


def test_members_with_different_settings_are_refused():
    with pytest.raises(ValueError, match="training"):
        stack([shifted(0), shifted(1).train()])
    with pytest.raises(ValueError, match=r"part\.p"):
        stack([Holder(nn.Dropout(p)) for p in (0.1, 0.2)])


def test_arithmetic_leaves_buffers_alone():
    model = shifted(10)
    sent = pickle.loads(pickle.dumps(gradient(model)))
    assert wg.tree.map(wg.subtract, model, sent).running_mean is model.running_mean


def test_modules_match_by_name():
    first, second = Holder(scaling(2)), Holder(scaling(20))
    second.part = vars(second).pop("part")
    assert numbers(wg.tree.map(wg.add, first, second)) == [22, 6]
    second.tail = vars(second).pop("part")
    with pytest.raises(ValueError, match=r"part\.weight.*tail\.weight"):
        wg.tree.map(wg.add, first, second)


@pytest.mark.parametrize("affine", [True, False])
def test_buffers_follow_members_that_are_reordered(affine):
    stacked, other = (stack([shifted(x, affine) for x in means]) for means in ((0, 10), (2, 3)))
    for function, want in (
        (lambda a, _: a[::-1], [-9, 1]),
        (lambda a, _: a[wg.asarray([1, 1])], [-9, -9]),
        (lambda a, _: wg.roll(a, 1, 0), [-9, 1]),
        (lambda a, b: wg.where(wg.asarray([True, False]), a.T, b.T).T, [1, -2]),
    ):
        assert outputs(wg.tree.map(function, stacked, other)) == want
    for function in (wg.copy, wg.zeros_like, wg.stop_gradient, lambda x: x / 2, wg.tanh):
        assert wg.tree.map(function, stacked).running_mean is stacked.running_mean


def replacing(x, index):
    x = x.copy()
    x[index[0]] = x[index[1]]
    return x


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(
    ("function", "want"),
    [
        (lambda a, _, index: a[index], [-9, 1]),
        (lambda a, _, index: replacing(a, index), [1, 1]),
        (lambda a, _, index: wg.concatenate([a[index[:1]], a[:1]]), [-9, 1]),
        (lambda a, b, index: wg.where(index > 0, a.T, b.T).T, [1, -2]),
    ],
)
def test_buffers_follow_members_that_a_traced_index_moves(affine, function, want):
    stacked, other = (stack([shifted(x, affine) for x in means]) for means in ((0, 10), (2, 3)))

    def moved(index):
        return wg.tree.map(lambda a, b: function(a, b, index), stacked, other)

    assert outputs(wg.jit(moved)(wg.asarray([1, 0]))) == want


def test_traced_arithmetic_leaves_an_ensemble_s_buffers_alone():
    stacked = stack([shifted(0), shifted(10)])

    def scaled(k):
        for function in (lambda x: wg.where(k > 0, x, 0), lambda x: x * (k > 0), lambda x: x * k):
            found = wg.tree.map(function, stacked)
            assert found.running_mean is stacked.running_mean
        return wg.vmap(lambda m: m(one()))(found).sum()

    assert wg.jit(scaled)(2.0) == -16 and wg.grad(scaled)(2.0) == -8


def test_each_module_that_jit_returns_has_the_buffers_made_for_it():
    stacked = stack([shifted(0), shifted(10)])
    pick, clone, make = wg.jit(member), wg.jit(copy.deepcopy), wg.jit(lambda: shifted(5))
    assert [pick(stacked, wg.asarray(n))(one()).item() for n in (1, 0)] == [-9, 1]
    for first, second in ((clone(stacked), clone(stacked)), (make(), make())):
        want = second.running_mean.tolist()
        first.running_mean += 1
        assert second.running_mean.tolist() == want != first.running_mean.tolist()
    assert outputs(clone(stacked)) == outputs(stacked) == [1, -9]

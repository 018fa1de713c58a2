"""What comparing with PyTorch does not show of the optimizers."""

import copy
import functools
import pickle

import numpy
import pytest
from support import assert_same, counted, sample
from training import counting_jit, moved, square_network, squared_error, values

import wgarray as wg
from wgarray import nn
from wgarray._engine.plan_cache import PlanCache
from wgarray.nn.optim import SGD, Adam, AdamW, RMSprop, lr_scheduler

gradient = wg.grad(squared_error)
each_mode = pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jit"])
HEAVIEST = {
    "SGD": lambda p: SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True, maximize=True),
    "Adam": lambda p: Adam(p, weight_decay=0.1, amsgrad=True, maximize=True),
    "AdamW": AdamW,
    "RMSprop": lambda p: RMSprop(p, weight_decay=0.1, momentum=0.9, centered=True),
}


@pytest.mark.thorough
@each_mode
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("make", HEAVIEST.values(), ids=HEAVIEST)
def test_one_kernel_a_parameter_and_no_extra_memory(make, dtype, wrap):
    params = [wg.ones(shape, dtype) for shape in ((600, 500), *[(5001,)] * 4, (3,), ())]
    grads = [wg.full_like(x, 2) for x in params]
    step = wrap(make(params).step)
    for _ in range(2):
        with counted() as counts:
            step(grads)
        # One more counts the step, and one makes the table of factors.
        assert counts["dispatches"] <= len(params) + 2 and counts["extra_bytes"] < 2000
        assert counts["downloads"] == 0
    assert all((x != 1).all() for x in params)


def test_float32_training_never_touches_float64(stream, monkeypatch):
    dtypes, make_plan = set(), PlanCache.make

    def noting(self, program):
        dtypes.update(node.layout.dtype.name for node in program.nodes)
        return make_plan(self, program)

    monkeypatch.setattr(PlanCache, "make", noting)
    x, tenth = wg.ones(3, "f4"), numpy.float64(0.1)
    optimizer, scaler = AdamW([x], tenth, (tenth, tenth), tenth), nn.amp.GradScaler()
    stages = [
        lr_scheduler.LinearLR(optimizer, tenth),
        lr_scheduler.ConstantLR(optimizer, tenth),
        lr_scheduler.CosineAnnealingLR(optimizer, 5, tenth),
        lr_scheduler.MultiStepLR(optimizer, [1], tenth),
        lr_scheduler.StepLR(optimizer, 2, tenth),
    ]
    schedule = lr_scheduler.SequentialLR(optimizer, stages, [1, 2, 3, 4])

    def step():
        scaler.step(optimizer, nn.optim.clip_grad_norm(scaler.unscale([x]), tenth)[0])
        scaler.update()
        schedule.step()

    wg.jit(step)()
    assert dtypes == {"bool", "int32", "float32"}


def test_views_empty_arrays_and_mixed_dtypes():
    base, wide = wg.array(sample((4, 6))), wg.ones((), "f8")
    want = numpy.array(base)
    params = {"columns": base.T[::2], "row": base[1, 1::2], "none": wg.ones(0, "f4"), "wide": wide}
    SGD(params, 0.25, 0.5).step(wg.tree.map(wg.ones_like, params))
    want[:, ::2] -= 0.25
    want[1, 1::2] -= 0.25
    assert_same([base, wide], [want, numpy.array(0.75)])


def test_gradients_may_be_the_parameters_themselves():
    a, b = wg.ones(2, "f4"), wg.full(2, 4, "f4")
    SGD([a, b], 0.5).step([b, a])
    assert (a.tolist(), b.tolist()) == ([-1, -1], [3.5, 3.5])


@each_mode
def test_any_subset_in_any_order_gets_its_own_gradients(wrap):
    model, _twin = square_network(), square_network(1)
    before, grads = values(model), values(gradient(model))
    groups = [{"params": [model[1].bias, model[0].bias], "lr": 0.5}, {"params": model[1].weight}]
    optimizer = SGD(groups, lr=0.25)
    wrap(lambda: optimizer.step(gradient(model)))()
    want = [x - rate * g for x, g, rate in zip(before, grads, (0, 0.5, 0.25, 0.5))]
    assert_same(list(model.parameters()), want, rtol=1e-6)


@pytest.mark.parametrize(
    "choose", [lambda m: m[1], lambda m: m[1:], lambda m: m[1].named_parameters()]
)
def test_only_the_head(choose):
    model = square_network()
    before = values(model)
    SGD(choose(model), 0.1).step(gradient(model))
    assert moved(model, before) == [False, False, True, True]


def test_a_tied_weight_takes_one_step():
    model = square_network()
    model[1].weight = model[0].weight
    before, grads = values(model), gradient(model)
    SGD([model[1], model[0]], 0.5).step(grads)
    assert_same(list(model.parameters()), [x - 0.5 * g for x, g in zip(before, values(grads))])


def test_several_modules_and_loose_arrays():
    model, layer, scale = square_network(), nn.Linear(4, 4), wg.ones((), "f4")
    everything = layer, scale, model
    before = values(everything)
    grads = wg.tree.map(lambda x: x * 2, everything)
    with pytest.raises(ValueError, match="none was found for 1 of them, such as parameter 4"):
        SGD([*model.parameters(), scale, *layer.parameters()], 0.25).step(grads)
    SGD([{"params": x} for x in (layer.parameters(), scale, model)], 0.25).step(grads)
    assert_same(wg.tree.leaves(everything), [numpy.asarray(x / 2) for x in before])


def test_groups_of_plain_arrays_are_found_by_name():
    a, b = wg.ones(1, "f4"), wg.ones(1, "f4")
    SGD([{"params": {"b": b}, "lr": 1}, {"params": {"a": a}}], 0.5).step({"a": a, "b": b * 3})
    assert (a.item(), b.item()) == (0.5, -2)


def test_doubtful_gradients_raise_and_change_nothing():
    first, second = square_network(), square_network(1)
    before, grads = values((first, second)), gradient(first)
    both = [*first.parameters(), *second.parameters()]
    misshapen = wg.tree.unflatten(wg.tree.flatten(grads)[1], [*values(grads)[:3], wg.ones(5)])
    for params, given, message in (
        (both, (grads, grads), "cannot tell"),
        (first.parameters(), (grads, grads), "cannot tell"),
        (first, grads[0], "none was found for 2 of them, such as Sequential.1.weight"),
        (first[1], (grads, grads[1]), "cannot tell"),
        (first, grads[:1], "do not fit"),
        (first, misshapen, r"grads.1.bias has shape \(5,\)"),
        (first, values(grads), "do not fit"),
        ([x.copy() for x in both[:4]], grads, "none was found for 4"),
        ([{"params": both[2:4]}, {"params": both[:2]}], values(grads), "do not fit"),
        ({"w": both[0]}, {"w": both[0], "v": both[0]}, "grads.v has no parameter"),
    ):
        with pytest.raises(ValueError, match=message):
            SGD(params, 0.1).step(given)
    with pytest.raises(TypeError, match="real numbers"):
        SGD(both[:2], 0.1).step([both[0], both[1] * 1j])
    assert not any(moved((first, second), before))
    SGD((first, second), 0.1).step((None, gradient(second)))
    assert moved((first, second), before) == [False] * 4 + [True] * 4


def test_a_none_in_a_module_skips_its_parameter():
    model = square_network()
    before, grads = values(model), gradient(model)
    grads[0].bias = None
    AdamW(model.parameters()).step(grads)
    assert moved(model, before) == [True, False, True, True]


@pytest.mark.parametrize("form", ["eager", "closed over", "argument", "list"])
def test_freezing_at_any_time(form):
    model, reference = square_network().freeze("0"), square_network()
    optimizer, plain = AdamW(model.parameters(), 0.1), AdamW(reference, 0.1)
    assert list(optimizer.state_dict()["state"]) == [2, 3]
    grads, others = gradient(model.unfreeze()), gradient(reference)
    step = {
        "eager": lambda: optimizer.step(wg.tree.map(lambda _, g: g, model, grads)),
        "closed over": wg.jit(lambda: optimizer.step(grads)),
        "argument": functools.partial(wg.jit(lambda _: optimizer.step(grads)), model),
        "list": wg.jit(lambda: optimizer.step(grads.parameters())),
    }[form]
    for frozen in ("0", "0", "1", "1", "0"):
        model.unfreeze().freeze(frozen)
        step()
        partial = copy.copy(others)
        setattr(partial, frozen, None)
        plain.step(partial)
        assert_same(list(model.parameters()), values(reference))
    assert [x["step"] for x in optimizer.state_dict()["state"].values()] == [2, 2, 3, 3]


def test_only_settings_other_than_the_rate_retrace():
    a, b = wg.zeros(1, "f4"), wg.zeros(1, "f4")
    optimizer = SGD([{"params": a}, {"params": b, "lr": 2, "name": "b"}], lr=1)
    step, traces = counting_jit(lambda: optimizer.step([wg.ones(1, "f4")] * 2))
    step()
    optimizer.param_groups[1].update(lr=0.1)
    assert [(x["lr"], x.get("name")) for x in optimizer.param_groups] == [(1, None), (0.1, "b")]
    with pytest.raises(ValueError, match="its own lr"):
        optimizer.lr *= 2
    optimizer.param_groups[1]["lr"] = 4
    step()
    assert (a.item(), b.item(), len(traces)) == (-2, -6, 1)
    optimizer.param_groups[0]["maximize"] = True
    step()
    assert (a.item(), b.item(), len(traces)) == (-1, -10, 2)


def test_compiled_code_may_set_the_rate():
    optimizer = SGD([wg.zeros(1, "f4")], lr=1)
    halve = wg.jit(lambda: setattr(optimizer, "lr", optimizer.lr / 2))
    halve(), halve()
    assert optimizer.lr == 0.25


def test_an_optimizer_made_inside_jit_starts_afresh():
    @wg.jit
    def descend(start):
        x = start.copy()
        optimizer = SGD([x], 0.25, 0.5)
        wg.fori_loop(0, 2, lambda _, __: optimizer.step([wg.ones_like(x)]), None)
        return x

    assert [descend(wg.ones(1, "f4")).item() for _ in range(2)] == [0.375] * 2


@each_mode
def test_the_state_follows_a_cast_or_a_move(wrap):
    model, reference = square_network(), square_network()
    optimizer, plain = SGD(model, 0.1, 0.9), SGD(reference, 0.1, 0.9)
    grads, others = (wg.tree.map(numpy.asarray, gradient(x)) for x in (model, reference))
    step = wrap(lambda: optimizer.step(grads))
    moves = [("float32",), ("float16",), ("float64",), ("float32", wg.devices()[-1])]
    for move in moves:
        model.to(*move)
        step(), step()
        plain.step(others), plain.step(others)
        want = [x.astype(move[0]) for x in values(reference)]
        assert_same(list(model.parameters()), want, scaled_atol=2e-3)


def test_copies_train_on_their_own():
    model = square_network()
    optimizer, grads = AdamW(model.parameters()), gradient(model)
    optimizer.step(grads)
    copies = [copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))]
    optimizer.step(gradient(model))
    for twin, own in copies:
        own.step(gradient(twin))
        assert_same(list(twin.parameters()), values(model))


def test_bad_arguments():
    x = wg.ones(2, "f4")
    for kind, message, make in (
        (ValueError, "lr must be at least 0", lambda: SGD([x], -1)),
        (ValueError, "lr must be", lambda: SGD([{"params": x, "lr": float("nan")}])),
        (ValueError, "betas", lambda: Adam([x], betas=(0.9, 1))),
        (ValueError, "nesterov", lambda: SGD([x], nesterov=True)),
        (ValueError, "no parameters", lambda: SGD([])),
        (ValueError, "more than one group", lambda: SGD([{"params": x}, {"params": [x]}])),
        (ValueError, "read-only", lambda: SGD([wg.broadcast_to(x, (2, 2))])),
        (TypeError, "floating-point", lambda: SGD([x.astype("i4")])),
        (TypeError, '"params"', lambda: SGD([{"params": x}, {"lr": 1}])),
        (TypeError, "fixed", lambda: SGD([x]).param_groups[0].update(params=[])),
        (NotImplementedError, "differentiable", lambda: AdamW([x], differentiable=True)),
        (NotImplementedError, "last_epoch", lambda: lr_scheduler.StepLR(SGD([x]), 1, 0.1, 4)),
        (ValueError, "T_max", lambda: lr_scheduler.CosineAnnealingLR(SGD([x]), 0)),
        (ValueError, "milestones", lambda: lr_scheduler.SequentialLR(SGD([x]), [], [1])),
        (ValueError, "2 functions", lambda: lr_scheduler.LambdaLR(SGD([x]), [abs, abs])),
        (ValueError, "max_norm", lambda: nn.optim.clip_grad_norm([x], -1)),
        (ValueError, "growth_factor", lambda: nn.amp.GradScaler(growth_factor=1)),
    ):
        with pytest.raises(kind, match=message):
            make()


@pytest.mark.parametrize("norm_type, want", [(2, 6e5), (20, 6e4 * 100**0.05)])
def test_clipping_float16_neither_overflows_nor_reads_back(norm_type, want):
    grads = {"w": wg.full(100, 6e4, "f2"), "none": None, "empty": wg.ones(0, "f2")}
    with counted() as counts:
        clipped, norm = wg.jit(lambda g, most: nn.optim.clip_grad_norm(g, most, norm_type))(
            grads, 3.0
        )
    assert counts["downloads"] == 0 and clipped["none"] is None
    assert_same(norm, numpy.float32(want), rtol=1e-6)
    assert_same(clipped["w"], numpy.full(100, 3 * 6e4 / want, "f2"))


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_schedule_neither_retraces_nor_reads_back(is_inside):
    x = wg.zeros((), "f4")
    optimizer = SGD([x], lr=1)
    schedule = lr_scheduler.LambdaLR(optimizer, lambda n: wg.minimum(1, (n + 1) / 4))
    step, traces = counting_jit(lambda: (optimizer.step([1.0]), is_inside and schedule.step()))
    with counted() as counts:
        for _ in range(6):
            step()
            if not is_inside:
                schedule.step()
    assert (counts["downloads"], len(traces), x.item()) == (0, 1, -4.5)


def test_a_lambda_that_branches_works_outside_jit_only():
    schedule = lr_scheduler.LambdaLR(SGD([wg.ones(1, "f4")], 1), lambda n: [1, 0.3][min(n, 1)])
    with pytest.raises(wg.TracingError, match="called outside"):
        wg.jit(schedule.step)()
    schedule.step()
    assert (schedule.last_epoch, schedule.get_last_lr()) == (1, [0.3])


def test_a_long_schedule_does_not_drift_in_float32():
    schedule = lr_scheduler.ExponentialLR(SGD([wg.ones(1, "f4")], 0.1), 0.9999)
    advance = wg.jit(schedule.step)
    for _ in range(1000):
        advance()
    assert schedule.get_last_lr() == pytest.approx([0.1 * 0.9999**1000], 3e-7)

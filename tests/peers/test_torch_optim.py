"""Optimizers and schedules against PyTorch's."""

import math

import numpy
import pytest
import torch
from support import sample
from versus_torch import assert_close, to_torch

import wgarray as wg
from wgarray import nn

SHAPES = (5, 7), (), (33,)
SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"betas": (0.0, 0.9), "decoupled_weight_decay": True, "weight_decay": 0.5}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.8, 0.5), "eps": 0.1, "amsgrad": True, "weight_decay": 0.3}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "centered": True, "momentum": 0.7, "weight_decay": 0.1}),
    ("RMSprop", {"eps": 0.1, "momentum": 0.5, "maximize": True}),
]


def parameters(dtype="float32"):
    hosts = [sample(shape, dtype, seed) for seed, shape in enumerate(SHAPES)]
    return list(map(wg.array, hosts)), list(map(to_torch, hosts))


def gradients(tensors, seed, dtype="float32", missing=()):
    """Return gradients as host arrays, and give them to the tensors too."""
    found = [None if n in missing else sample(x, dtype, 9 * seed + n) for n, x in enumerate(SHAPES)]
    for tensor, x in zip(tensors, found):
        tensor.grad = None if x is None else to_torch(x).detach()
    return found


def assert_all_close(arrays, tensors, dtype="float32"):
    for got, want in zip(arrays, tensors, strict=True):
        assert_close(got, want, dtype)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_defaults(name):
    ours, theirs = (getattr(x.optim, name)(p) for x, p in zip((nn, torch), parameters()))
    assert ours.defaults.items() <= theirs.defaults.items()


@pytest.mark.parametrize(
    "name, options, dtype",
    [(*x, "float32") for x in SETTINGS] + [(*SETTINGS[4], "float64"), (*SETTINGS[7], "float16")],
)
def test_steps_and_state(name, options, dtype):
    arrays, tensors = parameters(dtype)
    ours = getattr(nn.optim, name)(arrays, 0.05, **options)
    theirs = getattr(torch.optim, name)(tensors, 0.05, **options)
    for step in range(6):
        ours.step(gradients(tensors, step, dtype, missing={0: [2], 3: [0]}.get(step, ())))
        theirs.step()
        assert_all_close(arrays, tensors, dtype)
    got, want = ours.state_dict()["state"], theirs.state_dict()["state"]
    assert got.keys() == want.keys()
    for number, state in want.items():
        assert got[number]["step"] == state.pop("step", got[number]["step"])
        for key, tensor in state.items():
            assert_close(got[number][key], tensor)
        if dtype == "float16":
            assert_close(got[number]["master"], tensors[number], "float32")


def test_groups_that_change_and_grow():
    arrays, tensors = parameters()
    ours, theirs = (
        module.SGD([{"params": [p[2]], "lr": 0.3}, {"params": p[0], "dampening": 0.5}], lr=0.01)
        for module, p in ((nn.optim, arrays), (torch.optim, tensors))
    )
    apply = wg.jit(ours.step)
    for step in range(7):
        for optimizer, params in ((ours, arrays), (theirs, tensors)):
            optimizer.param_groups[0]["lr"] *= 0.5
            if step == 2:
                optimizer.param_groups[1]["momentum"] = 0.9
            if step == 4:
                optimizer.add_param_group({"params": params[1], "weight_decay": 0.2})
        first, second, third = gradients(tensors, step)
        apply([{"params": x} for x in ([third], first, second)][: len(ours.param_groups)])
        theirs.step()
        assert_all_close(arrays, tensors)


@pytest.mark.parametrize("max_norm, norm_type", [(1, 2), (99, 2), (2, 1), (1, math.inf), (1, 3.5)])
def test_clip_grad_norm(max_norm, norm_type):
    _, tensors = parameters()
    clipped, norm = nn.optim.clip_grad_norm(gradients(tensors, 0), max_norm, norm_type)
    assert_close(norm, torch.nn.utils.clip_grad_norm_(tensors, max_norm, norm_type), "float32")
    assert_all_close(clipped, [x.grad for x in tensors])


def test_clip_grad_value():
    _, tensors = parameters()
    clipped = nn.optim.clip_grad_value(gradients(tensors, 0), 0.25)
    torch.nn.utils.clip_grad_value_(tensors, 0.25)
    assert_all_close(clipped, [x.grad for x in tensors])


SCHEDULES = {
    "linear": lambda s, o: [s.LinearLR(o)],
    "linear to zero": lambda s, o: [s.LinearLR(o, 1.0, 0.0, 7)],
    "constant": lambda s, o: [s.ConstantLR(o)],
    "exponential": lambda s, o: [s.ExponentialLR(o, 0.9)],
    "step": lambda s, o: [s.StepLR(o, 4)],
    "multi-step": lambda s, o: [s.MultiStepLR(o, [0, 3, 3, 9], 0.5)],
    "cosine": lambda s, o: [s.CosineAnnealingLR(o, 6, 0.003)],
    "lambda": lambda s, o: [s.LambdaLR(o, [lambda n: 1 / (1 + n), lambda n: 0.5])],
    "sequential": lambda s, o: [
        s.SequentialLR(
            o,
            [s.LinearLR(o, 0.1, 1, 3), s.CosineAnnealingLR(o, 8), s.ConstantLR(o, 0.2, 2)],
            [3, 10],
        )
    ],
    "chained": lambda s, o: [s.LinearLR(o, 0.25), s.ExponentialLR(o, 0.9)],
}


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("wrap, tolerance", [(lambda f: f, 1e-13), (wg.jit, 2e-6)], ids=["", "jit"])
@pytest.mark.parametrize("make", SCHEDULES.values(), ids=SCHEDULES)
def test_schedule(make, wrap, tolerance):
    arrays, tensors = parameters()
    optimizers = [
        module.SGD([{"params": p[0]}, {"params": p[1], "lr": 0.02}], lr=0.3)
        for module, p in ((nn.optim, arrays), (torch.optim, tensors))
    ]
    ours, theirs = (make(x.optim.lr_scheduler, o) for x, o in zip((nn, torch), optimizers))
    advance = wrap(lambda: [x.step() for x in ours])
    for epoch in range(16):
        assert ours[-1].last_epoch == epoch
        assert ours[-1].get_last_lr() == pytest.approx(theirs[-1].get_last_lr(), tolerance, 1e-17)
        if epoch == 4:
            for optimizer in optimizers:
                optimizer.param_groups[1]["lr"] *= 0.7
        advance()
        for schedule in theirs:
            schedule.step()


@pytest.mark.parametrize("clips", [False, True])
def test_scaler_grows_backs_off_and_skips(clips):
    arrays, tensors = parameters()
    tensors = [x.detach().float().requires_grad_() for x in tensors]
    ours, theirs = (x.amp.GradScaler("cpu", 1024, 3, 0.25, 2) for x in (nn, torch))
    optimizer, reference = nn.optim.Adam(arrays, 0.1), torch.optim.Adam(tensors, 0.1)

    def loss(params, weights):
        return sum((x * x * w).sum() for x, w in zip(params, weights))

    @wg.jit
    def step(weights):
        grads = wg.grad(lambda p: ours.scale(loss(p, weights)))(arrays)
        ours.step(optimizer, nn.optim.clip_grad_value(ours.unscale(grads), 1) if clips else grads)
        ours.update()

    for number in range(12):
        weights = [sample(shape, seed=number) for shape in SHAPES]
        if number in (0, 5, 6, 8):
            weights[2][4] = numpy.nan if number == 5 else numpy.inf
        step(weights)
        reference.zero_grad()
        theirs.scale(loss(tensors, map(torch.from_numpy, weights))).backward()
        if clips:
            theirs.unscale_(reference)
            torch.nn.utils.clip_grad_value_(tensors, 1)
        theirs.step(reference)
        theirs.update()
        assert ours.get_scale() == theirs.get_scale()
        assert_all_close(arrays, tensors)

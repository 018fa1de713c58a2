"""Random draws under `jit`, loops and `vmap` are new each time, or are refused."""

import functools
import random
import types

import numpy
import pytest
from jit_checks import compiled

import wgarray as wg
from wgarray import nn

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("hook")]


GENERATOR, LEGACY, PYTHONS = (
    numpy.random.default_rng(0),
    numpy.random.RandomState(0),
    random.Random(0),
)


@pytest.mark.parametrize(
    "draw, state",
    [
        (lambda: numpy.random.randn(), lambda: numpy.random.get_state()[2:]),
        (lambda: GENERATOR.normal(), lambda: GENERATOR.bit_generator.state),
        (lambda: LEGACY.randn(), lambda: LEGACY.get_state()[2:]),
        (lambda: random.random(), random.getstate),
        (lambda: PYTHONS.gauss(), PYTHONS.getstate),
    ],
)
def test_a_draw_on_the_host_is_refused(draw, state):
    before, line = state(), draw.__code__.co_firstlineno
    with pytest.raises(wg.TracingError, match=f"just once inside jit.*line {line}; .*device_rng"):
        wg.jit(lambda x: x + draw())(wg.zeros(1))
    assert state() == before


@pytest.mark.parametrize("make", [numpy.random.default_rng, random.Random])
def test_a_generator_that_is_made_inside(make):
    unseeded, _ = compiled(lambda x: x * make().random())
    seeded, traces = compiled(lambda x: x * make(0).random())
    assert unseeded() != unseeded() and seeded() == seeded() and len(traces) == 1


@pytest.mark.parametrize("seed", [wg.random.seed, numpy.random.seed])
def test_a_seed_ends_the_draws_on_the_device(seed):
    wg.random.seed()
    try:
        f, _ = compiled(lambda x: x * wg.random.rand(1))
        assert len({f().item() for _ in range(3)}) == 3
        seed(0)
        with pytest.raises(wg.TracingError, match="device_rng"):
            f()
    finally:
        wg.random.seed()


def test_a_new_generator_or_seed_repeats_the_draws():
    held = [wg.random.device_rng(0)]
    f, _ = compiled(lambda x: held[0].random(1) + nn.functional.dropout(wg.ones(64), 0.5).sum())
    runs = []
    for _ in range(2):
        nn.manual_seed(0)
        held[0] = wg.random.device_rng(1)
        runs.append([f().item() for _ in range(3)])
    assert runs[0] == runs[1] and len(set(runs[0])) == 3


ONCE_FOR_MANY = {
    "scan": lambda f: wg.scan(lambda c, _: (f(c), None), wg.ones(1, "f4"), None, 2),
    "fori_loop": lambda f: wg.fori_loop(0, 2, lambda _, c: f(c), wg.ones(1, "f4")),
    "while_loop": lambda f: wg.while_loop(lambda c: c[0] < 0, f, wg.ones(1, "f4")),
    "vmap": lambda f: wg.vmap(f)(wg.ones(2, "f4")),
}


@pytest.mark.parametrize("transform", ONCE_FOR_MANY.values(), ids=ONCE_FOR_MANY)
def test_a_loop_or_vmap_refuses_a_draw_on_the_host(transform):
    rng, normal = numpy.random.default_rng(0), numpy.random.normal
    options = types.SimpleNamespace(rng=random.Random(0), is_noisy=False)
    draws = [
        lambda: numpy.random.rand(), lambda: random.random(), lambda: rng.random(),
        lambda: options.rng.random(), normal,
    ]  # fmt: skip
    for draw in draws:
        with pytest.raises(wg.TracingError, match="just once inside"):
            transform(functools.partial(lambda draw, x: x + draw(), draw))
    transform(lambda x: x + rng.random() if options.is_noisy else x)

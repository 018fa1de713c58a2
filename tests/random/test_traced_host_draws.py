"""A loop or `vmap` refuses a draw on the host, however its function comes by the generator."""

import functools
import types

import numpy
import pytest
from scipy import stats

import wgarray as wg
from wgarray import nn


class Sampler:
    shared = numpy.random.default_rng(0)

    def __init__(self):
        self._rng = numpy.random.default_rng(0)

    def noise(self):
        return self._rng.random()

    @property
    def fresh(self):
        return self.noise()

    def __call__(self, x):
        return x + self.noise()


class Noisy(nn.Module):
    def __init__(self):
        self.rng = numpy.random.default_rng(0)

    def forward(self, x):
        return x + self.rng.random()


sampler, model = Sampler(), nn.Sequential(nn.Identity(), Noisy())
rngs = {"noise": [numpy.random.default_rng(0)]}
settings = types.ModuleType("settings")
settings.rng = numpy.random.default_rng(0)
DRAWS = {
    "item": lambda x: x + rngs["noise"][0].random(),
    "default": lambda x, rng=rngs["noise"][0]: x + rng.random(),
    "method": lambda x: x + sampler.noise(),
    "property": lambda x: x + sampler.fresh,
    "class": lambda x: x + Sampler.shared.random(),
    "callable": sampler,
    "partial": functools.partial(lambda s, x: x + s.noise(), sampler),
    "python module": lambda x: x + settings.rng.random(),
    "part of a model": model,
    "under grad": wg.grad(lambda x: x * sampler.noise()),
}
TRANSFORMS = {
    "vmap": lambda f: wg.vmap(f)(wg.zeros(3)),
    "fori_loop": lambda f: wg.fori_loop(0, 3, lambda i, x: f(x), wg.zeros(())),
    "scan": lambda f: wg.scan(lambda c, x: (f(c), x), wg.zeros(()), wg.zeros(3)),
    "while_loop": lambda f: wg.while_loop(lambda x: x < 0, f, wg.zeros(())),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_generator_is_found(name, draw):
    with pytest.raises(wg.TracingError, match=f"just once inside {name}"):
        TRANSFORMS[name](draw)


def test_a_generator_that_is_an_argument_is_found():
    with pytest.raises(wg.TracingError, match="just once"):
        wg.vmap(lambda x, s: x + s.noise(), (0, None))(wg.zeros(3), sampler)


def test_a_librarys_draw_from_the_global_generator_is_seen(monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)  # a worker of xdist has two threads
    with pytest.raises(wg.TracingError, match="just once"):
        wg.vmap(lambda x: x + stats.norm.rvs())(wg.zeros(3))


def test_a_generator_that_is_only_held_is_no_obstacle():
    assert wg.vmap(lambda x: x + len(rngs))(wg.zeros(2)).tolist() == [1, 1]

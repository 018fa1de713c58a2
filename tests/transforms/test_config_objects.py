"""Dataclasses and dicts that have attributes beside their children, as configs often do."""

import dataclasses
import functools

import pytest

import wgarray as wg
from wgarray import nn

pytestmark = pytest.mark.native_only


@dataclasses.dataclass
class Derived:
    k: float
    shift = 0

    def __post_init__(self):
        self.twice = [self.k * 2]

    @functools.cached_property
    def thrice(self):
        return self.k * 3


class OwnNamespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class Forwarding(dict):
    __getattr__ = dict.__getitem__


class Tagged(dict):
    def __init__(self, k):
        self.k = k


@pytest.mark.parametrize("kind", [OwnNamespace, Mirrored, Forwarding, Tagged])
def test_the_attributes_of_a_dict_argument_are_not_stale(kind):
    traces = []
    jitted = wg.jit(lambda config: traces.append(0) or wg.ones(()) * config.k)
    assert [jitted(kind(k=k)).item() for k in (1.0, 2.0, 2.0)] == [1, 2, 2]
    assert len(traces) == 1 + (kind is Tagged)
    if kind is not Tagged:
        assert wg.grad(lambda config: config.k**2)(kind(k=3.0)).k == 6


def test_a_dataclass_argument_keeps_its_other_attributes():
    config, traces = Derived(1.0), []
    jitted = wg.jit(lambda c: traces.append(0) or wg.ones(()) * c.twice[0] + c.shift + c.thrice)
    assert jitted(config) == jitted(Derived(1.0)) == 2 + config.thrice == jitted(config)
    assert len(traces) == 1
    config.twice[0] = 4.0
    assert jitted(config) == 7
    config.shift = 10
    assert jitted(config) == 17 and jitted(Derived(2.0)) == 10


def test_the_config_of_a_module_keeps_its_other_attributes():
    class Scaling(nn.Module):
        def __init__(self):
            self.config, self.weight = Derived(2.0), wg.ones(())

    assert wg.grad(lambda m: m.weight * m.config.twice[0])(Scaling()).weight == 4


def test_what_was_computed_from_old_fields_is_left_out():
    config = Derived(1.0)
    config.shift = 10
    found = wg.tree.map(lambda k: k + 1, config)
    assert vars(found) == {"k": 2, "shift": 10}


def test_jit_refuses_to_lose_an_attribute():
    with pytest.raises(TypeError, match=r"attribute of a Derived.*objects\.py.*field"):
        wg.jit(lambda config: setattr(config, "shift", 1))(Derived(1.0))


def test_the_warning_names_the_setting_that_keeps_changing():
    model = nn.Linear(1, 1)
    model.config = Derived(1.0)
    jitted = wg.jit(lambda x: wg.grad(lambda m: m(x).sum())(model))
    with pytest.warns(wg.PerformanceWarning, match="'k' within model"):
        for model.config.k in range(5):
            jitted(wg.ones(1, "f4"))

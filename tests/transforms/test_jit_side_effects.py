"""What a function changes outside itself under `jit` happens as it would, or is refused."""

import collections
import dataclasses
import functools
import gc
import itertools
import logging
import sys
import types

import numpy
import pytest
from jit_checks import compiled

import wgarray as wg
from wgarray import nn

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("hook")]


def test_changes_that_the_function_makes_happen_at_each_call():
    class Counter:
        count = 0

    counter, calls, log, host, numbers = Counter(), 0, [], numpy.zeros(2), itertools.count(1)

    def f(x):
        nonlocal calls
        calls += 1
        counter.count += 1
        host[0] += 1
        log.append(x * calls)
        return x * counter.count

    f, take = compiled(f)[0], compiled(lambda x: x * next(numbers))[0]
    assert [f().item() for _ in range(3)] == [take().item() for _ in range(3)] == [1, 2, 3]
    assert (calls, counter.count, host[0], [x.item() for x in log]) == (3, 3, 3, [1, 2, 3])


def test_a_mode_that_is_set_inside():
    layer = nn.Dropout(1.0)

    def briefly(x):
        found = layer.eval()(x)
        layer.train()
        return found

    (briefly, traces), (lastingly, _) = compiled(briefly), compiled(lambda x: layer.eval()(x))
    assert (briefly().item(), briefly().item(), layer.training, len(traces)) == (1, 1, True, 1)
    for _ in range(3):
        assert lastingly().item() == 1 and not layer.training
        layer.train()


def test_a_step_that_rebinds_its_state_is_refused_and_changes_nothing():
    total, log, host = wg.zeros(1), [], numpy.zeros(1)
    state = {"total": total, "count": 0}

    @wg.jit
    def step(x):
        state["count"] += 1
        log.append(x + 1)
        host[0] = total[...] = 4
        state["total"] = state["total"] + x  # the last line

    line = step.__wrapped__.__code__.co_firstlineno + (5 if sys.gettrace() is None else 0)
    with pytest.raises(wg.TracingError, match=rf"state\['total'\].*line {line}; write it in place"):
        step(wg.ones(1))
    assert state["total"] is total and (total.item(), state["count"], log, host[0]) == (0, 0, [], 0)


def test_an_error_undoes_the_changes_before_it():
    options, weights, box = types.SimpleNamespace(), [wg.zeros(1)], type("Box", (), {})()

    def f(x):
        options.last = weights[0] = type(box).shared = x + 1
        raise KeyError

    with pytest.raises(KeyError):
        wg.jit(f)(wg.ones(1))
    assert not vars(options) and weights[0].item() == 0 and not hasattr(box, "shared")


def test_caches_are_filled_and_then_replayed():
    rates, cache = wg.ones(1, "f4"), {}
    options = types.SimpleNamespace(gain=3)

    @functools.lru_cache(maxsize=4)
    def table(n):
        return rates * n * options.gain

    class Lazy:
        @functools.cached_property
        def doubled(self):
            return rates * 2

    def f(x):
        if "half" not in cache:
            cache["half"] = rates / 2
        return x * cache["half"] * table(2) * lazy.doubled

    lazy, (f, traces) = Lazy(), compiled(f)
    assert [f().item() for _ in range(4)] == [6] * 4 and len(traces) == 2
    assert (cache["half"].item(), table(2).item(), table(3).item()) == (0.5, 6, 9)
    rates[...] = options.gain = 5
    assert f().item() == 6 and len(traces) == 2
    table.cache_clear()
    assert f().item() == 50


def test_what_is_kept_aliases_as_it_would():
    kept, x = {}, wg.zeros(2)

    def f(x):
        kept.update(given=x[1:], result=x + 1)
        return kept["result"]

    wg.jit(f)(x)[0] = x[1] = 7
    assert (kept["given"].tolist(), kept["result"].tolist()) == ([7], [7, 1])


def test_a_result_that_is_no_tree_is_new_at_each_call():
    f = wg.jit(lambda x: types.SimpleNamespace(value=x + 1))
    assert [f(wg.full(1, n)).value.item() for n in range(3)] == [1, 2, 3]


def test_stores_in_the_arguments_reach_the_caller():
    @dataclasses.dataclass
    class Box:
        value: object

    def f(state, box, *, log):
        state["total"] = state["total"] + box.value
        box.value, log[0] = log[0], box.value
        state["inner"].pop("gone", None)

    inner = {"gone": None}
    state, box, log = {"total": wg.zeros(1), "inner": inner}, Box(wg.ones(1)), [wg.full(1, 10.0)]
    f = wg.jit(f)
    for _ in range(3):
        f(state, box, log=log)
    assert (state["total"].item(), box.value.item(), log[0].item()) == (12, 10, 1)
    assert state["inner"] is inner and not inner


def test_a_store_in_a_registered_argument_is_refused():
    class Named:
        def __init__(self, name, value):
            self.name, self.value = name, value

    wg.tree.register(Named, lambda x: ([x.value], x.name), lambda name, xs: Named(name, *xs))
    assert wg.jit(lambda x: x.value)(Named("a", wg.ones(1))) == 1
    for name, value in (("name", "b"), ("value", wg.zeros(1))):
        with pytest.raises(TypeError, match="type Named is rebound"):
            wg.jit(setattr, static_argnums=1)(Named("a", wg.ones(1)), name, value)


def test_printing_and_logging_happen_only_while_tracing(capsys, caplog):
    def f(x):
        print("tracing")
        logging.getLogger(__name__).warning("tracing %s", x.shape)
        return x

    f, traces = compiled(f)
    f(), f()
    assert (capsys.readouterr().out, len(caplog.records), len(traces)) == ("tracing\n", 1, 1)


def test_a_list_that_is_appended_to_and_then_read_grows_at_each_call():
    def f(x):
        marks.append(1)
        return x * sum(marks)

    marks, (f, _) = [], compiled(f)
    assert [f().item() for _ in range(3)] == [1, 2, 3]


def test_a_collection_during_a_trace_is_no_side_effect():
    def note(phase, _):
        seen[phase] += 1

    seen = collections.Counter()
    f, traces = compiled(lambda x: (gc.collect(0), x + 1)[1])
    gc.callbacks.append(note)
    try:
        assert (f().item(), f().item(), len(traces)) == (2, 2, 1) and seen
    finally:
        gc.callbacks.remove(note)

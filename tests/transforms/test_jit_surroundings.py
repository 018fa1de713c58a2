"""`jit` gives what the plain function would when its surroundings change, and when it changes them.

tests/fuzz/surroundings.py tries the ways to hold and to read a value in combination.
"""

import collections
import contextvars
import cProfile
import dataclasses
import functools
import gc
import itertools
import logging
import os
import random
import sys
import threading
import types
import weakref

import numpy
import pytest
from fuzz.surroundings import hook_taken

import wgarray as wg
from wgarray import nn
from wgarray._transforms.guards.ledger import FactLedger

pytestmark = pytest.mark.native_only

SCALE, STEP = 2, 0


@pytest.fixture(params=["lines", "calls"], autouse=True)
def hook(request):
    """Run each test as usual, and as under a debugger. Give whether jit sees single lines."""
    with hook_taken(request.param == "calls"):
        yield sys.gettrace() is None


def compiled(f):
    traces = []
    return wg.jit(lambda: traces.append(0) or f(wg.ones(1, "f4"))), traces


def assert_follows(f, *changes):
    """Assert that each change alters the result of `f` under jit, as it does without."""
    jitted, traces = compiled(f)
    before = jitted().tolist()
    for change in changes:
        change()
        found = jitted().tolist()
        assert before != found == f(wg.ones(1, "f4")).tolist()
        before = found
    jitted()
    count = len(traces)
    assert jitted().tolist() == before and len(traces) == count


def setter(owner, name, value):
    return lambda: setattr(owner, name, value)


def test_a_global_and_a_helper_s_global(monkeypatch):
    def helper(x):
        return x * SCALE

    change = functools.partial(monkeypatch.setitem, globals())
    assert_follows(
        lambda x: helper(x) + STEP, lambda: change("SCALE", 3), lambda: change("STEP", 1)
    )


def test_the_config_of_a_module():
    @dataclasses.dataclass
    class Settings:
        heat: float = 1.0

    class Net(nn.Module):
        def __init__(self):
            self.settings, self.gain = Settings(), wg.ones(1, "f4")

        def forward(self, x):
            return x * self.gain * self.settings.heat

    net = Net()
    assert_follows(net, setter(net.settings, "heat", 3.0), setter(net, "settings", Settings(5.0)))
    gradient = wg.grad(lambda model, x: model(x).sum())
    assert_follows(lambda x: gradient(net, x).gain, setter(net.settings, "heat", 7.0))
    passing = wg.jit(lambda model: model(wg.ones(1, "f4")))
    for net.settings.heat in (2.0, 4.0):
        assert passing(net).item() == net.settings.heat


@pytest.mark.parametrize("size", [4, 100_000])
@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: wg.reshape(a, (2, -1)), lambda a: wg.flip(a)[::3].T]
)
def test_a_write_to_a_numpy_array(size, view):
    host = numpy.ones(size, "f4")
    held = view(host)
    assert_follows(lambda x: x * float(held.sum()), lambda: host.__setitem__(-1, 5))
    if size == 4:
        assert_follows(lambda x: x * held, lambda: host.__imul__(2))


def test_only_the_parts_of_a_numpy_array_that_are_read_matter():
    data = numpy.ones((4, 2))
    f, traces = compiled(lambda x: x * float(data[1].sum() * len(data) * data.shape[1]))
    f()
    data[3] = 7
    assert (f().item(), len(traces)) == (16, 1)
    data[1] = 2
    assert f().item() == 32


def test_an_array_that_is_made_writeable_again():
    host = numpy.ones(2)
    host.flags.writeable = False

    def change():
        host.flags.writeable = True
        host[0] = 4

    assert_follows(lambda x: x * float(host.sum()), change)


def test_a_rebound_device_array_becomes_the_input():
    state = types.SimpleNamespace(weight=wg.zeros(1, "f4"))
    f, traces = compiled(lambda x: x + state.weight)
    for step in range(1, 4):
        state.weight = f()
        assert state.weight.item() == step
    assert len(traces) == 1
    state.weight = wg.zeros(1, "f8")
    assert f().dtype == "f8"


def test_rebound_arrays_that_alias_or_change_shape():
    state = {"a": wg.zeros(1, "f4"), "b": wg.zeros(1, "f4")}

    def f(x):
        state["a"][...] += x
        return state["b"] * 1

    f, _ = compiled(f)
    assert f().item() == 0
    state["b"] = state["a"]
    assert f().item() == 2
    state["b"] = state["a"][:]
    assert f().item() == 3
    state["b"] = wg.zeros(1, "f4")
    assert f().item() == 0
    state["b"].shape = 1, 1
    assert f().shape == (1, 1)


def test_a_rebound_array_that_is_also_held_elsewhere():
    state = {"weight": wg.ones(1, "f4")}
    pair, add = (state["weight"],), functools.partial(wg.add, state["weight"])
    for f in (lambda x: state["weight"] * 10 + pair[0], lambda x: add(state["weight"] * 10)):
        state["weight"] = pair[0]
        assert_follows(f, lambda: state.update(weight=wg.full(1, 2, "f4")))


def test_a_class_that_has_no_module():
    names = {}
    exec("class Options:\n    gain = 1", names)
    options = names["Options"]()
    assert_follows(lambda x: x * options.gain, setter(names["Options"], "gain", 2))


def test_an_array_that_is_too_large_to_copy_is_not_replayed(monkeypatch):
    monkeypatch.setattr("wgarray._transforms.guards.facts.MAX_BYTES", 8)
    host = numpy.ones(2)
    f, traces = compiled(lambda x: x * float(host.sum()))
    assert [f().item() for host[0] in (1, 1, 2)] == [2, 2, 3] and len(traces) == 3


def test_code_defaults_and_methods_that_are_replaced():
    class Base:
        def __call__(self, x, by=2):
            return x * by

    class Model(Base):
        pass

    model = Model()
    assert_follows(
        model,
        setter(Base.__call__, "__defaults__", (3,)),
        setter(Base.__call__, "__code__", (lambda self, x, by: x - by).__code__),
        setter(Model, "__call__", lambda self, x: x * 7),
    )


def test_attributes_that_come_and_go():
    options, table = types.SimpleNamespace(), {}
    assert_follows(
        lambda x: x * getattr(options, "gain", 1) + table.get("shift", 0) + ("on" in table),
        setter(options, "gain", 2),
        lambda: table.update(shift=3),
        lambda: table.update(on=None),
        lambda: delattr(options, "gain"),
    )


def test_attributes_that_the_code_does_not_name():
    class Options:
        gain = 1

    def matched(x):
        match options:
            case Options(gain=gain):
                return x * gain

    options, template = Options(), "{0.gain}"
    assert_follows(matched, setter(options, "gain", 2))
    assert_follows(lambda x: x * int(template.format(options)), setter(options, "gain", 3))
    assert_follows(lambda x: x * sum(vars(options).values()), setter(options, "shift", 4))


def test_rarer_holders(monkeypatch):
    local, variable = threading.local(), contextvars.ContextVar("gain", default=1)
    local.gain, table, box = 1, {"gain": 1}, nn.Module()
    proxy, reference, box.gain = types.MappingProxyType(table), weakref.ref(box), 1
    monkeypatch.setenv("WGARRAY_TEST_GAIN", "1")

    def f(x):
        gains = local.gain, variable.get(), proxy["gain"], reference().gain
        return x * sum(gains) * int(os.environ["WGARRAY_TEST_GAIN"])

    assert_follows(
        f,
        setter(local, "gain", 2),
        lambda: variable.set(2),
        lambda: table.update(gain=2),
        setter(box, "gain", 2),
        lambda: monkeypatch.setenv("WGARRAY_TEST_GAIN", "2"),
    )
    assert_follows(
        lambda x: x * int(os.getenv("WGARRAY_TEST_GAIN")),
        lambda: monkeypatch.setenv("WGARRAY_TEST_GAIN", "3"),
    )


def test_a_module_that_is_imported_inside(tmp_path, monkeypatch):
    (tmp_path / "jit_settings.py").write_text("GAIN, SHIFT = 2, 0\n")
    monkeypatch.syspath_prepend(tmp_path)

    def f(x):
        import jit_settings
        from jit_settings import SHIFT

        return x * jit_settings.GAIN + SHIFT

    def change(name):
        return lambda: setattr(sys.modules["jit_settings"], name, 5)

    try:
        assert_follows(f, change("GAIN"), change("SHIFT"))
    finally:
        del sys.modules["jit_settings"]


def test_the_functions_of_loops_and_of_custom_rules():
    options = types.SimpleNamespace(gain=2, slope=3)
    double = wg.custom_jvp(lambda x: x * 2)
    double.defjvp(lambda primals, tangents: (double(*primals), tangents[0] * options.slope))
    slope = wg.grad(lambda x: double(x).sum())
    assert_follows(
        lambda x: wg.fori_loop(0, 2, lambda _, y: y * options.gain, slope(x)),
        setter(options, "gain", 4),
        setter(options, "slope", 5),
    )


def test_what_a_training_loop_changes_beside_the_step_does_not_retrace(monkeypatch):
    class Net(nn.Module):
        def __init__(self):
            self.layer, self.history, self._epoch = nn.Linear(1, 1), [0.5], 0

        def forward(self, x):
            return self.layer(x)

    class Trainer:
        def __init__(self):
            self.model, self.step, self.losses = Net(), 0, []
            self.optimizer = nn.optim.SGD(self.model, lr=0.1)
            self.state = {"scale": 1.0, "seen": 0}

        def loss(self, model, x):
            return (model(x) ** 2).sum() * self.state["scale"] * SCALE

        def update(self, x):
            value, grads = wg.value_and_grad(self.loss)(self.model, x)
            self.optimizer.step(grads)
            return value

    trainer = Trainer()
    update, traces = compiled(trainer.update)
    for step in range(4):
        trainer.losses.append(update())
        trainer.model.history.append(float(trainer.losses[-1]))
        trainer.step = trainer.model._epoch = trainer.state["seen"] = step
        trainer.state["scale"] = float("1")
        monkeypatch.setitem(globals(), "STEP", step)
    assert len(traces) == 1 and trainer.losses[-1] < trainer.losses[0]


@pytest.mark.parametrize("parameters", [lambda x: x, lambda x: list(x.parameters())])
def test_an_optimizer_and_a_schedule_follow_what_only_they_reach(parameters):
    def run(wrap):
        layer, decay = nn.Linear(1, 1, bias=False), types.SimpleNamespace(rate=0.5)
        layer.weight[...] = 0
        optimizer = nn.optim.SGD(parameters(layer), lr=1)
        schedule = nn.optim.lr_scheduler.LambdaLR(optimizer, lambda n: decay.rate**n)
        grads = wg.tree.map(wg.ones_like, parameters(layer))
        step, found = wrap(lambda: (optimizer.step(grads), schedule.step())), []
        changes = layer.freeze, layer.unfreeze, setter(decay, "rate", 2.0), layer.double
        for change in (*changes, setter(optimizer, "momentum", 0.5), tuple, tuple):
            step()
            change()
            found.append(layer.weight.item())
        return found

    assert run(wg.jit) == pytest.approx(run(lambda f: f), 1e-6)


def test_a_branch_that_is_not_taken_is_not_guarded(hook):
    options = types.SimpleNamespace(verbose=False, step=0)

    def f(x):
        if options.verbose:
            print(options.step)
        return x

    f, traces = compiled(f)
    for options.step in range(3):
        f()
    assert len(traces) == (1 if hook else 3)


def test_the_work_of_a_trace_grows_linearly(monkeypatch):
    def count(n):
        closures = [(lambda gain: lambda: gain)(1) for _ in range(n)]
        calls = []
        with monkeypatch.context() as patch:
            patch.setattr(FactLedger, "record", lambda *args: calls.append(0) or record(*args))
            assert compiled(lambda x: x * sum(f() for f in closures))[0]() == n
        return len(calls)

    record = FactLedger.record
    assert count(200) <= 4 * count(50)


def test_the_warning_names_what_keeps_changing():
    options, log = types.SimpleNamespace(step=0), []
    reads, writes = wg.jit(lambda: wg.ones(1) * options.step), wg.jit(lambda: log.append(len(log)))
    with pytest.warns(wg.PerformanceWarning, match=r"It reads options\.step, which keeps"):
        assert [reads().item() for options.step in range(6)] == list(range(6))
    with pytest.warns(
        wg.PerformanceWarning, match=r"since it changes log.*surroundings\.py\", line"
    ):
        for _ in range(6):
            writes()


def test_old_arrays_are_let_go():
    state, references = {}, []
    f = wg.jit(lambda n: wg.ones(1) * float(state["data"].sum()) * n)
    for n in range(12):
        state["data"] = numpy.ones(2)
        references.append(weakref.ref(state["data"]))
        f(n // 2)
    gc.collect()
    assert sum(x() is not None for x in references) <= 2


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


def test_a_generator_function_that_is_left_unfinished():
    def scaled(x):
        while True:
            yield x * options.gain

    options = types.SimpleNamespace(gain=1)
    assert_follows(lambda x: next(scaled(x)), setter(options, "gain", 2))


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


def test_a_debugger_and_a_profiler_see_the_traced_code():
    def f(x):
        return x * options.gain

    def note(frame, event, _):
        seen[event] += frame.f_code is f.__code__
        return note

    options, seen, before = types.SimpleNamespace(gain=1), collections.Counter(), sys.gettrace()
    try:
        sys.settrace(note)
        with cProfile.Profile():
            jitted = wg.jit(f)
            assert [jitted(wg.ones(1)).item() for options.gain in (3, 4)] == [3, 4]
        assert sys.gettrace() is note and seen["line"] >= 2
    finally:
        sys.settrace(before)


def test_a_debugger_that_takes_over_one_frame():
    def f(x):
        sys._getframe().f_trace = None
        return x * options.gain

    options, f = types.SimpleNamespace(), wg.jit(f)
    assert [f(wg.ones(1)).item() for options.gain in (1, 2)] == [1, 2]


def test_a_debugger_that_starts_midway_keeps_its_hook(hook):
    def f(x):
        sys.settrace(debugger)
        return x * options.gain

    def debugger(*_):
        return None

    options, before, f = types.SimpleNamespace(), sys.gettrace(), wg.jit(f)
    for options.gain in (1, 2):
        try:
            assert f(wg.ones(1)).item() == options.gain and sys.gettrace() is debugger
        finally:
            sys.settrace(before)


def test_a_list_that_is_appended_to_and_then_read_grows_at_each_call():
    def f(x):
        marks.append(1)
        return x * sum(marks)

    marks, (f, _) = [], compiled(f)
    assert [f().item() for _ in range(3)] == [1, 2, 3]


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


def test_the_variables_of_exec_are_the_function_s_own():
    def f(x):
        names = {"x": x, "options": options}
        exec("y = x * options.gain", names)
        return names["y"]

    options = types.SimpleNamespace(gain=1)
    assert_follows(f, setter(options, "gain", 2))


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

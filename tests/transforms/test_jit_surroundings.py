"""`jit` gives what the plain function would when its surroundings change.

tests/fuzz/surroundings.py tries the ways to hold and to read a value in combination.
"""

import contextvars
import dataclasses
import functools
import gc
import os
import sys
import threading
import types
import weakref

import numpy
import pytest
from jit_checks import assert_follows, compiled, setter

import wgarray as wg
from wgarray import nn
from wgarray._transforms.guards.ledger import FactLedger

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("hook")]

SCALE, STEP = 2, 0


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


def test_a_generator_function_that_is_left_unfinished():
    def scaled(x):
        while True:
            yield x * options.gain

    options = types.SimpleNamespace(gain=1)
    assert_follows(lambda x: next(scaled(x)), setter(options, "gain", 2))


def test_the_variables_of_exec_are_the_function_s_own():
    def f(x):
        names = {"x": x, "options": options}
        exec("y = x * options.gain", names)
        return names["y"]

    options = types.SimpleNamespace(gain=1)
    assert_follows(f, setter(options, "gain", 2))

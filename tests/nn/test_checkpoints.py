"""Saving and loading models, optimizers and whole runs."""

import json
import math
import os
import random
import re
import tracemalloc

import numpy
import pytest
import safetensors.numpy
from support import assert_same, run_python, sample
from training import counting_jit, moved, square_network, squared_error, values

import wgarray as wg
from wgarray import nn
from wgarray.nn.optim import SGD, Adam, AdamW, lr_scheduler

pytestmark = pytest.mark.native_only


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def header(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def test_a_flat_dict_makes_a_plain_file(path):
    host = sample((4, 6))
    x = wg.array(host)
    arrays = {
        "x": x,
        "tied": x,
        "view": x.T[::-2],
        "host": host[:, ::2],
        "0-d": x[1, 1],
        "0": x[:0],
    }
    nn.save(arrays, path, {"note": "hi"})
    assert header(path) == {"format": "pt", "note": "hi"}
    plain, found = safetensors.numpy.load_file(path), nn.load(path, wg.devices()[-1])
    assert plain.keys() == found.keys() == arrays.keys()
    for name, want in arrays.items():
        numpy.testing.assert_array_equal(plain[name], numpy.asarray(want), strict=True)
        assert_same(found[name], numpy.asarray(want))
    assert found["x"].device is wg.devices()[-1]


def test_a_nested_checkpoint_keeps_its_structure(path):
    plain = {1: (None, True, 2**80), "1": [0.1, -math.inf, "é"], (2, "a"): {}, "array": "a.b"}
    one, model = wg.ones(1, "i4"), square_network()
    arrays = {"a": {"b": one}, "a.b": one + 1, "__metadata__": one + 2}
    nn.save({"plain": plain, "model": model, "loss": numpy.float32(0.5), **arrays}, path)
    found = nn.load(path)
    assert found["plain"] == plain and found["loss"] == 0.5
    assert [x.item() for x in (found["a"]["b"], found["a.b"], found["__metadata__"])] == [1, 2, 3]
    assert list(found["model"]) == list(model.state_dict())
    assert not any(moved(found["model"], values(model)))


def test_version_1_stays_readable(path):
    """What this writes is fixed for good."""
    group = {"lr": 0.5, "momentum": 0.5, "dampening": 0.0, "weight_decay": 0.0}
    group |= {"nesterov": False, "maximize": False, "initial_lr": 1.0, "params": [0]}
    schedule = {"version": 1, "kind": "StepLR", "step_size": 2.0, "gamma": 0.5, "last_epoch": 3}
    scaler = {"version": 1, "kind": "GradScaler", "scale": 4.0, "growth_tracker": 1}
    scaler |= {"growth_factor": 2.0, "backoff_factor": 0.5, "growth_interval": 2}

    def node(x):
        return {"dict": list(x.items())}

    state = node({0: node({"step": 3, "momentum_buffer": {"array": "v"}})})
    nodes = [
        node({"version": 1, "kind": "SGD", "state": state, "param_groups": [node(group)]}),
        node(schedule | {"base_lrs": [1.0], "last_lr": [0.5]}),
        node(scaler),
    ]
    text = json.dumps({"version": 1, "tree": {"tuple": nodes}})
    safetensors.numpy.save_file({"v": numpy.full(1, 2, "f4")}, path, {"wgarray": text})
    x = wg.zeros(1, "f4")
    parts = (optimizer := SGD([x])), lr_scheduler.StepLR(optimizer, 9), nn.amp.GradScaler()
    for part, saved in zip(parts, nn.load(path)):
        part.load_state_dict(saved)
    parts[2].step(optimizer, [x + 4])
    parts[2].update()
    parts[1].step()
    assert (x.item(), optimizer.lr, parts[2].get_scale()) == (-1, 0.25, 8)


def test_bfloat16_loads_as_float32(path):
    text = json.dumps({"w": {"dtype": "BF16", "shape": [3], "data_offsets": [0, 6]}}).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + bytes.fromhex("803f 49c0 807f"))
    assert_same(nn.load(path)["w"], numpy.array([1, -3.140625, numpy.inf], "f4"))


def test_a_bad_file_is_named(path):
    nn.save(square_network(), path)
    whole = path.read_bytes()
    for contents in (b"", whole[:5], whole[:40], whole[:-1], whole + b"0", b"PK\3\4" * 99):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=re.escape(f"{str(path)!r} is not a whole")):
            nn.load(path)
    for text, message in (
        ('{"version": 2}', "newer wgarray"),
        ("{", "damaged"),
        ('{"version": 1, "tree": {"array": "lost"}}', "damaged"),
    ):
        safetensors.numpy.save_file({}, path, {"wgarray": text})
        with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
            nn.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.load(path.with_name("absent"))


def test_a_failed_save_leaves_the_old_file_alone(path, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    nn.save({"x": wg.ones(2)}, path)
    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    for kind, message, *arguments in (
        (OSError, "disk is full", {"x": wg.zeros(9)}, path),
        (TypeError, r"a\.0, of type SGD; save its state_dict", {"a": [SGD([wg.ones(1)])]}, path),
        (TypeError, "'z'.*complex128", {"z": numpy.ones(1, complex)}, path),
        (TypeError, "strings", {}, path, {"epoch": 3}),
        (ValueError, "reserved", {}, path, {"wgarray": ""}),
        (FileNotFoundError, "absent", {}, path.parent / "absent" / "x"),
    ):
        with pytest.raises(kind, match=message):
            nn.save(*arguments)
        assert list(path.parent.iterdir()) == [path] and path.read_bytes() == old


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits and links")
def test_permissions_and_links_are_as_for_any_file(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("link")
    ordinary.touch()
    nn.save({}, path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    nn.save([7], link)
    assert link.is_symlink() and nn.load(path) == [7] and path.stat().st_mode & 0o777 == 0o640


def test_the_host_holds_one_array_at_a_time(path):
    arrays = {str(n): wg.full(1 << 18, n, "f4") for n in range(8)}
    wg.synchronize()
    for action, megabytes in ((lambda: nn.save(arrays, path), 3), (lambda: nn.load(path), 3)):
        tracemalloc.start()
        try:
            action()
            assert tracemalloc.get_traced_memory()[1] < megabytes << 20
        finally:
            tracemalloc.stop()


class Run:
    def __init__(self, seed, is_inside):
        first, last = square_network(seed)
        model = nn.Sequential(first, nn.BatchNorm1d(4), nn.Dropout(0.25), last).half()
        groups = [{"params": last, "lr": 0.02}, {"params": model[:2]}]
        optimizer, scaler = AdamW(groups, 0.01 + seed), nn.amp.GradScaler(growth_interval=3)
        warm = lr_scheduler.LinearLR(optimizer, 0.1, total_iters=3)
        cosine = lr_scheduler.CosineAnnealingLR(optimizer, 20 + seed, 1e-4)
        schedule = lr_scheduler.SequentialLR(optimizer, [warm, cosine], [3])
        self.parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "amp": scaler}

        def step():
            scaler.step(optimizer, wg.grad(lambda m: scaler.scale(squared_error(m)))(model))
            scaler.update()
            if is_inside:
                schedule.step()

        self._step, self.traces = counting_jit(step)
        self._finish = (lambda: None) if is_inside else schedule.step

    def state(self):
        return {name: x.state_dict() for name, x in self.parts.items()} | {
            "rng": nn.get_rng_state()
        }

    def load(self, path):
        saved = nn.load(path)
        nn.set_rng_state(saved["rng"])
        for name, x in self.parts.items():
            x.load_state_dict(saved[name])

    def train(self, steps):
        for _ in range(steps):
            self._step()
            self._finish()
        return values(self.state())


@pytest.mark.thorough
@pytest.mark.parametrize("is_inside", [False, True])
def test_a_resumed_run_continues_bit_for_bit(path, is_inside):
    first, second = Run(0, is_inside), Run(1, is_inside)
    start = first.train(5)
    nn.save(first.state(), path)
    want = first.train(5)
    assert all(moved(want[0], start[:1]))
    second.train(1)
    for run in (first, second):
        run.load(path)
        run.train(5)
        assert not any(moved(run.state(), want))
    assert len(first.traces) == 1


def test_a_state_dict_is_a_snapshot_and_may_predate_the_state():
    model = square_network().freeze("0")
    optimizer = SGD(model, 0.1, 0.9)
    saved = optimizer.state_dict()
    optimizer.step(wg.grad(squared_error)(model.unfreeze()))
    optimizer.load_state_dict(saved)
    assert not any(x.any() for x in values(optimizer.state_dict()["state"]))


def test_a_state_dict_that_does_not_fit_changes_nothing():
    params = [wg.ones(2, "f4"), wg.ones(3, "f4")]
    optimizer, scaler = Adam(params), nn.amp.GradScaler()
    schedule = lr_scheduler.StepLR(optimizer, 1)
    optimizer.step(params)
    swapped, broken = Adam(params[::-1], 0.5).state_dict(), Adam(params, 0.5).state_dict()
    broken["param_groups"][0]["eps"] = -1
    broken["state"][0]["other"], broken["state"][7] = params[0], {}
    for target, state, message in (
        (optimizer, swapped, r"(?s)parameter 0: 'exp_avg' has shape \(3,\).*parameter 1"),
        (optimizer, broken, "(?s)no parameter 7.*eps must be.*'other' is unexpected"),
        (optimizer, AdamW(params).state_dict(), "it is for AdamW"),
        (optimizer, Adam(params[:1]).state_dict(), r"\[1\] parameters, but need \[2\]"),
        (optimizer, swapped | {"version": 2}, "newer wgarray"),
        (optimizer, {"state": {}, "param_groups": []}, "no version"),
        (schedule, schedule.state_dict() | {"gamma": -1, "last_lr": []}, "(?s)gamma.*0 rates"),
        (scaler, scaler.state_dict() | {"scale": 2, "growth_interval": 0}, "growth_interval"),
    ):
        before = values(target.state_dict())
        with pytest.raises(ValueError, match=message):
            target.load_state_dict(state)
        assert not any(moved(target.state_dict(), before))


class Tagged(numpy.ndarray):
    pass


@pytest.mark.parametrize(
    "x",
    [
        numpy.ma.array([1.0, 2.0], mask=[0, 1]),
        numpy.ma.masked,
        numpy.eye(2).view(numpy.matrix),
        numpy.ones(2).view(Tagged),
        numpy.timedelta64(3, "ns"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_what_would_lose_its_meaning_is_refused(path, x):
    for saved, where in (
        (x, "the object"),
        ({"a": x}, "a"),
        ({"a": [0, ({"b": x},)]}, r"a\.1\.0\.b"),
    ):
        with pytest.raises(TypeError, match=f"cannot save {where}.*{type(x).__name__}"):
            nn.save(saved, path)
    assert not path.exists()


def draws(rng):
    """Return small, large and single draws. An odd count of normals leaves one in reserve."""
    if isinstance(rng, random.Random) or rng is random:
        return [rng.random(), rng.gauss(0, 1)]
    found = [rng.standard_normal(3), rng.random(40_000)[-2:], rng.permutation(5), rng.random()]
    if hasattr(rng, "spawn"):
        found += [rng.integers(99, dtype="u4"), rng.spawn(1)[0].random(2)]
    return [numpy.array(x).tolist() for x in found]


def reseeded(module, seed):
    module.seed(seed)
    return module


GENERATORS = {
    "default_rng": wg.random.default_rng,
    "RandomState": wg.random.RandomState,
    "device_rng": wg.random.device_rng,
    "SFC64": lambda seed: wg.random.Generator(wg.random.SFC64(seed)),
    "wgarray.random": lambda seed: reseeded(wg.random, seed),
    "numpy.random": lambda seed: reseeded(numpy.random, seed),
    "NumPy's default_rng": numpy.random.default_rng,
    "NumPy's Philox": lambda seed: numpy.random.Generator(numpy.random.Philox(seed)),
    "NumPy's RandomState": numpy.random.RandomState,
    "random": lambda seed: reseeded(random, seed),
    "Random": random.Random,
}


@pytest.mark.parametrize("seeds", [(1, 2), (None, None), (1, None), (None, 2)], ids=str)
@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_goes_on_from_its_saved_state(path, name, seeds, either):
    first = GENERATORS[name](seeds[0])
    draws(first)
    nn.save({"rng": nn.get_rng_state(first)}, path)
    want = draws(first)
    for rng in first, GENERATORS[name](seeds[1]):
        draws(rng)
        nn.set_rng_state(nn.load(path)["rng"], rng)
        assert draws(rng) == want


@pytest.mark.parametrize("name", ["default_rng", "device_rng", "wgarray.random"])
def test_a_jit_function_follows_a_restored_generator(path, name):
    rng = GENERATORS[name](None)
    step = wg.jit(lambda: rng.random(2) + rng.random())
    step()
    nn.save(nn.get_rng_state(rng), path)
    want = [step().tolist() for _ in range(2)]
    nn.set_rng_state(nn.load(path), rng)
    assert [step().tolist() for _ in range(2)] == want and want[0] != want[1]


RESUMED = """
import os, random, numpy, wgarray as np
from wgarray import nn

nn.manual_seed(0), np.random.seed(1), random.seed(2)
noise, order = np.random.device_rng(3), numpy.random.default_rng(4)
model = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 1))
optimizer = nn.optim.SGD(model, 0.1, momentum=0.5)
parts, generators = {"model": model, "optimizer": optimizer}, [noise, order, np.random, random]

@np.jit
def step(x):
    optimizer.step(np.grad(lambda m: m(x * noise.random()).sum())(model))

def train():
    for _ in range(2):
        step(np.asarray(order.random(4) + np.random.randn(4) * random.random(), "f4"))

if os.path.exists("run"):
    state = nn.load("run")
    for name, part in parts.items():
        part.load_state_dict(state[name])
    for saved, generator in zip(state["random"], [None, *generators]):
        nn.set_rng_state(saved, generator)
else:
    train()
    state = {name: part.state_dict() for name, part in parts.items()}
    nn.save(state | {"random": [nn.get_rng_state(x) for x in [None, *generators]]}, "run")
train()
print(model[1].weight.tolist())
"""


@pytest.mark.thorough
def test_another_process_resumes_a_run_that_has_generators_of_its_own(tmp_path, auto):
    whole, resumed = (run_python("-Wignore", "-c", RESUMED, cwd=tmp_path) for _ in range(2))
    assert whole.stdout == resumed.stdout != "", whole.stderr + resumed.stderr


def test_a_state_that_does_not_fit_a_generator_changes_nothing(path):
    rng, twin = wg.random.device_rng(0), wg.random.device_rng(0)
    state = nn.get_rng_state(rng)
    for kind, message, *arguments in (
        (ValueError, "RandomState does not fit", nn.get_rng_state(wg.random), rng),
        (ValueError, "state must be for", nn.get_rng_state(wg.random.default_rng(0)), rng),
        (ValueError, "draws on the device", state, numpy.random.default_rng()),
        (ValueError, "newer wgarray", state | {"version": 2}, rng),
        (TypeError, r"get_rng_state\(generator\)", nn.get_rng_state(), rng),
        (TypeError, "pass that generator", state),
        (TypeError, "must be a Generator", state, numpy),
    ):
        with pytest.raises(kind, match=message):
            nn.set_rng_state(*arguments)
    assert draws(rng) == draws(twin)
    with pytest.raises(TypeError, match=r"get_rng_state\(generator\)"):
        nn.save({"rng": rng}, path)

"""Several devices in one process."""

import copy
import pickle
import threading

import numpy
import pytest
from support import DTYPES, assert_same, counted, sample

import wgarray as wg
from wgarray import nn, tree
from wgarray._engine.open_devices import stream_of


def assert_on(device, found):
    arrays = [x for x in tree.leaves(found) if hasattr(x, "to_device")]
    assert arrays and {x.device for x in arrays} == {device}


def test_each_device_has_its_own_queue_pool_and_pipelines(stream, second):
    ours, theirs = stream.runtime, stream_of(second).runtime
    assert ours.queue is not theirs.queue and ours.pool is not theirs.pool
    for device in (stream.device, second):
        x = wg.ones(7, "i2", device=device)
        with counted() as counts:
            assert ((x ^ x << x) - (x | x) * x).tolist() == [2] * 7
        assert counts["compiles"] == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_moving(dtype, stream, second):
    host = sample((5, 6), dtype)
    x = wg.array(host)[::2].T
    there = x.to_device(second)
    assert there.device is second and there.to_device(second) is there
    assert_same(there, host[::2].T)
    assert_same(wg.asarray(there[1, 1], device=stream.device), host[2, 1, ...])
    assert_same(x[0, 0].to_device(second), host[0, 0])
    assert_same(x[:0].to_device(second), host[::2].T[:0])


@pytest.mark.parametrize(
    "source",
    [
        "x + y", "x @ y", "x[y]", "x.__setitem__(..., y)", "x.__iadd__(y)", "wg.add(x, 1, y)",
        "wg.concatenate([x, y])", "wg.array([x, y])", "wg.where(x > 0, x, y)", "x[y > 0]",
        "wg.searchsorted(x, y)", "wg.add.at(x, y, 1)", "wg.sum(x, where=y > 0)",
        "wg.jit(wg.add)(x, y)", "wg.vmap(wg.add)(x, y)", "wg.einsum('i,i', x, y)",
        "wg.scan(lambda c, row: (c + row, c), x, y)",
        "wg.fori_loop(0, 2, lambda i, c: (c + 1).to_device(y.device), x)",
        "wg.grad(lambda x: wg.scan(lambda c, row: (c * row, c), x, y)[0].sum())(x * 1.0)",
    ],
)  # fmt: skip
def test_mixing_names_both_devices(source, stream, second):
    x, y = wg.arange(3), wg.arange(3, device=second)
    with pytest.raises(ValueError, match="different devices") as caught:
        eval(source, {"wg": wg, "x": x, "y": y})
    assert repr(stream.device) in str(caught.value) and repr(second) in str(caught.value)
    assert x.tolist() == y.tolist() == [0, 1, 2]


CREATIONS = (
    "wg.ones(3)", "wg.array([1, 2])", "wg.tri(3)", "wg.hanning(4)", "wg.r_[1:3, 5]",
    "wg.sin([1.0])", "wg.fft.fftfreq(4)", "pickle.loads(saved)", "nn.Linear(2, 3)",
    "wg.random.default_rng(0).normal(size=3)", "wg.random.device_rng(0).random(3)",
    "wg.random.default_rng().random(3)", "compiled(2.0)",
)  # fmt: skip


def test_default_device_holds_for_its_block(stream, second):
    names = {"wg": wg, "nn": nn, "pickle": pickle, "saved": pickle.dumps(wg.ones(2))}
    names["compiled"] = wg.jit(lambda scale: wg.arange(3) * scale)
    for source in CREATIONS:
        assert_on(stream.device, eval(source, names))
        with wg.default_device(second) as chosen:
            assert chosen is wg.__array_namespace_info__().default_device() is second
            assert_on(second, eval(source, names))
            with wg.default_device(stream.device.index):
                assert_on(stream.device, eval(source, names))


def test_default_device_leaves_other_arrays_and_threads_alone(stream, second):
    x, seen = wg.ones(3), []
    with pytest.raises(KeyError), wg.default_device(second):
        assert_on(stream.device, [x + [1, 2, 3], wg.zeros_like(x), wg.asarray(x), wg.pad(x, 1)])
        thread = threading.Thread(target=lambda: seen.append(wg.ones(2)))
        thread.start()
        thread.join()
        raise KeyError
    assert_on(stream.device, [*seen, wg.ones(2)])
    with pytest.raises(ValueError, match="the devices are"), wg.default_device("no such card"):
        pass


@pytest.mark.parametrize(
    "source",
    [
        "np.select([x > 0], [h])", "np.cov(x, fweights=[1, 2, 3])", "np.average(h, weights=x)",
        "np.histogram(x, 2)", "np.quantile(h, x[:1] * 0)", "np.add.reduce(h, where=x > 0)",
        "np.mgrid[: x[1] * 0 + 2]", "np.array(x.flat)", "x.flat == x.flat", "np.r_[h, x]",
        "numpy.ones(2, like=x)", "np.linalg.svd(np.outer(h, x))[1]", "np.fft.fft(x)",
    ],
)  # fmt: skip
def test_host_arguments_join_the_arrays(source, second):
    h = numpy.array([1.5, -2, 4])
    got = eval(source, {"np": wg, "numpy": numpy, "h": h, "x": wg.asarray(h, device=second)})
    assert_on(second, got)
    assert_same(got, eval(source, {"np": numpy, "numpy": numpy, "h": h, "x": h}), scaled_atol=1e-12)


def test_transforms_follow_a_move(stream, second):
    weights = wg.arange(3, dtype="f4", device=second)

    def f(x):
        return ((x * x).to_device(second) * weights).sum()

    x, slope = wg.array([1, 2, 3], "f4"), numpy.array([0, 4, 12], "f4")
    for g in (wg.grad(f), wg.jit(wg.grad(f)), wg.grad(wg.checkpoint(f))):
        for _ in range(2):
            assert_on(stream.device, g(x))
            assert_same(g(x), slope)
    assert wg.jvp(f, (x,), (wg.ones_like(x),))[1] == 16
    assert wg.vmap(f)(wg.stack([x, 2 * x])).tolist() == [22, 88]
    assert_on(second, wg.jit(f)(x))


@pytest.mark.parametrize(
    "source",
    [
        "wg.hessian(f)(x)", "wg.jacfwd(f)(x)", "wg.jacrev(wg.sin)(x)", "wg.vjp(f, x)[1](1.0)",
        "wg.jvp(f, (x,), (numpy.ones(3),))", "wg.grad(lambda x, h: f(x * h), 1)(x, 2.0)",
        "wg.grad(lambda x: wg.scan(lambda c, x: (c + x, c), 0.0, x)[0])(x)",
        "wg.fori_loop(0, 3, lambda i, x: x * i, x)",
        "wg.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * 2), (0, x))",
        "wg.cond(x[0] > 0, lambda: x, lambda: -x)",
        "wg.vmap(lambda x, h: x * h)(x, numpy.ones(3))",
        "wg.random.device_rng(0).normal(x)",
        "wg.random.default_rng(0).permutation(x)",
        "wg.special.logsumexp([1.0, 2, 3], b=x)",
    ],
)  # fmt: skip
def test_transforms_and_draws_stay_on_their_device(source, second):
    names = {"wg": wg, "numpy": numpy, "f": lambda x: (x**3).sum()}
    got = eval(source, names | {"x": wg.arange(1.0, 4, device=second)})
    assert_on(second, got)
    for pair in zip(*map(tree.leaves, (got, eval(source, names | {"x": wg.arange(1.0, 4)})))):
        assert_same(pair[0], numpy.asarray(pair[1])[()])


@pytest.mark.thorough
def test_training_on_another_device(stream, second):
    first = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 3))
    found = []
    for device in (stream.device, second):
        model, scaler = copy.deepcopy(first).to(device), nn.amp.GradScaler(device)
        optimizer = nn.optim.AdamW(model)
        schedule = nn.optim.lr_scheduler.StepLR(optimizer, 1)

        def loss(model, x, scaler=scaler):
            return scaler.scale(nn.losses.cross_entropy(model(x), [0, 1, 2, 1, 0]))

        @wg.jit
        def step(x, model=model, parts=(optimizer, schedule, scaler), loss=loss):
            parts[2].step(parts[0], wg.grad(loss)(model, x))
            parts[2].update()
            parts[1].step()

        nn.manual_seed(0)
        for _ in range(3):
            step(wg.asarray(sample((5, 4)), device=device))
        assert_on(device, model)
        found.append(list(map(numpy.asarray, tree.leaves(model))))
    numpy.testing.assert_equal(*found)


def test_a_thread_for_each_device(stream, second):
    results = {}

    def work(device, other):
        step = wg.jit(lambda x: (x.to_device(other) + 1).to_device(device))
        with wg.default_device(device):
            x = wg.zeros(9, "i4")
            for _ in range(40):
                x = step(x) + wg.ones(9, "i4")
        results[device] = x.tolist()

    pairs = (stream.device, second), (second, stream.device)
    threads = [threading.Thread(target=work, args=pair, daemon=True) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    assert list(results.values()) == [[80] * 9] * 2

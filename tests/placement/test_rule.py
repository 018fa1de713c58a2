"""Where work runs, and when elements move: the rules of the placement page, by their counts."""

import contextlib
import types

import numpy
import pytest
from support import assert_same, counted, run_python, sample

import wgarray as wg
from wgarray._dtypes import ALL, FLOAT32, FLOAT64
from wgarray._placement.rules import device_slack
from wgarray._runtime.stats import counters

pytestmark = pytest.mark.usefixtures("auto")

LARGE = 1 << 20


@contextlib.contextmanager
def moves():
    """Count a block's work as `counted` does, with the bytes that went either way."""
    with counted() as counts:
        yield counts
    counts["moved_bytes"] = counters.moved_bytes


def on_device(host):
    """Return an array, of any size, whose elements only the device has."""
    x = wg.jit(lambda x: x * 1)(host)
    wg.synchronize()
    return x


def is_idle(counts):
    return counts["dispatches"] == counts["uploads"] == counts["downloads"] == 0


SMALL_SCRIPT = """
import sys
import wgarray as np

table = np.zeros((400, 400))
for i in range(1, 400):
    table[i, :i] = table[i - 1, :i] + 1
rng = np.random.default_rng(0)
a = rng.normal(size=(4, 4)) + 4 * np.eye(4)
x = np.linalg.solve(a, np.fft.fft(a[0]).real)
total = sum(v * rng.random() for v in np.sort(x)[::-1])
print(table[399, 0], np.allclose(a @ x, np.fft.fft(a[0]).real), f"{total:.0f}" != "", a.T.shape)
print(np.stats()["host_operations"] > 800, np.stats()["host_fallbacks"], "wgpu" in sys.modules)
"""


def test_a_script_of_small_work_opens_no_device():
    done = run_python("-W", "error", "-c", SMALL_SCRIPT)
    assert done.stdout == "399.0 True True (4, 4)\nTrue 0 False\n", done.stderr


@pytest.mark.parametrize("first", ["np.ones(3)", "np.sum([1, 2])", "np.random.rand(3)"])
def test_the_setting_holds_from_the_first_call(first):
    script = f"import wgarray as np; ({first} + 1).tolist(); print(np.stats()['host_operations'])"
    assert run_python("-c", script, WGARRAY_PLACEMENT="device").stdout == "0\n"


def test_a_bad_setting_is_refused():
    done = run_python("-c", "import wgarray; wgarray.ones(3)", WGARRAY_PLACEMENT="host")
    assert "WGARRAY_PLACEMENT='host' is not valid; use one of: auto, device" in done.stderr


def test_nothing_shows_where_the_elements_are():
    host = sample((3, 4))
    here, there = wg.array(host), on_device(host)
    for take in (lambda x: x, lambda x: x[1:, ::2], lambda x: x.T, lambda x: x[1, 2], wg.sum):
        a, b = take(here), take(there)
        assert (type(a), a.device, a.shape, a.dtype) == (type(b), b.device, b.shape, b.dtype)
        assert (a.strides, a.base is here) == (b.strides, b.base is there)


def test_a_small_function_with_no_device_code_is_no_fallback():
    with counted() as counts:
        assert_same(wg.linalg.eigvals(wg.eye(2)), numpy.linalg.eigvals(numpy.eye(2)))
    assert is_idle(counts) and counts["host_fallbacks"] == 0 and counts["host_operations"] == 2


def test_large_work_on_small_operands_fuses():
    x = wg.linspace(0, 1, 1000, dtype="f4")
    with counted() as counts:
        found = (x[:, None] - x) * x[3] + 1
    assert (counts["dispatches"], counts["uploads"], counts["downloads"]) == (1, 1, 0)
    host = numpy.asarray(x)
    assert_same(found, (host[:, None] - host) * host[3] + 1)


def test_a_scalar_on_the_host_joins_a_kernel_as_a_parameter():
    x, scales = on_device(sample(LARGE)), wg.array([2, 3], "f4")
    with counted() as counts:
        found = scales[0] * x + scales.sum()
    assert (counts["dispatches"], counts["uploads"]) == (1, 0)
    assert_same(found, 2 * sample(LARGE) + 5)


def test_a_new_array_of_one_value_is_made_on_the_side_that_uses_it():
    x = on_device(sample(300_000))
    with counted() as counts:
        found = x + wg.ones(300_000, "f4")
    assert (counts["dispatches"], counts["uploads"]) == (1, 0)
    assert_same(found, sample(300_000) + 1)
    with counted() as counts:
        y = wg.full(300_000, 7, "i4")
        y[5] += 1
        assert y[4:7].tolist() == [7, 8, 7]
    assert is_idle(counts)


def test_a_step_length_is_not_waited_for():
    b = on_device(sample(70_000))
    x, r, total, history = wg.zeros_like(b), b.copy(), 0.0, wg.zeros(150, "f4")
    with counted() as counts:
        for step in range(150):
            length = 0.01 * wg.sqrt(wg.dot(r, r) / (wg.dot(b, b) + 1))
            x += length * r
            r -= length * r
            r[0] = r[-1] = 0
            total += length
            history[step] = length
    assert counts["downloads"] == 0
    assert_same(history.sum(), numpy.asarray(total)[()], rtol=1e-5)


def test_a_chain_of_small_work_comes_to_the_host():
    x, v = on_device(numpy.float32([1, 0])), on_device(numpy.float32([0, 1]))
    with counted() as counts:
        for _ in range(2000):
            x, v = x + 0.01 * v, v - 0.01 * x
    assert 1 <= counts["downloads"] <= 3 and counts["host_operations"] > 7800


def test_a_few_small_uses_fetch_nothing():
    x = on_device(sample(4 * LARGE))
    with moves() as counts:
        assert [float(x[i * LARGE]) for i in range(4)] == sample(4 * LARGE)[::LARGE].tolist()
    assert counts["moved_bytes"] <= 4 * (32 << 10)


def test_many_small_uses_fetch_once():
    host = sample((1024, 1024))
    x, total = on_device(host), 0
    with moves() as counts:
        for i in range(1024):
            total += x[i, :i] @ x[0, :i]
    assert counts["downloads"] <= 3 and counts["dispatches"] < 60
    assert host.nbytes <= counts["moved_bytes"] < 1.1 * host.nbytes
    assert_same(total, sum(host[i, :i] @ host[0, :i] for i in range(1024)), rtol=1e-3)


def fetched(host):
    """Return an array that small uses have brought to the host."""
    x = on_device(host)
    for i in range(2000):
        x[i] + 1
    with counted() as counts:
        assert x[2000] == host[2000]
    assert is_idle(counts)
    return x


@pytest.mark.parametrize("key", [5000, slice(70_000, 70_100), [9000, 9100], -1])
def test_only_what_the_host_wrote_is_uploaded(key):
    host = sample(LARGE)
    x = fetched(host)
    with moves() as counts:
        x[0] = x[key] = host[0] = host[key] = 9
        found = x + 1
    assert counts["moved_bytes"] <= 3 * (16 << 10)
    assert_same(found, host + 1)


def test_a_copy_keeps_its_elements_when_the_host_writes():
    host = sample(LARGE)
    x = fetched(host)
    before, doubled = x.copy(), x * 2
    x[3] = 9
    assert_same(
        [x + 0, before, doubled], [numpy.where(numpy.arange(LARGE) == 3, 9, host), host, host * 2]
    )


def test_a_fetch_that_does_not_last_is_made_less_often():
    x = on_device(sample(200_000))
    with counted() as counts:
        for _ in range(20):
            for i in range(50):
                x[i] += 1
            x *= 0.5
    assert counts["downloads"] <= 2


def test_views_follow_their_array_to_and_fro():
    host = numpy.arange(200_000, dtype="i4")
    x = wg.array(host)
    views = [(x[10:20], host[10:20]), (x[::-50_000], host[::-50_000])]
    for _ in range(3):
        for a in x, host:
            a += 1
        for pair in views:
            for view in pair:
                for _ in range(400):
                    view[1] += 1
        assert_same([x * 1, *(view for view, _ in views)], [host, *(view for _, view in views)])


def test_a_weaker_device_leaves_more_to_the_host():
    def device(kind, dtypes):
        return types.SimpleNamespace(kind=kind, native_dtypes=dtypes)

    assert device_slack(device("discrete", ALL), [FLOAT64]) == 1
    assert device_slack(device("discrete", [FLOAT32]), [FLOAT32]) == 1
    assert device_slack(device("discrete", [FLOAT32]), [FLOAT64]) == 4
    assert device_slack(device("integrated", ALL), [FLOAT64]) == 2


def test_what_a_transform_follows_runs_on_the_device():
    x = wg.array([1, 2, 3], "f4")
    for transformed in (
        wg.grad(lambda x: (x * x).sum()),
        wg.jit(lambda x: 2 * x),
        wg.vmap(lambda x: x + x),
    ):
        with counted() as counts:
            assert transformed(x).tolist() == [2, 4, 6]
        assert counts["dispatches"] >= 1


@pytest.fixture
def discrete(monkeypatch):
    """Place work as on a discrete GPU."""
    monkeypatch.setattr("wgarray._placement.rules.SHARED_MEMORY_SLACK", 1)


@pytest.mark.parametrize("step", [lambda x: x * 0.5, lambda x: x.__imul__(0.5)])
def test_middling_work_moves_to_the_device_when_it_is_repeated(step, discrete):
    x = wg.array(sample(50_000))
    with counted() as counts:
        for _ in range(40):
            x = step(x)
    assert (counts["host_operations"], counts["uploads"]) == (16, 1)
    assert_same(x, sample(50_000) * numpy.float32(0.5) ** 40)


def test_middling_work_with_masks_stays_on_the_host(discrete):
    x = wg.array(sample(50_000))
    with counted() as counts:
        for _ in range(40):
            x[x > 0] *= -0.5
            x = -x
    assert is_idle(counts)


def test_middling_updates_by_masks_move_to_the_device(discrete):
    def run(x):
        for _ in range(40):
            x[x > 0] *= -0.5
            x += 0.25
        return x

    x = wg.array(sample(50_000))
    with counted() as counts:
        run(x)
    assert (counts["uploads"], counts["downloads"]) == (1, 0) and counts["host_operations"] < 30
    assert_same(x, run(sample(50_000)))


@pytest.mark.parametrize(
    "look_up", [lambda x, k: wg.searchsorted(x, k + 0.5), lambda x, k: wg.interp(k + 1, x, x)]
)
def test_look_ups_bring_a_large_table_to_the_host(look_up):
    x = on_device(numpy.arange(200_000.0))
    with counted() as counts:
        assert [int(look_up(x, k)) for k in range(100)] == list(range(1, 101))
    assert counts["downloads"] < 10


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_a_cast_saturates_on_the_host_as_on_the_device(dtype):
    edges = [sign * 2.0**bits + 0.5 for sign in (1, -1) for bits in (7, 8, 16, 31, 32, 63, 64)]
    host = numpy.array([*edges, numpy.nan, numpy.inf, -numpy.inf, -0.9, -1, 300.7])
    with counted() as counts:
        found = wg.array(host).astype(dtype)
    assert is_idle(counts)
    assert_same(found, numpy.asarray(wg.jit(lambda x: x.astype(dtype))(host)))


@pytest.mark.parametrize("size", [10, LARGE])
def test_a_numpy_float_must_fit_an_integer_array_on_either_side(size):
    x = wg.zeros(size, "u1")
    with pytest.raises(OverflowError):
        x[:] = numpy.float64(1e20)
    assert not x.any()


def test_a_scalar_s_view_keeps_its_dtype():
    assert_same(wg.array([3], "i4")[0].view(), numpy.int32(3))


def test_a_result_that_numpy_gives_with_gaps_reaches_the_device_whole():
    diagonal = wg.einsum("ii->i", [[1.0, 2.0], [3.0, 4.0]])
    assert wg.jit(lambda x: x + 1)(diagonal).tolist() == [2, 5]

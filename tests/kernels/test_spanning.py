"""Arrays that lie in several buffers, on a device whose buffers hold only a few kilobytes."""

import io
import math

import numpy
import pytest
from support import assert_same, check, counted, sample, use_own_plans

import wgarray as wg
from wgarray._engine import open_devices, spanning
from wgarray._engine.stream import Stream
from wgarray._primitives import scatter_add
from wgarray._runtime import adapters, wgpu_runtime
from wgarray._runtime.interface import BufferLimits
from wgarray.nn import functional

pytestmark = pytest.mark.native_only  # it has limits of its own

WINDOW = 4096
LIMITS = {
    "few bindings": BufferLimits(8, WINDOW, WINDOW, 2 * WINDOW),  # as in core WebGPU
    "many bindings": BufferLimits(32, 2 * WINDOW - 16, WINDOW, 4 * WINDOW - 16),  # as on a desktop
}


def open_with(limits):
    """Return the stream of another device on the default adapter, with other limits."""
    device = adapters.Device(97, adapters.enumerate_adapters()[adapters.default_device().index])
    most = min(limits.max_bindings, device.limits["max-storage-buffers-per-shader-stage"])
    with pytest.MonkeyPatch.context() as patch:
        limits = limits if most == limits.max_bindings else LIMITS["few bindings"]
        patch.setattr(wgpu_runtime, "_buffer_limits", lambda _: limits)
        return Stream(device, wgpu_runtime.WgpuRuntime(device))


@pytest.fixture(scope="module", params=LIMITS)
def opened(request):
    return open_with(LIMITS[request.param])


@pytest.fixture(autouse=True)
def small(opened, monkeypatch):
    monkeypatch.setitem(open_devices._streams, opened.device, opened)
    with adapters.preferring(opened.device):
        yield opened
    wg.empty_cache()


with_few_bindings = pytest.mark.parametrize("opened", ["few bindings"], indirect=True)


def numbers(*shape, dtype="i4", seed=0):
    return numpy.random.default_rng(seed).integers(-99, 100, shape).astype(dtype)


def test_transfers_and_files():
    host, file = numbers(9001), io.BytesIO()
    x = wg.array(host)
    wg.save(file, x)
    assert numpy.array_equal(numpy.load(io.BytesIO(file.getvalue())), host)
    assert_same(x[1000:3100], host[1000:3100])
    assert [x[n] for n in (1023, 1024, -1)] == host[[1023, 1024, -1]].tolist()


def stencil(np, u):
    u[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2]
    return u


def shared_write(np, x):
    y = x.copy()
    y[3] = 7
    return x, y


def scatters(np, x):
    flat, places = x.reshape(-1), np.arange(300) * 37 % x.size
    flat[places] = places.astype("i4")
    np.add.at(flat, places // 2, 1)
    return x


PROGRAMS = {
    "stencil": stencil,
    "transpose": lambda np, x: x.T.copy() + x[::-1, ::-1].reshape(x.T.shape),
    "far rows": lambda np, x: sum(x[n] for n in range(0, 120, 10)),
    "comparison": lambda np, x: (x > 0, (x + 1).astype("i1")[1:] * 2),
    "shared write": shared_write,
    "gather": lambda np, x: (x[np.arange(120) * 7 % 120], x[[5, 119, 60], [1, 2, 3]]),
    "scatter": scatters,
    "mask": lambda np, x: x[x > 50],
    "roll and pad": lambda np, x: (np.roll(x, 5, 0), np.pad(x, 1)),
    "sums": lambda np, x: tuple(x.sum(axis, "i4") for axis in (None, 0, 1)),
    "wide sum": lambda np, x: x.reshape(5, -1).sum(0, "i4"),
    "searches": lambda np, x: (x.argmax(), x.argmin(0), x.T.argmax(), x.reshape(2, -1).argmax(0)),
    "crossed sum": lambda np, x: (x[:101] * x[:101].T).sum(dtype="i4"),
    "running totals": lambda np, x: tuple(x.cumsum(axis, "i4") for axis in (None, 0)),
    "products": lambda np, x: (x @ x.T, x.T @ x[:, :9], x @ x[0], x[:, 0] @ x),
    "batched product": lambda np, x: x.reshape(4, 30, 101) @ x[:101, :30],
    "bins": lambda np, x: (np.digitize(x, [-5, 0, 70]), np.bincount(abs(x).ravel(), x.ravel())),
    "sorted lines": lambda np, x: (np.sort(x, 1), np.sort(x[:, 3])),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_programs(program):
    check(program, numbers(120, 101))


def random_view(rng, shape, size):
    """Return a function that gives some view of a vector, with this shape and no shared element."""
    steps = [int(x) for x in rng.choice([1, 1, 1, 2, -1, -3], len(shape))]
    order = rng.permutation(len(shape))
    spans = [shape[axis] * abs(steps[axis]) + int(rng.integers(3)) for axis in order]
    if math.prod(spans) > size:
        return random_view(rng, shape, size)
    start = int(rng.integers(size - math.prod(spans) + 1))
    stepped, kept = tuple(slice(None, None, n) for n in steps), tuple(map(slice, shape))

    def view(x):
        block = x[start : start + math.prod(spans)].reshape(spans)
        return block.transpose(numpy.argsort(order))[stepped][kept]

    return view


def check_random_views(seed):
    rng, size = numpy.random.default_rng(seed), 40_000
    rank, dtype = int(rng.integers(1, 4)), rng.choice(["i1", "i2", "i4", "i4", "i8", "c8"])
    shape = tuple(int(n) for n in rng.integers(1, [12_000, 110, 24][rank - 1], rank))
    a, b, c, d = (random_view(rng, shape, size) for _ in range(4))
    axes, index = (
        tuple(map(int, numpy.flatnonzero(rng.integers(2, size=rank)))),
        rng.permutation(shape[0]),
    )

    def program(np, x, y):
        found = a(x) + b(y) - c(x)
        d(x)[...] = a(x) + b(y)
        c(y)[index] = d(x)
        folded = (a(x) - d(y)).sum(axes, dtype), b(x).argmax(axes[0] if axes else None)
        return found, *folded, a(y)[index], b(x).cumsum(rank - 1, dtype), x, y

    check(program, numbers(size, dtype=dtype), numbers(size, dtype=dtype, seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2])
def test_random_views(seed):
    check_random_views(seed)


def picks(np, x):
    flat, places = x.reshape(-1), np.arange(500) * 97 % x.size
    totals, moved = np.ones(500, "i4"), places.astype("i4")
    totals += flat[places]
    moved[:] = flat[moved]
    return flat[places] * 2, x[places % 120, :3], totals, moved, scatters(np, x)


def test_scattered_picks_from_a_huge_array_take_a_pass_for_each_part(small, monkeypatch):
    use_own_plans(small, monkeypatch)
    monkeypatch.setattr(spanning, "TRANSLATED_BYTES", 4 * small.target.window_bytes)
    check(picks, numbers(120, 101))
    host, places = numbers(12 * small.target.window_bytes // 4), wg.arange(300) * 37
    x = wg.array(host)
    with counted() as counts:
        found = x[places]
    assert counts["dispatches"] >= 6
    assert_same(found, host[:11100:37])


def test_values_that_view_the_target_are_read_before_any_is_added():
    def program(np, x):
        np.add.at(x, np.arange(3000)[::-1] // 2, x)
        return x

    check(program, numbers(3000, dtype="f4"))


def test_an_interrupt_between_sections_leaves_nothing_added(monkeypatch):
    x, scatter = wg.array(host := numbers(3000, dtype="f4")), scatter_add.scatter

    def interrupted(*arguments):
        scatter(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(scatter_add, "scatter", interrupted)
    with pytest.raises(KeyboardInterrupt):
        wg.add.at(x, wg.arange(3000)[::-1] // 2, x)
    assert_same(x, host)


def test_the_last_of_more_indices_than_can_be_sorted_wins():
    def program(np, x, index):
        x[index] = x
        return x

    check(program, numbers(4500), numbers(4500, seed=1) * 45)


@with_few_bindings
def test_runs_and_weights_that_are_folded_by_sections():
    def program(np, x):
        return np.add.reduceat(x, [0, 50, 2000]), np.histogram(x, [0, 9], weights=x)[0]

    check(program, numbers(2100, dtype="f4"))


@with_few_bindings
def test_a_reduction_binds_windows_of_its_operands_when_only_its_result_spans():
    def program(k, a, b, c, d):
        return (((a + k) * b + c) * d).sum(1, "i4")

    hosts = [numbers(3, 5, 1), *(numbers(2000, seed=n) for n in range(4))]
    # Unlike a flush, a replay cannot make up for a plan that fails by storing the temporaries.
    assert_same(wg.jit(program)(*map(wg.array, hosts)), program(*hosts))


def test_each_box_of_a_reduction_is_charged_for_its_own_points(small, monkeypatch):
    plans, make = [], small.plans.make
    monkeypatch.setattr(small.plans, "make", lambda x: plans.append(make(x)) or plans[-1])
    wg.array(numbers(4 * 1024 + 8)).sum(dtype="i4").item()
    efforts = [dispatch.effort for dispatch in plans[-1].plan.dispatches]
    assert efforts[0] / efforts[-1] == pytest.approx(1024 / 8)


def test_the_first_nan_wins_a_search_across_boxes():
    x = sample(9000, "float32")
    x[[5000, 8000]] = numpy.nan
    check(lambda np, x: (x.argmax(), x.max()), x)


def test_transforms_of_lines_and_of_small_views():
    x = sample((100, 64), "float32")
    assert_same(wg.fft.rfft(wg.array(x)), numpy.fft.rfft(x), scaled_atol=1e-6)
    matrix = x[50:54, :4] + 9 * numpy.eye(4, dtype="f4")
    x[50:54, :4] = matrix
    assert_same(wg.linalg.inv(wg.array(x)[50:54, :4]), numpy.linalg.inv(matrix), scaled_atol=1e-6)


def test_derivatives_and_replays():
    host = numbers(120, 101, dtype="f4")
    x, w = wg.array(host), wg.array(host[:101, :5])
    step = wg.jit(wg.grad(lambda x, w: (x @ w).sum() + (x[1:] * x[:-1]).sum()))
    want = numpy.zeros_like(host) + host[:101, :5].sum(1)
    want[1:] += host[:-1]
    want[:-1] += host[1:]
    for _ in range(2):
        assert_same(step(x, w), want)


def test_a_loop_over_rows_is_planned_once_for_each_window(small):
    x = wg.array(host := numbers(160, 64))
    before = small.plans.made
    for n in range(160):
        x[n] += n
        wg.flush()
    assert small.plans.made - before == host.nbytes // WINDOW
    assert_same(x, host + numpy.arange(160, dtype="i4")[:, None])


def test_a_loop_binds_one_window_of_each_array_and_reuses_a_dead_input():
    x = wg.array(numbers(10, 1024))
    with counted() as counts, wg.profile() as found:
        x = x * 3
    assert counts["dispatches"] == 10 and counts["extra_bytes"] == 0
    assert "switch" not in found.wgsl()


def test_a_temporary_that_fuses_away_takes_no_memory():
    a, b = numbers(500, 1), numbers(600)
    x, y = wg.array(a), wg.array(b)
    with counted() as counts:
        found = ((x - y) ** 2).min(1)
    assert counts["extra_bytes"] < 2 * WINDOW
    assert_same(found, ((a - b) ** 2).min(1))


@pytest.mark.parametrize(
    "work",
    [
        lambda x: wg.sort(x, None),
        lambda x: wg.fft.fft(x.ravel()),
        wg.linalg.cholesky,
        lambda x: wg.linalg.solve(x, x[0]),
        lambda x: wg.convolve(x.ravel(), x[0]),
        lambda x: functional.max_pool2d(x[None], 2),
    ],
)
def test_what_needs_one_buffer_is_refused_at_the_call(work):
    x = wg.array(numbers(100, 100, dtype="f4"))
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes in one buffer"):
        work(x)


def test_a_failure_midway_through_the_buffers_leaks_none(small, monkeypatch):
    made, create = [], small.runtime._create_buffer

    def scarce(capacity):
        if sum(x.is_alive for x in made) == 5:
            raise MemoryError
        made.append(buffer := create(capacity))
        buffer.is_alive, buffer.destroy = True, lambda: setattr(buffer, "is_alive", False)
        return buffer

    monkeypatch.setattr(small.runtime, "_create_buffer", scarce)
    with pytest.raises(MemoryError, match="out of memory"):
        wg.array(numbers(20_000))
    assert made and not any(x.is_alive for x in made)

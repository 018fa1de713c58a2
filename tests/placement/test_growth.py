"""Memory and work that must not grow: host copies, kept elements, iteration and shared nodes."""

import gc
import sys
import tracemalloc

import numpy
import pytest
from support import assert_same, counted, sample

import wgarray as wg

SIZE = 1 << 20  # of a large float32 array


@pytest.fixture
def held_bytes():
    """Return a function that gives the bytes of NumPy's arrays made since the test began."""

    def measure():
        gc.collect()
        only_numpy = tracemalloc.DomainFilter(True, numpy.lib.tracemalloc_domain)
        return sum(x.size for x in tracemalloc.take_snapshot().filter_traces([only_numpy]).traces)

    tracemalloc.start()
    yield measure
    tracemalloc.stop()


def swept():
    """Return a large array that a loop has brought to the host, and a view made there."""
    x = wg.arange(SIZE, dtype="f4")
    for i in range(12):
        float(x[i])
    return x, x[5:9]


def write_on_the_device(x):
    x += 0


def read_on_the_device(x):
    for _ in range(6):
        x.sum()


def work_on_other_arrays(_):
    y = wg.ones(SIZE, "f4")
    for _ in range(10):
        y += 1
        wg.synchronize()


@pytest.mark.parametrize(
    "disuse",
    [write_on_the_device, read_on_the_device, work_on_other_arrays, lambda _: wg.empty_cache()],
)
def test_a_large_host_copy_is_dropped_once_it_is_unused(disuse, auto, held_bytes):
    x, view = swept()
    assert held_bytes() >= x.nbytes
    disuse(x)
    assert held_bytes() < x.nbytes / 10
    view[0] = -1
    assert x[4:7].tolist() == [4, -1, 6]


def test_a_host_copy_that_is_in_use_is_kept(auto):
    x, _ = swept()
    with counted() as counts:
        for i in range(30):
            found = x * x[i]
            wg.synchronize()
    assert counts["downloads"] == 0 and found[2] == 58


def test_sweeping_many_arrays_keeps_few_host_copies(auto, held_bytes):
    arrays = [swept() for _ in range(16)]
    assert held_bytes() <= 6 * arrays[0][0].nbytes


def test_new_host_data_is_not_kept_twice(auto, held_bytes):
    images = [wg.array(numpy.full((500, 500), n, "f4"))[:, 1:] for n in range(8)]
    totals = [image.sum() for image in images]
    work_on_other_arrays(None)
    assert held_bytes() < images[0].nbytes and totals[3] == 3 * 500 * 499


def test_a_kept_element_pins_no_array(either):
    with counted() as counts:
        u, history = wg.zeros(8000, "f4"), []
        for _ in range(300):
            u = u + 1
            history.append(u[0])
    assert counts["extra_bytes"] < 300 * u.nbytes / 8
    assert [float(x) for x in history[::100]] == [1, 101, 201]


def test_iteration_does_not_read_back_each_element(either):
    x = wg.jit(lambda x: x + 0)(sample(100_000))
    with counted() as counts:
        found = [float(v) for _, v in zip(range(300), x)]
    assert counts["downloads"] <= 2 and found == sample(100_000)[:300].tolist()


def test_an_element_is_read_as_it_was_when_it_was_taken(either):
    x = wg.jit(lambda x: x + 0)(numpy.arange(100_000, dtype="i4"))
    first, second = x[7], x[8]
    assert first == 7
    x += 1
    assert_same([second, x[8]], [numpy.int32(8), numpy.int32(9)])


def test_a_write_to_one_of_many_equal_arrays_takes_constant_work():
    def events(count):
        one, step = wg.zeros(2), wg.ones(2)
        positions, seen = [one.copy() for _ in range(count)], []

        def watch(frame, event, _):
            seen.append(event)
            return watch

        before = sys.gettrace()
        sys.settrace(watch)
        try:
            positions[count // 2][...] = step
        finally:
            sys.settrace(before)
        assert positions[count // 2].tolist() == [1, 1] and positions[0].tolist() == [0, 0]
        return len(seen)

    events(10)
    assert events(1000) == events(10)


@pytest.mark.parametrize("side", [250, 500])
def test_kept_views_pin_no_old_host_copies(side, auto, held_bytes):
    u, kept = wg.ones((side, side), "f4") * wg.ones((2, 1000, 1000), "f4").max(), []
    for step in range(12):
        u *= u.max()
        for column in range(40):
            float(u[0, column])
        kept.append(u[step])
    assert held_bytes() < 2 * u.nbytes and kept[0][3] == 1


def test_an_idle_array_that_the_host_wrote_leaves_the_device(auto):
    x, _ = swept()
    x[0] = -1
    before = wg.stats()["bytes_in_use"]
    work_on_other_arrays(x)
    assert wg.stats()["bytes_in_use"] <= before - x.nbytes
    assert_same((x + 1)[:3], numpy.float32([0, 2, 3]))


def test_temporary_owners_of_a_node_leave_no_pile_behind():
    step = wg.ones(2)
    positions = [wg.zeros(2) for _ in range(1000)]
    for position in positions:
        position[...] = step
    assert len(step._storage.node.owner) < 1100

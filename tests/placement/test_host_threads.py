"""Threads that share arrays while those move between the host and the device."""

import threading

import numpy
import pytest
from faults.test_threads import THREADS, together  # noqa: F401
from sides import assert_both_sides, in_state, large_size, placed  # noqa: F401
from support import assert_same, counted, run_python, sample

import wgarray as wg

# ruff: noqa: F811


@pytest.mark.parametrize("steps", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_writes_to_separate_elements_lose_nothing(together, steps):
    x = wg.zeros(large_size(), "i4")

    def work(number):
        for step in range(1, steps + 1):
            match number:
                case 0 | 1:
                    x[number] += 1
                    assert x[number] == step
                case 2:
                    x[2:4] += 1
                case 3:
                    numpy.add.at(x, [4, 5], 1)
                case 4:
                    x[6:8] = x[6:8] + 1
                case 5:
                    x[8:] += 1
                case 6:
                    assert (x * 2).min() >= 0
                case 7:
                    assert x[:4].tolist()[0] <= steps
                    wg.flush() if step % 10 else wg.empty_cache()

    together(work)
    assert_both_sides(x, steps)


def test_a_reader_sees_whole_writes(together):
    x = wg.zeros(min(large_size(), 30_000), "i4")
    compiled = wg.jit(lambda x: x.__iadd__(1).size)
    reads = numpy.array, lambda x: x + 1, wg.copy, lambda x: x[[0, -1]], lambda x: x - x[::-1]

    def work(number):
        for step in range(100):
            if number == 0:
                x.__iadd__(1) if step % 5 else compiled(x)
            else:
                assert numpy.ptp(numpy.asarray(reads[number % len(reads)](x))) == 0

    together(work)
    assert_both_sides(x, 100)


@pytest.mark.parametrize("placed", ["auto"], indirect=True)
def test_an_element_is_not_read_in_the_middle_of_a_write(together):
    x = wg.zeros(30_000, "i8")

    def work(number):
        for _ in range(3000):
            if number == 0:
                x.__iadd__(1)
            else:
                assert x[0] <= x[-1]

    together(work)


def test_the_first_views_of_an_array_share_its_elements(together):
    arrays = [wg.arange(THREADS // 2, dtype="i4") * 0 for _ in range(300)]
    together(lambda number: [x[number % 4 :][:1].fill(number % 4) for x in arrays])
    assert all(x.tolist() == [0, 1, 2, 3] for x in arrays)


def mixed_work():
    """Return the results of a loop that starts on the device. Their bits show where it ran."""
    x, found = wg.array(sample(large_size())) * 2, []
    for step in range(150):
        found.append(wg.sin(x[step % 40 :][:5]) * 3 + x[1])
        if step % 50 == 49:
            found.append(numpy.asarray(found[-1][:2]))
            x = wg.cos(x)
    return [numpy.asarray(y).tobytes() for y in found]


def test_results_have_the_same_bits_whatever_other_threads_do(together):
    alone = mixed_work()

    def work(number):
        if number < 3:
            return mixed_work()
        for _ in range(20):
            y = wg.array(sample(large_size())) * 2
            y[:2].tolist()
            wg.flush()

    assert together(work)[:3] == [alone] * 3


def while_another_thread_traces(work):
    tracing, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=wg.jit(lambda: tracing.set() or done.wait(60)))
    thread.start()
    try:
        assert tracing.wait(60)
        return work()
    finally:
        done.set()
        thread.join()


def small_work():
    with counted() as counts:
        x = wg.array([1.0, 2, 3])
        x[0] = x[1] * x[2]
        x[1:] += wg.sqrt(x[:2]) @ x[1:]
        found = x.tolist(), float(-x.sum()), x.copy().T.view("i8")[0].item()
    return found, counts["dispatches"], counts["uploads"], counts["downloads"]


def test_another_thread_s_jit_leaves_small_work_on_the_host():
    assert while_another_thread_traces(small_work) == (small_work()[0], 0, 0, 0)


def read_and_go_on():
    x = in_state(sample(5), "device")
    x.tolist()
    with counted() as counts:
        y = wg.sin(x)
    return y.tolist(), counts["dispatches"]


@pytest.mark.parametrize("work", [mixed_work, read_and_go_on])
def test_another_thread_s_jit_changes_no_placement(work):
    assert while_another_thread_traces(work) == work()


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: wg.apply_along_axis(f, 0, x),
        lambda f, x: wg.piecewise(x, [x > 0], [f]),
        lambda f, x: wg.fromfunction(f, x.shape),
        lambda f, x: wg.apply_over_axes(lambda y, axis: f(y), x, 0),
    ],
)
def test_a_callback_may_wait_for_another_thread(call):
    def callback(y):
        thread = threading.Thread(target=lambda: wg.ones(2) + wg.ones(2))
        thread.start()
        thread.join(20)
        assert not thread.is_alive()
        return y

    assert_same(call(callback, wg.array([0.0, 1, 2])), numpy.arange(3.0))


OPENING = """
import sys, threading, wgarray as wg
from concurrent.futures import ThreadPoolExecutor

sys.setswitchinterval(1e-5)
x, start = wg.array([0] * 8, "i4"), threading.Barrier(8)

def work(number):
    start.wait()
    for step in range(20):
        x[number] += 1
        if number % 2:
            assert (wg.ones((200_000, 1), "i4") * x)[-1, number] == step + 1
    return x.device

with ThreadPoolExecutor(8) as pool:
    print(len(set(pool.map(work, range(8)))), set(x.tolist()))
"""


@pytest.mark.native_only
@pytest.mark.thorough
@pytest.mark.parametrize("placed", ["auto"], indirect=True)
def test_threads_go_on_while_the_device_opens():
    done = run_python("-c", OPENING)
    assert done.stdout == "1 {20}\n", done.stderr

"""Eight threads on one device."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from support import assert_same, run_python

import wgarray as wg
from wgarray._core.storage import Owners

THREADS = 8


@pytest.fixture
def together():
    """Yield a function that calls `work(number)` in each thread, with frequent switches."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(THREADS) as pool:
        yield lambda work: list(pool.map(work, range(THREADS)))
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("steps", [12, pytest.param(300, marks=pytest.mark.slow)])
def test_computing_differentiating_and_reading(together, steps):
    host = numpy.arange(9000, dtype="f4") % 5
    shared = wg.array(host) + 0

    def loss(x):
        y = x * shared
        y[::2] *= 2
        return y.sum()

    slope = host * numpy.resize(numpy.float32([2, 1]), 9000)
    ways = wg.grad(loss), wg.jit(wg.grad(loss)), lambda x: wg.vmap(wg.grad(loss))(x[None])[0]

    def work(number):
        x = wg.full(9000, number, "f4")
        for step in range(steps):
            cycle = [x * 3, wg.array(host)]
            cycle.append(cycle)
            x += ways[(number + step) % 3](x)
            assert_same(x, number + (step + 1) * slope)
            assert shared[shared > 3].size == 1800
            gc.collect(1 if step % 4 == number % 4 else 0)

    together(work)


def test_the_owners_of_a_shared_node_are_used_only_under_the_lock(monkeypatch):
    x = wg.arange(9000.0, dtype="f4") % 5
    lock, held = x._storage.node.stream.lock, []

    def watch(name):
        method = getattr(Owners, name)
        monkeypatch.setattr(
            Owners, name, lambda *args: held.append((name, lock._is_owned())) or method(*args)
        )

    for name in ("__call__", "__contains__", "__setitem__", "pop"):
        watch(name)
    copy, chosen = x.copy(), x[x > 3]
    assert not list(chosen._gate.abandoned_sources())
    copy[x > 3] = chosen * 2
    assert copy[~(x > 3)].size == 7200 and copy.max() == 8
    assert len({name for name, _ in held}) == 4 and all(is_held for _, is_held in held)


def test_writes_to_separate_rows_of_one_array(together):
    table = wg.zeros((THREADS, 100), "i4")

    def work(number):
        for step in range(60):
            table[number] += number
            if step % 7 == 0:
                assert table[number, -1] == (step + 1) * number

    together(work)
    assert table[:, 0].tolist() == [60 * number for number in range(THREADS)]


def test_a_reader_sees_whole_writes(together):
    x, compiled = wg.zeros(9000, "i4"), wg.jit(lambda x: x.__iadd__(1).size)

    def work(number):
        for step in range(40):
            if number == 0:
                compiled(x) if step % 2 else x.__iadd__(1)
            else:
                assert numpy.ptp(numpy.asarray(x if number % 2 else x + 1)) == 0

    together(work)
    assert x[0] == 40


FIRST_USE = """
import os, sys, threading, wgarray as wg
from concurrent.futures import ThreadPoolExecutor
from wgarray._runtime import adapters

def on_another_device():
    return wg.ones(3, "f4", device=adapters.Device(99, adapters.enumerate_adapters()[0])).sum()

def use(work):
    start.wait()
    return work()

uses = [wg.devices, lambda: wg.ones(3, "f4").sum(), on_another_device, adapters.enumerate_adapters]
start = threading.Barrier(8)
sys.setswitchinterval(1e-6)
with ThreadPoolExecutor(8) as pool:
    found = list(pool.map(use, uses * 2))
print(found[0] == found[4], found[1] + found[5], found[2], repr(os.environ.get("XDG_RUNTIME_DIR")))
"""


@pytest.mark.native_only
@pytest.mark.parametrize("folder", [None, pytest.param("", marks=pytest.mark.thorough)])
def test_first_use_from_several_threads(folder):
    done = run_python("-Wignore", "-c", FIRST_USE, XDG_RUNTIME_DIR=folder)
    assert (done.stdout, done.stderr) == (f"True 6.0 3.0 {folder!r}\n", "")

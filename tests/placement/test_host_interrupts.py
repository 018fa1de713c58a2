"""Ctrl-C, signal handlers and forks, while arrays move between the host and the device."""

import sys

import numpy
import pytest
from faults.test_interrupts import REAL_SIGNALS, needs_timers, sweep
from sides import assert_both_sides, in_state, large_size, placed  # noqa: F401
from support import ROOT, run_python

import wgarray as wg
from wgarray._engine.open_devices import stream_of


def use_on_device(x):
    return x + x[::-1]


def read_until_fetched(x):
    return [x[:3].tolist() for _ in range(4)]


def use_until_dropped(x):
    return [x + 1 for _ in range(6)]


# For each move: the state that it starts from, and work that makes it. NumPy can do the work too.
MOVES = {
    "making a storage": ("host", lambda x: x[1:][::2].reshape(-1, 1)),
    "upload": ("host", use_on_device),
    "partial upload": ("patched", use_on_device),
    "fetch": ("device", read_until_fetched),
    "fetch after eviction": ("evicted", lambda x: x.__setitem__(1, -5)),
    "first write of an element": ("both", lambda x: x.__setitem__(1, -5)),
    "first write in place": ("both", lambda x: x[1:4].__imul__(3)),
    "first write by a function": ("both", lambda x: numpy.put(x, [1, 3], -5)),
    "second write": ("patched", lambda x: x[-4:].fill(-5)),
    "write on the device": ("patched", lambda x: x[1:].__iadd__(1)),
    "discard": ("both", use_until_dropped),
    "eviction": ("both", lambda x: stream_of().home.age_mirrors(100)),
    "jit": ("patched", lambda x: _increment(x) if wg.is_wgarray(x) else x[1:].__iadd__(1)),
}


@wg.jit
def _increment(x):
    x[1:] += 1


def start(name):
    """Return an array that is ready for a move, the move, and the values before and after it."""
    state, move = MOVES[name]
    before = numpy.arange(large_size(), dtype="i4")
    move(after := before.copy())
    return in_state(before, state), move, before, after


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", MOVES)
def test_an_interrupted_move_leaves_both_sides_right(name, stride):
    def scenario():
        x, move, before, after = start(name)
        view = x if name == "making a storage" else x[:]
        yield lambda: move(x)
        assert_both_sides(view, before, after)
        assert x[-1] == 77

    assert sweep(scenario, stride) >= 7


@pytest.mark.thorough
@needs_timers
def test_real_signals(placed):  # noqa: F811
    code = f"import placements\nwith placements.placement({placed!r}):\n exec({REAL_SIGNALS!r})"
    done = run_python("-X", "faulthandler", "-c", code, cwd=ROOT / "tests")
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


FORKS = """
import multiprocessing, os, threading, wgarray as wg

def total(x):
    return (x * 2 + shared).sum()

def outcome(pool, x):
    try:
        return int(pool.apply_async(total, [x]).get(60))
    except wg.DeviceError as error:
        return "'spawn'" in str(error)

def hold_the_lock():
    with shared._gate.readable.lock:
        held.set()
        forked.wait()

shared, held, forked = wg.ones(1, "i4") + 0, threading.Event(), threading.Event()
assert (wg.arange(1 << 20, dtype="i4") + shared).max() == 1 << 20
threading.Thread(target=hold_the_lock).start()
held.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    forked.set()
    print(*[outcome(pool, wg.ones(size, "i4")) for size in (5, 500_000, 2_000_000, 7)])
"""
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")


@pytest.mark.native_only
@pytest.mark.thorough
@needs_fork
@pytest.mark.parametrize("placed", ["auto"], indirect=True)
def test_a_forked_worker_does_small_work_and_refuses_large_work():
    done = run_python("-Wignore", "-c", FORKS)
    assert done.stdout == "15 True True 21\n", done.stderr

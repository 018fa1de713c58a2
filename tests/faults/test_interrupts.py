"""Ctrl-C, or any exception of a signal handler's, at each point of a flush or a transform."""

import contextlib
import gc
import itertools
import os
import signal
import sys
from inspect import CO_GENERATOR
from unittest import mock

import numpy
import pytest
from support import assert_same, run_python

import wgarray as wg
from wgarray._core import trace
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.open_devices import stream_of

HOST = numpy.arange(9000, dtype="int32")  # too large for a copy to be kept on the host
POINT = numpy.float32([1, 2, 3])
PACKAGE = os.path.dirname(wg.__file__)


class Alarm(Exception):
    pass


def interrupted(work, at, kind):
    """Interrupt `work` at the point numbered `at`, and return whether it came so far.

    A point is a place where Python could handle a signal.
    """
    points, is_raised = itertools.count(), False

    def watch(frame, event, function):
        nonlocal is_raised
        if event != "call" and event != "c_return":
            return
        code = frame.f_code
        # A generator that is being closed can pass no exception on, and Python handles no signal
        # between taking a lock and entering its `with` block.
        if code.co_flags & CO_GENERATOR or (event != "call" and function.__name__ == "__enter__"):
            return
        # NumPy clears what `__buffer__` raises, and no code can catch it before that has begun.
        if event == "call" and code.co_name == "__buffer__":
            return
        if code.co_filename.startswith(PACKAGE) and next(points) == at:
            is_raised = True
            raise kind

    gc.disable()
    try:
        sys.setprofile(watch)
        work()
    except kind:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    assert not is_raised, f"the exception at point {at} was swallowed"
    return False


def flush():
    x = wg.array(HOST)
    view, before = x[::2], x.copy()
    x[1:] += x[:-1]
    total, sorted_ = x.sum(dtype="i4"), wg.sort(-view[:50])
    want = HOST.copy()
    want[1:] += HOST[:-1]
    yield lambda: numpy.asarray(x)
    assert_same([x, before, view], [want, HOST, want[::2]])
    assert_same([total, sorted_], [want.sum(dtype="i4"), numpy.sort(-want[:100:2])])


def postponed_flushes():
    x, stream = wg.array(HOST), stream_of()
    x[1:] += x[:-1]
    want, steps = HOST.copy(), []
    want[1:] += HOST[:-1]

    def work():
        for n in range(3):
            stream.flush_when_compiled()
            steps.append(x + n)
        wg.synchronize()

    with mock.patch.object(LoadedPlan, "is_compiled", lambda self: False):
        yield work
    assert_same([x, *steps], [want, *(want + n for n in range(len(steps)))])


def upload_and_write():
    x = wg.array(HOST)
    yield lambda: (x.__iadd__(numpy.tile(HOST, (2, 1))[1]), wg.synchronize())
    assert x.tolist() in (HOST.tolist(), (2 * HOST).tolist())


@wg.jit
def _step(a, b):
    a += b
    b[...] = a[::-1]
    return a.sum()


def compiled_step():
    """Check that an interrupted step has written both of its arguments, or neither."""
    a, b = wg.array(POINT), wg.ones(3, "f4")
    yield lambda: float(_step(a, b))
    assert [a.tolist(), b.tolist()] in ([[1, 2, 3], [1, 1, 1]], [[2, 3, 4], [4, 3, 2]])


def masked_update():
    x = wg.array(POINT)
    kept, other = x[x > 1], x[x > 2] * 2
    yield lambda: (kept.__iadd__(1), x.__setitem__(x > 1, kept), len(kept), wg.synchronize())
    assert other.tolist() == [6]
    states = ([1, 2, 3], [2, 3]), ([1, 2, 3], [3, 4]), ([1, 3, 4], [3, 4])
    assert (x.tolist(), kept.tolist()) in states


def _energy(x, weights):
    y = x * weights
    y[1:] += y[:-1]
    return (y * y).sum()


def _transformed(call):
    def scenario():
        x, weights = wg.array(POINT), wg.array(POINT)
        yield lambda: wg.tree.map(numpy.asarray, call(lambda x: _energy(x, weights), x))
        assert_same([x, weights], [POINT, POINT])
        assert_same(wg.grad(_energy)(x, weights), numpy.float32([12, 72, 78]))

    return scenario


SCENARIOS = {
    "flush": flush,
    "postponed flushes": postponed_flushes,
    "upload and write": upload_and_write,
    "compiled step": compiled_step,
    "masked update": masked_update,
    "grad": _transformed(lambda f, x: wg.grad(f)(x)),
    "jvp": _transformed(lambda f, x: wg.jvp(f, (x,), (x,))),
    "vmap": _transformed(lambda f, x: wg.vmap(f)(x[None])),
    "tracing": _transformed(lambda f, x: wg.jit(f)(x)),
    "scan": _transformed(lambda f, x: wg.scan(lambda c, y: (c + y, f(c)), x, x)),
    "checkpoint": _transformed(lambda f, x: wg.grad(wg.checkpoint(f))(x)),
}


def sweep(scenario, stride):
    """Interrupt each run of a scenario at a later point, until one reaches its end."""
    hook = sys.gettrace()
    for at in itertools.chain([-1, -1], itertools.count(0, stride)):
        steps = scenario()
        was_cut = interrupted(next(steps), at, (KeyboardInterrupt, Alarm)[at // stride % 2])
        assert not trace.in_progress() and trace.capturing() is None, at
        next(steps, None)
        assert sys.gettrace() is hook, at
        if at >= 0 and not was_cut:
            return at


@pytest.mark.parametrize("stride", [23, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_array_stays_right(name, stride):
    assert sweep(SCENARIOS[name], stride) > 50


def test_a_trace_that_raises_leaves_its_arrays_as_they_were():
    state = wg.array(POINT)

    def fails(*_):
        state[...] = 7
        raise Alarm

    for call in (wg.jit(fails), lambda x: wg.scan(fails, x, x)):
        with pytest.raises(Alarm):
            call(wg.array(POINT))
        assert_same(state, POINT)


REAL_SIGNALS = """
import random, signal, numpy, wgarray as wg

def interrupt(*_):
    raise KeyboardInterrupt

@wg.jit
def step(a, b):
    a += 1
    b += 2

def work(n):
    global x
    step(a, b)
    x += 1
    fresh = wg.array(numpy.ones(20_000 + 997 * (n % 60), "i4"))
    assert (numpy.asarray(x + fresh[:9000]) == x[0].item() + 1).all()
    if n % 16 == 0:
        wg.empty_cache()

a, b, x = (wg.zeros(9000, "i4") for _ in range(3))
work(0)
signal.signal(signal.SIGALRM, interrupt)
random.seed(0)
for n in range(400):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-3))
        for _ in range(3):
            work(n)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
    assert (2 * a == b).all() and (x == x[0]).all() and (a == a[0]).all()
work(0)
print("done")
"""

needs_timers = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no interval timer")


@pytest.mark.thorough
@needs_timers
def test_real_signals():
    done = run_python("-X", "faulthandler", "-c", REAL_SIGNALS)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@needs_timers
def test_a_handler_that_uses_arrays_is_served_or_refused():
    x, seen = wg.zeros(9000, "i4"), []

    def handler(*_):
        with contextlib.suppress(RuntimeError):
            seen.append(numpy.asarray(x + 0))
        signal.setitimer(signal.ITIMER_REAL, 7e-4)

    before = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 7e-4)
        for step in range(300):
            x += 1
            assert x[-1] == step + 1
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert all((values == values[0]).all() for values in seen)

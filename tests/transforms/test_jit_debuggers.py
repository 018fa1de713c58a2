"""`jit` shares Python's tracing hook with debuggers and profilers."""

import collections
import cProfile
import sys
import types

import pytest

import wgarray as wg

pytestmark = [pytest.mark.native_only, pytest.mark.usefixtures("hook")]


def test_a_debugger_and_a_profiler_see_the_traced_code():
    def f(x):
        return x * options.gain

    def note(frame, event, _):
        seen[event] += frame.f_code is f.__code__
        return note

    options, seen, before = types.SimpleNamespace(gain=1), collections.Counter(), sys.gettrace()
    try:
        sys.settrace(note)
        with cProfile.Profile():
            jitted = wg.jit(f)
            assert [jitted(wg.ones(1)).item() for options.gain in (3, 4)] == [3, 4]
        assert sys.gettrace() is note and seen["line"] >= 2
    finally:
        sys.settrace(before)


def test_a_debugger_that_takes_over_one_frame():
    def f(x):
        sys._getframe().f_trace = None
        return x * options.gain

    options, f = types.SimpleNamespace(), wg.jit(f)
    assert [f(wg.ones(1)).item() for options.gain in (1, 2)] == [1, 2]


def test_a_debugger_that_starts_midway_keeps_its_hook(hook):
    def f(x):
        sys.settrace(debugger)
        return x * options.gain

    def debugger(*_):
        return None

    options, before, f = types.SimpleNamespace(), sys.gettrace(), wg.jit(f)
    for options.gain in (1, 2):
        try:
            assert f(wg.ones(1)).item() == options.gain and sys.gettrace() is debugger
        finally:
            sys.settrace(before)

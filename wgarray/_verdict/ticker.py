"""Chooses the moments at which a running script is sampled.

A thread can look only when it gets the GIL. So by itself it would blame a whole loop on the one
call in it that lets the GIL go. A timer's signal has no such bias, but is handled only between
bytecodes, and only while the process uses the CPU. So the signal takes the samples, and a thread
takes those that the signal is late for. Windows has only the thread.
"""

import contextlib
import dis
import functools
import itertools
import operator
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from wgarray._interop.python import stacks, start_unlisted_thread

# The time between samples is this share of the run so far, within these bounds in seconds.
INTERVAL_SHARE, SHORTEST, LONGEST = 0.02, 0.004, 0.016
OVERDUE = 4  # after this many intervals, the thread waits for the timer no longer

# A signal that comes during a compiled operator, such as that of a plain NumPy array, is handled
# only on a later line. So for a while after seeing one, the thread looks this often.
ALERT_INTERVAL, ALERT_SECONDS = 0.0004, 0.25
_OPERATORS = ("BINARY_", "UNARY_", "COMPARE_OP", "STORE_SUBSCR", "STORE_SLICE")
_PLACE = operator.attrgetter("f_code", "f_lineno", "f_globals")
_INSTRUCTION = operator.attrgetter("f_code", "f_lasti")


class Call(NamedTuple):
    """One frame of a stack."""

    file: str
    line: int
    module: str


Stack = list[Call]  # innermost first


def _innermost(thread: int, own: FrameType | None = None) -> Iterator[FrameType | None]:
    """Give a thread's innermost frame, or `own` for this thread, when it is asked for."""
    if thread == threading.get_ident():
        return iter([own])
    return map(operator.methodcaller("get", thread), itertools.starmap(stacks, [()]))


def _snapshots(own: FrameType | None) -> dict[int, Stack]:
    """Describe each thread's stack, with `own` for this one's.

    A frame that outlived its call would keep temporary arrays alive, and so change the kernels.
    Frames are therefore held only by compiled iterators, during which no other thread runs.
    """
    found: dict[int, Stack] = {}
    threads: list[int] = next(map(list, itertools.starmap(stacks, [()])))
    for thread in threads:
        steps: Iterator[Any] = itertools.chain(_innermost(thread, own), itertools.repeat("f_back"))
        frames = itertools.takewhile(bool, itertools.accumulate(steps, getattr))
        for code, line, names in list(map(_PLACE, frames)):
            call = Call(code.co_filename, line or 0, str(names.get("__name__")))
            found.setdefault(thread, []).append(call)
    return found


class Ticker:
    """Calls `sample` with each thread's stack, and `visit` in the main thread with its own."""

    def __init__(
        self,
        sample: Callable[[dict[int, Stack]], None],
        visit: Callable[[FrameType], None],
        is_own: Callable[[str], bool],
    ) -> None:
        self._sample, self._visit, self._is_own = sample, visit, is_own
        self._sampling = threading.Lock()
        self._is_on = True
        self._began = self._sampled_at = time.perf_counter()
        self._interval = SHORTEST
        self._handler = self._on_signal

    def _has_timer(self) -> bool:
        return sys.platform != "win32" and signal.getsignal(signal.SIGPROF) is self._handler

    def _is_due(self) -> bool:
        return not self._has_timer() or not signal.getitimer(signal.ITIMER_PROF)[0]

    def _tick(self, frame: FrameType | None) -> None:
        """Take a sample, in which this thread is at `frame`, and set the timer for the next."""
        if self._sampling.locked():
            return
        with self._sampling:
            if self._is_on:
                self._sample(_snapshots(frame))
                self._sampled_at = time.perf_counter()
                age = self._sampled_at - self._began
                self._interval = min(max(INTERVAL_SHARE * age, SHORTEST), LONGEST)
                if self._is_on and self._has_timer():
                    signal.setitimer(signal.ITIMER_PROF, self._interval)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        with contextlib.suppress(RecursionError):  # the script may be near its limit
            if self._is_due():
                self._tick(frame)
            if frame is not None:
                self._visit(frame)

    def _is_in_operator(self) -> bool:
        """Return whether the main thread is in a compiled operator of the user's own code."""
        main = _innermost(threading.main_thread().ident or 0)
        code, position = next(map(_INSTRUCTION, filter(None, main)), (None, 0))
        if code is None or not self._is_own(code.co_filename):
            return False
        return dis.opname[code.co_code[position]].startswith(_OPERATORS)

    def _watch(self) -> None:
        alert_until = 0.0
        while self._is_on:
            used, is_alert = time.process_time(), time.perf_counter() < alert_until
            time.sleep(ALERT_INTERVAL if is_alert else self._interval)
            if self._has_timer() and self._is_in_operator():
                alert_until = time.perf_counter() + ALERT_SECONDS
            is_idle = not is_alert and time.process_time() - used < self._interval / 4
            is_overdue = time.perf_counter() - self._sampled_at > OVERDUE * self._interval
            if is_idle or is_overdue or self._is_due():
                self._tick(None)

    def _stop(self) -> None:
        self._is_on = False
        if self._has_timer():
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _exec(self, execute: Callable[..., None], *args: object, **kwargs: object) -> None:
        """Replace the process. The timer would outlive that, and kill the new program."""
        self._stop()
        execute(*args, **kwargs)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Take samples during a `with` block, which the main thread must enter."""
        if sys.platform != "win32":
            signal.signal(signal.SIGPROF, self._handler)
            signal.siginterrupt(signal.SIGPROF, False)
            signal.setitimer(signal.ITIMER_PROF, SHORTEST)
            for name in "execv", "execve":
                setattr(os, name, functools.partial(self._exec, getattr(os, name)))
        start_unlisted_thread(self._watch)
        try:
            yield
        finally:
            with self._sampling:
                self._stop()

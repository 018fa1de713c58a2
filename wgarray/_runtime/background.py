"""Calls into a driver that run in threads of their own, while the program goes on.

A `concurrent.futures` pool would not do. An interrupt can leave its locks held, and at exit it
finishes all that is queued. These threads are also unknown to `threading`, so that a program which
counts or joins its own threads does not meet them.
"""

import atexit
import contextlib
import gc
import os
import queue
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar, cast

from wgarray._interop.python import start_unlisted_thread

T = TypeVar("T", covariant=True)

MAX_THREADS = min(16, max(2, os.cpu_count() or 1))  # the most calls that run at once
POLL_SECONDS = 0.05  # Windows does not interrupt a wait for a lock, so no wait is longer

exiting = threading.Event()  # once this is set, no call begins in the background

# The collector's latest phase comes last. A callback written in Python could swallow an interrupt.
_phases = OrderedDict.fromkeys(["start", "stop"])
gc.callbacks.append(_phases.move_to_end)  # type: ignore[arg-type]


class _Workers:
    """The threads, which start as they are needed and then stay.

    Attributes:
        calls: The calls that no thread has taken.
        count: The number of threads.
        running: The calls that threads are making.
    """

    def __init__(self) -> None:
        self.calls: queue.SimpleQueue[BackgroundCall[object]] = queue.SimpleQueue()
        self.count = 0
        self.running: set[BackgroundCall[object]] = set()

    def accept(self, call: "BackgroundCall[object]") -> bool:
        """Queue a call, and return True, unless there is no thread to make it."""
        if exiting.is_set():
            return False
        if self.count < MAX_THREADS and self.count <= len(self.running) + self.calls.qsize():
            with contextlib.suppress(RuntimeError):  # the system has no more threads
                start_unlisted_thread(self._work)
                self.count += 1
        if self.count:
            self.calls.put(call)
        return self.count > 0

    def _work(self) -> None:
        while True:
            self.calls.get().run(self.running)


_workers = _Workers()


class BackgroundCall(Generic[T]):
    """A call that begins as soon as a thread is free. If it cannot, `result` makes it instead.

    `result` also does that if the thread is held up, so the call must be safe to make twice.

    Attributes:
        is_done: Whether the call has ended, or will not run in the background.
    """

    def __init__(self, function: Callable[[], T], is_threaded: bool = True) -> None:
        self._function = function
        self._outcome: tuple[T | None, BaseException | None] | None = None
        self._latch = threading.Lock()
        self._latch.acquire()
        self.is_done = False
        if not (is_threaded and _workers.accept(self)):
            self.is_done = True

    def run(self, running: set["BackgroundCall[object]"]) -> None:
        """Make the call in this thread, as a member of `running`, unless Python is exiting."""
        running.add(self)
        try:
            if not exiting.is_set():
                self._outcome = self._function(), None
        except BaseException as error:
            self._outcome = None, error
        self.is_done = True
        running.discard(self)
        self._latch.release()

    def wait(self) -> None:
        """Return once the call has ended, or if it may never end.

        The collector runs finalisers in any thread, and one may need a lock that the caller holds.
        At exit, Python ends the threads that might have taken the call.
        """
        while not self.is_done:
            if self._latch.acquire(timeout=POLL_SECONDS):
                self._latch.release()
            elif [*_phases][-1] == "start" or (exiting.is_set() and self not in _workers.running):
                return

    def result(self) -> T:
        """Wait for the call, and return its result or raise its error."""
        self.wait()
        if self._outcome is None:
            self._outcome = self._function(), None
        found, error = self._outcome
        if error is not None:
            raise error
        return cast(T, found)


@atexit.register
def _finish() -> None:
    """Drop the calls that have not begun. A driver may crash if the process ends during one."""
    exiting.set()
    for call in _workers.running.copy():
        while not call.is_done:
            call.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Workers.__init__(_workers))

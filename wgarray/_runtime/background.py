"""Calls into a driver that run in threads of their own, while the program goes on.

A `concurrent.futures` pool would not do. An interrupt can leave its locks held, and at exit it
finishes all that is queued. These threads are also unknown to `threading`, so that a program which
counts or joins its own threads does not meet them.
"""

import atexit
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar, cast

from wgarray._interop.python import start_unlisted_thread

T = TypeVar("T")

MAX_THREADS = min(16, os.cpu_count() or 1)  # the most calls that run at once
POLL_SECONDS = 0.05  # Windows does not interrupt a wait for a lock, so no wait is longer

_turns = threading.Semaphore(MAX_THREADS)
_running: set["BackgroundCall[object]"] = set()
exiting = threading.Event()  # once this is set, no call begins in the background


class BackgroundCall(Generic[T]):
    """A call that begins as soon as a core is free. If it cannot, `result` makes it instead.

    Attributes:
        is_done: Whether the call has ended, or will not run in the background.
    """

    def __init__(self, function: Callable[[], T], is_threaded: bool = True) -> None:
        self._function = function
        self._outcome: tuple[T | None, BaseException | None] | None = None
        self._latch = threading.Lock()
        self._latch.acquire()
        self.is_done = not is_threaded
        if is_threaded:
            try:
                start_unlisted_thread(self._run)
            except RuntimeError:  # Python is exiting, or the system has no more threads
                self.is_done = True

    def _run(self) -> None:
        listed = cast("BackgroundCall[object]", self)
        try:
            with _turns:
                _running.add(listed)
                if not exiting.is_set():
                    self._outcome = self._function(), None
        except BaseException as error:
            self._outcome = None, error
        finally:
            self.is_done = True
            _running.discard(listed)
            self._latch.release()

    def wait(self) -> None:
        """Return once no thread is making the call."""
        while not self.is_done:
            if self._latch.acquire(timeout=POLL_SECONDS):
                self._latch.release()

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
    for call in _running.copy():
        call.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)

"""Following the Python code that one thread runs, without disturbing a debugger or a profiler.

Python has two hooks for this. The one of `sys.settrace` reports each line. If a debugger or a tool
of coverage has it, the one of `sys.setprofile` serves instead, which reports only calls.
"""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Interest(enum.Enum):
    """What an observer wants to see of a frame."""

    FOLLOW = enum.auto()
    SKIP = enum.auto()  # nothing, though it is asked about the frames that this one calls
    MUTE = enum.auto()  # nothing, nor of any frame that this one calls


class CodeObserver(Protocol):
    """What is told of the code that runs."""

    def interest_in(self, frame: FrameType) -> Interest: ...

    def enter(self, frame: FrameType, variables: Mapping[str, object]) -> None:
        """Note that a frame starts or resumes."""

    def step(self, frame: FrameType, variables: Mapping[str, object], line: int | None) -> None:
        """Note that a frame is about to run a line, or with None that it may run any."""


def _is_monitored_by_debugger() -> bool:
    """Return whether a debugger uses `sys.monitoring`. It may still take over frames' hooks."""
    monitoring: Any = getattr(sys, "monitoring", None)
    return monitoring is not None and monitoring.get_tool(monitoring.DEBUGGER_ID) is not None


class Stepper:
    """Runs some work, and tells an observer of its code.

    Attributes:
        is_complete: Whether the observer saw all of the work. It does not if both hooks are taken,
            if a debugger takes ours midway, or if the work is run from a debugger's prompt.
    """

    def __init__(self, observer: CodeObserver) -> None:
        self.is_complete = False
        self._observer = observer
        self._muted: FrameType | None = None
        self._has_heard = self._is_over = False
        self._unfinished = 0  # the frames whose lines were asked for, and whose ends have not come

    def run(self, work: Callable[[], T]) -> T:
        """Call `work`, and return its result."""
        get: Callable[[], object]
        put: Callable[[Any], None]
        is_debugged = _is_monitored_by_debugger()
        if sys.gettrace() is None and not is_debugged:
            get, put, hook = sys.gettrace, sys.settrace, self._on_call
        elif sys.getprofile() is None:
            get, put, hook = sys.getprofile, sys.setprofile, self._on_profile
        else:
            return work()
        try:
            put(hook)
            return work()
        finally:
            try:
                is_undisturbed = is_debugged or not _is_monitored_by_debugger()
                is_whole = self._has_heard and not self._unfinished and get() is hook
                self.is_complete = is_whole and is_undisturbed
            finally:  # an interrupt may come after any call
                self._muted, self._is_over = None, True  # so that the hook may remove itself
                if get() is hook:
                    put(None)

    def _tell(self, frame: FrameType, line: int | None, is_entry: bool) -> None:
        variables = frame.f_locals
        if is_entry:
            self._observer.enter(frame, variables)
        self._observer.step(frame, variables, line)
        # Before 3.13, Python copies the locals back after a hook. Reading them again keeps it from
        # undoing what another thread has meanwhile stored in a shared variable.
        frame.f_locals  # noqa: B018

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if self._is_over:
            sys.settrace(None)
        if self._is_over or self._muted is not None:
            return None
        self._has_heard, interest = True, self._observer.interest_in(frame)
        if interest is Interest.SKIP:
            return None
        self._unfinished += 1
        if interest is Interest.MUTE:
            self._muted, frame.f_trace_lines = frame, False
        else:
            self._tell(frame, frame.f_lineno or frame.f_code.co_firstlineno, is_entry=True)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and self._muted is None:
            self._tell(frame, frame.f_lineno, is_entry=False)
        elif event == "return":
            self._unfinished -= 1
            if frame is self._muted:
                self._muted, frame.f_trace_lines = None, True
            frame.f_trace = None  # a generator's frame outlives the work
            return None
        return self._on_event

    def _on_profile(self, frame: FrameType, event: str, _: object) -> None:
        if self._is_over:
            sys.setprofile(None)
        elif event == "call" and self._muted is None:
            self._has_heard, interest = True, self._observer.interest_in(frame)
            if interest is Interest.FOLLOW:
                self._tell(frame, None, is_entry=True)
            elif interest is Interest.MUTE:
                self._muted = frame
        elif event == "return" and frame is self._muted:
            self._muted = None

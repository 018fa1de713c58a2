"""Traces: the transforms in progress. The innermost trace sees an operation first.

A trace knows its values by the marks that it puts on their storages, so they may cross threads.
A capture is the exception: it sees every operation of its own thread.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.links import Link
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage, discard_mirror
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._errors import TracingError, with_user_line

if TYPE_CHECKING:
    from wgarray._engine.capture import CaptureTrace
    from wgarray._engine.stream import Stream

T = TypeVar("T")
Mark = TypeVar("Mark")  # what a trace notes on each storage that it follows

_depths = itertools.count()
_stack: ContextVar[tuple[Trace[Any], ...]] = ContextVar("traces", default=())
current_capture: ContextVar[CaptureTrace | None] = ContextVar("capture", default=None)

in_progress = _stack.get  # returns this thread's traces, outermost first
capturing = current_capture.get  # returns this thread's innermost capture, or None

# The captures that are open in any thread, and None for each call of a `device_only` function.
# Testing this is quicker than calling `capturing`.
device_only_scopes: list[CaptureTrace | None] = []

# The traces of all threads that lie inside no other, and what to call as one of them begins.
outermost: set[Trace[Any]] = set()
before_outermost: list[Callable[[], None]] = []

# What to call once, as soon as a thread has left all its traces or has replayed a write.
postponed: list[Callable[[], None]] = []


def run_postponed() -> None:
    """Make the calls in `postponed`, unless this thread is inside a trace."""
    if not in_progress() and capturing() is None:
        for _ in range(len(postponed)):  # a call may postpone itself again
            try:
                call = postponed.pop(0)
            except IndexError:  # another thread has made it
                return
            call()


class Setting(Generic[T]):
    """Sets a context variable for a `with` block.

    An interrupt can skip the end of such a block. Use it only inside a trace, whose own end also
    restores the variable.
    """

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


class Trace(Generic[Mark]):
    """One call of a transform, which interprets the operations on the values that it has marked.

    Attributes:
        name: The transform that the user called, for messages.
        depth: A number that is larger for a trace that began later, and so lies further inside.
        open: Whether the trace is in progress. The marks of a closed trace mean nothing.
        differentiates: Whether it takes a derivative.
        hides_values: Whether the values that it marks have no elements to read.
        is_optional: Whether its marks may be dropped from a value that another library needs.
        lanes: In `vmap`, the number of each element within the batch.
        links: What ties the copies that stand in for views to their arrays, while it is open.
        before_closing: What to call once its work has returned, while it is still open.
    """

    differentiates = False
    hides_values = False
    is_optional = False
    lanes: Value | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.depth = 0
        self.open = False
        self.links: list[Link] = []
        self.before_closing: list[Callable[[], None]] = []

    def run_inside(self, work: Callable[[], T]) -> T:
        """Call `work` with this as the innermost trace.

        This is no context manager, because an interrupt could skip the end of a `with` block.
        """
        before, outer = (self.depth, self.open), _stack.get()
        try:
            self.depth, self.open = next(_depths), True
            _stack.set((*outer, self))
            if not outer:
                outermost.add(self)
                for prepare in before_outermost:
                    prepare()
            found = work()
            while self.before_closing:
                self.before_closing.pop()()
            return found
        finally:
            self.depth, self.open = before
            try:
                _stack.set(outer)
            finally:  # an interrupt may come after any call
                outermost.discard(self)
                while self.links:
                    self.links.pop().cut()
                if postponed:
                    run_postponed()

    def suspended(self) -> Setting[tuple[Trace[Any], ...]]:
        """Hide this trace and those inside it for a `with` block, in which it calls a rule."""
        return Setting(_stack, tuple(trace for trace in _stack.get() if trace.depth < self.depth))

    def mark(self, storage: Storage, mark: Mark) -> None:
        """Follow a storage from now on. Its elements then stay on the device."""
        discard_mirror(storage)
        storage.marks = {**storage.marks, self: mark} if storage.marks else {self: mark}

    def mark_of(self, x: Value) -> Mark | None:
        """Return this trace's mark on a value, or None if it does not follow the value."""
        marks = x._storage.marks
        return marks.get(self) if marks else None

    def process_op(
        self, op: Op[Any], operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        """Interpret an operation, and return its result. A write returns its first operand."""
        raise NotImplementedError

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        """Interpret a higher-order op, and return its results."""
        raise NotImplementedError

    def before_overwrite(self, target: Value, source: Value) -> None:
        """Prepare for one value to replace the whole of another, if either of them is marked."""


def version_of(storage: Storage) -> tuple[object, ...]:
    """Return a token that changes whenever the storage is written."""
    return storage.node, *(x for k, x in (storage.marks or {}).items() if k.hides_values)


def innermost(operands: Sequence[Value], below: float = math.inf) -> Trace[Any] | None:
    """Return the trace that sees an operation next, among those whose depth is below a bound."""
    found: Trace[Any] | None = capturing()
    for x in operands:
        marks = x._storage.marks
        if marks is None:
            continue
        stale = True
        for trace in marks:
            if trace.open:
                stale = False
                if trace.depth < below and (found is None or trace.depth > found.depth):
                    found = trace
        if stale:
            x._storage.marks = None
    return found


def drop_optional_marks(storage: Storage) -> None:
    """Stop following a storage in each trace that can do without it."""
    if storage.marks and any(trace.is_optional for trace in storage.marks):
        storage.marks = {k: x for k, x in storage.marks.items() if not k.is_optional} or None


def under_derivative() -> bool:
    """Return whether this thread is inside a transform that differentiates."""
    return any(trace.differentiates for trace in in_progress())


def requires_grad(x: Value) -> bool:
    """Return whether a value is being differentiated, or may be later as part of a graph."""
    capture = capturing()
    if (capture is None and x._storage.marks is None) or not is_inexact(x.dtype):
        return False
    if capture is not None and capture.under_derivative and not capture.is_constant(x._storage):
        return True
    pending = [x._storage]
    while pending:
        for trace, mark in (pending.pop().marks or {}).items():
            if trace.open and trace.differentiates:
                return True
            if trace.open and trace.hides_values:
                pending.append(mark._storage)
    return False


def hiding_trace(x: Value) -> Trace[Any] | None:
    """Return the trace that keeps a value from being read, or None if it can be read."""
    for trace in x._storage.marks or ():
        if trace.open and trace.hides_values:
            return trace
    capture = capturing()
    return None if capture is None or capture.is_constant(x._storage) else capture


def is_traced(x: Value) -> bool:
    """Return whether only the shape and dtype of a value are known, as inside `jit` or `vmap`."""
    return hiding_trace(x) is not None


def innermost_hiding_trace() -> Trace[Any] | None:
    """Return the innermost of this thread's traces that runs Python code once for many values."""
    return next((trace for trace in reversed(in_progress()) if trace.hides_values), None)


def require_known(x: Value, problem: str, remedy: str) -> None:
    """Raise TracingError, with the user's line, if the elements of a value cannot be read."""
    trace = hiding_trace(x)
    if trace is not None:
        raise TracingError(with_user_line(f"{problem} inside {trace.name}", remedy))

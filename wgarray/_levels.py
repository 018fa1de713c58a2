"""The transforms in progress. Each is a level, and the innermost sees an operation first.

A level knows its values by the marks that it puts on their storages, so they may cross threads.
A capture is the exception: it sees every operation of its thread.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from wgarray._errors import TracingError, blamed
from wgarray._graph import Op, Storage, Value
from wgarray._view import Layout

T = TypeVar("T")

_depths = itertools.count()
_stack: ContextVar[tuple["Level", ...]] = ContextVar("levels", default=())
current_capture: ContextVar[Any] = ContextVar("capture", default=None)

in_progress = _stack.get  # this thread's levels, outermost first
capturing = current_capture.get  # its innermost capture, or None


class Setting:
    """A context variable's value for a block inside a level, whose own end also restores it."""

    def __init__(self, variable: ContextVar[Any], value: Any) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


class Level:
    """One call of a transform. `name` is what the user called."""

    differentiates = False
    hides_values = False  # whether what it marks has no value to read
    lanes: Value | None = None  # in `vmap`, each element's number within the batch

    def __init__(self, name: str) -> None:
        self.name = name
        self.depth = 0
        self.open = False
        # Copies that stand in for views, with their versions and the lines that made them.
        self.stand_ins: dict[Storage, tuple[Any, tuple[str, int]]] = {}

    def within(self, work: Callable[[], T]) -> T:
        """Be the innermost level for one call. An interrupt could skip a `with` block's end."""
        before, outer = (self.depth, self.open), _stack.get()
        try:
            self.depth, self.open = next(_depths), True
            _stack.set((*outer, self))
            found = work()
            for storage, (version, line) in self.stand_ins.items():
                if version_of(storage) != version:
                    problem = f"inside {self.name}, a row picked by a traced integer is a copy"
                    remedy = "it was written to, so write to the array itself, as in a[i, j] = x"
                    raise TracingError(blamed(problem, remedy, line))
            return found
        finally:
            self.stand_ins = {}
            self.depth, self.open = before
            _stack.set(outer)

    def aside(self) -> "Setting":
        """For the rules that this level calls, which only the levels outside it see."""
        return Setting(_stack, tuple(level for level in _stack.get() if level.depth < self.depth))

    def mark(self, storage: Storage, note: Any) -> None:
        """Storages share their dict of marks, so it is replaced and never changed."""
        storage.trace = {**storage.trace, self: note} if storage.trace else {self: note}

    def mark_of(self, x: Value) -> Any:
        trace = x._storage.trace
        return trace.get(self) if trace else None

    def run(self, op: Op, operands: Sequence[Value], scalars: bytes, tape: Any) -> Value:
        """Do an operation. The result of a write is its first operand."""
        raise NotImplementedError

    def invoke(self, routine: "Routine", inputs: Sequence[Value]) -> list[Value]:
        raise NotImplementedError

    def spreading(self, storage: Storage) -> None:
        """A marked value is about to replace all that a storage holds."""


class Routine:
    """An operation that the host steers, such as a loop. It may have many results.

    Its rules are given plain values, and work by making further operations and routines.
    """

    inline = False  # whether `evaluate` reads nothing, so that `jit` may trace through it
    destination: Any = None  # the tape of its results, if that is not the tape of its inputs

    def results(self, inputs: Sequence[Value]) -> list[Layout]:
        raise NotImplementedError

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        raise NotImplementedError

    def batch(
        self, level: Any, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """The results, and which have a batch axis. In all that have one, it is the first."""
        raise NotImplementedError

    def push_forward(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        """The results and their tangents. None stands for zero."""
        raise NotImplementedError

    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        """The results and a function from their cotangents to those of the inputs.

        Returning None has `push_forward` transposed instead.
        """
        return None


def version_of(storage: Storage) -> tuple[Any, ...]:
    """Changes whenever a storage is written."""
    return storage.node, *(x for k, x in (storage.trace or {}).items() if k.hides_values)


def innermost(operands: Sequence[Value], below: float = math.inf) -> Level | None:
    """The level that sees an operation next, among those outside a depth."""
    found = capturing()
    for x in operands:
        trace = x._storage.trace
        if trace is None:
            continue
        stale = True
        for level in trace:
            if level.open:
                stale = False
                if level.depth < below and (found is None or level.depth > found.depth):
                    found = level
        if stale:
            x._storage.trace = None
    return found


def under_derivative() -> bool:
    return any(level.differentiates for level in in_progress())


def is_followed(x: Value) -> bool:
    """Whether a value is being differentiated, or may be later, as part of a captured program."""
    capture = capturing()
    if (capture is None and x._storage.trace is None) or x.dtype.kind not in "fc":
        return False
    if capture is not None and capture.under_derivative and not capture.is_constant(x._storage):
        return True
    pending = [x._storage]
    while pending:
        for level, note in (pending.pop().trace or {}).items():
            if level.open and level.differentiates:
                return True
            if level.open and level.hides_values:
                pending.append(note._storage)
    return False


def tracer_of(x: Value) -> Level | None:
    """The level, if any, that keeps a value from being read."""
    for level in x._storage.trace or ():
        if level.open and level.hides_values:
            return level
    capture = capturing()
    return None if capture is None or capture.is_constant(x._storage) else capture


def is_traced(x: Value) -> bool:
    return tracer_of(x) is not None


def thread_tracer() -> Level | None:
    """The innermost of this thread's levels that runs Python code once for many values."""
    return next((level for level in reversed(in_progress()) if level.hides_values), None)


def require_known(x: Value, problem: str, remedy: str) -> None:
    level = tracer_of(x)
    if level is not None:
        raise TracingError(blamed(f"{problem} inside {level.name}", remedy))

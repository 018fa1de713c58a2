"""The watch over one trace of a jitted function, which says what became of its surroundings."""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy

from wgarray import tree
from wgarray._array.core import Array
from wgarray._engine.capture import CaptureTrace
from wgarray._errors import TracingError, with_user_line
from wgarray._interop.stepping import Stepper
from wgarray._modules.base import ModuleBase
from wgarray._transforms.guards import authors
from wgarray._transforms.guards.facts import DrawState, Fact, Log, Unchanged, host_draw_error
from wgarray._transforms.guards.guard import JitGuard
from wgarray._transforms.guards.kinds import ATOMS, nested
from wgarray._transforms.guards.ledger import FactLedger
from wgarray._transforms.guards.reading import CodeReader
from wgarray._transforms.guards.surroundings import Surroundings

R = TypeVar("R")

_CONSTANTS = tuple, numpy.dtype


def _arrays_in(values: Iterable[object]) -> list[Array]:
    return [x for x in nested(values) if issubclass(type(x), Array)]  # type: ignore[misc]


def _static_parts(treedef: tree.Structure) -> list[object]:
    """Return the objects that the copy of a tree shares with it, such as a module's config."""
    parts = [x for x in nested([treedef]) if not isinstance(x, tuple | frozenset)]
    return [x for x in parts if not isinstance(x, type) or authors.follows_class(x)]


class Watch:
    """Follows a function while it is traced."""

    def __init__(self) -> None:
        self._ledger = FactLedger()
        self._surroundings = Surroundings(self._ledger)
        self._stepper = Stepper(CodeReader(self._ledger, self._surroundings))
        self._changed: list[Fact] = []

    def run(
        self,
        fun: Callable[..., R],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        static: Sequence[object],
        treedef: tree.Structure,
    ) -> R:
        """Call a function. `static` are the objects among its arguments that are not copies."""
        self._surroundings.escape_all([fun])
        self._ledger.name = "an argument"
        self._surroundings.escape_all([*static, *_static_parts(treedef)])
        return self._stepper.run(lambda: fun(*args, **kwargs))

    def is_outside(self, x: object) -> bool:
        """Return whether the function has found an object in its surroundings."""
        return self._ledger.is_outside(x)

    def outside_origins(self) -> set[int]:
        """Return the origins of the modules that the function has found in its surroundings."""
        return {x._origin.number for x in self._ledger.outside() if issubclass(type(x), ModuleBase)}

    def _is_printing(self, fact: Fact) -> bool:
        """Return whether a change only adds constants to a list that the function never reads."""
        if type(fact) is not Log:
            return False
        is_read = any(key[0] == id(fact.items) for key in self._ledger.facts)
        added = nested(fact.exchanged()[1])
        return not is_read and all(type(x) in ATOMS or isinstance(x, _CONSTANTS) for x in added)

    def undo(self) -> None:
        """Put back all that the function has changed outside itself."""
        for fact in reversed(self._ledger.facts.values()):
            if not fact.holds():
                fact.restore()

    def finish(self, capture: CaptureTrace) -> None:
        """Find the changes, and raise TracingError for a draw on the host or a rebound array."""
        facts = self._ledger.facts.values()
        self._changed = [x for x in facts if not (x.holds() or self._is_printing(x))]
        outside = set(capture.outside)
        for fact in self._changed:
            if isinstance(fact, DrawState):
                raise host_draw_error("jit", fact.line)
            lost, gained = map(_arrays_in, fact.exchanged())
            storages = [x._storage for x in gained]
            if lost and not all(capture.is_constant(x) or x in outside for x in storages):
                problem = f"inside jit, an array from outside is rebound through {fact.name}"
                remedy = "write it in place, as in x[...] = value, or return the new value"
                raise TracingError(with_user_line(problem, remedy, fact.line))
        if self._ledger.threads_line is not None and capture.written_elsewhere():
            problem = "code inside jit uses another thread, which writes an array that it reads"
            remedy = "do that work in the calling thread"
            raise TracingError(with_user_line(problem, remedy, self._ledger.threads_line))

    def unrepeatable(self, results: Sequence[object]) -> str | None:
        """Return what the function did that no replay can, given the leaves of its result."""
        if not self._stepper.is_complete:
            return "runs under a debugger or a profiler that hides its code"
        if self._changed:
            file, line = self._changed[0].line
            return f'changes {self._changed[0].name}, at "{file}", line {line}'
        for x in results:
            is_mutable = isinstance(x, types.SimpleNamespace | set | deque | bytearray)
            is_instance = authors.follows_class(type(x)) and hasattr(x, "__dict__")
            if (is_mutable or is_instance) and not self._ledger.is_outside(x):
                return f"returns a new {type(x).__name__} that is not a tree"
        return self._ledger.unrepeatable

    def stored_arrays(self) -> list[Array]:
        """Return the device arrays that the function has put into outside objects."""
        return _arrays_in(x for fact in self._changed for x in fact.exchanged()[1])

    def guard(self) -> JitGuard:
        """Return the guard of all that the function read."""
        facts = self._ledger.facts.values()
        kept = [x for x in facts if not isinstance(x, DrawState | Unchanged)]
        return JitGuard(kept, self._ledger.arrays, self._ledger.pinned)

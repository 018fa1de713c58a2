"""The closure constants of a function with a custom derivative: the arrays that it closes over."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from wgarray._core.storage import Storage
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._engine.apply import replace, share, whole
from wgarray._errors import with_user_line
from wgarray._primitives.elementwise import copy

T = TypeVar("T")


def traced_closure_error() -> TypeError:
    """Return the error for a closure constant that a transform would have to see."""
    problem = "a function with a custom derivative closes over a transformed value"
    return TypeError(with_user_line(problem, "pass that value as an argument"))


def require_no_traced_closure(results: Sequence[Value], trace: Trace[T]) -> None:
    """Raise TypeError if a rule's results have a mark of this trace, or of one inside it.

    The rule's arguments had no such marks, so one can only have come from a closure constant.
    """
    for x in results:
        if any(other.open and other.depth >= trace.depth for other in x._storage.marks or ()):
            raise traced_closure_error()


class Closure:
    """The storages that a custom function closes over, turned into its inputs and results.

    Inside a graph, the function runs after the capture has ended, when those storages hold other
    values or none. So their contents become its last inputs, and the new contents of those that it
    writes become its first results.

    Attributes:
        storages: Those that the function only reads, and then those that it writes.
        written: Those that it writes.
    """

    def __init__(self, read: Sequence[Storage] = (), written: Sequence[Storage] = ()) -> None:
        self.storages, self.written = [*read, *written], written

    def constants(self, per_input: Sequence[T]) -> Sequence[T]:
        """Return the entries that belong to the closure, from a list with one for each input."""
        return per_input[len(per_input) - len(self.storages) :]

    def call(
        self, function: Callable[[list[Value]], T], inputs: Sequence[Value]
    ) -> tuple[list[Value], T]:
        """Call a function on the first inputs, while the closure's storages hold the last ones.

        Return the new contents of `written`, and the function's result. The storages have their
        old contents again afterwards.
        """
        before = [share(whole(storage)) for storage in self.storages]
        try:
            for storage, contents in zip(self.storages, self.constants(inputs)):
                replace(whole(storage), copy(contents))
            result = function(list(inputs[: len(inputs) - len(self.storages)]))
            return [share(whole(storage)) for storage in self.written], result
        finally:
            for storage, contents in zip(self.storages, before):
                replace(whole(storage), contents)

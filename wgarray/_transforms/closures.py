"""The arrays that a function with a custom derivative closes over."""

from collections.abc import Callable, Sequence
from typing import Any

from wgarray._core.storage import Storage
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._engine.apply import replace, share, whole
from wgarray._errors import with_user_line
from wgarray._primitives.elementwise import copy


def transformed_closure() -> TypeError:
    problem = "a function with a custom derivative closes over a transformed value"
    return TypeError(with_user_line(problem, "pass that value as an argument"))


def require_no_closure(results: Sequence[Value], trace: Trace) -> None:
    """A rule's arguments had no marks of this trace or an inner one, so its results need none."""
    for x in results:
        if any(other.open and other.depth >= trace.depth for other in x._storage.marks or ()):
            raise transformed_closure()


class Closure:
    """In a graph, such a function runs later, when those arrays hold other values or none.

    So their contents become its last inputs, and the new contents of `written` its first results.
    """

    def __init__(self, read: Sequence[Storage] = (), written: Sequence[Storage] = ()) -> None:
        self.storages, self.written = [*read, *written], written

    def own(self, items: Sequence[Any]) -> Sequence[Any]:
        """Of something for each input, those for the closure."""
        return items[len(items) - len(self.storages) :]

    def call(
        self, function: Callable[..., Any], inputs: Sequence[Value]
    ) -> tuple[list[Value], Any]:
        """Those new contents, and what the function gives for the other inputs."""
        before = [share(whole(storage)) for storage in self.storages]
        try:
            for storage, contents in zip(self.storages, self.own(inputs)):
                replace(whole(storage), copy(contents))
            found = function(list(inputs[: len(inputs) - len(self.storages)]))
            return [share(whole(storage)) for storage in self.written], found
        finally:
            for storage, contents in zip(self.storages, before):
                replace(whole(storage), contents)

"""The check that keeps a custom derivative from hiding a value that it closes over."""

from collections.abc import Sequence

from wgarray._errors import blamed
from wgarray._graph import Value
from wgarray._levels import Level


def require_no_closure(results: Sequence[Value], level: Level) -> None:
    """A rule's arguments had no marks of this level or an inner one, so its results need none."""
    for x in results:
        if any(other.open and other.depth >= level.depth for other in x._storage.trace or ()):
            problem = "a function with a custom derivative closes over a transformed value"
            raise TypeError(blamed(problem, "pass that value as an argument"))

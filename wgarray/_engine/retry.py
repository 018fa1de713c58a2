"""Nodes for which there was no memory. Each keeps its recipe, and is tried again when wanted."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from wgarray._core.node import Node
from wgarray._core.primitive import Op
from wgarray._core.storage import new_storage

if TYPE_CHECKING:
    from wgarray._engine.stream import Stream

Recipe = tuple[Node, Op, tuple[Node, ...]]  # a node, with its operation and its inputs

# Each of these frees memory by work of its own on a stream, and returns whether it freed any.
reliefs: list[Callable[["Stream"], bool]] = []


def is_relieved(stream: "Stream") -> bool:
    """Have higher layers free memory, and return whether they did. The stream must be idle."""
    return any(relieve(stream) for relieve in reliefs)


class RetryableMemoryError(MemoryError):
    """The `data` of such a node. It owns the node's inputs, so that nothing overwrites them."""

    def __init__(self, message: str, node: Node) -> None:
        super().__init__(message)
        self.op = node.op
        self.sources = [new_storage(source) for source in node.inputs]


def _is_retryable(node: Node) -> bool:
    return isinstance(node.data, RetryableMemoryError)


def recipes(wanted: Iterable[Node]) -> list[Recipe]:
    """Return the recipes of the wanted nodes that lacked memory, after those of their inputs."""
    found: dict[Node, Recipe] = {}
    stack = list(filter(_is_retryable, wanted))
    while stack:
        node = stack[-1]
        assert isinstance(node.data, RetryableMemoryError)
        inputs = tuple(storage.node for storage in node.data.sources)
        missing = [x for x in inputs if _is_retryable(x) and x not in found]
        if missing:
            stack += missing
        else:
            found.setdefault(stack.pop(), (node, node.data.op, inputs))
    return list(found.values())

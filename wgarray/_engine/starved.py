"""Values for which there was no memory. Each keeps its recipe, and is tried again when wanted."""

from collections.abc import Iterable

from wgarray._graph import Node, Op, Storage, attach

Recipe = tuple[Node, Op, tuple[Node, ...]]  # a node, with its operation and its inputs


class Starved(MemoryError):
    """Stands in for a node's data. It owns the node's inputs, so that nothing overwrites them."""

    def __init__(self, message: str, node: Node) -> None:
        super().__init__(message)
        self.op = node.op
        self.sources = [Storage() for _ in node.inputs]
        for storage, source in zip(self.sources, node.inputs):
            storage.trace = None
            attach(storage, source)


def recipes(wanted: Iterable[Node]) -> list[Recipe]:
    """For the starved among some nodes and among what those need, in an order that can run."""
    found: dict[Node, Recipe] = {}
    stack = [node for node in wanted if isinstance(node.data, Starved)]
    while stack:
        node = stack[-1]
        inputs = tuple(storage.node for storage in node.data.sources)
        missing = [x for x in inputs if isinstance(x.data, Starved) and x not in found]
        if missing:
            stack += missing
        else:
            found.setdefault(stack.pop(), (node, node.data.op, inputs))
    return list(found.values())

"""A run of nodes, parted into its sizes and everything else that its plan depends on."""

from collections.abc import Callable, Container, Hashable, Sequence
from functools import lru_cache

from wgarray import _layouts
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF, Op
from wgarray._core.storage import nobody
from wgarray._engine.program import Program
from wgarray._layouts import CACHE_SIZE, Layout

# The planner treats these sizes and strides apart, so they are never variables.
SPECIAL = (0, 1, -1)


@lru_cache(CACHE_SIZE)
def _interned(*description: Hashable) -> object:
    return object()


def form_of(op: Op) -> object:
    """Return an object that is the same for ops that differ only in their sizes and strides.

    This sets the op's `form` and `sizes`. An op that cannot be resized has a form of its own.
    """
    params, layouts, kinds = op.params, op.operands, list[Hashable]()
    if not op.primitive.is_resizable:
        params, layouts = op, (*layouts, op.result)
    elif type(params) is Layout:
        layouts = (*layouts, params)
        params = Layout
    sizes: tuple[int, ...] = ()
    for layout in layouts:
        sizes += layout.shape + layout.strides
        kinds += len(layout.shape), layout.dtype
    op.sizes = sizes
    op.form = _interned(op.primitive, params, *kinds)
    return op.form


class Outline:
    """Some live nodes that follow one another, seen as a program of their own.

    Attributes:
        nodes: The nodes, in program order.
        inputs: The earlier nodes that they read, in the order that a `Program` gives them.
        kept: The nodes and the inputs that must outlive them.
        sizes: The distinct sizes and strides, starting with the special ones.
        key: All else that the plan depends on, apart from the words. It says which of `sizes` each
            size and stride is.
    """

    __slots__ = ("inputs", "kept", "key", "nodes", "sizes")

    def __init__(self, nodes: Sequence[Node], held: Container[Node]) -> None:
        key: list[Hashable] = []
        sizes = list(SPECIAL)
        numbers: dict[Node, int] = {}
        number, note = numbers.setdefault, key.append
        for node in reversed(nodes):
            op = node.op
            note(op.form or form_of(op))
            sizes += op.sizes
            note(number(node, len(numbers)))
            for source in node.inputs:
                note(number(source, len(numbers)))
        self.nodes, self.kept = nodes, {node for node in numbers if node in held}
        key += [node in self.kept for node in numbers]
        for node in nodes:
            del numbers[node]
        self.inputs = list(numbers)
        for node in numbers:
            layout = node.layout
            key += len(layout.shape), layout.dtype
            sizes += layout.shape
        self.sizes = list(dict.fromkeys(sizes))
        places = {size: place for place, size in enumerate(self.sizes)}
        self.key = (*key, *map(places.__getitem__, sizes))

    def fixed_sizes(self) -> set[int]:
        """Return the sizes that are the same in every outline with this key."""
        fixed = [node.op.sizes for node in self.nodes if not node.op.primitive.is_resizable]
        return set(SPECIAL).union(*fixed)

    def program(self, resize: Callable[[int], int] | None = None) -> Program:
        """Return a program of copies of the nodes, with any function applied to their sizes."""

        def resized(numbers: Sequence[int]) -> tuple[int, ...]:
            return tuple(map(resize, numbers) if resize else numbers)

        def view(x: Layout) -> Layout:
            return _layouts.strided(resized(x.shape), resized(x.strides), x.dtype)

        copies = {}
        for node in self.inputs:
            layout = _layouts.dense(resized(node.layout.shape), node.layout.dtype)
            copies[node] = Node(LEAF, (), b"", layout, node.stream, nobody)
        for node in self.nodes:
            op, inputs = node.op, tuple([copies[x] for x in node.inputs])
            if resize and op.primitive.is_resizable:
                params = view(op.params) if type(op.params) is Layout else op.params
                op = Op(op.primitive, tuple(map(view, op.operands)), params, False)
            layout = inputs[0].layout if op.is_write else op.result
            copies[node] = Node(op, inputs, node.args, layout, node.stream, nobody)
        return Program([copies[x] for x in self.nodes], {copies[x] for x in self.kept})

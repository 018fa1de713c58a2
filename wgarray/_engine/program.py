"""A program: the live nodes of one flush, and the key under which their plan is cached."""

from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray._core.node import Node
from wgarray._core.primitive import LEAF

Words = numpy.ndarray[Any, numpy.dtype[numpy.uint32]]  # the offsets and scalars of a program


class Options(NamedTuple):
    """Optimisations that can be switched off, to test that they change no result."""

    fuse: bool = True
    reuse: bool = True


class Program:
    """The pending nodes that anything still needs.

    Attributes:
        nodes: Those nodes, in program order.
        numbers: A number for each node and each input. Equal programs number them alike.
        kept: The numbered nodes that must outlive the flush.
        inputs: The numbered nodes that were computed earlier.
        words: A zero, then the `args` of `nodes`, last node first.
        key: Everything that a plan depends on, apart from `words`.
    """

    __slots__ = ("inputs", "kept", "key", "nodes", "numbers", "words")

    def __init__(self, pending: Sequence[Node], held: Container[Node]) -> None:
        """Find the live nodes among `pending`. A later part of the stream reads those in `held`."""
        nodes, args = [], [b"\0\0\0\0"]
        kept = set()
        key: list[Hashable] = []
        numbers: dict[Node, int] = {}
        number, note = numbers.setdefault, key.append
        for node in reversed(pending):
            if node.owner() is not None or node in held:
                kept.add(node)
                note(None)
            elif node not in numbers and not node.op.primitive.has_effect:
                continue
            note(node.op)
            note(number(node, len(numbers)))
            for source in node.inputs:
                note(number(source, len(numbers)))
            nodes.append(node)
            args.append(node.args)
        self.inputs = [node for node in numbers if node.op is LEAF]
        for node in self.inputs:
            note(node.layout)
            if node.owner() is not None or node in held:
                kept.add(node)
                note(None)
        nodes.reverse()
        self.nodes = nodes
        self.numbers = numbers
        self.kept = kept
        self.words = numpy.frombuffer(b"".join(args), numpy.uint32)
        self.key = tuple(key)

    def first_words(self) -> dict[Node, int]:
        """Return the position in `words` at which each node's `args` start."""
        starts, position = {}, 1
        for node in reversed(self.nodes):
            starts[node] = position
            position += len(node.args) // 4
        return starts

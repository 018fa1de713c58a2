"""Nodes, the immutable values that a program computes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from wgarray._layouts import Layout
from wgarray._runtime.allocator import Lease
from wgarray._types import Bytes

if TYPE_CHECKING:
    from wgarray._core.memo import Memo
    from wgarray._core.primitive import Op
    from wgarray._core.storage import Storage
    from wgarray._engine.late_errors import Doubt
    from wgarray._engine.stream import Stream


class IndexFacts(NamedTuple):
    """What is known about the elements of an integer array without reading them."""

    low: int
    high: int
    distinct: bool  # whether no two elements are equal
    tight: bool = False  # whether both bounds are among the elements

    def is_within(self, size: int) -> bool:
        """Return whether every element is a valid index into an axis of this size."""
        return -size <= self.low and self.high < size


class Node:
    """An immutable array in C order. It is pending on a stream until a flush computes it.

    Attributes:
        op: The operation that will compute the node, or `LEAF` if it is not pending.
        inputs: The nodes that the operation reads. A leaf has none.
        args: The operands' offsets and then the operation's scalars, as 32-bit words.
        layout: The node's shape and dtype, with C-order strides.
        stream: The stream of the device that holds the node.
        owner: Returns a storage that points at the node, or None if only other nodes do.
        data: A leaf's device memory, or the exception that kept it from being computed.
        doubt: The checks whose late errors a leaf would raise, or None if it depends on none.
        host: The bytes of a small node, once the host has seen them.
        facts: What is known about the elements of an integer node.
        memo: The latest result that `memoized` derived from the node.
        token: A name that no other node has. It is unset until Dask asks for one.
        origin: For a copy of one element, its source and the position of its bytes. It is unset
            for other nodes.
    """

    __slots__ = (
        "__weakref__", "args", "data", "doubt", "facts", "host", "inputs", "layout", "memo", "op",
        "origin", "owner", "stream", "token",
    )  # fmt: skip

    token: str
    origin: tuple[weakref.ref[Node], int]

    def __init__(
        self,
        op: Op,
        inputs: tuple[Node, ...],
        args: bytes,
        layout: Layout,
        stream: Stream,
        owner: Callable[[], Storage | None],
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.args = args
        self.layout = layout
        self.stream = stream
        self.owner = owner
        self.data: Lease | BaseException | None = None
        self.doubt: Doubt = None
        self.host: Bytes | None = None
        self.facts: IndexFacts | None = None
        self.memo: Memo | None = None

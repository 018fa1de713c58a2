"""Storages, the mutable cells behind arrays, and how they own nodes.

A node refers to its owners weakly. Once Python drops the last of them, the engine knows that only
other nodes can read the node, so it may be fused away or overwritten.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wgarray._core.node import Node

if TYPE_CHECKING:
    from wgarray._core.trace import Trace


class Storage:
    """A mutable cell that points at a node. An array and all its views share one.

    Attributes:
        node: The present contents. A write points the storage at a new node.
        marks: The mark of each trace that follows the storage. Storages may share this dict, so it
            is replaced and never changed.
    """

    __slots__ = ("__weakref__", "marks", "node")

    node: Node
    marks: dict[Trace[Any], Any] | None


def nobody() -> None:
    """Stand in as the `owner` of a node that has none."""


class Owners(list[Callable[[], Storage | None]]):
    """The `owner` of a node that several storages share until one of them is written."""

    prune_at = 8  # the length at which dead references are next removed

    def __call__(self) -> Storage | None:
        while self:
            storage = self[-1]()
            if storage is not None:
                return storage
            self.pop()
        return None


def attach(storage: Storage, node: Node) -> None:
    """Point a storage at a node that may have other owners."""
    reference, owner = weakref.ref(storage), node.owner
    if owner() is None:
        node.owner = reference
    elif isinstance(owner, Owners):
        if len(owner) >= owner.prune_at:
            owner[:] = [other for other in owner if other() is not None]
            owner.prune_at = 2 * len(owner) + 8
        owner.append(reference)
    else:
        node.owner = Owners([owner, reference])
    storage.node = node


def new_storage(node: Node) -> Storage:
    """Return an unmarked storage that owns a node."""
    storage = Storage()
    storage.marks = None
    attach(storage, node)
    return storage


def move(storage: Storage, node: Node) -> None:
    """Point a storage at another node, and give up the old one.

    An interrupt can leave the old node with an owner too many, but no node with too few.
    """
    old = storage.node
    attach(storage, node)
    if isinstance(old.owner, Owners):
        old.owner[:] = [other for other in old.owner if other() is not storage]
    else:
        old.owner = nobody

"""Storages, the mutable cells behind arrays, and how they own nodes.

A node refers to its owners weakly. Once Python drops the last of them, the engine knows that only
other nodes can read the node, so it may be fused away or overwritten.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wgarray._core.node import Node
from wgarray._core.policy import policy
from wgarray._errors import CALLED_BY_HANDLER

if TYPE_CHECKING:
    from wgarray._core.trace import Trace
    from wgarray._placement.accounts import Account
    from wgarray._placement.loans import Loan
    from wgarray._placement.mirror import Mirror


class Storage:
    """A mutable cell that points at a node. An array and all its views share one.

    Attributes:
        node: The present contents. A write points the storage at a new node.
        marks: The mark of each trace that follows the storage. Storages may share this dict, so it
            is replaced and never changed.
        mirror: The host's copy of the contents, if it has one.
        account: The charges for small uses of the contents on the device, if there have been any.
        loan: What other libraries have borrowed. It is set only while the storage is lent.
    """

    __slots__ = ("__weakref__", "account", "loan", "marks", "mirror", "node")

    node: Node
    marks: dict[Trace[Any], Any] | None
    mirror: Mirror | None
    account: Account | None
    loan: Loan


NODE = Storage.__dict__["node"]  # the slot itself, which the subclasses hide behind a property


def nobody() -> None:
    """Stand in as the `owner` of a node that has none."""


class Owners(OrderedDict[int, Callable[[], Storage | None]]):
    """The `owner` of a node that several storages share until one of them is written.

    It maps the id of each to a weak reference, so that one is found and removed in constant time.
    Even asking for an owner removes dead references, so every use needs the lock of the stream.
    """

    prune_at = 8  # the length at which dead references are next removed

    def __call__(self) -> Storage | None:
        while self:
            key = next(reversed(self))
            storage = self[key]()
            if storage is not None:
                return storage
            del self[key]
        return None


def own(storage: Storage, node: Node) -> None:
    """Add a storage to the owners of a node that it is about to point at."""
    reference, owner = weakref.ref(storage), node.owner
    if (other := owner()) is None:
        node.owner = reference
    elif isinstance(owner, Owners):
        if len(owner) >= owner.prune_at:
            for dead in [key for key, x in owner.items() if x() is None]:
                del owner[dead]
            owner.prune_at = 2 * len(owner) + 8
        owner[id(storage)] = reference
    elif other is not storage:
        node.owner = Owners({id(other): owner, id(storage): reference})


def attach(storage: Storage, node: Node) -> None:
    """Point a storage at a node that may have other owners."""
    own(storage, node)
    storage.node = node


def disown(storage: Storage, node: Node) -> None:
    """Remove a storage from the owners of a node that it no longer points at."""
    if isinstance(node.owner, Owners):
        node.owner.pop(id(storage), None)
    else:
        node.owner = nobody


def new_storage(node: Node) -> Storage:
    """Return an unmarked storage that owns a node."""
    storage = Storage()
    storage.marks = storage.mirror = storage.account = None
    attach(storage, node)
    return storage


def discard_mirror(storage: Storage) -> None:
    """Leave a storage's contents on the device alone, as a write there or a transform requires."""
    if storage.mirror is not None:
        with storage.mirror.home.lock:
            home = storage.node.stream.home  # asking for the node uploads the host's changes
            home.exclusively([storage], lambda: _discard(storage))


def _discard(storage: Storage) -> None:
    if type(storage) is not Storage and not hasattr(storage, "loan"):
        raise RuntimeError(CALLED_BY_HANDLER)  # a handler has written it since the upload
    if storage.mirror is not None:
        storage.mirror.discard(storage)


def move(storage: Storage, node: Node) -> None:
    """Point a storage at another node, and give up the old one.

    An interrupt can leave the old node with an owner too many, but no node with too few.
    """
    if (moving := node.stream.home.moving) and storage in moving:
        raise RuntimeError(CALLED_BY_HANDLER)
    if storage.mirror is not None:
        discard_mirror(storage)
    if storage.account is not None and node.layout.size <= policy.limit:
        storage.account = None  # the charges were for the old contents
    old = storage.node
    attach(storage, node)
    if storage.mirror is not None:  # a signal handler has just fetched the old contents
        storage.mirror.discard(storage)
    disown(storage, old)

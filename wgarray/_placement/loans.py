"""Loans, which let other libraries read and write a storage's elements as NumPy's arrays.

A loan is host memory with a place for each element of the storage. Nothing reports a borrower's
writes, so a lent storage has the class `LentStorage`, whose `node` first looks for them: it
compares each lent part with a shadow of what the device has, and uploads the parts that differ.

A loan ends when the device is next used after the last borrower has gone. It is cut loose when
wgarray writes the storage, and its borrowers then keep the old memory.
"""

from __future__ import annotations

import contextvars
import weakref
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import numpy

from wgarray import _layouts, _report
from wgarray._core.home import Home
from wgarray._core.node import Node
from wgarray._core.policy import policy
from wgarray._core.storage import NODE, Storage, disown, new_storage, own
from wgarray._core.value import Value
from wgarray._engine import transfers
from wgarray._engine.capture import uncaptured
from wgarray._engine.open_devices import stream_of
from wgarray._layouts import Layout
from wgarray._placement.mirror import HostStorage, fetch, view_at
from wgarray._primitives.assign import overwrite, upload
from wgarray._types import HostArray

P = ParamSpec("P")
T = TypeVar("T")

MAX_PARTS = 8  # with more parts lent at once, the whole storage is lent instead
# A borrower keeps its lender alive. So that old snapshots cannot fill the device, only the latest
# lenders stay there: any two, and more up to these limits.
KEPT_LENDERS = 64
KEPT_BYTES = 64 << 20

# The lent storages that the device may hold, by their ids, with the latest last.
lenders: dict[int, weakref.ref[Storage]] = {}
# Stands for the call of wgarray's that is in progress, during which no borrower can write.
_call: contextvars.ContextVar[object | None] = contextvars.ContextVar("call", default=None)


def _same_bits(a: HostArray, b: HostArray) -> bool:
    """Return whether two arrays of one shape and dtype have the same bytes."""
    words = f"u{min(8, a.itemsize)}"
    return bool((a[..., None].view(words) == b[..., None].view(words)).all())


class Part:
    """A view of a storage that has been lent.

    Attributes:
        shadow: The elements as the device has them, or None if they must be uploaded regardless.
        root: A weak reference to the array of which each borrower is a view.
        may_change: Whether any borrower has been allowed to write.
    """

    __slots__ = ("layout", "may_change", "offset", "root", "shadow")

    def __init__(self, layout: Layout, offset: int) -> None:
        self.layout, self.offset = layout, offset
        self.shadow: HostArray | None = None
        self.root: Callable[[], HostArray | None] = lambda: None
        self.may_change = False


class Loan:
    """The lent parts of one storage.

    Attributes:
        memory: A place for each element, in C order. Unless the loan is whole, only the places of
            the parts are filled.
        is_whole: Whether there is one part, which is all of the storage. The memory is then that of
            the storage's mirror, if it has one.
        pinned: The borrowers that are kept alive, since only their addresses were handed out.
        checked_in: The call in which the device was last brought up to date.
    """

    __slots__ = ("checked_in", "home", "is_whole", "layout", "memory", "parts", "pinned")

    def __init__(self, home: Home, memory: HostArray) -> None:
        self.home, self.memory, self.layout = home, memory, _layouts.dense_like(memory)
        self.parts: list[Part] = []
        self.is_whole = False
        self.pinned: dict[int, HostArray] = {}  # one for each part, by the id of its root
        self.checked_in: object | None = None

    def is_borrowed(self) -> bool:
        """Return whether any borrower is alive."""
        return any(part.root() is not None for part in self.parts)

    def borrow(self, part: Part, x: Value, writeable: bool) -> HostArray:
        """Return a new borrower, which views what `x` does."""
        part.may_change |= writeable
        self.checked_in = None
        root = part.root()
        if root is None:  # NumPy gives a view of a view the first base that is over a buffer
            root = numpy.asarray(self.memory.reshape(-1).data)
            part.root = weakref.ref(root)
        found = view_at(root, x._layout, x._offset)
        found.flags.writeable = writeable
        return found

    def fill(self, layout: Layout, offset: int, elements: HostArray) -> None:
        """Put elements in their places, but for those that another thread may be writing."""
        place, width = view_at(self.memory, layout, offset), layout.dtype.itemsize
        near = [
            x
            for x in self.parts
            if not _layouts.disjoint(
                layout, x.layout, x.offset * x.layout.dtype.itemsize - offset * width
            )
        ]
        if not near:
            place[...] = elements
            return
        is_lent = numpy.zeros(self.memory.nbytes, "u1")  # untouched pages cost nothing
        for x in near:
            view_at(is_lent, x.layout, x.offset)[..., None].view("u1")[...] = 1
        is_free = view_at(is_lent, layout, offset)[..., None].view("u1") == 0
        numpy.copyto(place[..., None].view("u1"), elements[..., None].view("u1"), where=is_free)

    def complete(self, storage: Storage) -> HostArray:
        """Make the loan whole, and return its memory."""
        if not self.is_whole:
            elements = transfers.read_whole(new_storage(NODE.__get__(storage)))
            self.fill(self.layout, 0, elements)
            whole, earlier = Part(self.layout, 0), self.parts
            whole.may_change = any(x.may_change for x in earlier)
            whole.shadow = elements if elements.nbytes <= policy.newborn_bytes else None
            # Any of the earlier roots serves for new borrowers, as each spans all the memory.
            whole.root = lambda: next((r for x in earlier if (r := x.root()) is not None), None)
            self.parts, self.is_whole = [whole], True
        return self.memory


class LentStorage(Storage):
    """A storage that has a loan. Asking for its node uploads what the borrowers have written."""

    __slots__ = ()

    @property
    def node(self) -> Node:
        loan: Loan | None = getattr(self, "loan", None)
        if loan is None:  # another thread has just ended it
            return self.node
        stream = stream_of(loan.home.device)
        with loan.home.lock:
            node, call = _node_of(self), _call.get()
            is_checked = call is not None and loan.checked_in is call
            if type(self) is LentStorage and not (node and (is_checked or stream.is_running)):
                with uncaptured(), _report.timed(_report.LOAN):
                    loan.home.exclusively([self], partial(_bring_up_to_date, self))
                loan.checked_in = call
            return self.node if type(self) is HostStorage else NODE.__get__(self)

    @node.setter
    def node(self, node: Node) -> None:
        self.__class__ = Storage  # type: ignore[assignment]  # no interrupt can part these lines
        self.node = node
        _forget(self)


def _node_of(storage: Storage) -> Node | None:
    """Return the node that a storage has, however stale, or None if only the host has elements."""
    try:
        return NODE.__get__(storage)
    except AttributeError:
        return None


def _forget(storage: Storage) -> None:
    """Drop the loan of a storage that is no longer lent. Pinned memory must stay valid."""
    loan = storage.loan
    del storage.loan
    lenders.pop(id(storage), None)
    if loan.pinned:
        _pinned[storage] = loan.memory


_pinned: weakref.WeakKeyDictionary[Storage, HostArray] = weakref.WeakKeyDictionary()


def _bring_up_to_date(storage: Storage) -> None:
    """Upload the parts that may have changed, and end the loan if it has no borrowers."""
    loan, stream = storage.loan, stream_of(storage.loan.home.device)
    kept = []
    for part in loan.parts:
        is_borrowed, old = part.root() is not None, _node_of(storage)
        now = view_at(loan.memory, part.layout, part.offset)
        if is_borrowed:
            kept.append(part)
            if part.may_change and now.nbytes > policy.kept_bytes:
                _report.note(_report.LOAN, now.nbytes)
        if old is not None and (
            not part.may_change or (part.shadow is not None and _same_bits(now, part.shadow))
        ):
            continue
        part.shadow = None
        sent = now.copy() if is_borrowed and part.may_change else now
        patch = upload(sent, stream)
        if old is not None and not loan.is_whole:
            target = Value(new_storage(old), part.layout, part.offset)
            overwrite(target, patch)
            patch = target
        new = patch._storage.node
        own(storage, new)
        NODE.__set__(storage, new)
        if old is not None and old is not new:
            disown(storage, old)
        part.shadow = None if sent is now else sent
    if kept:
        loan.parts = kept
        _note_lender(storage)
        return
    storage.__class__ = Storage
    _forget(storage)
    if storage.mirror is not None:
        storage.mirror.join_device(storage)


def _begin(storage: Storage, loan: Loan) -> None:
    storage.loan = loan
    storage.__class__ = LentStorage


def lend_whole(x: Value, writeable: bool) -> HostArray:
    """Lend the memory of the mirror of `x`, which is fetched if need be. Hold the home's lock."""
    storage = x._storage
    mirror = fetch(storage)
    assert mirror.data is not None
    if type(storage) is not LentStorage:
        loan = Loan(mirror.home, mirror.data)
        loan.parts, loan.is_whole = [Part(loan.layout, 0)], True
        mirror.writable, mirror.uniform, mirror.changes = False, None, None
        _begin(storage, loan)
    loan, (part,) = storage.loan, storage.loan.parts
    if _node_of(storage) is not None:
        if writeable and not part.may_change:
            if loan.layout.nbytes <= policy.newborn_bytes:
                part.shadow = loan.memory.copy()
            else:  # an upload is quicker than a copy and a comparison
                _leave_device(storage)
        _note_lender(storage)
    return loan.borrow(part, x, writeable)


def has_room_for_a_part(storage: Storage) -> bool:
    """Return whether `lend_part` may be used on a storage."""
    if type(storage) is not LentStorage:
        return storage.mirror is None
    return not storage.loan.is_whole and len(storage.loan.parts) < MAX_PARTS


def lend_part(x: Value, elements: HostArray, writeable: bool) -> HostArray:
    """Lend a view, given its elements, and leave the rest on the device. Hold the home's lock."""
    storage = x._storage
    if type(storage) is not LentStorage:
        node = storage.node
        loan = Loan(node.stream.home, numpy.zeros(node.layout.shape, node.layout.dtype))
        _begin(storage, loan)
    loan, part = storage.loan, Part(x._layout, x._offset)
    loan.fill(part.layout, part.offset, elements)
    part.shadow = elements
    loan.parts.append(part)
    _note_lender(storage)
    return loan.borrow(part, x, writeable)


def _leave_device(storage: Storage) -> None:
    """Give up the node of a storage whose loan is whole."""
    node = _node_of(storage)
    if node is not None:
        node.stream.require_idle()
        node.stream.latest_results = []  # prefetching this storage would upload it
        NODE.__delete__(storage)
        disown(storage, node)
    storage.loan.parts[0].shadow = None


def cut_loose(storage: Storage) -> None:
    """End a storage's loan before the host writes it. Its arrays must then be bound again."""
    loan: Loan | None = getattr(storage, "loan", None)
    if loan is not None:
        loan.home.exclusively([storage], partial(_cut_loose, storage))


def _cut_loose(storage: Storage) -> None:
    if type(storage) is not LentStorage:
        return
    old = fetch(storage)
    _leave_device(storage)
    new = old.successor(storage, storage.loan.memory.copy()) if storage.loan.is_borrowed() else old
    storage.mirror, storage.__class__ = new, HostStorage  # type: ignore[assignment]
    new.writable = True
    if new is not old:
        old.close()
    _forget(storage)


def _note_lender(storage: Storage) -> None:
    key = id(storage)
    lenders.pop(key, None)
    lenders[key] = weakref.ref(storage, partial(lenders.pop, key))


def evict_old_lenders() -> None:
    """Move the lenders beyond the limits to the host. The caller holds no lock."""
    count = nbytes = 0
    for key, reference in reversed(lenders.copy().items()):
        storage = reference()
        loan: Loan | None = getattr(storage, "loan", None)
        if storage is None or loan is None or not loan.is_borrowed():
            lenders.pop(key, None)
            continue
        count, nbytes = count + 1, nbytes + loan.layout.nbytes
        if count > 2 and (count > KEPT_LENDERS or nbytes > KEPT_BYTES):
            loan.home.exclusively((), partial(_evict, storage))


def _evict(storage: Storage) -> None:
    lenders.pop(id(storage), None)
    if type(storage) is LentStorage and not any(trace.open for trace in storage.marks or ()):
        fetch(storage)
        _leave_device(storage)


def checking_once(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Make a call that runs no code of the user's, and so needs to check each loan only once."""
    token = _call.set(object())
    try:
        return function(*args, **kwargs)
    finally:
        _call.reset(token)

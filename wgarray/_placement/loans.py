"""Loans, which let other libraries read and write a storage's elements as NumPy's arrays.

A loan is host memory with a place for each element of the storage. Nothing reports a borrower's
writes, so a lent storage has the class `LentStorage`, whose `node` first looks for them: it
compares each lent part with a shadow of what the device has, and uploads the parts that differ.

A loan ends when the device is next used after the last borrower has gone. It is cut loose when
wgarray writes an element that is borrowed, and all its borrowers then keep the old memory. Any
other write goes through to that memory, since threads may be filling other rows.

A lasting borrower, such as a masked array, keeps the loan through every write. Only a transform
must end it, and the loan then begins again as the transform returns.
"""

from __future__ import annotations

import contextvars
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, ParamSpec, TypeVar

import numpy

from wgarray import _layouts, _report
from wgarray._core.home import Home
from wgarray._core.node import Node
from wgarray._core.policy import policy
from wgarray._core.storage import NODE, Storage, discard_mirror, disown, new_storage, own
from wgarray._core.trace import postponed
from wgarray._core.value import Value
from wgarray._dtypes import ON_DEVICE
from wgarray._engine import transfers
from wgarray._engine.capture import uncaptured
from wgarray._engine.late_errors import has_failed
from wgarray._engine.open_devices import stream_of
from wgarray._errors import TracingError
from wgarray._layouts import Layout
from wgarray._placement.mirror import HostStorage, address, fetch, view_at
from wgarray._primitives.assign import overwrite, upload
from wgarray._primitives.elementwise import copy
from wgarray._types import HostArray

P = ParamSpec("P")
T = TypeVar("T")

MAX_PARTS = 8  # with more parts lent at once, the whole storage is lent instead
# A buffer keeps its lender alive. So that old snapshots cannot fill the device, only the latest
# lenders stay there: any two, and more up to these limits.
KEPT_LENDERS = 64
KEPT_BYTES = 64 << 20

# The lent storages that the device may hold, by their ids, with the latest last.
lenders: dict[int, weakref.ref[Storage]] = {}
# For each storage that has had lasting borrowers, the array of which they are views.
lasting: weakref.WeakKeyDictionary[Storage, weakref.ref[HostArray]] = weakref.WeakKeyDictionary()
# The storages whose lasting loans a transform has ended for now, each with the thread that did so.
suspended: weakref.WeakKeyDictionary[Storage, int] = weakref.WeakKeyDictionary()
# Stands for the call of wgarray's that is in progress, during which no borrower can write.
_call: contextvars.ContextVar[object | None] = contextvars.ContextVar("call", default=None)


def _same_bits(a: HostArray, b: HostArray) -> bool:
    """Return whether two arrays of one shape and dtype have the same bytes."""
    words = f"u{min(8, a.itemsize)}"
    return bool((a[..., None].view(words) == b[..., None].view(words)).all())


class Region(NamedTuple):
    """The elements of a storage that a view picks."""

    layout: Layout
    offset: int

    @property
    def bounds(self) -> tuple[int, int]:
        """The first byte, and the byte after the last."""
        layout, width = self.layout, self.layout.dtype.itemsize
        return (self.offset + layout.low) * width, (self.offset + layout.high + 1) * width

    def overlaps(self, other: Region) -> bool:
        """Return False only if two views share no byte."""
        start, its_start = (x.offset * x.layout.dtype.itemsize for x in (self, other))
        return not _layouts.disjoint(self.layout, other.layout, its_start - start)


class Part:
    """A view of a storage that has been lent.

    Attributes:
        shadow: The elements as the device has them, or None if they must be uploaded regardless.
        may_change: Whether any borrower has been allowed to write.
    """

    __slots__ = ("may_change", "shadow", "view")

    def __init__(self, view: Region) -> None:
        self.view = view
        self.shadow: HostArray | None = None
        self.may_change = False


class Loan:
    """The lent parts of one storage.

    Attributes:
        memory: A place for each element, in C order. Unless the loan is whole, only the places of
            the parts are filled.
        is_whole: Whether there is one part, which is all of the storage. The memory is then that of
            the storage's mirror, if it has one.
        borrowers: For each view that is borrowed, the array of which its borrowers are views. None
            stands for the lasting borrowers, which no write cuts loose.
        pinned: The borrowers that are kept alive, since only their addresses were handed out.
        checked_in: The call in which the device was last brought up to date.
    """

    __slots__ = (
        "_bounds", "borrowers", "checked_in", "home", "is_whole", "layout", "memory", "parts",
        "pinned",
    )  # fmt: skip

    def __init__(self, home: Home, memory: HostArray) -> None:
        self.home, self.memory, self.layout = home, memory, _layouts.dense_like(memory)
        self.parts: list[Part] = []
        self.is_whole = False
        self.borrowers: dict[Region | None, weakref.ref[HostArray]] = {}
        self.pinned: dict[int, HostArray] = {}  # one for each view, by the id of its base
        self.checked_in: object | None = None
        self._bounds = memory.nbytes, 0  # of all the views that have been borrowed

    def borrow(self, part: Part, x: Value, writeable: bool, view: Region | None) -> HostArray:
        """Return a new borrower that views what `x` does, and may reach the elements of `view`."""
        part.may_change |= writeable
        self.checked_in = None
        reference = self.borrowers.get(view)
        root = None if reference is None else reference()
        if root is None:  # NumPy gives a view of a view the first base that is over a buffer
            root = numpy.asarray(self.memory.reshape(-1).data)
            # A callback written in Python could swallow an interrupt.
            self.borrowers[view] = weakref.ref(root, partial(self.borrowers.pop, view))
            if view is not None:
                (start, stop), (low, high) = view.bounds, self._bounds
                self._bounds = min(start, low), max(stop, high)
        found = view_at(root, x._layout, x._offset)
        found.flags.writeable = writeable
        return found

    def survives(self, layout: Layout, offset: int) -> bool:
        """Return whether the loan has borrowers, and a write to a view would cut none loose.

        While there is a lasting borrower, the others share its memory and so last too.
        """
        view, borrowed = Region(layout, offset), list(self.borrowers)
        (start, stop), (low, high) = view.bounds, self._bounds
        is_apart = None in borrowed or stop <= low or high <= start
        return bool(borrowed) and (is_apart or not any(x and view.overlaps(x) for x in borrowed))

    def note_write(self) -> None:
        """Note that wgarray is about to write to the memory of a whole loan."""
        self.parts[0].may_change, self.checked_in = True, None

    def write_through(self, target: Value, write: Callable[[Storage], None]) -> bool:
        """Do a write on the device and in the loan, or return False if it would cut that loose."""
        storage = target._storage
        with self.home.lock:
            survives = self.survives(target._layout, target._offset)
            if not self.borrowers:  # the last may have written since the check in this call
                self.checked_in = None
            scratch = Value(new_storage(storage.node), target._layout, target._offset)
            if not (survives and getattr(storage, "loan", None) is self):
                return False
            write(scratch._storage)
            if not self.is_whole:
                _set_node(storage, scratch._storage.node)
                return True
            packed = copy(scratch)
            elements = transfers.read_whole(packed._storage).reshape(target.shape)
            (part,), was_watched = self.parts, self.parts[0].may_change
            shadow = part.shadow
            part.shadow, part.may_change = None, True  # so that an interrupt leaves an upload due
            for memory in (self.memory, *([] if shadow is None else [shadow])):
                view_at(memory, target._layout, target._offset)[...] = elements
            _set_node(storage, scratch._storage.node)
            part.shadow, part.may_change = shadow, was_watched
        return True

    def fill(self, view: Region, elements: HostArray) -> None:
        """Put elements in their places, but for those that another thread may be writing."""
        place = view_at(self.memory, *view)
        near = [part.view for part in self.parts if view.overlaps(part.view)]
        if not near:
            place[...] = elements
            return
        is_lent = numpy.zeros(self.memory.nbytes, "u1")  # untouched pages cost nothing
        for other in near:
            view_at(is_lent, *other)[..., None].view("u1")[...] = 1
        is_free = view_at(is_lent, *view)[..., None].view("u1") == 0
        numpy.copyto(place[..., None].view("u1"), elements[..., None].view("u1"), where=is_free)

    def complete(self, storage: Storage) -> HostArray:
        """Make the loan whole, and return its memory."""
        if not self.is_whole:
            elements = transfers.read_whole(new_storage(NODE.__get__(storage)))
            whole = Part(Region(self.layout, 0))
            self.fill(whole.view, elements)
            whole.may_change = any(part.may_change for part in self.parts)
            whole.shadow = elements if elements.nbytes <= policy.newborn_bytes else None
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
        if None in self.loan.borrowers:
            postponed.append(partial(_resume, weakref.ref(self), self.loan))
            suspended[self] = threading.get_ident()
        _prepare_end(self)
        self.__class__ = Storage  # type: ignore[assignment]  # no interrupt can part these lines
        self.node = node
        del self.loan


def _node_of(storage: Storage) -> Node | None:
    """Return the node that a storage has, however stale, or None if only the host has elements."""
    try:
        return NODE.__get__(storage)
    except AttributeError:
        return None


def _set_node(storage: Storage, new: Node) -> None:
    """Point a lent storage at a node, and leave its loan as it is."""
    old = _node_of(storage)
    own(storage, new)
    NODE.__set__(storage, new)
    if old is not None and old is not new:
        disown(storage, old)


def _prepare_end(storage: Storage) -> None:
    """Do what may be interrupted before a loan ends. Pinned memory must stay valid."""
    lenders.pop(id(storage), None)
    if storage.loan.pinned:
        _pinned[storage] = storage.loan.memory


_pinned: weakref.WeakKeyDictionary[Storage, HostArray] = weakref.WeakKeyDictionary()


def _bring_up_to_date(storage: Storage) -> None:
    """Upload the parts that may have changed, and end the loan if it has no borrowers."""
    loan, stream = storage.loan, stream_of(storage.loan.home.device)
    kept = []
    for part in loan.parts:
        is_borrowed = bool(loan.borrowers) if loan.is_whole else part.view in loan.borrowers
        old, now = _node_of(storage), view_at(loan.memory, *part.view)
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
            target = Value(new_storage(old), *part.view)
            overwrite(target, patch)
            patch = target
        _set_node(storage, patch._storage.node)
        part.shadow = None if sent is now else sent
    if kept:
        loan.parts = kept
        _note_lender(storage)
        return
    _prepare_end(storage)
    storage.__class__ = Storage
    del storage.loan
    if storage.mirror is not None:
        storage.mirror.join_device(storage)


def _begin(storage: Storage, loan: Loan) -> None:
    storage.loan = loan
    storage.__class__ = LentStorage


def _resume(reference: weakref.ref[Storage], loan: Loan) -> None:
    """Begin a lasting loan again, with the elements that a transform has left in its storage."""
    storage = reference()
    if storage is None:
        return
    suspended.pop(storage, None)
    if None not in loan.borrowers:
        return
    with loan.home.lock:
        if any(trace.open for trace in storage.marks or ()):  # another thread still follows it
            postponed.append(partial(_resume, reference, loan))
        elif type(storage) is not LentStorage:
            elements = transfers.read_whole(new_storage(storage.node))
            (part,) = loan.parts
            is_written = part.shadow is not None and not _same_bits(loan.memory, part.shadow)
            discard_mirror(storage)
            loan.memory[...] = part.shadow = elements
            loan.checked_in = None
            _begin(storage, loan)
            _note_lender(storage)
            if is_written:
                raise TracingError(
                    "a masked array, a matrix or another view on the host was written after a "
                    "transform had written its array; write to the array itself there"
                )


def lend_whole(x: Value, writeable: bool, view: Region | None) -> HostArray:
    """Lend the memory of the mirror of `x`, which is fetched if need be. Hold the home's lock.

    `view` has the elements that the borrower may reach, or is None for a lasting borrower.
    """
    storage = x._storage
    mirror = fetch(storage)
    assert mirror.data is not None
    if type(storage) is not LentStorage:
        loan = Loan(mirror.home, mirror.data)
        loan.parts, loan.is_whole = [Part(Region(loan.layout, 0))], True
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
    found = loan.borrow(part, x, writeable, view)
    if view is None:
        lasting[storage] = loan.borrowers[None]
    return found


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
    loan, view = storage.loan, Region(x._layout, x._offset)
    part = next((part for part in loan.parts if part.view == view), None)
    if part is None:
        loan.fill(view, elements)
        part = Part(view)
        part.shadow = elements
        loan.parts.append(part)
    _note_lender(storage)
    return loan.borrow(part, x, writeable, view)


def _leave_device(storage: Storage) -> None:
    """Give up the node of a storage whose loan is whole."""
    node = _node_of(storage)
    if node is not None:
        node.stream.require_idle()
        node.stream.latest_results = []  # prefetching this storage would upload it
        NODE.__delete__(storage)
        disown(storage, node)
    storage.loan.parts[0].shadow = None


def cut_loose(storage: Storage, written: Region) -> bool:
    """End a storage's loan before the host writes some elements, unless the loan survives that.

    Return whether it has ended. The storage's arrays must then be bound again.
    """
    loan: Loan | None = getattr(storage, "loan", None)
    return loan is not None and loan.home.exclusively(
        [storage], partial(_cut_loose, storage, written)
    )


def region_of(host: HostArray, memory: HostArray) -> Region | None:
    """Return which elements of a loan's memory a NumPy array views, if wgarray can express that."""
    start, width = address(host) - address(memory), host.itemsize
    if host.dtype not in ON_DEVICE or any(x % width for x in (start, *host.strides)):
        return None
    strides = tuple(stride // width for stride in host.strides)
    return Region(_layouts.strided(host.shape, strides, ON_DEVICE[host.dtype]), start // width)


def _cut_loose(storage: Storage, written: Region) -> bool:
    if type(storage) is not LentStorage or storage.loan.survives(*written):
        return False
    old = fetch(storage)
    _leave_device(storage)
    new = old.successor(storage, storage.loan.memory.copy()) if storage.loan.borrowers else old
    _prepare_end(storage)
    storage.mirror, storage.__class__ = new, HostStorage  # type: ignore[assignment]
    del storage.loan
    new.writable = True
    if new is not old:
        old.readable = None  # at once, since the call may be interrupted
        old.close()
    return True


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
        if storage is None or loan is None or not loan.borrowers:
            lenders.pop(key, None)
            continue
        count, nbytes = count + 1, nbytes + loan.layout.nbytes
        if count > 2 and (count > KEPT_LENDERS or nbytes > KEPT_BYTES):
            loan.home.exclusively((), partial(_evict, storage))


def _evict(storage: Storage) -> None:
    lenders.pop(id(storage), None)
    if type(storage) is LentStorage and not any(trace.open for trace in storage.marks or ()):
        try:
            fetch(storage)
        except Exception:
            if has_failed(NODE.__get__(storage)):  # that error is for the storage's own reads
                return
            raise
        _leave_device(storage)


def checking_once(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Make a call that runs no code of the user's, and so needs to check each loan only once."""
    context = contextvars.copy_context()  # so that no interrupt can leave the variable set
    context.run(_call.set, object())
    return context.run(function, *args, **kwargs)

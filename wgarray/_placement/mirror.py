"""Mirrors, which are the host copies of storages, and the transfers that keep the two in step.

A storage is in one of three states:

- Only the device has its elements. It has no mirror, or one whose `data` is None.
- Both have them. It has a mirror, which is readable but not writable.
- Only the host has them. Its class is then `HostStorage`, and asking for its node uploads them.

The `loans` module adds the states in which another library may write the host's copy.

So the code that runs on the device needs to know nothing of mirrors. A write on the device discards
the mirror. All changes are made under the home's lock, in an order that an interrupt cannot harm.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from functools import partial

import numpy

from wgarray import _layouts
from wgarray._core.home import Gate, Home
from wgarray._core.node import Node
from wgarray._core.policy import policy
from wgarray._core.storage import NODE, Storage, attach, discard_mirror, disown, new_storage
from wgarray._core.value import Value
from wgarray._engine import transfers
from wgarray._engine.capture import uncaptured
from wgarray._engine.open_devices import stream_of
from wgarray._layouts import Layout
from wgarray._placement import accounts
from wgarray._placement.accounts import Account
from wgarray._primitives.assign import empty, overwrite, upload
from wgarray._primitives.elementwise import fill
from wgarray._types import HostArray

IDLE_USES = 4  # the large uses on the device, with none on the host, that end a large mirror
IDLE_TICKS = 8  # likewise for flushes, whatever they compute
FETCH_TICKS = 2  # the flushes that the fetch of another large array counts as
MAX_MARKUP = 8.0  # a storage's price doubles each time that its mirror is lost, up to this factor
NOTE_PRICE = 10.0  # the microseconds that it takes to note which pages a write changes
PATCH_PRICE = 60.0  # and to upload one run of them

# Stands for the value of an array that `empty` made.
UNSPECIFIED: HostArray = numpy.zeros(())


def address(data: HostArray) -> int:
    """Return where a NumPy array's first element is."""
    return int(data.__array_interface__["data"][0])


def view_at(memory: HostArray, layout: Layout, offset: int) -> HostArray:
    """Return the elements that a layout picks from a host copy of a whole storage."""
    if not layout.size:
        return numpy.empty(layout.shape, layout.dtype)
    width = layout.dtype.itemsize
    strides = [stride * width for stride in layout.strides]
    return numpy.ndarray(layout.shape, layout.dtype, memory, offset * width, strides)


class Changes:
    """The pages of a large mirror that the host has written, and the device's older contents."""

    def __init__(self, before: Storage) -> None:
        self.before = before
        self.pages: set[int] = set()
        self._budget = before.node.layout.nbytes / accounts.UPLOADED_PER_MICROSECOND

    def add(self, start: int, stop: int) -> bool:
        """Note a range of bytes. Return False once uploading all would be the cheaper way."""
        pages = range(start // policy.page_bytes, -(-stop // policy.page_bytes))
        known = len(self.pages)
        is_apart = self.pages.isdisjoint(range(pages.start - 1, pages.stop + 1))
        self.pages.update(pages)
        added = (len(self.pages) - known) * policy.page_bytes
        self._budget -= NOTE_PRICE + added / accounts.UPLOADED_PER_MICROSECOND
        self._budget -= PATCH_PRICE if is_apart and known else 0.0
        return self._budget > 0 or not known

    def runs(self, width: int) -> Iterator[slice]:
        """Give the elements of each run of changed pages, for elements of this many bytes."""
        numbered = enumerate(sorted(self.pages))
        for _, run in itertools.groupby(numbered, lambda pair: pair[1] - pair[0]):
            pages = [page for _, page in run]
            start, stop = pages[0] * policy.page_bytes, (pages[-1] + 1) * policy.page_bytes
            yield slice(start // width, -(-stop // width))


class Mirror(Gate):
    """The host copy of one storage, and the gate of the arrays that view it.

    A mirror that has been closed for good is never opened again, so no old view can pass its gate.

    Attributes:
        home: The home of the storage.
        data: The elements in C order, or None if they are to be made or fetched when wanted.
        views: The arrays that hold views, if the mirror is to take its memory back when it ends.
        uniform: The value of every element, if none has been written. It may be `UNSPECIFIED`.
        changes: What the device lacks, if that is known to be a part.
        middling_uses: The calls of middling size that the host has run on or towards the elements.
        is_selected: Whether such a call has indexed it by a mask, since the latest write by one.
        masked_updates: How many writes by a mask have followed such a selection.
        markup: The factor on the price of the next fetch, should this mirror be lost.
    """

    __slots__ = (
        "__weakref__", "_address", "_idle_ticks", "_idle_uses", "_layout", "_patience", "_storage",
        "changes", "data", "home", "is_selected", "markup", "masked_updates", "middling_uses",
        "prune_at", "uniform", "views",
    )  # fmt: skip

    def __init__(self, storage: Storage, home: Home, data: HostArray | None) -> None:
        self.home = home
        self.data = data
        self.readable = None if data is None else home
        self.writable = False
        nbytes = 0 if data is None else data.nbytes
        self.views: list[weakref.ref[Value]] | None = [] if nbytes > policy.kept_bytes else None
        self.is_watched = nbytes > policy.newborn_bytes
        self.prune_at = 64
        self.uniform: HostArray | None = None
        self.changes: Changes | None = None
        self.markup = 1.0
        self.middling_uses = self.masked_updates = 0
        self.is_selected = False
        self._storage = weakref.ref(storage)
        self._layout: Layout | None = None
        self._address: int | None = None
        self._idle_ticks = self._idle_uses = 0
        self._patience = IDLE_TICKS

    @property
    def layout(self) -> Layout:
        """The layout of the whole storage."""
        if self._layout is None:
            assert self.data is not None
            self._layout = _layouts.dense_like(self.data)
        return self._layout

    @property
    def address(self) -> int:
        """Where `data` starts, or started."""
        if self._address is None:
            assert self.data is not None
            self._address = address(self.data)
        return self._address

    def elements(self) -> HostArray:
        """Return `data`, or for a uniform storage that has none yet, a new array of its value."""
        if self.data is not None:
            return self.data
        assert self.uniform is not None
        data = numpy.zeros(self.layout.shape, self.layout.dtype)  # untouched pages cost nothing
        if any(self.uniform.tobytes()):
            data[...] = self.uniform
        return data

    def successor(self, storage: Storage, data: HostArray | None) -> Mirror:
        """Return a mirror of the same elements, in other memory or in none."""
        new = Mirror(storage, self.home, data)
        new._layout, new.uniform, new.markup = self.layout, self.uniform, self.markup
        new._patience = self._patience
        return new

    def open(self) -> None:
        """Let the arrays read their views, and note that the host has used them."""
        self.readable = self.home
        self._idle_ticks = self._idle_uses = 0

    def watch(self, x: Value) -> None:
        if self.views is not None:
            self.views.append(weakref.ref(x))
            if len(self.views) > self.prune_at:
                self.prune()

    def prune(self) -> None:
        """Forget the arrays that are gone."""
        assert self.views is not None
        count = len(self.views)
        self.views[:count] = filter(lambda x: x() is not None, self.views[:count])
        self.prune_at = 2 * len(self.views) + 256

    def upload_price(self, storage: Storage) -> float:
        """Return the most microseconds that it could take to bring the device up to date."""
        if type(storage) is Storage or self.uniform is not None or self.layout.size <= 1:
            return 0.0
        return accounts.UPLOAD_PRICE + self.layout.nbytes / accounts.UPLOADED_PER_MICROSECOND

    def before_write(self, storage: Storage, part: HostArray) -> None:
        """Make the host the only one to have the elements, since a `part` is about to change."""
        if self.writable:
            return
        if hasattr(storage, "loan"):  # each write must ask whether it cuts the loan loose
            storage.loan.note_write()
            return
        if type(storage) is Storage:
            node = storage.node
            node.stream.require_idle()
            node.stream.latest_results = []  # prefetching this storage would upload it
            is_large = node.layout.nbytes > policy.kept_bytes
            self.changes = Changes(new_storage(node)) if is_large else None
            self.uniform = None
            storage.__class__ = HostStorage
            disown(storage, node)
            NODE.__delete__(storage)
        self.uniform, self._idle_ticks = None, 0
        if self.changes is not None and part.size:
            start, stop = (x - self.address for x in numpy.lib.array_utils.byte_bounds(part))
            if not self.changes.add(start, stop):
                self.changes = None
        self.writable = self.changes is None

    def note_large_use(self, storage: Storage) -> None:
        """Count a use on the device. The gate is shut, so that a use on the host is noticed."""
        if self.layout.nbytes > policy.kept_bytes and type(storage) is Storage:
            self.readable = None
            self._idle_uses += 1
            if self._idle_uses > IDLE_USES:
                discard_mirror(storage)

    def age(self, ticks: int) -> None:
        """Count some flushes, and give up the memory if the host has not used it during many.

        The next small use then fetches the elements at once. So other threads' work, which also
        flushes, never changes where an operation runs.
        """
        storage = self._storage()
        if storage is not None and storage not in self.home.moving:
            self.home.exclusively([storage], partial(self._age, storage, ticks))

    def _age(self, storage: Storage, ticks: int) -> None:
        if storage.mirror is not self:
            return
        self._idle_ticks += ticks
        if type(storage) is not Storage:  # the host has written, so the older copy is the device's
            if self._idle_ticks > self._patience:
                self.changes = None
                self.home.large_mirrors.discard(self)
            return
        self.readable = None
        if self._idle_ticks > self._patience:
            new = self.successor(storage, None)
            new._patience *= 2
            new._idle_uses = self._idle_uses
            storage.mirror = new
            self.close()

    def discard(self, storage: Storage) -> None:
        """End the mirror of a storage whose elements are on the device."""
        self.readable, self.writable = None, False
        storage.mirror = None
        storage.account = Account(self.layout.nbytes, self.markup)
        self.close()

    def close(self) -> None:
        """Shut the gate for good, and take a large mirror's memory back from the arrays."""
        self.readable, self.writable = None, False
        if self.views is not None:
            self.home.large_mirrors.discard(self)
            for x in [reference() for reference in self.views]:
                if x is not None:
                    x._forget_view(self)
            self._address, self.data = self.address, None

    def join_device(self, storage: Storage) -> None:
        """Start to watch a large mirror for disuse, now that the device has its elements too."""
        if self.layout.nbytes > policy.kept_bytes:
            storage.account = storage.account or Account(self.layout.nbytes)
            if self.data is not None:
                self.home.large_mirrors.add(self)

    def _uploaded(self) -> Storage:
        """Return a storage on the device with the mirror's elements."""
        stream, layout = stream_of(self.home.device), self.layout
        if self.uniform is UNSPECIFIED:
            return empty(layout.shape, layout.dtype, stream)._storage
        if self.uniform is not None:
            return fill(layout.shape, self.uniform, layout.dtype, stream)._storage
        assert self.data is not None
        if self.changes is None:
            return upload(self.data, stream)._storage
        for run in self.changes.runs(layout.dtype.itemsize):
            patch = upload(self.data.reshape(-1)[run], stream)
            overwrite(Value(self.changes.before, patch._layout, run.start), patch)
        return self.changes.before


class HostStorage(Storage):
    """A storage whose elements only the host has. Asking for its node makes it a plain one."""

    __slots__ = ()

    mirror: Mirror

    @property
    def node(self) -> Node:
        mirror: Mirror | None = self.mirror
        if mirror is None:  # another thread has just uploaded the storage, and written it
            return self.node
        stream_of(mirror.home.device)  # opening a device must not hold up other threads' work
        with mirror.home.lock, uncaptured():
            mirror.home.exclusively([self], partial(_upload, self))
            return self.node

    @node.setter
    def node(self, node: Node) -> None:
        self.__class__ = Storage  # type: ignore[assignment]  # no interrupt can part these lines
        self.node = node


def _upload(storage: Storage) -> None:
    mirror = storage.mirror
    if type(storage) is HostStorage and mirror is not None:
        mirror.writable = False
        uploaded = mirror._uploaded()
        attach(storage, uploaded.node)
        mirror.changes = None
        mirror.join_device(storage)


def host_storage(home: Home, data: HostArray | None) -> HostStorage:
    """Return a new storage whose elements are those of a NumPy array in C order, which it takes."""
    assert data is None or data.flags.c_contiguous  # or kernels would read beyond their buffers
    storage = HostStorage()
    storage.marks = storage.account = None
    storage.mirror = Mirror(storage, home, data)
    storage.mirror.writable = data is not None
    return storage


def uniform_storage(home: Home, layout: Layout, value: HostArray) -> Storage:
    """Return a new storage whose elements are equal. Each side makes them when it needs them."""
    storage = host_storage(home, None)
    storage.mirror._layout, storage.mirror.uniform = layout, value
    return storage


def home_of_storage(storage: Storage) -> Home:
    """Return a storage's home, without uploading it."""
    copy = storage.mirror or (type(storage) is not Storage and getattr(storage, "loan", None))
    return copy.home if copy else storage.node.stream.home


def whole_layout(storage: Storage) -> Layout:
    """Return the layout of all of a storage's elements, without uploading them."""
    copy = storage.mirror or (type(storage) is not Storage and getattr(storage, "loan", None))
    return copy.layout if copy else storage.node.layout


def fetch(storage: Storage) -> Mirror:
    """Return a storage's mirror, open and with its data. The caller holds the home's lock."""
    old = storage.mirror
    if old is not None and old.data is not None:
        old.open()
        return old
    home, layout = home_of_storage(storage), whole_layout(storage)
    if layout.nbytes > policy.kept_bytes:
        home.age_mirrors(FETCH_TICKS)
    if hasattr(storage, "loan"):
        data = storage.loan.complete(storage)
    elif old is not None and old.uniform is not None:
        data = old.elements()
    else:
        data = transfers.read_whole(storage)
    if old is None:
        mirror = Mirror(storage, home, data)
        mirror.markup = min(MAX_MARKUP, 2 * (storage.account.markup if storage.account else 1))
    else:
        mirror = old.successor(storage, data)
    if type(storage) is Storage:  # it may be fetched many times, and no old view must keep a copy
        mirror.views, mirror.is_watched = [], True
    storage.mirror = mirror
    if type(storage) is Storage:
        mirror.join_device(storage)
    return mirror

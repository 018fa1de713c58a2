"""One device as the arrays see it: its pending work, and the values that enter and leave it."""

import os
import threading
import time
import weakref
from typing import Any

import numpy

from wgarray import _costs, _view
from wgarray._dtypes import UINT32
from wgarray._engine.runner import Refusal, Runner, fresh
from wgarray._errors import DeviceError, PerformanceWarning, warn
from wgarray._graph import Node, Storage, attach
from wgarray._levels import capturing
from wgarray._runtime.adapters import Device, default_device, first_device
from wgarray._runtime.driver import Bytes, padded
from wgarray._runtime.failures import FORKED
from wgarray._runtime.pool import Lease, capacity_for
from wgarray._runtime.stats import counters
from wgarray._view import Layout

MAX_UPLOADED_BYTES = 128 << 20  # between flushes; the tape may be all that keeps them alive
CONSTANT_BYTES = 8 << 10
MAX_CONSTANTS = 64
TINY_BYTES = 1024  # a result this small is fetched along with another
MAX_UNREAD = 24
MAX_ELEMENTS = (1 << 32) - (1 << 20)  # leaves room for the spare invocations of a dispatch
HOST_COPY_BYTES = 32 << 10  # a value up to this size keeps its bytes on the host too


class _Thread(threading.local):
    is_bystander = False  # whether its reads leave a bad index for another thread's to report


this_thread = _Thread()


class Tape(Runner):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.max_bytes = min(self.context.max_bytes, MAX_ELEMENTS)
        self.owes_emulation_warning = not self.target.float64
        self._constants: dict[tuple[Layout, bytes], Storage | None] = {}  # least recent first
        self._fault: Storage | None = None
        self._faults: dict[tuple[type[Exception], str], int] = {}

    def check_size(self, layout: Layout) -> None:
        if layout.nbytes > self.max_bytes:
            if layout.nbytes >= 1 << 63:
                raise ValueError("array is too big; its size in bytes overflows a 64-bit integer")
            raise MemoryError(
                f"an array of shape {layout.shape} and dtype {layout.dtype} needs "
                f"{layout.nbytes:,} bytes, but the limit for one array on {self.device.name} "
                f"is {self.max_bytes:,} bytes. Split it into chunks with Dask: see docs/scaling.md"
            )

    def warn_if_emulated(self, layouts: tuple[Layout, ...]) -> None:
        if any(self.target.slowdown(layout.dtype) > 1 for layout in layouts):
            self.owes_emulation_warning = False
            warn(
                f"{self.device.name} ({self.device.backend}) offers no float64, so wgarray "
                "emulates it exactly in integer arithmetic; float32 would be much faster here",
                PerformanceWarning,
            )

    def relieve(self) -> None:
        if self.eager:
            self.synchronize()
        else:
            super().relieve()

    def synchronize(self) -> None:
        """Run all pending work, wait for it, and raise any error that it met."""
        self.exclusively(self._finish)

    def _finish(self) -> None:
        failure = self._run(0)
        if self._fault_possible:
            self._download([])
        else:
            self.context.queue.wait()
        if failure is not None:
            raise fresh(failure)

    def free_caches(self) -> None:
        self._constants.clear()
        super().free_caches()

    def store(self, layout: Layout, data: Bytes) -> Storage:
        """A new storage that holds a copy of the bytes of a C-order array."""
        keep = self._constant if 0 < len(data) <= CONSTANT_BYTES else self._store
        storage, capture = keep(layout, data), capturing()
        if capture is not None:
            capture.uploaded(storage)
        return storage

    def _constant(self, layout: Layout, data: Bytes) -> Storage:
        """Loops pass the same small lists again and again, and those are uploaded just twice."""
        key = layout, data.tobytes()
        with self.lock:
            is_known, kept = key in self._constants, self._constants.pop(key, None)
            if len(self._constants) >= MAX_CONSTANTS:
                del self._constants[next(iter(self._constants))]
            found = kept or self._store(layout, data)
            self._constants[key] = found if is_known else None
            if not is_known:
                return found
            storage = Storage()
            storage.trace = None
            attach(storage, found.node)
        return storage

    def _store(self, layout: Layout, data: Bytes) -> Storage:
        self.check_size(layout)
        storage = Storage()
        node = storage.node = Node(None, (), b"", layout, self, weakref.ref(storage))
        storage.trace = None
        if layout.size:
            node.data = self.exclusively(self._upload, data)
            if len(data) <= HOST_COPY_BYTES:
                node.host = data.copy()
        return storage

    def _upload(self, data: Bytes) -> Lease:
        if self._uploaded > MAX_UPLOADED_BYTES:
            self._start(0)
            self._uploaded = 0
        self._uploaded += len(data)
        lease = self.with_room(self.context.pool.lease, capacity_for(len(data)))
        self.context.queue.upload(lease.buffer.handle, data)
        counters.uploads += 1
        return lease

    def read(self, storage: Storage, start: int, stop: int) -> Bytes:
        """A range of a storage's bytes. It is the caller's own if the storage is not small."""
        host: Bytes | None = storage.node.host
        if host is None:
            return self.exclusively(self._read, storage, start, stop)
        return host[start:stop]

    def _read(self, storage: Storage, start: int, stop: int) -> Bytes:
        node, began, is_idle = storage.node, time.perf_counter(), not self.nodes
        (lease,), nbytes = self.leases([node]), node.layout.nbytes
        counters.downloads += 1
        if nbytes > HOST_COPY_BYTES:
            first = start & ~15  # the caller's array must be aligned
            found = self._download([(lease.buffer.handle, first, padded(stop) - first)])
            _costs.note(_costs.READ_BACK, stop - start, began)
            return found[start - first : stop - first]
        self._fetch([node, *self._unread(node)] if is_idle else [node])
        _costs.note(_costs.READ_BACK, nbytes, began)
        cached: Bytes = node.host
        return cached[start:stop]

    def _unread(self, besides: Node) -> list[Node]:
        """The latest flush's tiny results. A read that follows a read is seldom the last."""
        owners, self._results = self._results, []
        nodes = {x.node for x in (owner() for owner in owners) if x is not None} - {besides}
        found = [x for x in nodes if x.host is None and isinstance(x.data, Lease)]
        return [x for x in found if x.tape is self and x.layout.nbytes <= TINY_BYTES][:MAX_UNREAD]

    def _fetch(self, nodes: list[Node]) -> None:
        """Give small values their host copies, all in one transfer."""
        sizes = [-(-node.layout.nbytes // 16) * 16 for node in nodes]  # so that each is aligned
        found = self._download([(x.data.buffer.handle, 0, n) for x, n in zip(nodes, sizes)])
        for node, size in zip(nodes, sizes):
            node.host, found = found[:size], found[size:]

    def _download(self, parts: list[tuple[Any, int, int]]) -> Bytes:
        """Read ranges of buffers, and with them the word in which kernels report a bad index."""
        queue = self.context.queue
        if not self._fault_possible or self._fault is None or this_thread.is_bystander:
            return queue.download(parts)
        handle = self._fault.node.data.buffer.handle
        found = queue.download([*parts, (handle, 0, 4)])
        number = int(found[-4:].view(numpy.uint32)[0])
        self._fault_possible = number != 0
        if number:
            queue.upload(handle, numpy.zeros(4, "u1"))
            kind, message = list(self._faults)[number - 1]
            raise kind(message)
        return found[:-4]

    def fault(self, kind: type[Exception], message: str) -> tuple[Storage, int]:
        """A word and a number. A kernel that puts the one in the other makes a later read raise."""
        with self.lock:
            if self._fault is None:
                self._fault = self._store(_view.dense((), UINT32), numpy.zeros(4, "u1"))
            return self._fault, self._faults.setdefault((kind, message), len(self._faults) + 1)


_tapes: dict[Device, Tape] = {}
other_tapes: list[Tape] = []  # while it is empty, every array is on the default device
_opening = threading.RLock()


def tape_of(device: Device | None = None) -> Tape:
    """The tape of a device, or of the default one. The first call opens the device."""
    device = device or default_device()
    if device not in _tapes:
        with _opening:
            if device not in _tapes:
                tape = Tape(device)
                other_tapes.extend([tape] * (device is not first_device()))
                _tapes[device] = tape
    return _tapes[device]


def open_tapes() -> list[Tape]:
    return list(_tapes.values())


def _disown() -> None:
    """In a forked child, where the threads that held locks no longer exist."""
    global _opening
    _opening = threading.RLock()
    for tape in open_tapes():
        tape.lock, tape.refusal = threading.RLock(), Refusal(DeviceError, FORKED)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)

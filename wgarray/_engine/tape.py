"""The pending work of one device, and the flush that runs it."""

import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy

from wgarray import _config, _costs, _view
from wgarray._dtypes import UINT32
from wgarray._engine.cut import choose_cut
from wgarray._engine.plan import Plan
from wgarray._engine.program import Options, Program
from wgarray._engine.target import describe
from wgarray._errors import PerformanceWarning, warn
from wgarray._graph import Node, Storage, attach
from wgarray._levels import capturing
from wgarray._runtime.adapters import Device, default_device, first_device
from wgarray._runtime.context import Context
from wgarray._runtime.driver import Bytes, padded
from wgarray._runtime.pool import Lease, capacity_for
from wgarray._runtime.stats import counters
from wgarray._view import Layout

MAX_WEIGHT = 1024  # of the pending operations; see `Op.weight`
MAX_UPLOADED_BYTES = 128 << 20  # between flushes; the tape may be all that keeps them alive
CONSTANT_BYTES = 8 << 10
MAX_CONSTANTS = 64
TINY_BYTES = 1024  # a result this small is fetched along with another
MAX_UNREAD = 24
MAX_PLANS = 512
MAX_VARIANTS = 4  # plans with one key that assume different things about offsets
MAX_ELEMENTS = (1 << 32) - (1 << 20)  # leaves room for the spare invocations of a dispatch
HOST_COPY_BYTES = 32 << 10  # a value up to this size keeps its bytes on the host too


class _Thread(threading.local):
    is_bystander = False  # whether its reads leave a bad index for another thread's to report


this_thread = _Thread()


class Tape:
    """Nodes in program order. `lock` guards the tape, its nodes' owners and the device's queue."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.eager = _config.eager()
        self.context = Context(device)
        self.target = describe(device, self.context)
        self.max_bytes = min(self.context.max_bytes, MAX_ELEMENTS)
        self.lock = threading.RLock()
        self.nodes: list[Node] = []
        self.weight = 0
        self.max_weight = 0 if self.eager else MAX_WEIGHT
        self.plans_made = 0
        self.observer: Any = None  # a profile's
        self.owes_emulation_warning = not self.target.float64
        self._options = Options()
        self._uploaded = 0
        self._results: list[Callable[[], Storage | None]] = []  # their owners
        self._plans: dict[tuple[Any, ...], list[Plan]] = {}
        self._constants: dict[tuple[Layout, bytes], Storage | None] = {}  # least recent first
        self._fault: Storage | None = None
        self._faults: dict[tuple[type[Exception], str], int] = {}
        self._fault_possible = False

    def configure(self, options: Options) -> None:
        with self.lock:
            self._options = options
            self._plans.clear()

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
        """Run enough of an overweight tape."""
        if self.eager:
            self.synchronize()
        else:
            self._run(choose_cut(self.nodes))
            self.context.queue.submit()

    def flush(self) -> None:
        """Start all pending work, without waiting for it."""
        with self.lock:
            self._run(len(self.nodes))
            self.context.queue.submit()

    def synchronize(self) -> None:
        """Run all pending work, wait for it, and raise any error that it met."""
        with self.lock:
            failure = self._run(len(self.nodes))
            if self._fault_possible:
                self._download([])
            else:
                self.context.queue.wait()
            if failure is not None:
                raise failure

    def _run(self, count: int) -> Exception | None:
        """Queue the first `count` nodes. Returns the first failure, which its nodes also keep."""
        if not count:
            return None
        self.context.queue.check_process()
        nodes = self.nodes
        held = {x for node in nodes[count:] for x in node.inputs} if count < len(nodes) else ()
        program = Program(nodes[:count], held)
        nodes[:count] = program.nodes  # dead nodes let go of their inputs' buffers
        count = len(program.nodes)
        try:
            for node in program.inputs:
                if isinstance(node.data, BaseException):
                    raise node.data
            plan = self._plan(program)
            leases = plan.reserve([node.data for node in program.inputs], self.context)
        except Exception as error:
            failure = error.with_traceback(None)
        else:
            try:
                lines = None if self.observer is None else self.observer.lines(program.nodes)
                self.start(plan, program.words, leases, lines)
            except BaseException as error:
                self._retire(program, RuntimeError(f"this array was lost to {error!r}"))
                raise
            for position, register in plan.results:
                program.nodes[position].data = leases[register]
            self._results = [program.nodes[position].owner for position, _ in plan.results]
            self._retire(program, None)
            return None
        if count == 1:
            self._retire(program, failure)
            return failure
        # Nothing has run. Smaller parts need less memory, and confine a failure to its readers.
        del program
        first = self._run(count // 2)
        second = self._run(count - count // 2)
        return first or second

    def run_pending(self) -> None:
        """Queue all pending work. The caller holds the lock."""
        self.context.queue.check_process()
        if self.nodes:
            self._run(len(self.nodes))

    def start(self, plan: Plan, words: Any, leases: list[Lease], lines: Any) -> None:
        """Queue a plan. `lines` are the user's, for each of its operations."""
        if plan.reports:
            self._fault_possible = True
        if self.observer is not None:
            self.observer.starting(plan.kernels, lines)
        try:
            plan.run(words, leases, self.context)
        except BaseException:
            self.context.queue.discard()
            raise

    def make_plan(self, program: Program) -> Plan:
        self.plans_made += 1
        return Plan(program, self.target, self.context, self._options)

    def _plan(self, program: Program) -> Plan:
        variants = self._plans.get(program.key)
        if variants is None:
            if len(self._plans) >= MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            variants = self._plans[program.key] = []
        for plan in variants:
            if plan.guard.holds(program.words):
                return plan
        variants[:] = [self.make_plan(program), *variants[: MAX_VARIANTS - 1]]
        return variants[0]

    def _retire(self, program: Program, failure: Exception | None) -> None:
        del self.nodes[: len(program.nodes)]
        for node in program.nodes:
            node.op, node.inputs = None, ()
        if failure is not None:
            for node in program.nodes:
                node.data = failure
        self.weight = sum([node.op.weight for node in self.nodes]) if self.nodes else 0
        self._uploaded = 0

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
            with self.lock:
                if self._uploaded > MAX_UPLOADED_BYTES:
                    self.flush()
                    self._uploaded = 0
                self._uploaded += len(data)
                node.data = self.context.pool.lease(capacity_for(len(data)))
                self.context.queue.upload(node.data.buffer.handle, data)
                counters.uploads += 1
            if len(data) <= HOST_COPY_BYTES:
                node.host = data.copy()
        return storage

    def read(self, node: Node, start: int, stop: int) -> Bytes:
        """A range of an owned node's bytes. It is the caller's own unless it is of `node.host`."""
        if node.host is None:
            with self.lock:
                began, is_idle = time.perf_counter(), not self.nodes
                self._run(len(self.nodes))
                if isinstance(node.data, BaseException):
                    self.context.queue.submit()
                    raise node.data
                handle, nbytes = node.data.buffer.handle, node.layout.nbytes
                counters.downloads += 1
                if nbytes > HOST_COPY_BYTES:
                    first = start & ~15  # the caller's array must be aligned
                    found = self._download([(handle, first, padded(stop) - first)])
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
        self._fault_possible = False
        number = int(found[-4:].view(numpy.uint32)[0])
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
_opening = threading.Lock()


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

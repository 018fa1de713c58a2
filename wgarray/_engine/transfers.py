"""Moving bytes between the host and the nodes of a stream."""

import weakref
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import numpy

from wgarray import _layouts, _report
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF
from wgarray._core.storage import Storage, new_storage, nobody
from wgarray._core.trace import capturing
from wgarray._dtypes import UINT32
from wgarray._engine.backlog import has_room
from wgarray._engine.late_errors import TABLE_BITS, has_failed, require_sound
from wgarray._engine.retry import is_relieved
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout
from wgarray._runtime.allocator import Lease, capacity_for
from wgarray._runtime.interface import padded
from wgarray._runtime.stats import counters
from wgarray._types import Bytes, HostArray

# Uploads beyond this much force a flush, since pending nodes may be all that keeps them alive.
MAX_UPLOADED_BYTES = 128 << 20
CONSTANT_BYTES = 32 << 10  # an upload up to this size shares its node with equal ones
HOST_COPY_BYTES = 32 << 10  # a node up to this size keeps its bytes on the host too
# A read also fetches up to MAX_PREFETCHED results of the latest flush, if each is this small.
TINY_BYTES = 1024
MAX_PREFETCHED = 24

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


def _with_relief(stream: Stream, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Call a function, and call it again if it lacked memory that has then been freed."""
    try:
        return work(*arguments)
    except MemoryError:
        if not is_relieved(stream):
            raise
    return work(*arguments)


def store(stream: Stream, layout: Layout, data: Bytes) -> Storage:
    """Return a new storage that holds a copy of the bytes of a C-order array."""
    keep = _store_constant if 0 < len(data) <= CONSTANT_BYTES else _store_new
    storage, capture = keep(stream, layout, data), capturing()
    if capture is not None:
        capture.uploaded(storage)
    return storage


def _store_constant(stream: Stream, layout: Layout, data: Bytes) -> Storage:
    """Store small data, which a loop may pass again and again. It is uploaded once.

    Even the first upload is shared, so that a program's second run has the plans of its first.
    """
    key = layout, data.tobytes()
    with stream.lock:
        kept = stream.constants.get(key)
        if kept is None:
            kept = stream.constants.put(key, _store_new(stream, layout, data))
        return new_storage(kept.node)


def _store_new(stream: Stream, layout: Layout, data: Bytes) -> Storage:
    stream.check_size(layout)
    node = Node(LEAF, (), b"", layout, stream, nobody)
    if layout.size:
        node.data = _with_relief(stream, stream.run_locked, _upload, stream, data)
        if len(data) <= HOST_COPY_BYTES:
            node.host = data.copy()
    return new_storage(node)


def _upload(stream: Stream, data: Bytes) -> Lease:
    if stream.uploaded_bytes > MAX_UPLOADED_BYTES:
        stream.start(0)
        stream.uploaded_bytes = 0
    stream.uploaded_bytes += len(data)
    if stream.backlog and not has_room(stream.backlog, stream.uploaded_bytes):
        stream.start(len(stream.nodes))  # the backlog may free the buffer that this upload needs
    lease = stream.with_room(stream.runtime.pool.lease, capacity_for(len(data), stream.max_bytes))
    stream.runtime.upload(lease.buffer, data)
    counters.uploads += 1
    _report.note(_report.UPLOAD, len(data), data)
    return lease


def table_of_checks(stream: Stream, kind: type[Exception], message: str) -> tuple[Storage, int]:
    """Return the table in which a device's kernels report late errors, and an error's code."""
    errors, layout = stream.late_errors, _layouts.dense((TABLE_BITS // 32,), UINT32)
    with stream.lock:
        if errors.table is None:
            errors.table = _store_new(stream, layout, numpy.zeros(layout.nbytes, "u1"))
        return errors.table, errors.code(kind, message)


def read(storage: Storage, start: int, stop: int) -> Bytes:
    """Return a range of a storage's bytes, after running the work that computes them.

    For a storage of up to HOST_COPY_BYTES they are a view of its host copy, so do not write them.
    """
    node = storage.node
    if node.host is None:
        stream, arguments = node.stream, (storage, start, stop)
        return _with_relief(stream, stream.run_on, (storage,), _download_present, *arguments)
    return node.host[start:stop]


def read_whole(storage: Storage) -> HostArray:
    """Return a new NumPy array of all the elements of a storage."""
    layout = storage.node.layout
    if not layout.size:
        return numpy.empty(layout.shape, layout.dtype)
    data = read(storage, 0, layout.nbytes)
    data = data.copy() if layout.nbytes <= HOST_COPY_BYTES else data
    return data.view(layout.dtype).reshape(layout.shape)


def _download_present(storage: Storage, start: int, stop: int) -> Bytes:
    """Read a storage's bytes. Those of one element come from its source, if that is unchanged."""
    node = storage.node
    reference, shift = getattr(node, "origin", (nobody, 0))
    source = reference()
    if source is None or source.owner() is None:
        return _download(node, start, stop)
    node.host = _read_page(source, shift, shift + node.layout.nbytes).copy()
    return node.host[start:stop]


def _read_page(node: Node, start: int, stop: int) -> Bytes:
    """Read one element's bytes along with their neighbours', which a loop will want next."""
    stream, nbytes = node.stream, node.layout.nbytes
    if nbytes <= HOST_COPY_BYTES:
        return _download(node, start, stop) if node.host is None else node.host[start:stop]
    first = start - start % HOST_COPY_BYTES
    if stream.page is None or stream.page[0]() is not node or stream.page[1] != first:
        data = _download(node, first, min(nbytes, first + HOST_COPY_BYTES))
        stream.page = weakref.ref(node), first, data
    return stream.page[2][start - first : stop - first]


def _download(node: Node, start: int, stop: int) -> Bytes:
    stream, nbytes = node.stream, node.layout.nbytes
    was_idle = not stream.nodes
    (lease,) = stream.leases([node])
    require_sound(node)
    counters.downloads += 1
    if nbytes > HOST_COPY_BYTES:
        first = start & ~15  # the caller's array must be aligned
        found = stream.late_errors.download([(lease.buffer, first, padded(stop) - first)])
        _report.note(_report.READ_BACK, stop - start)
        require_sound(node)
        return found[start - first : stop - first]
    # A read that follows a read is seldom the last one.
    _fetch_host_copies(stream, [(node, lease), *(_unread_results(node) if was_idle else ())])
    _report.note(_report.READ_BACK, nbytes)
    require_sound(node)
    assert node.host is not None
    return node.host[start:stop]


def _unread_results(besides: Node) -> list[tuple[Node, Lease]]:
    """Return the other tiny results of the latest flush that the host has not yet seen."""
    stream = besides.stream
    owners, stream.latest_results = stream.latest_results, []
    nodes = {x.node for x in (owner() for owner in owners) if x is not None} - {besides}
    unread = [x for x in nodes if x.host is None and x.stream is stream]
    tiny = [x for x in unread if x.layout.nbytes <= TINY_BYTES]
    return [(x, x.data) for x in tiny if isinstance(x.data, Lease)][:MAX_PREFETCHED]


def _fetch_host_copies(stream: Stream, nodes: list[tuple[Node, Lease]]) -> None:
    """Give some small nodes their host copies, all in one transfer. One with an error gets none."""
    # Each size is rounded up, so that the next copy is aligned.
    ranges = [(lease.buffer, 0, -(-node.layout.nbytes // 16) * 16) for node, lease in nodes]
    found = stream.late_errors.download(ranges)
    for (node, _), (_, _, size) in zip(nodes, ranges):
        node.host, found = None if has_failed(node) else found[:size], found[size:]

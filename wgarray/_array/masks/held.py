"""Bounds the memory that deferred arrays keep from being freed.

A source is abandoned once its array has been dropped or written. A real selection would not keep
it, so deferred arrays are made real if they hold too much of that, or if memory runs out.
"""

import threading

from wgarray._array.core import Array
from wgarray._array.masks.deferred import MAX_LIFETIME, Selected, expire, waiting_arrays
from wgarray._core.node import Node
from wgarray._engine import retry
from wgarray._engine.stream import Stream

# Abandoned sources may take this many bytes, and at most any memory limit divided by the ratio.
ABANDONED_BYTES, LIMIT_RATIO = 256 << 20, 8


class _Relief(threading.local):
    is_running = False  # making arrays real may itself run out of memory


_relief = _Relief()


def _holders(stream: Stream) -> tuple[list[tuple[Array, Selected]], int]:
    """Return the deferred arrays that hold abandoned sources on a device, and the bytes held."""
    holders, sources = [], set[Node]()
    for x in waiting_arrays():
        if type(gate := x._gate) is Selected and (
            own := [node for node in gate.abandoned_sources() if node.stream is stream]
        ):
            holders.append((x, gate))
            sources.update(own)
    return holders, sum(node.layout.nbytes for node in sources)


def make_room_for(source: Node) -> None:
    """Let go of abandoned sources if they are too large, before another source is held."""
    allowed, limit = ABANDONED_BYTES, source.stream.runtime.pool.limit
    if limit is not None:
        allowed = min(allowed, limit // LIMIT_RATIO)
    if source.layout.nbytes * MAX_LIFETIME > allowed:  # smaller ones expire soon enough
        holders, nbytes = _holders(source.stream)
        while holders and nbytes > allowed:
            expire(*holders.pop(0))


def _relieve(stream: Stream) -> bool:
    """Free the abandoned sources on a device that is out of memory, and return whether any were."""
    if _relief.is_running:
        return False
    has_freed = False
    try:
        _relief.is_running = True
        holders = _holders(stream)[0]
        while holders:
            x, gate = holders.pop(0)
            if not gate.traces:  # a transform may be in the middle of an operation
                expire(x, gate)
                has_freed = has_freed or not x._gate.is_deferred
            del gate  # it holds the sources
    finally:
        _relief.is_running = False
    if has_freed:
        stream.flush()
    return has_freed


retry.reliefs.append(_relieve)

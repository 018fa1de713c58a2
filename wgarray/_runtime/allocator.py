"""The buffer pool. Creating and destroying a 256 MiB buffer takes 9 ms; reusing one is free."""

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from wgarray._runtime.stats import counters

Handle: TypeAlias = Any  # an object of the graphics library's, which only the runtime looks into

MIN_CAPACITY = 256
COSTLY_BYTES = 16 << 20  # a buffer that takes about a millisecond to create
MAX_SLACK = 1.25  # an idle buffer this many times the size asked for is better than a new one
# Idle buffers may hold this much, or twice as much as was ever in use at once if that is more.
IDLE_BYTES = 256 << 20
SHARED_IDLE_RATIO = 16  # in shared memory, they hold at most the default limit divided by this
SYSTEM_BYTES = 4 << 30  # the system keeps this or a quarter of shared memory, but at most half


def capacity_for(nbytes: int, whole_bytes: int) -> int:
    """Round a size up to one of sixteen steps per doubling, so that near sizes share buffers.

    A device's buffer holds at most `whole_bytes`. A size within that gets a capacity within it, and
    a larger one is rounded no more coarsely.
    """
    if nbytes <= MIN_CAPACITY:
        return MIN_CAPACITY
    step = 1 << (min(nbytes, whole_bytes).bit_length() - 5)
    capacity = -(-nbytes // step) * step
    return capacity if nbytes > whole_bytes else min(capacity, whole_bytes)


def shared_memory_limit() -> int:
    """Return the bytes that arrays may take by default on a device that uses the host's memory."""
    import psutil  # other devices do not need it

    total: int = psutil.virtual_memory().total
    return total - min(total // 2, max(SYSTEM_BYTES, total // 4))


class Buffer:
    """The memory of one array, in one or more of the device's buffers, and its size in bytes."""

    __slots__ = ("capacity", "handle", "serial")

    _serials = itertools.count()

    def __init__(self, handle: Handle, capacity: int) -> None:
        self.handle = handle
        self.capacity = capacity
        self.serial = next(self._serials)


class Lease:
    """The use of a buffer, which returns to the pool when the lease is collected."""

    __slots__ = ("__weakref__", "buffer")

    buffer: Buffer


class Pool:
    """Lends out buffers, and keeps idle ones by capacity.

    All work is on one queue, so a freed buffer can be used again at once. No call comes between
    moving a buffer and counting it, so no interrupt can come between them either.
    """

    def __init__(
        self,
        create: Callable[[int], Handle],
        destroy: Callable[[list[Buffer]], None],
        limit: int | None,
        whole_bytes: int,
        shared_limit: int | None = None,
    ) -> None:
        """Make an empty pool, whose buffers of over `whole_bytes` lie in several of the device's.

        A device that uses the host's memory swaps rather than fail. It has a `shared_limit`, which
        holds while the user gives none.
        """
        self._chosen_limit, self._shared_limit = limit, shared_limit
        self._limit = shared_limit if limit is None else limit  # for all buffers, idle or not
        self._whole_bytes = whole_bytes
        self._create = create
        self._destroy = destroy
        self._idle: dict[int, dict[Buffer, None]] = {}  # least recently freed capacity first
        self._idle_bytes = 0
        self._busy_bytes = 0
        self._most_busy = 0
        self._leased: dict[weakref.ref[Lease], Buffer] = {}
        # A lease's finaliser is this queue's `append`, so the collector runs no Python code.
        self._expired: deque[weakref.ref[Lease]] = deque()

    def lease(self, capacity: int) -> Lease:
        """Lend a buffer of at least this capacity, or raise MemoryError."""
        if self._expired:
            self.collect()
        idle = self._idle.get(capacity) or self._roomier(capacity)
        if not idle:
            return self._lend(self._allocate(capacity))
        buffer = next(reversed(idle))
        del idle[buffer]
        self._idle_bytes -= buffer.capacity
        return self._lend(buffer)

    def _roomier(self, capacity: int) -> dict[Buffer, None] | None:
        """Return idle buffers that are a little larger than a capacity, if the pool is full.

        Sizes that depend on data seldom come twice, so waiting for exact matches would fill it
        further.
        """
        if capacity < COSTLY_BYTES or self._idle_bytes < IDLE_BYTES:
            return None
        most = capacity * MAX_SLACK
        if capacity <= self._whole_bytes:
            most = min(most, self._whole_bytes)
        near = [size for size, idle in self._idle.items() if idle and capacity < size <= most]
        return self._idle[min(near)] if near else None

    def lease_again(self, capacities: Sequence[int], past: list[list[Buffer]]) -> list[Lease]:
        """Lend a buffer of each capacity, preferring those that the same plan had before.

        A loop then meets the bind groups that it has made, even if it keeps its results. `past`
        holds the buffers of the last two runs, and is brought up to date.
        """
        if self._expired:
            self.collect()
        found: list[Lease | None] = [None] * len(capacities)
        for buffers in past:
            for place, buffer in enumerate(buffers):
                if found[place] is None and buffer in (idle := self._idle.get(buffer.capacity, ())):
                    del idle[buffer]  # type: ignore[union-attr]
                    self._idle_bytes -= buffer.capacity
                    found[place] = self._lend(buffer)
        leases = [lease or self.lease(capacity) for lease, capacity in zip(found, capacities)]
        past[:] = [lease.buffer for lease in leases], *past[:1]
        return leases

    def _lend(self, buffer: Buffer) -> Lease:
        capacity = buffer.capacity
        lease = Lease()
        lease.buffer = buffer
        self._leased[weakref.ref(lease, self._expired.append)] = buffer
        self._busy_bytes += capacity
        if self._busy_bytes > self._most_busy:
            self._most_busy = self._busy_bytes
        counters.bytes_in_use += capacity
        if counters.bytes_in_use > counters.peak_bytes:
            counters.peak_bytes = counters.bytes_in_use
        return lease

    def collect(self) -> None:
        """Take back the buffers of dead leases."""
        while self._expired:
            expired = self._expired[0]
            buffer = self._leased[expired]
            idle = self._idle.get(buffer.capacity)
            if idle is None:
                idle = {}
            else:
                del self._idle[buffer.capacity]
            del self._expired[0], self._leased[expired]
            idle[buffer] = None
            self._idle[buffer.capacity] = idle
            self._idle_bytes += buffer.capacity
            self._busy_bytes -= buffer.capacity
            counters.bytes_in_use -= buffer.capacity

    def trim(self, keep: int) -> None:
        """Destroy the longest idle buffers until at most `keep` bytes are idle."""
        self.collect()
        doomed = []
        for capacity in list(self._idle):
            idle = self._idle[capacity]
            while idle and self._idle_bytes > keep:
                doomed.append(next(iter(idle)))
                del idle[doomed[-1]]
                self._idle_bytes -= capacity
            if not idle:
                del self._idle[capacity]
        self._destroy(doomed)

    @property
    def limit(self) -> int | None:
        """The most bytes that all buffers may have, or None if only the driver knows."""
        return self._limit

    def is_within_limit(self, nbytes: int) -> bool:
        """Return whether the limit would allow so many more bytes to be lent."""
        self.collect()
        return self._limit is None or self._busy_bytes + nbytes <= self._limit

    def set_limit(self, limit: int | None) -> int | None:
        """Limit the bytes of all buffers, or go back to the default. Return the old limit."""
        before, self._chosen_limit = self._chosen_limit, limit
        self._limit = self._shared_limit if limit is None else limit
        if self._limit is not None:
            self.collect()
            self.trim(max(0, self._limit - self._busy_bytes))
        return before

    def shortage(self, needed: int | None = None) -> MemoryError:
        """Return the error that says that the device is out of memory."""
        self.collect()
        amount = "more" if needed is None else f"{needed:,} more bytes"
        limit = "" if self._limit is None else f", under a limit of {self._limit:,}"
        if limit and self._chosen_limit is None:
            limit += ", which leaves the system room; set_memory_limit can raise it"
        return MemoryError(
            f"the device is out of memory: it needs {amount}, "
            f"with {self._busy_bytes:,} bytes in use{limit}"
        )

    def _allocate(self, capacity: int) -> Buffer:
        """Create a buffer, after destroying idle ones if they are too many or in its way."""
        allowed = max(IDLE_BYTES, 2 * self._most_busy)
        if self._shared_limit is not None:
            allowed = min(allowed, max(IDLE_BYTES, self._shared_limit // SHARED_IDLE_RATIO))
        if self._idle_bytes > allowed:
            self.trim(allowed // 2)
        if self._limit is not None:
            room = self._limit - self._busy_bytes - capacity
            if room < 0:
                raise self.shortage(capacity)
            if self._idle_bytes > room:
                self.trim(room // 2)
        try:
            return Buffer(self._create(capacity), capacity)
        except MemoryError:
            self.trim(0)
        try:
            return Buffer(self._create(capacity), capacity)
        except MemoryError:
            raise self.shortage(capacity) from None

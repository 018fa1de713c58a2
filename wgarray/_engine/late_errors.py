"""Errors that only a kernel can find, such as a bad index, and the values that they belong to.

Each run of a check has one bit in a table on the device, which its kernel sets if it fails. A node
has a doubt: the bits of the checks that it depends on. The table travels with every download, so
settling all doubts costs no extra round trip. A node whose doubt has a bit that is set then raises
at each read, as does all that is computed from it.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import TypeAlias

import numpy

from wgarray._core.node import Node
from wgarray._core.storage import Storage
from wgarray._lru import LruCache
from wgarray._runtime.allocator import Lease
from wgarray._runtime.interface import Range, Runtime
from wgarray._types import Bytes

TABLE_BITS = 1 << 16
# With this many bits in use, the table is read even if no value is. That bounds a doubt's size.
ROUND_BITS = 1 << 14
MAX_THREADS = 64  # the most threads whose errors are kept for their next `synchronize`

_serials = itertools.count()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.serial = next(_serials)  # unlike a thread's identifier, this is never used again


this_thread = _Thread()


class Failure:
    """One run of a check that failed."""

    def __init__(self, kind: type[Exception], message: str) -> None:
        self.kind, self.message = kind, message
        self.was_raised = False

    def error(self) -> Exception:
        """Return a new exception to raise."""
        self.was_raised = True
        return self.kind(self.message)


class _CheckRound:
    """The checks that ran between two reads of the table.

    Attributes:
        checks: For each bit, the code of its error and the serial number of its thread.
        failed: The bits that were set, or None until the table has been read.
        failures: The failure of each of those bits.
    """

    def __init__(self) -> None:
        self.checks: list[tuple[int, int]] = []
        self.failed: int | None = None
        self.failures: dict[int, Failure] = {}


class Unsettled:
    """The doubt of a node that depends on some checks of one round."""

    __slots__ = ("bits", "round")

    def __init__(self, of_round: _CheckRound, bits: int) -> None:
        self.round, self.bits = of_round, bits


Doubt: TypeAlias = Unsettled | Failure | None


def settled(doubt: Doubt) -> Doubt:
    """Return a doubt as it is now known: a failure, None, or itself if its checks are unread."""
    if type(doubt) is not Unsettled or doubt.round.failed is None:
        return doubt
    bits = doubt.bits & doubt.round.failed
    return doubt.round.failures[(bits & -bits).bit_length() - 1] if bits else None


def has_failed(node: Node) -> bool:
    """Return whether a node is known to depend on a check that failed."""
    return type(settled(node.doubt)) is Failure


def require_sound(node: Node) -> None:
    """Raise the error of a failed check that a node depends on, as far as the table was read."""
    if node.doubt is not None:
        node.doubt = doubt = settled(node.doubt)
        if type(doubt) is Failure:
            raise doubt.error()


class LateErrors:
    """The table of checks of one device. Callers hold the stream's lock.

    Attributes:
        table: The storage of the table, once a kernel needs it.
        is_active: Whether any node may have a doubt that is not known to be groundless.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.table: Storage | None = None
        self.is_active = False
        self._runtime = runtime
        self._codes: dict[tuple[type[Exception], str], int] = {}
        self._round = _CheckRound()
        self._has_failed = self._needs_clearing = False
        self._unraised: LruCache[int, list[Failure]] = LruCache(MAX_THREADS)

    def code(self, kind: type[Exception], message: str) -> int:
        """Return the number that stands for an error."""
        return self._codes.setdefault((kind, message), len(self._codes))

    def _table_lease(self) -> Lease:
        assert self.table is not None and isinstance(self.table.node.data, Lease)
        return self.table.node.data

    def reserve(self, checks: Sequence[tuple[int, int]]) -> int:
        """Give a bit to each of some checks that are about to be queued, and return the first."""
        if len(checks) > TABLE_BITS - ROUND_BITS:
            raise MemoryError(f"one traced function has {len(checks):,} checks; use scan for loops")
        if len(self._round.checks) >= ROUND_BITS:
            self.download([])
        if self._needs_clearing:
            self._runtime.upload(self._table_lease().buffer, numpy.zeros(TABLE_BITS // 8, "u1"))
            self._needs_clearing = False
        self.is_active, first = True, len(self._round.checks)
        self._round.checks += checks
        return first

    def joined(self, doubts: Sequence[Doubt], bits: int = 0) -> Doubt:
        """Return the doubt of a value that depends on others, and on some bits of this round."""
        for doubt in map(settled, doubts):
            if type(doubt) is Failure:
                return doubt
            if type(doubt) is Unsettled:
                bits |= doubt.bits
        return Unsettled(self._round, bits) if bits else None

    def download(self, ranges: Sequence[Range]) -> Bytes:
        """Wait for all work, read some ranges of buffers, and settle all doubts."""
        size = -(-len(self._round.checks) // 32) * 4
        if not size:
            return self._runtime.download(ranges)
        found = self._runtime.download([*ranges, (self._table_lease().buffer, 0, size)])
        self._end_round(found[-size:].tobytes())
        return found[:-size]

    def _end_round(self, table: bytes) -> None:
        ended, new, failed = self._round, _CheckRound(), int.from_bytes(table, "little")
        if failed:
            errors, by_thread = list(self._codes), dict[int, list[Failure]]()
            bits = numpy.unpackbits(numpy.frombuffer(table, "u1"), bitorder="little")
            for bit in numpy.flatnonzero(bits).tolist():
                code, thread = ended.checks[bit]
                ended.failures[bit] = failure = Failure(*errors[code])
                by_thread.setdefault(thread, []).append(failure)
            for thread, failures in by_thread.items():
                older = [x for x in self._unraised.get(thread) or () if not x.was_raised]
                self._unraised.put(thread, (older + failures)[:ROUND_BITS])
        # No call, and so no interrupt, comes between these lines.
        ended.failed, ended.checks, self._round = failed, [], new
        self._needs_clearing = failed != 0
        self.is_active = self._has_failed = self._has_failed or failed != 0

    def synchronize(self) -> None:
        """Wait for all work, and raise the first error of this thread's that no read has raised."""
        if self._round.checks:
            self.download([])
        else:
            self._runtime.wait()
        failures = self._unraised.get(this_thread.serial) or []
        first = next((x for x in failures if not x.was_raised), None)
        failures.clear()
        if first is not None:
            raise first.error()

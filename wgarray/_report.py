"""The ledger of `--report`, in which rare and dear events are charged to the user's lines."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

from wgarray._interop.python import stacks
from wgarray._types import Bytes

Line = tuple[str, int]  # a file, and a line in it
NO_LINE: Line = ("", 0)

# The kinds of cost that are noted exactly. A fallback is noted under the name of its function.
DEVICE = "device"
READ_BACK = "read-back"
UPLOAD = "upload"
LOAN = "loan check"  # looking for what other libraries have written to an array
COMPILING = "compiling"
OPENING = "opening"
WAIT = "wait"  # for some of the device's work
DRAIN = "drain"  # for all of it

ROUND_TRIP_SECONDS = 100e-6  # this much of a transfer's wait is not the fault of earlier work
FINGERPRINT_BYTES = 61  # an upload is recognised by its size, and by about this many of its bytes
MAX_FINGERPRINTS = 4096


@dataclasses.dataclass(slots=True)
class Cost:
    """The totals for one line and one kind of cost."""

    calls: int = 0
    nbytes: int = 0
    seconds: float = 0.0
    repeats: int = 0  # the uploads of data that the line had uploaded before


class Ledger(collections.defaultdict[tuple[str, Line], Cost]):
    """Costs, by their kind and their line.

    Attributes:
        is_own: Says whether a file is the user's.
        on_first_upload: Is called with the present frame, once for each line that uploads.
        share: The share of the clock that each busy thread gets just now.
        spans: The innermost open span of each thread that has one.
        spanned: The seconds that each thread has spent in spans, less the time that samples cover.
        queued: The estimated device time that each line has asked for since the device was idle.
        unshared: The seconds of DEVICE and COMPILING that are yet to be shared among lines.
    """

    def __init__(self, is_own: Callable[[str], bool]) -> None:
        super().__init__(Cost)
        self.is_own = is_own
        self.on_first_upload: Callable[[FrameType], None] = lambda frame: None
        self.share = 1.0
        self.spans: dict[int, Span] = {}
        self.spanned: dict[int, float] = collections.defaultdict(float)
        self.queued: dict[Line, float] = collections.defaultdict(float)
        self.unshared: dict[str, float] = collections.defaultdict(float)
        self._uploaded: set[tuple[Line, int, bytes]] = set()

    def line_of(self, frame: FrameType | None) -> Line:
        """Return the innermost line of the user's on a stack."""
        is_own = self.is_own
        while frame is not None:
            if is_own(file := frame.f_code.co_filename):
                return file, frame.f_lineno
            frame = frame.f_back
        return NO_LINE

    def line(self) -> Line:
        """Return this thread's line, or if it runs none of the user's code, the main thread's."""
        found = self.line_of(sys._getframe(2))
        if found is NO_LINE:
            return self.line_of(stacks().get(threading.main_thread().ident or 0))
        return found

    def count(self, what: str, nbytes: int, data: Bytes | None) -> None:
        """Count an event on the present line."""
        line = self.line()
        cost = self[what, line]
        cost.calls += 1
        cost.nbytes += nbytes
        if data is not None:
            if cost.calls == 1:
                self.on_first_upload(sys._getframe(1))
            key = line, nbytes, data[:: nbytes // FINGERPRINT_BYTES | 1].tobytes()
            cost.repeats += key in self._uploaded
            if len(self._uploaded) >= MAX_FINGERPRINTS:
                self._uploaded.clear()
            self._uploaded.add(key)

    def share_out(self, what: str, weights: dict[Line, float]) -> None:
        """Charge the unshared time of one kind to some lines, in proportion to their weights."""
        shares = list(weights.items()) or [(NO_LINE, 1.0)]
        seconds = self.unshared.pop(what, 0.0) / sum([weight for _, weight in shares])
        for line, weight in shares:
            self[what, line].seconds += seconds * weight

    def settle(self) -> None:
        """Share the time spent on the device's account among the lines that gave it work."""
        self.share_out(DEVICE, self.queued)
        self.queued.clear()


class Span:
    """Times a `with` block, less the spans within it, and charges that to the right lines."""

    __slots__ = ("_began", "_ledger", "_outer", "inner_seconds", "what")

    def __init__(self, ledger: Ledger, what: str) -> None:
        self._ledger, self.what = ledger, what
        self.inner_seconds = 0.0

    def __enter__(self) -> None:
        spans, thread = self._ledger.spans, threading.get_ident()
        self._outer = spans.get(thread)
        if self._outer is not None and self._outer.what == OPENING:
            self.what = OPENING
        self._began = time.perf_counter()
        spans[thread] = self

    def __exit__(self, *error: object) -> None:
        ledger, outer, what, thread = self._ledger, self._outer, self.what, threading.get_ident()
        seconds = time.perf_counter() - self._began
        is_wait = what in (WAIT, DRAIN)
        if outer is None:
            ledger.spanned[thread] += seconds
            ledger.spans.pop(thread, None)
        else:
            if is_wait:
                seconds = max(0.0, seconds - ROUND_TRIP_SECONDS) if ledger.queued else 0.0
            outer.inner_seconds += seconds
            ledger.spans[thread] = outer
        seconds = (seconds - self.inner_seconds) * ledger.share
        if is_wait or what == COMPILING:
            ledger.unshared[DEVICE if is_wait else what] += seconds
        else:
            ledger[what, NO_LINE if what == OPENING else ledger.line()].seconds += seconds
        if what in (DRAIN, READ_BACK) and ledger.queued:
            ledger.settle()


_ledgers: list[Ledger] = []
_UNTIMED = contextlib.nullcontext()


def timed(what: str) -> contextlib.AbstractContextManager[None]:
    """Return a context manager that charges its time as one kind of cost, if a report is on."""
    return Span(_ledgers[-1], what) if _ledgers else _UNTIMED


def note(what: str, nbytes: int, data: Bytes | None = None) -> None:
    """Count an event on the user's line, if a report is on. `data` is that of an upload."""
    if _ledgers:
        _ledgers[-1].count(what, nbytes, data)


@contextlib.contextmanager
def recording(is_own: Callable[[str], bool] = lambda file: False) -> Iterator[Ledger]:
    """Collect the costs of a `with` block in a new ledger."""
    _ledgers.append(Ledger(is_own))
    try:
        yield _ledgers[-1]
    finally:
        _ledgers.pop()

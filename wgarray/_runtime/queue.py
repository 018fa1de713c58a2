"""Batched submission, and transfers through reused staging buffers."""

import time
from collections import deque
from collections.abc import Sequence

import numpy

from wgarray import _report
from wgarray._interop.wgpu import can_call_natively, is_exhaustion
from wgarray._runtime import pacing
from wgarray._runtime.adapters import runs_on_metal
from wgarray._runtime.allocator import Handle
from wgarray._runtime.copying import touch_pages
from wgarray._runtime.driver import MAX_BATCH, Driver
from wgarray._runtime.interface import Command, padded
from wgarray._runtime.native import NativeDriver
from wgarray._runtime.polling import PollingDriver
from wgarray._runtime.receipts import RECEIPT_BYTES, Copy
from wgarray._runtime.stats import counters
from wgarray._types import Bytes

FIRST_BATCH = 16  # an idle device starts on this many dispatches while the others are recorded
CHUNK_BYTES = 16 << 20  # large transfers alternate between two staging buffers of this size
SMALL_BYTES = 64 << 10  # smaller transfers need no chunks

# An upload up to this size takes no staging buffer, since mapping one waits for its earlier use.
UNSTAGED_BYTES = 256 << 10

# Two buffers, each with the ticket of its last upload or the receipt of its last read.
Staging = list[tuple[Handle, int]]
Piece = tuple[Handle, int, int, int]  # a buffer, an offset in it, one in a read, and a size
Request = tuple[Handle, int, int]  # a staging buffer, a ticket, and the receipt that must come
_READING = "MAP_READ|COPY_DST"
_NOTHING = numpy.empty(0, "u1")


def best_driver(gpu: Handle, kind: str, backend: str) -> Driver:
    """Return the fastest driver that is safe for a device and the installed version of wgpu.

    Only GPUs under Vulkan and DX12 go without a tally, which costs each submission a dispatch.
    """
    is_metal = runs_on_metal(backend)
    keeps_tally = is_metal or kind == "software" or backend not in ("Vulkan", "D3D12")
    if not can_call_natively(gpu):
        return Driver(gpu, keeps_tally)
    return PollingDriver(gpu) if is_metal else NativeDriver(gpu, keeps_tally)


def _chunk(pieces: list[Piece], start: int, length: int) -> list[Piece]:
    """Return the pieces of one range of a read, placed as if that range were the whole."""
    found = []
    for buffer, offset, position, size in pieces:
        low, high = max(position, start), min(position + size, start + length)
        if low < high:
            found.append((buffer, offset + low - position, low - start, high - low))
    return found


class Queue:
    """Collects dispatches and submits them together. Callers hold the stream's lock.

    Attributes:
        pending: The dispatches yet to be submitted. Arrays already count on their results, so one
            leaves the list only by running, and no transfer overtakes it.
        times: During a profile, when each dispatch started and stopped.
    """

    def __init__(self, gpu: Handle, kind: str, backend: str) -> None:
        self._gpu = gpu
        self.pending: list[Command] = []
        self.driver = best_driver(gpu, kind, backend)
        self.pace = pacing.Pace(kind, backend)
        self.times: list[tuple[float, float]] | None = None
        self._tickets: deque[int] = deque()
        self._staging: dict[tuple[str, int], Staging] = {}
        self._is_confirmed = True  # whether a receipt has come for all the work sent so far

    def submit_full_batches(self) -> None:
        """Submit pending dispatches until at most one batch of them is left."""
        while len(self.pending) > MAX_BATCH:
            self._send_batch(())

    def submit(self, copies: Sequence[Copy] = ()) -> int:
        """Start the pending dispatches and then the copies. Return the ticket of the copies."""
        while self.pending:
            ticket = self._send_batch(copies)
            if ticket is not None:
                return ticket
        return self._send(self.pending, 0, copies) if copies else 0

    def try_out(self, command: Command) -> None:
        """Submit a dispatch that wgpu may refuse, and that nothing counts on yet."""
        self.submit()
        self._send([command], 1, ())

    def _send_batch(self, copies: Sequence[Copy]) -> int | None:
        """Submit one batch. If it is the last, add the copies and return their ticket."""
        pending = self.pending
        is_awaited = not self._tickets and len(pending) > 2 * FIRST_BATCH
        count = self.pace.fitting(pending[: FIRST_BATCH if is_awaited else MAX_BATCH])
        if count == len(pending):
            return self._send(pending, count, copies)
        if count:
            self._send(pending, count, ())
        else:
            self._send_part()
        return None

    def _send_part(self) -> None:
        """Run a part of a first dispatch that is too long for one submission, and time it."""
        parts = self.pace.split(self.pending[0])
        is_timed = parts[0].pipeline.is_steady
        if is_timed:
            self._wait_for_sent()
        began = time.perf_counter()
        self.pending[:1] = parts
        counters.dispatches -= len(parts) - 1  # the count must not depend on the device's speed
        self._send(self.pending, 1, ())
        if is_timed:
            self._wait_for_sent()
            self.pace.learn(parts[0], time.perf_counter() - began)

    def _send(self, commands: list[Command], count: int, copies: Sequence[Copy]) -> int:
        """Submit the first `count` commands and the copies, and return their ticket."""
        tickets, self._is_confirmed = self._tickets, False
        tickets.append(0)  # this ticket means all work, in case an interrupt loses the real one
        if self.times is None or not count:
            ticket = tickets[-1] = self.driver.submit(commands, count, copies)
        else:
            self._time(commands, count, self.times)
            ticket = tickets[-1] = self.driver.submit([], 0, copies)
        counters.submits += 1
        counters.dispatches += count
        if len(tickets) > self.driver.max_in_flight:
            for _ in range(len(tickets) // 2):
                oldest = tickets.popleft()
            with _report.timed(_report.WAIT):
                self.driver.wait(oldest)
        return ticket

    def _time(self, commands: list[Command], count: int, times: list[tuple[float, float]]) -> None:
        """Submit commands one by one, and add their times to `times`. Parts count as one."""
        for command, (start, stop) in zip(commands[:count], self.driver.time(commands, count)):
            if times and pacing.first_group(command):
                times[-1] = times[-1][0], times[-1][1] + stop - start
            else:
                times.append((start, stop))

    def _wait_for_sent(self) -> None:
        if self._tickets:
            with _report.timed(_report.WAIT if self.pending else _report.DRAIN):
                self.driver.wait(self._tickets[-1])
            self._tickets.clear()

    def wait(self) -> None:
        """Submit the pending dispatches, wait for all work, and raise if any was lost."""
        if self._is_confirmed and not self.pending:
            return
        pair, step = self._take_staging(_READING, 0)
        request = self._request(pair, [])
        with _report.timed(_report.DRAIN):
            self._read(request, _NOTHING)
        self._tickets.clear()
        self._staging[_READING, step], self._is_confirmed = pair, True

    def _take_staging(self, usage: str, nbytes: int) -> tuple[Staging, int]:
        """Take two staging buffers for a transfer, and return them with their size.

        If the device has no room for large ones, small ones serve. A transfer puts them back only
        if it succeeds, since an interrupted one may leave them mapped.
        """
        size = SMALL_BYTES if nbytes <= SMALL_BYTES else CHUNK_BYTES
        try:
            return self._staging.pop((usage, size), None) or [
                (self._gpu.create_buffer(size=RECEIPT_BYTES + size, usage=usage), 0)
                for _ in range(2)
            ], size
        except Exception as error:
            if size == SMALL_BYTES or not is_exhaustion(error):
                raise
        return self._take_staging(usage, 0)

    def upload(self, buffer: Handle, data: Bytes) -> None:
        """Write `data` to the start of a buffer."""
        self.submit()  # a small write would otherwise overtake the collected dispatches
        self._is_confirmed = False
        with _report.timed(_report.UPLOAD):
            if len(data) <= UNSTAGED_BYTES:
                self.driver.write_small(buffer, data.tobytes() + bytes(-len(data) % 4))
            else:
                self._upload_in_chunks(buffer, data)

    def _upload_in_chunks(self, buffer: Handle, data: Bytes) -> None:
        usage = "MAP_WRITE|COPY_SRC"
        pair, step = self._take_staging(usage, len(data))
        for start in range(0, len(data), step):
            chunk = data[start : start + step]
            staging, ticket = pair.pop(0)
            self.driver.write(staging, ticket, chunk)
            pair.append((staging, self.submit([(staging, 0, buffer, start, padded(len(chunk)))])))
        self._staging[usage, step] = pair

    def download(self, parts: Sequence[tuple[Handle, int, int]]) -> Bytes:
        """Wait for all work, and return some ranges (buffer, offset, size) of words, joined."""
        pieces, nbytes = [], 0
        for buffer, offset, size in parts:
            if size:
                pieces.append((buffer, offset, nbytes, size))
                nbytes += size
        out = numpy.empty(nbytes, "u1")
        pair, step = self._take_staging(_READING, nbytes)
        current = self._request(pair, pieces if nbytes <= step else _chunk(pieces, 0, step))
        with _report.timed(_report.READ_BACK):
            touch_pages(out)  # the host does this while the device works
            rest = out
            for start in range(step, nbytes, step):
                # The device fills one buffer while the host drains the other.
                pair.reverse()
                following = self._request(pair, _chunk(pieces, start, step))
                self._read(current, rest[:step])
                current, rest = following, rest[step:]
            self._read(current, rest)
        self._tickets.clear()
        self._staging[_READING, step], self._is_confirmed = pair, True
        return out

    def _request(self, pair: Staging, pieces: list[Piece]) -> Request:
        """Submit the pending dispatches, and a read into the first of two staging buffers."""
        driver, (staging, last), copies = self.driver, pair[0], []
        for buffer, offset, position, size in pieces:
            copies.append((buffer, offset, staging, RECEIPT_BYTES + position, size))
        copies.append(driver.receipts.copy(staging, last))
        # A submission that only fetches a receipt is not the user's work, and is not counted.
        ticket = self.submit(copies) if pieces or self.pending else driver.submit([], 0, copies)
        receipt = driver.receipts.expected(last)
        pair[0] = staging, receipt
        return staging, ticket, receipt

    def _read(self, request: Request, out: Bytes) -> None:
        """Fill `out` with what was requested, and give the device up if the receipt is wrong."""
        staging, ticket, receipt = request
        if self.driver.read(staging, ticket, out) != receipt:
            raise self.driver.lose("some of its work was dropped or cut short")

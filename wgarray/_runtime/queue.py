"""Batched submission, and transfers through reused staging buffers."""

import time
from collections import deque
from collections.abc import Sequence

import numpy

from wgarray import _report
from wgarray._interop.wgpu import is_exhaustion
from wgarray._runtime import pacing
from wgarray._runtime.allocator import Handle
from wgarray._runtime.copying import touch_pages
from wgarray._runtime.driver import MAX_BATCH, Copy
from wgarray._runtime.interface import Command, padded
from wgarray._runtime.native import best_driver
from wgarray._runtime.stats import counters
from wgarray._types import Bytes

MAX_IN_FLIGHT = 32  # beyond this many submissions, the host waits for the older half
FIRST_BATCH = 16  # an idle device starts on this many dispatches while the others are recorded
CHUNK_BYTES = 16 << 20  # large transfers alternate between two staging buffers of this size
SMALL_BYTES = 64 << 10  # smaller transfers need no chunks

# An upload up to this size takes no staging buffer, since mapping one waits for its earlier use.
UNSTAGED_BYTES = 256 << 10

Staging = list[tuple[Handle, int]]  # two buffers, each with the ticket of its last use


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
        self.driver = best_driver(gpu)
        self.pace = pacing.Pace(kind, backend)
        self.times: list[tuple[float, float]] | None = None
        self._tickets: deque[int] = deque()
        self._staging: dict[tuple[str, int], Staging] = {}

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
        tickets = self._tickets
        tickets.append(0)  # this ticket means all work, in case an interrupt loses the real one
        if self.times is None or not count:
            ticket = tickets[-1] = self.driver.submit(commands, count, copies)
        else:
            self._time(commands, count, self.times)
            ticket = tickets[-1] = self.driver.submit([], 0, copies)
        counters.submits += 1
        counters.dispatches += count
        if len(tickets) > MAX_IN_FLIGHT:
            for _ in range(MAX_IN_FLIGHT // 2):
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
        """Submit the pending dispatches, and wait for all work."""
        self.submit()
        self._wait_for_sent()

    def _take_staging(self, usage: str, nbytes: int) -> tuple[Staging, int]:
        """Take two staging buffers for a transfer, and return them with their size.

        If the device has no room for large ones, small ones serve. A transfer puts them back only
        if it succeeds, since an interrupted one may leave them mapped.
        """
        size = SMALL_BYTES if nbytes <= SMALL_BYTES else CHUNK_BYTES
        try:
            return self._staging.pop((usage, size), None) or [
                (self._gpu.create_buffer(size=size, usage=usage), 0) for _ in range(2)
            ], size
        except Exception as error:
            if size == SMALL_BYTES or not is_exhaustion(error):
                raise
        return self._take_staging(usage, 0)

    def upload(self, buffer: Handle, data: Bytes) -> None:
        """Write `data` to the start of a buffer."""
        self.submit()  # a small write would otherwise overtake the collected dispatches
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
        out = numpy.empty(sum(size for _, _, size in parts), "u1")
        usage = "MAP_READ|COPY_DST"
        pair, step = self._take_staging(usage, len(out))

        def request(start: int) -> tuple[Handle, int, Bytes]:
            """Start copying the chunk at `start`, and return the arguments of `Driver.read`."""
            staging = pair[start // step % 2][0]
            copies, position = [], -start
            for buffer, offset, size in parts:
                low, high = max(position, 0), min(position + size, step)
                if low < high:
                    copies.append((buffer, offset + low - position, staging, low, high - low))
                position += size
            return staging, self.submit(copies), out[start : start + step]

        current = request(0)
        with _report.timed(_report.READ_BACK):
            touch_pages(out)  # the host does this while the device works
            for start in range(step, len(out), step):
                following = request(start)  # the device fills one buffer while the host drains one
                self.driver.read(*current)
                current = following
            self.driver.read(*current)
        self._tickets.clear()
        self._staging[usage, step] = pair
        return out

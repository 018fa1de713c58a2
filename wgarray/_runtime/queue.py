"""Batched submission, and transfers through reused staging buffers."""

import os
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._errors import DeviceError
from wgarray._runtime.copying import touch_pages
from wgarray._runtime.driver import Bytes, Command, Copy, Pipeline, padded
from wgarray._runtime.native import best_driver
from wgarray._runtime.stats import counters

MAX_PARAMETER_BYTES = 16 << 10  # of one dispatch
UNIFORM_BYTES = 256 << 10  # parameters of one submission
MAX_BATCH = 128  # dispatches in one submission; the GPU runs one while the host records the next
MAX_IN_FLIGHT = 32  # submissions; the host then waits for the older half
CHUNK_BYTES = 8 << 20  # large transfers alternate between two staging buffers of this size
SMALL_BYTES = 64 << 10  # smaller transfers need no chunks


class Queue:
    """Collects dispatches and submits them together. Callers hold the device's lock."""

    def __init__(self, gpu: Any, alignment: int) -> None:
        self._gpu = gpu
        self._alignment = alignment
        self._commands: list[Command] = []
        self._parameters = bytearray()
        self._tickets: deque[int] = deque()
        self._staging: dict[tuple[str, int], list[tuple[Any, int]]] = {}
        self._uniform_buffer = gpu.create_buffer(
            size=UNIFORM_BYTES + MAX_PARAMETER_BYTES, usage="UNIFORM|COPY_DST"
        )
        kind = {"type": "uniform", "has_dynamic_offset": True}
        self.uniform_layout = gpu.create_bind_group_layout(
            entries=[{"binding": 0, "visibility": "COMPUTE", "buffer": kind}]
        )
        window = {"buffer": self._uniform_buffer, "offset": 0, "size": MAX_PARAMETER_BYTES}
        uniforms = gpu.create_bind_group(
            layout=self.uniform_layout, entries=[{"binding": 0, "resource": window}]
        )
        self.driver = best_driver(gpu, uniforms)
        self.times: list[tuple[float, float]] | None = None  # of each dispatch, in a profile
        self._forked = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_forked", True))

    def check_process(self) -> None:
        """A forked child that touches the device hangs, so refuse first."""
        if self._forked:
            raise DeviceError(
                "wgarray cannot use the GPU in a forked process; "
                "start processes with multiprocessing's 'spawn' method"
            )

    def dispatch(
        self, pipeline: Pipeline, group: Any, parameters: bytes | None, x: int, y: int, z: int = 1
    ) -> None:
        if len(self._commands) >= MAX_BATCH or len(self._parameters) >= UNIFORM_BYTES:
            self.submit()
        if pipeline.immediate or parameters is None:
            self._commands.append((pipeline, group, parameters, x, y, z))
        else:
            self._commands.append((pipeline, group, len(self._parameters), x, y, z))
            self._parameters += parameters + bytes(-len(parameters) % self._alignment)

    def extend(self, commands: list[Command], is_immediate: bool) -> None:
        """`dispatch` each, with no Python for each if all their parameters are immediates."""
        if not is_immediate:
            for command in commands:
                self.dispatch(*command)
            return
        start = 0
        while start < len(commands):
            if len(self._commands) >= MAX_BATCH:
                self.submit()
            stop = start + MAX_BATCH - len(self._commands)
            self._commands += commands[start:stop]
            start = stop

    def discard(self) -> None:
        """Forget the dispatches that were not submitted."""
        self._commands, self._parameters = [], bytearray()

    def submit(self, copies: Sequence[Copy] = ()) -> int:
        """Start the collected dispatches and then `copies`. Returns the driver's ticket."""
        commands, parameters = self._commands, self._parameters
        if not commands and not copies:
            return 0
        self.discard()  # first, for a batch that is submitted twice aborts the process
        if parameters:
            self._gpu.queue.write_buffer(self._uniform_buffer, 0, parameters)
        if self.times is None or not commands:
            ticket = self.driver.submit(commands, copies)
        else:
            self.times += self.driver.time(commands)
            ticket = self.driver.submit((), copies)
        counters.submits += 1
        counters.dispatches += len(commands)
        self._tickets.append(ticket)
        if len(self._tickets) > MAX_IN_FLIGHT:
            for _ in range(MAX_IN_FLIGHT // 2):
                oldest = self._tickets.popleft()
            self.driver.wait(oldest)
        return ticket

    def wait(self) -> None:
        """Submit, and wait for all work."""
        self.check_process()
        self.submit()
        if self._tickets:
            self.driver.wait(self._tickets[-1])
            self._tickets.clear()

    def _take_staging(self, usage: str, size: int) -> list[tuple[Any, int]]:
        """Two staging buffers with the tickets of their last use.

        A transfer puts them back only if it succeeds: an interrupted one may leave them mapped.
        """
        return self._staging.pop((usage, size), None) or [
            (self._gpu.create_buffer(size=size, usage=usage), 0) for _ in range(2)
        ]

    def upload(self, buffer: Any, data: Bytes) -> None:
        """Write `data` to the start of a buffer."""
        self.check_process()
        self.submit()  # a small write would otherwise overtake the collected dispatches
        if len(data) <= SMALL_BYTES:
            self._gpu.queue.write_buffer(buffer, 0, data.tobytes() + bytes(-len(data) % 4))
            return
        key = ("MAP_WRITE|COPY_SRC", CHUNK_BYTES)
        pair = self._take_staging(*key)
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            staging, ticket = pair.pop(0)
            self.driver.write(staging, ticket, chunk)
            pair.append((staging, self.submit([(staging, 0, buffer, start, padded(len(chunk)))])))
        self._staging[key] = pair

    def download(self, parts: Sequence[tuple[Any, int, int]]) -> Bytes:
        """Read and join ranges (buffer, offset, size), each of whole words, after all work."""
        self.check_process()
        out = numpy.empty(sum(size for _, _, size in parts), "u1")
        key = ("MAP_READ|COPY_DST", SMALL_BYTES if len(out) <= SMALL_BYTES else CHUNK_BYTES)
        pair = self._take_staging(*key)
        step = key[1]

        def request(start: int) -> tuple[Any, int, Bytes]:
            staging = pair[start // step % 2][0]
            copies, position = [], -start
            for buffer, offset, size in parts:
                low, high = max(position, 0), min(position + size, step)
                if low < high:
                    copies.append((buffer, offset + low - position, staging, low, high - low))
                position += size
            return staging, self.submit(copies), out[start : start + step]

        current = request(0)
        touch_pages(out)  # while the device works
        for start in range(step, len(out), step):
            following = request(start)  # the device fills one buffer while the host drains one
            self.driver.read(*current)
            current = following
        self.driver.read(*current)
        self._tickets.clear()
        self._staging[key] = pair
        return out

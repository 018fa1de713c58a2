"""The driver: the calls that are made for every submission, through wgpu's public API."""

import time
from collections.abc import Sequence

import numpy

from wgarray import _report
from wgarray._errors import DeviceError
from wgarray._interop.wgpu import is_exhaustion
from wgarray._runtime.allocator import Handle
from wgarray._runtime.interface import Command, padded
from wgarray._runtime.receipts import RECEIPT_BYTES, Copy, Receipts, Tally
from wgarray._types import Bytes

MAX_PARAMETER_BYTES = 16 << 10  # the most for one dispatch
# The most dispatches in one submission. The GPU runs one batch while the host records the next.
MAX_BATCH = 128

Window = tuple[Handle, int, int]  # a buffer, an offset and a size


class Driver:
    """Records and submits work. It serves any version of wgpu; `native` has a faster subclass.

    A ticket is the number that `submit` returns, and stands for that submission.

    Attributes:
        loss: Why the device can no longer be used, once that is so.
        receipts: What a read must bring back. It is a `Tally` if the driver keeps one.
    """

    max_in_flight = 32  # beyond this many submissions, the host waits for the older half

    def __init__(self, gpu: Handle, keeps_tally: bool = True) -> None:
        self.gpu = gpu
        self.loss: str | None = None
        self._fence = gpu.create_buffer(size=4, usage="COPY_SRC")
        self._alignment = gpu.limits["min-uniform-buffer-offset-alignment"]
        self._parameters = bytearray()  # the parameters of the batch being recorded
        self._uniform_buffer = gpu.create_buffer(
            size=MAX_BATCH * MAX_PARAMETER_BYTES, usage="UNIFORM|COPY_DST"
        )
        kind = {"type": "uniform", "has_dynamic_offset": True}
        self.uniform_layout = gpu.create_bind_group_layout(
            entries=[{"binding": 0, "visibility": "COMPUTE", "buffer": kind}]
        )
        window = {"buffer": self._uniform_buffer, "offset": 0, "size": MAX_PARAMETER_BYTES}
        self._uniforms = gpu.create_bind_group(
            layout=self.uniform_layout, entries=[{"binding": 0, "resource": window}]
        )
        self._tally: Tally | None = None
        if keeps_tally:
            self._tally = Tally(gpu, self.write_small)
        self.receipts = self._tally or Receipts(gpu, self.write_small)

    def lose(self, reason: str) -> DeviceError:
        """Give the device up, and return the error to raise."""
        self.loss = self.loss or (
            f"the device {self.gpu.adapter.info['device']} was lost ({reason}), and its arrays "
            "with it; start a new process to use it again"
        )
        return DeviceError(self.loss)

    def write_small(self, buffer: Handle, data: bytes | bytearray) -> None:
        """Write to the start of a buffer, ahead of the next submission."""
        if self._tally:
            self._tally.has_writes = True
        try:
            self.gpu.queue.write_buffer(buffer, 0, data)
        except Exception as error:
            if is_exhaustion(error):  # wgpu does not recover from this one
                raise self.lose("there was no memory for a transfer") from None
            raise

    def _place(self, parameters: bytes) -> int:
        """Add a dispatch's parameters to the batch, and return their uniform buffer offset."""
        offset = len(self._parameters)
        self._parameters += parameters + bytes(-len(parameters) % self._alignment)
        return offset

    def shader_module(self, text: str, trusted: bool) -> Handle:
        """Parse and validate WGSL. A faster driver omits bounds checks if it is `trusted`."""
        return self.gpu.create_shader_module(code=text)

    def pipeline(self, module: Handle, layout: Handle) -> Handle:
        """Have the device's driver compile the function `main` of a module."""
        stage = {"module": module, "entry_point": "main"}
        return self.gpu.create_compute_pipeline(layout=layout, compute=stage)

    def bind_group(self, layout: Handle, windows: Sequence[Window]) -> Handle:
        """Return a bind group that shows each window at the binding of the same number."""
        entries = [
            {"binding": number, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for number, (buffer, offset, size) in enumerate(windows)
        ]
        return self.gpu.create_bind_group(layout=layout, entries=entries)

    def submit(self, pending: list[Command], count: int, copies: Sequence[Copy]) -> int:
        """Start the first `count` commands and then the copies, and return their ticket.

        Whatever interrupts this, the commands leave `pending` if and only if they were started.
        """
        self._parameters.clear()
        encoder = self.gpu.create_command_encoder()
        if count or self._tally:
            self._encode(encoder.begin_compute_pass(), pending[:count])
        for copy in [*copies, self._tally.mark] if copies and self._tally else copies:
            encoder.copy_buffer_to_buffer(*copy)
        self._start(encoder, pending, count, 1, bool(copies))
        return 0

    def _start(
        self, encoder: Handle, pending: list[Command], count: int, passes: int, is_marked: bool
    ) -> None:
        """Submit an encoder's work, and take the first `count` commands off `pending`.

        A tally needs to know how many passes the work has, and whether it ends with the mark.
        """
        batch, tally = encoder.finish(), self._tally
        if self._parameters:
            self.write_small(self._uniform_buffer, self._parameters)
        if tally:  # nothing that could be interrupted comes between these changes and the `try`
            tally.count = tally.prepare(self.write_small, passes, is_marked)
            tally.has_writes = False
        try:
            del pending[:count]
            self.gpu.queue.submit([batch])
        except BaseException:  # raised inside wgpu, so the work may or may not have started
            self.lose("a submission was interrupted")
            raise

    def _encode(self, compute: Handle, commands: Sequence[Command]) -> None:
        if self._tally:
            commands = [*commands, self._tally.command]
        for pipeline, group, parameters, x, y, z, _ in commands:
            compute.set_pipeline(pipeline.handle)
            compute.set_bind_group(0, group)
            if parameters is None:
                pass
            elif pipeline.immediate:
                compute.set_immediates(0, parameters, 0, len(parameters))
            else:
                compute.set_bind_group(1, self._uniforms, [self._place(parameters)])
            compute.dispatch_workgroups(x, y, z)
        compute.end()

    def tick(self) -> float | None:
        """Return the seconds in one step of the device's timestamps, or None if it has none."""
        return None

    def time(self, pending: list[Command], count: int) -> list[tuple[float, float]]:
        """Run the first `count` commands one by one, and return when each started and stopped."""
        tick, times = self.tick(), []
        if tick is None:
            self.wait(0)
            for _ in range(count):
                start = time.perf_counter()
                self.wait(self.submit(pending, 1, ()))
                times.append((start, time.perf_counter()))
            return times
        self._parameters.clear()
        encoder = self.gpu.create_command_encoder()
        queries = self.gpu.create_query_set(type="timestamp", count=2 * count)
        stamps = self.gpu.create_buffer(size=16 * count, usage="QUERY_RESOLVE|COPY_SRC")
        for number, command in enumerate(pending[:count]):
            writes = {
                "query_set": queries,
                "beginning_of_pass_write_index": 2 * number,
                "end_of_pass_write_index": 2 * number + 1,
            }
            self._encode(encoder.begin_compute_pass(timestamp_writes=writes), [command])
        encoder.resolve_query_set(queries, 0, 2 * count, stamps, 0)
        staging = self.gpu.create_buffer(size=RECEIPT_BYTES + 16 * count, usage="MAP_READ|COPY_DST")
        encoder.copy_buffer_to_buffer(stamps, 0, staging, RECEIPT_BYTES, 16 * count)
        self._start(encoder, pending, count, count, False)
        ticks = numpy.empty((count, 2), numpy.uint64)
        self.read(staging, 0, ticks.reshape(-1).view("u1"))
        return [(start * tick, stop * tick) for start, stop in ticks.tolist()]

    def wait(self, ticket: int) -> None:
        """Return once the submission with this ticket, at least, has finished."""
        if self._tally and self._tally.has_writes:
            self.submit([], 0, ())  # wgpu's own submission would take them along, unmarked
        self.gpu.queue.read_buffer(self._fence)

    def read(self, staging: Handle, ticket: int, out: Bytes) -> int:
        """Wait for a submission, fill `out` from a staging buffer, and return the receipt there."""
        with _report.timed(_report.WAIT):
            staging.map_sync("READ")
        try:
            found = staging.read_mapped(0, RECEIPT_BYTES + padded(len(out)))
            out[:] = numpy.frombuffer(found, "u1", len(out), RECEIPT_BYTES)
            return int.from_bytes(found[:4], "little")
        finally:
            staging.unmap()

    def write(self, staging: Handle, ticket: int, data: Bytes) -> None:
        """Copy to the start of a mappable buffer, once the ticket's submission has finished."""
        with _report.timed(_report.WAIT):
            staging.map_sync("WRITE")
        try:
            staging.write_mapped(data)
        finally:
            staging.unmap()

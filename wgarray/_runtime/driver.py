"""The calls made for every submission, through wgpu's public API."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

Bytes = numpy.ndarray[Any, numpy.dtype[numpy.uint8]]

# A shader with this line in it keeps wgpu's bounds checks.
UNTRUSTED = "// Written by a user."


class Pipeline(NamedTuple):
    handle: Any
    layout: Any  # of the storage buffers
    immediate: bool  # whether the parameters are immediates, or in the uniform buffer


# A pipeline, its storage buffers' bind group, its parameters (the bytes, or their offset in the
# uniform buffer, or None) and three workgroup counts.
Command = tuple[Pipeline, Any, Any, int, int, int]
# Source buffer and offset, destination buffer and offset, and a size.
Copy = tuple[Any, int, Any, int, int]
Window = tuple[Any, int, int]  # a buffer, an offset and a size


class Driver:
    """Works with any wgpu. A ticket, which `submit` returns, stands for that submission."""

    def __init__(self, gpu: Any, uniforms: Any) -> None:
        self.gpu = gpu
        self.uniforms = uniforms
        self._fence = gpu.create_buffer(size=4, usage="COPY_SRC")

    def shader_module(self, source: str) -> Any:
        return self.gpu.create_shader_module(code=source)

    def bind_group(self, layout: Any, windows: Sequence[Window]) -> Any:
        entries = [
            {"binding": number, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for number, (buffer, offset, size) in enumerate(windows)
        ]
        return self.gpu.create_bind_group(layout=layout, entries=entries)

    def submit(self, commands: Sequence[Command], copies: Sequence[Copy]) -> int:
        encoder = self.gpu.create_command_encoder()
        if commands:
            self._encode(encoder.begin_compute_pass(), commands)
        for copy in copies:
            encoder.copy_buffer_to_buffer(*copy)
        self.gpu.queue.submit([encoder.finish()])
        return 0

    def _encode(self, compute: Any, commands: Sequence[Command]) -> None:
        for pipeline, group, parameters, *counts in commands:
            compute.set_pipeline(pipeline.handle)
            compute.set_bind_group(0, group)
            if pipeline.immediate:
                compute.set_immediates(0, parameters, 0, len(parameters))
            elif parameters is not None:
                compute.set_bind_group(1, self.uniforms, [parameters])
            compute.dispatch_workgroups(*counts)
        compute.end()

    def tick(self) -> float | None:
        """The seconds in one step of the device's timestamps, if it has any."""
        return None

    def time(self, commands: Sequence[Command]) -> list[tuple[float, float]]:
        """Run each dispatch by itself, and return when it started and stopped."""
        tick, times = self.tick(), []
        if tick is None:
            self.wait(0)
            for command in commands:
                start = time.perf_counter()
                self.wait(self.submit([command], ()))
                times.append((start, time.perf_counter()))
            return times
        count, encoder = 2 * len(commands), self.gpu.create_command_encoder()
        queries = self.gpu.create_query_set(type="timestamp", count=count)
        stamps = self.gpu.create_buffer(size=8 * count, usage="QUERY_RESOLVE|COPY_SRC")
        for number, command in enumerate(commands):
            writes = {
                "query_set": queries,
                "beginning_of_pass_write_index": 2 * number,
                "end_of_pass_write_index": 2 * number + 1,
            }
            self._encode(encoder.begin_compute_pass(timestamp_writes=writes), [command])
        encoder.resolve_query_set(queries, 0, count, stamps, 0)
        self.gpu.queue.submit([encoder.finish()])
        ticks = numpy.frombuffer(self.gpu.queue.read_buffer(stamps), numpy.uint64).reshape(-1, 2)
        return [(start * tick, stop * tick) for start, stop in ticks.tolist()]

    def wait(self, ticket: int) -> None:
        """Return once that submission, at least, has finished."""
        self.gpu.queue.read_buffer(self._fence)

    def read(self, staging: Any, ticket: int, out: Bytes) -> None:
        """Copy from the start of a mappable buffer that `ticket` last used."""
        staging.map_sync("READ")
        try:
            out[:] = numpy.frombuffer(staging.read_mapped(0, padded(len(out))), "u1", len(out))
        finally:
            staging.unmap()

    def write(self, staging: Any, ticket: int, data: Bytes) -> None:
        """Copy to the start of a mappable buffer that `ticket` last used."""
        staging.map_sync("WRITE")
        try:
            staging.write_mapped(data)
        finally:
            staging.unmap()


def padded(nbytes: int) -> int:
    """WebGPU copies whole 32-bit words."""
    return (nbytes + 3) & ~3

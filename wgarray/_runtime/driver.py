"""The calls made for every submission, through wgpu's public API."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

Bytes = numpy.ndarray[Any, numpy.dtype[numpy.uint8]]


class Pipeline(NamedTuple):
    handle: Any
    layout: Any  # of the storage buffers
    immediate: bool  # whether the parameters are immediates, or in the uniform buffer


# A pipeline, its storage buffers' bind group, its parameters (the bytes, or their offset in the
# uniform buffer) and two workgroup counts.
Command = tuple[Pipeline, Any, Any, int, int]
# Source buffer and offset, destination buffer and offset, and a size.
Copy = tuple[Any, int, Any, int, int]


class Driver:
    """Works with any wgpu. A ticket, which `submit` returns, stands for that submission."""

    def __init__(self, gpu: Any, uniforms: Any) -> None:
        self.gpu = gpu
        self.uniforms = uniforms
        self._fence = gpu.create_buffer(size=4, usage="COPY_SRC")

    def shader_module(self, source: str) -> Any:
        return self.gpu.create_shader_module(code=source)

    def submit(self, commands: Sequence[Command], copies: Sequence[Copy]) -> int:
        encoder = self.gpu.create_command_encoder()
        if commands:
            compute = encoder.begin_compute_pass()
            for pipeline, group, parameters, x, y in commands:
                compute.set_pipeline(pipeline.handle)
                compute.set_bind_group(0, group)
                if pipeline.immediate:
                    compute.set_immediates(0, parameters, 0, len(parameters))
                else:
                    compute.set_bind_group(1, self.uniforms, [parameters])
                compute.dispatch_workgroups(x, y)
            compute.end()
        for copy in copies:
            encoder.copy_buffer_to_buffer(*copy)
        self.gpu.queue.submit([encoder.finish()])
        return 0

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

"""A driver that calls wgpu-native directly, and so takes 4 µs a dispatch where `Driver` takes 11.

It reaches the C library through `_interop.wgpu`, and only with tested versions of wgpu.
"""

import struct
import time
from collections.abc import Sequence

import numpy

from wgarray import _report
from wgarray._interop.wgpu import native_library, pointer_of
from wgarray._runtime.allocator import Handle
from wgarray._runtime.copying import MIN_PART, copy_bytes
from wgarray._runtime.driver import Driver, Window
from wgarray._runtime.interface import Command, padded
from wgarray._runtime.receipts import RECEIPT_BYTES, Copy
from wgarray._types import Bytes

# A transfer polls for this long before it sleeps, since waking delays its end by about 0.1 ms.
SPIN_SECONDS = 0.005

_first_word = struct.Struct("<I").unpack_from


class NativeDriver(Driver):
    """A `Driver` whose frequent calls bypass wgpu's Python layer. Its tickets are wgpu-native's."""

    def __init__(self, gpu: Handle, keeps_tally: bool = True) -> None:
        super().__init__(gpu, keeps_tally)
        library = self._library = native_library()
        ffi = self._ffi = library.ffi
        self._lib = library.functions
        self._checked = library.checked_functions
        self._device = pointer_of(gpu)
        self._uniform_group = pointer_of(self._uniforms)
        self._queue = pointer_of(gpu.queue)
        self._offset = ffi.new("uint32_t[1]")
        self._ticket = ffi.new("WGPUSubmissionIndex[1]")
        self._batch = ffi.new("WGPUCommandBuffer[1]")
        self._descriptor = ffi.new("WGPUBindGroupDescriptor *")
        # Polling would take a core away from a software adapter.
        self._spin_seconds = 0 if gpu.adapter.info["adapter_type"] == "CPU" else SPIN_SECONDS
        self._outcomes: list[int | BaseException] = []
        # Ctrl-C during a wait surfaces inside this callback, where it cannot propagate.
        self._on_mapped = ffi.callback(
            "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)",
            self._mapped,
            onerror=lambda _, error, __: self._outcomes.append(error),
        )
        self._map_request = ffi.new("WGPUBufferMapCallbackInfo *")
        self._map_request.mode = self._lib.WGPUCallbackMode_AllowProcessEvents
        self._map_request.callback = self._on_mapped

    def _mapped(self, status: int, message: Handle, number: Handle, _: Handle) -> None:
        """Record the outcome of a request to map a buffer. wgpu-native calls this."""
        if number == self._map_request.userdata1:  # any other number is an abandoned request's
            self._outcomes.append(status)

    def shader_module(self, text: str, trusted: bool) -> Handle:
        """Compile a shader, without wgpu's bounds and loop checks if it is trusted.

        The checks cost matmul a tenth of its speed. Generated kernels need neither, because views
        are checked on the host and indices are clamped.
        """
        if not trusted:
            return super().shader_module(text, trusted)
        ffi, lib = self._ffi, self._lib
        code = ffi.new("char[]", text.encode())
        wgsl = ffi.new("WGPUShaderSourceWGSL *")
        wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
        wgsl.code.data, wgsl.code.length = code, len(code) - 1
        descriptor = ffi.new("WGPUShaderModuleDescriptor *")
        descriptor.nextInChain = ffi.addressof(wgsl[0], "chain")
        handle = self._checked.wgpuDeviceCreateShaderModuleTrusted(self._device, descriptor, 0)
        return self._library.own_shader_module("", handle, self.gpu)

    def pipeline(self, module: Handle, layout: Handle) -> Handle:
        name = self._ffi.new("char[]", b"main")
        descriptor = self._ffi.new("WGPUComputePipelineDescriptor *")
        descriptor.layout, stage = pointer_of(layout), descriptor.compute
        stage.module = pointer_of(module)
        stage.entryPoint.data, stage.entryPoint.length = name, len(name) - 1
        handle = self._checked.wgpuDeviceCreateComputePipeline(self._device, descriptor)
        return self._library.own_pipeline("", handle, self.gpu)

    def bind_group(self, layout: Handle, windows: Sequence[Window]) -> Handle:
        entries, descriptor = self._ffi.new("WGPUBindGroupEntry[]", len(windows)), self._descriptor
        for number, (entry, (buffer, offset, size)) in enumerate(zip(entries, windows)):
            entry.binding, entry.buffer = number, pointer_of(buffer)
            entry.offset, entry.size = offset, size
        descriptor.layout = pointer_of(layout)
        descriptor.entries, descriptor.entryCount = entries, len(windows)
        handle = self._checked.wgpuDeviceCreateBindGroup(self._device, descriptor)
        return self._library.own_bind_group("", handle, self.gpu)

    def submit(self, pending: list[Command], count: int, copies: Sequence[Copy]) -> int:
        lib, null, tally, commands = self._lib, self._ffi.NULL, self._tally, pending[:count]
        if tally:
            commands.append(tally.command)
            copies = [*copies, tally.mark] if copies else ()
        self._parameters.clear()
        encoder = lib.wgpuDeviceCreateCommandEncoder(self._device, null)
        try:
            if commands:
                self._record(encoder, commands)
            for source, start, destination, offset, size in copies:
                lib.wgpuCommandEncoderCopyBufferToBuffer(
                    encoder, pointer_of(source), start, pointer_of(destination), offset, size
                )
            # Recording errors surface here. Submitting such a batch would abort the process.
            batch = self._batch[0] = self._checked.wgpuCommandEncoderFinish(encoder, null)
        finally:
            lib.wgpuCommandEncoderRelease(encoder)
        if self._parameters:
            self.write_small(self._uniform_buffer, self._parameters)
        # Python handles no signal between the first of these changes and the start of a C call.
        if tally:
            tally.count = tally.prepare(self.write_small, 1, bool(copies))
            tally.has_writes = False
        del pending[:count]
        ticket: int = lib.wgpuQueueSubmitForIndex(self._queue, 1, self._batch)
        lib.wgpuCommandBufferRelease(batch)
        return ticket

    def _record(self, encoder: Handle, commands: Sequence[Command]) -> None:
        """Record some dispatches as one compute pass."""
        lib, null = self._lib, self._ffi.NULL
        set_pipeline = lib.wgpuComputePassEncoderSetPipeline
        set_group = lib.wgpuComputePassEncoderSetBindGroup
        set_immediates = lib.wgpuComputePassEncoderSetImmediates
        dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
        compute = lib.wgpuCommandEncoderBeginComputePass(encoder, null)
        try:
            last_pipeline = last_group = None
            for pipeline, group, parameters, x, y, z, _ in commands:
                if pipeline is not last_pipeline:
                    last_pipeline, last_group = pipeline, None
                    set_pipeline(compute, pointer_of(pipeline.handle))
                if group is not last_group:
                    last_group = group
                    set_group(compute, 0, pointer_of(group), 0, null)
                if parameters is None:
                    pass
                elif pipeline.immediate:
                    set_immediates(compute, 0, parameters, len(parameters))
                else:
                    self._offset[0] = self._place(parameters)
                    set_group(compute, 1, self._uniform_group, 1, self._offset)
                dispatch(compute, x, y, z)
            lib.wgpuComputePassEncoderEnd(compute)
        finally:
            lib.wgpuComputePassEncoderRelease(compute)

    def tick(self) -> float | None:
        if "timestamp-query" not in self.gpu.features:
            return None
        return 1e-9 * float(self._lib.wgpuQueueGetTimestampPeriod(self._queue))

    def wait(self, ticket: int) -> None:
        self._ticket[0] = ticket
        self._lib.wgpuDevicePoll(self._device, True, self._ticket if ticket else self._ffi.NULL)

    def _await_outcome(self, ticket: int) -> None:
        """Return once the request to map a buffer that `ticket` last used has an outcome."""
        deadline = time.perf_counter() + self._spin_seconds
        while not self._outcomes and time.perf_counter() < deadline:
            self._lib.wgpuDevicePoll(self._device, False, self._ffi.NULL)
        while not self._outcomes:
            self.wait(ticket)
            ticket = 0

    def _map(self, staging: Handle, mode: int, ticket: int, nbytes: int) -> Bytes:
        """Map a staging buffer that `ticket` last used, and return its first bytes, uncopied."""
        lib, pointer, size = self._lib, pointer_of(staging), padded(nbytes)
        self._map_request.userdata1 += 1
        self._outcomes.clear()
        lib.wgpuBufferMapAsync(pointer, mode, 0, size, self._map_request[0])
        with _report.timed(_report.WAIT):
            self._await_outcome(ticket)
        outcome = self._outcomes.pop()
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome != lib.WGPUMapAsyncStatus_Success:
            raise self.lose("it could not complete a transfer")
        address = lib.wgpuBufferGetMappedRange(pointer, 0, size)
        if nbytes >= MIN_PART:  # other threads may still be copying when an interrupt drops it
            address = self._ffi.gc(address, lambda _: staging)
        return numpy.frombuffer(self._ffi.buffer(address, nbytes), "u1")

    def read(self, staging: Handle, ticket: int, out: Bytes) -> int:
        found = self._map(staging, self._lib.WGPUMapMode_Read, ticket, RECEIPT_BYTES + len(out))
        receipt: int = _first_word(found.data)[0]
        copy_bytes(out, found[RECEIPT_BYTES:])
        self._lib.wgpuBufferUnmap(pointer_of(staging))
        return receipt

    def write(self, staging: Handle, ticket: int, data: Bytes) -> None:
        copy_bytes(self._map(staging, self._lib.WGPUMapMode_Write, ticket, len(data)), data)
        self._lib.wgpuBufferUnmap(pointer_of(staging))

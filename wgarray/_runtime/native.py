"""The same calls as `driver`, made straight to wgpu-native: 4 µs a dispatch against 11.

This is the only file that touches wgpu's internals, and only for versions it was tested with.
"""

from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._errors import DeviceError
from wgarray._runtime.driver import UNTRUSTED, Bytes, Command, Copy, Driver, Window, padded

TESTED_VERSIONS = ((0, 33),)


def best_driver(gpu: Any, uniforms: Any) -> Driver:
    import wgpu

    native = type(gpu).__module__.startswith("wgpu.backends.wgpu_native")
    tested = native and tuple(wgpu.version_info[:2]) in TESTED_VERSIONS
    return (NativeDriver if tested else Driver)(gpu, uniforms)


class NativeDriver(Driver):
    def __init__(self, gpu: Any, uniforms: Any) -> None:
        from wgpu.backends.wgpu_native import _api

        super().__init__(gpu, uniforms)
        ffi = self._ffi = _api.ffi
        self._api = _api
        self._lib = _api.lib
        self._checked = _api.libf  # the same functions, raising wgpu's errors as exceptions
        self._offset = ffi.new("uint32_t[1]")
        self._ticket = ffi.new("WGPUSubmissionIndex[1]")
        self._batch = ffi.new("WGPUCommandBuffer[1]")
        self._descriptor = ffi.new("WGPUBindGroupDescriptor *")
        self._outcomes: list[Any] = []
        # Ctrl-C during a wait surfaces inside this callback, where it cannot propagate.
        self._on_mapped = ffi.callback(
            "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)",
            lambda status, *_: self._outcomes.append(status),
            onerror=lambda _, error, __: self._outcomes.append(error),
        )
        self._map_request = ffi.new("WGPUBufferMapCallbackInfo *")
        self._map_request.mode = self._lib.WGPUCallbackMode_AllowProcessEvents
        self._map_request.callback = self._on_mapped

    def shader_module(self, source: str) -> Any:
        """Compile without injected bounds and loop checks, which cost matmul a tenth of its speed.

        Generated kernels need neither: views are checked on the host, and indices are clamped.
        """
        if UNTRUSTED in source:
            return super().shader_module(source)
        ffi, lib = self._ffi, self._lib
        text = ffi.new("char[]", source.encode())
        wgsl = ffi.new("WGPUShaderSourceWGSL *")
        wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
        wgsl.code.data, wgsl.code.length = text, len(text) - 1
        descriptor = ffi.new("WGPUShaderModuleDescriptor *")
        descriptor.nextInChain = ffi.addressof(wgsl[0], "chain")
        handle = self._checked.wgpuDeviceCreateShaderModuleTrusted(
            self.gpu._internal, descriptor, 0
        )
        return self._api.GPUShaderModule("", handle, self.gpu)

    def bind_group(self, layout: Any, windows: Sequence[Window]) -> Any:
        entries, descriptor = self._ffi.new("WGPUBindGroupEntry[]", len(windows)), self._descriptor
        for number, (entry, (buffer, offset, size)) in enumerate(zip(entries, windows)):
            entry.binding, entry.buffer = number, buffer._internal
            entry.offset, entry.size = offset, size
        descriptor.layout = layout._internal
        descriptor.entries, descriptor.entryCount = entries, len(windows)
        handle = self._checked.wgpuDeviceCreateBindGroup(self.gpu._internal, descriptor)
        return self._api.GPUBindGroup("", handle, self.gpu)

    def submit(self, commands: Sequence[Command], copies: Sequence[Copy]) -> int:
        lib, null = self._lib, self._ffi.NULL
        encoder = lib.wgpuDeviceCreateCommandEncoder(self.gpu._internal, null)
        try:
            if commands:
                self._record(encoder, commands)
            for source, start, destination, offset, size in copies:
                lib.wgpuCommandEncoderCopyBufferToBuffer(
                    encoder, source._internal, start, destination._internal, offset, size
                )
            # Recording errors surface here. Submitting such a batch would abort the process.
            batch = self._batch[0] = self._checked.wgpuCommandEncoderFinish(encoder, null)
        finally:
            lib.wgpuCommandEncoderRelease(encoder)
        ticket: int = lib.wgpuQueueSubmitForIndex(self.gpu.queue._internal, 1, self._batch)
        lib.wgpuCommandBufferRelease(batch)
        return ticket

    def _record(self, encoder: Any, commands: Sequence[Command]) -> None:
        lib, null = self._lib, self._ffi.NULL
        set_pipeline = lib.wgpuComputePassEncoderSetPipeline
        set_group = lib.wgpuComputePassEncoderSetBindGroup
        set_immediates = lib.wgpuComputePassEncoderSetImmediates
        dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
        compute = lib.wgpuCommandEncoderBeginComputePass(encoder, null)
        try:
            last_pipeline = last_group = None
            for pipeline, group, parameters, x, y, z in commands:
                if pipeline is not last_pipeline:
                    last_pipeline, last_group = pipeline, None
                    set_pipeline(compute, pipeline.handle._internal)
                if group is not last_group:
                    last_group = group
                    set_group(compute, 0, group._internal, 0, null)
                if pipeline.immediate:
                    set_immediates(compute, 0, parameters, len(parameters))
                elif parameters is not None:
                    self._offset[0] = parameters
                    set_group(compute, 1, self.uniforms._internal, 1, self._offset)
                dispatch(compute, x, y, z)
            lib.wgpuComputePassEncoderEnd(compute)
        finally:
            lib.wgpuComputePassEncoderRelease(compute)

    def tick(self) -> float | None:
        if "timestamp-query" not in self.gpu.features:
            return None
        return 1e-9 * float(self._lib.wgpuQueueGetTimestampPeriod(self.gpu.queue._internal))

    def wait(self, ticket: int) -> None:
        self._ticket[0] = ticket
        self._lib.wgpuDevicePoll(
            self.gpu._internal, True, self._ticket if ticket else self._ffi.NULL
        )

    def _map(self, staging: Any, mode: int, ticket: int, nbytes: int) -> Bytes:
        lib = self._lib
        self._outcomes.clear()
        lib.wgpuBufferMapAsync(staging._internal, mode, 0, padded(nbytes), self._map_request[0])
        self.wait(ticket)
        while not self._outcomes:
            self.wait(0)
        outcome = self._outcomes.pop()
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome != lib.WGPUMapAsyncStatus_Success:
            raise DeviceError("the device could not complete a transfer; it may have been lost")
        address = lib.wgpuBufferGetMappedRange(staging._internal, 0, padded(nbytes))
        return numpy.frombuffer(self._ffi.buffer(address, nbytes), "u1")

    def read(self, staging: Any, ticket: int, out: Bytes) -> None:
        out[:] = self._map(staging, self._lib.WGPUMapMode_Read, ticket, len(out))
        self._lib.wgpuBufferUnmap(staging._internal)

    def write(self, staging: Any, ticket: int, data: Bytes) -> None:
        self._map(staging, self._lib.WGPUMapMode_Write, ticket, len(data))[:] = data
        self._lib.wgpuBufferUnmap(staging._internal)

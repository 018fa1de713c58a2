"""The same calls as `driver`, made straight to wgpu-native: 4 µs a dispatch against 11.

This is the only file that touches wgpu's internals, and only for versions it was tested with.
"""

import contextlib
import re
import time
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._runtime.allocator import Handle
from wgarray._runtime.copying import MIN_PART, copy_bytes
from wgarray._runtime.driver import Copy, Driver, Window
from wgarray._runtime.interface import Command, padded
from wgarray._types import Bytes

TESTED_VERSIONS = ((0, 33),)
SPIN_SECONDS = 0.005  # of polling before a transfer sleeps, which delays its end by about 0.1 ms


def _is_tested() -> bool:
    import wgpu

    return tuple(wgpu.version_info[:2]) in TESTED_VERSIONS


def best_driver(gpu: Handle) -> Driver:
    native = type(gpu).__module__.startswith("wgpu.backends.wgpu_native")
    return (NativeDriver if native and _is_tested() else Driver)(gpu)


class _SimpleTypes(dict[Any, Any]):
    """cffi's cache of type names, which here looks up the likes of `Name *` for itself.

    cffi's parser takes 25 ms for each, since it reads all of wgpu's names again, and opening a
    device needs forty.
    """

    def __init__(self, ffi: Handle) -> None:
        super().__init__(ffi._parsed_types)
        self._ffi = ffi

    def __missing__(self, text: Any) -> Any:
        ffi, parts = self._ffi, re.fullmatch(r"(WGPU\w+) *(\*|\[(\d*)\])?", str(text))
        if parts is None:
            raise KeyError(text)
        with ffi._lock:
            found = ffi._get_cached_btype(ffi._parser._declarations[f"typedef {parts[1]}"][0])
        if parts[2]:
            found = ffi._backend.new_pointer_type(found)
        if parts[3] is not None:
            found = ffi._backend.new_array_type(found, int(parts[3]) if parts[3] else None)
        return self.setdefault(text, (found, False))


def shorten_start() -> None:
    """Use `_SimpleTypes`, if it gives what cffi's parser does."""
    if _is_tested():
        from wgpu.backends.wgpu_native._ffi import ffi

        with contextlib.suppress(AttributeError, LookupError, TypeError):
            types, name = _SimpleTypes(ffi), "WGPUBindGroupEntry[]"
            ffi.typeof(name)
            if types[name] == ffi._parsed_types[name]:
                ffi._parsed_types = types


class NativeDriver(Driver):
    def __init__(self, gpu: Handle) -> None:
        from wgpu.backends.wgpu_native import _api

        super().__init__(gpu)
        ffi = self._ffi = _api.ffi
        self._api = _api
        self._lib = _api.lib
        self._checked = _api.libf  # the same functions, raising wgpu's errors as exceptions
        self._queue = gpu.queue._internal
        self._offset = ffi.new("uint32_t[1]")
        self._ticket = ffi.new("WGPUSubmissionIndex[1]")
        self._batch = ffi.new("WGPUCommandBuffer[1]")
        self._descriptor = ffi.new("WGPUBindGroupDescriptor *")
        # A software adapter needs the cores for itself.
        self._patience = 0 if gpu.adapter.info["adapter_type"] == "CPU" else SPIN_SECONDS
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
        if number == self._map_request.userdata1:  # or else it answers an abandoned request
            self._outcomes.append(status)

    def shader_module(self, text: str, trusted: bool) -> Handle:
        """Compile without injected bounds and loop checks, which cost matmul a tenth of its speed.

        Generated kernels need neither: views are checked on the host, and indices are clamped.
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
        handle = self._checked.wgpuDeviceCreateShaderModuleTrusted(
            self.gpu._internal, descriptor, 0
        )
        return self._api.GPUShaderModule("", handle, self.gpu)

    def bind_group(self, layout: Handle, windows: Sequence[Window]) -> Handle:
        entries, descriptor = self._ffi.new("WGPUBindGroupEntry[]", len(windows)), self._descriptor
        for number, (entry, (buffer, offset, size)) in enumerate(zip(entries, windows)):
            entry.binding, entry.buffer = number, buffer._internal
            entry.offset, entry.size = offset, size
        descriptor.layout = layout._internal
        descriptor.entries, descriptor.entryCount = entries, len(windows)
        handle = self._checked.wgpuDeviceCreateBindGroup(self.gpu._internal, descriptor)
        return self._api.GPUBindGroup("", handle, self.gpu)

    def submit(self, pending: list[Command], count: int, copies: Sequence[Copy]) -> int:
        lib, null = self._lib, self._ffi.NULL
        self._parameters.clear()
        encoder = lib.wgpuDeviceCreateCommandEncoder(self.gpu._internal, null)
        try:
            if count:
                self._record(encoder, pending[:count])
            for source, start, destination, offset, size in copies:
                lib.wgpuCommandEncoderCopyBufferToBuffer(
                    encoder, source._internal, start, destination._internal, offset, size
                )
            # Recording errors surface here. Submitting such a batch would abort the process.
            batch = self._batch[0] = self._checked.wgpuCommandEncoderFinish(encoder, null)
        finally:
            lib.wgpuCommandEncoderRelease(encoder)
        if self._parameters:
            self.write_small(self._uniform_buffer, self._parameters)
        del pending[:count]  # Python handles no signal between this and the start of a C call
        ticket: int = lib.wgpuQueueSubmitForIndex(self._queue, 1, self._batch)
        lib.wgpuCommandBufferRelease(batch)
        return ticket

    def _record(self, encoder: Handle, commands: Sequence[Command]) -> None:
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
                    set_pipeline(compute, pipeline.handle._internal)
                if group is not last_group:
                    last_group = group
                    set_group(compute, 0, group._internal, 0, null)
                if parameters is None:
                    pass
                elif pipeline.immediate:
                    set_immediates(compute, 0, parameters, len(parameters))
                else:
                    self._offset[0] = self._place(parameters)
                    set_group(compute, 1, self._uniforms._internal, 1, self._offset)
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
        self._lib.wgpuDevicePoll(
            self.gpu._internal, True, self._ticket if ticket else self._ffi.NULL
        )

    def _map(self, staging: Handle, mode: int, ticket: int, nbytes: int) -> Bytes:
        lib = self._lib
        self._map_request.userdata1 += 1
        self._outcomes.clear()
        lib.wgpuBufferMapAsync(staging._internal, mode, 0, padded(nbytes), self._map_request[0])
        deadline = time.perf_counter() + self._patience
        while not self._outcomes and time.perf_counter() < deadline:
            lib.wgpuDevicePoll(self.gpu._internal, False, self._ffi.NULL)
        while not self._outcomes:
            self.wait(ticket)
            ticket = 0
        outcome = self._outcomes.pop()
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome != lib.WGPUMapAsyncStatus_Success:
            raise self.lose("it could not complete a transfer")
        address = lib.wgpuBufferGetMappedRange(staging._internal, 0, padded(nbytes))
        if nbytes >= MIN_PART:  # other threads may still be copying when an interrupt drops it
            address = self._ffi.gc(address, lambda _: staging)
        return numpy.frombuffer(self._ffi.buffer(address, nbytes), "u1")

    def read(self, staging: Handle, ticket: int, out: Bytes) -> None:
        copy_bytes(out, self._map(staging, self._lib.WGPUMapMode_Read, ticket, len(out)))
        self._lib.wgpuBufferUnmap(staging._internal)

    def write(self, staging: Handle, ticket: int, data: Bytes) -> None:
        copy_bytes(self._map(staging, self._lib.WGPUMapMode_Write, ticket, len(data)), data)
        self._lib.wgpuBufferUnmap(staging._internal)

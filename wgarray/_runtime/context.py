"""An open device: its pool, queue, pipelines and bind groups."""

from collections.abc import Sequence
from typing import Any

import numpy

from wgarray import _config
from wgarray._errors import PerformanceWarning, warn
from wgarray._runtime.adapters import Device, quiet_drivers
from wgarray._runtime.driver import Pipeline
from wgarray._runtime.pool import Buffer, Pool
from wgarray._runtime.queue import Queue
from wgarray._runtime.stats import counters

MAX_PIPELINES = 4096
MAX_BIND_GROUPS = 8192
MAX_BUFFER_BYTES = 1 << 32  # kernels index with 32 bits
# Every primitive can run with four arrays bound, however many bindings each of them needs.
MIN_ARRAYS_PER_KERNEL = 4

# Which of a kernel's buffers one binding shows, and the offset and greatest size of its range.
Binding = tuple[int, int, int]


class Context:
    """Callers hold the device's lock."""

    def __init__(self, device: Device) -> None:
        limits = device.limits
        features = sorted(device.features.intersection(_config.OPTIONAL_FEATURES))
        if device.kind == "software":
            warn(
                f"wgarray is using {device.name}, a software adapter, which is much slower than "
                "a GPU; `python -m wgarray` lists the adapters",
                PerformanceWarning,
            )
        with quiet_drivers():
            self._gpu = device._adapter.request_device_sync(
                required_features=features, required_limits=dict(limits)
            )
        self.queue = Queue(self._gpu, limits["min-uniform-buffer-offset-alignment"])
        self.pool = Pool(self._create_buffer, self._destroy_buffers)
        self.max_bindings = limits["max-storage-buffers-per-shader-stage"]
        self.binding_bytes = min(limits["max-storage-buffer-binding-size"], 1 << 31) & ~15
        # A larger array is bound as several windows, each a power of two in size.
        self.window_bytes = 1 << (self.binding_bytes.bit_length() - 1)
        self.max_bytes = ~15 & min(
            limits["max-buffer-size"],
            MAX_BUFFER_BYTES,
            self.window_bytes * (self.max_bindings // MIN_ARRAYS_PER_KERNEL),
        )
        self._pipelines: dict[str, Pipeline] = {}
        self._layouts: dict[tuple[bool, ...], Any] = {}
        self._groups: dict[tuple[Any, ...], Any] = {}

    def _create_buffer(self, capacity: int) -> Any:
        import wgpu

        try:
            return self._gpu.create_buffer(
                size=min(capacity, self.max_bytes), usage="STORAGE|COPY_SRC|COPY_DST"
            )
        except wgpu.GPUError as error:
            # wgpu reports exhaustion as a validation error.
            if isinstance(error, wgpu.GPUOutOfMemoryError) or "enough memory" in str(error):
                raise MemoryError from None
            raise

    def _destroy_buffers(self, buffers: list[Buffer]) -> None:
        # Submitting anything that names a destroyed buffer aborts the process.
        self.queue.wait()
        doomed = set(buffers)
        self._groups = {key: g for key, g in self._groups.items() if doomed.isdisjoint(key)}
        for buffer in buffers:
            buffer.handle.destroy()

    def pipeline(self, source: str, writable: tuple[bool, ...], immediate_size: int) -> Pipeline:
        """Compile a shader, or find it by its source. `writable` describes each binding."""
        pipeline = self._pipelines.get(source)
        if pipeline is None:
            if len(self._pipelines) >= MAX_PIPELINES:
                del self._pipelines[next(iter(self._pipelines))]
            pipeline = self._pipelines[source] = self._compile(source, writable, immediate_size)
            counters.compiles += 1
        return pipeline

    def _compile(self, source: str, writable: tuple[bool, ...], immediate_size: int) -> Pipeline:
        gpu = self._gpu
        if writable not in self._layouts:
            kinds = [{"type": "storage" if w else "read-only-storage"} for w in writable]
            self._layouts[writable] = gpu.create_bind_group_layout(
                entries=[
                    {"binding": number, "visibility": "COMPUTE", "buffer": kind}
                    for number, kind in enumerate(kinds)
                ]
            )
        storage = self._layouts[writable]
        groups = [storage] if immediate_size else [storage, self.queue.uniform_layout]
        handle = gpu.create_compute_pipeline(
            layout=gpu.create_pipeline_layout(
                bind_group_layouts=groups, immediate_size=immediate_size
            ),
            compute={"module": self.queue.driver.shader_module(source), "entry_point": "main"},
        )
        return Pipeline(handle, storage, immediate_size > 0)

    def bind_group(self, layout: Any, bindings: Sequence[Binding], buffers: list[Buffer]) -> Any:
        key = (layout, bindings, *buffers)
        group = self._groups.get(key)
        if group is None:
            if len(self._groups) >= MAX_BIND_GROUPS:
                self._groups.clear()
            entries = []
            for number, (which, offset, most) in enumerate(bindings):
                handle = buffers[which].handle
                size = min(most, handle.size - offset)
                window = {"buffer": handle, "offset": offset, "size": size}
                entries.append({"binding": number, "resource": window})
            group = self._groups[key] = self._gpu.create_bind_group(layout=layout, entries=entries)
        return group

    def probe(self, source: str, data: bytes) -> bytes:
        """Run one invocation of a shader on a small buffer, leaving the counters as they were."""
        before = counters.dispatches, counters.submits
        buffer = Buffer(self._create_buffer(len(data)), len(data))
        pipeline = self._compile(source, (True,), 0)
        self.queue.upload(buffer.handle, numpy.frombuffer(data, "u1"))
        group = self.bind_group(pipeline.layout, ((0, 0, len(data)),), [buffer])
        self.queue.dispatch(pipeline, group, bytes(4), 1, 1)
        result = self.queue.download([(buffer.handle, 0, len(data))]).tobytes()
        counters.dispatches, counters.submits = before
        return result

"""An open device: its pool, queue, pipelines and bind groups."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from wgarray import _config
from wgarray._errors import DeviceError, KernelError, PerformanceWarning, warn
from wgarray._runtime import failures
from wgarray._runtime.adapters import Device, quiet_drivers
from wgarray._runtime.driver import UNTRUSTED, Pipeline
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


@contextlib.contextmanager
def _as_kernel_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not failures.is_from_wgpu(error) or failures.is_loss(error):
            raise
        raise KernelError(str(error)) from None


class Context:
    """Callers hold the device's lock."""

    def __init__(self, device: Device) -> None:
        limits = device.limits
        features = sorted(device.features & {*_config.OPTIONAL_FEATURES, "timestamp-query"})
        if device.kind == "software":
            warn(
                f"wgarray is using {device.name}, a software adapter, which is much slower than "
                "a GPU; `python -m wgarray` lists the adapters",
                PerformanceWarning,
            )
        limit = _config.memory_limit()
        failures.process.claim()
        try:
            with quiet_drivers():
                self._gpu = device._adapter.request_device_sync(
                    required_features=features, required_limits=dict(limits)
                )
        except RuntimeError as error:
            raise DeviceError(f"{device} could not be opened: {failures.cause(error)}") from None
        self.queue = Queue(self._gpu, device.kind)
        self.pool = Pool(self._create_buffer, self._destroy_buffers, limit)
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
        self._proven: dict[str, tuple[Binding, ...]] = {}
        self._layouts: dict[tuple[bool, ...], Any] = {}
        self._groups: dict[tuple[Any, ...], Any] = {}

    def explain(self, error: Exception) -> Exception:
        """What a user should see in place of an error of wgpu's. Any other is returned as it is."""
        if failures.is_loss(error):
            return self.queue.driver.lose("the driver reset or removed it")
        if failures.is_exhaustion(error):
            return self.pool.shortage()
        if failures.is_from_wgpu(error):
            return DeviceError(f"the device refused some work: {error}")
        return error

    def _create_buffer(self, capacity: int) -> Any:
        try:
            return self._gpu.create_buffer(
                size=min(capacity, self.max_bytes), usage="STORAGE|COPY_SRC|COPY_DST"
            )
        except Exception as error:
            if failures.is_exhaustion(error):
                raise MemoryError from None
            raise

    def _destroy_buffers(self, buffers: list[Buffer]) -> None:
        # Submitting anything that names a destroyed buffer aborts the process.
        self.queue.wait()
        doomed = set(buffers)
        self._groups = {key: g for key, g in self._groups.items() if doomed.isdisjoint(key)}
        for buffer in buffers:
            buffer.handle.destroy()

    def pipeline(
        self, source: str, writable: tuple[bool, ...], immediate_size: int, in_parts: bool
    ) -> Pipeline:
        """Compile a shader, or find it by its source. `writable` describes each binding."""
        if source not in self._pipelines:
            found = self._compile(source, writable, immediate_size)
            self._keep(source, found._replace(in_parts=in_parts))
        return self._pipelines[source]

    def _keep(self, key: str, pipeline: Pipeline) -> None:
        if len(self._pipelines) >= MAX_PIPELINES:
            del self._pipelines[next(iter(self._pipelines))]
            self._proven.clear()
        self._pipelines[key] = pipeline
        counters.compiles += 1

    def _layout(self, writable: tuple[bool, ...]) -> Any:
        if writable not in self._layouts:
            kinds = [{"type": "storage" if w else "read-only-storage"} for w in writable]
            self._layouts[writable] = self._gpu.create_bind_group_layout(
                entries=[
                    {"binding": number, "visibility": "COMPUTE", "buffer": kind}
                    for number, kind in enumerate(kinds)
                ]
            )
        return self._layouts[writable]

    def _compile(self, source: str, writable: tuple[bool, ...], immediate_size: int) -> Pipeline:
        gpu, storage = self._gpu, self._layout(writable)
        groups = [storage] if immediate_size else [storage, self.queue.driver.uniform_layout]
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
            windows = []
            for which, offset, most in bindings:
                handle = buffers[which].handle
                windows.append((handle, offset, min(most, handle.size - offset)))
            group = self._groups[key] = self.queue.driver.bind_group(layout, windows)
        return group

    def validate(self, source: str) -> Any:
        """The module for a user's WGSL."""
        with _as_kernel_error():
            return self._gpu.create_shader_module(code=source)

    def launch(
        self,
        source: str,
        inputs: int,
        buffers: list[Buffer],
        sizes: list[int],
        counts: Sequence[int],
    ) -> None:
        """Queue a user's shader. The buffers after the inputs are writable."""
        writable = tuple(number >= inputs for number in range(len(buffers)))
        key, layout = f"{UNTRUSTED} {writable}\n{source}", self._layout(writable)
        if key not in self._pipelines:
            with _as_kernel_error():
                handle = self._gpu.create_compute_pipeline(
                    layout=self._gpu.create_pipeline_layout(bind_group_layouts=[layout]),
                    compute={"module": self.validate(source)},
                )
            self._keep(key, Pipeline(handle, layout, False))
        bindings = tuple((number, 0, size) for number, size in enumerate(sizes))
        group = self.bind_group(layout, bindings, buffers)
        x, y, z = counts
        command = self._pipelines[key], group, None, x, y, z, 0.0
        if self._proven.get(key) == bindings:
            self.queue.pending.append(command)
            self.queue.keep_up()
            return
        # Sizes are checked only on submission, where a failure would take other work with it.
        self.queue.submit()
        with _as_kernel_error():
            self.queue.try_out(command)
        self._proven[key] = bindings

    def probe(self, source: str, data: bytes) -> bytes:
        """Run one invocation of a shader on a small buffer, leaving the counters as they were."""
        before = counters.dispatches, counters.submits
        buffer = Buffer(self._create_buffer(len(data)), len(data))
        pipeline = self._compile(source, (True,), 0)
        self.queue.upload(buffer.handle, numpy.frombuffer(data, "u1"))
        group = self.bind_group(pipeline.layout, ((0, 0, len(data)),), [buffer])
        self.queue.pending.append((pipeline, group, bytes(4), 1, 1, 1, 0.0))
        result = self.queue.download([(buffer.handle, 0, len(data))]).tobytes()
        counters.dispatches, counters.submits = before
        return result

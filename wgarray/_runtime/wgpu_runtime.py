"""A device that is open through wgpu: its pool, queue, pipelines and bind groups."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy

from wgarray import _config, _report
from wgarray._errors import DeviceError, KernelError
from wgarray._interop.wgpu import cause, is_exhaustion, is_from_wgpu, is_loss
from wgarray._lru import LruCache
from wgarray._runtime.adapters import Device, starting_drivers
from wgarray._runtime.allocator import Buffer, Handle, Pool, shared_memory_limit
from wgarray._runtime.background import BackgroundCall
from wgarray._runtime.interface import BufferLimits, Command, Pipeline, Range
from wgarray._runtime.queue import Queue
from wgarray._runtime.segments import Segments, locate, ranges_of
from wgarray._runtime.stats import counters
from wgarray._shader_source import Binding, ShaderSource
from wgarray._types import Bytes

MAX_PIPELINES = 4096
MAX_BIND_GROUPS = 8192
MAX_BUFFER_BYTES = (1 << 32) - (1 << 20)  # a kernel can then count even bytes with 32 bits
# Every primitive can run with four arrays bound, however many bindings each of them needs.
MIN_ARRAYS_PER_KERNEL = 4


@contextlib.contextmanager
def _as_kernel_error() -> Iterator[None]:
    """Turn wgpu's complaints about a user's shader into KernelError."""
    try:
        yield
    except Exception as error:
        if not is_from_wgpu(error) or is_loss(error):
            raise
        raise KernelError(str(error)) from None


def _buffer_limits(device: Device) -> BufferLimits:
    max_bindings = device.limits["max-storage-buffers-per-shader-stage"]
    binding_bytes = min(device.limits["max-storage-buffer-binding-size"], 1 << 31) & ~15
    window_bytes = 1 << (binding_bytes.bit_length() - 1)
    max_bytes = min(
        device.limits["max-buffer-size"],
        MAX_BUFFER_BYTES,
        window_bytes * (max_bindings // MIN_ARRAYS_PER_KERNEL),
    )
    return BufferLimits(
        max_bindings, min(binding_bytes, max_bytes & ~15), window_bytes, max_bytes & ~15
    )


class WgpuRuntime:
    """The `Runtime` for Vulkan, Metal and DX12. The interface documents each method."""

    # Reading this runs no Python code, so an interrupt cannot keep a stream from noticing a loss.
    loss = property(operator.attrgetter("queue.driver.loss"))

    def __init__(self, device: Device) -> None:
        features = sorted(device.features & {*_config.OPTIONAL_FEATURES, "timestamp-query"})
        limit = _config.memory_limit()
        try:
            with _report.timed(_report.OPENING), starting_drivers():
                self._gpu = device._adapter.request_device_sync(
                    required_features=features, required_limits=dict(device.limits)
                )
        except DeviceError:
            raise
        except RuntimeError as error:
            raise DeviceError(f"{device} could not be opened: {cause(error)}") from None
        self.queue = Queue(self._gpu, device.kind, device.backend)
        self.limits = _buffer_limits(device)
        shared_limit = shared_memory_limit() if device.kind in ("integrated", "software") else None
        self.pool = Pool(
            self._create_memory, self._destroy_buffers, limit, self.limits.max_bytes, shared_limit
        )
        self._pipelines: LruCache[str, Pipeline] = LruCache(MAX_PIPELINES)
        self._compilations: LruCache[str, BackgroundCall[Pipeline]] = LruCache(MAX_PIPELINES)
        # OpenGL has one context, and wgpu aborts if a thread must wait long for it.
        self._compiles_in_threads = device.backend != "OpenGL"
        # The bindings with which each of a user's pipelines last ran without an error.
        self._proven: LruCache[Pipeline, tuple[Binding, ...]] = LruCache(MAX_PIPELINES)
        self._layouts: dict[tuple[bool, ...], Handle] = {}
        self._pipeline_layouts: dict[tuple[Handle, int], Handle] = {}
        self._groups: LruCache[tuple[object, ...], Handle] = LruCache(MAX_BIND_GROUPS)

    @property
    def rate(self) -> float:
        return self.queue.pace.rate

    @property
    def submission_seconds(self) -> float:
        return self.queue.pace.submission_seconds

    def start_compiling(self, source: ShaderSource) -> bool:
        return self._pipelines.get(source.text) is not None or self._compilation(source).is_done

    def _compilation(self, source: ShaderSource) -> BackgroundCall[Pipeline]:
        found = self._compilations.get(source.text)
        if found is None:
            found = BackgroundCall(
                partial(self._create_pipeline, source), self._compiles_in_threads
            )
            self._compilations.put(source.text, found)
            counters.compiles += 1
        return found

    def compile(self, source: ShaderSource) -> Pipeline:
        pipeline = self._pipelines.get(source.text)
        if pipeline is None:
            compilation = self._compilation(source)
            with _report.timed(_report.COMPILING):
                try:
                    pipeline = self._pipelines.put(source.text, compilation.result())
                finally:  # one that failed for lack of memory may succeed later
                    if compilation.is_done:
                        self._compilations.discard(source.text)
        return pipeline

    def _create_pipeline(self, source: ShaderSource) -> Pipeline:
        driver, storage = self.queue.driver, self._layout(source.writable)
        key = storage, source.immediate_size
        if key not in self._pipeline_layouts:
            groups = [storage] if source.immediate_size else [storage, driver.uniform_layout]
            self._pipeline_layouts[key] = self._gpu.create_pipeline_layout(
                bind_group_layouts=groups, immediate_size=source.immediate_size
            )
        layout = self._pipeline_layouts[key]
        handle = driver.pipeline(driver.shader_module(source.text, source.trusted), layout)
        traits = source.in_parts, source.trusted, source.is_steady
        return Pipeline(handle, storage, source.immediate_size > 0, *traits)

    def _layout(self, writable: tuple[bool, ...]) -> Handle:
        """Return the bind group layout for storage buffers, each of which may be writable."""
        if writable in self._layouts:
            return self._layouts[writable]
        kinds = [{"type": "storage" if w else "read-only-storage"} for w in writable]
        layout = self._gpu.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": "COMPUTE", "buffer": kind}
                for number, kind in enumerate(kinds)
            ]
        )
        return self._layouts.setdefault(writable, layout)  # another thread may have been first

    def bind(self, layout: Handle, bindings: tuple[Binding, ...], buffers: list[Buffer]) -> Handle:
        key = (layout, bindings, *buffers)
        group = self._groups.get(key)
        if group is None:
            windows = []
            for which, offset, most in bindings:
                handle, offset = locate(buffers[which].handle, offset)
                windows.append((handle, offset, min(most, handle.size - offset)))
            group = self._groups.put(key, self.queue.driver.bind_group(layout, windows))
        return group

    def enqueue(self, commands: list[Command], settle: Callable[[], None]) -> None:
        queue = self.queue
        try:
            queue.pending += commands  # this calls nothing, so no interrupt can come before it
            settle()
        except BaseException:
            settle()
            raise
        queue.submit_full_batches()

    def submit(self) -> None:
        self.queue.submit()

    def wait(self) -> None:
        self.queue.wait()

    def upload(self, buffer: Buffer, data: Bytes) -> None:
        counters.moved_bytes += len(data)
        for handle, _, size in ranges_of(buffer.handle, 0, len(data)):
            self.queue.upload(handle, data[:size])
            data = data[size:]

    def download(self, ranges: Sequence[Range]) -> Bytes:
        counters.moved_bytes += sum([size for _, _, size in ranges])
        return self.queue.download(
            [y for x, at, size in ranges for y in ranges_of(x.handle, at, size)]
        )

    def explain(self, error: Exception) -> Exception:
        if is_loss(error):
            return self.queue.driver.lose("the driver reset or removed it")
        if is_exhaustion(error):
            return self.pool.shortage()
        if is_from_wgpu(error):
            return DeviceError(f"the device refused some work: {error}")
        return error

    def probe(self, text: str, data: bytes) -> bytes:
        # A probe is not the user's work.
        before = counters.dispatches, counters.submits, counters.moved_bytes
        buffer = Buffer(self._create_buffer(len(data)), len(data))
        source = ShaderSource(text, (), 0, (True,), (Binding(0, 0, len(data)),))
        pipeline = self._create_pipeline(source)
        self.upload(buffer, numpy.frombuffer(data, "u1"))
        group = self.bind(pipeline.layout, source.bindings, [buffer])
        self.queue.pending.append(Command(pipeline, group, bytes(4), 1, 1, 1, 0.0))
        result = self.download([(buffer, 0, len(data))]).tobytes()
        counters.dispatches, counters.submits, counters.moved_bytes = before
        return result

    def validate(self, text: str) -> Handle:
        with _as_kernel_error():
            return self.queue.driver.shader_module(text, trusted=False)

    def launch(
        self, text: str, inputs: int, buffers: list[Buffer], sizes: list[int], grid: Sequence[int]
    ) -> None:
        pipeline = self._compile_whole(text, tuple(n >= inputs for n in range(len(buffers))))
        bindings = tuple(Binding(number, 0, size) for number, size in enumerate(sizes))
        x, y, z = grid
        group = self.bind(pipeline.layout, bindings, buffers)
        command = Command(pipeline, group, None, x, y, z, 0.0)
        if self._proven.get(pipeline) == bindings:
            self.queue.pending.append(command)
            self.queue.submit_full_batches()
            return
        # wgpu checks sizes only on submission, where a failure would take other work with it.
        self.queue.submit()
        with _as_kernel_error():
            self.queue.try_out(command)
        self._proven.put(pipeline, bindings)

    def _compile_whole(self, text: str, writable: tuple[bool, ...]) -> Pipeline:
        """Compile a user's whole shader, which has no parameters and names its own entry point."""
        key = f"// {writable}\n{text}"
        pipeline = self._pipelines.get(key)
        if pipeline is None:
            layout = self._layout(writable)
            with _report.timed(_report.COMPILING), _as_kernel_error():
                handle = self._gpu.create_compute_pipeline(
                    layout=self._gpu.create_pipeline_layout(bind_group_layouts=[layout]),
                    compute={"module": self.validate(text)},
                )
            pipeline = self._pipelines.put(key, Pipeline(handle, layout, False, trusted=False))
            counters.compiles += 1
        return pipeline

    def record_times(self, times: list[tuple[float, float]] | None) -> None:
        self.queue.times = times

    def clear_caches(self) -> None:
        for cache in self._pipelines, self._compilations, self._proven, self._groups:
            cache.clear()

    def compiled_shaders(self) -> list[str]:
        """Return the text of each shader in the cache."""
        return self._pipelines.keys()

    def _create_memory(self, capacity: int) -> Handle:
        """Create one buffer, or else one for each window."""
        if capacity <= self.limits.max_bytes:
            return self._create_buffer(capacity)
        step, handles = self.limits.window_bytes, []
        try:
            for start in range(0, capacity, step):
                handles.append(self._create_buffer(min(step, capacity - start)))
        except MemoryError:
            Segments(handles, step).destroy()  # the traceback would keep them alive
            raise
        return Segments(handles, step)

    def _create_buffer(self, capacity: int) -> Handle:
        try:
            return self._gpu.create_buffer(size=capacity, usage="STORAGE|COPY_SRC|COPY_DST")
        except Exception as error:
            if is_exhaustion(error):
                raise MemoryError from None
            raise

    def _destroy_buffers(self, buffers: list[Buffer]) -> None:
        # Submitting anything that names a destroyed buffer aborts the process.
        self.queue.wait()
        doomed = set(buffers)
        self._groups.discard_if(lambda key: not doomed.isdisjoint(key))
        for buffer in buffers:
            buffer.handle.destroy()

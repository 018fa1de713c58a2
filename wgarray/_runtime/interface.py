"""The interface through which the engine reaches a device. `wgpu_runtime` implements it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from wgarray._runtime.allocator import Buffer, Handle, Pool
from wgarray._shader_source import Binding, ShaderSource
from wgarray._types import Bytes

Range = tuple[Buffer, int, int]  # a buffer, and an offset and a size in bytes


class BufferLimits(NamedTuple):
    """How much memory one kernel can reach on a device."""

    max_bindings: int
    binding_bytes: int  # the most that one binding shows
    window_bytes: int  # a larger array is bound as several windows of this size, a power of two
    max_bytes: int  # the most in one buffer; a larger array has a buffer for each window


class Pipeline(NamedTuple):
    """A compiled shader."""

    handle: Handle
    layout: Handle  # the layout of its storage buffers' bind group
    immediate: bool  # whether the parameters are immediates, rather than in the uniform buffer
    in_parts: bool = False  # as in `ShaderSource`
    trusted: bool = True  # False if it holds a user's WGSL, whose time no estimate covers
    is_steady: bool = True  # as in `ShaderSource`


class Command(NamedTuple):
    """One dispatch that is ready to be submitted."""

    pipeline: Pipeline
    bind_group: Handle
    parameters: bytes | None  # None for a user's whole shader, which has none
    x: int  # the number of workgroups along each axis
    y: int
    z: int
    seconds: float  # a pessimistic estimate of its time


class Runtime(Protocol):
    """An open device. Callers hold the lock of its stream, except to call `compile`.

    Commands and transfers take effect in the order of the calls.
    """

    pool: Pool
    limits: BufferLimits

    @property
    def loss(self) -> str | None:
        """Why the device can no longer be used, or None while it can."""

    @property
    def rate(self) -> float:
        """The simple operations that the device can be trusted to do in a second."""

    @property
    def submission_seconds(self) -> float:
        """The most time that one submission may take."""

    def start_compiling(self, source: ShaderSource) -> bool:
        """Begin to compile a shader, unless that has begun. Return whether it has ended."""

    def compile(self, source: ShaderSource) -> Pipeline:
        """Wait until a shader is compiled. Any thread may call this at any time."""

    def bind(self, layout: Handle, bindings: tuple[Binding, ...], buffers: list[Buffer]) -> Handle:
        """Return a bind group that shows some buffers to the pipelines with this layout."""

    def enqueue(self, commands: list[Command], settle: Callable[[], None]) -> None:
        """Queue some commands and call `settle`. Whatever interrupts this, both happen or neither.

        `settle` may be called twice.
        """

    def submit(self) -> object:
        """Start the queued commands, without waiting for them."""

    def wait(self) -> None:
        """Start the queued commands, and wait until all work has finished."""

    def upload(self, buffer: Buffer, data: Bytes) -> None:
        """Write bytes to the start of a buffer."""

    def download(self, ranges: Sequence[Range]) -> Bytes:
        """Wait for all work, and return some ranges of whole 32-bit words, joined."""

    def explain(self, error: Exception) -> Exception:
        """Return the error that a user should see for one of the driver's, or else `error`."""

    def probe(self, text: str, data: bytes) -> bytes:
        """Run one workgroup of a shader on a small buffer, and return the buffer's new bytes."""

    def validate(self, text: str) -> object:
        """Raise KernelError if a user's WGSL is not valid."""

    def launch(
        self, text: str, inputs: int, buffers: list[Buffer], sizes: list[int], grid: Sequence[int]
    ) -> None:
        """Queue a user's whole shader. The buffers after the first `inputs` are writable."""

    def record_times(self, times: list[tuple[float, float]] | None) -> None:
        """Append to `times` when each later dispatch starts and stops. None ends the recording."""

    def clear_caches(self) -> None:
        """Forget the compiled shaders and the bind groups."""


def padded(nbytes: int) -> int:
    """Round a size up to whole 32-bit words, which are all that WebGPU copies."""
    return (nbytes + 3) & ~3

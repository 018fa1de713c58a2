"""Finds the adapters, describes what each can do, and chooses the default one."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from types import MappingProxyType
from typing import TypeAlias

from wgarray import _config, _dtypes, _report
from wgarray._errors import DeviceError
from wgarray._interop.wgpu import shorten_start
from wgarray._locks import new_lock
from wgarray._runtime.allocator import Handle
from wgarray._runtime.forks import process

# These are WebGPU's defaults for the limits that wgarray depends on.
_BASELINE_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffer-binding-size": 64 << 10,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroups-per-dimension": 65535,
    "min-uniform-buffer-offset-alignment": 256,
    "min-storage-buffer-offset-alignment": 256,
}

_KINDS = {
    "DiscreteGPU": "discrete",
    "IntegratedGPU": "integrated",
    "VirtualGPU": "virtual",
    "Unknown": "unknown",
    "CPU": "software",
}
_BACKENDS = ("Vulkan", "Metal", "D3D12", "OpenGL")
# Metal offers 31 buffer slots, but one holds a kernel's parameters and one its buffers' sizes.
_METAL_BUFFERS = 29

_NO_ADAPTER = (
    "wgarray found no GPU adapter. Install your GPU's driver (on Linux, with its Vulkan part). "
    "To run slowly without a GPU, install Mesa's software driver: on Debian or Ubuntu, "
    "`apt-get install mesa-vulkan-drivers libvulkan1`; with conda, conda-forge's `mesa-lavapipe`."
)


def runs_on_metal(backend: str) -> bool:
    """Return whether a backend's work is done by Metal, as that of every backend is on a Mac."""
    return backend == "Metal" or sys.platform == "darwin"


class Device:
    """One adapter: a GPU as seen through one graphics API.

    Attributes:
        index: The position in `devices()`.
        name: The driver's name for the GPU.
        backend: "Vulkan", "Metal", "D3D12" or "OpenGL".
        kind: "discrete", "integrated", "virtual", "unknown" or "software".
        driver: The driver's description of itself.
        features: The optional WebGPU features on offer, after `WGARRAY_FEATURES`.
        limits: WebGPU's limits by name, after `WGARRAY_FEATURES`.
    """

    def __init__(self, index: int, adapter: Handle) -> None:
        info = adapter.info
        self._adapter = adapter
        self.index = index
        self.name: str = info["device"]
        self.backend: str = info["backend_type"]
        self.kind = _KINDS.get(info["adapter_type"], "unknown")
        self.driver: str = info["description"]
        features, limits = frozenset(adapter.features), dict(adapter.limits)
        if runs_on_metal(self.backend):
            name = "max-storage-buffers-per-shader-stage"
            limits[name] = min(limits[name], _METAL_BUFFERS)
        allowed = _config.baseline()
        if allowed is not None:
            features &= allowed
            for name, default in _BASELINE_LIMITS.items():
                limits[name] = (max if name.startswith("min") else min)(default, limits[name])
        if "immediates" not in features:
            limits["max-immediate-size"] = 0
        self.features: frozenset[str] = features
        self.limits: Mapping[str, int] = MappingProxyType(limits)

    @property
    def native_dtypes(self) -> tuple[_dtypes.DType, ...]:
        """The dtypes whose arithmetic the adapter does itself."""
        missing: tuple[_dtypes.DType, ...] = ()
        if "shader-int64" not in self.features:
            missing += (_dtypes.INT64, _dtypes.UINT64)
        # The bits of a float64 can be reached only through a 64-bit integer.
        if not {"shader-f64", "shader-int64"} <= self.features:
            missing += (_dtypes.FLOAT64, _dtypes.COMPLEX128)
        return tuple(dtype for dtype in _dtypes.ALL if dtype not in missing)

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self.name} ({self.backend})>"


DeviceLike: TypeAlias = Device | int | str  # a device, its index, or part of its name


_starting = new_lock()  # held to list the adapters, or to open one


@contextlib.contextmanager
def _quiet_drivers() -> Iterator[None]:
    """Keep Mesa's search for a Wayland display from printing when there is no desktop.

    The script may be running meanwhile, so `os.environ` is left as it is.
    """
    if sys.platform != "linux" or os.environ.get("XDG_RUNTIME_DIR"):
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            os.putenv("XDG_RUNTIME_DIR", folder)
            yield
        finally:
            os.unsetenv("XDG_RUNTIME_DIR")
            if (own := os.environ.get("XDG_RUNTIME_DIR")) is not None:
                os.putenv("XDG_RUNTIME_DIR", own)


@contextlib.contextmanager
def starting_drivers() -> Iterator[None]:
    """Let one thread at a time start drivers, and raise DeviceError in a forked child."""
    process.claim()
    with _starting, _quiet_drivers():
        yield


def _rank(adapter: Handle) -> tuple[bool, int, int]:
    """Return a key that sorts the best adapter first."""
    kind, backend = adapter.info["adapter_type"], adapter.info["backend_type"]
    kinds = list(_KINDS)
    return (
        kind == "CPU",
        kinds.index(kind) if kind in kinds else len(kinds),
        _BACKENDS.index(backend) if backend in _BACKENDS else len(_BACKENDS),
    )


def _can_compute(info: Mapping[str, str]) -> bool:
    """Return False for an OpenGL context too old for compute shaders, as NVIDIA's can be."""
    version = re.search(r"(ES )?(\d+)\.(\d+)", info["description"])
    if info["backend_type"] != "OpenGL" or version is None:
        return True
    return (int(version[2]), int(version[3])) >= ((3, 1) if version[1] else (4, 3))


def enumerate_adapters() -> list[Handle]:
    """Return wgpu's usable adapters, best first."""
    with starting_drivers():
        import wgpu  # this takes most of a second, so `import wgarray` leaves it out

        shorten_start()
        # The others are dropped under the lock too. Dropping one of OpenGL's takes its context,
        # and wgpu aborts if another thread has that.
        usable = [x for x in wgpu.gpu.enumerate_adapters_sync() if _can_compute(x.info)]
        return sorted(usable, key=_rank)


@cache
def _listed() -> tuple[Device, ...]:
    with _report.timed(_report.OPENING):
        return tuple(Device(index, adapter) for index, adapter in enumerate(enumerate_adapters()))


def all_devices() -> tuple[Device, ...]:
    """Return a device for each usable adapter, best first. Every thread gets the same objects."""
    with _starting:
        return _listed()


def find_device(wanted: str) -> Device:
    """Return the device with this index, or the best with this text in its name or backend."""
    found = all_devices()
    if not found:
        raise DeviceError(_NO_ADAPTER)
    for device in found:
        if wanted.isdigit() and len(wanted) < 3:  # longer numbers are model names, as in "4090"
            if device.index == int(wanted):
                return device
        elif wanted.lower() in f"{device.name} {device.backend}".lower():
            return device
    choices = "; ".join(f"{d.index}: {d.name} ({d.backend})" for d in found)
    raise ValueError(f"no device matches {wanted!r}; the devices are {choices}")


@cache
def first_device() -> Device:
    """Return the default device of the process, which WGARRAY_DEVICE chooses."""
    try:
        return find_device(_config.device())
    except ValueError as error:
        error.add_note("Check WGARRAY_DEVICE and WGARRAY_FEATURES.")
        raise


_preferred: ContextVar[Device | None] = ContextVar("device", default=None)
preferred_device = _preferred.get


def default_device() -> Device:
    """Return the device on which new arrays are made in this context."""
    return preferred_device() or first_device()


@contextlib.contextmanager
def preferring(device: Device) -> Iterator[None]:
    """Make a device the default within a `with` block."""
    token = _preferred.set(device)
    try:
        yield
    finally:
        _preferred.reset(token)

"""The head of the report: the software, the device and the settings, with nothing personal."""

import os
import platform
import re
from importlib import metadata

import numpy

from wgarray import __version__, _dtypes
from wgarray._check.case import without_folders
from wgarray._engine.probes import findings
from wgarray._engine.stream import Stream
from wgarray._runtime.adapters import Device, all_devices

Rows = list[tuple[str, str]]

# The variables of wgarray, of wgpu and of drivers that can change a result or a speed.
_SETTINGS = re.compile(r"(WGARRAY|WGPU|VK|MESA|RADV|ACO|ANV|NVK|GALLIVM|LP|MTL)_\w+")
_SEPARATOR = re.compile(r"[/\\]")
_LIMITS = {
    "max-buffer-size": "buffer-bytes",
    "max-storage-buffer-binding-size": "binding-bytes",
    "max-compute-workgroup-storage-size": "workgroup-bytes",
    "max-immediate-size": "immediate-bytes",
    "max-storage-buffers-per-shader-stage": "bindings",
    "max-compute-invocations-per-workgroup": "invocations",
}
_FEATURES = (
    "shader-f64",
    "shader-int64",
    "shader-f16",
    "immediates",
    "subgroup",
    "timestamp-query",
)


def _settings() -> str:
    found = sorted(x for x in os.environ.items() if _SETTINGS.fullmatch(x[0]))
    return " ".join(f"{name}={'(a path)' if _SEPARATOR.search(x) else x}" for name, x in found)


def _wgpu_version() -> str:
    try:
        return metadata.version("wgpu")
    except metadata.PackageNotFoundError:  # as in a frozen program
        return "unknown"


def software_rows() -> Rows:
    """Describe what is known before any driver has started."""
    others = f"wgpu {_wgpu_version()}, NumPy {numpy.__version__}"
    return [
        ("versions", f"wgarray {__version__}, {others}, Python {platform.python_version()}"),
        ("system", f"{platform.platform()}, {os.cpu_count()} CPUs"),
        ("settings", _settings() or "none"),
    ]


def device_rows(device: Device) -> Rows:
    """Describe an adapter, which need not be open."""
    emulated = [dtype.name for dtype in _dtypes.ALL if dtype not in device.native_dtypes]
    others = [f"{x.index}: {x.name} ({x.backend})" for x in all_devices() if x is not device]
    return [
        ("adapter", f"{device.index}: {device.name} ({device.kind})"),
        ("backend", device.backend),
        ("driver", device.driver or "unknown"),
        ("others", "; ".join(others) or "none"),
        ("features", " ".join(x for x in _FEATURES if x in device.features) or "none"),
        ("emulated", " ".join(emulated) or "none"),
        ("limits", " ".join(f"{name}={device.limits[x]}" for x, name in _LIMITS.items())),
    ]


def arithmetic_rows(stream: Stream) -> Rows:
    """Describe the operations of an open device that are avoided, and why."""
    routes = [str(x) for x in stream.run_locked(findings, stream.device, stream.runtime)]
    return [("avoids", without_folders(route)) for route in routes or ["nothing"]]

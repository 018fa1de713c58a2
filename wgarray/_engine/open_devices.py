"""The devices that this process has opened, each with its stream."""

import os
from collections.abc import Callable

from wgarray._core.home import replace_locks
from wgarray._engine.stream import Refusal, Stream
from wgarray._errors import DeviceError
from wgarray._locks import new_lock
from wgarray._runtime.adapters import Device, default_device
from wgarray._runtime.forks import FORKED
from wgarray._runtime.interface import Runtime
from wgarray._runtime.wgpu_runtime import WgpuRuntime

_streams: dict[Device, Stream] = {}
_opening = new_lock()
# The last of these makes the stream of a device that is opened. A report adds its own.
stream_makers: list[Callable[[Device, Runtime], Stream]] = [Stream]


def stream_of(device: Device | None = None) -> Stream:
    """Return the stream of a device, or of the default one. The first call opens the device."""
    device = device or default_device()
    if device not in _streams:
        with _opening:
            if device not in _streams:
                _streams[device] = stream_makers[-1](device, WgpuRuntime(device))
    return _streams[device]


def open_streams() -> list[Stream]:
    return list(_streams.values())


def _refuse_after_fork() -> None:
    """Make every stream refuse work, and replace the locks that the parent's threads may hold."""
    replace_locks()
    for stream in open_streams():
        stream.lock, stream.refusal = stream.home.lock, Refusal(DeviceError, FORKED)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_refuse_after_fork)

"""The devices that this process has opened, each with its stream."""

import atexit
import functools
import os
from collections.abc import Callable

from wgarray._core.home import Home, replace_locks
from wgarray._engine.stream import Refusal, Stream
from wgarray._errors import DeviceError, PerformanceWarning, warn
from wgarray._locks import new_lock
from wgarray._runtime.adapters import Device, default_device
from wgarray._runtime.background import BackgroundCall
from wgarray._runtime.forks import FORKED, process
from wgarray._runtime.interface import Runtime
from wgarray._runtime.wgpu_runtime import WgpuRuntime

_opened: dict[Device, Stream] = {}
_streams: dict[Device, Stream] = {}  # those that the program has asked for
_opening = new_lock()
# The last of these makes the stream of a device that is opened. A report adds its own.
stream_makers: list[Callable[[Device, Runtime], Stream]] = [Stream]


def _open(device: Device) -> Stream:
    with _opening:
        if device not in _opened:
            _opened[device] = stream_makers[-1](device, WgpuRuntime(device))
        return _opened[device]


def stream_of(device: Device | None = None) -> Stream:
    """Return the stream of a device, or of the default one. The first call opens the device."""
    device = device or default_device()
    if device not in _streams:
        with _opening:
            if device not in _streams:
                if device.kind == "software":
                    warn(
                        f"wgarray is using {device.name}, a software adapter, which is much slower "
                        "than a GPU; `python -m wgarray` lists the adapters",
                        PerformanceWarning,
                    )
                _streams[device] = _open(device)
    return _streams[device]


def is_open(home: Home) -> bool:
    """Return whether a home's device has opened. Unlike its `device`, this lists no adapters."""
    return any(stream.home is home for stream in list(_opened.values()))


@functools.cache
def start_opening(home: Home) -> None:
    """Open a home's device in the background. If that fails, `stream_of` tries again and raises."""
    # Opening needs a lock that `logging` takes before a fork, so the wait must be registered later.
    import logging  # noqa: F401

    process.claim()  # whether a forked child may use the device must not depend on timing
    opening = BackgroundCall(lambda: _open(home.device))

    def finish() -> None:
        while not (opening.is_done or process.is_forked):
            opening.wait()

    atexit.register(finish)  # a finaliser that runs later could not import what opening needs
    if hasattr(os, "register_at_fork"):  # a child could never import what was half imported
        os.register_at_fork(before=finish)


def open_streams() -> list[Stream]:
    return list(_streams.values())


def _refuse_after_fork() -> None:
    """Make every stream refuse work, and replace the locks that the parent's threads may hold."""
    replace_locks()
    for stream in _opened.values():
        stream.lock, stream.refusal = stream.home.lock, Refusal(DeviceError, FORKED)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_refuse_after_fork)

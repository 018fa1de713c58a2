"""What wgpu's errors mean, and the guard against using a device after a fork."""

import os
import sys

from wgarray._errors import DeviceError

FORKED = (
    "wgarray cannot use the GPU in a forked process; "
    "start processes with multiprocessing's 'spawn' method"
)


def is_from_wgpu(error: BaseException) -> bool:
    return isinstance(error, getattr(sys.modules.get("wgpu"), "GPUError", ()))


def is_exhaustion(error: BaseException) -> bool:
    """Return whether an error means no memory. wgpu reports most as validation errors."""
    return is_from_wgpu(error) and (
        "OutOfMemory" in type(error).__name__ or "enough memory" in str(error)
    )


def is_loss(error: BaseException) -> bool:
    """Return whether an error means that the device is gone."""
    return is_from_wgpu(error) and "device is lost" in str(error).lower()


def cause(error: BaseException) -> str:
    """Return the last line of wgpu's message, which is the most specific."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()


class _Process:
    """Remembers which process started the drivers. A forked child hangs if it calls them."""

    def __init__(self) -> None:
        self._owner: int | None = None

    def claim(self) -> None:
        """Raise DeviceError in a forked child. Call this before asking for an adapter or device."""
        self._owner = self._owner or os.getpid()
        if self._owner != os.getpid():
            raise DeviceError(FORKED)


process = _Process()

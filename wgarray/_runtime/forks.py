"""The guard against using a device after a fork."""

import os

from wgarray._errors import DeviceError

FORKED = (
    "wgarray cannot use the GPU in a forked process; "
    "start processes with multiprocessing's 'spawn' method"
)


class _Process:
    """Remembers which process started the drivers. A forked child hangs if it calls them."""

    def __init__(self) -> None:
        self._owner: int | None = None

    @property
    def is_forked(self) -> bool:
        return self._owner is not None and self._owner != os.getpid()

    def claim(self) -> None:
        """Raise DeviceError in a forked child. Call this before asking for an adapter or device."""
        self._owner = self._owner or os.getpid()
        if self.is_forked:
            raise DeviceError(FORKED)


process = _Process()

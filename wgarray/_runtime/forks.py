"""The guards that keep a forked child from the drivers, in which it would hang or crash."""

import os
import sys

from wgarray._errors import DeviceError
from wgarray._interop.wgpu import abandon_objects

FORKED = (
    "wgarray cannot use the GPU in a forked process; "
    "start processes with multiprocessing's 'spawn' method"
)


def _skip_inherited_exit_handlers() -> None:
    """Make the process end before C's `exit` reaches the handlers that the parent registered.

    Those of a driver may wait for its threads, which a child lacks. Handlers run from the newest
    to the oldest, after Python has finished, and `on_exit` passes the exit status to its own.
    """
    import ctypes

    library = ctypes.CDLL(None)
    if hasattr(library, "on_exit"):  # only the GNU C library has it
        library.on_exit(library["_exit"], None)
        library["__cxa_atexit"](library.fflush, None, None)


class _Process:
    """Remembers which process started the drivers. A forked child hangs if it calls them."""

    def __init__(self) -> None:
        self._owner: int | None = None

    @property
    def is_forked(self) -> bool:
        return self._owner is not None and self._owner != os.getpid()

    def claim(self) -> None:
        """Raise DeviceError in a forked child. Call this before loading wgpu or using a driver."""
        self._owner = self._owner or os.getpid()
        if self.is_forked:
            raise DeviceError(FORKED)

    def leave_drivers_to_parent(self) -> None:
        """Keep a new child from calling the drivers when it collects objects, or when it exits."""
        if self.is_forked:
            abandon_objects()
            if sys.platform == "linux":
                _skip_inherited_exit_handlers()


process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.leave_drivers_to_parent)

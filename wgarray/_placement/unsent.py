"""Large arrays that a script makes while its device is still opening.

Opening takes about a second, in which the script can go on reading its inputs. Such an array has no
storage yet. Whatever asks for one waits for the upload, so placement never sees the difference.
"""

import contextlib
import weakref

from wgarray._core.home import Gate, Home
from wgarray._core.policy import policy
from wgarray._core.storage import Storage
from wgarray._core.trace import capturing
from wgarray._core.value import Value
from wgarray._engine.capture import uncaptured
from wgarray._engine.open_devices import is_open, start_opening, stream_of
from wgarray._errors import DeviceError
from wgarray._primitives.assign import upload
from wgarray._types import HostArray

MAX_BYTES = 1 << 30  # the most that is copied on the host for one device

_copied: dict[Home, int] = {}
_waiting: dict[int, weakref.ref[Value]] = {}  # the arrays that may be unsent, by their gates' ids


class Unsent(Gate):
    """The gate of such an array. It holds a copy of the elements in C order."""

    __slots__ = ("_elements", "home")

    def __init__(self, x: Value, home: Home, elements: HostArray) -> None:
        super().__init__()
        self.home, self._elements = home, elements
        _waiting[id(self)] = weakref.ref(x)

    def send(self) -> Storage:
        """Wait for the device, and return a new storage with the elements."""
        stream = stream_of(self.home.device)
        with uncaptured():
            return upload(self._elements, stream)._storage


def may_wait(home: Home, nbytes: int) -> bool:
    """Return whether a new array should wait on the host, and if so start to open its device."""
    total = _copied.get(home, 0) + nbytes
    if policy.limit < 0 or capturing() is not None or total > MAX_BYTES or is_open(home):
        return False
    _copied[home] = total
    start_opening(home)
    return True


def send_waiting() -> None:
    """Upload the arrays that still wait, before something that counts or times the devices' work.

    An error is left for the array's own next use.
    """
    for key, reference in _waiting.copy().items():
        x = reference()
        if x is not None and type(getattr(x, "_gate", None)) is Unsent:
            with contextlib.suppress(DeviceError, MemoryError, RuntimeError, ValueError):
                x._storage  # noqa: B018  # asking for it uploads the elements
        _waiting.pop(key, None)

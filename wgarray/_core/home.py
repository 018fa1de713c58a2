"""Homes, which say which device an array belongs to without opening that device."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from wgarray._core.policy import policy
from wgarray._errors import CALLED_BY_HANDLER
from wgarray._runtime.adapters import Device, first_device, preferred_device

if TYPE_CHECKING:
    from wgarray._core.storage import Storage
    from wgarray._core.value import Value
    from wgarray._placement.mirror import Mirror

T = TypeVar("T")


class Gate:
    """What an array consults before it uses its NumPy view. This base class always says no.

    Attributes:
        readable: The array's home if the view is up to date, and otherwise None.
        writable: Whether the view may be written with no further notice.
        is_watched: Whether each array that takes a view must be passed to `watch` at once. If not,
            it is passed when it is first used on the device.
        is_deferred: Whether the array is a selection by a mask that has not been computed yet.
    """

    __slots__ = ("is_watched", "readable", "writable")

    is_deferred = False

    def __init__(self) -> None:
        self.readable: Home | None = None
        self.writable = False
        self.is_watched = False

    def watch(self, x: Value) -> None:
        """Remember an array that holds a view, if the memory may have to be taken back from it."""


CLOSED = Gate()  # the gate of an array that has no NumPy view


class Home(Gate):
    """One device's side of the host.

    It is also the gate of scalars and of arrays that have no views and no storage. Nothing else can
    reach their elements, so it is always open.

    Attributes:
        lock: Makes each operation atomic, on the host and on the device's stream.
        is_busy: Whether NumPy may be part-way through an operation, during which it lets other
            threads run. While this is false, one element can be read or written without the lock,
            which would cost as much again. Any holder of the lock may clear it, and none must.
        large_mirrors: The large host copies whose elements are on the device too.
        moving: The storages that the thread which holds the lock is moving, or writing on the host.
    """

    __slots__ = ("_device", "is_busy", "large_mirrors", "lock", "moving")

    def __init__(self, device: Device | None) -> None:
        """Make the home of a device, or with None, of the process's default device."""
        super().__init__()
        self.readable, self.writable = self, True
        self.lock = threading.RLock()
        self.is_busy = False
        self.large_mirrors: weakref.WeakSet[Mirror] = weakref.WeakSet()
        self.moving: tuple[Storage, ...] = ()
        self._device = device

    @property
    def device(self) -> Device:
        """The device. Asking for it may list the adapters, but opens none."""
        return self._device or first_device()

    def exclusively(self, storages: Iterable[Storage], work: Callable[[], T]) -> T:
        """Call `work` under the lock, and keep signal handlers from moving some storages."""
        with self.lock:
            before, own = self.moving, tuple(storages)
            if any(storage in before for storage in own):
                raise RuntimeError(CALLED_BY_HANDLER)
            try:
                self.moving = before + own
                return work()
            finally:
                self.moving = before

    def age_mirrors(self, ticks: int = 1) -> None:
        """Tell the large host copies that time has passed, so that unused ones are dropped."""
        for mirror in list(self.large_mirrors):
            mirror.age(ticks)


_homes: dict[Device | None, Home] = {}  # None stands for the process's default device
# The homes of all devices but the process's default. While this list is empty, no operation needs
# to check that its operands are on one device.
other_homes: list[Home] = []


def home_of(device: Device | None = None) -> Home:
    """Return the home of a device, or of the default one. This opens no device."""
    device = device or preferred_device()
    home = _homes.get(device)
    if home is not None:
        return home
    if not _homes:
        policy.read_environment()
    first = _homes.setdefault(None, Home(None))
    if device is None or device is first_device():
        return _homes.setdefault(device, first)
    other_homes.append(home := Home(device))
    return _homes.setdefault(device, home)


def change_default_device(is_open: Callable[[Device], bool]) -> None:
    """Read WGARRAY_DEVICE again. The arrays so far follow it, unless their device is open."""
    home = _homes.get(None)
    old = next((device for device, x in _homes.items() if device and x is home), None)
    first_device.cache_clear()
    if home is None or old is None or old is first_device():
        return
    if is_open(old):
        home._device = old
        other_homes.append(home)
        _homes[None] = _homes.setdefault(first_device(), Home(None))
    else:
        del _homes[old]


def replace_locks() -> None:
    """Give each home a new lock. In a forked child, the parent's threads may hold the old ones."""
    for home in _homes.values():
        home.lock, home.moving = threading.RLock(), ()

"""The device state that lets optimizers, schedules and scalers work inside `jit`."""

from __future__ import annotations

import contextlib
from typing import Any

from wgarray._array import core
from wgarray._array.core import Array
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._core.node import Node
from wgarray._core.trace import capturing, innermost_hiding_trace
from wgarray._dtypes import DType
from wgarray._engine.capture import uncaptured
from wgarray._errors import with_user_line
from wgarray._names import stable
from wgarray._numpy.creation.from_data import asarray
from wgarray._numpy.creation.from_shape import full
from wgarray._primitives.elementwise import copy
from wgarray._runtime.adapters import Device, DeviceLike


def register_created(owner: object) -> None:
    """Record a new object. If traced code created it, it is new at each call."""
    if (capture := capturing()) is not None:
        capture.made[id(owner)] = owner


def _is_from_outside(owner: object) -> bool:
    """Return whether `jit` is tracing, and `owner` was created outside the traced code."""
    capture = capturing()
    return capture is not None and id(owner) not in capture.made


def persistent_arrays(owner: object) -> contextlib.AbstractContextManager[None]:
    """Return a context whose new arrays last as long as `owner`, even while `jit` is tracing."""
    return uncaptured() if _is_from_outside(owner) else contextlib.nullcontext()


def require_untraced(what: str) -> None:
    """Raise TypeError if the call named `what` is made inside a transform that hides values."""
    if (trace := innermost_hiding_trace()) is not None:
        raise TypeError(with_user_line(f"{what} is called inside {trace.name}", "call it outside"))


@stable
class Number:
    """A number on the device, where compiled code can read and write it.

    What the host last wrote is remembered, unrounded, until anything else writes to `array`.
    """

    _unguarded = "_node", "_given"  # `jit` need not trace again when these change

    def __init__(self, value: float | ndarray, dtype: DType, device: DeviceLike | None) -> None:
        self.array = full((), 0, dtype, device=device)
        self._node: Node | None = None  # the contents of `array` after the host last wrote it
        self._given: float = 0  # the number that the host wrote then
        self.set(value)

    @device_only
    def set(self, value: float | ndarray) -> None:
        self.array[...] = value
        if not isinstance(value, Array) and capturing() is None:
            self._node, self._given = self.array._storage.node, value

    def get(self) -> Any:
        """Return the value as a Python number, or in traced code as a device scalar."""
        if capturing() is not None:
            return core.result(copy(self.array))
        return self._given if self.array._storage.node is self._node else self.array.item()

    def move(self, dtype: DType, device: Device) -> None:
        """Change the dtype and the device, from the unrounded value if that is still known."""
        if (self.array.dtype, self.array.device) != (dtype, device):
            is_known = self.array._storage.node is self._node
            self.array = asarray(self._given if is_known else self.array, dtype, device=device)
            self._node = self.array._storage.node if is_known else None

    def __reduce__(self) -> tuple[object, ...]:
        return Number, (self.get(), self.array.dtype, None)

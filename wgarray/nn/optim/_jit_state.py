"""What lets an object with state work inside `jit`."""

import contextlib
from collections.abc import Callable
from typing import Any

from wgarray._array import core
from wgarray._array.core import Array
from wgarray._core.trace import capturing, innermost_hiding_trace
from wgarray._engine.capture import uncaptured
from wgarray._errors import with_user_line
from wgarray._names import stable
from wgarray._numpy.creation.from_data import asarray
from wgarray._numpy.creation.from_shape import full
from wgarray._primitives.elementwise import copy


def register_created(owner: Any) -> None:
    """An object that traced code makes starts afresh at each call, and needs no watching."""
    if (capture := capturing()) is not None:
        capture.made[id(owner)] = owner


def _is_from_outside(owner: Any) -> bool:
    capture = capturing()
    return capture is not None and id(owner) not in capture.made


def persistent_arrays(owner: Any) -> contextlib.AbstractContextManager[None]:
    """Arrays made in here live as long as their owner, even if it is being traced."""
    return uncaptured() if _is_from_outside(owner) else contextlib.nullcontext()


def add_guard(owner: Any, describe: Callable[[], Any], part: Any = None) -> None:
    """Have `jit` trace again when the description of an object, or of a part of it, changes."""
    key = id(owner if part is None else part)
    capture = capturing()
    if capture is not None and _is_from_outside(owner) and key not in capture.conditions:
        before = describe()
        capture.conditions[key] = lambda: describe() == before


def require_untraced(what: str) -> None:
    if (trace := innermost_hiding_trace()) is not None:
        raise TypeError(with_user_line(f"{what} is called inside {trace.name}", "call it outside"))


@stable
class Number:
    """A number on the device, where compiled code can read and write it.

    What the host last wrote is remembered, unrounded, until anything else writes to `array`.
    """

    def __init__(self, value: Any, dtype: Any, device: Any) -> None:
        self.array = full((), 0, dtype, device=device)
        self._node: Any = None
        self._given: Any = None
        self.set(value)

    def set(self, value: Any) -> None:
        self.array[...] = value
        if not isinstance(value, Array) and capturing() is None:
            self._node, self._given = self.array._storage.node, value

    def get(self) -> Any:
        """A Python number, or in traced code a device scalar."""
        if capturing() is not None:
            return core.result(copy(self.array))
        return self._given if self.array._storage.node is self._node else self.array.item()

    def move(self, dtype: Any, device: Any) -> None:
        if (self.array.dtype, self.array.device) != (dtype, device):
            is_known = self.array._storage.node is self._node
            self.array = asarray(self._given if is_known else self.array, dtype, device=device)
            self._node = self.array._storage.node if is_known else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Number, (self.get(), self.array.dtype, None)

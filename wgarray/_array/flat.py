"""`flatiter`, the type of `ndarray.flat`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import require_writeable, wrap
from wgarray._array.indexing import Index
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._primitives.elementwise import iota
from wgarray._types import ArrayLike, DTypeLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

Position = TypeVar("Position", int, "ndarray")


def _comparison(name: str) -> Callable[[flatiter, object], ndarray]:
    """Make a comparison operator that compares a flat copy of the array."""
    return lambda self, other: getattr(self.copy(), name)(other)


class flatiter:
    """An array seen as one axis in C order, to iterate over, read and write.

    Attributes:
        base: The array.
        index: The position of the next element that iteration gives.
    """

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, base: ndarray) -> None:
        self.base = base
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        """The index of the next element along each axis."""
        return self._coordinates(self.index)

    def _coordinates(self, position: Position) -> tuple[Position, ...]:
        """Return the index along each axis of one flat position, or of an array of them."""
        found: list[Position] = []
        for size in reversed(self.base.shape[1:]):
            position, index = divmod(position, max(size, 1))
            found.append(index)
        found.append(position)
        return tuple(reversed(found))[: self.base.ndim]

    def copy(self) -> ndarray:
        """Return the elements as a new one-dimensional array."""
        return self.base.flatten()

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> flatiter:
        return self

    def __next__(self) -> ndarray:
        if self.index >= len(self):
            raise StopIteration
        found = self.base[self.coords]
        self.index += 1
        return found

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return self.base.ravel().__array__(dtype, copy)

    def __getitem__(self, key: Index) -> ndarray:
        if type(key) is int and 0 <= key < len(self):
            return self.base[self._coordinates(key)]
        return self.base.reshape(-1)[key].copy()

    def __setitem__(self, key: Index, values: ArrayLike) -> None:
        """Write to flat positions. The values are repeated or cut short to fit."""
        base = self.base
        require_writeable(base, "underlying array")
        new = to_device(values, base.dtype, stream_for([base]))
        if not new.size and not isinstance(key, int):
            return
        places = wrap(iota((base.size,), stream_for([base])))[key]
        if not places.ndim and new.ndim:
            raise ValueError("Error setting single item of array.")
        if not places.size:
            return
        new = new.reshape(-1)
        if new.size not in (1, places.size):
            new = new[wrap(iota((places.size,), stream_for([base]))) % numpy.uint32(new.size)]
        new = new.reshape(places.shape if new.size > 1 else ())
        row = base.reshape(-1)
        if row._storage is base._storage:
            row[key] = new
        else:
            base[self._coordinates(places.astype(UINT32))] = new

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")  # type: ignore[assignment]
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

"""`ndarray.flat`."""

from collections.abc import Callable
from typing import Any

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import require_writeable, wrap
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._primitives.elementwise import iota


def _comparison(name: str) -> Callable[..., Any]:
    return lambda self, other: getattr(self.copy(), name)(other)


class flatiter:
    """An array seen as one axis in C order, to iterate over, read and write."""

    __module__ = "wgarray"
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, base: Any) -> None:
        self.base = base
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        """The index of the next element along each axis."""
        return self._coordinates(self.index)

    def _coordinates(self, position: Any) -> tuple[Any, ...]:
        found = []
        for size in reversed(self.base.shape[1:]):
            position, index = divmod(position, max(size, 1))
            found.append(index)
        return (position, *reversed(found))[: self.base.ndim]

    def copy(self) -> Any:
        """The elements as a new one-dimensional array."""
        return self.base.flatten()

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> "flatiter":
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        found = self.base[self.coords]
        self.index += 1
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.base.ravel().__array__(dtype, copy)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and 0 <= key < len(self):
            return self.base[self._coordinates(key)]
        return self.base.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        """The values repeat, or are cut short, to fit."""
        base = self.base
        require_writeable(base, "underlying array")
        new: Any = to_device(values, base.dtype, stream_for([base]))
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

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

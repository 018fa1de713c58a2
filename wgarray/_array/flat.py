"""`flatiter`, the type of `ndarray.flat`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy

from wgarray import _layouts, tree
from wgarray._array.convert import holds_arrays, to_host
from wgarray._array.core import require_writeable
from wgarray._array.device_choice import beside_its_arrays
from wgarray._array.dispatch import registry
from wgarray._array.indexing import Index
from wgarray._array.neighbours import is_foreign
from wgarray._core.policy import SMALL_WORK
from wgarray._dtypes import BOOL, INT32, INT64, is_integer
from wgarray._types import ArrayLike, DTypeLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

Position = TypeVar("Position", int, "ndarray")


def _comparison(name: str) -> Callable[[flatiter, object], ndarray]:
    """Make a comparison operator that compares a flat copy of the array."""

    def compare(self: flatiter, other: object) -> ndarray:
        return getattr(self.copy(), name)(other.copy() if isinstance(other, flatiter) else other)

    return compare


class flatiter:
    """An array seen as one axis in C order, to iterate over, read and write.

    Attributes:
        base: The array.
    """

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, base: ndarray) -> None:
        self.base = base
        self._index = 0

    @property
    def index(self) -> int:
        """The position of the next element that iteration gives."""
        return self._index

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
        self._index += 1
        return found

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        whole = self.base.__array__(dtype, copy)
        found = whole.reshape(-1)
        if not (copy or whole.flags.c_contiguous):
            found.flags.writeable = False  # a write might not reach the array
        return found

    def _plain(self, key: Index) -> Index:
        """Return an index for one axis. NumPy reads the kinds that mean something else here."""
        index: Any = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        is_truth = isinstance(index, bool) or (
            getattr(index, "dtype", None) == BOOL and not index.ndim
        )
        if is_truth or index is None or (isinstance(key, tuple) and len(key) > 1):
            return numpy.arange(min(len(self), 1)).flat[tree.map(to_host, key)]
        return key

    def _row(self) -> ndarray | None:
        """Return the elements as a view with one axis, or None if no strides can express that."""
        base = self.base
        return None if _layouts.reshape(base._layout, (base.size,)) is None else base.reshape(-1)

    @beside_its_arrays
    def _positions(self, key: Index) -> Any:
        """Return the flat positions that an index names, at a cost that follows their number."""
        size = len(self)
        index: Any = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        if isinstance(index, slice):
            span = range(size)[index]
            # Positions on the host are checked with no read-back.
            arange: Any = numpy.arange if len(span) <= SMALL_WORK else registry[numpy.arange]
            return arange(span.start, span.stop, span.step, INT32 if size < 1 << 31 else INT64)
        if isinstance(index, list) and holds_arrays(index):
            index = registry[numpy.asarray](index)
        elif isinstance(index, int | list | range) or is_foreign(index):
            index = numpy.asarray(index)
        if not (hasattr(index, "astype") and is_integer(index.dtype)):
            return registry[numpy.arange](size)[key]
        return index if size <= numpy.iinfo(index.dtype).max else index.astype(INT64)

    @contextlib.contextmanager
    def _naming_flat_bounds(self) -> Iterator[None]:
        """Reword the error for a position out of bounds, which only the first axis can notice."""
        try:
            yield
        except IndexError as error:
            raise IndexError(f"an index is out of bounds for size {len(self)}") from error

    def __getitem__(self, key: Index) -> ndarray:
        base = self.base
        if type(key) is int and 0 <= key < len(self):
            return base[self._coordinates(key)]
        key, row = self._plain(key), self._row()
        if row is None:
            places = self._positions(key)
            if places.size < base.size:
                with self._naming_flat_bounds():
                    return base[self._coordinates(places)]
            row = base.flatten()
        found = row[key]
        return found if found.base is None else found.copy()

    @beside_its_arrays
    def __setitem__(self, key: Index, values: ArrayLike) -> None:
        """Write to flat positions. The values are repeated or cut short to fit."""
        base = self.base
        require_writeable(base, "underlying array")
        if type(key) is int and 0 <= key < len(self) and type(values) in (int, float):
            base[self._coordinates(key)] = values
            return
        key = self._plain(key)
        given = values.copy() if isinstance(values, flatiter) else values
        new = registry[numpy.asarray](given, base.dtype)
        if not new.size and not isinstance(key, int):
            return
        row = self._row()
        named = self._positions(key) if row is None else row[key]
        if not named.ndim and new.ndim:
            raise ValueError("Error setting single item of array.")
        if not named.size:
            return
        new = new.reshape(()) if new.size == 1 else registry[numpy.resize](new, named.shape)
        if row is not None:
            row[key] = new
            return
        with self._naming_flat_bounds():
            base[self._coordinates(named)] = new

    def __delitem__(self, key: Index) -> None:
        raise TypeError("the elements of a flat iterator cannot be deleted")

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")  # type: ignore[assignment]
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

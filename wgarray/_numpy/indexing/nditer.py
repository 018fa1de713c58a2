"""`nditer`: NumPy's element iterator, over loans of device arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy

from wgarray._array.core import Array, is_scalar
from wgarray._array.lending import lend
from wgarray._types import ArrayLike, HostArray


def _borrow(x: Array) -> HostArray:
    host = lend(x, is_lasting=True)
    if is_scalar(x):
        host.flags.writeable = False
    return host


class nditer:
    """An iterator over the elements of arrays, with the arguments and attributes of NumPy's.

    It borrows the elements of device arrays, and yields NumPy arrays. So what is written through
    it reaches an array at once, and it sees what is written to the array meanwhile.
    """

    _host: Any  # NumPy's iterator

    def __init__(
        self, op: ArrayLike | Sequence[ArrayLike | None], *args: Any, **kwargs: Any
    ) -> None:
        given: Sequence[Any] = op if isinstance(op, list | tuple) else [op]
        hosts = [_borrow(x) if isinstance(x, Array) else x for x in given]
        vars(self).update(_host=numpy.nditer(hosts, *args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._host, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._host, name, value)

    def __len__(self) -> int:
        return len(self._host)

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        return self._host[key]

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        self._host[key] = value

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._host)

    def iternext(self) -> bool:
        """Move to the next element, and return whether there is one."""
        return bool(self._host.iternext())

    def copy(self) -> nditer:
        """Return an iterator at the same place, over the same elements."""
        other = object.__new__(nditer)
        vars(other).update(_host=self._host.copy())
        return other

    def close(self) -> None:
        """Close the iterator, which writes out any buffers, and give the elements back."""
        self._host.close()

    def __enter__(self) -> nditer:
        self._host.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

"""`nditer`: NumPy's element iterator, over host copies of device arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy

from wgarray._array.core import Array, is_scalar
from wgarray._array.ndarray import ndarray
from wgarray._numpy.indexing.put import copyto
from wgarray._types import ArrayLike, HostArray


def _host_copy(x: Array) -> HostArray:
    """Return a host copy with the strides of `x`, since they decide the order of iteration."""
    layout, width = x._layout, x.dtype.itemsize
    if x.size:
        memory = numpy.empty((layout.high - layout.low + 1) * width, "u1")
        strides = [stride * width for stride in layout.strides]
        host = numpy.ndarray(x.shape, x.dtype, memory, -layout.low * width, strides)
        host[...] = numpy.asarray(x)
    else:
        host = numpy.asarray(x)
    host.flags.writeable = x._writeable and not is_scalar(x)
    return host


def _bits(host: HostArray) -> HostArray:
    """Return a copy as raw bytes, in which NaN equals itself and zeros of two signs differ."""
    return host.copy().view(f"V{host.itemsize}")


class nditer:
    """An iterator over the elements of arrays, with the arguments and attributes of NumPy's.

    It reads each device array once, when it is made, and yields NumPy arrays. The elements that
    were changed through it are written back when a loop over it ends, when it runs out, and when it
    is closed. Other elements are left alone, so the array may be written meanwhile.
    """

    _host: Any  # NumPy's iterator
    # Each writeable array, its host copy, and the bits of that copy when the two last agreed.
    _written: list[tuple[ndarray, HostArray, HostArray]]

    def __init__(
        self, op: ArrayLike | Sequence[ArrayLike | None], *args: Any, **kwargs: Any
    ) -> None:
        given: Sequence[Any] = op if isinstance(op, list | tuple) else [op]
        copies = {id(x): _host_copy(x) for x in given if isinstance(x, Array)}
        host = numpy.nditer([copies.get(id(x), x) for x in given], *args, **kwargs)
        written = [
            (x, copies[id(x)], _bits(copies[id(x)]))
            for x in given
            if id(x) in copies and x._writeable
        ]
        vars(self).update(_host=host, _written=written)

    def _write_back(self) -> None:
        """Write to each device array the elements that have changed in its host copy."""
        for x, host_copy, before in self._written:
            now = _bits(host_copy)
            if (changed := now != before).any():
                copyto(x, host_copy, where=changed)
                before[...] = now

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
        # Being a generator, this writes back after a `break` too. With `yield from`, the `break`
        # would also close NumPy's iterator.
        try:
            for item in self._host:  # noqa: UP028
                yield item
        finally:
            self._write_back()

    def __next__(self) -> Any:
        try:
            return next(self._host)
        except StopIteration:
            self._write_back()
            raise

    def iternext(self) -> bool:
        """Move to the next element, and return whether there is one."""
        if not (more := bool(self._host.iternext())):
            self._write_back()
        return more

    def copy(self) -> nditer:
        """Return an iterator at the same place, over the same host copies."""
        other = object.__new__(nditer)
        vars(other).update(_host=self._host.copy(), _written=self._written)
        return other

    def close(self) -> None:
        """Close the iterator, and write the changed elements back to the device."""
        self._host.close()
        self._write_back()

    def __enter__(self) -> nditer:
        self._host.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

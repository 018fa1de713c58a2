"""NumPy's element iterator, over host copies of device arrays."""

from collections.abc import Iterator
from typing import Any

import numpy

from wgarray._array.core import Array, is_scalar
from wgarray._numpy.indexing.put import copyto
from wgarray._types import HostArray


def _twin(x: Any) -> HostArray:
    """A host copy with the same strides, which decide the order of iteration."""
    layout, width = x._layout, x.itemsize
    if x.size:
        memory = numpy.empty((layout.high - layout.low + 1) * width, "u1")
        host = numpy.ndarray(x.shape, x.dtype, memory, -layout.low * width, x.strides)
        host[...] = numpy.asarray(x)
    else:
        host = numpy.asarray(x)
    host.flags.writeable = x._writeable and not is_scalar(x)
    return host


def _bits(host: HostArray) -> HostArray:
    """A copy in which NaN equals itself, and zeros of two signs differ."""
    return host.copy().view(f"V{host.itemsize}")


class nditer:
    """`numpy.nditer`. It reads each device array once, when it is made.

    The elements that were changed through it are written back when a loop over it ends, when it
    runs out, and when it is closed. Others are left alone, so the array may be written meanwhile.
    """

    __module__ = "wgarray"

    _host: Any
    _written: list[tuple[Array, HostArray, HostArray]]  # an array, its twin, and the twin's bits

    def __init__(self, op: Any, *args: Any, **kwargs: Any) -> None:
        given = op if isinstance(op, list | tuple) else [op]
        twins = {id(x): _twin(x) for x in given if isinstance(x, Array)}
        host = numpy.nditer([twins.get(id(x), x) for x in given], *args, **kwargs)
        written = [
            (x, twins[id(x)], _bits(twins[id(x)])) for x in given if id(x) in twins and x._writeable
        ]
        vars(self).update(_host=host, _written=written)

    def _write_back(self) -> None:
        for x, twin, before in self._written:
            now = _bits(twin)
            if (changed := now != before).any():
                copyto(x, twin, where=changed)
                before[...] = now

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._host, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._host, name, value)

    def __len__(self) -> int:
        return len(self._host)

    def __getitem__(self, key: Any) -> Any:
        return self._host[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._host[key] = value

    def __iter__(self) -> Iterator[Any]:
        # A generator also learns of a `break`. With `yield from`, that would close the iterator.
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
        """Move to the next element, and say whether there is one."""
        if not (more := bool(self._host.iternext())):
            self._write_back()
        return more

    def copy(self) -> "nditer":
        """An iterator at the same place, over the same host copies."""
        other = object.__new__(nditer)
        vars(other).update(_host=self._host.copy(), _written=self._written)
        return other

    def close(self) -> None:
        """Finish all writes."""
        self._host.close()
        self._write_back()

    def __enter__(self) -> "nditer":
        self._host.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

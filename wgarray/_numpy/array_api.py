"""What the Array API standard adds to NumPy: inspection, and exchange through DLPack."""

from typing import Any

import numpy

from wgarray._array.convert import stream_named
from wgarray._array.core import MAX_DIMENSIONS, Array
from wgarray._numpy.arguments.common import as_copy
from wgarray._numpy.creation.from_data import asarray
from wgarray._runtime.adapters import Device, all_devices, default_device


class __array_namespace_info__:
    """The devices, dtypes and capabilities of the namespace. Every device has every dtype."""

    __module__ = "wgarray"

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        return all_devices()

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        _check(device)
        return dict(numpy.__array_namespace_info__().default_dtypes())

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, Any]:
        _check(device)
        return dict(numpy.__array_namespace_info__().dtypes(kind=kind))


def _check(device: Any) -> None:
    if device is not None and not isinstance(device, Device):
        stream_named(device)


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, Array | numpy.ndarray) else x


class finfo:
    """`numpy.finfo` of a dtype, or an array, with Python's numbers as the standard asks."""

    def __init__(self, dtype: Any) -> None:
        self._host = numpy.finfo(_dtype_of(dtype))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._host, name)
        return found.item() if isinstance(found, numpy.generic) else found

    def __repr__(self) -> str:
        return repr(self._host)

    def __str__(self) -> str:
        return str(self._host)


def iinfo(int_type: Any) -> Any:
    """`numpy.iinfo` of a dtype, or of an array's."""
    return numpy.iinfo(_dtype_of(int_type))


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array from any object with DLPack. Another library's is copied through the host."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if as_copy(copy) is False:
        raise BufferError("a wgarray array cannot share memory with another library's")
    on_host = x.__dlpack_device__()[0] == 1
    return asarray(numpy.from_dlpack(x, device=None if on_host else "cpu"), device=device)

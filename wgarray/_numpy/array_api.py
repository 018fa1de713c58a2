"""What the Array API standard adds to NumPy: inspection, and exchange through DLPack."""

from typing import Any

import numpy

from wgarray._array.convert import stream_named
from wgarray._array.core import MAX_DIMENSIONS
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

"""The inspection interface of the Array API standard."""

from __future__ import annotations

from typing import Any

import numpy

from wgarray._array.convert import stream_named
from wgarray._array.core import MAX_DIMENSIONS
from wgarray._dtypes import DType
from wgarray._runtime.adapters import Device, DeviceLike, all_devices, default_device

_NUMPY_INFO: Any = numpy.__array_namespace_info__()  # its stubs take only literal arguments


class __array_namespace_info__:
    """The devices, dtypes and capabilities of the namespace. Every device has every dtype."""

    def capabilities(self) -> dict[str, bool | int]:
        """Return which optional features of the standard are supported."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        """Return the device that new arrays go to."""
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        """Return all the devices."""
        return all_devices()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """Return the default dtype for each kind of number, and for indices."""
        _check_device(device)
        return dict(_NUMPY_INFO.default_dtypes())

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Return the standard's dtypes by name, or only those of some kinds."""
        _check_device(device)
        return dict(_NUMPY_INFO.dtypes(kind=kind))


def _check_device(device: DeviceLike | None) -> None:
    """Raise ValueError unless `device` is None or names a device."""
    if device is not None and not isinstance(device, Device):
        stream_named(device)

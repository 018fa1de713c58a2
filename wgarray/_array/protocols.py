"""The protocols by which NumPy and other libraries reach an array."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy

from wgarray._array.convert import download_in_order, download_with_strides, to_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import on_host, registry
from wgarray._array.hosted import NUMPY_SCALARS, home_of_array
from wgarray._array.ufunc import overrides_ufuncs
from wgarray._core.home import other_homes
from wgarray._core.trace import is_traced, requires_grad
from wgarray._errors import with_user_line
from wgarray._interop.array_api_compat import patch_is_writeable_array
from wgarray._interop.host_libraries import converts_for_host
from wgarray._interop.numpy import is_as_strided
from wgarray._interop.pandas import UnwrappedByPandas, is_pandas_object
from wgarray._runtime.adapters import Device, preferring
from wgarray._types import DTypeLike, HostArray

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")  # of the array API standard
DLPACK_CPU = (1, 0)  # DLPack's device type and device number for host memory

# `float64(2) * x` arrives as a call of a ufunc. For these, the operator's method is quicker.
_REFLECTED: dict[object, str] = {
    numpy.add: "__radd__", numpy.subtract: "__rsub__", numpy.multiply: "__rmul__",
    numpy.divide: "__rtruediv__",
}  # fmt: skip


def _is_writeable(x: Array) -> bool:
    return x._writeable and not is_scalar(x)


def _must_stay_on_device(x: object) -> bool:
    """Return whether a host copy of `x` would lose its derivative, or could not be made."""
    return isinstance(x, Array) and (requires_grad(x) or is_traced(x))


def call(original: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]) -> Any:
    """Call wgarray's version of a NumPy function, or NumPy's on the host if there is none."""
    function = registry.get(original)
    return on_host(original, args, kwargs) if function is None else function(*args, **kwargs)


class Protocols(Array, UnwrappedByPandas):
    """The base class that implements NumPy's protocols, the array API standard's and DLPack."""

    __slots__ = ()

    __array_priority__ = 100.0

    @property
    def device(self) -> Device:
        """The device that the array belongs to, whichever side has its elements just now."""
        return home_of_array(self).device

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a device array cannot be seen from the host without a copy")
        if self._gate.readable is None and requires_grad(self) and not is_traced(self):
            problem = (
                "a NumPy array of a value that is being differentiated would lose its derivative"
            )
            raise TypeError(with_user_line(problem, "use wgarray.stop_gradient if none is wanted"))
        if self.size and is_as_strided(sys._getframe().f_back):
            return download_with_strides(self)
        found = download_in_order(self)
        return found if dtype is None else found.astype(dtype, copy=False)

    def __array_ufunc__(
        self, original: numpy.ufunc, method: str, *args: object, **kwargs: Any
    ) -> Any:
        if (
            type(args[0]) in NUMPY_SCALARS
            and args[-1] is self
            and method == "__call__"
            and not kwargs
        ):
            name = _REFLECTED.get(original)
            if name is not None and len(args) == 2:
                return getattr(self, name)(args[0])
        others = [x for x in (*args, *kwargs.get("out", ())) if overrides_ufuncs(x)]
        if others and all(map(is_pandas_object, others)):  # pandas declines types it does not know
            function = original if method == "__call__" else getattr(original, method)
            return on_host(function, args, kwargs, counted=False)
        if others:
            return NotImplemented
        if method == "__call__":
            return call(original, args, kwargs)
        ours = getattr(registry.get(original), method, None)
        return ours(*args, **kwargs) if ours else on_host(getattr(original, method), args, kwargs)

    def __array_function__(
        self,
        original: Callable[..., object],
        kinds: Collection[type],
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> Any:
        if not all(issubclass(kind, Array | numpy.ndarray) for kind in kinds):
            return NotImplemented
        if converts_for_host(original, sys._getframe().f_back) and not any(
            map(_must_stay_on_device, args)
        ):
            return original(*map(to_host, args), **kwargs)
        if other_homes:  # NumPy drops a `like` argument, which is what names the device
            with preferring(self.device):
                return call(original, args, kwargs)
        return call(original, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> types.ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        patch_is_writeable_array(Array, _is_writeable)
        return __import__("wgarray")

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export a copy in host memory, since wgpu's buffers cannot be shared."""
        if copy is False:
            raise BufferError("a device array cannot be exported without a copy")
        host: Any = self.__array__()
        return host.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

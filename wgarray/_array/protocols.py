"""How NumPy and other libraries reach an array."""

import sys
import types
from typing import Any

import numpy

from wgarray._array import callers
from wgarray._array.convert import download, to_host
from wgarray._array.core import Array
from wgarray._array.dispatch import on_host, registry
from wgarray._array.ufunc import overrides_ufuncs
from wgarray._array.writeability import inform_consumers
from wgarray._core.trace import is_traced, requires_grad
from wgarray._engine.open_devices import other_streams
from wgarray._errors import with_user_line
from wgarray._runtime.adapters import Device, preferring
from wgarray._types import HostArray

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_CPU = (1, 0)


def _is_pandas(x: Any) -> bool:
    return hasattr(type(x), "__pandas_priority__")


def call(original: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """wgarray's version of a NumPy function, or the host fallback."""
    function = registry.get(original)
    return on_host(original, args, kwargs) if function is None else function(*args, **kwargs)


class Protocols(Array):
    __slots__ = ()

    __array_priority__ = 100.0

    # pandas unwraps what has this mark with `to_numpy`. Without it, a mask would be taken for a
    # list of the labels or positions 0 and 1, and a scalar would make a column of objects.
    _typ = "npy_extension"

    @property
    def device(self) -> Device:
        """The adapter that holds the data."""
        device: Device = self._storage.node.stream.device
        return device

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a device array cannot be seen from the host without a copy")
        if requires_grad(self) and not is_traced(self):
            problem = (
                "a NumPy array of a value that is being differentiated would lose its derivative"
            )
            raise TypeError(with_user_line(problem, "use wgarray.stop_gradient if none is wanted"))
        if self.size and callers.applies_strides(sys._getframe().f_back):
            return callers.in_its_storage(self)
        return download(self) if dtype is None else download(self).astype(dtype, copy=False)

    def __array_ufunc__(self, original: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        others = [x for x in (*args, *kwargs.get("out", ())) if overrides_ufuncs(x)]
        if others and all(map(_is_pandas, others)):  # it declines any type that it does not know
            function = original if method == "__call__" else getattr(original, method)
            return on_host(function, args, kwargs, counted=False)
        if others:
            return NotImplemented
        if method == "__call__":
            return call(original, args, kwargs)
        ours = getattr(registry.get(original), method, None)
        return ours(*args, **kwargs) if ours else on_host(getattr(original, method), args, kwargs)

    def __array_function__(self, original: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        if not all(issubclass(kind, Array | numpy.ndarray) for kind in kinds):
            return NotImplemented
        if callers.wants_host_arrays(original, args, sys._getframe().f_back):
            return original(*map(to_host, args), **kwargs)
        if other_streams:  # NumPy does not pass on a `like` argument
            with preferring(self.device):
                return call(original, args, kwargs)
        return call(original, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> types.ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        inform_consumers()
        return __import__("wgarray")

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Export a copy in host memory: wgpu's buffers cannot be shared."""
        if copy is False:
            raise BufferError("a device array cannot be exported without a copy")
        host: Any = self.__array__()
        return host.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

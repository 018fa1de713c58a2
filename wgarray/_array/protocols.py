"""The protocols by which NumPy and other libraries reach an array."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy

from wgarray import tree
from wgarray._array.convert import to_host
from wgarray._array.core import Array, is_scalar
from wgarray._array.dispatch import registry
from wgarray._array.fallback import on_host
from wgarray._array.hosted import NUMPY_SCALARS, home_of_array
from wgarray._array.lending import copy_out, lend
from wgarray._array.neighbours import foreign_among, is_for_host_library, wraps_arrays
from wgarray._core.home import other_homes
from wgarray._core.trace import is_traced, requires_grad
from wgarray._interop.array_api_compat import patch_is_writeable_array
from wgarray._interop.f2py import is_plain_conversion, needs_protection
from wgarray._interop.host_libraries import converts_for_host
from wgarray._interop.numpy import (
    is_as_strided,
    is_conversion,
    keeps_a_view,
    note_buffer_error,
    note_conversion,
)
from wgarray._interop.pandas import UnwrappedByPandas
from wgarray._runtime.adapters import Device, preferring
from wgarray._types import DTypeLike, HostArray

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")  # of the array API standard
DLPACK_CPU = (1, 0)  # DLPack's device type and device number for host memory
_WRITABLE = 1  # the flag by which a request for a buffer says that it will write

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


def _is_among(x: object, args: Sequence[object], kwargs: dict[str, Any]) -> bool:
    """Return whether NumPy offers a call of a ufunc to an object."""
    return any(x is y for y in (*args, *kwargs.get("out", ()), kwargs.get("where")))


def _for_host(x: object) -> object:
    if not isinstance(x, Array):
        return x
    return copy_out(x)[()] if is_scalar(x) else lend(x)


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
        if copy is False and is_scalar(self):
            raise ValueError("Unable to avoid copy while creating an array from a scalar.")
        caller = sys._getframe().f_back
        is_shared = copy is False or (copy is None and (dtype is None or self.dtype == dtype))
        if is_shared:
            loan = lend(
                self,
                reaches_beyond=is_as_strided(caller),
                is_lasting=keeps_a_view(caller),
                may_write=not needs_protection(self, caller),
            )
            return numpy.asarray(loan, dtype, copy=copy)
        return numpy.asarray(copy_out(self), dtype)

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
        foreign = foreign_among((*args, *kwargs.values()))
        if any(wraps_arrays(x, "__array_ufunc__") for x in foreign if _is_among(x, args, kwargs)):
            return NotImplemented
        if foreign:
            function = original if method == "__call__" else getattr(original, method)
            return on_host(function, args, kwargs, written=args[:1] if method == "at" else ())
        if method == "__call__":
            if is_scalar(self) and is_for_host_library([*args, *tree.leaves(kwargs)]):
                return original(*map(to_host, args), **tree.map(to_host, kwargs))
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
            return original(*map(_for_host, args), **kwargs)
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
        """Export a loan of the elements in host memory, or else a copy that is marked as one.

        Consumers cannot take negative strides, nor before version 1 a read-only array.
        """
        can_lend = not is_scalar(self) and min(self._layout.strides, default=0) >= 0
        host: Any = lend(self) if can_lend and not copy else copy_out(self)
        if not can_lend or not (host.flags.writeable or (max_version or (0, 0)) >= (1, 0)):
            if copy is False:
                raise BufferError("this array cannot be exported without a copy")
            copy = True
        return host.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )


class _DenseStrides(tuple[int, ...]):
    """The strides of a C-order array, in place of None where arrays have no buffer.

    Given None, Pillow would ask for a buffer. Given true strides, `ctypeslib` would refuse.
    """

    def __bool__(self) -> bool:
        return False


class Lender(Array):
    """The base class that lets other libraries use an array's memory. Scalars have none."""

    __slots__ = ()

    if not TYPE_CHECKING:
        __class__ = property(type)  # the adapter for SciPy gives this another function

    @property
    def __array_struct__(self) -> object:
        note_conversion(self, sys._getframe().f_back)
        raise AttributeError("NumPy is to use __array__ instead")

    @property
    def __array_interface__(self) -> dict[str, object]:
        """The address and the layout of a loan. It is valid until the array is next written."""
        if is_conversion(self, sys._getframe().f_back):
            raise AttributeError("NumPy is to use __array__ instead")
        if _must_stay_on_device(self):  # libraries ask with `hasattr`
            raise AttributeError("an array under a transform has no __array_interface__")
        host = lend(self, is_pinned=True)
        found = host.__array_interface__ | {"__ref": host}
        if sys.version_info < (3, 12) and found["strides"] is None:
            found["strides"] = _DenseStrides(host.strides)
        return found

    def __buffer__(self, flags: int, /) -> memoryview:
        try:
            caller = sys._getframe().f_back
            note_buffer_error(self, caller, None)
            if flags & _WRITABLE or not is_plain_conversion(caller):
                may_write = bool(flags & _WRITABLE) or not needs_protection(self, caller)
                return lend(self, may_write=may_write).data
        except BaseException as error:
            note_buffer_error(self, sys._getframe().f_back, error)
            raise
        raise BufferError("NumPy is to use __array__ instead")

    @property
    def __numpy_dtype__(self) -> NoReturn:
        """Refuse to stand for a dtype, as NumPy would otherwise let anything that has one."""
        raise TypeError("Cannot construct a dtype from an array")

    @property
    def data(self) -> memoryview:
        """A buffer that holds a loan of the elements, as `numpy.asarray` gives one."""
        return lend(self).data

    @property
    def ctypes(self) -> Any:
        """NumPy's helper for `ctypes`, over a loan that lasts until the array is next written."""
        return lend(self, is_pinned=True).ctypes

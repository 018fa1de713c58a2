"""Making arrays from existing data, and changing the dtype or the memory order of an array."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsIndex

import numpy

from wgarray import _orders, tree
from wgarray._array import core
from wgarray._array.convert import (
    as_dtype,
    copy_of_host,
    device_dtype,
    elements_of,
    from_host,
    holds_arrays,
    home_named,
    stream_named,
    to_device,
)
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.host_views import is_shared_memory, note_shared
from wgarray._array.lending import copy_out, lend
from wgarray._array.ndarray import ndarray
from wgarray._array.protocols import Lender
from wgarray._array.value_checks import unless_any
from wgarray._core.links import apparent_layout
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import as_copy, host_like, is_fortran
from wgarray._numpy.creation.from_shape import order_like
from wgarray._primitives import views
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, DTypeLike, HostArray, Order

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = object  # Python 3.11 has no type for the buffer protocol


def _has_order(x: Value, order: Order) -> bool:
    """Return whether `x` is laid out as `order` asks. Any layout satisfies "K", "A" and None."""
    if is_fortran(order):
        return apparent_layout(views.transpose(x)).contiguous
    return order not in ("C", "c") or apparent_layout(x).contiguous


@implements(numpy.array, creates=True)
def array(
    object: object,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: object = None,
) -> ndarray:
    """Return a device array with the values of `object`.

    Strings, dates, records, objects and other dtypes that the device does not hold give a NumPy
    array. Host data is copied, so `copy=False` raises ValueError for it, unless it is a writable
    memory map or buffer. `like` does not change the type of the result.
    """
    if ndmax:
        if dtype is not None:
            device_dtype(dtype)
        stand_in = tree.map(lambda x: host_like(x) if isinstance(x, Array) else x, object)
        numpy.array(stand_in, copy=None, ndmin=ndmin, ndmax=ndmax)  # raises NumPy's errors
    return _array(object, dtype, copy, order, ndmin, None)


def _array(
    source: object,
    dtype: DTypeLike | None,
    copy: bool | None,
    order: Order,
    ndmin: int,
    device: DeviceLike | None,
) -> ndarray:
    """Return `source` as a device array. `array` and all its variants come here."""
    dtype = dtype if dtype is None else device_dtype(dtype)
    copy, given = copy if copy is None else as_copy(copy), source
    if isinstance(source, Array):
        x = to_device(source if device is None else source.to_device(device), dtype)  # type: ignore[attr-defined]
    else:
        if not (isinstance(source, list | tuple) and holds_arrays(source)):
            source = elements_of(source, dtype)
            if isinstance(source, Array):
                return _array(source, dtype, copy, order, ndmin, device)
            x = copy_of_host(source, home_named(device))
        else:
            x = to_device(source, dtype, None if device is None else stream_named(device))
    if x is not source and core.is_scalar(x):  # it has moved
        x = wrap(x)
    if x is source and core.is_scalar(x):
        x = core.view(x, x)
    if copy or not _has_order(x, order) or getattr(given, "dtype", x.dtype) != x.dtype:
        axes = order_like(given if isinstance(given, Array | numpy.ndarray) else x, order, x.shape)
        if x is source or (x.ndim > 1 and axes != _orders.like(x._layout, "K")):
            x = wrap(views.copy_in_order(x, axes))
    if copy is False and x is not source:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if ndmin <= x.ndim:
        return x
    padded = views.unsqueeze(x, range(ndmin - x.ndim))
    return core.view(x, padded) if x is source else wrap(padded)


@implements(numpy.asarray, creates=True)
def asarray(
    a: object,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    like: object = None,
) -> ndarray:
    """Return `a` if it is a device array of this dtype, order and device, or else a copy that is.

    A NumPy array is copied, so `copy=False` raises ValueError for one. But a writable memory map
    or buffer gives NumPy's view of it, so that writes reach it; `array` copies those too. A dtype
    that the device does not hold gives a NumPy array.

    `device` is a `Device`, its index, or part of its name. Moving an array to another device goes
    through the host, and waits for the array. `like` does not change the type of the result.
    """
    return _array(a, dtype, copy, order, 0, device)


@implements(numpy.asanyarray, creates=True)
def asanyarray(
    a: object,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    like: object = None,
) -> ndarray:
    """Return `asarray(a)`, except that a subclass of NumPy's array stays as it is, on the host."""
    return _array(a, dtype, copy, order, 0, device)


@implements(numpy.ascontiguousarray, creates=True)
def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, like: object = None
) -> ndarray:
    """Return `a` in C order and with at least one axis, copying it only if need be.

    Host data is copied as `asarray` says. `like` does not change the type of the result.
    """
    return _array(a, dtype, None, "C", 1, None)


@implements(numpy.asfortranarray, creates=True)
def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None, *, like: object = None) -> ndarray:
    """Return `a` in Fortran order and with at least one axis, copying it only if need be.

    Host data is copied as `asarray` says. `like` does not change the type of the result.
    """
    return _array(a, dtype, None, "F", 1, None)


@implements(numpy.asarray_chkfinite, creates=True)
def asarray_chkfinite(a: ArrayLike, dtype: DTypeLike | None = None, order: Order = None) -> ndarray:
    """Return `asarray(a)`, but raise ValueError if it holds NaN or an infinity.

    The check waits for the device if the dtype is floating-point or complex. In traced code the
    error is raised by reading the result instead, so that is read-only where it would be `a`.
    """
    x = _array(a, dtype, None, order, 0, None)
    if is_inexact(x.dtype):
        found = unless_any(x, ~numpy.isfinite(x), ValueError, "array must not contain infs or NaNs")
        if found is not x:
            found = _array(found, None, None, "F" if x.flags.fnc else "C", 0, None)
            found.flags.writeable = not (isinstance(a, Array) and a._storage is x._storage)
        return found
    return x


@implements(numpy.require, creates=True)
def require(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    requirements: Iterable[str] | None = None,
    *,
    like: object = None,
) -> ndarray:
    """Return `a` with a dtype and with the flags in `requirements`, copying it only if need be.

    Host data is copied as `asarray` says, and a device array is always aligned. `like` does
    not change the type of the result.
    """
    names: list[Any] = list(requirements or ())
    numpy.require(numpy.empty(0), None, names)  # raises NumPy's errors
    wanted = {name[0].upper() for name in names}
    order: Literal["F", "C", "A"] = "F" if "F" in wanted else "C" if "C" in wanted else "A"
    x = asarray(a, dtype, order if wanted else None)
    if ("W" in wanted and not x.flags.writeable) or ("O" in wanted and not x.flags.owndata):
        return x.copy(order)
    return x


@implements(numpy.fromiter, creates=True)
def fromiter(
    iter: Iterable[object], dtype: DTypeLike, count: SupportsIndex = -1, *, like: object = None
) -> ndarray:
    """Return a vector of the items of an iterable.

    The items are collected on the host and uploaded together, so any that are on the device are
    read. `like` does not change the type of the result.
    """
    items = copy_out(iter) if isinstance(iter, Array) else iter
    return from_host(numpy.fromiter(items, as_dtype(dtype), count))


@implements(numpy.copy, creates=True)
def copy(a: ArrayLike, order: Order = "K", subok: bool = False) -> ndarray:
    """Return a copy of `a` on the device."""
    bool(subok)  # raises NumPy's error for an array
    return _array(a, None, True, order, 0, None)


@implements(numpy.astype)
def astype(
    x: AnyArray | numpy.generic,
    dtype: DTypeLike | None,
    /,
    *,
    copy: bool = True,
    device: DeviceLike | None = None,
) -> ndarray:
    """Return the values of `x` in another dtype.

    A float outside an integer dtype's range, whose cast NumPy leaves undefined, saturates; for 8
    and 16 bits it saturates to int32 and then wraps. NaN gives 0.

    `device` is a `Device`, its index, or part of its name. Moving an array to another device goes
    through the host, and waits for the array.
    """
    if not isinstance(x, Array | numpy.ndarray | numpy.generic):
        raise TypeError(f"astype needs an array or a scalar with a dtype, not {type(x).__name__}")
    found = from_host(x).astype(dtype, copy=copy)
    return found if device is None else found.to_device(device)


class SupportsDLPack(Protocol):
    """An array of any library that can be exported through DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def from_dlpack(
    x: SupportsDLPack, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> ndarray:
    """Return a device array with the values of any object that supports DLPack.

    Another library's array is copied through the host, so `copy=False` raises BufferError for one.
    `device` is a `Device`, its index, or part of its name.
    """
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if is_shared_memory(x) and not copy and device is None:
        return asarray(x)
    if as_copy(copy) is False:
        raise BufferError("a wgarray array cannot share memory with another library's")
    on_host = x.__dlpack_device__()[0] == 1  # DLPack's number for the CPU
    return asarray(numpy.from_dlpack(x, device=None if on_host else "cpu"), device=device)


@implements(numpy.frombuffer, creates=True)
def frombuffer(
    buffer: Buffer | HostArray,
    dtype: DTypeLike | None = None,
    count: SupportsIndex = -1,
    offset: SupportsIndex = 0,
    *,
    like: object = None,
) -> ndarray:
    """Return a vector that holds a buffer's bytes, read as a dtype.

    A writable buffer gives NumPy's view of it, so that writes reach it. A read-only one gives a
    writeable copy on the device. `like` does not change the type of the result.
    """
    source: Any = lend(buffer, is_lasting=True) if isinstance(buffer, Lender) else buffer
    host: Any = numpy.frombuffer(source, as_dtype(dtype), count, offset)
    found: Any = note_shared(host) if host.flags.writeable else from_host(host)
    return found

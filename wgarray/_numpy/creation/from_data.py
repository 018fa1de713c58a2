"""Making arrays from existing data."""

from __future__ import annotations

from typing import Any

import numpy

from wgarray import tree
from wgarray._array import core
from wgarray._array.convert import (
    as_dtype,
    device_dtype,
    from_host,
    holds_arrays,
    stream_named,
    to_device,
)
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.value_checks import raise_if_any
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._numpy.arguments.common import as_copy, host_like, is_fortran
from wgarray._numpy.creation.from_shape import copy_in_order, refuse_subclass
from wgarray._numpy.mirror import runs_on_host
from wgarray._primitives import views


def _has_order(x: Value, order: Any) -> bool:
    if is_fortran(order):
        return views.transpose(x)._layout.contiguous
    return order not in ("C", "c") or x._layout.contiguous


@implements(numpy.array, creates=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: Any = None,
) -> Any:
    """Make a device array. Strings, dates, records and objects give a NumPy array."""
    refuse_subclass(object, subok)
    if ndmax:
        if dtype is not None:
            device_dtype(dtype)
        stand_in = tree.map(lambda x: host_like(x) if isinstance(x, Array) else x, object)
        numpy.array(stand_in, copy=None, ndmin=ndmin, ndmax=ndmax)  # raises NumPy's errors
    return _array(object, dtype, copy, order, ndmin, None)


def _array(source: Any, dtype: Any, copy: bool | None, order: Any, ndmin: int, device: Any) -> Any:
    dtype = dtype if dtype is None else device_dtype(dtype)
    copy = copy if copy is None else as_copy(copy)
    if isinstance(source, Array):
        x = to_device(source if device is None else source.to_device(device), dtype)  # type: ignore[attr-defined]
    else:
        if not (isinstance(source, list | tuple) and holds_arrays(source)):
            source = numpy.asarray(source, dtype)
            device_dtype(source.dtype)
        x = to_device(source, dtype, None if device is None else stream_named(device))
    if x is not source and core.is_scalar(x):  # it has moved
        x = wrap(x)
    if x is source and core.is_scalar(x):
        x = core.view(x, x)
    if not _has_order(x, order) or (copy and x is source):
        x = wrap(copy_in_order(x, order))
    if copy is False and x is not source:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return core.view(x, views.unsqueeze(x, range(ndmin - x.ndim))) if ndmin > x.ndim else x


@implements(numpy.asarray, creates=True)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """`a` itself if it is a device array that fits, or else a new one."""
    return _array(a, dtype, copy, order, 0, device)


@implements(numpy.asanyarray, creates=True)
def asanyarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """Like `asarray`, but a subclass of NumPy's array stays as it is."""
    refuse_subclass(a)
    return _array(a, dtype, copy, order, 0, device)


@implements(numpy.ascontiguousarray, creates=True)
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """The array in C order with at least one axis, copied only if need be."""
    return _array(a, dtype, None, "C", 1, None)


@implements(numpy.asfortranarray, creates=True)
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """The array in Fortran order with at least one axis, copied only if need be."""
    return _array(a, dtype, None, "F", 1, None)


@implements(numpy.asarray_chkfinite, creates=True)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    """Like `asarray`, but NaN or an infinity raises ValueError."""
    x = _array(a, dtype, None, order, 0, None)
    if is_inexact(x.dtype):
        raise_if_any(~numpy.isfinite(x), ValueError, "array must not contain infs or NaNs")
    return x


@implements(numpy.require, creates=True)
def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Any:
    """The array with a dtype and with the flags asked for, copied only if need be."""
    refuse_subclass(a)
    names = list(requirements or ())
    numpy.require(numpy.empty(0), None, names)  # raises NumPy's errors
    wanted = {name[0].upper() for name in names}
    order = "F" if "F" in wanted else "C" if "C" in wanted else "A"
    x = _array(a, dtype, None, order, 0, None)
    if ("W" in wanted and not x.flags.writeable) or ("O" in wanted and not x.flags.owndata):
        return x.copy(order)
    return x


@implements(numpy.fromiter, creates=True)
def fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    """Read an iterable on the host, and upload it once."""
    items = numpy.asarray(iter) if isinstance(iter, Array) else iter
    return from_host(numpy.fromiter(items, as_dtype(dtype), count))


@implements(numpy.copy, creates=True)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    """An array with the same values, which later writes to either do not share."""
    refuse_subclass(a, subok)
    return _array(a, None, True, order, 0, None)


@implements(numpy.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    """The array's values in another dtype."""
    if not isinstance(x, Array | numpy.ndarray | numpy.generic):
        raise TypeError(f"astype needs an array or a scalar with a dtype, not {type(x).__name__}")
    found = from_host(x).astype(dtype, copy=copy)
    return found if device is None else found.to_device(device)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array from any object with DLPack. Another library's is copied through the host."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if as_copy(copy) is False:
        raise BufferError("a wgarray array cannot share memory with another library's")
    on_host = x.__dlpack_device__()[0] == 1
    return asarray(numpy.from_dlpack(x, device=None if on_host else "cpu"), device=device)


@runs_on_host(numpy.frombuffer, counted=False)
def frombuffer(
    buffer: Any, dtype: Any = None, count: Any = -1, offset: Any = 0, *, like: Any = None
) -> Any:
    """A vector that holds a copy of a buffer's bytes, read as a dtype."""

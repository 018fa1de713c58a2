"""Conversions between host data and device arrays, and of `dtype` and `device` arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from wgarray import _layouts, _orders
from wgarray._array import core
from wgarray._array.core import Array, is_scalar, result, wrap
from wgarray._array.hosted import (
    PLACED_CLASSES,
    bind,
    home_of_array,
    host_copy,
    hosted,
    is_followed,
    is_newborn_size,
)
from wgarray._core.device_only import is_device_only
from wgarray._core.home import Home, home_of, other_homes
from wgarray._core.policy import policy
from wgarray._core.trace import device_only_scopes, require_known
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, ON_DEVICE, DType, is_complex
from wgarray._engine import transfers
from wgarray._engine.open_devices import stream_of
from wgarray._engine.stream import Stream
from wgarray._engine.transfers import HOST_COPY_BYTES
from wgarray._errors import warn
from wgarray._placement.accounts import READ_PRICE, account_of
from wgarray._placement.unsent import Unsent, may_wait
from wgarray._primitives import assign, views
from wgarray._primitives.elementwise import cast, copy
from wgarray._runtime.adapters import Device, find_device
from wgarray._types import DTypeLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

# NumPy treats a memory map as any other array, except that its views are memory maps too.
PLAIN_ARRAYS = (numpy.ndarray, numpy.memmap)
_NUMBERS = {bool, int, float, complex}

# A view that is not contiguous is packed on the device before it is read, unless broadcasting
# makes it this many times larger than the memory it spans.
BROADCAST_RATIO = 2

# The advice in the error for reading a traced value.
READ_REMEDY = (
    "choose with `where` or `cond`, loop with `while_loop`, index with arrays instead of slices, "
    "pass a NumPy array to wgarray.asarray before indexing it, or make the value static"
)


class HostOnly(TypeError):
    """The device cannot do this call, so NumPy should do it on the host.

    Users see this error only in calls that have no host fallback. Its argument, if it has one, is
    the dtype or the class that the device does not hold.
    """

    def __str__(self) -> str:
        if self.args and isinstance(kind := self.args[0], type):
            return f"this needs a plain array, not a {kind.__name__}; asarray takes its elements"
        given = f", not of dtype {self.args[0]}" if self.args else ""
        return f"this needs numbers that the device can hold{given}"


def as_dtype(dtype: DTypeLike | None) -> DType:
    """Return the dtype that a `dtype` argument names."""
    return numpy.dtype(dtype)


def device_dtype(dtype: DTypeLike | None) -> DType:
    """Return the dtype that an argument names, or raise HostOnly if the device does not hold it."""
    found = ON_DEVICE.get(as_dtype(dtype))
    if found is None:
        raise HostOnly(numpy.dtype(dtype))
    return found


def _device_named(device: object) -> Device | None:
    """Return the device that an argument names: a Device, its index, part of its name, or None."""
    if isinstance(device, int | str):
        device = None if device in ("cpu", "gpu") else find_device(str(device))
    if device is not None and not isinstance(device, Device):
        raise ValueError(f"{device!r} is not a device; wgarray.devices() lists them")
    return device


def stream_named(device: object) -> Stream:
    """Return the stream for a `device` argument."""
    return stream_of(_device_named(device))


def home_named(device: object) -> Home:
    """Return the home for a `device` argument. Unlike `stream_named`, this opens no device."""
    return home_of(_device_named(device))


def home_among(candidates: Iterable[object]) -> Home:
    """Return the home of the first array among some arguments, or else the default one."""
    return next((home_of_array(x) for x in candidates if isinstance(x, Value)), None) or home_of()


def stream_among(candidates: Iterable[object]) -> Stream:
    """Return the stream of the first device array among some arguments, or else the default one."""
    for x in candidates:
        if isinstance(x, Value):
            return x._storage.node.stream
    return stream_of()


def upload(host: HostArray, stream: Stream | None = None) -> Value:
    """Copy a host array to a device, in its own order in memory.

    Raise HostOnly if the device does not hold its dtype.
    """
    device_dtype(host.dtype)
    axes = _orders.of_host(host)
    arranged = host if axes is None else host.transpose(axes)
    return views.restore(assign.upload(arranged, stream or stream_of()), axes)


def _copy_as(host: HostArray, dtype: DType) -> HostArray:
    """Return a copy in C order with this very dtype. `numpy.array` would keep an equal one."""
    return numpy.asarray(host).astype(dtype, "C")


def copy_of_host(host: HostArray, home: Home | None = None) -> ndarray:
    """Return an array with the values of a NumPy one. Unless it is large, it waits on the host.

    Raise HostOnly if the device does not hold its dtype.
    """
    dtype, home = device_dtype(host.dtype), home or home_of()
    is_small = is_newborn_size(host.nbytes)
    if not (is_small or may_wait(home, host.nbytes)):
        return wrap(upload(host, stream_of(home.device)))
    axes = _orders.of_host(host)
    arranged = _copy_as(host if axes is None else host.transpose(axes), dtype)
    if is_small:
        return hosted(arranged if axes is None else arranged.transpose(numpy.argsort(axes)), home)
    x, layout = hosted(None, home), _layouts.dense_like(arranged)
    x._layout, x._offset = layout if axes is None else _orders.restore(layout, axes), 0
    x._gate = Unsent(x, home, arranged)
    return x


def download(x: Value) -> HostArray:
    """Return the elements of `x` as a new NumPy array in C order, from whichever side has them."""
    if not x.size:
        return numpy.empty(x.shape, x.dtype)
    if device_only_scopes or not (isinstance(x, Array) and x._gate.readable):
        require_known(x, "a value is read", READ_REMEDY)
        if isinstance(x, Array) and x.size <= policy.limit and not is_device_only():
            _note_small_read(x)
    found = host_copy(x)
    return _read_back(x) if found is None else found


def download_in_order(x: Value) -> HostArray:
    """Return what `download` does, but in the order in memory that `x` has."""
    if x.ndim < 2 or (axes := _orders.of_elementwise(x._layout)) is None:
        return download(x)
    arranged = views.arrange(x, axes)
    found = download(core.view(x, arranged) if isinstance(x, Array) else arranged)
    return found.transpose(numpy.argsort(axes))


def _note_small_read(x: Array) -> None:
    """Charge a read to the array's account, and keep its elements on the host if that is due."""
    with home_of_array(x).lock:
        storage = x._storage
        if storage.mirror is None and type(x) in PLACED_CLASSES and not is_followed(x):
            is_tiny = storage.node.layout.nbytes <= HOST_COPY_BYTES  # it is read whole in any case
            account = storage.account if is_tiny else account_of(storage)
            if account is not None:
                account.charged += READ_PRICE
            if is_tiny and is_scalar(x):  # it never changes, so it needs no mirror
                x._host_view, x._gate = _read_back(x)[()], storage.node.stream.home
            elif is_tiny or (account is not None and account.is_paid):
                bind(x)


def _read_back(x: Value) -> HostArray:
    """Read `x` back from the device."""
    layout, node = x._layout, x._storage.node
    width = layout.dtype.itemsize
    span = layout.high - layout.low + 1
    is_large = node.layout.nbytes > HOST_COPY_BYTES
    if is_large and not layout.contiguous and span * BROADCAST_RATIO > layout.size:
        return _read_back(copy(x))
    start = (x._offset + layout.low) * width
    data = transfers.read(x._storage, start, start + span * width)
    strides = [stride * width for stride in layout.strides]
    host = numpy.ndarray(layout.shape, layout.dtype, data, -layout.low * width, strides)
    return host if is_large and layout.contiguous else host.copy()


def to_host(x: object) -> Any:
    """Read a device array or scalar back as NumPy's, and return anything else as it is."""
    if not isinstance(x, Array):
        return x
    return download(x)[()] if is_scalar(x) else download_in_order(x)


def holds_arrays(sequence: Sequence[object]) -> bool:
    """Return whether a sequence, or a list or tuple nested in it, holds a device array."""
    pending = [(sequence, 0)]
    while pending:
        items, depth = pending.pop()
        kinds = set(map(type, items))
        if kinds <= _NUMBERS:
            continue
        if any(issubclass(kind, Array) for kind in kinds):
            return True
        if depth < 64 and any(issubclass(kind, list | tuple) for kind in kinds):
            pending.extend((x, depth + 1) for x in items if isinstance(x, list | tuple))
    return False


def _stack(items: Sequence[object], dtype: DType | None, stream: Stream | None) -> Value:
    """Join the items of a sequence along a new first axis, on the device."""
    stream = stream or stream_among(items)
    parts = [to_device(x, dtype, stream) for x in items]
    shapes = list(dict.fromkeys(x.shape for x in parts))
    if len(shapes) > 1:
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous "
            f"shape: its items have shapes {shapes}"
        )
    dtype = dtype or numpy.result_type(*{x.dtype for x in parts})
    return assign.concatenate([views.unsqueeze(x, [0]) for x in parts], 0, dtype)


def convert(x: Value, dtype: DType) -> Value:
    """Cast `x` in its order in memory, with NumPy's warning if that discards an imaginary part."""
    if is_complex(x.dtype) and not (is_complex(dtype) or dtype == BOOL):
        warn(
            "Casting complex values to real discards the imaginary part",
            numpy.exceptions.ComplexWarning,
        )
    if x.dtype == dtype:
        return x
    axes = _orders.of_elementwise(x._layout)
    return views.restore(cast(views.arrange(x, axes), dtype), axes)


def require_plain(x: object) -> None:
    """Raise HostOnly for a subclass of NumPy's array, whose meaning the device would lose."""
    if isinstance(x, numpy.ndarray) and type(x) not in PLAIN_ARRAYS:
        raise HostOnly(type(x))


def elements_of(x: Any, dtype: DType | None) -> HostArray | Array:
    """Return `numpy.asarray(x, dtype)`, or the array of wgarray's that `x.__array__` gives."""
    try:
        return numpy.asarray(x, dtype)
    except ValueError:  # as for an `__array__` that gives anything but NumPy's array
        if hasattr(x, "__array__") and isinstance(found := x.__array__(), Array):
            return found
        raise


def to_device(x: object, dtype: DType | None = None, stream: Stream | None = None) -> ndarray:
    """Return `x` itself if it is a device array or scalar of that dtype, and else a new array.

    Host data is uploaded to `stream`, or else joins the default device as `copy_of_host` says.
    Raise HostOnly if it cannot live on a device.
    """
    if isinstance(x, Array):
        if dtype is None or x.dtype == dtype:
            return x  # type: ignore[return-value]  # `ndarray` stands for scalars too
        return wrap(convert(x, dtype))
    if isinstance(x, list | tuple) and holds_arrays(x):
        return wrap(_stack(x, dtype, stream))
    require_plain(x)
    if type(x) is core.classes["flat"]:
        return to_device(x.copy(), dtype)  # type: ignore[attr-defined]
    host = elements_of(x, dtype)
    if isinstance(host, Array):
        return to_device(host, dtype)
    return copy_of_host(host) if stream is None else wrap(upload(host, stream))


def to_mask(where: object, stream: Stream) -> ndarray:
    """Convert a `where` argument to a boolean array. If it has a dtype, that must be bool."""
    mask = to_device(where, None if hasattr(where, "dtype") else BOOL, stream)
    if mask.dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool')")
    return mask


def all_to_device(items: Sequence[object]) -> list[ndarray]:
    """Convert several arguments. Host data goes to the device of the first device array."""
    arrays: list[Any] = [x for x in items if isinstance(x, Array)]
    if len(arrays) == len(items):
        return arrays
    is_elsewhere = other_homes and any(isinstance(x, Value) for x in items)
    stream = stream_among(items) if is_elsewhere else None
    return [to_device(x, None, stream) for x in items]


def from_host(x: object, home: Home | None = None) -> Any:
    """Convert a NumPy array or scalar if the device holds its dtype, and else return `x`."""
    if type(x) is numpy.ndarray and x.dtype in ON_DEVICE:
        return copy_of_host(x, home)
    if isinstance(x, numpy.generic) and x.dtype in ON_DEVICE:
        home = home or home_of()
        if is_newborn_size(x.nbytes):
            return hosted(x.dtype.type(x), home)
        return result(upload(numpy.asarray(x), stream_of(home.device)))
    return x

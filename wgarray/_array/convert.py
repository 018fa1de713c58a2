"""Conversions between host data and device arrays, and of `dtype` and `device` arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.core import Array, is_scalar, result, wrap
from wgarray._core.trace import require_known
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, ON_DEVICE, DType, is_complex
from wgarray._engine import transfers
from wgarray._engine.open_devices import stream_of
from wgarray._engine.stream import Stream
from wgarray._engine.transfers import HOST_COPY_BYTES
from wgarray._errors import warn
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import cast, copy, fill
from wgarray._runtime.adapters import Device, find_device
from wgarray._types import DTypeLike, HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

HOST_CLASSES = (numpy.ma.MaskedArray, numpy.matrix)  # their meaning would be lost on the device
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
    the dtype that the device does not hold.
    """

    def __str__(self) -> str:
        given = f", not of dtype {self.args[0]}" if self.args else ""
        return f"this needs numbers that the device can hold{given}"


def as_dtype(dtype: DTypeLike | None) -> DType:
    """Return the dtype that a `dtype` argument names."""
    if isinstance(dtype, Array) and not is_scalar(dtype):  # NumPy would take its `dtype` attribute
        raise TypeError("Cannot construct a dtype from an array")
    return numpy.dtype(dtype)


def device_dtype(dtype: DTypeLike | None) -> DType:
    """Return the dtype that an argument names, or raise HostOnly if the device does not hold it."""
    found = ON_DEVICE.get(as_dtype(dtype))
    if found is None:
        raise HostOnly(numpy.dtype(dtype))
    return found


def stream_named(device: object) -> Stream:
    """Return the stream for a `device` argument: a Device, its index, part of its name, or None."""
    if isinstance(device, int | str):
        device = None if device in ("cpu", "gpu") else find_device(str(device))
    if device is not None and not isinstance(device, Device):
        raise ValueError(f"{device!r} is not a device; wgarray.devices() lists them")
    return stream_of(device)


def stream_among(candidates: Iterable[object]) -> Stream:
    """Return the stream of the first device array among some arguments, or else the default one."""
    for x in candidates:
        if isinstance(x, Value):
            return x._storage.node.stream
    return stream_of()


def upload(host: HostArray, stream: Stream | None = None) -> Value:
    """Copy a host array to a device. Raise HostOnly if the device does not hold its dtype."""
    dtype = device_dtype(host.dtype)
    stream = stream or stream_of()
    layout = _layouts.dense(host.shape, dtype)
    if host.size == 1:  # one element travels as a kernel's parameter
        value = fill(host.shape, host, dtype, stream)
        value._storage.node.host = numpy.frombuffer(host.tobytes(), "u1")
        return value
    stream.check_size(layout)
    return Value(
        transfers.store(stream, layout, numpy.ascontiguousarray(host).reshape(-1).view("u1")),
        layout,
    )


def download(x: Value) -> HostArray:
    """Read `x` back into a new host array in C order."""
    layout, node = x._layout, x._storage.node
    width = layout.dtype.itemsize
    if not layout.size:
        return numpy.empty(layout.shape, layout.dtype)
    require_known(x, "a value is read", READ_REMEDY)
    span = layout.high - layout.low + 1
    is_large = node.layout.nbytes > HOST_COPY_BYTES
    if is_large and not layout.contiguous and span * BROADCAST_RATIO > layout.size:
        return download(copy(x))
    start = (x._offset + layout.low) * width
    data = transfers.read(x._storage, start, start + span * width)
    strides = [stride * width for stride in layout.strides]
    host = numpy.ndarray(layout.shape, layout.dtype, data, -layout.low * width, strides)
    return host if is_large and layout.contiguous else host.copy()


def download_with_strides(x: Value) -> HostArray:
    """Return a read-only view, with the strides of `x`, into a host copy of its whole storage."""
    width, layout = x.dtype.itemsize, x._layout
    count = x._storage.node.layout.nbytes // width
    memory = download(Value(x._storage, _layouts.dense((count,), x.dtype)))
    memory.flags.writeable = False  # a write would not reach the device
    strides = [stride * width for stride in layout.strides]
    return numpy.ndarray(x.shape, x.dtype, memory, x._offset * width, strides)


def to_host(x: object) -> Any:
    """Read a device array or scalar back as NumPy's, and return anything else as it is."""
    if not isinstance(x, Array):
        return x
    return download(x)[()] if is_scalar(x) else download(x)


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
    return concatenate([views.unsqueeze(x, [0]) for x in parts], 0, dtype)


def convert(x: Value, dtype: DType) -> Value:
    """Cast `x` to a dtype, with NumPy's warning if that discards an imaginary part."""
    if is_complex(x.dtype) and not (is_complex(dtype) or dtype == BOOL):
        warn(
            "Casting complex values to real discards the imaginary part",
            numpy.exceptions.ComplexWarning,
        )
    return cast(x, dtype)


def to_device(x: object, dtype: DType | None = None, stream: Stream | None = None) -> ndarray:
    """Return `x` itself if it is a device array or scalar of that dtype, and else a new array.

    Host data goes to `stream`, or to the default device. Raise HostOnly if it cannot live there.
    """
    if isinstance(x, Array):
        if dtype is None or x._layout.dtype == dtype:
            return x  # type: ignore[return-value]  # `ndarray` stands for scalars too
        return wrap(convert(x, dtype))
    if isinstance(x, list | tuple) and holds_arrays(x):
        return wrap(_stack(x, dtype, stream))
    if isinstance(x, HOST_CLASSES):
        raise HostOnly
    if type(x) is core.classes["flat"]:
        return to_device(x.copy(), dtype)  # type: ignore[attr-defined]
    return wrap(upload(numpy.asarray(x, dtype), stream))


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
    stream = stream_among(items) if any(isinstance(x, Value) for x in items) else None
    return [to_device(x, None, stream) for x in items]


def from_host(x: object, stream: Stream | None = None) -> Any:
    """Upload a NumPy array or scalar if it can live on the device, and else return `x` as it is."""
    if (type(x) is numpy.ndarray or isinstance(x, numpy.generic)) and x.dtype in ON_DEVICE:
        return (wrap if type(x) is numpy.ndarray else result)(upload(numpy.asarray(x), stream))
    return x

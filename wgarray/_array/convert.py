"""Moving data between the host and the device."""

from __future__ import annotations

from collections.abc import Sequence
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
from wgarray._types import HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

HOST_CLASSES = (numpy.ma.MaskedArray, numpy.matrix)  # their meaning would be lost on the device
_NUMBERS = {bool, int, float, complex}

# A view that is not contiguous is packed on the device before it is read, unless broadcasting
# makes it this many times larger than the memory it spans.
BROADCAST_RATIO = 2

READ_REMEDY = (
    "choose with `where` or `cond`, loop with `while_loop`, index with arrays instead of slices, "
    "pass a NumPy array to wgarray.asarray before indexing it, or make the value static"
)


class HostOnly(TypeError):
    """The device cannot do this call, so NumPy should. The user sees it only where NumPy cannot."""

    def __str__(self) -> str:
        given = f", not of dtype {self.args[0]}" if self.args else ""
        return f"this needs numbers that the device can hold{given}"


def as_dtype(dtype: Any) -> DType:
    """A `dtype` argument."""
    if isinstance(dtype, Array) and not is_scalar(dtype):  # NumPy would take its `dtype` attribute
        raise TypeError("Cannot construct a dtype from an array")
    return numpy.dtype(dtype)


def device_dtype(dtype: Any) -> DType:
    """Raises HostOnly for a dtype that the device does not hold."""
    found = ON_DEVICE.get(as_dtype(dtype))
    if found is None:
        raise HostOnly(numpy.dtype(dtype))
    return found


def stream_named(device: Any) -> Stream:
    """The stream for a `device=` argument: a Device, its index, part of its name, or None."""
    if isinstance(device, int | str):
        device = None if device in ("cpu", "gpu") else find_device(str(device))
    if device is not None and not isinstance(device, Device):
        raise ValueError(f"{device!r} is not a device; wgarray.devices() lists them")
    return stream_of(device)


def stream_among(candidates: Sequence[Any]) -> Stream:
    """The stream of the first device array among some arguments, or the default one."""
    for x in candidates:
        if isinstance(x, Value):
            stream: Stream = x._storage.node.stream
            return stream
    return stream_of()


def upload(host: HostArray, stream: Stream | None = None) -> Value:
    """Copy a host array of a device dtype."""
    dtype = device_dtype(host.dtype)
    stream = stream or stream_of()
    layout = _layouts.dense(host.shape, dtype)
    if host.size == 1:  # travels as a kernel parameter
        value = fill(host.shape, host, dtype, stream)
        value._storage.node.host = numpy.frombuffer(host.tobytes(), "u1")
        return value
    stream.check_size(layout)
    return Value(
        transfers.store(stream, layout, numpy.ascontiguousarray(host).reshape(-1).view("u1")),
        layout,
    )


def download(x: Value) -> HostArray:
    """A new C-order host array with the values of `x`."""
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


def to_host(x: Any) -> Any:
    """NumPy's array or scalar for a device one; anything else as it is."""
    if not isinstance(x, Array):
        return x
    return download(x)[()] if is_scalar(x) else download(x)


def holds_arrays(sequence: Sequence[Any]) -> bool:
    """Whether nested lists and tuples hold a device array."""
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


def _stack(items: Sequence[Any], dtype: DType | None, stream: Stream | None) -> Value:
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
    """`cast`, with NumPy's warning when an imaginary part is lost."""
    if is_complex(x.dtype) and dtype.kind not in "cb":
        warn(
            "Casting complex values to real discards the imaginary part",
            numpy.exceptions.ComplexWarning,
        )
    return cast(x, dtype)


def to_device(x: Any, dtype: DType | None = None, stream: Stream | None = None) -> ndarray:
    """`x` itself if it is a device array or scalar of that dtype; otherwise a new array."""
    if isinstance(x, Array):
        if dtype is None or x._layout.dtype == dtype:
            return x  # type: ignore[return-value]  # `ndarray` stands for scalars too
        return wrap(convert(x, dtype))
    if isinstance(x, list | tuple) and holds_arrays(x):
        return wrap(_stack(x, dtype, stream))
    if isinstance(x, HOST_CLASSES):
        raise HostOnly
    if type(x) is core.classes["flat"]:
        return to_device(x.copy(), dtype)
    return wrap(upload(numpy.asarray(x, dtype), stream))


def to_mask(where: Any, stream: Stream) -> ndarray:
    """A `where` argument. An array must be boolean already; anything else is converted."""
    mask = to_device(where, None if hasattr(where, "dtype") else BOOL, stream)
    if mask.dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool')")
    return mask


def all_to_device(items: Sequence[Any]) -> list[ndarray]:
    arrays: list[Any] = [x for x in items if isinstance(x, Array)]
    if len(arrays) == len(items):
        return arrays
    stream = stream_among(items) if any(isinstance(x, Value) for x in items) else None
    return [to_device(x, None, stream) for x in items]


def from_host(x: Any, stream: Stream | None = None) -> Any:
    """Move a NumPy array or scalar to the device if it can live there; leave anything else."""
    if (type(x) is numpy.ndarray or isinstance(x, numpy.generic)) and x.dtype in ON_DEVICE:
        return (wrap if type(x) is numpy.ndarray else result)(upload(numpy.asarray(x), stream))
    return x

"""Numerical ranges: numbers that are evenly spaced on a linear or a logarithmic scale."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, SupportsIndex, overload

import numpy

from wgarray import _layouts
from wgarray._array.convert import HostOnly, device_dtype, stream_among, stream_named, to_device
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import HOST_SCALARS, implements, registry
from wgarray._array.ndarray import ndarray
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, is_bool, is_integer
from wgarray._engine.stream import MAX_ELEMENTS, Stream
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.operands import beside
from wgarray._numpy.arguments.results import are_host_data, giving_host_scalars, owning
from wgarray._numpy.creation import from_data
from wgarray._primitives.elementwise import iota
from wgarray._primitives.scalar import table
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, DTypeLike


def _host_number(x: object) -> Any:
    """Return a bound or the step of a range as a host number, since the length depends on it.

    Anything but a real number raises HostOnly.
    """
    if isinstance(x, Array | numpy.ndarray) and not x.ndim:
        x = numpy.asarray(x)[()]
    if not isinstance(x, int | float | numpy.integer | numpy.floating):
        raise HostOnly
    return x


def _count_up(length: int, stream: Stream) -> Value:
    """Return the integers from 0 to `length - 1` with their bounds, for the commonest `arange`."""
    found = iota((length,), stream, INT64)
    found._storage.node.facts = IndexFacts(0, length - 1, True, True)
    return found


@implements(numpy.arange, creates=True)
def arange(
    start: ArrayLike | None = None,
    stop: ArrayLike | None = None,
    step: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    like: object = None,
) -> ndarray:
    """Return the numbers from `start` up to but not including `stop`, `step` apart.

    With one bound, the range starts at 0. A bound or a step that is on the device is read, since
    the length depends on it. If one is not a real number, the call runs on the host. `device` is a
    `Device`, its index, or part of its name. `like` does not change the type of the result.
    """
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    if stop is None:
        start, stop = 0, start
    elif start is None:
        start = 0
    if (
        dtype is None
        and step is None
        and type(stop) is type(start) is int
        and 0 == start < stop - 1 < MAX_ELEMENTS
    ):
        return wrap(_count_up(stop, stream_named(device)))
    start, stop, step = map(_host_number, (start, stop, 1 if step is None else step))
    if dtype is None:
        dtype = numpy.result_type(numpy.intp, *map(numpy.asarray, (start, stop, step)))
    dtype = device_dtype(dtype)
    start, stop, step = (numpy.asarray(x).item() for x in (start, stop, step))
    steps = (stop - start) / step
    if not math.isfinite(steps):
        raise ValueError("arange: cannot compute length")
    # A step that dwarfs the distance rounds the count to zero, but leaves the start in range.
    length = max(math.ceil(steps), int(start < stop if step > 0 else start > stop))
    stream = stream_named(device)
    if is_bool(dtype) and length > 2:
        raise TypeError("a range of booleans can have at most two elements")
    if length < 2 or is_bool(dtype):
        return to_device(numpy.array([start, start + step][:length], dtype), None, stream)
    stream.check_size(_layouts.dense((length,), dtype))
    # NumPy steps by the difference of the first two elements, as the dtype holds them.
    work = FLOAT32 if dtype == FLOAT16 else dtype
    ends = numpy.array([start, start + step], dtype).astype(work)
    found = iota((length,), stream, work)
    if (start, step) != (0, 1):
        found = found * (ends[1:] - ends[:1])[0] + ends[0]
    found = found.astype(dtype)
    if is_integer(dtype):
        first, second = ends.tolist()
        low, high = sorted((first, first + (second - first) * (length - 1)))
        if numpy.iinfo(dtype).min <= low and high <= numpy.iinfo(dtype).max:
            found._storage.node.facts = IndexFacts(low, high, low < high, True)
    return wrap(found)


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = ...,
    endpoint: bool = ...,
    retstep: Literal[False] = ...,
    dtype: DTypeLike | None = ...,
    axis: SupportsIndex = ...,
    *,
    device: DeviceLike | None = ...,
) -> ndarray: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = ...,
    endpoint: bool = ...,
    *,
    retstep: Literal[True],
    dtype: DTypeLike | None = ...,
    axis: SupportsIndex = ...,
    device: DeviceLike | None = ...,
) -> tuple[ndarray, ndarray | numpy.inexact | float]: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = ...,
    endpoint: bool = ...,
    retstep: bool = ...,
    dtype: DTypeLike | None = ...,
    axis: SupportsIndex = ...,
    *,
    device: DeviceLike | None = ...,
) -> Any: ...
@giving_host_scalars(lambda start, stop, *_, **__: are_host_data(start, stop))
@implements(numpy.linspace, creates=True)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
    *,
    device: DeviceLike | None = None,
) -> ndarray | tuple[ndarray, Any]:
    """Return `num` evenly spaced numbers from `start` to `stop`, and the step too if `retstep`.

    The step is a host number if both ends are. `device` is a `Device`, its index, or part of its
    name.
    """
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    dtype = dtype if dtype is None else device_dtype(dtype)
    ends = [x if isinstance(x, HOST_SCALARS) else to_device(x) for x in (start, stop)]
    work = device_dtype(numpy.result_type(*map(promoted_as, ends), 1.0))
    stream = stream_among(ends) if device is None else stream_named(device)
    start, stop = (to_device(x, work) if isinstance(x, Array) else work.type(x) for x in ends)
    distance, intervals = stop - start, num - 1 if endpoint else num
    count = iota((num,) + (1,) * distance.ndim, stream)
    step = distance / intervals if intervals > 0 else math.nan
    steps = wrap(count.astype(work))
    found = steps * (step if intervals > 0 else distance)
    if intervals > 0 and (distance.size > 1 or not isinstance(step, Array)):
        # If any step is zero, perhaps by underflow, NumPy divides before it multiplies in all.
        vanishes = (step == 0).any()  # type: ignore[union-attr]
        if isinstance(vanishes, Array) or vanishes:
            found = registry[numpy.where](vanishes, steps / intervals * distance, found)
    found = found + start
    if endpoint and num > 1:
        found = registry[numpy.where](wrap(table.equal(count, num - 1)), stop, found)
    found = owning(registry[numpy.moveaxis](found, 0, axis)) if axis else found
    if dtype is not None:
        found = (ufuncs.floor(found) if is_integer(dtype) else found).astype(dtype, copy=False)
    return (found, step) if retstep else found


@implements(numpy.logspace, creates=True)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
) -> ndarray:
    """Return `base` raised to `num` evenly spaced powers from `start` to `stop`."""
    dtype, given = dtype if dtype is None else device_dtype(dtype), (start, stop, base)
    start, stop, base = (beside(x, *given) for x in given)
    stream = stream_among(given)
    if numpy.ndim(base):
        rank = max(map(numpy.ndim, (start, stop, base)))
        start, stop, base = (
            from_data.array(to_device(x, None, stream), copy=None, ndmin=rank)
            for x in (start, stop, base)
        )
        base = numpy.expand_dims(base, axis)
    found = base ** linspace(start, stop, num, endpoint, axis=axis, device=stream.device)
    return found if dtype is None else found.astype(dtype, copy=False)


@implements(numpy.geomspace, creates=True)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
) -> ndarray:
    """Return `num` numbers from `start` to `stop`, with a fixed ratio between neighbours.

    Unless both ends are host scalars, the check that neither is zero waits for the device.
    """
    ends = [beside(x, start, stop) for x in (start, stop)]
    if any(numpy.any(x == 0) for x in ends):
        raise ValueError("Geometric sequence cannot include zero")
    work = device_dtype(numpy.result_type(*ends, FLOAT64, device_dtype(dtype)))
    start, stop = (x.astype(work) if hasattr(x, "dtype") else work.type(x) for x in ends)
    # Rotate the sequence to start on the positive real axis, away from the logarithm's branch cut.
    rotation = numpy.sign(start)
    start, stop = start / rotation, stop / rotation
    found = logspace(numpy.log10(start), numpy.log10(stop), num, endpoint)
    found[:1] = start
    if endpoint and len(found) > 1:
        found[-1] = stop
    found = owning(registry[numpy.moveaxis](found * rotation, 0, axis))
    return found if dtype is None else found.astype(dtype, copy=False)

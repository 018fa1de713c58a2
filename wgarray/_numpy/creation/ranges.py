"""Geometric progressions."""

import math
import operator
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import (
    HostOnly,
    device_dtype,
    stream_among,
    stream_named,
    to_device,
)
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import HOST_SCALARS, implements, registry
from wgarray._core.node import IndexFacts
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, is_bool, is_integer
from wgarray._engine.stream import MAX_ELEMENTS, Stream
from wgarray._numpy.arguments.operands import beside
from wgarray._numpy.creation import from_data
from wgarray._primitives.elementwise import iota
from wgarray._primitives.scalar import table


@implements(numpy.logspace, creates=True)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    """`base` raised to `num` equally spaced powers from `start` to `stop`."""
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
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    """`num` numbers from `start` to `stop`, with a fixed ratio between neighbours."""
    ends = [beside(x, start, stop) for x in (start, stop)]
    if any(numpy.any(x == 0) for x in ends):
        raise ValueError("Geometric sequence cannot include zero")
    work = device_dtype(numpy.result_type(*ends, FLOAT64, device_dtype(dtype)))
    start, stop = (x.astype(work) if hasattr(x, "dtype") else work.type(x) for x in ends)
    # Turned so that it starts on the positive axis, the sequence needs no branch of the logarithm.
    turn = numpy.sign(start)
    start, stop = start / turn, stop / turn
    found = logspace(numpy.log10(start), numpy.log10(stop), num, endpoint)
    found[:1] = start
    if endpoint and num > 1:
        found[-1] = stop
    found = numpy.moveaxis(found * turn, 0, axis)
    return found if dtype is None else found.astype(dtype, copy=False)


def _number(x: Any) -> Any:
    """A bound of a range, on the host: the length depends on it."""
    if isinstance(x, Array | numpy.ndarray) and not x.ndim:
        x = numpy.asarray(x)[()]
    if not isinstance(x, int | float | numpy.integer | numpy.floating):
        raise HostOnly
    return x


def _counting(length: int, stream: Stream) -> Value:
    """The usual `arange`."""
    found = iota((length,), stream, INT64)
    found._storage.node.facts = IndexFacts(0, length - 1, True, True)
    return found


@implements(numpy.arange, creates=True)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """Numbers from a start up to a stop, which is left out, a fixed step apart."""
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
        return wrap(_counting(stop, stream_named(device)))
    start, stop, step = map(_number, (start, stop, 1 if step is None else step))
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


@implements(numpy.linspace, creates=True)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` numbers at equal distances from `start` to `stop`."""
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
        # If any step is zero, which may be by underflow, NumPy divides first in all of them.
        vanishes = (step == 0).any()  # type: ignore[union-attr]
        if isinstance(vanishes, Array) or vanishes:
            found = registry[numpy.where](vanishes, steps / intervals * distance, found)
    found = found + start
    if endpoint and num > 1:
        found = registry[numpy.where](wrap(table.equal(count, num - 1)), stop, found)
    found = registry[numpy.moveaxis](found, 0, axis) if axis else found
    if dtype is not None:
        found = (numpy.floor(found) if is_integer(dtype) else found).astype(dtype, copy=False)
    return (found, step) if retstep else found

"""Making arrays."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy

from wgarray import _view, tree
from wgarray._array import core
from wgarray._array.checks import raise_if_any
from wgarray._array.convert import (
    HOST_CLASSES,
    HostOnly,
    as_dtype,
    convert,
    device_dtype,
    from_host,
    holds_arrays,
    tape_among,
    tape_named,
    to_device,
)
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import HOST_SCALARS, implements, registry
from wgarray._array.indexing import fitted
from wgarray._dtypes import FLOAT16, FLOAT32, INT64, DType
from wgarray._engine.tape import MAX_ELEMENTS, Tape
from wgarray._graph import IndexFacts, Value
from wgarray._numpy.arguments import as_copy, as_shape, host_like, is_fortran
from wgarray._primitives import assign, elementwise, table, views
from wgarray._primitives.elementwise import fill, iota
from wgarray._view import Shape


def _reversed(x: Value) -> Value:
    return views.permute(x, range(x.ndim - 1, -1, -1))


def _copied(x: Value, order: Any) -> Value:
    return _reversed(elementwise.copy(_reversed(x))) if is_fortran(order) else elementwise.copy(x)


def _has_order(x: Value, order: Any) -> bool:
    if is_fortran(order):
        return _reversed(x)._layout.contiguous
    return order not in ("C", "c") or x._layout.contiguous


def _keep_class(a: Any, subok: bool = True) -> None:
    """Only NumPy can give back a masked array or a matrix."""
    if subok and isinstance(a, HOST_CLASSES):
        raise HostOnly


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
    _keep_class(object, subok)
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
        x = to_device(source, dtype, None if device is None else tape_named(device))
    if x is not source and core.is_scalar(x):  # it has moved
        x = wrap(x)
    if x is source and core.is_scalar(x):
        x = core.view(x, x)
    if not _has_order(x, order) or (copy and x is source):
        x = wrap(_copied(x, order))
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
    _keep_class(a)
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
    if x.dtype.kind in "fc":
        raise_if_any(~numpy.isfinite(x), ValueError, "array must not contain infs or NaNs")
    return x


@implements(numpy.require, creates=True)
def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Any:
    """The array with a dtype and with the flags asked for, copied only if need be."""
    _keep_class(a)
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
    _keep_class(a, subok)
    return _array(a, None, True, order, 0, None)


@implements(numpy.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    """The array's values in another dtype."""
    if not isinstance(x, Array | numpy.ndarray | numpy.generic):
        raise TypeError(f"astype needs an array or a scalar with a dtype, not {type(x).__name__}")
    found = from_host(x).astype(dtype, copy=copy)
    return found if device is None else found.to_device(device)


def _in_order(make: Callable[[Shape], Value], shape: Any, order: Any) -> Any:
    shape = as_shape(shape)
    return wrap(_reversed(make(shape[::-1])) if is_fortran(order) else make(shape))


def _like(a: Any, dtype: Any, subok: bool, shape: Any, device: Any) -> tuple[Any, DType, Tape]:
    _keep_class(a, subok)
    if not isinstance(a, Array):
        a = to_device(a) if isinstance(a, list | tuple) and holds_arrays(a) else numpy.asarray(a)
    dtype = device_dtype(a.dtype if dtype is None else dtype)
    tape = tape_among([a]) if device is None else tape_named(device)
    return a.shape if shape is None else shape, dtype, tape


def _empty(shape: Any, dtype: DType, tape: Tape, order: Any) -> Any:
    return _in_order(lambda shape: assign.empty(shape, dtype, tape), shape, order)


def _full(shape: Any, dtype: DType, tape: Tape, order: Any, value: Any) -> Any:
    if isinstance(value, HOST_SCALARS):
        number = numpy.full((), value, dtype)
        return _in_order(lambda shape: fill(shape, number, dtype, tape), shape, order)
    spread = fitted(convert(to_device(value, None, tape), dtype), as_shape(shape))
    return wrap(_copied(spread, order))


@implements(numpy.empty, creates=True)
def empty(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """An array of a shape and dtype, whose values are unspecified."""
    return _empty(shape, device_dtype(dtype), tape_named(device), order)


@implements(numpy.zeros, creates=True)
def zeros(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """An array that holds 0 throughout."""
    return _full(shape, device_dtype(dtype), tape_named(device), order, 0)


@implements(numpy.ones, creates=True)
def ones(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """An array that holds 1 throughout."""
    return _full(shape, device_dtype(dtype), tape_named(device), order, 1)


@implements(numpy.full, creates=True)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """An array that holds `fill_value` throughout."""
    return _full(*_like(fill_value, dtype, False, shape, device), order, fill_value)


@implements(numpy.empty_like, creates=True)
def empty_like(
    prototype: Any,
    /,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    """An array with another's shape and dtype, whose values are unspecified."""
    return _empty(*_like(prototype, dtype, subok, shape, device), order)


@implements(numpy.full_like, creates=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    """An array with another's shape and dtype that holds `fill_value` throughout."""
    return _full(*_like(a, dtype, subok, shape, device), order, fill_value)


@implements(numpy.zeros_like, creates=True)
def zeros_like(
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    """An array with another's shape and dtype that holds 0 throughout."""
    return _full(*_like(a, dtype, subok, shape, device), order, 0)


@implements(numpy.ones_like, creates=True)
def ones_like(
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    """An array with another's shape and dtype that holds 1 throughout."""
    return _full(*_like(a, dtype, subok, shape, device), order, 1)


def _number(x: Any) -> Any:
    """A bound of a range, on the host: the length depends on it."""
    if isinstance(x, Array | numpy.ndarray) and not x.ndim:
        x = numpy.asarray(x)[()]
    if not isinstance(x, int | float | numpy.integer | numpy.floating):
        raise HostOnly
    return x


def _counting(length: int, tape: Tape) -> Value:
    """The usual `arange`."""
    found = iota((length,), tape, INT64)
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
        return wrap(_counting(stop, tape_named(device)))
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
    tape = tape_named(device)
    if dtype.kind == "b" and length > 2:
        raise TypeError("a range of booleans can have at most two elements")
    if length < 2 or dtype.kind == "b":
        return to_device(numpy.array([start, start + step][:length], dtype), None, tape)
    tape.check_size(_view.dense((length,), dtype))
    # NumPy steps by the difference of the first two elements, as the dtype holds them.
    work = FLOAT32 if dtype == FLOAT16 else dtype
    ends = numpy.array([start, start + step], dtype).astype(work)
    found = iota((length,), tape, work)
    if (start, step) != (0, 1):
        found = found * (ends[1:] - ends[:1])[0] + ends[0]
    found = found.astype(dtype)
    if dtype.kind in "iu":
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
    tape = tape_among(ends) if device is None else tape_named(device)
    start, stop = (to_device(x, work) if isinstance(x, Array) else work.type(x) for x in ends)
    distance, intervals = stop - start, num - 1 if endpoint else num
    count = iota((num,) + (1,) * distance.ndim, tape)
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
        found = (numpy.floor(found) if dtype.kind in "iu" else found).astype(dtype, copy=False)
    return (found, step) if retstep else found


@implements(numpy.eye, creates=True)
def eye(
    N: Any,
    M: Any = None,
    k: int = 0,
    dtype: Any = float,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """A matrix of zeros with ones on diagonal `k`."""
    shape, dtype, tape = (
        as_shape((N, N if M is None else M)),
        device_dtype(dtype),
        tape_named(device),
    )
    found = _full(shape, dtype, tape, order, 0)
    if -shape[0] < operator.index(k) < shape[1]:
        assign.assign(found.diagonal(k), fill((), 1, dtype, tape))
    return found


@implements(numpy.identity, creates=True)
def identity(n: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """The identity matrix with `n` rows."""
    return eye(n, dtype=dtype)


@implements(numpy.meshgrid, creates=True)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    """For each of several vectors, its coordinate at every point of the grid that they span."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        asarray(x).reshape([-1 if axis == own else 1 for axis in range(len(xi))])
        for x, own in zip(xi, axes)
    ]
    if not sparse:
        grids = registry[numpy.broadcast_arrays](*grids)
    return tuple(x.copy() if copy else x for x in grids)

"""Making arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from wgarray._array.convert import (
    HOST_CLASSES,
    HostOnly,
    convert,
    device_dtype,
    holds_arrays,
    stream_among,
    stream_named,
    to_device,
)
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import HOST_SCALARS, implements
from wgarray._array.indexing import fitted
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._engine.stream import Stream
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape, is_fortran
from wgarray._primitives import assign, elementwise, views
from wgarray._primitives.elementwise import fill


def copy_in_order(x: Value, order: Any) -> Value:
    return (
        views.transpose(elementwise.copy(views.transpose(x)))
        if is_fortran(order)
        else elementwise.copy(x)
    )


def refuse_subclass(a: Any, subok: bool = True) -> None:
    """Only NumPy can give back a masked array or a matrix."""
    if subok and isinstance(a, HOST_CLASSES):
        raise HostOnly


def _in_order(make: Callable[[Shape], Value], shape: Any, order: Any) -> Any:
    shape = as_shape(shape)
    return wrap(views.transpose(make(shape[::-1])) if is_fortran(order) else make(shape))


def _like(a: Any, dtype: Any, subok: bool, shape: Any, device: Any) -> tuple[Any, DType, Stream]:
    refuse_subclass(a, subok)
    if not isinstance(a, Array):
        a = to_device(a) if isinstance(a, list | tuple) and holds_arrays(a) else numpy.asarray(a)
    dtype = device_dtype(a.dtype if dtype is None else dtype)
    stream = stream_among([a]) if device is None else stream_named(device)
    return a.shape if shape is None else shape, dtype, stream


def _empty(shape: Any, dtype: DType, stream: Stream, order: Any) -> Any:
    return _in_order(lambda shape: assign.empty(shape, dtype, stream), shape, order)


def _full(shape: Any, dtype: DType, stream: Stream, order: Any, value: Any) -> Any:
    if isinstance(value, HOST_SCALARS):
        number = numpy.full((), value, dtype)
        return _in_order(lambda shape: fill(shape, number, dtype, stream), shape, order)
    spread = fitted(convert(to_device(value, None, stream), dtype), as_shape(shape))
    return wrap(copy_in_order(spread, order))


@implements(numpy.empty, creates=True)
def empty(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """An array of a shape and dtype, whose values are unspecified."""
    return _empty(shape, device_dtype(dtype), stream_named(device), order)


@implements(numpy.zeros, creates=True)
def zeros(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """An array that holds 0 throughout."""
    return _full(shape, device_dtype(dtype), stream_named(device), order, 0)


@implements(numpy.ones, creates=True)
def ones(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """An array that holds 1 throughout."""
    return _full(shape, device_dtype(dtype), stream_named(device), order, 1)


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
    shape, dtype, stream = (
        as_shape((N, N if M is None else M)),
        device_dtype(dtype),
        stream_named(device),
    )
    found = _full(shape, dtype, stream, order, 0)
    if -shape[0] < operator.index(k) < shape[1]:
        assign.assign(found.diagonal(k), fill((), 1, dtype, stream))
    return found


@implements(numpy.identity, creates=True)
def identity(n: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """The identity matrix with `n` rows."""
    return eye(n, dtype=dtype)

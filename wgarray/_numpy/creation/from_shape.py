"""Making arrays from a shape or a value: `empty`, `zeros`, `ones`, `full`, `eye` and the like."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array.convert import (
    HOST_CLASSES,
    HostOnly,
    convert,
    device_dtype,
    holds_arrays,
    home_among,
    home_named,
    stream_named,
    to_device,
)
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import HOST_SCALARS, implements
from wgarray._array.hosted import as_parameter, is_newborn_size
from wgarray._array.indexing import fitted
from wgarray._array.ndarray import ndarray
from wgarray._core.home import Home
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._engine.open_devices import stream_of
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape, is_fortran
from wgarray._numpy.arguments.operands import to_array
from wgarray._placement.mirror import UNSPECIFIED, uniform_storage
from wgarray._primitives import assign, elementwise, views
from wgarray._primitives.elementwise import fill
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, DTypeLike, HostArray, Order, ShapeLike


def copy_in_order(x: Value, order: Order) -> Value:
    """Return a copy of `x` in Fortran order if `order` is "F", and otherwise in C order."""
    if is_fortran(order):
        return views.transpose(elementwise.copy(views.transpose(x)))
    return elementwise.copy(x)


def refuse_subclass(a: object, subok: bool = True) -> None:
    """With `subok`, raise HostOnly for a masked array or a matrix, which only NumPy can return."""
    if subok and isinstance(a, HOST_CLASSES):
        raise HostOnly


def _in_order(make: Callable[[Shape], Value], shape: ShapeLike, order: Order) -> ndarray:
    """Return an array of this shape and order, given a function that makes values in C order."""
    shape = as_shape(shape)
    return wrap(views.transpose(make(shape[::-1])) if is_fortran(order) else make(shape))


def _shape_dtype_home(
    a: ArrayLike,
    dtype: DTypeLike | None,
    subok: bool,
    shape: ShapeLike | None,
    device: DeviceLike | None,
) -> tuple[ShapeLike, DType, Home]:
    """Return the shape, dtype and home of an array like `a`, but for those that are given."""
    refuse_subclass(a, subok)
    if not isinstance(a, Array):
        a = to_array(a) if isinstance(a, list | tuple) and holds_arrays(a) else numpy.asarray(a)
    dtype = device_dtype(a.dtype if dtype is None else dtype)
    home = home_among([a]) if device is None else home_named(device)
    return a.shape if shape is None else shape, dtype, home


def _uniform(shape: Shape, dtype: DType, home: Home, number: HostArray) -> Value:
    """Return a value whose elements all equal a number, which may be `UNSPECIFIED`.

    Unless it is large, its first use decides on which side it is made.
    """
    layout = _layouts.dense(shape, dtype)
    if is_newborn_size(layout.nbytes):
        return Value(uniform_storage(home, layout, number), layout)
    stream = stream_of(home.device)
    if number is UNSPECIFIED:
        return assign.empty(shape, dtype, stream)
    return fill(shape, number, dtype, stream)


def _empty(shape: ShapeLike, dtype: DType, home: Home, order: Order) -> ndarray:
    return _in_order(lambda shape: _uniform(shape, dtype, home, UNSPECIFIED), shape, order)


def _full(shape: ShapeLike, dtype: DType, home: Home, order: Order, value: ArrayLike) -> ndarray:
    if isinstance(value, Array) and numpy.can_cast(value.dtype, dtype, "same_kind"):
        value = as_parameter(value)
    if isinstance(value, HOST_SCALARS):
        number = numpy.full((), value, dtype)
        return _in_order(lambda shape: _uniform(shape, dtype, home, number), shape, order)
    spread = fitted(convert(to_device(value, None, stream_of(home.device)), dtype), as_shape(shape))
    return wrap(copy_in_order(spread, order))


@implements(numpy.empty, creates=True)
def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike | None = None,
    like: object = None,
) -> ndarray:
    """Return a new array whose values are unspecified.

    `device` is a `Device`, its index, or part of its name. `like` does not change the type of the
    result.
    """
    return _empty(shape, device_dtype(dtype), home_named(device), order)


@implements(numpy.zeros, creates=True)
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike | None = None,
    like: object = None,
) -> ndarray:
    """Return a new array of zeros.

    `device` is a `Device`, its index, or part of its name. `like` does not change the type of the
    result.
    """
    return _full(shape, device_dtype(dtype), home_named(device), order, 0)


@implements(numpy.ones, creates=True)
def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike | None = None,
    like: object = None,
) -> ndarray:
    """Return a new array of ones.

    `device` is a `Device`, its index, or part of its name. `like` does not change the type of the
    result.
    """
    return _full(shape, device_dtype(dtype), home_named(device), order, 1)


@implements(numpy.full, creates=True)
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike | None = None,
    like: object = None,
) -> ndarray:
    """Return a new array that holds `fill_value` throughout.

    `device` is a `Device`, its index, or part of its name. `like` does not change the type of the
    result.
    """
    return _full(*_shape_dtype_home(fill_value, dtype, False, shape, device), order, fill_value)


@implements(numpy.empty_like, creates=True)
def empty_like(
    prototype: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> ndarray:
    """Return a new array with the shape and dtype of `prototype`, whose values are unspecified.

    The result is in C order unless `order` is "F", since "K" and "A" do not keep the order of the
    input. `device` is a `Device`, its index, or part of its name. By default it is that of the
    input.
    """
    return _empty(*_shape_dtype_home(prototype, dtype, subok, shape, device), order)


@implements(numpy.full_like, creates=True)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> ndarray:
    """Return a new array with the shape and dtype of `a` that holds `fill_value` throughout.

    The result is in C order unless `order` is "F", since "K" and "A" do not keep the order of the
    input. `device` is a `Device`, its index, or part of its name. By default it is that of the
    input.
    """
    return _full(*_shape_dtype_home(a, dtype, subok, shape, device), order, fill_value)


@implements(numpy.zeros_like, creates=True)
def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> ndarray:
    """Return a new array of zeros with the shape and dtype of `a`.

    The result is in C order unless `order` is "F", since "K" and "A" do not keep the order of the
    input. `device` is a `Device`, its index, or part of its name. By default it is that of the
    input.
    """
    return _full(*_shape_dtype_home(a, dtype, subok, shape, device), order, 0)


@implements(numpy.ones_like, creates=True)
def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> ndarray:
    """Return a new array of ones with the shape and dtype of `a`.

    The result is in C order unless `order` is "F", since "K" and "A" do not keep the order of the
    input. `device` is a `Device`, its index, or part of its name. By default it is that of the
    input.
    """
    return _full(*_shape_dtype_home(a, dtype, subok, shape, device), order, 1)


@implements(numpy.eye, creates=True)
def eye(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = float,
    order: Order = "C",
    *,
    device: DeviceLike | None = None,
    like: object = None,
) -> ndarray:
    """Return an `N` by `M` matrix with ones on diagonal `k` and zeros elsewhere.

    `device` is a `Device`, its index, or part of its name. `like` does not change the type of the
    result.
    """
    shape = as_shape((N, N if M is None else M))
    dtype, stream = device_dtype(dtype), stream_named(device)
    found = _full(shape, dtype, stream.home, order, 0)
    if -shape[0] < operator.index(k) < shape[1]:
        assign.assign(found.diagonal(k), fill((), 1, dtype, stream))
    return found


@implements(numpy.identity, creates=True)
def identity(n: SupportsIndex, dtype: DTypeLike | None = None, *, like: object = None) -> ndarray:
    """Return the identity matrix with `n` rows.

    `like` does not change the type of the result.
    """
    return eye(n, dtype=dtype)

"""Making arrays from a shape or a value: `empty`, `zeros`, `ones`, `full`, `eye` and the like."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple, SupportsIndex

import numpy

from wgarray import _layouts, _orders
from wgarray._array.convert import (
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
from wgarray._dtypes import BOOL, DType
from wgarray._engine.open_devices import stream_of
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape, is_fortran
from wgarray._numpy.arguments.operands import to_array
from wgarray._orders import AxisOrder
from wgarray._placement.mirror import UNSPECIFIED, uniform_storage
from wgarray._primitives import assign, views
from wgarray._primitives.elementwise import fill
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, DTypeLike, HostArray, Order, ShapeLike


def _in_order(make: Callable[[Shape], Value], shape: Shape, axes: AxisOrder) -> ndarray:
    """Return an array of this shape and order, given a function that makes values in C order."""
    arranged = shape if axes is None else tuple(shape[axis] for axis in axes)
    return wrap(views.restore(make(arranged), axes))


class _Blank(NamedTuple):
    """All that describes a new array, apart from its values."""

    shape: Shape
    axes: AxisOrder
    dtype: DType
    home: Home


def _new(
    shape: ShapeLike, dtype: DTypeLike | None, order: Order, device: DeviceLike | None
) -> _Blank:
    """Describe the array that the arguments of `empty` ask for."""
    dtype, home, shape = device_dtype(dtype), home_named(device), as_shape(shape)
    if not is_fortran(order) and order not in ("C", "c", None):
        raise ValueError("only 'C' or 'F' order is permitted")
    return _Blank(shape, _orders.fortran(shape) if is_fortran(order) else None, dtype, home)


def _like(
    a: ArrayLike,
    dtype: DTypeLike | None,
    order: Order,
    shape: ShapeLike | None,
    device: DeviceLike | None,
) -> _Blank:
    """Describe an array like `a`, but for what is given."""
    if not isinstance(a, Array):
        a = to_array(a) if isinstance(a, list | tuple) and holds_arrays(a) else numpy.asarray(a)
    dtype = device_dtype(a.dtype if dtype is None else dtype)
    home = home_among([a]) if device is None else home_named(device)
    shape = a.shape if shape is None else as_shape(shape)
    return _Blank(shape, order_like(a, order, shape), dtype, home)


def order_like(a: Array | HostArray, order: Order, shape: Shape) -> AxisOrder:
    """Return the order in memory that an `order` argument asks for, in a new array like `a`."""
    if is_fortran(order):
        return _orders.fortran(shape)
    if isinstance(a, Array):
        return _orders.like(a._layout, order, shape)
    strides = tuple(stride // max(1, a.itemsize) for stride in a.strides)
    return _orders.like(_layouts.strided(a.shape, strides, BOOL), order, shape)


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


def _filled(blank: _Blank, number: HostArray) -> ndarray:
    shape, axes, dtype, home = blank
    return _in_order(lambda shape: _uniform(shape, dtype, home, number), shape, axes)


def _full(blank: _Blank, value: ArrayLike) -> ndarray:
    shape, axes, dtype, home = blank
    if isinstance(value, Array) and numpy.can_cast(value.dtype, dtype, "same_kind"):
        value = as_parameter(value)
    if isinstance(value, HOST_SCALARS):
        return _filled(blank, numpy.full((), value, dtype))
    spread = fitted(convert(to_device(value, None, stream_of(home.device)), dtype), shape)
    return wrap(views.copy_in_order(spread, axes))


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
    return _filled(_new(shape, dtype, order, device), UNSPECIFIED)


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
    return _full(_new(shape, dtype, order, device), 0)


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
    return _full(_new(shape, dtype, order, device), 1)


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
    model = _like(fill_value, dtype, "C", (), device)
    blank = _new(shape, model.dtype, order, device)
    return _full(blank._replace(home=model.home), fill_value)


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

    `device` is a `Device`, its index, or part of its name. By default it is that of the input.
    """
    return _filled(_like(prototype, dtype, order, shape, device), UNSPECIFIED)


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

    `device` is a `Device`, its index, or part of its name. By default it is that of the input.
    """
    return _full(_like(a, dtype, order, shape, device), fill_value)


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

    `device` is a `Device`, its index, or part of its name. By default it is that of the input.
    """
    return _full(_like(a, dtype, order, shape, device), 0)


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

    `device` is a `Device`, its index, or part of its name. By default it is that of the input.
    """
    return _full(_like(a, dtype, order, shape, device), 1)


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
    found = _full(_new(shape, dtype, order, device), 0)
    if -shape[0] < operator.index(k) < shape[1]:
        assign.assign(found.diagonal(k), fill((), 1, dtype, stream))
    return found


@implements(numpy.identity, creates=True)
def identity(n: SupportsIndex, dtype: DTypeLike | None = None, *, like: object = None) -> ndarray:
    """Return the identity matrix with `n` rows.

    `like` does not change the type of the result.
    """
    return eye(n, dtype=dtype)

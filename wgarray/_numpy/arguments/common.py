"""Checks of the arguments that many functions share."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wgarray._array import core
from wgarray._array.convert import HostOnly, convert
from wgarray._array.core import Array, require_writeable
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._layouts import Shape
from wgarray._primitives.assign import assign

NOT_GIVEN: Any = numpy._NoValue


def host_like(a: Any) -> Any:
    """A host array of the same shape and dtype, made without reading the device."""
    if isinstance(a, Array):
        return numpy.broadcast_to(numpy.zeros((), a.dtype), a.shape)
    if isinstance(a, list | tuple):
        return numpy.asarray(
            [host_like(x) if isinstance(x, Array | list | tuple) else x for x in a]
        )
    return numpy.asarray(a)


def as_integer(n: Any) -> int:
    """Not a bool, which is most often an option in the wrong place, as in `a.argmax(True)`."""
    if isinstance(n, bool):
        raise TypeError("an integer is required")
    return operator.index(n)


def as_integers(shape: Any) -> Shape:
    """An integer or a sequence of them."""
    if type(shape) is int:
        return (shape,)
    if type(shape) is tuple and {*map(type, shape)} == {int} and len(shape) <= core.MAX_DIMENSIONS:
        return shape
    if isinstance(shape, Array):
        shape = numpy.asarray(shape)
    if isinstance(shape, int | dict | set) or not numpy.iterable(shape):
        shape = (shape,)
    if len(shape) > core.MAX_DIMENSIONS:
        raise core.too_many_axes(len(shape))
    return tuple(map(as_integer, shape))


def as_shape(shape: Any) -> Shape:
    sizes = as_integers(shape)
    if sizes and min(sizes) < 0:
        raise ValueError("negative dimensions are not allowed")
    return sizes


def as_axis(axis: Any, ndim: int) -> int:
    return normalize_axis_index(_within_c_int(as_integer(axis)), ndim)


def _within_c_int(n: int) -> int:
    if 1 << 31 <= abs(n) < 1 << 63:
        raise ValueError("integer won't fit into a C int")
    return n


def as_axes(axis: Any, ndim: int) -> Shape:
    """Sorted axes; None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    axes = tuple(map(as_integer, axis if isinstance(axis, tuple) else (axis,)))
    if not ndim and axes in ((0,), (-1,)) and not isinstance(axis, tuple):
        return ()
    return tuple(sorted(normalize_axis_tuple([*map(_within_c_int, axes)], ndim)))


def as_copy(copy: Any) -> bool | None:
    """A `copy` argument: always, never, or None for only if need be."""
    if isinstance(copy, str):
        raise ValueError("strings are not allowed for 'copy' keyword. Use True/False/None instead.")
    return None if copy is None or copy is numpy._CopyMode.IF_NEEDED else bool(copy)


def is_fortran(order: Any) -> bool:
    """Whether an `order` asks for Fortran's. Results never inherit it."""
    if order is not None and not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if order is not None and order.upper() not in tuple("CFAK"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order in ("F", "f")


def require_cast(source: DType, dtype: DType, casting: Any) -> None:
    if not numpy.can_cast(source, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {dtype!r} according to the rule {casting!r}"
        )


def device_output(out: Any) -> Array | None:
    """An `out` argument. Call this first: a host array sends the whole call to NumPy."""
    if isinstance(out, tuple) and len(out) == 1 and out[0] is not None:
        (out,) = out
    if out is not None and not isinstance(out, Array):
        raise HostOnly
    return out


def deliver(value: Value, out: Array | None) -> Any:
    """Return a new value as an array or a scalar, or write it to `out`."""
    if out is None:
        return core.result(value)
    require_writeable(out, "output array")
    if out.shape != value.shape:
        raise ValueError(f"the output has shape {out.shape}, but the result has {value.shape}")
    assign(out, convert(value, out.dtype))
    return out

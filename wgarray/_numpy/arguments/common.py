"""The arguments that many functions share: shapes, axes, `copy`, `order`, `casting` and `out`."""

import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy
from numpy.lib import array_utils

from wgarray._array import core
from wgarray._array.convert import HostOnly, convert
from wgarray._array.core import Array, require_writeable
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._interop.numpy import COPY_IF_NEEDED, NO_VALUE
from wgarray._layouts import Shape
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._primitives.assign import assign
from wgarray._types import Axes, Casting, HostArray, ShapeLike

# NumPy's default for an argument that is left out. It is `Any` so that it suits every parameter.
NOT_GIVEN: Any = NO_VALUE

# NumPy's stubs say that these take only `int`, but they take NumPy's and the device's integers too.
normalize_axis_index: Callable[..., int] = array_utils.normalize_axis_index
normalize_axis_tuple: Callable[..., Shape] = array_utils.normalize_axis_tuple


def host_like(a: object) -> HostArray:
    """Return a host array with the shape and dtype of `a`, without reading the device.

    Zeros stand in for the values of device arrays. NumPy can be called on the result to work out a
    shape or to raise its own errors.
    """
    if isinstance(a, Array):
        return numpy.broadcast_to(numpy.zeros((), a.dtype), a.shape)
    if isinstance(a, list | tuple):
        return numpy.asarray(
            [host_like(x) if isinstance(x, Array | list | tuple) else x for x in a]
        )
    return numpy.asarray(a)


def as_integer(n: SupportsIndex) -> int:
    """Return `n` as an int.

    A bool raises TypeError, since it is most often an option in the wrong place, as in
    `a.argmax(True)`.
    """
    if isinstance(n, bool):
        raise TypeError("an integer is required")
    return operator.index(n)


def as_integers(shape: ShapeLike) -> Shape:
    """Return an integer, or a sequence of them, as a tuple of ints. A device array is read."""
    if type(shape) is int:
        return (shape,)
    given: Any = shape
    if type(given) is tuple and {*map(type, given)} == {int} and len(given) <= core.MAX_DIMENSIONS:
        return given
    if isinstance(given, Array):
        given = numpy.asarray(given)
    if isinstance(given, int | dict | set) or not numpy.iterable(given):
        given = (given,)
    if len(given) > core.MAX_DIMENSIONS:
        raise core.too_many_axes(len(given))
    return tuple(map(as_integer, given))


def as_shape(shape: ShapeLike) -> Shape:
    """Return a `shape` argument as a tuple of ints, and raise ValueError if one is negative."""
    sizes = as_integers(shape)
    if sizes and min(sizes) < 0:
        raise ValueError("negative dimensions are not allowed")
    return sizes


def as_matrix_shape(rows: SupportsIndex, columns: SupportsIndex | None) -> Shape:
    """Return the shape of a matrix, which is square by default. A negative side counts as 0."""
    sides = (rows, rows if columns is None else columns)
    return as_shape([max(operator.index(side), 0) for side in sides])


def as_axis(axis: SupportsIndex, ndim: int) -> int:
    """Return one axis of an array with `ndim` axes, counted from the front."""
    return normalize_axis_index(_within_c_int(as_integer(axis)), ndim)


def _within_c_int(n: int) -> int:
    """Return `n`, or raise the ValueError that NumPy gives for an axis too large for a C int."""
    if 1 << 31 <= abs(n) < 1 << 63:
        raise ValueError("integer won't fit into a C int")
    return n


def as_axes(axis: Axes, ndim: int) -> Shape:
    """Return an `axis` argument as sorted axes, counted from the front. None means all of them.

    As in NumPy's reductions, an array with no axes accepts a lone 0 or -1.
    """
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    given: tuple[Any, ...] = axis if isinstance(axis, tuple) else (axis,)
    axes = tuple(map(as_integer, given))
    if not ndim and axes in ((0,), (-1,)) and not isinstance(axis, tuple):
        return ()
    return tuple(sorted(normalize_axis_tuple([*map(_within_c_int, axes)], ndim)))


def as_copy(copy: object) -> bool | None:
    """Return a `copy` argument as True (always), False (never) or None (only if need be)."""
    if isinstance(copy, str):
        raise ValueError("strings are not allowed for 'copy' keyword. Use True/False/None instead.")
    return None if copy is None or copy is COPY_IF_NEEDED else bool(copy)


def is_fortran(order: object) -> bool:
    """Check an `order` argument, and return whether it is "F"."""
    if order is not None and not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if order is not None and order.upper() not in tuple("CFAK"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order in ("F", "f")


def require_cast(source: DType, dtype: DType, casting: Casting) -> None:
    """Raise TypeError unless the rule `casting` allows a cast from `source` to `dtype`."""
    if not numpy.can_cast(source, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {source!r} to {dtype!r} according to the rule {casting!r}"
        )


def device_output(out: AnyArray | tuple[AnyArray] | None) -> ndarray | None:
    """Return an `out` argument as a device array, or None if there is none.

    Anything else raises HostOnly, which sends the whole call to NumPy, so call this first.
    """
    if isinstance(out, tuple) and len(out) == 1 and out[0] is not None:
        (out,) = out
    if out is not None and not isinstance(out, Array):
        raise HostOnly
    return out


def deliver(value: Value, out: Array | None) -> ndarray:
    """Return a new value as an array or a scalar, or write it to `out` and return that."""
    if out is None:
        return core.result(value)
    require_writeable(out, "output array")
    if out.shape != value.shape:
        raise ValueError(f"the output has shape {out.shape}, but the result has {value.shape}")
    assign(out, convert(value, out.dtype))
    return out  # type: ignore[return-value]  # an `Array` that can be written is an `ndarray`

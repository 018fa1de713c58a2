"""Asking for an array's shape, and changing its shape or the order and the number of its axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import SupportsIndex, overload

import numpy

from wgarray import _layouts, _orders
from wgarray._array import core
from wgarray._array.core import Array, view
from wgarray._array.dispatch import implements
from wgarray._array.hosted import is_on_host
from wgarray._array.ndarray import ndarray
from wgarray._core.links import apparent_layout, links
from wgarray._core.policy import policy
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._numpy.arguments.common import (
    as_axes,
    as_axis,
    as_copy,
    as_integers,
    as_shape,
    host_like,
    is_fortran,
    normalize_axis_index,
    normalize_axis_tuple,
)
from wgarray._numpy.arguments.operands import to_array
from wgarray._primitives import elementwise, views
from wgarray._types import ArrayLike, Axes, Order, ShapeLike


@implements(numpy.shape)
def shape(a: object) -> Shape:
    """Return the length of each axis."""
    return a.shape if isinstance(a, Array) else host_like(a).shape


@implements(numpy.ndim)
def ndim(a: object) -> int:
    """Return the number of axes."""
    return len(shape(a))


@implements(numpy.size)
def size(a: object, axis: Axes = None) -> int:
    """Return the number of elements, in all or along some axes."""
    return numpy.size(host_like(a), axis)  # type: ignore[arg-type]  # it takes any integers


@lru_cache(CACHE_SIZE)
def _inferred_shape(sizes: Shape, total: int) -> Shape:
    """Return `sizes` as a shape of `total` elements, with any negative length worked out."""
    unknown = [axis for axis, size in enumerate(sizes) if size < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = math.prod(size for size in sizes if size >= 0)
    wanted = tuple(size if size >= 0 else total // max(known, 1) for size in sizes)
    if math.prod(wanted) != total or (unknown and not known):
        raise ValueError(
            f"cannot reshape array of size {total} into shape {_layouts.format_shape(sizes)}"
        )
    return wanted


@implements(numpy.reshape, creates=True)
def reshape(
    a: ArrayLike, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None
) -> ndarray:
    """Return the same elements in another shape, as a view if the strides allow or else a copy."""
    a = to_array(a)
    wanted = _inferred_shape(as_integers(shape), a._layout.size)
    if type(order) is str and order == "C" and copy is None:
        return _reshaped(a, wanted)
    fortran, copy = is_fortran(order), as_copy(copy)
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    if fortran or (order in ("A", "a") and _orders.is_only_fortran(apparent_layout(a))):
        found = reshape(transpose(a), wanted[::-1], copy=copy)
        return found.T if found.base is not None else core.wrap(views.transpose(found))
    if copy is False and _layouts.reshape(apparent_layout(a), wanted) is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return _reshaped(a, wanted, bool(copy))


def _reshaped(a: ndarray, shape: Shape, copy: bool = False) -> ndarray:
    """Return a view in another shape, or a copy if one is asked for or needed."""
    if links and not copy:
        copy = _layouts.reshape(apparent_layout(a), shape) is None
    is_small = is_on_host(a) and a.size <= policy.limit
    if is_small and (copy or _layouts.reshape(a._layout, shape) is None):
        return core.wrap(views.reshape(a.copy(), shape))
    return view(a, views.reshape(elementwise.copy(a) if copy else a, shape))


@implements(numpy.ravel, creates=True)
def ravel(a: ArrayLike, order: Order = "C") -> ndarray:
    """Return the elements as one contiguous vector, which is a view if they already form one."""
    a, fortran = to_array(a), is_fortran(order)
    if order in ("K", "k"):
        steps = _layouts.moving_strides(a._layout)  # an axis that does not move keeps its place
        moving = iter(sorted((i for i in range(a.ndim) if steps[i]), key=lambda i: -abs(steps[i])))
        a = transpose(a, [next(moving) if step else i for i, step in enumerate(steps)])
    elif fortran or (order in ("A", "a") and _orders.is_only_fortran(apparent_layout(a))):
        a = transpose(a)
    return reshape(a, a.size, copy=None if apparent_layout(a).contiguous else True)


def _permuted(a: ndarray, axes: Sequence[int]) -> ndarray:
    """Return a view with these axes of `a`, in this order. A scalar is returned as it is."""
    return a if core.is_scalar(a) else view(a, views.permute(a, axes))


@implements(numpy.transpose)
def transpose(a: ArrayLike, axes: Axes = None) -> ndarray:
    """Return a view with the axes in another order, by default reversed."""
    a = to_array(a)
    if axes is None:
        return _permuted(a, range(a.ndim - 1, -1, -1))
    axes = as_integers(axes)
    if len(axes) != a.ndim:
        raise ValueError("axes don't match array")
    return _permuted(a, normalize_axis_tuple(axes, a.ndim))


@implements(numpy.matrix_transpose, numpy.linalg.matrix_transpose)
def matrix_transpose(x: ArrayLike, /) -> ndarray:
    """Return a view with the last two axes exchanged."""
    x = to_array(x)
    if x.ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return view(x, views.swap_last(x))


@implements(numpy.swapaxes)
def swapaxes(a: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex) -> ndarray:
    """Return a view with two axes exchanged."""
    a = to_array(a)
    axes = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return _permuted(a, axes)


@implements(numpy.moveaxis)
def moveaxis(a: ArrayLike, source: ShapeLike, destination: ShapeLike) -> ndarray:
    """Return a view with some axes moved to new places, and the rest in their old order."""
    a = to_array(a)
    source = normalize_axis_tuple(source, a.ndim, "source")
    destination = normalize_axis_tuple(destination, a.ndim, "destination")
    if len(source) != len(destination):
        raise ValueError("`source` and `destination` must have the same number of elements")
    axes = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source)):
        axes.insert(place, axis)
    return _permuted(a, axes)


@implements(numpy.rollaxis)
def rollaxis(a: ArrayLike, axis: SupportsIndex, start: int = 0) -> ndarray:
    """Return a view with one axis moved to just before position `start`."""
    a = to_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


@implements(numpy.expand_dims, creates=True)
def expand_dims(a: ArrayLike, axis: ShapeLike = 0) -> ndarray:
    """Return a view with new axes of length 1.

    `axis` defaults to 0, where NumPy requires it.
    """
    a, axes = to_array(a), as_integers(axis)
    return view(a, views.unsqueeze(a, normalize_axis_tuple(axes, a.ndim + len(axes))))


@implements(numpy.squeeze)
def squeeze(a: ArrayLike, axis: Axes = None) -> ndarray:
    """Return a view without some axes of length 1, by default all of them."""
    a = to_array(a)
    if axis is None or (not a.ndim and axis in (0, -1)):
        axis = tuple(place for place, size in enumerate(a.shape) if size == 1)
    axes = as_axes(axis, a.ndim)
    if any(a.shape[place] != 1 for place in axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _permuted(a, [place for place in range(a.ndim) if place not in axes]) if axes else a


def _at_least(
    arrays: Sequence[ArrayLike], new_axes: Sequence[Sequence[int]]
) -> ndarray | tuple[ndarray, ...]:
    """Return views with more axes. An array with `n` axes gains those in `new_axes[n]`, if any."""
    found = []
    for given in arrays:
        a = to_array(given)
        if a.ndim < len(new_axes):
            padded = views.unsqueeze(a, new_axes[a.ndim])
            a = view(a, padded) if a is given else core.wrap(padded)
        found.append(a)
    return found[0] if len(found) == 1 else tuple(found)


@overload
def atleast_1d(a: ArrayLike, /) -> ndarray: ...
@overload
def atleast_1d(a: ArrayLike, b: ArrayLike, /, *arys: ArrayLike) -> tuple[ndarray, ...]: ...
@implements(numpy.atleast_1d, creates=True)
def atleast_1d(*arys: ArrayLike) -> ndarray | tuple[ndarray, ...]:
    """Return each argument as an array with one axis or more.

    Several arguments give a tuple.
    """
    return _at_least(arys, [[0]])


@overload
def atleast_2d(a: ArrayLike, /) -> ndarray: ...
@overload
def atleast_2d(a: ArrayLike, b: ArrayLike, /, *arys: ArrayLike) -> tuple[ndarray, ...]: ...
@implements(numpy.atleast_2d, creates=True)
def atleast_2d(*arys: ArrayLike) -> ndarray | tuple[ndarray, ...]:
    """Return each argument as an array with two axes or more. A vector becomes a row.

    Several arguments give a tuple.
    """
    return _at_least(arys, [[0, 1], [0]])


@overload
def atleast_3d(a: ArrayLike, /) -> ndarray: ...
@overload
def atleast_3d(a: ArrayLike, b: ArrayLike, /, *arys: ArrayLike) -> tuple[ndarray, ...]: ...
@implements(numpy.atleast_3d, creates=True)
def atleast_3d(*arys: ArrayLike) -> ndarray | tuple[ndarray, ...]:
    """Return each argument as an array with three axes or more. A matrix gains a last axis.

    Several arguments give a tuple.
    """
    return _at_least(arys, [[0, 1, 2], [0, 2], [2]])


@implements(numpy.broadcast_to, creates=True)
def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> ndarray:
    """Return a read-only view of an array, broadcast to a shape."""
    array = to_array(array)
    return view(array, views.broadcast(array, as_shape(shape)), writeable=False)


@implements(numpy.broadcast_arrays, creates=True)
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[ndarray, ...]:
    """Return views of several arrays, all broadcast to their common shape.

    A view whose shape differs from its array's is read-only, where NumPy lets it be written.
    """
    arrays = list(map(to_array, args))
    joint = _layouts.broadcast_shapes([x.shape for x in arrays])
    return tuple(view(x, x) if x.shape == joint else broadcast_to(x, joint) for x in arrays)


def axis_or_flattened(x: ndarray, axis: SupportsIndex | None) -> tuple[ndarray, int]:
    """Return the array that a function such as `take` works on, and its axis.

    The array is flattened if `axis` is None or if it has no axes.
    """
    if axis is None or not x.ndim:
        x, axis = reshape(x, -1), 0 if axis is None else axis
    return x, as_axis(axis, x.ndim)

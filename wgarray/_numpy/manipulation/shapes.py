"""Functions that give views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array, view
from wgarray._array.dispatch import implements
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._numpy.arguments.common import (
    as_axes,
    as_axis,
    as_copy,
    as_integers,
    as_shape,
    host_like,
    is_fortran,
)
from wgarray._primitives import elementwise, views


@implements(numpy.shape)
def shape(a: Any) -> Any:
    """The length of each axis."""
    return a.shape if isinstance(a, Array) else host_like(a).shape


@implements(numpy.ndim)
def ndim(a: Any) -> Any:
    """The number of axes."""
    return len(shape(a))


@implements(numpy.size)
def size(a: Any, axis: Any = None) -> Any:
    """The number of elements, in all or along axes."""
    return numpy.size(host_like(a), axis)


@lru_cache(CACHE_SIZE)
def _completed(sizes: Shape, total: int) -> Shape:
    """A shape of `total` elements, with any negative length worked out."""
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
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    """The same elements under another shape: a view where strides allow, or else a copy."""
    a = to_device(a)
    wanted = _completed(as_integers(shape), a._layout.size)
    if type(order) is str and order == "C" and copy is None:
        return view(a, views.reshape(a, wanted))
    fortran, copy = is_fortran(order), as_copy(copy)
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    if fortran or (order in ("A", "a") and is_only_fortran(a)):
        return reshape(transpose(a), wanted[::-1], copy=copy).T
    if copy is False and _layouts.reshape(a._layout, wanted) is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return view(a, views.reshape(elementwise.copy(a) if copy else a, wanted))


def is_only_fortran(a: Array) -> bool:
    strides = a._layout.strides
    return not a._layout.contiguous and _layouts.is_contiguous(a.shape[::-1], strides[::-1])


@implements(numpy.ravel, creates=True)
def ravel(a: Any, order: Any = "C") -> Any:
    """The elements as one contiguous vector: a view if they already are one."""
    a, fortran = to_device(a), is_fortran(order)
    if order in ("K", "k"):
        steps = _layouts.moving_strides(a._layout)  # an axis that does not move keeps its place
        moving = iter(sorted((i for i in range(a.ndim) if steps[i]), key=lambda i: -abs(steps[i])))
        a = transpose(a, [next(moving) if step else i for i, step in enumerate(steps)])
    elif fortran or (order in ("A", "a") and is_only_fortran(a)):
        a = transpose(a)
    return reshape(a, a.size, copy=None if a._layout.contiguous else True)


def _permuted(a: Array, axes: Sequence[int]) -> Any:
    return a if core.is_scalar(a) else view(a, views.permute(a, axes))


@implements(numpy.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    """A view with the axes in another order, by default reversed."""
    a = to_device(a)
    if axes is None:
        return _permuted(a, range(a.ndim - 1, -1, -1))
    axes = as_integers(axes)
    if len(axes) != a.ndim:
        raise ValueError("axes don't match array")
    return _permuted(a, normalize_axis_tuple(axes, a.ndim))


@implements(numpy.matrix_transpose, numpy.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    """A view with the last two axes exchanged."""
    x = to_device(x)
    if x.ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return view(x, views.swap_last(x))


@implements(numpy.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    """A view with two axes exchanged."""
    a = to_device(a)
    axes = list(range(a.ndim))
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return _permuted(a, axes)


@implements(numpy.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    """A view with some axes moved to new places, and the rest in their old order."""
    a = to_device(a)
    source = normalize_axis_tuple(source, a.ndim, "source")
    destination = normalize_axis_tuple(destination, a.ndim, "destination")
    if len(source) != len(destination):
        raise ValueError("`source` and `destination` must have the same number of elements")
    axes = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source)):
        axes.insert(place, axis)
    return _permuted(a, axes)


@implements(numpy.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    """A view with one axis moved to just before position `start`."""
    a = to_device(a)
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


@implements(numpy.expand_dims, creates=True)
def expand_dims(a: Any, axis: Any = 0) -> Any:
    """A view with new axes of length 1."""
    a, axes = to_device(a), as_integers(axis)
    return view(a, views.unsqueeze(a, normalize_axis_tuple(axes, a.ndim + len(axes))))


@implements(numpy.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    """A view without axes of length 1."""
    a = to_device(a)
    if axis is None or (not a.ndim and axis in (0, -1)):
        axis = tuple(place for place, size in enumerate(a.shape) if size == 1)
    axes = as_axes(axis, a.ndim)
    if any(a.shape[place] != 1 for place in axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _permuted(a, [place for place in range(a.ndim) if place not in axes])


def _at_least(arrays: Sequence[Any], new_axes: Sequence[Sequence[int]]) -> Any:
    """`new_axes[n]` are the axes to give an array of n dimensions."""
    found = [
        view(a, views.unsqueeze(a, new_axes[a.ndim])) if a.ndim < len(new_axes) else a
        for a in map(to_device, arrays)
    ]
    return found[0] if len(found) == 1 else tuple(found)


@implements(numpy.atleast_1d, creates=True)
def atleast_1d(*arys: Any) -> Any:
    """Each argument as an array with one axis or more."""
    return _at_least(arys, [[0]])


@implements(numpy.atleast_2d, creates=True)
def atleast_2d(*arys: Any) -> Any:
    """Each argument as an array with two axes or more. A vector becomes a row."""
    return _at_least(arys, [[0, 1], [0]])


@implements(numpy.atleast_3d, creates=True)
def atleast_3d(*arys: Any) -> Any:
    """Each argument as an array with three axes or more. A matrix gains a last axis."""
    return _at_least(arys, [[0, 1, 2], [0, 2], [2]])


@implements(numpy.broadcast_to, creates=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    """A read-only view of an array, stretched to a shape."""
    array = to_device(array)
    return view(array, views.broadcast(array, as_shape(shape)), writeable=False)


@implements(numpy.broadcast_arrays, creates=True)
def broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    """Views of several arrays, all stretched to their common shape."""
    arrays = all_to_device(args)
    joint = _layouts.broadcast_shapes([x.shape for x in arrays])
    return tuple(view(x, x) if x.shape == joint else broadcast_to(x, joint) for x in arrays)


def axis_or_flattened(x: Array, axis: Any) -> tuple[Any, int]:
    """The array to work on and its axis. No axis, or no dimension, means a flat vector."""
    if axis is None or not x.ndim:
        x, axis = reshape(x, -1), 0 if axis is None else axis
    return x, as_axis(axis, x.ndim)

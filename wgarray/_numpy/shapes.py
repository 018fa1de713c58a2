"""Functions that give views."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wgarray import _view
from wgarray._array import core
from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array, view, wrap
from wgarray._array.dispatch import implements
from wgarray._engine.apply import tape_for
from wgarray._numpy.arguments import as_axes, as_copy, as_integers, as_shape, host_like, is_fortran
from wgarray._primitives import elementwise, views
from wgarray._view import CACHE_SIZE, Layout, Shape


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
            f"cannot reshape array of size {total} into shape {_view.format_shape(sizes)}"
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
    if copy is False and _view.reshape(a._layout, wanted) is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return view(a, views.reshape(elementwise.copy(a) if copy else a, wanted))


def is_only_fortran(a: Array) -> bool:
    strides = a._layout.strides
    return not a._layout.contiguous and _view.is_contiguous(a.shape[::-1], strides[::-1])


@implements(numpy.ravel, creates=True)
def ravel(a: Any, order: Any = "C") -> Any:
    """The elements as one contiguous vector: a view if they already are one."""
    a, fortran = to_device(a), is_fortran(order)
    if order in ("K", "k"):
        steps = _view.moving_strides(a._layout)  # an axis that does not move keeps its place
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
    joint = _view.broadcast_shapes([x.shape for x in arrays])
    return tuple(view(x, x) if x.shape == joint else broadcast_to(x, joint) for x in arrays)


@implements(numpy.flip)
def flip(m: Any, axis: Any = None) -> Any:
    """A view that runs backwards along some axes, by default all."""
    m = to_device(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return view(m, views.flip(m, axes)) if m.ndim else m[()]


def _flip_axis(m: Any, axis: int) -> Any:
    if ndim(m) <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(m, axis)


@implements(numpy.flipud)
def flipud(m: Any) -> Any:
    """A view that runs backwards along the first axis."""
    return _flip_axis(m, 0)


@implements(numpy.fliplr)
def fliplr(m: Any) -> Any:
    """A view that runs backwards along the second axis."""
    return _flip_axis(m, 1)


@implements(numpy.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """A view turned by `k` quarter turns, from the first of `axes` towards the second."""
    m = to_device(m)
    numpy.rot90(host_like(m), 0, axes)  # raises NumPy's errors
    m = view(m, m)
    turns = k % 4
    for _ in range(next((n for n in range(3) if turns == n), 3)):  # `k` may be a float
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


@implements(numpy.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    """A read-only view of the diagonals across two axes, which become the last axis."""
    a = to_device(a)
    numbers = map(operator.index, (offset, axis1, axis2))
    return view(a, views.restride(a, *_diagonal(a._layout, *numbers)), writeable=False)


@lru_cache(CACHE_SIZE)
def _diagonal(x: Layout, offset: int, first: int, second: int) -> tuple[Shape, Shape, int]:
    wanted = numpy.diagonal(numpy.broadcast_to(False, x.shape), offset, first, second).shape
    first, second = first % len(x.shape), second % len(x.shape)
    others = [stride for axis, stride in enumerate(x.strides) if axis not in (first, second)]
    down, across = x.strides[first], x.strides[second]
    return wanted, (*others, down + across), offset * across if offset > 0 else -offset * down


@implements(numpy.real)
def real(val: Any) -> Any:
    """The real part."""
    val = to_device(val)
    return _part(val, 0) if val.dtype.kind == "c" else val


@implements(numpy.imag)
def imag(val: Any) -> Any:
    """The imaginary part."""
    val = to_device(val)
    if val.dtype.kind == "c":
        return _part(val, 1)
    zeros = elementwise.fill(val.shape, 0, val.dtype, tape_for([val]))
    if core.is_scalar(val):
        return core.result(zeros)
    found = wrap(zeros)
    found._writeable = False
    return found


def _part(x: Array, which: int) -> Any:
    value = views.part(x, which)
    return core.result(value) if core.is_scalar(x) else view(x, value)


@implements(numpy.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Like `split`, but the number of parts need not divide the axis."""
    ary = to_device(ary)
    length = ary.shape[axis]
    if ndim(indices_or_sections):
        cuts = [0, *numpy.asarray(indices_or_sections).tolist(), length]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(length, sections)
        cuts = list(itertools.accumulate([0] + [each + 1] * extra + [each] * (sections - extra)))
    return [view(ary, views.section(ary, axis, slice(*ends))) for ends in itertools.pairwise(cuts)]


@implements(numpy.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Views of equal parts along an axis, or of the parts between given positions."""
    if not ndim(indices_or_sections) and shape(ary)[axis] % int(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_axis(name: str, ary: Any, indices_or_sections: Any, axis: int, least: int) -> Any:
    if ndim(ary) < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
    return split(ary, indices_or_sections, min(axis, ndim(ary) - 1))


@implements(numpy.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the first axis."""
    return _split_axis("vsplit", ary, indices_or_sections, 0, 2)


@implements(numpy.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the second axis, or along a vector."""
    return _split_axis("hsplit", ary, indices_or_sections, 1, 1)


@implements(numpy.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    """`split` along the third axis."""
    return _split_axis("dsplit", ary, indices_or_sections, 2, 3)


@implements(numpy.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> Any:
    """A view of each slice along an axis, as a tuple."""
    if not ndim(x):
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))

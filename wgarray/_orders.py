"""The order in memory that NumPy gives to a new array, which follows that of its operands.

An order lists the axes from the one with the longest steps to the one with the shortest. None
stands for C order, in which the engine makes every value.
"""

import itertools
from collections.abc import Sequence
from functools import lru_cache

import numpy

from wgarray import _layouts
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._types import HostArray

AxisOrder = Shape | None


def unless_c(axes: Sequence[int], shape: Shape) -> AxisOrder:
    """Return an order, or None if it would put the elements of a shape where C order does."""
    moving = [axis for axis in axes if shape[axis] > 1]
    return None if 0 in shape or moving == sorted(moving) else tuple(axes)


def fortran(shape: Shape) -> AxisOrder:
    """Return Fortran order for a shape."""
    return unless_c(range(len(shape) - 1, -1, -1), shape)


def by_strides(shape: Shape, strides: Sequence[int]) -> AxisOrder:
    """Return the order of a copy with `order="K"`, which sorts the axes by their steps."""
    return unless_c(sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])), shape)


def is_only_fortran(layout: Layout) -> bool:
    """Return whether a layout is contiguous in Fortran order and not in C order."""
    shape, strides = layout.shape[::-1], layout.strides[::-1]
    return not layout.contiguous and _layouts.is_contiguous(shape, strides)


def like(layout: Layout, order: str | None, shape: Shape | None = None) -> AxisOrder:
    """Return the order that an `order` argument asks for, in an array like that of a layout.

    None means "K". `shape` is that of the new array, if it has another.
    """
    shape, letter = layout.shape if shape is None else shape, (order or "K").upper()
    if letter == "F" or (letter == "A" and is_only_fortran(layout)):
        return fortran(shape)
    if letter != "K" or layout.contiguous or len(shape) != len(layout.shape):
        return None
    return fortran(shape) if is_only_fortran(layout) else by_strides(shape, layout.strides)


def _descends(layout: Layout) -> bool:
    steps = [abs(stride) for stride in _layouts.moving_strides(layout) if stride]
    return all(a >= b for a, b in itertools.pairwise(steps))


@lru_cache(CACHE_SIZE)
def is_plain(layout: Layout) -> bool:
    """Return whether a layout is in C order, perhaps with gaps, so that its copies all are."""
    steps = [abs(stride) for size, stride in zip(layout.shape, layout.strides) if size > 1]
    return layout.contiguous or all(a > b for a, b in itertools.pairwise(steps))


@lru_cache(CACHE_SIZE)
def of_elementwise(*layouts: Layout) -> AxisOrder:
    """Return the order of the result of a ufunc, whose operands broadcast together.

    The operands may disagree, so NumPy's iterator is asked. It is given stand-ins, and reads none.
    """
    if all(map(_descends, layouts)):
        return None
    shape = _layouts.broadcast_shapes([x.shape for x in layouts])
    if 0 in shape:
        return None
    stand_ins = [
        numpy.lib.stride_tricks.as_strided(
            numpy.empty(1, "u1"), [min(size, 2) for size in x.shape], x.strides, writeable=False
        )
        for x in layouts
    ]
    return by_strides(shape, numpy.nditer([*stand_ins, None]).operands[-1].strides)


def of_layout(layout: Layout) -> AxisOrder:
    """Return the order that a layout has. An axis along which it repeats keeps its place."""
    return None if layout.contiguous else of_elementwise(layout)


def of_rows(layout: Layout) -> AxisOrder:
    """Return the order that each row of a layout has."""
    rest = tuple(range(1, len(layout.shape)))
    return None if layout.contiguous else of_elementwise(_layouts.permute(layout, rest))


def stacked(axes: AxisOrder) -> AxisOrder:
    """Return the order of a stack of rows that each have an order."""
    return axes and (0, *(axis + 1 for axis in axes))


@lru_cache(CACHE_SIZE)
def of_joined(*layouts: Layout) -> Shape:
    """Return the order in which to join layouts of one rank, even if that is C order.

    An axis goes ahead of an earlier one if its steps are longer wherever both are longer than 1.
    """
    axes: list[int] = []
    for axis in range(len(layouts[0].shape)):
        place = len(axes)
        for position, other in reversed(list(enumerate(axes))):
            telling = [x.strides for x in layouts if 1 not in (x.shape[axis], x.shape[other])]
            if not all(abs(strides[axis]) > abs(strides[other]) for strides in telling):
                break
            place = position if telling else place
        axes.insert(place, axis)
    return tuple(axes)


@lru_cache(CACHE_SIZE)
def of_picked(rest: Layout, place: int, *indices: Layout) -> AxisOrder:
    """Return the order of what index arrays pick, in which their axes have the longest steps.

    `rest` has the axes that no array indexes, and those of the arrays go among them at `place`.
    """
    picked = _layouts.broadcast_shapes([x.shape for x in indices])
    outer = (rest.size == 1 and of_elementwise(*indices)) or range(len(picked))
    inner = by_strides(rest.shape, rest.strides) or range(len(rest.shape))
    axes = [place + axis for axis in outer]
    axes += [axis + len(picked) * (axis >= place) for axis in inner]
    return unless_c(axes, rest.shape[:place] + picked + rest.shape[place:])


def along(layout: Layout, axis: int) -> AxisOrder:
    """Return the order of what a vector of indices picks along one axis."""
    others = list(range(len(layout.shape)))
    axis = others.pop(axis)
    index = _layouts.dense((layout.shape[axis],), layout.dtype)
    return of_picked(_layouts.permute(layout, tuple(others)), axis, index)


def layout_of_host(host: HostArray) -> Layout:
    """Return a layout with the shape and the order of a NumPy array, but not its dtype."""
    strides = tuple([stride // (host.itemsize or 1) for stride in host.strides])
    return _layouts.strided(host.shape, strides, numpy.dtype("u1"))


def of_host(host: HostArray) -> AxisOrder:
    """Return the order that a NumPy array has. An axis along which it repeats keeps its place."""
    if host.flags.c_contiguous:
        return None
    return of_elementwise(_layouts.strided(host.shape, host.strides, numpy.dtype("u1")))


@lru_cache(CACHE_SIZE)
def arrange(layout: Layout, axes: Shape) -> Layout:
    """Return a layout with its axes in an order, after it has gained any leading axes it lacks."""
    padded = _layouts.unsqueeze(layout, tuple(range(len(axes) - len(layout.shape))))
    return _layouts.permute(padded, axes)


@lru_cache(CACHE_SIZE)
def restore(layout: Layout, axes: Shape) -> Layout:
    """Return a layout whose axes were arranged in an order, with each back in its own place."""
    return _layouts.permute(layout, tuple(map(axes.index, range(len(axes)))))


def host_copy(host: HostArray, axes: AxisOrder) -> HostArray:
    """Return a copy of a NumPy array that lies in memory in an order."""
    axes = axes or tuple(range(host.ndim))
    layout = restore(_layouts.dense(host.transpose(axes).shape, numpy.dtype("u1")), axes)
    strides = [stride * host.itemsize for stride in layout.strides]
    found: HostArray = numpy.ndarray(host.shape, host.dtype, strides=strides)
    found[...] = host
    return found


def stand_in(layout: Layout) -> HostArray:
    """Return a NumPy array with at most two elements along each axis, in the order of a layout."""
    shape, steps = [min(size, 2) for size in layout.shape], sorted({0, *map(abs, layout.strides)})
    strides = [(1 << steps.index(abs(stride))) // 2 for stride in layout.strides]
    return numpy.ndarray(shape, bool, bytes(sum(strides) + 1), strides=strides)

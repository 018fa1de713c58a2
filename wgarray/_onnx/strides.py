"""Reads and writes through strided views, for ONNX, which has no strides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._dtypes import DType, is_exact
from wgarray._layouts import Layout, Shape
from wgarray._onnx import tensors
from wgarray._onnx.tensors import Tensor, Unsupported, reshape, section


class View(NamedTuple):
    """An operand: the tensor that holds a whole storage, and the layout and offset of a view."""

    base: Tensor
    layout: Layout
    offset: int

    def whole(self) -> Tensor:
        """Return the view's elements, in its shape."""
        return read(*self)

    def compact(self) -> Tensor:
        """Return the view's elements unbroadcast, for an operator that broadcasts by itself."""
        return read(self.base, unbroadcast(self.layout), self.offset)


class _Box(NamedTuple):
    """A view described as slices of the storage.

    Attributes:
        shape: The shape under which the storage is sliced.
        slices: The indices that the view takes along each axis of that shape.
        axes: For each axis of the view that moves, the axis of that shape that it runs along.
    """

    shape: Shape
    slices: list[range]
    axes: list[int]

    @property
    def order(self) -> list[int]:
        """The permutation that brings the sliced storage into the order of the view's axes."""
        return self.axes + [axis for axis in range(len(self.shape)) if axis not in self.axes]


def _fitted(shape: Shape, walks: Sequence[tuple[int, int]], offset: int) -> _Box | None:
    """Return a view as a box under `shape`, or None if it is not one.

    `walks` holds the length and the stride of each axis of the view that moves.
    """
    units = _layouts.dense_strides(shape)
    starts = [offset // unit % size for unit, size in zip(units, shape)]
    box = _Box(shape, [range(start, start + 1) for start in starts], [])
    for count, stride in walks:
        axis = next((a for a, unit in enumerate(units) if unit <= abs(stride)), None)
        if axis is None or axis in box.axes or stride % units[axis]:
            return None
        start, step = starts[axis], stride // units[axis]
        box.slices[axis] = range(start, start + count * step, step)
        box.axes.append(axis)
        if not 0 <= box.slices[axis][-1] < shape[axis]:
            return None
    return box


def _box(shape: Shape, layout: Layout, offset: int) -> _Box | None:
    """Return a view as a box under the storage's shape or one that its strides suggest, or None."""
    walks = [pair for pair in zip(layout.shape, _layouts.moving_strides(layout)) if pair[1]]
    units = [math.prod(shape)]
    for stride in [*sorted((abs(stride) for _, stride in walks), reverse=True), 1]:
        units.append(math.gcd(units[-1], stride))
    suggested = tuple(a // b for a, b in zip(units, units[1:]) if a > b)  # noqa: RUF007
    return _fitted(shape, walks, offset) or _fitted(suggested, walks, offset)


def _collapsed(layout: Layout) -> Layout:
    shape, (strides,) = _layouts.collapse(layout.shape, [layout.strides])
    return _layouts.strided(shape, strides, layout.dtype)


def unbroadcast(layout: Layout) -> Layout:
    """Return a layout with a length of one along each axis that repeats an element."""
    shape = tuple(n if stride else min(n, 1) for n, stride in zip(layout.shape, layout.strides))
    return _layouts.strided(shape, layout.strides, layout.dtype)


def positions(layout: Layout, offset: int) -> Tensor:
    """Return each element's position in the storage, as int64 that broadcast to the view.

    They are computed from ranges, so the file holds no table.
    """
    rank, terms = len(layout.shape), list[Tensor]()
    for axis, (size, stride) in enumerate(zip(layout.shape, _layouts.moving_strides(layout))):
        if stride:
            steps = tensors.arange(size, stride, 0 if terms else offset)
            terms.append(reshape(steps, tensors.with_length((1,) * rank, axis, size)))
    return sum(terms[1:], terms[0]) if terms else tensors.constant(offset)


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """Return the same bits as another dtype. ONNX can do that only where a cast does."""
    keeps_bits = is_exact(x.dtype) and is_exact(dtype) and x.dtype.itemsize == dtype.itemsize
    if x.dtype != dtype and not keeps_bits:
        raise Unsupported(f"through a view of {x.dtype} as {dtype}")
    return tensors.cast(x, dtype)


def _sliced(x: Tensor, layout: Layout, offset: int) -> Tensor | None:
    """Return a view's elements by slices and a transpose, or None if it is not a box."""
    box = _box(x.shape, layout, offset)
    if box is None:
        return None
    x = reshape(x, box.shape)
    for axis, chosen in enumerate(box.slices):
        x = section(x, axis, chosen)
    return tensors.transpose(x, box.order)


def _sliced_twice(x: Tensor, layout: Layout, offset: int) -> Tensor | None:
    """Do as `_sliced` does, but first cut a stretch of whole rows from the flat storage.

    This serves a view that was sliced before it was reshaped.
    """
    length = max(size * abs(stride) for size, stride in zip(layout.shape, layout.strides))
    if not layout.high - layout.low < length <= x.size:
        return None
    start = min(offset + layout.low, x.size - length)
    stretch = section(tensors.flat(x), 0, range(start, start + length))
    return _sliced(stretch, layout, offset - start)


def read(x: Tensor, layout: Layout, offset: int) -> Tensor:
    """Return the elements of a view of `x`, by slices if possible, or else by a gather."""
    if not layout.size:
        return tensors.full(layout.shape, 0, layout.dtype)
    x, once = reinterpreted(x, layout.dtype), unbroadcast(layout)
    found = (
        (x if once.contiguous and once.size == x.size else None)
        or _sliced(x, once, offset)
        or _sliced(x, _collapsed(once), offset)
        or _sliced_twice(x, _collapsed(once), offset)
        or tensors.take(tensors.flat(x), positions(once, offset))
    )
    return tensors.expand(reshape(found, once.shape), layout.shape)


def scattered(x: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """Return `x` with new values at some positions, which are counted in C order."""
    inputs = [tensors.flat(x), reshape(places, (places.size, 1)), tensors.flat(values)]
    return reshape(tensors.operate("ScatterND", inputs, (x.size,)), x.shape)


def _spliced(x: Tensor, box: _Box, values: Tensor) -> Tensor:
    """Return `x` with new values in a box.

    It cuts down to the box axis by axis, and then joins the values to what was cut away.
    """
    values = reshape(values, [len(box.slices[axis]) for axis in box.order])
    values = tensors.transpose(values, numpy.argsort(box.order).tolist())
    x, margins = reshape(x, box.shape), []
    for axis, chosen in enumerate(box.slices):
        if chosen.step < 0:
            values, chosen = section(values, axis, range(len(chosen))[::-1]), chosen[::-1]
        if len(chosen) < x.shape[axis]:
            before, after = range(chosen.start), range(chosen.stop, x.shape[axis])
            margins.append((axis, section(x, axis, before), section(x, axis, after)))
            x = section(x, axis, chosen)
    for axis, first, last in reversed(margins):
        values = tensors.concatenate([first, values, last], axis)
    return values


def written(target: View, values: Tensor) -> Tensor:
    """Return the storage after a write of `values`, which have the view's shape and dtype."""
    x, layout, offset = target
    old = reinterpreted(x, layout.dtype)
    boxes = (_box(x.shape, view, offset) for view in (layout, _collapsed(layout)))
    box = next((b for b in boxes if b and all(abs(s.step) == 1 for s in b.slices)), None)
    if box is not None and unbroadcast(layout) is layout:
        new = reshape(_spliced(old, box, values), x.shape)
    else:
        new = scattered(old, tensors.expand(positions(layout, offset), layout.shape), values)
    return reinterpreted(new, x.dtype)

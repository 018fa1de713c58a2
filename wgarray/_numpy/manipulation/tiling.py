"""Tiling: repeating arrays and their elements."""

from __future__ import annotations

import math
import operator
from typing import SupportsIndex

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.index_bounds import exact_facts, known_facts
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import INT64, is_unsigned
from wgarray._engine.apply import stream_for
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape, require_cast
from wgarray._numpy.manipulation import shapes
from wgarray._primitives import views
from wgarray._primitives.compact import repeated_positions
from wgarray._primitives.elementwise import copy
from wgarray._types import ArrayLike, ShapeLike


def _repeat_on_new_axes(x: Array, axes: list[int], counts: list[int], shape: Shape) -> ndarray:
    """Return a copy of `x` that is repeated `counts` times along new `axes`, and then reshaped."""
    spread = views.unsqueeze(x, axes)
    sizes = list(spread.shape)
    for axis, count in zip(axes, counts):
        sizes[axis] = count
    return wrap(views.reshape(copy(views.broadcast(spread, tuple(sizes))), shape))


@implements(numpy.repeat, creates=True)
def repeat(a: ArrayLike, repeats: ArrayLike, axis: SupportsIndex | None = None) -> ndarray:
    """Repeat each element along an axis, a fixed number of times or by its own count.

    The call waits for the device unless `repeats` is a single number on the host.
    """
    x, axis = shapes.axis_or_flattened(to_device(a), axis)
    if not isinstance(repeats, Array):
        repeats = numpy.asarray(repeats, None if isinstance(repeats, numpy.ndarray) else INT64)
    if not is_unsigned(repeats.dtype):
        require_cast(repeats.dtype, INT64, "safe")
    if repeats.ndim > 1 or repeats.size not in (1, x.shape[axis]):
        raise ValueError(
            f"repeats of shape {repeats.shape} do not fit an axis of length {x.shape[axis]}"
        )
    if repeats.size <= 1:
        (count,) = as_shape(operator.index(repeats.item()) if repeats.size else 0)
        shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
        return _repeat_on_new_axes(x, [axis + 1], [count], shape)
    counts = to_device(repeats, INT64, stream_for([x]))
    facts = known_facts(counts)
    if (facts is None or facts.low < 0) and exact_facts(counts).low < 0:
        raise ValueError("repeats may not contain negative values.")
    return x[(slice(None),) * axis + (wrap(repeated_positions(counts)),)]


@implements(numpy.tile, creates=True)
def tile(A: ArrayLike, reps: ShapeLike) -> ndarray:
    """Return copies of a whole array laid side by side, `reps` of them along each axis."""
    x, counts = to_device(A), as_shape(reps)
    x = shapes.expand_dims(x, tuple(range(len(counts) - x.ndim)))
    counts = (1,) * (x.ndim - len(counts)) + counts
    shape = tuple(map(math.prod, zip(counts, x.shape)))
    return _repeat_on_new_axes(x, list(range(0, 2 * x.ndim, 2)), list(counts), shape)


def cycled(x: ndarray, length: int) -> ndarray:
    """Return a vector of the elements of `x`, repeated or cut short to `length`.

    `x` must not be empty. The result may be a view of it.
    """
    if length < x.size and not x.flags.c_contiguous:
        return x.flat[:length]
    flat = shapes.reshape(x, -1)
    if x.size == 1:
        return shapes.broadcast_to(flat, length)
    return (flat if length <= x.size else tile(flat, -(-length // x.size)))[:length]

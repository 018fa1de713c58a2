"""Finding, picking and repeating elements."""

import math
import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array.convert import tape_among, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ranges import exact_facts, known_facts
from wgarray._dtypes import BOOL, INT64
from wgarray._engine.apply import tape_for
from wgarray._numpy import creation, joining, shapes
from wgarray._numpy.arguments import as_axis, as_shape, require_cast
from wgarray._numpy.index_arguments import placed
from wgarray._primitives import views
from wgarray._primitives.compact import coordinates, repeated_positions, true_positions
from wgarray._primitives.elementwise import copy


@implements(numpy.nonzero)
def nonzero(a: Any) -> Any:
    """The positions of the elements that are not zero, as one index array for each axis."""
    mask = to_device(a, BOOL)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d first.")
    return tuple(map(wrap, coordinates(true_positions(mask), mask.shape, INT64)))


@implements(numpy.flatnonzero, creates=True)
def flatnonzero(a: Any) -> Any:
    """The positions in the flattened array of the elements that are not zero."""
    return nonzero(shapes.reshape(to_device(a, BOOL), -1))[0]


@implements(numpy.argwhere, creates=True)
def argwhere(a: Any) -> Any:
    """The positions of the elements that are not zero, one to a row."""
    mask = to_device(a, BOOL)
    return joining.stack(nonzero(shapes.atleast_1d(mask)), axis=1)[:, : mask.ndim].copy()


def with_axis(x: Array, axis: Any) -> tuple[Any, int]:
    """The array to work on and its axis. No axis, or no dimension, means a flat vector."""
    if axis is None or not x.ndim:
        x, axis = shapes.reshape(x, -1), 0 if axis is None else axis
    return x, as_axis(axis, x.ndim)


def along_axis(shape: Any, indices: Any, axis: int, x: Array) -> tuple[Any, ...]:
    """The key that takes `indices` along one axis of `x`, when that has this shape."""
    shape, tape = as_shape(shape), tape_for([x])
    axis = normalize_axis_index(axis, len(shape))
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != len(shape):
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = [
        creation.arange(size, dtype="uint32", device=tape.device).reshape(
            (size,) + (1,) * (len(shape) - 1 - place)
        )
        for place, size in enumerate(shape)
    ]
    return (*key[:axis], placed(indices, tape), *key[axis + 1 :])


@implements(numpy.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    """Pick from each line along an axis by its own indices, such as those of `argsort`."""
    x: Any = to_device(arr, None, tape_among([arr, indices]))
    if axis is None:
        x, axis = x.reshape(-1), 0
    return x[along_axis(x.shape, indices, axis, x)]


def _stretched(x: Array, axes: list[int], counts: list[int], shape: tuple[int, ...]) -> Any:
    """Repeat along new axes, and then merge those into `shape`."""
    spread = views.unsqueeze(x, axes)
    sizes = list(spread.shape)
    for axis, count in zip(axes, counts):
        sizes[axis] = count
    return wrap(views.reshape(copy(views.broadcast(spread, tuple(sizes))), shape))


@implements(numpy.repeat, creates=True)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    """Repeat each element in place, a fixed number of times or by its own count."""
    x, axis = with_axis(to_device(a), axis)
    if not isinstance(repeats, Array):
        repeats = numpy.asarray(repeats, None if isinstance(repeats, numpy.ndarray) else INT64)
    if repeats.dtype.kind != "u":
        require_cast(repeats.dtype, INT64, "safe")
    if repeats.ndim > 1 or repeats.size not in (1, x.shape[axis]):
        raise ValueError(
            f"repeats of shape {repeats.shape} do not fit an axis of length {x.shape[axis]}"
        )
    if repeats.size <= 1:
        (count,) = as_shape(operator.index(repeats.item()) if repeats.size else 0)
        shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
        return _stretched(x, [axis + 1], [count], shape)
    counts = to_device(repeats, INT64, tape_for([x]))
    facts = known_facts(counts)
    if (facts is None or facts.low < 0) and exact_facts(counts).low < 0:
        raise ValueError("repeats may not contain negative values.")
    return x[(slice(None),) * axis + (wrap(repeated_positions(counts)),)]


@implements(numpy.tile, creates=True)
def tile(A: Any, reps: Any) -> Any:
    """Lay copies of a whole array side by side, `reps` along each axis."""
    x, counts = to_device(A), as_shape(reps)
    x = shapes.expand_dims(x, tuple(range(len(counts) - x.ndim)))
    counts = (1,) * (x.ndim - len(counts)) + counts
    shape = tuple(map(math.prod, zip(counts, x.shape)))
    return _stretched(x, list(range(0, 2 * x.ndim, 2)), list(counts), shape)


def cycled(x: Array, length: int) -> Any:
    """The elements of an array that is not empty, repeated or cut short. It may be a view."""
    flat = shapes.reshape(x, -1)
    if x.size == 1:
        return shapes.broadcast_to(flat, length)
    return (flat if length <= x.size else tile(flat, -(-length // x.size)))[:length]

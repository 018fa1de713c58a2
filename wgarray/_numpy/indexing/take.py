"""Taking elements along an axis."""

from __future__ import annotations

from typing import SupportsIndex

import numpy

from wgarray._array.convert import stream_among, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.node import IndexFacts
from wgarray._dtypes import is_integer
from wgarray._engine.apply import stream_for
from wgarray._engine.stream import Stream
from wgarray._layouts import Shape
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    as_axis,
    as_shape,
    deliver,
    device_output,
    normalize_axis_index,
)
from wgarray._numpy.arguments.indices import (
    IndexMode,
    as_integer_array,
    as_mode,
    index_to_device,
    wrap_or_clip,
)
from wgarray._numpy.arguments.operands import stream_for_numbers
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import iota
from wgarray._types import ArrayLike, ShapeLike


def along_axis_key(
    shape: ShapeLike, indices: AnyArray, axis: SupportsIndex, x: Array
) -> tuple[ndarray, ...]:
    """Return the key that takes `indices` along one axis of an array of this shape.

    The key is made on the device of `x`.
    """
    shape, stream = as_shape(shape), stream_for([x])
    axis = normalize_axis_index(axis, len(shape))
    if not is_integer(indices.dtype):
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != len(shape):
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        index_to_device(indices, stream) if place == axis else _every_index(shape, place, stream)
        for place in range(len(shape))
    )


def _every_index(shape: Shape, axis: int, stream: Stream) -> ndarray:
    """Return the indices of one axis, shaped to broadcast along it, and known to need no check."""
    found = iota((shape[axis],) + (1,) * (len(shape) - 1 - axis), stream)
    if found.size:
        found._storage.node.facts = IndexFacts(0, found.size - 1, distinct=True, tight=True)
    return wrap(found)


@implements(numpy.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: AnyArray, axis: SupportsIndex | None = -1) -> ndarray:
    """Pick from each line along an axis by that line's own indices, such as those of `argsort`.

    An index that is on the device and out of bounds may raise IndexError only when the result is
    read.
    """
    x = to_device(arr, None, stream_for_numbers([arr, indices]))
    if axis is None:
        return x.flat[along_axis_key(x.size, indices, 0, x)[0]]
    return x[along_axis_key(x.shape, indices, axis, x)]


@implements(numpy.take)
def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    mode: IndexMode = "raise",
) -> ndarray:
    """Return the elements at some positions along an axis, or in the flattened array.

    In the mode "raise", an index that is on the device and out of bounds may raise IndexError only
    when the result is read. If `out` is a NumPy array, the call runs on the host.
    """
    out, mode, index = device_output(out), as_mode(mode), as_integer_array(indices, "same_kind")
    x = to_device(a, None, stream_for_numbers([a, index]))
    sizes = (x.size,) if axis is None or not x.ndim else x.shape
    axis = as_axis(0 if axis is None else axis, len(sizes))
    before, length, stream = sizes[:axis], sizes[axis], stream_among([x])
    shape = (*before, *index.shape, *sizes[axis + 1 :])
    if out is not None and out.shape != shape:
        raise ValueError(f"the output has shape {out.shape}, but the result has {shape}")
    if 0 in (before if mode == "raise" and length else shape):  # no index is looked at
        return deliver(empty(shape, x.dtype, stream), out)
    if not length:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    if mode != "raise":
        index = wrap_or_clip(to_device(index, None, stream), length, mode)
    found = x[(slice(None),) * axis + (index,)] if len(sizes) == x.ndim else x.flat[index]
    return deliver(found.copy() if found.base is not None else found, out)

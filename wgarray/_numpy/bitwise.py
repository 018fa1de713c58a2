"""Packing truth values into bytes, and unpacking them. The bitwise ufuncs are in `ufuncs`."""

from __future__ import annotations

import functools
import operator
from typing import Literal, SupportsIndex

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT8, UINT32
from wgarray._engine.apply import stream_for
from wgarray._numpy.manipulation.shapes import axis_or_flattened
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import MathValue, copy, fill, iota
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike


def _with_length(x: Value, axis: int, length: int) -> Value:
    """Return `x` with one axis cut short, or extended with zeros, to `length`."""
    if length <= x.shape[axis]:
        return views.section(x, axis, slice(length))
    missing = (*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :])
    return concatenate([x, fill(missing, 0, x.dtype, stream_for([x]))], axis, x.dtype)


@implements(numpy.packbits, creates=True)
def packbits(
    a: ArrayLike, /, axis: SupportsIndex | None = None, bitorder: Literal["big", "little"] = "big"
) -> ndarray:
    """Pack truth values along an axis into the bits of uint8 numbers, eight to each."""
    x = to_device(a)
    # NumPy checks the dtype and the spelling of the order.
    is_big = numpy.packbits(numpy.ones(1, x.dtype), bitorder=bitorder)[0] > 1
    x, axis = axis_or_flattened(x, axis)
    bits = _with_length(MathValue.of(x).astype(BOOL), axis, -(-x.shape[axis] // 8) * 8)
    planes = (
        MathValue.of(views.section(bits, axis, slice(place, None, 8))).astype(UINT32)
        * (128 >> place if is_big else 1 << place)
        for place in range(8)
    )
    return wrap(functools.reduce(operator.add, planes).astype(UINT8))


@implements(numpy.unpackbits, creates=True)
def unpackbits(
    a: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    count: SupportsIndex | None = None,
    bitorder: Literal["big", "little"] = "big",
) -> ndarray:
    """Spread the bits of uint8 numbers along an axis into separate zeros and ones."""
    x = to_device(a)
    is_big = not numpy.unpackbits(numpy.ones(1, x.dtype), bitorder=bitorder)[0]
    x, axis = axis_or_flattened(x, axis)
    total = 8 * x.shape[axis]
    length = total if count is None else operator.index(count)
    if length < -total:
        raise ValueError("-count larger than number of elements")
    length += total if length < 0 else 0
    needed = _with_length(x, axis, -(-length // 8))
    place = iota((8,) + (1,) * (x.ndim - 1 - axis), stream_for([x]))
    words = MathValue.of(views.unsqueeze(needed, [axis + 1])).astype(UINT32)
    bits = table.bitwise_and(table.right_shift(words, 7 - place if is_big else place), 1)
    merged = (*x.shape[:axis], 8 * needed.shape[axis], *x.shape[axis + 1 :])
    return wrap(copy(_with_length(views.reshape(bits.astype(UINT8), merged), axis, length)))

"""Translation of reads and writes through integer arrays, whose offsets are uint32 and wrap."""

from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._dtypes import INT32, INT64, UINT32, UINT64
from wgarray._onnx import strides, tensors
from wgarray._onnx.strides import View
from wgarray._onnx.tensors import Tensor, cast, constant, flat, where


class _ScaledIndices(NamedTuple):
    """The note on offsets that are `stride` times some int64 indices, each below `size`."""

    indices: Tensor
    size: int
    stride: int


def checked(index: Tensor, size: int) -> Tensor:
    """Return indices counted from the start. A bad one makes the runtime raise, in a Gather."""
    wide = cast(index, INT64)
    if index.dtype == UINT64:
        wide = where(wide < 0, size, wide)
    return _noted(tensors.take(tensors.arange(size), wide), size)


def wrapped(index: Tensor, size: int) -> Tensor:
    """Return indices counted from the start, which are known to be in range."""
    wide = cast(index, INT64)
    return _noted(where(wide < 0, wide + size, wide), size)


def _noted(indices: Tensor, size: int) -> Tensor:
    """Return int64 indices as uint32 offsets, with a note that remembers the indices."""
    found = tensors.operate("Cast", [indices], indices.shape, UINT32, to=UINT32)
    found.note = _ScaledIndices(indices, size, 1)
    return found


def indices_of(x: Tensor) -> Tensor:
    """Return the int64 indices behind a result of `checked`, even if that has been broadcast."""
    picks = tensors.unreshaped((*x.parts("Expand"), x)[0]).note
    assert isinstance(picks, _ScaledIndices)
    return picks.indices


def track_stride(product: Tensor, x: Tensor, factor: Tensor) -> None:
    """Put a note on `product` if it is some noted indices `x` times a constant `factor`."""
    picks = tensors.unreshaped(x).note
    if isinstance(picks, _ScaledIndices) and factor.literal is not None and factor.size == 1:
        product.note = picks._replace(stride=picks.stride * factor.literal.astype(INT32).item())


def _picks(offsets: Tensor) -> _ScaledIndices | None:
    """Return offsets as indices times a stride, if their note or their data shows that."""
    source = tensors.unreshaped(offsets)
    if source.literal is None:
        return source.note if isinstance(source.note, _ScaledIndices) else None
    signed = source.literal.astype(INT32).astype(INT64)
    stride = (int(numpy.gcd.reduce(signed, None)) or 1) * (-1 if signed.min() < 0 else 1)
    indices = signed // stride
    return (
        _ScaledIndices(constant(indices), int(indices.max()) + 1, stride)
        if indices.min() >= 0
        else None
    )


def _along_one_axis(source: View, offsets: Tensor, picks: _ScaledIndices) -> Tensor | None:
    """Gather whole rows at a time, as for an embedding. Return None unless offsets pick rows."""
    rest = strides.unbroadcast(source.layout)
    if any(min(pair) > 1 for pair in zip(rest.shape, offsets.shape)):
        return None
    walks = [pair for pair in zip(rest.shape, rest.strides) if pair[0] > 1]
    axis = next((a for a, size in enumerate(offsets.shape) if size > 1), 0)
    axis = sum(size > 1 for size in rest.shape[:axis])
    walks.insert(axis, (picks.size, picks.stride))
    table = _layouts.strided(*zip(*walks), rest.dtype)
    if source.offset + table.low < 0 or source.offset + table.high >= source.base.size:
        return None
    rows = tensors.take(strides.read(source.base, table, source.offset), flat(picks.indices), axis)
    steps = list(_layouts.dense_strides(rows.shape))
    unit, own = steps.pop(axis), iter(steps)
    picked = _layouts.moving_strides(_layouts.dense(offsets.shape, INT64))
    found = tuple(next(own) if size > 1 else unit * s for size, s in zip(rest.shape, picked))
    return strides.read(rows, _layouts.strided(source.layout.shape, found, rest.dtype), 0)


def _places(view: View, offsets: Tensor) -> Tensor:
    """Return the position in the storage of each element that a gather or a scatter reaches."""
    places = strides.positions(view.layout, view.offset) + cast(offsets, INT64)
    return tensors.wrapped(places)


def gather(source: View, offsets: Tensor) -> Tensor:
    """Return the gathered elements, in a shape that broadcasts to that of the view."""
    offsets, picks = tensors.with_rank(offsets, len(source.layout.shape)), _picks(offsets)
    base = strides.reinterpreted(source.base, source.layout.dtype)
    rows = picks and _along_one_axis(source, offsets, picks)
    return rows or tensors.take(flat(base), _places(source, offsets))


def scatter(
    target: View, atomic: str, values: Tensor, offsets: Tensor, mask: Tensor | None = None
) -> Tensor:
    """Return the storage's new contents. The elements that a mask rules out go to a spare cell."""
    shape, dtype, size = target.layout.shape, target.layout.dtype, target.base.size
    cells, places = flat(strides.reinterpreted(target.base, dtype)), _places(target, offsets)
    if mask is not None:
        cells = tensors.concatenate([cells, tensors.full((1,), 0, dtype)], 0)
        places = where(mask, places, size)
    places, values = (flat(tensors.expand(x, shape)) for x in (places, values))
    if atomic:
        inputs = [tensors.widened(cells), places, tensors.widened(values)]
        found = tensors.operate("ScatterElements", inputs, cells.shape, reduction=atomic.lower())
    else:
        found = strides.scattered(cells, places, values)
    found = cast(tensors.section(found, 0, range(size)), dtype)
    return strides.reinterpreted(found, target.base.dtype)

"""Inserting data into an array in place: `copyto`, `put`, `place` and the like."""

from __future__ import annotations

from typing import SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array import core, indexing
from wgarray._array.convert import HostOnly, stream_among, to_device, to_mask
from wgarray._array.core import Array, require_writeable
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._dtypes import BOOL, UINT32
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import require_cast
from wgarray._numpy.arguments.indices import (
    IndexMode,
    as_integer_array,
    as_mode,
    index_to_device,
    with_bounds,
    within_axis,
    wrap_or_clip,
)
from wgarray._numpy.indexing import take
from wgarray._numpy.indexing.flat_indices import unravel_index
from wgarray._numpy.manipulation import shapes, tiling
from wgarray._numpy.sorting import searching
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._types import ArrayLike, Casting


def _require_destination(a: object) -> ndarray:
    """Return `a`, which must be a writeable device array.

    Anything that is not on the device raises HostOnly, so that NumPy writes to it or refuses it.
    """
    if not isinstance(a, Array):
        raise HostOnly
    require_writeable(a)
    return a  # type: ignore[return-value]  # an `Array` that can be written is an `ndarray`


@implements(numpy.copyto)
def copyto(
    dst: AnyArray, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    """Write `src` into `dst`, broadcasting it, at the places that `where` allows.

    If `dst` is a NumPy array, the call runs on the host.
    """
    dst = _require_destination(dst)
    stream = stream_for([dst])
    given = numpy.result_type(dst.dtype, src) if type(src) in (int, float, complex) else None
    src = to_device(src, given, stream)
    require_cast(src.dtype, dst.dtype, casting)
    src = to_device(src, dst.dtype)
    if where is not True:
        mask = shapes.broadcast_to(to_mask(where, stream), dst.shape)
        src = searching.where(mask, core.wrap(indexing.fitted(src, dst.shape)), dst)
    indexing.put(dst, ..., src)


def _put_flat(a: ndarray, index: AnyArray, values: ArrayLike) -> None:
    """Write values at positions in the flattened array, as `a.flat[index] = values` does."""
    if _layouts.reshape(a._layout, (a.size,)) is not None:
        a.reshape(-1)[index] = values
    else:
        index = within_axis(index, a.size, 0)
        inside = wrap_or_clip(index_to_device(index, stream_for([a])), a.size, "wrap")
        a[unravel_index(inside, a.shape)] = values


@implements(numpy.put)
def put(a: AnyArray, ind: ArrayLike, v: ArrayLike, mode: IndexMode = "raise") -> None:
    """Write the values `v`, repeated if need be, at the positions `ind` in the flattened array.

    In the mode "raise", an index out of bounds raises IndexError before anything is written. That
    check waits for indices on the device, unless their bounds are already known. If `a` is a NumPy
    array, the call runs on the host.
    """
    a = _require_destination(a)
    stream, mode = stream_for([a]), as_mode(mode)
    index = as_integer_array(ind, "safe").reshape(-1)
    if index.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    values = to_device(v, a.dtype, stream)
    if index.size and values.size:
        index = (
            index if mode == "raise" else wrap_or_clip(index_to_device(index, stream), a.size, mode)
        )
        _put_flat(a, index, tiling.cycled(values, index.size))


@implements(numpy.put_along_axis)
def put_along_axis(
    arr: AnyArray, indices: AnyArray, values: ArrayLike, axis: SupportsIndex | None
) -> None:
    """Write `values` into each line along an axis, at that line's own indices.

    An index out of bounds raises IndexError before anything is written. That check waits for
    indices on the device, unless their bounds are already known. If `arr` is a NumPy array, the
    call runs on the host.
    """
    arr = _require_destination(arr)
    if axis is None:
        _put_flat(arr, take.along_axis_key(arr.size, indices, 0, arr)[0], values)
    else:
        arr[take.along_axis_key(arr.shape, indices, axis, arr)] = values


def _mask_and_values(
    name: str, a: ndarray, mask: ArrayLike, values: ArrayLike
) -> tuple[ndarray, ndarray]:
    """Return the mask in the shape of `a`, and the values as a vector of its dtype."""
    stream = stream_for([a])
    mask = to_device(mask, BOOL, stream)
    if mask.size != a.size:
        raise ValueError(f"{name}: mask and data must be the same size")
    if isinstance(values, numpy.ndarray | core.classes["array"]):
        require_cast(values.dtype, a.dtype, "safe")
    return shapes.reshape(mask, a.shape), shapes.reshape(to_device(values, a.dtype, stream), -1)


@implements(numpy.putmask)
def putmask(a: AnyArray, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` is true, write the value that has the same flat position, cycling `values`.

    If `a` is a NumPy array, the call runs on the host.
    """
    a = _require_destination(a)
    mask, values = _mask_and_values("putmask", a, mask, values)
    if values.size:
        spread = tiling.cycled(values, a.size).reshape(a.shape)
        assign(a, table.where(MathValue.of(mask), spread, a))


@implements(numpy.place)
def place(arr: AnyArray, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write successive values at the places where `mask` is true, cycling `vals`.

    If `arr` is a NumPy array, the call runs on the host.
    """
    arr = _require_destination(arr)
    mask, values = _mask_and_values("place", arr, mask, vals)
    if not values.size:
        assign(arr, unless_any(arr, mask, ValueError, "Cannot insert from an empty array!"))
        return
    if values.size > 1:
        # The true places are numbered on the device, so their count need not be read back.
        ranks = table.maximum(MathValue.of(scan(SUM, mask.reshape(-1), 0, UINT32)), 1) - 1
        values = values[with_bounds(table.remainder(ranks, values.size), 0, values.size - 1)]
    spread = shapes.broadcast_to(values, arr.size).reshape(arr.shape)
    assign(arr, table.where(MathValue.of(mask), spread, arr))


@implements(numpy.fill_diagonal)
def fill_diagonal(a: AnyArray, val: ArrayLike, wrap: bool = False) -> None:
    """Write values along an array's main diagonal.

    If `a` is a NumPy array, the call runs on the host.
    """
    a = _require_destination(a)
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    values = to_device(val, a.dtype, stream_among([a]))
    if not values.size or not a.size:
        return
    run, strides = min(a.shape), a._layout.strides
    if not values.ndim and not wrap:
        assign(views.restride(a, (run,), (sum(strides),)), values)
        return
    # With `wrap`, the diagonal of a tall matrix skips a row after it ends, and starts again.
    rows = a.shape[0] if wrap else run
    runs, rest = divmod(rows - rows // (run + 1), run)
    values = tiling.cycled(values, runs * run + rest)
    restart, step = (run + 1) * strides[0], sum(strides)
    if rest:  # `val` may be a view of what is written first
        values = values.copy()
    assign(views.restride(a, (runs, run), (restart, step)), values[: runs * run].reshape(runs, run))
    assign(views.restride(a, (rest,), (step,), runs * restart), values[runs * run :])

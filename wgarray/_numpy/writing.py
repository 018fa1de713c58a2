"""Functions that write some elements of an array in place."""

from typing import Any

import numpy

from wgarray import _view
from wgarray._array import core, indexing
from wgarray._array.checks import raise_if_any
from wgarray._array.convert import HostOnly, tape_among, to_device, to_mask
from wgarray._array.core import Array, require_writeable
from wgarray._array.dispatch import implements
from wgarray._dtypes import BOOL, UINT32
from wgarray._engine.apply import tape_for
from wgarray._numpy import finding, selection, shapes
from wgarray._numpy.arguments import require_cast
from wgarray._numpy.flat_indices import unravel_index
from wgarray._numpy.index_arguments import (
    along_axis,
    as_mode,
    bounded,
    confined,
    integers,
    placed,
)
from wgarray._primitives import table, views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import Term
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scan import scan


def _destination(a: Any) -> Any:
    """Only NumPy can write to a host array, or refuse what is no array."""
    if not isinstance(a, Array):
        raise HostOnly
    require_writeable(a)
    return a


@implements(numpy.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Write `src` into `dst`, broadcasting it, at the places that `where` allows."""
    tape = tape_for([_destination(dst)])
    given = numpy.result_type(dst.dtype, src) if type(src) in (int, float, complex) else None
    src = to_device(src, given, tape)
    require_cast(src.dtype, dst.dtype, casting)
    src = to_device(src, dst.dtype)
    if where is not True:
        mask = shapes.broadcast_to(to_mask(where, tape), dst.shape)
        src = selection.where(mask, core.wrap(indexing.fitted(src, dst.shape)), dst)
    indexing.put(dst, ..., src)


def _put_flat(a: Any, index: Any, values: Any) -> None:
    """a.flat[index] = values"""
    if _view.reshape(a._layout, (a.size,)) is not None:
        a.reshape(-1)[index] = values
    else:
        index = along_axis(index, a.size, 0)
        inside = confined(placed(index, tape_for([a])), a.size, "wrap")
        a[unravel_index(inside, a.shape)] = values


@implements(numpy.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    """Write values at positions in the flattened array."""
    tape, mode = tape_for([_destination(a)]), as_mode(mode)
    index = integers(ind, "safe").reshape(-1)
    if index.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    values = to_device(v, a.dtype, tape)
    if index.size and values.size:
        index = index if mode == "raise" else confined(placed(index, tape), a.size, mode)
        _put_flat(a, index, finding.cycled(values, index.size))


@implements(numpy.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    """Write into each line along an axis at its own indices."""
    if axis is None:
        _put_flat(_destination(arr), finding.along_axis(arr.size, indices, 0, arr)[0], values)
    else:
        key = finding.along_axis(_destination(arr).shape, indices, axis, arr)
        arr[key] = values


def _mask_and_values(name: str, a: Any, mask: Any, values: Any) -> tuple[Any, Any]:
    """The mask in the shape of `a`, and the values as a vector of its dtype."""
    tape = tape_for([_destination(a)])
    mask = to_device(mask, BOOL, tape)
    if mask.size != a.size:
        raise ValueError(f"{name}: mask and data must be the same size")
    if isinstance(values, numpy.ndarray | core.classes["array"]):
        require_cast(values.dtype, a.dtype, "safe")
    return shapes.reshape(mask, a.shape), shapes.reshape(to_device(values, a.dtype, tape), -1)


@implements(numpy.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Where a mask is true, write the value that has the same flat position, cycling `values`."""
    mask, values = _mask_and_values("putmask", a, mask, values)
    if values.size:
        assign(a, table.where(Term.of(mask), finding.cycled(values, a.size).reshape(a.shape), a))


@implements(numpy.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    """Write successive values at the places where a mask is true."""
    mask, values = _mask_and_values("place", arr, mask, vals)
    if not values.size:
        raise_if_any(mask, ValueError, "Cannot insert from an empty array!")
        return
    if values.size > 1:
        # Numbering the true places spares reading back how many there are.
        ranks = table.maximum(Term.of(scan(SUM, mask.reshape(-1), 0, UINT32)), 1) - 1
        values = values[bounded(table.remainder(ranks, values.size), 0, values.size - 1)]
    spread = shapes.broadcast_to(values, arr.size).reshape(arr.shape)
    assign(arr, table.where(Term.of(mask), spread, arr))


@implements(numpy.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Write values along an array's main diagonal."""
    if _destination(a).ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    values = to_device(val, a.dtype, tape_among([a]))
    if not values.size or not a.size:
        return
    run, strides = min(a.shape), a._layout.strides
    if not values.ndim and not wrap:
        assign(views.restride(a, (run,), (sum(strides),)), values)
        return
    # In a tall matrix the diagonal starts again, one row after it ends.
    rows = a.shape[0] if wrap else run
    runs, rest = divmod(rows - rows // (run + 1), run)
    values, restart, step = (
        finding.cycled(values, runs * run + rest),
        (run + 1) * strides[0],
        sum(strides),
    )
    if rest:  # `val` may be a view of what is written first
        values = values.copy()
    assign(views.restride(a, (runs, run), (restart, step)), values[: runs * run].reshape(runs, run))
    assign(views.restride(a, (rest,), (step,), runs * restart), values[runs * run :])

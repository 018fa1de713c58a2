"""Choosing, limiting and overwriting elements."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core, indexing
from wgarray._array.convert import HostOnly, device_dtype, tape_among, to_device, to_mask
from wgarray._array.core import Array, require_writeable, wrap
from wgarray._array.dispatch import implements, registry
from wgarray._array.ufunc import is_host_scalar
from wgarray._dtypes import BOOL, INT64
from wgarray._numpy.arguments import NOT_GIVEN, deliver, device_output, require_cast
from wgarray._numpy.finding import nonzero
from wgarray._primitives import table, views
from wgarray._primitives.elementwise import evaluate


@implements(numpy.where)
def where(condition: Any, x: Any = NOT_GIVEN, y: Any = NOT_GIVEN, /) -> Any:
    if x is NOT_GIVEN and y is NOT_GIVEN:
        return nonzero(condition)
    if x is NOT_GIVEN or y is NOT_GIVEN:
        raise ValueError("either both or neither of x and y should be given")
    tape = tape_among((condition, x, y))
    branches = [v if is_host_scalar(v) else to_device(v, None, tape) for v in (x, y)]
    dtype = device_dtype(numpy.result_type(*(getattr(v, "dtype", v) for v in branches)))
    # Unlike a ufunc, `where` lets a Python integer wrap.
    branches = [v if isinstance(v, Array) else numpy.asarray(v).astype(dtype) for v in branches]
    chosen = to_device(condition, None, tape)
    return wrap(evaluate(table.where, (chosen, *branches), (BOOL, dtype, dtype), dtype))


@implements(numpy.clip)
def clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
    **kwargs: Any,
) -> Any:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError(
            "Passing `min` or `max` when `a_min` and `a_max` are provided is forbidden."
        )
    a = to_device(a)
    low, high = a_min if min is None else min, a_max if max is None else max
    if a.dtype.kind in "iu":  # a bound beyond the dtype's range limits nothing
        low = None if type(low) is int and low <= numpy.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= numpy.iinfo(a.dtype).max else high
    if low is not None and high is not None:  # all three promote together
        bounds = [x if is_host_scalar(x) else to_device(x) for x in (low, high)]
        common = numpy.result_type(a.dtype, *(getattr(x, "dtype", x) for x in bounds))
        a, (low, high) = to_device(a, device_dtype(common)), bounds
    if high is None:
        return numpy.maximum(a, a if low is None else low, out=out, **kwargs)
    return numpy.minimum(a if low is None else numpy.maximum(a, low), high, out=out, **kwargs)


@implements(numpy.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    out, a = device_output(out), to_device(a)
    if axis is None or not a.ndim:
        a, axis = a.reshape(-1), 0
    axis = normalize_axis_index(axis, a.ndim)
    if mode not in ("raise", "wrap", "clip") or (mode != "raise" and not a.shape[axis]):
        raise HostOnly
    if not isinstance(indices, Array):
        indices = numpy.asarray(indices, None if isinstance(indices, numpy.ndarray) else INT64)
    indices = indices.astype(INT64, casting="same_kind", copy=False)
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else indices.clip(0, a.shape[axis] - 1)
    found = a[(slice(None),) * axis + (indices,)]
    return deliver(found.copy() if found.base is not None else found, out)


@implements(numpy.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Array):
        raise HostOnly
    given = numpy.result_type(dst.dtype, src) if type(src) in (int, float, complex) else None
    src = to_device(src, given, tape_among([dst]))
    require_cast(src.dtype, dst.dtype, casting)
    src = to_device(src, dst.dtype)
    indexing.put(
        dst,
        ...,
        src
        if where is True
        else registry[numpy.where](to_mask(where, tape_among([dst])), src, dst),
    )


@implements(numpy.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if not isinstance(a, Array) or wrap:
        raise HostOnly
    require_writeable(a)
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    length = min(a.shape)
    values: Any = to_device(val, a.dtype, tape_among([a]))
    values = values.reshape(-1)
    if values.size not in (0, 1, length):  # the values repeat, or are cut short
        values = values[numpy.arange(length) % values.size]
    if values.size:
        diagonal = views.restride(a, (length,), (sum(a._layout.strides),))
        indexing.put(core.view(a, diagonal), ..., values)


@implements(numpy.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = to_device(a)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    totals = [0] * a.ndim
    for step, place in numpy.broadcast(numpy.asarray(shift), axis):
        totals[normalize_axis_index(operator.index(place), a.ndim)] += int(step)
    a = a.copy()
    for place, step in enumerate(totals):
        if a.size and (cut := -step % a.shape[place]):
            a = numpy.concatenate(numpy.split(a, [cut], place)[::-1], place)
    return a

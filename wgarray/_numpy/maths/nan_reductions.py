"""Reductions that pass over NaN.

A slice of nothing but NaN gives NumPy's result without its warning, which would cost a read-back.
"""

import math
from typing import Any

import numpy

from wgarray._array.convert import as_dtype, to_device, to_mask
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.value_checks import raise_if_any
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.common import NOT_GIVEN, device_output
from wgarray._numpy.maths import cumulative, reductions
from wgarray._numpy.statistics import averages


def _filled(a: Any, number: float) -> Any:
    """`a` with a number in place of NaN."""
    x: Any = to_device(a)
    return numpy.where(numpy.isnan(x), number, x) if is_inexact(x.dtype) else x


@implements(numpy.nansum)
def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """`sum`, with NaN counted as 0."""
    return reductions.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


@implements(numpy.nanprod)
def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """`prod`, with NaN counted as 1."""
    return reductions.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


@implements(numpy.nancumsum, creates=True)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumsum`, with NaN counted as 0."""
    return cumulative.cumsum(_filled(a, 0), axis, dtype, out)


@implements(numpy.nancumprod, creates=True)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumprod`, with NaN counted as 1."""
    return cumulative.cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(function: Any, a: Any, axis: Any, out: Any, **options: Any) -> Any:
    given = {name: x for name, x in options.items() if x is not NOT_GIVEN}
    return function.reduce(to_device(a), axis=axis, out=device_output(out), **given)


@implements(numpy.nanmax)
def nanmax(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """`max`, passing over NaN."""
    return _extreme(ufuncs.fmax, a, axis, out, keepdims=keepdims, initial=initial, where=where)


@implements(numpy.nanmin)
def nanmin(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """`min`, passing over NaN."""
    return _extreme(ufuncs.fmin, a, axis, out, keepdims=keepdims, initial=initial, where=where)


def _searchable(a: Any, axis: Any, worst: float) -> Any:
    x: Any = to_device(a)
    if is_inexact(x.dtype) and x.size:
        raise_if_any(numpy.all(numpy.isnan(x), axis), ValueError, "All-NaN slice encountered")
    return _filled(x, worst)


@implements(numpy.nanargmax)
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    """`argmax`, passing over NaN."""
    return reductions.argmax(_searchable(a, axis, -math.inf), axis, out, keepdims=keepdims)


@implements(numpy.nanargmin)
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    """`argmin`, passing over NaN."""
    return reductions.argmin(_searchable(a, axis, math.inf), axis, out, keepdims=keepdims)


def _counted(x: Any, dtype: Any, out: Array | None, where: Any) -> Any:
    """The `where` of a moment, which leaves out NaN as well."""
    if not is_inexact(x.dtype):
        return where
    if dtype is not None and not is_inexact(as_dtype(dtype)):
        raise TypeError("If a is inexact, then dtype must be inexact")
    if out is not None and not is_inexact(out.dtype):
        raise TypeError("If a is inexact, then out must be inexact")
    is_number = ~numpy.isnan(x)
    if where is True or where is NOT_GIVEN:
        return is_number
    return is_number & to_mask(where, stream_for([x]))


@implements(numpy.nanmean)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    """`mean`, passing over NaN."""
    out, x = device_output(out), to_device(a)
    return averages.mean(x, axis, dtype, out, keepdims, where=_counted(x, dtype, out, where))


def _spread(
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    ddof: Any,
    keepdims: Any,
    where: Any,
    centre: Any,
    correction: Any,
    root: bool,
) -> Any:
    out, x = device_output(out), to_device(a)
    where, has_gaps = _counted(x, dtype, out, where), is_inexact(x.dtype)
    if has_gaps and centre is not NOT_GIVEN and centre is not None:
        centre = to_device(centre, x.dtype, stream_for([x]))
    found, result, axes = averages.variance(
        _filled(x, 0), axis, dtype, ddof, where, centre, correction, math.nan if has_gaps else 0
    )
    return averages.finish(numpy.sqrt(found) if root else found, result, axes, keepdims, out)


@implements(numpy.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = NOT_GIVEN,
    correction: Any = NOT_GIVEN,
) -> Any:
    """`var`, passing over NaN."""
    return _spread(a, axis, dtype, out, ddof, keepdims, where, mean, correction, root=False)


@implements(numpy.nanstd)
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = NOT_GIVEN,
    correction: Any = NOT_GIVEN,
) -> Any:
    """`std`, passing over NaN."""
    return _spread(a, axis, dtype, out, ddof, keepdims, where, mean, correction, root=True)

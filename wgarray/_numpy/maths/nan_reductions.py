"""Reductions that ignore NaN. `nanmedian` and the quantiles are in `statistics.quantiles`.

A slice that is all NaN gives NumPy's result without NumPy's warning, which would cost a read-back.
"""

from __future__ import annotations

import math
from typing import SupportsIndex

import numpy

from wgarray._array.convert import as_dtype, to_device, to_mask
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import ufunc
from wgarray._array.value_checks import raise_if_any
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN, device_output
from wgarray._numpy.maths import cumulative, reductions
from wgarray._numpy.sorting import searching
from wgarray._numpy.statistics import averages
from wgarray._types import ArrayLike, Axes, DTypeLike


def _replace_nan(a: ArrayLike, number: float) -> ndarray:
    """Return `a` on the device, with `number` in place of each NaN."""
    x = to_device(a)
    return searching.where(ufuncs.isnan(x), number, x) if is_inexact(x.dtype) else x


@implements(numpy.nansum)
def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the sum of the elements along some axes, with NaN counted as 0.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    return reductions.sum(_replace_nan(a, 0), axis, dtype, out, keepdims, initial, where)


@implements(numpy.nanprod)
def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the product of the elements along some axes, with NaN counted as 1.

    The factors are multiplied in another order than in NumPy, so the last bits may differ.
    """
    return reductions.prod(_replace_nan(a, 1), axis, dtype, out, keepdims, initial, where)


@implements(numpy.nancumsum, creates=True)
def nancumsum(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the running sums along an axis or through the flattened array, with NaN counted as 0.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    return cumulative.cumsum(_replace_nan(a, 0), axis, dtype, out)


@implements(numpy.nancumprod, creates=True)
def nancumprod(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the running products along an axis or through the flattened array, with NaN as 1.

    The factors are multiplied in another order than in NumPy, so the last bits may differ.
    """
    return cumulative.cumprod(_replace_nan(a, 1), axis, dtype, out)


def _extreme(
    function: ufunc, a: ArrayLike, axis: Axes, out: AnyArray | None, **options: object
) -> ndarray:
    """Reduce with `fmax` or `fmin`, passing on only the options that the caller gave."""
    given = {name: x for name, x in options.items() if x is not NOT_GIVEN}
    return function.reduce(to_device(a), axis=axis, out=device_output(out), **given)


@implements(numpy.nanmax)
def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the largest element along some axes, ignoring NaN.

    A slice that is all NaN gives NaN, without NumPy's warning. Where 0.0 and -0.0 tie, the result
    may be either.
    """
    return _extreme(ufuncs.fmax, a, axis, out, keepdims=keepdims, initial=initial, where=where)


@implements(numpy.nanmin)
def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the smallest element along some axes, ignoring NaN.

    A slice that is all NaN gives NaN, without NumPy's warning. Where 0.0 and -0.0 tie, the result
    may be either.
    """
    return _extreme(ufuncs.fmin, a, axis, out, keepdims=keepdims, initial=initial, where=where)


def _prepare_search(a: ArrayLike, axis: SupportsIndex | None, worst: float) -> ndarray:
    """Return `a` with `worst` in place of each NaN. A slice that is all NaN raises ValueError."""
    x = to_device(a)
    if is_inexact(x.dtype) and x.size:
        raise_if_any(reductions.all(ufuncs.isnan(x), axis), ValueError, "All-NaN slice encountered")
    return _replace_nan(x, worst)


@implements(numpy.nanargmax)
def nanargmax(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    *,
    keepdims: bool = False,
) -> ndarray:
    """Return the index of the first largest element along an axis, ignoring NaN.

    A slice that is all NaN raises ValueError. To check for one, a call on floating-point input
    waits for the device. Inside `jit` or `vmap`, the error is raised by the next read from the
    device instead.
    """
    return reductions.argmax(_prepare_search(a, axis, -math.inf), axis, out, keepdims=keepdims)


@implements(numpy.nanargmin)
def nanargmin(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    *,
    keepdims: bool = False,
) -> ndarray:
    """Return the index of the first smallest element along an axis, ignoring NaN.

    A slice that is all NaN raises ValueError. To check for one, a call on floating-point input
    waits for the device. Inside `jit` or `vmap`, the error is raised by the next read from the
    device instead.
    """
    return reductions.argmin(_prepare_search(a, axis, math.inf), axis, out, keepdims=keepdims)


def _mask_without_nan(
    x: ndarray, dtype: DTypeLike | None, out: Array | None, where: ArrayLike
) -> ArrayLike:
    """Return the `where` of a mean or a variance, narrowed to the elements that are not NaN."""
    if not is_inexact(x.dtype):
        return where
    if dtype is not None and not is_inexact(as_dtype(dtype)):
        raise TypeError("If a is inexact, then dtype must be inexact")
    if out is not None and not is_inexact(out.dtype):
        raise TypeError("If a is inexact, then out must be inexact")
    is_number = ~ufuncs.isnan(x)
    if where is True or where is NOT_GIVEN:
        return is_number
    return is_number & to_mask(where, stream_for([x]))


@implements(numpy.nanmean)
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ndarray:
    """Return the mean along some axes of the elements that are not NaN.

    A slice that is all NaN gives NaN, without NumPy's warning. The terms are added in another order
    than in NumPy, so the last bits may differ.
    """
    out, x = device_output(out), to_device(a)
    return averages.mean(
        x, axis, dtype, out, keepdims, where=_mask_without_nan(x, dtype, out, where)
    )


def _nan_variance(
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    out: AnyArray | None,
    ddof: float,
    keepdims: bool,
    where: ArrayLike,
    centre: ArrayLike | None,
    correction: float,
    root: bool,
) -> ndarray:
    """Return the variance of the elements that are not NaN, or with `root` its square root."""
    out, x = device_output(out), to_device(a)
    where, may_have_nan = _mask_without_nan(x, dtype, out, where), is_inexact(x.dtype)
    if may_have_nan and centre is not NOT_GIVEN and centre is not None:
        centre = to_device(centre, x.dtype, stream_for([x]))
    found, result, axes = averages.variance(
        _replace_nan(x, 0),
        axis,
        dtype,
        ddof,
        where,
        centre,
        correction,
        math.nan if may_have_nan else 0,
    )
    return averages.deliver_statistic(
        ufuncs.sqrt(found) if root else found, result, axes, keepdims, out
    )


@implements(numpy.nanvar)
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = NOT_GIVEN,
    correction: float = NOT_GIVEN,
) -> ndarray:
    """Return the variance along some axes of the elements that are not NaN.

    A slice with no more than `ddof` such elements gives NaN, without NumPy's warning. The terms are
    added in another order than in NumPy, so the last bits may differ.
    """
    return _nan_variance(a, axis, dtype, out, ddof, keepdims, where, mean, correction, root=False)


@implements(numpy.nanstd)
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = NOT_GIVEN,
    correction: float = NOT_GIVEN,
) -> ndarray:
    """Return the standard deviation along some axes of the elements that are not NaN.

    A slice with no more than `ddof` such elements gives NaN, without NumPy's warning. The terms are
    added in another order than in NumPy, so the last bits may differ.
    """
    return _nan_variance(a, axis, dtype, out, ddof, keepdims, where, mean, correction, root=True)

"""Means, variances and standard deviations that ignore NaN.

A slice that is all NaN gives NumPy's result without NumPy's warning, which would cost a read-back.
"""

from __future__ import annotations

import math

import numpy

from wgarray._array.convert import as_dtype, to_device, to_mask
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN, device_output
from wgarray._numpy.maths.nan_reductions import replace_nan
from wgarray._numpy.statistics import averages
from wgarray._types import ArrayLike, Axes, DTypeLike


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
        replace_nan(x, 0),
        axis,
        dtype,
        ddof,
        where,
        centre,
        correction,
        math.nan if may_have_nan else 0,
    )
    return averages.deliver_statistic(
        ufuncs.root_of_squares(found) if root else found, result, axes, keepdims, out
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

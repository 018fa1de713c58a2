"""Sums, products and extremes that ignore NaN.

A slice that is all NaN gives NumPy's result without NumPy's warning, which would cost a read-back.
"""

from __future__ import annotations

from typing import SupportsIndex

import numpy

from wgarray._array.convert import to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import ufunc
from wgarray._dtypes import is_inexact
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN, device_output
from wgarray._numpy.maths import cumulative, reductions
from wgarray._numpy.sorting import searching
from wgarray._types import ArrayLike, Axes, DTypeLike


def replace_nan(a: ArrayLike, number: float) -> ndarray:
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
    return reductions.sum(replace_nan(a, 0), axis, dtype, out, keepdims, initial, where)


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
    return reductions.prod(replace_nan(a, 1), axis, dtype, out, keepdims, initial, where)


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
    return cumulative.cumsum(replace_nan(a, 0), axis, dtype, out)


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
    return cumulative.cumprod(replace_nan(a, 1), axis, dtype, out)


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

"""Means, weighted averages, variances and standard deviations."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import device_dtype, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements, registry
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._core.value import Value
from wgarray._dtypes import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT32,
    DType,
    component,
    is_complex,
    is_exact,
    is_inexact,
)
from wgarray._engine.apply import stream_for
from wgarray._errors import warn
from wgarray._layouts import Shape
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    NOT_GIVEN,
    as_axes,
    deliver,
    device_output,
    normalize_axis_tuple,
    require_cast,
)
from wgarray._numpy.maths import reductions
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast
from wgarray._primitives.reduce import SUM, reduce
from wgarray._types import ArrayLike, Axes, DTypeLike


def existing_axes(axis: Axes, ndim: int) -> Shape:
    """Return `as_axes(axis, ndim)`, but refuse any axis of a 0-d array, as NumPy's `mean` does."""
    return as_axes(axis, ndim) if ndim or axis is None else normalize_axis_tuple(axis, ndim)


def _count(x: Array, axes: Shape, where: ArrayLike) -> int | ndarray:
    """Return how many elements each result covers.

    With no mask that is one int. With a mask it is an array that keeps the reduced axes.
    """
    mask = reductions.broadcast_mask(where, x)
    if mask is None:
        return _layouts.permute(x._layout, axes).size
    return reductions.sum(wrap(mask), axes, UINT32, keepdims=True)


def _average(
    x: ndarray, axes: Shape, work: DType, where: ArrayLike, count: float | ndarray
) -> ndarray:
    """Return the sum along `axes`, made in dtype `work`, divided by `count`. The axes are kept."""
    if where is True and work == x.dtype and is_inexact(work):  # the usual call
        return core.result(views.unsqueeze(reduce(SUM, x, axes), axes)) / count
    total = reductions.sum(x, axes, work, keepdims=True, where=where)
    if is_inexact(work) and isinstance(count, Array):
        count = to_device(count, component(work))
    return total / count


def moment_dtypes(given: DType, dtype: DTypeLike | None) -> tuple[DType, DType]:
    """Return the dtype to compute a mean or a variance in, and the dtype of the result.

    They differ only for float16, which is too narrow to hold a count.
    """
    result = device_dtype(dtype) if dtype is not None else given if is_inexact(given) else FLOAT64
    return FLOAT32 if result == FLOAT16 else result, result


def deliver_statistic(
    value: Value, dtype: DType, axes: Shape, keepdims: bool, out: Array | None
) -> ndarray:
    """Return a statistic that still has its reduced axes as `dtype`, `keepdims` and `out` ask."""
    value = views.permute(value, [axis for axis in range(value.ndim) if axis not in axes])
    return deliver(
        reductions.with_kept_axes(value if out is not None else cast(value, dtype), axes, keepdims),
        out,
    )


@implements(numpy.mean)
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ndarray:
    """Return the arithmetic mean along some axes, by default all.

    The terms are added in another order than in NumPy, so the last bits may differ. If `where`
    leaves a slice empty, its mean is NaN, without NumPy's warning.
    """
    out, x = device_output(out), to_device(a)
    axes, (work, result) = existing_axes(axis, x.ndim), moment_dtypes(x.dtype, dtype)
    count = _count(x, axes, where)
    if isinstance(count, int) and not count:
        warn("Mean of empty slice", RuntimeWarning)
    return deliver_statistic(_average(x, axes, work, where, count), result, axes, keepdims, out)


def variance(
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    ddof: float,
    where: ArrayLike,
    centre: ArrayLike | None,
    correction: float,
    no_freedom: float = 0,
) -> tuple[ndarray, DType, Shape]:
    """Return the variance with its reduced axes kept, the result's dtype, and those axes.

    `centre` is the caller's `mean` argument. `no_freedom` is the divisor for a slice in which
    `ddof` leaves no degrees of freedom.
    """
    if correction is not NOT_GIVEN:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    if type(ddof) is not int and numpy.ndim(ddof):
        raise ValueError("ddof must be one number")
    x = to_device(a)
    axes, (work, result) = existing_axes(axis, x.ndim), moment_dtypes(x.dtype, dtype)
    count = _count(x, axes, where)
    if isinstance(count, int) and ddof >= count:
        warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
    if centre is NOT_GIVEN or centre is None:
        deviation = x - _average(x, axes, work, where, count).astype(work, copy=False)
    else:
        deviation = x - centre
        if deviation.shape != x.shape:
            raise ValueError(f"a mean of shape {numpy.shape(centre)} does not fit {x.shape}")
        if is_complex(deviation.dtype) and not is_complex(x.dtype):
            raise TypeError("the mean of real numbers cannot be complex")
        if dtype is None and is_inexact(x.dtype):
            work, result = moment_dtypes(deviation.dtype, None)
    if is_complex(deviation.dtype):
        squares = deviation.real * deviation.real + deviation.imag * deviation.imag
    else:
        squares = deviation * deviation
    if isinstance(count, Array):
        count = to_device(count, component(numpy.result_type(work, 1.0)))
    # The count is on the device only if there is a mask, and NumPy dispatches on that.
    freedom: Any = numpy.where(count > ddof, count - ddof, no_freedom)
    freedom = freedom if isinstance(freedom, Array) else freedom.item()
    spread = _average(squares, axes, component(work), where, freedom)
    return spread, result if dtype is not None else component(result), axes


@implements(numpy.var)
def var(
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
    """Return the variance along some axes, dividing by the number of elements minus `ddof`.

    The terms are added in another order than in NumPy, so the last bits may differ. If `where`
    leaves a slice no degrees of freedom, NumPy's warning is not given.
    """
    out = device_output(out)
    return deliver_statistic(
        *variance(a, axis, dtype, ddof, where, mean, correction), keepdims, out
    )


@implements(numpy.std)
def std(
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
    """Return the standard deviation along some axes, which is the square root of `var`.

    The terms are added in another order than in NumPy, so the last bits may differ. If `where`
    leaves a slice no degrees of freedom, NumPy's warning is not given.
    """
    out = device_output(out)
    spread, result, axes = variance(a, axis, dtype, ddof, where, mean, correction)
    if spread.ndim > len(axes) and out is None:
        require_cast(spread.dtype, result, "same_kind")
    return deliver_statistic(ufuncs.root_of_squares(spread), result, axes, keepdims, out)


def aligned_weights(weights: ArrayLike, x: Array, axis: Axes) -> ndarray:
    """Return weights as a device array that broadcasts against `x`.

    They must have the shape of `x`, or the lengths of the axes in `axis`, in the order given there.
    """
    w = to_device(weights, None, stream_for([x]))
    if w.shape == x.shape:
        return w
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, x.ndim)
    if w.shape != tuple(x.shape[place] for place in axes):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    others = [place for place in range(x.ndim) if place not in axes]
    return wrap(views.unsqueeze(views.permute(w, numpy.argsort(axes).tolist()), others))


# fmt: off
@overload
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None,
    returned: Literal[False] = False, *, keepdims: bool = False,
) -> ndarray: ...
@overload
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None,
    *, returned: Literal[True], keepdims: bool = False,
) -> tuple[ndarray, ndarray]: ...
@overload
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None,
    returned: bool = False, *, keepdims: bool = False,
) -> Any: ...
# fmt: on
@implements(numpy.average)
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> ndarray | tuple[ndarray, ndarray]:
    """Return the weighted mean along some axes, and the sum of the weights if `returned` is true.

    The terms are added in another order than in NumPy, so the last bits may differ.

    Weights that sum to zero raise ZeroDivisionError. To check for that, a call with `weights` waits
    for the device. Inside `jit` or `vmap`, the error is raised when the result is read instead.
    """
    x = to_device(a)
    axis = tuple(axis) if isinstance(axis, list) else axis
    axes = existing_axes(axis, x.ndim)
    if weights is None:
        found = mean(x, axes, keepdims=keepdims)
        total = to_device(_count(x, axes, True), found.dtype, stream_for([x]))
    else:
        w = aligned_weights(weights, x, axis)
        dtype = numpy.result_type(x.dtype, w.dtype, *([FLOAT64] if is_exact(x.dtype) else []))
        scaled = wrap(cast(w, dtype))
        total = reductions.sum(scaled, axes, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        total = unless_any(total, total == 0, ZeroDivisionError, message)
        found = reductions.sum(x * scaled, axes, keepdims=keepdims) / total
    if not returned:
        return found
    return found, core.result(registry[numpy.full](found.shape, total))

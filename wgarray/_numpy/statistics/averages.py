"""Means and variances."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import device_dtype, to_device
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements, registry
from wgarray._array.value_checks import raise_if_any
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
from wgarray._numpy.arguments.common import NOT_GIVEN, as_axes, deliver, device_output, require_cast
from wgarray._numpy.maths import reductions
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast
from wgarray._primitives.reduce import SUM, reduce


def existing_axes(axis: Any, ndim: int) -> Shape:
    """Unlike a sum, a statistic accepts no axis for an array that has none."""
    return as_axes(axis, ndim) if ndim or axis is None else normalize_axis_tuple(axis, ndim)


def _count(x: Array, axes: Shape, where: Any) -> Any:
    """How many elements each result covers, with the reduced axes kept."""
    mask = reductions.spread_mask(where, x)
    if mask is None:
        return _layouts.permute(x._layout, axes).size
    return reductions.sum(wrap(mask), axes, UINT32, keepdims=True)


def _average(x: Any, axes: Shape, work: DType, where: Any, count: Any) -> Any:
    """A sum over a count, with the reduced axes kept."""
    if where is True and work == x.dtype and is_inexact(work):  # the usual call
        return core.result(views.unsqueeze(reduce(SUM, x, axes), axes)) / count
    total = reductions.sum(x, axes, work, keepdims=True, where=where)
    if is_inexact(work) and isinstance(count, Array):
        count = to_device(count, component(work))
    return total / count


def moment_dtypes(given: DType, dtype: Any) -> tuple[DType, DType]:
    """The dtypes of the arithmetic and of the result. float16 is too narrow to hold a count."""
    result = device_dtype(dtype) if dtype is not None else given if is_inexact(given) else FLOAT64
    return FLOAT32 if result == FLOAT16 else result, result


def finish(value: Value, dtype: DType, axes: Shape, keepdims: Any, out: Array | None) -> Any:
    value = views.permute(value, [axis for axis in range(value.ndim) if axis not in axes])
    return deliver(
        reductions.with_kept_axes(value if out is not None else cast(value, dtype), axes, keepdims),
        out,
    )


@implements(numpy.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    """The sum along axes over the number of its terms."""
    out, x = device_output(out), to_device(a)
    axes, (work, result) = existing_axes(axis, x.ndim), moment_dtypes(x.dtype, dtype)
    count = _count(x, axes, where)
    if isinstance(count, int) and not count:
        warn("Mean of empty slice", RuntimeWarning)
    return finish(_average(x, axes, work, where, count), result, axes, keepdims, out)


def variance(
    a: Any,
    axis: Any,
    dtype: Any,
    ddof: Any,
    where: Any,
    centre: Any,
    correction: Any,
    no_freedom: float = 0,
) -> tuple[Any, DType, Shape]:
    """The arguments of `finish`. `no_freedom` is the divisor where `ddof` leaves nothing."""
    if correction is not NOT_GIVEN:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    if type(ddof) is not int and numpy.ndim(ddof):
        raise ValueError("ddof must be one number")
    x: Any = to_device(a)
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
    freedom = numpy.where(count > ddof, count - ddof, no_freedom)
    freedom = freedom if isinstance(freedom, Array) else freedom.item()
    spread = _average(squares, axes, component(work), where, freedom)
    return spread, result if dtype is not None else component(result), axes


@implements(numpy.var)
def var(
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
    """The variance along axes: summed squared deviations over the count less `ddof`."""
    out = device_output(out)
    return finish(*variance(a, axis, dtype, ddof, where, mean, correction), keepdims, out)


@implements(numpy.std)
def std(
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
    """The standard deviation along axes: the square root of `var`."""
    out = device_output(out)
    spread, result, axes = variance(a, axis, dtype, ddof, where, mean, correction)
    if spread.ndim > len(axes) and out is None:
        require_cast(spread.dtype, result, "same_kind")
    return finish(numpy.sqrt(spread), result, axes, keepdims, out)


def aligned_weights(weights: Any, x: Array, axis: Any) -> Any:
    """Weights for all of `x` or for some axes in the order given, as a view that broadcasts."""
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


@implements(numpy.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    """The mean along axes, with optional weights."""
    x: Any = to_device(a)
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
        raise_if_any(total == 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        found = reductions.sum(x * scaled, axes, keepdims=keepdims) / total
    if not returned:
        return found
    return found, core.result(registry[numpy.full](found.shape, total))

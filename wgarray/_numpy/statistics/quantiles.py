"""Medians and quantiles, which are selected from rows, or picked from sorted ones.

A rank is a position in a sorted row. Ranks are computed with NumPy's own functions, which dispatch
on their arguments. So that work stays on the host unless the quantiles or the rows' lengths are on
the device.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal, TypeAlias

import numpy

from wgarray._array.convert import to_device
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT64, INT64, UINT32, is_complex, is_float, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._layouts import Shape
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN, deliver, device_output, require_cast
from wgarray._numpy.arguments.operands import as_parameter
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.maths import cumulative, reductions
from wgarray._numpy.maths.reductions import max, min
from wgarray._numpy.sorting import searching
from wgarray._numpy.statistics import averages, nan_averages
from wgarray._primitives import views
from wgarray._primitives.elementwise import copy, fill
from wgarray._primitives.gather import gather
from wgarray._primitives.reduce import MAX
from wgarray._primitives.scan import scan
from wgarray._primitives.select import is_better_selected, ranked_positions
from wgarray._primitives.sort import reordered, sorted_along, sorting_order
from wgarray._types import ArrayLike, Axes

QuantileMethod: TypeAlias = Literal[
    "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf",
    "hazen", "weibull", "linear", "median_unbiased", "normal_unbiased", "lower", "higher",
    "midpoint", "nearest",
]  # fmt: skip

# The alpha and beta of each method that Hyndman and Fan define by its plotting positions.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": numpy.floor, "higher": numpy.ceil, "nearest": numpy.rint}
_METHODS = (
    "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "linear", "midpoint",
    *_PLOTTING_POSITIONS, *_ROUNDINGS,
)  # fmt: skip


def _axes(axis: Axes, ndim: int) -> Shape:
    """Return an `axis` argument, which may be a list, as sorted axes."""
    return averages.existing_axes(tuple(axis) if isinstance(axis, list) else axis, ndim)


def _as_rows(x: Array, axes: Shape) -> ndarray:
    """Return `x` with `axes` merged into one axis, which comes last."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (*(x.shape[axis] for axis in others), math.prod(x.shape[axis] for axis in axes))
    return wrap(views.reshape(views.permute(x, [*others, *axes]), shape))


def _lengths(rows: ndarray, skip_nan: bool) -> int | ndarray:
    """Return how many elements of each row count. A row that is all NaN counts one."""
    if not skip_nan:
        return rows.shape[-1]
    return ufuncs.maximum(reductions.sum(~ufuncs.isnan(rows), -1, UINT32), 1)


def _pick(rows: ndarray, ranks: ArrayLike) -> ndarray:
    """Return the element of each row at each rank.

    The ranks broadcast against the rows' leading axes. They must be in bounds, which is not
    checked.
    """
    ranks = to_device(ranks, UINT32, stream_for([rows]))
    *strides, step = rows._layout.strides
    starts = views.restride(rows, rows.shape[:-1], tuple(strides))
    ranks = ranks if step == 1 else ranks * (step % 2**32)
    shape = numpy.broadcast_shapes(ranks.shape, starts.shape)
    return wrap(gather(views.broadcast(starts, shape), ranks, distinct=False))


def _selected(rows: ndarray, ranks: list[Any], leads: list[Shape]) -> list[ndarray]:
    """Select all of some ranks at once. Each array of them has `leads` before the rows' axes."""
    stream, outer, sizes = stream_for([rows]), rows.shape[:-1], [math.prod(x) for x in leads]
    if any(isinstance(x, Array) for x in ranks):
        spread = (
            shapes.broadcast_to(to_device(x, UINT32, stream), lead + outer).reshape(size, *outer)
            for x, lead, size in zip(ranks, leads, sizes)
        )
        targets = shapes.moveaxis(joining.concatenate(list(spread)), 0, -1)
    else:
        targets = to_device(numpy.concatenate([numpy.ravel(x) for x in ranks]), UINT32, stream)
    found = _pick(rows, shapes.moveaxis(wrap(ranked_positions(rows, targets)), -1, 0))
    parts = zip(itertools.accumulate(sizes), sizes, leads)
    return [found[stop - size : stop].reshape(lead + outer) for stop, size, lead in parts]


def _ranked(
    rows: ndarray, ranks: list[Any], skip_nan: bool
) -> tuple[list[ndarray], ndarray | None]:
    """Return what `_pick` would from the sorted rows, for each of some arrays of ranks.

    Also return the last of each sorted row, if a NaN there would be the row's result.
    """
    needs_last = is_inexact(rows.dtype) and not skip_nan
    wanted = [*ranks, rows.shape[-1] - 1] if needs_last else ranks
    leads = [getattr(x, "shape", ())[: 1 - rows.ndim or None] for x in wanted]
    if is_better_selected(rows, sum(map(math.prod, leads))):
        found = _selected(rows, wanted, leads)
        return found[: len(ranks)], found[-1] if needs_last else None
    rows = wrap(sorted_along(rows, rows.ndim - 1))
    return [_pick(rows, x) for x in ranks], rows[..., -1] if needs_last else None


def _with_nan(found: ndarray, last: ndarray | None) -> ndarray:
    """Return `found`, with NaN for each row whose last element in sorted order is given and NaN."""
    return found if last is None else searching.where(ufuncs.isnan(last), last, found)


def _finish(
    found: Value, axes: Shape, keepdims: bool, out: ndarray | None, as_array: bool = False
) -> ndarray:
    """Return a result as `keepdims` and `out` ask. With `as_array` it is never a scalar."""
    if keepdims is not NOT_GIVEN and keepdims:
        found, as_array = copy(views.unsqueeze(found, axes)), True
    return wrap(found) if as_array and out is None else deliver(found, out)


def _median(
    a: ArrayLike, axis: Axes, out: AnyArray | None, keepdims: bool, skip_nan: bool
) -> ndarray:
    out, x = device_output(out), to_device(a)
    if skip_nan and not x.size:
        return nan_averages.nanmean(x, axis, None, out, keepdims)
    axes, skip_nan = _axes(axis, x.ndim), skip_nan and is_inexact(x.dtype)
    if not x.size:
        return averages.mean(x, axes, None, out, keepdims)
    rows, (work, result) = _as_rows(x, axes), averages.moment_dtypes(x.dtype, None)
    length = _lengths(rows, skip_nan)
    middle, last = _ranked(rows, [(length - 1) // 2, length // 2], skip_nan)
    low, high = (y.astype(work) for y in middle)
    found = searching.where(length % 2 == 1, low, (low + high) / 2).astype(result)
    return _finish(_with_nan(found, last), axes, keepdims, out)


@implements(numpy.median)
def median(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> ndarray:
    """Return the middle value along some axes, or the mean of the middle two.

    `overwrite_input` is ignored: `a` never changes.
    """
    return _median(a, axis, out, keepdims, skip_nan=False)


@implements(numpy.nanmedian)
def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> ndarray:
    """Return the median along some axes of the elements that are not NaN.

    `overwrite_input` is ignored: `a` never changes. A slice that is all NaN gives NaN, without
    NumPy's warning.
    """
    return _median(a, axis, out, keepdims, skip_nan=True)


def _rank_and_weight(
    method: str, length: int | ndarray, q: AnyArray
) -> tuple[AnyArray, AnyArray | None]:
    """Return the rank of each quantile, and the weight of the element after that rank.

    A rank may be just outside its row. The weight is None if the method does not interpolate.
    """

    def times_q(n: int | ndarray) -> Any:
        return (to_device(n, q.dtype) if isinstance(n, Array) else n) * q

    if method in _ROUNDINGS:
        return _ROUNDINGS[method](times_q(length - 1)), None
    if method == "inverted_cdf":
        return numpy.ceil(times_q(length) - 1), None
    if method == "closest_observation":  # a tie goes to the even rank, counting from one
        place = times_q(length) - 1 - 0.5
        rank = numpy.floor(place)
        return numpy.where((rank == place) & (rank % 2 == 1), rank, rank + 1), None
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        place = times_q(length) + (alpha + q * (1 - alpha - beta)) - 1
    else:
        place = times_q(length) - 1 if method == "averaged_inverted_cdf" else times_q(length - 1)
    rank = numpy.floor(place)
    if method == "linear" and q.dtype == INT64:
        return rank, None
    if method == "midpoint":
        return rank, numpy.sign(place - rank) / 2
    if method == "averaged_inverted_cdf":
        return rank, numpy.where(place == rank, 0.5, 1).astype(place.dtype)
    return rank, place - rank


def _unweighted(
    rows: ndarray,
    skip_nan: bool,
    q: AnyArray,
    method: str,
    is_weak: bool,
    out: ndarray | None,
) -> tuple[ndarray, ndarray | None]:
    """Return the quantiles of some rows, and the argument for `_with_nan`.

    `is_weak` says that `q` was a Python number, which does not widen the result's dtype.
    """
    stream, length = stream_for([rows]), _lengths(rows, skip_nan)
    if isinstance(length, Array):
        q = to_device(q, None, stream)
    rank, weight = _rank_and_weight(method, length, q)
    rank = rank.astype(INT64)
    ranks = [numpy.clip(x, 0, length - 1) for x in ([rank] if weight is None else [rank, rank + 1])]
    picked, last = _ranked(rows, ranks, skip_nan)
    if weight is None:
        return picked[0], last
    low, high = picked
    # Starting from the nearer end keeps the result between the two.
    is_nearer_high = weight >= 0.5
    step = numpy.where(is_nearer_high, -(1 - weight), weight)
    if is_weak:
        step = step.astype(numpy.result_type(rows.dtype, 1.0))
    found = searching.where(is_nearer_high, high, low) + (high - low) * step
    if out is not None:
        require_cast(found.dtype, out.dtype, "same_kind")
    return found, last


def _count_below(rows: ndarray, limits: AnyArray) -> ndarray:
    """Return how many elements of each ascending row are below each limit, by binary search.

    The last element is never counted, so the result is a valid rank.
    """
    found = wrap(fill((), 0, UINT32, stream_for([rows])))
    left = rows.shape[-1]
    while left > 1:
        half = left // 2
        found = searching.where(_pick(rows, found + (half - 1)) < limits, found + half, found)
        left -= half
    return shapes.broadcast_to(found, numpy.broadcast_shapes(limits.shape, rows.shape[:-1]))


def _weighted(
    x: Array, axes: Shape, weights: ndarray, q: AnyArray, skip_nan: bool
) -> tuple[ndarray, ndarray]:
    """Return the weighted quantiles by the method "inverted_cdf", and the sorted rows."""
    rows, last = _as_rows(x, axes), x.ndim - len(axes)
    order = sorting_order(rows, last)
    weights = _as_rows(shapes.broadcast_to(weights, x.shape), axes)
    rows, weights = (wrap(reordered(values, order, last)) for values in (rows, weights))
    if skip_nan:
        weights = searching.where(ufuncs.isnan(rows), False, weights)
    totals = cumulative.cumsum(weights, -1, FLOAT64)
    is_usable = ufuncs.isfinite(totals[..., -1]) & (totals[..., -1] > 0)
    is_usable = is_usable | ufuncs.isnan(rows[..., 0]) if skip_nan else is_usable
    totals = unless_any(
        totals, ~is_usable, ValueError, "Weights included NaN, inf or were all zero."
    )
    # A parallel sum may move by a rounding error where a weight is zero. Such an element must
    # never be picked, not even for the quantile 0.
    totals = wrap(scan(MAX, searching.where(weights > 0, totals, 0), last))
    shares = (totals / totals[..., -1:]).astype(q.dtype if is_float(q.dtype) else FLOAT64)
    return _pick(rows, _count_below(searching.where(shares == 0, -1, shares), q)), rows


def _checked_quantiles(q: ArrayLike, x: Array, scale: int) -> AnyArray:
    """Check that `q` lies from 0 to `scale`, and return it divided by `scale`."""
    if is_complex(x.dtype):
        raise TypeError("a must be an array of real numbers")
    q = as_parameter(q, stream_for([x]))
    if is_complex(q.dtype):
        raise TypeError("q must be an array of real numbers")
    if scale != 1:
        q = q / scale
    name = "Quantiles" if scale == 1 else "Percentiles"
    q = unless_any(
        q, ~((q >= 0) & (q <= 1)), ValueError, f"{name} must be in the range [0, {scale}]"
    )
    return q if is_float(q.dtype) else q.astype(INT64)


def _checked_weights(weights: ArrayLike, x: Array, axis: Axes, method: str) -> ndarray:
    """Check the weights of a quantile, and return them so that they broadcast against `x`."""
    if method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    weights = averages.aligned_weights(weights, x, axis)
    return unless_any(weights, weights < 0, ValueError, "Weights must be non-negative.")


def _quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes,
    out: AnyArray | None,
    method: str,
    keepdims: bool,
    weights: ArrayLike | None,
    scale: int = 1,
    skip_nan: bool = False,
) -> ndarray:
    """Compute any of the four quantile functions. `scale` is 100 for percentiles."""
    out, x = device_output(out), to_device(a)
    is_weak, q = type(promoted_as(q)) in (int, float), _checked_quantiles(q, x, scale)
    if weights is not None:
        weights = _checked_weights(weights, x, axis, method)
    if skip_nan and not x.size:
        return nan_averages.nanmean(x, axis, None, out, keepdims)
    axes = _axes(axis, x.ndim)
    if q.ndim > 2:
        raise ValueError("q must be a scalar or 1d")
    if method not in {*_METHODS}:  # a set, so that a list or an array is a TypeError
        raise ValueError(f"{method!r} is not a valid method. Use one of: {_METHODS}")
    if 0 in (x.shape[axis] for axis in axes):
        raise IndexError("index -1 is out of bounds for axis 0 with size 0")
    kept = tuple(q.ndim + axis for axis in axes)
    q = q.reshape(q.shape + (1,) * (x.ndim - len(axes)))
    may_have_nan = skip_nan and is_inexact(x.dtype)
    if weights is None:
        rows, typed = _as_rows(x, axes), None if skip_nan else out
        found, last = _unweighted(rows, may_have_nan, q, method, is_weak, typed)
        if out is not None and keepdims in (False, NOT_GIVEN):  # NumPy writes it by a ufunc
            found = shapes.broadcast_to(found, out.shape)
    else:
        found, rows = _weighted(x, axes, weights, q, may_have_nan)
        last = rows[..., -1] if is_inexact(x.dtype) and not skip_nan else None
    return _finish(_with_nan(found, last), kept, keepdims, out, as_array=weights is not None)


@implements(numpy.quantile)
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> ndarray:
    """Return the values below which the fractions `q` of the data lie, for `q` from 0 to 1.

    `overwrite_input` is ignored: `a` never changes.

    If `q` is a device array or `weights` is given, the call waits for the device to check the
    values. Inside `jit` or `vmap`, a bad value is reported when the result is read instead.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights)


@implements(numpy.percentile)
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> ndarray:
    """Return the values below which `q` per cent of the data lie, for `q` from 0 to 100.

    `overwrite_input` is ignored: `a` never changes.

    If `q` is a device array or `weights` is given, the call waits for the device to check the
    values. Inside `jit` or `vmap`, a bad value is reported when the result is read instead.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, scale=100)


@implements(numpy.nanquantile)
def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> ndarray:
    """Return the quantiles `q`, from 0 to 1, of the elements that are not NaN.

    `overwrite_input` is ignored: `a` never changes. A slice that is all NaN gives NaN, without
    NumPy's warning.

    If `q` is a device array or `weights` is given, the call waits for the device to check the
    values. Inside `jit` or `vmap`, a bad value is reported when the result is read instead.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, skip_nan=True)


@implements(numpy.nanpercentile)
def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> ndarray:
    """Return the percentiles `q`, from 0 to 100, of the elements that are not NaN.

    `overwrite_input` is ignored: `a` never changes. A slice that is all NaN gives NaN, without
    NumPy's warning.

    If `q` is a device array or `weights` is given, the call waits for the device to check the
    values. Inside `jit` or `vmap`, a bad value is reported when the result is read instead.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, scale=100, skip_nan=True)


@implements(numpy.ptp)
def ptp(
    a: ArrayLike, axis: Axes = None, out: AnyArray | None = None, keepdims: bool = False
) -> ndarray:
    """Return the largest element minus the smallest along some axes, by default all."""
    out, x = device_output(out), to_device(a)
    found = max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)
    if out is not None:
        require_cast(numpy.promote_types(found.dtype, out.dtype), out.dtype, "same_kind")
    return deliver(found, out)

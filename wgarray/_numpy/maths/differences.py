"""Differences, derivatives and integrals of sampled functions, and the unwrapping of phases."""

from __future__ import annotations

import math
import operator
from typing import Any, SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array.convert import convert, stream_among, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._codegen.scalar.value import select
from wgarray._core.trace import in_progress, requires_grad
from wgarray._dtypes import FLOAT64, UINT32, DType, component, is_bool, is_inexact, is_integer
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.common import NOT_GIVEN, normalize_axis_index, normalize_axis_tuple
from wgarray._numpy.arguments.operands import beside
from wgarray._numpy.arguments.slopes import differentiated_as
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.maths.cumulative import cumsum
from wgarray._numpy.sorting import searching
from wgarray._primitives.assign import concatenate
from wgarray._primitives.bounded import spans_buffers
from wgarray._primitives.elementwise import evaluate, positions
from wgarray._primitives.gather import gather
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._types import ArrayLike, Axes

_STEP_UNLESS = ScalarFunction(
    "step_unless", {"u": lambda i, end, step: select(i == end, 0, step)}, closed=True
)
_DISTANCE = ScalarFunction(
    "neighbours_distance",
    {"u": lambda i, last, one, two: select((i == 0) | (i == last), one, two)},
    closed=True,
)


def _integers_as_floats(x: ndarray) -> ndarray:
    """Return `x`, converted to float64 if it holds integers."""
    return x.astype(FLOAT64) if is_integer(x.dtype) else x


def _slice_along(x: ndarray, axis: int, start: int | None, stop: int | None) -> ndarray:
    """Return the slice `start:stop` of `x` along an axis."""
    return x[(slice(None),) * axis + (slice(start, stop),)]


def _gaps(f: ndarray, axis: int, spacing: Any) -> float | ndarray:
    """Return the distance between samples: one number, or an array that broadcasts along `axis`."""
    spacing = beside(spacing, f)
    if not numpy.ndim(spacing):
        return spacing
    if spacing.ndim != 1:
        raise ValueError("distances must be either scalars or 1d")
    if len(spacing) != f.shape[axis]:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    gaps = diff(_integers_as_floats(spacing))
    return gaps.reshape(gaps.shape + (1,) * (f.ndim - 1 - axis))


def _central_differences(f: ndarray, axis: int, gap: float) -> ndarray:
    """Return the slope between each sample's neighbours, of which an end is one of its own.

    The ends take the same formula as the rest, so the derivatives along all axes share one pass.
    """
    unit = tuple(int(other == axis) for other in range(f.ndim))
    index = positions(_layouts.strided(f.shape, unit, UINT32), stream_for([f]))
    last, stride = f.shape[axis] - 1, f._layout.strides[axis]
    later, earlier = (
        wrap(gather(f, _STEP_UNLESS(index, end, step % 2**32), distinct=False))
        for end, step in ((last, stride), (0, -stride))
    )
    real = component(f.dtype)
    distance = evaluate(
        _DISTANCE, (index, last, gap, 2.0 * gap), (UINT32, UINT32, real, real), real
    )
    return (later - earlier) / wrap(distance)


def _derivative(f: ndarray, axis: int, gaps: Any, edge_order: int, dtype: DType) -> ndarray:
    """Return the derivative along an axis of the parabola through each three neighbouring samples.

    `gaps` comes from `_gaps`. The formulas are written with divided differences. If `edge_order` is
    1, each end has the slope of the line through its two samples.
    """
    if f.shape[axis] < max(edge_order, 1) + 1:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient, "
            "at least (edge_order + 1) elements are required."
        )
    is_plain = type(gaps) in (int, float) and edge_order == 1 and f.dtype == dtype and f.size
    # Slices have cheaper derivatives than a gather, and can be exported.
    if is_plain and not (requires_grad(f) or in_progress() or spans_buffers(f)):
        return _central_differences(f, axis, gaps)
    uneven = numpy.ndim(gaps) > 0
    if uneven and not is_bool(f.dtype):  # booleans cannot be subtracted
        f = to_device(f, numpy.promote_types(f.dtype, gaps.dtype))

    def gap(start: int | None, stop: int | None) -> Any:
        return gaps[start:stop] if uneven else gaps

    def slope(start: int | None, stop: int | None) -> ndarray:
        later, earlier = (
            _slice_along(_slice_along(f, axis, *s), axis, start, stop) for s in ((1, None), (0, -1))
        )
        return (later - earlier) / gap(start, stop)

    def edge(outer: tuple[int, int | None], inner: tuple[int, int]) -> ndarray:
        found = slope(*outer)
        if edge_order == 1:
            return found
        return found + (found - slope(*inner)) * (gap(*outer) / (gap(*outer) + gap(*inner)))

    before, after = gap(0, -1), gap(1, None)
    middle = (_slice_along(f, axis, 2, None) - _slice_along(f, axis, 0, -2)) / (2.0 * before)
    if uneven:  # with equal gaps the sample itself has no weight, and its NaN must not spread
        weighted = (slope(0, -1) * after + slope(1, None) * before) / (before + after)
        middle = searching.where((gaps == gaps[:1]).all(), middle, weighted)
        if isinstance(gaps, ndarray) and requires_grad(gaps):  # equal gaps may part
            middle = differentiated_as(middle, weighted)
    parts = edge((0, 1), (1, 2)), middle, edge((-1, None), (-2, -1))
    return wrap(concatenate([convert(x, dtype) for x in parts], axis, dtype))


@implements(numpy.gradient)
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """Estimate the derivatives of sampled values along each axis, by finite differences.

    The result is an array for one axis, and a tuple of arrays for several. To differentiate a
    function, use `grad`.
    """
    f = _integers_as_floats(to_device(f, None, stream_among((f, *varargs))))
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if not varargs or (len(varargs) == 1 and not numpy.ndim(varargs[0])):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    gaps = [_gaps(f, own, spacing) for own, spacing in zip(axes, varargs)]
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    dtype = f.dtype if is_inexact(f.dtype) else FLOAT64
    found = tuple(_derivative(f, own, gap, edge_order, dtype) for own, gap in zip(axes, gaps))
    return found[0] if len(found) == 1 else found


@implements(numpy.trapezoid)
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> ndarray:
    """Integrate sampled values along an axis by the trapezoid rule.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    y = to_device(y, None, stream_among((y, x, dx)))
    own = range(y.ndim)[axis]  # NumPy raises a plain IndexError
    if x is None:
        widths = beside(dx, y)
    elif numpy.ndim(x) == 1:
        widths = diff(beside(x, y))[(...,) + (None,) * (y.ndim - 1 - own)]
    else:
        widths = diff(to_device(x, None, stream_among([y])), axis=axis)
    return (widths * (_slice_along(y, own, 1, None) + _slice_along(y, own, 0, -1)) / 2.0).sum(axis)


@implements(numpy.ediff1d)
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> ndarray:
    """Return the differences between neighbours in the flattened array, with optional ends."""
    x = to_device(ary, None, stream_among((ary, to_end, to_begin)))
    x = x.reshape(-1)

    def extra(given: ArrayLike | None, name: str) -> list[ndarray]:
        if given is None:
            return []
        values = to_device(given, None, stream_among([x]))
        if not numpy.can_cast(values.dtype, x.dtype, "same_kind"):
            raise TypeError(
                f"dtype of `{name}` must be compatible with input `ary` under the `same_kind` rule."
            )
        return [values.reshape(-1)]

    first, last = extra(to_begin, "to_begin"), extra(to_end, "to_end")
    return wrap(concatenate([*first, x[1:] - x[:-1], *last], 0, x.dtype))


@implements(numpy.unwrap)
def unwrap(
    p: ArrayLike,
    discont: float | ndarray | None = None,
    axis: int = -1,
    *,
    period: float | ndarray = 2 * math.pi,
) -> ndarray:
    """Return a periodic signal with its jumps removed by adding whole periods.

    The corrections are added in another order than in NumPy, so the last bits may differ.
    """
    p = to_device(p)
    steps, period = diff(p, axis=axis), beside(period, p)
    dtype, axis = numpy.result_type(steps, period), axis % p.ndim
    half, tied = period / 2, True
    limit = half if discont is None else beside(discont, p)
    if is_integer(dtype):
        half, tied = period // 2, period % 2 == 0
    shortest = (steps - -half) % period + -half
    # A step of exactly half a period keeps its direction.
    shortest = searching.where((shortest == -half) & (steps > 0) & tied, half, shortest)
    corrections = cumsum(searching.where(abs(steps) < limit, 0, shortest - steps), axis)
    parts = _slice_along(p, axis, 0, 1), _slice_along(p, axis, 1, None) + corrections
    return wrap(concatenate(parts, axis, dtype))


@implements(numpy.diff)
def diff(
    a: ArrayLike,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: ArrayLike = NOT_GIVEN,
    append: ArrayLike = NOT_GIVEN,
) -> ndarray:
    """Return each element minus the one before it along an axis, repeated `n` times."""
    order = operator.index(n)
    if order < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if not order:
        return a  # type: ignore[return-value]  # as in NumPy, it is not even converted
    x = to_device(a)
    if not x.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [
        to_device(p, None, stream_for([x]))
        for p in (prepend, x, append)
        if p is not NOT_GIVEN and p is not None
    ]
    if len(parts) > 1:
        x = joining.concatenate(
            [p if p.ndim else shapes.broadcast_to(p, edge) for p in parts], axis
        )
    before = (slice(None),) * axis
    for _ in range(min(order, max(x.shape[axis], 1))):
        later, earlier = x[*before, 1:], x[*before, :-1]
        x = later != earlier if is_bool(x.dtype) else later - earlier
    return x

"""Piecewise linear interpolation."""

from __future__ import annotations

from typing import Any

import numpy

from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array, result, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import COMPLEX128, FLOAT64, DType, is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.common import host_like, require_cast
from wgarray._numpy.arguments.operands import require_vector
from wgarray._numpy.manipulation import joining
from wgarray._numpy.sorting import searching
from wgarray._numpy.sorting.sort import argsort, as_indices
from wgarray._primitives.assign import empty
from wgarray._primitives.search import insertion_points
from wgarray._types import ArrayLike, Number


def _on_segment(x: ndarray, x0: ndarray, x1: ndarray, y0: ndarray, y1: ndarray) -> ndarray:
    """Return the value at `x` of the line through (x0, y0) and (x1, y1)."""
    slope = (y1 - y0) / (x1 - x0)
    from_left, from_right = slope * (x - x0) + y0, slope * (x - x1) + y1
    # An infinite sample gives NaN if the line is measured from it, so the other end is tried too.
    is_flat = (x == x0) | ((y0 == y1) & ~ufuncs.isnan(x))
    return searching.where(
        ufuncs.isnan(from_left), searching.where(is_flat, y0, from_right), from_left
    )


def _interpolate(x: ndarray, xp: ndarray, fp: ndarray) -> ndarray:
    """Interpolate between the samples. The result holds only where `xp[0] <= x < xp[-1]`."""
    segment = wrap(as_indices(insertion_points(xp[1:-1], x, right=True), xp.size - 2))
    x0, x1, y0, y1 = (y[part][segment] for y in (xp, fp) for part in (slice(-1), slice(1, None)))
    if not is_complex(fp.dtype):
        return _on_segment(x, x0, x1, y0, y1)
    found = wrap(empty(x.shape, fp.dtype, x._storage.node.stream))
    found.real = _on_segment(x, x0, x1, y0.real, y1.real)
    found.imag = _on_segment(x, x0, x1, y0.imag, y1.imag)
    return found


def _one_period(xp: ndarray, fp: ndarray, period: float | ndarray) -> tuple[ndarray, ndarray]:
    """Return the samples sorted within one period, with the nearest one repeated at each end."""
    xp = xp % period
    order = argsort(xp)
    xp, fp = xp[order], fp[order]
    return (
        joining.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
        joining.concatenate([fp[-1:], fp, fp[:1]]),
    )


def _end_value(given: Any, default: ndarray, dtype: DType) -> Number | ndarray:
    """Return the value to use beyond one end of the samples, given `left` or `right`."""
    if given is None:
        return default
    if not isinstance(given, Array):
        return complex(given) if is_complex(dtype) else float(given)
    if given.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return to_device(given, dtype)


@implements(numpy.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Number | ndarray | None = None,
    right: Number | ndarray | None = None,
    period: float | ndarray | None = None,
) -> ndarray:
    """Return the values at `x` of the straight lines that join the points (xp, fp).

    `xp` must be ascending unless `period` is given. If `period` is a device scalar, the call waits
    for the device to check that it is not zero.
    """
    x, xp, fp = all_to_device([x, xp, fp])
    if period is not None and period == 0:
        raise ValueError("period must be a non-zero value")
    require_vector(xp)
    require_vector(fp)
    if period is None:
        require_cast(numpy.promote_types(x.dtype, xp.dtype), FLOAT64, "safe")
    if not xp.size or xp.size != fp.size:
        # NumPy raises, except that from 2.5 it gives an empty result if `x` is empty too.
        empty = numpy.interp(host_like(x), host_like(xp), host_like(fp))
        return to_device(empty, None, stream_for([x]))
    dtype = COMPLEX128 if is_complex(fp.dtype) else FLOAT64
    x, xp, fp = to_device(x, FLOAT64), to_device(xp, FLOAT64), to_device(fp, dtype)
    if period is not None:
        given: Any = period  # mypy cannot take `abs` of a union
        x, (xp, fp) = x % abs(given), _one_period(xp, fp, abs(given))
        left = right = None
    x0, x1, y0, y1 = (y[end, ...] for y in (xp, fp) for end in (0, -1))  # views need no dispatch
    left, right = _end_value(left, y0, dtype), _end_value(right, y1, dtype)
    found = y0 if xp.size == 1 else searching.where(x == x1, y1, _interpolate(x, xp, fp))
    return result(searching.where(x < x0, left, searching.where(x > x1, right, found)))

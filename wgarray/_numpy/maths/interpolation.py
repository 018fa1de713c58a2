"""Piecewise linear interpolation."""

from typing import Any

import numpy

from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array, result, wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import COMPLEX128, FLOAT64, DType, is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.common import host_like, require_cast
from wgarray._numpy.maths.convolution import require_vector
from wgarray._numpy.sorting.sort import as_indices
from wgarray._primitives.assign import empty
from wgarray._primitives.search import insertion_points


def _on_segment(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    slope = (y1 - y0) / (x1 - x0)
    from_left, from_right = slope * (x - x0) + y0, slope * (x - x1) + y1
    # An infinity at one end gives NaN when the line is drawn from there.
    level = (x == x0) | ((y0 == y1) & ~numpy.isnan(x))
    return numpy.where(numpy.isnan(from_left), numpy.where(level, y0, from_right), from_left)


def _between(x: Any, xp: Any, fp: Any) -> Any:
    """Right for points from the first sample up to, but not including, the last."""
    segment = wrap(as_indices(insertion_points(xp[1:-1], x, right=True), xp.size - 2))
    x0, x1, y0, y1 = (y[part][segment] for y in (xp, fp) for part in (slice(-1), slice(1, None)))
    if not is_complex(fp.dtype):
        return _on_segment(x, x0, x1, y0, y1)
    found = wrap(empty(x.shape, fp.dtype, x._storage.node.stream))
    found.real = _on_segment(x, x0, x1, y0.real, y1.real)
    found.imag = _on_segment(x, x0, x1, y0.imag, y1.imag)
    return found


def _one_period(xp: Any, fp: Any, period: Any) -> tuple[Any, Any]:
    """The samples in order within a period, and their nearest copies on either side."""
    xp = xp % period
    order = numpy.argsort(xp)
    xp, fp = xp[order], fp[order]
    return (
        numpy.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
        numpy.concatenate([fp[-1:], fp, fp[:1]]),
    )


def _beyond(given: Any, default: Any, dtype: DType) -> Any:
    if given is None:
        return default
    if not isinstance(given, Array):
        return complex(given) if is_complex(dtype) else float(given)
    if given.ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return to_device(given, dtype)


@implements(numpy.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """The values at `x` of the straight lines between points (xp, fp), with `xp` ascending."""
    x, xp, fp = all_to_device([x, xp, fp])
    if period is not None and period == 0:
        raise ValueError("period must be a non-zero value")
    require_vector(xp)
    require_vector(fp)
    if period is None:
        require_cast(numpy.promote_types(x.dtype, xp.dtype), FLOAT64, "safe")
    if not xp.size or xp.size != fp.size:  # NumPy raises, or from 2.5 gives nothing for nothing
        return to_device(numpy.interp(*map(host_like, (x, xp, fp))), None, stream_for([x]))
    dtype = COMPLEX128 if is_complex(fp.dtype) else FLOAT64
    x, xp, fp = to_device(x, FLOAT64), to_device(xp, FLOAT64), to_device(fp, dtype)
    if period is not None:
        x, (xp, fp), left, right = x % abs(period), _one_period(xp, fp, abs(period)), None, None
    left, right = _beyond(left, fp[0], dtype), _beyond(right, fp[-1], dtype)
    found = fp[0] if xp.size == 1 else numpy.where(x == xp[-1], fp[-1], _between(x, xp, fp))
    return result(numpy.where(x < xp[0], left, numpy.where(x > xp[-1], right, found)))

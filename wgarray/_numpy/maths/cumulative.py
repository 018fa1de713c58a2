"""Running totals and differences."""

from typing import Any

import numpy

from wgarray._array.convert import HostOnly, convert, to_device
from wgarray._array.dispatch import implements
from wgarray._dtypes import is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.common import as_axis, deliver, device_output
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths.reductions import working_dtype
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import fill
from wgarray._primitives.reduce import PRODUCT, SUM, Reduction
from wgarray._primitives.scan import scan


def running(kind: Reduction, a: Any, axis: Any, dtype: Any, out: Any, initial: bool = False) -> Any:
    out, x = device_output(out), to_device(a)
    if axis is None or not x.ndim:
        x, axis = shapes.reshape(x, -1), 0 if axis is None else axis
    axis, dtype = as_axis(axis, x.ndim), working_dtype(kind, x.dtype, dtype, out)
    if not kind.combine.supports(dtype):
        raise HostOnly
    found = scan(kind, convert(x, dtype) if is_complex(x.dtype) else x, axis, dtype)
    if initial:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        found = concatenate(
            [fill(shape, kind.identity(dtype), dtype, stream_for([x])), found], axis, dtype
        )
    return deliver(found, out)


@implements(numpy.cumsum, creates=True)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """Running sums along an axis, or through the flattened array."""
    return running(SUM, a, axis, dtype, out)


@implements(numpy.cumprod, creates=True)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """Running products along an axis, or through the flattened array."""
    return running(PRODUCT, a, axis, dtype, out)


def _required(axis: Any, x: Any) -> Any:
    if axis is None and shapes.ndim(x) > 1:
        raise ValueError(
            "For arrays which have more than one dimension ``axis`` argument is required."
        )
    return axis


@implements(numpy.cumulative_sum, creates=True)
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """Running sums along an axis, which may start with the empty sum."""
    return running(SUM, x, _required(axis, x), dtype, out, include_initial)


@implements(numpy.cumulative_prod, creates=True)
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """Running products along an axis, which may start with the empty product."""
    return running(PRODUCT, x, _required(axis, x), dtype, out, include_initial)

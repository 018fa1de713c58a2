"""Cumulative sums and products."""

from __future__ import annotations

from typing import SupportsIndex

import numpy

from wgarray._array.convert import HostOnly, convert, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import as_axis, deliver, device_output
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths.reductions import working_dtype
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import fill
from wgarray._primitives.reduce import PRODUCT, SUM, Reduction
from wgarray._primitives.scan import scan
from wgarray._types import ArrayLike, DTypeLike


def accumulate_along(
    kind: Reduction,
    a: ArrayLike,
    axis: SupportsIndex | None,
    dtype: DTypeLike | None,
    out: AnyArray | None,
    initial: bool = False,
) -> ndarray:
    """Return the running reduction along an axis, or through the flattened array if `axis` is None.

    If `initial` is true, the result starts with the reduction's identity.
    """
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
def cumsum(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the running sums along an axis, or through the flattened array.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    return accumulate_along(SUM, a, axis, dtype, out)


@implements(numpy.cumprod, creates=True)
def cumprod(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the running products along an axis, or through the flattened array.

    The factors are multiplied in another order than in NumPy, so the last bits may differ.
    """
    return accumulate_along(PRODUCT, a, axis, dtype, out)


def _required_axis(axis: SupportsIndex | None, x: ArrayLike) -> SupportsIndex | None:
    """Return `axis`, which may be None only if `x` has at most one axis."""
    if axis is None and shapes.ndim(x) > 1:
        raise ValueError(
            "For arrays which have more than one dimension ``axis`` argument is required."
        )
    return axis


@implements(numpy.cumulative_sum, creates=True)
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    include_initial: bool = False,
) -> ndarray:
    """Return the running sums along an axis, starting from 0 if `include_initial` is true.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    return accumulate_along(SUM, x, _required_axis(axis, x), dtype, out, include_initial)


@implements(numpy.cumulative_prod, creates=True)
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    include_initial: bool = False,
) -> ndarray:
    """Return the running products along an axis, starting from 1 if `include_initial` is true.

    The factors are multiplied in another order than in NumPy, so the last bits may differ.
    """
    return accumulate_along(PRODUCT, x, _required_axis(axis, x), dtype, out, include_initial)

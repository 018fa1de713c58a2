"""Finding the positions of the largest and smallest elements."""

from __future__ import annotations

import math
from typing import SupportsIndex

import numpy

from wgarray._array.convert import to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._dtypes import INT64, is_inexact
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    NOT_GIVEN,
    as_axes,
    as_integer,
    deliver,
    device_output,
    require_cast,
)
from wgarray._numpy.logic import truth
from wgarray._numpy.maths.nan_reductions import replace_nan
from wgarray._numpy.maths.reductions import with_kept_axes
from wgarray._primitives.reduce import ARGMAX, ARGMIN, Reduction, reduce
from wgarray._types import ArrayLike


def _arg_extreme(
    kind: Reduction,
    name: str,
    a: ArrayLike,
    axis: SupportsIndex | None,
    out: AnyArray | None,
    keepdims: bool,
) -> ndarray:
    """Return the position of the first extreme element, for `argmax` and `argmin`."""
    out, x = device_output(out), to_device(a)
    axes = as_axes(axis if axis is None else as_integer(axis), x.ndim)
    if 0 in (x.shape[axis] for axis in axes):
        raise ValueError(f"attempt to get {name} of an empty sequence")
    if out is not None:
        require_cast(out.dtype, INT64, "safe")
    is_kept = keepdims is not NOT_GIVEN and bool(keepdims)
    return deliver(with_kept_axes(reduce(kind, x, axes), axes, is_kept), out)


@implements(numpy.argmax)
def argmax(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    *,
    keepdims: bool = False,
) -> ndarray:
    """Return the index of the first largest element, along an axis or in the flattened array."""
    return _arg_extreme(ARGMAX, "argmax", a, axis, out, keepdims)


@implements(numpy.argmin)
def argmin(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    *,
    keepdims: bool = False,
) -> ndarray:
    """Return the index of the first smallest element, along an axis or in the flattened array."""
    return _arg_extreme(ARGMIN, "argmin", a, axis, out, keepdims)


def _prepare_search(a: ArrayLike, axis: SupportsIndex | None, worst: float) -> ndarray:
    """Return `a` with `worst` in place of each NaN. A slice that is all NaN raises ValueError."""
    x = to_device(a)
    if is_inexact(x.dtype) and x.size:
        x = unless_any(x, truth.all(ufuncs.isnan(x), axis), ValueError, "All-NaN slice encountered")
    return replace_nan(x, worst)


@implements(numpy.nanargmax)
def nanargmax(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    *,
    keepdims: bool = False,
) -> ndarray:
    """Return the index of the first largest element along an axis, ignoring NaN.

    A slice that is all NaN raises ValueError. To check for one, a call on floating-point input
    waits for the device. Inside `jit` or `vmap`, the error is raised when the result is read
    instead.
    """
    return argmax(_prepare_search(a, axis, -math.inf), axis, out, keepdims=keepdims)


@implements(numpy.nanargmin)
def nanargmin(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
    *,
    keepdims: bool = False,
) -> ndarray:
    """Return the index of the first smallest element along an axis, ignoring NaN.

    A slice that is all NaN raises ValueError. To check for one, a call on floating-point input
    waits for the device. Inside `jit` or `vmap`, the error is raised when the result is read
    instead.
    """
    return argmin(_prepare_search(a, axis, math.inf), axis, out, keepdims=keepdims)

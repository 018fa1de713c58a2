"""Reductions over axes: sums, products and extremes, and the `fold` behind all reductions."""

from __future__ import annotations

import functools
import operator

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, convert, device_dtype, to_device, to_mask
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import (
    BOOL,
    INT64,
    UINT64,
    DType,
    is_complex,
    is_exact,
    is_inexact,
    is_unsigned,
)
from wgarray._engine.apply import stream_for
from wgarray._layouts import Shape
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import (
    NOT_GIVEN,
    as_axes,
    deliver,
    device_output,
)
from wgarray._numpy.arguments.slopes import differentiated_as
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, copy
from wgarray._primitives.reduce import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Reduction,
    reduce,
)
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike, Axes, DTypeLike


def working_dtype(
    kind: Reduction, given: DType, dtype: DTypeLike | None, out: Array | None
) -> DType:
    """Return the dtype in which a reduction or a scan of elements of dtype `given` accumulates."""
    if dtype is not None:
        return device_dtype(dtype)
    if kind.combine.returns == "bool":
        return BOOL
    if out is not None:
        return numpy.promote_types(given, out.dtype)
    if kind in (SUM, PRODUCT) and is_exact(given):
        return UINT64 if is_unsigned(given) else INT64
    return given


@functools.cache
def _default_dtype(kind: Reduction, given: DType) -> DType | None:
    """Return the `working_dtype` of a call with no options, or None if it needs the general path.

    It does if the device cannot reduce in that dtype, or if complex elements must be converted.
    """
    dtype = working_dtype(kind, given, None, None)
    return (
        dtype
        if (not is_complex(given) or dtype == given) and kind.combine.supports(dtype)
        else None
    )


def broadcast_mask(where: ArrayLike, like: Value) -> MathValue | None:
    """Return a `where` argument broadcast to the shape of `like`, or None if there is no mask."""
    if where is True or where is NOT_GIVEN:
        return None
    return MathValue.of(views.broadcast(to_mask(where, stream_for([like])), like.shape))


def with_kept_axes(value: Value, axes: Shape, keepdims: bool) -> Value:
    """Return a reduced value, with its reduced axes put back at length one if `keepdims`."""
    if keepdims is NOT_GIVEN or keepdims is False:
        return value
    is_kept = keepdims if isinstance(keepdims, numpy.bool_) else operator.index(keepdims)
    return views.unsqueeze(value, axes) if is_kept else value


def _has_negative_zero(x: object) -> bool:
    """Return whether `x` is a number on the host with a part that is -0.0."""
    is_number = isinstance(x, float | complex | numpy.inexact)
    return is_number and any(p == 0 and numpy.signbit(p) for p in (x.real, x.imag))  # type: ignore[attr-defined]


def _with_signs_of_zero(total: Value, x: ndarray, mask: Value | None, axes: Shape) -> Value:
    """Return the sums of `x` as if they had started from -0.0, and not from the device's 0.0."""
    found = core.wrap(copy(total))
    for part, terms in ((found.real, x.real), (found.imag, x.imag))[: 1 + is_complex(x.dtype)]:
        is_negative = numpy.signbit(terms).all(axes, where=mask is None or core.wrap(mask))
        part[...] = numpy.where(is_negative, -abs(part), part)
    return differentiated_as(found, core.wrap(total))


def fold(
    kind: Reduction,
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    out: AnyArray | None,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
) -> ndarray:
    """Reduce an array, given the arguments of NumPy's `ufunc.reduce`."""
    plain = dtype is None and out is None and initial is NOT_GIVEN and where is True
    if plain and isinstance(a, Array) and (layout := a._layout).size:  # the usual call
        work = _default_dtype(kind, layout.dtype)
        if work is not None:
            axes = as_axes(axis, len(layout.shape))
            return core.result(with_kept_axes(reduce(kind, a, axes, work), axes, keepdims))
    out, x = device_output(out), to_device(a)
    axes, dtype = as_axes(axis, x.ndim), working_dtype(kind, x.dtype, dtype, out)
    if not kind.combine.supports(dtype):
        raise HostOnly
    mask, name = broadcast_mask(where, x), kind.combine.name
    start = None if initial is NOT_GIVEN else initial
    if start is None and (getattr(numpy, name).identity is None or initial is None):
        if mask is not None:
            raise ValueError(
                f"reduction operation '{name}' does not have an identity, so to use a where mask "
                "one has to specify 'initial'"
            )
        if 0 in (x.shape[axis] for axis in axes):
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    if start is not None and numpy.ndim(start):
        raise ValueError("setting an array element with a sequence.")
    value = convert(x, dtype) if mask is not None or is_complex(x.dtype) else x
    if mask is not None:
        value = table.where(mask, value, kind.identity(dtype))
    value = reduce(kind, value, axes, dtype)
    if kind is SUM and is_inexact(dtype) and _has_negative_zero(start):
        value = _with_signs_of_zero(value, to_device(x, dtype), mask, axes)
    if start is not None:
        value = kind.combine(MathValue.of(to_device(start, dtype, stream_for([x]))), value)
    return deliver(with_kept_axes(value, axes, keepdims), out)


@implements(numpy.sum)
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the sum of the elements along some axes, by default all.

    The terms are added in another order than in NumPy, so the last bits may differ. The result is
    the same on every run.
    """
    return fold(SUM, a, axis, dtype, out, keepdims, initial, where)


@implements(numpy.prod)
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the product of the elements along some axes, by default all.

    The factors are multiplied in another order than in NumPy, so the last bits may differ.
    """
    return fold(PRODUCT, a, axis, dtype, out, keepdims, initial, where)


@implements(numpy.max, numpy.amax)
def max(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the largest element along some axes, by default all, or NaN if any element is NaN.

    Where 0.0 and -0.0 tie, the result may be either.
    """
    return fold(MAX, a, axis, None, out, keepdims, initial, where)


@implements(numpy.min, numpy.amin)
def min(
    a: ArrayLike,
    axis: Axes = None,
    out: AnyArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = NOT_GIVEN,
    where: ArrayLike = True,
) -> ndarray:
    """Return the smallest element along some axes, by default all, or NaN if any element is NaN.

    Where 0.0 and -0.0 tie, the result may be either.
    """
    return fold(MIN, a, axis, None, out, keepdims, initial, where)

"""Sums, products, extremes and truth tests."""

import functools
import operator
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, convert, device_dtype, to_device, to_mask
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, UINT64, DType, is_complex, is_exact, is_unsigned
from wgarray._engine.apply import stream_for
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import (
    NOT_GIVEN,
    as_axes,
    as_integer,
    deliver,
    device_output,
    require_cast,
)
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.reduce import (
    ALL,
    ANY,
    ARGMAX,
    ARGMIN,
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Reduction,
    reduce,
)
from wgarray._primitives.scalar import table


def working_dtype(kind: Reduction, given: DType, dtype: Any, out: Array | None) -> DType:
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
    """None unless elements reach it by a plain cast, and the device can work in it."""
    dtype = working_dtype(kind, given, None, None)
    return (
        dtype
        if (not is_complex(given) or dtype == given) and kind.combine.supports(dtype)
        else None
    )


def spread_mask(where: Any, like: Value) -> MathValue | None:
    if where is True or where is NOT_GIVEN:
        return None
    return MathValue.of(views.broadcast(to_mask(where, stream_for([like])), like.shape))


def with_kept_axes(value: Value, axes: Shape, keepdims: Any) -> Value:
    if keepdims is NOT_GIVEN or keepdims is False:
        return value
    is_kept = keepdims if isinstance(keepdims, numpy.bool_) else operator.index(keepdims)
    return views.unsqueeze(value, axes) if is_kept else value


def fold(
    kind: Reduction,
    a: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: Any,
    initial: Any,
    where: Any,
) -> Any:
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
    mask, name = spread_mask(where, x), kind.combine.name
    has_initial = initial is not NOT_GIVEN and initial is not None
    if not has_initial and (getattr(numpy, name).identity is None or initial is None):
        if mask is not None:
            raise ValueError(
                f"reduction operation '{name}' does not have an identity, so to use a where mask "
                "one has to specify 'initial'"
            )
        if 0 in (x.shape[axis] for axis in axes):
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    if has_initial and numpy.ndim(initial):
        raise ValueError("setting an array element with a sequence.")
    value = convert(x, dtype) if mask is not None or is_complex(x.dtype) else x
    if mask is not None:
        value = table.where(mask, value, kind.identity(dtype))
    value = reduce(kind, value, axes, dtype)
    if has_initial:
        value = kind.combine(MathValue.of(to_device(initial, dtype, stream_for([x]))), value)
    return deliver(with_kept_axes(value, axes, keepdims), out)


@implements(numpy.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """Add up the elements along axes, by default all."""
    return fold(SUM, a, axis, dtype, out, keepdims, initial, where)


@implements(numpy.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """Multiply the elements along axes, by default all."""
    return fold(PRODUCT, a, axis, dtype, out, keepdims, initial, where)


@implements(numpy.max, numpy.amax)
def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """The largest element along axes, or NaN if there is one."""
    return fold(MAX, a, axis, None, out, keepdims, initial, where)


@implements(numpy.min, numpy.amin)
def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    """The smallest element along axes, or NaN if there is one."""
    return fold(MIN, a, axis, None, out, keepdims, initial, where)


@implements(numpy.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    """The largest element less the smallest, along axes."""
    out, x = device_output(out), to_device(a)
    found = max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)
    if out is not None:
        require_cast(numpy.promote_types(found.dtype, out.dtype), out.dtype, "same_kind")
    return deliver(found, out)


@implements(numpy.any)
def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    """Whether some element along the axes is true."""
    return fold(ANY, a, axis, None, out, keepdims, NOT_GIVEN, where)


@implements(numpy.all)
def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    """Whether every element along the axes is true."""
    return fold(ALL, a, axis, None, out, keepdims, NOT_GIVEN, where)


@implements(numpy.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements along the axes are not zero."""
    return sum(to_device(a, BOOL), axis, keepdims=keepdims)


def _search(kind: Reduction, name: str, a: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    out, x = device_output(out), to_device(a)
    axes = as_axes(axis if axis is None else as_integer(axis), x.ndim)
    if 0 in (x.shape[axis] for axis in axes):
        raise ValueError(f"attempt to get {name} of an empty sequence")
    if out is not None:
        require_cast(out.dtype, INT64, "safe")
    is_kept = keepdims is not NOT_GIVEN and bool(keepdims)
    return deliver(with_kept_axes(reduce(kind, x, axes), axes, is_kept), out)


@implements(numpy.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    """The position of the first largest element, along an axis or in the flattened array."""
    return _search(ARGMAX, "argmax", a, axis, out, keepdims)


@implements(numpy.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    """The position of the first smallest element, along an axis or in the flattened array."""
    return _search(ARGMIN, "argmin", a, axis, out, keepdims)

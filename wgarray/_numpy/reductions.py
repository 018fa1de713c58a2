"""Sums, extremes and moments."""

import functools
import math
import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from wgarray._array import core
from wgarray._array.convert import HostOnly, convert, device_dtype, to_device, to_mask
from wgarray._array.core import Array, wrap
from wgarray._array.dispatch import implements, registry
from wgarray._array.ufunc import ufunc
from wgarray._dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT32, UINT64, DType, component
from wgarray._engine.apply import tape_for
from wgarray._errors import warn
from wgarray._graph import Value
from wgarray._numpy.arguments import NOT_GIVEN, as_axes, deliver, device_output, require_cast
from wgarray._primitives import table, views
from wgarray._primitives.elementwise import Term, cast
from wgarray._primitives.reduce import (
    ALL,
    ANY,
    ARGMAX,
    ARGMIN,
    BY_OPERATION,
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Reduction,
    reduce,
)
from wgarray._view import Shape


def working_dtype(kind: Reduction, given: DType, dtype: Any, out: Array | None) -> DType:
    if dtype is not None:
        return device_dtype(dtype)
    if kind.combine.returns == "bool":
        return BOOL
    if out is not None:
        return numpy.promote_types(given, out.dtype)
    if kind in (SUM, PRODUCT) and given.kind in "biu":
        return UINT64 if given.kind == "u" else INT64
    return given


@functools.cache
def _keeps_dtype(kind: Reduction, dtype: DType) -> bool:
    return working_dtype(kind, dtype, None, None) == dtype and kind.combine.supports(dtype)


def _mask(where: Any, like: Value) -> Term | None:
    if where is True or where is NOT_GIVEN:
        return None
    return Term.of(views.broadcast(to_mask(where, tape_for([like])), like.shape))


def _kept(value: Value, axes: Shape, keepdims: Any) -> Value:
    return views.unsqueeze(value, axes) if keepdims is not NOT_GIVEN and keepdims else value


def _fold(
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
    if plain and isinstance(a, Array) and a.size and _keeps_dtype(kind, a.dtype):  # the usual call
        axes = as_axes(axis, a.ndim)
        return core.result(_kept(reduce(kind, a, axes), axes, keepdims))
    out, x = device_output(out), to_device(a)
    axes, dtype = as_axes(axis, x.ndim), working_dtype(kind, x.dtype, dtype, out)
    if not kind.combine.supports(dtype):
        raise HostOnly
    mask, name = _mask(where, x), kind.combine.name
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
    value = convert(x, dtype) if mask is not None or x.dtype.kind == "c" else x
    if mask is not None:
        value = table.where(mask, value, kind.identity(dtype))
    value = reduce(kind, value, axes, dtype)
    if has_initial:
        value = kind.combine(Term.of(to_device(initial, dtype, tape_for([x]))), value)
    return deliver(_kept(value, axes, keepdims), out)


def _ufunc_reduce(
    function: ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    kind = BY_OPERATION.get(function._operations[0])
    if kind is None:
        raise HostOnly
    return _fold(kind, array, axis, dtype, out, keepdims, initial, where)


registry["reduce"] = _ufunc_reduce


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
    return _fold(SUM, a, axis, dtype, out, keepdims, initial, where)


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
    return _fold(PRODUCT, a, axis, dtype, out, keepdims, initial, where)


@implements(numpy.max, numpy.amax)
def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    return _fold(MAX, a, axis, None, out, keepdims, initial, where)


@implements(numpy.min, numpy.amin)
def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Any:
    return _fold(MIN, a, axis, None, out, keepdims, initial, where)


@implements(numpy.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    out, x = device_output(out), to_device(a)
    found = max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)
    if out is not None:
        require_cast(numpy.promote_types(found.dtype, out.dtype), out.dtype, "same_kind")
    return deliver(found, out)


@implements(numpy.any)
def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return _fold(ANY, a, axis, None, out, keepdims, NOT_GIVEN, where)


@implements(numpy.all)
def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return _fold(ALL, a, axis, None, out, keepdims, NOT_GIVEN, where)


@implements(numpy.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(to_device(a, BOOL), axis, keepdims=keepdims)


def _search(kind: Reduction, name: str, a: Any, axis: Any, out: Any, keepdims: Any) -> Any:
    out, x = device_output(out), to_device(a)
    axes = as_axes(axis if axis is None else operator.index(axis), x.ndim)
    if 0 in (x.shape[axis] for axis in axes):
        raise ValueError(f"attempt to get {name} of an empty sequence")
    if out is not None:
        require_cast(out.dtype, INT64, "safe")
    return deliver(_kept(reduce(kind, x, axes), axes, keepdims), out)


@implements(numpy.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _search(ARGMAX, "argmax", a, axis, out, keepdims)


@implements(numpy.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _search(ARGMIN, "argmin", a, axis, out, keepdims)


def _count(x: Array, axes: Shape, where: Any) -> Any:
    """How many elements each result covers, with the reduced axes kept."""
    mask = _mask(where, x)
    if mask is None:
        return math.prod(x.shape[axis] for axis in axes)
    return sum(wrap(mask), axes, UINT32, keepdims=True)


def _average(x: Any, axes: Shape, work: DType, where: Any, count: Any) -> Any:
    """A sum over a count, with the reduced axes kept."""
    total = sum(x, axes, work, keepdims=True, where=where)
    if work.kind in "fc" and isinstance(count, Array):
        count = to_device(count, component(work))
    return total / count


def moment_dtypes(given: DType, dtype: Any) -> tuple[DType, DType]:
    """The dtypes of the arithmetic and of the result. float16 is too narrow to hold a count."""
    result = device_dtype(dtype) if dtype is not None else given if given.kind in "fc" else FLOAT64
    return FLOAT32 if result == FLOAT16 else result, result


def finish(value: Value, dtype: DType, axes: Shape, keepdims: Any, out: Array | None) -> Any:
    value = views.permute(value, [axis for axis in range(value.ndim) if axis not in axes])
    return deliver(_kept(value if out is not None else cast(value, dtype), axes, keepdims), out)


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
    out, x = device_output(out), to_device(a)
    axes, (work, result) = as_axes(axis, x.ndim), moment_dtypes(x.dtype, dtype)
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
    x: Any = to_device(a)
    axes, (work, result) = as_axes(axis, x.ndim), moment_dtypes(x.dtype, dtype)
    count = _count(x, axes, where)
    if isinstance(count, int) and ddof >= count:
        warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
    if centre is NOT_GIVEN or centre is None:
        deviation = x - _average(x, axes, work, where, count)
    else:
        deviation = x - centre
        if dtype is None and x.dtype.kind in "fc":
            work, result = moment_dtypes(deviation.dtype, None)
    if deviation.dtype.kind == "c":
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
    out = device_output(out)
    spread, result, axes = variance(a, axis, dtype, ddof, where, mean, correction)
    return finish(numpy.sqrt(spread), result, axes, keepdims, out)


def aligned_weights(weights: Any, x: Array, axis: Any) -> Any:
    """Weights for all of `x` or for some axes in the order given, as a view that broadcasts."""
    w = to_device(weights, None, tape_for([x]))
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
    x: Any = to_device(a)
    axis = tuple(axis) if isinstance(axis, list) else axis
    axes = as_axes(axis, x.ndim)
    if weights is None:
        found = mean(x, axes, keepdims=keepdims)
        total = to_device(math.prod(x.shape[axis] for axis in axes), found.dtype, tape_for([x]))
    else:
        w = aligned_weights(weights, x, axis)
        dtype = numpy.result_type(x.dtype, w.dtype, *([FLOAT64] if x.dtype.kind in "biu" else []))
        scaled = wrap(cast(w, dtype))
        total = sum(scaled, axes, keepdims=keepdims)
        if any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        found = sum(x * scaled, axes, keepdims=keepdims) / total
    if not returned:
        return found
    return found, core.result(registry[numpy.full](found.shape, total))

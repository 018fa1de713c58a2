"""Running totals and differences."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array.convert import HostOnly, convert, to_device
from wgarray._array.dispatch import implements
from wgarray._engine.apply import tape_for
from wgarray._numpy import joining, shapes
from wgarray._numpy.arguments import NOT_GIVEN, as_axis, deliver, device_output
from wgarray._numpy.reductions import working_dtype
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
    found = scan(kind, convert(x, dtype) if x.dtype.kind == "c" else x, axis, dtype)
    if initial:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        found = concatenate(
            [fill(shape, kind.identity(dtype), dtype, tape_for([x])), found], axis, dtype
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


@implements(numpy.diff)
def diff(
    a: Any, n: Any = 1, axis: int = -1, prepend: Any = NOT_GIVEN, append: Any = NOT_GIVEN
) -> Any:
    """Each element less the one before it along an axis, `n` times over."""
    if operator.index(n) < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if not n:
        return a
    x: Any = to_device(a)
    if not x.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [
        to_device(p, None, tape_for([x]))
        for p in (prepend, x, append)
        if p is not NOT_GIVEN and p is not None
    ]
    if len(parts) > 1:
        x = joining.concatenate(
            [p if p.ndim else shapes.broadcast_to(p, edge) for p in parts], axis
        )
    before = (slice(None),) * axis
    for _ in range(min(n, max(x.shape[axis], 1))):
        later, earlier = x[*before, 1:], x[*before, :-1]
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x

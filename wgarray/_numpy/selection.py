"""Choosing, limiting and moving elements."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from wgarray._array.convert import device_dtype, tape_among, to_device
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ufunc import is_host_scalar
from wgarray._dtypes import BOOL
from wgarray._numpy.arguments import NOT_GIVEN, deliver, device_output
from wgarray._numpy.finding import nonzero, with_axis
from wgarray._numpy.index_arguments import as_mode, confined, integers
from wgarray._primitives import table
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import evaluate
from wgarray._primitives.roll import rolled


@implements(numpy.where)
def where(condition: Any, x: Any = NOT_GIVEN, y: Any = NOT_GIVEN, /) -> Any:
    """`x` where the condition holds and `y` elsewhere. With the condition alone, `nonzero`."""
    if x is NOT_GIVEN and y is NOT_GIVEN:
        return nonzero(condition)
    if x is NOT_GIVEN or y is NOT_GIVEN:
        raise ValueError("either both or neither of x and y should be given")
    tape = tape_among((condition, x, y))
    branches = [v if is_host_scalar(v) else to_device(v, None, tape) for v in (x, y)]
    dtype = device_dtype(numpy.result_type(*map(promoted_as, branches)))
    # A Python integer that does not fit wraps before NumPy 2.5, and raises from then on.
    zero = numpy.zeros((), dtype)
    branches = [v if isinstance(v, Array) else numpy.where(True, v, zero) for v in branches]
    chosen = to_device(condition, None, tape)
    return wrap(evaluate(table.where, (chosen, *branches), (BOOL, dtype, dtype), dtype))


def _bound(*spellings: Any) -> Any:
    """The standard lets either bound be left out, whichever way the other is given."""
    given = [x for x in spellings if x is not NOT_GIVEN]
    if len(given) > 1:
        raise ValueError("give a bound as `a_min` or `a_max`, or as `min` or `max`, but not both")
    return given[0] if given else None


@implements(numpy.clip)
def clip(
    a: Any,
    min: Any = NOT_GIVEN,
    max: Any = NOT_GIVEN,
    out: Any = None,
    *,
    a_min: Any = NOT_GIVEN,
    a_max: Any = NOT_GIVEN,
    **kwargs: Any,
) -> Any:
    """Raise values below a lower bound to it, and lower those above an upper bound."""
    a, low, high = to_device(a), _bound(a_min, min), _bound(a_max, max)
    if a.dtype.kind in "iu":  # a bound beyond the dtype's range limits nothing
        low = None if type(low) is int and low <= numpy.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= numpy.iinfo(a.dtype).max else high
    if low is not None and high is not None:  # all three promote together
        bounds = [x if is_host_scalar(x) else to_device(x) for x in (low, high)]
        common = numpy.result_type(a.dtype, *map(promoted_as, bounds))
        a, (low, high) = to_device(a, device_dtype(common)), bounds
    if high is None:
        return numpy.maximum(a, a if low is None else low, out=out, **kwargs)
    return numpy.minimum(a if low is None else numpy.maximum(a, low), high, out=out, **kwargs)


@implements(numpy.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    """The elements at given positions along an axis, or in the flattened array."""
    out, mode, index = device_output(out), as_mode(mode), integers(indices, "same_kind")
    x, axis = with_axis(to_device(a, None, tape_among([a, index])), axis)
    before, length, tape = x.shape[:axis], x.shape[axis], tape_among([x])
    shape = (*before, *index.shape, *x.shape[axis + 1 :])
    if out is not None and out.shape != shape:
        raise ValueError(f"the output has shape {out.shape}, but the result has {shape}")
    if 0 in (before if mode == "raise" and length else shape):  # no index is looked at
        return deliver(empty(shape, x.dtype, tape), out)
    if not length:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    if mode != "raise":
        index = confined(to_device(index, None, tape), length, mode)
    found = x[(slice(None),) * axis + (index,)]
    return deliver(found.copy() if found.base is not None else found, out)


@implements(numpy.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    """Shift elements along axes. Those that leave one end come in at the other."""
    a = to_device(a)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    totals = [0] * a.ndim
    for step, place in _moves(shift, axis):
        totals[normalize_axis_index(operator.index(place), a.ndim)] += int(step)
    return wrap(rolled(a, tuple(totals)))


def _moves(shift: Any, axis: Any) -> Any:
    if type(shift) is int and type(axis) is int:
        return [(shift, axis)]
    is_paired = type(shift) is type(axis) is tuple and len(shift) == len(axis)
    if is_paired and {*map(type, shift + axis)} == {int}:
        return zip(shift, axis)
    moves = numpy.broadcast(numpy.asarray(shift), axis)
    if moves.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    return moves

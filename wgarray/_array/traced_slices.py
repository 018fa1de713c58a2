"""Slices whose bounds are traced, but lie a fixed distance apart, as in `x[i : i + 2]`."""

import collections
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy

from wgarray import _dtypes
from wgarray._array.convert import download
from wgarray._core.trace import hiding_trace, in_progress, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import INT64, UINT64, is_integer
from wgarray._engine.capture import uncaptured
from wgarray._engine.terms import Term, term_of
from wgarray._primitives.checks import checked
from wgarray._primitives.elementwise import CAST, MAP, MathValue
from wgarray._primitives.scalar import table

_SIGNS = {table.add: (1, 1), table.subtract: (1, -1), table.negative: (-1,)}


class SliceWindow(NamedTuple):
    """The elements that a slice with traced bounds takes from one axis.

    Attributes:
        steps: Their positions when the window is at the start of the axis.
        shift: How far along the axis the window lies, as a checked uint32.
        shifts: The number of places at which it could lie.
    """

    steps: range
    shift: Value
    shifts: int


def has_traced_slice(key: object) -> bool:
    """Return whether an index has a slice whose start is traced."""
    return bool(in_progress()) and any(
        type(x) is slice and isinstance(x.start, Value) and is_traced(x.start)
        for x in (key if isinstance(key, tuple) else (key,))
    )


def _number_or_term(term: Term) -> Term | int:
    if term.known is None:
        return term
    with uncaptured():
        return int(download(term.known))


def _arguments(term: Term) -> Iterator[Term | int]:
    """Yield the arguments of a map, with those that are not traced as numbers."""
    assert term.op is not None
    operands, start = iter(term.operands), 0
    for dtype, is_array in zip(term.op.params.dtypes, term.op.params.is_array):
        if is_array:
            yield _number_or_term(next(operands))
        else:
            yield int(numpy.frombuffer(term.scalars, dtype, 1, start)[0])
            start += 4 * _dtypes.word_count(dtype)


def _summands(term: Term) -> list[tuple[Term | int, int]] | None:
    """Return a term as a sum of others, each with its factor, or None if it is no such sum."""
    op = term.op
    if op is None or not all(is_integer(x.dtype) for x in op.operands):
        return None
    if op.primitive is CAST:
        return [(term.operands[0], 1)]
    if op.primitive is not MAP:
        return None
    if op.params.operation in _SIGNS:
        return list(zip(_arguments(term), _SIGNS[op.params.operation]))
    if op.params.operation is table.multiply:
        match list(_arguments(term)):
            case [x, int(factor)] | [int(factor), x]:
                return [(x, factor)]
    return None


def _distance(start: object, stop: object) -> int | None:
    """Return `stop - start` for traced integers, or None if it may depend on their values.

    Overflow is ignored here. It makes the check on the device fail.
    """
    factors: collections.Counter[Term] = collections.Counter()
    for x, sign in (start, -1), (stop, 1):
        if not isinstance(x, Value) or x.ndim or not is_integer(x.dtype):
            return None
        if (trace := hiding_trace(x)) is None:
            return None
        factors[term_of(x, trace)] += sign
    distance = 0
    while factors:
        newest = max(factors, key=operator.attrgetter("serial"))  # no other term is made from it
        factor = factors.pop(newest)
        summands = _summands(newest) if factor else []
        if summands is None:
            return None
        for x, weight in summands:
            if isinstance(x, int):
                distance += factor * weight * x
            else:
                factors[x] += factor * weight
    return distance


def _position(bound: Value, size: int, step: int) -> MathValue:
    """Return what `slice.indices` makes of a bound: it counts from the end, and is then clamped."""
    x = MathValue.of(bound)
    x = (table.minimum(x, size) if x.dtype == UINT64 else x).astype(INT64)
    x = table.where(table.less(x, 0), x + size, x)
    low = 0 if step > 0 else -1
    return table.minimum(table.maximum(x, low), size + low)


def window_of(item: slice, size: int, axis: int) -> SliceWindow | None:
    """Return the window of a slice on an axis of some size, or None if its length is not fixed.

    Where NumPy would cut the slice short at an end of the axis, the shift has a late IndexError.
    """
    step = 1 if item.step is None else operator.index(item.step)
    distance = _distance(item.start, item.stop)
    length = 0 if distance is None else len(range(0, distance, step))
    if not length:  # such a slice is not empty if only one of its bounds counts from the end
        return None
    span = (length - 1) * abs(step)
    problem = f"a slice of length {length} with a traced start does not fit axis {axis}"
    if span >= size:
        raise IndexError(f"{problem} with size {size}")
    first, end = (_position(x, size, step) for x in (item.start, item.stop))
    low, reach = (first, end - first) if step > 0 else (first - span, first - end)
    most = min(span + abs(step), size)
    fits = table.where(table.less(span, reach), table.less(reach, most + 1), False)
    shift = checked(table.where(fits, low, size), size - span, problem)
    return SliceWindow(range(0, span + 1, abs(step))[:: 1 if step > 0 else -1], shift, size - span)

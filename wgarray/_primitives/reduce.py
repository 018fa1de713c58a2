"""Reductions over any axes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._codegen.body import Body
from wgarray._codegen.scalar import casts
from wgarray._codegen.shader import per_word
from wgarray._codegen.step import Block, Place, Step, Word
from wgarray._core.node import IndexFacts
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import (
    FLOAT16,
    FLOAT32,
    INT64,
    UINT32,
    DType,
    is_bool,
    is_exact,
    is_inexact,
    is_integer,
    is_signed,
    kind_of,
)
from wgarray._engine.apply import apply, stream_for
from wgarray._engine.stream import MAX_ELEMENTS
from wgarray._kernels.reduce import Reducer, reduction_steps
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import (
    MathValue,
    as_stored,
    cast,
    chained,
    converted,
    encode,
    fill,
    snapshot,
    stopped,
)
from wgarray._primitives.scalar import chain_rule, table, transcendental
from wgarray._primitives.scalar.function import Derivative, ScalarFunction, Share
from wgarray._types import Number

# A reduction of at most UNROLLED_LENGTH elements (x, y and z, say) into each of at least
# UNROLLED_OUTPUTS outputs is unrolled, and then fuses like any map.
UNROLLED_LENGTH = 4
UNROLLED_OUTPUTS = 256
WORDWISE_LENGTH = 64  # from this length on, a reduction loads narrow values a word at a time

_LOWEST_COMPLEX, _HIGHEST_COMPLEX = complex(-math.inf, -math.inf), complex(math.inf, math.inf)


def _lowest(dtype: DType) -> Number:
    ends = {"b": False, "f": -math.inf, "c": _LOWEST_COMPLEX}
    return ends[kind_of(dtype)] if kind_of(dtype) in ends else numpy.iinfo(dtype).min


def _highest(dtype: DType) -> Number:
    ends = {"b": True, "f": math.inf, "c": _HIGHEST_COMPLEX}
    return ends[kind_of(dtype)] if kind_of(dtype) in ends else numpy.iinfo(dtype).max


def _nan_or(end: Callable[[DType], Number]) -> Callable[[DType], Number]:
    """Return the identity function of an extreme that ignores NaN: NaN, or for integers `end`."""
    return lambda dtype: math.nan if is_inexact(dtype) else end(dtype)


def _all_bits(dtype: DType) -> Number:
    return -1 if is_signed(dtype) else _highest(dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class Reduction:
    """A kind of reduction, such as a sum or an argmax.

    Attributes:
        combine: The function that folds two values or, in a search, compares them.
        identity: Returns the result of reducing no elements, for a dtype.
        partial: `partial(x, out, axes)` returns the derivative by each element of `x`. `out` is
            the result, with length one along the reduced axes. None stands for 1, as in a sum.
        search: Whether the result is the position of the first element that no other beats.
    """

    combine: ScalarFunction
    identity: Callable[[DType], Number]
    partial: Callable[[MathValue, MathValue, Shape], Derivative] | None = None
    search: bool = False


def adjacent_outputs(x: Layout, axes: Shape) -> int:
    """Count the outputs whose inputs lie closer together in memory than those of one output."""
    steps = [abs(stride) for stride in _layouts.moving_strides(x)]
    nearest = min((steps[axis] for axis in axes if steps[axis]), default=math.inf)
    return math.prod(n for n, step in zip(x.shape, steps) if 0 < step < nearest)


def _length(x: Layout, axes: Shape) -> int:
    """Count the elements that are reduced to each output."""
    return math.prod([x.shape[axis] for axis in axes])


def _is_whole_words(loop: Shape, strides: Shape, axes: Shape, width: int) -> bool:
    """Return whether a long last axis is reduced, and its rows are whole runs of `width` items."""
    is_last = len(loop) - 1 in axes and strides[-1] == 1 and loop[-1] >= WORDWISE_LENGTH
    return is_last and not any(n % width for n in (loop[-1], *strides[:-1]))


@functools.cache
def _unpacking(dtype: DType, place: int) -> ScalarFunction:
    """Return the scalar function that takes the narrow value at `place` out of a word."""
    shift = 8 * dtype.itemsize * place
    code = {"u": lambda word: casts.decode(word >> shift, dtype)}
    return ScalarFunction(f"unpack_{dtype}_{place}", code, closed=True, cost=2)


def _by_words(
    body: Body, values: list[int], axes: Shape, dtype: DType
) -> tuple[Body, list[int]] | None:
    """Return a body that loads narrow values a word at a time, and the values of each word.

    The answer is None unless the values are plain loads, and reducing them so gives the same bits.
    """
    kind, narrow, place, extra = body.instructions[values[0]]
    width, shape = per_word(narrow), body.shape
    if kind != "load" or extra or width == 1 or place.offset.number or place.offset.plus % width:
        return None
    if len(values) > 1:  # float16 pairs, which are words unless they were fused with a view
        second = place._replace(offset=Word(0, place.offset.plus + 1))
        is_pair = body.instructions[values[1]] == (kind, narrow, second, ())
        if not is_pair or any(stride % 2 for stride in place.strides):
            return None
        words, strides = Body(shape), tuple(stride // 2 for stride in place.strides)
    elif is_exact(dtype) and _is_whole_words(shape, place.strides, axes, width):
        words = Body((*shape[:-1], shape[-1] // width))
        strides = (*(stride // width for stride in place.strides[:-1]), 1)
    else:
        return None
    word = words.load(Place(place.block, UINT32, strides, Word(0, place.offset.plus // width)))
    return words, [words.apply(_unpacking(narrow, n), narrow, word) for n in range(width)]


class ReduceParams(NamedTuple):
    """The parameters of a reduction."""

    kind: Reduction
    axes: Shape  # the axes to reduce, in rising order
    dtype: DType  # the dtype to work in


class _Reduce(Primitive[ReduceParams, tuple[Value, ...]]):
    """Reduces some axes of its one operand away.

    Its parameters are a `ReduceParams`. When many short reductions are unrolled, the operation is
    inline, and its one scalar is the identity.
    """

    is_resizable = True
    computes = True
    spans_buffers = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: ReduceParams) -> OpSpec:
        (x,), (kind, axes, dtype) = operands, params
        others = tuple([axis for axis in range(len(x.shape)) if axis not in axes])
        shape = tuple([x.shape[axis] for axis in others])
        result = _layouts.dense(shape, INT64 if kind.search else dtype)
        cost = kind.combine.cost(dtype)
        if kind.search or result.size < UNROLLED_OUTPUTS or _length(x, axes) > UNROLLED_LENGTH:
            loop, strides = x.shape, _layouts.moving_strides(x)
            pair = (
                x.dtype == FLOAT16 and not kind.search and _is_whole_words(loop, strides, axes, 2)
            )
            if pair:  # add in pairs even if words are not loaded, so that the order is fixed
                loop = (*loop[:-1], loop[-1] // 2)
                strides = (*strides[:-1], 2)
                return OpSpec(result, loop, (Read(0, strides), Read(0, strides, 1)), cost=cost)
            return OpSpec(result, loop, (Read(0, strides),), cost=cost)
        kept, reduced = _layouts.permute(x, others), _layouts.permute(x, axes)
        shifts = [
            sum(map(math.prod, zip(at, reduced.strides))) for at in numpy.ndindex(reduced.shape)
        ]
        reads = tuple(Read(0, _layouts.moving_strides(kept), shift) for shift in shifts)
        return OpSpec(result, kept.shape, reads, inline=True, cost=cost * reduced.size)

    def lower_inline(self, op: Op[ReduceParams], lowering: Lowering) -> int:
        body, dtype = lowering.body, op.result.dtype
        total = body.scalar(lowering.scalars, dtype)
        for value in lowering.fused:
            total = body.apply(op.params.kind.combine, dtype, total, body.cast(value, dtype))
        return total

    def lower(self, op: Op[ReduceParams], lowering: Lowering, result: Block) -> list[Step]:
        (x,), (kind, axes, dtype) = op.operands, op.params
        reducer = Reducer(kind.combine, kind.identity(dtype), table.isnan if kind.search else None)
        body, values = lowering.body, lowering.fused
        if not kind.search and (words := _by_words(body, values, axes, dtype)):
            body, values = words
        value, *others = (body.cast(part, dtype) for part in values)
        for other in others:
            value = body.apply(kind.combine, dtype, value, other)
        return reduction_steps(body, value, axes, adjacent_outputs(x, axes), reducer, result)

    def residuals(
        self, op: Op[ReduceParams], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> tuple[Value, ...]:
        return (snapshot(operands[0]), snapshot(result)) if op.params.kind.partial else ()

    def vjp(
        self, call: VjpCall[ReduceParams, tuple[Value, ...]], cotangent: Value
    ) -> list[Value | None]:
        (x,), (kind, axes, _) = call.op.operands, call.op.params
        spread = MathValue.of(views.broadcast(views.unsqueeze(cotangent, axes), x.shape))
        if kind.partial is None:
            return [spread]
        return [chained(spread, _partial(call.op, *call.residuals), backwards=True)]

    def jvp(
        self,
        op: Op[ReduceParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        if tangents[0] is None:
            return None
        kind, axes, dtype = op.params
        partial = _partial(op, operands[0], result) if kind.partial else 1
        terms = chained(converted(tangents[0], dtype), partial)
        return terms and sum_derivative(terms, axes)

    def batch(self, op: Op[ReduceParams], operands: Sequence[Value], scalars: bytes) -> Value:
        kind, axes, dtype = op.params
        return reduce(kind, operands[0], tuple(axis + 1 for axis in axes), dtype)

    def describe(self, op: Op[ReduceParams]) -> str:
        kind = op.params.kind
        return f"{kind.combine.name}.{'search' if kind.search else 'reduce'}"


def _partial(op: Op[ReduceParams], x: Value, result: Value) -> Derivative:
    """Return the derivative of a reduction's result by each element of its operand."""
    kind, axes, dtype = op.params
    assert kind.partial is not None
    return kind.partial(
        MathValue.of(x).astype(dtype), MathValue.of(views.unsqueeze(result, axes)), axes
    )


REDUCE = _Reduce()


def require_countable(length: int) -> None:
    """Raise ValueError if a reduction is too long for kernels, which count in 32 bits.

    It can be, since a broadcast view may be longer than any array.
    """
    if length > MAX_ELEMENTS:
        raise ValueError(f"one reduction may cover {MAX_ELEMENTS:,} elements, not {length:,}")


@functools.lru_cache(CACHE_SIZE)
def _prepared(
    kind: Reduction, x: Layout, axes: Shape, dtype: DType
) -> tuple[Op[ReduceParams], bytes] | None:
    """Return the op and the scalars of a reduction, or None if there is nothing to reduce."""
    length = _length(x, axes)
    require_countable(length)
    if not length:
        return None
    op = REDUCE.op((x,), ReduceParams(kind, axes, dtype))
    return op, encode(kind.identity(dtype), dtype) if op.inline else b""


def reduce(kind: Reduction, x: Value, axes: Shape, dtype: DType | None = None) -> Value:
    """Reduce some axes away, in `dtype` or else that of `x`. The axes must be in rising order.

    Reducing no elements gives the identity.
    """
    layout = x._layout
    dtype = layout.dtype if dtype is None else dtype
    prepared = _prepared(kind, layout, axes, dtype)
    if dtype == FLOAT16 and kind in (SUM, PRODUCT):
        return cast(reduce(kind, cast(x, FLOAT16), axes, FLOAT32), FLOAT16)
    if prepared is None:
        shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        return fill(shape, kind.identity(dtype), dtype, stream_for([x]))
    result = apply(prepared[0], (x,), prepared[1])
    if kind.search:
        result._storage.node.facts = IndexFacts(0, _length(layout, axes) - 1, False)
    elif kind is SUM and layout.dtype is not dtype and is_integer(dtype):
        result._storage.node.facts = _sum_bounds(layout, axes, dtype)
    return result


@functools.lru_cache(CACHE_SIZE)
def _sum_bounds(x: Layout, axes: Shape, dtype: DType) -> IndexFacts | None:
    """Return the range of a sum of narrow integers, which can spare a check of it later."""
    if not is_exact(x.dtype):
        return None
    count, wide = _length(x, axes), numpy.iinfo(dtype)
    low, high = (0, 1) if is_bool(x.dtype) else (numpy.iinfo(x.dtype).min, numpy.iinfo(x.dtype).max)
    fits = wide.min <= count * low and count * high <= wide.max
    return IndexFacts(count * low, count * high, False) if fits else None


def sum_derivative(x: Value, axes: Shape) -> Value:
    """Sum a tangent or a cotangent. A sum of only structural zeros is one too."""
    dtype = FLOAT32 if x.dtype == FLOAT16 else x.dtype
    return cast(reduce(DERIVATIVE_SUM, x, axes, dtype), x.dtype)


def _extreme_partial(x: MathValue, out: MathValue, axes: Shape) -> Share:
    """Return the derivative of a maximum or a minimum, which tied elements share equally."""
    chosen = table.equal(MathValue.of(as_stored(x)), MathValue.of(as_stored(out)))
    chosen = chosen.astype(numpy.promote_types(x.dtype, FLOAT32))  # float16 cannot hold a count
    return Share(chosen * (1 / MathValue.of(views.unsqueeze(reduce(SUM, chosen, axes), axes))))


def _hypot_partial(x: MathValue, out: MathValue, axes: Shape) -> MathValue:
    """Return the derivative of a length, which at zero has the kink of a norm."""
    return table.where(table.equal(out, 0), table.length_slope(out), x / out)


def _shares_by(power: ScalarFunction) -> Callable[[MathValue, MathValue, Shape], MathValue]:
    """Return the `partial` of the logarithm of a sum of powers, which is each term's share.

    The result only shifts the terms. It may have been rounded by far more than their logarithms.
    """

    def partial(x: MathValue, out: MathValue, axes: Shape) -> MathValue:
        wide = numpy.promote_types(x.dtype, FLOAT32)  # float16 cannot hold a count
        terms = power(x.astype(wide) - stopped(out))
        shares = terms / views.unsqueeze(reduce(SUM, terms, axes), axes)
        # They add up to 1. The derivative of one near 1 would cancel, so it comes from the others.
        is_dominant = table.greater(shares, 0.75)
        others = views.unsqueeze(reduce(SUM, table.where(is_dominant, 0, shares), axes), axes)
        twin = table.where(is_dominant, -MathValue.of(others), shares)
        return table.with_slopes(shares, (twin, lambda: 1))

    return partial


def _product_partial(x: MathValue, out: MathValue, axes: Shape) -> MathValue:
    """Return the product of all the other elements, without dividing, since some may be zero."""
    order = [axis for axis in range(x.ndim) if axis not in axes] + list(axes)
    moved, last = views.permute(x, order), x.ndim - len(axes)
    outer, stream = moved.shape[:last], stream_for([x])
    rows = views.reshape(moved, (*outer, math.prod(moved.shape[last:])))
    ones = fill((*outer, 1), 1, x.dtype, stream)
    rounds = []
    while rows.shape[last] > 1:
        length, half = rows.shape[last], (rows.shape[last] + 1) // 2
        padded = concatenate([rows, ones], last, x.dtype) if length % 2 else rows
        a, b = (
            MathValue.of(views.section(padded, last, s)) for s in (slice(half), slice(half, None))
        )
        rounds.append((a, b, length))
        rows = a * b
    others = ones
    for a, b, length in reversed(rounds):
        others = views.section(
            concatenate([b * others, a * others], last, x.dtype), last, slice(length)
        )
    return MathValue.of(
        views.permute(views.reshape(others, moved.shape), numpy.argsort(order).tolist())
    )


SUM = Reduction(table.add, lambda _: 0)
DERIVATIVE_SUM = Reduction(chain_rule.add, chain_rule.structural_zero)
PRODUCT = Reduction(table.multiply, lambda _: 1, _product_partial)
MAX = Reduction(table.maximum, _lowest, _extreme_partial)
MIN = Reduction(table.minimum, _highest, _extreme_partial)
ANY = Reduction(table.logical_or, lambda _: False)
ALL = Reduction(table.logical_and, lambda _: True)
ARGMAX = Reduction(table.greater, _lowest, search=True)
ARGMIN = Reduction(table.less, _highest, search=True)

# The reduction for each scalar function that may be regrouped freely. `ufunc.reduce` uses it.
BY_OPERATION = {
    kind.combine: kind
    for kind in (
        *(SUM, PRODUCT, MAX, MIN, ANY, ALL),
        Reduction(table.fmax, _nan_or(_lowest), _extreme_partial),
        Reduction(table.fmin, _nan_or(_highest), _extreme_partial),
        Reduction(table.logical_xor, lambda _: False),
        Reduction(table.bitwise_and, _all_bits),
        Reduction(table.bitwise_or, lambda _: 0),
        Reduction(table.bitwise_xor, lambda _: 0),
        Reduction(table.gcd, lambda _: 0),
        Reduction(table.lcm, lambda _: 1),
        Reduction(transcendental.hypot, lambda _: 0, _hypot_partial),
        Reduction(transcendental.logaddexp, _lowest, _shares_by(transcendental.exp)),
        Reduction(transcendental.logaddexp2, _lowest, _shares_by(transcendental.exp2)),
    )
}

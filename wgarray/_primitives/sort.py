"""Stable sorting along an axis."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._codegen.body import Body
from wgarray._codegen.step import Block, Place, Step, ceil_div
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, DType, word_count
from wgarray._engine.apply import stream_for
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.sorting.bitonic import CAPACITY, RowSort
from wgarray._kernels.sorting.keys import Records, SortOrder
from wgarray._kernels.sorting.merge import merge_sort
from wgarray._kernels.sorting.radix import radix_sort
from wgarray._layouts import CACHE_SIZE, Layout
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded, by_lines
from wgarray._primitives.elementwise import MathValue, copy, fill
from wgarray._primitives.gather import gather


def _conversion(source: Place, result: Block, dtype: DType, count: int) -> Step:
    """Return a step that converts `count` elements to `dtype`."""
    body = Body((count,))
    value = body.cast(body.load(source), dtype)
    return ElementwiseStep(body, [Store(Place(result, dtype, (1,)), value)])


def _bits_of(dtype: DType) -> DType:
    return numpy.dtype(f"u{dtype.itemsize}")


def widened(x: Place, count: int) -> tuple[list[Step], Records]:
    """Return any step that gives each of `count` elements a word to itself, and those elements."""
    if x.dtype.itemsize >= 4:
        return [], Records(x.block, word_count(x.dtype), x.offset)
    bits, words = Place(x.block, _bits_of(x.dtype), (1,), x.offset), Block(4 * count)
    return [_conversion(bits, words, UINT32, count)], Records(words, 1)


class SortParams(NamedTuple):
    """The parameters of a sort."""

    order: SortOrder
    positions: bool  # whether the result is the uint32 positions rather than the elements


class _Sort(Primitive[SortParams, None]):
    """Sorts its one operand stably along the last axis.

    The operand is contiguous, and the parameters are a `SortParams`.
    """

    differentiable = False  # `sorted_along` uses a gather for a value that is differentiated

    def abstract_eval(self, operands: tuple[Layout, ...], params: SortParams) -> OpSpec:
        (x,) = operands
        result = _layouts.dense(x.shape, UINT32 if params.positions else x.dtype)
        return OpSpec(result, x.shape, (Read(0, _layouts.moving_strides(x), fuse=False),))

    def lower(self, op: Op[SortParams], lowering: Lowering, result: Block) -> list[Step]:
        (x,), (order, positions) = lowering.places, op.params
        count, length = op.result.size, op.loop[-1]
        (before, source), ordered, after = widened(x, count), result, []
        if before and not positions:
            ordered = Block(4 * count)
            after = [_conversion(Place(ordered, UINT32, (1,)), result, _bits_of(x.dtype), count)]
        work = RowSort(source, count // length, length, order, positions)
        steps = merge_sort(lowering.target, work, ordered) or radix_sort(
            lowering.target, work, ordered
        )
        return [*before, *steps, *after]

    def batch(self, op: Op[SortParams], operands: Sequence[Value], scalars: bytes) -> Value:
        return _sort(operands[0], operands[0].ndim - 1, *op.params)


SORT = _Sort()


@lru_cache(CACHE_SIZE)
def _op_of(rows: Layout, order: SortOrder, positions: bool) -> Op[SortParams]:
    return SORT.op((rows,), SortParams(order, positions))


def _sort(x: Value, axis: int, order: SortOrder, positions: bool) -> Value:
    """Apply the sort primitive along any axis. The result is a view that may be transposed."""
    # The largest temporary holds the widened elements and, between radix passes, their positions.
    carried = positions and x.shape[axis] > CAPACITY[order.width] and order.passes > 1
    if (nbytes := 4 * x.size * (order.width + carried)) > stream_for([x]).max_bytes:
        return by_lines(x, axis, nbytes, "a sort", lambda y: _sort(y, axis, order, positions))
    axes = [*range(axis), *range(axis + 1, x.ndim), axis]
    rows = views.permute(x, axes)
    rows = rows if rows._layout.contiguous else copy(rows)
    found = apply_bounded(_op_of(rows._layout, order, positions), (rows,))
    return views.permute(found, [axes.index(a) for a in range(x.ndim)])


def sorting_order(
    x: Value, axis: int, descending: bool = False, bound: int | None = None
) -> MathValue:
    """Return the uint32 positions along an axis that would sort `x`, perhaps as a transposed view.

    For unsigned elements, giving a `bound` that they are all below saves passes.
    """
    if x.shape[axis] < 2:
        return MathValue.of(fill(x.shape, 0, UINT32, stream_for([x])))
    size = x.dtype.itemsize
    used = size if bound is None else min(size, ceil_div(max(1, bound - 1).bit_length(), 8))
    return MathValue.of(_sort(x, axis, SortOrder(x.dtype, descending, size - used), positions=True))


def reordered(x: Value, order: Value, axis: int) -> Value:
    """Take the elements of `x` at uint32 positions along an axis. None may repeat within a row."""
    strides = list(x._layout.strides)
    stride, strides[axis] = strides[axis], 0
    offsets = order if stride == 1 else MathValue.of(order) * (stride % 2**32)
    distinct = _layouts.is_injective(x.shape, x._layout.strides)
    return gather(views.restride(x, order.shape, tuple(strides)), offsets, distinct)


def sorted_along(x: Value, axis: int, descending: bool = False) -> Value:
    """Return a sorted copy in C order. Equal elements keep their order, and NaN is last."""
    if x.shape[axis] < 2 or not x.size:
        return copy(x)
    if requires_grad(x):  # a gather carries the derivative
        return reordered(x, sorting_order(x, axis, descending), axis)
    return copy(_sort(x, axis, SortOrder(x.dtype, descending), positions=False))

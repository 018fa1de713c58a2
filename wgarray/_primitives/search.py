"""Searches of a sorted row: where values belong, whether they occur, and where runs start."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.value import Expr, machine_dtype
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, DType, is_bool, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._kernels.sorting.keys import Records, SortOrder
from wgarray._kernels.sorting.search import SearchStep
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.bounded import apply_bounded, by_lines
from wgarray._primitives.elementwise import MathValue, cast, copy, fill, iota
from wgarray._primitives.gather import gather
from wgarray._primitives.reduce import SUM
from wgarray._primitives.roll import rolled
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.scan import scan
from wgarray._primitives.sort import sorting_order


class SearchParams(NamedTuple):
    """The parameters of a search."""

    right: bool  # whether a value goes after its equals
    dtype: DType  # that of the positions, or bool to ask only whether each value occurs


class _Search(Primitive[SearchParams, None]):
    """Finds by binary search the position at which each value belongs in a sorted row.

    Its operands are the row and the values. Both are contiguous, and have one dtype that fills
    whole words.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: SearchParams) -> OpSpec:
        shape = operands[1].shape
        reads = tuple(Read(number, (0,) * len(shape), fuse=False) for number in range(2))
        return OpSpec(_layouts.dense(shape, params.dtype), shape, reads)

    def lower(self, op: Op[SearchParams], lowering: Lowering, result: Block) -> list[Step]:
        order, (right, dtype) = SortOrder(op.operands[0].dtype), op.params
        row, values = (Records(x.block, order.width, x.offset) for x in lowering.places)
        return [SearchStep(row, op.operands[0].size, values, result, dtype, order, right)]

    def batch(self, op: Op[SearchParams], operands: Sequence[Value], scalars: bytes) -> Value:
        (row, values), (right, dtype) = operands, op.params
        if not row._layout.strides[0]:
            return insertion_points(views.permute(row, [1]), values, right, dtype)
        # Sort each row together with its values, and count the row's elements before each value.
        values, length = views.reshape(values, (row.shape[0], op.result.size)), row.shape[1]
        first, parts = (0, [row, values]) if right else (op.result.size, [values, row])
        order = sorting_order(concatenate(parts, 1, row.dtype), 1)
        counts = scan(SUM, table.less(order - first, length), 1, UINT32)
        start = length if right else 0
        positions = views.section(sorting_order(order, 1), 1, slice(start, start + op.result.size))
        found = gather(
            views.restride(counts, positions.shape, (counts.shape[1], 0)), positions, True
        )
        if dtype != BOOL:
            return cast(found, dtype)
        starts = views.restride(row, found.shape, (row._layout.strides[0], 0))
        nearest = gather(starts, table.minimum(MathValue.of(found), length - 1), distinct=False)
        return MathValue.apply(_EQUAL, (nearest, values))


_SEARCH = _Search()


def insertion_points(
    row: Value, values: Value, right: bool = False, dtype: DType = UINT32
) -> MathValue:
    """Return the position at which each value belongs in a sorted row, as uint32 or int64.

    A value goes before its equals or, with `right`, after them. The dtype bool asks instead whether
    it has any.
    """
    if not row.size:
        return MathValue.of(fill(values.shape, 0, dtype, stream_for([row, values])))
    common = numpy.promote_types(row.dtype, values.dtype)
    if common.itemsize < 4:
        common = UINT32 if is_bool(common) else machine_dtype(common)
    nbytes = values.size * max(common.itemsize, dtype.itemsize)
    if nbytes > stream_for([row, values]).max_bytes:
        search = functools.partial(insertion_points, row, right=right, dtype=dtype)
        return MathValue.of(by_lines(values, None, nbytes, "a search", search))
    operands = [cast(x, common) for x in (row, values)]
    operands = [x if x._layout.contiguous else copy(x) for x in operands]
    op = _SEARCH.op(tuple(x._layout for x in operands), SearchParams(right, dtype))
    return MathValue.of(apply_bounded(op, operands))


def _equal_by_bits(x: Expr, y: Expr) -> Expr:
    """Compare floats as the sort does, which unlike a driver tells subnormal numbers apart."""
    return ((x.bits() == y.bits()) & ~real.is_nan(x)) | (real.is_zero(x) & real.is_zero(y))


_EQUAL = ScalarFunction(
    "equal_by_bits",
    {
        "biu": operator.eq,
        "f": _equal_by_bits,
        "c": lambda x, y: _equal_by_bits(x.re, y.re) & _equal_by_bits(x.im, y.im),
    },
    returns="bool",
)


def are_among(values: Value, row: Value) -> MathValue:
    """Return whether each value equals some element of a sorted row."""
    return insertion_points(row, values, dtype=BOOL)


def starts_of_runs(row: Value, equal_nan: bool) -> Value:
    """Return whether each element of a sorted row is the first of its value."""
    earlier = MathValue.of(rolled(row, (1,)))
    repeated = _EQUAL(earlier, MathValue.of(row))
    if equal_nan and is_inexact(row.dtype):  # only NaN follows a NaN
        repeated = table.logical_or(repeated, table.isnan(earlier))
    is_first = table.equal(iota(row.shape, stream_for([row])), 0)
    return table.logical_or(is_first, table.logical_not(repeated))

"""Searches of a sorted row: where values belong, whether they occur, and where runs start."""

import functools
import operator
from collections.abc import Sequence

import numpy

from wgarray import _layouts
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.value import Expr, machine_dtype
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, is_bool, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._kernels.sorting.keys import Records, SortOrder
from wgarray._kernels.sorting.search import SearchStep
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._primitives.bounded import apply_bounded, by_lines
from wgarray._primitives.elementwise import MathValue, cast, copy, fill
from wgarray._primitives.gather import gather
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.scan import scan
from wgarray._primitives.sort import sorting_order


class _Search(Primitive[bool, None]):
    """Finds by binary search the uint32 position at which each value belongs in a sorted row.

    Its operands are the row and the values. Both are contiguous, and have one dtype that fills
    whole words. Its parameter says whether a value goes after its equals.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: bool) -> OpSpec:
        shape = operands[1].shape
        reads = tuple(Read(number, (0,) * len(shape), fuse=False) for number in range(2))
        return OpSpec(_layouts.dense(shape, UINT32), shape, reads)

    def lower(self, op: Op[bool], lowering: Lowering, result: Block) -> list[Step]:
        order = SortOrder(op.operands[0].dtype)
        row, values = (Records(x.block, order.width, 1, x.offset) for x in lowering.places)
        return [SearchStep(row, op.operands[0].size, values, result, order, op.params)]

    def batch(self, op: Op[bool], operands: Sequence[Value], scalars: bytes) -> Value:
        row, values = operands
        if not row._layout.strides[0]:
            return insertion_points(views.permute(row, [1]), values, op.params)
        # Sort each row together with its values, and count the row's elements before each value.
        values, length = views.reshape(values, (row.shape[0], op.result.size)), row.shape[1]
        first, parts = (0, [row, values]) if op.params else (op.result.size, [values, row])
        order = sorting_order(concatenate(parts, 1, row.dtype), 1)
        counts = scan(SUM, table.less(order - first, length), 1, UINT32)
        start = length if op.params else 0
        positions = views.section(sorting_order(order, 1), 1, slice(start, start + op.result.size))
        return gather(
            views.restride(counts, positions.shape, (counts.shape[1], 0)), positions, True
        )


_SEARCH = _Search()


def insertion_points(row: Value, values: Value, right: bool = False) -> MathValue:
    """Return the uint32 position at which each value belongs in a sorted row.

    A value goes before its equals or, with `right`, after them.
    """
    if not row.size:
        return MathValue.of(fill(values.shape, 0, UINT32, stream_for([row, values])))
    dtype = numpy.promote_types(row.dtype, values.dtype)
    if dtype.itemsize < 4:
        dtype = UINT32 if is_bool(dtype) else machine_dtype(dtype)
    if (nbytes := values.size * dtype.itemsize) > stream_for([row, values]).max_bytes:
        search = functools.partial(insertion_points, row, right=right)
        return MathValue.of(by_lines(values, None, nbytes, "a search", search))
    operands = [cast(x, dtype) for x in (row, values)]
    operands = [x if x._layout.contiguous else copy(x) for x in operands]
    return MathValue.of(
        apply_bounded(_SEARCH.op(tuple(x._layout for x in operands), right), operands)
    )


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
    """Return whether each value equals some element of a contiguous sorted row."""
    if not row.size:
        return MathValue.of(fill(values.shape, False, BOOL, stream_for([row, values])))
    # Leaving the last element out of the search keeps every position within the row.
    positions = insertion_points(views.section(row, 0, slice(-1)), values)
    nearest = gather(
        views.restride(row, values.shape, (0,) * values.ndim), positions, distinct=False
    )
    return MathValue.apply(_EQUAL, (nearest, values))


def starts_of_runs(row: Value, equal_nan: bool) -> Value:
    """Return whether each element of a sorted row is the first of its value."""
    first = fill((min(1, row.size),), True, BOOL, stream_for([row]))
    earlier, later = (MathValue.of(views.section(row, 0, s)) for s in (slice(-1), slice(1, None)))
    repeated = _EQUAL(earlier, later)
    if equal_nan and is_inexact(row.dtype):  # only NaN follows a NaN
        repeated = table.logical_or(repeated, table.isnan(earlier))
    return concatenate([first, table.logical_not(repeated)], 0, BOOL)

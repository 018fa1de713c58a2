"""Batched matrix products."""

import math
from collections.abc import Sequence
from functools import lru_cache

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Params, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, DType, is_complex
from wgarray._engine.apply import apply, stream_for
from wgarray._kernels.products.matmul import Product, product_steps
from wgarray._kernels.products.operands import Factor, accumulator
from wgarray._kernels.reduce import Reducer
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.elementwise import (
    MathValue,
    cast,
    copy,
    fill,
    snapshot,
    total,
    with_equal_ranks,
)
from wgarray._primitives.reduce import SUM, reduce, require_countable
from wgarray._primitives.scalar import table

TINY_MATRIX = 16  # a result with no more elements than this would leave a tile nearly empty
TOTAL = Reducer(table.add, 0)  # how a kernel adds up partial sums


class BilinearPrimitive(Primitive[Params, list[Value | None]]):
    """A primitive that is linear in each of its two operands.

    The cotangent of each operand needs only the other one. So the residuals have a snapshot of an
    operand if the other is wanted, and otherwise None.
    """

    computes = True

    def residuals(
        self, op: Op[Params], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> list[Value | None]:
        return [snapshot(x) if w else None for x, w in zip(operands, reversed(wanted))]


class _Matmul(BilinearPrimitive[None]):
    """Multiplies stacks of matrices, with the tiled kernel.

    Its operands are (..., M, K) and (..., K, N), of one real dtype. The result has the dtype in
    which their products are summed. It has no parameters.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        a, b = operands
        batch = _layouts.broadcast_shapes([a.shape[:-2], b.shape[:-2]])
        shape = (*batch, a.shape[-2], b.shape[-1])
        left, right = _layouts.walk(a, shape), _layouts.walk(b, shape)
        reads = (
            Read(0, left, fuse=False),
            Read(1, (*right[:-2], right[-1], right[-2]), fuse=False),
        )
        result = _layouts.dense(shape, accumulator(a.dtype))
        return OpSpec(result, shape, reads, products=result.size * a.shape[-1])

    def lower(self, op: Op[None], lowering: Lowering, result: Block) -> list[Step]:
        (*batch, m, n), k = op.loop, op.operands[0].shape[-1]
        a, b = map(Factor, lowering.places)
        place = Place(result, op.result.dtype, op.result.strides)
        return product_steps(
            lowering.target, Product(tuple(batch), (m,), (n,), (k,), a, b, place), TOTAL
        )

    def vjp(self, call: VjpCall[None, list[Value | None]], cotangent: Value) -> list[Value | None]:
        a, b = call.residuals
        cotangent = cast(cotangent, call.op.operands[0].dtype)
        return [
            None if b is None else matmul(cotangent, views.swap_last(b)),
            None if a is None else matmul(views.swap_last(a), cotangent),
        ]

    def jvp(
        self,
        op: Op[None],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        return total([_product(a, b) for a, b in pairs if a and b])

    def batch(self, op: Op[None], operands: Sequence[Value], scalars: bytes) -> Value:
        a, b = with_equal_ranks(operands)
        if not any(_layouts.moving_strides(b._layout)[:-2]):  # `b` is one matrix, such as weights
            a = views.broadcast(a, (a.shape[0], *op.loop[:-2], *a.shape[-2:]))
            b = views.permute(b, (b.ndim - 2, b.ndim - 1))
        return _product(a, b)


MATMUL = _Matmul()


def matmul(a: Value, b: Value) -> Value:
    """Multiply (..., M, K) by (..., K, N). Both have one dtype, which is that of the result."""
    return cast(wide_matmul(a, b), a.dtype)


def wide_matmul(a: Value, b: Value) -> Value:
    """Multiply as `matmul` does, but leave the result in the dtype in which it was summed."""
    dtype, stream = a._layout.dtype, stream_for([a, b])
    shape, terms, is_thin = _measure(a._layout.shape, b._layout.shape)
    if not terms:
        return fill(shape, 0, dtype, stream)
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    if is_thin and terms * wide.itemsize <= stream.max_bytes:
        # A thin product is limited by memory, and as a reduction it fuses with its operands.
        return _reduced_products(a, b, wide)
    if is_complex(dtype):
        return _complex_matmul(a, b, shape)
    return _product(a, b)


@lru_cache(CACHE_SIZE)
def _measure(a: Shape, b: Shape) -> tuple[Shape, int, bool]:
    """Return a product's shape, its number of multiply-adds, and whether it is too thin to tile."""
    (m, k), n = a[-2:], b[-1]
    shape = (*_layouts.broadcast_shapes([a[:-2], b[:-2]]), m, n)
    if math.prod(shape):
        require_countable(k)
    return shape, math.prod(shape) * k, min(m, n, k) == 1 or m * n <= TINY_MATRIX


@lru_cache(CACHE_SIZE)
def _as_factors(a: Layout, b: Layout) -> tuple[list[Layout], int, bool]:
    """Return layouts of both operands over (..., M, K, N), for multiplying them elementwise.

    The last three axes are put in the order in which the larger operand lies in memory. The
    position of K is also returned, and whether N has come before M.
    """
    pair = [
        _layouts.strided((*a.shape, 1), (*a.strides, 0), a.dtype),
        _layouts.strided(
            (*b.shape[:-2], 1, *b.shape[-2:]), (*b.strides[:-2], 0, *b.strides[-2:]), b.dtype
        ),
    ]
    steps = _layouts.moving_strides(max(pair, key=lambda x: x.size))
    last = sorted((-3, -2, -1), key=lambda axis: -abs(steps[axis]) or -math.inf)
    factors = [_layouts.permute(x, (*range(len(x.shape) - 3), *last)) for x in pair]
    return (
        factors,
        max(len(x.shape) for x in pair) - 3 + last.index(-2),
        last.index(-1) < last.index(-3),
    )


def _reduced_products(a: Value, b: Value, dtype: DType) -> Value:
    """Compute a matrix product in `dtype`, as an elementwise product and a sum."""
    factors, axis, is_swapped = _as_factors(a._layout, b._layout)
    left = cast(Value(a._storage, factors[0], a._offset), dtype)
    right = cast(Value(b._storage, factors[1], b._offset), dtype)
    found = reduce(SUM, table.multiply(MathValue.of(left), right), (axis,))
    return copy(views.swap_last(found)) if is_swapped else found


def _product(a: Value, b: Value) -> Value:
    """Multiply real matrices with the tiled kernel. The result has the dtype of the sums."""
    if a.ndim > 2 and b.ndim == 2:
        rows = _layouts.reshape(a._layout, (a.size // a.shape[-1], a.shape[-1]))
        if rows is not None:  # one tall matrix fills tiles better than many short ones
            tall = _product(Value(a._storage, rows, a._offset), b)
            return views.reshape(tall, (*a.shape[:-1], b.shape[-1]))
    return apply(MATMUL.op((a._layout, b._layout), None), (a, b))


def _complex_matmul(a: Value, b: Value, shape: Shape) -> Value:
    """Compute a complex matrix product from four real ones."""

    def product(i: int, j: int) -> MathValue:
        return MathValue.of(matmul(views.part(a, i), views.part(b, j)))

    result = empty(shape, a.dtype, stream_for([a]))
    assign(views.part(result, 0), product(0, 0) - product(1, 1))
    assign(views.part(result, 1), product(0, 1) + product(1, 0))
    return result

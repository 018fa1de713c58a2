"""Batched matrix products, and those of one small matrix with many vectors."""

import math
from collections.abc import Sequence
from functools import lru_cache
from functools import reduce as fold
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import (
    Lowering,
    Op,
    OpSpec,
    Params,
    Primitive,
    Read,
    Tangents,
    VjpCall,
    VjpOperand,
)
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, DType, is_complex
from wgarray._engine.apply import apply, stream_for
from wgarray._engine.stream import MAX_ELEMENTS
from wgarray._kernels.products.absent_terms import ORDINARY, Derivatives
from wgarray._kernels.products.matmul import product_steps
from wgarray._kernels.products.operands import Factor, accumulator
from wgarray._kernels.products.product import Product
from wgarray._kernels.products.small_matrix import SmallMatrixStep, Vectors
from wgarray._kernels.products.terms import Terms
from wgarray._kernels.reduce import Reducer
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.bounded import apply_bounded, joined, sections, spans_buffers
from wgarray._primitives.elementwise import (
    MAP,
    MathValue,
    Signature,
    cast,
    conjugated_derivative,
    converted,
    copy,
    fill,
    promoted_signature,
    snapshot,
    total,
    with_equal_ranks,
)
from wgarray._primitives.reduce import (
    DERIVATIVE_SUM,
    REDUCE,
    SUM,
    ReduceParams,
    reduce,
    require_countable,
)
from wgarray._primitives.scalar import chain_rule, table
from wgarray._primitives.scalar.function import ScalarFunction

TINY_MATRIX = 16  # a result with no more elements than this would leave a tile nearly empty
# A matrix with no more rows or columns than this is small, if it meets at least this many vectors.
SMALL_SIDE, MANY_VECTORS = 8, 1024
TOTAL = Reducer(table.add, 0)  # how a kernel adds up partial sums
_DERIVATIVE_TOTAL = Reducer(chain_rule.add, -0.0)


def total_for(derivatives: Derivatives) -> Reducer:
    """Return how a kernel adds up the partial sums of a product."""
    return _DERIVATIVE_TOTAL if derivatives.result else TOTAL


def product_for(derivatives: Derivatives) -> ScalarFunction:
    """Return the function that gives a term of a product. It takes any derivative first."""
    products = table.multiply, chain_rule.by_slope, chain_rule.by_derivative
    return products[derivatives.left + derivatives.right]


def terms_for(derivatives: Derivatives, dtype: DType) -> Terms:
    """Return how a kernel that adds one term at a time is to do so."""
    kind = DERIVATIVE_SUM if derivatives.result else SUM
    product = None if derivatives == ORDINARY else product_for(derivatives)
    return Terms(dtype, Reducer(kind.combine, kind.identity(dtype)), product, derivatives.right)


def conjugated_factors(
    factors: Sequence[Value | None], derivatives: Derivatives
) -> list[Value | None]:
    """Return the conjugates of those of a product's two factors that are given."""
    return [
        x and (conjugated_derivative(x) if flag else table.conjugate(MathValue.of(x)))
        for x, flag in zip(factors, derivatives)
    ]


def needs_structure(source: VjpOperand | None) -> bool:
    """Return whether a rule must give an operand's cotangent its structural zeros."""
    return source is not None and not source.is_final


def tangent_pairs(
    operands: Sequence[Value], tangents: Tangents, derivatives: Derivatives
) -> list[tuple[Value, Value, Derivatives]]:
    """Return the factors of each term of a product's tangent, and which are derivatives."""
    terms = (
        (tangents[0], operands[1], Derivatives(True, derivatives.right, True)),
        (operands[0], tangents[1], Derivatives(derivatives.left, True, True)),
    )
    return [(a, b, flags) for a, b, flags in terms if a and b]


class BilinearPrimitive(Primitive[Params, list[Value | None]]):
    """A primitive that is linear in each of its two operands.

    The cotangent of each operand needs only the other one. So the residuals have a snapshot of an
    operand if the other is wanted, and otherwise None.
    """

    computes = True
    finishes_cotangents = True

    def residuals(
        self, op: Op[Params], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> list[Value | None]:
        return [snapshot(x) if w else None for x, w in zip(operands, reversed(wanted))]


class _Matmul(BilinearPrimitive[Derivatives]):
    """Multiplies stacks of matrices, with the tiled kernel.

    Its operands are (..., M, K) and (..., K, N), of one real dtype. The result has the dtype in
    which their products are summed. Its parameter says which of the three are derivatives.
    """

    is_resizable = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Derivatives) -> OpSpec:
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

    def lower(self, op: Op[Derivatives], lowering: Lowering, result: Block) -> list[Step]:
        (*batch, m, n), k = op.loop, op.operands[0].shape[-1]
        a, b = map(Factor, lowering.places)
        place = Place(result, op.result.dtype, op.result.strides)
        product = Product(tuple(batch), (m,), (n,), (k,), a, b, place, derivatives=op.params)
        return product_steps(lowering.target, product, total_for(op.params))

    def vjp(
        self, call: VjpCall[Derivatives, list[Value | None]], cotangent: Value
    ) -> list[Value | None]:
        (a, b), (left, right, _) = call.residuals, call.op.params
        by_a, by_b = map(needs_structure, call.sources)
        cotangent = converted(cotangent, call.op.operands[0].dtype)
        return [
            b and matmul(cotangent, views.swap_last(b), Derivatives(True, right, by_a)),
            a and matmul(views.swap_last(a), cotangent, Derivatives(left, True, by_b)),
        ]

    def jvp(
        self,
        op: Op[Derivatives],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return total([_product(*term) for term in tangent_pairs(operands, tangents, op.params)])

    def batch(self, op: Op[Derivatives], operands: Sequence[Value], scalars: bytes) -> Value:
        a, b = with_equal_ranks(operands)
        if not any(_layouts.moving_strides(b._layout)[:-2]):  # `b` is one matrix, such as weights
            a = views.broadcast(a, (a.shape[0], *op.loop[:-2], *a.shape[-2:]))
            b = views.permute(b, (b.ndim - 2, b.ndim - 1))
        return _product(a, b, op.params)


class SmallMatrixParams(NamedTuple):
    """The parameters of a product with a small matrix."""

    start: int  # the first of the tensor's axes that are summed over
    stop: int  # the axis after the last of them
    derivatives: Derivatives = ORDINARY


class _SmallMatrix(BilinearPrimitive[SmallMatrixParams]):
    """Multiplies each vector in a tensor by one matrix, with no reshaped copy.

    Its operands are the matrix (M, K) and the tensor, in which a vector spans some neighbouring
    axes. The result has one axis of length M in their place. All three have one dtype.
    """

    is_resizable = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: SmallMatrixParams) -> OpSpec:
        (m, k), shape = operands[0].shape, operands[1].shape
        result = _layouts.dense(
            (*shape[: params.start], m, *shape[params.stop :]), operands[0].dtype
        )
        reads = Read(0, (), fuse=False), Read(1, (), fuse=False)
        return OpSpec(result, (), reads, products=result.size * k)

    def describe(self, op: Op[SmallMatrixParams]) -> str:
        return "matmul"

    def lower(self, op: Op[SmallMatrixParams], lowering: Lowering, result: Block) -> list[Step]:
        (a, b), (matrix, tensor), (start, stop, derivatives) = (
            op.operands,
            lowering.places,
            op.params,
        )
        vectors, terms = Vectors(b.shape, b.strides, start, stop), terms_for(derivatives, a.dtype)
        matrix, place = matrix._replace(strides=a.strides), Place(result, a.dtype, (1,))
        return [SmallMatrixStep(matrix, a.shape[0], tensor, vectors, terms, place)]

    def vjp(
        self, call: VjpCall[SmallMatrixParams, list[Value | None]], cotangent: Value
    ) -> list[Value | None]:
        start, stop, derivatives = call.op.params
        matrix, tensor = conjugated_factors(call.residuals, derivatives)
        by_matrix, by_tensor = map(needs_structure, call.sources)
        cotangent, found = (
            converted(cotangent, call.op.result.dtype),
            list[Value | None]([None] * 2),
        )
        if tensor:
            left, right = _as_columns(cotangent, start, start + 1), _as_columns(tensor, start, stop)
            flags = Derivatives(True, derivatives.right, by_matrix)
            found[0] = _any_product(left, views.swap_last(right), flags)
        if matrix:
            params = SmallMatrixParams(
                start, start + 1, Derivatives(derivatives.left, True, by_tensor)
            )
            moved = _by_small_matrix(views.swap_last(matrix), cotangent, params)
            found[1] = views.reshape(moved, call.op.operands[1].shape)
        return found

    def jvp(
        self,
        op: Op[SmallMatrixParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        terms = tangent_pairs(operands, tangents, op.params.derivatives)
        return total(
            [_by_small_matrix(a, b, op.params._replace(derivatives=x)) for a, b, x in terms]
        )

    def batch(self, op: Op[SmallMatrixParams], operands: Sequence[Value], scalars: bytes) -> Value:
        (matrix, tensor), (start, stop, derivatives) = operands, op.params
        size, m, k = matrix.shape
        if not matrix._layout.strides[0] and is_small_matrix(m, k, tensor):
            params = SmallMatrixParams(start + 1, stop + 1, derivatives)
            return _by_small_matrix(views.permute(matrix, (1, 2)), tensor, params)
        found = _any_product(matrix, _as_columns(tensor, start + 1, stop + 1, 1), derivatives)
        shape = op.result.shape
        found = views.reshape(found, (size, shape[start], *shape[:start], *shape[start + 1 :]))
        return views.permute(found, (0, *range(2, start + 2), 1, *range(start + 2, found.ndim)))


MATMUL, SMALL_MATRIX = _Matmul(), _SmallMatrix()


def _as_columns(x: Value, start: int, stop: int, kept: int = 0) -> Value:
    """Return matrices whose columns span the axes from `start` to `stop`, after `kept` others."""
    order = [*range(kept), *range(start, stop), *range(kept, start), *range(stop, x.ndim)]
    batch, k = x.shape[:kept], math.prod(x.shape[start:stop])
    return views.reshape(views.permute(x, order), (*batch, k, x.size // (k * math.prod(batch))))


def _any_product(a: Value, b: Value, derivatives: Derivatives) -> Value:
    """Multiply as `matmul` does, even if the factors are complex derivatives."""
    if is_complex(a.dtype) and derivatives != ORDINARY:
        return _reduced_products(a, b, a.dtype, derivatives)
    return matmul(a, b, derivatives)


def _by_small_matrix(matrix: Value, tensor: Value, params: SmallMatrixParams) -> Value:
    """Apply `SMALL_MATRIX`, after copying a tensor that it could not read well."""
    if not _is_readable(tensor._layout, params.start, params.stop):
        tensor = copy(tensor)
    return apply_bounded(
        SMALL_MATRIX.op((matrix._layout, tensor._layout), params), (matrix, tensor)
    )


@lru_cache(CACHE_SIZE)
def _is_readable(tensor: Layout, start: int, stop: int) -> bool:
    return Vectors(tensor.shape, tensor.strides, start, stop).is_readable()


def is_small_matrix(m: int, k: int, tensor: Value) -> bool:
    """Return whether `small_product` suits a matrix (M, K) and a tensor of vectors of length K."""
    if not (1 < m <= SMALL_SIDE and 1 < k <= SMALL_SIDE):
        return False
    count, width = tensor.size // k, tensor.dtype.itemsize
    is_fit = count * max(m, k) * width <= stream_for([tensor]).max_bytes
    return count >= MANY_VECTORS and width >= 4 and is_fit and not spans_buffers(tensor)


def small_product(
    matrix: Value, tensor: Value, start: int, stop: int, derivatives: Derivatives = ORDINARY
) -> Value:
    """Multiply by a matrix each of a tensor's vectors, which span the axes from `start` to `stop`.

    The result has one axis in their place.
    """
    return _by_small_matrix(matrix, tensor, SmallMatrixParams(start, stop, derivatives))


def matmul(a: Value, b: Value, derivatives: Derivatives = ORDINARY) -> Value:
    """Multiply (..., M, K) by (..., K, N). Both have one dtype, which is that of the result."""
    return (converted if derivatives.result else cast)(wide_matmul(a, b, derivatives), a.dtype)


def wide_matmul(a: Value, b: Value, derivatives: Derivatives = ORDINARY) -> Value:
    """Multiply as `matmul` does, but leave the result in the dtype in which it was summed."""
    dtype, stream = a._layout.dtype, stream_for([a, b])
    shape, terms, is_thin = _measure(a._layout.shape, b._layout.shape)
    if not terms:
        return fill(shape, -0.0 if derivatives.result else 0, dtype, stream)
    is_thin = is_thin or _is_pair_across_lines(a._layout, b._layout)
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    is_fit = terms * wide.itemsize <= stream.max_bytes
    if is_thin and (is_fit or (terms <= MAX_ELEMENTS and (spans_buffers(a) or spans_buffers(b)))):
        # A thin product is limited by memory, and as a reduction it fuses with its operands.
        return _reduced_products(a, b, wide, derivatives)
    if b.ndim == 2 and is_small_matrix(shape[-1], b.shape[0], a):
        return small_product(views.swap_last(b), a, a.ndim - 1, a.ndim, derivatives.swapped())
    if a.ndim == 2 and is_small_matrix(shape[-2], a.shape[1], b):
        return small_product(a, b, b.ndim - 2, b.ndim - 1, derivatives)
    if is_complex(dtype):
        assert derivatives == ORDINARY  # rules see only the four real products
        return _complex_matmul(a, b, shape)
    return _product(a, b, derivatives)


@lru_cache(CACHE_SIZE)
def _measure(a: Shape, b: Shape) -> tuple[Shape, int, bool]:
    """Return a product's shape, its number of multiply-adds, and whether it is too thin to tile."""
    (m, k), n = a[-2:], b[-1]
    shape = (*_layouts.broadcast_shapes([a[:-2], b[:-2]]), m, n)
    if math.prod(shape):
        require_countable(k)
    return shape, math.prod(shape) * k, min(m, n, k) == 1 or m * n <= TINY_MATRIX


def _is_pair_across_lines(a: Layout, b: Layout) -> bool:
    """Return whether two vectors meet a matrix that the thin kernel would read with gaps."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    if min(m, n) != 2 or k <= SMALL_SIDE:
        return False
    side, inner = a.strides[-2:] if n == 2 else (b.strides[-1], b.strides[-2])
    return abs(side) < abs(inner)


@lru_cache(CACHE_SIZE)
def _as_factors(a: Layout, b: Layout) -> tuple[list[Layout], int, bool]:
    """Return layouts of both operands over (..., M, K, N), for multiplying them elementwise.

    The last three axes are put in the order in which the larger operand lies in memory. The
    position of K is also returned, and whether N has come before M.
    """
    pair = (  # the lengths and the strides along M, K and N
        ((*a.shape[-2:], 1), (*a.strides[-2:], 0)),
        ((1, *b.shape[-2:]), (0, *b.strides[-2:])),
    )
    i, j, k = last = sorted(range(3), key=[*map(_nearness, *pair[b.size > a.size])].__getitem__)
    factors = [
        _layouts.strided(
            (*x.shape[:-2], sizes[i], sizes[j], sizes[k]),
            (*x.strides[:-2], steps[i], steps[j], steps[k]),
            x.dtype,
        )
        for x, (sizes, steps) in zip((a, b), pair)
    ]
    axis = max(len(a.shape), len(b.shape)) - 2 + last.index(1)
    return factors, axis, last.index(2) < last.index(0)


def _nearness(size: int, stride: int) -> float:
    """Return a key that sorts axes as they lie in memory, after those that do not move."""
    return -abs(stride) if stride and size > 1 else -math.inf


def vector_product(a: Value, b: Value) -> Value | None:
    """Multiply a vector by a vector or a matrix, in either order, with the fewest new layouts.

    Return None for other ranks, and for a product that needs more than a multiplication and a sum.
    """
    x, y = a._layout, b._layout
    found = _vector_ops(x, y)
    if found is None or found[0].result.nbytes > a._storage.node.stream.max_bytes:
        return None
    multiply, add = found
    if multiply.operands != (x, y):
        x, y = multiply.operands
        a, b = Value(a._storage, x, a._offset), Value(b._storage, y, b._offset)
    return apply(add, (apply(multiply, (a, b)),))


@lru_cache(CACHE_SIZE)
def _vector_ops(a: Layout, b: Layout) -> tuple[Op[Signature], Op[ReduceParams]] | None:
    """Return the two ops of `vector_product`. The terms lie in memory as the matrix does."""
    dtype, ranks, axis = a.dtype, len(a.shape) + len(b.shape), 0
    if ranks > 3 or dtype == FLOAT16 or not (0 < a.size <= MAX_ELEMENTS >= b.size > 0):
        return None
    if ranks == 3:
        axis = len(a.shape) - 1
        vector, matrix = (b, a) if axis else (a, b)
        first, second = map(_nearness, matrix.shape, matrix.strides)
        is_left = bool(axis)
        if second < first:
            matrix, axis = _layouts.permute(matrix, (1, 0)), 1 - axis
        vector = vector if axis else _layouts.unsqueeze(vector, (1,))
        a, b = (matrix, vector) if is_left else (vector, matrix)
    multiply = MAP.op((a, b), promoted_signature(table.multiply, dtype, dtype))
    add = REDUCE.op((multiply.result,), ReduceParams(SUM, (axis,), dtype))
    return None if add.inline else (multiply, add)


def _reduced_products(a: Value, b: Value, dtype: DType, derivatives: Derivatives) -> Value:
    """Compute a matrix product in `dtype`, as an elementwise product and a sum."""
    factors, axis, is_swapped = _as_factors(a._layout, b._layout)
    left = cast(Value(a._storage, factors[0], a._offset), dtype)
    right = cast(Value(b._storage, factors[1], b._offset), dtype)
    pair = (right, left) if derivatives.right else (left, right)
    terms = MathValue.apply(product_for(derivatives), pair)
    found = reduce(DERIVATIVE_SUM if derivatives.result else SUM, terms, (axis,))
    return copy(views.swap_last(found)) if is_swapped else found


def _product(a: Value, b: Value, derivatives: Derivatives) -> Value:
    """Multiply real matrices with the tiled kernel. The result has the dtype of the sums."""
    if a.ndim > 2 and b.ndim == 2:
        rows = _layouts.reshape(a._layout, (a.size // a.shape[-1], a.shape[-1]))
        if rows is not None:  # one tall matrix fills tiles better than many short ones
            tall = _product(Value(a._storage, rows, a._offset), b, derivatives)
            return views.reshape(tall, (*a.shape[:-1], b.shape[-1]))
    op, stream = MATMUL.op((a._layout, b._layout), derivatives), stream_for([a])
    if op.result.nbytes <= stream.max_bytes and not (spans_buffers(a) or spans_buffers(b)):
        return apply(op, (a, b))
    stream.check_size(op.result)
    sizes = [a._storage.node.layout.nbytes, b._storage.node.layout.nbytes, op.result.nbytes]
    if sum(map(stream.target.windows, sizes)) <= stream.target.max_bindings // 2:
        return apply(op, (a, b))  # the kernel can bind all their windows, with room to spare
    sizes[:2] = (x._layout.nbytes * spans_buffers(x) for x in (a, b))
    if max(sizes) <= stream.max_bytes:
        return apply_bounded(op, (a, b))
    return _by_blocks(a, b, derivatives, sizes)


def _by_blocks(a: Value, b: Value, derivatives: Derivatives, sizes: Sequence[int]) -> Value:
    """Multiply by sections of an axis of the largest of the factors and the result.

    `sizes` are the bytes of those three that must fit in one buffer.
    """
    a, b = with_equal_ranks([a, b])
    shape, which = _measure(a.shape, b.shape)[0], sizes.index(max(sizes))
    *batch, rows, columns = largest = (a.shape, b.shape, shape)[which]
    axis = next((n for n, size in enumerate(batch) if size > 1), len(batch) + (columns > rows))
    parts = sections(largest[axis], sizes[which], stream_for([a]).max_bytes)
    axes: Sequence[int | None]
    if axis < len(batch):
        axes = [axis if x.shape[axis] > 1 else None for x in (a, b)]
    else:  # each factor's axis to cut, if the axis is M, K or N
        by_m, by_k, by_n = [len(batch), None], [len(batch) + 1, len(batch)], [None, len(batch) + 1]
        axes = ((by_m, by_k), (by_k, by_n), (by_m, by_n))[which][axis - len(batch)]

    def compute(part: slice) -> MathValue:
        left, right = (x if n is None else views.section(x, n, part) for x, n in zip((a, b), axes))
        return MathValue.of(_product(left, right, derivatives))

    if axis < len(batch) or None in axes:
        return joined(parts, axis, largest[axis], compute)
    return fold(chain_rule.add if derivatives.result else table.add, map(compute, parts))


def _complex_matmul(a: Value, b: Value, shape: Shape) -> Value:
    """Compute a complex matrix product from four real ones."""

    def product(i: int, j: int) -> MathValue:
        return MathValue.of(matmul(views.part(a, i), views.part(b, j)))

    result = empty(shape, a.dtype, stream_for([a]))
    assign(views.part(result, 0), product(0, 0) - product(1, 1))
    assign(views.part(result, 1), product(0, 1) + product(1, 0))
    return result

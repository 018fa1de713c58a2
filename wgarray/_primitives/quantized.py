"""Products with an int8 matrix that has a scale for each block of each row."""

from collections.abc import Sequence
from typing import Any

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, VjpCall
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, INT8
from wgarray._engine.apply import apply
from wgarray._kernels.products.matmul import Product, product_steps
from wgarray._kernels.products.operands import Factor
from wgarray._kernels.products.quantized import CHUNK, MAX_LENGTH, VectorsStep
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, cast, copy, snapshot
from wgarray._primitives.matmul import TOTAL, matmul

FEW_VECTORS = 16  # up to this many, reading the matrix for each beats a nearly empty tile


def dequantized(values: Value, scales: Value, size: int) -> MathValue:
    """In the dtype of the scales. Blocks of `size` lie along the last axis."""
    *outer, blocks = scales.shape
    spread = views.broadcast(views.unsqueeze(scales, [scales.ndim]), (*outer, blocks, size))
    if blocks * size == values.shape[-1]:
        found = MathValue.of(spread) * views.reshape(values, spread.shape)
        return MathValue.of(views.reshape(found, values.shape))
    spread = views.reshape(spread, (*outer, blocks * size))
    return MathValue.of(views.section(spread, len(outer), slice(values.shape[-1]))) * values


def _plainly(x: Value, values: Value, scales: Value, size: int) -> Value:
    return matmul(x, views.swap_last(dequantized(values, cast(scales, x.dtype), size)))


class _Quantized(Primitive):
    """Operands, each a whole storage: float32 (M, K), int8 (N, K) and scales. params: the block.

    The scales are constants to every derivative.
    """

    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: int) -> OpSpec:
        result = _layouts.dense((operands[0].shape[0], operands[1].shape[0]), FLOAT32)
        return OpSpec(result, (), tuple(Read(n, (), fuse=False) for n in range(3)))

    def products(self, op: Op) -> int:
        return op.operands[0].shape[0] * op.operands[1].size

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        (m, k), (n, blocks), size = op.operands[0].shape, op.operands[2].shape, op.params
        x, values, scales = (place.block for place in lowering.arguments)
        if m <= FEW_VECTORS and k % CHUNK == size % CHUNK == 0 and k <= MAX_LENGTH:
            return [VectorsStep([x, values, scales, result], m, n, k, size)]
        a = Factor(Place(x, FLOAT32, (k, size, 1)))
        b = Factor(Place(values, INT8, (k, size, 1)), (), Place(scales, FLOAT32, (blocks, 1, 0)))
        product = Product((), (m,), (n,), (blocks, size), a, b, Place(result, FLOAT32, (n, 1)), k)
        return product_steps(lowering.target, product, TOTAL)

    def residuals(
        self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Any:
        return [snapshot(x) for x in operands[1:]]

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        values, scales = call.residuals
        return [matmul(cotangent, dequantized(values, scales, call.op.params)), None, None]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        return quantized_product(tangents[0], operands[1], operands[2], op.params)

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        x, *matrix = operands
        if any(part._layout.strides[0] for part in matrix):
            return _plainly(x, matrix[0], matrix[1], op.params)
        values, scales = (views.permute(part, (1, 2)) for part in matrix)
        rows = views.reshape(x, (x.shape[0] * x.shape[1], x.shape[2]))
        found = quantized_product(rows, values, scales, op.params)
        return views.reshape(found, (x.shape[0], *op.result.shape))


_QUANTIZED = _Quantized()


def quantized_product(x: Value, values: Value, scales: Value, size: int) -> Value:
    """x (M, K) times the transpose of a matrix (N, K). `x` is float32 or float64."""
    if x.dtype != FLOAT32 or requires_grad(scales) or not values.size:
        return _plainly(x, values, scales, size)
    operands = [copy(part) for part in (x, values, cast(scales, FLOAT32))]
    return apply(_QUANTIZED.op(tuple(part._layout for part in operands), size), operands)

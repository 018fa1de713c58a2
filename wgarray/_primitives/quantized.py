"""Products with an int8 matrix that has a scale for each block of each row."""

from collections.abc import Sequence

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, INT8
from wgarray._kernels.products.absent_terms import Derivatives
from wgarray._kernels.products.matmul import product_steps
from wgarray._kernels.products.operands import Factor
from wgarray._kernels.products.product import Product
from wgarray._kernels.products.quantized import CHUNK, MAX_LENGTH, QuantizedMatvecStep
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import MathValue, cast, copy, snapshot
from wgarray._primitives.matmul import TOTAL, matmul
from wgarray._primitives.mixing import mixed

# For up to this many vectors, reading the matrix once for each beats using a nearly empty tile.
FEW_VECTORS = 16


def dequantized(values: Value, scales: Value, size: int) -> MathValue:
    """Multiply int8 values by their scales, and return the products in the dtype of the scales.

    There is a scale for each block of `size` values along the last axis.
    """
    *outer, blocks = scales.shape
    spread = views.broadcast(views.unsqueeze(scales, [scales.ndim]), (*outer, blocks, size))
    if blocks * size == values.shape[-1]:
        found = MathValue.of(spread) * views.reshape(values, spread.shape)
        return MathValue.of(views.reshape(found, values.shape))
    spread = views.reshape(spread, (*outer, blocks * size))
    return MathValue.of(views.section(spread, len(outer), slice(values.shape[-1]))) * values


def dequantized_product(x: Value, values: Value, scales: Value, size: int) -> Value:
    """Compute `quantized_product` by dequantizing the matrix and multiplying as usual."""
    return matmul(x, views.swap_last(dequantized(values, cast(scales, x.dtype), size)))


class _QuantizedMatmul(Primitive[int, list[Value]]):
    """Multiplies vectors by the transpose of a quantized matrix, which it never stores as floats.

    Its operands are float32 vectors (M, K), int8 values (N, K) and their scales, and each is a
    whole storage. Its parameter is the number of values in a block. No derivative passes to the
    scales.
    """

    computes = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: int) -> OpSpec:
        result = _layouts.dense((operands[0].shape[0], operands[1].shape[0]), FLOAT32)
        return OpSpec(result, (), tuple(Read(n, (), fuse=False) for n in range(3)))

    def describe(self, op: Op[int]) -> str:
        return "quantized"

    def products(self, op: Op[int]) -> int:
        return op.operands[0].shape[0] * op.operands[1].size

    def lower(self, op: Op[int], lowering: Lowering, result: Block) -> list[Step]:
        (m, k), (n, blocks), size = op.operands[0].shape, op.operands[2].shape, op.params
        x, values, scales = (place.block for place in lowering.places)
        if m <= FEW_VECTORS and k % CHUNK == size % CHUNK == 0 and k <= MAX_LENGTH:
            return [QuantizedMatvecStep([x, values, scales, result], m, n, k, size)]
        a = Factor(Place(x, FLOAT32, (k, size, 1)))
        b = Factor(Place(values, INT8, (k, size, 1)), (), Place(scales, FLOAT32, (blocks, 1, 0)))
        product = Product((), (m,), (n,), (blocks, size), a, b, Place(result, FLOAT32, (n, 1)), k)
        return product_steps(lowering.target, product, TOTAL)

    def residuals(
        self, op: Op[int], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> list[Value]:
        return [snapshot(x) for x in operands[1:]]

    def vjp(self, call: VjpCall[int, list[Value]], cotangent: Value) -> list[Value | None]:
        values, scales = call.residuals
        matrix = dequantized(values, scales, call.op.params)
        return [matmul(cotangent, matrix, Derivatives(left=True, result=True)), None, None]

    def jvp(
        self,
        op: Op[int],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        assert tangents[0] is not None  # `quantized_product` keeps other cases from this primitive
        found = quantized_product(tangents[0], operands[1], operands[2], op.params)
        return mixed(found, tangents[0], [1])

    def batch(self, op: Op[int], operands: Sequence[Value], scalars: bytes) -> Value:
        x, *matrix = operands
        if any(part._layout.strides[0] for part in matrix):
            return dequantized_product(x, matrix[0], matrix[1], op.params)
        values, scales = (views.permute(part, (1, 2)) for part in matrix)
        rows = views.reshape(x, (x.shape[0] * x.shape[1], x.shape[2]))
        found = quantized_product(rows, values, scales, op.params)
        return views.reshape(found, (x.shape[0], *op.result.shape))


QUANTIZED = _QuantizedMatmul()


def quantized_product(x: Value, values: Value, scales: Value, size: int) -> Value:
    """Multiply `x` (M, K), of float32 or float64, by the transpose of a quantized matrix (N, K)."""
    if x.dtype != FLOAT32 or requires_grad(scales) or not values.size:
        return dequantized_product(x, values, scales, size)
    operands = [copy(part) for part in (x, values, cast(scales, FLOAT32))]
    return apply_bounded(QUANTIZED.op(tuple(part._layout for part in operands), size), operands)

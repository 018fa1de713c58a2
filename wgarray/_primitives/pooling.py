"""Sums and maxima over windows of the last two axes, and their transposes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._kernels.pooling import ARGMAX, PICK, SPREAD, SUM, PoolStep, Windows
from wgarray._kernels.products.operands import accumulator
from wgarray._layouts import Layout
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import copy, snapshot

Axes = tuple[Windows, ...]


class PoolParams(NamedTuple):
    """The parameters of a pooling."""

    mode: str  # SUM, ARGMAX, PICK or SPREAD
    axes: Axes  # the windows along each of the last two axes
    is_derivative: bool = False  # whether sums keep structural zeros


class _Pooling(Primitive[PoolParams, list[Value]]):
    """Pools over windows of the last two axes, or does the transpose of that.

    Its operands are contiguous: the values, and perhaps uint32 positions. Its parameters are a
    `PoolParams`, and the kernel's module says what each mode computes.
    """

    computes = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: PoolParams) -> OpSpec:
        x, (mode, axes, _) = operands[0], params
        shape = (*x.shape[:-2], *(axis.size if mode == SPREAD else axis.counts for axis in axes))
        result = _layouts.dense(shape, UINT32 if mode == ARGMAX else accumulator(x.dtype))
        return OpSpec(result, (), tuple(Read(n, (), fuse=False) for n in range(len(operands))))

    def products(self, op: Op[PoolParams]) -> int:
        return op.result.size * math.prod(axis.longest for axis in op.params.axes)

    def lower(self, op: Op[PoolParams], lowering: Lowering, result: Block) -> list[Step]:
        places = [*lowering.places, Place(result, op.result.dtype, ())]
        return [PoolStep(*op.params, math.prod(op.result.shape[:-2]), places)]

    def describe(self, op: Op[PoolParams]) -> str:
        return f"pool.{op.params.mode}"

    def residuals(
        self, op: Op[PoolParams], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> list[Value]:
        return [snapshot(x) for x in operands[1:]]

    def vjp(self, call: VjpCall[PoolParams, list[Value]], cotangent: Value) -> list[Value | None]:
        mode, axes, _ = call.op.params
        transpose = SPREAD if mode != SPREAD else PICK if call.residuals else SUM
        return [pool(transpose, axes, cotangent, *call.residuals, is_derivative=True), None]

    def jvp(
        self,
        op: Op[PoolParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        mode, axes, _ = op.params
        return tangents[0] and pool(mode, axes, tangents[0], *operands[1:], is_derivative=True)

    def batch(self, op: Op[PoolParams], operands: Sequence[Value], scalars: bytes) -> Value:
        mode, axes, is_derivative = op.params
        return pool(mode, axes, *operands, is_derivative=is_derivative)


POOL = _Pooling()


def pool(mode: str, axes: Axes, *operands: Value, is_derivative: bool = False) -> Value:
    """Apply one mode of pooling. No window may be empty, and float16 values give float32."""
    dense = [x if x._layout.contiguous else copy(x) for x in operands]
    params = PoolParams(mode, axes, is_derivative and mode != PICK)
    return apply_bounded(POOL.op(tuple([x._layout for x in dense]), params), dense)

"""Sums and maxima over windows of the last two axes, and their transposes."""

import math
from collections.abc import Sequence
from typing import Any

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import apply
from wgarray._kernels.pooling import ARGMAX, PICK, SPREAD, SUM, PoolStep, Windows
from wgarray._kernels.products.operands import accumulator
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import copy, snapshot

Axes = tuple[Windows, ...]


class _Pool(Primitive):
    """Operands: values, and perhaps uint32 positions. params: the kernel's mode and axes."""

    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: tuple[str, Axes]) -> OpSpec:
        x, (mode, axes) = operands[0], params
        shape = (*x.shape[:-2], *(axis.size if mode == SPREAD else axis.counts for axis in axes))
        result = _layouts.dense(shape, UINT32 if mode == ARGMAX else accumulator(x.dtype))
        return OpSpec(result, (), tuple(Read(n, (), fuse=False) for n in range(len(operands))))

    def products(self, op: Op) -> int:
        return int(op.result.size) * math.prod(axis.longest for axis in op.params[1])

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        places = [*lowering.arguments, Place(result, op.result.dtype, ())]
        return [PoolStep(op.params[0], op.params[1], math.prod(op.result.shape[:-2]), places)]

    def describe(self, op: Op) -> str:
        return f"pool.{op.params[0]}"

    def residuals(
        self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Any:
        return [snapshot(x) for x in operands[1:]]

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        mode, axes = call.op.params
        transpose = SPREAD if mode != SPREAD else PICK if call.residuals else SUM
        return [pool(transpose, axes, cotangent, *call.residuals), None]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        return pool(*op.params, tangents[0], *operands[1:])

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        return pool(*op.params, *operands)


_POOL = _Pool()


def pool(mode: str, axes: Axes, *operands: Value) -> Value:
    """No window may be empty. A float16 operand gives float32."""
    dense = [x if x._layout.contiguous else copy(x) for x in operands]
    return apply(_POOL.op(tuple(x._layout for x in dense), (mode, axes)), dense)

"""Padding with zeros. It fuses, so that several padded values can be summed in one pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray import _layouts
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32
from wgarray._engine.apply import apply
from wgarray._layouts import CACHE_SIZE, Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.elementwise import encode
from wgarray._primitives.scalar import chain_rule, table


def _padded_axes(x: Layout, shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != x.shape[axis]]


class PadParams(NamedTuple):
    """The parameters of a padding."""

    shape: Shape  # the shape of the result
    starts: Shape  # where the operand starts along each axis of the result
    is_derivative: bool = False  # whether the zeros are structural


class _Pad(Primitive[PadParams, None]):
    """Places its one operand inside a larger array of zeros.

    Its parameters are a `PadParams`. Its scalars are zero, and then the operand's length along each
    padded axis.
    """

    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: PadParams) -> OpSpec:
        (x,), (shape, starts, _) = operands, params
        strides, still = _layouts.moving_strides(x), (0,) * len(shape)
        reads = [Read(0, still, fuse=False)]
        reads.append(Read(None, strides, -sum(a * b for a, b in zip(starts, strides))))
        for axis in _padded_axes(x, shape):
            reads.append(Read(None, (*still[:axis], 1, *still[axis + 1 :]), -starts[axis]))
        return OpSpec(_layouts.dense(shape, x.dtype), shape, tuple(reads), inline=True, cost=8)

    def lower_inline(self, op: Op[PadParams], lowering: Lowering) -> int:
        body, dtype = lowering.body, op.result.dtype
        (source,), (position, *coordinates) = lowering.places, lowering.fused
        zero, *lengths = (
            body.scalar(lowering.scalars + n, UINT32) for n in range(len(op.reads) - 1)
        )
        # A coordinate before the start wraps to a huge one.
        inside, *others = (
            body.apply(table.less, BOOL, *pair) for pair in zip(coordinates, lengths)
        )
        for other in others:
            inside = body.apply(table.bitwise_and, BOOL, inside, other)
        value = body.load(source, body.apply(table.where, UINT32, inside, position, zero))
        outside = body.cast(zero, dtype)
        if op.params.is_derivative:
            outside = body.apply(chain_rule.seed, dtype, outside)
        return body.apply(table.where, dtype, inside, value, outside)

    def vjp(self, call: VjpCall[PadParams, None], cotangent: Value) -> list[Value]:
        (x,), starts = call.op.operands, call.op.params.starts
        for axis, (start, size) in enumerate(zip(starts, x.shape)):
            cotangent = views.section(cotangent, axis, slice(start, start + size))
        return [cotangent]

    def jvp(
        self,
        op: Op[PadParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0] and padded(tangents[0], *op.params[:2], is_derivative=True)

    def batch(self, op: Op[PadParams], operands: Sequence[Value], scalars: bytes) -> Value:
        shape, starts, is_derivative = op.params
        return padded(operands[0], (operands[0].shape[0], *shape), (0, *starts), is_derivative)


PAD = _Pad()


@lru_cache(CACHE_SIZE)
def _prepared(x: Layout, params: PadParams) -> tuple[Op[PadParams], bytes]:
    """Return the op and the scalars of a padding."""
    lengths = [x.shape[axis] for axis in _padded_axes(x, params.shape)]
    return PAD.op((x,), params), encode([0, *lengths], UINT32)


def padded(x: Value, shape: Shape, starts: Shape, is_derivative: bool = False) -> Value:
    """Return zeros of `shape`, with `x` in the part that begins at the indices `starts`.

    `x` must not be empty, and must be smaller than `shape` along some axis. The zeros around a
    derivative are structural.
    """
    op, scalars = _prepared(x._layout, PadParams(shape, starts, is_derivative))
    return apply(op, (x,), scalars)

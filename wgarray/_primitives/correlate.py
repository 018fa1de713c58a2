"""Sliding dot products of two vectors. No product is stored, even for the gradient."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, FLOAT16, FLOAT32, UINT32
from wgarray._engine.apply import apply
from wgarray._kernels.reduce import reduction_steps
from wgarray._layouts import CACHE_SIZE, Layout
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, cast, copy, encode, total
from wgarray._primitives.matmul import TOTAL, BilinearPrimitive
from wgarray._primitives.scalar import table

# With up to this many taps, a workgroup sums 64 neighbouring outputs in one pass. With more taps it
# sums one output, so that a long sum is split into a 64th as many partial sums.
SHORT_TAPS = 1024


class CorrelateParams(NamedTuple):
    """The parameters of a correlation."""

    length: int  # the length of each row of the result
    shift: int  # the sample that the first tap meets in the first sum


class _Correlate(BilinearPrimitive[CorrelateParams]):
    """Computes the sums that `correlate` describes, along the last axis.

    Its operands are the signals, whose last axis is contiguous, and their taps. Its parameters are
    a `CorrelateParams`. Its scalars are the shift, the length of a signal, and zero.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: CorrelateParams) -> OpSpec:
        *batch, length = operands[1].shape
        loop = (*batch, params.length, length)
        signals, taps = map(_layouts.moving_strides, operands)
        positions = _layouts.walk(_layouts.strided(loop[-2:], (1, 1), UINT32), loop)
        reads = (
            Read(0, (*signals[:-1], 0, 0), fuse=False),
            Read(1, (*taps[:-1], 0, taps[-1])),
            Read(None, positions),
        )
        return OpSpec(_layouts.dense(loop[:-1], operands[1].dtype), loop, reads)

    def lower(self, op: Op[CorrelateParams], lowering: Lowering, result: Block) -> list[Step]:
        body, dtype = lowering.body, op.result.dtype
        (signal,), (tap, position) = lowering.places, lowering.fused
        shift, length, zero = (body.scalar(lowering.scalars + i, UINT32) for i in range(3))
        index = body.apply(
            table.add, UINT32, position, shift
        )  # a negative index wraps to a huge one
        inside = body.apply(table.less, BOOL, index, length)
        sample = body.load(signal, body.apply(table.where, UINT32, inside, index, zero))
        # Padding with zeros instead would turn an infinite tap into NaN.
        product = body.apply(table.multiply, dtype, sample, tap)
        term = body.apply(table.where, dtype, inside, product, body.cast(zero, dtype))
        adjacent = op.loop[-2] if op.loop[-1] <= SHORT_TAPS else 1
        return reduction_steps(body, term, (len(op.loop) - 1,), adjacent, TOTAL, result)

    def vjp(
        self, call: VjpCall[CorrelateParams, list[Value | None]], cotangent: Value
    ) -> list[Value | None]:
        signal, taps = (
            x if x is None else table.conjugate(MathValue.of(x)) for x in call.residuals
        )
        (n, m), shift = (x.shape[-1] for x in call.op.operands), call.op.params.shift
        cotangent = cast(cotangent, call.op.result.dtype)
        return [
            None
            if taps is None
            else correlate(cotangent, views.flip(taps, [taps.ndim - 1]), n, 1 - m - shift),
            None if signal is None else correlate(signal, cotangent, m, shift),
        ]

    def jvp(
        self,
        op: Op[CorrelateParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        return total([correlate(a, b, *op.params) for a, b in pairs if a and b])

    def batch(self, op: Op[CorrelateParams], operands: Sequence[Value], scalars: bytes) -> Value:
        return correlate(operands[0], operands[1], *op.params)


_CORRELATE = _Correlate()


@lru_cache(CACHE_SIZE)
def _prepared(
    signal: Layout, taps: Layout, count: int, shift: int
) -> tuple[Op[CorrelateParams], bytes]:
    """Return the op and the scalars of a correlation."""
    op = _CORRELATE.op((signal, taps), CorrelateParams(count, shift))
    return op, encode([shift % 2**32, signal.shape[-1], 0], UINT32)


def correlate(signal: Value, taps: Value, count: int, shift: int) -> Value:
    """Return, for each i below `count`, the sum over j of signal[i + j + shift] * taps[j].

    Terms whose sample is outside the signal are left out. The signal and the taps have one dtype
    and the same leading axes, and neither is empty.
    """
    if signal.dtype == FLOAT16:
        return cast(correlate(cast(signal, FLOAT32), cast(taps, FLOAT32), count, shift), FLOAT16)
    signal = signal if signal._layout.strides[-1] == 1 else copy(signal)
    op, scalars = _prepared(signal._layout, taps._layout, count, shift)
    return apply(op, (signal, taps), scalars)

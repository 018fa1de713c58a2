"""Sliding dot products of two vectors. The products are never stored, nor those of the gradient."""

from collections.abc import Sequence
from typing import Any

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, FLOAT16, FLOAT32, UINT32
from wgarray._engine.apply import apply
from wgarray._kernels.reduce import reduction
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, cast, copy, encode, total
from wgarray._primitives.matmul import TOTAL, Bilinear
from wgarray._primitives.scalar import table

# Up to here a workgroup sums 64 neighbouring outputs in one pass. Beyond, it takes one output, so
# that there is a partial sum for each 65,536 products rather than for each 1,024.
SHORT_TAPS = 1024


class _Correlate(Bilinear):
    """Operands: contiguous signals and their taps. params: the results' length and the shift.

    Scalars: the shift, the signal's length, and zero.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: tuple[int, int]) -> OpSpec:
        *batch, length = operands[1].shape
        loop, (signals, taps) = (*batch, params[0], length), map(_layouts.moving_strides, operands)
        places = _layouts.walk(_layouts.strided(loop[-2:], (1, 1), UINT32), loop)
        reads = (
            Read(0, (*signals[:-1], 0, 0), fuse=False),
            Read(1, (*taps[:-1], 0, taps[-1])),
            Read(None, places),
        )
        return OpSpec(_layouts.dense(loop[:-1], operands[1].dtype), loop, reads)

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        body, (signal, tap, place), dtype = lowering.body, lowering.arguments, op.result.dtype
        shift, length, start = (body.scalar(lowering.scalars + i, UINT32) for i in range(3))
        index = body.apply(table.add, UINT32, place, shift)  # a negative one wraps to a huge one
        inside = body.apply(table.less, BOOL, index, length)
        sample = body.load(signal, body.apply(table.where, UINT32, inside, index, start))
        # Padding with zeros instead would turn an infinite tap into NaN.
        product = body.apply(table.multiply, dtype, sample, tap)
        term = body.apply(table.where, dtype, inside, product, body.cast(start, dtype))
        adjacent = op.loop[-2] if op.loop[-1] <= SHORT_TAPS else 1
        return reduction(body, term, (len(op.loop) - 1,), adjacent, TOTAL, result)

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        signal, taps = (
            x if x is None else table.conjugate(MathValue.of(x)) for x in call.residuals
        )
        (n, m), shift = (x.shape[-1] for x in call.op.operands), call.op.params[1]
        g = cast(cotangent, call.op.result.dtype)
        return [
            None
            if taps is None
            else correlate(g, views.flip(taps, [taps.ndim - 1]), n, 1 - m - shift),
            None if signal is None else correlate(signal, g, m, shift),
        ]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        return total([correlate(a, b, *op.params) for a, b in pairs if a and b])

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        return correlate(operands[0], operands[1], *op.params)


_CORRELATE = _Correlate()


def correlate(signal: Value, taps: Value, count: int, shift: int) -> Value:
    """`count` sums over j of signal[i + j + shift] * taps[j], wherever that sample exists.

    Both have one dtype and the same leading axes, and neither is empty.
    """
    if signal.dtype == FLOAT16:
        return cast(correlate(cast(signal, FLOAT32), cast(taps, FLOAT32), count, shift), FLOAT16)
    signal = signal if signal._layout.strides[-1] == 1 else copy(signal)
    op = _CORRELATE.op((signal._layout, taps._layout), (count, shift))
    return apply(op, (signal, taps), encode([shift % 2**32, signal.shape[-1], 0], UINT32))

"""Sliding dot products of two vectors. No product is stored, even for the gradient."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, FLOAT16, FLOAT32, UINT32
from wgarray._kernels.products.absent_terms import ORDINARY, Derivatives
from wgarray._kernels.products.sliding import Correlation, sliding_steps
from wgarray._kernels.reduce import reduction_steps
from wgarray._layouts import CACHE_SIZE, Layout
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import (
    cast,
    converted,
    copy,
    encode,
    total,
)
from wgarray._primitives.matmul import (
    BilinearPrimitive,
    conjugated_factors,
    needs_structure,
    product_for,
    tangent_pairs,
    terms_for,
)
from wgarray._primitives.scalar import chain_rule, table

# What the sliding kernel declines is a reduction. With up to this many taps, a workgroup then sums
# 64 neighbouring outputs in one pass. With more taps it sums one output, so that a long sum is
# split into a 64th as many partial sums.
SHORT_TAPS = 1024


class CorrelateParams(NamedTuple):
    """The parameters of a correlation."""

    length: int  # the length of each row of the result
    shift: int  # the sample that the first tap meets in the first sum
    derivatives: Derivatives = ORDINARY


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
        derivatives, samples = op.params.derivatives, op.operands[0].shape[-1]
        terms = terms_for(derivatives, dtype)
        correlation = Correlation(body, tap, signal, samples, op.params.shift, terms)
        if steps := sliding_steps(lowering.target, correlation, result):
            return steps
        shift, length, zero = (body.scalar(lowering.scalars + i, UINT32) for i in range(3))
        index = body.apply(
            table.add, UINT32, position, shift
        )  # a negative index wraps to a huge one
        inside = body.apply(table.less, BOOL, index, length)
        sample = body.load(signal, body.apply(table.where, UINT32, inside, index, zero))
        # Padding with zeros instead would turn an infinite tap into NaN.
        outside = body.cast(zero, dtype)
        if derivatives.result:
            outside = body.apply(chain_rule.seed, dtype, outside)
        pair = (tap, sample) if derivatives.right else (sample, tap)
        product = body.apply(product_for(derivatives), dtype, *pair)
        term = body.apply(table.where, dtype, inside, product, outside)
        adjacent = op.loop[-2] if op.loop[-1] <= SHORT_TAPS else 1
        return reduction_steps(body, term, (len(op.loop) - 1,), adjacent, terms.total, result)

    def vjp(
        self, call: VjpCall[CorrelateParams, list[Value | None]], cotangent: Value
    ) -> list[Value | None]:
        _, shift, (left, right, _) = call.op.params
        signal, taps = conjugated_factors(call.residuals, call.op.params.derivatives)
        n, m = (x.shape[-1] for x in call.op.operands)
        by_signal, by_taps = map(needs_structure, call.sources)
        cotangent = converted(cotangent, call.op.result.dtype)
        flipped, flags = (
            taps and views.flip(taps, [taps.ndim - 1]),
            Derivatives(True, right, by_signal),
        )
        return [
            flipped and correlate(cotangent, flipped, n, 1 - m - shift, flags),
            signal and correlate(signal, cotangent, m, shift, Derivatives(left, True, by_taps)),
        ]

    def jvp(
        self,
        op: Op[CorrelateParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        count, shift, derivatives = op.params
        terms = tangent_pairs(operands, tangents, derivatives)
        return total([correlate(a, b, count, shift, flags) for a, b, flags in terms])

    def batch(self, op: Op[CorrelateParams], operands: Sequence[Value], scalars: bytes) -> Value:
        return correlate(operands[0], operands[1], *op.params)


_CORRELATE = _Correlate()


@lru_cache(CACHE_SIZE)
def _prepared(
    signal: Layout, taps: Layout, count: int, shift: int, derivatives: Derivatives
) -> tuple[Op[CorrelateParams], bytes]:
    """Return the op and the scalars of a correlation."""
    op = _CORRELATE.op((signal, taps), CorrelateParams(count, shift, derivatives))
    return op, encode([shift % 2**32, signal.shape[-1], 0], UINT32)


def correlate(
    signal: Value, taps: Value, count: int, shift: int, derivatives: Derivatives = ORDINARY
) -> Value:
    """Return, for each i below `count`, the sum over j of signal[i + j + shift] * taps[j].

    Terms whose sample is outside the signal are left out. The signal and the taps have one dtype
    and the same leading axes, and neither is empty.
    """
    if signal.dtype == FLOAT16:
        wide = correlate(cast(signal, FLOAT32), cast(taps, FLOAT32), count, shift, derivatives)
        return (converted if derivatives.result else cast)(wide, FLOAT16)
    signal = signal if signal._layout.strides[-1] == 1 else copy(signal)
    op, scalars = _prepared(signal._layout, taps._layout, count, shift, derivatives)
    return apply_bounded(op, (signal, taps), scalars)

"""The primitive that runs the fused attention kernels.

It runs only inside a higher-order op, which has the derivative rules. To fill the GPU, a kernel may
split the tokens that it sums over into shares. The functions here combine the shares' results.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step, ceil_div
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._kernels.products.attention import (
    OUTPUT,
    QUERY,
    VALUE,
    AttentionStep,
    dropout_bits,
    splits_for,
    tile_for,
)
from wgarray._kernels.products.operands import accumulator
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import MathValue, encode, iota
from wgarray._primitives.reduce import DERIVATIVE_SUM, MAX, SUM, Reduction, reduce
from wgarray._primitives.scalar import table, transcendental
from wgarray._primitives.scalar.function import ScalarFunction

_SCRAMBLED = ScalarFunction("scrambled", {"u": dropout_bits}, closed=True, cost=10)


class AttentionSettings(NamedTuple):
    """The options of one call of attention."""

    scale: float
    is_causal: bool
    dropped: float  # the probability that a weight is dropped, which is below 1

    @property
    def threshold(self) -> int:
        """The uint32 below which a weight's random bits cause it to be dropped."""
        return int(self.dropped * 2**32)

    def kept(self, seeds: Value, keys: int) -> Value:
        """Return which weights survive the dropout, just as the kernels decide it."""
        bits = _SCRAMBLED(MathValue.of(seeds), iota((keys,), stream_for([seeds])))
        return MathValue.of(table.greater_equal(bits, self.threshold))


def _result_matrix(mode: str, query: Shape, value: Shape) -> tuple[int, int]:
    """Return the numbers of tokens and of features in the matrix that a mode computes."""
    tokens = (query if mode in (OUTPUT, QUERY) else value)[-2]
    return tokens, (value if mode in (OUTPUT, VALUE) else query)[-1]


class AttentionParams(NamedTuple):
    """The parameters of one attention kernel."""

    mode: str  # OUTPUT, or the name of the operand whose gradient is wanted
    is_causal: bool
    names: tuple[str, ...]  # the name of each operand
    splits: int  # the number of shares


class _Attention(Primitive[AttentionParams, None]):
    """Computes the output of attention, or its gradient by one input, for each share of the tokens.

    `AttentionStep` describes the operands and the scalars, and the parameters are an
    `AttentionParams`. The result has the shape (*batch, shares, n), where the last axis holds all
    that the kernel gives for one share.
    """

    is_resizable = True
    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: AttentionParams) -> OpSpec:
        (query, _, value, *_), (mode, _, _, splits) = operands, params
        tokens, features = _result_matrix(mode, query.shape, value.shape)
        shape = (*query.shape[:-2], splits, tokens * (features + 2 * (mode == OUTPUT)))
        reads = tuple(Read(n, (), fuse=False) for n in range(len(operands)))
        return OpSpec(_layouts.dense(shape, accumulator(query.dtype)), (), reads)

    def products(self, op: Op[AttentionParams]) -> int:
        query, key, value = op.operands[:3]
        return 2 * query.size // query.shape[-1] * key.shape[-2] * (key.shape[-1] + value.shape[-1])

    def lower(self, op: Op[AttentionParams], lowering: Lowering, result: Block) -> list[Step]:
        mode, is_causal, names, splits = op.params
        operands = {
            name: (place._replace(strides=x.strides), x.shape)
            for name, place, x in zip(names, lowering.places, op.operands)
        }
        place = Place(result, op.result.dtype, ())
        return [AttentionStep(mode, is_causal, operands, place, splits, lowering.scalars)]

    def describe(self, op: Op[AttentionParams]) -> str:
        return f"attention.{op.params.mode}"

    def batch(self, op: Op[AttentionParams], operands: Sequence[Value], scalars: bytes) -> Value:
        return apply_bounded(
            self.op(tuple(x._layout for x in operands), op.params), operands, scalars
        )


ATTENTION = _Attention()


def _run_kernel(mode: str, settings: AttentionSettings, operands: dict[str, Value]) -> Value:
    """Apply the attention primitive, with as many shares as suit the device."""
    query, value = operands[QUERY], operands[VALUE]
    target, dtype = stream_for([query]).target, accumulator(query.dtype)
    own, _ = _result_matrix(mode, query.shape, value.shape)
    others = query.shape[-2] + value.shape[-2] - own
    groups = math.prod(query.shape[:-2]) * ceil_div(own, tile_for(target, dtype).rows.length)
    splits = splits_for(target, dtype, groups, others, query.shape[-1] + value.shape[-1])
    params = AttentionParams(mode, settings.is_causal, tuple(operands), splits)
    op = ATTENTION.op(tuple([x._layout for x in operands.values()]), params)
    scalars = encode([settings.scale, 1 / (1 - settings.dropped)], dtype)
    return apply_bounded(op, list(operands.values()), scalars + encode(settings.threshold, UINT32))


def _field(shares: Value, shape: Shape, start: int) -> MathValue:
    """Return a view of the matrix of `shape` that begins at `start` in each share's result."""
    strides = (*shares._layout.strides[:-1], *_layouts.dense_strides(shape))
    return MathValue.of(views.restride(shares, (*shares.shape[:-1], *shape), strides, start))


def _over_shares(x: Value, kind: Reduction = SUM) -> MathValue:
    """Reduce the axis of the shares, which is third from the end."""
    if x.shape[-3] == 1:
        return MathValue.of(views.permute(x, (*range(x.ndim - 3), x.ndim - 2, x.ndim - 1)))
    return MathValue.of(reduce(kind, x, (x.ndim - 3,)))


def attend(settings: AttentionSettings, operands: dict[str, Value]) -> tuple[Value, Value, Value]:
    """Return the output of attention, and the two statistics that its gradients need.

    These are each query's greatest score, and the reciprocal of the sum in its softmax, or 0 if
    that sum is 0.
    """
    shares = _run_kernel(OUTPUT, settings, operands)
    tokens, features = _result_matrix(OUTPUT, operands[QUERY].shape, operands[VALUE].shape)
    totals = _field(shares, (tokens, features), 0)
    peaks, sums = (_field(shares, (tokens, 1), tokens * (features + n)) for n in range(2))
    peak = _over_shares(peaks, MAX)
    if shares.shape[-2] > 1:
        shrink = transcendental.exp(peaks - views.unsqueeze(peak, [peak.ndim - 2]))
        totals, sums = totals * shrink, sums * shrink
    total = _over_shares(sums)
    reciprocal = table.where(table.equal(total, 0), 0, 1 / total)
    return _over_shares(totals) * reciprocal, peak, reciprocal


def attention_gradient(mode: str, settings: AttentionSettings, operands: dict[str, Value]) -> Value:
    """Return the cotangent of the operand that `mode` names: the query, the key or the value."""
    shape = _result_matrix(mode, operands[QUERY].shape, operands[VALUE].shape)
    return _over_shares(_field(_run_kernel(mode, settings, operands), shape, 0), DERIVATIVE_SUM)

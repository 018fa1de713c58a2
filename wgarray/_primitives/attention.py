"""The kernels of attention. They run only inside a routine, which has the derivative rules."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step, ceil_div
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import apply, stream_for
from wgarray._kernels.products.attention import (
    OUTPUT,
    QUERY,
    VALUE,
    AttentionStep,
    scrambled,
    splits_for,
    tile_for,
)
from wgarray._kernels.products.operands import accumulator
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, encode, iota
from wgarray._primitives.reduce import MAX, SUM, Reduction, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.table import ScalarFunction

_SCRAMBLED = ScalarFunction("scrambled", {"u": scrambled}, closed=True, cost=10)


class AttentionSettings(NamedTuple):
    scale: float
    is_causal: bool
    dropped: float  # the share of the weights, below 1

    @property
    def threshold(self) -> int:
        return int(self.dropped * 2**32)

    def kept(self, seeds: Value, keys: int) -> Value:
        """Which weights survive the dropout, just as in the kernels."""
        bits = _SCRAMBLED(MathValue.of(seeds), iota((keys,), stream_for([seeds])))
        return MathValue.of(table.greater_equal(bits, self.threshold))


def _matrix(mode: str, query: Shape, value: Shape) -> tuple[int, int]:
    """The tokens and features of a result."""
    tokens = (query if mode in (OUTPUT, QUERY) else value)[-2]
    return tokens, (value if mode in (OUTPUT, VALUE) else query)[-1]


class _Attention(Primitive):
    """params: the mode, whether it is causal, the operands' names and the number of shares.

    The operands and scalars are `AttentionStep`'s. The result is (*batch, shares, all of one).
    """

    computes = True

    def abstract_eval(
        self, operands: tuple[Layout, ...], params: tuple[str, bool, Shape, int]
    ) -> OpSpec:
        (query, _, value, *_), (mode, _, _, splits) = operands, params
        tokens, features = _matrix(mode, query.shape, value.shape)
        shape = (*query.shape[:-2], splits, tokens * (features + 2 * (mode == OUTPUT)))
        reads = tuple(Read(n, (), fuse=False) for n in range(len(operands)))
        return OpSpec(_layouts.dense(shape, accumulator(query.dtype)), (), reads)

    def products(self, op: Op) -> int:
        query, key, value = op.operands[:3]
        return 2 * query.size // query.shape[-1] * key.shape[-2] * (key.shape[-1] + value.shape[-1])

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        mode, is_causal, names, splits = op.params
        operands = {
            name: (place._replace(strides=x.strides), x.shape)
            for name, place, x in zip(names, lowering.arguments, op.operands)
        }
        place = Place(result, op.result.dtype, ())
        return [AttentionStep(mode, is_causal, operands, place, splits, lowering.scalars)]

    def describe(self, op: Op) -> str:
        return f"attention.{op.params[0]}"

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        return apply(self.op(tuple(x._layout for x in operands), op.params), operands, scalars)


_ATTENTION = _Attention()


def _shares(mode: str, settings: AttentionSettings, operands: dict[str, Value]) -> Value:
    query, value = operands[QUERY], operands[VALUE]
    target, dtype = stream_for([query]).target, accumulator(query.dtype)
    own, _ = _matrix(mode, query.shape, value.shape)
    others = query.shape[-2] + value.shape[-2] - own
    groups = math.prod(query.shape[:-2]) * ceil_div(own, tile_for(target, dtype).rows.length)
    splits = splits_for(target, dtype, groups, others, query.shape[-1] + value.shape[-1])
    params = mode, settings.is_causal, tuple(operands), splits
    op = _ATTENTION.op(tuple(x._layout for x in operands.values()), params)
    scalars = encode([settings.scale, 1 / (1 - settings.dropped)], dtype)
    return apply(op, list(operands.values()), scalars + encode(settings.threshold, UINT32))


def _part(shares: Value, shape: Shape, start: int) -> MathValue:
    strides = (*shares._layout.strides[:-1], *_layouts.dense_strides(shape))
    return MathValue.of(views.restride(shares, (*shares.shape[:-1], *shape), strides, start))


def _folded(x: Value, kind: Reduction = SUM) -> MathValue:
    """Over the shares."""
    if x.shape[-3] == 1:
        return MathValue.of(views.permute(x, (*range(x.ndim - 3), x.ndim - 2, x.ndim - 1)))
    return MathValue.of(reduce(kind, x, (x.ndim - 3,)))


def attend(settings: AttentionSettings, operands: dict[str, Value]) -> tuple[Value, Value, Value]:
    """The output, and for each query its greatest score and the reciprocal of its sum, or 0."""
    shares = _shares(OUTPUT, settings, operands)
    tokens, features = _matrix(OUTPUT, operands[QUERY].shape, operands[VALUE].shape)
    totals = _part(shares, (tokens, features), 0)
    peaks, sums = (_part(shares, (tokens, 1), tokens * (features + n)) for n in range(2))
    peak = _folded(peaks, MAX)
    if shares.shape[-2] > 1:
        shrink = table.exp(peaks - views.unsqueeze(peak, [peak.ndim - 2]))
        totals, sums = totals * shrink, sums * shrink
    total = _folded(sums)
    share = table.where(table.equal(total, 0), 0, 1 / total)
    return _folded(totals) * share, peak, share


def attention_gradient(mode: str, settings: AttentionSettings, operands: dict[str, Value]) -> Value:
    shape = _matrix(mode, operands[QUERY].shape, operands[VALUE].shape)
    return _folded(_part(_shares(mode, settings, operands), shape, 0))

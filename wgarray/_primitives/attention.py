"""The primitive that runs the fused attention kernels.

It runs only inside a higher-order op, which has the derivative rules. To fill the GPU, a kernel may
split the tokens that it sums over into shares. The functions here combine the shares' results.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._kernels.products.attention import (
    KEY,
    OUTPUT,
    QUERY,
    VALUE,
    AttentionStep,
    AttentionWork,
    dropout_bits,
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


class AttentionParams(NamedTuple):
    """The parameters of one attention kernel."""

    results: tuple[str, ...]  # OUTPUT, or the names of the operands whose gradients are wanted
    is_causal: bool
    names: tuple[str, ...]  # the name of each operand
    splits: int  # the number of shares


class _Attention(Primitive[AttentionParams, None]):
    """Computes the output of attention, or some of its gradients, for each share of the tokens.

    `AttentionStep` describes the operands and the scalars, and the parameters are an
    `AttentionParams`. The result has the shape (*batch, shares, n), where the last axis holds all
    that the kernel gives for one share.
    """

    is_resizable = True
    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: AttentionParams) -> OpSpec:
        query, _, value, *_ = operands
        work = AttentionWork(params.results, query.shape, value.shape)
        shape = (*query.shape[:-2], params.splits, work.pitch)
        reads = tuple(Read(n, (), fuse=False) for n in range(len(operands)))
        return OpSpec(_layouts.dense(shape, accumulator(query.dtype)), (), reads)

    def products(self, op: Op[AttentionParams]) -> int:
        query, key, value = op.operands[:3]
        return 2 * query.size // query.shape[-1] * key.shape[-2] * (key.shape[-1] + value.shape[-1])

    def lower(self, op: Op[AttentionParams], lowering: Lowering, result: Block) -> list[Step]:
        results, is_causal, names, splits = op.params
        operands = {
            name: (place._replace(strides=x.strides), x.shape)
            for name, place, x in zip(names, lowering.places, op.operands)
        }
        place = Place(result, op.result.dtype, ())
        return [AttentionStep(results, is_causal, operands, place, splits, lowering.scalars)]

    def describe(self, op: Op[AttentionParams]) -> str:
        return f"attention.{'+'.join(op.params.results)}"

    def batch(self, op: Op[AttentionParams], operands: Sequence[Value], scalars: bytes) -> Value:
        return apply_bounded(
            self.op(tuple(x._layout for x in operands), op.params), operands, scalars
        )


ATTENTION = _Attention()


def _work(results: tuple[str, ...], operands: dict[str, Value]) -> AttentionWork:
    return AttentionWork(results, operands[QUERY].shape, operands[VALUE].shape)


def _op_for(
    work: AttentionWork, settings: AttentionSettings, operands: dict[str, Value]
) -> Op[AttentionParams]:
    """Return the op that does some work, with as many shares as suit the device."""
    query = operands[QUERY]
    splits = work.splits(stream_for([query]).target, accumulator(query.dtype))
    params = AttentionParams(work.results, settings.is_causal, tuple(operands), splits)
    return ATTENTION.op(tuple([x._layout for x in operands.values()]), params)


def _run_kernel(
    work: AttentionWork, settings: AttentionSettings, operands: dict[str, Value]
) -> Value:
    """Apply the attention primitive."""
    op = _op_for(work, settings, operands)
    scalars = encode([settings.scale, 1 / (1 - settings.dropped)], op.result.dtype)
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
    work = _work((OUTPUT,), operands)
    shares, tokens, (features,) = (
        _run_kernel(work, settings, operands),
        work.tokens[0],
        work.features,
    )
    totals = _field(shares, (tokens, features), 0)
    peaks, sums = (_field(shares, (tokens, 1), tokens * (features + n)) for n in range(2))
    peak = _over_shares(peaks, MAX)
    if shares.shape[-2] > 1:
        shrink = transcendental.exp(peaks - views.unsqueeze(peak, [peak.ndim - 2]))
        totals, sums = totals * shrink, sums * shrink
    total = _over_shares(sums)
    reciprocal = table.where(table.equal(total, 0), 0, 1 / total)
    return _over_shares(totals) * reciprocal, peak, reciprocal


def attention_gradients(
    names: Sequence[str], settings: AttentionSettings, operands: dict[str, Value]
) -> list[Value]:
    """Return the cotangents of the named operands, which are among the query, key and value.

    Those of the key and the value come from one kernel, if one binding can hold them both.
    """
    kernels: list[tuple[str, ...]] = [(name,) for name in names]
    if KEY in names and VALUE in names:
        both = _op_for(_work((KEY, VALUE), operands), settings, operands).result
        if both.nbytes <= stream_for([operands[QUERY]]).target.binding_bytes:
            kernels[-2:] = [(KEY, VALUE)]
    found: list[Value] = []
    for results in kernels:
        work, start = _work(results, operands), 0
        shares, tokens = _run_kernel(work, settings, operands), work.tokens[0]
        for features in work.features:
            found.append(_over_shares(_field(shares, (tokens, features), start), DERIVATIVE_SUM))
            start += tokens * features
    return found

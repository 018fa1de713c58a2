"""Gather and scatter, which read and write through integer arrays.

Gather and scatter both take a view whose indexed axes have stride zero, and `offsets`. The offsets
are a uint32 value that broadcasts to the view, and is added to each element's position in memory,
modulo 2 ** 32. The sums must stay within the storage, as they do for offsets that are built from
`checked` indices.
"""

from collections.abc import Sequence

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.facts import facts_of
from wgarray._core.node import IndexFacts
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, Scattered, Tangents, VjpCall
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._engine.apply import apply, stream_for, write
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import (
    BroadcastingPrimitive,
    MathValue,
    absent_like,
    cast,
    snapshot,
    with_equal_ranks,
)
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.chain_rule import structural_zero


class _Gather(BroadcastingPrimitive[bool, Value]):
    """Reads each element of a view at an offset from its position.

    Its operands are the view and the offsets. Its parameter says whether it is certain that no
    element is read twice.
    """

    is_resizable = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: bool) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(
            Read(n, _layouts.walk(x, shape), fuse=bool(n)) for n, x in enumerate(operands)
        )
        return OpSpec(_layouts.dense(shape, operands[0].dtype), shape, reads, inline=True, cost=32)

    def lower_inline(self, op: Op[bool], lowering: Lowering) -> int:
        return lowering.body.load(lowering.places[0], lowering.fused[0])

    def residuals(
        self, op: Op[bool], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Value:
        return snapshot(operands[1])

    def vjp(self, call: VjpCall[bool, Value], cotangent: Value) -> list[Scattered | None]:
        return [Scattered(cotangent, call.residuals, call.op.params), None]

    def jvp(
        self,
        op: Op[bool],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0] and gather(tangents[0], operands[1], op.params)

    def batch(self, op: Op[bool], operands: Sequence[Value], scalars: bytes) -> Value:
        source, offsets = with_equal_ranks(operands)
        return gather(source, offsets, op.params and source._layout.strides[0] != 0)


class _Scatter(BroadcastingPrimitive[str, list[Value]]):
    """Writes each element of a view at an offset from its position.

    Its operands are the view, the values, the offsets and perhaps a mask. Its parameter is the
    `Store.atomic` of the write: empty, "Max" or "Add".
    """

    is_resizable = True
    spans_buffers = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: str) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(
            Read(n, _layouts.walk(x, shape), fuse=bool(n)) for n, x in enumerate(operands)
        )
        return OpSpec(None, shape, reads)

    def lower(self, op: Op[str], lowering: Lowering, result: Block) -> list[Step]:
        (target,), (value, offset, *mask) = lowering.places, lowering.fused
        store = Store(target, value, offset, mask[0] if mask else None, op.params)
        return [ElementwiseStep(lowering.body, [store])]

    def residuals(
        self, op: Op[str], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> list[Value]:
        return [snapshot(x) for x in operands[2:]]

    def vjp(self, call: VjpCall[str, list[Value]], cotangent: Value) -> list[Value | None]:
        offsets, *mask = call.residuals
        written = gather(cotangent, offsets, distinct=False)
        if mask:
            written = table.where(MathValue.of(mask[0]), written, structural_zero(written.dtype))
        if call.sources[0]:
            scatter(cotangent, absent_like(cotangent, ()), offsets, mask[0] if mask else None)
        return [None, written, *[None] * len(call.residuals)]


GATHER, SCATTER = _Gather(), _Scatter()


def gather(source: Value, offsets: Value, distinct: bool) -> Value:
    """Read each element of `source` at an offset from its position.

    `distinct` promises that no element is read twice, which makes the gradient cheaper.
    """
    result = apply(GATHER.op((source._layout, offsets._layout), distinct), (source, offsets))
    facts = facts_of(source._storage.node)
    if facts and source.dtype == source._storage.node.layout.dtype and not is_traced(source):
        result._storage.node.facts = IndexFacts(*facts[:2], facts.distinct and distinct)
    return result


def scatter(
    target: Value, value: Value, offsets: Value, mask: Value | None = None, atomic: str = ""
) -> None:
    """Write each element of `target` at an offset from its position, wherever `mask` is true.

    Values that go to one position must be equal, unless `atomic` says how to combine them.
    """
    if target.size:
        stream_for([target]).check_size(target._layout)
        operands = [target, cast(value, target.dtype), offsets] + ([] if mask is None else [mask])
        write(SCATTER.op(tuple(x._layout for x in operands), atomic), operands)

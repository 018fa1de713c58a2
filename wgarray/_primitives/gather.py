"""Gather and scatter, which read and write through integer arrays, and the check of indices.

Gather and scatter both take a view whose indexed axes have stride zero, and `offsets`. The offsets
are a uint32 value that broadcasts to the view, and is added to each element's position in memory,
modulo 2 ** 32. The sums must stay within the storage, as they do for offsets that are built from
`checked` indices.
"""

from collections.abc import Sequence

from wgarray import _layouts
from wgarray._codegen.body import Instruction
from wgarray._codegen.scalar.value import Expr, select
from wgarray._codegen.step import Block, Step
from wgarray._core.node import IndexFacts
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, Scattered, Tangents, VjpCall
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, is_unsigned
from wgarray._engine import transfers
from wgarray._engine.apply import apply, stream_for, whole, write
from wgarray._errors import user_line
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import (
    BroadcastingPrimitive,
    MathValue,
    cast,
    encode,
    evaluate,
    fill,
    snapshot,
    with_equal_ranks,
)
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.table import ScalarFunction


def _wrapped(index: Expr, size: Expr) -> Expr:
    """Count an index from the start, as an unsigned number that is huge if still negative."""
    if is_unsigned(index.dtype):
        return index
    return select(index < 0, index.bits() + size.to(index.type.unsigned.dtype), index.bits())


def _is_outside(index: Expr, size: Expr) -> Expr:
    wrapped = _wrapped(index, size)
    return wrapped >= size.to(wrapped.dtype)


_OUTSIDE = ScalarFunction("is_outside", {"iu": _is_outside}, returns="bool")
WRAP = ScalarFunction(
    "wrap_index",
    {"iu": lambda i, size: select(_is_outside(i, size), 0, _wrapped(i, size).to(UINT32))},
    cost=4,
)


class _Check(BroadcastingPrimitive[None, None]):
    """Counts indices from the start of an axis, as uint32, and reports any that is out of bounds.

    Its operands are the indices and the stream's fault word. Its scalars are the length of the
    axis, and the number to record in that word. It has no parameters.
    """

    has_effect = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(Read(n, _layouts.walk(x, shape), fuse=not n) for n, x in enumerate(operands))
        return OpSpec(_layouts.dense(shape, UINT32), shape, reads, inline=True, cost=6)

    def lower_inline(self, op: Op[None], lowering: Lowering) -> int:
        body, (index,), (word,) = lowering.body, lowering.fused, lowering.places
        size, fault = (body.scalar(lowering.scalars + i, UINT32) for i in range(2))
        bad, safe = body.apply(_OUTSIDE, BOOL, index, size), body.apply(WRAP, UINT32, index, size)
        return body.add(Instruction("report", UINT32, word, (bad, fault, safe)))


class _Gather(BroadcastingPrimitive[bool, Value]):
    """Reads each element of a view at an offset from its position.

    Its operands are the view and the offsets. Its parameter says whether it is certain that no
    element is read twice.
    """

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
            written = table.where(MathValue.of(mask[0]), written, 0)
        if call.sources[0]:
            zero = fill((), 0, cotangent.dtype, stream_for([cotangent]))
            scatter(cotangent, zero, offsets, mask[0] if mask else None)
        return [None, written, *[None] * len(call.residuals)]


CHECK, GATHER, SCATTER = _Check(), _Gather(), _Scatter()


def wrapped(index: Value, size: int) -> MathValue:
    """Count indices from the start of an axis, as uint32. They must be known to be in bounds."""
    return MathValue.of(evaluate(WRAP, (index, size), (index.dtype, UINT32), UINT32))


def checked(
    index: Value,
    size: int,
    problem: str = "an index is out of bounds",
    kind: type[Exception] = IndexError,
) -> MathValue:
    """Count indices from the start of an axis, as uint32, and check them on the device.

    An index that is out of bounds gives 0, and the next read-back raises `kind` with `problem` and
    the user's line.
    """
    file, line = user_line()
    storage, fault = transfers.error_word(
        stream_for([index]), kind, f'{problem} at "{file}", line {line}'
    )
    word, scalars = whole(storage), encode(size, UINT32) + encode(fault, UINT32)
    return MathValue.of(
        apply(CHECK.op((index._layout, word._layout), None), (index, word), scalars)
    )


def gather(source: Value, offsets: Value, distinct: bool) -> Value:
    """Read each element of `source` at an offset from its position.

    `distinct` promises that no element is read twice, which makes the gradient cheaper.
    """
    result = apply(GATHER.op((source._layout, offsets._layout), distinct), (source, offsets))
    facts = source._storage.node.facts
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

"""Reading and writing through integer arrays.

Both take a view whose indexed axes have stride zero, and `offsets`: a uint32 value that broadcasts
to the view and is added to each position, modulo 2 ** 32. Offsets must stay within the storage,
which those built from `checked` indices do.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from wgarray import _layouts
from wgarray._codegen.body import Instruction
from wgarray._codegen.scalar.value import Expr, select
from wgarray._codegen.step import Block, Step
from wgarray._core.node import IndexFacts
from wgarray._core.primitive import Lowering, Op, OpSpec, Read, VjpCall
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
    """The index counted from the start, as an unsigned number that is huge if still negative."""
    if is_unsigned(index.dtype):
        return index
    return select(index < 0, index.bits() + size.to(index.type.unsigned.dtype), index.bits())


def _is_outside(index: Expr, size: Expr) -> Expr:
    wrapped = _wrapped(index, size)
    return wrapped >= size.to(wrapped.dtype)


_OUTSIDE = ScalarFunction("is_outside", {"iu": _is_outside}, returns="bool")
_WRAP = ScalarFunction(
    "wrap_index",
    {"iu": lambda i, size: select(_is_outside(i, size), 0, _wrapped(i, size).to(UINT32))},
    cost=4,
)


class _Check(BroadcastingPrimitive):
    """Operands: indices, and the stream's fault word. Scalars: the axis length and the fault."""

    has_effect = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(Read(n, _layouts.walk(x, shape), fuse=not n) for n, x in enumerate(operands))
        return OpSpec(_layouts.dense(shape, UINT32), shape, reads, inline=True, cost=6)

    def lower_inline(self, op: Op, lowering: Lowering) -> int:
        body, (index, word) = lowering.body, lowering.arguments
        size, fault = (body.scalar(lowering.scalars + i, UINT32) for i in range(2))
        bad, safe = body.apply(_OUTSIDE, BOOL, index, size), body.apply(_WRAP, UINT32, index, size)
        return body.add(Instruction("report", UINT32, word, (bad, fault, safe)))


class Scattered(NamedTuple):
    """The cotangent of a gather's source: `values` to be added at `offsets`."""

    values: Value
    offsets: Value
    distinct: bool


class _Gather(BroadcastingPrimitive):
    """Operands: the view and the offsets. params: whether no position is read twice."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: bool) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(
            Read(n, _layouts.walk(x, shape), fuse=bool(n)) for n, x in enumerate(operands)
        )
        return OpSpec(_layouts.dense(shape, operands[0].dtype), shape, reads, inline=True, cost=32)

    def lower_inline(self, op: Op, lowering: Lowering) -> int:
        return lowering.body.load(*lowering.arguments)

    def residuals(
        self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Any:
        return snapshot(operands[1])

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        return [Scattered(cotangent, call.residuals, call.op.params), None]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        return gather(tangents[0], operands[1], op.params)

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        source, offsets = with_equal_ranks(operands)
        return gather(source, offsets, op.params and source._layout.strides[0] != 0)


class _Scatter(BroadcastingPrimitive):
    """Operands: the view, values, offsets and perhaps a mask. params: as `Store.atomic`."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: str) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(
            Read(n, _layouts.walk(x, shape), fuse=bool(n)) for n, x in enumerate(operands)
        )
        return OpSpec(None, shape, reads)

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        store = Store(*lowering.arguments)._replace(atomic=op.params)
        return [ElementwiseStep(lowering.body, [store])]

    def residuals(
        self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Any:
        return [snapshot(x) for x in operands[2:]]

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        offsets, *mask = call.residuals
        written = gather(cotangent, offsets, distinct=False)
        if mask:
            written = table.where(MathValue.of(mask[0]), written, 0)
        if call.sources[0]:
            scatter(
                cotangent, fill((), 0, cotangent.dtype, stream_for([cotangent])), *call.residuals
            )
        return [None, written] + [None] * len(call.residuals)


_CHECK, _GATHER, _SCATTER = _Check(), _Gather(), _Scatter()


def wrapped(index: Value, size: int) -> MathValue:
    """Indices that are known to be within an axis, counted from its start."""
    return MathValue.of(evaluate(_WRAP, (index, size), (index.dtype, UINT32), UINT32))


def checked(
    index: Value,
    size: int,
    problem: str = "an index is out of bounds",
    kind: type[Exception] = IndexError,
) -> MathValue:
    """The same for any indices. A bad one gives 0, and the next read-back raises."""
    file, line = user_line()
    storage, fault = transfers.error_word(
        stream_for([index]), kind, f'{problem} at "{file}", line {line}'
    )
    word, scalars = whole(storage), encode(size, UINT32) + encode(fault, UINT32)
    return MathValue.of(
        apply(_CHECK.op((index._layout, word._layout), None), (index, word), scalars)
    )


def gather(source: Value, offsets: Value, distinct: bool) -> Value:
    """`distinct` promises that no element is read twice, which makes the gradient cheaper."""
    result = apply(_GATHER.op((source._layout, offsets._layout), distinct), (source, offsets))
    facts = source._storage.node.facts
    if facts and source.dtype == source._storage.node.layout.dtype and not is_traced(source):
        result._storage.node.facts = IndexFacts(*facts[:2], facts.distinct and distinct)
    return result


def scatter(
    target: Value, value: Value, offsets: Value, mask: Value | None = None, atomic: str = ""
) -> None:
    """Write where `mask` holds. Points that share a position must agree, unless it is `atomic`."""
    if target.size:
        stream_for([target]).check_size(target._layout)
        operands = [target, cast(value, target.dtype), offsets] + ([] if mask is None else [mask])
        write(_SCATTER.op(tuple(x._layout for x in operands), atomic), operands)

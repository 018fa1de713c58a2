"""Checks on the device, whose errors come late, and making a value depend on one."""

import struct
from collections.abc import Sequence

from wgarray import _layouts
from wgarray._codegen.body import Instruction
from wgarray._codegen.scalar.value import Expr, select
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, UINT32, is_unsigned
from wgarray._engine import transfers
from wgarray._engine.apply import apply, share, stream_for
from wgarray._engine.late_errors import this_thread
from wgarray._errors import user_line
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import BroadcastingPrimitive, MathValue, evaluate
from wgarray._primitives.scalar.function import ScalarFunction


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

    Its operands are the indices and the stream's table of checks. Its scalars are the length of
    the axis, the code of the error, and what becomes the number of its bit. It has no parameters.
    """

    is_resizable = True
    has_effect = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        shape = operands[0].shape
        reads = tuple(Read(n, _layouts.walk(x, shape), fuse=not n) for n, x in enumerate(operands))
        return OpSpec(_layouts.dense(shape, UINT32), shape, reads, inline=True, cost=6)

    def lower_inline(self, op: Op[None], lowering: Lowering) -> int:
        body, (index,), (table,) = lowering.body, lowering.fused, lowering.places
        size, bit = (body.scalar(lowering.scalars + i, UINT32) for i in (0, 2))
        bad, safe = body.apply(_OUTSIDE, BOOL, index, size), body.apply(WRAP, UINT32, index, size)
        return body.add(Instruction("report", UINT32, table, (bad, bit, safe)))


class _After(Primitive[None, Value]):
    """Copies its first operand, and depends on its second, a check, without reading it.

    Its derivatives depend on the check too. It has no parameters.
    """

    is_resizable = True
    is_linear = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        x = operands[0]
        reads = (Read(0, _layouts.moving_strides(x)),)
        return OpSpec(_layouts.dense(x.shape, x.dtype), x.shape, reads, inline=True)

    def lower_inline(self, op: Op[None], lowering: Lowering) -> int:
        return lowering.fused[0]

    def residuals(
        self, op: Op[None], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Value:
        return share(operands[1])

    def vjp(self, call: VjpCall[None, Value], cotangent: Value) -> list[Value | None]:
        return [after(cotangent, call.residuals), None]

    def jvp(
        self,
        op: Op[None],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0] and after(tangents[0], operands[1])

    def batch(self, op: Op[None], operands: Sequence[Value], scalars: bytes) -> Value:
        return after(*operands)


CHECK, AFTER = _Check(), _After()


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

    An index that is out of bounds gives 0. Reading anything that is computed from the result then
    raises `kind`, with `problem` and the user's line.
    """
    file, line = user_line()
    storage, code = transfers.table_of_checks(
        stream_for([index]), kind, f'{problem} at "{file}", line {line}'
    )
    table = Value(storage, _layouts.dense((), UINT32))
    scalars = struct.pack("<3I", size, code, this_thread.serial)
    return MathValue.of(
        apply(CHECK.op((index._layout, table._layout), None), (index, table), scalars)
    )


def after(x: Value, check: Value) -> Value:
    """Return a copy of `x` that raises the error of a result of `checked`, if it has one."""
    return apply(AFTER.op((x._layout, check._layout), None), (x, check))

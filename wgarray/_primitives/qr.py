"""The Householder factorisation of a stack of matrices, and products with its Q."""

from wgarray import _view
from wgarray._engine.apply import apply
from wgarray._graph import Form, Lowering, Op, Primitive, Read, Value
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.householder import EXTRA_CELLS, Columns, FactorStep, ReflectStep, passes
from wgarray._kernels.step import Block, Place, Step
from wgarray._kernels.teams import MAX_PASSES
from wgarray._view import Layout

# A matrix whose factorisation takes at most this many loop passes is left to one team, in one
# dispatch. That is up to about 16 x 16.
SERIAL_PASSES = 6144


def load_operand(op: Op, lowering: Lowering, result: Block) -> Step:
    """Compute the first operand into the corner of the result, to be worked on in place."""
    place = Place(result, op.result.dtype, op.result.strides)
    return ElementwiseStep(lowering.body, [Store(place, lowering.arguments[0])])


class _Householder(Primitive):
    """Operand: (batch, columns, rows). The result has the extra cells after each column."""

    computes = True

    def form(self, operands: tuple[Layout, ...], params: None) -> Form:
        (x,) = operands
        result = _view.dense((*x.shape[:2], x.shape[2] + EXTRA_CELLS), x.dtype)
        return Form(result, x.shape, (Read(0, _view.moving_strides(x)),))

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        batch, count, rows = op.loop
        columns, total = Columns(result, op.result.dtype, batch, count, rows), min(count, rows)
        span = total if total * count * passes(rows) <= SERIAL_PASSES else 1
        steps = [FactorStep(columns, range(j, j + span)) for j in range(0, total, span)]
        return [load_operand(op, lowering, result), *steps]


class _Reflect(Primitive):
    """Operands: (batch, columns, rows), and a result of `factor` with as many rows."""

    computes = True

    def form(self, operands: tuple[Layout, ...], params: None) -> Form:
        x, factored = operands
        reads = (Read(0, _view.moving_strides(x)), Read(1, factored.strides, fuse=False))
        return Form(_view.dense(x.shape, x.dtype), x.shape, reads)

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        batch, count, rows = op.loop
        columns = Columns(result, op.result.dtype, batch, count, rows)
        total, span = min(op.operands[1].shape[1], rows), MAX_PASSES // passes(rows)
        shares = [range(max(0, stop - span), stop) for stop in range(total, 0, -span)]
        steps = [ReflectStep(columns, lowering.arguments[1], share) for share in shares]
        return [load_operand(op, lowering, result), *steps]


_HOUSEHOLDER, _REFLECT = _Householder(), _Reflect()


def factor(columns: Value) -> Value:
    """Factor matrices of at most MAX_ROWS rows, whose elements are no larger than about 1."""
    return apply(_HOUSEHOLDER.op((columns._layout,), None), (columns,))


def multiply_by_q(factored: Value, columns: Value) -> Value:
    """The square Q of each factored matrix times each of its columns."""
    return apply(_REFLECT.op((columns._layout, factored._layout), None), (columns, factored))

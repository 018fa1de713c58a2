"""A sweep of one-sided Jacobi rotations over a stack of matrices."""

from wgarray import _view
from wgarray._engine.apply import apply
from wgarray._graph import Form, Lowering, Op, Primitive, Read, Value
from wgarray._kernels.jacobi import EXTRA_CELLS, RotateStep, Rows, rounds_of
from wgarray._kernels.step import Block, Step
from wgarray._primitives.qr import load_operand
from wgarray._view import Layout

# A sweep is one dispatch, with one team for each matrix, if the matrices have very few rows, or
# have few and are enough to fill the GPU.
VERY_FEW_ROWS = 8
FEW_ROWS = 32
MANY_MATRICES = 1024


class _Jacobi(Primitive):
    """Operand: (batch, rows, cells). params: how many cells are measured."""

    computes = True

    def form(self, operands: tuple[Layout, ...], params: int) -> Form:
        (x,) = operands
        return Form(_view.dense(x.shape, x.dtype), x.shape, (Read(0, _view.moving_strides(x)),))

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        batch, count, cells = op.loop
        rows = Rows(result, op.result.dtype, batch, count, op.params, cells - EXTRA_CELLS)
        total = rounds_of(count)
        span = total if count <= (FEW_ROWS if batch >= MANY_MATRICES else VERY_FEW_ROWS) else 1
        steps = [RotateStep(rows, range(r, r + span)) for r in range(0, total, span)]
        return [load_operand(op, lowering, result), *steps]


_JACOBI = _Jacobi()


def sweep(rows: Value, length: int) -> Value:
    """Rotate each pair of at least two rows so that their first `length` cells are orthogonal.

    The last two cells are not rotated; the kernel says what they hold.
    """
    return apply(_JACOBI.op((rows._layout,), length), (rows,))

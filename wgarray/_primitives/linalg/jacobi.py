"""Sweeps of one-sided Jacobi rotations over a stack of matrices, and a head start for them."""

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Read
from wgarray._core.value import Value
from wgarray._engine.apply import apply
from wgarray._kernels.linalg import householder
from wgarray._kernels.linalg.inverse_iteration import eigenvector_steps
from wgarray._kernels.linalg.jacobi import EXTRA_CELLS, RotateStep, VectorBlock, rounds_of
from wgarray._kernels.linalg.tridiagonal import tridiagonalise
from wgarray._layouts import Layout
from wgarray._primitives.linalg.qr import load_operand, reflection_steps
from wgarray._primitives.linalg.triangular import Cubic

# With so few rows, a matrix stays in one workgroup, and a sweep is one dispatch.
FEW_ROWS = 32
MANY_MATRICES = 1024  # enough such to fill the GPU with one team for each


class _Jacobi(Cubic):
    """Operand: (batch, rows, cells). params: how many cells a sweep measures; None to start."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: int | None) -> OpSpec:
        (x,) = operands
        return OpSpec(
            _layouts.dense(x.shape, x.dtype), x.shape, (Read(0, _layouts.moving_strides(x)),)
        )

    def describe(self, op: Op) -> str:
        return "eigenvectors" if op.params is None else "jacobi"

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        return (self._start if op.params is None else self._sweep)(op, lowering, result)

    def _start(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        (batch, n, _), dtype = op.loop, op.result.dtype
        columns = householder.Columns(result, dtype, batch, n, n)
        layout = _layouts.dense((batch, n, n + householder.EXTRA_CELLS), dtype)
        factored = Place(Block(layout.nbytes), dtype, layout.strides)
        return [
            load_operand(op, lowering, result),
            *tridiagonalise(columns, factored.block),
            *eigenvector_steps(columns, factored.block),
            *reflection_steps(lowering.target, columns, factored, n),
        ]

    def _sweep(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        batch, count, cells = op.loop
        rows = VectorBlock(result, op.result.dtype, batch, count, op.params, cells - EXTRA_CELLS)
        total = rounds_of(count)
        span, alone = (total, batch >= MANY_MATRICES) if count <= FEW_ROWS else (1, False)
        steps = [RotateStep(rows, range(r, r + span), alone) for r in range(0, total, span)]
        return [load_operand(op, lowering, result), *steps]


_JACOBI = _Jacobi()


def sweep(rows: Value, length: int) -> Value:
    """Rotate each pair of at least two rows so that their first `length` cells are orthogonal.

    The last two cells are not rotated; the kernel says what they hold.
    """
    return apply(_JACOBI.op((rows._layout,), length), (rows,))


def estimate_eigenvectors(columns: Value) -> Value:
    """Of Hermitian matrices of at most MAX_ORDER, whose elements are no larger than about 1.

    Nothing is promised of them: those of close eigenvalues may be far from orthogonal.
    """
    return apply(_JACOBI.op((columns._layout,), None), (columns,))

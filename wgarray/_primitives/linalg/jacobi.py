"""Sweeps of one-sided Jacobi rotations, and estimates of eigenvectors from which to start them."""

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Read
from wgarray._core.value import Value
from wgarray._kernels.linalg import householder
from wgarray._kernels.linalg.inverse_iteration import eigenvector_steps
from wgarray._kernels.linalg.jacobi import EXTRA_CELLS, RotateStep, VectorBlock, rounds_of
from wgarray._kernels.linalg.tridiagonal import tridiagonalise
from wgarray._layouts import Layout
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.linalg.qr import load_operand, reflection_steps
from wgarray._primitives.linalg.triangular import CubicPrimitive

# With at most this many rows, a matrix stays in one workgroup, and a sweep is one dispatch.
FEW_ROWS = 32
MANY_MATRICES = 1024  # this many small matrices fill the GPU with one thread group each


class _Jacobi(CubicPrimitive[int | None, None]):
    """Does one sweep of Jacobi rotations on a stack of matrices, or estimates their eigenvectors.

    Its operand has the shape (batch, rows, cells). Its parameter is the `length` that `sweep`
    takes, or None for `estimate_eigenvectors`.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: int | None) -> OpSpec:
        (x,) = operands
        return OpSpec(
            _layouts.dense(x.shape, x.dtype), x.shape, (Read(0, _layouts.moving_strides(x)),)
        )

    def describe(self, op: Op[int | None]) -> str:
        return "eigenvectors" if op.params is None else "jacobi"

    def lower(self, op: Op[int | None], lowering: Lowering, result: Block) -> list[Step]:
        if op.params is None:
            return self._estimate(op, lowering, result)
        return self._sweep(op, lowering, result, op.params)

    def _estimate(self, op: Op[int | None], lowering: Lowering, result: Block) -> list[Step]:
        """Return steps that tridiagonalise, do inverse iteration, and undo the reflections."""
        (batch, n, _), dtype = op.loop, op.result.dtype
        columns = householder.Columns(result, dtype, batch, n, n)
        layout = _layouts.dense((batch, n, n + householder.EXTRA_CELLS), dtype)
        factored = Place(Block(layout.nbytes), dtype, layout.strides)
        return [
            load_operand(op, lowering, result),
            *tridiagonalise(lowering.target, columns, factored.block),
            *eigenvector_steps(columns, factored.block),
            *reflection_steps(lowering.target, columns, factored, n),
        ]

    def _sweep(
        self, op: Op[int | None], lowering: Lowering, result: Block, length: int
    ) -> list[Step]:
        batch, count, cells = op.loop
        rows = VectorBlock(result, op.result.dtype, batch, count, length, cells - EXTRA_CELLS)
        total = rounds_of(count)
        span, alone = (total, batch >= MANY_MATRICES) if count <= FEW_ROWS else (1, False)
        steps = [RotateStep(rows, range(r, r + span), alone) for r in range(0, total, span)]
        return [load_operand(op, lowering, result), *steps]


_JACOBI = _Jacobi()


def sweep(rows: Value, length: int) -> Value:
    """Rotate each pair of rows once, so as to make their first `length` cells orthogonal.

    There must be at least two rows. The last two cells of a row are not rotated, and the kernel's
    module says what they hold.
    """
    return apply_bounded(_JACOBI.op((rows._layout,), length), (rows,))


def estimate_eigenvectors(columns: Value) -> Value:
    """Estimate the eigenvectors of Hermitian matrices whose elements are at most about 1 in size.

    The order of the matrices is at most the kernel's `MAX_ORDER`. Nothing is promised of the
    estimates: those of close eigenvalues may be far from orthogonal.
    """
    return apply_bounded(_JACOBI.op((columns._layout,), None), (columns,))

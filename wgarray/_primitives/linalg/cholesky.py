"""Blocked Cholesky factorisation.

A lower triangle that is read as column-major is the upper triangle of the transpose. So the steps
compute an upper factor, with the geometry and the kernels of LU, and memory then holds the lower
factor in C order.
"""

from collections.abc import Sequence

from wgarray._codegen.step import Step
from wgarray._codegen.target import Target
from wgarray._core.primitive import Op, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._kernels.linalg.cholesky import diagonal_block
from wgarray._kernels.linalg.matrix_stack import Stack
from wgarray._kernels.linalg.triangular import substitution
from wgarray._kernels.linalg.triangular_update import update
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import MathValue, cast, snapshot
from wgarray._primitives.linalg.lu import solve
from wgarray._primitives.linalg.triangular import (
    Factorisation,
    across_matrices,
    adjoint,
    diagonal,
    lower_triangle,
    panels,
    wide_panels,
)
from wgarray._primitives.matmul import matmul
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.chain_rule import structural_zero


def _halve_diagonal(x: Value) -> MathValue:
    """Return the lower triangle, with its diagonal halved."""
    return (lower_triangle(x) + lower_triangle(x, strict=True)) * 0.5


class _Cholesky(Factorisation[Value]):
    """Computes the lower Cholesky factor of each matrix of its one operand.

    Only the lower triangles of the operand and of the result mean anything.
    """

    def steps(self, target: Target, stack: Stack) -> list[Step]:
        steps = []
        for wide in wide_panels(target, stack):
            for block in panels(wide):
                steps.append(diagonal_block(stack, block.start, len(block)))
                if rest := range(block.stop, stack.rows):
                    steps.append(substitution(target, stack, block, rest, upper=False))
                    near = range(block.stop, wide.stop)
                    steps += update(target, stack, near, block, rest, hermitian=True)
            steps += update(target, stack, rest, wide, rest, hermitian=True)
        return steps

    def residuals(
        self, op: Op[None], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Value:
        return snapshot(result)

    def vjp(self, call: VjpCall[None, Value], cotangent: Value) -> list[Value]:
        upper = adjoint(lower_triangle(call.residuals))
        inner = _halve_diagonal(matmul(upper, cast(cotangent, upper.dtype)))
        half, _ = solve(upper, inner + adjoint(inner))
        found = across_matrices(_halve_diagonal(solve(upper, adjoint(half))[0]), cotangent)
        return [lower_triangle(found, zero=structural_zero(found.dtype))]

    def jvp(
        self,
        op: Op[None],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        if tangents[0] is None:
            return None
        factor, change = lower_triangle(result), _halve_diagonal(tangents[0])
        half, _ = solve(factor, change + adjoint(change))
        found = matmul(factor, _halve_diagonal(solve(factor, adjoint(half))[0]))
        return across_matrices(
            found, lower_triangle(tangents[0], zero=structural_zero(found.dtype))
        )


_CHOLESKY = _Cholesky()


def cholesky(a: Value) -> tuple[Value, Value]:
    """Return the lower factor, and whether each pivot failed to be positive.

    Only the lower triangle of `a` is used.
    """
    packed = apply_bounded(_CHOLESKY.op((a._layout,), None), (a,))
    return lower_triangle(packed), table.equal(diagonal(packed), 0)

"""Blocked Cholesky factorisation.

Read as column-major, a lower triangle is the upper one of the transpose. So the steps compute an
upper factor, with the geometry and the kernels of LU, and memory then holds the lower one.
"""

from collections.abc import Sequence
from typing import Any

from wgarray._codegen.step import Step
from wgarray._codegen.target import Target
from wgarray._core.primitive import Op, VjpCall
from wgarray._core.value import Value
from wgarray._engine.apply import apply
from wgarray._kernels.linalg.cholesky import diagonal_block
from wgarray._kernels.linalg.triangular import Stack, substitution
from wgarray._kernels.linalg.triangular_update import update
from wgarray._primitives.elementwise import MathValue, cast, snapshot
from wgarray._primitives.linalg.lu import solve
from wgarray._primitives.linalg.triangular import (
    Factorisation,
    adjoint,
    diagonal,
    lower_triangle,
    panels,
)
from wgarray._primitives.matmul import matmul
from wgarray._primitives.scalar import table


def _halve_diagonal(x: Value) -> MathValue:
    """The lower triangle, with half of the diagonal."""
    return (lower_triangle(x) + lower_triangle(x, strict=True)) * 0.5


class _Cholesky(Factorisation):
    """Only the lower triangles of the operand and of the result mean anything."""

    def steps(self, target: Target, stack: Stack) -> list[Step]:
        steps = []
        for block in panels(stack.rows):
            steps.append(diagonal_block(stack, block.start, len(block)))
            if rest := range(block.stop, stack.rows):
                steps.append(substitution(stack, block.start, len(block), rest, upper=False))
                steps.append(update(target, stack, rest, block, rest, hermitian=True))
        return steps

    def residuals(
        self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Any:
        return snapshot(result)

    def vjp(self, call: VjpCall, cotangent: Value) -> Sequence[Any]:
        upper = adjoint(lower_triangle(call.residuals))
        inner = _halve_diagonal(matmul(upper, cast(cotangent, upper.dtype)))
        half, _ = solve(upper, inner + adjoint(inner))
        return [_halve_diagonal(solve(upper, adjoint(half))[0])]

    def jvp(
        self, op: Op, operands: Sequence[Value], scalars: bytes, result: Value, tangents: Any
    ) -> Any:
        factor, change = lower_triangle(result), _halve_diagonal(tangents[0])
        half, _ = solve(factor, change + adjoint(change))
        return matmul(factor, _halve_diagonal(solve(factor, adjoint(half))[0]))


_CHOLESKY = _Cholesky()


def cholesky(a: Value) -> tuple[Value, Value]:
    """The lower factor, from the lower triangle; and whether each pivot failed to be positive."""
    packed = apply(_CHOLESKY.op((a._layout,), None), (a,))
    return lower_triangle(packed), table.equal(diagonal(packed), 0)

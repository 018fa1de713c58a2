"""Cholesky factorisation of one diagonal block."""

from functools import partial
from typing import Any

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, select, u32
from wgarray._codegen.shader import THREADS, Shader, barrier
from wgarray._codegen.step import Step
from wgarray._dtypes import component
from wgarray._kernels.linalg.triangular import (
    Numbers,
    Stack,
    Team,
    conjugate,
    divide,
    from_real,
    full_barrier,
    real_part,
    subtract_products,
    team_step,
)


def diagonal_block(stack: Stack, first: int, width: int) -> Step:
    """Replace the block's upper triangle with U, and its lower one with the adjoint of U.

    A pivot that is not positive leaves a zero on the diagonal.
    """
    corner = stack.at(first, first)
    return team_step(stack, _factorise, (), stack.matrices, width, corner=corner, width=width)


def _factorise(shader: Shader) -> None:
    """Each member takes one row of the lower triangle."""
    parameter, team, dtype = shader.parameter, Team(shader), shader.buffers[0].dtype
    width, pitch, i = parameter("width"), parameter("pitch"), team.member
    corner = team.job * parameter("size") + parameter("corner")
    roots = Numbers(component(dtype), THREADS)

    def term(j: Expr, k: Expr) -> tuple[list[Any], Any]:
        return [shader.load(0, corner + k * pitch + i)], shader.load(0, corner + j * pitch + k)

    with counting(u32(0), width) as j:
        working = team.busy & (i >= j) & (i < width)
        below, above = corner + j * pitch + i, corner + i * pitch + j
        entry = Var(constant(0, dtype))
        with when(working):
            entry.set(conjugate(shader.load(0, above)))
            subtract_products([entry], j, partial(term, j))
            with when(i == j):
                pivot = real_part(entry.get())
                fails = real.sign_bit(pivot) & ~real.is_nan(pivot)
                roots[shader.lane] = real.sqrt(select(fails, 0, pivot))
        barrier()
        with when(working):
            root = roots[team.leader + j]
            value = select(i == j, from_real(root, dtype), divide(entry.get(), root))
            shader.store(0, above, conjugate(value))
            shader.store(0, below, value)
        full_barrier()

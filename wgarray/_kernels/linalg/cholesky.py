"""Cholesky factorisation of one diagonal block.

A thread group takes one matrix, and each of its invocations one row of the lower triangle. They
find the columns from left to right, each from the columns before it.
"""

from functools import partial

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, select, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, full_barrier
from wgarray._codegen.step import Step
from wgarray._dtypes import component
from wgarray._kernels.linalg.arithmetic import (
    conjugate,
    divide,
    from_real,
    real_part,
    subtract_products,
)
from wgarray._kernels.linalg.matrix_stack import Stack, StackThreadGroup, stack_group_step


def diagonal_block(stack: Stack, first: int, width: int) -> Step:
    """Return a step that factorises the block at `first` as U* U.

    U replaces the block's upper triangle, and U* its lower one. A pivot that is not positive leaves
    a zero on the diagonal.
    """
    corner = stack.at(first, first)
    return stack_group_step(
        stack, _factorise, (), stack.matrices, width, corner=corner, width=width
    )


def _factorise(shader: Shader) -> None:
    """Write the kernel of `diagonal_block`."""
    parameter, threads, dtype = shader.parameter, StackThreadGroup(shader), shader.buffers[0].dtype
    width, pitch, i = parameter("width"), parameter("pitch"), threads.rank
    corner = threads.index * parameter("size") + parameter("corner")
    roots: Shared[Expr] = Shared(constant(0, component(dtype)), THREADS)

    def term(j: Expr, k: Expr) -> tuple[list[Scalar], Scalar]:
        return [shader.load(0, corner + k * pitch + i)], shader.load(0, corner + j * pitch + k)

    with counting(u32(0), width) as j:
        working = threads.active & (i >= j) & (i < width)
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
            root = roots[threads.first_lane + j]
            value = select(i == j, from_real(root, dtype), divide(entry.get(), root))
            shader.store(0, above, conjugate(value))
            shader.store(0, below, value)
        full_barrier()

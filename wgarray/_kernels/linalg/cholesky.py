"""Cholesky factorisation of one diagonal block.

A thread group takes one matrix, and each of its invocations keeps a few adjacent elements of one
row in registers. Each finished column passes through workgroup memory, and is subtracted from the
later ones. Nothing that is stored in the buffer is read again.
"""

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Step, ceil_div
from wgarray._dtypes import component
from wgarray._kernels.linalg.arithmetic import (
    add_product_real_first,
    conjugate,
    divide,
    from_real,
    negative,
    real_part,
    shared_numbers,
)
from wgarray._kernels.linalg.matrix_stack import Stack, StackThreadGroup, stack_group_step
from wgarray._kernels.linalg.triangular import PANEL

HELD = PANEL * PANEL // THREADS  # the elements of an invocation, with which a block fills a group


def diagonal_block(stack: Stack, first: int, width: int) -> Step:
    """Return a step that factorises the block at `first` as U* U.

    U replaces the block's upper triangle, and U* its lower one. A pivot that is not positive leaves
    a zero on the diagonal.
    """
    corner, lanes = stack.at(first, first), width * ceil_div(width, HELD)
    return stack_group_step(
        stack, _factorise, (), stack.matrices, lanes, corner=corner, width=width
    )


def _factorise(shader: Shader) -> None:
    """Write the kernel of `diagonal_block`."""
    parameter, threads, dtype = shader.parameter, StackThreadGroup(shader), shader.buffers[0].dtype
    width, pitch = parameter("width"), parameter("pitch")
    corner = select(threads.active, threads.index, 0) * parameter("size") + parameter("corner")
    run = threads.rank / width
    i, first = threads.rank - run * width, run * HELD
    columns = [smaller(first + c, i) for c in range(HELD)]  # any beyond the diagonal repeat it
    entries = [Var(conjugate(shader.load(0, corner + i * pitch + j))) for j in columns]
    roots: Shared[Expr] = Shared(constant(0, component(dtype)), THREADS)
    finished = shared_numbers(dtype, THREADS)

    with counting(u32(0), width) as j:
        working, entry = threads.active & (i >= j) & (j - first < HELD), entries[0].get()
        for c in range(1, HELD):
            entry = select(j - first == c, entries[c].get(), entry)
        with when(working & (i == j)):
            pivot = real_part(entry)
            fails = real.sign_bit(pivot) & ~real.is_nan(pivot)
            roots[threads.first_lane] = real.sqrt(select(fails, 0, pivot))
        barrier()
        with when(working):
            root = roots[threads.first_lane]
            value = select(i == j, from_real(root, dtype), divide(entry, root))
            finished[threads.first_lane + i] = value
            shader.store(0, corner + i * pitch + j, conjugate(value))
            shader.store(0, corner + j * pitch + i, value)
        barrier()
        with when(threads.active & (first <= i) & (j < columns[-1])):
            own = finished[threads.first_lane + i]
            factors = [negative(conjugate(finished[threads.first_lane + k])) for k in columns]
            for total, factor in zip(entries, factors):
                total.set(add_product_real_first(total.get(), own, factor))

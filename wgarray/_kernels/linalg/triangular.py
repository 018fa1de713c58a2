"""Substitution: solving with the triangle of one diagonal block, for many columns in place.

A thread group takes one column, and each of its invocations one unknown. In turn, each invocation
puts its finished unknown in workgroup memory, and the later ones subtract their multiples of it.
"""

from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, select, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, full_barrier, unravel
from wgarray._codegen.step import Step
from wgarray._dtypes import UINT32
from wgarray._kernels.linalg.arithmetic import (
    add_product_real_first,
    divide,
    negative,
    real_part,
    shared_numbers,
)
from wgarray._kernels.linalg.matrix_stack import Stack, StackThreadGroup, stack_group_step

# The columns that are eliminated at a time, at most THREADS. A wider panel gives its one workgroup
# more to read. A narrower one means more dispatches, and more passes over the rest of the matrix.
PANEL = 32
# A sliced product has a high cost for each element of its result, however few its terms. So where
# float64 is emulated, most of a large matrix is updated only once for this many columns.
WIDE_PANEL = 256


def substitution(
    stack: Stack,
    first: int,
    width: int,
    columns: range,
    *,
    upper: bool,
    pivots: int | None = None,
    is_unit: bool = False,
) -> Step:
    """Return a step that solves with a triangle of the diagonal block that starts at `first`.

    The right-hand sides are the block's rows of `columns`, and the solutions replace them. `pivots`
    is the position of the block's row exchanges. If it is given, they are applied to the columns
    first. With them, or if `is_unit`, the diagonal is taken to be ones.
    """
    start = first + width - 1 if upper else first  # An upper triangle is a lower one backwards.
    return stack_group_step(
        stack,
        _substitute,
        (pivots is not None, is_unit or pivots is not None),
        stack.matrices * len(columns),
        width,
        width=width,
        columns=len(columns),
        triangle=stack.at(start, start),
        unknowns=stack.at(start, columns.start),
        direction=-1 if upper else 1,
        pivots=pivots or 0,
    )


def row_exchanges(stack: Stack, block: range, columns: range, pivots: int) -> Step:
    """Return a step that applies a diagonal block's row exchanges to some columns."""
    numbers = {"width": len(block), "columns": len(columns), "pivots": pivots}
    numbers["unknowns"] = stack.at(block.start, columns.start)
    count = stack.matrices * len(columns)
    return stack_group_step(stack, _only_exchange, (), count, len(block), **numbers)


def _only_exchange(shader: Shader) -> None:
    """Write the kernel of `row_exchanges`."""
    parameter, threads = shader.parameter, StackThreadGroup(shader)
    matrix, column = unravel(threads.index, [parameter("columns")])
    origin, x = matrix * parameter("size"), Var(constant(0, shader.buffers[0].dtype))
    top = origin + parameter("unknowns") + column * parameter("pitch")
    working = threads.active & (threads.rank < parameter("width"))
    _exchange(shader, threads, working, origin + parameter("pivots"), top, x)
    with when(working):
        shader.store(0, top + threads.rank, x.get())


def _substitute(shader: Shader, pivoted: bool, is_unit: bool) -> None:
    """Write the kernel of `substitution`."""
    parameter, threads, dtype = shader.parameter, StackThreadGroup(shader), shader.buffers[0].dtype
    width, pitch, direction = parameter("width"), parameter("pitch"), parameter("direction")
    matrix, column = unravel(threads.index, [parameter("columns")])
    origin, row = matrix * parameter("size"), threads.rank
    top = origin + parameter("unknowns") + column * pitch
    line = origin + parameter("triangle") + row * direction
    working = threads.active & (row < width)
    x, solved = Var(constant(0, dtype)), shared_numbers(dtype, THREADS)
    if pivoted:
        _exchange(shader, threads, working, origin + parameter("pivots"), top, x)
    else:
        with when(working):
            x.set(shader.load(0, top + row * direction))
    with counting(u32(0), width) as k:
        entry = Var(constant(0, dtype))
        with when(working):
            entry.set(shader.load(0, line + k * direction * pitch))
            with when(row == k):
                if not is_unit:
                    x.set(divide(x.get(), entry.get()))
                solved[shader.lane] = x.get()
        barrier()
        with when(working & (row > k)):
            x.set(
                add_product_real_first(
                    x.get(), entry.get(), negative(solved[threads.first_lane + k])
                )
            )
    with when(working):
        shader.store(0, top + row * direction, x.get())


def _exchange(
    shader: Shader, threads: StackThreadGroup, working: Expr, pivots: Expr, top: Expr, x: Var
) -> None:
    """Apply all of a block's row exchanges to one column. The block's own rows end up in `x`.

    Each invocation follows its row, and that row's partner, back through the exchanges.
    """
    width, partners = shader.parameter("width"), Shared(u32(0), THREADS)
    displaced = Var(x.get())
    with when(working):
        partners[shader.lane] = real_part(shader.load(0, pivots + threads.rank)).to(UINT32)
    barrier()
    with when(working):
        sources = [Var(threads.rank), Var(partners[shader.lane])]
        with counting(u32(0), width) as undone:
            k = width - 1 - undone
            partner = partners[threads.first_lane + k]
            for source in sources:
                row = source.get()
                source.set(select(row == k, partner, select(row == partner, k, row)))
        x.set(shader.load(0, top + sources[0].get()))
        displaced.set(shader.load(0, top + sources[1].get()))
    full_barrier()
    with when(working):
        partner = partners[shader.lane]
        with when(partner >= width):  # Invocations with the same partner store the same value.
            shader.store(0, top + partner, displaced.get())

"""LU factorisation of one panel, with partial pivoting.

Choosing a pivot needs the whole column, so a panel belongs to one thread group, whose invocations
share out its rows. That group's memory traffic is the cost. Crout's order keeps it low: a column is
brought up to date only when its turn comes, by reading the earlier ones, and is written twice in
all.
"""

from functools import partial

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, select, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, full_barrier
from wgarray._codegen.step import Step
from wgarray._codegen.target import Target
from wgarray._dtypes import component, is_complex
from wgarray._kernels.linalg.arithmetic import divide, from_real, shared_numbers, subtract_products
from wgarray._kernels.linalg.matrix_stack import Stack, StackThreadGroup, stack_group_step

# The rows that an invocation takes at once in a tall panel. A lone workgroup would otherwise have
# too few loads in flight.
ROWS_IN_FLIGHT = 8


def panel(target: Target, stack: Stack, first: int, width: int, pivots: int) -> Step:
    """Return a step that factorises `width` columns, from the diagonal at `first` down.

    Each pivot's row, counted from `first`, is stored in the matrix from position `pivots` on.
    """
    height, unrolled = stack.rows - first, 1
    if stack.rows > THREADS and target.slowdown(stack.dtype) == 1:
        unrolled = ROWS_IN_FLIGHT // (2 if is_complex(stack.dtype) else 1)
    numbers = {"corner": stack.at(first, first), "height": height, "width": width, "pivots": pivots}
    return stack_group_step(stack, _panel, (unrolled,), stack.matrices, height, **numbers)


def _pivot_key(x: Scalar) -> Expr:
    """Return LAPACK's measure of a pivot as an integer, whose order is total with NaN on top."""
    if isinstance(x, Complex):
        x = real.absolute(x.re) + real.absolute(x.im)
    return real.magnitude_bits(x)


def _find_pivot(
    shader: Shader, threads: StackThreadGroup, mine: tuple[Expr, Expr]
) -> tuple[Expr, Expr]:
    """Return the greatest key in the thread group, and the first row that has it."""
    candidates = Shared(mine, THREADS)
    candidates[shader.lane] = mine
    full_barrier()
    with counting(u32(0), shader.parameter("team_bits")) as level:
        half = threads.size >> level + 1
        with when(threads.rank < half):
            own, other = candidates[shader.lane], candidates[shader.lane + half]
            wins = (other[0] > own[0]) | ((other[0] == own[0]) & (other[1] < own[1]))
            candidates[shader.lane] = select(wins, other, own)
        barrier()
    key, row = candidates[threads.first_lane]
    return key, row


def _panel(shader: Shader, unrolled: int) -> None:
    """Write the kernel of `panel`, in which an invocation takes `unrolled` rows at once."""
    parameter, threads, dtype = shader.parameter, StackThreadGroup(shader), shader.buffers[0].dtype
    width, pitch = parameter("width"), parameter("pitch")
    origin = threads.index * parameter("size")
    corner, height = origin + parameter("corner"), select(threads.active, parameter("height"), 0)
    has_column, own_column = threads.active & (threads.rank < width), corner + threads.rank * pitch
    pivot_row = shared_numbers(dtype, THREADS)

    def rows_from(first: Expr) -> list[Expr]:
        """Return the rows to take at once. Any beyond the panel harmlessly repeat the first."""
        later = [first + threads.size * turn for turn in range(1, unrolled)]
        return [first, *(select(row < height, row, first) for row in later)]

    def column_term(column: Expr, rows: list[Expr], k: Expr) -> tuple[list[Scalar], Scalar]:
        earlier = corner + k * pitch
        return [shader.load(0, earlier + row) for row in rows], shader.load(0, column + k)

    def row_term(k: Expr) -> tuple[list[Scalar], Scalar]:
        return [pivot_row[threads.first_lane + k]], shader.load(0, own_column + k)

    with counting(u32(0), width) as j:
        column = corner + j * pitch
        best = Var((_pivot_key(constant(0, dtype)), j))
        with counting(j + threads.rank, height, threads.size * unrolled) as first:
            rows = rows_from(first)
            entries = [Var(shader.load(0, column + row)) for row in rows]
            subtract_products(entries, j, partial(column_term, column, rows))
            for row, entry in zip(rows, entries):
                shader.store(0, column + row, entry.get())
                key, so_far = _pivot_key(entry.get()), best.get()
                best.set(select(key > so_far[0], (key, row), so_far))
        key, partner = _find_pivot(shader, threads, best.get())

        with when(has_column):
            pivot_row[shader.lane] = shader.load(0, own_column + partner)
            shader.store(0, own_column + partner, shader.load(0, own_column + j))
        full_barrier()

        with when(has_column):
            entry = Var(pivot_row[shader.lane])
            subtract_products([entry], select(threads.rank > j, j, 0), row_term)
            shader.store(0, own_column + j, entry.get())
            with when(threads.rank == j):
                number = from_real(partner.to(component(dtype)), dtype)
                shader.store(0, origin + parameter("pivots") + j, number)
        with when(key != 0):  # A column of zeros needs no elimination.
            pivot = pivot_row[threads.first_lane + j]
            with counting(j + 1 + threads.rank, height, threads.size * unrolled) as first:
                rows = rows_from(first)
                for row, x in zip(rows, [shader.load(0, column + row) for row in rows]):
                    shader.store(0, column + row, divide(x, pivot))
        full_barrier()

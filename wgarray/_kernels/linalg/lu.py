"""LU factorisation of one panel, with partial pivoting.

Choosing a pivot needs the whole column, so a panel belongs to one team, and that team's memory
traffic is its cost. Crout's order keeps it low: a column is brought up to date only when its turn
comes, by reading the earlier ones, and is written twice in all.
"""

from functools import partial
from typing import Any

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Complex, Expr, constant, select, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Step
from wgarray._codegen.target import Target
from wgarray._dtypes import component, is_complex
from wgarray._kernels.linalg.triangular import (
    Numbers,
    Stack,
    Team,
    divide,
    from_real,
    full_barrier,
    subtract_products,
    team_step,
)

# Rows that an invocation takes at once in a tall panel: a lone workgroup has few loads in flight.
ROWS_IN_FLIGHT = 8


def panel(target: Target, stack: Stack, first: int, width: int, pivots: int) -> Step:
    """Factorise `width` columns from the diagonal at `first` down.

    The row that each was exchanged with, counted from `first`, is stored from position `pivots` on.
    """
    height, unrolled = stack.rows - first, 1
    if stack.rows > THREADS and target.slowdown(stack.dtype) == 1:
        unrolled = ROWS_IN_FLIGHT // (2 if is_complex(stack.dtype) else 1)
    numbers = {"corner": stack.at(first, first), "height": height, "width": width, "pivots": pivots}
    return team_step(stack, _panel, (unrolled,), stack.matrices, height, **numbers)


def _merit(x: Any) -> Expr:
    """LAPACK's measure of a pivot, as an integer: the order is then total, with NaN on top."""
    if isinstance(x, Complex):
        x = real.absolute(x.re) + real.absolute(x.im)
    return real.magnitude_bits(x)


def _best_of_team(shader: Shader, team: Team, mine: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
    """The greatest merit, and the first row that has it."""
    offers = Shared(mine, THREADS)
    offers[shader.lane] = mine
    full_barrier()
    with counting(u32(0), shader.parameter("team_bits")) as level:
        half = team.size >> level + 1
        with when(team.member < half):
            own, rival = offers[shader.lane], offers[shader.lane + half]
            wins = (rival[0] > own[0]) | ((rival[0] == own[0]) & (rival[1] < own[1]))
            offers[shader.lane] = select(wins, rival, own)
        barrier()
    merit, row = offers[team.leader]
    return merit, row


def _panel(shader: Shader, unrolled: int) -> None:
    parameter, team, dtype = shader.parameter, Team(shader), shader.buffers[0].dtype
    width, pitch = parameter("width"), parameter("pitch")
    origin = team.job * parameter("size")
    corner, height = origin + parameter("corner"), select(team.busy, parameter("height"), 0)
    has_column, own_column = team.busy & (team.member < width), corner + team.member * pitch
    pivot_row = Numbers(dtype, THREADS)

    def rows_from(first: Expr) -> list[Expr]:
        """Rows beyond the panel repeat the first, and so store the same value again."""
        later = [first + team.size * turn for turn in range(1, unrolled)]
        return [first, *(select(row < height, row, first) for row in later)]

    def column_term(column: Expr, rows: list[Expr], k: Expr) -> tuple[list[Any], Any]:
        earlier = corner + k * pitch
        return [shader.load(0, earlier + row) for row in rows], shader.load(0, column + k)

    def row_term(k: Expr) -> tuple[list[Any], Any]:
        return [pivot_row[team.leader + k]], shader.load(0, own_column + k)

    with counting(u32(0), width) as j:
        column = corner + j * pitch
        best = Var((_merit(constant(0, dtype)), j))
        with counting(j + team.member, height, team.size * unrolled) as first:
            rows = rows_from(first)
            entries = [Var(shader.load(0, column + row)) for row in rows]
            subtract_products(entries, j, partial(column_term, column, rows))
            for row, entry in zip(rows, entries):
                shader.store(0, column + row, entry.get())
                merit, so_far = _merit(entry.get()), best.get()
                best.set(select(merit > so_far[0], (merit, row), so_far))
        merit, partner = _best_of_team(shader, team, best.get())

        with when(has_column):
            pivot_row[shader.lane] = shader.load(0, own_column + partner)
            shader.store(0, own_column + partner, shader.load(0, own_column + j))
        full_barrier()

        with when(has_column):
            entry = Var(pivot_row[shader.lane])
            subtract_products([entry], select(team.member > j, j, 0), row_term)
            shader.store(0, own_column + j, entry.get())
            with when(team.member == j):
                number = from_real(partner.to(component(dtype)), dtype)
                shader.store(0, origin + parameter("pivots") + j, number)
        with when(merit != 0):  # a column of zeros needs no elimination
            pivot = pivot_row[team.leader + j]
            with counting(j + 1 + team.member, height, team.size * unrolled) as first:
                rows = rows_from(first)
                for row, x in zip(rows, [shader.load(0, column + row) for row in rows]):
                    shader.store(0, column + row, divide(x, pivot))
        full_barrier()

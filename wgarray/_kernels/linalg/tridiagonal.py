"""Householder reflections from both sides, which make a Hermitian matrix real and tridiagonal.

The result is laid out as a factored matrix whose first reflection does nothing. Reflection j + 1 is
made from column j, so its DIAGONAL cell is the element beside T's diagonal. That diagonal itself
takes the first row, which no reflection needs.

A reflection changes A by -(v w* + w v*), where w is p = tau A v less a multiple of v. Dispatch j
does that for reflection j, with a team for each column. Every team also updates column j for
itself, and so can make the next reflection and its own element of the next p.
"""

from typing import Any

from wgarray._codegen.direct_step import Use
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, constant, select
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Block, Step
from wgarray._dtypes import component
from wgarray._kernels.linalg.householder import EXTRA_CELLS, SCALE, TAU, Columns, reflection
from wgarray._kernels.linalg.teams import (
    Team,
    add_product,
    add_square,
    conjugate,
    joined,
    lanes_for,
    parts,
    team_step,
    times,
    widened,
)
from wgarray._kernels.linalg.triangular import negative, real_part

_MATRIX, _FACTORED, _PRODUCTS = range(3)  # the buffers


def tridiagonalise(columns: Columns, factored: Block) -> list[Step]:
    """The matrices have no extra cells, and are destroyed."""
    block, dtype, batch, _, n = columns
    products = Block(2 * batch * n * dtype.itemsize)  # the old p and the new
    uses = [Use(x, dtype) for x in (block, factored, products)]
    return [
        team_step(uses, _advance, (), batch * (n - j), lanes_for(n - j), n=n, j=j) for j in range(n)
    ]


def _advance(shader: Shader) -> None:
    team, dtype = Team(shader), shader.buffers[0].dtype
    n, j = shader.parameter("n"), shader.parameter("j")
    matrix, place = unravel(select(team.present, team.number, 0), [n - j])
    k, stop, zero = j + place, select(team.present, n, 0), constant(0, dtype)
    leading, own = ((matrix * n + column) * n for column in (j, k))
    last, following = ((matrix * n + column) * (n + EXTRA_CELLS) for column in (j, j + 1))
    old, new = ((2 * matrix + (turn & 1)) * n for turn in (j + 1, j))
    tau, scale = (select(j > 0, shader.load(_FACTORED, last + n + x), zero) for x in (TAU, SCALE))

    def v_and_p(i: Expr) -> tuple[Any, Any]:
        v = select(i == j, constant(1, dtype), times(shader.load(_FACTORED, last + i), scale))
        return select(j > 0, v, zero), select(j > 0, shader.load(_PRODUCTS, old + i), zero)

    form = Var(constant(0, component(dtype)))
    with counting(j + team.member, stop, team.lanes) as i:
        v, p = v_and_p(i)
        form.set(form.get() + real_part(times(conjugate(times(tau, v)), p)))
    multiple = widened(team.decide([form.get()], team.present, lambda x: [x * -0.5])[0], zero)

    def v_and_w(i: Expr) -> tuple[Any, Any]:
        v, p = v_and_p(i)
        return v, add_product(p, multiple, v)

    weights = [[negative(conjugate(x)) for x in v_and_w(column)] for column in (j, k)]

    def updated(i: Expr) -> list[Any]:
        """Row i of columns j and k."""
        v, w = v_and_w(i)
        return [
            add_product(add_product(shader.load(_MATRIX, column + i), v, by_w), w, by_v)
            for column, (by_v, by_w) in zip((leading, own), weights)
        ]

    heads, tail, dot = (Var(zero), Var(zero)), Var(real_part(zero)), Var(zero)
    with counting(j + 1 + team.member, stop, team.lanes) as i:
        x, y = updated(i)
        with when(k == j):
            shader.store(_FACTORED, following + i, x)
        with otherwise():
            shader.store(_MATRIX, own + i, y)
        with when(i == j + 1):
            for head, value in zip(heads, (x, y)):
                head.set(value)
        with otherwise():
            tail.set(add_square(tail.get(), x))
            dot.set(add_product(dot.get(), conjugate(y), x))

    def finish(squares: Expr, *product: Expr) -> list[Expr]:
        cells = reflection(heads[0].get(), squares)
        p = add_product(conjugate(heads[1].get()), cells[SCALE], joined(product))
        shader.store(_PRODUCTS, new + k, times(cells[TAU], p))
        with when((j == 0) & (k > 0)):
            shader.store(_FACTORED, last + k, zero)
        with when(k == j):
            shader.store(_FACTORED, last, updated(j)[0])
            for offset, value in enumerate(cells):
                with when(j == 0):
                    shader.store(_FACTORED, last + n + offset, zero)
                with when(j + 1 < n):
                    shader.store(_FACTORED, following + n + offset, value)
        return []

    team.decide([tail.get(), *parts(dot.get())], team.present, finish)

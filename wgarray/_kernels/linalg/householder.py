"""Householder reflections, with LAPACK's conventions, of matrices stored column by column.

Column j of a factored matrix holds R above the diagonal, and from there down the vector x that
reflection j was made from. Three more cells follow it: R's diagonal element, tau, and the scale
that turns x into the v of H = I - tau v v*. As x is never overwritten, every team can derive the
reflection for itself, and a column costs one dispatch.
"""

import operator
from typing import Any, NamedTuple

import numpy

from wgarray._codegen.direct_step import Use
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, constant, select, u32
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Block, Place, Step, ceil_div
from wgarray._codegen.writer import statement
from wgarray._dtypes import DType, component
from wgarray._kernels.linalg.teams import (
    Team,
    add_product,
    add_square,
    conjugate,
    each,
    joined,
    lanes_for,
    parts,
    team_step,
    times,
    widened,
)

EXTRA_CELLS = 3
DIAGONAL, TAU, SCALE = range(EXTRA_CELLS)
_OVERHEAD = 16  # loop passes of a reflection beside those over the column


def passes(rows: int) -> int:
    """The loop passes that it takes to reflect one column."""
    return 2 * ceil_div(rows, lanes_for(rows)) + _OVERHEAD


class Columns(NamedTuple):
    """A block of (batch, vectors, rows) values, with the extra cells if it is being factored."""

    block: Block
    dtype: DType
    batch: int
    vectors: int
    rows: int


def factor_step(columns: Columns, reflections: range, stop: int) -> Step:
    """Make reflections, and apply each to the later columns before `stop`.

    One reflection is shared among a team for each column. Several take one team for each matrix.
    """
    (block, dtype, batch, count, rows), first = columns, reflections.start
    crew, share = (stop - first, 1) if len(reflections) == 1 else (1, stop - first)
    numbers = {"count": count, "rows": rows, "crew": crew, "share": share}
    numbers |= {"first": first, "stop": reflections.stop}
    lanes = lanes_for(rows - first)
    return team_step([Use(block, dtype)], _factor, (), batch * crew, lanes, **numbers)


def reflect_step(columns: Columns, factored: Place, reflections: int) -> Step:
    """Apply the reflections of a factored matrix, last first, with a team for each column."""
    block, dtype, batch, count, rows = columns
    uses = [Use(block, dtype), Use(factored.block, dtype, "read")]
    numbers = {"count": count, "rows": rows, "stride": factored.strides[0], "turns": reflections}
    return team_step(
        uses, _multiply, (), batch * count, lanes_for(rows), offset=factored.offset, **numbers
    )


def reflection(head: Any, tail: Expr) -> tuple[Any, Any, Any]:
    """The extra cells, from the first element of x and the sum of the squares of the others."""
    info, (first, *imaginary) = numpy.finfo(tail.dtype), parts(head)
    squares, nothing = add_square(tail, head), real.is_zero(tail)
    for part in imaginary:
        nothing &= real.is_zero(part)
    # Underflow would spoil the length of a shorter x. Columns start near 1, so it can be dropped.
    nothing |= real.less(squares, tail.like(info.tiny / info.eps**2))
    beta = -real.copy_sign(real.sqrt(squares), first)
    gap = joined([first - beta, *imaginary])
    tau = each(lambda x: real.divide(-x, beta), gap)
    if imaginary:
        size = add_square(tail.like(0), gap)
        scale = each(lambda x: real.divide(x, size), conjugate(gap))
    else:
        scale = real.divide(1, gap)
    tau, scale = (each(lambda x: select(nothing, 0, x), y) for y in (tau, scale))
    return widened(select(nothing, first, beta), head), tau, scale


def reflect_head(head: Any, tau: Any, scale: Any, product: Any) -> tuple[Any, Any]:
    """A column's new first element, and the multiple of x to add to the others.

    `product` is that of the column with x, both without their first elements.
    """
    change = each(operator.neg, times(tau, add_product(head, conjugate(scale), product)))
    return each(operator.add, head, change), times(change, scale)


def _reflect(
    shader: Shader, team: Team, active: Expr, j: Expr, x: Expr, y: Expr, source: int
) -> None:
    """Apply reflection j, from the column at `x` of buffer `source`, to that at `y` of buffer 0.

    Within one buffer this is factoring: the adjoint is applied, and x itself gets its extra cells.
    """
    dtype, rows, factoring = shader.buffers[0].dtype, shader.parameter("rows"), source == 0
    zero, start = constant(0, dtype), j + 1 + team.member
    squares, dot = Var(constant(0, component(dtype))), Var(zero)
    with counting(start, select(active, rows, 0), team.lanes) as i:
        element = shader.load(source, x + i)
        dot.set(add_product(dot.get(), conjugate(element), shader.load(0, y + i)))
        if factoring:
            squares.set(add_square(squares.get(), element))

    def begin(tau: Any, scale: Any, product: Any) -> Any:
        head, multiple = reflect_head(shader.load(0, y + j), tau, scale, product)
        shader.store(0, y + j, head)
        return multiple

    def make(tail: Expr, *product: Expr) -> list[Expr]:
        cells, multiple = reflection(shader.load(0, x + j), tail), Var(zero)
        with when(x == y):
            for place, value in enumerate(cells):
                shader.store(0, x + rows + place, value)
        with otherwise():
            multiple.set(begin(conjugate(cells[1]), cells[2], joined(product)))
        return parts(multiple.get())

    def reuse(*product: Expr) -> list[Expr]:
        tau, scale = (shader.load(source, x + rows + place) for place in (TAU, SCALE))
        return parts(begin(tau, scale, joined(product)))

    if factoring:
        multiple = joined(team.decide([squares.get(), *parts(dot.get())], active, make))
        active &= x != y
    else:
        multiple = joined(team.decide(parts(dot.get()), active, reuse))
    with counting(start, select(active, rows, 0), team.lanes) as i:
        value = add_product(shader.load(0, y + i), multiple, shader.load(source, x + i))
        shader.store(0, y + i, value)
    statement("storageBarrier();")  # the next reflection deals the rows to other lanes


def _factor(shader: Shader) -> None:
    parameter, team = shader.parameter, Team(shader)
    first, pitch = parameter("first"), parameter("rows") + EXTRA_CELLS
    matrix, place = unravel(team.number, [parameter("crew")])
    base = matrix * parameter("count")
    with counting(first, parameter("stop")) as j, counting(j - first, parameter("share")) as k:
        x, y = (base + j) * pitch, (base + first + place + k) * pitch
        _reflect(shader, team, team.present, j, x, y, 0)


def _multiply(shader: Shader) -> None:
    parameter, team = shader.parameter, Team(shader)
    rows, turns = parameter("rows"), parameter("turns")
    base = parameter("offset") + team.number / parameter("count") * parameter("stride")
    with counting(u32(0), turns) as turn:
        j = turns - 1 - turn
        x = base + j * (rows + EXTRA_CELLS)
        _reflect(shader, team, team.present, j, x, team.number * rows, 1)

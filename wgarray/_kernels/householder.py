"""Householder reflections, with LAPACK's conventions, of matrices stored column by column.

Column j of a factored matrix holds R above the diagonal, and from there down the vector x that
reflection j was made from. Three more cells follow it: R's diagonal element, tau, and the scale
that turns x into the v of H = I - tau v v*. As x is never overwritten, every team can derive the
reflection for itself, and a column costs one dispatch.
"""

import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from wgarray._dtypes import DType, component
from wgarray._kernels.code import Target, statement
from wgarray._kernels.scalar import real
from wgarray._kernels.scalar.tracing import Var, counting, otherwise, when
from wgarray._kernels.scalar.value import Val, constant, select, u32
from wgarray._kernels.shader import THREADS, Shader, Slot, Source, build, unravel
from wgarray._kernels.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._kernels.teams import (
    MAX_PASSES,
    Team,
    add_product,
    add_square,
    conjugate,
    each,
    enlist,
    joined,
    lanes_for,
    parts,
    times,
    widened,
)
from wgarray._view import CACHE_SIZE

EXTRA_CELLS = 3
_OVERHEAD = 16  # loop passes of a reflection beside those over the column
MAX_ROWS = (MAX_PASSES - _OVERHEAD) // 2 * THREADS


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


class FactorStep(Step):
    """Makes reflections and applies each to the later columns.

    One reflection is shared among a team for each column. Several take one team for each matrix.
    """

    def __init__(self, columns: Columns, reflections: range) -> None:
        self.columns = columns
        self.reflections = reflections

    def reads(self) -> list[Block]:
        return [self.columns.block]

    def writes(self) -> list[Block]:
        return [self.columns.block]

    def launch(self, binder: Binder) -> Launch:
        block, dtype, batch, count, rows = self.columns
        first, stop = self.reflections.start, self.reflections.stop
        crew, share = (count - first, 1) if stop - first == 1 else (1, count - first)
        binder.slot(block, dtype, "write")
        binder.set(count=count, rows=rows, first=first, stop=stop, crew=crew, share=share)
        groups = enlist(binder, batch * crew, rows - first)
        return binder.launch(_factor_source(binder.target, binder.slots()), groups)


class ReflectStep(Step):
    """Applies some reflections of a factored matrix, last first, with a team for each column."""

    def __init__(self, columns: Columns, factored: Place, reflections: range) -> None:
        self.columns = columns
        self.factored = factored
        self.reflections = reflections

    def reads(self) -> list[Block]:
        return [self.columns.block, self.factored.block]

    def writes(self) -> list[Block]:
        return [self.columns.block]

    def launch(self, binder: Binder) -> Launch:
        block, dtype, batch, count, rows = self.columns
        binder.slot(block, dtype, "write")
        binder.slot(self.factored.block, dtype)
        binder.values["offset"] = self.factored.offset
        binder.set(count=count, rows=rows, stride=self.factored.strides[0])
        binder.set(last=self.reflections[-1], turns=len(self.reflections))
        groups = enlist(binder, batch * count, rows)
        return binder.launch(_reflect_source(binder.target, binder.slots()), groups)


def _reflection(head: Any, tail: Val) -> tuple[Any, Any, Any]:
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


def _reflect(shader: Shader, team: Team, active: Val, j: Val, x: Val, y: Val, source: int) -> None:
    """Apply reflection j, from the column at `x` of slot `source`, to that at `y` of slot 0.

    Within one slot this is factoring: the adjoint is applied, and x itself gets its extra cells.
    """
    dtype, rows, factoring = shader.slots[0].dtype, shader.parameter("rows"), source == 0
    zero, start = constant(0, dtype), j + 1 + team.member
    squares, dot = Var(constant(0, component(dtype))), Var(zero)
    with counting(start, select(active, rows, 0), team.lanes) as i:
        element = shader.load(source, x + i)
        dot.set(add_product(dot.get(), conjugate(element), shader.load(0, y + i)))
        if factoring:
            squares.set(add_square(squares.get(), element))

    def reflect_head(tau: Any, scale: Any, product: Any) -> Any:
        head = shader.load(0, y + j)
        change = each(operator.neg, times(tau, add_product(head, conjugate(scale), product)))
        shader.store(0, y + j, each(operator.add, head, change))
        return times(change, scale)

    def make(tail: Val, *product: Val) -> list[Val]:
        cells, multiple = _reflection(shader.load(0, x + j), tail), Var(zero)
        with when(x == y):
            for place, value in enumerate(cells):
                shader.store(0, x + rows + place, value)
        with otherwise():
            multiple.set(reflect_head(conjugate(cells[1]), cells[2], joined(product)))
        return parts(multiple.get())

    def reuse(*product: Val) -> list[Val]:
        tau, scale = (shader.load(source, x + rows + place) for place in (1, 2))
        return parts(reflect_head(tau, scale, joined(product)))

    if factoring:
        multiple = joined(team.decide([squares.get(), *parts(dot.get())], active, make))
        active &= x != y
    else:
        multiple = joined(team.decide(parts(dot.get()), active, reuse))
    with counting(start, select(active, rows, 0), team.lanes) as i:
        value = add_product(shader.load(0, y + i), multiple, shader.load(source, x + i))
        shader.store(0, y + i, value)
    statement("storageBarrier();")  # the next reflection deals the rows to other lanes


@lru_cache(CACHE_SIZE)
def _factor_source(target: Target, slots: tuple[Slot, ...]) -> Source:
    def kernel(shader: Shader) -> None:
        parameter, team = shader.parameter, Team(shader)
        first, pitch = parameter("first"), parameter("rows") + EXTRA_CELLS
        matrix, place = unravel(team.number, [parameter("crew")])
        base = matrix * parameter("count")
        with counting(first, parameter("stop")) as j, counting(j - first, parameter("share")) as k:
            x, y = (base + j) * pitch, (base + first + place + k) * pitch
            _reflect(shader, team, team.present, j, x, y, 0)

    return build(target, slots, kernel)


@lru_cache(CACHE_SIZE)
def _reflect_source(target: Target, slots: tuple[Slot, ...]) -> Source:
    def kernel(shader: Shader) -> None:
        parameter, team = shader.parameter, Team(shader)
        rows = parameter("rows")
        base = parameter("offset") + team.number / parameter("count") * parameter("stride")
        with counting(u32(0), parameter("turns")) as turn:
            j = parameter("last") - turn
            x = base + j * (rows + EXTRA_CELLS)
            _reflect(shader, team, team.present, j, x, team.number * rows, 1)

    return build(target, slots, kernel)

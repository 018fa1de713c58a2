"""One-sided Jacobi rotations, which make the rows of a matrix orthogonal.

Rows meet as in a round-robin tournament: the pairs of a round are disjoint, and a sweep has every
pair once. Only the first `length` cells of a row are measured, but all `width` are rotated. Two
more cells follow: the cosine below which large rotations are put off, and the largest cosine met.

Rows of nearly equal length turn through a large angle however small their cosine. Doing so early
undoes the work on their other pairs: repeated eigenvalues then take 30 sweeps instead of 10.
"""

import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._codegen.writer import statement
from wgarray._dtypes import DType, component
from wgarray._kernels.linalg.teams import (
    ELEMENTS_PER_LANE,
    Team,
    add_product,
    add_square,
    conjugate,
    each,
    enlist,
    joined,
    parts,
    widened,
)
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

EXTRA_CELLS = 2
ROTATE_ABOVE = 0.5  # a cosine between rows, in units of epsilon
LARGE_SINE = 0.05
# From this many rows, they play as twins, in half the dispatches. That saves a fifth on an H100.
TWINS_FROM = 128


def negligible(dtype: DType) -> float:
    """The length below which a row is left alone, in a matrix whose elements reach about 1."""
    return float(numpy.finfo(dtype).eps) ** 2


def _players(count: int) -> int:
    """Of the tournament: the rows, or an even number of twins, the last of which may be absent."""
    return count if count < TWINS_FROM else 2 * ceil_div(count, 4)


def rounds_of(count: int) -> int:
    return _players(count) - 1 | 1


class VectorBlock(NamedTuple):
    """A block of (batch, vectors, width + EXTRA_CELLS) values."""

    block: Block
    dtype: DType
    batch: int
    vectors: int
    length: int
    width: int


class RotateStep(Step):
    """Each pair has a team, unless one plays a whole matrix `alone`.

    For several rounds, the teams of a matrix must fit one workgroup.
    """

    def __init__(self, rows: VectorBlock, rounds: range, alone: bool) -> None:
        self.alone = alone
        self.rows = rows
        self.rounds = rounds

    def reads(self) -> list[Block]:
        return [self.rows.block]

    def writes(self) -> list[Block]:
        return [self.rows.block]

    def launch(self, binder: Binder) -> Launch:
        block, dtype, batch, count, length, width = self.rows
        players, twins = _players(count), count >= TWINS_FROM
        crew, share = (1, players // 2) if self.alone else (players // 2, 1)
        lanes = THREADS >> twins
        if len(self.rounds) > 1:
            crew = 1 << (crew - 1).bit_length()
            lanes //= crew
        games = 1 if not twins else 2 if self.rounds.start else 3
        binder.bind(block, dtype, "write")
        binder.set(count=count, length=length, width=width, crew=crew, share=share)
        binder.set(pairs=players // 2, odd=players % 2, twins=int(twins), games=games)
        binder.set(circle=rounds_of(count), first=self.rounds.start, stop=self.rounds.stop)
        groups = enlist(binder, batch * crew << twins, length, lanes)
        return binder.launch(
            _source(binder.target, binder.buffers(), ELEMENTS_PER_LANE << twins), groups
        )


def _rotation(xx: Expr, yy: Expr, overlap: Expr) -> tuple[Expr, Expr]:
    """1 - cos and sin of the smaller angle that makes two rows orthogonal.

    The cosine itself would round to 1 for a small angle, and the rows would then grow.
    """
    total = xx + yy
    gap, overlap = real.divide(yy - xx, total), real.divide(overlap + overlap, total)
    radius = real.sqrt(gap * gap + overlap * overlap)
    tangent = real.divide(overlap, gap + real.copy_sign(radius, gap))
    square = tangent * tangent
    secant = real.sqrt(square + 1)
    return real.divide(square, secant + (square + 1)), real.divide(tangent, secant)


def _rotate(shader: Shader, team: Team, held_count: int, present: Expr, x: Expr, y: Expr) -> None:
    """Rotate the rows that start at `x` and `y`. A lane only ever touches its own columns."""
    dtype, width = shader.buffers[0].dtype, shader.parameter("width")
    zero, eps = constant(0, component(dtype)), float(numpy.finfo(dtype).eps)
    sums = Var(zero), Var(zero), Var(constant(0, dtype))
    length = select(present, shader.parameter("length"), 0)

    def measure(a: Any, b: Any) -> None:
        sums[0].set(add_square(sums[0].get(), a))
        sums[1].set(add_square(sums[1].get(), b))
        sums[2].set(add_product(sums[2].get(), a, conjugate(b)))

    # The first few columns are loaded together, and stay in registers until they are rotated.
    firsts = [team.member + team.lanes * k for k in range(held_count)]
    held = [
        [shader.load(0, select(present & (i < width), row + i, 0)) for row in (x, y)]
        for i in firsts
    ]
    for i, pair in zip(firsts, held):
        with when(i < length):
            measure(*pair)
    with counting(firsts[-1] + team.lanes, length, team.lanes) as i:
        measure(shader.load(0, x + i), shader.load(0, y + i))

    def choose(xx: Expr, yy: Expr, *xy: Expr) -> list[Expr]:
        found = Var((zero,) * (1 + len(xy)))
        with when(smaller(xx, yy) > negligible(dtype) ** 2):
            lengths = real.sqrt(xx) * real.sqrt(yy)
            cosine = each(lambda part: part / lengths, joined(xy))
            size = real.sqrt(add_square(zero, cosine)) if xy[1:] else real.absolute(cosine)
            with when(size > ROTATE_ABOVE * eps):
                versine, sine = _rotation(xx, yy, size * lengths)
                patience, worst = (parts(shader.load(0, x + width + k))[0] for k in range(2))
                shader.store(0, x + width + 1, widened(larger(worst, size), cosine))
                with when((size >= patience) | (real.absolute(sine) < LARGE_SINE)):
                    phase = (real.divide(part, size) for part in parts(cosine))
                    found.set((versine, *(sine * part for part in phase)))
        return list(found.get())

    terms = [part for total in sums for part in parts(total.get())]
    versine, *sine = team.decide(terms, present, choose)
    still = real.is_zero(sine[0]) & real.is_zero(sine[-1])
    shrink, forward, back = -versine, each(operator.neg, joined(sine)), conjugate(joined(sine))

    def turned(own: Any, multiple: Any, other: Any) -> Any:
        change = add_product(each(lambda part: part * shrink, own), multiple, other)
        return each(operator.add, own, change)

    def turn(i: Expr, a: Any, b: Any) -> None:
        shader.store(0, x + i, turned(a, forward, b))
        shader.store(0, y + i, turned(b, back, a))

    stop = select(present & ~still, width, 0)
    for i, pair in zip(firsts, held):
        with when(i < stop):
            turn(i, *pair)
    with counting(firsts[-1] + team.lanes, stop, team.lanes) as i:
        turn(i, shader.load(0, x + i), shader.load(0, y + i))


@lru_cache(CACHE_SIZE)
def _source(target: Target, buffers: tuple[KernelBuffer, ...], held: int) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, team = shader.parameter, Team(shader)
        count, circle = parameter("count"), parameter("circle")
        pitch = parameter("width") + EXTRA_CELLS
        twins = parameter("twins")
        matrix, place = unravel(team.number >> twins, [parameter("crew")])
        with (
            counting(parameter("first"), parameter("stop")) as centre,
            counting(u32(0), parameter("share")) as turn,
            counting(u32(0), parameter("games")) as game,
        ):
            # An odd number of rows sit in a circle, and those equally far from the centre meet.
            # The centre meets the row that is left over, if there is one.
            reach = place + turn + parameter("odd")
            p, q = (
                select(n < circle, n, n - circle) for n in (centre + reach, centre + circle - reach)
            )
            q = select(reach == 0, circle, q)
            # Two teams of one workgroup share the four games between two pairs of twins. In the
            # first round, each pair also plays itself.
            p, q, side = p << twins, q << twins, team.number & twins
            own = select(side == 0, p, q)
            p, q = select(game < 2, (p + side, q + (side ^ game)), (own, own + 1))
            present = team.present & (place < parameter("pairs")) & (p < count) & (q < count)
            _rotate(
                shader, team, held, present, *((matrix * count + row) * pitch for row in (p, q))
            )
            statement("storageBarrier();")

    return build(target, buffers, kernel)

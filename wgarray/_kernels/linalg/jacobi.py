"""One-sided Jacobi rotations, which make the rows of a matrix orthogonal.

A thread group takes a pair of rows, finds their lengths and their dot product, and rotates them.
Rows meet as in a round-robin tournament: the pairs of a round are disjoint, and a sweep has every
pair once. In a large matrix, each player of the tournament is two adjacent rows, called twins,
which halves the number of rounds.

Only the first `length` cells of a row are measured, but all `width` are rotated. Two extra cells
follow: the cosine between rows below which large rotations are put off, and the largest cosine met.

Large rotations are put off because rows of nearly equal length turn through a large angle however
small their cosine. Doing so early undoes the work on their other pairs: repeated eigenvalues then
take 30 sweeps instead of 10.
"""

import operator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.deferred import defer
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, storage_barrier, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope
from wgarray._dtypes import DType, component
from wgarray._kernels.linalg.arithmetic import (
    add_product,
    add_square,
    conjugate,
    from_parts,
    from_real_like,
    map_parts,
    parts,
    real_part,
)
from wgarray._kernels.thread_groups import ELEMENTS_PER_LANE, ThreadGroup, bind_thread_groups
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

EXTRA_CELLS = 2
ROTATE_ABOVE = 0.5  # the cosine, in units of epsilon, above which two rows are rotated
LARGE_SINE = 0.05  # the sine from which a rotation counts as large
# A matrix with this many rows uses twins, and half the dispatches. That saves a fifth on an H100.
TWINS_FROM = 128


def negligible(dtype: DType) -> float:
    """Return the length below which a row is left alone, if the matrix's elements reach about 1."""
    return float(numpy.finfo(dtype).eps) ** 2


def _players(count: int) -> int:
    """Return the number of players: the rows, or an even number of twins, which may be padded."""
    return count if count < TWINS_FROM else 2 * ceil_div(count, 4)


def rounds_of(count: int) -> int:
    """Return the number of rounds in a sweep of `count` rows."""
    return _players(count) - 1 | 1


class VectorBlock(NamedTuple):
    """A block of shape (batch, vectors, width + EXTRA_CELLS), whose vectors are to be rotated."""

    block: Block
    dtype: DType
    batch: int
    vectors: int
    length: int
    width: int


class RotateStep(Step):
    """Does some rounds of a sweep.

    Each pair of rows has a thread group, unless one group does a whole matrix `alone`. For several
    rounds in one step, all the thread groups of a matrix must fit in one workgroup.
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
        # A round's pairs of players are dealt into `crew` shares of `share` pairs each.
        crew, share = (1, players // 2) if self.alone else (players // 2, 1)
        lanes = THREADS >> twins
        if len(self.rounds) > 1:
            crew = 1 << (crew - 1).bit_length()
            lanes //= crew
        # `games` is the number of rotations that a thread group does for one pair of players.
        games = 1 if not twins else 2 if self.rounds.start else 3
        binder.bind(block, dtype, "write")
        binder.set(count=count, length=length, width=width, crew=crew, share=share)
        binder.set(pairs=players // 2, odd=players % 2, twins=int(twins), games=games)
        binder.set(circle=rounds_of(count), first=self.rounds.start, stop=self.rounds.stop)
        groups = bind_thread_groups(binder, batch * crew << twins, length, lanes)
        held = 0 if binder.target.compiles_slowly(dtype) else ELEMENTS_PER_LANE << twins
        return binder.launch(_source(binder.target, binder.buffers(), held), groups)


def _rotation(xx: Expr, yy: Expr, overlap: Expr) -> tuple[Expr, Expr]:
    """Return 1 - cos and sin of the smaller angle that makes two rows orthogonal.

    The cosine itself would round to 1 for a small angle, and the rows would then grow.
    """
    total = xx + yy
    gap, overlap = real.divide(yy - xx, total), real.divide(overlap + overlap, total)
    radius = real.sqrt(gap * gap + overlap * overlap)
    tangent = real.divide(overlap, gap + defer(real.copy_sign, radius, gap))
    square = tangent * tangent
    secant = real.sqrt(square + 1)
    return real.divide(square, secant + (square + 1)), real.divide(tangent, secant)


def _rotate(
    shader: Shader, threads: ThreadGroup, held_count: int, active: Expr, x: Expr, y: Expr
) -> None:
    """Rotate the rows that start at `x` and `y`. An invocation touches only its own columns."""
    dtype, width = shader.buffers[0].dtype, shader.parameter("width")
    zero, eps = constant(0, component(dtype)), float(numpy.finfo(dtype).eps)
    sums = Var(zero), Var(zero), Var(constant(0, dtype))
    length = select(active, shader.parameter("length"), 0)

    def measure(a: Scalar, b: Scalar) -> None:
        sums[0].set(add_square(sums[0].get(), a))
        sums[1].set(add_square(sums[1].get(), b))
        sums[2].set(add_product(sums[2].get(), a, conjugate(b)))

    # The first few columns are loaded together, and stay in registers until they are rotated.
    firsts = [threads.rank + threads.size * k for k in range(held_count)]
    held = [
        [shader.load(0, select(active & (i < width), row + i, 0)) for row in (x, y)] for i in firsts
    ]

    def beyond_held() -> Expr:
        return firsts[-1] + threads.size if firsts else threads.rank

    for i, pair in zip(firsts, held):
        with when(i < length):
            measure(*pair)
    with counting(beyond_held(), length, threads.size) as i:
        measure(shader.load(0, x + i), shader.load(0, y + i))

    def choose(xx: Expr, yy: Expr, *xy: Expr) -> list[Expr]:
        """Return 1 - cos and the parts of the sine, which are all zero for no rotation."""

        @cache
        def overlap() -> tuple[Expr, Scalar, Expr]:
            """Return the product of the lengths, the cosine between the rows, and its size."""
            lengths = real.sqrt(xx) * real.sqrt(yy)
            cosine = map_parts(lambda part: part / lengths, from_parts(xy))
            if xy[1:]:
                return lengths, cosine, real.sqrt(add_square(zero, cosine))
            return lengths, cosine, defer(real.absolute, real_part(cosine))

        @cache
        def angle() -> tuple[Expr, Expr]:
            lengths, _, size = overlap()
            return _rotation(xx, yy, size * lengths)

        @cache
        def outcome() -> tuple[Expr, ...]:
            (_, cosine, size), (versine, sine) = overlap(), angle()
            return versine, *(sine * real.divide(part, size) for part in parts(cosine))

        if scope().target.compiles_slowly(dtype):
            outcome()  # Ahead of the branches, all the operations share one copy of their code.
        found = Var((zero,) * (1 + len(xy)))
        with when(smaller(xx, yy) > negligible(dtype) ** 2):
            _, cosine, size = overlap()
            with when(size > ROTATE_ABOVE * eps):
                _, sine = angle()
                threshold, worst = (parts(shader.load(0, x + width + k))[0] for k in range(2))
                shader.store(0, x + width + 1, from_real_like(larger(worst, size), cosine))
                with when((size >= threshold) | (real.absolute(sine) < LARGE_SINE)):
                    found.set(outcome())
        return list(found.get())

    terms = [part for total in sums for part in parts(total.get())]
    versine, *sine = threads.all_reduce(terms, active, choose)
    is_identity = real.is_zero(sine[0]) & real.is_zero(sine[-1])
    shrink = -versine
    forward, back = map_parts(operator.neg, from_parts(sine)), conjugate(from_parts(sine))

    def rotated(own: Scalar, multiple: Scalar, other: Scalar) -> Scalar:
        change = add_product(map_parts(lambda part: part * shrink, own), multiple, other)
        return map_parts(operator.add, own, change)

    def turn(i: Expr, a: Scalar, b: Scalar) -> None:
        if held_count:
            shader.store(0, x + i, rotated(a, forward, b))
            shader.store(0, y + i, rotated(b, back, a))
        else:  # Where code is dear, the two results share theirs.
            for row, value in (x, rotated(a, forward, b)), (y, rotated(b, back, a)):
                shader.store(0, row + i, value)

    stop = select(active & ~is_identity, width, 0)
    for i, pair in zip(firsts, held):
        with when(i < stop):
            turn(i, *pair)
    with counting(beyond_held(), stop, threads.size) as i:
        turn(i, shader.load(0, x + i), shader.load(0, y + i))


@lru_cache(CACHE_SIZE)
def _source(target: Target, buffers: tuple[KernelBuffer, ...], held: int) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, threads = shader.parameter, ThreadGroup(shader)
        count, circle = parameter("count"), parameter("circle")
        pitch = parameter("width") + EXTRA_CELLS
        twins = parameter("twins")
        matrix, place = unravel(threads.index >> twins, [parameter("crew")])
        with (
            counting(parameter("first"), parameter("stop")) as centre,
            counting(u32(0), parameter("share")) as turn,
            counting(u32(0), parameter("games")) as game,
        ):
            # An odd number of rows sit in a circle, and those equally far from the centre meet.
            # The centre meets the row that is left over, if there is one.
            distance = place + turn + parameter("odd")
            p, q = (
                select(n < circle, n, n - circle)
                for n in (centre + distance, centre + circle - distance)
            )
            q = select(distance == 0, circle, q)
            # Two thread groups of a workgroup share the four rotations between two pairs of twins.
            # In the first round, each player's twins are also rotated against each other.
            p, q, side = p << twins, q << twins, threads.index & twins
            own = select(side == 0, p, q)
            p, q = select(game < 2, (p + side, q + (side ^ game)), (own, own + 1))
            active = threads.active & (place < parameter("pairs")) & (p < count) & (q < count)
            _rotate(
                shader, threads, held, active, *((matrix * count + row) * pitch for row in (p, q))
            )
            storage_barrier()

    return build(target, buffers, kernel)

"""Estimates of the eigenvectors of tridiagonal matrices, each found without regard to the others.

First a thread group closes in on one eigenvalue by multisection: each of its invocations counts the
negative pivots at a different shift (a Sturm count). Then one invocation solves with the shift that
was found, which magnifies the eigenvector. The vectors of a cluster of eigenvalues come out as
random mixtures, which are not orthogonal.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, larger, multiply_add, select, smaller, u32
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Block, Step
from wgarray._dtypes import UINT32, component
from wgarray._kernels.linalg.arithmetic import from_real, loading_ahead, real_part
from wgarray._kernels.linalg.householder import DIAGONAL, EXTRA_CELLS, Columns
from wgarray._kernels.thread_groups import MAX_PASSES, ThreadGroup, thread_group_step

MAX_ORDER = MAX_PASSES // 3  # the most rows, since a solve loops over them three times
MAX_PROBES = 32  # the most points of an interval that are tried at once; more gain little
ENOUGH_LANES = 1 << 15  # Once so many invocations fill a GPU, plain bisection does the least work.
RADIUS = 3.1  # a bound on the eigenvalues of a tridiagonal matrix whose elements reach 1
SOLVES = 2  # the steps of inverse iteration
# The shift misses the eigenvalue by this many epsilons, so that a cluster is magnified evenly.
MISS = 2


def eigenvector_steps(vectors: Columns, factored: Block) -> list[Step]:
    """Return the steps that write to `vectors` the eigenvectors of a result of `tridiagonalise`.

    The vectors are in order of rising eigenvalue, and are not normalised.
    """
    block, dtype, batch, _, n = vectors
    part, count = component(dtype), batch * n
    values, rows = (Block(size * part.itemsize) for size in (count, 3 * count * n))
    probes = min(MAX_PROBES, 1 << (ENOUGH_LANES // count // 2).bit_length())
    rounds = math.ceil(math.log(4 * RADIUS / float(numpy.finfo(dtype).eps), probes + 1))
    span = max(1, MAX_PASSES // n - 2)
    uses = [BufferUse(factored, dtype, "read"), BufferUse(values, part)]
    steps = [
        thread_group_step(
            uses, _multisect, (), count, probes, n=n, first=r, stop=min(r + span, rounds)
        )
        for r in range(0, rounds, span)
    ]
    uses = [
        uses[0],
        BufferUse(values, part, "read"),
        BufferUse(rows, part),
        BufferUse(block, dtype),
    ]
    return steps + [
        thread_group_step(uses, _solve, (), count, 1, n=n, turn=t) for t in range(SOLVES)
    ]


class _ScaledTridiagonal:
    """The matrix that a thread group works on, scaled so that its largest element is 1.

    `number` is the matrix's place in the batch, and `rank` is that of the group's eigenvalue among
    the matrix's, in rising order.
    """

    def __init__(self, shader: Shader, threads: ThreadGroup) -> None:
        self._shader, self.n = shader, shader.parameter("n")
        self.number, self.rank = unravel(select(threads.active, threads.index, 0), [self.n])
        info = numpy.finfo(shader.buffers[0].dtype)
        self.eps, largest = float(info.eps), Var(constant(info.tiny / info.eps, info.dtype))
        with self.each(self.stored) as (_, stored):
            largest.set(larger(largest.get(), larger(*map(real.absolute, stored))))
        self.scale = 1 / largest.get()

    @contextlib.contextmanager
    def each(self, load: Callable[[Expr], list[Expr]]) -> Iterator[tuple[Expr, list[Expr]]]:
        """Repeat a block for each row i, and give it i and the real numbers of `load(i)`."""
        with loading_ahead(load, u32(0), self.n) as (i, loaded):
            yield i, [real_part(x) for x in loaded]

    def stored(self, i: Expr) -> list[Expr]:
        """Load the element of row i before the diagonal, and the one on it, both unscaled."""
        column = (self.number * self.n + i) * (self.n + EXTRA_CELLS)
        return [real_part(self._shader.load(0, x)) for x in (column + self.n + DIAGONAL, column)]

    def scaled(self, stored: list[Expr], shift: Expr) -> tuple[Expr, Expr]:
        """Return a row's element before the diagonal, and the one on it less the shift."""
        before, on = stored
        return before * self.scale, multiply_add(on, self.scale, -shift)


def _at_least(x: Expr, size: float) -> Expr:
    """Return `x`, or `size` if that is greater in magnitude, so as to be safe to divide by."""
    return select(real.absolute(x) < size, size, x)


def _multisect(shader: Shader) -> None:
    """Write the kernel in which a thread group raises a lower bound on one eigenvalue.

    In each round, each of its invocations tries one point above the bound.
    """
    threads, dtype = ThreadGroup(shader), shader.buffers[1].dtype
    matrix, first = _ScaledTridiagonal(shader, threads), shader.parameter("first")
    low, step = Var(constant(-RADIUS, dtype)), Var(constant(2 * RADIUS, dtype))
    with when(threads.active & (first > 0)):
        low.set(shader.load_real(1, threads.index))
    with counting(u32(0), shader.parameter("stop")) as turn:
        step.set(step.get() / (threads.size + 1).to(dtype))
        with when(turn >= first):
            point = multiply_add((threads.rank + 1).to(dtype), step.get(), low.get())
            pivot, below = Var(constant(1, dtype)), Var(u32(0))
            with matrix.each(matrix.stored) as (_, stored):
                before, on = matrix.scaled(stored, point)
                pivot.set(_at_least(on - before * before / pivot.get(), matrix.eps**2))
                below.set(below.get() + (pivot.get() < 0).to(UINT32))
            is_under = (below.get() <= matrix.rank).to(UINT32)
            (passed,) = threads.all_reduce([is_under], threads.active, lambda total: [total])
            low.set(multiply_add(passed.to(dtype), step.get(), low.get()))
    with when(threads.active & (threads.rank == 0)):
        shader.store(1, threads.index, low.get())


def _noise(i: Expr, j: Expr) -> Expr:
    """Return sixteen bits that look random."""
    bits = i * 0x9E3779B1 + j
    for _ in range(3):
        bits = (bits ^ bits >> 15) * 0x2C9277B5
    return bits >> 16


def _solve(shader: Shader) -> None:
    """Write the kernel for one step of inverse iteration, with an invocation for each vector.

    It eliminates with row exchanges, keeps U's rows divided by their pivots, and substitutes back.
    """
    threads, dtype = ThreadGroup(shader), shader.buffers[1].dtype
    matrix, zero = _ScaledTridiagonal(shader, threads), constant(0, dtype)
    n, eps = matrix.n, matrix.eps

    def cell(i: Expr, which: int) -> Expr:
        """Return the position in scratch memory of row i's unknown (0) or its part of U (1 or 2).

        Neighbouring invocations have neighbouring cells.
        """
        return ((matrix.number * 3 + which) * n + i) * n + matrix.rank

    def load_equation(i: Expr) -> list[Expr]:
        inside, below = smaller(i, n - 1), smaller(i + 1, n - 1)
        return [
            *matrix.stored(inside),
            matrix.stored(below)[0],
            shader.load_real(2, cell(inside, 0)),
        ]

    def equation(i: Expr, loaded: list[Expr], shift: Expr) -> tuple[Expr, ...]:
        """Return row i's three coefficients and right-hand side. Past the end, the first is 0."""
        before, on = matrix.scaled(loaded[:2], shift)
        after = select(i + 1 < n, loaded[2] * matrix.scale, 0)
        start = _noise(i, matrix.rank).to(dtype) * 2.0**-15 - 1
        given = select(shader.parameter("turn") == 0, start, loaded[3])
        return select(i < n, before, 0), on, after, given * eps

    with when(threads.active):
        shift = shader.load_real(1, threads.index) + MISS * eps
        _, on, after, given = equation(u32(0), load_equation(u32(0)), shift)
        waiting = Var((on, after, zero, given))
        with matrix.each(lambda i: load_equation(i + 1)) as (i, loaded):
            upper, lower = waiting.get(), equation(i + 1, loaded, shift)
            exchange = real.absolute(lower[0]) > real.absolute(upper[0])
            (pivot, *chosen), other = select(exchange, (lower, upper), (upper, lower))
            inverse = 1 / _at_least(pivot, eps / 4)
            chosen = [x * inverse for x in chosen]
            for which, x in zip((1, 2, 0), chosen):
                shader.store(2, cell(i, which), x)
            on, after, given = (multiply_add(-other[0], x, y) for x, y in zip(chosen, other[1:]))
            waiting.set((on, after, zero, given))
        later = Var((zero, zero))

        def load_row(done: Expr) -> list[Expr]:
            return [shader.load_real(2, cell(n - 1 - done, which)) for which in range(3)]

        with matrix.each(load_row) as (done, (x, *coefficients)):
            i, known = n - 1 - done, later.get()
            for coefficient, y in zip(coefficients, known):
                x = multiply_add(-coefficient, y, x)
            later.set((x, known[0]))
            shader.store(2, cell(i, 0), x)
            shader.store(3, threads.index * n + i, from_real(x, shader.buffers[3].dtype))

"""Estimates of the eigenvectors of tridiagonal matrices, each found without regard to the others.

Counts of negative pivots close in on an eigenvalue, and solving with that shift then magnifies its
vector. The vectors of a cluster come out as random mixtures, which are not orthogonal.
"""

import math

import numpy

from wgarray._codegen.direct_step import Use
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, larger, multiply_add, select, smaller, u32
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Block, Step
from wgarray._dtypes import UINT32, component
from wgarray._kernels.linalg.householder import DIAGONAL, EXTRA_CELLS, Columns
from wgarray._kernels.linalg.teams import MAX_PASSES, Team, team_step
from wgarray._kernels.linalg.triangular import from_real, real_part

MAX_ORDER = MAX_PASSES // 3  # a solve makes three passes over the matrix
MAX_PROBES = 32  # points of an interval that are tried at once; more gain little
ENOUGH_LANES = 1 << 15  # to fill a GPU, after which plain bisection does the least work
RADIUS = 3.1  # beyond the eigenvalues of a tridiagonal matrix whose elements reach 1
SOLVES = 2
# The shift misses the eigenvalue by this many epsilons, so that a cluster is magnified evenly.
MISS = 2


def eigenvector_steps(vectors: Columns, factored: Block) -> list[Step]:
    """From a result of `tridiagonalise`, in order of rising eigenvalue, and of any length."""
    block, dtype, batch, _, n = vectors
    part, count = component(dtype), batch * n
    values, rows = (Block(size * part.itemsize) for size in (count, 3 * count * n))
    probes = min(MAX_PROBES, 1 << (ENOUGH_LANES // count // 2).bit_length())
    rounds = math.ceil(math.log(4 * RADIUS / float(numpy.finfo(dtype).eps), probes + 1))
    span = max(1, MAX_PASSES // n - 2)
    uses = [Use(factored, dtype, "read"), Use(values, part)]
    steps = [
        team_step(uses, _narrow, (), count, probes, n=n, first=r, stop=min(r + span, rounds))
        for r in range(0, rounds, span)
    ]
    uses = [uses[0], Use(values, part, "read"), Use(rows, part), Use(block, dtype)]
    return steps + [team_step(uses, _solve, (), count, 1, n=n, turn=t) for t in range(SOLVES)]


class _Matrix:
    """The one that a team works on, scaled so that its largest element is 1."""

    def __init__(self, shader: Shader, team: Team) -> None:
        self._shader, self.n = shader, shader.parameter("n")
        self.number, self.rank = unravel(select(team.present, team.number, 0), [self.n])
        info = numpy.finfo(shader.buffers[0].dtype)
        self.eps, largest = float(info.eps), Var(constant(info.tiny / info.eps, info.dtype))
        with counting(u32(0), self.n) as i:
            largest.set(larger(largest.get(), larger(*map(real.absolute, self._stored(i)))))
        self._scale = 1 / largest.get()

    def _stored(self, i: Expr) -> list[Expr]:
        column = (self.number * self.n + i) * (self.n + EXTRA_CELLS)
        return [real_part(self._shader.load(0, x)) for x in (column + self.n + DIAGONAL, column)]

    def row(self, i: Expr, shift: Expr) -> tuple[Expr, Expr]:
        """The element before the diagonal, and the one on it less the shift."""
        before, on = self._stored(i)
        return before * self._scale, multiply_add(on, self._scale, -shift)


def _at_least(x: Expr, size: float) -> Expr:
    return select(real.absolute(x) < size, size, x)


def _narrow(shader: Shader) -> None:
    """A team moves up a lower bound on one eigenvalue. Each member tries one point above it."""
    team, dtype = Team(shader), shader.buffers[1].dtype
    matrix, first = _Matrix(shader, team), shader.parameter("first")
    low, step = Var(constant(-RADIUS, dtype)), Var(constant(2 * RADIUS, dtype))
    with when(team.present & (first > 0)):
        low.set(shader.load(1, team.number))
    with counting(u32(0), shader.parameter("stop")) as turn:
        step.set(step.get() / (team.lanes + 1).to(dtype))
        with when(turn >= first):
            point = multiply_add((team.member + 1).to(dtype), step.get(), low.get())
            pivot, below = Var(constant(1, dtype)), Var(u32(0))
            with counting(u32(0), matrix.n) as i:
                before, on = matrix.row(i, point)
                pivot.set(_at_least(on - before * before / pivot.get(), matrix.eps**2))
                below.set(below.get() + (pivot.get() < 0).to(UINT32))
            is_under = (below.get() <= matrix.rank).to(UINT32)
            (passed,) = team.decide([is_under], team.present, lambda total: [total])
            low.set(multiply_add(passed.to(dtype), step.get(), low.get()))
    with when(team.present & (team.member == 0)):
        shader.store(1, team.number, low.get())


def _noise(i: Expr, j: Expr) -> Expr:
    """Sixteen bits that look random."""
    bits = i * 0x9E3779B1 + j
    for _ in range(3):
        bits = (bits ^ bits >> 15) * 0x2C9277B5
    return bits >> 16


def _solve(shader: Shader) -> None:
    """One lane eliminates with row exchanges, keeps U's rows over their pivots, and substitutes."""
    team, dtype = Team(shader), shader.buffers[1].dtype
    matrix, zero = _Matrix(shader, team), constant(0, dtype)
    n, eps = matrix.n, matrix.eps

    def cell(i: Expr, which: int) -> Expr:
        """0 for the unknown, 1 and 2 for U. Neighbouring lanes have neighbouring cells."""
        return ((matrix.number * 3 + which) * n + i) * n + matrix.rank

    def equation(i: Expr, shift: Expr) -> tuple[Expr, ...]:
        """Three coefficients and the right-hand side. Beyond the matrix, the first is zero."""
        inside = smaller(i, n - 1)
        before, on = matrix.row(inside, shift)
        after = select(i + 1 < n, matrix.row(smaller(i + 1, n - 1), shift)[0], 0)
        start = _noise(i, matrix.rank).to(dtype) * 2.0**-15 - 1
        given = select(shader.parameter("turn") == 0, start, shader.load(2, cell(inside, 0)))
        return select(i < n, before, 0), on, after, given * eps

    with when(team.present):
        shift = shader.load(1, team.number) + MISS * eps
        _, on, after, given = equation(u32(0), shift)
        waiting = Var((on, after, zero, given))
        with counting(u32(0), n) as i:
            upper, lower = waiting.get(), equation(i + 1, shift)
            exchange = real.absolute(lower[0]) > real.absolute(upper[0])
            (pivot, *chosen), other = select(exchange, (lower, upper), (upper, lower))
            inverse = 1 / _at_least(pivot, eps / 4)
            chosen = [x * inverse for x in chosen]
            for which, x in zip((1, 2, 0), chosen):
                shader.store(2, cell(i, which), x)
            on, after, given = (multiply_add(-other[0], x, y) for x, y in zip(chosen, other[1:]))
            waiting.set((on, after, zero, given))
        later = Var((zero, zero))
        with counting(u32(0), n) as done:
            i, known = n - 1 - done, later.get()
            x, *coefficients = (shader.load(2, cell(i, which)) for which in range(3))
            for coefficient, y in zip(coefficients, known):
                x = multiply_add(-coefficient, y, x)
            later.set((x, known[0]))
            shader.store(2, cell(i, 0), x)
            shader.store(3, team.number * n + i, from_real(x, shader.buffers[3].dtype))

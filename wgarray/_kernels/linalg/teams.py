"""What reflections and rotations share: teams of lanes, and arithmetic that may be complex.

A team is a power of two of neighbouring lanes that works on one vector, or one pair, at a time.
Long vectors get a whole workgroup and the shortest a single lane, from the same shader.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from wgarray._codegen.direct_step import DirectStep, Use
from wgarray._codegen.scalar.tracing import Var, leave_if, loop, when
from wgarray._codegen.scalar.value import Complex, Expr, multiply_add
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Binder, Step, Word, ceil_div

ELEMENTS_PER_LANE = 4  # until a team is a whole workgroup
MAX_PASSES = 30_000  # of all the loops of one invocation


def lanes_for(length: int) -> int:
    return min(THREADS, 1 << (ceil_div(length, ELEMENTS_PER_LANE) - 1).bit_length())


def enlist(binder: Binder, teams: int, length: int, most: int = THREADS) -> int:
    """Set the parameters of `Team`, and return the number of workgroups."""
    lanes = min(most, lanes_for(length))
    binder.set(teams=teams, team_bits=lanes.bit_length() - 1)
    return ceil_div(teams * lanes, THREADS)


def team_step(
    uses: Sequence[Use],
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
    teams: int,
    lanes: int,
    **numbers: int | Word,
) -> Step:
    """A step for a kernel that makes a `Team`."""
    groups, bits = ceil_div(teams * lanes, THREADS), lanes.bit_length() - 1
    return DirectStep(uses, kernel, options, groups, teams=teams, team_bits=bits, **numbers)


class Team:
    """One that is not `present` must touch no storage, but must still reach every barrier."""

    def __init__(self, shader: Shader) -> None:
        bits, self._lane = shader.parameter("team_bits"), shader.lane
        self.lanes = bits.like(1) << bits
        self.member = shader.lane & self.lanes - 1
        self.number = shader.group * (bits.like(THREADS) >> bits) + (shader.lane >> bits)
        self.present = self.number < shader.parameter("teams")

    def decide(
        self, terms: Sequence[Expr], active: Expr, rule: Callable[..., Sequence[Expr]]
    ) -> list[Expr]:
        """Sum each term over the team, and give all its lanes what `rule` makes of the sums.

        Only the first lane of an active team runs `rule`, which returns at most as many values.
        """
        lane, cells = self._lane, [Shared(term, THREADS) for term in terms]
        for cell, term in zip(cells, terms):
            cell[lane] = term
        barrier()
        width = Var(self.lanes >> 1)
        with loop():
            half = width.get()
            leave_if(half == 0)
            with when(self.member < half):
                for cell in cells:
                    cell[lane] = cell[lane] + cell[lane + half]
            width.set(half >> 1)
            barrier()
        with when(active & (self.member == 0)):
            results = rule(*(cell[lane] for cell in cells))
            for cell, result in zip(cells, results):
                cell[lane] = result
        barrier()
        found = [cell[lane - self.member] for cell in cells[: len(results)]]
        barrier()
        return found


def parts(x: Any) -> list[Expr]:
    return list(x) if isinstance(x, Complex) else [x]


def joined(values: Sequence[Expr]) -> Any:
    return Complex(*values) if len(values) == 2 else values[0]


def widened(x: Expr, like: Any) -> Any:
    """A real number, as a complex one if `like` is."""
    return Complex(x, x.like(0)) if isinstance(like, Complex) else x


def each(function: Callable[..., Expr], *numbers: Any) -> Any:
    """Apply a function to the real parts, and to the imaginary parts if there are any."""
    return joined([function(*values) for values in zip(*map(parts, numbers))])


def conjugate(x: Any) -> Any:
    return Complex(x.re, -x.im) if isinstance(x, Complex) else x


def times(x: Any, y: Any) -> Any:
    if isinstance(x, Complex):
        return Complex(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)
    return x * y


def add_product(total: Any, x: Any, y: Any) -> Any:
    if isinstance(x, Complex):
        return Complex(
            multiply_add(x.re, y.re, multiply_add(-x.im, y.im, total.re)),
            multiply_add(x.re, y.im, multiply_add(x.im, y.re, total.im)),
        )
    return multiply_add(x, y, total)


def add_square(total: Expr, x: Any) -> Expr:
    for part in parts(x):
        total = multiply_add(part, part, total)
    return total

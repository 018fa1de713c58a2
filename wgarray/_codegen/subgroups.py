"""Subgroups: the invocations that exchange values without memory, which CUDA calls a warp.

A subgroup has from 4 to 128 invocations, and one device may give each shader another size. So a
kernel reads the size at run time, and its results must not depend on it. That is why only integers
are folded here. On a target without subgroups, each invocation is a subgroup of one.
"""

from wgarray._codegen.scalar.tracing import Var, counting, wgsl_function, when
from wgarray._codegen.scalar.value import (
    Expr,
    from_bits,
    join_words,
    select,
    smaller,
    split_words,
    u32,
)
from wgarray._codegen.shader import THREADS, Shared, barrier
from wgarray._codegen.writer import scope

BALLOT_LANES = 32  # the invocations whose votes one word holds


def _builtin(name: str) -> Expr:
    scope().builtins[name] = None
    return u32(name)


def _ballot(vote: Expr, word: Expr) -> Expr:
    return word.type.let(f"subgroupBallot({vote})[{word}]")


@wgsl_function
def _agreeing(x: Expr, word: Expr, bits: int) -> Expr:
    found = u32(0xFFFFFFFF)
    for bit in range(bits):
        vote = x & 1 << bit != 0
        votes = _ballot(vote, word)
        found &= select(vote, votes, ~votes)
    return found


class Subgroup:
    """The subgroup that an invocation belongs to, in a workgroup of 128 or 256 invocations.

    The whole workgroup must reach each call of a method, as it must a barrier.

    Attributes:
        is_native: Whether the target has subgroups. If not, the size is 1.
        size: The number of invocations in the subgroup, a power of two.
        rank: This invocation's number within the subgroup.
        index: The subgroup's number within the workgroup.
        lane: `index * size + rank`. A kernel that gives a subgroup neighbouring work must number
            its invocations by this, since `Shader.lane` may be in any order.
    """

    def __init__(self) -> None:
        self.is_native = scope().target.subgroups
        self.size, self.rank, self.index, self.lane = u32(1), u32(0), u32("lane"), u32("lane")
        if self.is_native:
            self.size, self.index = _builtin("subgroup_size"), _builtin("subgroup_id")
            self.rank = _builtin("subgroup_invocation_id")
            self.lane = self.index * self.size + self.rank

    def ballot(self, vote: Expr) -> Expr:
        """Return a uint32 that has bit `rank % 32` set for each invocation that votes true.

        In a subgroup of over 32, an invocation sees the votes of the 32 among which it lies.
        """
        return _ballot(vote, self._word()) if self.is_native else select(vote, u32(1), 0)

    def peers(self, x: Expr, bits: int) -> Expr:
        """Return the ballot of the invocations whose `x` has the same low `bits` as this one's."""
        if not self.is_native:
            return u32(1)
        voters = u32(0xFFFFFFFF) >> BALLOT_LANES - smaller(self.size, BALLOT_LANES)
        return _agreeing(x, self._word(), bits) & voters

    def _word(self) -> Expr:
        """Return which word of a ballot to use. It is zero if the compiler knows the size is 32."""
        return (self.rank & self.size - 1) >> BALLOT_LANES.bit_length() - 1

    def shuffle(self, x: Expr, rank: Expr) -> Expr:
        """Return the number `x` of the invocation that has a rank, which must be below the size."""
        if not self.is_native:
            return x
        words = split_words(x.bits()) if x.type.width == 64 else [x.bits()]
        found = [word.type.let(f"subgroupShuffle({word}, {rank})") for word in words]
        return from_bits(join_words(*found) if len(found) == 2 else found[0], x.dtype)

    def _fold(self, name: str, x: Expr) -> Expr:
        word = self.rank.like(x)
        return word.type.let(f"subgroup{name}({word})") if self.is_native else word

    def sum(self, x: Expr) -> Expr:
        """Return the sum of a uint32 over the subgroup."""
        return self._fold("Add", x)

    def running_sum(self, x: Expr) -> Expr:
        """Return the sum of a uint32 over this invocation and those of lower rank."""
        return self._fold("InclusiveAdd", x)

    def min(self, x: Expr) -> Expr:
        """Return the least uint32 in the subgroup."""
        return self._fold("Min", x)

    def max(self, x: Expr) -> Expr:
        """Return the greatest uint32 in the subgroup."""
        return self._fold("Max", x)


SUM_CELLS = 2 * THREADS  # the workgroup memory that `sum_before` needs


def sum_before(subgroup: Subgroup, x: Expr, cells: Shared[Expr], start: int = 0) -> Expr:
    """Return the sum of a uint32 over the invocations, of `THREADS`, with a lower `subgroup.lane`.

    This uses `SUM_CELLS` of `cells` from `start`, and contains barriers. The caller must put
    another between it and any other use of those cells, before or after.
    """
    lane, total = subgroup.lane, subgroup.running_sum(x)
    if subgroup.is_native:
        with when(subgroup.rank == subgroup.size - 1):
            cells[subgroup.index + start] = total
        barrier()
        earlier = Var(u32(0))
        # Every invocation makes the same passes, so that the subgroup stays together.
        with counting(u32(0), THREADS / subgroup.size, subgroup.size) as first:
            other = first + subgroup.rank
            earlier.set(earlier.get() + select(other < subgroup.index, cells[other + start], 0))
        return subgroup.sum(earlier.get()) + total - x
    for level in range(4):
        # Levels alternate between two halves, so one barrier each is enough.
        mine = lane + (start + level % 2 * THREADS)
        cells[mine] = total
        barrier()
        for distance in (k * 4**level for k in (1, 2, 3)):
            total += select(lane >= distance, cells[mine - smaller(lane, distance)], 0)
    return total - x

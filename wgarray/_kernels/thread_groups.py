"""Thread groups: invocations of one workgroup that share a task, such as one dot product.

A thread group is a run of neighbouring invocations, like a tile of CUDA's cooperative groups. Its
size is a power of two that is given at run time. So one shader gives a long vector a whole
workgroup, and gives each of a great many short ones a single invocation.

In WGSL, the parameter `teams` is the number of thread groups, and `team_bits` is the base-2
logarithm of their size.
"""

import operator
from collections.abc import Callable, Hashable, Sequence

from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.tracing import Var, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Binder, Step, Word, ceil_div

ELEMENTS_PER_LANE = 4  # each invocation's share of a vector, until the group fills a workgroup
MAX_PASSES = 30_000  # the most passes that one invocation's loops may make in all; see `loop`


def thread_group_size(length: int) -> int:
    """Return how many invocations should share a vector of this length."""
    return min(THREADS, 1 << (ceil_div(length, ELEMENTS_PER_LANE) - 1).bit_length())


def bind_thread_groups(binder: Binder, count: int, length: int, max_size: int = THREADS) -> int:
    """Set the parameters for `count` thread groups that each take a vector of `length`.

    Return the number of workgroups to dispatch.
    """
    size = min(max_size, thread_group_size(length))
    binder.set(teams=count, team_bits=size.bit_length() - 1)
    return ceil_div(count * size, THREADS)


def thread_group_step(
    uses: Sequence[BufferUse],
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
    count: int,
    size: int,
    /,
    **numbers: int | Word,
) -> Step:
    """Return a `DirectStep` that runs a kernel on `count` thread groups of `size` invocations."""
    workgroups, bits = ceil_div(count * size, THREADS), size.bit_length() - 1
    return DirectStep(uses, kernel, options, workgroups, teams=count, team_bits=bits, **numbers)


class ThreadGroup:
    """The thread group that an invocation belongs to.

    Attributes:
        size: The number of invocations in the group.
        rank: This invocation's number within the group.
        index: The group's number within the dispatch.
        active: Whether the group has a task. One that only fills up the last workgroup must
            store nothing in a buffer, but must still reach every barrier.
    """

    def __init__(self, shader: Shader) -> None:
        bits, self._lane = shader.parameter("team_bits"), shader.lane
        self.size = bits.like(1) << bits
        self.rank = shader.lane & self.size - 1
        self.index = shader.group * (bits.like(THREADS) >> bits) + (shader.lane >> bits)
        self.active = self.index < shader.parameter("teams")

    def all_reduce(
        self,
        terms: Sequence[Expr],
        active: Expr,
        finish: Callable[..., Sequence[Expr]],
        add: Callable[[Expr, Expr], Expr] = operator.add,
    ) -> list[Expr]:
        """Sum each term over the group, and give all its invocations `finish(*sums)`.

        Only the first invocation runs `finish`, and only where `active` holds, so `finish` may
        store. It returns no more values than there are terms. This contains barriers, so the whole
        workgroup must reach it.
        """
        lane, cells = self._lane, [Shared(term, THREADS) for term in terms]
        for cell, term in zip(cells, terms):
            cell[lane] = term
        barrier()
        width = Var(self.size >> 1)
        with loop():
            half = width.get()
            leave_if(half == 0)
            with when(self.rank < half):
                for cell in cells:
                    cell[lane] = add(cell[lane], cell[lane + half])
            width.set(half >> 1)
            barrier()
        with when(active & (self.rank == 0)):
            results = finish(*(cell[lane] for cell in cells))
            for cell, result in zip(cells, results):
                cell[lane] = result
        barrier()
        found = [cell[lane - self.rank] for cell in cells[: len(results)]]
        barrier()
        return found

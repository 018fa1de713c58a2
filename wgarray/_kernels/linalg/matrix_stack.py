"""Stacks of matrices, and the steps of the LU, Cholesky and triangular kernels that work on them.

Those kernels work in place. The matrices are column-major, so that neighbouring invocations take
neighbouring rows. Most of the kernels split a workgroup into thread groups, whose size is a power
of two given at run time: one shader then serves a large matrix and a great many small ones.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.value import u32
from wgarray._codegen.shader import THREADS, Shader
from wgarray._codegen.step import Block, Step, ceil_div
from wgarray._dtypes import DType


class Stack(NamedTuple):
    """A block that holds a stack of column-major matrices."""

    block: Block
    dtype: DType
    matrices: int
    rows: int
    size: int  # the elements from the start of one matrix to the start of the next

    def at(self, row: int, column: int) -> int:
        """Return the position of an element within its matrix."""
        return column * self.rows + row


def stack_step(
    stack: Stack,
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
    workgroups: int,
    **numbers: int,
) -> Step:
    """Return a `DirectStep` whose only buffer is the stack.

    Its parameters are `numbers`, the stack's `size`, and the `pitch` from one column to the next.
    """
    uses = [BufferUse(stack.block, stack.dtype)]
    return DirectStep(
        uses, kernel, options, workgroups, pitch=stack.rows, size=stack.size, **numbers
    )


def stack_group_step(
    stack: Stack,
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
    count: int,
    min_size: int,
    **numbers: int,
) -> Step:
    """Return a `stack_step` that runs a kernel on `count` thread groups.

    Each has at least `min_size` invocations, or else a whole workgroup.
    """
    bits = (min(min_size, THREADS) - 1).bit_length()
    workgroups = ceil_div(count, THREADS >> bits)
    return stack_step(stack, kernel, options, workgroups, jobs=count, team_bits=bits, **numbers)


class StackThreadGroup:
    """The thread group that an invocation of a `stack_group_step` belongs to.

    It has the attributes of a `ThreadGroup`, and also `first_lane`, the lane of its rank 0. A group
    that is not `active` must touch no buffer, but must still reach every barrier.
    """

    def __init__(self, shader: Shader) -> None:
        bits = shader.parameter("team_bits")
        self.size = u32(1) << bits
        self.rank = shader.lane & self.size - 1
        self.first_lane = shader.lane - self.rank
        self.index = shader.group * (u32(THREADS) >> bits) + (shader.lane >> bits)
        self.active = self.index < shader.parameter("jobs")

"""The steps of a plan, the memory that they work on, and how a step becomes a dispatch.

A primitive lowers to a list of `Step`s, which name their memory as `Block`s. The planner asks each
step what it reads and writes, and gives every block a buffer slot. It then calls `Step.launch` with
a fresh `Binder`. The step binds its blocks, sets its parameters, finds its shader, and returns a
`Launch`.

A plan runs many times, with other buffers, offsets and scalars. So none of these objects holds a
real buffer, and a number that may differ between runs is named by a `Word`.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from wgarray._codegen.shader import KernelBuffer
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._layouts import Shape, is_contiguous
from wgarray._shader_source import Binding, ShaderSource
from wgarray._sizes import as_count
from wgarray._types import new_tuple


class Block:
    """The memory of one array in a plan: an input, a result or a temporary.

    A block is like a virtual register. It has only a size and an identity, until the planner
    assigns it a buffer slot. Blocks whose lifetimes do not overlap may share a slot, so a new block
    holds rubbish. A kernel that needs scratch memory just makes a `Block`.

    Attributes:
        nbytes: The size of the array.
        kept: Whether the array outlives the plan.
        slot: The number of the plan's buffer that holds it, or -1 until one is assigned.
        part: For a block that stands for some windows of another in one dispatch, their numbers.
    """

    __slots__ = ("kept", "nbytes", "part", "slot")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.kept = False
        self.slot = -1
        self.part = range(0)

    def require_numbered(self, dtype: DType) -> None:
        """Raise MemoryError unless 32 bits can number the block's elements of a dtype."""
        if self.nbytes > dtype.itemsize << 32:
            raise MemoryError(f"a kernel cannot number the {dtype} in {self.nbytes:,} bytes")


NOWHERE = Block(0)  # the block of a place that stands for the loop's own positions


class Word(NamedTuple):
    """The value of one uint32 kernel parameter: `words[number] + plus`, modulo 2 ** 32.

    `words` is the array of the offsets and scalars of all the operations in a flush, which is given
    anew each time that a plan runs. Word 0 is always zero, so `Word(0, n)` is the constant n. A
    scalar that is wider than 32 bits takes consecutive words.
    """

    number: int = 0
    plus: int = 0


_ZERO = Word()


class Place(NamedTuple):
    """A strided view of a block, which says what element a loop uses at each of its points.

    The point (i, j, ...) uses element `offset + i * strides[0] + j * strides[1] + ...`. Both the
    offset and the strides count elements of `dtype`. A stride of zero broadcasts, and a stride may
    be negative. A place has no shape: that belongs to the loop.
    """

    block: Block
    dtype: DType
    strides: Shape
    offset: Word = Word()

    def fills(self, shape: Shape) -> bool:
        """Return whether a loop of this shape visits the whole block, in order."""
        size = self.dtype.itemsize
        for length in shape:
            size *= length
        return size == self.block.nbytes and is_contiguous(shape, self.strides)

    def fills_words(self, shape: Shape) -> bool:
        """Return whether a loop of this shape is sure to visit a run of whole words, in order."""
        size, (number, plus) = self.dtype.itemsize, self.offset
        start, stop = plus * size, (plus + math.prod(shape)) * size
        is_aligned = not (number or start % 4) and (stop == self.block.nbytes or not stop % 4)
        return self.fills(shape) or (is_aligned and is_contiguous(shape, self.strides))


class Launch(NamedTuple):
    """One dispatch as plain data: a shader, and what to run it with."""

    source: ShaderSource
    slots: tuple[int, ...]  # the buffer slot for each of the kernel's buffers
    parameters: tuple[Word, ...]  # the value of each of `source.parameters`
    workgroups: int


class Binder:
    """Collects the buffers and the parameter values of one dispatch.

    `Step.launch` binds each block that its kernel uses, and sets each parameter that the kernel
    reads with `Shader.parameter`. It may set others too, since only those that the shader names are
    sent.

    Attributes:
        target: The device to generate code for.
        values: The value of each parameter, by name. Assign to it to give a run-time `Word`.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.values: dict[str, Word] = {"zero": _ZERO, "first_group": _ZERO}
        self._numbers: dict[tuple[int, DType, range], int] = {}
        self._buffers: list[KernelBuffer] = []
        self._written: set[int] = set()

    def bind(self, block: Block, dtype: DType, mode: str = "read") -> int:
        """Give the kernel a block as an array of `dtype`, and return the number of that buffer.

        `mode` is that of a `KernelBuffer`. Buffers are numbered from 0 in the order of binding.
        Each slot is bound once per dtype, so blocks that share a slot get the same number.
        """
        number = self._numbers.setdefault((block.slot, dtype, block.part), len(self._buffers))
        if number == len(self._buffers):
            block.require_numbered(dtype)
            windows = len(block.part) or self.target.windows(block.nbytes)
            self._buffers.append(new_tuple(KernelBuffer, (dtype, mode, windows)))
        elif mode == "atomic":
            self._buffers[number] = self._buffers[number]._replace(mode=mode)
        if mode != "read":
            self._written.add(block.slot)
        return number

    def buffers(self) -> tuple[KernelBuffer, ...]:
        """Return the buffers bound so far, for `build`. They belong in a shader's cache key."""
        # A buffer cannot be bound both read-only and writable.
        return tuple(
            buffer._replace(mode="write")
            if buffer.mode == "read" and slot in self._written
            else buffer
            for (slot, _, _), buffer in zip(self._numbers, self._buffers)
        )

    def set(self, **numbers: int) -> None:
        """Set parameters to constants."""
        for name, number in numbers.items():
            self.values[name] = new_tuple(Word, (0, number))

    def set_each(self, stem: str, numbers: Iterable[int]) -> None:
        """Set the parameters `stem0`, `stem1` and so on to constants."""
        for axis, number in enumerate(numbers):
            self.values[f"{stem}{axis}"] = new_tuple(Word, (0, number))

    def launch(self, source: ShaderSource, workgroups: int) -> Launch:
        """Return the dispatch of a shader, with the buffers and the values collected here."""
        slots, _, parts = zip(*self._numbers)
        if len(source.bindings) > self.target.max_bindings:
            raise MemoryError(
                f"one kernel would need {len(source.bindings)} bindings for arrays of this size, "
                f"but the device has {self.target.max_bindings}; work on smaller arrays"
            )
        if any(parts):
            size = self.target.window_bytes
            bindings = [
                Binding(n, parts[n].start * size + offset, size)
                if parts[n]
                else Binding(n, offset, most)
                for n, offset, most in source.bindings
            ]
            source = source._replace(bindings=tuple(bindings))
        parameters = tuple(map(self.values.__getitem__, source.parameters))
        return Launch(source, slots, parameters, workgroups)


class Step:
    """One dispatch of a plan, before its blocks have buffer slots.

    Each kernel subclasses this, or uses `DirectStep`. Steps run in order, and each one sees all
    that the earlier ones wrote. The planner finds the lifetime of a block from `reads` and
    `writes`, so between them they must list every block that the kernel touches.

    Attributes:
        effort: A pessimistic count of its simple operations, if the step makes one itself.
            Otherwise it is charged a share of its operation's.
    """

    effort: float | None = None

    def reads(self) -> list[Block]:
        """Return the blocks that the kernel reads."""
        raise NotImplementedError

    def writes(self) -> list[Block]:
        """Return the blocks that the kernel writes."""
        raise NotImplementedError

    def donors(self, output: Block) -> list[Block]:
        """Return the inputs that `output` could safely overwrite as it is written.

        If this step is the last to use one of them, the planner may give its slot to `output`.
        """
        return []

    def launch(self, binder: Binder) -> Launch:
        """Bind the blocks, set the parameters, and return the result of `binder.launch`.

        This runs once for each plan. Pass sizes and strides as parameters wherever speed allows,
        and cache the shader by what is left, so that one shader serves many shapes.
        """
        raise NotImplementedError


def ceil_div(a: int, b: int) -> int:
    """Return a / b, rounded up."""
    return -(-as_count(a) // b)

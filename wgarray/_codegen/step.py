"""The steps of a plan, the memory they work on, and how one becomes a dispatch."""

from collections.abc import Iterable
from typing import NamedTuple

from wgarray._codegen.shader import KernelBuffer
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._layouts import Shape, is_contiguous
from wgarray._shader_source import ShaderSource


class Block:
    """The memory of one value. The planner later puts it in a slot: a plan's buffer."""

    __slots__ = ("kept", "nbytes", "slot")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.kept = False  # whether it outlives the plan
        self.slot = -1


class Word(NamedTuple):
    """A kernel parameter: one of the run-time words of a flush, plus a constant.

    The words hold the offsets and scalars of all its operations. Word 0 is always zero.
    """

    number: int = 0
    plus: int = 0


class Place(NamedTuple):
    """The elements of a block that a loop visits."""

    block: Block
    dtype: DType
    strides: Shape
    offset: Word = Word()

    def fills(self, shape: Shape) -> bool:
        """Whether a loop of this shape visits the whole block, in order."""
        size = self.dtype.itemsize
        for length in shape:
            size *= length
        return size == self.block.nbytes and is_contiguous(shape, self.strides)


class Launch(NamedTuple):
    source: ShaderSource
    slots: tuple[int, ...]  # for each buffer
    parameters: tuple[Word, ...]
    groups: int


class Binder:
    """Gathers the buffers and parameter values of one dispatch."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.values: dict[str, Word] = {"zero": Word(), "first_group": Word()}
        self._numbers: dict[tuple[int, DType], int] = {}
        self._buffers: list[KernelBuffer] = []
        self._written: set[int] = set()

    def bind(self, block: Block, dtype: DType, mode: str = "read") -> int:
        """Each slot is bound once per dtype, however many blocks and places name it."""
        number = self._numbers.setdefault((block.slot, dtype), len(self._buffers))
        if number == len(self._buffers):
            self._buffers.append(KernelBuffer(dtype, mode, self.target.windows(block.nbytes)))
        elif mode == "atomic":
            self._buffers[number] = self._buffers[number]._replace(mode=mode)
        if mode != "read":
            self._written.add(block.slot)
        return number

    def buffers(self) -> tuple[KernelBuffer, ...]:
        # A buffer cannot be bound both read-only and writable.
        return tuple(
            buffer._replace(mode="write")
            if buffer.mode == "read" and r in self._written
            else buffer
            for (r, _), buffer in zip(self._numbers, self._buffers)
        )

    def set(self, **numbers: int) -> None:
        for name, number in numbers.items():
            self.values[name] = Word(0, number)

    def set_each(self, stem: str, numbers: Iterable[int]) -> None:
        for axis, number in enumerate(numbers):
            self.values[f"{stem}{axis}"] = Word(0, number)

    def launch(self, source: ShaderSource, groups: int) -> Launch:
        slots = tuple(slot for slot, _ in self._numbers)
        return Launch(source, slots, tuple(self.values[n] for n in source.parameters), groups)


class Step:
    """One dispatch of a plan, before its blocks have slots."""

    def reads(self) -> list[Block]:
        raise NotImplementedError

    def writes(self) -> list[Block]:
        raise NotImplementedError

    def donors(self, output: Block) -> list[Block]:
        """The inputs that `output` could overwrite as it is written."""
        return []

    def launch(self, binder: Binder) -> Launch:
        raise NotImplementedError


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)

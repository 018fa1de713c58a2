"""A bitonic sort in workgroup memory, of short rows or of runs of longer ones.

A workgroup loads a tile of keys, which is one run or several short rows, each padded to a power of
two. Between two barriers, an invocation takes eight cells and does three stages of the network on
them in registers.

Each key carries its position as its least significant word, which makes the sort stable.
"""

from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import UINT32, DType, word_count
from wgarray._kernels.sorting.keys import (
    ONES,
    Records,
    SortOrder,
    Words,
    key_of,
    load_words,
    precedes,
)
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

# How many keys fit in 16 KiB of workgroup memory with their positions, by the words in a key.
CAPACITY = {1: 2048, 2: 1024, 4: 512}
STAGES = 3  # the stages of the network that an invocation does in registers between two barriers

# What a step writes: the sorted elements, their positions, or runs that are yet to be merged.
# Runs are stored as all the keys and then all the positions.
_ELEMENTS, _POSITIONS, _RUNS = range(3)


class RowSort(NamedTuple):
    """A request to sort `rows` rows of `length` elements.

    The result is the elements or, if `positions`, their uint32 positions within their rows.
    """

    source: Records
    rows: int
    length: int
    order: SortOrder
    positions: bool

    @property
    def size(self) -> int:
        return self.rows * self.length

    def bind(self, binder: Binder, result: Block, run: int) -> None:
        """Bind buffers 0 and 1 for `store_entry`, in a step that sorts runs of `run` elements."""
        binder.bind(*self.source.use)
        binder.values["offset"] = self.source.offset
        binder.bind(result, UINT32, "write")
        last = _POSITIONS if self.positions else _ELEMENTS
        binder.set(length=self.length, count=self.size, gives=_RUNS if run < self.length else last)


def store_entry(shader: Shader, row_start: Expr, column: Expr, origin: Expr, key: Words) -> None:
    """Store at `column` of a row the result for the element that began at column `origin`."""
    gives, width, index = shader.parameter("gives"), len(key), row_start + column
    with when(gives == _POSITIONS):
        shader.store(1, index, origin)
    with otherwise():
        words = Var(key)
        with when(gives == _RUNS):
            shader.store(1, shader.parameter("count") * width + index, origin)
        with otherwise():
            words.set(load_words(shader, 0, shader.parameter("offset") + row_start + origin))
        for w, word in enumerate(words.get()):
            shader.store(1, index * width + w, word)


class RowSortStep(Step):
    """Sorts each run of `CAPACITY` elements. Short rows share a workgroup."""

    def __init__(self, work: RowSort, result: Block) -> None:
        self.work = work
        self.result = result

    def reads(self) -> list[Block]:
        return [self.work.source.block]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        work, capacity = self.work, CAPACITY[self.work.order.width]
        levels = (min(work.length, capacity) - 1).bit_length()
        runs = ceil_div(work.length, capacity)
        padded = work.rows * runs << levels
        tile = min(capacity, ceil_div(padded, 1 << STAGES) << STAGES)
        groups = ceil_div(padded, tile)
        work.bind(binder, self.result, capacity)
        binder.set(rows=work.rows, runs=runs, levels=levels, tile=tile, groups=groups)
        binder.set(**work.order.parameters)
        return binder.launch(_source(binder.target, binder.buffers(), work.order.key_dtype), groups)


def _swizzle(cell: Expr) -> Expr:
    """Return where a cell is stored, so that neighbouring invocations use different banks.

    The function distributes over exclusive or.
    """
    return cell ^ cell >> STAGES & 31


def _exchange(shared: Shared[Words], number: Expr, top: Expr, falling: Expr) -> None:
    """Do the stages for bit `top` of the cells' numbers and the next lower bits, on eight cells.

    `number` says which eight. Cells whose numbers have the `falling` bit are put in falling order.
    """
    bottom = larger(top, STAGES - 1) - (STAGES - 1)
    below = (u32(1) << bottom) - 1
    first = (number & ~below) << STAGES | number & below
    steps = [u32(k) << bottom for k in range(1 << STAGES)]
    start = _swizzle(first)
    cells = [start ^ _swizzle(step) for step in steps]
    entries = [Var(shared[cell]) for cell in cells]
    for bit in reversed(range(STAGES)):
        with when(top >= bit):
            for k in (k for k in range(1 << STAGES) if not k >> bit & 1):
                low, high = entries[k], entries[k | 1 << bit]
                x, y = low.get(), high.get()
                swap = precedes(y, x) ^ ((first | steps[k]) & falling != 0)
                low.set(select(swap, y, x))
                high.set(select(swap, x, y))
    for cell, entry in zip(cells, entries):
        shared[cell] = entry.get()


@lru_cache(CACHE_SIZE)
def _source(target: Target, buffers: tuple[KernelBuffer, ...], dtype: DType) -> ShaderSource:
    width = word_count(dtype)
    threads = min(THREADS, CAPACITY[width] >> STAGES)

    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        rows, length, levels, tile = map(parameter, ("rows", "length", "levels", "tile"))
        shared = Shared((lane,) * (width + 1), CAPACITY[width])
        mask = (u32(1) << levels) - 1
        first_row, run = unravel(shader.group, [parameter("runs")])

        def locate(cell: Expr) -> tuple[Expr, Expr]:
            """Return the row and column of a cell. Runs are padded to a power of two."""
            return first_row * (tile >> levels) + (cell >> levels), run * tile + (cell & mask)

        with when(shader.group < parameter("groups")):
            with counting(lane, tile, threads) as cell:
                row, column = locate(cell)
                index = smaller(row, rows - 1) * length + smaller(column, length - 1)
                key = key_of(shader, load_words(shader, 0, parameter("offset") + index), dtype)
                shared[_swizzle(cell)] = (column, *(select(column < length, x, ONES) for x in key))
            barrier()

            with counting(u32(0), levels) as level, counting(u32(0), level + 1, STAGES) as stage:
                with counting(lane, tile >> STAGES, threads) as number:
                    _exchange(shared, number, level - stage, u32(2) << level & mask)
                barrier()

            with counting(lane, tile, threads) as cell:
                row, column = locate(cell)
                with when((row < rows) & (column < length)):
                    origin, *words = shared[_swizzle(cell)]
                    store_entry(shader, row * length, column, origin, tuple(words))

    return build(target, buffers, kernel, threads)

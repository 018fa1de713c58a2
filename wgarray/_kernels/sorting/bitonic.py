"""Sorts rows, or runs of longer rows, in workgroup memory with a bitonic network.

Each key carries its position as its least significant word, which makes the network stable.
"""

from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import UINT32, DType, word_count
from wgarray._kernels.sorting.keys import ONES, Order, Records, Words, address, load_key, precedes
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

# The keys that a workgroup holds with their positions in 16 KiB, by the words in a key.
CAPACITY = {1: 2048, 2: 1024, 4: 512}
STAGES = 3  # of the network, that an invocation does in registers between two barriers

# What a step writes. Runs that are yet to be merged are all the keys, and then all the positions.
_ELEMENTS, _POSITIONS, _RUNS = range(3)


class RowSort(NamedTuple):
    """A sort. It gives the elements, or else their uint32 `positions` within their rows."""

    source: Records
    rows: int
    length: int
    order: Order
    positions: bool

    @property
    def size(self) -> int:
        return self.rows * self.length

    def bind(self, binder: Binder, result: Block, run: int) -> None:
        """Bind the first two buffers for `store_entry`, for a step that leaves sorted runs."""
        self.source.bind(binder, "source")
        binder.bind(result, UINT32, "write")
        last = _POSITIONS if self.positions else _ELEMENTS
        binder.set(length=self.length, count=self.size, gives=_RUNS if run < self.length else last)


def store_entry(shader: Shader, row_start: Expr, column: Expr, origin: Expr, key: Words) -> None:
    """Write the element that began at `origin` in its row."""
    gives, width, index = shader.parameter("gives"), len(key), row_start + column
    with when(gives == _POSITIONS):
        shader.store(1, index, origin)
    with otherwise():
        words = Var(key)
        with when(gives == _RUNS):
            shader.store(1, shader.parameter("count") * width + index, origin)
        with otherwise():
            places = (address(shader, "source", row_start + origin, w) for w in range(width))
            words.set(tuple(shader.load(0, place) for place in places))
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
        dtype = work.order.bind(binder)
        return binder.launch(_source(binder.target, binder.buffers(), dtype), groups)


def _shuffled(cell: Expr) -> Expr:
    """Spreads what neighbouring invocations touch over the banks. Distributes over exclusive or."""
    return cell ^ cell >> STAGES & 31


def _exchange(shared: Shared, number: Expr, top: Expr, falling: Expr) -> None:
    """Do the stages for bit `top` of the cells' numbers and the next lower bits, on a few cells.

    Cells whose numbers have the `falling` bit are put in falling order.
    """
    bottom = larger(top, STAGES - 1) - (STAGES - 1)
    below = (u32(1) << bottom) - 1
    first = (number & ~below) << STAGES | number & below
    steps = [u32(k) << bottom for k in range(1 << STAGES)]
    start = _shuffled(first)
    cells = [start ^ _shuffled(step) for step in steps]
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
            """The row and column of a cell. Runs are padded to a power of two."""
            return first_row * (tile >> levels) + (cell >> levels), run * tile + (cell & mask)

        with when(shader.group < parameter("groups")):
            with counting(lane, tile, threads) as cell:
                row, column = locate(cell)
                index = smaller(row, rows - 1) * length + smaller(column, length - 1)
                key = load_key(shader, 0, "source", index, dtype)
                shared[_shuffled(cell)] = (column, *(select(column < length, x, ONES) for x in key))
            barrier()

            with counting(u32(0), levels) as level, counting(u32(0), level + 1, STAGES) as stage:
                with counting(lane, tile >> STAGES, threads) as number:
                    _exchange(shared, number, level - stage, u32(2) << level & mask)
                barrier()

            with counting(lane, tile, threads) as cell:
                row, column = locate(cell)
                with when((row < rows) & (column < length)):
                    origin, *words = shared[_shuffled(cell)]
                    store_entry(shader, row * length, column, origin, tuple(words))

    return build(target, buffers, kernel, threads)

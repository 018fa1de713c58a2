"""Sorts rows that fit in workgroup memory, several to a workgroup, with a bitonic network.

Each key carries its position as its least significant word, which makes the network stable.
"""

from functools import lru_cache

from wgarray._dtypes import UINT32, DType, word_count
from wgarray._kernels.code import Target
from wgarray._kernels.scalar.tracing import counting, otherwise, when
from wgarray._kernels.scalar.value import Val, select, smaller, u32
from wgarray._kernels.shader import THREADS, Shader, Shared, Slot, Source, barrier, build
from wgarray._kernels.sort_keys import ONES, Order, Records, address, load_key, precedes
from wgarray._kernels.step import Binder, Block, Launch, Step, ceil_div
from wgarray._view import CACHE_SIZE

# The keys that a workgroup holds with their positions in 16 KiB, by the words in a key.
CAPACITY = {1: 2048, 2: 1024, 4: 512}


class RowSortStep(Step):
    """Writes the sorted elements, or else their uint32 `positions` within their rows."""

    def __init__(
        self, source: Records, result: Block, rows: int, length: int, order: Order, positions: bool
    ) -> None:
        self.source = source
        self.result = result
        self.rows = rows
        self.length = length
        self.order = order
        self.positions = positions

    def reads(self) -> list[Block]:
        return [self.source.block]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        levels = (self.length - 1).bit_length()
        padded = self.rows << levels
        tile = min(CAPACITY[self.order.width], padded)
        groups = ceil_div(padded, tile)
        self.source.bind(binder, "source")
        binder.slot(self.result, UINT32, "write")
        binder.set(rows=self.rows, length=self.length, levels=levels, tile=tile, groups=groups)
        binder.set(positions=int(self.positions))
        dtype = self.order.bind(binder)
        return binder.launch(_source(binder.target, binder.slots(), dtype), groups)


@lru_cache(CACHE_SIZE)
def _source(target: Target, slots: tuple[Slot, ...], dtype: DType) -> Source:
    width = word_count(dtype)

    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        rows, length, levels, tile = map(parameter, ("rows", "length", "levels", "tile"))
        shared = Shared((lane,) * (width + 1), CAPACITY[width])

        def locate(cell: Val) -> tuple[Val, Val]:
            """The row and column of a cell. Rows are padded to a power of two."""
            row = shader.group * (tile >> levels) + (cell >> levels)
            return row, cell & (u32(1) << levels) - 1

        with when(shader.group < parameter("groups")):
            with counting(lane, tile, THREADS) as cell:
                row, column = locate(cell)
                index = smaller(row, rows - 1) * length + smaller(column, length - 1)
                key = load_key(shader, 0, "source", index, dtype)
                shared[cell] = (column, *(select(column < length, x, ONES) for x in key))
            barrier()

            with counting(u32(0), levels) as level, counting(u32(0), level + 1) as stage:
                distance = u32(1) << level - stage
                # The first stage of a merge mirrors one half, so that every exchange ascends.
                partner = select(stage == 0, distance * 2 - 1, distance)
                with counting(lane, tile >> 1, THREADS) as pair:
                    low = pair * 2 - (pair & distance - 1)
                    high = low ^ partner
                    first, second = shared[low], shared[high]
                    with when(precedes(second, first)):
                        shared[low], shared[high] = second, first
                barrier()

            with counting(lane, tile, THREADS) as cell:
                row, column = locate(cell)
                with when((row < rows) & (column < length)):
                    start, origin = row * length, shared[cell][0]
                    with when(parameter("positions") != 0):
                        shader.store(1, start + column, origin)
                    with otherwise():
                        for w in range(width):
                            word = shader.load(0, address(shader, "source", start + origin, w))
                            shader.store(1, (start + column) * width + w, word)

    return build(target, slots, kernel)

"""A stable radix sort of long rows, a byte at a time from the least significant.

A row is cut into tiles, with a workgroup for each. A pass has four dispatches. The first counts the
digits of every tile, the next two scan those counts over the tiles in two levels, and the last
moves the elements. It first orders each tile in workgroup memory, so that its stores are in runs.

Between passes, each word of the elements lies in a plane of its own, as do their positions.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._codegen.writer import declare, statement
from wgarray._dtypes import UINT32, DType
from wgarray._kernels.sorting.bitonic import RowSort
from wgarray._kernels.sorting.keys import Records, SortOrder, address, load_key
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

DIGITS = THREADS  # Each invocation keeps the count of one digit.
# The elements for each invocation. It is at most 15, because an invocation's counts have four bits
# each, and the tile and the digits' offsets then fill 16 KiB. It is at least 13, because the
# counters borrow the tile's memory. It is odd, so that invocations read from different banks.
ITEMS = 15
TILE = ITEMS * THREADS
BATCH = 16  # the counts that an invocation loads together while summing them
PASS_DISPATCHES = 4

# Where `_order_by_nibble` keeps things in the tile. A row of counters has a gap after every 32,
# so that there is no bank conflict in reading either along a row or across the rows.
_ROW = THREADS + 32
_SCRATCH = 8 * _ROW
_TOTAL = _SCRATCH + 2 * THREADS


class _RadixPass(NamedTuple):
    """One pass of the sort, which orders the elements by one byte of their keys."""

    source: Records
    order: SortOrder
    byte: int
    rows: int
    length: int

    @property
    def tiles(self) -> int:
        """The number of tiles in each row."""
        return ceil_div(self.length, TILE)

    def bind(self, binder: Binder) -> DType:
        """Bind the source as buffer 0, set the parameters of `_RadixTile`, and return its dtype."""
        self.source.bind(binder, "source")
        binder.set(rows=self.rows, length=self.length, tiles=self.tiles)
        binder.set(key_word=self.byte // 4, key_shift=self.byte % 4 * 8)
        return self.order.bind(binder)


class _CountStep(Step):
    """Writes how often each digit occurs in each tile."""

    def __init__(self, work: _RadixPass, counts: Block) -> None:
        self.work = work
        self.counts = counts

    def reads(self) -> list[Block]:
        return [self.work.source.block]

    def writes(self) -> list[Block]:
        return [self.counts]

    def launch(self, binder: Binder) -> Launch:
        dtype = self.work.bind(binder)
        binder.bind(self.counts, UINT32, "write")
        source = _count_source(binder.target, binder.buffers(), dtype)
        return binder.launch(source, self.work.rows * self.work.tiles)


class _SumStep(Step):
    """Replaces each count by the sum of those before it in its span, and writes each span's total.

    A span is a range of tiles, with a workgroup for each span and an invocation for each digit. At
    the `top` level a span is a whole row, and the step writes where each digit starts in that row
    instead of its total.
    """

    def __init__(
        self, counts: Block, totals: Block, rows: int, length: int, span: int, top: bool
    ) -> None:
        self.counts = counts
        self.totals = totals
        self.rows = rows
        self.length = length
        self.span = span
        self.top = top

    def reads(self) -> list[Block]:
        return [self.counts]

    def writes(self) -> list[Block]:
        return [self.counts, self.totals]

    def launch(self, binder: Binder) -> Launch:
        spans = ceil_div(self.length, self.span)
        for block in self.writes():
            binder.bind(block, UINT32, "write")
        binder.set(rows=self.rows, length=self.length, span=self.span, spans=spans)
        binder.set(top=int(self.top))
        return binder.launch(_sum_source(binder.target, binder.buffers()), self.rows * spans)


class _MoveStep(Step):
    """Moves some `words` of each element to the element's place in the order of this pass.

    The word after an element's last is its position in the input.
    """

    def __init__(
        self, work: _RadixPass, sums: list[Block], span: int, result: Records, words: range
    ) -> None:
        self.work = work
        self.sums = sums
        self.span = span
        self.result = result
        self.words = words

    def reads(self) -> list[Block]:
        return [self.work.source.block, *self.sums]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        work = self.work
        dtype = work.bind(binder)
        self.result.bind(binder, "result", "write")
        for block in self.sums:
            binder.bind(block, UINT32)
        binder.set(span=self.span, spans=ceil_div(work.tiles, self.span))
        binder.set(first_word=self.words.start, end_word=self.words.stop)
        binder.set(stored_words=self.words.stop if work.byte else work.order.width)
        source = _move_source(binder.target, binder.buffers(), dtype)
        return binder.launch(source, work.rows * work.tiles)


def radix_sort(work: RowSort, result: Block) -> list[Step]:
    """Return the steps of a sort."""
    source, rows, length, order, positions = work
    count, width, tiles = rows * length, order.width, ceil_div(length, TILE)
    span = BATCH * ceil_div(math.isqrt(tiles), BATCH)
    spans = ceil_div(tiles, span)
    steps: list[Step] = []
    for byte in range(order.passes):
        words = range(width + positions)
        if byte < order.passes - 1:
            moved = Records(Block(4 * count * len(words)), 1, count)
        elif positions:
            moved, words = Records(result, 1, 0), words[width:]
        else:
            moved = Records(result, width, 1)
        one = _RadixPass(source, order, byte, rows, length)
        sums = [Block(4 * DIGITS * rows * n) for n in (tiles, spans, 1)]
        steps += [
            _CountStep(one, sums[0]),
            _SumStep(sums[0], sums[1], rows, tiles, span, top=False),
            _SumStep(sums[1], sums[2], rows, spans, spans, top=True),
            _MoveStep(one, sums, span, moved, words),
        ]
        source = moved
    return steps


class _RadixTile:
    """The part of a row that one workgroup takes."""

    def __init__(self, shader: Shader, dtype: DType) -> None:
        self._shader = shader
        self._dtype = dtype
        length = shader.parameter("length")
        self.row, self.number = unravel(shader.group, [shader.parameter("tiles")])
        self.exists = self.row < shader.parameter("rows")
        self.row_start = self.row * length
        self.column = self.number * TILE
        self.size = smaller(length - self.column, TILE)

    def index(self, cell: Expr) -> Expr:
        """Return the index of a cell's element. Cells beyond the row's end repeat its last."""
        return self.row_start + self.column + smaller(cell, self.size - 1)

    def digit(self, cell: Expr) -> Expr:
        """Load the element of a cell, and return the byte of its key that this pass sorts by."""
        parameter = self._shader.parameter
        word, *others = load_key(self._shader, 0, "source", self.index(cell), self._dtype)
        for number, other in enumerate(others, 1):
            word = select(parameter("key_word") == number, other, word)
        return word >> parameter("key_shift") & DIGITS - 1


def _exclusive_sum(lane: Expr, value: Expr, shared: Shared[Expr], start: int) -> Expr:
    """Return the sum of a value over all earlier lanes. Use `2 * THREADS` cells from `start`."""
    total = value
    for level in range(4):
        # Levels alternate between two halves, so one barrier each is enough.
        mine = lane + (start + level % 2 * THREADS)
        shared[mine] = total
        barrier()
        for distance in (k * 4**level for k in (1, 2, 3)):
            total += select(lane >= distance, shared[mine - smaller(lane, distance)], 0)
    return total - value


@lru_cache(CACHE_SIZE)
def _count_source(target: Target, buffers: tuple[KernelBuffer, ...], dtype: DType) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        lane, tile = shader.lane, _RadixTile(shader, dtype)
        declare(f"var<workgroup> counts: array<atomic<u32>, {DIGITS}>;")
        with when(tile.exists):
            statement(f"atomicStore(&counts[{lane}], 0u);")
            barrier()
            with counting(u32(0), ITEMS) as item:
                cell = item * THREADS + lane
                digit = tile.digit(cell)
                with when(cell < tile.size):
                    statement(f"atomicAdd(&counts[{digit}], 1u);")
            barrier()
            count = lane.type.let(f"atomicLoad(&counts[{lane}])")
            shader.store(1, shader.group * DIGITS + lane, count)

    return build(target, buffers, kernel)


@lru_cache(CACHE_SIZE)
def _sum_source(target: Target, buffers: tuple[KernelBuffer, ...]) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        length, span = parameter("length"), parameter("span")
        row, number = unravel(shader.group, [parameter("spans")])
        with when(row < parameter("rows")):
            start = row * length + number * span
            stop = start + smaller(span, length - number * span)
            total = Var(u32(0))
            with counting(start, stop, BATCH) as first:
                cells = [smaller(first + k, stop - 1) * DIGITS + lane for k in range(BATCH)]
                counts = [shader.load_real(0, cell) for cell in cells]
                for k, (cell, count) in enumerate(zip(cells, counts)):
                    with when(first + k < stop):
                        shader.store(0, cell, total.get())
                        total.set(total.get() + count)
            with when(parameter("top") != 0):
                total.set(_exclusive_sum(lane, total.get(), Shared(lane, 2 * THREADS), 0))
            shader.store(1, shader.group * DIGITS + lane, total.get())

    return build(target, buffers, kernel)


def _order_by_nibble(lane: Expr, shared: Shared[Expr], shift: Expr) -> None:
    """Stably sort the tile's entries by four bits, from bit `shift` up.

    The caller must put a barrier before this, and it ends with one.
    """
    entries = [shared[lane * ITEMS + k] for k in range(ITEMS)]
    barrier()

    # Rank each entry among this invocation's, with sixteen counts of four bits in two words.
    low = high = u32(0)
    ranks = []
    for entry in entries:
        nibble = entry >> shift
        upper, place = (nibble & 8) != 0, (nibble & 7) * 4
        ranks.append(select(upper, high, low) >> place & 15)
        one = u32(1) << place
        low, high = low + select(upper, 0, one), high + select(upper, one, 0)

    # Sum the counts in order of nibble and then lane. Nibbles n and n + 8 share the words of row n.
    column = lane + (lane >> 5)
    for n in range(8):
        shared[column + n * _ROW] = (low >> 4 * n & 15) | (high >> 4 * n & 15) << 16
    barrier()
    run = (lane >> 5) * _ROW + (lane & 31) * 8 + ((lane & 31) >> 2)
    counts = [shared[run + k] for k in range(8)]
    total = _exclusive_sum(lane, sum(counts[1:], counts[0]), shared, _SCRATCH)
    for k, count in enumerate(counts):
        shared[run + k] = total
        total += count
    with when(lane == THREADS - 1):
        shared[u32(_TOTAL)] = total
    barrier()

    lower_total = shared[u32(_TOTAL)] & 0xFFFF
    cells = []
    for entry, rank in zip(entries, ranks):
        nibble = entry >> shift
        before = shared[column + (nibble & 7) * _ROW]
        cells.append(
            rank + select((nibble & 8) != 0, lower_total + (before >> 16), before & 0xFFFF)
        )
    barrier()
    for cell, entry in zip(cells, entries):
        shared[cell] = entry
    barrier()


@lru_cache(CACHE_SIZE)
def _move_source(target: Target, buffers: tuple[KernelBuffer, ...], dtype: DType) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, lane, tile = shader.parameter, shader.lane, _RadixTile(shader, dtype)
        shared, offsets = Shared(lane, TILE), Shared(lane, DIGITS)
        with when(tile.exists):
            span = tile.row * parameter("spans") + tile.number / parameter("span")
            levels = enumerate((shader.group, span, tile.row), 2)
            sums = [shader.load_real(buffer, index * DIGITS + lane) for buffer, index in levels]
            offsets[lane] = sum(sums, tile.row_start)

            # An entry has a digit in its high half, and the cell that it came from in its low half.
            # Padding gets the last digit, and so stays at the end.
            with counting(u32(0), ITEMS) as item:
                cell = item * THREADS + lane
                shared[cell] = select(cell < tile.size, tile.digit(cell), DIGITS - 1) << 16 | cell
            barrier()
            with counting(u32(16), 24, 4) as shift:
                _order_by_nibble(lane, shared, shift)

            # The first entry of each digit turns its offset into the distance from cell to result.
            cells = [lane + k * THREADS for k in range(ITEMS)]
            entries = [shared[cell] for cell in cells]
            for cell, entry in zip(cells, entries):
                digit = entry >> 16
                with when(shared[larger(cell, 1) - 1] >> 16 != digit):
                    offsets[digit] = offsets[digit] - cell

            with counting(parameter("first_word"), parameter("end_word")) as word:
                barrier()
                with when(word < parameter("stored_words")), counting(u32(0), ITEMS) as item:
                    cell = item * THREADS + lane
                    shared[cell] = shader.load_real(
                        0, address(shader, "source", tile.index(cell), word)
                    )
                with otherwise(), counting(lane, TILE, THREADS) as cell:
                    shared[cell] = tile.column + cell
                barrier()
                for cell, entry in zip(cells, entries):
                    with when(cell < tile.size):
                        place = address(shader, "result", offsets[entry >> 16] + cell, word)
                        shader.store(1, place, shared[entry & 0xFFFF])

    return build(target, buffers, kernel)

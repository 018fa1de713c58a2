"""A stable radix sort of long rows, a byte at a time from the least significant.

A pass has three dispatches. The first counts the digits, the second accumulates the counts, and the
last moves the elements. That one gives each tile of a row a workgroup, which first orders the tile
in workgroup memory, so that its stores are in runs.

The first count is also a survey, which finds the bytes that a row's order depends on. If some are
not needed, that many of the first passes do nothing, and the next one starts from the input.

Between passes, each word lies in a plane of its own. A sort that gives positions keeps the keys
there instead of the elements, and drops each word that has no needed byte left.
"""

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, count_ones, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, SharedAtomics, barrier, unravel
from wgarray._codegen.step import Block, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope
from wgarray._dtypes import UINT32, DType, is_unsigned, word_count
from wgarray._kernels.sorting.bitonic import RowSort
from wgarray._kernels.sorting.counts import (
    DIGITS,
    TOGETHER,
    OwnSpan,
    SkippingStep,
    Spans,
    Table,
    accumulation,
    together,
)
from wgarray._kernels.sorting.keys import Words, key_of, load_words, word_of
from wgarray._kernels.sorting.ranking import (
    ITEMS,
    DigitLoader,
    TileOrder,
    digit_of,
    items_on,
    origin_of,
)

TILE = ITEMS * THREADS
PASS_DISPATCHES = 3
# After the counts, the survey has a column for each byte, which is zero unless it is needed.
_COLUMNS = DIGITS + 16

_INPUT, _SURVEY, _PREVIOUS, _TABLE, _RESULT = range(5)  # the kernels' buffers


def radix_sort(target: Target, work: RowSort, result: Block) -> list[Step]:
    """Return the steps of a sort."""
    source, rows, length, order, positions = work
    tile, options = items_on(target) * THREADS, (order.key_dtype, positions)
    spans, tiles = Spans.of(rows, length, tile), ceil_div(length, tile)
    # A table ends with the counts that precede each tile within its span, for all but the first.
    entries = spans.groups * (_COLUMNS + DIGITS * (spans.span // tile - 1))
    survey, previous = Block(4 * entries), Block(4)
    table = Block(4 * entries if order.passes > 1 else 4)
    numbers: dict[str, int | Word] = {**spans._asdict(), **order.parameters}
    numbers |= {"offset": source.offset, "tiles": tiles, "columns": _COLUMNS, "count": work.size}
    numbers |= {"passes": order.passes, "top_bit": order.top_bit}
    steps: list[Step] = []
    for number in range(order.passes):
        reads = [source.use, *(BufferUse(x, UINT32, "read") for x in (survey, previous, table))]
        if number:
            uses = [*reads[:_TABLE], BufferUse(table, UINT32)]
            steps.append(
                SkippingStep(uses, _count, options, spans.groups, number=number, **numbers)
            )
        else:
            uses = [source.use, BufferUse(survey, UINT32)]
            steps.append(SkippingStep(uses, _survey, options[:1], spans.groups, **numbers))
        steps += accumulation(table if number else survey, spans, _COLUMNS)
        if number < order.passes - 1:
            moved, step, plane = Block(4 * work.size * (order.width + positions)), 1, work.size
        else:
            moved, step, plane = (result, 1, 0) if positions else (result, order.width, 1)
        uses, places = [*reads, BufferUse(moved, UINT32)], {"step": step, "plane": plane}
        steps.append(
            SkippingStep(uses, _move, options, rows * tiles, number=number, **places, **numbers)
        )
        previous = moved
    return steps


class _RadixPass:
    """What one pass does to one row, as the survey decides.

    Attributes:
        is_active: Whether the pass sorts by any byte.
        is_first: Whether it is the first that does, and so reads the input.
        byte: The number of that byte.
        later: A mask of the bytes that later passes sort by.
    """

    def __init__(self, shader: Shader, row: Expr, dtype: DType, positions: bool) -> None:
        self._shader, self._dtype, self._positions = shader, dtype, positions
        self._width = word_count(dtype)
        number, passes = shader.parameter("number"), shader.parameter("passes")
        survey, needed = Table(shader, row), u32(0)
        for byte in range(4 * self._width):
            needed |= smaller(shader.load_real(_SURVEY, survey.total(DIGITS + byte)), 1) << byte
        needed = larger(needed & (u32(1) << passes) - 1, 1)  # one pass must copy equal keys
        idle, left = passes - count_ones(needed), Var(needed)
        with counting(idle, number):
            left.set(left.get() & left.get() - 1)
        self.is_active, self.is_first = number >= idle, number == idle
        self.later = left.get() & left.get() - 1
        self.byte = count_ones((left.get() ^ self.later) - 1)

    def _fetch(self, indices: list[Expr], word: Expr | None, is_key: bool) -> list[Words]:
        """Load one word of some elements, or all their words, or with `is_key` of their keys."""
        shader, dtype, count = self._shader, self._dtype, self._shader.parameter("count")
        planes = [count * w for w in range(self._width)] if word is None else [count * word]
        found = [Var((u32(0),) * len(planes)) for _ in indices]
        with when(self.is_first):
            loaded = [load_words(shader, _INPUT, shader.parameter("offset") + x) for x in indices]
            for words, x in zip(found, loaded):
                x = key_of(shader, x, dtype) if is_key else x
                words.set(x if word is None else (word_of(x, word),))
        with otherwise():
            for words, index in zip(found, indices):
                words.set(tuple(shader.load_real(_PREVIOUS, plane + index) for plane in planes))
        return [words.get() for words in found]

    def digits(self, indices: list[Expr]) -> list[Expr]:
        """Load some elements together, and return the digits that this pass sorts them by."""
        word, shift = self.byte >> 2, (self.byte & 3) * 8
        if self._positions:
            keys = self._fetch(indices, word, is_key=True)
        elif is_unsigned(self._dtype):  # one word of an integer gives that word of its key
            found = self._fetch(indices, word, is_key=False)
            keys = [key_of(self._shader, x * self._width, self._dtype) for x in found]
        else:
            found = self._fetch(indices, None, is_key=False)
            keys = [key_of(self._shader, x, self._dtype) for x in found]
        return [word_of(key, word) >> shift & DIGITS - 1 for key in keys]

    def is_moved(self, word: Expr) -> Expr:
        """Return whether this pass moves a word. The one after the last is the position."""
        always = word >= self._width * self._positions
        return always | (self.later >> 4 * word & 15 != 0)

    def stage(self, tile: "_RadixTile", word: Expr, lane: Expr, cells: Shared[Expr]) -> None:
        """Fill some cells with the word of each of a tile's elements that is to move."""
        is_new = self.is_first & (word == self._width)  # the input holds no positions
        with when(is_new), counting(u32(0), tile.capacity, THREADS) as first:
            cells[first + lane] = tile.column + first + lane
        with otherwise(), counting(u32(0), tile.capacity, TOGETHER * THREADS) as first:
            numbers = together(first + lane, THREADS)
            found = self._fetch([tile.index(x) for x in numbers], word, self._positions)
            for cell, (x,) in zip(numbers, found):
                cells[cell] = x


class _RadixTile:
    """The elements of a row that start at `column`, of which there are `size`."""

    def __init__(self, shader: Shader, row: Expr, column: Expr) -> None:
        self.capacity = items_on(scope().target) * THREADS
        self.column, length = column, shader.parameter("length")
        self.size = smaller(length - column, self.capacity)
        self._first, self._last = row * length + column, self.size - 1

    def index(self, cell: Expr) -> Expr:
        """Return the index of a cell's element. Cells beyond the row's end repeat its last."""
        return self._first + smaller(cell, self._last)


def _before_tile(shader: Shader, span: Expr, number: Expr, digit: Expr) -> Expr:
    """Return where a table has the count of the first `number` tiles of a span, from 1 on."""
    parameter = shader.parameter
    others = parameter("span") / (items_on(scope().target) * THREADS) - 1
    start = parameter("rows") * parameter("spans") * _COLUMNS
    return start + (span * others + number - 1) * DIGITS + digit


def _count_span(shader: Shader, table: int, span: OwnSpan, digits: DigitLoader) -> None:
    """Count the digits of a span, given a function that loads those of some elements."""
    lane, counts, capacity = shader.lane, SharedAtomics(DIGITS), items_on(scope().target) * THREADS
    counts.apply("Store", lane, 0)
    with counting(u32(0), span.size, capacity) as start:
        barrier()
        tile = _RadixTile(shader, span.row, span.start + start)
        with counting(u32(0), capacity, TOGETHER * THREADS) as first:
            cells = together(first + lane, THREADS)
            for cell, digit in zip(cells, digits([tile.index(cell) for cell in cells])):
                with when(cell < tile.size):
                    counts.apply("Add", digit, 1)
        barrier()
        within = _before_tile(shader, shader.group, start / capacity + 1, lane)
        place = select(start + capacity < span.size, within, shader.group * _COLUMNS + lane)
        shader.store(table, place, counts[lane])


def _survey(shader: Shader, dtype: DType) -> None:
    """Count the lowest digits, and note the bytes in which keys differ from the row's first.

    A byte is not needed if it follows from the top bit, as the high bytes of small integers do.
    """
    parameter, lane, span, width = shader.parameter, shader.lane, OwnSpan(shader), word_count(dtype)
    needed, top_bit = SharedAtomics(width), parameter("top_bit")

    def key_at(index: Expr) -> Words:
        return key_of(shader, load_words(shader, _INPUT, parameter("offset") + index), dtype)

    with when(span.exists):
        first, differs = key_at(span.row * parameter("length")), Var((u32(0),) * width)

        def digits(indices: list[Expr]) -> list[Expr]:
            keys = [key_at(index) for index in indices]
            for key in keys:
                *low, high = (x ^ y for x, y in zip(key, first))
                sign = 0 - (high >> top_bit & 1)
                bits = [*(x ^ sign for x in low), high ^ sign & (u32(1) << top_bit) - 1]
                differs.set(tuple(x | y for x, y in zip(differs.get(), bits)))
            return [key[0] & DIGITS - 1 for key in keys]

        with when(lane < width):
            needed.apply("Store", lane, 0)
        _count_span(shader, _SURVEY, span, digits)
        for w, bits in enumerate(differs.get()):
            with when(bits & ~needed[u32(w)] != 0):
                needed.apply("Or", u32(w), bits)
        barrier()
        with when(lane < 4 * width):
            flag = smaller(needed[lane >> 2] >> (lane & 3) * 8 & 255, 1)
            shader.store(_SURVEY, shader.group * _COLUMNS + DIGITS + lane, flag)


def _count(shader: Shader, dtype: DType, positions: bool) -> None:
    """Count a pass's digits, unless the survey has."""
    span = OwnSpan(shader)
    with when(span.exists):
        work = _RadixPass(shader, span.row, dtype, positions)
        with when(work.is_active & (work.byte != 0)):
            _count_span(shader, _TABLE, span, work.digits)


def _digit_counts(shader: Shader, byte: Expr, row: Expr, column: Expr, digit: Expr) -> Words:
    """Return how often a digit occurs in a row, and how often before the tile at a column."""
    span, start = unravel(column, [shader.parameter("span")])
    table, number = Table(shader, row), start / (items_on(scope().target) * THREADS)
    total, within = table.total(digit), row * shader.parameter("spans") + span
    places = [
        total,
        select(span == 0, total, table.through(span - 1, digit)),
        select(number == 0, total, _before_tile(shader, within, number, digit)),
    ]
    counts = Var((total,) * len(places))
    with when(byte == 0):
        counts.set(tuple(shader.load_real(_SURVEY, place) for place in places))
    with otherwise():
        counts.set(tuple(shader.load_real(_TABLE, place) for place in places))
    total, spans, tiles = counts.get()
    return total, select(span == 0, 0, spans) + select(number == 0, 0, tiles)


def _move(shader: Shader, dtype: DType, positions: bool) -> None:
    """Move the words of a tile's elements to their places in the order of this pass."""
    parameter, items = shader.parameter, items_on(scope().target)
    row, number = unravel(shader.group, [parameter("tiles")])
    work = _RadixPass(shader, smaller(row, parameter("rows") - 1), dtype, positions)
    with when((row < parameter("rows")) & work.is_active):
        tile, ordering = _RadixTile(shader, row, number * (items * THREADS)), TileOrder(items)
        lane, cells, shifts = ordering.lane, ordering.cells, Shared(row, DIGITS)

        def digits(numbers: list[Expr]) -> list[Expr]:
            """Give padding the last digit, so that it stays at the end."""
            found = work.digits([tile.index(x) for x in numbers])
            return [select(x < tile.size, y, DIGITS - 1) for x, y in zip(numbers, found)]

        total, before = _digit_counts(shader, work.byte, row, tile.column, lane)
        entries, shift = ordering.order(digits, total)
        shifts[lane] = (row * parameter("length") + before + shift) * parameter("step")

        with counting(u32(0), word_count(dtype) + positions) as word, when(work.is_moved(word)):
            barrier()
            work.stage(tile, word, lane, cells)
            barrier()
            with counting(u32(0), tile.capacity, TOGETHER * THREADS) as first:
                batch, plane = entries.front(TOGETHER), parameter("plane") * word
                found = [(shifts[digit_of(x)] + plane, cells[origin_of(x)]) for x in batch]
                for cell, (start, x) in zip(together(first + lane, THREADS), found):
                    with when(cell < tile.size):
                        shader.store(_RESULT, start + cell * parameter("step"), x)
                entries.push(batch)

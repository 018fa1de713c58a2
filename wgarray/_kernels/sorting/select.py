"""Radix selection, which finds the elements that have some ranks without sorting their rows.

Each rank is a target, whose key is found a byte at a time from the most significant. A pass counts
the digits of the elements that agree with a target so far, and the next dispatch reads the target's
digit from those counts. A span in which no element still agrees with any target is not read again.

A pass leaves a table with the counts of each target. After them it has each target's state: its
rank among the elements that agree with it, and then the words of its key so far.
"""

from collections.abc import Callable
from typing import NamedTuple

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, larger, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, SharedAtomics, barrier, unravel
from wgarray._codegen.step import Block, Place, Step, Word
from wgarray._codegen.subgroups import SUM_CELLS, Subgroup, sum_before
from wgarray._dtypes import UINT32, DType, word_count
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
from wgarray._kernels.sorting.keys import (
    ONES,
    Records,
    SortOrder,
    Words,
    equals,
    key_of,
    load_words,
    precedes,
    word_of,
)
from wgarray._kernels.sorting.merge import DISPATCH_COST

MAX_TARGETS = 12  # their counters leave just enough of 16 KiB for the rest
MIN_SPAN = 4096  # A shorter span would take longer to start than to read.
# Estimates in the units of `merge`, from the bytes moved and the loads waited for.
WORD_COST = 2.5  # one pass's, for each word of the elements
TARGET_COST = 1500  # one pass's, for each target in each span, and for the span itself

_INPUT, _RANKS, _EARLIER, _RESULT = range(4)  # the kernels' buffers


class RowSelection(NamedTuple):
    """A request to find `targets` ranks in each of `rows` rows of `length` elements."""

    rows: int
    length: int
    targets: int
    order: SortOrder

    @property
    def spans(self) -> Spans:
        return Spans.of(self.rows, self.length, MIN_SPAN)

    @property
    def table_bytes(self) -> int:
        return 4 * self.rows * self.targets * (self.spans.spans * DIGITS + 1 + self.order.width)

    @property
    def cost(self) -> float:
        """The cost of the passes and of the last step, if no span is skipped."""
        spans = self.spans
        words, targets = self.rows * self.length * self.order.width, self.targets + 1
        step = DISPATCH_COST + WORD_COST * words + TARGET_COST * targets * spans.groups
        return step + self.order.passes * (step + DISPATCH_COST * (spans.spans > 1))


def selection_steps(
    work: RowSelection, source: Records, ranks: Place, result: Block, classes: bool
) -> list[Step]:
    """Return the steps that write the position of each target in its row.

    With `classes`, they write for each element how many targets it is not before, plus how many it
    is after. The ranks are uint32, and have an axis for the rows and one for the targets.
    """
    spans, order, columns = work.spans, work.order, work.targets * DIGITS
    numbers: dict[str, int | Word] = {**spans._asdict(), **order.parameters}
    numbers |= {"targets": work.targets, "columns": columns, "offset": source.offset}
    numbers |= {
        "ranks": ranks.offset,
        "ranks_row": ranks.strides[0],
        "ranks_step": ranks.strides[1],
    }
    earlier, steps = Block(4), list[Step]()

    def add(kernel: Callable[..., None], workgroups: int, written: Block, unknown: int) -> None:
        reads = [BufferUse(block, UINT32, "read") for block in (ranks.block, earlier)]
        uses, known = (
            [source.use, *reads, BufferUse(written, UINT32)],
            256**order.passes - 256**unknown,
        )
        own = {f"known{w}": known >> 32 * w & ONES for w in range(order.width)}
        own |= {"unknown": unknown, "passes": order.passes}
        steps.append(SkippingStep(uses, kernel, (order.key_dtype,), workgroups, **own, **numbers))

    for unknown in range(order.passes, 0, -1):
        table = Block(work.table_bytes)
        add(_count, spans.groups, table, unknown)
        steps += accumulation(table, spans, columns)
        earlier = table
    add(*((_classify, spans.groups) if classes else (_locate, work.rows * work.targets)), result, 0)
    return steps


class _Targets:
    """The targets of one row, of whose keys the `unknown` lowest bytes are yet to be found.

    Attributes:
        keys: The known bytes of each target's key, with zeros for the others.
        ranks: Each target's rank among the elements that agree with it.
        agreeing: How many elements of one span agree with each target.
    """

    def __init__(self, shader: Shader, row: Expr, dtype: DType) -> None:
        self._shader, self._row, self._dtype = shader, row, dtype
        self._first = shader.parameter("offset") + row * shader.parameter("length")
        self.subgroup, self.width = Subgroup(), word_count(dtype)
        lane, self.count = self.subgroup.lane, shader.parameter("targets")
        self.keys = Shared((lane,) * self.width, MAX_TARGETS)
        self.ranks, self.agreeing = Shared(lane, MAX_TARGETS), Shared(lane, MAX_TARGETS)
        self.sums, self.table = Shared(lane, SUM_CELLS), Table(shader, row)

    def state(self, target: Expr) -> list[Expr]:
        """Return where a table has the words of a target's state."""
        parameter, size = self._shader.parameter, 1 + self.width
        start = parameter("rows") * parameter("spans") * parameter("columns")
        first = start + (self._row * self.count + target) * size
        return [first + word for word in range(size)]

    def counted(self, span: Expr, column: Expr) -> tuple[Expr, Expr]:
        """Return the earlier table's count of the spans before one, and the count with that one."""
        places = (self.table.through(x, column) for x in (larger(span, 1) - 1, span))
        before, through = (self._shader.load_real(_EARLIER, place) for place in places)
        return select(span == 0, 0, before), through

    def start(self, target: Expr) -> None:
        """Set a target's first state, in one invocation."""
        parameter = self._shader.parameter
        place = self._row * parameter("ranks_row") + target * parameter("ranks_step")
        self.ranks[target] = self._shader.load_real(_RANKS, parameter("ranks") + place)
        self.keys[target], self.agreeing[target] = (u32(0),) * self.width, u32(1)

    def advance(self, target: Expr, span: Expr) -> None:
        """Add to a target's key the digit that the earlier table shows. This ends in a barrier."""
        digit, byte = self.subgroup.lane, self._shader.parameter("unknown")
        column = target * DIGITS + digit
        rank, *key = (self._shader.load_real(_EARLIER, place) for place in self.state(target))
        total = self._shader.load_real(_EARLIER, self.table.total(column))
        before, through = self.counted(span, column)
        rank -= sum_before(self.subgroup, total, self.sums)
        with when(rank < total):  # a rank before this digit's has wrapped round
            bits = digit << (byte & 3) * 8
            self.keys[target] = tuple(
                x | select(byte >> 2 == w, bits, 0) for w, x in enumerate(key)
            )
            self.ranks[target], self.agreeing[target] = rank, through - before
        barrier()

    def key_at(self, column: Expr) -> Words:
        """Load an element of the row, and return its key."""
        words = load_words(self._shader, _INPUT, self._first + column)
        return key_of(self._shader, words, self._dtype)

    def known(self, key: Words) -> Words:
        """Return a key with zeros for the bytes that are unknown in the targets."""
        return tuple(x & self._shader.parameter(f"known{w}") for w, x in enumerate(key))

    def agreed(self, keys: list[Words]) -> list[Expr]:
        """Return the last target that each of some `known` keys equals, or else `MAX_TARGETS`."""
        found = [Var(u32(MAX_TARGETS)) for _ in keys]
        with counting(u32(0), self.count) as target:
            wanted = self.keys[target]
            for number, key in zip(found, keys):
                number.set(select(equals(key, wanted), target, number.get()))
        return [number.get() for number in found]

    def batch(self, first: Expr, step: int, stop: Expr) -> list[tuple[Expr, Words]]:
        """Return some columns with their keys. Those from `stop` on repeat the key before it."""
        last = stop - 1
        return [(column, self.key_at(smaller(column, last))) for column in together(first, step)]


def _count(shader: Shader, dtype: DType) -> None:
    """Count the next digit of a span's elements. Targets that agree so far share their counters."""
    span, unknown = OwnSpan(shader), shader.parameter("unknown")
    with when(span.exists):
        targets, counts = _Targets(shader, span.row, dtype), SharedAtomics(MAX_TARGETS * DIGITS)
        lane, byte = targets.subgroup.lane, unknown - 1
        with counting(u32(0), targets.count) as target:
            counts.apply("Store", target * DIGITS + lane, 0)
            with when(unknown < shader.parameter("passes")):
                targets.advance(target, span.number)
            with otherwise(), when(lane == 0):
                targets.start(target)
        barrier()
        stop = Var(u32(0))
        with counting(u32(0), targets.count) as target:
            stop.set(select(targets.agreeing[target] != 0, span.start + span.size, stop.get()))
        with counting(span.start + lane, stop.get(), TOGETHER * THREADS) as first:
            batch = targets.batch(first, THREADS, stop.get())
            owners = targets.agreed([targets.known(key) for _, key in batch])
            for (column, key), owner in zip(batch, owners):
                with when((column < stop.get()) & (owner < MAX_TARGETS)):
                    digit = word_of(key, byte >> 2) >> (byte & 3) * 8 & DIGITS - 1
                    counts.apply("Add", owner * DIGITS + digit, 1)
        barrier()
        with counting(u32(0), targets.count) as target:
            key = targets.keys[target]
            count = counts[targets.agreed([key])[0] * DIGITS + lane]
            shader.store(_RESULT, (shader.group * targets.count + target) * DIGITS + lane, count)
            with when((span.number == 0) & (lane == 0)):
                for place, word in zip(targets.state(target), (targets.ranks[target], *key)):
                    shader.store(_RESULT, place, word)


def _classify(shader: Shader, dtype: DType) -> None:
    """Compare each element of a span with every target."""
    span = OwnSpan(shader)
    with when(span.exists):
        targets, stop = _Targets(shader, span.row, dtype), span.start + span.size
        with counting(u32(0), targets.count) as target:
            targets.advance(target, span.number)
        with counting(span.start + targets.subgroup.lane, stop, TOGETHER * THREADS) as first:
            batch = targets.batch(first, THREADS, stop)
            keys, classes = [targets.known(key) for _, key in batch], [Var(u32(0)) for _ in batch]
            with counting(u32(0), targets.count) as target:
                pivot = targets.keys[target]
                for key, found in zip(keys, classes):
                    passed = select(precedes(pivot, key), 2, equals(pivot, key).to(UINT32))
                    found.set(found.get() + passed)
            for (column, _), found in zip(batch, classes):
                with when(column < stop):
                    shader.store(
                        _RESULT, span.row * shader.parameter("length") + column, found.get()
                    )


def _locate(shader: Shader, dtype: DType) -> None:
    """Find which of the elements that equal a target has its rank, as a stable sort would."""
    parameter = shader.parameter
    row, target = unravel(shader.group, [parameter("targets")])
    with when(row < parameter("rows")):
        targets = _Targets(shader, row, dtype)
        lane = targets.subgroup.lane
        targets.advance(target, u32(0))
        wanted, rank, chosen = targets.keys[target], targets.ranks[target], Shared((lane, lane), 1)
        column = target * DIGITS + (wanted[0] & DIGITS - 1)
        with counting(lane, parameter("spans"), THREADS) as span:
            before, through = targets.counted(span, column)
            with when((before <= rank) & (rank < through)):
                chosen[u32(0)] = (span * parameter("span"), rank - before)
        barrier()

        # Each invocation counts a run of that span, and one of them then goes over its run again.
        first, rank = chosen[u32(0)]
        run = parameter("span") / THREADS
        start = first + lane * run
        stop = smaller(start + run, parameter("length"))

        def ties_from(first: Expr) -> list[tuple[Expr, Expr]]:
            batch = targets.batch(first, 1, stop)
            return [(x, (x < stop) & equals(targets.known(key), wanted)) for x, key in batch]

        ties = Var(u32(0))
        with counting(start, stop, TOGETHER) as first:
            ties.set(sum((is_tie.to(UINT32) for _, is_tie in ties_from(first)), ties.get()))
        left = Var(rank - sum_before(targets.subgroup, ties.get(), targets.sums))
        with when(left.get() < ties.get()), counting(start, stop, TOGETHER) as first:
            for position, is_tie in ties_from(first):
                with when(is_tie & (left.get() == 0)):
                    shader.store(_RESULT, shader.group, position)
                left.set(left.get() - is_tie.to(UINT32))

"""Tables of counts, which the radix sort and the selection share.

A row is cut into spans, and a workgroup counts what it finds in each. A table holds those counts
by row, span and column. Once it is accumulated, an entry includes the spans before its own, so the
last span has the totals of its row.
"""

import itertools
from typing import NamedTuple

from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._dtypes import UINT32
from wgarray._kernels.reduce import ENOUGH_GROUPS

DIGITS = THREADS  # A digit is a byte of a key, so each invocation can keep the count of one.
TOGETHER = 4  # the elements that an invocation loads together
BATCH = 8  # the counts that an invocation loads together while accumulating them
MAX_PARTS = 32  # the most invocations that share a column, which leaves runs of 32 bytes


def together(first: Expr, step: int) -> list[Expr]:
    """Return the numbers of the elements that an invocation loads together."""
    return [first, *(first + k * step for k in range(1, TOGETHER))]


class Spans(NamedTuple):
    """The division of `rows` rows of `length` elements into `spans` spans of `span` elements."""

    rows: int
    length: int
    span: int
    spans: int

    @classmethod
    def of(cls, rows: int, length: int, unit: int) -> "Spans":
        """Return enough spans to fill a large GPU, each of which is a multiple of `unit`."""
        span = unit * ceil_div(ceil_div(length, unit), max(1, ENOUGH_GROUPS // rows))
        return cls(rows, length, span, ceil_div(length, span))

    @property
    def groups(self) -> int:
        return self.rows * self.spans


class OwnSpan:
    """The span that a workgroup takes, given the fields of a `Spans` as parameters.

    Attributes:
        exists: Whether the workgroup has a span at all.
        start: The column of its first element.
        size: The number of its elements.
    """

    def __init__(self, shader: Shader) -> None:
        self.row, self.number = unravel(shader.group, [shader.parameter("spans")])
        self.exists = self.row < shader.parameter("rows")
        self.start = self.number * shader.parameter("span")
        self.size = smaller(shader.parameter("span"), shader.parameter("length") - self.start)


class Table:
    """Where an accumulated table has the entries of one row."""

    def __init__(self, shader: Shader, row: Expr) -> None:
        spans, self._columns = shader.parameter("spans"), shader.parameter("columns")
        self._first = row * spans * self._columns
        self._last = self._first + (spans - 1) * self._columns

    def through(self, span: Expr, column: Expr) -> Expr:
        """Return the place of the count of the spans up to and including one."""
        return self._first + span * self._columns + column

    def total(self, column: Expr | int) -> Expr:
        """Return the place of the count of the whole row."""
        return self._last + column


class SkippingStep(DirectStep):
    """A step whose workgroups may find that they have nothing to do."""

    def launch(self, binder: Binder) -> Launch:
        launch = super().launch(binder)
        return launch._replace(source=launch.source._replace(is_steady=False))


def accumulation(table: Block, spans: Spans, columns: int) -> list[Step]:
    """Return the step that accumulates a table in place, unless it has just one span to a row."""
    if spans.spans == 1:
        return []
    parts = min(MAX_PARTS, 1 << (ceil_div(spans.spans, BATCH) - 1).bit_length())
    step = DirectStep(
        [BufferUse(table, UINT32)],
        _accumulate,
        (),
        ceil_div(spans.rows * columns * parts, THREADS),
        rows=spans.rows,
        spans=spans.spans,
        columns=columns,
        across=THREADS // parts,
        share=ceil_div(spans.spans, parts),
    )
    return [step]


def _accumulate(shader: Shader) -> None:
    """Sum a `share` of one column in each invocation, and then go over it again from its start."""
    lane = shader.lane
    spans, columns, across, share = map(shader.parameter, ("spans", "columns", "across", "share"))
    part, inner = unravel(lane, [across])
    row, column = unravel(shader.group * across + inner, [columns])
    top = row * spans * columns + column
    rows = select(row < shader.parameter("rows"), smaller(part * share + share, spans), 0)
    start, stop, last = (top + n * columns for n in (part * share, rows, rows - 1))

    def batch(first: Expr) -> list[tuple[Expr, Expr]]:
        """Return the places and the counts of some entries. Any from `stop` on repeat the last."""
        cells = itertools.accumulate([first, *[columns] * (BATCH - 1)])
        return [(cell, shader.load_real(0, smaller(cell, last))) for cell in cells]

    total, sums = Var(u32(0)), Shared(lane, THREADS)
    with counting(start, stop, BATCH * columns) as first:
        total.set(sum((select(x < stop, n, 0) for x, n in batch(first)), total.get()))
    sums[lane] = total.get()
    barrier()
    total.set(0)
    with counting(inner, lane, across) as other:
        total.set(total.get() + sums[other])
    with counting(start, stop, BATCH * columns) as first:
        running = total.get()
        for cell, count in batch(first):
            running += count
            with when(cell < stop):
                shader.store(0, cell, running)
        total.set(running)

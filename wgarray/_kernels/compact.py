"""The kernels that list the positions at which a mask is true.

One counts the true elements of each span. The other starts each span from the counts before it,
and gathers its positions in workgroup memory a tile at a time, so that their stores coalesce.
"""

from wgarray._codegen.direct_step import BufferUse, DirectStep
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr, count_ones, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier
from wgarray._codegen.step import Block, Place, Step
from wgarray._codegen.subgroups import SUM_CELLS, Subgroup, sum_before
from wgarray._dtypes import UINT32
from wgarray._kernels.sorting.counts import Spans

RUN = 8  # the neighbouring elements that an invocation takes, which are two words
TILE = RUN * THREADS

_MASK, _COUNTS, _RESULT = range(3)  # the kernels' buffers


def spans_of(size: int) -> Spans:
    """Return the spans of a mask. They start from a whole word, so up to three bytes before it."""
    return Spans.of(1, size + 3, TILE)


def compaction_step(mask: Place, size: int, counts: Block, result: Block | None = None) -> Step:
    """Return the step that writes a contiguous mask's `counts`, or from those its `result`."""
    spans, uses = spans_of(size), [BufferUse(mask.block, UINT32, "read")]
    uses.append(BufferUse(counts, UINT32, "write" if result is None else "read"))
    uses += [] if result is None else [BufferUse(result, UINT32)]
    kernel = _count if result is None else _list
    return DirectStep(
        uses, kernel, (), spans.spans, size=size, offset=mask.offset, **spans._asdict()
    )


class _MaskSpan:
    """A workgroup's span of a mask, in bytes from the start of the mask's first word."""

    def __init__(self, shader: Shader) -> None:
        self._shader, self._subgroup = shader, Subgroup()
        self.lane, self.skipped = self._subgroup.lane, shader.parameter("offset") & 3
        self._end = self.skipped + shader.parameter("size")
        self.start = shader.group * shader.parameter("span")
        self.stop = smaller(self.start + shader.parameter("span"), self._end)
        self._cells = Shared(self.lane, SUM_CELLS + 1)

    def flags(self, first: Expr) -> Expr:
        """Return a bit for each element of the run at a byte, which is set if that is true."""
        found, word = u32(0), self._shader.parameter("offset") >> 2
        for k in range(0, RUN, 4):
            x = self._shader.load_real(_MASK, word + (smaller(first + k, self._end - 1) >> 2))
            tops = ((x & 0x7F7F7F7F) + 0x7F7F7F7F | x) & 0x80808080  # of the bytes that are not 0
            found |= (tops >> 7) * 0x01020408 >> 24 << k
        inside = (u32(1) << smaller(self._end - smaller(first, self._end), RUN)) - 1
        return found & inside & u32(0xFF) << select(first == 0, self.skipped, 0)

    def sums(self, x: Expr) -> tuple[Expr, Expr]:
        """Return the sum of a number over the earlier invocations, and over all of them."""
        before = sum_before(self._subgroup, x, self._cells)
        with when(self.lane == THREADS - 1):
            self._cells[u32(SUM_CELLS)] = before + x
        barrier()
        return before, self._cells[u32(SUM_CELLS)]


def _count(shader: Shader) -> None:
    span, count = _MaskSpan(shader), Var(u32(0))
    with counting(span.start + span.lane * RUN, span.stop, TILE) as first:
        count.set(count.get() + count_ones(span.flags(first)))
    total = span.sums(count.get())[1]
    with when((span.lane == 0) & (shader.group < shader.parameter("spans"))):
        shader.store(_COUNTS, shader.group, total)


def _list(shader: Shader) -> None:
    span, written = _MaskSpan(shader), Var(u32(0))
    lane, positions = span.lane, Shared(span.lane, TILE)
    with counting(lane, smaller(shader.group, shader.parameter("spans")), THREADS) as earlier:
        written.set(written.get() + shader.load_real(_COUNTS, earlier))
    written.set(span.sums(written.get())[1])
    with counting(span.start, span.stop, TILE) as start:
        first = start + lane * RUN
        flags = Var(span.flags(first))
        before, total = span.sums(count_ones(flags.get()))
        cell = Var(before)
        with loop():
            leave_if(flags.get() == 0)
            others = flags.get() & flags.get() - 1
            positions[cell.get()] = first - span.skipped + count_ones((flags.get() ^ others) - 1)
            cell.set(cell.get() + 1)
            flags.set(others)
        barrier()
        with counting(lane, total, THREADS) as number:
            shader.store(_RESULT, written.get() + number, positions[number])
        written.set(written.get() + total)

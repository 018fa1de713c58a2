"""A stable merge sort, for rows too long for a workgroup and too short to repay a radix sort.

A bitonic sort makes the first runs, and each pass then merges several runs at once, with an
invocation for each element. An element's new place is its place in its own run, plus the number of
elements of each other run that come before it, which a binary search counts.
"""

from functools import lru_cache

from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import UINT32
from wgarray._kernels.sorting import radix
from wgarray._kernels.sorting.bitonic import CAPACITY, RowSort, RowSortStep, store_entry
from wgarray._kernels.sorting.keys import WHOLE, SortOrder, Words, load_words, precedes
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

SEARCHES = 3  # the searches that an invocation makes side by side, to wait for their loads together
MAX_WAYS = 16  # the most runs that a pass merges; with more, its loads take longer than a dispatch
# Costs, in steps of one binary search, which take 0.7 ps each on an H100.
DISPATCH_COST = 7_000_000
NETWORK_COST = 55  # the bitonic sort's, for each element, padding included
RADIX_PASS_COST = 16  # one radix pass's, for each element, padding included


def _cheapest(rows: int, length: int, order: SortOrder) -> tuple[list[int] | None, float]:
    """Return how many runs each pass merges, or None if a radix sort costs less, and the cost."""
    capacity = CAPACITY[order.width]

    def padded(tile: int) -> int:
        return rows * tile * ceil_div(length, tile)

    if length <= capacity:
        return [], DISPATCH_COST + NETWORK_COST * padded(1 << (length - 1).bit_length())
    radix_pass = radix.PASS_DISPATCHES * DISPATCH_COST + RADIX_PASS_COST * padded(radix.TILE)
    best, least = None, order.passes * radix_pass
    for most in range(1 + SEARCHES, MAX_WAYS + 1, SEARCHES):
        run, cost = capacity, DISPATCH_COST + NETWORK_COST * padded(capacity)
        ways = []
        while run < length:
            ways.append(min(most, ceil_div(length, run)))
            searches = SEARCHES * ceil_div(ways[-1] - 1, SEARCHES)
            cost += DISPATCH_COST + searches * run.bit_length() * rows * length
            run *= ways[-1]
        if cost < least:
            best, least = ways, cost
    return best, least


def sort_cost(rows: int, length: int, order: SortOrder) -> float:
    """Return the cost of sorting some rows by the cheapest method."""
    return _cheapest(rows, length, order)[1]


def _ways(work: RowSort) -> list[int] | None:
    return _cheapest(work.rows, work.length, work.order)[0]


def merge_sort(target: Target, work: RowSort, result: Block) -> list[Step] | None:
    """Return the steps of a sort, or None if a radix sort suits it better."""
    ways, nbytes = _ways(work), 4 * work.size * (work.order.width + 1)
    if ways is None or (ways and nbytes > target.binding_bytes):
        return None
    blocks = [*(Block(nbytes) for _ in ways), result]
    steps: list[Step] = [RowSortStep(work, blocks[0])]
    run = CAPACITY[work.order.width]
    for runs, merged, count in zip(blocks, blocks[1:], ways):
        steps.append(_MergeStep(work, runs, merged, run, count))
        run *= count
    return steps


class _MergeStep(Step):
    """Merges each `ways` neighbouring runs of `run` elements into one."""

    def __init__(self, work: RowSort, runs: Block, result: Block, run: int, ways: int) -> None:
        self.work = work
        self.runs = runs
        self.result = result
        self.run = run
        self.ways = ways

    def reads(self) -> list[Block]:
        return [self.work.source.block, self.runs]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        work, width = self.work, self.work.order.width
        work.bind(binder, self.result, self.run * self.ways)
        binder.bind(self.runs, UINT32)
        binder.bind(self.runs, WHOLE[width])
        binder.set(run=self.run, ways=self.ways, top=1 << self.run.bit_length() - 1)
        source = _source(binder.target, binder.buffers(), width)
        return binder.launch(source, ceil_div(work.size, THREADS))


@lru_cache(CACHE_SIZE)
def _source(target: Target, buffers: tuple[KernelBuffer, ...], width: int) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, index = shader.parameter, shader.group * THREADS + shader.lane
        count, length, run, ways = map(parameter, ("count", "length", "run", "ways"))

        def key_at(index: Expr) -> Words:
            return load_words(shader, len(buffers) - 1, index)

        with when(index < count):
            key, origin = key_at(index), shader.load_real(2, count * width + index)
            column = unravel(index, [length])[1]
            row_start = index - column
            joined, own, place = unravel(column, [ways, run])
            first = joined * ways * run
            total = Var(first + place)
            with counting(u32(0), ways - 1, SEARCHES) as way:
                searches = []
                for k in range(SEARCHES):
                    earlier = way + k < own
                    other = way + k + select(earlier, u32(0), 1)
                    start = select(other < ways, smaller(first + other * run, length), length)
                    size = smaller(length - start, run)
                    searches.append((row_start + start - 1, size, earlier, Var(u32(0))))
                step = Var(parameter("top"))
                with loop():
                    for base, size, earlier, found in searches:
                        more = smaller(found.get() + step.get(), size)
                        before = precedes(key_at(base + more), key, if_equal=earlier)
                        found.set(select(before, more, found.get()))
                    step.set(step.get() >> 1)
                    leave_if(step.get() == 0)
                total.set(sum((found.get() for *_, found in searches), total.get()))
            store_entry(shader, row_start, total.get(), origin, key)

    return build(target, buffers, kernel)

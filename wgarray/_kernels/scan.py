"""The kernel for running totals along an axis.

WebGPU does not promise that one workgroup can wait for another. So a long axis takes two
dispatches: one finds the total of each span, and one scans each span from the fold of the totals
before it. Where those are many, a third scans them in between.
"""

import itertools
import math
from functools import lru_cache

from wgarray import _layouts
from wgarray._codegen.body import Access, Body, Outline, Point, coordinates, cost, outline
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build
from wgarray._codegen.step import Binder, Block, Launch, Place, Step
from wgarray._codegen.target import Target
from wgarray._dtypes import DType, word_count
from wgarray._kernels.elementwise import UNROLL_COST
from wgarray._kernels.reduce import Folder, Lanes, Reducer, ReduceStep, State, arrange
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

RUN_WORDS = 8  # in the neighbouring elements that one invocation scans; a workgroup's fill 8 KiB
MAX_TOTALS = 8  # of earlier spans, for an invocation to fold; more are worth a dispatch


class ScanStep(Step):
    """`earlier` holds the totals of the spans, if there are several, and any keys."""

    def __init__(
        self,
        totals: ReduceStep,
        result: Place,
        earlier: list[tuple[Block, DType]],
        scanned: bool = False,
    ) -> None:
        self.like = totals  # the reduction with the same body, axis and geometry
        self.result = result
        self.earlier = earlier
        self.scanned = scanned  # whether each total takes in those before it

    def reads(self) -> list[Block]:
        return self.like.reads() + [block for block, _ in self.earlier]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        like, dtype = self.like, self.result.dtype
        outputs = [(self.result, "atomic" if dtype.itemsize < 4 else "write")]
        body, values, (access,) = outline(like.body, like.values, outputs, like.groups(), binder)
        earlier = tuple(binder.bind(*part) for part in self.earlier)
        binder.set(reach=1 if self.scanned else like.geometry.splits)
        count, buffers = like.describe(binder), binder.buffers()
        source = _source(binder.target, buffers, body, tuple(values), like.reducer, access, earlier)
        return binder.launch(source, count)


def scanning(
    body: Body, values: list[int], axis: int, adjacent: int, reducer: Reducer, result: Block
) -> list[Step]:
    """The steps of an inclusive scan into a C-order block, in the manner of `reduction`.

    `values` are the elements, and their keys if the reducer is keyed.
    """
    dtypes, length = [body.instructions[value].dtype for value in values], body.shape[axis]
    dtype = dtypes[0]
    rows = math.prod(body.shape) // length
    geometry = arrange(rows, length, adjacent)
    place = Place(result, dtype, _layouts.moving_strides(_layouts.dense(body.shape, dtype)))
    sums = [(Block(geometry.splits * rows * d.itemsize), d) for d in dtypes]
    totals = ReduceStep(body, values, (axis,), reducer, geometry, sums)
    if geometry.splits == 1:
        return [ScanStep(totals, place, [])]
    if geometry.splits <= MAX_TOTALS * geometry.along:
        return [totals, ScanStep(totals, place, sums)]
    upper = Body((geometry.splits, rows))
    loaded = [upper.load(Place(block, d, (rows, 1))) for block, d in sums]
    running = Block(sums[0][0].nbytes)
    middle = scanning(upper, loaded, 0, rows, reducer, running)
    return [totals, *middle, ScanStep(totals, place, [(running, dtype), *sums[1:]], scanned=True)]


def _fold_lanes(
    lane: Expr, lanes: Lanes, folder: Folder, shared: Shared, total: State
) -> tuple[State, State]:
    """The fold of the totals of the earlier lanes of a row, and of all of them."""
    mine, step = Var(total), Var(u32(1))
    with loop():
        barrier()
        shared[lane] = mine.get()
        barrier()
        distance = step.get()
        leave_if(distance >= lanes.along)
        with when(lanes.rank >= distance):
            mine.set(folder.fold(shared[lane - (distance << lanes.across_bits)], mine.get()))
        step.set(distance * 2)
    previous = shared[lane - (smaller(lanes.rank, 1) << lanes.across_bits)]
    last = shared[lane + (lanes.along - 1 - lanes.rank << lanes.across_bits)]
    return select(lanes.rank == 0, folder.identity, previous), last


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: Outline,
    values: tuple[int, ...],
    reducer: Reducer,
    result: Access,
    earlier: tuple[int, ...],
) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, lanes = shader.parameter, Lanes(shader)
        folder = Folder(reducer, body.instructions[values[0]].dtype)
        rows = parameter("outputs")
        row, split = smaller(lanes.output, rows - 1), smaller(lanes.split, parameter("splits") - 1)
        kept, (start, stop) = coordinates(shader, body, 0, row), lanes.span(split)
        shared, carry = Shared(folder.identity, THREADS), Var(folder.identity)
        run, parts = RUN_WORDS // word_count(folder.dtype), len(folder.identity) - reducer.keyed
        # Results change hands before they are stored, for a store of every invocation's own run
        # takes twice as long. The pitch keeps those of one run in different banks.
        pitch = THREADS + 32 // run
        results = Shared(folder.identity[:parts], run * pitch)
        if earlier:
            farthest = split - smaller(split, parameter("reach"))
            with counting(farthest + lanes.rank, split, lanes.along) as other:
                found = [shader.load(buffer, other * rows + row) for buffer in earlier]
                carry.set(folder.fold(carry.get(), folder.state(found[0], found[-1])))
            carry.set(_fold_lanes(shader.lane, lanes, folder, shared, carry.get())[1])

        def element(index: Expr) -> State:
            valid = lanes.active & (index < stop)
            point = Point(shader, body, [*kept, smaller(index, stop - 1)], valid)
            state = folder.state(point.values[values[0]], point.values[values[-1]])
            return select(valid, state, folder.identity)

        def elements(first: Expr) -> list[State]:
            if cost(body.instructions, target) <= UNROLL_COST:
                return [element(first + k) for k in range(run)]
            # A long body is written once, and its values are shifted along a row of variables.
            held = [Var(folder.identity) for _ in range(run)]
            with counting(u32(0), run) as k:
                shifted = [*(variable.get() for variable in held[1:]), element(first + k)]
                for variable, state in zip(held, shifted):
                    variable.set(state)
            return [variable.get() for variable in held]

        def store(base: Expr, place: Expr) -> None:
            owner = shader.lane + (place / run - lanes.rank << lanes.across_bits)
            total = folder.value(results[(place & run - 1) * pitch + owner])
            with when(valid := lanes.active & (base + place < stop)):
                point = Point(shader, body, [*kept, base + place], valid, numbers=())
                shader.store(result.buffer, point.position(result), total)

        with counting(start, stop, lanes.along * run) as base:
            states = list(itertools.accumulate(elements(base + lanes.rank * run), folder.fold))
            lower, whole = _fold_lanes(shader.lane, lanes, folder, shared, states[-1])
            lower = folder.fold(carry.get(), lower)
            for k, state in enumerate(states):
                results[shader.lane + k * pitch] = folder.fold(lower, state)[:parts]
            barrier()
            for k in range(run):
                store(base, lanes.rank + lanes.along * k)
            carry.set(folder.fold(carry.get(), whole))

    return build(target, buffers, kernel)

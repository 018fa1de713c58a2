"""The kernel for running totals along an axis: an inclusive scan.

Invocations divide the work as in a reduction. Each scans a run of neighbouring elements in
registers. Those that share a row then scan their totals in workgroup memory, and carry the row's
total on to their next runs.

WebGPU does not promise that one workgroup can wait for another. So an axis that is long enough to
be split takes two dispatches: one reduces each split, and one scans each split, starting from the
fold of the totals before it. If those totals are many, they are themselves scanned in between.
"""

import itertools
import math
from functools import lru_cache

from wgarray import _layouts
from wgarray._codegen.body import (
    Access,
    Body,
    BodyTemplate,
    PointEvaluator,
    coordinates,
    cost,
    make_template,
)
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Expr, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, as_real, barrier, build
from wgarray._codegen.step import Binder, Block, Launch, Place, Step
from wgarray._codegen.target import Target
from wgarray._dtypes import DType, word_count
from wgarray._kernels.elementwise import UNROLL_COST
from wgarray._kernels.reduce import (
    FoldEmitter,
    FoldState,
    ReduceCoordinates,
    Reducer,
    ReduceStep,
    choose_geometry,
)
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

RUN_WORDS = 8  # the words in one invocation's run of elements; a workgroup's runs fill 8 KiB
MAX_TOTALS = 8  # the most totals of earlier splits that an invocation folds; more repay a dispatch


class ScanStep(Step):
    """Scans each split of an axis, starting from the fold of the splits before it.

    Attributes:
        reduction: The reduction that has the same body, axis and geometry.
        result: Where the running totals go.
        earlier: The blocks of the splits' totals and of any keys. It is empty for a single split.
        scanned: Whether each of those totals already includes the ones before it.
    """

    def __init__(
        self,
        totals: ReduceStep,
        result: Place,
        earlier: list[tuple[Block, DType]],
        scanned: bool = False,
    ) -> None:
        self.reduction = totals
        self.result = result
        self.earlier = earlier
        self.scanned = scanned

    def reads(self) -> list[Block]:
        return self.reduction.reads() + [block for block, _ in self.earlier]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        reduction, dtype = self.reduction, self.result.dtype
        outputs = [(self.result, "atomic" if dtype.itemsize < 4 else "write")]
        body, values, (access,) = make_template(
            reduction.body, reduction.values, outputs, reduction.axis_groups(), binder
        )
        earlier = tuple(binder.bind(*part) for part in self.earlier)
        binder.set(reach=1 if self.scanned else reduction.geometry.splits)
        count, buffers = reduction.bind_geometry(binder), binder.buffers()
        source = _source(
            binder.target, buffers, body, tuple(values), reduction.reducer, access, earlier
        )
        return binder.launch(source, count)


def scan_steps(
    body: Body, values: list[int], axis: int, adjacent: int, reducer: Reducer, result: Block
) -> list[Step]:
    """Return the steps that scan a body's value along one axis into a C-order block.

    `values` names that value, and then its key if the reducer is keyed. `adjacent` is as for
    `reduction`.
    """
    dtypes, length = [body.instructions[value].dtype for value in values], body.shape[axis]
    dtype = dtypes[0]
    rows = math.prod(body.shape) // length
    geometry = choose_geometry(rows, length, adjacent)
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
    middle = scan_steps(upper, loaded, 0, rows, reducer, running)
    return [totals, *middle, ScanStep(totals, place, [(running, dtype), *sums[1:]], scanned=True)]


def _scan_invocations(
    lane: Expr,
    thread: ReduceCoordinates,
    emitter: FoldEmitter,
    shared: Shared[FoldState],
    total: FoldState,
) -> tuple[FoldState, FoldState]:
    """Scan the totals of the invocations that share a row, by Hillis and Steele's method.

    Return the fold of those before this invocation's, and the fold of them all.
    """
    mine, step = Var(total), Var(u32(1))
    with loop():
        barrier()
        shared[lane] = mine.get()
        barrier()
        distance = step.get()
        leave_if(distance >= thread.along)
        with when(thread.rank >= distance):
            mine.set(emitter.fold(shared[lane - (distance << thread.across_bits)], mine.get()))
        step.set(distance * 2)
    previous = shared[lane - (smaller(thread.rank, 1) << thread.across_bits)]
    last = shared[lane + (thread.along - 1 - thread.rank << thread.across_bits)]
    return select(thread.rank == 0, emitter.identity, previous), last


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: BodyTemplate,
    values: tuple[int, ...],
    reducer: Reducer,
    result: Access,
    earlier: tuple[int, ...],
) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, thread = shader.parameter, ReduceCoordinates(shader)
        emitter = FoldEmitter(reducer, body.instructions[values[0]].dtype)
        rows = parameter("outputs")
        row, split = (
            smaller(thread.output, rows - 1),
            smaller(thread.split, parameter("splits") - 1),
        )
        kept, (start, stop) = coordinates(shader, body, 0, row), thread.span(split)
        shared, carry = Shared(emitter.identity, THREADS), Var(emitter.identity)
        run, parts = RUN_WORDS // word_count(emitter.dtype), len(emitter.identity) - reducer.keyed
        # Results pass through workgroup memory so that their stores coalesce. It takes twice as
        # long if each invocation stores its own run. The pitch keeps a run in different banks.
        pitch = THREADS + 32 // run
        results = Shared(emitter.identity[:parts], run * pitch)
        if earlier:
            farthest = split - smaller(split, parameter("reach"))
            with counting(farthest + thread.rank, split, thread.along) as other:
                found = [shader.load(buffer, other * rows + row) for buffer in earlier]
                carry.set(
                    emitter.fold(carry.get(), emitter.state(found[0], *map(as_real, found[1:])))
                )
            carry.set(_scan_invocations(shader.lane, thread, emitter, shared, carry.get())[1])

        def element(index: Expr) -> FoldState:
            valid = thread.active & (index < stop)
            point = PointEvaluator(shader, body, [*kept, smaller(index, stop - 1)], valid)
            state = emitter.state(point.values[values[0]], *map(point.real, values[1:]))
            return select(valid, state, emitter.identity)

        def elements(first: Expr) -> list[FoldState]:
            """Return the states of the run of elements that starts at `first`."""
            if cost(body.instructions, target) <= UNROLL_COST:
                return [element(first + k) for k in range(run)]
            # A long body is emitted once, in a loop, and its values shift along a row of variables.
            held = [Var(emitter.identity) for _ in range(run)]
            with counting(u32(0), run) as k:
                shifted = [*(variable.get() for variable in held[1:]), element(first + k)]
                for variable, state in zip(held, shifted):
                    variable.set(state)
            return [variable.get() for variable in held]

        def store(base: Expr, place: Expr) -> None:
            """Store the result that is `place` elements after `base`, whoever computed it."""
            owner = shader.lane + (place / run - thread.rank << thread.across_bits)
            total = emitter.value(results[(place & run - 1) * pitch + owner])
            with when(valid := thread.active & (base + place < stop)):
                point = PointEvaluator(shader, body, [*kept, base + place], valid, numbers=())
                shader.store(result.buffer, point.position(result), total)

        with counting(start, stop, thread.along * run) as base:
            states = list(itertools.accumulate(elements(base + thread.rank * run), emitter.fold))
            lower, whole = _scan_invocations(shader.lane, thread, emitter, shared, states[-1])
            lower = emitter.fold(carry.get(), lower)
            for k, state in enumerate(states):
                results[shader.lane + k * pitch] = emitter.fold(lower, state)[:parts]
            barrier()
            for k in range(run):
                store(base, thread.rank + thread.along * k)
            carry.set(emitter.fold(carry.get(), whole))

    return build(target, buffers, kernel)

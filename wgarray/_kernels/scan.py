"""The kernel for running totals along an axis.

WebGPU does not promise that one workgroup can wait for another. So a long axis takes three stages:
the total of each span, the scan of those totals, and then the scan of each span from its start.
"""

import math
from functools import lru_cache

from wgarray import _view
from wgarray._dtypes import DType
from wgarray._kernels.body import Access, Body, Outline, Point, coordinates, cost, outline
from wgarray._kernels.code import Target
from wgarray._kernels.elementwise import UNROLL_COST
from wgarray._kernels.reduce import Folder, Lanes, Reducer, ReduceStep, arrange
from wgarray._kernels.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._kernels.scalar.value import Val, select, smaller, u32
from wgarray._kernels.shader import THREADS, Shader, Shared, Slot, Source, barrier, build
from wgarray._kernels.step import Binder, Block, Launch, Place, Step
from wgarray._view import CACHE_SIZE

RUN = 4  # neighbouring elements that one invocation scans


class ScanStep(Step):
    """`earlier` holds the scanned totals of the spans, if there are several, and any keys."""

    def __init__(
        self, totals: ReduceStep, result: Place, earlier: list[tuple[Block, DType]]
    ) -> None:
        self.like = totals  # the reduction with the same body, axis and geometry
        self.result = result
        self.earlier = earlier

    def reads(self) -> list[Block]:
        return self.like.reads() + [block for block, _ in self.earlier]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        like, dtype = self.like, self.result.dtype
        outputs = [(self.result, "atomic" if dtype.itemsize < 4 else "write")]
        body, values, (access,) = outline(like.body, like.values, outputs, like.groups(), binder)
        earlier = tuple(binder.slot(*part) for part in self.earlier)
        count, slots = like.describe(binder), binder.slots()
        source = _source(binder.target, slots, body, tuple(values), like.reducer, access, earlier)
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
    place = Place(result, dtype, _view.moving_strides(_view.dense(body.shape, dtype)))
    sums = [(Block(geometry.splits * rows * d.itemsize), d) for d in dtypes]
    totals = ReduceStep(body, values, (axis,), reducer, geometry, sums)
    if geometry.splits == 1:
        return [ScanStep(totals, place, [])]
    upper = Body((geometry.splits, rows))
    loaded = [upper.load(Place(block, d, (rows, 1))) for block, d in sums]
    running = Block(sums[0][0].nbytes)
    middle = scanning(upper, loaded, 0, rows, reducer, running)
    return [totals, *middle, ScanStep(totals, place, [(running, dtype), *sums[1:]])]


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    slots: tuple[Slot, ...],
    body: Outline,
    values: tuple[int, ...],
    reducer: Reducer,
    result: Access,
    earlier: tuple[int, ...],
) -> Source:
    def kernel(shader: Shader) -> None:
        folder, lanes, lane = (
            Folder(reducer, body.instructions[values[0]].dtype),
            Lanes(shader),
            shader.lane,
        )
        rows = shader.parameter("outputs")
        row, split = (
            smaller(lanes.output, rows - 1),
            smaller(lanes.split, shader.parameter("splits") - 1),
        )
        kept, (start, stop) = coordinates(shader, body, 0, row), lanes.span(split)
        carry = Var(folder.identity)
        if earlier:
            with when(split > 0):
                found = [shader.load(slot, (split - 1) * rows + row) for slot in earlier]
                carry.set(folder.state(found[0], found[-1]))
        shared = Shared(folder.identity, THREADS)
        run = RUN if cost(body.instructions, target) <= UNROLL_COST else 1

        def before(total: tuple[Val, ...]) -> tuple[tuple[Val, ...], tuple[Val, ...]]:
            """The fold of the earlier lanes' totals, and of all of them."""
            mine, step = Var(total), Var(u32(1))
            with loop():
                distance = step.get()
                barrier()
                shared[lane] = mine.get()
                barrier()
                leave_if(distance >= lanes.along)
                with when(lanes.rank >= distance):
                    mine.set(
                        folder.fold(shared[lane - (distance << lanes.across_bits)], mine.get())
                    )
                step.set(distance * 2)
            previous = shared[lane - (smaller(lanes.rank, 1) << lanes.across_bits)]
            last = shared[lane + (lanes.along - 1 - lanes.rank << lanes.across_bits)]
            return select(lanes.rank == 0, folder.identity, previous), last

        with counting(start, stop, lanes.along * run) as base:
            indices = [base + lanes.rank * run + k for k in range(run)]
            valid = [lanes.active & (index < stop) for index in indices]
            points: list[Point] = []
            states: list[tuple[Val, ...]] = []
            for index, ok in zip(indices, valid):
                points.append(Point(shader, body, [*kept, smaller(index, stop - 1)], ok))
                element, key = (points[-1].values[values[end]] for end in (0, -1))
                state = select(ok, folder.state(element, key), folder.identity)
                states.append(folder.fold(states[-1], state) if states else state)
            lower, whole = before(states[-1])
            lower = folder.fold(carry.get(), lower)
            for point, state, ok in zip(points, states, valid):
                with when(ok):
                    total = folder.value(folder.fold(lower, state))
                    shader.store(result.slot, point.position(result), total)
            carry.set(folder.fold(carry.get(), whole))

    return build(target, slots, kernel)

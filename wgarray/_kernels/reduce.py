"""The kernel that reduces a body over some axes, as a tree.

An invocation folds runs of elements, a workgroup folds its invocations, and a long axis is split
among workgroups whose results the same kernel then reduces. The order depends only on shapes and
on the operand's layout, never on what was fused, so equal inputs give equal bits.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from wgarray._codegen.body import Body, Outline, Point, coordinates, cost, outline
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Complex, Expr, constant, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import BOOL, INT64, UINT32, DType, is_complex
from wgarray._kernels.elementwise import UNROLL_COST
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

RUN = 8  # elements that an invocation loads together
MAX_RUNS = 32  # per invocation; bounds the rounding error of a running total, and the loop count
FEW_RUNS = 4  # up to this many, a second dispatch costs more than it saves
ENOUGH_GROUPS = 1024  # workgroups that fill a large GPU
MAX_ACROSS = 64  # neighbouring outputs that neighbouring invocations take

State = tuple[Expr, ...]


class Reducer(NamedTuple):
    """`combine` folds two values. With `is_nan` it compares them, and the result is a position.

    If `keyed`, each value has a uint32 key, and only those with the greatest key are folded. So a
    scan over keys that never fall starts afresh at each new one.
    """

    combine: ScalarEmitter
    identity: Any
    is_nan: ScalarEmitter | None = None
    keyed: bool = False


class Geometry(NamedTuple):
    across: int  # lanes for neighbouring outputs
    along: int  # lanes for one output
    groups: int  # workgroups for all outputs
    span: int  # elements of the reduced axes per workgroup
    splits: int


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def arrange(outputs: int, length: int, adjacent: int) -> Geometry:
    across = min(_power_of_two(adjacent), MAX_ACROSS)
    along = min(THREADS // across, _power_of_two(ceil_div(length, RUN)))
    groups = ceil_div(outputs, THREADS // along)
    runs = ceil_div(length, along * RUN)
    share = runs
    if runs > FEW_RUNS:
        share = min(MAX_RUNS, max(FEW_RUNS, ceil_div(runs, ceil_div(ENOUGH_GROUPS, groups))))
    return Geometry(across, along, groups, share * along * RUN, ceil_div(runs, share))


def describe(
    binder: Binder, geometry: Geometry, shape: Shape, axes: Sequence[Sequence[int]]
) -> int:
    """Set what `Lanes` reads, given the kept and reduced axes. Returns the number of workgroups."""
    across, along, groups, span, splits = geometry
    outputs, length = (math.prod(shape[axis] for axis in group) for group in axes)
    binder.set(outputs=outputs, length=length, groups=groups, span=span, splits=splits)
    binder.set(across_bits=across.bit_length() - 1, along_bits=along.bit_length() - 1)
    return groups * splits


class ReduceStep(Step):
    """Writes one row of results per split. A second value is a position or a key."""

    def __init__(
        self,
        body: Body,
        values: list[int],
        axes: Sequence[int],
        reducer: Reducer,
        geometry: Geometry,
        outputs: list[tuple[Block, DType]],
    ) -> None:
        self.body = body
        self.values = values
        self.axes = axes
        self.reducer = reducer
        self.geometry = geometry
        self.outputs = outputs

    def reads(self) -> list[Block]:
        return [load.detail.block for load in self.body.loads(self.values)]

    def writes(self) -> list[Block]:
        return [block for block, _ in self.outputs]

    def groups(self) -> list[Sequence[int]]:
        """The kept axes and the reduced ones."""
        return [[a for a in range(len(self.body.shape)) if a not in self.axes], self.axes]

    def describe(self, binder: Binder) -> int:
        return describe(binder, self.geometry, self.body.shape, self.groups())

    def launch(self, binder: Binder) -> Launch:
        stripped, values, _ = outline(self.body, self.values, [], self.groups(), binder)
        outputs = tuple(
            binder.bind(block, dtype, "atomic" if dtype.itemsize < 4 else "write")
            for block, dtype in self.outputs
        )
        count, buffers = self.describe(binder), binder.buffers()
        source = _source(binder.target, buffers, stripped, tuple(values), self.reducer, outputs)
        return binder.launch(source, count)


def reduction(
    body: Body, value: int, axes: Sequence[int], adjacent: int, reducer: Reducer, result: Block
) -> list[Step]:
    """The steps that reduce `value` over `axes`. `adjacent` outputs have neighbouring inputs."""
    dtype = body.instructions[value].dtype
    dtypes = [dtype, UINT32] if reducer.is_nan else [dtype]
    length = math.prod(body.shape[axis] for axis in axes)
    outputs = math.prod(body.shape) // length
    values = [value]
    steps: list[Step] = []
    while True:
        geometry = arrange(outputs, length, adjacent)
        if geometry.splits == 1:
            last = [(result, INT64 if reducer.is_nan else dtype)]
            return [*steps, ReduceStep(body, values, axes, reducer, geometry, last)]
        partial = [(Block(geometry.splits * outputs * d.itemsize), d) for d in dtypes]
        steps.append(ReduceStep(body, values, axes, reducer, geometry, partial))
        length, adjacent, axes = geometry.splits, outputs, (0,)
        body = Body((length, outputs))
        values = [body.load(Place(block, d, (outputs, 1))) for block, d in partial]


class Lanes:
    """An invocation's part of the work: its `output`, its `split`, and its `rank` among the `along`
    invocations that share both.
    """

    def __init__(self, shader: Shader) -> None:
        self._parameter, lane = shader.parameter, shader.lane
        across_bits, along_bits = shader.parameter("across_bits"), shader.parameter("along_bits")
        self.across_bits, self.along = across_bits, u32(1) << along_bits
        self.split, group = unravel(shader.group, [shader.parameter("groups")])
        self.rank = (lane >> across_bits) & (self.along - 1)
        inner = lane & (u32(1) << across_bits) - 1
        outer = lane >> (across_bits + along_bits) << across_bits
        self.output = group * (u32(THREADS) >> along_bits) + outer + inner
        self.active = (self.output < shader.parameter("outputs")) & (
            self.split < shader.parameter("splits")
        )

    def span(self, split: Expr) -> tuple[Expr, Expr]:
        """The start and the stop of a split along the reduced axes."""
        start = split * self._parameter("span")
        return start, start + smaller(self._parameter("span"), self._parameter("length") - start)


class Folder:
    """A reducer's state as a flat tuple: the parts of a value, then any position or key."""

    def __init__(self, reducer: Reducer, dtype: DType) -> None:
        self.reducer = reducer
        self.dtype = dtype
        tag = u32(0 if reducer.keyed else 0xFFFFFFFF)
        self.identity = self.state(constant(reducer.identity, dtype), tag)

    def state(self, value: Any, tag: Expr) -> State:
        parts = tuple(value) if isinstance(value, Complex) else (value,)
        return parts + (tag,) if self.reducer.is_nan or self.reducer.keyed else parts

    def value(self, state: State) -> Any:
        return Complex(*state[:2]) if is_complex(self.dtype) else state[0]

    def fold(self, first: State, second: State) -> State:
        combine, _, is_nan, keyed = self.reducer
        dtype, x, y = self.dtype, self.value(first), self.value(second)
        if is_nan is None:
            both = self.state(combine.emit([x, y], dtype, dtype), first[-1])
            if not keyed:
                return both
            return select(
                first[-1] == second[-1], both, select(first[-1] < second[-1], second, first)
            )

        def beats(a: Any, b: Any) -> Expr:
            a_nan, b_nan = (is_nan.emit([v], dtype, BOOL) for v in (a, b))
            return ~b_nan & (a_nan | combine.emit([a, b], dtype, BOOL))

        return select(beats(y, x) | (~beats(x, y) & (second[-1] < first[-1])), second, first)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: Outline,
    values: tuple[int, ...],
    reducer: Reducer,
    outputs: tuple[int, ...],
) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        folder = Folder(reducer, body.instructions[values[0]].dtype)
        fold_cost = reducer.combine.cost(folder.dtype) * target.slowdown(folder.dtype)
        lanes = Lanes(shader)
        along, rank, output, active = lanes.along, lanes.rank, lanes.output, lanes.active
        total = Var(folder.identity)
        with when(active):
            kept = coordinates(shader, body, 0, output)
            start, stop = lanes.span(lanes.split)

            def element(index: Expr, valid: Expr) -> State:
                point = Point(shader, body, kept + coordinates(shader, body, 1, index), valid)
                position = point.values[values[1]] if len(values) > 1 else index
                return folder.state(point.values[values[0]], position)

            with counting(start + rank, stop, along * RUN) as first:
                run = Var(folder.identity)
                if cost(body.instructions, target) + RUN * fold_cost <= 2 * UNROLL_COST:
                    for k in range(RUN):
                        index = first + along * k
                        state = element(smaller(index, stop - 1), index < stop)
                        run.set(select(index < stop, folder.fold(run.get(), state), run.get()))
                else:
                    with counting(first, smaller(stop, first + along * RUN), along) as index:
                        run.set(folder.fold(run.get(), element(index, active)))
                total.set(folder.fold(total.get(), run.get()))

        shared = Shared(folder.identity, THREADS)
        half = Var(along >> 1)
        with loop():
            distance = half.get()
            leave_if(distance == 0)
            with when((rank >= distance) & (rank < distance * 2)):
                shared[lane] = total.get()
            barrier()
            with when(rank < distance):
                total.set(folder.fold(total.get(), shared[lane + (distance << lanes.across_bits)]))
            half.set(distance >> 1)

        with when(active & (rank == 0)):
            state, position = total.get(), lanes.split * parameter("outputs") + output
            if reducer.is_nan or reducer.keyed:
                shader.store(outputs[-1], position, state[-1].to(buffers[outputs[-1]].dtype))
            if not reducer.is_nan or len(outputs) > 1:
                shader.store(outputs[0], position, folder.value(state))

    return build(target, buffers, kernel)

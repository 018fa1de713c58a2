"""The kernel that reduces a body over some axes, as a tree.

An invocation folds runs of elements. The invocations that share an output then fold their totals in
workgroup memory. A long axis is cut into splits, each for a different workgroup, and the same
kernel reduces their results in a further dispatch.

The order of folding depends only on shapes and on the operand's layout, never on what was fused, so
equal inputs give equal bits.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.body import (
    Body,
    BodyTemplate,
    PointEvaluator,
    coordinates,
    cost,
    make_template,
)
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, loop, when
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import BOOL, INT64, UINT32, DType, is_complex
from wgarray._kernels.elementwise import UNROLL_COST
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource
from wgarray._sizes import called_afresh
from wgarray._types import Number

RUN = 8  # the elements that an invocation loads together
# The most runs for one invocation. It bounds a running total's rounding error, and the loop count.
MAX_RUNS = 32
FEW_RUNS = 4  # Up to this many runs, a split costs more in a second dispatch than it saves.
ENOUGH_GROUPS = 1024  # the workgroups that fill a large GPU
MAX_ACROSS = 64  # the most neighbouring outputs that neighbouring invocations take

FoldState = tuple[Expr, ...]  # the parts of a value, and then any position or key


class Reducer(NamedTuple):
    """How a reduction or a scan folds its values.

    Attributes:
        combine: Folds two values into one. In a search, it says if the first beats the second.
        identity: The value that a fold starts from.
        is_nan: If given, the reduction is a search, such as `argmax`. Its result is the position of
            the first best value, and a NaN beats every number.
        keyed: Whether each value has a uint32 key. Only those with the greatest key are folded, so
            a scan over keys that never fall starts afresh at each new one: it is a segmented scan.
    """

    combine: ScalarEmitter
    identity: Number
    is_nan: ScalarEmitter | None = None
    keyed: bool = False


class ReduceGeometry(NamedTuple):
    """The launch geometry of a reduction or a scan: how invocations divide its work."""

    across: int  # how many neighbouring invocations take neighbouring outputs, a power of two
    along: int  # how many invocations of a workgroup share one output, a power of two
    groups: int  # the workgroups that cover all the outputs, for one split
    span: int  # the elements of the reduced axes in one split
    splits: int  # the number of splits that cover the reduced axes


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


@called_afresh
def choose_geometry(outputs: int, length: int, adjacent: int) -> ReduceGeometry:
    """Return the geometry for `outputs` results, each of which folds `length` elements.

    `adjacent` is the number of consecutive outputs whose inputs are neighbours in memory.
    """
    across = min(_power_of_two(adjacent), MAX_ACROSS)
    along = min(THREADS // across, _power_of_two(ceil_div(length, RUN)))
    groups = ceil_div(outputs, THREADS // along)
    runs = ceil_div(length, along * RUN)
    share = runs
    if runs > FEW_RUNS:
        share = min(MAX_RUNS, max(FEW_RUNS, ceil_div(runs, ceil_div(ENOUGH_GROUPS, groups))))
    return ReduceGeometry(across, along, groups, share * along * RUN, ceil_div(runs, share))


def bind_geometry(
    binder: Binder, geometry: ReduceGeometry, shape: Shape, axes: Sequence[Sequence[int]]
) -> int:
    """Set the parameters of `ReduceCoordinates`, and return the number of workgroups.

    `axes` has two lists: the kept axes and the reduced ones.
    """
    across, along, groups, span, splits = geometry
    outputs, length = (math.prod(shape[axis] for axis in group) for group in axes)
    binder.set(outputs=outputs, length=length, groups=groups, span=span, splits=splits)
    binder.set(across_bits=across.bit_length() - 1, along_bits=along.bit_length() - 1)
    return groups * splits


class ReduceStep(Step):
    """One level of a reduction. It writes a row of results for each split.

    `values` names the body's value to fold, and then any position or key that goes with it.
    `outputs` has a block for the folded values, and then one for any positions or keys. The last
    level of a search has only the block of positions.
    """

    def __init__(
        self,
        body: Body,
        values: list[int],
        axes: Sequence[int],
        reducer: Reducer,
        geometry: ReduceGeometry,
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

    def axis_groups(self) -> list[Sequence[int]]:
        """Return the kept axes and the reduced ones."""
        return [[a for a in range(len(self.body.shape)) if a not in self.axes], self.axes]

    def bind_geometry(self, binder: Binder) -> int:
        """Set the parameters of `ReduceCoordinates`, and return the number of workgroups."""
        return bind_geometry(binder, self.geometry, self.body.shape, self.axis_groups())

    def launch(self, binder: Binder) -> Launch:
        template, values, _ = make_template(self.body, self.values, [], self.axis_groups(), binder)
        outputs = tuple(
            binder.bind(block, dtype, "atomic" if dtype.itemsize < 4 else "write")
            for block, dtype in self.outputs
        )
        count, buffers = self.bind_geometry(binder), binder.buffers()
        source = _source(binder.target, buffers, template, tuple(values), self.reducer, outputs)
        return binder.launch(source, count)


def reduction_steps(
    body: Body, value: int, axes: Sequence[int], adjacent: int, reducer: Reducer, result: Block
) -> list[Step]:
    """Return the steps that reduce a body's `value` over `axes` into a C-order block.

    `adjacent` is the number of consecutive outputs whose inputs are neighbours in memory.
    """
    dtype = INT64 if reducer.is_nan else body.instructions[value].dtype
    return folding_steps(body, [value], axes, adjacent, reducer, [(result, dtype)])


def folding_steps(
    body: Body,
    values: list[int],
    axes: Sequence[int],
    adjacent: int,
    reducer: Reducer,
    last: list[tuple[Block, DType]],
) -> list[Step]:
    """Return a reduction's levels, given the `values` of the first and the outputs of the last."""
    dtype = body.instructions[values[0]].dtype
    dtypes = [dtype, UINT32] if reducer.is_nan else [dtype]
    length = math.prod(body.shape[axis] for axis in axes)
    outputs = math.prod(body.shape) // length
    steps: list[Step] = []
    while True:
        geometry = choose_geometry(outputs, length, adjacent)
        if geometry.splits == 1:
            return [*steps, ReduceStep(body, values, axes, reducer, geometry, last)]
        partial = [(Block(geometry.splits * outputs * d.itemsize), d) for d in dtypes]
        steps.append(ReduceStep(body, values, axes, reducer, geometry, partial))
        length, adjacent, axes = geometry.splits, outputs, (0,)
        body = Body((length, outputs))
        values = [body.load(Place(block, d, (outputs, 1))) for block, d in partial]


class ReduceCoordinates:
    """An invocation's thread coordinates under a `ReduceGeometry`.

    Attributes:
        output: The number of the output that it works on.
        split: The number of the split of the reduced axes that it works on.
        along: The number of invocations that share both that output and that split.
        rank: Its own number among those.
        across_bits: The base-2 logarithm of the distance between the lanes of consecutive ranks.
        active: Whether its output and its split exist.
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
        """Return the start and the stop of a split along the reduced axes."""
        start = split * self._parameter("span")
        return start, start + smaller(self._parameter("span"), self._parameter("length") - start)


class FoldEmitter:
    """Emits a reducer's folds for one dtype, on states that fit a `Var` or a `Shared`."""

    def __init__(self, reducer: Reducer, dtype: DType) -> None:
        self.reducer = reducer
        self.dtype = dtype
        tag = u32(0 if reducer.keyed else 0xFFFFFFFF)
        self.identity = self.state(constant(reducer.identity, dtype), tag)

    def state(self, value: Scalar, *tag: Expr) -> FoldState:
        """Return the state of one value. A search or a keyed fold needs its position or key too."""
        parts = tuple(value) if isinstance(value, Complex) else (value,)
        return parts + tag if self.reducer.is_nan or self.reducer.keyed else parts

    def value(self, state: FoldState) -> Scalar:
        """Return the value in a state, without any position or key."""
        return Complex(*state[:2]) if is_complex(self.dtype) else state[0]

    def fold(self, first: FoldState, second: FoldState) -> FoldState:
        """Return the fold of two states. In a search, a tie goes to the lesser position."""
        combine, _, is_nan, keyed = self.reducer
        dtype, x, y = self.dtype, self.value(first), self.value(second)
        if is_nan is None:
            both = self.state(combine.emit([x, y], dtype, dtype), first[-1])
            if not keyed:
                return both
            return select(
                first[-1] == second[-1], both, select(first[-1] < second[-1], second, first)
            )

        def beats(a: Scalar, b: Scalar) -> Expr:
            a_nan, b_nan = (is_nan.emit([v], dtype, BOOL) for v in (a, b))
            return ~b_nan & (a_nan | combine.emit([a, b], dtype, BOOL))

        return select(beats(y, x) | (~beats(x, y) & (second[-1] < first[-1])), second, first)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: BodyTemplate,
    values: tuple[int, ...],
    reducer: Reducer,
    outputs: tuple[int, ...],
) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        emitter = FoldEmitter(reducer, body.instructions[values[0]].dtype)
        fold_cost = reducer.combine.cost(emitter.dtype) * target.slowdown(emitter.dtype)
        thread = ReduceCoordinates(shader)
        along, rank, output, active = thread.along, thread.rank, thread.output, thread.active
        total = Var(emitter.identity)
        with when(active):
            kept = coordinates(shader, body, 0, output)
            start, stop = thread.span(thread.split)

            def element(index: Expr, valid: Expr) -> FoldState:
                point = PointEvaluator(
                    shader, body, kept + coordinates(shader, body, 1, index), valid
                )
                position = point.real(values[1]) if len(values) > 1 else index
                return emitter.state(point.values[values[0]], position)

            with counting(start + rank, stop, along * RUN) as first:
                run = Var(emitter.identity)
                if cost(body.instructions, target) + RUN * fold_cost <= 2 * UNROLL_COST:
                    for k in range(RUN):
                        index = first + along * k
                        state = element(smaller(index, stop - 1), index < stop)
                        run.set(select(index < stop, emitter.fold(run.get(), state), run.get()))
                else:
                    with counting(first, smaller(stop, first + along * RUN), along) as index:
                        run.set(emitter.fold(run.get(), element(index, active)))
                total.set(emitter.fold(total.get(), run.get()))

        shared = Shared(emitter.identity, THREADS)
        half = Var(along >> 1)
        with loop():
            distance = half.get()
            leave_if(distance == 0)
            with when((rank >= distance) & (rank < distance * 2)):
                shared[lane] = total.get()
            barrier()
            with when(rank < distance):
                total.set(
                    emitter.fold(total.get(), shared[lane + (distance << thread.across_bits)])
                )
            half.set(distance >> 1)

        with when(active & (rank == 0)):
            state, position = total.get(), thread.split * parameter("outputs") + output
            if reducer.is_nan or reducer.keyed:
                shader.store(outputs[-1], position, state[-1].to(buffers[outputs[-1]].dtype))
            if not reducer.is_nan or len(outputs) > 1:
                shader.store(outputs[0], position, emitter.value(state))

    return build(target, buffers, kernel)

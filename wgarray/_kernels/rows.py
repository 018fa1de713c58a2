"""The kernel for work that alternates between rows and their reductions, such as a softmax.

A thread group keeps one row in registers, so that memory is read once and written once. It makes
one pass along the row, called a phase, for each fold, and a last one for the stores. After a fold,
the group's invocations combine their totals so that each of them has the result.

A row is all that one result of a reduction folds, so it may be a column, or a channel of a batch.
The geometry and the order of each fold are those of `reduce`, so fusing changes no bit.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from wgarray import _dtypes
from wgarray._codegen.body import (
    Access,
    Body,
    BodyTemplate,
    Instruction,
    PointEvaluator,
    coordinates,
    cost,
    make_template,
)
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build
from wgarray._codegen.step import Binder, Block, Launch, Place, Step
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope, statement
from wgarray._dtypes import DType
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.reduce import (
    RUN,
    FoldEmitter,
    FoldState,
    ReduceCoordinates,
    ReduceGeometry,
    ReduceStep,
    bind_geometry,
)
from wgarray._layouts import CACHE_SIZE, Shape, dense, moving_strides
from wgarray._shader_source import ShaderSource

# With fewer than MIN_POINTS, compiling one more shader costs more than fusing saves, unless it
# replaces MANY_STEPS. With fewer than FEW_POINTS, fusing is not tried.
MIN_POINTS = 1 << 16
MANY_STEPS = 4
FEW_POINTS = 512
MIN_ADJACENT = 8  # the fewest neighbours in memory that a row in several pieces must have in each
MAX_RUNS = 4  # the most runs for one invocation
MAX_LENGTH = MAX_RUNS * RUN * THREADS  # the longest row
MAX_HELD_WORDS = 128  # the most words that an invocation keeps; a GPU gives it about 256 registers
# Unrolling makes a softmax a sixth faster on an H100, but a third slower if it must test for the
# row's end or costs more than this.
MAX_UNROLLED_COST = 4000


class RowStep(ElementwiseStep):
    """An elementwise step whose body may also fold along rows.

    Its `axes` run along a row, and the `kept` ones number the rows. A value that is the same
    all along a row, as a fold is, may be stored through a place whose strides there are zero.
    """

    def __init__(
        self, body: Body, stores: list[Store], axes: Shape, geometry: ReduceGeometry
    ) -> None:
        super().__init__(body, stores)
        self.axes = axes
        self.kept = [axis for axis in range(len(body.shape)) if axis not in axes]
        self.geometry = geometry

    def copy(self) -> "RowStep":
        return RowStep(self.body.copy(), list(self.stores), self.axes, self.geometry)

    @property
    def runs(self) -> int:
        """The runs for each invocation, rounded up to a power of two to need fewer shaders."""
        return 1 << (self.geometry.span // (self.geometry.along * RUN) - 1).bit_length()

    def varies(self, place: Place) -> bool:
        """Return whether a place moves along a row."""
        return any(place.strides[axis] for axis in self.axes)

    def unshared(self) -> set[Block]:
        """Return the blocks whose values only the invocation that stores them can be sure of.

        It updates a row's value in place, perhaps before the others of its group have loaded it.
        """
        updated = {s.place.block for s in self.stores if not self.varies(s.place)}
        updated.intersection_update(self.reads())
        return updated | {
            s.place.block
            for s in self.stores
            if any(load.detail.block in updated for load in self.body.loads(s.operands))
        }

    def is_practical(self, steps: int) -> bool:
        """Return whether it should replace so many steps.

        No store may be packed, and all must fit in registers and workgroup memory.
        """
        if steps < MANY_STEPS and math.prod(self.body.shape) < MIN_POINTS:
            return False
        if any(store.place.dtype.itemsize < 4 for store in self.stores):
            return False
        instructions = self.body.instructions
        varying = _varying(instructions, self.varies)
        phases = _phases(instructions, self.body.needed(self.operands()), self.operands(), varying)
        folded = {instructions[phase[1][0]].dtype for phase in phases[:-1]}
        if sum(2 * THREADS * max(4, dtype.itemsize) for dtype in folded) > Target().workgroup_bytes:
            return False
        for split in range(1, len(phases)):
            later = {n for phase in phases[split:] for n in _uses(instructions, phase)}
            live = [n for numbers, _ in phases[:split] for n in numbers if n in later]
            words = sum(_dtypes.word_count(instructions[n].dtype) for n in live)
            if words * self.runs * RUN > MAX_HELD_WORDS:
                return False
        return True

    def launch(self, binder: Binder) -> Launch:
        shape, places = self.body.shape, [(store.place, "write") for store in self.stores]
        groups = [self.kept, self.axes]
        template, values, accesses = make_template(
            self.body, self.operands(), places, groups, binder
        )
        count = bind_geometry(binder, self.geometry, shape, groups)
        writes = tuple(zip(accesses, values))
        is_full = math.prod(shape[a] for a in self.axes) == self.geometry.along * self.runs * RUN
        source = _source(
            binder.target,
            binder.buffers(),
            template,
            writes,
            int(self.geometry.across) if self.geometry.along > 1 else 1,
            int(self.geometry.along),
            int(self.runs),
            is_full,
        )
        return binder.launch(source, count)


def _is_simple(step: ElementwiseStep) -> bool:
    """Return whether a step's stores are plain, and no position depends on a value.

    A row step needs this, because its spare invocations repeat their neighbours' work.
    """
    stores = all(store.plain for store in step.stores)
    return stores and not any(load.arguments for load in step.body.loads(step.operands()))


def _stores_coalesce(shape: Shape, axes: Shape, across: int) -> bool:
    """Return whether neighbouring invocations of a reduction get neighbouring points in C order."""
    moving = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1]
    last = list(takewhile(lambda axis: (axis in axes) == (across == 1), moving))
    is_trailing = across == 1 and not set(axes).intersection(moving[len(last) :])
    return is_trailing or math.prod(shape[axis] for axis in last) >= MIN_ADJACENT


def as_row_step(step: Step) -> RowStep | None:
    """Return a reduction as a row step, or None if the step cannot be one."""
    if type(step) is not ReduceStep or len(step.values) > 1 or step.reducer.is_nan:
        return None
    shape, geometry, ((block, dtype),) = step.body.shape, step.geometry, step.outputs
    if math.prod(shape) < min(MIN_POINTS, FEW_POINTS) or geometry.splits > 1:
        return None
    axes, body = tuple(step.axes), step.body.copy()
    if geometry.span > MAX_RUNS * RUN * geometry.along:
        return None
    if not _stores_coalesce(shape, axes, geometry.across):
        return None
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    place = Place(block, dtype, moving_strides(dense(kept, dtype)))
    fold = body.add(Instruction("fold", dtype, step.reducer, (step.values[0],)))
    found = RowStep(body, [Store(place, fold)], axes, geometry)
    return found if _is_simple(found) else None


def is_small_fold(step: Step) -> bool:
    """Return whether a step folds so little that joining it pays even if it shares no data."""
    if not isinstance(step, RowStep) or math.prod(step.body.shape) >= MIN_POINTS:
        return False
    return any(x.kind == "fold" for x in step.body.instructions)


def in_loop_of(step: Step, rows: RowStep) -> RowStep | None:
    """Return a step as a new row step with the loop of `rows`, so that the two can be joined.

    The step must loop over the same points, or have one point for each row. Return None if it does
    not, or if it cannot be a row step.
    """
    shape, axes = rows.body.shape, rows.axes
    if not rows.unshared().isdisjoint(step.reads()):
        return None
    if type(step) is not ElementwiseStep:
        found = as_row_step(step)
        if not found or (found.body.shape, found.axes) != (shape, axes):
            return None
        return found if found.geometry == rows.geometry else None
    if not _is_simple(step):
        return None
    if step.body.shape == shape:
        return RowStep(step.body.copy(), list(step.stores), axes, rows.geometry)
    own = [axis for axis, length in enumerate(step.body.shape) if length > 1]
    theirs = [axis for axis in rows.kept if shape[axis] > 1]
    if [step.body.shape[a] for a in own] != [shape[a] for a in theirs]:
        return None
    # One invocation stores for its thread group, and the others might not have loaded yet.
    if not set(step.writes()).isdisjoint(rows.reads()):
        return None

    def moved(place: Place) -> Place:
        strides: dict[int, int] = {b: place.strides[a] for a, b in zip(own, theirs)}
        return place._replace(strides=tuple(strides.get(axis, 0) for axis in range(len(shape))))

    body, numbers = Body(shape), list[int]()
    for kind, dtype, detail, arguments in step.body.instructions:
        detail = moved(detail) if isinstance(detail, Place) else detail
        numbers.append(
            body.add(Instruction(kind, dtype, detail, tuple(numbers[n] for n in arguments)))
        )
    stores = [Store(moved(store.place), numbers[store.value]) for store in step.stores]
    return RowStep(body, stores, axes, rows.geometry)


def _varying(instructions: Sequence[Instruction], moves: Callable[..., bool]) -> set[int]:
    """Return the instructions whose values differ along a row.

    `moves` says whether the place or the access of a load has a stride along the row.
    """
    found: set[int] = set()
    for number, (kind, _, detail, arguments) in enumerate(instructions):
        if (
            moves(detail)
            if kind in ("load", "position")
            else kind != "fold" and found & {*arguments}
        ):
            found.add(number)
    return found


_Phase = tuple[list[int], Shape]  # the instructions of one pass along the row, and its results


def _phases(
    instructions: Sequence[Instruction],
    needed: Sequence[int],
    stored: Sequence[int],
    varying: set[int],
) -> list[_Phase]:
    """Return a phase for each fold, and a last one for the stores. Nothing is computed twice."""
    folds = [instructions[n].arguments for n in needed if instructions[n].kind == "fold"]
    phases, left = [], set(varying)
    for results in (*folds, tuple(stored)):
        wanted = left.intersection(results)
        for number in reversed(needed):
            if number in wanted:
                wanted |= left.intersection(instructions[number].arguments)
        left -= wanted
        phases.append((sorted(wanted), results))
    return phases


def _uses(instructions: Sequence[Instruction], phase: _Phase) -> set[int]:
    """Return the instructions whose values a phase reads."""
    return {n for number in phase[0] for n in instructions[number].arguments} | {*phase[1]}


def _held(instructions: Sequence[Instruction], phases: list[_Phase]) -> list[int]:
    """Return the instructions that one phase computes and a later one uses."""
    computed = {number for numbers, _ in phases for number in numbers}
    return sorted({n for p in phases for n in (_uses(instructions, p) & computed) - {*p[0]}})


class _RegisterArray:
    """A local WGSL array, with a value for each of an invocation's elements of the row."""

    def __init__(self, model: Scalar, length: int) -> None:
        self._is_complex = isinstance(model, Complex)
        self._arrays = [(scope().fresh_name("held"), x.type) for x in self._parts(model)]
        for name, kind in self._arrays:
            statement(f"var {name}: array<{kind.name}, {length}>;")

    def _parts(self, value: Scalar) -> tuple[Expr, ...]:
        return value if isinstance(value, Complex) else (value,)

    def __getitem__(self, position: Expr) -> Scalar:
        parts = [kind.let(f"{name}[{position}]") for name, kind in self._arrays]
        return Complex(*parts) if self._is_complex else parts[0]

    def __setitem__(self, position: Expr, value: Scalar) -> None:
        for (name, _), x in zip(self._arrays, self._parts(value)):
            statement(f"{name}[{position}] = {x};")


def _all_reduce(
    lane: Expr,
    across: int,
    along: int,
    emitter: FoldEmitter,
    total: FoldState,
    shared: list[Shared[FoldState]],
) -> FoldState:
    """Fold the totals of a row's invocations, which are `across` apart, and give each the result.

    The order is that of the tree in `reduce`, but this needs just two barriers.
    """

    def tree(cells: Shared[FoldState], first: Expr, count: int, step: int) -> FoldState:
        found = [cells[first + k * step * across] for k in range(count)]
        while len(found) > 1:
            found = list(map(emitter.fold, found[: len(found) // 2], found[len(found) // 2 :]))
        return found[0]

    if along == 1:
        return total
    rank, width = lane >> across.bit_length() - 1 & along - 1, 1 << (along.bit_length() - 1) // 2
    shared[0][lane] = total
    barrier()
    with when(rank < width):
        shared[1][lane] = tree(shared[0], lane, along // width, width)
    barrier()
    return tree(shared[1], lane & ~((along - 1) * across), width, 1)


def _repeat(count: int, unrolled: bool) -> Iterator[Expr]:
    """Run the body of a `for` statement `count` times, either unrolled or as a WGSL loop."""
    if unrolled:
        yield from map(u32, range(count))
        return
    with counting(u32(0), count) as index:
        yield index


@functools.lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: BodyTemplate,
    writes: tuple[tuple[Access, int], ...],
    across: int,
    along: int,
    runs: int,
    is_full: bool,
) -> ShaderSource:
    """Return the shader. If `is_full`, a row exactly fills its group, so its end needs no test."""
    instructions = body.instructions
    unrolled = is_full and runs * RUN * cost(instructions, target) <= MAX_UNROLLED_COST

    def moves(access: Access) -> bool:
        return any(body.patterns[access.pattern][body.ranks[0] :])

    varying = _varying(instructions, moves)
    phases = _phases(instructions, range(len(instructions)), [n for _, n in writes], varying)

    def kernel(shader: Shader) -> None:
        thread, length = ReduceCoordinates(shader), shader.parameter("length")
        row = coordinates(shader, body, 0, smaller(thread.output, shader.parameter("outputs") - 1))
        held = {
            n: _RegisterArray(constant(0, instructions[n].dtype), runs * RUN)
            for n in _held(instructions, phases)
        }
        whole = PointEvaluator(shader, body, row + [u32(0)] * body.ranks[1], thread.active, ())
        shared: dict[DType, list[Shared[FoldState]]] = {}

        def element(phase: _Phase, run: Expr, k: Expr) -> tuple[PointEvaluator, Expr]:
            """Emit a phase for element `k` of a run. Return it, and whether it is in the row."""
            held_at = run * RUN + k
            index = thread.rank + along * held_at
            where = row + coordinates(
                shader, body, 1, index if is_full else smaller(index, length - 1)
            )
            point = PointEvaluator(shader, body, where, thread.active, ())
            earlier = (_uses(instructions, phase) & varying).difference(phase[0])
            point.values |= whole.values | {n: held[n][held_at] for n in sorted(earlier)}
            point.evaluate(phase[0])
            for number in held.keys() & phase[0]:
                held[number][held_at] = point.values[number]
            return point, constant(True, _dtypes.BOOL) if is_full else index < length

        def fold(instruction: Instruction, phase: _Phase) -> Scalar:
            """Emit the phase of one fold, and return the fold of the whole row."""
            emitter = FoldEmitter(instruction.detail, instruction.dtype)
            total = Var(emitter.identity)
            for run in _repeat(runs, unrolled):
                part = Var(emitter.identity)
                for k in _repeat(RUN, unrolled):
                    point, inside = element(phase, run, k)
                    state = emitter.state(point.values[phase[1][0]])
                    part.set(select(inside, emitter.fold(part.get(), state), part.get()))
                total.set(emitter.fold(total.get(), part.get()))
            if emitter.dtype not in shared:
                shared[emitter.dtype] = [Shared(emitter.identity, THREADS) for _ in range(2)]
            return emitter.value(
                _all_reduce(shader.lane, across, along, emitter, total.get(), shared[emitter.dtype])
            )

        remaining = iter(phases)
        for number, instruction in enumerate(instructions):
            if instruction.kind == "fold":
                whole.values[number] = fold(instruction, next(remaining))
            elif number not in varying:
                whole.evaluate([number])
        with when(thread.active):
            for held_at in _repeat(runs * RUN, unrolled):
                point, inside = element(phases[-1], u32(0), held_at)
                with when(inside):
                    for access, number in writes:
                        if moves(access):
                            shader.store(
                                access.buffer, point.position(access), point.values[number]
                            )
            with when(thread.rank == 0):
                for access, number in writes:
                    if not moves(access):
                        shader.store(access.buffer, whole.position(access), whole.values[number])

    return build(target, buffers, kernel)

"""The kernel that evaluates a body at each point of a loop and stores the results.

The loop's axes are put in the order of the output's memory. A workgroup then takes a run of
consecutive points, of which each invocation takes UNROLL, or fewer if the body is long. If the body
is short and an operand is transposed relative to the output, it takes a square tile instead.

An output of 8- or 16-bit elements that fills its block is written a whole word at a time. So is
one whose rows are runs in memory, but for the ends of each row. Those, and any other such output,
need atomics, because invocations share their words.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.body import (
    Access,
    Body,
    BodyTemplate,
    PointEvaluator,
    coordinates,
    cost,
    make_template,
)
from wgarray._codegen.scalar.tracing import when
from wgarray._codegen.scalar.value import Expr, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, per_word, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

# The points that one invocation takes. On an H100, four reach 2.7 TB/s and one reaches 2.5.
UNROLL = 4
# A body that costs more than this is limited by arithmetic; unrolling it only slows the compiler.
UNROLL_COST = 48
TILE = 32  # the side of the square that one workgroup takes when an operand is transposed
# A row of this many narrow elements is written by words. In a shorter one, most words are shared.
MIN_WORDWISE_ROW = 16

# The coordinates of each of an invocation's points, and whether that point is within the loop.
_Points = list[tuple[list[Expr], Expr]]


class Store(NamedTuple):
    """A write at each point of a loop. Its integers are the numbers of instructions of the body."""

    place: Place
    value: int
    extra: int | None = None  # a uint32 added to the position
    condition: int | None = None  # a bool without which nothing is written
    atomic: str = ""  # "Max" or "Add" to fold a uint32 into what is there, in any order

    @property
    def operands(self) -> list[int]:
        """The instructions whose values the store needs."""
        return [x for x in (self.value, self.extra, self.condition) if x is not None]

    @property
    def plain(self) -> bool:
        """Whether every point simply overwrites the element that the place gives it."""
        return self.extra is None and self.condition is None and not self.atomic

    def renumbered(self, numbers: dict[int, int]) -> "Store":
        """Return the store with each instruction's number replaced as `numbers` says."""
        extra, condition = (x if x is None else numbers[x] for x in (self.extra, self.condition))
        return self._replace(value=numbers[self.value], extra=extra, condition=condition)


class _BoundStore(NamedTuple):
    """A `Store` as its shader sees it, with nothing that differs between plans."""

    access: Access
    store: Store  # with None for its place
    whole_words: bool  # whether packed elements are written a word at a time


class ElementwiseStep(Step):
    """Evaluates a body and does some stores. An invocation's loads all precede its stores."""

    def __init__(self, body: Body, stores: list[Store]) -> None:
        self.body = body
        self.stores = stores

    def operands(self) -> list[int]:
        """Return the instructions whose values the stores need."""
        return [number for store in self.stores for number in store.operands]

    def reads(self) -> list[Block]:
        return [load.detail.block for load in self.body.loads(self.operands())]

    def writes(self) -> list[Block]:
        return [store.place.block for store in self.stores]

    def donors(self, output: Block) -> list[Block]:
        shape, loads = self.body.shape, self.body.loads(self.operands())
        mine = [store for store in self.stores if store.place.block is output]
        if len(mine) > 1 or not (mine[0].plain and mine[0].place.fills(shape)):
            return []
        # Spare invocations repeat the last point, and could follow an index that was overwritten.
        if any(load.arguments for load in loads):
            return []
        unfit = set(self.writes())
        for load in loads:
            if load.dtype != mine[0].place.dtype or not load.detail.fills(shape):
                unfit.add(load.detail.block)
        return [load.detail.block for load in loads if load.detail.block not in unfit]

    def launch(self, binder: Binder) -> Launch:
        shape = self.body.shape
        # Visit memory in the first output's order, or in C order if any is written word by word.
        words = [
            s.plain and s.place.dtype.itemsize < 4 and s.place.fills_words(shape)
            for s in self.stores
        ]
        leader = self.stores[words.index(True) if any(words) else 0].place
        moving = [axis for axis, size in enumerate(shape) if size > 1]
        axes = sorted(moving, key=lambda axis: -abs(leader.strides[axis]))
        # Tiles cannot write whole words if a word may straddle two rows.
        is_ragged = any(words) and axes and shape[axes[-1]] % UNROLL
        other = None if is_ragged else self._transposed_axis(axes)
        if other is not None:
            axes.remove(other)
            axes.insert(-1, other)
        outputs = []
        for store, whole in zip(self.stores, words):
            shares_words = store.place.dtype.itemsize < 4 and not whole
            outputs.append((store.place, "atomic" if shares_words or store.atomic else "write"))
        operands = self.operands()
        template, numbers, accesses = make_template(self.body, operands, outputs, [axes], binder)
        renumbered = dict(zip(operands, numbers))
        writes = tuple(
            _BoundStore(access, store.renumbered(renumbered)._replace(place=None), whole)  # type: ignore[arg-type]
            for access, store, whole in zip(accesses, self.stores, words)
        )
        tiled = other is not None and cost(template.instructions, binder.target) <= UNROLL_COST
        count = math.prod(shape)
        if not tiled and not any(words) and self._fills_rows(template, accesses):
            length = binder.values[f"size0_{template.ranks[0] - 1}"].plus
            if length >= MIN_WORDWISE_ROW:
                width = per_word(leader.dtype)
                across = ceil_div(length + width - 1, width)  # a row may start anywhere in a word
                binder.set(across=across, count=(count := count // length * across))
                source = _row_source(binder.target, binder.buffers(), template, writes)
                return binder.launch(source, ceil_div(count, THREADS))
        source, unroll = _source(binder.target, binder.buffers(), template, writes, tiled)
        if tiled:
            rank = template.ranks[0]
            rows, columns = (binder.values[f"size0_{rank - back}"].plus for back in (2, 1))
            down, across = ceil_div(rows, TILE), ceil_div(columns, TILE)
            binder.set(down=down, across=across)
            count = count // (rows * columns) * down * across
        binder.set(count=count)
        return binder.launch(source, count if tiled else ceil_div(count, THREADS * unroll))

    def _fills_rows(self, template: BodyTemplate, accesses: list[Access]) -> bool:
        """Return whether each invocation may write one word of a row of each narrow output."""
        size = self.stores[0].place.dtype.itemsize
        if size >= 4 or not all(
            store.plain
            and store.place.dtype.itemsize == size
            and template.patterns[x.pattern][-1] == 1
            for store, x in zip(self.stores, accesses)
        ):
            return False
        # The outputs' words hold different points, and each also evaluates points of its
        # neighbours, which may have been overwritten and so must not be followed as indices.
        loads, written = self.body.loads(self.operands()), [x.slot for x in self.writes()]
        is_in_place = any(load.detail.block.slot in written for load in loads)
        return not is_in_place or (len(written) == 1 and not any(x.arguments for x in loads))

    def _transposed_axis(self, axes: list[int]) -> int | None:
        """Return an axis along which a load is contiguous, though it is strided along the last.

        Return None if there is none, or if either axis is shorter than a tile.
        """
        shape = self.body.shape
        if len(axes) > 1 and shape[axes[-1]] >= TILE:
            for load in self.body.loads(self.operands()):
                strides = load.detail.strides
                for axis in axes[:-1]:
                    if abs(strides[axis]) == 1 < abs(strides[axes[-1]]) and shape[axis] >= TILE:
                        return axis
        return None


def _linear_points(
    shader: Shader, body: BodyTemplate, unroll: int, packing: int
) -> tuple[Expr, _Points]:
    """Return whether an invocation has work, and its points among a workgroup's run of them."""
    count = shader.parameter("count")
    # An invocation that fills whole words takes neighbouring points. Otherwise those go to
    # neighbouring invocations, whose loads then coalesce.
    lane, step = (shader.lane * unroll, 1) if packing > 1 else (shader.lane, THREADS)
    first = shader.group * (THREADS * unroll) + lane
    indices = [first + k * step if k else first for k in range(unroll)]
    points = [(coordinates(shader, body, 0, smaller(i, count - 1)), i < count) for i in indices]
    return first < count, points


def _tiled_points(shader: Shader, body: BodyTemplate, packing: int) -> tuple[Expr, _Points]:
    """Return whether an invocation has work, and its points in a square of the last two axes.

    With such a square for each workgroup, both the loads and the stores use whole cache lines.
    """
    rank, parameter = body.ranks[0], shader.parameter
    rows, columns = parameter(f"size0_{rank - 2}"), parameter(f"size0_{rank - 1}")
    outer = [parameter(f"size0_{axis}") for axis in range(1, rank - 2)]
    *others, down, across = unravel(shader.group, [*outer, parameter("down"), parameter("across")])
    width = TILE // UNROLL
    row, column = down * TILE + shader.lane / width, shader.lane & width - 1
    first, step = (column * UNROLL, 1) if packing > 1 else (column, width)
    indices = [across * TILE + first + k * step for k in range(UNROLL)]
    points = [([*others[: rank - 2], row, smaller(i, columns - 1)], i < columns) for i in indices]
    return (shader.group < parameter("count")) & (row < rows), points


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: BodyTemplate,
    writes: tuple[_BoundStore, ...],
    tiled: bool,
) -> tuple[ShaderSource, int]:
    """Return the shader, and the number of points that each invocation takes."""
    packing = max(per_word(buffers[w.access.buffer].dtype) if w.whole_words else 1 for w in writes)
    unroll = UNROLL if cost(body.instructions, target) <= UNROLL_COST else packing

    def kernel(shader: Shader) -> None:
        active, located = (
            _tiled_points(shader, body, packing)
            if tiled
            else _linear_points(shader, body, unroll, packing)
        )
        with when(active):
            valid = [ok for _, ok in located]
            points = [PointEvaluator(shader, body, where, ok) for where, ok in located]
            for access, store, whole_words in writes:
                width = per_word(buffers[access.buffer].dtype) if whole_words else 1
                for k in range(0, unroll, width):
                    point = points[k]
                    wanted = (
                        valid[k]
                        if store.condition is None
                        else valid[k] & point.real(store.condition)
                    )
                    with when(wanted):
                        position = point.position(access)
                        if store.extra is not None:
                            position += point.real(store.extra)
                        if whole_words:
                            word = [each.real(store.value) for each in points[k : k + width]]
                            shader.store_word(access.buffer, position, word)
                        elif store.atomic:
                            shader.atomic(
                                store.atomic, access.buffer, position, point.real(store.value)
                            )
                        else:
                            shader.store(access.buffer, position, point.values[store.value])

    return build(target, buffers, kernel), unroll


@lru_cache(CACHE_SIZE)
def _row_source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: BodyTemplate,
    writes: tuple[_BoundStore, ...],
) -> ShaderSource:
    """Return the shader in which an invocation takes one word of a row of each narrow output."""
    rank, width = body.ranks[0], per_word(buffers[writes[0].access.buffer].dtype)

    def kernel(shader: Shader) -> None:
        index, parameter = shader.group * THREADS + shader.lane, shader.parameter
        with when(is_active := index < parameter("count")):
            *outer, length = (parameter(f"size0_{axis}") for axis in range(rank))
            *row, word = unravel(index, [*outer, parameter("across")][1:])
            origin = PointEvaluator(shader, body, [*row, u32(0)], is_active, ())
            for access, store, _ in writes:
                needed = {store.value}
                for number in range(store.value, -1, -1):
                    needed.update(body.instructions[number].arguments if number in needed else ())
                start = origin.position(access)
                first = word * width - (start & width - 1)  # a column before the row wraps round
                columns = [first + k for k in range(width)]
                valid = [column < length for column in columns]
                places = [[*row, smaller(column, length - 1)] for column in columns]
                values = [
                    PointEvaluator(shader, body, where, ok, sorted(needed)).real(store.value)
                    for where, ok in zip(places, valid)
                ]
                with when(valid[0] | valid[-1]):
                    shader.store_word(access.buffer, start + first, values, valid)

    return build(target, buffers, kernel)

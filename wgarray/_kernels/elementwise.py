"""The kernel that evaluates a body at each point of a loop and stores the results."""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.body import Access, Body, Outline, Point, coordinates, cost, outline
from wgarray._codegen.scalar.tracing import when
from wgarray._codegen.scalar.value import Expr, smaller
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, per_word, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

# Four elements an invocation reach 2.7 TB/s on an H100, and one reaches 2.5.
UNROLL = 4
# A body that costs more than this is limited by arithmetic; unrolling it only slows the compiler.
UNROLL_COST = 48
TILE = 32  # its square is what one workgroup takes

_Points = list[tuple[list[Expr], Expr]]  # an invocation's coordinates, and whether each is wanted


class Store(NamedTuple):
    """A write at each point. The integers number instructions of the body."""

    place: Place
    value: int
    extra: int | None = None  # a uint32 added to the position
    condition: int | None = None
    atomic: str = ""  # "Max" or "Add": fold a uint32 into what is there, in any order

    @property
    def operands(self) -> list[int]:
        return [x for x in (self.value, self.extra, self.condition) if x is not None]

    @property
    def plain(self) -> bool:
        return self.extra is None and self.condition is None and not self.atomic

    def renumbered(self, numbers: dict[int, int]) -> "Store":
        extra, condition = (x if x is None else numbers[x] for x in (self.extra, self.condition))
        return self._replace(value=numbers[self.value], extra=extra, condition=condition)


class _Write(NamedTuple):
    access: Access
    store: Store  # without its place
    whole_words: bool


class ElementwiseStep(Step):
    """All loads of an invocation come before its stores."""

    def __init__(self, body: Body, stores: list[Store]) -> None:
        self.body = body
        self.stores = stores

    def operands(self) -> list[int]:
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
        if any(load.arguments for load in loads):  # spare invocations could follow a stale index
            return []
        unfit = set(self.writes())
        for load in loads:
            if load.dtype != mine[0].place.dtype or not load.detail.fills(shape):
                unfit.add(load.detail.block)
        return [load.detail.block for load in loads if load.detail.block not in unfit]

    def launch(self, binder: Binder) -> Launch:
        shape = self.body.shape
        # Walk memory in the order of the output, or in C order if one is written word by word.
        words = [
            s.plain and s.place.dtype.itemsize < 4 and s.place.fills(shape) for s in self.stores
        ]
        leader = self.stores[words.index(True) if any(words) else 0].place
        moving = [axis for axis, size in enumerate(shape) if size > 1]
        axes = sorted(moving, key=lambda axis: -abs(leader.strides[axis]))
        is_ragged = any(words) and axes and shape[axes[-1]] % UNROLL  # rows would share words
        other = None if is_ragged else self._crossing_axis(axes)
        if other is not None:
            axes.remove(other)
            axes.insert(-1, other)
        outputs = []
        for store, whole in zip(self.stores, words):
            shares_words = store.place.dtype.itemsize < 4 and not whole
            outputs.append((store.place, "atomic" if shares_words or store.atomic else "write"))
        operands = self.operands()
        stripped, numbers, accesses = outline(self.body, operands, outputs, [axes], binder)
        renumbered = dict(zip(operands, numbers))
        writes = tuple(
            _Write(access, store.renumbered(renumbered)._replace(place=None), whole)  # type: ignore[arg-type]
            for access, store, whole in zip(accesses, self.stores, words)
        )
        tiled = other is not None and cost(stripped.instructions, binder.target) <= UNROLL_COST
        source, unroll = _source(binder.target, binder.buffers(), stripped, writes, tiled)
        count = math.prod(shape)
        if tiled:
            rank = stripped.ranks[0]
            rows, columns = (binder.values[f"size0_{rank - back}"].plus for back in (2, 1))
            down, across = ceil_div(rows, TILE), ceil_div(columns, TILE)
            binder.set(down=down, across=across)
            count = count // (rows * columns) * down * across
        binder.set(count=count)
        return binder.launch(source, count if tiled else ceil_div(count, THREADS * unroll))

    def _crossing_axis(self, axes: list[int]) -> int | None:
        """An axis along which some load is contiguous, while it strides along the last one."""
        shape = self.body.shape
        if len(axes) > 1 and shape[axes[-1]] >= TILE:
            for load in self.body.loads(self.operands()):
                strides = load.detail.strides
                for axis in axes[:-1]:
                    if abs(strides[axis]) == 1 < abs(strides[axes[-1]]) and shape[axis] >= TILE:
                        return axis
        return None


def _in_line(shader: Shader, body: Outline, unroll: int, packing: int) -> tuple[Expr, _Points]:
    count = shader.parameter("count")
    # An invocation that fills words takes neighbours; otherwise neighbours go to other lanes.
    lane, step = (shader.lane * unroll, 1) if packing > 1 else (shader.lane, THREADS)
    first = shader.group * (THREADS * unroll) + lane
    indices = [first + k * step if k else first for k in range(unroll)]
    points = [(coordinates(shader, body, 0, smaller(i, count - 1)), i < count) for i in indices]
    return first < count, points


def _in_tiles(shader: Shader, body: Outline, packing: int) -> tuple[Expr, _Points]:
    """A workgroup takes a square of the last two axes, so both sides use whole cache lines."""
    rank, parameter = body.ranks[0], shader.parameter
    rows, columns = parameter(f"size0_{rank - 2}"), parameter(f"size0_{rank - 1}")
    outer = [parameter(f"size0_{axis}") for axis in range(1, rank - 2)]
    *others, down, across = unravel(shader.group, [*outer, parameter("down"), parameter("across")])
    width = TILE // UNROLL
    row, seat = down * TILE + shader.lane / width, shader.lane & width - 1
    first, step = (seat * UNROLL, 1) if packing > 1 else (seat, width)
    indices = [across * TILE + first + k * step for k in range(UNROLL)]
    points = [([*others[: rank - 2], row, smaller(i, columns - 1)], i < columns) for i in indices]
    return (shader.group < parameter("count")) & (row < rows), points


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    body: Outline,
    writes: tuple[_Write, ...],
    tiled: bool,
) -> tuple[ShaderSource, int]:
    packing = max(per_word(buffers[w.access.buffer].dtype) if w.whole_words else 1 for w in writes)
    unroll = UNROLL if cost(body.instructions, target) <= UNROLL_COST else packing

    def kernel(shader: Shader) -> None:
        busy, places = (
            _in_tiles(shader, body, packing) if tiled else _in_line(shader, body, unroll, packing)
        )
        with when(busy):
            valid = [ok for _, ok in places]
            points = [Point(shader, body, where, ok) for where, ok in places]
            for access, store, whole_words in writes:
                width = per_word(buffers[access.buffer].dtype) if whole_words else 1
                for k in range(0, unroll, width):
                    values = points[k].values
                    wanted = (
                        valid[k] if store.condition is None else valid[k] & values[store.condition]
                    )
                    with when(wanted):
                        position = points[k].position(access)
                        if store.extra is not None:
                            position += values[store.extra]
                        if whole_words:
                            word = [point.values[store.value] for point in points[k : k + width]]
                            shader.store_word(access.buffer, position, word)
                        elif store.atomic:
                            shader.atomic(
                                store.atomic, access.buffer, position, values[store.value]
                            )
                        else:
                            shader.store(access.buffer, position, values[store.value])

    return build(target, buffers, kernel), unroll

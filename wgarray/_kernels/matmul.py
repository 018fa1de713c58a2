"""The tiled matrix product.

A workgroup computes one square tile of the result. It walks K in slices, which it keeps in two
alternating halves of workgroup memory while it fetches the next slice into registers. Operands are
read through their strides, so a transposed or sliced one needs no copy.

A slice is stored as quads of four rows (or columns) that lie a quarter of the tile apart. Each
invocation thus writes whole quads, and neighbouring lanes touch neighbouring addresses.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray import _view
from wgarray._dtypes import UINT32, DType
from wgarray._kernels.code import Target, declare, statement
from wgarray._kernels.scalar.tracing import Var, counting, when
from wgarray._kernels.scalar.value import (
    Val,
    machine,
    machine_dtype,
    multiply_add,
    select,
    smaller,
    u32,
)
from wgarray._kernels.shader import Shader, Slot, Source, barrier, build, unravel
from wgarray._kernels.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._view import CACHE_SIZE, Shape

MAX_DEPTH = 8192  # of K per workgroup; bounds the loop count and the rounding error
MIN_DEPTH = 256  # a shorter share of K does not repay summing the shares
ENOUGH_GROUPS = 128


class Tile(NamedTuple):
    lanes: int  # invocations along each side
    quads: int  # per invocation, along each side
    depth: int  # of one slice of K

    @property
    def side(self) -> int:
        return 4 * self.lanes * self.quads

    @property
    def pitch(self) -> int:
        """Quads from one k to the next. The spare one spreads stores over the memory banks."""
        return self.lanes * self.quads + 1

    def shared_bytes(self, dtype: DType) -> int:
        return 16 * self.depth * self.pitch * dtype.itemsize


# Fastest first, for a product that fills the GPU; one that does not fit in workgroup memory is
# passed over. At 4096 cubed on an H200, float32 took 3.4, 3.6 and 4.4 ms with the first three.
TILES = (Tile(16, 2, 16), Tile(16, 2, 8), Tile(16, 1, 16), Tile(8, 1, 8))


def accumulator(dtype: DType) -> DType:
    """The dtype in which products are summed, and in which the kernel gives its result."""
    return UINT32 if dtype.kind == "b" else machine_dtype(dtype)


def choose(target: Target, dtype: DType, batch: int, m: int, n: int, k: int) -> tuple[Tile, int]:
    """The largest tile that still fills the GPU, and the share of K that one workgroup takes."""
    dtype = accumulator(dtype)
    tiles = [t for t in TILES if t.shared_bytes(dtype) <= target.workgroup_bytes]
    for tile in tiles:
        groups = batch * ceil_div(m, tile.side) * ceil_div(n, tile.side)
        if min(m, n) > tile.side // 2 and groups * max(1, k // (4 * MIN_DEPTH)) >= ENOUGH_GROUPS:
            break
    splits = max(ceil_div(k, MAX_DEPTH), min(ENOUGH_GROUPS // groups, k // MIN_DEPTH))
    splits = max(1, min(splits, target.max_bytes // (batch * m * n * dtype.itemsize)))
    return tile, ceil_div(ceil_div(k, splits), tile.depth) * tile.depth


class _Operand(NamedTuple):
    name: str
    slot: int
    k_fastest: bool  # whether K is the axis along which memory is closest to contiguous
    unit: bool  # whether that axis has stride one


class MatmulStep(Step):
    """Places have strides over (*batch, M or N, K). The result is (splits, *batch, M, N)."""

    def __init__(
        self, a: Place, b: Place, result: Block, shape: Shape, k: int, tile: Tile, span: int
    ) -> None:
        self.places = (a, b)
        self.result = result
        self.shape = shape
        self.k = k
        self.tile = tile
        self.span = span

    def reads(self) -> list[Block]:
        return [place.block for place in self.places]

    def writes(self) -> list[Block]:
        return [self.result]

    def launch(self, binder: Binder) -> Launch:
        *batch, m, n = self.shape
        sizes, strides = _view.collapse(tuple(batch), [p.strides[:-2] for p in self.places])
        binder.set_each("batch", sizes)
        operands = []
        for name, place, steps in zip("ab", self.places, strides):
            side, k = place.strides[-2:]
            k_fastest = 0 < abs(k) <= abs(side) or side == 0
            slot = binder.slot(place.block, place.dtype)
            operands.append(_Operand(name, slot, k_fastest, (k if k_fastest else side) == 1))
            binder.values[f"{name}_offset"] = place.offset
            binder.set(**{f"{name}_side": side, f"{name}_k": k})
            binder.set_each(f"{name}_batch", steps)
        output = binder.slot(self.result, accumulator(self.places[0].dtype), "write")
        rows, columns = ceil_div(m, self.tile.side), ceil_div(n, self.tile.side)
        groups = ceil_div(self.k, self.span) * math.prod(batch) * rows * columns
        binder.set(m=m, n=n, k=self.k, span=self.span, rows=rows, columns=columns)
        binder.set(matrices=math.prod(batch), groups=groups)
        slots = binder.slots()
        source = _source(binder.target, slots, self.tile, tuple(operands), output, len(sizes))
        return binder.launch(source, groups)


class _Loader:
    """Moves one operand's slices from its buffer, through registers, to workgroup memory."""

    def __init__(
        self, shader: Shader, tile: Tile, operand: _Operand, batch: list[Val], first: Val, size: Val
    ) -> None:
        name, self.slot, k_fastest, unit = operand
        self.shader, self.tile, self.name = shader, tile, f"{name}_slices"
        self.kind = machine(accumulator(shader.slots[self.slot].dtype))
        self.quad = f"vec4<{self.kind.name}>" if self.kind.native else f"array<{self.kind.name}, 4>"
        declare(f"var<workgroup> {self.name}: array<{self.quad}, {2 * tile.depth * tile.pitch}>;")
        start = shader.parameter(f"{name}_offset")
        for axis, coordinate in enumerate(batch):
            start += coordinate * shader.parameter(f"{name}_batch{axis}")
        self.k_stride = u32(1) if unit and k_fastest else shader.parameter(f"{name}_k")
        side_stride = u32(1) if unit and not k_fastest else shader.parameter(f"{name}_side")
        width, threads = tile.side // 4, tile.lanes**2
        self.duties = []  # each: a k within the slice, a cell of the slice, and four line starts
        for turn in range(tile.depth * width // threads):
            minor = tile.depth if k_fastest else width
            outer = (shader.lane >> minor.bit_length() - 1) + turn * threads // minor
            inner = shader.lane & minor - 1
            k, quad = (inner, outer) if k_fastest else (outer, inner)
            # Lines beyond the matrix repeat its last one; their results are never stored.
            lines = [smaller(first + quad + c * width, size - 1) for c in range(4)]
            starts = [start + line * side_stride for line in lines]
            self.duties.append((k, k * tile.pitch + quad, starts))

    def fetch(self, first: Val, stop: Val) -> list[list[Val]]:
        quads = []
        for k, _, starts in self.duties:
            step = smaller(first + k, stop - 1) * self.k_stride
            quads.append(
                [self.shader.load(self.slot, x + step).to(self.kind.dtype) for x in starts]
            )
        return quads

    def put(self, quads: list[list[Val]], half: Val, first: Val, stop: Val) -> None:
        for (k, cell, _), quad in zip(self.duties, quads):
            inside = first + k < stop
            parts = ", ".join(str(select(inside, x, 0)) for x in quad)
            statement(f"{self.name}[{half + cell}] = {self.quad}({parts});")

    def get(self, cell: Val) -> list[Val]:
        lanes = self.tile.lanes
        quads = [
            self.kind.let(f"{self.name}[{cell} + {q * lanes}u]") for q in range(self.tile.quads)
        ]
        return [Val(self.kind, f"{quad}[{c}]") for quad in quads for c in range(4)]


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    slots: tuple[Slot, ...],
    tile: Tile,
    operands: tuple[_Operand, ...],
    output: int,
    batch_rank: int,
) -> Source:
    def kernel(shader: Shader) -> None:
        parameter, lane = shader.parameter, shader.lane
        m, n, span = parameter("m"), parameter("n"), parameter("span")
        group = smaller(shader.group, parameter("groups") - 1)
        layer, row, column = unravel(group, [parameter("rows"), parameter("columns")])
        split, matrix = unravel(layer, [parameter("matrices")])
        batch = unravel(matrix, [parameter(f"batch{i}") for i in range(1, batch_rank)])[:batch_rank]
        row, column = row * tile.side, column * tile.side
        a = _Loader(shader, tile, operands[0], batch, row, m)
        b = _Loader(shader, tile, operands[1], batch, column, n)
        # Thirty-two neighbouring lanes cover 4 x 8 invocations, which share most of their reads.
        x, y = lane & 7, lane >> 3
        if tile.lanes == 16:
            x, y = x | (lane >> 2) & 8, y & 3 | (lane >> 4) & 12
        lines = [q * tile.lanes + c * tile.side // 4 for q in range(tile.quads) for c in range(4)]
        totals = [[Var(a.kind.constant(0)) for _ in lines] for _ in lines]

        def multiply(cell: Val) -> None:
            lefts, rights = a.get(cell + y), b.get(cell + x)
            for left, row_totals in zip(lefts, totals):
                for right, total in zip(rights, row_totals):
                    total.set(multiply_add(left, right, total.get()))

        start = split * span
        stop = start + smaller(span, parameter("k") - start)
        for loader in (a, b):
            loader.put(loader.fetch(start, stop), u32(0), start, stop)
        barrier()
        half_size = tile.depth * tile.pitch
        current = Var(u32(0))
        with counting(start, stop, tile.depth) as first:
            following, half = first + tile.depth, current.get()
            fetched = [loader.fetch(following, stop) for loader in (a, b)]
            if a.kind.native:
                for k in range(tile.depth):
                    multiply(half + k * tile.pitch)
            else:  # emulated arithmetic is long enough without unrolling
                with counting(half, half + half_size, tile.pitch) as cell:
                    multiply(cell)
            for loader, quads in zip((a, b), fetched):
                loader.put(quads, half_size - half, following, stop)
            current.set(half_size - half)
            barrier()

        for down, row_totals in zip(lines, totals):
            i = row + y + down
            with when(i < m):
                line_start = (layer * m + i) * n
                for right, total in zip(lines, row_totals):
                    j = column + x + right
                    with when(j < n):
                        shader.store(output, line_start + j, total.get())

    return build(target, slots, kernel, tile.lanes**2)

"""The trailing update of a factorisation: a tiled product, subtracted in place.

A workgroup takes a square tile of the result. It brings slices of both factors into workgroup
memory, and each of its invocations keeps a small square of sums, its micro-tile, in registers.

The product is at most a few panels deep, so moving the result is much of its cost. The general
matmul has no complex form, and compiles more slowly. But a large product of emulated float64 is
sliced, which takes far less arithmetic.
"""

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, barrier, unravel
from wgarray._codegen.step import Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope
from wgarray._dtypes import DType, is_complex
from wgarray._kernels.linalg.arithmetic import (
    add_product_real_first,
    conjugate,
    map_parts,
    shared_numbers,
)
from wgarray._kernels.linalg.matrix_stack import Stack, stack_step
from wgarray._kernels.linalg.sliced_products import StackProduct, Submatrices

LANES = 16  # the invocations along each side of a tile
MICRO_TILE = 4  # the results of one invocation along each side, where arithmetic is native
DEPTHS = (16, 8, 4)  # the depths of a slice, of which the first that fits in memory is used
STRIP = 1024  # A sliced Hermitian update skips what lies below each strip of this many columns.


def micro_tile_for(target: Target, dtype: DType) -> int:
    """Return how many results an invocation takes along each side of a tile."""
    if target.slowdown(dtype) == 1:
        return MICRO_TILE
    return 1 if is_complex(dtype) else 2


def update(
    target: Target, stack: Stack, rows: range, inner: range, columns: range, hermitian: bool = False
) -> list[Step]:
    """Return the steps that do M[rows, columns] -= M[rows, inner] @ M[inner, columns].

    If `hermitian`, the left factor is the adjoint of the right, and tiles that lie wholly below the
    diagonal are skipped. The rows must then start where the columns do.
    """
    if not rows or not columns:
        return []
    if not _sliced(stack, rows, inner, columns, hermitian).is_worth_slicing(target):
        return [_tiled_update(target, stack, rows, inner, columns, hermitian)]
    steps, width = [], STRIP if hermitian and len(rows) > STRIP else len(columns)
    for stop in range(width, len(columns) + width, width):
        above, strip = rows[:stop] if hermitian else rows, columns[stop - width : stop]
        steps += _sliced(stack, above, inner, strip, hermitian).subtraction_steps(target)
    return steps


def _sliced(
    stack: Stack, rows: range, inner: range, columns: range, hermitian: bool
) -> StackProduct:
    """Describe the product of an `update`."""

    def part(down: range, across: range) -> Submatrices:
        start = stack.at(down.start, across.start)
        return Submatrices(stack.block, start, (stack.size, 1, stack.rows))

    left = part(rows, inner)
    if hermitian:
        left = part(inner, rows)._replace(strides=(stack.size, stack.rows, 1))
    sizes = stack.matrices, len(rows), len(columns), len(inner)
    right, result = part(inner, columns), part(rows, columns)
    return StackProduct(stack.dtype, sizes, left, right, result, hermitian)


def _tiled_update(
    target: Target, stack: Stack, rows: range, inner: range, columns: range, hermitian: bool
) -> Step:
    """Return the one step of an `update` that is not sliced."""
    micro_tile = micro_tile_for(target, stack.dtype)
    down, across = (ceil_div(len(x), LANES * micro_tile) for x in (rows, columns))
    groups, right = stack.matrices * down * across, stack.at(inner.start, columns.start)
    return stack_step(
        stack,
        _update,
        (micro_tile, hermitian),
        groups,
        tiles=groups,
        down=down,
        across=across,
        m=len(rows),
        n=len(columns),
        k=len(inner),
        left=right if hermitian else stack.at(rows.start, inner.start),
        right=right,
        result=stack.at(rows.start, columns.start),
    )


class TileOperand(NamedTuple):
    """A factor of a `TileProduct`. Its lines are rows on the left, and columns on the right."""

    read: Callable[[Expr, Expr], Scalar]  # loads element k of a line; both numbers are in range
    tile: Expr  # the number of this workgroup's tile, counted across the lines
    total: Expr  # the number of lines
    k_fastest: bool  # whether the elements of a line are neighbours in memory


class TileProduct:
    """A workgroup's tile of a product, in the dtype of buffer 0."""

    def __init__(
        self, shader: Shader, micro_tile: int, left: TileOperand, right: TileOperand
    ) -> None:
        self._shader, self._factors, self._side = shader, (left, right), LANES * micro_tile
        self._offsets = range(0, self._side, LANES)
        self._coordinates = unravel(shader.lane, [u32(LANES)])[::-1]
        self._totals = self._zeros()

    def _zeros(self) -> dict[tuple[int, int], Var]:
        zero = constant(0, self._shader.buffers[0].dtype)
        return {(i, j): Var(zero) for j in self._offsets for i in self._offsets}

    def add(self, start: Expr, stop: Expr) -> None:
        """Add a range of terms. Each slice is summed apart, which keeps the error small."""
        dtype, side = self._shader.buffers[0].dtype, self._side
        line = side + 1  # The spare cell spreads stores over the memory banks.
        room = scope().target.workgroup_bytes
        depth = next(d for d in DEPTHS if 2 * d * line * dtype.itemsize <= room)
        slices = shared_numbers(dtype, depth * line), shared_numbers(dtype, depth * line)

        def fetch(lines: TileOperand, done: Expr) -> Iterator[tuple[Expr, Scalar]]:
            """Yield this invocation's cells of a slice, with values clamped to the edges."""
            for turn in range(0, depth * side, THREADS):
                minor = u32(depth if lines.k_fastest else side)
                outer, inner = unravel(self._shader.lane + turn, [minor])
                place, level = (outer, inner) if lines.k_fastest else (inner, outer)
                i = smaller(lines.tile * side + place, lines.total - 1)
                yield level * line + place, lines.read(i, smaller(done + level, stop - 1))

        # Each pass multiplies the slice that the last one fetched, while the next is on its way.
        waiting = Var(u32(0))
        with counting(start, stop + depth, depth) as done:
            fetched, sums = [list(fetch(x, done)) for x in self._factors], self._zeros()
            with counting(u32(0), waiting.get() * line, line) as cell:
                a, b = (
                    {i: cells[cell + coordinate + i] for i in self._offsets}
                    for cells, coordinate in zip(slices, self._coordinates)
                )
                for (i, j), total in sums.items():
                    total.set(add_product_real_first(total.get(), a[i], b[j]))
            for offset, total in self._totals.items():
                total.set(map_parts(operator.add, total.get(), sums[offset].get()))
            barrier()
            for cells, values in zip(slices, fetched):
                for cell, value in values:
                    cells[cell] = value
            waiting.set(smaller(stop - done, depth))
            barrier()

    def results(self) -> Iterator[tuple[Expr, Expr, Expr, Scalar]]:
        """Yield whether each of this invocation's results exists, its row, column and value.

        The row and the column are clamped to the matrix, so they are safe to load from.
        """
        m, n = (lines.total for lines in self._factors)
        row, column = (
            x.tile * self._side + coordinate
            for x, coordinate in zip(self._factors, self._coordinates)
        )
        for (down, across), total in self._totals.items():
            i, j = row + down, column + across
            yield (i < m) & (j < n), smaller(i, m - 1), smaller(j, n - 1), total.get()

    def subtract_from(self, locate: Callable[[Expr, Expr], Expr]) -> None:
        """Subtract the tile from buffer 0, where `locate(row, column)` gives each position.

        All loads come before the stores, so that they wait for memory together.
        """
        changes = []
        for inside, i, j, total in self.results():
            position = locate(i, j)
            value = map_parts(operator.sub, self._shader.load(0, position), total)
            changes.append((inside, position, value))
        for inside, position, value in changes:
            with when(inside):
                self._shader.store(0, position, value)


def _update(shader: Shader, micro_tile: int, hermitian: bool) -> None:
    """Write the kernel of `update`."""
    parameter = shader.parameter
    matrix, column, row = unravel(shader.group, [parameter("across"), parameter("down")])
    wanted, origin = shader.group < parameter("tiles"), matrix * parameter("size")
    if hermitian:
        wanted &= row <= column

    def at(corner: str, i: Expr, j: Expr) -> Expr:
        return origin + parameter(corner) + j * parameter("pitch") + i

    def left(i: Expr, k: Expr) -> Scalar:
        if hermitian:
            return conjugate(shader.load(0, at("left", k, i)))
        return shader.load(0, at("left", i, k))

    with when(wanted):
        product = TileProduct(
            shader,
            micro_tile,
            TileOperand(left, row, parameter("m"), hermitian),
            TileOperand(
                lambda j, k: shader.load(0, at("right", k, j)), column, parameter("n"), True
            ),
        )
        product.add(u32(0), parameter("k"))
        product.subtract_from(lambda i, j: at("result", i, j))

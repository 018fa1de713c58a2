"""The kernels for matrix products and convolutions, and the choice of their tiling.

A workgroup computes one tile of one matrix of the result; see `tiles`. If the tiles are too few to
fill the GPU, or the inner length K is very long, K is cut into shares for different workgroups
(split-K), and their results are summed; see `shares`. A model of the time picks the tile and the
split. Whichever kernel finishes the sums may also run an `epilogue` on them.

A result with only one or two rows or columns has a thread group for each element instead. Most
products of emulated float64 are left to `sliced`.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from wgarray import _layouts
from wgarray._codegen.body import Body, cost
from wgarray._codegen.scalar.structural import computed
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, multiply_add, select, smaller
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope
from wgarray._dtypes import FLOAT32, DType
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.products.absent_terms import (
    ORDINARY,
    Derivatives,
    Lines,
    any_of,
    mark_absent,
    resum_if_nan,
)
from wgarray._kernels.products.epilogue import BoundEpilogue, Epilogue, EpiloguePoint, EpilogueStep
from wgarray._kernels.products.operands import Factor, FactorAccess, MatrixAccessor, bind_factor
from wgarray._kernels.products.product import Product
from wgarray._kernels.products.shares import summing_steps
from wgarray._kernels.products.sliced.steps import SlicedProduct, choose_span, is_worth_slicing
from wgarray._kernels.products.tiles import (
    SharedPanel,
    Tile,
    TileLoader,
    TileSide,
    Totals,
    WholeSliceLoader,
    accumulate,
    each_run,
    needs_little_code,
    result_positions,
    zeros,
)
from wgarray._kernels.reduce import Reducer
from wgarray._kernels.thread_groups import ThreadGroup, bind_thread_groups
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource
from wgarray._sizes import called_afresh

MAX_DEPTH = 8192  # the longest share of K, which bounds the loop count and the rounding error
MIN_DEPTH = 32  # the shortest share of K that is split off for speed
ENOUGH_LANES = (
    1 << 16
)  # A thin result with this many elements fills a GPU with one invocation each.
LONG_ROW = 128  # Even so, several share a contiguous line of this length, to coalesce their loads.
THIN = 2  # A result with no more rows or columns than this would leave a tile nearly empty.
BAND = (
    8  # Workgroups that run together take this many rows of tiles, to share factors in the cache.
)
# From this many multiply-adds on, aligned float32 is worth a shader of its own that moves vectors.
MIN_ALIGNED_TERMS = 1 << 30
LARGE_ROOM = 32 << 20  # the bytes that so large a product's shares may take, whatever its factors

# Each epilogue needs a shader of its own, which compiles as slowly as any product's. A smaller
# result stays in the cache, and with a longer K an extra pass through memory adds little time.
MIN_FUSED_BYTES = 4 << 20
MAX_FUSED_DEPTH = 2048
SHORT_EPILOGUE = 24  # the greatest cost of one that is written out for a whole row of results

# A model of a product's time, fitted to 35 float32 shapes on an H200, where its choice averaged
# 2.5% slower than the best. It sees only shapes, so the order of summation never varies.
# Another GPU is taken to have cores of the same speed, and memory that is as fast for each core.
FITTED_CORES = 132
START_DEPTH = 11  # the cost of starting and ending a tile, as an extra length of K
SPLIT_SECONDS = 8.7e-6  # the fixed cost of summing the shares of K
SHARE_SECONDS = 2.7e-12  # the further cost for each element of each share
ROUNDS = range(7)  # the workgroups for each core that a split may aim at
# Workgroups of two warps wait for memory most of the time, unless a core has a dozen of them.
FEW_THREADS, MORE_ROUNDS = 64, (*ROUNDS, 12)

_WIDE, _HALF, _LIGHT, _SMALL = TileSide(16, 2), TileSide(8, 2), TileSide(16, 1), TileSide(8, 1)

# For each tile, the multiply-adds that a core does in a second, and the time that it spends
# waiting, in units of the time of one workgroup.
TILES = {
    Tile(_WIDE, _WIDE, 16): (127e9, 0.0),
    Tile(_HALF, _WIDE, 8): (129e9, 0.38),
    Tile(_LIGHT, _LIGHT, 16): (110e9, 0.23),
    Tile(_SMALL, _SMALL, 16): (88e9, 1.67),
}
# The same figures for 64-bit types, whose tiles take twice the registers and twice the memory.
LONG_TILES = {
    Tile(_WIDE, _WIDE, 8): (72e9, 0.0),
    Tile(_HALF, _LIGHT, 8): (60e9, 0.4),
    Tile(_SMALL, _SMALL, 8): (36e9, 1.0),
}


def _tiles_for(target: Target, dtype: DType) -> list[tuple[Tile, tuple[float, float]]]:
    """Return the tiles that suit a device's registers and compiler, with their figures."""
    if dtype.itemsize < 8:
        return list(TILES.items())
    tiles = list(LONG_TILES.items())
    return tiles[-1:] if target.few_registers or needs_little_code(target, dtype) else tiles


@called_afresh
def choose_tiling(
    target: Target, dtype: DType, batch: int, m: int, n: int, k: int, room: int
) -> tuple[Tile | None, int]:
    """Return the fastest tile that fits, or None for a thin result, and the length of a share of K.

    K is split for speed only as far as the results of the shares fit in `room` bytes.
    """
    size = batch * m * n
    most = max(1, target.max_bytes // (size * dtype.itemsize))
    least = min(most, ceil_div(k, MAX_DEPTH))
    if min(m, n) <= THIN:
        return None, ceil_div(k, least)
    most, options, cores = min(most, room // (size * dtype.itemsize)), [], target.cores
    share_seconds = SHARE_SECONDS * (FITTED_CORES / cores)
    for tile, (rate, waiting) in _tiles_for(target, dtype):
        rows, columns = tile.rows.length, tile.columns.length
        groups = batch * ceil_div(m, rows) * ceil_div(n, columns)
        aims = MORE_ROUNDS if tile.threads <= FEW_THREADS else ROUNDS
        for rounds in aims if tile.shared_bytes(dtype) <= target.workgroup_bytes else ():
            wanted = max(least, min(rounds * cores // groups, k // MIN_DEPTH, most))
            span = ceil_div(ceil_div(k, wanted), tile.depth) * tile.depth
            splits = ceil_div(k, span)
            work = (
                (span + START_DEPTH) * rows * columns * (ceil_div(groups * splits, cores) + waiting)
            )
            summing = (splits > 1) * (SPLIT_SECONDS + splits * size * share_seconds)
            options.append((work / rate + summing, tile, span))
    return min(options)[1:]


def product_steps(target: Target, product: Product, total: Reducer) -> list[Step]:
    """Return the steps of a product, whose result must have the `accumulator` dtype of its factors.

    `total` is the reducer that sums the shares if K is split.
    """
    (*counts, k), result = product.sizes, product.result
    is_sliced, is_apart = is_worth_slicing(target, product), True
    if is_sliced:
        span, is_apart = choose_span(target, product)
    else:
        room = product.a.place.block.nbytes + product.b.place.block.nbytes
        if math.prod(product.sizes) >= MIN_ALIGNED_TERMS:
            room = max(room, LARGE_ROOM)
        tile, span = choose_tiling(target, result.dtype, *product.sizes, room)

    def multiply(into: Place) -> list[Step]:
        if is_sliced:
            pitch = math.prod(counts) * is_apart
            return SlicedProduct(target, product._replace(result=into), span, pitch).steps()
        return [_ProductStep(product._replace(result=into), tile, span)]

    splits, size = ceil_div(k, span), math.prod(counts)
    if splits == 1 or not is_apart:
        return multiply(result)
    shape, nbytes = (*product.batch, *product.rows, *product.columns), size * result.dtype.itemsize
    is_whole = nbytes == result.block.nbytes
    summed = (
        result if is_whole else Place(Block(nbytes), result.dtype, _layouts.dense_strides(shape))
    )
    shares = summed._replace(block=Block(splits * nbytes))
    steps = multiply(shares)
    steps += summing_steps(target, shares.block, splits, size, total, summed.block, result.dtype)
    if not is_whole:
        body = Body(shape)
        steps.append(ElementwiseStep(body, [Store(result, body.load(summed))]))
    return steps


class _ProductStep(EpilogueStep):
    """Multiplies with K cut into shares of `span`. Their results lie one after another."""

    def __init__(self, product: Product, tile: Tile | None, span: int) -> None:
        super().__init__(product.result, product[:3], product.a.blocks() + product.b.blocks())
        self.product, self.tile, self.span = product, tile, span

    def gains_by(self, epilogue: Epilogue, target: Target) -> bool:
        (block, dtype, *_), k = self.result, self.product.sizes[3]
        is_large = block.nbytes >= MIN_FUSED_BYTES and k <= min(self.span, MAX_FUSED_DEPTH)
        can_store = self.tile is not None or not epilogue.is_packed
        return is_large and can_store and target.slowdown(dtype) == 1

    def _is_whole_slices(self, tile: Tile) -> bool:
        """Return whether the product is to have a kernel for aligned sizes."""
        sizes = self.product.sizes
        is_large = self.result.dtype == FLOAT32 and math.prod(sizes) >= MIN_ALIGNED_TERMS
        return is_large and sizes[3] % tile.depth == 0 and not self.product.k

    def _vector_widths(self, tile: Tile, result: Factor, layers: Shape) -> list[int]:
        """Return how many elements of each factor, and of the result, to move at once."""
        batch, rows, columns, inner, a, b, *_ = self.product
        # Adjacent columns would make stores of single results fill only parts of cache lines.
        can_store = result.has_vectors((layers, rows, columns), 2, 4)
        can_store = self.epilogue.is_packed if self.epilogue else can_store
        widths = []
        for factor, lines, side, is_free in (
            (a, rows, tile.rows, True),
            (b, columns, tile.columns, can_store),
        ):
            groups, has_enough = (batch, lines, inner), side.length * tile.depth >= 8 * tile.threads
            if is_free and factor.has_vectors(groups, 1, 4):
                widths.append(4)
            else:
                widths.append(2 if has_enough and factor.has_vectors(groups, 2, 2) else 1)
        return [*widths, 4 if widths[1] == 4 else 1]

    def launch(self, binder: Binder) -> Launch:
        (batch, rows, columns, inner, a, b, result, _, derivatives), tile = self.product, self.tile
        matrices, m, n, k = self.product.sizes
        splits, widths, is_whole = ceil_div(k, self.span), [1, 1, 1], False
        shares = Factor(result._replace(strides=(matrices * m * n, *result.strides)))
        if tile:
            if is_whole := self._is_whole_slices(tile):
                widths = self._vector_widths(tile, shares, (splits, *batch))
            is_packed = self.epilogue is not None and self.epilogue.is_packed
            tile = tile._replace(
                rows=tile.rows._replace(is_adjacent=widths[0] == 4),
                columns=tile.columns._replace(is_adjacent=widths[1] == 4 or is_packed),
            )
        factors = (
            bind_factor(binder, "a", a, (batch, rows, inner), "read", widths[0]),
            bind_factor(binder, "b", b, (batch, columns, inner), "read", widths[1]),
        )
        output: _Output
        if self.epilogue:
            output = self.epilogue.bind(binder)
        else:
            groups = (splits, *batch), rows, columns
            output = bind_factor(binder, "c", shares, groups, "write", widths[2])
        down = ceil_div(m, tile.rows.length) if tile else m
        across = ceil_div(n, tile.columns.length) if tile else n
        count = splits * matrices * down * across
        binder.set(m=m, n=n, k=k, span=self.span, down=down, across=across)
        binder.set(matrices=matrices, count=count)
        if tile is None:
            is_long_row = len(inner) == 1 and k >= LONG_ROW and factors[m < n].inner_fastest
            most = THREADS if count < ENOUGH_LANES or is_long_row else 1
            count = bind_thread_groups(binder, count, self.span, most)
        source = _source(
            binder.target, binder.buffers(), tile, is_whole, factors, output, derivatives
        )
        return binder.launch(source, count)


_Factors: TypeAlias = tuple[FactorAccess, FactorAccess]
_Output: TypeAlias = FactorAccess | BoundEpilogue  # where the results go


class _Assignment:
    """A workgroup's tile, or a thread group's element of a thin result.

    Attributes:
        layer: The number of its matrix, among those of all the shares of K.
        row, column: Its place in that matrix, counted in tiles or in elements.
        readers: The accessors of the two factors.
        start, stop: The ends of its share of K.
    """

    def __init__(self, shader: Shader, factors: _Factors, number: Expr, band: int = 1) -> None:
        """Find the work with a number. The numbers run down each column of `band` rows in turn."""
        parameter = shader.parameter
        number = smaller(number, parameter("count") - 1)
        down, across = parameter("down"), parameter("across")
        self.layer, self.row, self.column = unravel(number, [down, across])
        if band > 1:
            top = self.row & ~(band - 1)
            place = (self.row - top) * across + self.column
            self.column, row = unravel(place, [smaller(down - top, band)])
            self.row = top + row
        split, matrix = unravel(self.layer, [parameter("matrices")])
        self.readers = [MatrixAccessor(shader, access, matrix) for access in factors]
        self.start = split * parameter("span")
        self.stop = self.start + smaller(parameter("span"), parameter("k") - self.start)


def _tiled_kernel(
    shader: Shader,
    tile: Tile,
    is_whole: bool,
    factors: _Factors,
    output: _Output,
    derivatives: Derivatives,
) -> None:
    """Compute one tile of the result in each workgroup. `is_whole` says that no slice is short."""
    work, sides = _Assignment(shader, factors, shader.group, BAND), (tile.rows, tile.columns)
    kind, start, stop = work.readers[0].kind, work.start, work.stop
    corner = work.row * tile.rows.length, work.column * tile.columns.length
    counts = shader.parameter("m"), shader.parameter("n")
    left, right = (
        (WholeSliceLoader if is_whole else TileLoader)(
            reader,
            SharedPanel(f"{reader.access.name}_slices", kind, side, 2 * tile.depth),
            tile,
            *x,
        )
        for reader, side, *x in zip(work.readers, sides, corner, counts)
    )
    totals = zeros(tile, kind)
    accumulate(totals, tile, left, right, start, stop)
    thread = tile.thread_coordinates(shader.lane)
    firsts = [x + side.first_line(y) for x, y, side in zip(corner, thread, sides)]
    if derivatives != ORDINARY:
        rows, columns = (
            Lines(reader, [smaller(first + line, count - 1) for line in side.lines], flag)
            for reader, side, first, count, flag in zip(
                work.readers, sides, firsts, counts, derivatives
            )
        )
        resum_if_nan(totals, rows, columns, start, stop)
        if derivatives.result:
            mark_absent(totals, rows, columns, start, stop)
    if isinstance(output, BoundEpilogue):
        _finish_tile(shader, tile, output, totals, work.layer, firsts)
        return
    writer = MatrixAccessor(shader, output, work.layer)
    for i, j, line, step in result_positions(writer, tile, corner, counts):
        if output.width == 1:
            writer.store(line, step, totals[i][j].get())
        else:
            writer.store_quad(line, step, [x.get() for x in totals[i][j : j + 4]])


def _finish_tile(
    shader: Shader,
    tile: Tile,
    epilogue: BoundEpilogue,
    totals: Totals,
    matrix: Expr,
    firsts: Sequence[Expr],
) -> None:
    """Run an epilogue on an invocation's results, given its first row and its first column.

    A short epilogue takes a whole row of them at a time, since it mostly waits for its loads.
    """
    m, n, batch = shader.parameter("m"), shader.parameter("n"), epilogue.locate(shader, 0, matrix)
    is_short = cost(epilogue.template.instructions, scope().target) <= SHORT_EPILOGUE
    width = len(totals[0]) if is_short else 4
    # A spare workgroup repeats the last tile, and must not add it to an output again.
    with when(shader.group < shader.parameter("count")):
        for down, across, values in each_run(totals, tile, width):
            row, first, points = firsts[0] + down, firsts[1] + across, []
            with when(row < m):
                outer = batch + epilogue.locate(shader, 1, row)
                for line, value in zip(tile.columns.lines, values):
                    column = first + line
                    where = outer + epilogue.locate(shader, 2, smaller(column, n - 1))
                    points.append(EpiloguePoint(where, column < n, value))
                epilogue.emit(shader, points)


def _thin_kernel(
    shader: Shader, factors: _Factors, output: _Output, derivatives: Derivatives
) -> None:
    """Compute one element in each thread group, as suits a depthwise convolution."""
    threads = ThreadGroup(shader)
    work = _Assignment(shader, factors, threads.index)
    (a, b), row, column = work.readers, work.row, work.column
    lines = Lines(a, [row], derivatives.left), Lines(b, [column], derivatives.right)
    starts, total = (
        [x.starts() for x in lines],
        Var(a.kind.constant(-0.0 if derivatives.result else 0)),
    )
    with counting(work.start + threads.rank, work.stop, threads.size) as k:
        (x, no_x), (y, no_y) = (line.load(first, k)[0] for line, first in zip(lines, starts))
        so_far = total.get()
        found = multiply_add(x, y, so_far)
        if derivatives != ORDINARY:
            found = select(any_of(no_x + no_y), so_far, computed(found))
        total.set(found)
    (found,) = threads.all_reduce([total.get()], threads.active, lambda x: [x])
    with when(threads.active & (threads.rank == 0)):
        if isinstance(output, BoundEpilogue):
            indices = enumerate((work.layer, row, column))
            where = [x for pair in indices for x in output.locate(shader, *pair)]
            output.emit(shader, [EpiloguePoint(where, threads.active, found)])
        else:
            writer = MatrixAccessor(shader, output, work.layer)
            writer.store(writer.line(row), writer.step(column), found)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    tile: Tile | None,
    is_whole: bool,
    factors: _Factors,
    output: _Output,
    derivatives: Derivatives,
) -> ShaderSource:
    options = factors, output, derivatives
    if tile is None:
        return build(target, buffers, lambda shader: _thin_kernel(shader, *options))
    return build(
        target,
        buffers,
        lambda shader: _tiled_kernel(shader, tile, is_whole, *options),
        tile.threads,
    )

"""Matrix products of factors: the choice of a tile and of a share of K, and the kernels."""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.body import Body
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, multiply_add, smaller
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.linalg.teams import Team, enlist
from wgarray._kernels.products.operands import Access, Factor, Reader, bind
from wgarray._kernels.products.tiles import Panel, Side, Tile, TileLoader, accumulate, stores, zeros
from wgarray._kernels.reduce import Reducer, reduction
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

MAX_DEPTH = 8192  # of K per workgroup; bounds the loop count and the rounding error
MIN_DEPTH = 32
ENOUGH_LANES = 1 << 16
THIN = 2  # a result with no more rows or columns than this would leave a tile nearly empty

# A model of a product's time, fitted to 35 float32 shapes on an H200, where its choice averaged
# 2.5% slower than the best. It sees only shapes, so the order of summation never varies.
# A smaller GPU gets more workgroups than it needs, which costs it little.
CORES = 132
START_DEPTH = 11  # what starting and ending a tile costs, as a share of K
SPLIT_SECONDS = 8.7e-6  # for summing the shares of K
SHARE_SECONDS = 2.7e-12  # and for each of their elements

_WIDE, _HALF, _LIGHT, _SMALL = Side(16, 2), Side(8, 2), Side(16, 1), Side(8, 1)

# A core's multiply-adds in a second, and the workgroups' worth of time that it spends waiting.
TILES = {
    Tile(_WIDE, _WIDE, 16): (127e9, 0.0),
    Tile(_HALF, _WIDE, 8): (129e9, 0.38),
    Tile(_LIGHT, _LIGHT, 16): (110e9, 0.23),
    Tile(_SMALL, _SMALL, 16): (88e9, 1.67),
}
# The same for 64-bit types, whose tiles take twice the registers and twice the memory.
LONG_TILES = {
    Tile(_WIDE, _WIDE, 8): (72e9, 0.0),
    Tile(_HALF, _LIGHT, 8): (60e9, 0.4),
    Tile(_SMALL, _SMALL, 8): (36e9, 1.0),
}


class Product(NamedTuple):
    """result[batch, rows, columns] = the sum of a[batch, rows, inner] * b[batch, columns, inner]"""

    batch: Shape
    rows: Shape
    columns: Shape
    inner: Shape
    a: Factor
    b: Factor
    result: Place
    k: int = 0  # if not 0, just this many points of the inner axes are summed

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        matrices, m, n, k = map(math.prod, self[:4])
        return matrices, m, n, self.k or k


def choose(
    target: Target, dtype: DType, batch: int, m: int, n: int, k: int, room: int
) -> tuple[Tile | None, int]:
    """The fastest tile that fits, or None for a thin result, and one workgroup's share of K.

    For speed alone, the shares' results take no more than `room` bytes.
    """
    size = batch * m * n
    most = max(1, target.max_bytes // (size * dtype.itemsize))
    least = min(most, ceil_div(k, MAX_DEPTH))
    if min(m, n) <= THIN:
        return None, ceil_div(k, least)
    most, options = min(most, room // (size * dtype.itemsize)), []
    for tile, (rate, waiting) in (TILES if dtype.itemsize < 8 else LONG_TILES).items():
        rows, columns = tile.rows.length, tile.columns.length
        groups = batch * ceil_div(m, rows) * ceil_div(n, columns)
        for rounds in range(7) if tile.shared_bytes(dtype) <= target.workgroup_bytes else ():
            wanted = max(least, min(rounds * CORES // groups, k // MIN_DEPTH, most))
            span = ceil_div(ceil_div(k, wanted), tile.depth) * tile.depth
            splits = ceil_div(k, span)
            work = (
                (span + START_DEPTH) * rows * columns * (ceil_div(groups * splits, CORES) + waiting)
            )
            summing = (splits > 1) * (SPLIT_SECONDS + splits * size * SHARE_SECONDS)
            options.append((work / rate + summing, tile, span))
    return min(options)[1:]


def product_steps(target: Target, product: Product, total: Reducer) -> list[Step]:
    """The result has its factors' accumulator's dtype. `total` sums the shares of a split K."""
    (*counts, k), result = product.sizes, product.result
    room = product.a.place.block.nbytes + product.b.place.block.nbytes
    tile, span = choose(target, result.dtype, *product.sizes, room)
    splits, size = ceil_div(k, span), math.prod(counts)
    if splits == 1:
        return [_ProductStep(product, tile, span)]
    shape, nbytes = (*product.batch, *product.rows, *product.columns), size * result.dtype.itemsize
    is_whole = nbytes == result.block.nbytes
    summed = (
        result if is_whole else Place(Block(nbytes), result.dtype, _layouts.dense_strides(shape))
    )
    shares, body = summed._replace(block=Block(splits * nbytes)), Body((splits, size))
    value = body.load(Place(shares.block, result.dtype, (size, 1)))
    steps: list[Step] = [_ProductStep(product._replace(result=shares), tile, span)]
    steps += reduction(body, value, (0,), size, total, summed.block)
    if not is_whole:
        body = Body(shape)
        steps.append(ElementwiseStep(body, [Store(result, body.load(summed))]))
    return steps


class _ProductStep(Step):
    """Each share of K has a result of its own, one after the other."""

    def __init__(self, product: Product, tile: Tile | None, span: int) -> None:
        self.product, self.tile, self.span = product, tile, span

    def reads(self) -> list[Block]:
        return self.product.a.blocks() + self.product.b.blocks()

    def writes(self) -> list[Block]:
        return [self.product.result.block]

    def launch(self, binder: Binder) -> Launch:
        (batch, rows, columns, inner, a, b, result, _), tile = self.product, self.tile
        matrices, m, n, k = self.product.sizes
        splits = ceil_div(k, self.span)
        shares = Factor(result._replace(strides=(matrices * m * n, *result.strides)))
        accesses = (
            bind(binder, "a", a, (batch, rows, inner)),
            bind(binder, "b", b, (batch, columns, inner)),
            bind(binder, "c", shares, ((splits, *batch), rows, columns), "write"),
        )
        down = ceil_div(m, tile.rows.length) if tile else m
        across = ceil_div(n, tile.columns.length) if tile else n
        count = splits * matrices * down * across
        binder.set(m=m, n=n, k=k, span=self.span, down=down, across=across)
        binder.set(matrices=matrices, count=count)
        if tile is None:
            count = enlist(binder, count, self.span, THREADS if count < ENOUGH_LANES else 1)
        return binder.launch(_source(binder.target, binder.buffers(), tile, accesses), count)


def _share(
    shader: Shader, accesses: tuple[Access, ...], number: Expr
) -> tuple[list[Reader], Expr, Expr, Expr, Expr]:
    """For one tile or result: readers of a, b and the result; its row and column; its K."""
    parameter = shader.parameter
    number = smaller(number, parameter("count") - 1)
    layer, row, column = unravel(number, [parameter("down"), parameter("across")])
    split, matrix = unravel(layer, [parameter("matrices")])
    readers = [Reader(shader, *pair) for pair in zip(accesses, (matrix, matrix, layer))]
    start = split * parameter("span")
    return readers, row, column, start, start + smaller(parameter("span"), parameter("k") - start)


def _tiled(shader: Shader, tile: Tile, accesses: tuple[Access, ...]) -> None:
    (a, b, c), row, column, start, stop = _share(shader, accesses, shader.group)
    corner = row * tile.rows.length, column * tile.columns.length
    counts = shader.parameter("m"), shader.parameter("n")
    left, right = (
        TileLoader(
            reader, Panel(f"{reader.access.name}_slices", c.kind, side, 2 * tile.depth), tile, *x
        )
        for reader, side, *x in zip((a, b), (tile.rows, tile.columns), corner, counts)
    )
    totals = zeros(tile, c.kind)
    accumulate(totals, tile, left, right, start, stop)
    for i, j, line, step in stores(c, tile, corner, counts):
        c.store(line, step, totals[i][j].get())


def _direct(shader: Shader, accesses: tuple[Access, ...]) -> None:
    """A team for each result, as suits a convolution with one channel to a group."""
    team = Team(shader)
    (a, b, c), row, column, start, stop = _share(shader, accesses, team.number)
    lines, total = (a.line(row), b.line(column)), Var(c.kind.constant(0))
    with counting(start + team.member, stop, team.lanes) as k:
        x, y = (reader.fetch(line, reader.step(k)).value() for reader, line in zip((a, b), lines))
        total.set(multiply_add(x, y, total.get()))
    (found,) = team.decide([total.get()], team.present, lambda x: [x])
    with when(team.present & (team.member == 0)):
        c.store(c.line(row), c.step(column), found)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    tile: Tile | None,
    accesses: tuple[Access, ...],
) -> ShaderSource:
    if tile is None:
        return build(target, buffers, lambda shader: _direct(shader, accesses))
    return build(target, buffers, lambda shader: _tiled(shader, tile, accesses), tile.threads)

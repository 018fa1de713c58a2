"""Matrix products of factors: the choice of a tile and of a share of K, and the kernels."""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray import _view
from wgarray._dtypes import DType
from wgarray._kernels.body import Body
from wgarray._kernels.code import Target
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.factors import Access, Factor, Reader, bind
from wgarray._kernels.reduce import Reducer, reduction
from wgarray._kernels.scalar.tracing import Var, counting, when
from wgarray._kernels.scalar.value import Val, multiply_add, smaller
from wgarray._kernels.shader import THREADS, Shader, Slot, Source, build, unravel
from wgarray._kernels.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._kernels.teams import Team, enlist
from wgarray._kernels.tiles import Panel, Side, Stream, Tile, accumulate, stores, zeros
from wgarray._view import CACHE_SIZE, Shape

MAX_DEPTH = 8192  # of K per workgroup; bounds the loop count and the rounding error
MIN_DEPTH = 256  # a shorter share of K does not repay summing the shares
ENOUGH_GROUPS = 128
ENOUGH_LANES = 1 << 16
THIN = 2  # a result with no more rows or columns than this would leave a tile nearly empty

_WIDE, _HALF, _LIGHT, _SMALL = Side(16, 2), Side(8, 2), Side(16, 1), Side(8, 1)

# Fastest first, for a product that fills the GPU; one that does not fit in workgroup memory is
# passed over. At 4096 cubed on an H200, float32 took 3.4, 3.6 and 4.4 ms with the first three.
TILES = (
    Tile(_WIDE, _WIDE, 16),
    Tile(_HALF, _WIDE, 8),
    Tile(_LIGHT, _LIGHT, 16),
    Tile(_SMALL, _SMALL, 8),
)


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
    target: Target, dtype: DType, batch: int, m: int, n: int, k: int
) -> tuple[Tile | None, int]:
    """The largest tile that still fills the GPU, or None, and the share of K for one workgroup."""
    most = max(1, target.max_bytes // (batch * m * n * dtype.itemsize))
    if min(m, n) <= THIN:
        return None, ceil_div(k, min(most, ceil_div(k, MAX_DEPTH)))
    tiles = [t for t in TILES if t.shared_bytes(dtype) <= target.workgroup_bytes]
    for tile in tiles:
        groups = batch * ceil_div(m, tile.rows.length) * ceil_div(n, tile.columns.length)
        is_filled = m > tile.rows.length // 2 and n > tile.columns.length // 2
        if is_filled and groups * max(1, k // (4 * MIN_DEPTH)) >= ENOUGH_GROUPS:
            break
    splits = max(ceil_div(k, MAX_DEPTH), min(ENOUGH_GROUPS // groups, k // MIN_DEPTH))
    return tile, ceil_div(ceil_div(k, min(splits, most)), tile.depth) * tile.depth


def product_steps(target: Target, product: Product, total: Reducer) -> list[Step]:
    """The result has its factors' accumulator's dtype. `total` sums the shares of a split K."""
    (*counts, k), result = product.sizes, product.result
    tile, span = choose(target, result.dtype, *product.sizes)
    splits, size = ceil_div(k, span), math.prod(counts)
    if splits == 1:
        return [_ProductStep(product, tile, span)]
    shape, nbytes = (*product.batch, *product.rows, *product.columns), size * result.dtype.itemsize
    is_whole = nbytes == result.block.nbytes
    summed = result if is_whole else Place(Block(nbytes), result.dtype, _view.dense_strides(shape))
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
        return binder.launch(_source(binder.target, binder.slots(), tile, accesses), count)


def _share(
    shader: Shader, accesses: tuple[Access, ...], number: Val
) -> tuple[list[Reader], Val, Val, Val, Val]:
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
        Stream(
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
    target: Target, slots: tuple[Slot, ...], tile: Tile | None, accesses: tuple[Access, ...]
) -> Source:
    if tile is None:
        return build(target, slots, lambda shader: _direct(shader, accesses))
    return build(target, slots, lambda shader: _tiled(shader, tile, accesses), tile.threads)

"""Attention and its gradients, without the matrix of weights ever being in memory.

All four kernels have one shape. A workgroup owns a tile of queries (or of keys) and walks over the
tiles of the other. For each it forms a square of weights in registers, passes that through
workgroup memory, and multiplies it into its result. The forward kernel keeps a running maximum and
sum for its softmax; the others recompute the weights from those two.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy

from wgarray._codegen.body import scalar_parameter
from wgarray._codegen.maths import exponential
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, larger, select, smaller, u32
from wgarray._codegen.shader import KernelBuffer, Shader, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT32, DType, is_float, word_count
from wgarray._kernels.products.operands import Access, Factor, Reader, bind
from wgarray._kernels.products.tiles import (
    Panel,
    Side,
    Tile,
    TileLoader,
    Totals,
    accumulate,
    stores,
    zeros,
)
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

# What a kernel gives: the output, or the gradient by one of the inputs.
OUTPUT, QUERY, KEY, VALUE = "output", "query", "key", "value"

MAX_PASSES = 20_000  # of one invocation's loops
ENOUGH_GROUPS = 128
MIN_SHARE = 512  # of the other tokens, for one workgroup, if they are split to fill the GPU

_LARGE, _SMALL = Side(16, 1), Side(8, 1)
TILES = (
    Tile(_LARGE, _LARGE, 16),
    Tile(_LARGE, _LARGE, 8),
    Tile(_SMALL, _SMALL, 8),
    Tile(_SMALL, _SMALL, 4),
)


def tile_for(target: Target, dtype: DType) -> Tile:
    def shared_bytes(tile: Tile) -> int:
        cells = tile.rows.pitch * (tile.columns.length + tile.columns.lanes)
        return tile.shared_bytes(dtype) + 4 * cells * dtype.itemsize

    return next(tile for tile in TILES if shared_bytes(tile) <= target.workgroup_bytes)


def splits_for(target: Target, dtype: DType, groups: int, others: int, width: int) -> int:
    """Into how many shares to cut the other tokens. `width` is that of a key and a value."""
    tile = tile_for(target, dtype)
    passes = 4 + (width + tile.columns.length) // (tile.depth if target.slowdown(dtype) == 1 else 1)
    least = ceil_div(ceil_div(others, tile.columns.length), max(1, MAX_PASSES // passes))
    return max(least, min(ENOUGH_GROUPS // groups, others // MIN_SHARE))


def scrambled(seed: Expr, key: Expr) -> Expr:
    """The random bits that decide whether one query drops one key: a counter, well mixed."""
    x = seed + key * 0x9E3779B9
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


class AttentionStep(Step):
    """Each place has strides over (*batch, tokens, features), and the mask over queries and keys.

    They are named "query", "key" and "value", and perhaps "mask" and "seeds". A gradient also needs
    the output's "cotangent" and, as three features of each query, "statistics": the greatest score,
    the reciprocal of the sum, and the output's dot product with its cotangent.

    For each matrix and share of the other tokens, the result holds (tokens, features). For the
    output it is not yet divided by the sum, and is followed by the maxima and then by the sums.
    The scalars are the scale and the reciprocal of the share that is kept, in the result's dtype,
    and the uint32 below which a weight is dropped.
    """

    def __init__(
        self,
        mode: str,
        is_causal: bool,
        operands: dict[str, tuple[Place, Shape]],
        result: Place,
        splits: int,
        scalars: int,
    ) -> None:
        self.mode, self.is_causal, self.operands = mode, is_causal, operands
        self.result, self.splits, self.scalars = result, splits, scalars

    def reads(self) -> list[Block]:
        return [place.block for place, _ in self.operands.values()]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        mode, dtype = self.mode, self.result.dtype
        tile, accesses = tile_for(binder.target, dtype), []
        for name, (place, (*batch, tokens, features)) in self.operands.items():
            groups = tuple(batch), (tokens,), (features,)
            accesses.append(bind(binder, name, Factor(place), groups))
        (queries, depth), (keys, width) = (self.operands[x][1][-2:] for x in (QUERY, VALUE))
        own, others = (queries, keys) if mode in (OUTPUT, QUERY) else (keys, queries)
        columns, matrices = width if mode in (OUTPUT, VALUE) else depth, math.prod(batch)
        pitch = own * (columns + 2 * (mode == OUTPUT))
        place = self.result._replace(strides=(pitch, columns, 1))
        layers = (matrices * self.splits,)
        accesses.append(
            bind(binder, "result", Factor(place), (layers, (own,), (columns,)), "write")
        )
        down, across = ceil_div(own, tile.rows.length), ceil_div(columns, tile.columns.length)
        share = ceil_div(ceil_div(others, self.splits), tile.columns.length) * tile.columns.length
        count = down * layers[0] * across
        binder.set(own=own, others=others, depth=depth, width=width, columns=columns, share=share)
        binder.set(down=down, across=across, layers=layers[0], splits=self.splits, count=count)
        words = [f"{name}_{n}" for name in ("scale", "boost") for n in range(word_count(dtype))]
        for number, name in enumerate([*words, "threshold"], self.scalars):
            binder.values[name] = Word(number)
        settings = _Settings(mode, self.is_causal, tile, tuple(accesses))
        return binder.launch(_source(binder.target, binder.buffers(), settings), count)


class _Settings(NamedTuple):
    mode: str
    is_causal: bool
    tile: Tile
    accesses: tuple[Access, ...]


def _exp(x: Expr) -> Expr:
    """For float32 the hardware's, which is within a few ulp where the weight matters."""
    if x.dtype != FLOAT32:
        return exponential.exp(x)
    found: Expr = select(real.is_nan(x), x, x.type.unary("exp", larger(x, -200)))
    return found


_Square = list[list[Expr]]  # an invocation's part, by own token and then by other token
_Pairs = list[list[tuple[Expr, Expr]]]  # likewise, the query and the key of each


class _Kernel:
    def __init__(self, shader: Shader, settings: _Settings) -> None:
        self.mode, self.is_causal, tile, accesses = settings
        parameter = self.parameter = shader.parameter
        self.tile, self.owns_queries = tile, self.mode in (OUTPUT, QUERY)
        group = smaller(shader.group, parameter("count") - 1)
        row, layer, column = unravel(group, [parameter("layers"), parameter("across")])
        if self.owns_queries:  # under a causal mask, the longest work then starts first
            row = parameter("down") - 1 - row
        matrix, self.split = unravel(layer, [parameter("splits")])
        self.readers = {x.name: Reader(shader, x, matrix) for x in accesses[:-1]}
        self.result = Reader(shader, accesses[-1], layer)
        self.corner = row * tile.rows.length, column * tile.columns.length
        self.seats, kind = tile.seat(shader.lane), self.result.kind
        self.own = [self.corner[0] + self.seats[0] + line for line in tile.rows.lines]
        self.lowest = kind.constant(numpy.finfo(kind.dtype).min)
        self.scale, self.boost = (
            scalar_parameter(shader, x, kind.dtype) for x in ("scale", "boost")
        )
        self.left = Panel("left", kind, tile.rows, 2 * tile.depth)
        self.right = Panel("right", kind, tile.columns, 2 * tile.depth)
        self.weights = Panel("weights", kind, tile.rows, tile.columns.length)

    def _products(self, of_queries: str, of_keys: str, features: str, first: Expr) -> _Square:
        names = (of_queries, of_keys) if self.owns_queries else (of_keys, of_queries)
        own, others = (self.readers[name] for name in names)
        left = TileLoader(own, self.left, self.tile, self.corner[0], self.parameter("own"))
        right = TileLoader(others, self.right, self.tile, first, self.parameter("others"))
        totals = zeros(self.tile, self.result.kind)
        accumulate(totals, self.tile, left, right, u32(0), self.parameter(features))
        return [[total.get() for total in row] for row in totals]

    def _load(self, name: str, token: Expr, feature: Expr) -> Expr:
        reader = self.readers[name]
        return reader.fetch(reader.line(token), reader.step(feature)).loaded[0]

    def _statistics(self, queries: Sequence[Expr]) -> list[list[Expr]]:
        return [[self._load("statistics", query, u32(n)) for n in range(3)] for query in queries]

    def _scores(self, first: Expr, pairs: _Pairs, exist: list[Expr]) -> tuple[_Square, _Square]:
        """The scores, and whether each counts."""
        scores, counted = self._products(QUERY, KEY, "depth", first), []
        for row, row_pairs in zip(scores, pairs):
            counted.append(list(exist))
            for n, (query, key) in enumerate(row_pairs):
                row[n] *= self.scale
                if self.is_causal:
                    counted[-1][n] &= key <= query
                if "mask" in self.readers:
                    mask = self._load("mask", query, key)
                    if is_float(mask.dtype):
                        row[n] += mask.to(row[n].dtype)
                        mask = ~(real.is_inf(mask) & real.sign_bit(mask))
                    counted[-1][n] &= mask
        return scores, counted

    def _dropped(self, square: _Square, pairs: _Pairs) -> _Square:
        if "seeds" not in self.readers:
            return square

        def kept(x: Expr, query: Expr, key: Expr) -> Expr:
            bits = scrambled(self._load("seeds", query, u32(0)), key)
            found: Expr = select(bits < self.parameter("threshold"), 0, x * self.boost)
            return found

        return [[kept(x, *pair) for x, pair in zip(*rows)] for rows in zip(square, pairs)]

    def _across(self, values: list[Expr], fold: Callable[[Expr, Expr], Expr]) -> list[Expr]:
        """For each own token, fold the values of all the invocations that share it."""
        (y, x), side = self.seats, self.tile.rows
        cells = Panel("folds", self.result.kind, side, self.tile.columns.lanes)
        for q in range(side.quads):
            cells.put(x, y + q * side.lanes, values[4 * q : 4 * q + 4])
        barrier()
        found = [cells.get(y, lane) for lane in range(self.tile.columns.lanes)]
        while len(found) > 1:
            found = [list(map(fold, a, b)) for a, b in zip(found[::2], found[1::2])]
        return found[0]

    def _softmax(
        self, scores: _Square, counted: _Square, running: list[Var], totals: Totals
    ) -> _Square:
        """Weights relative to the greatest score so far, to which the totals are brought too."""
        peaks = []
        for row, flags, state in zip(scores, counted, running):
            peaks.append(state.get()[0])
            for score, flag in zip(row, flags):
                peaks[-1] = larger(peaks[-1], select(flag, score, self.lowest))
        weights = []
        for n, peak in enumerate(self._across(peaks, larger)):
            before, so_far = running[n].get()
            shrink = _exp(before - peak)
            weights.append([select(c, _exp(s - peak), 0) for s, c in zip(scores[n], counted[n])])
            running[n].set((peak, sum(weights[-1], so_far * shrink)))
            for total in totals[n]:
                total.set(total.get() * shrink)
        return weights

    def _weights(self, first: Expr, running: list[Var], totals: Totals) -> _Square:
        """What multiplies the other tokens from `first` on."""
        count = self.parameter("others")
        others = [first + self.seats[1] + line for line in self.tile.columns.lines]
        exist, others = [j < count for j in others], [smaller(j, count - 1) for j in others]
        own = [smaller(i, self.parameter("own") - 1) for i in self.own]
        pairs = [[(i, j) if self.owns_queries else (j, i) for j in others] for i in own]
        scores, counted = self._scores(first, pairs, exist)
        if self.mode == OUTPUT:
            return self._dropped(self._softmax(scores, counted, running, totals), pairs)
        known = self._statistics(own if self.owns_queries else others)
        known_at = [
            [known[r if self.owns_queries else c] for c in range(len(others))]
            for r in range(len(own))
        ]
        shares = [
            [select(c, _exp(s - peak) * share, 0) for s, c, (peak, share, _) in zip(*rows)]
            for rows in zip(scores, counted, known_at)
        ]
        if self.mode == VALUE:
            return self._dropped(shares, pairs)
        pulls = self._dropped(self._products("cotangent", VALUE, "width", first), pairs)
        return [
            [share * (pull - mean) for share, pull, (_, _, mean) in zip(*rows)]
            for rows in zip(shares, pulls, known_at)
        ]

    def _range(self) -> tuple[Expr, Expr]:
        """Of the other tokens. Tiles that a causal mask hides are skipped."""
        share, side = self.parameter("share"), self.tile.columns.length
        start = self.split * share
        stop = smaller(start + share, self.parameter("others"))
        if self.is_causal and self.owns_queries:
            stop = smaller(stop, self.corner[0] + self.tile.rows.length)
        elif self.is_causal:
            start = larger(start, self.corner[0] / side * side)
        return start, stop

    def run(self) -> None:
        tile, kind, (y, x) = self.tile, self.result.kind, self.seats
        name = {OUTPUT: VALUE, QUERY: KEY, KEY: QUERY, VALUE: "cotangent"}[self.mode]
        counts = self.parameter("own"), self.parameter("columns")
        totals = zeros(tile, kind)
        running = [Var((self.lowest, kind.constant(0))) for _ in self.own if self.mode == OUTPUT]
        start, stop = self._range()
        with counting(start, stop, tile.columns.length) as first:
            weights = self._weights(first, running, totals)
            for c, line in enumerate(tile.columns.lines):
                for q in range(tile.rows.quads):
                    quad = [row[c] for row in weights[4 * q : 4 * q + 4]]
                    self.weights.put(x + line, y + q * tile.rows.lanes, quad)
            right = TileLoader(
                self.readers[name].swapped(), self.right, tile, self.corner[1], counts[1]
            )
            last = smaller(first + tile.columns.length, self.parameter("others"))
            accumulate(totals, tile, self.weights, right, first, last)
        for i, j, line_start, step in stores(self.result, tile, self.corner, counts):
            total = totals[i][j].get()
            self.result.store(
                line_start, step, total * self.scale if self.mode in (QUERY, KEY) else total
            )
        if self.mode == OUTPUT:
            peaks, sums = zip(*(state.get() for state in running))
            ends = self.result.line(counts[0])
            for token, peak, total in zip(self.own, peaks, self._across(list(sums), Expr.__add__)):
                with when((token < counts[0]) & (self.corner[1] + x == 0)):
                    self.result.store(ends, [token], peak)
                    self.result.store(ends, [counts[0] + token], total)


@lru_cache(CACHE_SIZE)
def _source(target: Target, buffers: tuple[KernelBuffer, ...], settings: _Settings) -> ShaderSource:
    return build(
        target, buffers, lambda shader: _Kernel(shader, settings).run(), settings.tile.threads
    )

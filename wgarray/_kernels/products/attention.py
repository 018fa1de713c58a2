"""Attention and its gradients, as in FlashAttention: the matrix of weights is never in memory.

There are four kernels, for the output and for the gradients of the query, the key and the value. In
each, a workgroup owns a tile of tokens and loops over the tiles of the other tokens. Its own are
queries for the output and the query's gradient, and keys otherwise. For each other tile it forms a
square of weights in registers, passes that through workgroup memory, and multiplies it into its
result.

The forward kernel keeps a running maximum and sum for its softmax. The others recompute the weights
from those two.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy

from wgarray._codegen.body import real_scalar
from wgarray._codegen.maths import exponential
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.structural import is_structural, marked
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, larger, select, smaller, u32
from wgarray._codegen.shader import KernelBuffer, Shader, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT32, DType, is_float, word_count
from wgarray._kernels.products.absent_terms import any_of
from wgarray._kernels.products.operands import Factor, FactorAccess, MatrixAccessor, bind_factor
from wgarray._kernels.products.tiles import (
    SharedPanel,
    Tile,
    TileLoader,
    TileSide,
    Totals,
    accumulate,
    result_positions,
    zeros,
)
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

# The modes, which say what a kernel gives: the output, or the gradient of one of the inputs.
OUTPUT, QUERY, KEY, VALUE = "output", "query", "key", "value"

MAX_PASSES = 20_000  # the most passes that one invocation's loops may make
ENOUGH_GROUPS = 128  # With fewer workgroups than this, the other tokens are split to fill the GPU.
MIN_SHARE = 512  # the fewest other tokens that such a split leaves to one workgroup

_LARGE, _SMALL = TileSide(16, 1), TileSide(8, 1)
TILES = (
    Tile(_LARGE, _LARGE, 16),
    Tile(_LARGE, _LARGE, 8),
    Tile(_SMALL, _SMALL, 8),
    Tile(_SMALL, _SMALL, 4),
)


def tile_for(target: Target, dtype: DType) -> Tile:
    """Return the largest tile that fits in workgroup memory."""

    def shared_bytes(tile: Tile) -> int:
        cells = tile.rows.pitch * (tile.columns.length + tile.columns.lanes)
        return tile.shared_bytes(dtype) + 4 * cells * dtype.itemsize

    return next(tile for tile in TILES if shared_bytes(tile) <= target.workgroup_bytes)


def splits_for(target: Target, dtype: DType, groups: int, others: int, width: int) -> int:
    """Return the number of shares into which to cut the `others` tokens.

    `groups` is the number of workgroups without a split, and `width` is the features of a key plus
    those of a value.
    """
    tile = tile_for(target, dtype)
    passes = 4 + (width + tile.columns.length) // (tile.depth if target.slowdown(dtype) == 1 else 1)
    least = ceil_div(ceil_div(others, tile.columns.length), max(1, MAX_PASSES // passes))
    return max(least, min(ENOUGH_GROUPS // groups, others // MIN_SHARE))


def dropout_bits(seed: Expr, key: Expr) -> Expr:
    """Return the random bits that decide whether the query with this `seed` drops a key."""
    x = seed + key * 0x9E3779B9
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


class AttentionStep(Step):
    """Computes the output of attention, or one of its gradients.

    The operands are named "query", "key" and "value", and perhaps "mask" and "seeds". Each has
    strides over (*batch, tokens, features), except that the mask's last two are over queries and
    keys. A gradient also needs the output's "cotangent", and "statistics", which has three features
    for each query: its greatest score, the reciprocal of its softmax's sum, and the dot product of
    its output with the cotangent. Where that is a structural zero, the query is left out, and a
    token that takes part in no pair gets structural zeros.

    For each matrix and each share of the other tokens, the result holds (tokens, features). The
    output is not yet divided by the softmax's sums, and is followed by the maxima and then by the
    sums.

    `scalars` is the run-time word at which three scalars start. The first two have the result's
    dtype: the scale of the scores, and the reciprocal of the probability that dropout keeps a
    weight. The third is the uint32 below which a weight's random bits drop it.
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
            accesses.append(bind_factor(binder, name, Factor(place), groups))
        (queries, depth), (keys, width) = (self.operands[x][1][-2:] for x in (QUERY, VALUE))
        own, others = (queries, keys) if mode in (OUTPUT, QUERY) else (keys, queries)
        columns, matrices = width if mode in (OUTPUT, VALUE) else depth, math.prod(batch)
        pitch = own * (columns + 2 * (mode == OUTPUT))
        place = self.result._replace(strides=(pitch, columns, 1))
        layers = (matrices * self.splits,)
        accesses.append(
            bind_factor(binder, "result", Factor(place), (layers, (own,), (columns,)), "write")
        )
        down, across = ceil_div(own, tile.rows.length), ceil_div(columns, tile.columns.length)
        share = ceil_div(ceil_div(others, self.splits), tile.columns.length) * tile.columns.length
        count = down * layers[0] * across
        binder.set(own=own, others=others, depth=depth, width=width, columns=columns, share=share)
        binder.set(down=down, across=across, layers=layers[0], splits=self.splits, count=count)
        words = [f"{name}_{n}" for name in ("scale", "boost") for n in range(word_count(dtype))]
        for number, name in enumerate([*words, "threshold"], self.scalars):
            binder.values[name] = Word(number)
        config = _AttentionConfig(mode, self.is_causal, tile, tuple(accesses))
        return binder.launch(_source(binder.target, binder.buffers(), config), count)


class _AttentionConfig(NamedTuple):
    """All that an attention shader depends on, apart from its target and its buffers."""

    mode: str
    is_causal: bool
    tile: Tile
    accesses: tuple[FactorAccess, ...]


def _exp(x: Expr) -> Expr:
    """Return exp(x). For float32 it is the hardware's, within a few ulp where a weight matters."""
    if x.dtype != FLOAT32:
        return exponential.exp(x)
    found: Expr = select(real.is_nan(x), x, x.type.unary("exp", larger(x, -200)))
    return found


_Square = list[list[Expr]]  # an invocation's part of a square, by own token and then other token
_Pairs = list[list[tuple[Expr, Expr]]]  # the query and the key of each element of a `_Square`


class _AttentionKernel:
    """Writes the shader of one mode.

    A workgroup's tile of the result has its own tokens for rows, and some features for columns.
    """

    def __init__(self, shader: Shader, config: _AttentionConfig) -> None:
        self.mode, self.is_causal, tile, accesses = config
        parameter = self.parameter = shader.parameter
        self.tile, self.owns_queries = tile, self.mode in (OUTPUT, QUERY)
        group = smaller(shader.group, parameter("count") - 1)
        row, layer, column = unravel(group, [parameter("layers"), parameter("across")])
        if self.owns_queries:  # Under a causal mask, this starts the longest work first.
            row = parameter("down") - 1 - row
        matrix, self.split = unravel(layer, [parameter("splits")])
        self.readers = {x.name: MatrixAccessor(shader, x, matrix) for x in accesses[:-1]}
        self.result = MatrixAccessor(shader, accesses[-1], layer)
        self.corner = row * tile.rows.length, column * tile.columns.length
        self.coordinates, kind = tile.thread_coordinates(shader.lane), self.result.kind
        self.own = [self.corner[0] + self.coordinates[0] + line for line in tile.rows.lines]
        self.lowest = kind.constant(numpy.finfo(kind.dtype).min)
        self.scale, self.boost = (real_scalar(shader, x, kind.dtype) for x in ("scale", "boost"))
        self.left = SharedPanel("left", kind, tile.rows, 2 * tile.depth)
        self.right = SharedPanel("right", kind, tile.columns, 2 * tile.depth)
        self.weights = SharedPanel("weights", kind, tile.rows, tile.columns.length)

    def _products(self, of_queries: str, of_keys: str, features: str, first: Expr) -> _Square:
        """Return the dot products of two named operands, for the other tokens from `first` on."""
        names = (of_queries, of_keys) if self.owns_queries else (of_keys, of_queries)
        own, others = (self.readers[name] for name in names)
        left = TileLoader(own, self.left, self.tile, self.corner[0], self.parameter("own"))
        right = TileLoader(others, self.right, self.tile, first, self.parameter("others"))
        totals = zeros(self.tile, self.result.kind)
        accumulate(totals, self.tile, left, right, u32(0), self.parameter(features))
        return [[total.get() for total in row] for row in totals]

    def _load(self, name: str, token: Expr, feature: Expr) -> Expr:
        """Load one element of a named operand, in its stored dtype."""
        reader = self.readers[name]
        return reader.fetch(reader.line(token), reader.step(feature)).loaded[0]

    def _statistics(self, queries: Sequence[Expr]) -> list[list[Expr]]:
        """Load the three statistics of each query."""
        return [[self._load("statistics", query, u32(n)) for n in range(3)] for query in queries]

    def _scores(self, first: Expr, pairs: _Pairs, exist: list[Expr]) -> tuple[_Square, _Square]:
        """Return the scaled and masked scores, and whether each one takes part in the softmax."""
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
        """Return a square after dropout, if there is any."""
        if "seeds" not in self.readers:
            return square

        def kept(x: Expr, query: Expr, key: Expr) -> Expr:
            bits = dropout_bits(self._load("seeds", query, u32(0)), key)
            found: Expr = select(bits < self.parameter("threshold"), 0, x * self.boost)
            return found

        return [[kept(x, *pair) for x, pair in zip(*rows)] for rows in zip(square, pairs)]

    def _across(self, values: list[Expr], fold: Callable[[Expr, Expr], Expr]) -> list[Expr]:
        """For each own token, fold the values of all the invocations that share it."""
        (y, x), side = self.coordinates, self.tile.rows
        cells = SharedPanel("folds", self.result.kind, side, self.tile.columns.lanes)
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
        """Return weights relative to the greatest score so far, and rescale `totals` to match.

        `running` has each own token's greatest score and this invocation's part of its sum.
        """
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
        """Return the square that multiplies the other tokens from `first` on.

        It holds the attention weights, or their scores' cotangents for the query and the key. For
        a gradient, `running` is set to 1 for each own token that takes part in a pair.
        """
        count = self.parameter("others")
        others = [first + self.coordinates[1] + line for line in self.tile.columns.lines]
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
        counted = [
            [c & ~is_structural(mean) for c, (_, _, mean) in zip(*rows)]
            for rows in zip(counted, known_at)
        ]
        for state, flags in zip(running, counted):
            state.set(select(any_of(flags), 1, state.get()))
        shares = [
            [select(c, _exp(s - peak) * share, 0) for s, c, (peak, share, _) in zip(*rows)]
            for rows in zip(scores, counted, known_at)
        ]
        if self.mode == VALUE:
            return self._dropped(shares, pairs)
        cotangents = self._dropped(self._products("cotangent", VALUE, "width", first), pairs)
        return [
            [select(c, share * (g - mean), 0) for c, share, g, (_, _, mean) in zip(*rows)]
            for rows in zip(counted, shares, cotangents, known_at)
        ]

    def _range(self) -> tuple[Expr, Expr]:
        """Return the start and stop of the other tokens, without tiles that a causal mask hides."""
        share, side = self.parameter("share"), self.tile.columns.length
        start = self.split * share
        stop = smaller(start + share, self.parameter("others"))
        if self.is_causal and self.owns_queries:
            stop = smaller(stop, self.corner[0] + self.tile.rows.length)
        elif self.is_causal:
            start = larger(start, self.corner[0] / side * side)
        return start, stop

    def run(self) -> None:
        """Write the whole kernel."""
        tile, kind, (y, x) = self.tile, self.result.kind, self.coordinates
        name = {OUTPUT: VALUE, QUERY: KEY, KEY: QUERY, VALUE: "cotangent"}[self.mode]
        counts = self.parameter("own"), self.parameter("columns")
        totals = zeros(tile, kind)
        zero, is_gradient = kind.constant(0), self.mode != OUTPUT
        running: list[Var] = [Var(zero if is_gradient else (self.lowest, zero)) for _ in self.own]
        start, stop = self._range()
        with counting(start, stop, tile.columns.length) as first:
            weights = self._weights(first, running, totals)
            for c, line in enumerate(tile.columns.lines):
                for q in range(tile.rows.quads):
                    quad = [row[c] for row in weights[4 * q : 4 * q + 4]]
                    self.weights.put(x + line, y + q * tile.rows.lanes, quad)
            right = TileLoader(
                self.readers[name].transposed(), self.right, tile, self.corner[1], counts[1]
            )
            # A query or a key that is not finite has weights of NaN, unless it is left out.
            right.only_finite = self.mode in (QUERY, KEY)
            last = smaller(first + tile.columns.length, self.parameter("others"))
            accumulate(totals, tile, self.weights, right, first, last)
        taking_part = self._across([x.get() for x in running], larger) if is_gradient else []
        for i, j, line_start, step in result_positions(self.result, tile, self.corner, counts):
            total = totals[i][j].get()
            total = total * self.scale if self.mode in (QUERY, KEY) else total
            total = marked(real.is_zero(taking_part[i]), total) if is_gradient else total
            self.result.store(line_start, step, total)
        if self.mode == OUTPUT:
            peaks, sums = zip(*(state.get() for state in running))
            ends = self.result.line(counts[0])
            for token, peak, total in zip(self.own, peaks, self._across(list(sums), Expr.__add__)):
                with when((token < counts[0]) & (self.corner[1] + x == 0)):
                    self.result.store(ends, [token], peak)
                    self.result.store(ends, [counts[0] + token], total)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target, buffers: tuple[KernelBuffer, ...], config: _AttentionConfig
) -> ShaderSource:
    return build(
        target, buffers, lambda shader: _AttentionKernel(shader, config).run(), config.tile.threads
    )

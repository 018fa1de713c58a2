"""Attention and its gradients, as in FlashAttention: the matrix of weights is never in memory.

There are three kernels: for the output, for the query's gradient, and for the gradients of the key
and the value. In each, a workgroup owns a tile of tokens and loops over the tiles of the other
tokens. Its own are queries for the output and the query's gradient, and keys otherwise. For each
other tile it forms a square of weights in registers, passes that through workgroup memory, and
multiplies it into its results.

The forward kernel keeps a running maximum and sum for its softmax. The others recompute the weights
from those two.
"""

import copy
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy

from wgarray._codegen.body import real_scalar
from wgarray._codegen.maths import exponential
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.structural import is_structural, marked
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, larger, multiply_add, select, smaller, u32
from wgarray._codegen.shader import KernelBuffer, Shader, barrier, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, Word, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import FLOAT32, DType, is_float, word_count
from wgarray._kernels.products.absent_terms import any_of
from wgarray._kernels.products.attention_tiling import SMALL_SQUARES, Tiling, choose_tiling
from wgarray._kernels.products.operands import Factor, FactorAccess, MatrixAccessor, bind_factor
from wgarray._kernels.products.tiles import (
    SharedPanel,
    Tile,
    TileLoader,
    Totals,
    WholeSliceLoader,
    accumulate,
    result_positions,
    zeros,
)
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

# The results that a kernel can give: the output, or the gradient of one of the inputs.
OUTPUT, QUERY, KEY, VALUE = "output", "query", "key", "value"
# The operand that each result sums over the other tokens.
_SUMMED = {OUTPUT: VALUE, QUERY: KEY, KEY: QUERY, VALUE: "cotangent"}

MAX_PASSES = 20_000  # the most passes that one invocation's loops may make
ENOUGH_LANES = 1 << 15  # With fewer invocations, the other tokens are split to fill the GPU.
MIN_SHARE = 512  # the fewest other tokens that such a split leaves to one workgroup


class AttentionWork(NamedTuple):
    """What one kernel gives, and the shapes from which its sizes follow."""

    results: tuple[str, ...]  # one result, or else KEY and VALUE
    query: Shape
    value: Shape

    @property
    def tokens(self) -> tuple[int, int]:
        """The numbers of the kernel's own tokens, and of the others."""
        queries, keys = self.query[-2], self.value[-2]
        return (queries, keys) if self.results[0] in (OUTPUT, QUERY) else (keys, queries)

    @property
    def features(self) -> list[int]:
        """The features of each result."""
        return [(self.value if x in (OUTPUT, VALUE) else self.query)[-1] for x in self.results]

    @property
    def pitch(self) -> int:
        """The elements that the kernel gives for one matrix and one share of the other tokens."""
        return self.tokens[0] * (sum(self.features) + 2 * (OUTPUT in self.results))

    def tiling(self, target: Target, dtype: DType) -> Tiling:
        sizes = math.prod(self.query[:-2]), *self.tokens, max(self.features)
        return choose_tiling(target, dtype, len(self.results), *sizes)

    def splits(self, target: Target, dtype: DType) -> int:
        """Return the number of shares into which to cut the other tokens."""
        (own, others), square = self.tokens, self.tiling(target, dtype).square
        inner = self.query[-1] + self.value[-1] + len(self.results) * square.columns.length
        passes = 4 + inner // (square.depth if target.slowdown(dtype) == 1 else 1)
        least = ceil_div(ceil_div(others, square.columns.length), max(1, MAX_PASSES // passes))
        lanes = math.prod(self.query[:-2]) * ceil_div(own, square.rows.length) * square.threads
        return max(least, min(ENOUGH_LANES // lanes, others // MIN_SHARE))


def dropout_bits(seed: Expr, key: Expr) -> Expr:
    """Return the random bits that decide whether the query with this `seed` drops a key."""
    x = seed + key * 0x9E3779B9
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


class AttentionStep(Step):
    """Computes the output of attention, or some of its gradients.

    The operands are named "query", "key" and "value", and perhaps "mask" and "seeds". Each has
    strides over (*batch, tokens, features), except that the mask's last two are over queries and
    keys. A gradient also needs the output's "cotangent", and "statistics", which has three features
    for each query: its greatest score, the reciprocal of its softmax's sum, and the dot product of
    its output with the cotangent. Where that is a structural zero, the query is left out, and a
    token that takes part in no pair gets structural zeros.

    For each matrix and each share of the other tokens, the block `result` holds (tokens, features)
    for each of `results` in turn. The output is not yet divided by the softmax's sums, and is
    followed by the maxima and then by the sums.

    `scalars` is the run-time word at which three scalars start. The first two have the result's
    dtype: the scale of the scores, and the reciprocal of the probability that dropout keeps a
    weight. The third is the uint32 below which a weight's random bits drop it.
    """

    def __init__(
        self,
        results: tuple[str, ...],
        is_causal: bool,
        operands: dict[str, tuple[Place, Shape]],
        result: Place,
        splits: int,
        scalars: int,
    ) -> None:
        self.work = AttentionWork(results, operands[QUERY][1], operands[VALUE][1])
        self.is_causal, self.operands = is_causal, operands
        self.result, self.splits, self.scalars = result, splits, scalars

    def reads(self) -> list[Block]:
        return [place.block for place, _ in self.operands.values()]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        work, dtype = self.work, self.result.dtype
        tiling, operands, results = work.tiling(binder.target, dtype), [], []
        for name, (place, (*batch, tokens, features)) in self.operands.items():
            groups = tuple(batch), (tokens,), (features,)
            operands.append(bind_factor(binder, name, Factor(place), groups))
        (own, others), layers, start = work.tokens, math.prod(batch) * self.splits, 0
        for name, features in zip(work.results, work.features):
            place = self.result._replace(strides=(work.pitch, features, 1), offset=Word(0, start))
            groups = (layers,), (own,), (features,)
            results.append(bind_factor(binder, f"new_{name}", Factor(place), groups, "write"))
            start += own * features
        rows, columns, depth = tiling.square
        down = ceil_div(own, rows.length)
        across = ceil_div(max(work.features), tiling.strip.columns.length)
        share = ceil_div(ceil_div(others, self.splits), columns.length) * columns.length
        count = down * layers * across
        binder.set(own=own, others=others, depth=work.query[-1], width=work.value[-1], share=share)
        binder.set(down=down, across=across, layers=layers, splits=self.splits, count=count)
        words = [f"{name}_{n}" for name in ("scale", "boost") for n in range(word_count(dtype))]
        for number, name in enumerate([*words, "threshold"], self.scalars):
            binder.values[name] = Word(number)
        is_whole = not (work.query[-1] % depth or work.value[-1] % depth)
        config = _AttentionConfig(
            self.is_causal,
            is_whole and tiling.square not in SMALL_SQUARES,
            tiling,
            tuple(operands),
            tuple(zip(work.results, results)),
        )
        return binder.launch(_source(binder.target, binder.buffers(), config), count)


class _AttentionConfig(NamedTuple):
    """All that an attention shader depends on, apart from its target and its buffers."""

    is_causal: bool
    is_whole: bool  # whether the shader may rely on features that fill their slices
    tiling: Tiling
    operands: tuple[FactorAccess, ...]
    results: tuple[tuple[str, FactorAccess], ...]


def _exp(x: Expr) -> Expr:
    """Return exp(x). For float32 it is the hardware's, within a few ulp where a weight matters."""
    if x.dtype != FLOAT32:
        return exponential.exp(x)
    found: Expr = select(real.is_nan(x), x, x.type.unary("exp", larger(x, -200)))
    return found


def _times(x: Expr, y: Expr) -> Expr:
    """Return x * y in one instruction, where neither regrouping nor a zero's sign matters."""
    return multiply_add(x, y, 0) if x.type.native else x * y


_Square = list[list[Expr]]  # an invocation's part of a square, by own token and then other token


class _PairSet:
    """A set of the elements in an invocation's part of a square, with one bit for each."""

    def __init__(self, square: Tile, is_full: bool = False) -> None:
        self._rows, self._columns = range(4 * square.rows.quads), range(4 * square.columns.quads)
        count = ceil_div(len(self._rows) * len(self._columns), 32)
        self._words = [Var(u32(-is_full)) for _ in range(count)]

    def _bits(self, row: int | None, column: int | None) -> list[tuple[Var, int]]:
        """Return the words that hold an element, or a whole row or column, and its bits in each."""
        pattern = sum(
            1 << r * len(self._columns) + c
            for r in (self._rows if row is None else [row])
            for c in (self._columns if column is None else [column])
        )
        parts = [(word, pattern >> 32 * n & 0xFFFFFFFF) for n, word in enumerate(self._words)]
        return [(word, bits) for word, bits in parts if bits]

    def add(self, condition: Expr, row: int | None, column: int | None) -> None:
        """Add an element if a condition holds. A row or a column of None stands for all of them."""
        for word, bits in self._bits(row, column):
            word.set(word.get() | select(condition, u32(bits), 0))

    def intersect(self, other: "_PairSet") -> None:
        for word, theirs in zip(self._words, other._words):
            word.set(word.get() & theirs.get())

    def has(self, row: int, column: int | None = None) -> Expr:
        """Return whether an element is in the set, or with no column, all of a row."""
        ((word, bits),) = self._bits(row, column)
        found: Expr = word.get() & bits == bits
        return found

    def overwrite(self, square: Totals, value: float) -> None:
        """Set these elements of a square to one value. An empty set costs just one test."""
        with when(any_of([word.get() for word in self._words]) != 0):
            for r, row in enumerate(square):
                for c, cell in enumerate(row):
                    cell.set(select(self.has(r, c), value, cell.get()))


def _values(square: Totals) -> _Square:
    return [[cell.get() for cell in row] for row in square]


class _AttentionKernel:
    """Writes the shader that gives some results.

    A workgroup's strip of each result has its own tokens for rows, and some features for columns.
    `first` and `others` belong to the present pass of the loop: they are the start of its tile of
    other tokens, and the invocation's tokens among those.
    """

    first: Expr
    others: list[Expr]

    def __init__(self, shader: Shader, config: _AttentionConfig) -> None:
        self.is_causal, self.is_whole, tiling, operands, results = config
        parameter = self.parameter = shader.parameter
        square, strip = self.square, self.strip = tiling
        self.owns_queries = results[0][0] in (OUTPUT, QUERY)
        group = smaller(shader.group, parameter("count") - 1)
        row, layer, column = unravel(group, [parameter("layers"), parameter("across")])
        if self.owns_queries:  # Under a causal mask, this starts the longest work first.
            row = parameter("down") - 1 - row
        matrix, split = unravel(layer, [parameter("splits")])
        self.readers = {x.name: MatrixAccessor(shader, x, matrix) for x in operands}
        self.writers = {name: MatrixAccessor(shader, x, layer) for name, x in results}
        self.corner = row * square.rows.length, column * strip.columns.length
        self.start, self.stop = self._range(split)
        self.coordinates = square.thread_coordinates(shader.lane)
        self.own = [self.corner[0] + self.coordinates[0] + line for line in square.rows.lines]
        kind = self.kind = self.readers[QUERY].kind
        self.scale, self.boost = (real_scalar(shader, x, kind.dtype) for x in ("scale", "boost"))
        self.left = SharedPanel("left", kind, square.rows, 2 * square.depth)
        self.right = SharedPanel("right", kind, square.columns, tiling.right_depth)
        self.weights = SharedPanel("weights", kind, square.rows, square.columns.length)
        self.totals = {name: zeros(strip, kind) for name in self.writers}

    def _range(self, split: Expr) -> tuple[Expr, Expr]:
        """Return the start and stop of the other tokens, without those that a causal mask hides."""
        start = split * self.parameter("share")
        stop = smaller(start + self.parameter("share"), self.parameter("others"))
        if self.is_causal and self.owns_queries:
            stop = smaller(stop, self.corner[0] + self.square.rows.length)
        elif self.is_causal:
            start = larger(start, self.corner[0])
        return start, stop

    def _features(self, name: str) -> Expr:
        """Return the number of features of a named operand or result."""
        return self.parameter("depth" if name in (QUERY, KEY) else "width")

    def _move_to(self, first: Expr) -> None:
        """Begin the pass over the other tokens from `first` on."""
        self.first = first
        self.others = [first + self.coordinates[1] + line for line in self.square.columns.lines]

    def _tokens(self) -> tuple[list[Expr], list[Expr]]:
        """Return the invocation's queries and keys. Any that does not exist repeats the last."""
        own = [smaller(i, self.parameter("own") - 1) for i in self.own]
        others = [smaller(j, self.stop - 1) for j in self.others]
        return (own, others) if self.owns_queries else (others, own)

    def _pairs(self) -> list[tuple[int, int, Expr, Expr]]:
        """Return the row, the column, the query and the key of each element of the square."""
        queries, keys = map(list, map(enumerate, self._tokens()))
        return [
            (q, k, query, key) if self.owns_queries else (k, q, query, key)
            for q, query in queries
            for k, key in keys
        ]

    def _load(self, name: str, token: Expr, feature: Expr) -> Expr:
        """Load one element of a named operand, in its stored dtype."""
        reader = self.readers[name]
        return reader.fetch(reader.line(token), reader.step(feature)).loaded[0]

    def _statistic(self, number: int) -> _Square:
        """Return one of the statistics of each element's query."""
        found = [self._load("statistics", query, u32(number)) for query in self._tokens()[0]]
        if self.owns_queries:
            return [[x] * len(self.others) for x in found]
        return [found] * len(self.own)

    def _products(self, of_queries: str, of_keys: str) -> Totals:
        """Return the square of the dot products of two named operands."""
        names = (of_queries, of_keys) if self.owns_queries else (of_keys, of_queries)
        own, others = (self.readers[name] for name in names)
        loader = WholeSliceLoader if self.is_whole else TileLoader
        left = loader(own, self.left, self.square, self.corner[0], self.parameter("own"))
        right = loader(others, self.right, self.square, self.first, self.stop)
        totals = zeros(self.square, self.kind)
        accumulate(totals, self.square, left, right, u32(0), self._features(of_keys))
        return totals

    def _scores(self) -> tuple[Totals, _PairSet]:
        """Return the scaled scores with any mask added, and the pairs that the softmax omits."""
        scores, hidden = self._products(QUERY, KEY), _PairSet(self.square)
        for row in scores:
            for score in row:
                score.set(score.get() * self.scale)
        for c, other in enumerate(self.others):
            hidden.add(other >= self.stop, None, c)
        if self.is_causal:
            starts = self.corner[0], self.first
            first_query, first_key = starts if self.owns_queries else starts[::-1]
            keys = self.square.columns if self.owns_queries else self.square.rows
            with when(first_key + (keys.length - 1) > first_query):
                for r, c, query, key in self._pairs():
                    hidden.add(key > query, r, c)
        for r, c, query, key in self._pairs() if "mask" in self.readers else ():
            mask = self._load("mask", query, key)
            if is_float(mask.dtype):
                scores[r][c].set(scores[r][c].get() + mask.to(self.kind.dtype))
                hidden.add(real.is_inf(mask) & real.sign_bit(mask), r, c)
            else:
                hidden.add(~mask, r, c)
        return scores, hidden

    def _dropped(self, square: _Square) -> _Square:
        """Return a square after dropout, if there is any."""
        found = [list(row) for row in square]
        for r, c, query, key in self._pairs() if "seeds" in self.readers else ():
            bits = dropout_bits(self._load("seeds", query, u32(0)), key)
            found[r][c] = select(bits < self.parameter("threshold"), 0, square[r][c] * self.boost)
        return found

    def _put_lines(self, panel: SharedPanel, k: Expr, values: Sequence[Expr]) -> None:
        """Store a value for each of the invocation's own tokens, at one depth of a panel."""
        side = self.square.rows
        for q in range(side.quads):
            panel.put(k, self.coordinates[0] + q * side.lanes, values[4 * q : 4 * q + 4])

    def _put(self, square: _Square) -> None:
        """Store the invocation's part of a square in `weights`. No other stores to those cells."""
        for line, column in zip(self.square.columns.lines, zip(*square)):
            self._put_lines(self.weights, self.coordinates[1] + line, column)

    def _get(self) -> _Square:
        """Return what `_put` stored."""
        first = self.coordinates[1] * self.square.rows.pitch + self.coordinates[0]
        columns = [self.weights.get(first, line) for line in self.square.columns.lines]
        return list(map(list, zip(*columns)))

    def _across(self, values: list[Expr], fold: Callable[[Expr, Expr], Expr]) -> list[Expr]:
        """For each own token, fold the values of all the invocations that share it.

        They meet in `left`, so a barrier must come before the next product of a square.
        """
        self._put_lines(self.left, self.coordinates[1], values)
        barrier()
        found = [self.left.get(self.coordinates[0], x) for x in range(self.square.columns.lanes)]
        while len(found) > 1:
            found = [list(map(fold, a, b)) for a, b in zip(found[::2], found[1::2])]
        return found[0]

    def _add_to(self, name: str, square: _Square) -> None:
        """Add to a result the product of a square with the other tokens. It ends with a barrier."""
        self._put(square)
        panel = copy.copy(self.right)
        panel.side = self.strip.columns
        reader = self.readers[_SUMMED[name]].transposed()
        right = TileLoader(reader, panel, self.strip, self.corner[1], self._features(name))
        # A query or a key that is not finite has weights of NaN, unless it is left out.
        right.only_finite = name in (QUERY, KEY)
        last = smaller(self.first + self.square.columns.length, self.stop)
        accumulate(self.totals[name], self.strip, self.weights, right, self.first, last)

    def _softmax(self, running: list[Var]) -> _Square:
        """Return weights relative to the greatest score so far, and rescale the output to match.

        `running` has each own token's greatest score and this invocation's part of its sum.
        """
        square, hidden = self._scores()
        hidden.overwrite(square, -math.inf)
        scores = _values(square)
        peaks = [reduce(larger, row, state.get()[0]) for row, state in zip(scores, running)]
        weights = []
        for n, peak in enumerate(self._across(peaks, larger)):
            before, so_far = running[n].get()
            shrink = _exp(before - peak)
            weights.append([_exp(score - peak) for score in scores[n]])
            running[n].set((peak, sum(weights[-1], so_far * shrink)))
            for total in self.totals[OUTPUT][n]:
                total.set(_times(total.get(), shrink))
        return weights

    def _forward(self) -> None:
        """Write the kernel for the output."""
        lowest, zero = map(self.kind.constant, (numpy.finfo(self.kind.dtype).min, 0))
        running: list[Var] = [Var((lowest, zero)) for _ in self.own]
        with counting(self.start, self.stop, self.square.columns.length) as first:
            self._move_to(first)
            self._add_to(OUTPUT, self._dropped(self._softmax(running)))
        writer, counts = self.writers[OUTPUT], (self.parameter("own"), self._features(OUTPUT))
        for i, j, line, step in result_positions(writer, self.strip, self.corner, counts):
            writer.store(line, step, self.totals[OUTPUT][i][j].get())
        peaks, sums = zip(*(state.get() for state in running))
        ends = writer.line(counts[0])
        for token, peak, total in zip(self.own, peaks, self._across(list(sums), Expr.__add__)):
            with when((token < counts[0]) & (self.corner[1] + self.coordinates[1] == 0)):
                writer.store(ends, [token], peak)
                writer.store(ends, [counts[0] + token], total)

    def _weights(self) -> tuple[_Square, _PairSet]:
        """Recompute the square of attention weights. Return it, and the pairs that are left out."""
        square, hidden = self._scores()
        peaks, shares, means = map(self._statistic, range(3))
        for n, mean in enumerate([row[0] for row in means] if self.owns_queries else means[0]):
            hidden.add(is_structural(mean), *((n, None) if self.owns_queries else (None, n)))
        for rows in zip(square, peaks, shares):
            for cell, peak, share in zip(*rows):
                cell.set(_times(_exp(cell.get() - peak), share))
        hidden.overwrite(square, 0)
        return _values(square), hidden

    def _slopes(self, hidden: _PairSet) -> _Square:
        """Return the scores' cotangents. The weights wait in `weights`, to spare registers."""
        square = self._products("cotangent", VALUE)
        for rows in zip(square, self._get(), self._dropped(_values(square)), self._statistic(2)):
            for cell, weight, cotangent, mean in zip(*rows):
                cell.set(_times(weight, cotangent - mean))
        hidden.overwrite(square, 0)
        return _values(square)

    def _backward(self) -> None:
        """Write the kernel for some gradients."""
        always_hidden = _PairSet(self.square, is_full=True)
        with counting(self.start, self.stop, self.square.columns.length) as first:
            self._move_to(first)
            weights, hidden = self._weights()
            always_hidden.intersect(hidden)
            if VALUE in self.writers:
                self._add_to(VALUE, self._dropped(weights))
            for name in self.writers.keys() - {VALUE}:  # the query or the key, if either
                if VALUE not in self.writers or "seeds" in self.readers:
                    self._put(weights)
                self._add_to(name, self._slopes(hidden))
        zero = self.kind.constant(0)
        flags = [select(always_hidden.has(r), zero, 1) for r in range(len(self.own))]
        is_absent = [real.is_zero(x) for x in self._across(flags, larger)]
        for name, writer in self.writers.items():
            counts = self.parameter("own"), self._features(name)
            for i, j, line, step in result_positions(writer, self.strip, self.corner, counts):
                total = self.totals[name][i][j].get()
                total = total if name == VALUE else total * self.scale
                writer.store(line, step, marked(is_absent[i], total))

    def run(self) -> None:
        """Write the whole kernel."""
        if OUTPUT in self.writers:
            self._forward()
        else:
            self._backward()


@lru_cache(CACHE_SIZE)
def _source(
    target: Target, buffers: tuple[KernelBuffer, ...], config: _AttentionConfig
) -> ShaderSource:
    threads = config.tiling.square.threads
    return build(target, buffers, lambda shader: _AttentionKernel(shader, config).run(), threads)

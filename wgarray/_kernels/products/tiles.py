"""One workgroup's share of a matrix product: a tile of the result, held in registers.

The workgroup goes along the inner axis in slices, with double buffering. It multiplies the slice
that is in one half of its workgroup memory while it fetches the next into registers, and then puts
that in the other half. Each invocation accumulates a small grid of the tile's results.

A slice is stored as quads. A quad has four rows (or columns) that lie a quarter of the tile apart.
Each invocation thus writes whole quads, and neighbouring invocations touch neighbouring addresses.
A quad has four adjacent lines instead if it is loaded as one vector, or its results are to be
packed into words.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Held, Var, counting, when
from wgarray._codegen.scalar.value import (
    Expr,
    MachineType,
    hidden_zero,
    multiply_add,
    select,
    smaller,
    u32,
)
from wgarray._codegen.shader import barrier
from wgarray._codegen.target import Target
from wgarray._codegen.writer import block, declare, scope, statement
from wgarray._dtypes import DType, is_float
from wgarray._kernels.products.operands import MatrixAccessor, PendingLoad


class TileSide(NamedTuple):
    """How invocations share the rows of a tile, or its columns."""

    lanes: int  # the number of invocations along this side
    quads: int  # the number of quads that each of them takes
    is_adjacent: bool = False  # whether a quad's lines are neighbours

    @property
    def length(self) -> int:
        """The number of rows, or of columns."""
        return 4 * self.lanes * self.quads

    @property
    def pitch(self) -> int:
        """The quads from one k to the next. A spare one spreads stores over the memory banks."""
        return self.lanes * self.quads + 1

    @property
    def lines(self) -> list[int]:
        """The rows (or columns) of the first invocation. Any other adds its `first_line`."""
        step = self.lanes * (4 if self.is_adjacent else 1)
        return [q * step + c * self.spacing for q in range(self.quads) for c in range(4)]

    @property
    def spacing(self) -> int:
        """The distance between the lines of one quad."""
        return 1 if self.is_adjacent else self.length // 4

    def first_line(self, quad: Expr) -> Expr:
        """Return the first line of a quad. An invocation's first quad is its thread coordinate."""
        return quad << 2 if self.is_adjacent else quad


class Tile(NamedTuple):
    """The shape of a workgroup's tile of the result, and of the slices that it multiplies."""

    rows: TileSide
    columns: TileSide
    depth: int  # the length of one slice along the inner axis

    @property
    def threads(self) -> int:
        return self.rows.lanes * self.columns.lanes

    def shared_bytes(self, dtype: DType) -> int:
        """Return the workgroup memory that two slices of both factors take."""
        return 8 * self.depth * (self.rows.pitch + self.columns.pitch) * dtype.itemsize

    def thread_coordinates(self, lane: Expr) -> tuple[Expr, Expr]:
        """Return an invocation's number along the rows, and its number along the columns.

        Thirty-two neighbouring lanes, a warp, cover 4 x 8 coordinates, and so share most reads.
        Each four cover 2 x 2, which lets NVIDIA's GPUs give 16 lanes their quads at once, not 8.
        """
        wide = self.columns.lanes // 8
        y = lane & 1 | (lane >> 3) & 2 | (lane >> 4 + wide.bit_length()) << 2
        return y, (lane >> 1) & 7 | ((lane >> 5) & wide - 1) << 3


def _vector_width(kind: MachineType) -> int:
    """Return how many values fill 16 bytes, which is the most that an invocation reads at once."""
    return 4 if kind.width == 32 else 2


class SharedPanel:
    """An array in workgroup memory, with one side's quads for each of `depth` values of k."""

    def __init__(self, name: str, kind: MachineType, side: TileSide, depth: int) -> None:
        self.kind, self.side = kind, side
        self._width = width = _vector_width(kind)
        self._part = f"vec{width}<{kind.name}>" if kind.native else f"array<{kind.name}, {width}>"
        self._names = [f"{name}{first}" for first in range(0, 4, width)]
        for part in self._names:
            declare(f"var<workgroup> {part}: array<{self._part}, {depth * side.pitch}>;")

    def put(self, k: Expr, quad: Expr, values: Sequence[Expr]) -> None:
        """Store the four values of one quad."""
        cell = k * self.side.pitch + quad
        for name, first in zip(self._names, range(0, 4, self._width)):
            part = ", ".join(map(str, values[first : first + self._width]))
            statement(f"{name}[{cell}] = {self._part}({part});")

    def get_vectors(self, first: Expr, k: int = 0) -> list[Expr]:
        """Load what `get` does, and return the names of the vectors that hold it."""
        cells = [k * self.side.pitch + q * self.side.lanes for q in range(self.side.quads)]
        return [self.kind.let(f"{x}[{first} + {cell}u]") for cell in cells for x in self._names]

    def get(self, first: Expr, k: int = 0) -> list[Expr]:
        """Load a value for each of an invocation's lines, `k` steps on from its cell `first`."""
        picks = [f".{'xyzw'[c]}" if self.kind.native else f"[{c}]" for c in range(self._width)]
        return [Expr(self.kind, f"{x}{pick}") for x in self.get_vectors(first, k) for pick in picks]


class TileLoader:
    """Moves a factor's slices from its buffer, through registers, to a panel that holds two.

    Attributes:
        only_finite: Whether it puts zero in place of infinities and NaN.
    """

    only_finite = False

    def __init__(
        self, reader: MatrixAccessor, panel: SharedPanel, tile: Tile, first: Expr, count: Expr
    ) -> None:
        """Prepare to read the lines from `first` on, of a factor that has `count` lines."""
        self.reader, self.panel = reader, panel
        width, lane = panel.side.length // 4, reader.shader.lane
        cells, inner_fastest = tile.depth * width, reader.inner_fastest
        minor = tile.depth if inner_fastest else width
        inner, lane = lane & minor - 1, lane & cells - 1  # Spare invocations repeat others' work.
        turns = range(0, cells // minor, tile.threads // minor)
        outers = [(lane >> minor.bit_length() - 1) + turn for turn in turns]
        self._ks, quads = ([inner], outers) if inner_fastest else (outers, [inner])
        self._quads = [(quad, self._lines(first, quad, count)) for quad in quads]

    def _lines(self, first: Expr, quad: Expr, count: Expr) -> list[list[Expr]]:
        """Return a quad's lines. Any beyond the matrix repeat its last one, to no effect."""
        side = self.panel.side
        line, last = first + side.first_line(quad), count - 1
        return [self.reader.line(smaller(line + c * side.spacing, last)) for c in range(4)]

    def fetch(self, first: Expr, stop: Expr) -> list[list[PendingLoad]]:
        """Start to load this invocation's quads of the slice that begins at k = `first`."""
        steps = [self.reader.step(smaller(first + k, stop - 1)) for k in self._ks]
        return [[self.reader.fetch(x, s) for x in lines] for s in steps for _, lines in self._quads]

    def put(self, fetched: list[list[PendingLoad]], half: Expr, first: Expr, stop: Expr) -> None:
        """Store fetched quads in the panel from depth `half` on, with zeros from k = `stop` on."""
        supply = iter(fetched)
        for k in self._ks:
            inside = first + k < stop
            for quad, _ in self._quads:
                values = [x.value(inside) for x in next(supply)]
                if self.only_finite:
                    values = [select(real.is_finite(x), x, 0) for x in values]
                self.panel.put(half + k, quad, values)


class WholeSliceLoader(TileLoader):
    """A loader for a range of the inner axis that is a whole number of slices.

    It needs no zeros, and can load vectors: each quad of adjacent lines at once, or else two values
    of k for each line.
    """

    def __init__(
        self, reader: MatrixAccessor, panel: SharedPanel, tile: Tile, first: Expr, count: Expr
    ) -> None:
        self.reader, self.panel, self._depth = reader, panel, tile.depth
        side, lane, pairs = panel.side, reader.shader.lane, tile.depth // 2
        if reader.access.width == 1:
            super().__init__(reader, panel, tile, first, count)
        elif reader.access.width == 2:
            # Neighbouring invocations take neighbouring quads, so that eight fill all the banks.
            self._ks = [lane & 2 * (pairs - 1)]
            own = lane & 1 | lane >> pairs.bit_length() << 1
            quads = [own + turn for turn in range(0, side.length // 4, tile.threads // pairs)]
            self._quads = [(quad, self._lines(first, quad, count)) for quad in quads]
        else:
            width = side.length // 4
            quad, own = lane & width - 1, (lane >> width.bit_length() - 1) & tile.depth - 1
            self._ks = [own + turn for turn in range(0, tile.depth, tile.threads // width)]
            self._quads = [(quad, [reader.line(smaller(first + side.first_line(quad), count - 4))])]

    def fetch(self, first: Expr, stop: Expr) -> list[list[PendingLoad]]:
        reader, first = self.reader, smaller(first, stop - self._depth)
        work = [
            (step, x) for step in [reader.step(first + k) for k in self._ks] for _, x in self._quads
        ]
        if reader.access.width == 1:
            return [[reader.fetch(line, step) for line in lines] for step, lines in work]
        vectors = [[reader.fetch_vector(line, step) for line in lines] for step, lines in work]
        if reader.access.width == 4:
            return [quad for (quad,) in vectors]
        return [[pair[k] for pair in pairs] for k in range(2) for pairs in vectors]

    def put(self, fetched: list[list[PendingLoad]], half: Expr, first: Expr, stop: Expr) -> None:
        ks = [self._ks[0], self._ks[0] + 1] if self.reader.access.width == 2 else self._ks
        for (k, (quad, _)), loads in zip(itertools.product(ks, self._quads), fetched):
            self.panel.put(half + k, quad, [x.value() for x in loads])


Totals = list[list[Var]]  # an invocation's accumulators, by row and then by column


class _Component(Var[Expr]):
    """A variable that is one component of a WGSL vector."""

    def __init__(self, kind: MachineType, vector: str, name: str) -> None:
        self._kind, self._cells = Expr, [Expr(kind, f"{vector}.{name}")]
        self.vector = vector


def zeros(tile: Tile, kind: MachineType) -> Totals:
    """Declare an invocation's accumulators, set to zero.

    Native floats lie in vectors, which makes the main loop's text a quarter as long.
    """
    target, width, count = scope().target, _vector_width(kind), len(tile.columns.lines)
    is_plain = kind.native and is_float(kind.dtype) and f"zeros-{kind.name}" not in target.avoids
    if not is_plain or target.few_registers:
        return [[Var(kind.constant(0)) for _ in range(count)] for _ in tile.rows.lines]
    totals: Totals = [[] for _ in tile.rows.lines]
    for row, _ in itertools.product(totals, range(0, count, width)):
        vector = scope().fresh_name("m")
        statement(f"var {vector} = vec{width}({kind.constant(0)});")
        row += [_Component(kind, vector, name) for name in "xyzw"[:width]]
    return totals


def add_outer_product(
    totals: Totals, panels: Sequence[SharedPanel], firsts: Sequence[Expr], k: int = 0
) -> None:
    """Add the terms for one value of k, which lies `k` steps on from the two panels' `firsts`."""
    lefts, kind = panels[0].get(firsts[0], k), panels[1].kind
    if not isinstance(totals[0][0], _Component):
        rights = panels[1].get(firsts[1], k)
        for x, row in each_row(totals, lefts, kind.dtype):
            for y, total in zip(rights, row):
                total.set(multiply_add(x, y, total.get()))
        return
    rights, width = panels[1].get_vectors(firsts[1], k), _vector_width(kind)
    for x, row in zip(lefts, totals):
        for y, total in zip(rights, row[::width]):
            assert isinstance(total, _Component)
            statement(f"{total.vector} = fma(vec{width}({x}), {y}, {total.vector});")


def needs_little_code(target: Target, dtype: DType) -> bool:
    """Return whether a dtype is emulated, on a device that many copies of its code would hurt."""
    return target.slowdown(dtype) > 1 and (target.few_registers or target.through_fxc)


def each_row(
    totals: Totals, lefts: Sequence[Held], dtype: DType
) -> Iterator[tuple[Held, list[Var]]]:
    """Yield each row's left operand and accumulators. The caller's code may be put in a loop.

    That loop always works on the first row, and then moves each row up by one.
    """
    if not needs_little_code(scope().target, dtype):
        yield from zip(lefts, totals)
        return
    held = [Var(x) for x in lefts]
    with counting(u32(0), hidden_zero() + len(held)):
        yield held[0].get(), totals[0]
        for column in (held, *zip(*totals)):
            values = [cell.get() for cell in column]
            for cell, value in zip(column, values[1:] + values[:1]):
                cell.set(value)


def accumulate(
    totals: Totals,
    tile: Tile,
    left: TileLoader | SharedPanel,
    right: TileLoader,
    start: Expr,
    stop: Expr,
) -> None:
    """Add to `totals` the products over a range of the inner axis, which must not be empty.

    If the left operand is a panel, it must already hold that range, rounded up to a whole slice.
    There is a barrier before any panel is read, and another at the end.
    """
    target = scope().target
    loaders = [x for x in (left, right) if isinstance(x, TileLoader)]
    panels = [x.panel if isinstance(x, TileLoader) else x for x in (left, right)]
    coordinates = tile.thread_coordinates(right.reader.shader.lane)

    def cells(levels: Sequence[Expr]) -> list[Expr]:
        return [
            k * panel.side.pitch + coordinate
            for k, panel, coordinate in zip(levels, panels, coordinates)
        ]

    for loader in loaders:
        loader.put(loader.fetch(start, stop), u32(0), start, stop)
    barrier()
    current = Var(u32(0))
    with counting(start, stop, tile.depth) as first:
        following, half = first + tile.depth, current.get()
        fetched = [loader.fetch(following, stop) for loader in loaders]
        levels = [half if isinstance(left, TileLoader) else first - start, half]
        if right.panel.kind.native and not target.few_registers:
            firsts = cells(levels)
            for k in range(tile.depth):
                add_outer_product(totals, panels, firsts, k)
        else:
            # Emulated arithmetic makes enough code without unrolling. Intel's compiler would
            # unroll a loop of known length, load all of the slice first, and spill.
            depth = hidden_zero() + tile.depth if target.few_registers else tile.depth
            with counting(u32(0), depth) as step:
                add_outer_product(totals, panels, cells([level + step for level in levels]))
        for loader, quads in zip(loaders, fetched):
            loader.put(quads, tile.depth - half, following, stop)
        current.set(tile.depth - half)
        barrier()


def each_run(totals: Totals, tile: Tile, width: int) -> Iterator[tuple[Expr, Expr, list[Expr]]]:
    """Put the caller's code in a loop over an invocation's results, `width` of one row at a time.

    Yield how far their row and their first column lie beyond the invocation's first ones, and their
    values. `width` is four, or else the length of a row of `totals`.
    """
    runs = [row[first : first + width] for row in totals for first in range(0, len(row), width)]
    held, (rows, columns, _) = [Var(x.get()) for x in runs[0]], tile
    with counting(u32(0), hidden_zero() + len(runs)) as turn:  # the compiler must not unroll it
        with block(f"switch ({turn})"):
            for number, run in enumerate(runs):
                with block(f"case {number}u:" if number < len(runs) - 1 else "default:"):
                    for cell, total in zip(held, run):
                        cell.set(total.get())
        bits = (len(runs) // len(totals)).bit_length() - 1
        row = turn >> bits
        down = rows.first_line((row >> 2) * rows.lanes) + (row & 3) * rows.spacing
        across = columns.first_line((turn & (1 << bits) - 1) * columns.lanes) if bits else u32(0)
        yield down, across, [cell.get() for cell in held]


def result_positions(
    writer: MatrixAccessor, tile: Tile, corner: Sequence[Expr], counts: Sequence[Expr]
) -> Iterator[tuple[int, int, list[Expr], list[Expr]]]:
    """Yield the row and column in `Totals`, and the line and step, of an invocation's results.

    The caller's code for each one runs only if that result is within the matrix. `corner` has the
    tile's first row and column, and `counts` has the matrix's numbers of rows and columns. If the
    writer has vectors, just the first result of each is yielded.
    """
    row, column = (
        first + side.first_line(coordinate)
        for first, side, coordinate in zip(
            corner, (tile.rows, tile.columns), tile.thread_coordinates(writer.shader.lane)
        )
    )
    width = writer.access.width
    columns = [column + right for right in tile.columns.lines[::width]]
    steps = [writer.step(j) for j in columns]
    for r, down in enumerate(tile.rows.lines):
        with when(row + down < counts[0]):
            line = writer.line(row + down)
            for c, (j, step) in enumerate(zip(columns, steps)):
                with when(j < counts[1]):
                    yield r, c * width, line, step

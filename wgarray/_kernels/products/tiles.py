"""One workgroup's share of a matrix product: a tile of the result, held in registers.

It walks the inner axis in slices, which it keeps in two alternating halves of workgroup memory
while it fetches the next slice into registers.

A slice is stored as quads of four rows (or columns) that lie a quarter of the tile apart. Each
invocation thus writes whole quads, and neighbouring lanes touch neighbouring addresses.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, Machine, multiply_add, smaller, u32
from wgarray._codegen.shader import barrier
from wgarray._codegen.writer import declare, statement
from wgarray._dtypes import DType
from wgarray._kernels.products.operands import Fetched, Reader


class Side(NamedTuple):
    """The rows of a tile, or its columns."""

    lanes: int  # invocations along it
    quads: int  # for each of them

    @property
    def length(self) -> int:
        return 4 * self.lanes * self.quads

    @property
    def pitch(self) -> int:
        """Quads from one k to the next. The spare one spreads stores over the memory banks."""
        return self.lanes * self.quads + 1

    @property
    def lines(self) -> list[int]:
        """Those of the first invocation. Each other adds its own number."""
        return [q * self.lanes + c * self.length // 4 for q in range(self.quads) for c in range(4)]


class Tile(NamedTuple):
    rows: Side
    columns: Side
    depth: int  # of one slice

    @property
    def threads(self) -> int:
        return self.rows.lanes * self.columns.lanes

    def shared_bytes(self, dtype: DType) -> int:
        return 8 * self.depth * (self.rows.pitch + self.columns.pitch) * dtype.itemsize

    def seat(self, lane: Expr) -> tuple[Expr, Expr]:
        """An invocation's number along the rows and along the columns.

        Thirty-two neighbouring lanes cover 4 x 8 invocations, which share most of their reads.
        """
        wide = self.columns.lanes // 8
        y = (lane >> 3) & 3 | (lane >> 4 + wide.bit_length()) << 2
        return y, lane & 7 | ((lane >> 5) & wide - 1) << 3


class Panel:
    """Workgroup memory with a side's quads for each of `depth` steps of the inner axis."""

    def __init__(self, name: str, kind: Machine, side: Side, depth: int) -> None:
        self.kind, self.side = kind, side
        # Eight neighbours can read 16 bytes each at once, so wider quads are kept in halves.
        self._width = width = 4 if kind.width == 32 else 2
        self._part = f"vec{width}<{kind.name}>" if kind.native else f"array<{kind.name}, {width}>"
        self._names = [f"{name}{first}" for first in range(0, 4, width)]
        for part in self._names:
            declare(f"var<workgroup> {part}: array<{self._part}, {depth * side.pitch}>;")

    def put(self, k: Expr, quad: Expr, values: Sequence[Expr]) -> None:
        cell = k * self.side.pitch + quad
        for name, first in zip(self._names, range(0, 4, self._width)):
            part = ", ".join(map(str, values[first : first + self._width]))
            statement(f"{name}[{cell}] = {self._part}({part});")

    def get(self, first: Expr, k: int = 0) -> list[Expr]:
        """An invocation's lines, `k` steps after the cell of its first quad."""
        cells = [k * self.side.pitch + q * self.side.lanes for q in range(self.side.quads)]
        parts = [self.kind.let(f"{x}[{first} + {cell}u]") for cell in cells for x in self._names]
        return [Expr(self.kind, f"{part}[{c}]") for part in parts for c in range(self._width)]


class TileLoader:
    """Moves a factor's slices from its buffer, through registers, to a panel of two slices."""

    def __init__(self, reader: Reader, panel: Panel, tile: Tile, first: Expr, count: Expr) -> None:
        """It reads the lines from `first` on, of the `count` that there are."""
        self.reader, self.panel = reader, panel
        width, lane = panel.side.length // 4, reader.shader.lane
        cells, inner_fastest = tile.depth * width, reader.inner_fastest
        minor = tile.depth if inner_fastest else width
        inner, lane = lane & minor - 1, lane & cells - 1  # spare lanes repeat the work of others
        turns = range(0, cells // minor, tile.threads // minor)
        outers = [(lane >> minor.bit_length() - 1) + turn for turn in turns]
        self._ks, quads = ([inner], outers) if inner_fastest else (outers, [inner])
        # Lines beyond the matrix repeat its last one; their results are never stored.
        self._quads = [
            (quad, [reader.line(smaller(first + quad + c * width, count - 1)) for c in range(4)])
            for quad in quads
        ]

    def fetch(self, first: Expr, stop: Expr) -> list[list[Fetched]]:
        steps = [self.reader.step(smaller(first + k, stop - 1)) for k in self._ks]
        return [[self.reader.fetch(x, s) for x in lines] for s in steps for _, lines in self._quads]

    def put(self, fetched: list[list[Fetched]], half: Expr, first: Expr, stop: Expr) -> None:
        supply = iter(fetched)
        for k in self._ks:
            inside = first + k < stop
            for quad, _ in self._quads:
                self.panel.put(half + k, quad, [x.value(inside) for x in next(supply)])


Totals = list[list[Var]]


def zeros(tile: Tile, kind: Machine) -> Totals:
    return [[Var(kind.constant(0)) for _ in tile.columns.lines] for _ in tile.rows.lines]


def accumulate(
    totals: Totals, tile: Tile, left: TileLoader | Panel, right: TileLoader, start: Expr, stop: Expr
) -> None:
    """Add the products over a range of the inner axis that is not empty.

    A left operand that is a panel holds that whole range already, up to a whole slice. There is a
    barrier before any panel is read, and another at the end.
    """
    streams = [x for x in (left, right) if isinstance(x, TileLoader)]
    panels = [x.panel if isinstance(x, TileLoader) else x for x in (left, right)]
    seats = tile.seat(right.reader.shader.lane)

    def multiply(firsts: Sequence[Expr], k: int = 0) -> None:
        lefts, rights = (panel.get(first, k) for panel, first in zip(panels, firsts))
        for x, row in zip(lefts, totals):
            for y, total in zip(rights, row):
                total.set(multiply_add(x, y, total.get()))

    def cells(levels: Sequence[Expr]) -> list[Expr]:
        return [k * panel.side.pitch + seat for k, panel, seat in zip(levels, panels, seats)]

    for stream in streams:
        stream.put(stream.fetch(start, stop), u32(0), start, stop)
    barrier()
    current = Var(u32(0))
    with counting(start, stop, tile.depth) as first:
        following, half = first + tile.depth, current.get()
        fetched = [stream.fetch(following, stop) for stream in streams]
        levels = [half if isinstance(left, TileLoader) else first - start, half]
        if right.panel.kind.native:
            firsts = cells(levels)
            for k in range(tile.depth):
                multiply(firsts, k)
        else:  # emulated arithmetic is long enough without unrolling
            with counting(u32(0), tile.depth) as step:
                multiply(cells([level + step for level in levels]))
        for stream, quads in zip(streams, fetched):
            stream.put(quads, tile.depth - half, following, stop)
        current.set(tile.depth - half)
        barrier()


def stores(
    writer: Reader, tile: Tile, corner: Sequence[Expr], counts: Sequence[Expr]
) -> Iterator[tuple[int, int, list[Expr], list[Expr]]]:
    """Each of an invocation's results that exists: its row and column, and its line and step."""
    row, column = (first + seat for first, seat in zip(corner, tile.seat(writer.shader.lane)))
    columns = [column + right for right in tile.columns.lines]
    steps = [writer.step(j) for j in columns]
    for r, down in enumerate(tile.rows.lines):
        with when(row + down < counts[0]):
            line = writer.line(row + down)
            for c, (j, step) in enumerate(zip(columns, steps)):
                with when(j < counts[1]):
                    yield r, c, line, step

"""The shader of one pass of a Fourier transform.

Within a tile, each *stage* takes one radix off the length, by decimation in frequency. A butterfly
writes the cells that it read, so the tile needs no second copy; results are left with their digits
reversed, which the store undoes. Where it keeps memory accesses in runs, the first stage reads the
source itself and the last writes the result. An inverse is a forward transform with the two parts
exchanged.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from wgarray import _dtypes
from wgarray._codegen.scalar.complexes import conjugate, times
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Complex, Expr, constant, machine, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.target import Target
from wgarray._kernels.fft.roots import (
    butterfly,
    plus,
    plus_turned,
    product,
    real_parameter,
    root,
    spaced_roots,
)
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

# A larger radix is summed term by term.
MAX_BUTTERFLY = 16
MAX_EMULATED_BUTTERFLY = 5
LOADS_IN_FLIGHT = 8  # for each invocation; a power of two
MIN_RUN_BYTES = 32  # one sector of memory


class Outline(NamedTuple):
    """What a pass's shader depends on."""

    radices: Shape | None  # None if they come at run time, as does the tile's width
    width_bits: int
    cells: int  # a power of two, and no fewer than the invocations
    loads_rows: bool  # whether neighbouring invocations take neighbouring points, or lines
    stores_rows: bool
    first: bool
    last: bool
    paired: bool
    hermitian: bool


_SOURCE, _ROOTS, _RESULT = range(3)
_Reader = Callable[[Expr], Complex]


def _divide(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    quotient, rest = unravel(x, [y])
    return quotient, rest


def _known(value: Complex, _: Expr) -> Complex:
    return value


def _shuffled(index: Any) -> Any:
    """Permutes each 32 cells, so that strides of powers of two spread over the memory banks."""
    return index ^ (index >> 5 ^ index >> 10) & 31


class _Tile:
    """A workgroup's lines. The points are in rows, with one column for each line."""

    extra = 0  # results of a line beyond its length

    def __init__(self, shader: Shader, outline: Outline) -> None:
        self.shader, self.outline, self.dtype = shader, outline, shader.buffers[_ROOTS].dtype
        self.turns = 1
        if outline.radices is None:
            self.length, self.bits = shader.parameter("length"), shader.parameter("width_bits")
        else:
            self.length, self.bits = u32(math.prod(outline.radices)), u32(outline.width_bits)
            if machine(self.dtype).native:
                self.turns = min(LOADS_IN_FLIGHT >> outline.paired, outline.cells // THREADS)
        self.zero = constant(0j, self.dtype)
        self.cells = Shared(self.zero, outline.cells)
        self.inverse = shader.parameter("inverse") != 0
        self.size = self.length << self.bits
        self.mask = (u32(1) << self.bits) - 1
        self.first_line = shader.group << self.bits
        # The line of an invocation that keeps one column: its outer index, its first point within
        # the transform, and its inner index.
        self.outer, self.part, self.inner = unravel(
            self._line(shader.lane & self.mask),
            [shader.parameter("parts"), shader.parameter("inner")],
        )
        self.run, self.phase = _divide(self.part, shader.parameter("done"))

    def _cell(self, point: Expr, column: Expr) -> Expr:
        return _shuffled(point << self.bits | column)

    def _split(self, index: Expr, row: Expr | None = None) -> tuple[Expr, Expr]:
        """An invocation's point and column. It keeps one column, unless given a line's length."""
        if row is None:
            return index >> self.bits, self.shader.lane & self.mask
        column, point = _divide(index, row)
        return point, column

    def _line(self, column: Expr) -> Expr:
        """Columns beyond the last line repeat it."""
        return smaller(self.first_line + column, self.shader.parameter("lines") - 1)

    def _fetch(self, point: Expr, column: Expr) -> Complex:
        """A point from the source, yet to be turned if the pass is not the first."""
        shader, parameter = self.shader, self.shader.parameter
        if self.outline.loads_rows:
            outer, k = self._line(column), point
        else:
            outer, k = self.outer, self.part + point * parameter("parts")
        start = (
            parameter("offset") + self.inner * parameter("stride2") + outer * parameter("stride0")
        )

        def read(k: Expr) -> Any:
            along = smaller(k, parameter("have") - 1) * parameter("stride1")
            value = shader.load(_SOURCE, start + along)
            value = Complex(value, self.zero.im) if isinstance(value, Expr) else value
            return select(k < parameter("have"), value, self.zero) if self.outline.first else value

        return self._input(read, k)

    def _load(self) -> None:
        row = self.length if self.outline.loads_rows else None
        with counting(self.shader.lane, self.size, self.turns * THREADS) as first:
            fetched = []
            for turn in range(self.turns):
                index = first + turn * THREADS
                point, column = self._split(index, row)
                # A spare point goes to a spare cell; a branch could draw its load in after it.
                cell = select(index < self.size, point << self.bits | column, index)
                fetched.append((cell, point, self._fetch(point, column)))
            for cell, point, value in fetched:
                if not self.outline.first:
                    value = product(value, root(self.shader, self.phase * point, self.dtype))
                self.cells[_shuffled(cell)] = value
        barrier()

    def _input(self, read: _Reader, k: Expr) -> Complex:
        value = read(k)
        if not self.outline.first:
            return value
        if self.outline.hermitian:
            # Of a real result, a point and its conjugate mirror image give equal shares.
            value = self._real_if_unpaired(value, k, plus(value, value))
        return self._oriented(value)

    def _real_if_unpaired(self, x: Complex, k: Expr, otherwise: Complex) -> Any:
        unpaired = (k == 0) | (k + k == self.shader.parameter("n"))
        return select(unpaired, Complex(x.re, self.zero.im), otherwise)

    def _oriented(self, x: Complex) -> Complex:
        return Complex(*select(self.inverse, x[::-1], x))

    @contextlib.contextmanager
    def _each_radix(self) -> Iterator[Expr]:
        parameter = self.shader.parameter
        with counting(u32(0), parameter("stages")) as stage:
            word = select(stage < 4, parameter("radices0"), parameter("radices1"))
            yield word >> (stage & 3) * 8 & 255

    def transform(self) -> None:
        radices = self.outline.radices
        loads, stores = self._direct_ends()
        if not loads:
            self._load()
        if radices is None:
            remaining = Var(self.length)
            with self._each_radix() as radix:
                remaining.set(remaining.get() / radix)
                self._sum_stage(radix, remaining.get())
        for stage, known in enumerate(radices := radices or ()):
            gap = math.prod(radices[stage + 1 :])
            if known <= (MAX_BUTTERFLY if machine(self.dtype).native else MAX_EMULATED_BUTTERFLY):
                self._butterfly_stage(known, gap, loads and not stage, stores and gap == 1)
            else:
                self._sum_stage(u32(known), u32(gap))
        if not stores:
            self._store()

    def _direct_ends(self) -> tuple[bool, bool]:
        """Whether the first stage reads the source, and whether the last writes the result."""
        radices = self.outline.radices
        if not radices or not machine(self.dtype).native:
            return False, False

        def suits(radix: int, rows: bool) -> bool:
            run = math.prod(radices) // radix * self.dtype.itemsize
            return radix <= MAX_BUTTERFLY and (not rows or run >= MIN_RUN_BYTES)

        return (
            suits(radices[0], self.outline.loads_rows) and radices[0] >= self.turns,
            suits(radices[-1], self.outline.stores_rows) and not self.extra,
        )

    def _butterfly_stage(self, radix: int, gap: int, loads: bool, stores: bool) -> None:
        """An invocation takes whole butterflies, whose points are `gap` apart."""
        shader, outline = self.shader, self.outline
        count = math.prod(outline.radices or ()) // radix
        rows = (loads and outline.loads_rows) or (stores and outline.stores_rows)
        with counting(shader.lane, count << outline.width_bits, THREADS) as i:
            number, column = self._split(i, u32(count) if rows else None)
            run, phase = _divide(number, u32(gap))
            start = self._reversed(number) if stores else run * (radix * gap) + phase
            cells = self._spaced_cells(start, column, radix, gap)
            if loads:
                points = [self._fetch(start + q * gap, column) for q in range(radix)]
                if not outline.first:
                    powers = self.phase * start, self.phase * gap
                    points = list(
                        map(product, points, spaced_roots(shader, *powers, radix, self.dtype))
                    )
            else:
                points = [Complex(*self.cells[cell]) for cell in cells]
            for p, (cell, value) in enumerate(zip(cells, butterfly(points))):
                if p and gap > 1:
                    value = product(value, shader.load(_ROOTS, phase * (p * count // gap)))
                if stores:
                    self._put(partial(_known, value), number + p * count, column)
                else:
                    self.cells[cell] = value
        if not stores:
            barrier()

    def _spaced_cells(self, start: Expr, column: Expr, radix: int, gap: int) -> list[Expr]:
        if (radix * gap).bit_count() > 1:
            return [self._cell(start + q * gap, column) for q in range(radix)]
        # The steps have bits of their own, and the shuffle distributes over exclusive or.
        first = self._cell(start, column)
        return [first ^ _shuffled(q * gap << self.outline.width_bits) for q in range(radix)]

    def _sum_stage(self, radix: Expr, gap: Expr) -> None:
        """An invocation takes one result. Each round holds whole butterflies, and no other round
        touches their cells, so one barrier between its reads and its writes is enough.
        """
        shader, span = self.shader, radix * gap
        count, together = self.size / radix, THREADS / radix
        p, place = _divide(shader.lane, together)
        turn = p * (self.length / radix)
        with counting(u32(0), count, together) as first:
            i = first + place
            active, column = (p < radix) & (i < count), i & self.mask
            run, phase = _divide(i >> self.bits, gap)
            start = run * span + phase
            total, power = Var(self.zero), Var(turn)
            with when(active):
                total.set(self.cells[self._cell(start, column)])
                with counting(start + gap, start + span, gap) as point:
                    x, at = Complex(*self.cells[self._cell(point, column)]), power.get()
                    total.set(plus(total.get(), self._turned(x, at)))
                    power.set(at + turn - select(at + turn < self.length, 0, self.length))
                total.set(self._turned(total.get(), phase * p * (self.length / span)))
            barrier()
            with when(active):
                self.cells[self._cell(start + p * gap, column)] = total.get()
        barrier()

    def _turned(self, x: Complex, power: Expr) -> Complex:
        """x times a root of the table. Skipping the root 1 keeps an infinite sum from being NaN."""
        found = Var(x)
        with when(power != 0):
            found.set(product(x, self.shader.load(_ROOTS, power)))
        return Complex(*found.get())

    def _reversed(self, frequency: Expr) -> Expr:
        """The point at which the stages leave a frequency."""
        state = Var((frequency, u32(0)))

        def move_digit(radix: Expr) -> None:
            rest, point = state.get()
            rest, digit = _divide(rest, radix)
            state.set((rest, point * radix + digit))

        radices = self.outline.radices
        if radices is None:
            with self._each_radix() as radix:
                move_digit(radix)
        for known in radices or ():
            move_digit(u32(known))
        point: Expr = state.get()[1]
        return point

    def _store(self) -> None:
        count = self.length + self.extra

        def read(column: Expr, frequency: Expr) -> Complex:
            return Complex(*self.cells[self._cell(self._reversed(frequency), column)])

        with counting(self.shader.lane, count << self.bits, THREADS) as index:
            frequency, column = self._split(index, count if self.outline.stores_rows else None)
            self._put(partial(read, column), frequency, column)

    def _put(self, read: _Reader, frequency: Expr, column: Expr) -> None:
        """Write the results that a frequency of the tile gives."""
        shader, parameter, last = self.shader, self.shader.parameter, self.outline.last
        keep, line = parameter("keep"), self.first_line + column
        for k, value in self._outputs(read, frequency):
            if self.outline.stores_rows:
                address = line * (keep if last else self.length) + k
            else:
                k = k * parameter("done") + (
                    self.run * self.length * parameter("done") + self.phase
                )
                address = (self.outer * keep + k) * parameter("inner") + self.inner
            wanted = line < parameter("lines")
            if last:
                value = times(value, real_parameter(shader, "scale", self.dtype))
                wanted &= k < keep
            with when(wanted):
                is_complex = _dtypes.is_complex(shader.buffers[_RESULT].dtype)
                shader.store(_RESULT, address, value if is_complex else value.re)

    def _outputs(self, read: _Reader, k: Expr) -> list[tuple[Expr, Complex]]:
        return [(k, self._oriented(read(k)) if self.outline.last else read(k))]


def _untangled(x: Complex, mirror: Complex, turn: Complex, sign: int) -> Complex:
    """Between the spectrum of real points and that of their pairs, from points k and n / 2 - k."""
    mirror = conjugate(mirror)
    return plus_turned(plus(x, mirror), product(plus(x, mirror, -1), turn), sign)


class _FromPairs(_Tile):
    """Transforms real lines at half their length."""

    extra = 1

    def _input(self, read: _Reader, k: Expr) -> Complex:
        return Complex(read(k + k).re, read(k + k + 1).re)

    def _outputs(self, read: _Reader, k: Expr) -> list[tuple[Expr, Complex]]:
        x, mirror = (read(select(at < self.length, at, 0)) for at in (k, self.length - k))
        twice = _untangled(x, mirror, root(self.shader, k, self.dtype), -1)
        re, im = times(twice, twice.re.like(0.5))
        return [(k, Complex(re, select(self.inverse, -im, im)))]


class _ToPairs(_Tile):
    """Gives real lines, by a transform of half their length."""

    def _input(self, read: _Reader, k: Expr) -> Complex:
        x, mirror = read(k), read(self.length - k)
        x, mirror = (self._real_if_unpaired(each, k, each) for each in (x, mirror))
        turn = root(self.shader, k, self.dtype)
        return self._oriented(_untangled(x, mirror, select(self.inverse, conjugate(turn), turn), 1))

    def _outputs(self, read: _Reader, k: Expr) -> list[tuple[Expr, Complex]]:
        pair = self._oriented(read(k))
        return [(k + k + i, Complex(part, self.zero.im)) for i, part in enumerate(pair)]


@lru_cache(CACHE_SIZE)
def pass_source(
    target: Target, buffers: tuple[KernelBuffer, ...], outline: Outline
) -> ShaderSource:
    def kernel(shader: Shader) -> None:
        paired = _FromPairs if _dtypes.is_complex(buffers[_RESULT].dtype) else _ToPairs
        (paired if outline.paired else _Tile)(shader, outline).transform()

    return build(target, buffers, kernel)

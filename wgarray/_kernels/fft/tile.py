"""The shader of one pass of a Fourier transform.

A workgroup transforms a tile of lines in workgroup memory. Each stage takes one radix off the
length, by decimation in frequency. If the radix is small and known when the shader is written, an
invocation takes whole butterflies. Otherwise it takes one result, which it sums term by term.

A butterfly writes the cells that it read, so the tile needs no second copy. That leaves the results
with their digits reversed, which the store undoes. If memory accesses stay in runs, the first stage
reads the source itself and the last writes the result. An inverse transform is a forward one with
the real and imaginary parts exchanged before and after.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from wgarray import _dtypes
from wgarray._codegen.scalar.complexes import conjugate, times
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Complex, Expr, constant, machine, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, Shared, barrier, build, unravel
from wgarray._codegen.target import Target
from wgarray._kernels.fft.roots import (
    butterfly,
    plus,
    plus_times_i,
    product,
    real_parameter,
    root,
    spaced_roots,
)
from wgarray._layouts import CACHE_SIZE, Shape
from wgarray._shader_source import ShaderSource

# The largest radices that are written out as butterflies. A larger one is summed term by term.
MAX_BUTTERFLY = 16
MAX_EMULATED_BUTTERFLY = 5
LOADS_IN_FLIGHT = 8  # the loads that an invocation issues together, a power of two
MIN_RUN_BYTES = 32  # one sector of memory
NO_FACTORS = 0xFFFFFFFF  # stands for the offset of factors that a pass does not have


class PassConfig(NamedTuple):
    """All that the shader of a pass depends on, apart from its target and its buffers.

    Attributes:
        radices: The radix of each stage, or None if they and the tile's width come at run time.
        width_bits: The base-2 logarithm of the number of lines in a tile, if `radices` is given.
        cells: The length of the array in workgroup memory, a power of two and at least THREADS.
        loads_rows: Whether neighbouring invocations load neighbouring points of one line, rather
            than the same point of neighbouring lines.
        stores_rows: Whether they store in that way.
        first: Whether this is the first pass, which pads the input.
        last: Whether this is the last pass, which scales and truncates the result.
        paired: Whether each complex point stands for two real ones.
        hermitian: Whether the input stands also for its conjugate mirror image.
        threads: The invocations in a workgroup, a power of two that is no less than a tile's lines.
        before: Whether the input may have factors. Without `radices`, a parameter says if it has.
        after: Whether the result may have them, in the same way.
    """

    radices: Shape | None
    width_bits: int
    cells: int
    loads_rows: bool
    stores_rows: bool
    first: bool
    last: bool
    paired: bool
    hermitian: bool
    threads: int
    before: bool
    after: bool


_SOURCE, _ROOTS, _RESULT, _FACTORS = range(4)  # the buffers
_Index = TypeVar("_Index", Expr, int)
_Reader = Callable[[Expr], Complex]  # gives the point of a line that has some number


def _divide(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """Return the quotient and the remainder."""
    quotient, rest = unravel(x, [y])
    return quotient, rest


def _known(value: Complex, _: Expr) -> Complex:
    """Return `value`. With that bound, this is a `_Reader` of a point that is in registers."""
    return value


def _swizzle(index: _Index) -> _Index:
    """Permute each 32 cells, so that strides of powers of two spread over the memory banks."""
    return index ^ (index >> 5 ^ index >> 10) & 31


class _FftTile:
    """Writes the transform of a workgroup's tile, which has a column for each of its lines."""

    extra = 0  # how many more results than points a line has

    def __init__(self, shader: Shader, config: PassConfig) -> None:
        self.shader, self.config, self.dtype = shader, config, shader.buffers[_ROOTS].dtype
        self.unroll, self.threads = 1, config.threads
        if config.radices is None:
            self.length, self.bits = shader.parameter("length"), shader.parameter("width_bits")
        else:
            self.length, self.bits = u32(math.prod(config.radices)), u32(config.width_bits)
            if machine(self.dtype).native:
                self.unroll = min(LOADS_IN_FLIGHT >> config.paired, config.cells // THREADS)
        self.zero: Complex = constant(0j, self.dtype)
        self.cells = Shared(self.zero, config.cells)
        self.inverse = shader.parameter("inverse") != 0
        self.size = self.length << self.bits
        self.mask = (u32(1) << self.bits) - 1
        self.first_line = shader.group << self.bits
        # If an invocation keeps to one column, these locate its line: the outer index, the line's
        # first point within the whole transform, and the inner index.
        self.outer, self.part, self.inner = unravel(
            self._line(shader.lane & self.mask),
            [shader.parameter("parts"), shader.parameter("inner")],
        )
        self.run, self.phase = _divide(self.part, shader.parameter("done"))

    def _cell(self, point: Expr, column: Expr) -> Expr:
        """Return the index in workgroup memory of one point of a column."""
        return _swizzle(point << self.bits | column)

    def _split(self, index: Expr, row: Expr | None = None) -> tuple[Expr, Expr]:
        """Return the point and the column of an invocation's item with this index.

        Neighbouring items are in neighbouring columns, so that an invocation keeps to one column.
        If `row` gives the items in a line, they are neighbouring points instead.
        """
        if row is None:
            return index >> self.bits, self.shader.lane & self.mask
        column, point = _divide(index, row)
        return point, column

    def _line(self, column: Expr) -> Expr:
        """Return the number of a column's line. Columns beyond the last line repeat it."""
        return smaller(self.first_line + column, self.shader.parameter("lines") - 1)

    def _fetch(self, point: Expr, column: Expr) -> Complex:
        """Load a point from the source. After the first pass, it still needs its twiddle factor."""
        shader, parameter = self.shader, self.shader.parameter
        if self.config.loads_rows:
            outer, k = self._line(column), point
        else:
            outer, k = self.outer, self.part + point * parameter("parts")
        start = (
            parameter("offset") + self.inner * parameter("stride2") + outer * parameter("stride0")
        )

        def read(k: Expr) -> Complex:
            along = smaller(k, parameter("have") - 1) * parameter("stride1")
            value = shader.load(_SOURCE, start + along)
            value = Complex(value, self.zero.im) if isinstance(value, Expr) else value
            return select(k < parameter("have"), value, self.zero) if self.config.first else value

        return self._input(read, k)

    def _load(self) -> None:
        """Fill the tile from the source."""
        row = self.length if self.config.loads_rows else None
        with counting(self.shader.lane, self.size, self.unroll * self.threads) as first:
            fetched = []
            for turn in range(self.unroll):
                index = first + turn * self.threads
                point, column = self._split(index, row)
                # A spare point goes to a spare cell; a branch could draw its load in after it.
                cell = select(index < self.size, point << self.bits | column, index)
                fetched.append((cell, point, self._fetch(point, column)))
            for cell, point, value in fetched:
                if not self.config.first:
                    value = product(value, root(self.shader, self.phase * point, self.dtype))
                self.cells[_swizzle(cell)] = value
        barrier()

    def _input(self, read: _Reader, k: Expr) -> Complex:
        """Return point `k` of the transform's input, given a function that reads the source."""
        value = read(k)
        if not self.config.first:
            return value
        if self.config.hermitian:
            # A point and its conjugate mirror image add equal amounts to a real result.
            value = self._real_if_unpaired(value, k, plus(value, value))
        if self.config.before:
            value = self._times_factor(
                value, "before", smaller(k, self.shader.parameter("have") - 1)
            )
        return self._swap_if_inverse(value)

    def _times_factor(self, x: Complex, name: str, k: Expr) -> Complex:
        """Return `x` times factor `k` of those whose offset is the parameter `name`, if any."""
        offset = self.shader.parameter(name)
        if self.config.radices is not None:
            return product(x, self.shader.load_complex(_FACTORS, offset + k))
        found = Var(x)
        with when(offset != NO_FACTORS):
            found.set(product(x, self.shader.load_complex(_FACTORS, offset + k)))
        return Complex(*found.get())

    def _real_if_unpaired(self, x: Complex, k: Expr, otherwise: Complex) -> Complex:
        """Return the real part of `x` if point `k` is its own mirror image, or else `otherwise`."""
        unpaired = (k == 0) | (k + k == self.shader.parameter("n"))
        return select(unpaired, Complex(x.re, self.zero.im), otherwise)

    def _swap_if_inverse(self, x: Complex) -> Complex:
        """Return `x`, with its real and imaginary parts exchanged if the transform is inverse."""
        return Complex(*select(self.inverse, x[::-1], x))

    @contextlib.contextmanager
    def _each_radix(self) -> Iterator[Expr]:
        """Repeat a block for each radix that is given at run time. Each takes one byte."""
        parameter = self.shader.parameter
        with counting(u32(0), parameter("stages")) as stage:
            word = select(stage < 4, parameter("radices0"), parameter("radices1"))
            yield word >> (stage & 3) * 8 & 255

    def transform(self) -> None:
        """Write the whole kernel."""
        radices = self.config.radices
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
        """Return whether the first stage reads the source, and whether the last stores results."""
        radices = self.config.radices
        if not radices or not machine(self.dtype).native:
            return False, False

        def suits(radix: int, rows: bool) -> bool:
            run = math.prod(radices) // radix * self.dtype.itemsize
            return radix <= MAX_BUTTERFLY and (not rows or run >= MIN_RUN_BYTES)

        return (
            suits(radices[0], self.config.loads_rows) and radices[0] >= self.unroll,
            suits(radices[-1], self.config.stores_rows) and not self.extra,
        )

    def _butterfly_stage(self, radix: int, gap: int, loads: bool, stores: bool) -> None:
        """Write a stage in which an invocation takes whole butterflies, of points `gap` apart.

        The stage reads the source itself if `loads`, and writes the result if `stores`.
        """
        shader, config = self.shader, self.config
        count = math.prod(config.radices or ()) // radix
        rows = (loads and config.loads_rows) or (stores and config.stores_rows)
        with counting(shader.lane, count << config.width_bits, self.threads) as i:
            number, column = self._split(i, u32(count) if rows else None)
            run, phase = _divide(number, u32(gap))
            start = self._reversed(number) if stores else run * (radix * gap) + phase
            cells = self._spaced_cells(start, column, radix, gap)
            if loads:
                points = [self._fetch(start + q * gap, column) for q in range(radix)]
                if not config.first:
                    powers = self.phase * start, self.phase * gap
                    points = list(
                        map(product, points, spaced_roots(shader, *powers, radix, self.dtype))
                    )
            else:
                points = [self.cells[cell] for cell in cells]
            for p, (cell, value) in enumerate(zip(cells, butterfly(points))):
                if p and gap > 1:
                    value = product(value, shader.load_complex(_ROOTS, phase * (p * count // gap)))
                if stores:
                    self._put(partial(_known, value), number + p * count, column)
                else:
                    self.cells[cell] = value
        if not stores:
            barrier()

    def _spaced_cells(self, start: Expr, column: Expr, radix: int, gap: int) -> list[Expr]:
        """Return the cells of the `radix` points of one butterfly."""
        if (radix * gap).bit_count() > 1:
            return [self._cell(start + q * gap, column) for q in range(radix)]
        # The steps have bits of their own, and the swizzle distributes over exclusive or.
        first = self._cell(start, column)
        return [first ^ _swizzle(q * gap << self.config.width_bits) for q in range(radix)]

    def _sum_stage(self, radix: Expr, gap: Expr) -> None:
        """Write a stage in which an invocation sums the terms of one result at a time.

        Each round holds whole butterflies, and no other round touches their cells, so one barrier
        between its reads and its writes is enough.
        """
        shader, span = self.shader, radix * gap
        count, together = self.size / radix, self.threads / radix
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
                    x, at = self.cells[self._cell(point, column)], power.get()
                    total.set(plus(total.get(), self._twiddled(x, at)))
                    power.set(at + turn - select(at + turn < self.length, 0, self.length))
                total.set(self._twiddled(total.get(), phase * p * (self.length / span)))
            barrier()
            with when(active):
                self.cells[self._cell(start + p * gap, column)] = total.get()
        barrier()

    def _twiddled(self, x: Complex, power: Expr) -> Complex:
        """Return x times a root from the table. It skips 1, which would make infinity NaN."""
        found = Var(x)
        with when(power != 0):
            found.set(product(x, self.shader.load_complex(_ROOTS, power)))
        return Complex(*found.get())

    def _reversed(self, frequency: Expr) -> Expr:
        """Return the point at which the stages leave a frequency, by reversing its digits."""
        state = Var((frequency, u32(0)))

        def move_digit(radix: Expr) -> None:
            rest, point = state.get()
            rest, digit = _divide(rest, radix)
            state.set((rest, point * radix + digit))

        radices = self.config.radices
        if radices is None:
            with self._each_radix() as radix:
                move_digit(radix)
        for known in radices or ():
            move_digit(u32(known))
        point: Expr = state.get()[1]
        return point

    def _store(self) -> None:
        """Write the whole tile to the result."""
        count = self.length + self.extra

        def read(column: Expr, frequency: Expr) -> Complex:
            return self.cells[self._cell(self._reversed(frequency), column)]

        with counting(self.shader.lane, count << self.bits, self.threads) as index:
            frequency, column = self._split(index, count if self.config.stores_rows else None)
            self._put(partial(read, column), frequency, column)

    def _put(self, read: _Reader, frequency: Expr, column: Expr) -> None:
        """Write the results that a frequency of the tile gives."""
        shader, parameter, last = self.shader, self.shader.parameter, self.config.last
        keep, line = parameter("keep"), self.first_line + column
        for k, value in self._outputs(read, frequency):
            if self.config.stores_rows:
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
            if self.config.after:
                value = self._times_factor(value, "after", smaller(k, keep - 1))
                is_real = parameter("is_real") != 0
                value = select(is_real, self._real_if_unpaired(value, k, value), value)
            with when(wanted):
                is_complex = _dtypes.is_complex(shader.buffers[_RESULT].dtype)
                shader.store(_RESULT, address, value if is_complex else value.re)

    def _outputs(self, read: _Reader, k: Expr) -> list[tuple[Expr, Complex]]:
        """Return the number and the value of each result that frequency `k` of a line gives."""
        return [(k, self._swap_if_inverse(read(k)) if self.config.last else read(k))]


def _split_spectrum(x: Complex, mirror: Complex, turn: Complex, sign: int) -> Complex:
    """Convert between the spectrum of real points and that of their pairs as complex numbers.

    `x` and `mirror` are points k and n / 2 - k, and `turn` is the root for k.
    """
    mirror = conjugate(mirror)
    return plus_times_i(plus(x, mirror), product(plus(x, mirror, -1), turn), sign)


class _RealInputTile(_FftTile):
    """A tile that transforms real lines, by a complex transform of half their length."""

    extra = 1

    def _input(self, read: _Reader, k: Expr) -> Complex:
        return Complex(read(k + k).re, read(k + k + 1).re)

    def _outputs(self, read: _Reader, k: Expr) -> list[tuple[Expr, Complex]]:
        x, mirror = (read(select(at < self.length, at, 0)) for at in (k, self.length - k))
        twice = _split_spectrum(x, mirror, root(self.shader, k, self.dtype), -1)
        re, im = times(twice, twice.re.like(0.5))
        return [(k, Complex(re, select(self.inverse, -im, im)))]


class _RealOutputTile(_FftTile):
    """A tile whose results are real lines, from a complex transform of half their length."""

    def _input(self, read: _Reader, k: Expr) -> Complex:
        x, mirror = read(k), read(self.length - k)
        x, mirror = (self._real_if_unpaired(each, k, each) for each in (x, mirror))
        turn = root(self.shader, k, self.dtype)
        return self._swap_if_inverse(
            _split_spectrum(x, mirror, select(self.inverse, conjugate(turn), turn), 1)
        )

    def _outputs(self, read: _Reader, k: Expr) -> list[tuple[Expr, Complex]]:
        pair = self._swap_if_inverse(read(k))
        return [(k + k + i, Complex(part, self.zero.im)) for i, part in enumerate(pair)]


@lru_cache(CACHE_SIZE)
def pass_source(
    target: Target, buffers: tuple[KernelBuffer, ...], config: PassConfig
) -> ShaderSource:
    """Return the shader of a pass, whose buffers are the source, roots, result and factors."""

    def kernel(shader: Shader) -> None:
        paired = _RealInputTile if _dtypes.is_complex(buffers[_RESULT].dtype) else _RealOutputTile
        (paired if config.paired else _FftTile)(shader, config).transform()

    return build(target, buffers, kernel, config.threads)

"""How a product reads its operands: through strides over several axes, with padding and scales.

A product's loop has four groups of axes: batch, rows, columns and inner. A kernel numbers the
points of each group in C order. So a convolution is a matrix product whose columns are pixels and
whose inner axes are channels and taps, and no matrix of patches is ever stored.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.scalar.value import Expr, machine, machine_dtype, select, u32
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Binder, Block, Place, Word
from wgarray._dtypes import UINT32, DType, is_bool
from wgarray._layouts import Shape


def accumulator(dtype: DType) -> DType:
    """The dtype in which products are summed, and in which a kernel gives its result."""
    return UINT32 if is_bool(dtype) else machine_dtype(dtype)


class Bound(NamedTuple):
    """A coordinate, as strides and a start. Where it is not in range(limit), the element is 0."""

    strides: Shape
    start: int
    limit: int


class Factor(NamedTuple):
    """An operand. All its strides are over three groups: the batch, its side, and the inner axes.

    A result is described likewise, with rows for its side and columns for the rest.
    """

    place: Place
    bounds: tuple[Bound, ...] = ()
    scales: Place | None = None  # by which each element is multiplied

    def blocks(self) -> list[Block]:
        return [place.block for place in (self.place, self.scales) if place]


class Access(NamedTuple):
    """A factor without its numbers. Its walks are its position, any scale's, and its bounds."""

    name: str
    buffers: tuple[int, ...]  # of the elements, and of any scales
    strides: tuple[tuple[Shape, ...], ...]  # by group, walk and axis: 0, 1, or 2 for a parameter
    inner_fastest: bool  # whether memory is closer to contiguous along the last group


def bind(
    binder: Binder, name: str, factor: Factor, groups: Sequence[Shape], mode: str = "read"
) -> Access:
    places = [place for place in (factor.place, factor.scales) if place]
    walks = [place.strides for place in places] + [x.strides for x in factor.bounds]
    starts = [place.offset for place in places] + [Word(0, x.start) for x in factor.bounds]
    binder.values.update((f"{name}_start{walk}", start) for walk, start in enumerate(starts))
    binder.set_each(f"{name}_limit", [bound.limit for bound in factor.bounds])
    kinds, nearest, first = [], [], 0
    for group, shape in enumerate(groups):
        sizes, parts = _layouts.collapse(shape, [w[first : first + len(shape)] for w in walks])
        first += len(shape)
        if group and not sizes:  # a single point; any stride will do
            sizes, parts = (1,), [(0,)] * len(walks)
        binder.set_each(f"{name}_size{group}_", sizes)
        for walk, strides in enumerate(parts):
            binder.set_each(f"{name}_stride{group}_{walk}_", strides)
        kinds.append(tuple(tuple(s if group and s in (0, 1) else 2 for s in x) for x in parts))
        nearest.append(abs(parts[0][-1]) if sizes else 0)
    buffers = tuple(binder.bind(place.block, place.dtype, mode) for place in places)
    side, inner = nearest[1:]
    return Access(name, buffers, tuple(kinds), 0 < inner <= side or side == 0)


class Fetched(NamedTuple):
    """An element whose loads have been started. Nothing waits for them until `value`."""

    loaded: list[Expr]
    inside: Expr | None

    def value(self, wanted: Expr | None = None) -> Expr:
        """Zero if it is padding, or not `wanted`."""
        x = self.loaded[0].to(accumulator(self.loaded[-1].dtype))
        x = x * self.loaded[1] if len(self.loaded) > 1 else x
        tests = [test for test in (self.inside, wanted) if test is not None]
        return select(tests[0] & tests[1] if len(tests) > 1 else tests[0], x, 0) if tests else x


class Reader:
    """One matrix of a factor. A position is a line of its side, plus a step of its last group."""

    def __init__(self, shader: Shader, access: Access, matrix: Expr) -> None:
        self.shader, self.access = shader, access
        self.kind = machine(accumulator(shader.buffers[access.buffers[-1]].dtype))
        walks = range(len(access.strides[0]))
        starts = [shader.parameter(f"{access.name}_start{walk}") for walk in walks]
        self._starts = self._advanced(starts, 0, matrix)
        self.inner_fastest = access.inner_fastest
        self._side, self._inner = 1, 2

    def swapped(self) -> "Reader":
        """Of the matrix's transpose."""
        twin = copy.copy(self)
        twin._side, twin._inner, twin.inner_fastest = (
            self._inner,
            self._side,
            not self.inner_fastest,
        )
        return twin

    def _advanced(self, starts: Sequence[Expr], group: int, index: Expr) -> list[Expr]:
        name, kinds, parameter = self.access.name, self.access.strides[group], self.shader.parameter
        sizes = [parameter(f"{name}_size{group}_{axis}") for axis in range(1, len(kinds[0]))]
        coordinates, found = unravel(index, sizes), []
        for walk, total in enumerate(starts):
            for axis, (x, kind) in enumerate(zip(coordinates, kinds[walk])):
                if kind:
                    total += (
                        x if kind == 1 else x * parameter(f"{name}_stride{group}_{walk}_{axis}")
                    )
            found.append(total)
        return found

    def line(self, index: Expr) -> list[Expr]:
        return self._advanced(self._starts, self._side, index)

    def step(self, index: Expr) -> list[Expr]:
        return self._advanced([u32(0)] * len(self._starts), self._inner, index)

    def fetch(self, line: Sequence[Expr], step: Sequence[Expr]) -> Fetched:
        """Arithmetic wraps at 32 bits, so a coordinate before the start is a huge one."""
        name, buffers = self.access[:2]
        walked, inside = [a + b for a, b in zip(line, step)], None
        for number, coordinate in enumerate(walked[len(buffers) :]):
            test = coordinate < self.shader.parameter(f"{name}_limit{number}")
            inside = test if inside is None else inside & test
        positions = [x if inside is None else select(inside, x, 0) for x in walked[: len(buffers)]]
        return Fetched([self.shader.load(*pair) for pair in zip(buffers, positions)], inside)

    def store(self, line: Sequence[Expr], step: Sequence[Expr], value: Expr) -> None:
        self.shader.store(self.access.buffers[0], line[0] + step[0], value)

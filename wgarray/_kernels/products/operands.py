"""How a product reads its operands: through strides over several axes, with padding and scales.

A product's loop has four groups of axes: batch, rows, columns and inner. A kernel numbers the
points of each group in C order. So a convolution is a matrix product whose columns are pixels and
whose inner axes are channels and taps, and no matrix of patches is ever stored (an implicit GEMM).

Each operand, called a factor, spans three of the groups: the batch, its side, and the inner axes.
The side of the left factor is the rows, and that of the right one is the columns. A line is one row
of the left factor or one column of the right.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.scalar.value import Expr, from_bits, machine, machine_dtype, select, u32
from wgarray._codegen.shader import QUAD, Shader, unravel
from wgarray._codegen.step import Binder, Block, Place, Word
from wgarray._dtypes import COMPLEX64, FLOAT32, UINT32, DType, is_bool
from wgarray._layouts import Shape

# The dtypes as which float32 is bound, to move two or four neighbouring elements at once.
_VECTORS = {2: COMPLEX64, 4: QUAD}


def accumulator(dtype: DType) -> DType:
    """Return the dtype in which products are summed, and in which a kernel gives its result."""
    return UINT32 if is_bool(dtype) else machine_dtype(dtype)


class Bound(NamedTuple):
    """A coordinate that is an affine function of the loop's point, such as a padded image's row.

    Wherever the coordinate is not in `range(limit)`, the factor's element is zero.
    """

    strides: Shape
    start: int
    limit: int


class Factor(NamedTuple):
    """An operand of a product. All its strides are over the batch, its side, and the inner axes.

    A result is described likewise, with the rows for its side and the columns for its inner axes.
    """

    place: Place
    bounds: tuple[Bound, ...] = ()
    scales: Place | None = None  # the numbers by which the elements are multiplied

    def blocks(self) -> list[Block]:
        return [place.block for place in (self.place, self.scales) if place]

    def has_vectors(self, groups: Sequence[Shape], group: int, width: int) -> bool:
        """Return whether each `width` points of one group of axes are an aligned float32 vector."""
        _, dtype, strides, (number, plus) = self.place
        first = sum(map(len, groups[:group]))
        stop = first + len(groups[group])
        sizes, (steps,) = _layouts.collapse(groups[group], [strides[first:stop]])
        if dtype != FLOAT32 or self.bounds or self.scales or number or steps[-1:] != (1,):
            return False
        lengths = [size for shape in groups for size in shape]
        others = [s for n, s in enumerate(strides) if lengths[n] > 1 and not first <= n < stop]
        return not any(x % width for x in (plus, sizes[-1], *steps[:-1], *others))


class FactorAccess(NamedTuple):
    """A `Factor` as its shader sees it, with its sizes, strides and offsets made parameters.

    A factor has several affine indices: the position of an element, then that of any scale, and
    then the coordinate of each bound.
    """

    name: str  # the start of the names of its parameters
    buffers: tuple[int, ...]  # the buffer of the elements, and that of any scales
    strides: tuple[tuple[Shape, ...], ...]  # by group, index and axis: 0, 1, or 2 for a parameter
    inner_fastest: bool  # whether memory is closer to contiguous along the last group
    width: int = 1  # the float32 elements in each of the buffer's, if that has vectors


def bind_factor(
    binder: Binder,
    name: str,
    factor: Factor,
    groups: Sequence[Shape],
    mode: str = "read",
    width: int = 1,
) -> FactorAccess:
    """Bind a factor's blocks and set its parameters. `groups` has the shape of each group.

    A `width` of 2 or 4 binds it as vectors, which `Factor.has_vectors` must have allowed.
    """
    places = [place for place in (factor.place, factor.scales) if place]
    indices = [place.strides for place in places] + [x.strides for x in factor.bounds]
    starts = [place.offset for place in places] + [Word(0, x.start) for x in factor.bounds]
    binder.values.update((f"{name}_start{which}", start) for which, start in enumerate(starts))
    binder.set_each(f"{name}_limit", [bound.limit for bound in factor.bounds])
    kinds, nearest, first = [], [], 0
    for group, shape in enumerate(groups):
        sizes, parts = _layouts.collapse(shape, [w[first : first + len(shape)] for w in indices])
        first += len(shape)
        if group and not sizes:  # The group is a single point, so any stride will do.
            sizes, parts = (1,), [(0,)] * len(indices)
        binder.set_each(f"{name}_size{group}_", sizes)
        for which, strides in enumerate(parts):
            binder.set_each(f"{name}_stride{group}_{which}_", strides)
        kinds.append(tuple(tuple(s if group and s in (0, 1) else 2 for s in x) for x in parts))
        nearest.append(abs(parts[0][-1]) if sizes else 0)
    buffers = tuple(binder.bind(x.block, _VECTORS.get(width, x.dtype), mode) for x in places)
    side, inner = nearest[1:]
    return FactorAccess(name, buffers, tuple(kinds), 0 < inner <= side or side == 0, width)


class PendingLoad(NamedTuple):
    """An element whose loads have been issued. Nothing waits for them until `value` is called."""

    loaded: list[Expr]  # the stored element, and then any scale
    inside: Expr | None  # whether it is within the factor's bounds, if there are any

    def value(self, wanted: Expr | None = None) -> Expr:
        """Return the scaled element as an accumulator, or zero if it is padding or not `wanted`."""
        x = self.loaded[0].to(accumulator(self.loaded[-1].dtype))
        x = x * self.loaded[1] if len(self.loaded) > 1 else x
        tests = [test for test in (self.inside, wanted) if test is not None]
        return select(tests[0] & tests[1] if len(tests) > 1 else tests[0], x, 0) if tests else x


class MatrixAccessor:
    """Loads or stores the elements of one matrix of a factor.

    An element's indices are the sum of two parts: `line`, for its place on the side, and `step`,
    for its place on the inner axes. Each part may take divisions, so a kernel computes it once and
    uses it for many elements.
    """

    def __init__(self, shader: Shader, access: FactorAccess, matrix: Expr) -> None:
        self.shader, self.access = shader, access
        dtype = shader.buffers[access.buffers[-1]].dtype if access.width == 1 else FLOAT32
        self.kind = machine(accumulator(dtype))
        indices = range(len(access.strides[0]))
        starts = [shader.parameter(f"{access.name}_start{which}") for which in indices]
        self._starts = self._advanced(starts, 0, matrix)
        self.inner_fastest = access.inner_fastest
        self._side, self._inner = 1, 2

    def transposed(self) -> "MatrixAccessor":
        """Return an accessor of the matrix's transpose."""
        other = copy.copy(self)
        other._side, other._inner = self._inner, self._side
        other.inner_fastest = not self.inner_fastest
        return other

    def _advanced(self, starts: Sequence[Expr], group: int, index: Expr) -> list[Expr]:
        """Return the indices `starts`, moved to the point with this number in one group."""
        name, kinds, parameter = self.access.name, self.access.strides[group], self.shader.parameter
        sizes = [parameter(f"{name}_size{group}_{axis}") for axis in range(1, len(kinds[0]))]
        coordinates, found = unravel(index, sizes), []
        for which, total in enumerate(starts):
            for axis, (x, kind) in enumerate(zip(coordinates, kinds[which])):
                if kind:
                    total += (
                        x if kind == 1 else x * parameter(f"{name}_stride{group}_{which}_{axis}")
                    )
            found.append(total)
        return found

    def line(self, index: Expr) -> list[Expr]:
        """Return the indices of the first element of a line."""
        return self._advanced(self._starts, self._side, index)

    def step(self, index: Expr) -> list[Expr]:
        """Return what to add to a line's indices to reach this point of the inner axes."""
        return self._advanced([u32(0)] * len(self._starts), self._inner, index)

    def fetch(self, line: Sequence[Expr], step: Sequence[Expr]) -> PendingLoad:
        """Start to load one element.

        Arithmetic wraps at 32 bits, so one comparison finds a coordinate beyond either bound.
        """
        name, buffers = self.access[:2]
        if (width := self.access.width) > 1:
            index = line[0] + step[0]
            parts = ", ".join(map(str, self._load_vector(index >> width // 2)))
            return PendingLoad([self.kind.let(f"vec{width}({parts})[{index & width - 1}]")], None)
        indices, inside = [a + b for a, b in zip(line, step)], None
        for number, coordinate in enumerate(indices[len(buffers) :]):
            test = coordinate < self.shader.parameter(f"{name}_limit{number}")
            inside = test if inside is None else inside & test
        positions = [x if inside is None else select(inside, x, 0) for x in indices[: len(buffers)]]
        return PendingLoad(
            [self.shader.load_real(*pair) for pair in zip(buffers, positions)], inside
        )

    def _load_vector(self, index: Expr) -> Sequence[Expr]:
        if self.access.width == 2:
            return self.shader.load_complex(self.access.buffers[0], index)
        return [from_bits(x, FLOAT32) for x in self.shader.load_quad(self.access.buffers[0], index)]

    def fetch_vector(self, line: Sequence[Expr], step: Sequence[Expr]) -> list[PendingLoad]:
        """Start to load the elements of the vector that begins at one element."""
        vector = self._load_vector((line[0] + step[0]) >> self.access.width // 2)
        return [PendingLoad([x], None) for x in vector]

    def store_quad(
        self, line: Sequence[Expr], step: Sequence[Expr], values: Sequence[Expr]
    ) -> None:
        """Store the vector of four that begins at one element."""
        words = [x.bits() for x in values]
        self.shader.store_quad(self.access.buffers[0], (line[0] + step[0]) >> 2, words)

    def store(self, line: Sequence[Expr], step: Sequence[Expr], value: Expr) -> None:
        self.shader.store(self.access.buffers[0], line[0] + step[0], value)

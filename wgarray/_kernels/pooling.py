"""Pooling over the last two axes. Each invocation loops over the window of one result.

In the transpose, which gives the gradient, each invocation loops over the windows that hold one
pixel, and so needs no atomics.

With many small windows, the shader has their size and stride as constants. It then has no loop and
few divisions, and all of an invocation's loads are under way at once. In the transpose, an
invocation then takes a patch of pixels as large as the stride, which all lie in the same windows.
"""

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, constant, larger, machine, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import BOOL
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

# The kernel's modes. ARGMAX gives the position within its plane of each window's first greatest
# pixel, and PICK reads the pixels at such positions. SUM adds up each window. SPREAD is the
# transpose of SUM or, if it is given positions, of PICK.
ARGMAX, PICK, SUM, SPREAD = "argmax", "pick", "sum", "spread"

MAX_FIXED = 3  # the greatest size and stride of a window that a shader has as constants
MIN_FIXED_COUNT = 1 << 18  # Fewer results do not repay a shader of their own.


class Windows(NamedTuple):
    """The pooling windows along one axis.

    With no `taps` they are adaptive: each is the least that covers its equal share of the axis.
    """

    size: int  # the number of pixels
    counts: int  # the number of windows
    taps: int = 0  # the number of pixels in each window
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def longest(self) -> int:
        """A bound on the pixels in one window, and on the windows over one pixel."""
        if not self.taps:
            return ceil_div(max(self[:2]), min(self[:2])) + 1
        covering = ceil_div((self.taps - 1) * self.dilation + 1, self.stride)
        return max(min(self.taps, self.size), min(covering, self.counts))


class _AxisKind(NamedTuple):
    """What a shader knows of the windows along one axis. It reads a field that is 0 at run time."""

    is_adaptive: bool
    dilation: int
    taps: int = 0
    stride: int = 0


def _kinds(axes: tuple[Windows, ...], count: int) -> tuple[_AxisKind, ...]:
    """Return what the shader for `count` results is to know of each axis."""
    is_small = all(x.taps and x.dilation == 1 and max(x.taps, x.stride) <= MAX_FIXED for x in axes)
    if is_small and count >= MIN_FIXED_COUNT:
        return tuple(_AxisKind(False, 1, x.taps, x.stride) for x in axes)
    return tuple(_AxisKind(not x.taps, int(x.dilation == 1)) for x in axes)


class PoolStep(Step):
    """Pools `planes` images in one of the modes.

    `places` has the values, then any positions, and last the result. All are contiguous. The sums
    of a derivative start from a structural zero.
    """

    def __init__(
        self,
        mode: str,
        axes: tuple[Windows, ...],
        is_derivative: bool,
        planes: int,
        places: list[Place],
    ) -> None:
        self.mode, self.axes, self.is_derivative, self.planes = mode, axes, is_derivative, planes
        *self.operands, self.result = places

    def reads(self) -> list[Block]:
        return [place.block for place in self.operands]

    def writes(self) -> list[Block]:
        return [self.result.block]

    def launch(self, binder: Binder) -> Launch:
        buffers = tuple(binder.bind(place.block, place.dtype) for place in self.operands)
        output = binder.bind(self.result.block, self.result.dtype, "write")
        binder.values.update((f"offset{n}", x.offset) for n, x in enumerate(self.operands))
        for name, numbers in zip(Windows._fields, zip(*self.axes)):
            binder.set_each(name, numbers)
        count = self.planes * math.prod(x[self.mode != SPREAD] for x in self.axes)
        kinds = _kinds(self.axes, 0 if self.mode == PICK else count)
        if kinds[0].taps and self.mode == SPREAD:
            patches = [ceil_div(x.padding + x.size, x.stride) for x in self.axes]
            binder.set_each("patches", patches)
            count = self.planes * math.prod(patches)
        binder.set(count=count)
        source = _source(
            binder.target, binder.buffers(), self.mode, self.is_derivative, kinds, buffers, output
        )
        return binder.launch(source, ceil_div(count, THREADS))


def _range(
    shader: Shader, axis: int, kind: _AxisKind, index: Expr, backwards: bool
) -> tuple[Expr, ...]:
    """Return the start, stop and step of the pixels in window `index` along one axis.

    If `backwards`, return those of the windows whose span holds pixel `index`.
    """

    def get(name: str) -> Expr:
        known = kind._asdict().get(name)
        return u32(known) if known else shader.parameter(f"{name}{axis}")

    if kind.is_adaptive:
        own, other = (get("size"), get("counts")) if backwards else (get("counts"), get("size"))
        return index * other / own, ((index + 1) * other + own - 1) / own, u32(1)
    stride, padding, dilation = get("stride"), get("padding"), get("dilation")
    span = (get("taps") - 1) * dilation + 1
    if backwards:
        reach = index + padding
        first = (larger(reach + stride, span) - span) / stride
        return first, smaller(reach / stride + 1, get("counts")), u32(1)
    start = index * stride
    skipped = (larger(padding, start) - start + dilation - 1) / dilation * dilation
    return start + skipped - padding, smaller(start + span - padding, get("size")), dilation


def _visit(kind: _AxisKind, span: tuple[Expr, ...], limit: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Yield each index in a `_range`, kept below `limit`, and whether it is really in the range."""
    if not kind.taps:
        with counting(*span) as index:
            yield index, constant(True, BOOL)
        return
    for n in range(kind.taps):
        yield smaller(span[0] + n, limit - 1), span[0] + n < span[1]


def _spread_to_patch(
    shader: Shader,
    kinds: tuple[_AxisKind, ...],
    operands: tuple[int, ...],
    output: int,
    zero: float,
    index: Expr,
) -> None:
    """Store the transpose for one patch of pixels, loading each window over it once."""
    size, counts, padding, patches = (
        [shader.parameter(f"{name}{axis}") for axis in range(2)]
        for name in ("size", "counts", "padding", "patches")
    )
    plane, *patch = unravel(index, patches)
    # Coordinates before the start wrap to huge ones, so one comparison tests for both ends.
    corner = [at * kind.stride - before for at, kind, before in zip(patch, kinds, padding)]
    pixels = list(itertools.product(*(range(kind.stride) for kind in kinds)))
    places = [(corner[0] + i) * size[1] + corner[1] + j for i, j in pixels]
    totals = [constant(zero, shader.buffers[operands[0]].dtype)] * len(pixels)
    for back in itertools.product(*(reversed(range(ceil_div(x.taps, x.stride))) for x in kinds)):
        row, column = (at - n for at, n in zip(patch, back))
        exists = (row < counts[0]) & (column < counts[1])
        window = select(exists, (plane * counts[0] + row) * counts[1] + column, 0)
        x, *picked = (
            shader.load_real(buffer, shader.parameter(f"offset{n}") + window)
            for n, buffer in enumerate(operands)
        )
        x = select(exists, x, zero)
        for n, pixel in enumerate(pixels):
            if all(d + b * kind.stride < kind.taps for d, b, kind in zip(pixel, back, kinds)):
                totals[n] += select(picked[0] == places[n], x, zero) if picked else x
    for (i, j), place, total in zip(pixels, places, totals):
        with when((corner[0] + i < size[0]) & (corner[1] + j < size[1])):
            shader.store(output, plane * size[0] * size[1] + place, total)


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    mode: str,
    is_derivative: bool,
    kinds: tuple[_AxisKind, ...],
    operands: tuple[int, ...],
    output: int,
) -> ShaderSource:
    zero = -0.0 if is_derivative else 0.0

    def one(shader: Shader, index: Expr) -> Expr:
        """Return the element of the result that has this index."""
        names = ("size", "counts") if mode == SPREAD else ("counts", "size")
        own, other = ([shader.parameter(f"{name}{axis}") for axis in range(2)] for name in names)
        plane, *at = unravel(index, own)
        first = plane * other[0] * other[1]

        def load(operand: int, position: Expr) -> Expr:
            return shader.load_real(
                operands[operand], shader.parameter(f"offset{operand}") + position
            )

        if mode == PICK:
            return load(0, first + load(1, index))
        rows, columns = (_range(shader, a, kinds[a], at[a], mode == SPREAD) for a in range(2))
        kind = machine(buffers[operands[0]].dtype)
        total = Var(kind.constant(-math.inf if mode == ARGMAX else zero))
        best = Var(rows[0] * other[1] + columns[0])
        for i, has_row in _visit(kinds[0], rows, other[0]):
            for j, has_column in _visit(kinds[1], columns, other[1]):
                position, counts = i * other[1] + j, has_row & has_column
                x, so_far = load(0, first + position), total.get()
                if mode == ARGMAX:
                    wins = counts & (real.less(so_far, x) | real.is_nan(x))
                    total.set(select(wins, x, so_far))
                    best.set(select(wins, position, best.get()))
                    continue
                if len(operands) > 1:
                    counts &= load(1, first + position) == at[0] * own[1] + at[1]
                total.set(so_far + select(counts, x, zero))
        found: Expr = (best if mode == ARGMAX else total).get()
        return found

    def kernel(shader: Shader) -> None:
        index = shader.group * THREADS + shader.lane
        with when(index < shader.parameter("count")):
            if kinds[0].taps and mode == SPREAD:
                _spread_to_patch(shader, kinds, operands, output, zero, index)
            else:
                shader.store(output, index, one(shader, index))

    return build(target, buffers, kernel)

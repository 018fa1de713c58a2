"""Pooling over the last two axes. Each invocation loops over the window of one result.

In the transpose, which gives the gradient, each invocation loops over the windows that hold one
pixel, and so needs no atomics.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, larger, machine, select, smaller, u32
from wgarray._codegen.shader import THREADS, KernelBuffer, Shader, build, unravel
from wgarray._codegen.step import Binder, Block, Launch, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._layouts import CACHE_SIZE
from wgarray._shader_source import ShaderSource

# The kernel's modes. ARGMAX gives the position within its plane of each window's first greatest
# pixel, and PICK reads the pixels at such positions. SUM adds up each window. SPREAD is the
# transpose of SUM or, if it is given positions, of PICK.
ARGMAX, PICK, SUM, SPREAD = "argmax", "pick", "sum", "spread"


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
        binder.set(count=count)
        kinds = tuple(
            "adaptive" if not x.taps else "dense" if x.dilation == 1 else "dilated"
            for x in self.axes
        )
        source = _source(
            binder.target, binder.buffers(), self.mode, self.is_derivative, kinds, buffers, output
        )
        return binder.launch(source, ceil_div(count, THREADS))


def _range(shader: Shader, axis: int, kind: str, index: Expr, backwards: bool) -> tuple[Expr, ...]:
    """Return the start, stop and step of the pixels in window `index` along one axis.

    If `backwards`, return those of the windows whose span holds pixel `index`.
    """

    def get(name: str) -> Expr:
        return (
            u32(1) if (name, kind) == ("dilation", "dense") else shader.parameter(f"{name}{axis}")
        )

    if kind == "adaptive":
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


@lru_cache(CACHE_SIZE)
def _source(
    target: Target,
    buffers: tuple[KernelBuffer, ...],
    mode: str,
    is_derivative: bool,
    kinds: tuple[str, ...],
    operands: tuple[int, ...],
    output: int,
) -> ShaderSource:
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
        zero = -0.0 if is_derivative else 0.0
        total = Var(kind.constant(-math.inf if mode == ARGMAX else zero))
        best = Var(rows[0] * other[1] + columns[0])
        with counting(*rows) as i, counting(*columns) as j:
            position = i * other[1] + j
            x, so_far = load(0, first + position), total.get()
            if mode == ARGMAX:
                wins = real.less(so_far, x) | real.is_nan(x)
                total.set(select(wins, x, so_far))
                best.set(select(wins, position, best.get()))
            elif len(operands) > 1:
                is_picked = load(1, first + position) == at[0] * own[1] + at[1]
                total.set(so_far + select(is_picked, x, zero))
            else:
                total.set(so_far + x)
        found: Expr = (best if mode == ARGMAX else total).get()
        return found

    def kernel(shader: Shader) -> None:
        index = shader.group * THREADS + shader.lane
        with when(index < shader.parameter("count")):
            shader.store(output, index, one(shader, index))

    return build(target, buffers, kernel)

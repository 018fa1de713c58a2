"""The kernel that applies one small matrix to many short vectors, in one pass over memory.

An invocation holds one vector in registers. The vectors may lie anywhere that strides can say, over
many axes. Even the number of those axes is a parameter, so one shader applies a gate to any qubits.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.direct_step import cached_source
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, u32
from wgarray._codegen.shader import THREADS, Shader, unravel
from wgarray._codegen.step import Binder, Launch, Place, ceil_div
from wgarray._codegen.target import Target
from wgarray._kernels.products.epilogue import BoundEpilogue, Epilogue, EpiloguePoint, EpilogueStep
from wgarray._kernels.products.terms import Terms
from wgarray._layouts import Shape

MAX_AXES = 10  # enough for a gate on three qubits that follows another
MAX_STREAMS = 64  # the most places in memory that neighbouring invocations may take turns to read


class Vectors(NamedTuple):
    """The vectors of a tensor, whose elements lie along the axes from `start` up to `stop`."""

    shape: Shape
    strides: Shape
    start: int
    stop: int

    def walk(self) -> tuple[Shape, Shape]:
        """Return the fewest sizes and strides that lead from one vector to the next."""
        shape, strides = (x[: self.start] + x[self.stop :] for x in (self.shape, self.strides))
        sizes, (steps,) = _layouts.collapse(shape, [strides])
        return sizes, steps

    def offsets(self) -> list[int]:
        """Return the position of each element of a vector, from its first."""
        sizes, steps = (x[self.start : self.stop] for x in (self.shape, self.strides))
        points = itertools.product(*map(range, sizes))
        return [sum(map(operator.mul, point, steps)) for point in points]

    def is_readable(self) -> bool:
        """Return whether the kernel can read them where they are, and use whole cache lines."""
        sizes, steps = self.walk()
        nearest = min(range(len(sizes)), key=lambda x: abs(steps[x]) or math.inf, default=0)
        return len(sizes) <= MAX_AXES and math.prod(sizes[nearest + 1 :]) <= MAX_STREAMS


class SmallMatrixStep(EpilogueStep):
    """Writes a C-order array in which the matrix's rows have replaced the vectors' axes."""

    def __init__(
        self, matrix: Place, rows: int, tensor: Place, vectors: Vectors, terms: Terms, result: Place
    ) -> None:
        self.count = math.prod(vectors.walk()[0])
        super().__init__(result, [(rows * self.count,)], [matrix.block, tensor.block])
        self.matrix, self.rows, self.tensor = matrix, rows, tensor
        self.vectors, self.terms = vectors, terms

    def gains_by(self, epilogue: Epilogue, target: Target) -> bool:
        return not epilogue.is_packed and target.slowdown(self.terms.dtype) == 1

    def launch(self, binder: Binder) -> Launch:
        (sizes, steps), offsets = self.vectors.walk(), self.vectors.offsets()
        spare, dtype = [0] * (MAX_AXES - len(sizes)), self.terms.dtype
        binder.set_each("length", [*reversed(sizes), *spare])
        binder.set_each("step", [*reversed(steps), *spare])
        binder.set_each("element", offsets)
        binder.set_each("matrix_step", self.matrix.strides)
        binder.values.update(matrix=self.matrix.offset, tensor=self.tensor.offset)
        after = math.prod(self.vectors.shape[self.vectors.stop :])
        binder.set(axes=len(sizes), rows=self.rows, after=after, count=self.count)
        inputs = tuple(binder.bind(block, dtype) for block in self.operands)
        options = len(offsets), self.terms, inputs, self.bind_output(binder)
        source = cached_source(binder.target, binder.buffers(), _small_matrix_kernel, options)
        return binder.launch(source, ceil_div(self.count, THREADS))


def _find_vector(shader: Shader, number: Expr) -> Expr:
    """Return the position of a vector's first element. The axes are numbered from the last."""
    parameter = shader.parameter
    rest, position, step = Var(number), Var(parameter("tensor")), Var(parameter("step0"))
    for axis in range(1, MAX_AXES):
        with when(axis < parameter("axes")):
            outer, coordinate = unravel(rest.get(), [parameter(f"length{axis - 1}")])
            position.set(position.get() + coordinate * step.get())
            rest.set(outer)
            step.set(parameter(f"step{axis}"))
    return position.get() + rest.get() * step.get()


def _small_matrix_kernel(
    shader: Shader, length: int, terms: Terms, inputs: Sequence[int], output: BoundEpilogue | int
) -> None:
    """Multiply one vector of `length` elements in each invocation."""
    parameter, (matrix, tensor) = shader.parameter, inputs
    number, rows, after = (
        shader.group * THREADS + shader.lane,
        parameter("rows"),
        parameter("after"),
    )
    is_active = number < parameter("count")
    with when(is_active):
        first = _find_vector(shader, number)
        vector = [shader.load(tensor, first + parameter(f"element{k}")) for k in range(length)]
        outer, inner = unravel(number, [after])
        with counting(u32(0), rows) as row:
            start, total = parameter("matrix") + row * parameter("matrix_step0"), terms.zero()
            weights = [
                shader.load(matrix, start + parameter("matrix_step1") * k) for k in range(length)
            ]
            for weight, x in zip(weights, vector):
                total = terms.add_product(total, weight, x)
            position = (outer * rows + row) * after + inner
            if isinstance(output, BoundEpilogue):
                where = output.locate(shader, 0, position)
                output.emit(shader, [EpiloguePoint(where, is_active, total)])
            else:
                shader.store(output, position, total)

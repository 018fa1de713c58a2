"""Householder reflections, with LAPACK's conventions, of matrices stored column by column.

A thread group applies one reflection to one column at a time: it sums a dot product, and then adds
a multiple of the reflection's vector.

Column j of a factored matrix holds R above the diagonal, and from there down the vector x that
reflection j was made from. Three extra cells follow it: R's diagonal element, tau, and the scale
that turns x into the v of H = I - tau v v*. As x is never overwritten, every thread group can
derive the reflection for itself, and a reflection costs only one dispatch.
"""

import operator
from typing import NamedTuple

import numpy

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, select, u32
from wgarray._codegen.shader import Shader, storage_barrier, unravel
from wgarray._codegen.step import Block, Place, Step, ceil_div
from wgarray._dtypes import DType, component
from wgarray._kernels.linalg.arithmetic import (
    add_product,
    add_square,
    conjugate,
    from_parts,
    from_real_like,
    map_parts,
    multiply,
    parts,
)
from wgarray._kernels.thread_groups import ThreadGroup, thread_group_size, thread_group_step

EXTRA_CELLS = 3
DIAGONAL, TAU, SCALE = range(EXTRA_CELLS)
_OVERHEAD = 16  # the loop passes of a reflection, apart from those over the column


def passes(rows: int) -> int:
    """Return how many loop passes an invocation makes to reflect one column."""
    return 2 * ceil_div(rows, thread_group_size(rows)) + _OVERHEAD


class Columns(NamedTuple):
    """A block of shape (batch, vectors, rows), with the extra cells if it is being factored."""

    block: Block
    dtype: DType
    batch: int
    vectors: int
    rows: int


def factor_step(columns: Columns, reflections: range, stop: int) -> Step:
    """Return a step that makes reflections, and applies each to the later columns before `stop`.

    A single reflection has a thread group for each column. Several have one for each matrix.
    """
    (block, dtype, batch, count, rows), first = columns, reflections.start
    # `crew` is the number of thread groups for one matrix, and `share` the columns for each group.
    crew, share = (stop - first, 1) if len(reflections) == 1 else (1, stop - first)
    numbers = {"count": count, "rows": rows, "crew": crew, "share": share}
    numbers |= {"first": first, "stop": reflections.stop}
    lanes = thread_group_size(rows - first)
    return thread_group_step([BufferUse(block, dtype)], _factor, (), batch * crew, lanes, **numbers)


def reflect_step(columns: Columns, factored: Place, reflections: int) -> Step:
    """Return a step that applies the reflections of a factored matrix to columns, last first.

    Each column has a thread group.
    """
    block, dtype, batch, count, rows = columns
    uses = [BufferUse(block, dtype), BufferUse(factored.block, dtype, "read")]
    numbers = {"count": count, "rows": rows, "stride": factored.strides[0], "turns": reflections}
    return thread_group_step(
        uses,
        _multiply,
        (),
        batch * count,
        thread_group_size(rows),
        offset=factored.offset,
        **numbers,
    )


def reflection(head: Scalar, tail: Expr) -> tuple[Scalar, Scalar, Scalar]:
    """Return a reflection's extra cells, from x's first element and the others' sum of squares."""
    info, (first, *imaginary) = numpy.finfo(tail.dtype), parts(head)
    squares, is_identity = add_square(tail, head), real.is_zero(tail)
    for part in imaginary:
        is_identity &= real.is_zero(part)
    # Underflow would spoil the length of a shorter x. Columns start with a size near 1, so such an
    # x is negligible.
    is_identity |= real.less(squares, tail.like(info.tiny / info.eps**2))
    beta = -real.copy_sign(real.sqrt(squares), first)
    gap = from_parts([first - beta, *imaginary])
    tau = map_parts(lambda x: real.divide(-x, beta), gap)
    if imaginary:
        size = add_square(tail.like(0), gap)
        scale = map_parts(lambda x: real.divide(x, size), conjugate(gap))
    else:
        scale = real.divide(1, gap)
    tau, scale = (map_parts(lambda x: select(is_identity, 0, x), y) for y in (tau, scale))
    return from_real_like(select(is_identity, first, beta), head), tau, scale


def reflect_head(
    head: Scalar, tau: Scalar, scale: Scalar, product: Scalar
) -> tuple[Scalar, Scalar]:
    """Return a column's first element after a reflection, and the multiple of x to add to the rest.

    `product` is the dot product of x with the column, both without their first elements.
    """
    change = map_parts(operator.neg, multiply(tau, add_product(head, conjugate(scale), product)))
    return map_parts(operator.add, head, change), multiply(change, scale)


def _reflect(
    shader: Shader, threads: ThreadGroup, active: Expr, j: Expr, x: Expr, y: Expr, source: int
) -> None:
    """Apply reflection j, whose column is at `x` in buffer `source`, to that at `y` in buffer 0.

    If `source` is 0 too, the matrix is being factored. Then the adjoint is applied, and the thread
    group that has x itself for its column stores the extra cells instead.
    """
    dtype, rows, factoring = shader.buffers[0].dtype, shader.parameter("rows"), source == 0
    zero, start = constant(0, dtype), j + 1 + threads.rank
    squares, dot = Var(constant(0, component(dtype))), Var(zero)
    with counting(start, select(active, rows, 0), threads.size) as i:
        element = shader.load(source, x + i)
        dot.set(add_product(dot.get(), conjugate(element), shader.load(0, y + i)))
        if factoring:
            squares.set(add_square(squares.get(), element))

    def begin(tau: Scalar, scale: Scalar, product: Scalar) -> Scalar:
        """Update the column's first element, and return the multiple of x to add to the rest."""
        head, multiple = reflect_head(shader.load(0, y + j), tau, scale, product)
        shader.store(0, y + j, head)
        return multiple

    def make(tail: Expr, *product: Expr) -> list[Expr]:
        """Derive the reflection from the sums, and return the parts of that multiple."""
        cells, multiple = reflection(shader.load(0, x + j), tail), Var(zero)
        with when(x == y):
            for place, value in enumerate(cells):
                shader.store(0, x + rows + place, value)
        with otherwise():
            multiple.set(begin(conjugate(cells[1]), cells[2], from_parts(product)))
        return parts(multiple.get())

    def reuse(*product: Expr) -> list[Expr]:
        """Load the reflection's extra cells, and return the parts of that multiple."""
        tau, scale = (shader.load(source, x + rows + place) for place in (TAU, SCALE))
        return parts(begin(tau, scale, from_parts(product)))

    if factoring:
        multiple = from_parts(threads.all_reduce([squares.get(), *parts(dot.get())], active, make))
        active &= x != y
    else:
        multiple = from_parts(threads.all_reduce(parts(dot.get()), active, reuse))
    with counting(start, select(active, rows, 0), threads.size) as i:
        value = add_product(shader.load(0, y + i), multiple, shader.load(source, x + i))
        shader.store(0, y + i, value)
    storage_barrier()  # The next reflection gives these rows to other invocations.


def _factor(shader: Shader) -> None:
    """Write the kernel of `factor_step`."""
    parameter, threads = shader.parameter, ThreadGroup(shader)
    first, pitch = parameter("first"), parameter("rows") + EXTRA_CELLS
    matrix, place = unravel(threads.index, [parameter("crew")])
    base = matrix * parameter("count")
    with counting(first, parameter("stop")) as j, counting(j - first, parameter("share")) as k:
        x, y = (base + j) * pitch, (base + first + place + k) * pitch
        _reflect(shader, threads, threads.active, j, x, y, 0)


def _multiply(shader: Shader) -> None:
    """Write the kernel of `reflect_step`."""
    parameter, threads = shader.parameter, ThreadGroup(shader)
    rows, turns = parameter("rows"), parameter("turns")
    base = parameter("offset") + threads.index / parameter("count") * parameter("stride")
    with counting(u32(0), turns) as turn:
        j = turns - 1 - turn
        x = base + j * (rows + EXTRA_CELLS)
        _reflect(shader, threads, threads.active, j, x, threads.index * rows, 1)

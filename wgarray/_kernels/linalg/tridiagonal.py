"""Householder reflections from both sides, which make a Hermitian matrix real and tridiagonal.

The result is laid out as a factored matrix (see `householder`) whose first reflection does nothing.
Reflection j + 1 is made from column j, so its DIAGONAL cell is the element beside the tridiagonal
matrix's diagonal. That diagonal itself takes the first row, which no reflection needs.

A reflection changes A by -(v w* + w v*), where w is p = tau A v less a multiple of v. Dispatch j
does that for reflection j, with a thread group for each column. Every thread group also updates
column j for itself, and so can make the next reflection and its own element of the next p.
"""

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, select
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Block, Step
from wgarray._dtypes import component
from wgarray._kernels.linalg.arithmetic import (
    add_product,
    add_square,
    conjugate,
    from_parts,
    from_real_like,
    multiply,
    negative,
    parts,
    real_part,
)
from wgarray._kernels.linalg.householder import EXTRA_CELLS, SCALE, TAU, Columns, reflection
from wgarray._kernels.thread_groups import ThreadGroup, thread_group_size, thread_group_step

_MATRIX, _FACTORED, _PRODUCTS = range(3)  # the buffers


def tridiagonalise(columns: Columns, factored: Block) -> list[Step]:
    """Return the steps that write to `factored` the tridiagonal form of each matrix.

    The matrices in `columns` have no extra cells, and are destroyed.
    """
    block, dtype, batch, _, n = columns
    products = Block(2 * batch * n * dtype.itemsize)  # the old p and the new
    uses = [BufferUse(x, dtype) for x in (block, factored, products)]
    return [
        thread_group_step(uses, _advance, (), batch * (n - j), thread_group_size(n - j), n=n, j=j)
        for j in range(n)
    ]


def _advance(shader: Shader) -> None:
    """Write dispatch j, in which a thread group takes a column k >= j."""
    threads, dtype = ThreadGroup(shader), shader.buffers[0].dtype
    n, j = shader.parameter("n"), shader.parameter("j")
    matrix, place = unravel(select(threads.active, threads.index, 0), [n - j])
    k, stop, zero = j + place, select(threads.active, n, 0), constant(0, dtype)
    leading, own = ((matrix * n + column) * n for column in (j, k))
    last, following = ((matrix * n + column) * (n + EXTRA_CELLS) for column in (j, j + 1))
    old, new = ((2 * matrix + (turn & 1)) * n for turn in (j + 1, j))
    tau, scale = (select(j > 0, shader.load(_FACTORED, last + n + x), zero) for x in (TAU, SCALE))

    def v_and_p(i: Expr) -> tuple[Scalar, Scalar]:
        v = select(i == j, constant(1, dtype), multiply(shader.load(_FACTORED, last + i), scale))
        return select(j > 0, v, zero), select(j > 0, shader.load(_PRODUCTS, old + i), zero)

    quadratic = Var(constant(0, component(dtype)))
    with counting(j + threads.rank, stop, threads.size) as i:
        v, p = v_and_p(i)
        quadratic.set(quadratic.get() + real_part(multiply(conjugate(multiply(tau, v)), p)))
    multiple = from_real_like(
        threads.all_reduce([quadratic.get()], threads.active, lambda x: [x * -0.5])[0], zero
    )

    def v_and_w(i: Expr) -> tuple[Scalar, Scalar]:
        v, p = v_and_p(i)
        return v, add_product(p, multiple, v)

    weights = [[negative(conjugate(x)) for x in v_and_w(column)] for column in (j, k)]

    def updated(i: Expr) -> list[Scalar]:
        """Return row i of columns j and k, after reflection j."""
        v, w = v_and_w(i)
        return [
            add_product(add_product(shader.load(_MATRIX, column + i), v, by_w), w, by_v)
            for column, (by_v, by_w) in zip((leading, own), weights)
        ]

    heads, tail, dot = (Var(zero), Var(zero)), Var(real_part(zero)), Var(zero)
    with counting(j + 1 + threads.rank, stop, threads.size) as i:
        x, y = updated(i)
        with when(k == j):
            shader.store(_FACTORED, following + i, x)
        with otherwise():
            shader.store(_MATRIX, own + i, y)
        with when(i == j + 1):
            for head, value in zip(heads, (x, y)):
                head.set(value)
        with otherwise():
            tail.set(add_square(tail.get(), x))
            dot.set(add_product(dot.get(), conjugate(y), x))

    def finish(squares: Expr, *product: Expr) -> list[Expr]:
        """Make reflection j + 1, and store element k of its p."""
        cells = reflection(heads[0].get(), squares)
        p = add_product(conjugate(heads[1].get()), cells[SCALE], from_parts(product))
        shader.store(_PRODUCTS, new + k, multiply(cells[TAU], p))
        with when((j == 0) & (k > 0)):
            shader.store(_FACTORED, last + k, zero)
        with when(k == j):
            shader.store(_FACTORED, last, updated(j)[0])
            for offset, value in enumerate(cells):
                with when(j == 0):
                    shader.store(_FACTORED, last + n + offset, zero)
                with when(j + 1 < n):
                    shader.store(_FACTORED, following + n + offset, value)
        return []

    threads.all_reduce([tail.get(), *parts(dot.get())], threads.active, finish)

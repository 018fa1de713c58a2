"""Householder reflections from both sides, which make a Hermitian matrix real and tridiagonal.

The result is laid out as a factored matrix (see `householder`) whose first reflection does nothing.
Reflection j + 1 is made from column j, so its DIAGONAL cell is the element beside the tridiagonal
matrix's diagonal. That diagonal itself takes the first row, which no reflection needs.

A reflection changes A by -(v w* + w v*), where w is p = tau A v less a multiple of v. Dispatch j
does that for reflection j, with a thread group for each few columns. Every thread group also
updates column j for itself, and so can make the next reflection and its own elements of the next p.
"""

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar.tracing import Var, otherwise, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, select, smaller
from wgarray._codegen.shader import Shader, unravel
from wgarray._codegen.step import Block, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import component
from wgarray._kernels.linalg.arithmetic import (
    add_product,
    add_square,
    bundle_for,
    conjugate,
    from_parts,
    from_real_like,
    loading_ahead,
    multiply,
    negative,
    parts,
    real_part,
)
from wgarray._kernels.linalg.householder import EXTRA_CELLS, SCALE, TAU, Columns, reflection
from wgarray._kernels.thread_groups import ThreadGroup, thread_group_size, thread_group_step

_MATRIX, _FACTORED, _PRODUCTS = range(3)  # the buffers


def tridiagonalise(target: Target, columns: Columns, factored: Block) -> list[Step]:
    """Return the steps that write to `factored` the tridiagonal form of each matrix.

    The matrices in `columns` have no extra cells, and are destroyed.
    """
    block, dtype, batch, _, n = columns
    products = Block(2 * batch * n * dtype.itemsize)  # the old p and the new
    uses = [BufferUse(x, dtype) for x in (block, factored, products)]
    steps, bundle = [], bundle_for(target, dtype)
    for j in range(n):
        crew, lanes = max(1, ceil_div(n - j - 1, bundle)), thread_group_size(n - j)
        numbers = {"n": n, "j": j, "crew": crew}
        steps.append(thread_group_step(uses, _advance, (bundle,), batch * crew, lanes, **numbers))
    return steps


def _advance(shader: Shader, bundle: int) -> None:
    """Write dispatch j, in which a thread group takes a bundle of the columns after j.

    The first thread group of a matrix also stores the new reflection.
    """
    threads, dtype = ThreadGroup(shader), shader.buffers[0].dtype
    n, j = shader.parameter("n"), shader.parameter("j")
    matrix, place = unravel(select(threads.active, threads.index, 0), [shader.parameter("crew")])
    stop, zero = select(threads.active, n, 0), constant(0, dtype)
    # Columns beyond the last harmlessly repeat it.
    ks = [j, *(smaller(j + place * bundle + c, n - 1) for c in range(1, bundle + 1))]
    columns = [(matrix * n + k) * n for k in ks]
    last, following = ((matrix * n + column) * (n + EXTRA_CELLS) for column in (j, j + 1))
    old, new = ((2 * matrix + (turn & 1)) * n for turn in (j + 1, j))
    tau, scale = (select(j > 0, shader.load(_FACTORED, last + n + x), zero) for x in (TAU, SCALE))

    def x_and_p(i: Expr) -> list[Scalar]:
        return [shader.load(_FACTORED, last + i), shader.load(_PRODUCTS, old + i)]

    def v_and_p(i: Expr, x: Scalar, p: Scalar) -> tuple[Scalar, Scalar]:
        v = select(i == j, constant(1, dtype), multiply(x, scale))
        return select(j > 0, v, zero), select(j > 0, p, zero)

    # These are loaded first, so that they wait for memory together with the sum's terms.
    crossings, corner = [x_and_p(k) for k in ks], shader.load(_MATRIX, columns[0] + j)
    quadratic = Var(constant(0, component(dtype)))
    with loading_ahead(x_and_p, j + threads.rank, stop, threads.size) as (i, loaded):
        v, p = v_and_p(i, *loaded)
        quadratic.set(quadratic.get() + real_part(multiply(conjugate(multiply(tau, v)), p)))
    multiple = from_real_like(
        threads.all_reduce([quadratic.get()], threads.active, lambda x: [x * -0.5])[0], zero
    )

    def v_and_w(i: Expr, x: Scalar, p: Scalar) -> tuple[Scalar, Scalar]:
        v, p = v_and_p(i, x, p)
        return v, add_product(p, multiple, v)

    crossed = [v_and_w(k, *loaded) for k, loaded in zip(ks, crossings)]
    weights = [[negative(conjugate(x)) for x in pair] for pair in crossed]

    def updated(entries: list[Scalar], v: Scalar, w: Scalar) -> list[Scalar]:
        """Return some of the columns' entries in one row, after reflection j."""
        return [
            add_product(add_product(x, v, by_w), w, by_v)
            for x, (by_v, by_w) in zip(entries, weights)
        ]

    def row(i: Expr) -> list[Scalar]:
        return x_and_p(i) + [shader.load(_MATRIX, column + i) for column in columns]

    heads, tail, dots = [Var(zero) for _ in ks], Var(real_part(zero)), [Var(zero) for _ in ks[1:]]
    with loading_ahead(row, j + 1 + threads.rank, stop, threads.size) as (i, loaded):
        x, *ys = updated(loaded[2:], *v_and_w(i, *loaded[:2]))
        with when(place == 0):
            shader.store(_FACTORED, following + i, x)
        for column, y in zip(columns[1:], ys):
            shader.store(_MATRIX, column + i, y)
        with when(i == j + 1):
            for head, value in zip(heads, (x, *ys)):
                head.set(value)
        with otherwise():
            tail.set(add_square(tail.get(), x))
            for dot, y in zip(dots, ys):
                dot.set(add_product(dot.get(), conjugate(y), x))

    def finish(squares: Expr, *sums: Expr) -> list[Expr]:
        """Make reflection j + 1, and store the bundle's elements of its p."""
        cells, each = reflection(heads[0].get(), squares), len(sums) // bundle
        for c, (k, head) in enumerate(zip(ks[1:], heads[1:])):
            product = from_parts(sums[c * each : (c + 1) * each])
            p = add_product(conjugate(head.get()), cells[SCALE], product)
            shader.store(_PRODUCTS, new + k, multiply(cells[TAU], p))
            with when((j == 0) & (k > 0)):
                shader.store(_FACTORED, last + k, zero)
        with when(place == 0):
            shader.store(_FACTORED, last, updated([corner], *crossed[0])[0])
            for offset, value in enumerate(cells):
                with when(j == 0):
                    shader.store(_FACTORED, last + n + offset, zero)
                with when(j + 1 < n):
                    shader.store(_FACTORED, following + n + offset, value)
        return []

    terms = [tail.get(), *(part for dot in dots for part in parts(dot.get()))]
    threads.all_reduce(terms, threads.active, finish)

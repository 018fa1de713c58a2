"""Householder reflections of a panel so tall that each column is shared among thread groups.

Each thread group takes one slab, a range of rows, of one column. A reflection needs sums over whole
columns, so those cross from one dispatch to the next. Dispatch j applies reflection j - 1, and sums
the products of column j with the later ones, slab by slab. Every thread group reads column j as it
was, so its new values wait in scratch memory until the next dispatch.

A matrix has two pages of scratch memory, which alternate. A page holds that column and then a
summary of each column of the panel: its element in row j, and the sum from each slab.
"""

import operator

from wgarray._codegen.direct_step import BufferUse
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, when
from wgarray._codegen.scalar.value import Expr, Scalar, constant, larger, select, smaller
from wgarray._codegen.shader import THREADS, Shader, unravel
from wgarray._codegen.step import Block, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._kernels.linalg.arithmetic import add_product, conjugate, from_parts, map_parts, parts
from wgarray._kernels.linalg.householder import EXTRA_CELLS, Columns, reflect_head, reflection
from wgarray._kernels.thread_groups import ThreadGroup, thread_group_size, thread_group_step

SLAB_ROWS = 2048  # the rows in a slab, unless that would make too many slabs
MAX_SLABS = THREADS  # Every thread group adds up the sums of all the slabs.
ROWS_IN_FLIGHT = 4  # the rows that an invocation loads before it stores, where arithmetic is native


def factor_tall_panel(target: Target, columns: Columns, panel: range) -> list[Step]:
    """Return the steps that make a panel's reflections, and apply them within the panel."""
    block, dtype, batch, count, rows = columns
    height, pitch, width = rows - panel.start, rows + EXTRA_CELLS, len(panel)
    span = max(SLAB_ROWS, ceil_div(height, MAX_SLABS))
    slabs = ceil_div(height, span)
    page = height + width * (slabs + 1)
    uses = [BufferUse(block, dtype), BufferUse(Block(2 * batch * page * dtype.itemsize), dtype)]
    options = (ROWS_IN_FLIGHT if target.slowdown(dtype) == 1 else 1,)
    numbers = {"corner": panel.start * (pitch + 1), "pitch": pitch, "size": count * pitch}
    numbers |= {"height": height, "width": width, "span": span, "slabs": slabs, "page": page}
    return [
        thread_group_step(
            uses,
            _advance,
            options,
            batch * crew * slabs,
            thread_group_size(span),
            j=j,
            crew=crew,
            **numbers,
        )
        # `crew` is the number of columns that dispatch j works on.
        for j, crew in enumerate([width, *range(width, 0, -1)])
    ]


def _advance(shader: Shader, unrolled: int) -> None:
    """Write dispatch j, in which a thread group takes one slab of a column k >= j - 1."""
    parameter, threads, dtype = shader.parameter, ThreadGroup(shader), shader.buffers[0].dtype
    j, height, width, slabs = (parameter(name) for name in ("j", "height", "width", "slabs"))
    matrix, place, slab = unravel(threads.index, [parameter("crew"), slabs])
    k, zero = width - 1 - place, constant(0, dtype)
    old, new = ((2 * matrix + (turn & 1)) * parameter("page") for turn in (j + 1, j))
    reflecting, following = threads.active & (j > 0), smaller(j, width - 1)
    corner = matrix * parameter("size") + parameter("corner")
    own, leading = (corner + column * parameter("pitch") for column in (k, following))

    def summary(page: Expr, column: Expr) -> Expr:
        """Return where the summary of a column starts in a page."""
        return page + height + column * (slabs + 1)

    summaries, sums = [summary(old, column) for column in (j - 1, following, k)], []
    for first in summaries:
        sums.append(Var(zero))
        with counting(threads.rank, select(reflecting, slabs, 0), threads.size) as i:
            sums[-1].set(map_parts(operator.add, sums[-1].get(), shader.load(1, first + 1 + i)))

    def choose(tail: Expr, *products: Expr) -> list[Expr]:
        """Make reflection j - 1, and return the multiples of its x to add to columns j and k."""
        heads, half = [shader.load(1, first) for first in summaries], len(products) // 2
        cells = reflection(heads[0], tail)
        (_, for_leading), (head, for_own) = (
            reflect_head(x, conjugate(cells[1]), cells[2], from_parts(product))
            for x, product in zip(heads[1:], (products[:half], products[half:]))
        )
        with when(slab == 0):
            shader.store(0, own + j - 1, select(k < j, heads[0], head))
            with when(k < j):
                for offset, value in enumerate(cells):
                    shader.store(0, own + height + offset, value)
        return [*parts(for_leading), *parts(for_own)]

    tail, *products = (parts(total.get()) for total in sums)
    found = threads.all_reduce([tail[0], *products[0], *products[1]], reflecting, choose)
    multiples = from_parts(found[: len(tail)]), from_parts(found[len(tail) :])

    def fetch(i: Expr) -> list[Scalar]:
        x = select(j > 0, shader.load(1, old + i), zero)
        return [x, shader.load(0, leading + i), shader.load(0, own + i)]

    start, dot = slab * parameter("span"), Var(zero)
    stop = select(threads.active, smaller(start + parameter("span"), height), 0)
    with counting(larger(start, j) + threads.rank, stop, threads.size * unrolled) as first:
        rows = [first + threads.size * turn for turn in range(unrolled)]
        for i, (x, *pair) in zip(rows, [fetch(smaller(i, stop - 1)) for i in rows]):
            a, b = (add_product(y, multiple, x) for y, multiple in zip(pair, multiples))
            with when(i < stop):
                with when(k == j):
                    shader.store(1, new + i, b)
                with otherwise():
                    shader.store(0, own + i, select(k < j, x, b))
                with when(i == j):
                    shader.store(1, summary(new, k), b)
                dot.set(select(i == j, dot.get(), add_product(dot.get(), conjugate(a), b)))

    def record(*total: Expr) -> list[Expr]:
        shader.store(1, summary(new, k) + 1 + slab, from_parts(total))
        return []

    threads.all_reduce(parts(dot.get()), threads.active, record)

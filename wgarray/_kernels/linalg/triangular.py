"""Substitution: solving with the triangle of one diagonal block, for many columns in place.

A thread group takes a few columns, and each of its invocations one unknown of each. In turn, each
invocation puts its finished unknowns in workgroup memory, and the later ones subtract their
multiples of them.
"""

import operator
from collections.abc import Callable

from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, Scalar, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, full_barrier, unravel
from wgarray._codegen.step import Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import UINT32
from wgarray._kernels.linalg.arithmetic import (
    add_product_real_first,
    bundle_for,
    division_by,
    loading_ahead,
    map_parts,
    negative,
    real_part,
    shared_numbers,
)
from wgarray._kernels.linalg.matrix_stack import Stack, StackThreadGroup, stack_group_step

# The columns that are eliminated at a time. A wider panel gives its one workgroup more to read. A
# narrower one means more dispatches.
PANEL = 32
# Most of a large matrix is updated only once for this many columns, at most THREADS, since a sliced
# product has a high cost for each element of its result. With native arithmetic that cost is just a
# load and a store, and half as many columns are enough.
WIDE_PANEL = 256
TERMS_IN_A_SUM = 16  # the overdue terms that are summed apart, which keeps the error small
ENTRIES_IN_FLIGHT = 8  # the entries of its row of the triangle that an invocation loads together


def substitution(
    target: Target,
    stack: Stack,
    block: range,
    columns: range,
    *,
    upper: bool,
    pivots: int | None = None,
    overdue: int = 0,
    current: int = 0,
) -> Step:
    """Return a step that solves with a triangle of a diagonal block.

    The right-hand sides are the block's rows of `columns`, and the solutions replace them.

    `pivots` is the position of the block's row exchanges. If it is given, they are applied to the
    columns first, and the diagonal is taken to be ones.

    The `overdue` unknowns that were found just before the block's are yet to be subtracted from its
    rows. That is done next, but for the first `current` columns, a whole number of panels.
    """
    bundle = bundle_for(target, stack.dtype)
    bundles = ceil_div(len(columns), bundle)
    start = block[-1] if upper else block.start  # An upper triangle is a lower one backwards.
    return stack_group_step(
        stack,
        _substitute,
        (bundle, pivots is not None),
        stack.matrices * bundles,
        len(block),
        width=len(block),
        columns=len(columns),
        bundles=bundles,
        triangle=stack.at(start, start),
        unknowns=stack.at(start, columns.start),
        direction=-1 if upper else 1,
        pivots=pivots or 0,
        overdue=overdue,
        current=current,
    )


def _substitute(shader: Shader, bundle: int, pivoted: bool) -> None:
    """Write the kernel of `substitution`."""
    parameter, threads, dtype = shader.parameter, StackThreadGroup(shader), shader.buffers[0].dtype
    width, pitch, direction = parameter("width"), parameter("pitch"), parameter("direction")
    matrix, number = unravel(select(threads.active, threads.index, 0), [parameter("bundles")])
    origin, row = matrix * parameter("size"), smaller(threads.rank, width - 1)
    # Columns beyond the last harmlessly repeat it.
    columns = [smaller(number * bundle + c, parameter("columns") - 1) for c in range(bundle)]
    tops = [origin + parameter("unknowns") + column * pitch for column in columns]
    line = origin + parameter("triangle") + row * direction
    working, solved = (
        threads.active & (threads.rank < width),
        shared_numbers(dtype, bundle * THREADS),
    )

    def entry(k: Expr) -> Scalar:
        return shader.load(0, line + k * direction * pitch)

    def term(k: Expr) -> list[Scalar]:
        """Load the factors of an overdue unknown, whose number k is negative."""
        return [entry(k), *(shader.load(0, top + k * direction) for top in tops)]

    if pivoted:
        xs = _exchange(shader, threads, working, origin + parameter("pivots"), tops)
    else:
        xs = [Var(shader.load(0, top + row * direction)) for top in tops]
        quotient = division_by(entry(row))
    overdue = select(working & (columns[0] >= parameter("current")), parameter("overdue"), 0)
    _subtract_terms(xs, overdue, lambda k: term(k - overdue))
    with loading_ahead(lambda k: [entry(k)], u32(0), width, 1, ENTRIES_IN_FLIGHT) as (k, loaded):
        with when(working & (row == k)):
            for c, x in enumerate(xs):
                solved[shader.lane + c * THREADS] = x.get() if pivoted else quotient(x.get())
        barrier()
        with when(working & (row > k)):
            factor, cell = negative(loaded[0]), threads.first_lane + k
            for x, known in zip(xs, [solved[cell + c * THREADS] for c in range(bundle)]):
                x.set(add_product_real_first(x.get(), factor, known))
    with when(working):
        for c, top in enumerate(tops):
            shader.store(0, top + row * direction, solved[shader.lane + c * THREADS])


def _subtract_terms(xs: list[Var], count: Expr, term: Callable[[Expr], list[Scalar]]) -> None:
    """Do xs[c] -= factor * ys[c] for each k below `count`, where `term(k)` is [factor, *ys]."""
    with counting(u32(0), count, TERMS_IN_A_SUM) as first:
        sums = [Var(map_parts(lambda part: part.like(0), x.get())) for x in xs]
        with loading_ahead(term, first, smaller(first + TERMS_IN_A_SUM, count)) as (_, loaded):
            for total, y in zip(sums, loaded[1:]):
                total.set(add_product_real_first(total.get(), loaded[0], y))
        for x, total in zip(xs, sums):
            x.set(map_parts(operator.sub, x.get(), total.get()))


def _exchange(
    shader: Shader, threads: StackThreadGroup, working: Expr, pivots: Expr, tops: list[Expr]
) -> list[Var]:
    """Apply all of a block's row exchanges to some columns, and return the block's own rows.

    Each invocation follows its row, and that row's partner, back through the exchanges.
    """
    width, partners = shader.parameter("width"), Shared(u32(0), THREADS)
    own = smaller(threads.rank, width - 1)
    other = real_part(shader.load(0, pivots + own)).to(UINT32)
    partners[shader.lane] = other
    barrier()
    sources = [Var(own), Var(other)]
    with counting(u32(0), width) as undone:
        k = width - 1 - undone
        partner = partners[threads.first_lane + k]
        for source in sources:
            row = source.get()
            source.set(select(row == k, partner, select(row == partner, k, row)))
    kept, displaced = ([shader.load(0, top + x.get()) for top in tops] for x in sources)
    full_barrier()
    with when(working & (other >= width)):  # Invocations with one partner store the same value.
        for top, value in zip(tops, displaced):
            shader.store(0, top + other, value)
    return [Var(x) for x in kept]

"""What the factorisations share: substitution through one diagonal block, and its bookkeeping.

Every kernel works in place on a stack of column-major matrices, so that neighbouring lanes take
neighbouring rows. The lanes of a workgroup are split into teams, whose size is a power of two
given at run time: one shader then serves a large matrix and a great many small ones.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from wgarray._codegen.direct_step import DirectStep, Use
from wgarray._codegen.scalar import complexes, real
from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Complex, Expr, constant, multiply_add, select, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, unravel
from wgarray._codegen.step import Block, Step, ceil_div
from wgarray._codegen.writer import scope, statement
from wgarray._dtypes import UINT32, DType, is_complex

# Columns eliminated at a time, at most THREADS. A wider panel gives its single workgroup more to
# read; a narrower one means more dispatches, and more passes over the rest of the matrix.
PANEL = 32
TERMS_IN_FLIGHT = 4  # of a sum whose terms come from a buffer; their loads wait together


class Stack(NamedTuple):
    """Matrices of `rows` rows, each `size` elements after the last."""

    block: Block
    dtype: DType
    matrices: int
    rows: int
    size: int

    def at(self, row: int, column: int) -> int:
        return column * self.rows + row


def stack_step(
    stack: Stack,
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
    groups: int,
    **numbers: int,
) -> Step:
    """Runs `kernel(shader, *options)` on a stack in buffer 0, with `numbers` as parameters."""
    uses = [Use(stack.block, stack.dtype)]
    return DirectStep(uses, kernel, options, groups, pitch=stack.rows, size=stack.size, **numbers)


def team_step(
    stack: Stack,
    kernel: Callable[..., None],
    options: tuple[Hashable, ...],
    jobs: int,
    lanes: int,
    **numbers: int,
) -> Step:
    """A step that gives each of its jobs a team of at least `lanes`, or a whole workgroup."""
    bits = (min(lanes, THREADS) - 1).bit_length()
    groups = ceil_div(jobs, THREADS >> bits)
    return stack_step(stack, kernel, options, groups, jobs=jobs, team_bits=bits, **numbers)


class Team:
    """An invocation's team. One that is not `busy` must touch no buffer, but meet every barrier."""

    def __init__(self, shader: Shader) -> None:
        bits = shader.parameter("team_bits")
        self.size = u32(1) << bits
        self.member = shader.lane & self.size - 1
        self.leader = shader.lane - self.member  # the lane of member 0
        self.job = shader.group * (u32(THREADS) >> bits) + (shader.lane >> bits)
        self.busy = self.job < shader.parameter("jobs")


class Numbers(Shared):
    """Real or complex numbers in workgroup memory."""

    def __init__(self, dtype: DType, length: int) -> None:
        super().__init__(constant(0, dtype), length)

    def __getitem__(self, index: Expr) -> Any:
        found = super().__getitem__(index)
        return Complex(*found) if isinstance(found, tuple) else found


def full_barrier() -> None:
    """Orders the workgroup's accesses to buffers as well as to its own memory."""
    statement("storageBarrier();")
    barrier()


def real_part(x: Any) -> Expr:
    return x.re if isinstance(x, Complex) else x


def from_real(x: Expr, dtype: DType) -> Any:
    return Complex(x, x.like(0)) if is_complex(dtype) else x


def conjugate(x: Any) -> Any:
    return Complex(x.re, -x.im) if isinstance(x, Complex) else x


def negative(x: Any) -> Any:
    return Complex(-x.re, -x.im) if isinstance(x, Complex) else -x


def add_product(total: Any, x: Any, y: Any) -> Any:
    if not isinstance(x, Complex):
        return multiply_add(x, y, total)
    return Complex(
        multiply_add(x.im, -y.im, multiply_add(x.re, y.re, total.re)),
        multiply_add(x.im, y.re, multiply_add(x.re, y.im, total.im)),
    )


def subtract_products(
    totals: Sequence[Var], count: Expr, term: Callable[[Expr], tuple[Sequence[Any], Any]]
) -> None:
    """totals[i] -= x[i] * y for each k below `count`, in order, where `term(k)` gives x and y."""

    def take(ks: list[Expr]) -> None:
        for xs, y in [term(k) for k in ks]:
            factor = negative(y)
            for total, x in zip(totals, xs):
                total.set(add_product(total.get(), x, factor))

    done = u32(0)
    if scope().target.slowdown(real_part(totals[0].get()).dtype) == 1:
        done = count / TERMS_IN_FLIGHT * TERMS_IN_FLIGHT
        with counting(u32(0), done, TERMS_IN_FLIGHT) as k:
            take([k + ahead for ahead in range(TERMS_IN_FLIGHT)])
    with counting(done, count) as k:
        take([k])


def divide(x: Any, y: Any) -> Any:
    if isinstance(y, Complex):
        return complexes.divide(x, y)
    if isinstance(x, Complex):
        return Complex(real.divide(x.re, y), real.divide(x.im, y))
    return real.divide(x, y)


def substitution(
    stack: Stack, first: int, width: int, columns: range, *, upper: bool, pivots: int | None = None
) -> Step:
    """Solve with a triangle of the diagonal block at `first`, for the same rows of `columns`.

    `pivots` is the position of the block's row exchanges. With it, they are applied to the columns
    first, and the diagonal is taken to be ones.
    """
    start = first + width - 1 if upper else first  # an upper triangle is a lower one backwards
    return team_step(
        stack,
        _substitute,
        (pivots is not None,),
        stack.matrices * len(columns),
        width,
        width=width,
        columns=len(columns),
        triangle=stack.at(start, start),
        unknowns=stack.at(start, columns.start),
        direction=-1 if upper else 1,
        pivots=pivots or 0,
    )


def _substitute(shader: Shader, pivoted: bool) -> None:
    """A team takes one column, and each member one unknown."""
    parameter, team, dtype = shader.parameter, Team(shader), shader.buffers[0].dtype
    width, pitch, direction = parameter("width"), parameter("pitch"), parameter("direction")
    matrix, column = unravel(team.job, [parameter("columns")])
    origin, row = matrix * parameter("size"), team.member
    top = origin + parameter("unknowns") + column * pitch
    line = origin + parameter("triangle") + row * direction
    working = team.busy & (row < width)
    x, solved = Var(constant(0, dtype)), Numbers(dtype, THREADS)
    if pivoted:
        _exchange(shader, team, working, origin + parameter("pivots"), top, x)
    else:
        with when(working):
            x.set(shader.load(0, top + row * direction))
    with counting(u32(0), width) as k:
        entry = Var(constant(0, dtype))
        with when(working):
            entry.set(shader.load(0, line + k * direction * pitch))
            with when(row == k):
                if not pivoted:
                    x.set(divide(x.get(), entry.get()))
                solved[shader.lane] = x.get()
        barrier()
        with when(working & (row > k)):
            x.set(add_product(x.get(), entry.get(), negative(solved[team.leader + k])))
    with when(working):
        shader.store(0, top + row * direction, x.get())


def _exchange(shader: Shader, team: Team, working: Expr, pivots: Expr, top: Expr, x: Var) -> None:
    """Apply a block's exchanges to one column, all at once; the block's own rows end up in `x`.

    Each member follows its row, and that row's partner, back through the exchanges.
    """
    width, partners = shader.parameter("width"), Shared(u32(0), THREADS)
    displaced = Var(x.get())
    with when(working):
        partners[shader.lane] = real_part(shader.load(0, pivots + team.member)).to(UINT32)
    barrier()
    with when(working):
        sources = [Var(team.member), Var(partners[shader.lane])]
        with counting(u32(0), width) as undone:
            k = width - 1 - undone
            partner = partners[team.leader + k]
            for source in sources:
                row = source.get()
                source.set(select(row == k, partner, select(row == partner, k, row)))
        x.set(shader.load(0, top + sources[0].get()))
        displaced.set(shader.load(0, top + sources[1].get()))
    full_barrier()
    with when(working):
        partner = partners[shader.lane]
        with when(partner >= width):  # members with the same partner store the same value
            shader.store(0, top + partner, displaced.get())

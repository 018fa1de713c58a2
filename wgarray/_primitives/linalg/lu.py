"""Blocked Gaussian elimination with partial pivoting.

The right-hand sides are stored as further columns of the matrix, so the steps that factorise it
also do their row exchanges and forward substitution.
"""

from collections.abc import Sequence

from wgarray._codegen.step import Step
from wgarray._codegen.target import Target
from wgarray._core.primitive import Op, Tangents, VjpCall
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, is_complex
from wgarray._engine.apply import stream_for
from wgarray._kernels.linalg.lu import panel
from wgarray._kernels.linalg.matrix_stack import Stack
from wgarray._kernels.linalg.triangular import PANEL, substitution
from wgarray._kernels.linalg.triangular_update import update
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import MathValue, cast, copy, fill, iota, snapshot, zeros_like
from wgarray._primitives.linalg.triangular import (
    Factorisation,
    across_matrices,
    adjoint,
    back_substitution,
    diagonal,
    lower_triangle,
    panels,
    wide_panels,
)
from wgarray._primitives.matmul import matmul
from wgarray._primitives.reduce import SUM, reduce
from wgarray._primitives.scalar import table


def _parts(packed: Value) -> list[Value]:
    """Return views of a packed array's matrix, right-hand sides and column of row exchanges."""
    n, columns = packed.shape[-1], views.swap_last(packed)
    return [views.section(columns, -1, s) for s in (slice(n), slice(n, -1), slice(-1, None))]


def _last_column(stack: Stack) -> int:
    """Return the number of the column that holds the row exchanges."""
    return stack.size // stack.rows - 1


def _eliminate_wide(target: Target, stack: Stack, wide: range) -> list[Step]:
    """Return the steps that factorise a run of panels, and eliminate it from all later columns.

    The rows and columns beyond the run have one update, at its end. That waits for all the run's
    row exchanges, so they must move its multipliers too.
    """
    steps, last = [], _last_column(stack)
    near = wide.stop if wide.stop < stack.rows else last
    for block in panels(wide):
        pivots, rest = stack.at(block.start, last), range(block.stop, last)
        earlier = block.start - wide.start if near < last else 0
        steps.append(panel(target, stack, block, pivots, earlier))
        if rest:
            numbers = {"pivots": pivots, "overdue": earlier, "current": near - block.stop}
            steps.append(substitution(target, stack, block, rest, upper=False, **numbers))
        steps += update(
            target, stack, range(block.stop, stack.rows), block, range(block.stop, near)
        )
    return steps + update(target, stack, range(wide.stop, stack.rows), wide, range(near, last))


class _Elimination(Factorisation[tuple[Value, Value]]):
    """Factorises a stack of matrices A, and solves A X = B for any right-hand sides.

    Its one operand is packed as `_parts` describes, with A, B and an unused column. The result has
    U, X and the row exchanges in their place. The derivative rules cover only X or, when there are
    no right-hand sides, the determinant. Unless it `solves`, it stops before the back
    substitution, which would divide by a zero pivot, and has no derivative.
    """

    def __init__(self, solves: bool) -> None:
        super().__init__()
        self.solves = self.differentiable = solves

    def steps(self, target: Target, stack: Stack) -> list[Step]:
        n, last = stack.rows, _last_column(stack)
        steps = []
        for wide in wide_panels(target, stack):
            steps += _eliminate_wide(target, stack, wide)
        if last > n and self.solves:
            steps += back_substitution(target, stack, range(n, last))
        return steps

    def residuals(
        self, op: Op[None], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> tuple[Value, Value]:
        return snapshot(operands[0]), snapshot(result)

    def vjp(self, call: VjpCall[None, tuple[Value, Value]], cotangent: Value) -> list[Value]:
        (a, _, _), (u, x, _) = map(_parts, call.residuals)
        by_u, by_x, _ = _parts(cast(cotangent, a.dtype))
        found = copy(fill(cotangent.shape, 0, a.dtype, stream_for([a])))
        by_a, by_b, _ = _parts(found)
        if x.size:
            solution, _ = solve(adjoint(a), by_x)
            assign(by_b, solution)
            assign(by_a, -MathValue.of(matmul(solution, adjoint(x))))
        else:
            # For a function of the determinant, any one pivot gives the cotangent of its logarithm.
            by_pivot, pivot = (views.section(diagonal(y), -1, slice(1)) for y in (by_u, adjoint(u)))
            weight = views.unsqueeze(MathValue.of(by_pivot) * pivot, [a.ndim - 1])
            # The pivots of the adjoint round otherwise, and might miss that `a` is singular.
            assign(by_a, MathValue.of(adjoint(solve(a, identity(a))[0])) * weight)
        return [across_matrices(found, cotangent)]

    def jvp(
        self,
        op: Op[None],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        if tangents[0] is None:
            return None
        (a, _, _), (u, x, _), (da, db, _) = map(_parts, (operands[0], result, tangents[0]))
        found = zeros_like(result)
        du, dx, _ = _parts(found)
        if x.size:
            assign(dx, solve(a, MathValue.of(db) - matmul(da, x))[0])
        else:  # the first pivot takes all the change in the determinant's logarithm
            change = reduce(SUM, diagonal(solve(a, da)[0]), (a.ndim - 2,))
            first, pivot = (views.section(diagonal(y), -1, slice(1)) for y in (du, u))
            assign(first, MathValue.of(pivot) * views.unsqueeze(change, [a.ndim - 2]))
        return across_matrices(found, tangents[0])


_ELIMINATION, _FORWARD_ELIMINATION = _Elimination(solves=True), _Elimination(solves=False)


def _eliminate(a: Value, b: Value | None, kind: _Elimination = _ELIMINATION) -> list[Value]:
    """Pack A and any B, apply the elimination, and return the `_parts` of its result."""
    *batch, n, _ = a.shape
    packed = empty((*batch, n + (0 if b is None else b.shape[-1]) + 1, n), a.dtype, stream_for([a]))
    for part, x in zip(_parts(packed), (a, b)):
        if x is not None:
            assign(part, x)
    return _parts(apply_bounded(kind.op((packed._layout,), None), (packed,)))


def identity(like: Value) -> Value:
    """Return one identity matrix with the order and the dtype of some square matrices."""
    n, stream = like.shape[-1], stream_for([like])
    return cast(table.equal(iota((n, 1), stream), iota((n,), stream)), like.dtype)


def solve(a: Value, b: Value) -> tuple[Value, Value]:
    """Return X with A X = B, and whether each pivot is zero. B broadcasts to the batch of A."""
    u, x, _ = _eliminate(a, b)
    return copy(x), table.equal(diagonal(u), 0)


def _stayed(exchanges: Value) -> MathValue:
    """Return whether each row was its own pivot's, given the column of row exchanges."""
    partners = views.reshape(exchanges, exchanges.shape[:-1])
    partners = cast(views.part(partners, 0) if is_complex(partners.dtype) else partners, UINT32)
    places = iota(partners.shape[-1:], stream_for([exchanges]))
    return table.equal(table.remainder(places, PANEL), partners)


def determinant_factors(a: Value) -> Value:
    """Return (..., n) numbers whose product is the determinant.

    Only their product has the right derivative, and only if it is not zero.
    """
    u, _, exchanges = _eliminate(a, None)
    pivots = diagonal(u)
    return table.where(_stayed(exchanges), pivots, -pivots)


def triangular_form(a: Value) -> tuple[Value, Value, Value]:
    """Return an upper triangle U, the M with M A = U, and (..., n) signs whose product is det M.

    They have no derivatives.
    """
    u, steps, exchanges = _eliminate(a, identity(a), _FORWARD_ELIMINATION)
    upper = views.swap_last(lower_triangle(views.swap_last(u)))
    return upper, steps, 2 * _stayed(exchanges).astype(a.dtype) - 1

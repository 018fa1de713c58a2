"""Products of tangents and cotangents, in which a structural zero gives no term.

The tiled loop multiplies as it always does, and is right unless it gives NaN or zero. So only an
invocation that has such a result looks at its factors again.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.structural import is_structural, marked
from wgarray._codegen.scalar.tracing import Var, counting, leave_if, when
from wgarray._codegen.scalar.value import Expr, multiply_add, select
from wgarray._kernels.products.operands import MatrixAccessor
from wgarray._kernels.products.tiles import Totals, each_row


class Derivatives(NamedTuple):
    """Which of a product's arrays are tangents or cotangents, and so hold structural zeros."""

    left: bool = False
    right: bool = False
    result: bool = False  # without this, a sum of no terms is an ordinary zero

    def swapped(self) -> "Derivatives":
        """Return the same for the factors in the other order."""
        return Derivatives(self.right, self.left, self.result)


ORDINARY = Derivatives()


class Lines(NamedTuple):
    """The rows of the left factor, or the columns of the right, that an invocation multiplies."""

    reader: MatrixAccessor
    indices: Sequence[Expr]
    is_derivative: bool

    def starts(self) -> list[list[Expr]]:
        return [self.reader.line(index) for index in self.indices]

    def load(self, starts: list[list[Expr]], k: Expr) -> list[tuple[Expr, list[Expr]]]:
        """Return each line's element `k`, and the conditions of which any makes it absent."""
        step, found = self.reader.step(k), []
        for start in starts:
            pending = self.reader.fetch(start, step)
            x, outside = pending.value(), [] if pending.inside is None else [~pending.inside]
            found.append((x, outside + ([is_structural(x)] if self.is_derivative else [])))
        return found


def any_of(conditions: Sequence[Expr]) -> Expr:
    return functools.reduce(operator.or_, conditions)


def resum_if_nan(totals: Totals, rows: Lines, columns: Lines, start: Expr, stop: Expr) -> None:
    """Sum an invocation's results again without the absent terms, if any of them is NaN."""
    flat = [total for row in totals for total in row]
    with when(any_of([real.is_nan(total.get()) for total in flat])):
        row_starts, column_starts = rows.starts(), columns.starts()
        for total in flat:
            total.set(0)
        with counting(start, stop) as k:
            lefts, rights = rows.load(row_starts, k), columns.load(column_starts, k)
            flattened = [(x, *absent) for x, absent in lefts]
            for (x, *no_x), row in each_row(totals, flattened, rows.reader.kind.dtype):
                for (y, no_y), total in zip(rights, row):
                    so_far = total.get()
                    total.set(select(any_of(no_x + no_y), so_far, multiply_add(x, y, so_far)))


def _absent_lines(lines: Lines, results: Sequence[Var], start: Expr, stop: Expr) -> list[Expr]:
    """Return whether each line has only structural zeros. `results` has one result of each."""
    flags = [Var(real.is_zero(x.get())) for x in results]
    with when(any_of([flag.get() for flag in flags])):
        starts = lines.starts()
        with counting(start, stop) as k:
            for flag, (_, absent) in zip(flags, lines.load(starts, k)):
                flag.set(flag.get() & any_of(absent))
            leave_if(~any_of([flag.get() for flag in flags]))
    return [flag.get() for flag in flags]


def mark_absent(totals: Totals, rows: Lines, columns: Lines, start: Expr, stop: Expr) -> None:
    """Make structural zeros of the results whose row or column has nothing else."""
    no_row, no_column = (
        _absent_lines(lines, results, start, stop) if lines.is_derivative else []
        for lines, results in ((rows, [row[0] for row in totals]), (columns, totals[0]))
    )
    for i, row in enumerate(totals):
        for j, total in enumerate(row):
            total.set(marked(any_of(no_row[i : i + 1] + no_column[j : j + 1]), total.get()))

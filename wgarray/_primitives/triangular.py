"""What the factorisations share: their working copy, blocked back substitution, and triangles."""

import math
from collections.abc import Sequence

from wgarray import _view
from wgarray._engine.apply import apply
from wgarray._graph import Form, Lowering, Op, Primitive, Read, Value
from wgarray._kernels.code import Target
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.step import Block, Place, Step
from wgarray._kernels.triangular import PANEL, Stack, substitution
from wgarray._kernels.triangular_update import update
from wgarray._primitives import table, views
from wgarray._primitives.elementwise import Term, iota
from wgarray._view import Layout


class Cubic(Primitive):
    """Works on matrices, and visits each element about once for each row or column."""

    computes = True

    def products(self, op: Op) -> int:
        return math.prod(op.loop) * min(op.operands[-1].shape[-2:])


class Factorisation(Cubic):
    """Works in place on a copy of its operand, whose last two axes are columns and then rows."""

    def form(self, operands: tuple[Layout, ...], params: None) -> Form:
        (x,) = operands
        return Form(_view.dense(x.shape, x.dtype), x.shape, (Read(0, _view.moving_strides(x)),))

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        (*batch, columns, rows), dtype = op.loop, op.result.dtype
        whole = Place(result, dtype, _view.moving_strides(op.result))
        stack = Stack(result, dtype, math.prod(batch), rows, columns * rows)
        copy = ElementwiseStep(lowering.body, [Store(whole, lowering.arguments[0])])
        return [copy, *self.steps(lowering.target, stack)]

    def batch(self, op: Op, operands: Sequence[Value], scalars: bytes) -> Value:
        return apply(self.op((operands[0]._layout,), None), operands)

    def steps(self, target: Target, stack: Stack) -> list[Step]:
        raise NotImplementedError


def panels(n: int) -> list[range]:
    return [range(first, min(first + PANEL, n)) for first in range(0, n, PANEL)]


def back_substitution(target: Target, stack: Stack, columns: range) -> list[Step]:
    """Solve for some columns with the upper triangle of the leading square."""
    steps = []
    for block in reversed(panels(stack.rows)):
        steps.append(substitution(stack, block.start, len(block), columns, upper=True))
        if block.start:
            steps.append(update(target, stack, range(block.start), block, columns))
    return steps


def adjoint(x: Value) -> Term:
    flipped = Term.of(views.swap_last(x))
    return table.conjugate(flipped) if x.dtype.kind == "c" else flipped


def diagonal(x: Value) -> Term:
    """A view of the diagonal of the last two axes."""
    *strides, down, across = x._layout.strides
    return Term.of(views.restride(x, (*x.shape[:-2], min(x.shape[-2:])), (*strides, down + across)))


def lower_triangle(x: Value, strict: bool = False) -> Term:
    """Square matrices with zeros above the diagonal, and on it if `strict`."""
    n, tape = x.shape[-1], x._storage.node.tape
    compare = table.less if strict else table.less_equal
    return table.where(compare(iota((n,), tape), iota((n, 1), tape)), Term.of(x), 0)

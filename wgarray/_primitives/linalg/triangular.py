"""The base classes of the factorisations, blocked back substitution, and parts of matrices."""

import math
from collections.abc import Sequence

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._codegen.target import Target
from wgarray._core.primitive import Lowering, Op, OpSpec, Params, Primitive, Read, Residuals
from wgarray._core.value import Value
from wgarray._dtypes import is_complex
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.linalg.matrix_stack import Stack
from wgarray._kernels.linalg.triangular import PANEL, WIDE_PANEL, substitution
from wgarray._kernels.linalg.triangular_update import update
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.mixing import mixed
from wgarray._primitives.scalar import table


class CubicPrimitive(Primitive[Params, Residuals]):
    """A primitive on matrices that visits each element about once for each row or column."""

    computes = True

    def products(self, op: Op[Params]) -> int:
        return math.prod(op.loop) * min(op.operands[-1].shape[-2:])


class Factorisation(CubicPrimitive[None, Residuals]):
    """A primitive that factorises a copy of its one operand in place, and has no parameters.

    The last two axes of the operand are its columns and then its rows.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        (x,) = operands
        return OpSpec(
            _layouts.dense(x.shape, x.dtype), x.shape, (Read(0, _layouts.moving_strides(x)),)
        )

    def lower(self, op: Op[None], lowering: Lowering, result: Block) -> list[Step]:
        (*batch, columns, rows), dtype = op.loop, op.result.dtype
        whole = Place(result, dtype, _layouts.moving_strides(op.result))
        stack = Stack(result, dtype, math.prod(batch), rows, columns * rows)
        copy = ElementwiseStep(lowering.body, [Store(whole, lowering.fused[0])])
        return [copy, *self.steps(lowering.target, stack)]

    def batch(self, op: Op[None], operands: Sequence[Value], scalars: bytes) -> Value:
        return apply_bounded(self.op((operands[0]._layout,), None), operands)

    def steps(self, target: Target, stack: Stack) -> list[Step]:
        """Return the steps that factorise a stack of matrices in place."""
        raise NotImplementedError


def panels(indices: range, width: int | None = None) -> list[range]:
    """Split some indices into runs of at most `width`, which by default is `PANEL`."""
    width = width or PANEL
    return [indices[first : first + width] for first in range(0, len(indices), width)]


def _wide_width(target: Target, stack: Stack) -> int:
    return WIDE_PANEL if target.slowdown(stack.dtype) > 1 else WIDE_PANEL // 2


def wide_panels(target: Target, stack: Stack) -> list[range]:
    """Return the runs of whole panels after each of which the rest of the matrix is updated."""
    is_wide = stack.rows > 2 * WIDE_PANEL
    return panels(range(stack.rows), _wide_width(target, stack) if is_wide else PANEL)


def back_substitution(target: Target, stack: Stack, columns: range) -> list[Step]:
    """Return the steps that solve for some columns with the leading square's upper triangle."""
    steps = []
    for wide in reversed(panels(range(stack.rows), _wide_width(target, stack))):
        for block in reversed(panels(wide)):
            overdue = wide.stop - block.stop
            steps.append(substitution(target, stack, block, columns, upper=True, overdue=overdue))
        steps += update(target, stack, range(wide.start), wide, columns)
    return steps


def adjoint(x: Value) -> MathValue:
    """Return the conjugate transpose of each matrix."""
    flipped = MathValue.of(views.swap_last(x))
    return table.conjugate(flipped) if is_complex(x.dtype) else flipped


def across_matrices(result: Value, derivative: Value) -> MathValue:
    """Return a rule's result, with structural zeros for each matrix whose input had no others."""
    return mixed(result, derivative, [derivative.ndim - 2, derivative.ndim - 1])


def diagonal(x: Value) -> MathValue:
    """Return a view of the diagonal of the last two axes."""
    *strides, down, across = x._layout.strides
    return MathValue.of(
        views.restride(x, (*x.shape[:-2], min(x.shape[-2:])), (*strides, down + across))
    )


def lower_triangle(x: Value, strict: bool = False, zero: complex = 0) -> MathValue:
    """Return square matrices with zeros above the diagonal, and also on it if `strict`."""
    n, stream = x.shape[-1], x._storage.node.stream
    compare = table.less if strict else table.less_equal
    return table.where(compare(iota((n,), stream), iota((n, 1), stream)), MathValue.of(x), zero)

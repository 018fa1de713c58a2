"""The Householder factorisation of a stack of matrices, and products with its Q."""

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._codegen.target import Target
from wgarray._core.primitive import Lowering, Op, OpSpec, Params, Read
from wgarray._core.value import Value
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.linalg.block_reflector import reflect_panel
from wgarray._kernels.linalg.householder import (
    EXTRA_CELLS,
    Columns,
    factor_step,
    passes,
    reflect_step,
)
from wgarray._kernels.linalg.tall_panel import factor_tall_panel
from wgarray._kernels.linalg.triangular_update import LANES
from wgarray._layouts import Layout
from wgarray._primitives.bounded import apply_bounded
from wgarray._primitives.linalg.triangular import CubicPrimitive
from wgarray._primitives.matmul import TOTAL

# A matrix whose factorisation takes at most this many loop passes is left to one thread group, in
# one dispatch. That is up to about 16 x 16.
SERIAL_PASSES = 6144
PANEL = 64  # the number of reflections that are applied together, which is the side of a tile
TALL_ROWS = 4096  # a longer column is too much for one thread group
# Unless the columns are tall, up to this many reflections are as quickly applied one by one.
FEW_REFLECTIONS = 128


def _panels(reflections: int, rows: int) -> list[range]:
    """Split reflections into panels, or return none if they are better applied one by one."""
    if rows <= TALL_ROWS and reflections <= FEW_REFLECTIONS:
        return []
    return [range(j, min(j + PANEL, reflections)) for j in range(0, reflections, PANEL)]


def load_operand(op: Op[Params], lowering: Lowering, result: Block) -> Step:
    """Return a step that computes the first operand into the corner of the result.

    Later steps then work on it in place.
    """
    place = Place(result, op.result.dtype, op.result.strides)
    return ElementwiseStep(lowering.body, [Store(place, lowering.fused[0])])


def reflection_steps(target: Target, columns: Columns, factored: Place, count: int) -> list[Step]:
    """Return the steps that multiply columns by the Q of `count` reflections."""
    steps = []
    for panel in reversed(_panels(count, columns.rows)):
        steps += reflect_panel(target, columns, factored, panel, TOTAL, thin=count <= LANES)
    return steps or [reflect_step(columns, factored, count)]


class _Householder(CubicPrimitive[None, None]):
    """Factorises a stack of matrices by Householder reflections.

    Its operand has the shape (batch, columns, rows). The result has `EXTRA_CELLS` more cells after
    each column, and the kernel's module says what it holds. It has no parameters.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        (x,) = operands
        result = _layouts.dense((*x.shape[:2], x.shape[2] + EXTRA_CELLS), x.dtype)
        return OpSpec(result, x.shape, (Read(0, _layouts.moving_strides(x)),))

    def lower(self, op: Op[None], lowering: Lowering, result: Block) -> list[Step]:
        batch, count, rows = op.loop
        columns, total = Columns(result, op.result.dtype, batch, count, rows), min(count, rows)
        steps, panels = [load_operand(op, lowering, result)], _panels(total, rows)
        if not panels:
            span = total if total * count * passes(rows) <= SERIAL_PASSES else 1
            shares = [range(j, j + span) for j in range(0, total, span)]
            return steps + [factor_step(columns, share, count) for share in shares]
        target, whole = lowering.target, Place(result, op.result.dtype, op.result.strides)
        for panel in panels:
            if rows > TALL_ROWS:
                steps += factor_tall_panel(target, columns, panel)
            else:
                steps += [factor_step(columns, range(j, j + 1), panel.stop) for j in panel]
            if panel.stop < count:
                steps += reflect_panel(target, columns, whole, panel, TOTAL, thin=False)
        return steps


class _Reflect(CubicPrimitive[None, None]):
    """Multiplies columns by the Q of a Householder factorisation.

    Its operands are the columns, of shape (batch, columns, rows), and a result of `factor` with as
    many rows. It has no parameters.
    """

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        x, factored = operands
        reads = (Read(0, _layouts.moving_strides(x)), Read(1, factored.strides, fuse=False))
        return OpSpec(_layouts.dense(x.shape, x.dtype), x.shape, reads)

    def lower(self, op: Op[None], lowering: Lowering, result: Block) -> list[Step]:
        batch, count, rows = op.loop
        columns = Columns(result, op.result.dtype, batch, count, rows)
        factored, total = lowering.places[0], min(op.operands[1].shape[1], rows)
        steps = reflection_steps(lowering.target, columns, factored, total)
        return [load_operand(op, lowering, result), *steps]


_HOUSEHOLDER, _REFLECT = _Householder(), _Reflect()


def factor(columns: Value) -> Value:
    """Factorise matrices (batch, columns, rows) whose elements are at most about 1 in size."""
    return apply_bounded(_HOUSEHOLDER.op((columns._layout,), None), (columns,))


def multiply_by_q(factored: Value, columns: Value) -> Value:
    """Multiply each matrix of `columns` by the square Q of the matching factored matrix."""
    return apply_bounded(
        _REFLECT.op((columns._layout, factored._layout), None), (columns, factored)
    )

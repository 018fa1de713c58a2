"""The Householder factorisation of a stack of matrices, and products with its Q."""

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Step
from wgarray._codegen.target import Target
from wgarray._core.primitive import Lowering, Op, OpSpec, Read
from wgarray._core.value import Value
from wgarray._engine.apply import apply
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
from wgarray._primitives.linalg.triangular import Cubic
from wgarray._primitives.matmul import TOTAL

# A matrix whose factorisation takes at most this many loop passes is left to one team, in one
# dispatch. That is up to about 16 x 16.
SERIAL_PASSES = 6144
PANEL = 64  # reflections that are applied together; the side of a tile
TALL_ROWS = 4096  # a longer column is too much for one team
FEW_REFLECTIONS = 128  # so few, of columns that are not tall, are as quickly applied one by one


def _panels(reflections: int, rows: int) -> list[range]:
    """There are none if the reflections are better applied one by one."""
    if rows <= TALL_ROWS and reflections <= FEW_REFLECTIONS:
        return []
    return [range(j, min(j + PANEL, reflections)) for j in range(0, reflections, PANEL)]


def load_operand(op: Op, lowering: Lowering, result: Block) -> Step:
    """Compute the first operand into the corner of the result, to be worked on in place."""
    place = Place(result, op.result.dtype, op.result.strides)
    return ElementwiseStep(lowering.body, [Store(place, lowering.arguments[0])])


def reflection_steps(target: Target, columns: Columns, factored: Place, count: int) -> list[Step]:
    """Multiply columns by the Q of `count` reflections."""
    steps = []
    for panel in reversed(_panels(count, columns.rows)):
        steps += reflect_panel(target, columns, factored, panel, TOTAL, thin=count <= LANES)
    return steps or [reflect_step(columns, factored, count)]


class _Householder(Cubic):
    """Operand: (batch, columns, rows). The result has the extra cells after each column."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        (x,) = operands
        result = _layouts.dense((*x.shape[:2], x.shape[2] + EXTRA_CELLS), x.dtype)
        return OpSpec(result, x.shape, (Read(0, _layouts.moving_strides(x)),))

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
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


class _Reflect(Cubic):
    """Operands: (batch, columns, rows), and a result of `factor` with as many rows."""

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        x, factored = operands
        reads = (Read(0, _layouts.moving_strides(x)), Read(1, factored.strides, fuse=False))
        return OpSpec(_layouts.dense(x.shape, x.dtype), x.shape, reads)

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        batch, count, rows = op.loop
        columns = Columns(result, op.result.dtype, batch, count, rows)
        factored, total = lowering.arguments[1], min(op.operands[1].shape[1], rows)
        steps = reflection_steps(lowering.target, columns, factored, total)
        return [load_operand(op, lowering, result), *steps]


_HOUSEHOLDER, _REFLECT = _Householder(), _Reflect()


def factor(columns: Value) -> Value:
    """Factor matrices whose elements are no larger than about 1."""
    return apply(_HOUSEHOLDER.op((columns._layout,), None), (columns,))


def multiply_by_q(factored: Value, columns: Value) -> Value:
    """The square Q of each factored matrix times each of its columns."""
    return apply(_REFLECT.op((columns._layout, factored._layout), None), (columns, factored))

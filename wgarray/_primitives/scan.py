"""Running totals."""

from collections.abc import Sequence
from typing import Any

from wgarray import _view
from wgarray._dtypes import FLOAT16, FLOAT32, DType
from wgarray._engine.apply import apply
from wgarray._graph import Call, Form, Lowering, Op, Primitive, Read, Value
from wgarray._kernels.reduce import Reducer
from wgarray._kernels.scan import scanning
from wgarray._kernels.step import Block, Step
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast
from wgarray._primitives.reduce import PRODUCT, SUM, Reduction, adjacent_outputs
from wgarray._view import Layout


class _Scan(Primitive):
    """params: a Reduction, an axis and the dtype to work in."""

    computes = True

    def form(self, operands: tuple[Layout, ...], params: tuple[Reduction, int, DType]) -> Form:
        (x,), (kind, _, dtype) = operands, params
        reads = (Read(0, _view.moving_strides(x)),)
        return Form(_view.dense(x.shape, dtype), x.shape, reads, cost=kind.combine.cost(dtype))

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        (x,), (kind, axis, dtype) = op.operands, op.params
        value = lowering.body.cast(lowering.arguments[0], dtype)
        reducer = Reducer(kind.combine, kind.identity(dtype))
        return scanning(lowering.body, value, axis, adjacent_outputs(x, (axis,)), reducer, result)

    def pull_back(self, call: Call, cotangent: Value) -> Sequence[Any]:
        kind, axis, _ = call.op.params
        if kind is not SUM:
            return super().pull_back(call, cotangent)
        return [views.flip(scan(SUM, views.flip(cotangent, [axis]), axis), [axis])]


_SCAN = _Scan()


def scan(kind: Reduction, x: Value, axis: int, dtype: DType | None = None) -> Value:
    """The inclusive running fold along an axis, in `dtype` or that of `x`."""
    dtype = x.dtype if dtype is None else dtype
    if dtype == FLOAT16 and kind in (SUM, PRODUCT):
        return cast(scan(kind, cast(x, FLOAT16), axis, FLOAT32), FLOAT16)
    return apply(_SCAN.op((x._layout,), (kind, axis, dtype)), (x,))

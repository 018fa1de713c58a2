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
from wgarray._primitives import table, views
from wgarray._primitives.elementwise import Term, cast, snapshot
from wgarray._primitives.reduce import PRODUCT, SUM, Reduction, adjacent_outputs
from wgarray._view import Layout


class _Scan(Primitive):
    """Operands: values, and perhaps keys. params: a Reduction, an axis and the dtype to work in."""

    computes = True

    def form(self, operands: tuple[Layout, ...], params: tuple[Reduction, int, DType]) -> Form:
        x, (kind, _, dtype) = operands[0], params
        reads = tuple(Read(n, _view.walk(y, x.shape)) for n, y in enumerate(operands))
        return Form(_view.dense(x.shape, dtype), x.shape, reads, cost=kind.combine.cost(dtype))

    def lower(self, op: Op, lowering: Lowering, result: Block) -> list[Step]:
        (kind, axis, dtype), (value, *keys) = op.params, lowering.arguments
        values = [lowering.body.cast(value, dtype), *keys]
        reducer = Reducer(kind.combine, kind.identity(dtype), keyed=bool(keys))
        adjacent = adjacent_outputs(op.operands[0], (axis,))
        return scanning(lowering.body, values, axis, adjacent, reducer, result)

    def save(self, op: Op, operands: Sequence[Value], result: Value, wanted: Sequence[bool]) -> Any:
        return [snapshot(keys) for keys in operands[1:]]

    def pull_back(self, call: Call, cotangent: Value) -> Sequence[Any]:
        kind, axis, _ = call.op.params
        if kind is not SUM:
            return super().pull_back(call, cotangent)
        keys = [table.invert(Term.of(views.flip(keys, [axis]))) for keys in call.saved]
        return [views.flip(scan(SUM, views.flip(cotangent, [axis]), axis, None, *keys), [axis])]


_SCAN = _Scan()


def scan(
    kind: Reduction, x: Value, axis: int, dtype: DType | None = None, keys: Value | None = None
) -> Value:
    """The inclusive running fold along an axis, in `dtype` or that of `x`.

    With uint32 `keys`, which have as many axes and never fall, it starts afresh at each new key.
    """
    dtype = x.dtype if dtype is None else dtype
    if dtype == FLOAT16 and kind in (SUM, PRODUCT):
        return cast(scan(kind, cast(x, FLOAT16), axis, FLOAT32, keys), FLOAT16)
    operands = (x,) if keys is None else (x, keys)
    return apply(_SCAN.op(tuple(y._layout for y in operands), (kind, axis, dtype)), operands)

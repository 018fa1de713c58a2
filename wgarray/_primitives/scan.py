"""Prefix scans: running sums, products and other folds along an axis."""

from collections.abc import Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT32, DType, is_float, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._kernels.reduce import Reducer
from wgarray._kernels.scan import scan_steps
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.bounded import apply_bounded, joined, sections
from wgarray._primitives.elementwise import MathValue, cast, converted, copy, snapshot
from wgarray._primitives.reduce import PRODUCT, SUM, Reduction, adjacent_outputs
from wgarray._primitives.scalar import table


class ScanParams(NamedTuple):
    """The parameters of a prefix scan."""

    kind: Reduction
    axis: int
    dtype: DType  # the dtype to work in, which is that of the result


class _PrefixScan(Primitive[ScanParams, list[Value]]):
    """Computes the inclusive running fold along one axis.

    Its operands are the values, and perhaps the keys that `scan` describes. Its parameters are a
    `ScanParams`. Its derivative rules are right only for sums, so `scan` uses `_by_pairs` for any
    other fold that is being differentiated.
    """

    is_resizable = True
    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: ScanParams) -> OpSpec:
        x, (kind, _, dtype) = operands[0], params
        reads = tuple(Read(n, _layouts.walk(y, x.shape)) for n, y in enumerate(operands))
        return OpSpec(_layouts.dense(x.shape, dtype), x.shape, reads, cost=kind.combine.cost(dtype))

    def lower(self, op: Op[ScanParams], lowering: Lowering, result: Block) -> list[Step]:
        (kind, axis, dtype), (value, *keys) = op.params, lowering.fused
        values = [lowering.body.cast(value, dtype), *keys]
        identity = kind.identity(dtype)
        if kind is SUM and is_inexact(dtype):  # 0 + -0 would lose the sign of a first element
            identity = -0.0 if is_float(dtype) else complex(-0.0, -0.0)
        reducer = Reducer(kind.combine, identity, keyed=bool(keys))
        adjacent = adjacent_outputs(op.operands[0], (axis,))
        return scan_steps(lowering.body, values, axis, adjacent, reducer, result)

    def residuals(
        self, op: Op[ScanParams], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> list[Value]:
        return [snapshot(keys) for keys in operands[1:]]

    def vjp(self, call: VjpCall[ScanParams, list[Value]], cotangent: Value) -> list[Value]:
        axis = call.op.params.axis
        keys = [table.invert(MathValue.of(views.flip(keys, [axis]))) for keys in call.residuals]
        return [views.flip(scan(SUM, views.flip(cotangent, [axis]), axis, None, *keys), [axis])]

    def jvp(
        self,
        op: Op[ScanParams],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        _, axis, dtype = op.params
        return tangents[0] and scan(SUM, converted(tangents[0], dtype), axis, dtype, *operands[1:])

    def batch(self, op: Op[ScanParams], operands: Sequence[Value], scalars: bytes) -> Value:
        kind, axis, dtype = op.params
        return scan(kind, operands[0], axis + 1, dtype, *operands[1:])

    def describe(self, op: Op[ScanParams]) -> str:
        return f"{op.params.kind.combine.name}.accumulate"


SCAN = _PrefixScan()


def _by_pairs(kind: Reduction, x: MathValue, keys: MathValue | None) -> MathValue:
    """Scan the first axis by elementwise operations, which have derivatives.

    Folding neighbours halves the length, so the work is linear and the depth logarithmic.
    """
    if x.shape[0] < 2:
        return x

    def rows(y: Value, part: slice) -> MathValue:
        return MathValue.of(views.section(y, 0, part))

    def fold(earlier: MathValue, before: slice, after: slice) -> MathValue:
        folded = kind.combine(earlier, rows(x, after))
        same = keys and table.equal(rows(keys, before), rows(keys, after))
        return table.where(same, folded, rows(x, after)) if same else folded

    evens, odds = slice(0, -1, 2), slice(1, None, 2)
    totals = _by_pairs(kind, fold(rows(x, evens), evens, odds), keys and rows(keys, odds))
    found = empty(x.shape, x.dtype, stream_for([x]))
    assign(rows(found, slice(1)), rows(x, slice(1)))
    assign(rows(found, odds), totals)
    odds, evens = slice(1, -1, 2), slice(2, None, 2)
    assign(rows(found, evens), fold(rows(totals, slice((x.shape[0] - 1) // 2)), odds, evens))
    return MathValue.of(found)


def _by_sections(params: ScanParams, x: Value, keys: Value | None, nbytes: int) -> Value:
    """Scan an array that is too large for one buffer. Each section goes on from the last."""
    kind, axis, dtype = params
    cut = next(n for n, size in enumerate(x.shape) if size > 1)
    keys = None if keys is None else views.broadcast(keys, x.shape)
    totals: list[Value] = []

    def compute(part: slice) -> Value:
        own = keys and views.section(keys, cut, part)
        found = MathValue.of(scan(kind, views.section(x, cut, part), axis, dtype, own))
        if cut == axis and totals:
            folded = kind.combine(MathValue.of(totals.pop()), found)
            if keys and own:
                before = views.section(keys, cut, slice(part.start - 1, part.start))
                folded = table.where(table.equal(MathValue.of(before), own), folded, found)
            found = folded
        if cut == axis:
            totals.append(copy(views.section(found, cut, slice(-1, None))))
        return found

    parts = sections(x.shape[cut], nbytes, stream_for([x]).max_bytes)
    return joined(parts, cut, x.shape[cut], compute)


def scan(
    kind: Reduction, x: Value, axis: int, dtype: DType | None = None, keys: Value | None = None
) -> Value:
    """Return the inclusive running fold along an axis, in `dtype` or else that of `x`.

    With `keys`, the fold starts afresh at each new key. They are uint32, have as many axes as `x`,
    and never fall along the axis.
    """
    dtype = x.dtype if dtype is None else dtype
    if dtype == FLOAT16 and kind in (SUM, PRODUCT):
        return cast(scan(kind, cast(x, FLOAT16), axis, FLOAT32, keys), FLOAT16)
    if kind is not SUM and is_inexact(dtype) and requires_grad(x):
        order = [axis, *(other for other in range(x.ndim) if other != axis)]
        rows = MathValue.of(views.permute(cast(x, dtype), order))
        found = _by_pairs(
            kind, rows, None if keys is None else MathValue.of(views.permute(keys, order))
        )
        return copy(views.permute(found, [order.index(other) for other in range(x.ndim)]))
    nbytes = x.size * max(x.dtype.itemsize, dtype.itemsize, 0 if keys is None else 4)
    if nbytes > stream_for([x]).max_bytes:
        return _by_sections(ScanParams(kind, axis, dtype), x, keys, nbytes)
    operands = (x,) if keys is None else (x, keys)
    layouts = (x._layout,) if keys is None else (x._layout, keys._layout)
    return apply_bounded(SCAN.op(layouts, ScanParams(kind, axis, dtype)), operands)

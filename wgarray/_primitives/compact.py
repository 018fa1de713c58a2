"""Results whose length depends on the data. Computing one waits for the device to find it."""

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.node import IndexFacts
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.trace import is_traced, require_known
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, UINT32, DType
from wgarray._engine import transfers
from wgarray._engine.apply import apply, stream_for
from wgarray._engine.memo import memoized, remembered
from wgarray._kernels.compact import compaction_step, spans_of
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.bounded import spans_buffers
from wgarray._primitives.elementwise import MAP, MathValue, copy, fill, iota, is_whole
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import MAX, SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan

UNKNOWN_SHAPE = "the shape of a result depends on values"
FIXED_SHAPE_REMEDY = "keep the shape fixed with `where`, or do this step outside"
_POSITIONS = "true positions"  # the key of their memo


class _CountTrue(Primitive[None, None]):
    """Counts the true elements in each span of a contiguous boolean vector."""

    is_resizable = True
    differentiable = False

    def abstract_eval(self, operands: tuple[Layout, ...], params: None) -> OpSpec:
        (mask,) = operands
        result = _layouts.dense((spans_of(mask.size).spans,), UINT32)
        return OpSpec(result, mask.shape, (Read(0, (1,), fuse=False),))

    def lower(self, op: Op[None], lowering: Lowering, result: Block) -> list[Step]:
        return [compaction_step(lowering.places[0], op.loop[0], result)]


class _ListTrue(Primitive[Layout, None]):
    """Lists the positions of the true elements of a contiguous boolean vector.

    Its second operand is that vector's `_CountTrue`, and its parameter is the result's layout.
    """

    is_resizable = True
    differentiable = False

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        reads = Read(0, (1,), fuse=False), Read(1, (0,), fuse=False)
        return OpSpec(params, operands[0].shape, reads)

    def lower(self, op: Op[Layout], lowering: Lowering, result: Block) -> list[Step]:
        mask, counts = lowering.places
        return [compaction_step(mask, op.loop[0], counts.block, result)]


_COUNT_TRUE, _LIST_TRUE = _CountTrue(), _ListTrue()


def _read_last(totals: Value) -> int:
    """Read the last of some running totals back to the host."""
    require_known(totals, UNKNOWN_SHAPE, FIXED_SHAPE_REMEDY)
    storage, width = totals._storage, totals.dtype.itemsize
    end = storage.node.layout.nbytes
    return int(transfers.read(storage, end - width, end).view(totals.dtype)[0])


def _with_bounds(index: Value, count: int, distinct: bool) -> Value:
    """Record on `index` that its elements are below `count`, so that they need no check."""
    index._storage.node.facts = IndexFacts(0, count - 1, distinct)
    return index


def true_positions(mask: Value) -> Value:
    """Return the C-order positions at which a boolean value is true, as uint32."""
    return memoized(mask, _POSITIONS, lambda: [_true_positions(mask)])[0]


def _count_by_opposite(mask: Value) -> int | None:
    """Return the count of a pending `~other`, if that of `other` is known."""
    node = mask._storage.node
    with node.stream.lock:
        inputs, op = node.inputs, node.op
    is_opposite = op.primitive is MAP and op.params.operation in (table.invert, table.logical_not)
    if not is_opposite or not is_whole(mask) or is_traced(mask) or op.operands[0].dtype != BOOL:
        return None
    known = remembered(inputs[0], op.operands[0], int.from_bytes(node.args, "little"), _POSITIONS)
    return None if known is None else mask.size - known[0].size


def _true_positions(mask: Value) -> Value:
    stream, flat = stream_for([mask]), views.reshape(mask, (mask.size,))
    if not mask.size:
        return empty((0,), UINT32, stream)
    require_known(mask, UNKNOWN_SHAPE, FIXED_SHAPE_REMEDY)
    is_bounded = UINT32.itemsize * mask.size <= stream.max_bytes
    found = (_listed if is_bounded else _scattered)(flat, _count_by_opposite(mask))
    return _with_bounds(found, mask.size, distinct=True)


def _listed(mask: Value, count: int | None) -> Value:
    """Return the true positions of a vector, of which there are `count` if that is known."""
    mask = mask if mask._layout.contiguous and not spans_buffers(mask) else copy(mask)
    counts = apply(_COUNT_TRUE.op((mask._layout,), None), (mask,))
    if count is None:
        require_known(counts, UNKNOWN_SHAPE, FIXED_SHAPE_REMEDY)
        count = int(transfers.read_whole(counts._storage).sum())
    if not count:
        return empty((0,), UINT32, stream_for([mask]))
    op = _LIST_TRUE.op((mask._layout, counts._layout), _layouts.dense((count,), UINT32))
    return apply(op, (mask, counts))


def _scattered(mask: Value, count: int | None) -> Value:
    """Do as `_listed` does, by operations that take arrays in several buffers."""
    stream, ranks = stream_for([mask]), MathValue.of(scan(SUM, mask, 0, UINT32))
    found = empty((_read_last(ranks) if count is None else count,), UINT32, stream)
    if found.size:
        scatter(views.restride(found, mask.shape, (0,)), iota(mask.shape, stream), ranks - 1, mask)
    return found


def coordinates(positions: Value, shape: Shape, dtype: DType = UINT32) -> list[Value]:
    """Return the index along each axis of `shape` for some distinct C-order positions."""
    rest, found = MathValue.of(positions), []
    for size in reversed(shape[1:]):
        found.append(table.remainder(rest, size))
        rest = table.floor_divide(rest, size)
    indices = [index.astype(dtype) for index in (rest, *reversed(found))]
    return [_with_bounds(index, size, len(shape) == 1) for index, size in zip(indices, shape)]


def repeated_positions(counts: Value) -> Value:
    """Return each position of a vector as many times as its count there, as uint32.

    No count may be negative.
    """
    stream = stream_for([counts])
    ends = MathValue.of(scan(SUM, counts, 0, INT64))
    marks = fill((_read_last(ends),), 0, UINT32, stream)
    if marks.size:
        starts, used = (ends - counts).astype(UINT32), table.greater(MathValue.of(counts), 0)
        scatter(views.restride(marks, counts.shape, (0,)), iota(counts.shape, stream), starts, used)
    return _with_bounds(scan(MAX, marks, 0), counts.size, distinct=False)

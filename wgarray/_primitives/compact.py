"""Results whose length depends on the data. Computing one waits for the device to find it."""

from wgarray._core.node import IndexFacts
from wgarray._core.trace import is_traced, require_known
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64, UINT32, DType
from wgarray._engine import transfers
from wgarray._engine.apply import stream_for
from wgarray._engine.memo import memoized, remembered
from wgarray._layouts import Shape
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import MAP, MathValue, fill, iota, is_whole
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import MAX, SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan

UNKNOWN_SHAPE = "the shape of a result depends on values"
FIXED_SHAPE_REMEDY = "keep the shape fixed with `where`, or do this step outside"
_POSITIONS = "true positions"  # the key of their memo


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
    count, ranks = _count_by_opposite(mask), MathValue.of(scan(SUM, flat, 0, UINT32))
    found = empty((_read_last(ranks) if count is None else count,), UINT32, stream)
    if found.size:
        scatter(views.restride(found, flat.shape, (0,)), iota(flat.shape, stream), ranks - 1, flat)
    return _with_bounds(found, mask.size, distinct=True)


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

"""Results whose length depends on the data. Each reads that length back."""

from wgarray._dtypes import INT64, UINT32, DType
from wgarray._engine.apply import tape_for
from wgarray._engine.memo import remembered
from wgarray._graph import IndexFacts, Value
from wgarray._levels import require_known
from wgarray._primitives import table, views
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import Term, fill, iota
from wgarray._primitives.gather import scatter
from wgarray._primitives.reduce import MAX, SUM
from wgarray._primitives.scan import scan
from wgarray._view import Shape


def _last(totals: Value) -> int:
    require_known(
        totals,
        "the shape of a result depends on values",
        "keep the shape fixed with `where`, or do this step outside",
    )
    storage, width = totals._storage, totals.dtype.itemsize
    end = storage.node.layout.nbytes
    return int(storage.node.tape.read(storage, end - width, end).view(totals.dtype)[0])


def _known(index: Value, count: int, distinct: bool) -> Value:
    index._storage.node.facts = IndexFacts(0, count - 1, distinct)
    return index


def true_positions(mask: Value) -> Value:
    """Where in C order a boolean value is true, as uint32."""
    return remembered(mask, "true positions", lambda: [_true_positions(mask)])[0]


def _true_positions(mask: Value) -> Value:
    tape, flat = tape_for([mask]), views.reshape(mask, (mask.size,))
    if not mask.size:
        return empty((0,), UINT32, tape)
    ranks = Term.of(scan(SUM, flat, 0, UINT32))
    found = empty((_last(ranks),), UINT32, tape)
    if found.size:
        scatter(views.restride(found, flat.shape, (0,)), iota(flat.shape, tape), ranks - 1, flat)
    return _known(found, mask.size, distinct=True)


def coordinates(positions: Value, shape: Shape, dtype: DType = UINT32) -> list[Value]:
    """The index along each axis of some distinct C-order positions."""
    rest, found = Term.of(positions), []
    for size in reversed(shape[1:]):
        found.append(table.remainder(rest, size))
        rest = table.floor_divide(rest, size)
    indices = [index.astype(dtype) for index in (rest, *reversed(found))]
    return [_known(index, size, len(shape) == 1) for index, size in zip(indices, shape)]


def repeated_positions(counts: Value) -> Value:
    """Each position of a vector of counts, none of them negative, that many times; as uint32."""
    tape = tape_for([counts])
    ends = Term.of(scan(SUM, counts, 0, INT64))
    marks = fill((_last(ends),), 0, UINT32, tape)
    if marks.size:
        starts, used = (ends - counts).astype(UINT32), table.greater(Term.of(counts), 0)
        scatter(views.restride(marks, counts.shape, (0,)), iota(counts.shape, tape), starts, used)
    return _known(scan(MAX, marks, 0), counts.size, distinct=False)

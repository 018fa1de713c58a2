"""The handling of repeated indices, which rests on a stable sort of uint32 keys."""

from wgarray import _view
from wgarray._dtypes import BOOL, UINT32
from wgarray._engine.apply import tape_for
from wgarray._graph import Value
from wgarray._primitives import table, views
from wgarray._primitives.assign import assign, concatenate, empty
from wgarray._primitives.elementwise import Term, copy, fill, iota, positions
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.order import reordered, sorting_order

# A table with a cell for each possible key is faster than a sort, but takes memory. It is used
# while it is small, or at most this many times the keys.
SMALL_TABLE = 1 << 18
TABLE_RATIO = 8


def sort_keys(keys: Value, bound: int | None = None) -> tuple[Term, Term]:
    """All the keys in order, and where in C order each came from. They are below any `bound`."""
    flat = copy(views.reshape(keys, (keys.size,)))
    origins = sorting_order(flat, 0, bound=bound)
    return Term.of(reordered(flat, origins, 0)), origins


def _ends_of_runs(keys: Value) -> Value:
    """Whether each of some sorted keys is the last of its value."""
    last = fill((1,), True, BOOL, tape_for([keys]))
    return concatenate([table.not_equal(*_shifted(keys, 1)), last], 0, BOOL)


def _shifted(x: Value, by: int) -> tuple[Term, Term]:
    earlier, later = (Term.of(views.section(x, 0, s)) for s in (slice(-by), slice(by, None)))
    return earlier, later


def last_occurrences(keys: Value, count: int) -> Value:
    """Whether each of some uint32 keys below `count` is the last of its value, in C order."""
    tape, still = tape_for([keys]), (0,) * keys.ndim
    if count > max(SMALL_TABLE, TABLE_RATIO * keys.size) or 4 * count > tape.max_bytes:
        ordered, origins = sort_keys(keys, count)
        found = empty(keys.shape, BOOL, tape)
        scatter(views.restride(found, (keys.size,), (0,)), _ends_of_runs(ordered), origins)
        return found
    latest = views.restride(empty((count,), UINT32, tape), keys.shape, still)
    order = iota(keys.shape, tape)
    scatter(latest, fill((), 0, UINT32, tape), keys)  # clears only the cells that will be used
    scatter(latest, order, keys, keep_max=True)
    return table.equal(order, gather(latest, keys, distinct=False))


def scatter_add(target: Value, values: Value, offsets: Value | None, distinct: bool) -> None:
    """Add through a view and offsets, as `gather` takes them, even where points collide."""
    if distinct and offsets is not None:
        scatter(target, Term.of(gather(target, offsets, True)) + values, offsets)
        return
    tape, count = tape_for([target]), target.size
    keys = (
        positions(_view.strided(target.shape, target._layout.strides, UINT32), tape)
        + target._offset
    )
    bound = target._storage.node.layout.nbytes // target.dtype.itemsize
    keys, origins = sort_keys(keys if offsets is None else keys + offsets, bound)
    flat = _view.strided((count,), (0,), target.dtype)
    sums = gather(Value(copy(views.broadcast(values, target.shape))._storage, flat), origins, True)

    # A running sum within each run of equal keys, by doubling.
    for level in range((count - 1).bit_length()):
        earlier, later = _shifted(sums, 1 << level)
        assign(later, later + table.where(table.equal(*_shifted(keys, 1 << level)), earlier, 0))

    cells = Value(target._storage, flat)
    scatter(cells, Term.of(gather(cells, keys, False)) + sums, keys, _ends_of_runs(keys))

"""The handling of repeated indices, which rests on a stable sort of uint32 keys."""

from collections.abc import Hashable, Sequence

from wgarray import _view
from wgarray._dtypes import BOOL, INT32, UINT32
from wgarray._engine.apply import tape_for
from wgarray._engine.memo import remembered
from wgarray._graph import Value
from wgarray._primitives import table, views
from wgarray._primitives.assign import assign, concatenate, empty
from wgarray._primitives.elementwise import Term, copy, fill, iota, positions
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.order import reordered, sorting_order
from wgarray._primitives.reduce import SUM, Reduction, reduce
from wgarray._primitives.scan import scan

# A table with a cell for each possible key is faster than a sort, but takes memory. It is used
# while it is small, or at most this many times the keys.
SMALL_TABLE = 1 << 18
TABLE_RATIO = 8
# Atomic additions to one address queue up, so a small target is copied until it has this many
# cells, as long as each still gets several points.
UNCROWDED_CELLS = 1 << 16
POINTS_PER_CELL = 16


def sort_keys(keys: Value, bound: int | None = None) -> tuple[Term, Term]:
    """All the keys in order, and where in C order each came from. They are below any `bound`."""
    flat = copy(views.reshape(keys, (keys.size,)))
    origins = sorting_order(flat, 0, bound=bound)
    return Term.of(reordered(flat, origins, 0)), origins


def ends_of_runs(keys: Value) -> Value:
    """Whether each of some sorted keys is the last of its value."""
    last = fill((1,), True, BOOL, tape_for([keys]))
    earlier, later = (Term.of(views.section(keys, 0, s)) for s in (slice(-1), slice(1, None)))
    return concatenate([table.not_equal(earlier, later), last], 0, BOOL)


def last_occurrences(keys: Value, count: int) -> Value:
    """Whether each of some uint32 keys below `count` is the last of its value, in C order."""
    tape, still = tape_for([keys]), (0,) * keys.ndim
    if count > max(SMALL_TABLE, TABLE_RATIO * keys.size) or 4 * count > tape.max_bytes:
        ordered, origins = sort_keys(keys, count)
        found = empty(keys.shape, BOOL, tape)
        scatter(views.restride(found, (keys.size,), (0,)), ends_of_runs(ordered), origins)
        return found
    latest = views.restride(empty((count,), UINT32, tape), keys.shape, still)
    order = iota(keys.shape, tape)
    scatter(latest, fill((), 0, UINT32, tape), keys)  # clears only the cells that will be used
    scatter(latest, order, keys, atomic="Max")
    return table.equal(order, gather(latest, keys, distinct=False))


def cell_numbers(target: Value, offsets: Value | None) -> tuple[Term, int]:
    """Where in its storage each point of a view with offsets is, and a bound on that."""
    walk = _view.strided(target.shape, target._layout.strides, UINT32)
    keys = positions(walk, tape_for([target])) + target._offset
    bound = target._storage.node.layout.nbytes // target.dtype.itemsize
    return keys if offsets is None else keys + offsets, bound


def _add_atomically(target: Value, values: Value, offsets: Value | None) -> None:
    """32-bit integers, whose sum is the same in any order."""
    tape, (keys, bound) = tape_for([target]), cell_numbers(target, offsets)
    copies = min(target.size // POINTS_PER_CELL, UNCROWDED_CELLS) // bound
    cells = Value(target._storage, _view.dense((bound,), UINT32))
    counts = cells
    if copies > 1:  # neighbouring points go to different copies of the storage
        copies = 1 << (copies.bit_length() - 1)
        counts = fill((copies, bound), 0, UINT32, tape)
        keys += table.bitwise_and(iota(target.shape, tape), copies - 1) * bound
    scatter(views.restride(counts, keys.shape, (0,) * keys.ndim), values, keys, atomic="Add")
    if copies > 1:
        assign(cells, Term.of(cells) + reduce(SUM, counts, (0,)))


def scatter_fold(
    kind: Reduction,
    target: Value,
    values: Value,
    offsets: Value | None,
    distinct: bool,
    basis: tuple[Value, Hashable] | None = None,
) -> None:
    """Fold values in through a view and offsets, as `gather` takes them, even where points collide.

    The values are sorted by cell and scanned, so the order of the arithmetic is fixed. A
    `basis` is an array and a key that together fix the offsets; a loop then sorts them just twice.
    """
    if not target.size:
        return
    if distinct and offsets is not None:
        scatter(target, kind.combine(Term.of(gather(target, offsets, True)), values), offsets)
        return
    if kind is SUM and target.dtype in (INT32, UINT32) and values.dtype.kind in "biu":
        _add_atomically(target, values, offsets)
        return

    def in_order() -> Sequence[Value]:
        keys, origins = sort_keys(*cell_numbers(target, offsets))
        return keys, origins, ends_of_runs(keys)

    place = target._layout, target._offset, target._storage.node.layout
    keys, origins, ends = (
        remembered(basis[0], (basis[1], place), in_order, at_once=False) if basis else in_order()
    )
    flat = views.reshape(views.broadcast(values, target.shape), (target.size,))
    totals = scan(kind, reordered(flat, origins, 0), 0, None, keys)
    cells = Value(target._storage, _view.strided((target.size,), (0,), target.dtype))
    folded = kind.combine(Term.of(gather(cells, keys, False)), totals)
    scatter(cells, folded, keys, ends)


def scatter_add(target: Value, values: Value, offsets: Value | None, distinct: bool) -> None:
    scatter_fold(SUM, target, values, offsets, distinct)


def occurrence_numbers(keys: Value, bound: int) -> Term:
    """For each of some uint32 keys, how many equal ones come before it in C order."""
    tape, (ordered, origins) = tape_for([keys]), sort_keys(keys, bound)
    ranks = Term.of(scan(SUM, fill((keys.size,), 1, UINT32, tape), 0, None, ordered)) - 1
    found = empty(keys.shape, UINT32, tape)
    scatter(views.restride(found, (keys.size,), (0,)), ranks, origins)
    return Term.of(found)

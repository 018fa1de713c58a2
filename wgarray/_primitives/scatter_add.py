"""Scatters and other work with indices that may repeat, most of it by a stable sort of keys."""

from collections.abc import Hashable, Sequence

from wgarray import _layouts
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT32, UINT32, is_exact
from wgarray._engine.apply import stream_for
from wgarray._engine.memo import memoized
from wgarray._primitives import views
from wgarray._primitives.assign import assign, concatenate, drafted, empty
from wgarray._primitives.bounded import sections
from wgarray._primitives.elementwise import MathValue, copy, fill, iota, positions
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.reduce import SUM, Reduction, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scan import scan
from wgarray._primitives.sort import reordered, sorting_order

# A table with a cell for each possible key is faster than a sort, but takes memory. It is used if
# it has at most SMALL_TABLE cells, or at most TABLE_RATIO cells for each key, or if the keys are
# too many to sort.
SMALL_TABLE = 1 << 18
TABLE_RATIO = 8
# Atomic additions to one address queue up, so a small target is replicated until it has
# UNCROWDED_CELLS cells, as long as each cell still gets POINTS_PER_CELL additions.
UNCROWDED_CELLS = 1 << 16
POINTS_PER_CELL = 16
SORT_BYTES = 8  # what sorting takes for each key, with its position


def sort_keys(keys: Value, bound: int | None = None) -> tuple[MathValue, MathValue]:
    """Return all the uint32 keys in order, and the C-order position that each came from.

    Giving a `bound` that the keys are below saves passes.
    """
    flat = copy(views.reshape(keys, (keys.size,)))
    origins = sorting_order(flat, 0, bound=bound)
    return MathValue.of(reordered(flat, origins, 0)), origins


def ends_of_runs(keys: Value) -> Value:
    """Return whether each of some sorted keys is the last of its value."""
    last = fill((1,), True, BOOL, stream_for([keys]))
    earlier, later = (MathValue.of(views.section(keys, 0, s)) for s in (slice(-1), slice(1, None)))
    return concatenate([table.not_equal(earlier, later), last], 0, BOOL)


def last_occurrences(keys: Value, count: int) -> Value:
    """Return whether each of some uint32 keys below `count` is the last of its value in C order."""
    stream, still = stream_for([keys]), (0,) * keys.ndim
    is_costly = count > max(SMALL_TABLE, TABLE_RATIO * keys.size) or 4 * count > stream.max_bytes
    if is_costly and SORT_BYTES * keys.size <= stream.max_bytes:
        ordered, origins = sort_keys(keys, count)
        found = empty(keys.shape, BOOL, stream)
        scatter(views.restride(found, (keys.size,), (0,)), ends_of_runs(ordered), origins)
        return found
    latest = views.restride(empty((count,), UINT32, stream), keys.shape, still)
    order = iota(keys.shape, stream)
    scatter(latest, fill((), 0, UINT32, stream), keys)  # clears only the cells that will be used
    scatter(latest, order, keys, atomic="Max")
    return table.equal(order, gather(latest, keys, distinct=False))


def cell_numbers(target: Value, offsets: Value | None) -> tuple[MathValue, int]:
    """Return the position in its storage of each element of a view, with any offsets added.

    The length of the storage is also returned, as a bound on the positions.
    """
    walk = _layouts.strided(target.shape, target._layout.strides, UINT32)
    keys = positions(walk, stream_for([target])) + target._offset
    bound = target._storage.node.layout.nbytes // target.dtype.itemsize
    return keys if offsets is None else keys + offsets, bound


def _add_atomically(target: Value, values: Value, offsets: Value | None) -> None:
    """Add 32-bit integers with atomics, which is safe as their sum is the same in any order."""
    stream, (keys, bound) = stream_for([target]), cell_numbers(target, offsets)
    copies = min(target.size // POINTS_PER_CELL, UNCROWDED_CELLS) // bound
    cells = Value(target._storage, _layouts.dense((bound,), UINT32))
    counts = cells
    if copies > 1:  # neighbouring points go to different copies of the storage
        copies = 1 << (copies.bit_length() - 1)
        counts = fill((copies, bound), 0, UINT32, stream)
        keys += table.bitwise_and(iota(target.shape, stream), copies - 1) * bound
    scatter(views.restride(counts, keys.shape, (0,) * keys.ndim), values, keys, atomic="Add")
    if copies > 1:
        assign(cells, MathValue.of(cells) + reduce(SUM, counts, (0,)))


def scatter_fold(
    kind: Reduction,
    target: Value,
    values: Value,
    offsets: Value | None,
    distinct: bool,
    basis: tuple[Value, Hashable] | None = None,
) -> None:
    """Fold values into the elements that a view and offsets pick, even if some pick the same one.

    The view and the offsets are as `gather` takes them, and `distinct` promises that no element is
    picked twice. Otherwise the values are sorted by position and scanned, so that the order of the
    arithmetic is fixed. A `basis` is an array and a key that together determine the offsets. With
    one, the sort is memoized, so that a loop does it only twice.
    """
    if not target.size:
        return
    if distinct and offsets is not None:
        scatter(target, kind.combine(MathValue.of(gather(target, offsets, True)), values), offsets)
        return
    if kind is SUM and target.dtype in (INT32, UINT32) and is_exact(values.dtype):
        _add_atomically(target, values, offsets)
        return
    nbytes, most = (
        target.size * max(SORT_BYTES, values.dtype.itemsize),
        stream_for([target]).max_bytes,
    )
    if nbytes > most:  # the positions are too many to sort at once
        axis = next(n for n, size in enumerate(target.shape) if size > 1)
        operands = [values] if offsets is None else [values, offsets]
        with drafted(target) as draft:
            wholes = [draft, *(views.broadcast(x, target.shape) for x in operands)]
            for part in sections(target.shape[axis], nbytes, most):
                own, some, *at = (views.section(x, axis, part) for x in wholes)
                scatter_fold(kind, own, some, at[0] if at else None, distinct)
        return

    def in_order() -> Sequence[Value]:
        keys, origins = sort_keys(*cell_numbers(target, offsets))
        return keys, origins, ends_of_runs(keys)

    place = target._layout, target._offset, target._storage.node.layout
    keys, origins, ends = (
        memoized(basis[0], (basis[1], place), in_order, at_once=False) if basis else in_order()
    )
    flat = views.reshape(views.broadcast(values, target.shape), (target.size,))
    totals = scan(kind, reordered(flat, origins, 0), 0, None, keys)
    cells = Value(target._storage, _layouts.strided((target.size,), (0,), target.dtype))
    folded = kind.combine(MathValue.of(gather(cells, keys, False)), totals)
    scatter(cells, folded, keys, ends)


def scatter_add(target: Value, values: Value, offsets: Value | None, distinct: bool) -> None:
    """Add values to the elements that a view and offsets pick, as `scatter_fold` describes."""
    scatter_fold(SUM, target, values, offsets, distinct)


def occurrence_numbers(keys: Value, bound: int) -> MathValue:
    """Count, for each of some uint32 keys below `bound`, the equal keys before it in C order."""
    stream, (ordered, origins) = stream_for([keys]), sort_keys(keys, bound)
    ranks = MathValue.of(scan(SUM, fill((keys.size,), 1, UINT32, stream), 0, None, ordered)) - 1
    found = empty(keys.shape, UINT32, stream)
    scatter(views.restride(found, (keys.size,), (0,)), ranks, origins)
    return MathValue.of(found)

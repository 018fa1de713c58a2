"""Scatters and other work with indices that may repeat, by atomics or a stable sort of keys."""

import functools
from collections.abc import Hashable, Sequence

import numpy

from wgarray import _layouts
from wgarray._codegen.scalar import casts
from wgarray._codegen.scalar.value import Expr, select
from wgarray._codegen.shader import as_real
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read, Tangents, VjpCall
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, FLOAT32, INT32, UINT32, DType, is_exact, is_float, is_integer
from wgarray._engine.apply import stream_for
from wgarray._engine.memo import memoized
from wgarray._kernels.tally import limb_count, tally_steps
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign, concatenate, drafted, empty
from wgarray._primitives.bounded import apply_bounded, sections
from wgarray._primitives.elementwise import (
    MathValue,
    absent_like,
    cast,
    copy,
    evaluate,
    fill,
    iota,
    positions,
    snapshot,
)
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.reduce import SUM, Reduction
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.scan import scan
from wgarray._primitives.sort import reordered, sorting_order

# A table with a cell for each possible key is faster than a sort, but takes memory. It is used if
# it has at most SMALL_TABLE cells, or at most TABLE_RATIO cells for each key, or if the keys are
# too many to sort.
SMALL_TABLE = 1 << 18
TABLE_RATIO = 8
# A tally visits every element of the target's storage. It is used for at least MIN_TALLIED values,
# if there is one for each element. Plain atomics serve 32-bit integers, until there are CROWDED.
MIN_TALLIED = 1 << 12
CROWDED = 16
TALLY_COST = 16  # counted as operations of the dtype, though an emulated one is no slower here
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
    bound = target._storage.node.layout.nbytes // target.dtype.itemsize
    if offsets is not None and target.size > 1 and not any(walk.strides) and not target._offset:
        return MathValue.of(views.broadcast(offsets, target.shape)), bound
    keys = positions(walk, stream_for([target])) + target._offset
    return keys if offsets is None else keys + offsets, bound


class _KeyedSum(Primitive[Layout, Value]):
    """Sums weights by their keys. A float total is -0.0 if it has no other term.

    Its operands have one shape: the weights, and uint32 keys that index the result. Its parameter
    is the layout of the result, which is a vector of the weights' dtype.
    """

    is_resizable = True
    is_linear = True
    computes = True

    def abstract_eval(self, operands: tuple[Layout, ...], params: Layout) -> OpSpec:
        reads = tuple(Read(n, _layouts.moving_strides(x)) for n, x in enumerate(operands))
        return OpSpec(params, operands[0].shape, reads, cost=TALLY_COST)

    def lower(self, op: Op[Layout], lowering: Lowering, result: Block) -> list[Step]:
        weight, key = lowering.fused
        return tally_steps(lowering.body, key, weight, op.result.size, result)

    def residuals(
        self, op: Op[Layout], operands: Sequence[Value], result: Value, wanted: Sequence[bool]
    ) -> Value:
        return snapshot(operands[1])

    def vjp(self, call: VjpCall[Layout, Value], cotangent: Value) -> list[Value | None]:
        keys = call.residuals
        cells = views.restride(copy(cotangent), keys.shape, (0,) * keys.ndim)
        return [gather(cells, keys, distinct=False), None]

    def jvp(
        self,
        op: Op[Layout],
        operands: Sequence[Value],
        scalars: bytes,
        result: Value,
        tangents: Tangents,
    ) -> Value | None:
        return tangents[0] and _totals(tangents[0], operands[1], result.shape)

    def batch(self, op: Op[Layout], operands: Sequence[Value], scalars: bytes) -> Value:
        weights, keys = operands
        return _totals(weights, keys, (keys.shape[0], op.result.size))

    def describe(self, op: Op[Layout]) -> str:
        return "tally"


TALLY = _KeyedSum()


def _totals(weights: Value, keys: Value, shape: Shape) -> Value:
    """Do what `_KeyedSum` does in whichever way suits, for a result that may have a batch axis."""
    found = absent_like(weights, shape)
    strides = found._layout.strides[:-1] + (0,) * (keys.ndim - len(shape) + 1)
    scatter_add(views.restride(found, keys.shape, strides), weights, keys, distinct=False)
    return found


def _has_terms(total: Expr) -> Expr:
    """Return whether a float total of `_KeyedSum` has any term that could change a sum."""
    return total.bits() != 1 << total.type.width - 1


_HAS_TERMS = ScalarFunction("has_terms", {"f": _has_terms}, returns="bool")


@functools.cache
def _plus_total(dtype: DType, wide: DType) -> ScalarFunction:
    """Return the function that adds a total to a cell. A cell with no term keeps its value."""

    def code(x: Expr, total: Expr) -> Expr:
        found = table.add.emit([casts.cast(x, dtype, wide), total], wide, wide)
        return select(_has_terms(total), as_real(casts.cast(found, wide, dtype)), x)

    return ScalarFunction(f"add_{wide}_total", {"f": code}, 1, 1, cost=3, closed=True)


def _tally_dtype(target: Value, values: Value) -> DType | None:
    """Return the dtype in which to tally values that are added to a view, or None not to."""
    dtype, node = target.dtype, target._storage.node
    if is_float(dtype) and is_float(values.dtype):
        work = numpy.result_type(dtype, values.dtype, FLOAT32)
    elif is_integer(dtype) and dtype.itemsize >= 4 and is_exact(values.dtype):
        work = dtype
    else:
        return None
    cells, limbs = node.layout.nbytes // dtype.itemsize, limb_count(work)
    least = max(MIN_TALLIED, cells * (CROWDED if limbs == 1 else 1))
    fits = 4 * limbs * cells <= node.stream.target.binding_bytes
    return work if fits and target.size >= least else None


def _add_tally(target: Value, values: Value, offsets: Value | None, work: DType) -> None:
    """Sum the values for each element of the target's storage, and add those totals to it."""
    dtype, (keys, bound) = target.dtype, cell_numbers(target, offsets)
    operands = [views.broadcast(x, target.shape) for x in (cast(values, work), keys)]
    op = TALLY.op(tuple(x._layout for x in operands), _layouts.dense((bound,), work))
    totals = apply_bounded(op, operands)
    cells = Value(target._storage, _layouts.dense((bound,), dtype))
    add = _plus_total(dtype, work) if is_float(dtype) else table.add
    stream = stream_for([target])
    with stream.lock:  # or another thread's write to other cells could be lost
        sums = evaluate(add, (cells, totals), (dtype, work), dtype)
        if dtype.itemsize >= 4 or requires_grad(sums):
            assign(cells, sums)
        else:  # Other cells may hold any data, and a float16 NaN would lose its bits if stored.
            scatter(cells, sums, fill((), 0, UINT32, stream), _HAS_TERMS(MathValue.of(totals)))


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
    picked twice. Otherwise the result must not depend on the order in which the device works. Sums
    of 32-bit integers, and of many real values for few elements, are made by integer atomics. Other
    values are sorted by position and scanned. A `basis` is an array and a key that together
    determine the offsets. With one, the sort is memoized, so that a loop does it only twice.
    """
    if not target.size:
        return
    if distinct and offsets is not None:
        scatter(target, kind.combine(MathValue.of(gather(target, offsets, True)), values), offsets)
        return
    work = _tally_dtype(target, values) if kind is SUM else None
    if kind is SUM and work is None and target.dtype in (INT32, UINT32) and is_exact(values.dtype):
        words = Value(target._storage, _layouts.strided(target.shape, (0,) * target.ndim, UINT32))
        scatter(words, values, cell_numbers(target, offsets)[0], atomic="Add")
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
    if work is not None:
        _add_tally(target, values, offsets, work)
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

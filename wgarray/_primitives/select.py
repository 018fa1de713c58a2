"""Selection of the elements that have some ranks along an axis, without sorting all of them."""

from collections.abc import Sequence

from wgarray import _layouts
from wgarray._codegen.step import Block, Step
from wgarray._core.primitive import Lowering, Op, OpSpec, Primitive, Read
from wgarray._core.value import Value
from wgarray._dtypes import UINT32
from wgarray._engine.apply import stream_for
from wgarray._kernels.sorting.keys import SortOrder
from wgarray._kernels.sorting.merge import DISPATCH_COST, sort_cost
from wgarray._kernels.sorting.select import MAX_TARGETS, WORD_COST, RowSelection, selection_steps
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.bounded import apply_bounded, joined, sections
from wgarray._primitives.elementwise import copy
from wgarray._primitives.sort import sorting_order, widened

_CLASSES = SortOrder(UINT32, idle_bytes=3)  # the order by which a partition sorts its classes


class _Select(Primitive[bool, None]):
    """Finds the uint32 positions of the elements that a stable sort would give some ranks.

    Its operands are a contiguous matrix and a matrix of uint32 ranks, with a row for each of its
    rows. If its parameter is true, it gives each element's class instead, which rises with the
    element, and is another for an element that has one of the ranks than for any that differs.
    """

    differentiable = False

    def abstract_eval(self, operands: tuple[Layout, ...], params: bool) -> OpSpec:
        x, ranks = operands
        reads = Read(0, _layouts.moving_strides(x), fuse=False), Read(1, (0, 0), fuse=False)
        return OpSpec(_layouts.dense(x.shape if params else ranks.shape, UINT32), x.shape, reads)

    def lower(self, op: Op[bool], lowering: Lowering, result: Block) -> list[Step]:
        (x, ranks), (rows, length) = lowering.places, op.loop
        before, source = widened(x, rows * length)
        work = RowSelection(rows, length, op.operands[1].shape[1], SortOrder(x.dtype))
        ranks = ranks._replace(strides=op.operands[1].strides)
        return [*before, *selection_steps(work, source, ranks, result, op.params)]

    def batch(self, op: Op[bool], operands: Sequence[Value], scalars: bytes) -> Value:
        return _select(operands[0], operands[1], op.params)


SELECT = _Select()


def _selection(x: Value, axis: int, targets: int) -> RowSelection:
    return RowSelection(x.size // x.shape[axis], x.shape[axis], targets, SortOrder(x.dtype))


def _largest_bytes(work: RowSelection) -> int:
    return max(4 * work.rows * work.length * work.order.width, work.table_bytes)


def _select(x: Value, ranks: Value, classes: bool) -> Value:
    """Apply the primitive along the last axis. The ranks' other axes must be those of `x`."""
    work, most = _selection(x, -1, ranks.shape[-1]), stream_for([x]).max_bytes
    rows, flat = (views.reshape(y, (work.rows, y.shape[-1])) for y in (x, ranks))
    if work.rows > 1 and (nbytes := _largest_bytes(work)) > most:

        def compute(part: slice) -> Value:
            return _select(views.section(rows, 0, part), views.section(flat, 0, part), classes)

        found = joined(sections(work.rows, nbytes, most), 0, work.rows, compute)
    else:
        rows = rows if rows._layout.contiguous else copy(rows)
        found = apply_bounded(SELECT.op((rows._layout, flat._layout), classes), (rows, flat))
    return views.reshape(found, x.shape if classes else ranks.shape)


def _costs_less(x: Value, work: RowSelection, more: float) -> bool:
    """Return whether a selection, with some more work, is possible and cheaper than a sort."""
    row_bytes = 4 * work.length * work.order.width
    # The tables of many short rows would take more memory than the rows.
    if work.targets > MAX_TARGETS or not work.table_bytes // work.rows <= row_bytes:
        return False
    is_cheaper = work.cost + more < sort_cost(work.rows, work.length, work.order)
    return is_cheaper and row_bytes <= stream_for([x]).max_bytes


def is_better_selected(x: Value, targets: int) -> bool:
    """Return whether to find some ranks along the last axis by `ranked_positions`."""
    return bool(x.size and targets) and _costs_less(x, _selection(x, -1, targets), 0)


def ranked_positions(x: Value, ranks: Value) -> Value:
    """Return the positions along the last axis that `sorting_order` would have at uint32 ranks.

    The ranks lie along their own last axis, and their others broadcast to those of `x`. They must
    be in bounds, which is not checked.
    """
    return _select(x, views.broadcast(ranks, (*x.shape[:-1], ranks.shape[-1])), classes=False)


def is_better_partitioned(x: Value, axis: int, targets: int) -> bool:
    """Return whether `partitioning_order` and a gather by it cost less than a sort."""
    if not x.size or not targets:
        return False
    work = _selection(x, axis, targets)
    gather = DISPATCH_COST + WORD_COST * x.size * (1 + 2 * work.order.width)
    return _costs_less(x, work, sort_cost(work.rows, work.length, _CLASSES) + gather)


def partitioning_order(x: Value, axis: int, ranks: Value) -> Value:
    """Return uint32 positions along an axis that are a sort's at a vector of uint32 ranks.

    The elements that lie between two of those keep their order.
    """
    axes = [*range(axis), *range(axis + 1, x.ndim), axis]
    rows = views.permute(x, axes)
    classes = _select(rows, views.broadcast(ranks, (*rows.shape[:-1], ranks.size)), classes=True)
    order = sorting_order(classes, x.ndim - 1, bound=2 * ranks.size + 1)
    return views.permute(order, [axes.index(a) for a in range(x.ndim)])

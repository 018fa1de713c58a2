"""Running loops and reductions over arrays that span several buffers.

A reduction is cut into boxes while it is scheduled, since its parts need temporaries. A loop is cut
only when it is launched, so that the planner can still give its result the slot of an input.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from wgarray import _layouts
from wgarray._codegen.body import Body, Instruction
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.value import Expr, Scalar, select
from wgarray._codegen.step import NOWHERE, Block, Place, Step, Word
from wgarray._codegen.target import Target
from wgarray._dtypes import BOOL, UINT32, DType
from wgarray._engine.windows import LoopBox, WindowFinder, whole_box
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.reduce import FoldEmitter, Reducer, ReduceStep, folding_steps

# A reduction's boxes are made small for speed only if its result is this much smaller than a
# window, since each box adds to all of it.
SMALL_RESULT_RATIO = 64
# An H100 caches the translated addresses of about this much memory. Picking 4 million elements
# at random from 12 GiB takes it 32 ms at once, and 1 ms in passes that cover 2 GiB each.
TRANSLATED_BYTES = 4 << 30
SHORT_RUN = 32  # with more neighbouring elements for each index, passes cost more than they save

_IS_BELOW = ScalarEmitter("is_below", {"u": lambda x, extra, n: x + extra < n}, closed=True)
_BOTH = ScalarEmitter("both", {"b": lambda x, y: x & y}, closed=True)
_OR_FIRST = ScalarEmitter(
    "or_first", {"u": lambda x, extra, ok: select(ok, extra, 0 - x)}, closed=True
)


def spans_buffers(step: Step, target: Target) -> bool:
    """Return whether a step touches an array that lies in several buffers."""
    return any(block.nbytes > target.max_bytes for block in step.reads() + step.writes())


def _binds_by_parts(step: Step, target: Target) -> bool:
    """Return whether a step must bind only some windows of its arrays.

    A box of a reduction may have to even if none of its own arrays lies in several buffers.
    """
    if type(step) is ReduceStep:
        arrays = {x.detail[:2] for x in step.body.loads(step.values)}.union(step.outputs)
        if sum(target.windows(block.nbytes) for block, _ in arrays) > target.max_bindings:
            return True
    return spans_buffers(step, target)


def _places(
    body: Body, values: Sequence[int], stores: Sequence[Store]
) -> tuple[list[Place], list[Place]]:
    """Return the places that strides alone reach, and those to which an index is added."""
    found = [(x.detail, bool(x.arguments)) for x in body.loads(values)]
    found += [(x.place, x.extra is not None) for x in stores]
    indexed = {place[:2] for place, is_indexed in found if is_indexed}  # these are bound whole
    places = dict.fromkeys(place for place, _ in found)
    return [x for x in places if x[:2] not in indexed], [x for x in places if x[:2] in indexed]


def _whole_bindings(finder: WindowFinder, places: Sequence[Place]) -> int:
    return sum(finder.count(block) for block, _ in {x[:2] for x in places})


def _in_box(step: ElementwiseStep | ReduceStep, box: LoopBox, bound: dict[Place, Place]) -> Step:
    """Return a step for one box of its loop, in which some places are replaced."""

    def moved(place: Place) -> Place:
        return bound.get(place) or box.shifted(place)

    found = copy.copy(step)
    found.body = step.body.with_places(box.shape, moved)
    if isinstance(found, ElementwiseStep):
        found.stores = [x._replace(place=moved(x.place)) for x in found.stores]
    return found


def _in_windows(step: ElementwiseStep, old: Place, new: Place) -> ElementwiseStep:
    """Return a step that does only the points whose indexed access falls in the part `new`."""
    body, numbers, inside = Body(step.body.shape), dict[int, int](), list[int]()

    def position(place: Place) -> int:
        return body.add(
            Instruction("position", UINT32, place._replace(block=NOWHERE, dtype=UINT32))
        )

    def test(extra: int) -> int:
        count = Word(0, new.block.nbytes // new.dtype.itemsize)
        length = position(Place(NOWHERE, UINT32, (0,) * len(body.shape), count))
        inside.append(body.apply(_IS_BELOW, BOOL, position(new), extra, length))
        return inside[-1]

    for number in step.body.needed(step.operands()):
        kind, dtype, detail, arguments = step.body.instructions[number]
        arguments = tuple(numbers[x] for x in arguments)
        if kind == "load" and detail == old:
            extra = body.apply(_OR_FIRST, UINT32, position(new), arguments[0], test(arguments[0]))
            numbers[number] = body.load(new, extra)
        else:
            numbers[number] = body.add(Instruction(kind, dtype, detail, arguments))
    (store,) = (x.renumbered(numbers) for x in step.stores)
    if store.place == old and store.extra is not None:
        test(store.extra)
        store = store._replace(place=new)
    (condition,) = inside
    if store.condition is not None:
        condition = body.apply(_BOTH, BOOL, condition, store.condition)
    return ElementwiseStep(body, [store._replace(condition=condition)])


def _is_scattered(step: ElementwiseStep, place: Place) -> bool:
    """Return whether a step's indexed access would keep missing, and it may be run in passes."""
    (store, *others), sizes = step.stores, zip(step.body.shape, place.strides)
    run = math.prod([size for size, stride in sizes if stride])
    may_repeat = not others and store.place.block not in step.reads()
    return may_repeat and run <= SHORT_RUN and place.block.nbytes > TRANSLATED_BYTES


def _passes(step: ElementwiseStep, finder: WindowFinder) -> list[ElementwiseStep]:
    """Return a gather or a scatter as one pass for each group of windows that can be bound.

    Nothing is fused with one that needs several passes, so it has just one indexed access. One that
    picks short runs from all over a huge array also takes passes if it can, for speed.
    """
    direct, indexed = _places(step.body, step.operands(), step.stores)
    if not indexed:
        return [step]
    place = max(indexed, key=lambda x: finder.count(x.block))
    count, arrays = finder.count(place.block), [x[:2] for x in direct]
    least = sum(min(arrays.count(x), finder.count(x[0])) for x in set(arrays))
    room = finder.target.max_bindings - least - _whole_bindings(finder, indexed) + count
    accesses = [x.detail for x in step.body.loads(step.operands())] + [x.place for x in step.stores]
    if _is_scattered(step, place):
        room = min(room, max(1, TRANSLATED_BYTES // 2 // finder.target.window_bytes))
    if count <= room or sum(x.block is place.block for x in accesses) > 1:
        return [step]  # in the second case, launching it raises
    groups = [range(first, min(count, first + room)) for first in range(0, count, room)]
    return [_in_windows(step, place, finder.part(place, windows)) for windows in groups]


def dispatches_of(step: Step, finder: WindowFinder) -> Iterator[tuple[Step, float]]:
    """Yield the steps that bind a step's memory by parts, each with its share of the points."""
    target = finder.target
    if not (isinstance(step, ElementwiseStep | ReduceStep) and _binds_by_parts(step, target)):
        yield step, 1.0
        return
    loop = whole_box(step.body.shape)
    if isinstance(step, ReduceStep):
        direct, _ = _places(step.body, step.values, [])
        yield _in_box(step, loop, finder.narrowed(direct, loop)), 1.0
        return
    is_free = type(step) is ElementwiseStep  # a step over rows must keep them whole
    for each in _passes(step, finder) if is_free else [step]:
        direct, indexed = _places(each.body, each.operands(), each.stores)
        room = target.max_bindings - _whole_bindings(finder, indexed)
        for box in finder.boxes(direct, loop, room, True) if is_free else [loop]:
            share = math.prod(box.shape) / math.prod(loop.shape)
            yield _in_box(each, box, finder.narrowed(direct, box)), share


@lru_cache
def _search_folds(reducer: Reducer, dtype: DType) -> list[ScalarEmitter]:
    """Return the functions that give the better of two values, and its position."""

    def code(pick: Callable[[FoldEmitter, tuple[Expr, ...]], Scalar]) -> Callable[..., Scalar]:
        def fold(x: Scalar, x_at: Expr, y: Scalar, y_at: Expr) -> Scalar:
            emitter = FoldEmitter(reducer, dtype)
            return pick(emitter, emitter.fold(emitter.state(x, x_at), emitter.state(y, y_at)))

        return fold

    picks = {"best": FoldEmitter.value, "best_position": lambda _, state: state[-1]}
    return [ScalarEmitter(name, {"biufc": code(x)}, 8, closed=True) for name, x in picks.items()]


def _accumulation(
    reducer: Reducer, shape: _layouts.Shape, parts: list[Place], totals: list[Place], is_first: bool
) -> ElementwiseStep:
    """Return the step that folds the results of one box into the totals so far."""
    body = Body(shape)
    found = [body.load(x) for x in parts]
    if not is_first:
        both = [*map(body.load, totals), *found]
        folds = _search_folds(reducer, parts[0].dtype) if reducer.is_nan else [reducer.combine]
        found = [body.apply(fold, x.dtype, *both) for fold, x in zip(folds, totals)]
    return ElementwiseStep(body, [Store(*pair) for pair in zip(totals, found)])


def _over_axes(
    block: Block | None, dtype: DType, shape: _layouts.Shape, axes: Sequence[int]
) -> Place:
    """Return the place of a C-order array that has only some of a loop's axes."""
    layout = _layouts.dense(tuple(shape[axis] for axis in axes), dtype)
    strides = dict(zip(axes, _layouts.moving_strides(layout)))
    walk = tuple(strides.get(axis, 0) for axis in range(len(shape)))
    return Place(block or Block(layout.nbytes), dtype, walk)


def reduction_in_boxes(
    steps: Sequence[Step], finder: WindowFinder
) -> Iterator[tuple[list[Step], float]]:
    """Yield steps that do a reduction's by boxes, and fold the boxes' results in order.

    Each box's steps come with its share of the points.
    """
    first, last, target = steps[0], steps[-1], finder.target
    assert isinstance(first, ReduceStep) and isinstance(last, ReduceStep)
    body, reducer, (kept, axes) = first.body, first.reducer, first.axis_groups()
    values, loop = list(first.values), body.shape
    ((block, dtype),) = last.outputs
    result = _over_axes(block, dtype, loop, kept)
    totals = [result]
    if reducer.is_nan:
        values.append(
            body.add(Instruction("position", UINT32, _over_axes(NOWHERE, UINT32, loop, axes)))
        )
        totals = [_over_axes(None, body.instructions[x].dtype, loop, kept) for x in values]

    def without_axes(shape: _layouts.Shape) -> _layouts.Shape:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))

    direct, indexed = _places(body, values, [])
    room = target.max_bindings - _whole_bindings(finder, indexed)
    is_fine = block.nbytes * SMALL_RESULT_RATIO <= target.window_bytes
    # The totals stand in for the boxes' own results, which then need no more bindings than they.
    for box in finder.boxes([*direct, *totals], whole_box(loop), room, is_fine):
        shape = without_axes(box.shape)
        parts = [_over_axes(None, x.dtype, shape, kept) for x in totals]
        adjacent = min(first.geometry.across, math.prod(shape))
        part = body.with_places(box.shape, box.shifted)
        found = folding_steps(part, values, axes, adjacent, reducer, [x[:2] for x in parts])
        is_first = not any(box.starts[axis] for axis in axes)
        found.append(_accumulation(reducer, shape, parts, [*map(box.shifted, totals)], is_first))
        finder.narrowed(direct, box)  # the boxes fit only while the offsets stay near these
        yield found, math.prod(box.shape) / math.prod(loop)
    if reducer.is_nan:
        body = Body(without_axes(loop))
        store = Store(result, body.cast(body.load(totals[1]), dtype))
        yield [ElementwiseStep(body, [store])], math.prod(body.shape) / math.prod(loop)

"""Turns fusion groups into steps. It stages overlapping writes, and joins loops of one shape."""

import math
from collections.abc import Hashable, Sequence

from wgarray import _layouts
from wgarray._codegen.body import Body, Instruction, cost
from wgarray._codegen.step import NOWHERE, Block, Place, Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._core.node import Node
from wgarray._core.primitive import Lowering
from wgarray._dtypes import UINT32, DType
from wgarray._engine.assumptions import Assumptions
from wgarray._engine.effort import step_effort
from wgarray._engine.epilogues import find_epilogues
from wgarray._engine.fusion import MAX_BUFFERS, MAX_COST, MAX_MEMBERS, Fusion, FusionGroup
from wgarray._engine.program import Options, Program
from wgarray._engine.spanning import reduction_in_boxes, spans_buffers
from wgarray._engine.windows import WindowFinder
from wgarray._kernels import rows
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._kernels.reduce import ReduceStep
from wgarray._layouts import Shape

MAX_STORES = 8  # the most stores in one kernel


def _whole(block: Block, shape: Shape, dtype: DType) -> Place:
    """Return the place of a C-order array that fills a block."""
    return Place(block, dtype, _layouts.moving_strides(_layouts.dense(shape, dtype)))


class Schedule:
    """The kernels of a program, in order.

    Attributes:
        steps: One step for each dispatch.
        blocks: The block of each node that is in memory.
        origins: The node for which each step was begun.
        efforts: The effort of each step, in simple operations.
        windows: What works out the parts of large arrays that a step binds.
    """

    def __init__(
        self, program: Program, target: Target, assumptions: Assumptions, options: Options
    ) -> None:
        self._target = target
        self._assumptions = assumptions
        self._fusion = Fusion(program, target, assumptions, options)
        self._joins = options.fuse
        self.windows = WindowFinder(target, assumptions)
        self.blocks = {node: Block(node.layout.nbytes) for node in program.inputs}
        self.steps: list[Step] = []
        self.origins: dict[Step, Node] = {}
        self.efforts: dict[Step, float] = {}
        self._boxes: set[Step] = set()  # the steps of reductions that were cut into boxes
        for group in self._fusion.groups:
            last = len(self.steps) - 1
            self._lower(group)
            self._account(group, last)
        for node in program.kept:
            self.blocks[node].kept = True
        self._drop_unread_stores()
        if self._joins:
            self._join_rows()
            self._join_epilogues()

    def _account(self, group: FusionGroup, last: int) -> None:
        """Charge a group to the steps after number `last`, or to that step if it joined it."""
        begun = self.steps[last + 1 :]
        self.origins.update(dict.fromkeys(begun, group.root))
        # The boxes of a reduction are uneven, so each has been charged by its size already.
        steps = [step for step in begun if step not in self.efforts] if begun else self.steps[last:]
        sharing = sum(step.effort is None for step in steps)
        for step in steps:
            effort = step.effort or step_effort(
                group, sharing, group.root in self._fusion.in_place, self._target
            )
            self.efforts[step] = self.efforts.get(step, 0) + effort

    def _lower(self, group: FusionGroup) -> None:
        """Add the steps that compute a group's root."""
        root, op = group.root, group.root.op
        if root in self._fusion.in_place:
            block = self.blocks[root.inputs[0]]
        else:
            block = Block(root.layout.nbytes)
            if op.is_write:
                self._copy(self.blocks[root.inputs[0]], block, root.layout.dtype)
        lowering = self._build_body(group)
        self.blocks[root] = block
        if op.inline:
            store = Store(
                _whole(block, op.loop, root.layout.dtype), op.primitive.lower_inline(op, lowering)
            )
            self._append(ElementwiseStep(lowering.body, [store]))
            return
        if op.is_write:
            lowering.arguments[0] = lowering.places[0]._replace(block=block)
        steps = op.primitive.lower(op, lowering, block)
        is_reduction = op.primitive.spans_buffers and steps and type(steps[0]) is ReduceStep
        if is_reduction and any(spans_buffers(step, self._target) for step in steps):
            for own, share in reduction_in_boxes(steps, self.windows):
                effort = share * step_effort(group, len(own), False, self._target)
                self.efforts.update(dict.fromkeys(own, effort))
                self._boxes.update(own)
                self.steps += own
            return
        for step in steps:
            self._append(self._without_races(step) if op.is_write else step)

    def _copy(self, source: Block, result: Block, dtype: DType) -> None:
        """Add a step that copies one block to another, word by word unless they are too many."""
        dtype = dtype if source.nbytes > self._target.max_bytes and dtype.itemsize > 4 else UINT32
        body = Body((ceil_div(source.nbytes, dtype.itemsize),))
        value = body.load(Place(source, dtype, (1,)))
        self.steps.append(ElementwiseStep(body, [Store(Place(result, dtype, (1,)), value)]))

    def _build_body(self, group: FusionGroup) -> Lowering:
        """Write a group's members into a body, and return what its root is lowered with."""
        body, peek = Body(group.loop), self._assumptions.peek
        values: dict[tuple[Node, Shape, int], int] = {}
        places: dict[Hashable, Place] = {}
        for node, at_strides, at_offset, edges in reversed(group.members):
            arguments: list[int | Place] = []
            for (source, dtype, strides, offset, _), read in zip(edges, node.op.reads):
                if source is None or dtype is None:
                    nowhere = Place(NOWHERE, UINT32, strides, offset)
                    arguments.append(body.add(Instruction("position", UINT32, nowhere)))
                elif source not in self.blocks:
                    arguments.append(values[source, strides, peek(offset)])
                else:
                    place = Place(self.blocks[source], dtype, strides, offset)
                    arguments.append(
                        body.load(self._canonical(places, place)) if read.fuse else place
                    )
            scalars = self._fusion.first_word[node] + len(node.inputs)
            lowering = Lowering(body, arguments, scalars, self._target)
            if node is not group.root:
                values[node, at_strides, at_offset] = node.op.primitive.lower_inline(
                    node.op, lowering
                )
        return lowering

    def _canonical(self, places: dict[Hashable, Place], place: Place) -> Place:
        """Return the first place seen that equals this one, so that it is loaded once."""
        first = places.setdefault((*place[:3], self._assumptions.peek(place.offset)), place)
        self._assumptions.keep_distance(first.offset.number, place.offset.number)
        return first

    def _races(self, shape: Shape, store: Store, loads: Sequence[Instruction]) -> bool:
        """Return whether a store may overwrite what another invocation loads."""
        return any(
            load.detail.block is store.place.block
            and (
                bool(load.arguments)
                or not store.plain
                or not self._assumptions.is_safe(shape, store.place, load.detail)
            )
            for load in loads
        )

    def _without_races(self, step: Step) -> Step:
        """Return a write's step, with the operands that overlap it staged in temporaries."""
        assert isinstance(step, ElementwiseStep)
        body, (store,) = step.body, step.stores
        staged = {}
        for number in store.operands:
            loads = body.loads([number])
            if self._races(body.shape, store, loads):
                dtype = body.instructions[number].dtype
                place = _whole(Block(math.prod(body.shape) * dtype.itemsize), body.shape, dtype)
                self._append(ElementwiseStep(body.copy(), [Store(place, number)]))
                staged[number] = body.load(place)
            else:
                staged[number] = number
                for load in loads:
                    self._assumptions.keep_safe(body.shape, store.place, load.detail)
        return ElementwiseStep(body, [store.renumbered(staged)])

    def _append(self, step: Step) -> None:
        """Add a step, or join it to the last one if both are loops that can be joined."""
        last = self.steps[-1] if self.steps and self._joins else None
        if (
            isinstance(last, ElementwiseStep)
            and isinstance(step, ElementwiseStep)
            and self._can_join(last, step)
        ):
            self._join(last, step)
        else:
            self.steps.append(step)

    def _join_rows(self) -> None:
        """Replace each run of steps over the same rows by one, as far as registers allow."""
        last_read = {block: n for n, step in enumerate(self.steps) for block in step.reads()}
        last_read.update(dict.fromkeys(self._checking_blocks(), len(self.steps)))
        steps, start = [], 0
        while start < len(self.steps):
            step, stop = self._longest_by_rows(start, last_read)
            self.origins[step] = self.origins[self.steps[stop - 1]]
            self.efforts[step] = sum(self.efforts[part] for part in self.steps[start:stop])
            steps.append(step)
            start = stop
        self.steps = steps

    def _join_epilogues(self) -> None:
        """Let products run the loops that read their results, where that saves enough."""
        steps = dict(enumerate(self.steps))
        for first, second, both in find_epilogues(
            self.steps, self._checking_blocks(), self._target
        ):
            self.origins[both] = self.origins[steps[first]]
            self.efforts[both] = self.efforts[steps[first]] + self.efforts[steps.pop(second)]
            steps[first] = both
        self.steps = list(steps.values())

    def _longest_by_rows(self, start: int, last_read: dict[Block, int]) -> tuple[Step, int]:
        """Join the longest run of row steps from `start`. Return the step and the run's end."""
        best = self.steps[start], start + 1
        if self.steps[start] in self._boxes:  # joining would undo the cut
            return best
        model = next(filter(None, map(rows.as_row_step, self.steps[start : start + 2])), None)
        joined = model and rows.in_loop_of(self.steps[start], model)
        for number in range(start + 1, len(self.steps)):
            if self.steps[number] in self._boxes:
                break
            following = joined and rows.in_loop_of(self.steps[number], joined)
            if not joined or not following or not self._can_join(joined, following):
                break
            self._join(joined, following)
            joined.stores = [
                s
                for s in joined.stores
                if s.place.block.kept or last_read.get(s.place.block, 0) > number
            ]
            if joined.stores and joined.is_practical(number + 1 - start):
                best = joined.copy(), number + 1
        return best

    def _can_join(self, first: ElementwiseStep, second: ElementwiseStep) -> bool:
        """Return whether two loops share data, fit in one kernel, and would not race."""
        shape, stores = first.body.shape, first.stores + second.stores
        if second.body.shape != shape or len(stores) > MAX_STORES:
            return False
        parts = first.body.instructions, second.body.instructions
        if (
            sum(map(len, parts)) > 2 * MAX_MEMBERS
            or sum(cost(part, self._target) for part in parts) > MAX_COST
            or not all(store.plain for store in stores)
        ):
            return False
        loads = [step.body.loads(step.operands()) for step in (first, second)]
        buffers = [
            {place[:2] for place in [x.detail for x in found] + [s.place for s in step.stores]}
            for step, found in zip((first, second), loads)
        ]
        both = buffers[0] | buffers[1]
        is_unrelated = len(both) == len(buffers[0]) + len(buffers[1])
        if (
            (is_unrelated and not rows.is_small_fold(second))  # such pairs only multiply shaders
            or len(both) > MAX_BUFFERS
            or sum(self._target.windows(block.nbytes) for block, _ in both)
            > self._target.max_bindings
        ):
            return False
        return not (
            any(self._races(shape, store, loads[1]) for store in first.stores)
            or any(self._races(shape, store, loads[0]) for store in second.stores)
            or not all(
                self._assumptions.is_safe(shape, a.place, b.place)
                for a in first.stores
                for b in second.stores
            )
        )

    def _join(self, first: ElementwiseStep, second: ElementwiseStep) -> None:
        """Add `second` to `first`. What it would load of `first`'s stores stays in registers."""
        body, assumptions = first.body, self._assumptions
        earlier = [load.detail for load in body.loads(first.operands())]
        places: dict[Hashable, Place] = {(*p[:3], assumptions.peek(p.offset)): p for p in earlier}
        numbers: dict[int, int] = {}
        for number in second.body.needed(second.operands()):
            kind, dtype, detail, arguments = second.body.instructions[number]
            if kind == "load" and not arguments:
                for store in first.stores:
                    assumptions.keep_safe(body.shape, store.place, detail)
                    if assumptions.is_same(store.place, detail):
                        numbers[number] = store.value
                if number in numbers:
                    continue
                detail = self._canonical(places, detail)
            arguments = tuple(numbers[argument] for argument in arguments)
            numbers[number] = body.add(Instruction(kind, dtype, detail, arguments))
        for store in second.stores:
            for place in earlier + [other.place for other in first.stores]:
                assumptions.keep_safe(body.shape, store.place, place)
            first.stores = [
                s for s in first.stores if not assumptions.is_same(s.place, store.place)
            ]
            first.stores.append(store.renumbered(numbers))

    def _checking_blocks(self) -> set[Block]:
        """Return the blocks whose stores make a check, and so are needed even with no reader."""
        unread = self._fusion.unread
        return {
            x for node, x in self.blocks.items() if node.op.primitive.has_effect or node in unread
        }

    def _drop_unread_stores(self) -> None:
        """Remove the stores, and then the steps, that joining has left with no reader."""
        read = self._checking_blocks()
        steps = []
        for step in reversed(self.steps):
            if isinstance(step, ElementwiseStep):
                step.stores = [
                    s for s in step.stores if s.place.block.kept or s.place.block in read
                ]
                if not step.stores:
                    continue
            read.update(step.reads())
            steps.append(step)
        self.steps = steps[::-1]

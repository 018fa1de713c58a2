"""Epilogues: elementwise loops that a product's kernel runs on its results, while it holds them.

An epilogue sees exactly the numbers that the kernel would have stored, so fusing changes no bit.
The loop may see the result through any reshape or permutation. Its axes are cut and put in order
until they match the kernel's, which then numbers the points as it does its own results.
"""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from wgarray._codegen.body import (
    Access,
    BodyTemplate,
    Instruction,
    PointEvaluator,
    coordinates,
    cost,
    make_template,
)
from wgarray._codegen.scalar.tracing import when
from wgarray._codegen.scalar.value import Expr, Scalar
from wgarray._codegen.shader import Shader, per_word
from wgarray._codegen.step import Binder, Block, Place, Step, Word
from wgarray._codegen.target import Target
from wgarray._kernels.elementwise import ElementwiseStep, Store
from wgarray._layouts import Shape

# A product's kernel has too few invocations at work to hide the latency of much more arithmetic.
MAX_COST = 160
MAX_STRIDE = 2  # along the kernel's last axis; this admits the parts of complex numbers
_GIVEN = "given"  # the kind of the instruction that stands for the kernel's own result


class _MatchedAxis(NamedTuple):
    """An axis of a kernel's loop, as a part of an axis of the elementwise loop."""

    length: int
    source: int  # the number of that axis
    step: int  # the steps along that axis for each step along this one


def _matched_axes(
    shape: Shape, strides: Shape, groups: Sequence[Shape], own: Shape
) -> list[list[_MatchedAxis]] | None:
    """Cut the axes of two loops over one array until they are the same, or return None.

    The elementwise loop has `shape` and `strides`. The kernel's has `groups` of axes and the
    strides `own`, and visits each element once. The answer has a list of axes for each group.
    """
    sources = sorted((strides[axis], axis) for axis, size in enumerate(shape) if size > 1)
    count, lengths = 1, [size for group in groups for size in group]
    for stride, axis in sources:
        if stride != count:
            return None
        count *= shape[axis]
    cuts = [count, *(s for s, _ in sources), *(s for s, size in zip(own, lengths) if size > 1)]
    spans = [pair for pair in itertools.pairwise(sorted(cuts, reverse=True)) if pair[0] > pair[1]]
    if count != math.prod(lengths) or any(high % low for high, low in spans):
        return None

    def matched(high: int, low: int) -> _MatchedAxis:
        stride, axis = max(source for source in sources if source[0] <= low)
        return _MatchedAxis(high // low, axis, low // stride)

    steps = iter(own)
    return [
        [
            matched(high, low)
            for size, stride in zip(group, steps)
            for high, low in spans
            if stride <= low < stride * size
        ]
        for group in groups
    ]


class EpiloguePoint(NamedTuple):
    """One of a kernel's results, on its way to the epilogue."""

    where: list[Expr]  # its coordinates, which are in range even if it is not valid
    valid: Expr
    value: Scalar


class BoundEpilogue(NamedTuple):
    """An `Epilogue` as its shader sees it, with nothing that differs between plans."""

    template: BodyTemplate
    stores: tuple[tuple[Access, int], ...]  # each with the number of its value
    is_packed: bool  # whether its outputs have 8 or 16 bits, and are written a word at a time

    def locate(self, shader: Shader, group: int, index: Expr) -> list[Expr]:
        """Return the coordinates of a position within one of the kernel's groups of axes."""
        return coordinates(shader, self.template, group, index)

    def emit(self, shader: Shader, points: Sequence[EpiloguePoint]) -> None:
        """Evaluate some points, and then store them, so that all their loads overlap.

        If the outputs are packed, the points must come in runs of four neighbours along the last
        group, each of which starts at a multiple of four.
        """
        kinds, found = [x.kind for x in self.template.instructions], []
        for where, valid, value in points:
            found.append(PointEvaluator(shader, self.template, where, valid, ()))
            found[-1].values[kinds.index(_GIVEN)] = value
            found[-1].evaluate(n for n, kind in enumerate(kinds) if kind != _GIVEN)
        for k, point in enumerate(found):
            with when(points[k].valid):
                for access, number in self.stores:
                    width = per_word(shader.buffers[access.buffer].dtype)
                    if width == 1:
                        shader.store(access.buffer, point.position(access), point.values[number])
                    elif k % width == 0:
                        word = [each.real(number) for each in found[k : k + width]]
                        shader.store_word(access.buffer, point.position(access), word)


class Epilogue(NamedTuple):
    """An elementwise step whose load of a kernel's result has been replaced by that result."""

    loop: ElementwiseStep
    groups: list[list[_MatchedAxis]]

    @property
    def is_packed(self) -> bool:
        return any(per_word(store.place.dtype) > 1 for store in self.loop.stores)

    def _moved(self, place: Place) -> Place:
        """Return a place of the elementwise loop with strides along the kernel's axes."""
        axes = itertools.chain(*self.groups)
        return place._replace(strides=tuple(place.strides[x.source] * x.step for x in axes))

    def is_coalesced(self) -> bool:
        """Return whether neighbouring results use neighbouring memory, and whole words of it."""
        loop, length = self.loop, self.groups[-1][-1].length
        outputs = [self._moved(store.place) for store in loop.stores]
        inputs = [self._moved(load.detail) for load in loop.body.loads(loop.operands())]
        if not self.is_packed:
            return all(abs(x.strides[-1]) <= MAX_STRIDE for x in inputs + outputs)
        for _, dtype, (*strides, last), (number, plus) in outputs:
            width = per_word(dtype)
            if (
                width == 1
                or last != 1
                or number
                or any(x % width for x in (plus, length, *strides))
            ):
                return False
        return all(abs(x.strides[-1]) <= MAX_STRIDE for x in inputs)

    def bind(self, binder: Binder) -> BoundEpilogue:
        """Bind its blocks and set its parameters."""
        shape = tuple(x.length for group in self.groups for x in group)
        body, numbers = self.loop.body.with_places(shape, self._moved), itertools.count()
        groups = [[next(numbers) for _ in group] for group in self.groups]
        outputs = [(self._moved(store.place), "write") for store in self.loop.stores]
        template, values, accesses = make_template(
            body, self.loop.operands(), outputs, groups, binder
        )
        return BoundEpilogue(template, tuple(zip(accesses, values)), self.is_packed)


class EpilogueStep(Step):
    """A step that computes each element of one array once, and so can run an epilogue on it.

    Attributes:
        result: The array, with strides along all the axes of `groups`.
        groups: The shapes of the groups of axes that the kernel numbers apart.
        operands: The blocks that the result is computed from.
        epilogue: What takes the place of storing the result, if anything does.
    """

    epilogue: Epilogue | None = None

    def __init__(self, result: Place, groups: Sequence[Shape], operands: list[Block]) -> None:
        self.result, self.groups, self.operands = result, groups, operands

    def reads(self) -> list[Block]:
        return self.operands + (self.epilogue.loop.reads() if self.epilogue else [])

    def writes(self) -> list[Block]:
        return self.epilogue.loop.writes() if self.epilogue else [self.result.block]

    def donors(self, output: Block) -> list[Block]:
        donors = self.epilogue.loop.donors(output) if self.epilogue else []
        return [block for block in donors if block not in self.operands]

    def bind_output(self, binder: Binder) -> BoundEpilogue | int:
        """Bind the epilogue, or else the result, and return it or the number of its buffer."""
        block, dtype, *_ = self.result
        return self.epilogue.bind(binder) if self.epilogue else binder.bind(block, dtype, "write")

    def gains_by(self, epilogue: Epilogue, target: Target) -> bool:
        """Return whether the kernel can run an epilogue, and saves enough for a new shader."""
        return True

    def followed_by(self, loop: ElementwiseStep, is_stored: bool, target: Target) -> Self | None:
        """Return a step that does this one and a loop that reads its result, if that is practical.

        If `is_stored`, the new step writes the result too.
        """
        epilogue = None if self.epilogue else self._as_epilogue(loop, is_stored)
        if epilogue is None or not self.gains_by(epilogue, target) or not epilogue.is_coalesced():
            return None
        body, operands = epilogue.loop.body, epilogue.loop.operands()
        places = [x.detail for x in body.loads(operands)] + [x.place for x in epilogue.loop.stores]
        blocks = self.operands + [block for block, _ in {x[:2] for x in places}]
        if (
            cost(body.instructions, target) > MAX_COST
            or sum(target.windows(block.nbytes) for block in blocks) > target.max_bindings
            or any(block.nbytes > target.max_bytes for block in blocks)
        ):
            return None
        found = copy.copy(self)
        found.epilogue = epilogue
        return found

    def _as_epilogue(self, loop: ElementwiseStep, is_stored: bool) -> Epilogue | None:
        """Return a loop as an epilogue, if each of its points reads one element of the result."""
        (block, dtype, own, _), loads = self.result, loop.body.loads(loop.operands())
        # Other workgroups may still be reading the operands.
        if not {block, *self.operands}.isdisjoint(loop.writes()):
            return None
        if any(x.arguments for x in loads) or not all(store.plain for store in loop.stores):
            return None
        load, *others = [x for x in loads if x.detail.block is block]
        place, shape = load.detail, loop.body.shape
        is_whole = math.prod(shape) * dtype.itemsize == block.nbytes and place.offset == Word()
        if others or place.dtype != dtype or not is_whole:
            return None
        groups = _matched_axes(shape, place.strides, self.groups, own)
        if groups is None or not groups[-1]:
            return None
        body, given = loop.body.copy(), Instruction(_GIVEN, dtype, None)
        number = body.numbers[given] = body.numbers.pop(load)
        body.instructions[number] = given
        stores = loop.stores + [Store(place, number)] * is_stored
        return Epilogue(ElementwiseStep(body, stores), groups)

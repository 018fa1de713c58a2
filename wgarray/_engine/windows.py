"""Which windows of its arrays a loop touches, and where to cut the loop so that it touches few.

A kernel has only a few bindings, and a load that may fall in any of several is slower than one that
falls in one. So a loop over an array that spans buffers is cut into boxes, each of which is a
dispatch of its own. Most boxes stay within one window of each array.
"""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Block, Place, Word
from wgarray._codegen.target import Target
from wgarray._dtypes import DType
from wgarray._engine.assumptions import Assumptions
from wgarray._layouts import Shape

# A box may straddle windows if it has no more than one point for this many bytes of a window.
# Cutting it further would cost more in dispatches than it saves.
BYTES_PER_POINT = 256
WORD_POINTS = 4  # cuts fall on multiples of this where they can, so that no word is shared


class LoopBox(NamedTuple):
    """A part of a loop: the first point on each axis, and the lengths."""

    starts: Shape
    shape: Shape

    def shifted(self, place: Place) -> Place:
        """Return a place of the whole loop as the box sees it."""
        shift = sum(start * stride for start, stride in zip(self.starts, place.strides))
        return place._replace(offset=Word(place.offset.number, place.offset.plus + shift))

    def section(self, axis: int, start: int, stop: int) -> "LoopBox":
        """Return the box with one axis cut down to a range of the whole loop's points."""
        starts, shape = list(self.starts), list(self.shape)
        starts[axis], shape[axis] = start, stop - start
        return LoopBox(tuple(starts), tuple(shape))


def whole_box(shape: Shape) -> LoopBox:
    return LoopBox((0,) * len(shape), shape)


class WindowFinder:
    """Works out the windows that places touch, from the offsets of the flush being planned."""

    def __init__(self, target: Target, assumptions: Assumptions) -> None:
        self.target = target
        self._assumptions = assumptions

    def length(self, dtype: DType) -> int:
        """Return the number of elements in a window."""
        return self.target.window_bytes // dtype.itemsize

    def count(self, block: Block) -> int:
        """Return the number of bindings that the whole of a block takes."""
        return len(block.part) if block.part else self.target.windows(block.nbytes)

    def _extent(self, place: Place, box: LoopBox) -> tuple[int, int]:
        """Return the positions of the lowest and the highest element that a box touches."""
        first = self._assumptions.peek(box.shifted(place).offset)
        low, high = _layouts.extent(box.shape, place.strides)
        return first + low, first + high

    def _touched(self, place: Place, box: LoopBox) -> range:
        if self.count(place.block) == 1:
            return range(1)
        (low, high), length = self._extent(place, box), self.length(place.dtype)
        return range(low // length, high // length + 1)

    def runs(self, places: Iterable[Place], box: LoopBox) -> dict[Place, range]:
        """Return the windows to bind for each place. Those of one array are equal or disjoint."""
        merged: dict[tuple[Block, DType], list[tuple[range, list[Place]]]] = {}
        touched = [(self._touched(place, box), place) for place in places]
        for windows, place in sorted(touched, key=lambda pair: pair[0].start):
            runs, members = merged.setdefault((place.block, place.dtype), []), [place]
            if runs and windows.start < runs[-1][0].stop:
                last, earlier = runs.pop()
                windows, members = (
                    range(last.start, max(last.stop, windows.stop)),
                    earlier + members,
                )
            runs.append((windows, members))
        return {x: windows for runs in merged.values() for windows, xs in runs for x in xs}

    def _bindings(self, places: Sequence[Place], box: LoopBox) -> int:
        runs = {(x.block, x.dtype, windows) for x, windows in self.runs(places, box).items()}
        return sum(len(windows) for _, _, windows in runs)

    def part(self, place: Place, windows: range) -> Place:
        """Return a place whose block is just some windows of its own. The block needs its slot."""
        place.block.require_numbered(place.dtype)
        size = self.target.window_bytes
        block = Block(min(place.block.nbytes, windows.stop * size) - windows.start * size)
        block.slot, block.part = place.block.slot, windows
        number, plus = place.offset
        offset = Word(number, plus - windows.start * self.length(place.dtype))
        return Place(block, place.dtype, place.strides, offset)

    def narrowed(self, places: Sequence[Place], box: LoopBox) -> dict[Place, Place]:
        """Return each place as a box sees it, bound by only the windows that the box touches."""
        found = {}
        for place, windows in self.runs(places, box).items():
            found[place] = box.shifted(place)
            if self.count(place.block) > 1:
                (low, high), length = self._extent(place, box), self.length(place.dtype)
                room = windows.start * length - low, windows.stop * length - 1 - high
                self._assumptions.keep_near(place.offset.number, *room)
                found[place] = self.part(found[place], windows)
        return found

    def boxes(
        self, places: Sequence[Place], box: LoopBox, room: int, is_fine: bool
    ) -> Iterator[LoopBox]:
        """Cut a box until the places of each part take at most `room` bindings, if that can be.

        With `is_fine`, go on until only small boxes straddle windows. Of two boxes that differ in
        their start on one axis alone, the earlier comes first.
        """
        straddling = [x for x in places if len(self._touched(x, box)) > 1]
        is_small = math.prod(box.shape) * BYTES_PER_POINT <= self.target.window_bytes
        if not straddling or ((is_small or not is_fine) and self._bindings(places, box) <= room):
            yield box
            return
        widest = max(straddling, key=lambda x: len(self._touched(x, box)))
        for half in self._cut(widest, box):
            yield from self.boxes(places, half, room, is_fine)

    def _cut(self, place: Place, box: LoopBox) -> list[LoopBox]:
        """Cut a box before and after the slices in which a place passes into its middle window."""
        steps = [abs(stride) * (size - 1) for stride, size in zip(place.strides, box.shape)]
        axis, windows = steps.index(max(steps)), self._touched(place, box)
        border = windows[len(windows) // 2] * self.length(place.dtype)
        start, stop = box.starts[axis], box.starts[axis] + box.shape[axis]

        def side(index: int) -> int:
            low, high = self._extent(place, box.section(axis, index, index + 1))
            return ((low >= border) - (high < border)) * (1 if place.strides[axis] > 0 else -1)

        first, last = (
            search(range(stop), 0, start, key=side)
            for search in (bisect.bisect_left, bisect.bisect_right)
        )
        # Rounding outwards gives the shifted views of a stencil one box at the border, not many.
        points = math.prod(box.shape) // box.shape[axis]
        slices = self.target.window_bytes // (4 * BYTES_PER_POINT * points)
        unit = max(WORD_POINTS, 1 << slices.bit_length() >> 1)
        choices = (
            (first // unit * unit, -(-last // unit) * unit),
            (first, last),
            ((start + stop) // 2,),
        )
        cuts = next(filter(None, ({x for x in cuts if start < x < stop} for cuts in choices)))
        ends = [start, *sorted(cuts), stop]
        return [box.section(axis, *pair) for pair in itertools.pairwise(ends)]

"""What a plan takes for granted about offsets, which are not part of its key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._codegen.step import Place, Word
from wgarray._dtypes import DType
from wgarray._engine.program import Words
from wgarray._layouts import Shape

Walk = tuple[Shape, DType]  # the strides and the dtype of a view
Views = tuple[Shape, Walk, Word, Walk, Word]  # two views of one block and shape, with their offsets


class Conditions(NamedTuple):
    """What must be true of a program's words for a plan to serve it."""

    words: tuple[int, ...]  # the words that the plan was made for
    distances: tuple[tuple[int, int], ...]  # pairs of words that must keep their difference
    apart: tuple[Views, ...]  # pairs of views that must not overlap
    ranges: tuple[tuple[int, int, int], ...]  # words, each with its least and its greatest value


class Assumptions:
    """Answers the planner's questions about offsets, and notes what the answers rest on."""

    def __init__(self, words: Sequence[int]) -> None:
        self._words = words
        self._distances: dict[tuple[int, int], None] = {}
        self._apart: dict[Views, None] = {}
        self._ranges: dict[int, tuple[int, int, int]] = {}

    def peek(self, word: Word) -> int:
        """Return the value of an offset in this flush, without assuming anything."""
        return self._words[word.number] + word.plus

    def keep_distance(self, a: int, b: int = 0) -> None:
        """Assume that two words always differ by as much as they do now. Word 0 is zero."""
        if a != b:
            self._distances[a, b] = None

    def keep_near(self, number: int, least: int, most: int) -> None:
        """Assume that a word always differs from its present value by `least` to `most`."""
        if number:
            _, low, high = self._ranges.get(number, (number, 0, 2**32))
            now = self._words[number]
            self._ranges[number] = number, max(low, now + least), min(high, now + most)

    def _views(self, shape: Shape, a: Place, b: Place) -> Views:
        return shape, (a.strides, a.dtype), a.offset, (b.strides, b.dtype), b.offset

    def is_same(self, a: Place, b: Place) -> bool:
        """Return whether two places are the same elements in this flush."""
        return a[:3] == b[:3] and self.peek(a.offset) == self.peek(b.offset)

    def is_safe(self, shape: Shape, a: Place, b: Place) -> bool:
        """Return whether one kernel may write through `a` and also read or write through `b`.

        It may if no point of the loop touches, through one, what another point touches through the
        other.
        """
        if a.block is not b.block or self.is_same(a, b):
            return True
        return _apart(self._words, *self._views(shape, a, b))

    def keep_safe(self, shape: Shape, a: Place, b: Place) -> None:
        """Assume that `is_safe`, which holds in this flush, holds in every later one."""
        if self.is_same(a, b):
            self.keep_distance(a.offset.number, b.offset.number)
        elif a.block is b.block and a.offset.number != b.offset.number:
            self._apart[self._views(shape, a, b)] = None
        elif a.block is b.block and a.dtype != b.dtype:
            self.keep_distance(a.offset.number)

    def conditions(self) -> Conditions:
        """Return all that has been assumed, as plain data."""
        parts = self._words, self._distances, self._apart, self._ranges.values()
        return Conditions._make(map(tuple, parts))


def _apart(
    words: Sequence[int], shape: Shape, first: Walk, at: Word, second: Walk, bt: Word
) -> bool:
    """Return whether two views of one block are disjoint, given a program's words."""
    a, b = _layouts.strided(shape, *first), _layouts.strided(shape, *second)
    start = (words[at.number] + at.plus) * a.dtype.itemsize
    return _layouts.disjoint(a, b, (words[bt.number] + bt.plus) * b.dtype.itemsize - start)


class Guard:
    """Checks a plan's assumptions against the words of a later flush."""

    def __init__(self, conditions: Conditions) -> None:
        words, distances, apart, self._ranges = conditions
        # Views that keep their distance stay apart, so one vector comparison usually settles all.
        pairs = list(distances) + [
            pair
            for _, (_, a), at, (_, b), bt in apart
            for pair in ([(at.number, bt.number)] if a == b else [(at.number, 0), (bt.number, 0)])
        ]
        self._strict, self._apart, self._expected = 4 * len(distances), apart, b""
        if not pairs:
            return
        self._first, self._second = numpy.array(pairs, numpy.intp).reshape(-1, 2).T.copy()
        self._expected = self._differences(numpy.array(words, numpy.uint32))

    def _differences(self, words: Words) -> bytes:
        # The differences wrap modulo 2 ** 32, as the sums of offsets in kernels do.
        return (words[self._first] - words[self._second]).tobytes()

    def holds(self, words: Words) -> bool:
        """Return whether the plan serves a program with these words."""
        for number, least, most in self._ranges:
            if not least <= words.item(number) <= most:
                return False
        if not self._expected:
            return True
        found = self._differences(words)
        if found == self._expected:
            return True
        if found[: self._strict] != self._expected[: self._strict]:
            return False
        numbers = words.tolist()
        return all(_apart(numbers, *views) for views in self._apart)

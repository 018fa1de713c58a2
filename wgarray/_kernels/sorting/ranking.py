"""The stable ordering of one tile by a digit, in workgroup memory.

The invocations work in teams of 32, and each team takes a run of the tile, 32 elements at a time.
The lanes that hold equal digits are peers. The last of them adds their number to the team's counter
of that digit, so each element learns how many of its team's came before it with the same digit.

Peers are found by a ballot on each bit of the digit, or else through masks in workgroup memory.
"""

from collections.abc import Callable, Sequence

from wgarray._codegen.scalar.tracing import Var, counting, when
from wgarray._codegen.scalar.value import Expr, count_ones, leading_zeros, u32
from wgarray._codegen.shader import THREADS, Shared, SharedAtomics, barrier
from wgarray._codegen.subgroups import BALLOT_LANES, SUM_CELLS, Subgroup, sum_before
from wgarray._codegen.target import Target
from wgarray._kernels.sorting.counts import DIGITS, TOGETHER, together

TEAM = BALLOT_LANES
TEAMS = THREADS // TEAM
ITEMS = 16  # each invocation's elements if memory allows: a multiple of TOGETHER, from 12 to 32
# The counters come first in the tile's memory, and then the cells for two sums over the digits.
_SUMS = TEAMS * DIGITS
_MASKS = 2 * THREADS
# An entry is a word that holds an element's digit, its rank in its team and its number in the tile.
_DIGIT_SHIFT, _RANK_SHIFT = 24, 13


DigitLoader = Callable[[list[Expr]], list[Expr]]


def digit_of(entry: Expr) -> Expr:
    return entry >> _DIGIT_SHIFT


def origin_of(entry: Expr) -> Expr:
    """Return the number within its tile of an entry's element."""
    return entry & (1 << _RANK_SHIFT) - 1


class Conveyor:
    """A row of variables that values shift along, so that a loop over them need not be unrolled."""

    def __init__(self, values: Sequence[Expr]) -> None:
        self._held = [Var(value) for value in values]

    def front(self, count: int) -> list[Expr]:
        return [variable.get() for variable in self._held[:count]]

    def push(self, values: Sequence[Expr]) -> None:
        """Add some values at the back, and drop as many from the front."""
        kept = [variable.get() for variable in self._held[len(values) :]]
        for variable, value in zip(self._held, [*kept, *values]):
            variable.set(value)


def items_on(target: Target) -> int:
    """Return the elements for each invocation. A tile of 12 has just room for the counters."""
    fits = target.workgroup_bytes >= 4 * (ITEMS * THREADS + DIGITS + _MASKS)
    return ITEMS if fits else (_SUMS + 2 * SUM_CELLS) // THREADS


class TileOrder:
    """Orders a tile of `items * THREADS` elements.

    Attributes:
        lane: The invocation's number, which the caller must use in place of `Shader.lane`.
        cells: The workgroup memory, which has a word for each element.
    """

    def __init__(self, items: int) -> None:
        self._items, self._subgroup = items, Subgroup()
        self.lane = self._subgroup.lane
        self.cells = Shared(self.lane, items * THREADS)
        self._team, self._member = self.lane >> TEAM.bit_length() - 1, self.lane & TEAM - 1
        self._counters = self._team * DIGITS
        if not self._subgroup.is_native:
            self._masks = SharedAtomics(_MASKS)

    def _rank_by_ballots(self, digit: Expr, counter: Expr) -> Expr:
        subgroup, earlier = self._subgroup, Var(u32(0))
        peers, own = subgroup.peers(digit, DIGITS.bit_length() - 1), subgroup.rank & TEAM - 1
        last, rank = 31 - leading_zeros(peers), count_ones(peers & (u32(1) << own) - 1)
        # Subgroups that are smaller than a team take turns.
        with counting(u32(0), TEAM, subgroup.size) as turn:
            with when((own == last) & (self._member - own == turn)):
                earlier.set(self.cells[counter])
                self.cells[counter] = earlier.get() + rank + 1
            barrier()
        return subgroup.shuffle(earlier.get(), subgroup.rank - own + last) + rank

    def _rank_by_masks(self, digit: Expr, counter: Expr, side: Expr) -> Expr:
        """Rank with a mask for each value of each half of a digit. Calls must alternate sides."""
        first, bit = self._team * TEAM + side * THREADS, u32(1) << self._member
        masks = [first + (digit & 15), first + (digit >> 4) + 16]
        for mask in masks:
            self._masks.apply("Or", mask, bit)
        barrier()
        peers = self._masks[masks[0]] & self._masks[masks[1]]
        rank = self.cells[counter] + count_ones(peers & bit - 1)
        self._masks.apply("Store", self.lane + (1 - side) * THREADS, 0)
        barrier()
        with when(peers >> self._member == 1):
            self.cells[counter] = rank + 1
        return rank

    def _ranked(self, digits_of: DigitLoader) -> list[Expr]:
        """Return the entries of the invocation's elements, with their ranks within the team."""
        with counting(u32(0), _SUMS, DIGITS) as counters:
            self.cells[counters + self.lane] = u32(0)
        if not self._subgroup.is_native:
            self._masks.apply("Store", self.lane, 0)
        barrier()
        entries = Conveyor([u32(0)] * self._items)
        with counting(u32(0), self._items * TEAM, TOGETHER * TEAM) as step:
            first = self._team * (self._items * TEAM) + self._member + step
            batch = Conveyor(digits_of(together(first, TEAM)))
            with counting(u32(0), TOGETHER) as k:
                (digit,) = batch.front(1)
                if self._subgroup.is_native:
                    rank = self._rank_by_ballots(digit, self._counters + digit)
                else:
                    rank = self._rank_by_masks(digit, self._counters + digit, k & 1)
                batch.push([digit << _DIGIT_SHIFT | rank << _RANK_SHIFT | first + k * TEAM])
            entries.push(batch.front(TOGETHER))
        barrier()
        return entries.front(self._items)

    def order(self, digits_of: DigitLoader, total: Expr) -> tuple[Conveyor, Expr]:
        """Order the tile, given a function that loads the digits of some of its elements.

        Return the entries at the places `lane + k * THREADS` of the order. Also return where the
        digit `lane` starts in an order of `total` elements for each digit, less where it starts in
        the tile's. The caller must put a barrier between this and its own use of `cells`.
        """
        lane, cells, entries = self.lane, self.cells, self._ranked(digits_of)
        count = Var(u32(0))
        with counting(u32(0), _SUMS, DIGITS) as counters:
            count.set(count.get() + cells[counters + lane])
        start = Var(sum_before(self._subgroup, count.get(), cells, _SUMS))
        shift = sum_before(self._subgroup, total, cells, _SUMS + SUM_CELLS) - start.get()
        with counting(u32(0), _SUMS, DIGITS) as counters:
            counter, before = counters + lane, start.get()
            start.set(before + cells[counter])
            cells[counter] = before
        barrier()
        ranks = (entry >> _RANK_SHIFT & (1 << _DIGIT_SHIFT - _RANK_SHIFT) - 1 for entry in entries)
        places = [cells[self._counters + digit_of(x)] + rank for x, rank in zip(entries, ranks)]
        barrier()
        for place, entry in zip(places, entries):
            cells[place] = entry
        barrier()
        return Conveyor([cells[lane + k * THREADS] for k in range(self._items)]), shift

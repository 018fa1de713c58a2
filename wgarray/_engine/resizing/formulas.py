"""Formulas: functions that give the plan of an outline from its sizes and offsets.

A formula is made by running the planner on numbers that note how they are used. It gives the plan
that the planner would make, or nothing. So whether a plan came from one never shows in a result.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import cast

from wgarray._codegen.target import Target
from wgarray._engine.plan import Plan, make_plan
from wgarray._engine.program import Options
from wgarray._engine.resizing.outlines import Outline
from wgarray._lru import LruCache
from wgarray._sizes import SizeTape

# Its arguments are an outline's sizes, its words, and the most effort for one dispatch.
Formula = Callable[[Sequence[int], Sequence[int], float], Plan | None]

MAX_OUTLINES = 512
MAX_FORMULAS = 128
MAX_TRIED = 16  # the formulas of one outline, for sizes at which the planner decides otherwise
# A formula takes about as long to make as this many plans, so it is made after as many.
FORMULA_COST = 5


def make_formula(
    outline: Outline, words: Sequence[int], target: Target, options: Options, max_effort: float
) -> Formula:
    """Return the formula for the sizes and offsets at which the planner decides as for these."""
    tape = SizeTape(outline.fixed_sizes())
    tape.require(f"len(words) == {len(words)}")  # an operation's scalars may depend on its sizes
    sizes = {
        size: size if size in tape.constants else tape.variable(f"sizes[{place}]", size)
        for place, size in enumerate(outline.sizes)
    }
    offsets = [0] + [tape.variable(f"words[{n}]", words[n]) for n in range(1, len(words))]
    limit = tape.variable("max_effort", max_effort)
    plan = make_plan(outline.program(sizes.__getitem__), target, options, limit, offsets)
    given = cast("tuple[int, ...]", tape.variable("tuple(words)", None))
    plan = plan._replace(conditions=plan.conditions._replace(words=given))
    return tape.function(("sizes", "words", "max_effort"), plan)


class _Family:
    """The formulas of one outline.

    Attributes:
        formulas: The formulas, the most recently used first.
        misses: The plans that have been made since the latest formula was.
        hits: The plans that formulas have given since then.
        patience: The misses after which to make another.
    """

    __slots__ = ("formulas", "hits", "misses", "patience")

    def __init__(self) -> None:
        self.formulas: list[Formula] = []
        self.hits = self.misses = 0
        self.patience = FORMULA_COST


class Formulas:
    """Keeps formulas, and makes them for the outlines that are planned again and again.

    Attributes:
        made: How many formulas have been made.
        refused: How many of those were dropped, because the planner treated a `Size` unlike an int.
    """

    def __init__(self, target: Target) -> None:
        self.made = self.refused = 0
        self._target = target
        self._families: LruCache[Hashable, _Family] = LruCache(MAX_OUTLINES)
        self._by_age: deque[tuple[_Family, Formula]] = deque()

    def evaluate(self, outline: Outline, words: Sequence[int], max_effort: float) -> Plan | None:
        """Return the plan of an outline, if a formula covers its sizes and offsets."""
        family = self._families.get(outline.key)
        if family is None:
            return None
        formulas = family.formulas
        for formula in formulas:
            plan = formula(outline.sizes, words, max_effort)
            if plan is not None:
                if formula is not formulas[0]:
                    family.formulas = [formula, *(x for x in formulas if x is not formula)]
                family.hits += 1
                return plan
        return None

    def learn(
        self,
        outline: Outline,
        words: Sequence[int],
        options: Options,
        max_effort: float,
        plan: Plan,
    ) -> None:
        """Note that an outline had to be planned, and make a formula if that happens often.

        The wait doubles after each formula that has not repaid its cost.
        """
        family = self._families.get(outline.key) or self._families.put(outline.key, _Family())
        family.misses += 1
        is_repaid = family.hits >= 2 * FORMULA_COST
        if family.misses < (2 if is_repaid else family.patience):
            return
        family.patience = FORMULA_COST if is_repaid else 2 * family.patience
        family.hits = family.misses = 0
        self.made += 1
        with contextlib.suppress(AttributeError, KeyError, TypeError):  # a kernel needed an `int`
            formula = make_formula(outline, words, self._target, options, max_effort)
            # No test on the tape would catch code that asks for a number's type, but this does.
            if formula(outline.sizes, words, max_effort) == plan:
                self._keep(family, formula)
                return
        self.refused += 1

    def _keep(self, family: _Family, formula: Formula) -> None:
        """Add a formula to its family, and drop the oldest of all if there are too many."""
        self._by_age.append((family, formula))
        family.formulas = [formula, *family.formulas[: MAX_TRIED - 1]]
        if len(self._by_age) > MAX_FORMULAS:
            family, oldest = self._by_age.popleft()
            family.formulas = [x for x in family.formulas if x is not oldest]

    def clear(self) -> None:
        self._by_age.clear()
        self._families.clear()

"""The parsing of `einsum`'s subscripts into labels: a number for each axis of each array.

Letters are numbered as in NumPy's sublists. The axes of an ellipsis are numbered from -1 backwards,
so that they line up from the right, as broadcasting needs.
"""

from __future__ import annotations

import operator
import string
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from wgarray._layouts import CACHE_SIZE

LETTERS = string.ascii_uppercase + string.ascii_lowercase

Labels = tuple[int, ...]


def _spelled(sublist: Iterable[object]) -> str:
    """Return the subscripts of a sublist as a string of letters and dots."""

    def letter(item: Any) -> str:
        if not hasattr(item, "__index__"):
            raise TypeError("each subscript must be either an integer or an ellipsis")
        if not 0 <= operator.index(item) < len(LETTERS):
            raise ValueError(f"subscript is not within the valid range [0, {len(LETTERS)})")
        return LETTERS[item]

    return "".join("..." if item is ... else letter(item) for item in sublist)


def separate(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Return the subscripts as a string, and the operands, from either form of the call."""
    if len(arguments) < 2:
        raise ValueError("einsum needs at least one operand, and its subscripts")
    first = arguments[0]
    if isinstance(first, str | bytes):
        return first if isinstance(first, str) else first.decode("ascii"), arguments[1:]
    text = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{text}->{_spelled(arguments[-1])}", arguments[:-1:2]
    return text, arguments[::2]


def _around_ellipsis(term: str) -> tuple[Labels, bool, Labels]:
    """Return the labels before a term's ellipsis, whether it has one, and the labels after it."""
    before, dots, after = (part.replace(" ", "") for part in term.partition("..."))
    for character in before + after:
        if character not in LETTERS:
            raise ValueError(
                f"invalid subscript {character!r} in einstein sum subscripts string; there may be "
                "letters, one '...' for each operand, and one '->'"
            )
    return tuple(map(LETTERS.index, before)), bool(dots), tuple(map(LETTERS.index, after))


def _operand_labels(term: str, rank: int, number: int) -> Labels:
    """Return the label of each axis of operand `number`, which has `rank` axes."""
    before, dots, after = _around_ellipsis(term)
    spare = rank - len(before) - len(after)
    if spare < 0 or (spare and not dots):
        raise ValueError(
            f"operand {number} has {rank} dimension(s), which the subscripts {term!r} do not match"
        )
    return (*before, *range(-spare, 0), *after)


@lru_cache(CACHE_SIZE)
def parse(text: str, ranks: tuple[int, ...], sums_ellipsis: bool) -> tuple[list[Labels], Labels]:
    """Return the labels of each operand and of the result. `ranks` gives the operands' `ndim`.

    `sums_ellipsis` lets the result leave out the axes of an ellipsis, which are then summed. NumPy
    allows that only when it optimises.
    """
    given, arrow, wanted = text.partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"the subscripts name {len(terms)} operand(s), but there are {len(ranks)}")
    inputs = list(map(_operand_labels, terms, ranks, range(len(ranks))))
    used = [label for labels in inputs for label in labels]
    if not arrow:
        return inputs, tuple(sorted(x for x in set(used) if x < 0 or used.count(x) == 1))
    before, dots, after = _around_ellipsis(wanted)
    spare = range(min(used, default=0), 0)
    if spare and not dots and not sums_ellipsis:
        raise ValueError("the operands have '...' dimensions, but the output has no '...' for them")
    for label in before + after:
        if label not in used or (before + after).count(label) > 1:
            raise ValueError(
                f"output subscript {LETTERS[label]!r} must be in an input, and once in the output"
            )
    return inputs, (*before, *(spare if dots else ()), *after)

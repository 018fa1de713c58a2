"""Selecting some entries of a list by a mask, and putting them back.

Rules use masks to say which inputs and results have a tangent, a cotangent or a batch axis.
"""

import itertools
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def compress(items: Iterable[T], mask: Iterable[bool]) -> list[T]:
    """Return the items at which the mask is true."""
    return list(itertools.compress(items, mask))


def expand(items: Iterable[T], mask: Iterable[bool]) -> list[T | None]:
    """Undo `compress`: put the items where the mask is true, and None elsewhere."""
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in mask]

"""The programs that a stream has planned, but that wait for their shaders to compile.

The host goes on recording meanwhile, and so finds the next shaders sooner. The nodes of such a
program are leaves to the programs after it, so no plan depends on how long compiling takes. Nothing
has run and no buffer is taken, so if one of them fails, all can be made pending again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.program import Program
from wgarray._engine.retry import Recipe

MAX_PROGRAMS = 16
MAX_UPLOADED_BYTES = 64 << 20  # the programs may be all that keeps their uploads alive


class Postponed(NamedTuple):
    """A program that waits, with the recipes of its nodes and the bytes uploaded for it."""

    program: Program
    loaded: LoadedPlan
    recipes: list[Recipe]
    uploaded_bytes: int


def has_room(backlog: Sequence[Postponed], uploaded_bytes: int) -> bool:
    """Return whether one more program, with so many bytes of uploads, may wait."""
    total = uploaded_bytes + sum([x.uploaded_bytes for x in backlog])
    return len(backlog) < MAX_PROGRAMS and total <= MAX_UPLOADED_BYTES


def most_bytes(backlog: Sequence[Postponed]) -> int:
    """Return the memory that the programs would take if none reused a buffer of another's."""
    return sum([sum(x.loaded.plan.capacities) for x in backlog])

"""Keeps each submission far below the time after which the system's watchdog ends it.

Each dispatch carries a pessimistic estimate of its time. One that is too long by itself runs a
range of workgroups at a time, and the times of those parts correct the estimate for its kernel.
"""

import operator
import weakref
from collections.abc import Sequence

from wgarray._runtime.adapters import runs_on_metal
from wgarray._runtime.allocator import Handle
from wgarray._runtime.interface import Command

MAX_SUBMISSION_SECONDS = 0.5  # a desktop's watchdog resets a GPU after 2 s
METAL_SUBMISSION_SECONDS = 0.05  # that of macOS has ended work after a few hundred milliseconds
MAX_GROWTH = 16  # a kernel's assumed speed grows at most this many times with each timed part
# A slow device of each kind does this many simple operations in a second.
RATES = {"discrete": 1e12, "software": 1e10}
OTHER_RATE = 1e11
FIRST_GROUP = slice(4, 8)  # the parameter bytes that hold the number of a part's first workgroup

_seconds = operator.attrgetter("seconds")


def first_group(command: Command) -> int:
    """Return the number of the first workgroup that a command runs."""
    if command.parameters is None or not command.pipeline.in_parts:
        return 0
    return int.from_bytes(command.parameters[FIRST_GROUP], "little")


def _part(command: Command, skipped: int, x: int, y: int) -> Command:
    """Return a command for `x` by `y` of a command's workgroups, after the first `skipped`."""
    moved = bytearray(command.parameters or b"")
    moved[FIRST_GROUP] = (first_group(command) + skipped).to_bytes(4, "little")
    seconds = command.seconds * x * y / (command.x * command.y)
    return command._replace(parameters=bytes(moved), x=x, y=y, seconds=seconds)


class Pace:
    """Decides how much work one submission takes, and learns how fast long kernels really are."""

    def __init__(self, kind: str, backend: str) -> None:
        self.rate = RATES.get(kind, OTHER_RATE)
        is_metal = runs_on_metal(backend)
        self.submission_seconds = METAL_SUBMISSION_SECONDS if is_metal else MAX_SUBMISSION_SECONDS
        self._speedups: weakref.WeakKeyDictionary[Handle, float] = weakref.WeakKeyDictionary()

    def _expected(self, command: Command) -> float:
        """Return a command's estimated seconds, corrected by the times of its kernel's parts."""
        pipeline, seconds = command.pipeline, command.seconds
        return seconds / self._speedups.get(pipeline.handle, 1) if pipeline.in_parts else seconds

    def fitting(self, commands: Sequence[Command]) -> int:
        """Return how many of the commands fit in a submission: 0 if the first must be split."""
        if sum(map(_seconds, commands)) > self.submission_seconds:
            total = 0.0
            for count, command in enumerate(commands):
                total += self._expected(command)
                if total > self.submission_seconds:
                    return count
        return len(commands)

    def split(self, command: Command) -> list[Command]:
        """Split a command into several, of which the first fits in a submission."""
        x, y = command.x, command.y
        groups = max(1, int(x * y * self.submission_seconds / self._expected(command)))
        rows = max(1, groups // x)
        parts = [(0, x, rows)] if groups >= x else [(0, groups, 1), (groups, x - groups, 1)]
        return [_part(command, *p) for p in (*parts, (rows * x, x, y - rows)) if p[2]]

    def learn(self, part: Command, seconds: float) -> None:
        """Note how long a part took. Half its speed is trusted, as other data may be slower."""
        handle = part.pipeline.handle
        most = MAX_GROWTH * self._speedups.get(handle, 1)
        self._speedups[handle] = min(most, part.seconds / max(2 * seconds, 1e-6))

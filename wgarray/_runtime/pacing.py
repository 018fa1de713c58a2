"""Keeps each submission far below the 2 s after which a desktop's watchdog resets its GPU.

Each dispatch carries a pessimistic estimate of its time. One that is too long by itself runs a
range of workgroups at a time, and the times of those parts correct the estimate for its kernel.
"""

import operator
import weakref
from collections.abc import Sequence

from wgarray._runtime.allocator import Handle
from wgarray._runtime.interface import MAX_SUBMISSION_SECONDS, Command

MAX_GROWTH = 16  # of the trust in a kernel, from one timed part to the next
# Simple operations per second on a slow device of each kind.
RATES = {"discrete": 1e12, "software": 1e10}
OTHER_RATE = 1e11
FIRST_GROUP = slice(4, 8)  # in the parameters of a kernel that can run in parts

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
    def __init__(self, kind: str) -> None:
        self.rate = RATES.get(kind, OTHER_RATE)
        self._speedups: weakref.WeakKeyDictionary[Handle, float] = weakref.WeakKeyDictionary()

    def _expected(self, command: Command) -> float:
        pipeline, seconds = command.pipeline, command.seconds
        return seconds / self._speedups.get(pipeline.handle, 1) if pipeline.in_parts else seconds

    def fitting(self, commands: Sequence[Command]) -> int:
        """How many of the first commands make a submission. None do if the first must be split."""
        if sum(map(_seconds, commands)) > MAX_SUBMISSION_SECONDS:
            total = 0.0
            for count, command in enumerate(commands):
                total += self._expected(command)
                if total > MAX_SUBMISSION_SECONDS:
                    return count
        return len(commands)

    def split(self, command: Command) -> list[Command]:
        """Commands for the same workgroups, the first of which is short enough."""
        x, y = command.x, command.y
        groups = max(1, int(x * y * MAX_SUBMISSION_SECONDS / self._expected(command)))
        rows = max(1, groups // x)
        parts = [(0, x, rows)] if groups >= x else [(0, groups, 1), (groups, x - groups, 1)]
        return [_part(command, *p) for p in (*parts, (rows * x, x, y - rows)) if p[2]]

    def learn(self, part: Command, seconds: float) -> None:
        """Half of the measured speed is relied on, since other data may take longer."""
        handle = part.pipeline.handle
        most = MAX_GROWTH * self._speedups.get(handle, 1)
        self._speedups[handle] = min(most, part.seconds / max(2 * seconds, 1e-6))

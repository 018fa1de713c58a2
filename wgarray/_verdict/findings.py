"""What a run's costs amount to: the split of its time, and its dearest lines."""

import collections
import dataclasses
from collections.abc import Iterable

from wgarray._report import (
    COMPILING,
    DEVICE,
    LOAN,
    NO_LINE,
    OPENING,
    READ_BACK,
    UPLOAD,
    Cost,
    Ledger,
    Line,
)
from wgarray._runtime.adapters import Device
from wgarray._verdict.plain_arrays import PlainArray
from wgarray._verdict.sampler import DRAWS, HOST, SMALL_STEPS

FALLBACK = "numpy."  # the name of a fallback's kind starts with this
MANY = 20  # this many transfers on one line come from a loop

ON_DEVICE = "on the device"
ON_HOST = "on the host"
IN_TRANSFERS = "in transfers"
STARTING = "compiling, and opening the device"
ELSEWHERE = "in Python and other libraries"
_PART_OF = {
    DEVICE: ON_DEVICE, SMALL_STEPS: ON_HOST, HOST: ON_HOST, DRAWS: ON_HOST,
    READ_BACK: IN_TRANSFERS, UPLOAD: IN_TRANSFERS, LOAN: IN_TRANSFERS,
    COMPILING: STARTING, OPENING: STARTING,
}  # fmt: skip


@dataclasses.dataclass
class LineCosts:
    """The costs of one line, by kind."""

    line: Line
    costs: dict[str, Cost]

    @property
    def seconds(self) -> float:
        return sum(cost.seconds for cost in self.costs.values())

    @property
    def fallbacks(self) -> list[str]:
        """The functions that fell back to the host."""
        return [what for what in self.costs if what.startswith(FALLBACK)]

    @property
    def is_avoidable(self) -> bool:
        """Whether the counts show a fault that will cost more on larger data or a faster GPU."""
        counts = self[READ_BACK].calls, self[UPLOAD].repeats, self[LOAN].calls
        return bool(self.fallbacks) or max(counts) >= MANY

    def __getitem__(self, what: str) -> Cost:
        return self.costs.get(what) or Cost()


class Findings:
    """All that the verdict is drawn from.

    Attributes:
        seconds: How long the script ran.
        devices: The devices that it opened.
        operations: How many small operations ran on the host.
        arrays: Its large NumPy arrays, largest first.
        kinds: The seconds of each kind of cost.
        split: The seconds of each part of the run, which add up to all of it.
        lines: The user's lines, dearest first.
    """

    def __init__(
        self,
        ledger: Ledger,
        seconds: float,
        devices: list[Device],
        operations: int,
        arrays: Iterable[PlainArray],
    ) -> None:
        self.devices, self.operations = devices, operations
        self.arrays = sorted(arrays, key=lambda x: -x.nbytes)
        self.kinds: dict[str, float] = collections.defaultdict(float)
        self.split = dict.fromkeys(_PART_OF.values(), 0.0)
        by_line: dict[Line, dict[str, Cost]] = collections.defaultdict(dict)
        for (what, line), cost in list(ledger.items()):
            self.kinds[what] += cost.seconds
            if what in _PART_OF:
                self.split[_PART_OF[what]] += cost.seconds
            if line != NO_LINE:
                by_line[line][what] = cost
        self.seconds = max(seconds, sum(self.split.values()))
        self.split[ELSEWHERE] = self.seconds - sum(self.split.values())
        self.lines = sorted((LineCosts(*x) for x in by_line.items()), key=lambda x: -x.seconds)

"""Learns which line asked for each dispatch, so that the device's time can be charged to it.

Timestamps would make each submission wait, as they do in a profile. So the time that the script
waited for the device is measured, and is shared by the planner's estimate of each kernel.

Finding an operation's line takes a fifth as long as recording it. So in a loop of light operations
most flushes go unwatched, and a plan is taken to come from the lines that it came from before.
"""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from wgarray import _report
from wgarray._core.node import Node
from wgarray._engine import open_devices
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.stream import Stream
from wgarray._report import COMPILING, DEVICE, NO_LINE, OPENING, Ledger, Line
from wgarray._runtime.adapters import Device
from wgarray._runtime.interface import Command, Runtime
from wgarray._verdict.sampler import Sampler

DISPATCH_SECONDS = 20e-6  # what any dispatch adds to its kernel's pessimistic estimate
PATIENCE = 512  # the operations that must repeat their lines before a flush goes unwatched
UNWATCHED = 30  # the flushes that then do so in a row
SURPRISE = 8  # heavy work among those multiplies the patience by this


class Charges(NamedTuple):
    """What one run of a plan adds to the user's lines."""

    counts: dict[Line, float]  # of dispatches
    estimates: dict[Line, float]
    lines: frozenset[Line]  # these include the lines of the operations that were fused away


class _AskedNodes(list[Node]):
    """A stream's `Observer`, which is also its list of pending nodes."""

    def __init__(self, ledger: Ledger, sampler: Sampler) -> None:
        self._ledger, self._sampler = ledger, sampler
        self._lines: dict[int, Line] = {}  # by the id of the node

    def append(self, node: Node) -> None:
        line = self._lines[id(node)] = self._ledger.line_of(sys._getframe(3))
        self._sampler.asking.add(line)
        super().append(node)

    def lines(self, nodes: Sequence[Node]) -> list[Line]:
        found = [self._lines.pop(id(node), NO_LINE) for node in nodes]
        if len(nodes) == len(self):
            self._lines.clear()
        return found

    def starting(self, name: str, wgsl: str, line: Line) -> None:
        if name == "kernel" and self._ledger.is_own(line[0]):  # a whole shader has no plan
            self._ledger.queued[line] += DISPATCH_SECONDS

    def set_watching(self, is_watching: bool) -> None:
        """Choose between this class's `append` and that of a plain list."""
        if is_watching:
            vars(self).pop("append", None)
        else:
            vars(self)["append"] = super().append
            self._lines.clear()


class WatchedStream(Stream):
    """A stream that charges each plan that it runs to the user's lines."""

    def __init__(self, ledger: Ledger, sampler: Sampler, device: Device, runtime: Runtime) -> None:
        with _report.timed(OPENING):
            super().__init__(device, runtime)
        self._ledger, self._sampler = ledger, sampler
        self.nodes = self.observer = self._asked = _AskedNodes(ledger, sampler)
        self._known: weakref.WeakKeyDictionary[LoadedPlan, Charges] = weakref.WeakKeyDictionary()
        self._patience, self._repeated, self._unwatched = PATIENCE, 0, 0

    def _charges(
        self, loaded: LoadedPlan, commands: list[Command], lines: Sequence[Line]
    ) -> Charges:
        """Work out a plan's charges. An operation with no line of its own gets the present one."""
        found = Charges({}, {}, frozenset(lines))
        own = {x: x for x in found.lines if x is not NO_LINE and self._ledger.is_own(x[0])}
        present = self._ledger.line() if not lines or len(own) < len(found.lines) else NO_LINE
        for dispatch, command in zip(loaded.plan.dispatches, commands):
            line = own.get(lines[dispatch.position], present) if lines else present
            found.counts[line] = found.counts.get(line, 0) + 1
            found.estimates[line] = (
                found.estimates.get(line, 0) + command.seconds + DISPATCH_SECONDS
            )
        return found

    def _recall(
        self, loaded: LoadedPlan, commands: list[Command], lines: Sequence[Line]
    ) -> Charges:
        """Return a plan's charges, and decide whether the next flush is to be watched."""
        known = self._known.get(loaded)
        if known is not None and (not lines or NO_LINE in lines):
            self._unwatched = max(0, self._unwatched - 1)
            return known
        found = self._charges(loaded, commands, lines)
        is_light = self.weight == len(self.nodes) > 0
        if lines and NO_LINE not in found.lines:
            self._known[loaded] = found
        elif not is_light and self._unwatched:
            self._patience *= SURPRISE
        self._repeated = self._repeated + len(lines) if is_light and found == known else 0
        self._unwatched = UNWATCHED if self._repeated >= self._patience else 0
        return found

    def commit(
        self,
        loaded: LoadedPlan,
        commands: list[Command],
        lines: Sequence[Line],
        settle: Callable[[], None],
    ) -> None:
        ledger, charges = self._ledger, self._recall(loaded, commands, lines)
        for line, count in charges.counts.items():
            ledger[DEVICE, line].calls += int(count)
            ledger.queued[line] += charges.estimates[line]
        if charges.counts and COMPILING in ledger.unshared:
            ledger.share_out(COMPILING, charges.counts)
        self._sampler.asking |= charges.lines
        super().commit(loaded, commands, lines, settle)
        if self.nodes is self._asked:  # a profile has its own
            self.observer = None if self._unwatched else self._asked
            self._asked.set_watching(not self._unwatched)


@contextlib.contextmanager
def watching(ledger: Ledger, sampler: Sampler) -> Iterator[None]:
    """Watch the streams that a `with` block opens."""
    open_devices.stream_makers.append(functools.partial(WatchedStream, ledger, sampler))
    try:
        yield
    finally:
        open_devices.stream_makers.pop()
        ledger.settle()
        ledger.share_out(COMPILING, {})

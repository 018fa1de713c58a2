"""Charges the time between two samples to the user's lines, by what each stack shows."""

import functools
import linecache
import os
import re
import time

from wgarray import _report
from wgarray._report import COMPILING, DEVICE, NO_LINE, Ledger, Line
from wgarray._runtime.stats import counters
from wgarray._verdict.ticker import Stack

# The kinds of cost that only samples find. Time in a library goes under LIBRARY and its name.
SMALL_STEPS = "small steps"
HOST = "NumPy on the host"
DRAWS = "random draws on the host"
PYTHON = "Python"
IMPORTS = "importing"
LIBRARY = "in "
_FLUSH = "flush"  # this is on the device's account, but serves the lines that queued work

SMALL_STEP_SECONDS = 0.001  # operations on the host that come more often than this are small steps

_PACKAGE = os.path.dirname(_report.__file__) + os.sep
# What a frame in each part of wgarray shows. Of the frames on a stack, the earliest here decides.
_PARTS = {
    COMPILING: ("_engine/plan.py",),
    _FLUSH: ("_engine/stream.py", "_runtime/"),
    DEVICE: ("_engine/", "_primitives/", "_transforms/", "_custom/", "nn/", "_verdict/streams.py"),
    IMPORTS: ("_script/importlib_bootstrap.py",),
    PYTHON: ("_script/workers.py",),
    DRAWS: ("_random/",),
    HOST: ("",),
}
_WAITS = re.compile(r"\b(sleep|wait|acquire|join|get|select|poll|accept|recv\w*|input)\(")


@functools.cache
def _part_of(file: str) -> str | None:
    """Return the kind of cost that a frame in one of wgarray's files shows, and else None."""
    if not file.startswith(_PACKAGE):
        return None
    name = file.removeprefix(_PACKAGE).replace(os.sep, "/")
    return next(kind for kind, starts in _PARTS.items() if name.startswith(starts))


def _is_waiting(stack: Stack) -> bool:
    """Return whether a thread's innermost line looks as if it waits for something."""
    return bool(_WAITS.search(linecache.getline(stack[0].file, stack[0].line)))


class Sampler:
    """Turns samples into costs.

    Attributes:
        asking: The lines that have given the device work since the latest sample.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.asking: set[Line] = set()
        self._asked_before: set[Line] = set()
        self._ledger = ledger
        self._sampled_at = time.perf_counter()
        self._operations = counters.host_operations

    def _read(self, stack: Stack) -> tuple[str, Line]:
        """Return what a thread is doing, and for which of the user's lines."""
        depth = next((n for n, x in enumerate(stack) if self._ledger.is_own(x.file)), None)
        if depth is None:
            return PYTHON, NO_LINE
        parts = {_part_of(x.file) for x in stack[:depth]}
        what = next((kind for kind in _PARTS if kind in parts), None)
        if what is None and depth:
            package = stack[depth - 1].module.partition(".")[0]
            what = PYTHON if package == "__main__" else LIBRARY + package
        return what or PYTHON, (stack[depth].file, stack[depth].line)

    def sample(self, stacks: dict[int, Stack]) -> None:
        """Share the time since the latest sample among the busy threads, less their spans."""
        ledger, now = self._ledger, time.perf_counter()
        elapsed, self._sampled_at = now - self._sampled_at, now
        steps = abs(counters.host_operations - self._operations)  # a script may reset the counter
        self._operations = counters.host_operations
        seen = {thread: self._read(stack) for thread, stack in stacks.items()}
        threads = [x for x in seen if seen[x][1] is not NO_LINE or x in ledger.spans]
        if len(threads) > 1:
            busy = [x for x in threads if x in ledger.spans or not _is_waiting(stacks[x])]
            threads = busy or threads[:1]
        ledger.share = 1 / max(1, len(threads))
        for thread in threads:
            ledger.spanned[thread] -= elapsed
            if thread in ledger.spans or ledger.spanned[thread] >= 0:
                continue
            seconds, (what, line) = -ledger.spanned.pop(thread) * ledger.share, seen[thread]
            if what == HOST and (line in self.asking or line in self._asked_before):
                what = DEVICE
            elif what in (HOST, DRAWS) and steps * SMALL_STEP_SECONDS > elapsed:
                what = SMALL_STEPS
            if what in (_FLUSH, COMPILING):
                ledger.unshared[DEVICE if what == _FLUSH else what] += seconds
            else:
                ledger[what, line].seconds += seconds
        self._asked_before, self.asking = self.asking, set()

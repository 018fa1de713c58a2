"""Lays the report out, so that it fits on one screen."""

import contextlib
import linecache
import os
import pathlib
import textwrap
from collections.abc import Iterator

from wgarray._report import DEVICE, LOAN, READ_BACK, UPLOAD, Line
from wgarray._verdict import advice
from wgarray._verdict.findings import Findings, LineCosts
from wgarray._verdict.sampler import HOST

WIDTH = 100
MAX_LINES = 5
MAX_AVOIDABLE = 3  # the places among those that are kept for lines whose counts show a fault
MAX_ARRAYS = 3
LEAST_SHARE = 0.02  # of the run, for a line to be shown
LEAST_KIND = 0.2  # of a line, for a kind of cost to be named
_INDENT = " " * 17


def _printable(text: str) -> str:
    """Return one row, in which nothing of a file's name or source can steer a terminal."""
    text = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text.replace("\t", " "))
    return text if len(text) <= WIDTH else text[: WIDTH - 3] + "..."


def _size(nbytes: float) -> str:
    for unit in "B", "kB", "MB":
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} GB"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _place(line: Line, folder: pathlib.Path) -> str:
    name = line[0]
    if not name.startswith("<"):
        with contextlib.suppress(ValueError):  # the file may be on another drive
            name = os.path.relpath(os.path.realpath(name), folder)
    return f"{name if len(name) <= WIDTH // 2 else '...' + name[-WIDTH // 2 :]}:{line[1]}"


def _kinds(costs: LineCosts) -> Iterator[str]:
    """Name a line's fallbacks, its larger kinds of cost, and its transfers."""
    for name in costs.fallbacks:
        yield f"{_counted(costs[name].calls, 'host fallback')} of {name}"
    for what, cost in sorted(costs.costs.items(), key=lambda item: -item[1].seconds):
        is_large = cost.seconds > LEAST_KIND * costs.seconds
        if what in (READ_BACK, UPLOAD, LOAN):
            if cost.calls:
                yield f"{_counted(cost.calls, what)} ({_size(cost.nbytes)})"
        elif is_large and what == DEVICE and cost.calls:
            yield f"{_counted(cost.calls, 'kernel')} on the device"
        elif is_large and not (what == HOST and costs.fallbacks):
            yield what


def _dearest(found: Findings) -> list[LineCosts]:
    """Choose the lines to show."""
    avoidable = [x for x in found.lines if x.is_avoidable][:MAX_AVOIDABLE]
    dear = [x for x in found.lines if x.seconds >= LEAST_SHARE * found.seconds]
    chosen = [*avoidable, *(x for x in dear if x not in avoidable)][:MAX_LINES]
    return sorted(chosen, key=lambda x: -x.seconds)


def _rows(found: Findings, folder: pathlib.Path) -> Iterator[str]:
    def figures(seconds: float) -> str:
        return f"{seconds:8.2f} s{seconds / found.seconds:5.0%}  "

    yield ""
    yield from textwrap.wrap(f"wgarray: {advice.verdict(found)}", WIDTH)
    yield ""
    yield from (figures(seconds) + part for part, seconds in found.split.items())
    if dearest := _dearest(found):
        yield ""
        note = " (the wait for the device is shared among them by estimate)"
        yield f"The dearest lines{note * bool(found.devices)}:"
    given = set()
    for costs in dearest:
        source = linecache.getline(*costs.line).strip()
        yield f"{figures(costs.seconds)}{_place(costs.line, folder)}  {source}"
        yield _INDENT + ", ".join(_kinds(costs))
        if (remedy := advice.remedy(costs, found)) and remedy not in given:
            given.add(remedy)
            yield f"{_INDENT}> {remedy}"
    if found.arrays:
        yield ""
        yield "Plain NumPy arrays, whose operators run on the CPU until you do x = np.asarray(x):"
    for x in found.arrays[:MAX_ARRAYS]:
        place = f", at {_place(line, folder)}" if (line := x.line()) else ""
        yield f"{_size(x.nbytes):>15}  {x.name}: {x.shape} {x.dtype}{place}"
    if len(found.arrays) > MAX_ARRAYS:
        yield f"{_INDENT}and {len(found.arrays) - MAX_ARRAYS} more"


def render(found: Findings, folder: pathlib.Path) -> str:
    """Return the report on a script in a folder."""
    return "\n".join(map(_printable, _rows(found, folder)))

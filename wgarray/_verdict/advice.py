"""The sentences of the report: the verdict on a run, and the remedy for a line."""

import linecache
import re

from wgarray._report import COMPILING, DEVICE, LOAN, OPENING, READ_BACK, UPLOAD
from wgarray._verdict.findings import (
    ELSEWHERE,
    IN_TRANSFERS,
    MANY,
    ON_DEVICE,
    ON_HOST,
    STARTING,
    Findings,
    LineCosts,
)
from wgarray._verdict.sampler import DRAWS, HOST, IMPORTS, LIBRARY, PYTHON, SMALL_STEPS

MANY_DISPATCHES = 1000
SHORT_DISPATCH_SECONDS = 30e-6  # a dispatch that costs less than this leaves a GPU mostly idle

_OWN_PYTHON = "the script's own Python"


def _elsewhere(found: Findings) -> str:
    """Name what took most of the time that was spent outside wgarray."""
    kinds = [x for x in found.kinds if x in (PYTHON, IMPORTS) or x.startswith(LIBRARY)]
    what = max(kinds, key=found.kinds.__getitem__, default=PYTHON)
    if what == PYTHON:
        return _OWN_PYTHON + " and its plain NumPy arrays" * bool(found.arrays)
    return "imports" if what == IMPORTS else f"calls of {what.removeprefix(LIBRARY)}"


def _on_host(found: Findings) -> str:
    """Name what took most of the time that wgarray spent on the host."""
    what = max((SMALL_STEPS, HOST, DRAWS), key=found.kinds.__getitem__)
    if what == SMALL_STEPS:
        return "small steps, which no GPU can speed up"
    if what == HOST and any(x.fallbacks for x in found.lines):
        return "functions that have no device code"
    return what


def _starting(found: Findings) -> str:
    """Name the larger of the costs that a process pays once."""
    if found.kinds[COMPILING] > found.kinds[OPENING]:
        return "compiling kernels"
    return "opening the device" if found.devices else "listing the adapters"


def verdict(found: Findings) -> str:
    """Return a sentence or two on where the time went, and on what a GPU can do about it."""
    part = max(found.split, key=found.split.__getitem__)
    went = {
        ON_DEVICE: "to work on the device",
        ON_HOST: f"to work on the host, chiefly {_on_host(found)}",
        IN_TRANSFERS: "to moving data between the host and the device",
        STARTING: f"to costs that a process pays once, chiefly {_starting(found)}",
        ELSEWHERE: f"to work outside wgarray, chiefly {_elsewhere(found)}",
    }[part]
    is_most = found.split[part] > found.seconds / 2
    sentence = f"{'Most' if is_most else 'The largest share'} of the time went {went}."
    if found.devices:
        is_software = all(x.kind == "software" for x in found.devices)
        return sentence + " The device is a software adapter, not a GPU." * is_software
    if found.arrays or any(x.fallbacks for x in found.lines):
        return f"No work reached the device, so it was never opened. {sentence}"
    if not found.operations:
        return f"The script gave wgarray no work, so no device was opened. {sentence}"
    small = "All of this script's array work is small, so it ran on the host and opened no device."
    if part == STARTING or (part == ELSEWHERE and _elsewhere(found) != _OWN_PYTHON):
        return f"{small} {sentence}"
    return f"{small} A GPU cannot help it, unless its steps are joined into large arrays."


def remedy(costs: LineCosts, found: Findings) -> str | None:
    """Return what the user can do about a line, if there is anything."""
    what = max(costs.costs, key=lambda kind: costs[kind].seconds)
    if costs.fallbacks:
        return "this call has no device code; keep it out of loops, or see docs/coverage.md"
    if costs[LOAN].calls >= MANY:
        return "a NumPy array shares this array's memory; make that one with numpy.array, a copy"
    if costs[UPLOAD].repeats >= MANY:
        return "the same data is uploaded again and again; do x = np.asarray(x) before the loop"
    if what == DRAWS and costs[UPLOAD].calls:
        return "np.random.device_rng(seed) draws on the device, but gives other numbers"
    if what == SMALL_STEPS:
        return "no GPU can speed up small steps; work on whole arrays, or on many cases at once"
    if what.startswith(LIBRARY):
        return None
    if min(costs[READ_BACK].calls, costs[UPLOAD].calls) >= MANY:
        return "data goes to the host and back in a loop; keep the whole step in np's functions"
    if costs[READ_BACK].calls >= MANY:
        return "each read-back waits for the device; read less often, and use np.where for masks"
    if what == UPLOAD and costs[UPLOAD].calls >= MANY:
        return "make this data with np's functions, or upload it in one piece before the loop"
    if what == COMPILING:
        return "a first-run cost: each kernel is compiled once, and most drivers keep it on disk"
    calls = costs[DEVICE].calls
    if what == DEVICE and calls >= max(MANY_DISPATCHES, costs.seconds / SHORT_DISPATCH_SECONDS):
        return "many short kernels; use larger arrays, or put the loop's body under np.jit"
    words = re.findall(r"[\w.]+", linecache.getline(*costs.line)) if what == PYTHON else []
    for x in found.arrays:
        if any(word.partition(".")[0] == x.variable for word in words):
            return f"{x.name} is a plain NumPy array; do {x.name} = np.asarray({x.name}) first"
    return None

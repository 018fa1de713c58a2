"""Time 120 everyday calls on NumPy, wgarray and, if it is installed, CuPy.

    python benchmarks/calls.py [--set NAME] [--only PATTERN] [--shrink N] [--untimed-numpy]
                               [--without LIBRARY] [--kernels] [--json FILE]

The calls are in call_sets.py. A time is the median for one call with its own wait, on inputs that
are already on the device. What a library remembers about an input, such as the sorted order of an
index, counts in its favour. NumPy runs each call once, and the other answers must agree with it.

Each library's calls are shared among a few processes of its own. All compile side by side, and then
each is timed while the others wait. If CuPy is installed, a CUDA context is open throughout, which
holds an NVIDIA GPU's clock up for both libraries.
"""

import argparse
import collections
import importlib
import importlib.util
import json
import os
import pathlib
import re
import statistics
import time
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy
from call_sets import INVARIANTS, SETS, inputs
from clocks import recording_clock
from programs import agrees, speeds, to_host, wait
from turns import take_turns

COUNTS = ("dispatches", "downloads", "uploads")
WARM_UP_SECONDS = 0.2  # at the start of a turn, while the process before it ends
REPEAT_SECONDS = 0.03
MAX_REPEATS = 25
CALLS_PER_PROCESS = 4  # at least
SAMPLES = 4096  # the elements of each result that are compared, beside its mean magnitude
# Errors are allowed up to this share of the largest element, by the bytes of a real part.
TOLERANCES = {4: 1e-3, 8: 1e-7}


class Digest(NamedTuple):
    """Enough of one result to tell whether it is right."""

    shape: tuple[int, ...]
    samples: numpy.ndarray
    magnitude: numpy.ndarray


def digests(call: str, answer: Any) -> list[Digest]:
    parts = [to_host(x) for x in (answer if isinstance(answer, tuple | list) else [answer])]
    for text, invariants in INVARIANTS.items():
        if text in call:
            parts = [numpy.asarray(x) for x in invariants(parts)]
    found = []
    for x in parts:
        places = numpy.random.default_rng(0).integers(0, x.size or 1, min(x.size, SAMPLES))
        magnitude = numpy.asarray(abs(x).sum(dtype=float) / (x.size or 1))
        found.append(Digest(x.shape, x.flat[places], magnitude))
    return found


def same(got: list[Digest], want: list[Digest]) -> bool:
    def close(x: Digest, y: Digest) -> bool:
        rtol = TOLERANCES.get(y.samples.real.itemsize, 0)
        pairs = (x.samples, y.samples), (x.magnitude, y.magnitude)
        return x.shape == y.shape and all(agrees(*pair, rtol) for pair in pairs)

    return len(got) == len(want) and all(map(close, got, want))


class Caller:
    """Runs calls on one library, and makes each input when a call first names it."""

    def __init__(self, library: str, shrink: int) -> None:
        self.np, self.shrink = importlib.import_module(library), shrink
        self.scope: dict[str, Any] = {"np": self.np}

    def once(self, call: str) -> tuple[float, Any]:
        code = compile(call, call, "eval")
        for name in set(code.co_names) - set(self.scope):
            generator = numpy.random.default_rng(zlib.crc32(name.encode()))
            if make := inputs(self.shrink, generator).get(name):
                x = make()
                self.scope[name] = self.np.array(x) if isinstance(x, numpy.ndarray) else x
        wait(self.np)
        start = time.perf_counter()
        answer = eval(code, self.scope, {})
        wait(self.np)
        return time.perf_counter() - start, answer

    def warm(self, call: str, seconds: float = REPEAT_SECONDS) -> float:
        times = [self.once(call)[0]]
        while len(times) < MAX_REPEATS * seconds / REPEAT_SECONDS and sum(times) < seconds:
            times.append(self.once(call)[0])
        return statistics.median_low(times)

    def first(self, call: str) -> dict[str, Any]:
        try:
            seconds, answer = self.once(call)
            found = {"first": seconds, "digests": digests(call, answer)}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}".splitlines()[0][:100]}
        if self.np is not numpy:
            del answer
            self.once(call)  # a second run may take other kernels, for what the first remembered
        return found

    def details(self, call: str, with_kernels: bool) -> dict[str, Any]:
        """Return wgarray's counts for a call, and each kernel's runs and time on the device."""
        self.np.reset_stats()
        self.once(call)
        counts = self.np.stats()
        found = {name: counts[name] for name in COUNTS}
        if with_kernels:
            with self.np.profile(quiet=True) as measured:
                self.once(call)
            times = collections.defaultdict(list)
            for x in measured.dispatches:
                times[x.name, x.wgsl].append(x.seconds)
            found["kernels"] = [(name, len(x), sum(x)) for (name, _), x in times.items()]
        return found


def job(library: str, calls: list[str], options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    caller = Caller(library, options.shrink)
    if library == "numpy" and not options.untimed_numpy:
        yield {}
        found = {call: caller.first(call) for call in calls}
        yield {call: x | {"warm": x["first"]} if "first" in x else x for call, x in found.items()}
        return
    found = {call: caller.first(call) for call in calls}
    yield found
    working = [call for call in calls if "error" not in found[call]]
    if library == "numpy" or not working:
        return
    clock: dict[str, float] = {}
    with recording_clock(clock):
        caller.warm(working[0], WARM_UP_SECONDS)
        for call in working:
            found[call]["warm"] = caller.warm(call)
    for call in working:
        found[call] |= clock | (
            caller.details(call, options.kernels) if library == "wgarray" else {}
        )
    yield found


def measure(calls: list[str], libraries: list[str], options: argparse.Namespace) -> dict[str, Any]:
    """Return the figures by call and library."""
    share = max(1, min((os.cpu_count() or 1) // len(libraries), len(calls) // CALLS_PER_PROCESS))
    if options.untimed_numpy:  # its processes would otherwise each start a thread on every core
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "4")
    jobs = []
    for library in libraries:
        count = 1 if library == "numpy" and not options.untimed_numpy else share
        jobs += [(library, calls[start::count], options) for start in range(count)]
    rows: dict[str, Any] = {call: {} for call in calls}
    for (library, _, _), found in zip(jobs, take_turns(job, jobs)):
        for call, figures in found.items():
            rows[call][library] = figures
    for call, row in rows.items():
        answers = {name: x.pop("digests") for name, x in row.items() if "digests" in x}
        for library, got in answers.items():
            has_own_draws = library == "cupy" and "np.random" in call
            if "numpy" in answers and not has_own_draws and not same(got, answers["numpy"]):
                row[library]["error"] = "the answer is not NumPy's"
    return rows


def show(call: str, row: dict[str, Any]) -> None:
    def cell(value: float | None, form: str) -> str:
        return "-".rjust(len(f"{0:{form}}")) if value is None else f"{value:{form}}"

    ours = row["wgarray"]
    times = [row.get(library, {}).get("warm") for library in ("numpy", "cupy", "wgarray")]
    cells = [cell(x and 1e3 * x, "9.2f") for x in times]
    cells.append(cell(speeds({call: row}, "wgarray", "cupy", "warm").get(call), "7.2f"))
    cells += [cell(ours.get(name), "5") for name in COUNTS]
    errors = [f"  {library}: {x['error']}" for library, x in row.items() if "error" in x]
    print(f"{call[:52]:52}", *cells, *errors, sep="")
    if kernels := ours.get("kernels"):
        listed = [f"{name}{f' x{n}' * (n > 1)} {1e6 * x:.0f}" for name, n, x in kernels]
        print(f"    {1e6 * sum(x for _, _, x in kernels):.0f} us on the device:", ", ".join(listed))


def summary(rows: dict[str, Any]) -> dict[str, float]:
    """Return how many times as fast wgarray is, in geometric means and at worst, and the clocks."""
    found = {}
    for peer in ("cupy", "numpy"):
        if ratios := list(speeds(rows, "wgarray", peer, "warm").values()):
            found[f"against {peer}"] = statistics.geometric_mean(ratios)
            found[f"against {peer}, least"] = min(ratios)
            found[f"against {peer}, calls under 0.5"] = sum(x < 0.5 for x in ratios)
    for library in ("wgarray", "cupy"):
        if clocks := [x[library]["MHz"] for x in rows.values() if "MHz" in x.get(library, ())]:
            found[f"MHz for {library}"] = statistics.median(clocks)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", choices=SETS, help="run one set of sixty")
    parser.add_argument("--only", default="", help="run the calls that match this pattern")
    parser.add_argument("--shrink", type=int, default=1, help="divide the inputs' sizes by this")
    parser.add_argument("--untimed-numpy", action="store_true", help="use NumPy only to check")
    parser.add_argument("--without", action="append", default=[], choices=("numpy", "cupy"))
    parser.add_argument("--kernels", action="store_true", help="show each kernel's device time")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    sets = {
        name: chosen
        for name, calls in SETS.items()
        if options.set in (None, name)
        and (chosen := [x for x in calls if re.search(options.only, x)])
    }
    if not sets:
        parser.error(f"no call matches {options.only!r}")
    if importlib.util.find_spec("cupy"):
        importlib.import_module("cupy").cuda.runtime.free(0)  # this opens the context
    names = [x for x in ("wgarray", "cupy", "numpy") if x not in options.without]
    libraries = [x for x in names if importlib.util.find_spec(x)]
    rows = measure([call for calls in sets.values() for call in calls], libraries, options)
    print("Milliseconds for NumPy, CuPy and wgarray; the speed against CuPy; then wgarray's")
    print("dispatches, read-backs and uploads.")
    figures = {}
    for name, calls in sets.items():
        own = {call: rows[call] for call in calls}
        for call, row in own.items():
            show(call, row)
        figures[name] = {"calls": own, "summary": summary(own)}
        totals = [f"{label} {x:.4g}" for label, x in figures[name]["summary"].items()]
        print(f"The {name} set:", "; ".join([f"{len(own)} calls", *totals]))
    if "numpy" not in libraries:
        print("Without NumPy, no answer was checked.")
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))
    if any("error" in row.get(name, ()) for row in rows.values() for name in ("wgarray", "numpy")):
        raise SystemExit("Some calls failed, or their answers differ from NumPy's.")


if __name__ == "__main__":
    main()

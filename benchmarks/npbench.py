"""Time the NumPy programs of a spcl/npbench checkout on NumPy, wgarray and, if installed, CuPy.

    python benchmarks/npbench.py CHECKOUT [--preset M] [--only PATTERN] [--without LIBRARY]
                                 [--cap SECONDS] [--cache DIR] [--json FILE]

Only a program's import changes. The libraries run one after another, each in a process of its own
with empty shader caches, so no CUDA context is open while wgarray runs. Inputs are made by NumPy
and moved before the clock starts, and a time covers the kernel and one wait.

The first run's answers must agree with NumPy's, within NPBench's tolerances. The answers are what
the kernel returns, and the arguments that NPBench lists as outputs. Where those hold nothing that
the kernel computed, the arguments that it changed are checked too.

A run that passes the cap is stopped, is counted at the cap, and is not repeated. NumPy's runs are
never stopped, and the cap is at least twice NumPy's time, so that a stopped run counts as a loss.
Stopping needs SIGALRM, which Windows lacks.

`--cache` keeps the inputs, NumPy's answers and the peers' times, so that a second command runs only
wgarray. Those times belong to the machine that measured them.
"""

import argparse
import collections
import contextlib
import dataclasses
import importlib
import importlib.util
import json
import multiprocessing
import os
import pathlib
import pickle
import re
import signal
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from types import ModuleType
from typing import Any

import numpy
from clocks import recording_clock
from programs import CACHES, COUNTS, load, open_device, speeds, to_host, wait

LIBRARIES = ("numpy", "cupy", "wgarray")  # NumPy gives the answers, and wgarray completes each row
WARM_SECONDS = 0.5  # of warm runs, after which no other is started
MAX_REPEATS = 3
SPAWN = multiprocessing.get_context("spawn")


@dataclasses.dataclass
class Program:
    """One program at one preset, and the folder that keeps its inputs, answers and times."""

    name: str
    info: dict[str, Any]
    checkout: pathlib.Path
    preset: str
    folder: pathlib.Path

    def function(self, suffix: str, name: str, library: str) -> Callable[..., Any]:
        sources = self.checkout / "npbench/benchmarks" / self.info["relative_path"]
        return load(sources / f"{self.info['module_name']}{suffix}.py", library)[name]

    def kept(self, name: str) -> Any:
        """Return what was kept under a name, or None."""
        with contextlib.suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
            return pickle.load(file)

    def keep(self, name: str, value: Any) -> None:
        """Write a file whole or not at all, so that an interrupted command spoils no cache."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "partial").open("wb") as file:
            pickle.dump(value, file, 5)
        (self.folder / "partial").replace(self.folder / name)


def make_inputs(program: Program) -> None:
    data = dict(program.info["parameters"][program.preset])
    if init := program.info.get("init"):
        make = program.function("", init["func_name"], "numpy")
        made, names = make(*(data[x] for x in init["input_args"])), init["output_args"]
        data.update(zip(names, made if len(names) > 1 else [made]))
    program.keep("inputs", {name: data[name] for name in program.info["input_args"]})


class Stopped(KeyboardInterrupt):
    """A run passed the cap. Libraries treat this as they treat Ctrl-C."""


@contextlib.contextmanager
def capped(seconds: float) -> Iterator[None]:
    """Raise `Stopped` after some seconds, or never if they are 0."""

    def stop(*_: Any) -> None:
        raise Stopped

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # it repeats, as a finaliser may swallow one
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def once(
    np: ModuleType, kernel: Callable[..., Any], inputs: dict[str, Any], cap: float
) -> tuple[float, dict[str, Any]]:
    """Return the time of one run, and its arguments and results by name."""
    arguments = {k: np.array(x) if isinstance(x, numpy.ndarray) else x for k, x in inputs.items()}
    wait(np)
    if np.__name__ == "wgarray":
        np.reset_stats()
    with capped(cap):
        start = time.perf_counter()
        returned = kernel(*arguments.values())
        wait(np)
        seconds = time.perf_counter() - start
    results = returned if isinstance(returned, tuple | list) else [returned]
    return seconds, arguments | {f"result {i}": x for i, x in enumerate(results) if x is not None}


def agrees(got: numpy.ndarray, want: numpy.ndarray, info: dict[str, Any]) -> bool:
    return got.shape == want.shape and bool(
        numpy.allclose(want, got, info.get("rtol", 1e-5), info.get("atol", 1e-8), equal_nan=True)
        or numpy.linalg.norm(want - got) / numpy.linalg.norm(want) < info.get("norm_error", 1e-5)
    )


def keep_answers(program: Program, inputs: dict[str, Any], values: dict[str, Any]) -> None:
    changed = [x for x in inputs if not numpy.array_equal(values[x], inputs[x])]
    names = [x for x in values if x not in inputs or x in program.info["output_args"]]
    if all(x in inputs and x not in changed for x in names):
        names += changed
    program.keep("answers", {name: numpy.asarray(values[name]) for name in names})


def check(program: Program, values: dict[str, Any]) -> dict[str, str]:
    if (answers := program.kept("answers")) is None:
        return {"verdict": "unchecked"}
    if wrong := [x for x in answers if not agrees(to_host(values[x]), answers[x], program.info)]:
        return {"verdict": "wrong", "error": f"other values for {', '.join(wrong)}"}
    return {"verdict": "right"}


def measure(program: Program, library: str, cap: float) -> dict[str, Any]:
    """Return a verdict, the first and the best warm time, the clock, and wgarray's counts."""
    np, inputs = importlib.import_module(library), program.kept("inputs")
    kernel = program.function("_numpy", program.info["func_name"], library)
    found: dict[str, Any] = {"verdict": "stopped", "first": cap}
    times: list[float] = []
    clock = contextlib.nullcontext() if library == "numpy" else recording_clock(found)
    with clock, contextlib.suppress(Stopped):
        found["first"], values = once(np, kernel, inputs, cap)
        if library == "numpy":
            keep_answers(program, inputs, values)
        found |= {"verdict": "right"} if library == "numpy" else check(program, values)
        del values
        if "error" in found:
            return found
        while len(times) < MAX_REPEATS and sum(times) < WARM_SECONDS:
            times.append(once(np, kernel, inputs, cap)[0])
        if library == "wgarray":
            found |= {k: x for k, x in np.stats().items() if k in (*COUNTS, "host_fallbacks")}
    return found | {"warm": min(times, default=cap)}


def begin(library: str, caches: str) -> None:
    os.environ.update(dict.fromkeys(CACHES, caches))
    warnings.simplefilter("ignore")
    open_device(importlib.import_module(library))


def failure(error: BaseException) -> dict[str, str]:
    return {"verdict": "failed", "error": f"{type(error).__name__}: {error}".splitlines()[0][:100]}


def in_one_process(library: str, caps: list[tuple[Program, float]]) -> Iterator[dict[str, Any]]:
    """Measure each program under its cap. A process that dies is replaced."""
    pending = collections.deque(caps)
    while pending:
        with (
            tempfile.TemporaryDirectory() as caches,
            ProcessPoolExecutor(1, SPAWN, begin, (library, caches)) as process,
        ):
            error = None
            while pending and not isinstance(error, BrokenExecutor):
                program, cap = pending.popleft()
                job = process.submit(measure, program, library, cap)
                yield failure(error) if (error := job.exception()) else job.result()


def summary(rows: dict[str, Any], library: str) -> dict[str, Any]:
    """Count a library's verdicts, and give its warm speeds. A wrong answer has no speed."""
    verdicts = collections.Counter(row[library]["verdict"] for row in rows.values())
    found: dict[str, Any] = {"programs": len(rows), "right": 0} | verdicts
    for peer in LIBRARIES[: LIBRARIES.index(library)]:
        if ratios := speeds(rows, library, peer, "warm"):
            found[f"against {peer}, geometric mean"] = statistics.geometric_mean(ratios.values())
    if ratios := speeds(rows, library, "numpy", "warm"):
        slowest = min(ratios, key=ratios.__getitem__)
        found |= {"against numpy, least": ratios[slowest], "slowest program": slowest}
        for share in (0.25, 1):
            found[f"under {share}x numpy"] = sum(x < share for x in ratios.values())
    return found


def _line(name: str, row: dict[str, Any]) -> str:
    def cell(value: float | None, width: int, form: str) -> str:
        return ("-" if value is None else format(value, form)).rjust(width)

    columns = [("numpy", "warm"), *((x, k) for k in ("warm", "first") for x in ("wgarray", "cupy"))]
    cells = [cell(row.get(library, {}).get(kind), 9, ".4f") for library, kind in columns]
    for peer in ("numpy", "cupy"):
        cells.append(cell(speeds({name: row}, "wgarray", peer, "warm").get(name), 9, ".3f"))
    cells += [cell(row.get("wgarray", {}).get(count), 9, "") for count in (*COUNTS, "MHz")]
    notes = [
        f"{library}: {x.get('error', x['verdict'])}"
        for library, x in row.items()
        if x["verdict"] != "right"
    ]
    return f"{name:25}{''.join(cells)}  {'; '.join(notes)}".rstrip()


def prepare(programs: list[Program]) -> None:
    """Make the inputs that are not yet kept, side by side."""
    with ProcessPoolExecutor(mp_context=SPAWN) as pool:
        list(pool.map(make_inputs, [x for x in programs if not (x.folder / "inputs").exists()]))


def run_all(programs: list[Program], libraries: list[str], cap: float) -> dict[str, Any]:
    """Return the figures by program and library, and print each row once it is complete."""
    rows: dict[str, Any] = {x.name: {} for x in programs}

    def with_cap(program: Program, library: str) -> tuple[Program, float]:
        least = 2 * rows[program.name].get("numpy", {}).get("warm", 0)
        return program, 0 if library == "numpy" else max(cap, least)

    for peer in LIBRARIES[:-1]:
        file = peer if peer == "numpy" else f"{peer}, capped at {cap:g}"
        for program in programs:
            if found := program.kept(file):
                rows[program.name][peer] = found
        missing = [x for x in programs if peer in libraries and peer not in rows[x.name]]
        if missing:
            print(f"Timing {len(missing)} of {len(programs)} programs on {peer}.", flush=True)
        measured = in_one_process(peer, [with_cap(x, peer) for x in missing])
        for found, program in zip(measured, missing, strict=True):
            rows[program.name][peer] = found
            if found["verdict"] not in ("failed", "unchecked"):
                program.keep(file, found)
    print("Seconds for NumPy; then for wgarray and CuPy, warm and first; then wgarray's speed")
    print("against NumPy and CuPy; then its dispatches, read-backs, host operations and clock.")
    ours = in_one_process("wgarray", [with_cap(x, "wgarray") for x in programs])
    for found, (name, row) in zip(ours, rows.items(), strict=True):
        row["wgarray"] = found
        print(_line(name, row), flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=pathlib.Path)
    parser.add_argument("--preset", default="M", choices=("S", "M", "L", "paper"))
    parser.add_argument("--only", default="", help="run the programs that match this pattern")
    parser.add_argument("--without", action="append", default=[], choices=("numpy", "cupy"))
    parser.add_argument("--cap", type=float, default=5, help="stop a run after this many seconds")
    parser.add_argument("--cache", help="keep inputs, answers and the peers' times in this folder")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    descriptions = sorted(options.checkout.glob("bench_info/*.json"))
    if not (paths := [path for path in descriptions if re.search(options.only, path.stem)]):
        parser.error(f"no program in {options.checkout / 'bench_info'} matches {options.only!r}")
    if not options.cap > 0:
        parser.error("the cap must be positive")
    libraries = [x for x in LIBRARIES if x not in options.without and importlib.util.find_spec(x)]
    with tempfile.TemporaryDirectory() as temporary:
        root, programs = pathlib.Path(options.cache or temporary, options.preset), []
        for path in paths:
            info, folder = json.loads(path.read_text())["benchmark"], root / path.stem
            programs.append(Program(path.stem, info, options.checkout, options.preset, folder))
        prepare(programs)
        rows = run_all(programs, libraries, options.cap)
    timed = [x for x in ("cupy", "wgarray") if all(x in row for row in rows.values())]
    totals = {library: summary(rows, library) for library in timed}
    for library, found in totals.items():
        print(f"\n{library}")
        for name, x in found.items():
            print(f"  {name}: {x:.3f}x" if isinstance(x, float) else f"  {name}: {x}")
    if options.json:
        figures = {"preset": options.preset, "cap": options.cap, "programs": rows}
        pathlib.Path(options.json).write_text(json.dumps(figures | {"summary": totals}, indent=1))
    if any("error" in row["wgarray"] for row in rows.values()):
        raise SystemExit("Some programs failed, or their answers differ from NumPy's.")


if __name__ == "__main__":
    main()

"""Time the whole programs of tests/programs on NumPy, wgarray and, if it is installed, CuPy.

    python benchmarks/programs.py [--loops] [--small] [--only PATTERN] [--without LIBRARY]
                                  [--json FILE]

Only a program's import changes. Its inputs are made by NumPy and uploaded beforehand; a time covers
`run` and reading all its results back, which must agree with NumPy's. With `--without numpy`, only
the small size's results are checked.

Each program and library has a new process with empty shader caches. A few processes of one library
do their first runs side by side, and then each is timed warm while the others wait. Two libraries
never overlap, because NVIDIA holds its clocks up while any process has a CUDA context.
"""

import argparse
import contextlib
import importlib
import importlib.util
import json
import os
import pathlib
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy
from clocks import recording_clock
from turns import take_turns

TESTS = pathlib.Path(__file__).parent.parent / "tests"
CACHES = (
    "CUPY_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "__GL_SHADER_DISK_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
)
COUNTS = ("dispatches", "downloads", "host_operations")
WARM_SECONDS = 0.4  # of repeats, after the first warm one
MAX_REPEATS = 7
MIB = 2**20


def load(path: pathlib.Path, library: str) -> dict[str, Any]:
    program: dict[str, Any] = {}
    source = path.read_text().replace("import numpy as np\n", f"import {library} as np\n", 1)
    exec(compile(source, str(path), "exec"), program)
    return program


def to_host(x: Any) -> numpy.ndarray:
    return x.get() if type(x).__module__.startswith("cupy") else numpy.asarray(x)


def wait(np: ModuleType) -> None:
    """Wait for all the work that a library has started."""
    if np.__name__ == "cupy":
        np.cuda.Device().synchronize()
    elif np.__name__ == "wgarray":
        np.synchronize()


def open_device(np: ModuleType) -> None:
    """Run one kernel, so that no time includes opening the device."""
    if np.__name__ == "wgarray":  # under `jit`, even small work runs on the device
        to_host(np.jit(lambda x: x + 1)(np.zeros(1)))
    else:
        to_host(np.zeros(1) + 1)


def agrees(got: numpy.ndarray, want: numpy.ndarray, rtol: float) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype) or want.dtype.kind not in "fc":
        return got.dtype == want.dtype and numpy.array_equal(got, want)
    scale = abs(want[numpy.isfinite(want)]).max(initial=0)
    return numpy.allclose(got, want, 0, rtol * scale, equal_nan=True)


class Runner:
    """One program at one size, on one library."""

    def __init__(self, path: pathlib.Path, library: str, size: str) -> None:
        reference = load(path, "numpy")
        self.inputs, self.np = (
            reference["setup"](**reference[size]),
            importlib.import_module(library),
        )
        self.run = load(path, library)["run"]
        self.results: dict[str, numpy.ndarray] = {}

    def once(self) -> float:
        inputs = [self.np.array(x) if isinstance(x, numpy.ndarray) else x for x in self.inputs]
        wait(self.np)
        self.results = {}
        start = time.perf_counter()
        self.results = {name: to_host(x) for name, x in self.run(*inputs).items()}
        return time.perf_counter() - start

    def warm(self) -> float:
        times = [self.once()]
        while len(times) < MAX_REPEATS and sum(times) < WARM_SECONDS:
            times.append(self.once())
        return statistics.median_low(times)


@contextlib.contextmanager
def _replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    yield
    setattr(owner, name, original)


def our_details(runner: Runner) -> dict[str, float]:
    """The counts of one run, its peak memory, and its time in NumPy's own generators."""
    from wgarray._random import host

    drawing = [0.0]

    def timed(draw: Callable[..., Any]) -> Callable[..., Any]:
        def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            start, found = time.perf_counter(), draw(function, *args, **kwargs)
            if not getattr(function, "__module__", None) or "wgarray" not in function.__module__:
                drawing[0] += time.perf_counter() - start
            return found

        return call

    runner.np.reset_stats()
    with _replaced(host, "draw", timed):
        runner.once()
    counts = runner.np.stats()
    found = {name: counts[name] for name in COUNTS}
    return found | {"MiB": counts["peak_bytes"] / MIB, "draws": drawing[0]}


def cupy_details(runner: Runner) -> dict[str, float]:
    """The most that its arrays took at once, which is less than its pool holds."""
    pool, peak = runner.np.get_default_memory_pool(), [0]

    def allocate(size: int) -> Any:
        memory = pool.malloc(size)
        peak[0] = max(peak[0], pool.used_bytes())
        return memory

    with runner.np.cuda.using_allocator(allocate):
        runner.once()
    return {"MiB": peak[0] / MIB}


def job(path: pathlib.Path, library: str, size: str, folder: str) -> Iterator[dict[str, Any]]:
    os.environ.update(dict.fromkeys(CACHES, folder), WGARRAY_FALLBACK="error")
    figures: dict[str, Any] = {}
    try:
        runner, small = Runner(path, library, size), Runner(path, library, "SMALL")
        if size == "LARGE":
            open_device(runner.np)
        if library != "numpy":
            figures["first"] = runner.once()
            small.once()
    except Exception as error:
        if library != "cupy":
            raise
        yield {"error": f"{type(error).__name__}: {error}".splitlines()[0][:100]}
        return
    yield figures
    compiles = runner.np.stats()["compiles"] if library == "wgarray" else 0
    with recording_clock(figures):
        figures["warm"] = runner.warm()
    if library == "wgarray":
        figures["later compiles"] = runner.np.stats()["compiles"] - compiles
    figures["small"] = small.warm()
    figures |= {"wgarray": our_details, "cupy": cupy_details}.get(library, lambda _: {})(runner)
    yield figures
    numpy.savez(pathlib.Path(folder, f"{size}.npz"), **runner.results)
    numpy.savez(pathlib.Path(folder, "SMALL.npz"), **small.results)


def faults(path: pathlib.Path, folder: pathlib.Path, reference: pathlib.Path) -> list[str]:
    """Name the saved results that are not NumPy's: the small ones, and the large if it has them."""
    rtol, small = load(path, "numpy")["RTOL"], Runner(path, "numpy", "SMALL")
    small.once()
    wanted = {"SMALL": small.results}
    if (reference / "LARGE.npz").exists():
        wanted["LARGE"] = numpy.load(reference / "LARGE.npz")
    wrong = []
    for size, want in wanted.items():
        got = numpy.load(folder / f"{size}.npz")
        wrong += [f"{x} ({size.lower()})" for x in want if not agrees(got[x], want[x], rtol)]
    return wrong


def measure(paths: list[pathlib.Path], libraries: list[str], size: str) -> dict[str, Any]:
    """Return the figures by program and library. NumPy, if it is among them, must be first."""
    rows: dict[str, Any] = {path.stem: {} for path in paths}
    with tempfile.TemporaryDirectory() as root:
        for library in libraries:
            folders = [pathlib.Path(root, library, path.stem) for path in paths]
            for folder in folders:
                folder.mkdir(parents=True)
            calls = [(path, library, size, str(folder)) for path, folder in zip(paths, folders)]
            for path, folder, found in zip(paths, folders, take_turns(job, calls)):
                reference = pathlib.Path(root, "numpy", path.stem)
                checked = library != "numpy" and "warm" in found
                if checked and (wrong := faults(path, folder, reference)):
                    found = {"error": f"other results for {', '.join(wrong)}"}
                rows[path.stem][library] = found
    return rows


def speeds(rows: dict[str, Any], library: str, peer: str, kind: str) -> dict[str, float]:
    """Return how many times as fast as a peer a library is, for each program that both ran."""
    return {
        name: row[peer][kind] / row[library][kind]
        for name, row in rows.items()
        if kind in row.get(peer, ()) and kind in row.get(library, ())
    }


def summary(rows: dict[str, Any]) -> dict[str, Any]:
    """Return how many times as fast wgarray is, in geometric means, and at worst."""
    found: dict[str, Any] = {}
    for peer in ("cupy", "numpy"):
        for kind in ("warm", "first", "small"):
            if ratios := speeds(rows, "wgarray", peer, kind):
                found[f"{peer} {kind}"] = statistics.geometric_mean(ratios.values())
    if ratios := speeds(rows, "wgarray", "numpy", "small"):
        slowest = min(ratios, key=ratios.__getitem__)
        found |= {"numpy small, least": ratios[slowest], "slowest small program": slowest}
        pairs = [(rows[name]["numpy"], rows[name]["wgarray"]) for name in ratios]
        found["numpy warm, least, without draws"] = min(
            (a["warm"] - b["draws"]) / max(1e-3, b["warm"] - b["draws"]) for a, b in pairs
        )
    return found


def _cells(found: dict[str, Any]) -> str:
    def cell(library: str, name: str, scale: float, form: str) -> str:
        value = found.get(library, {}).get(name)
        return "-".rjust(len(f"{0:{form}}")) if value is None else f"{value * scale:{form}}"

    columns = [
        ("warm", 1e3, "8.1f"),
        ("first", 1, "6.1f"),
        ("small", 1e3, "8.1f"),
        ("MiB", 1, "6.0f"),
    ]
    pairs = [cell(library, *column) for column in columns for library in ("wgarray", "cupy")]
    counts = [cell("wgarray", name, 1, "7") for name in COUNTS]
    reference = [cell("numpy", "warm", 1e3, "8.0f"), cell("numpy", "small", 1e3, "8.2f")]
    return "".join([*reference, *pairs, *counts])


def run_all(paths: list[pathlib.Path], size: str, without: list[str]) -> dict[str, Any]:
    names = [x for x in ("numpy", "wgarray", "cupy") if x not in without]
    libraries = [x for x in names if importlib.util.find_spec(x)]
    together = max(1, (os.cpu_count() or 1) // 2)
    print("For NumPy, warm ms and small ms; then for wgarray and CuPy, warm ms, first s, small ms")
    print("and MiB; then wgarray's dispatches, read-backs and host operations.")
    rows = {}
    for start in range(0, len(paths), together):
        for name, found in measure(paths[start : start + together], libraries, size).items():
            print(f"{name:20}{_cells(found)}", found["wgarray"].get("error", ""), flush=True)
            rows[name] = found
    totals = summary(rows)
    for name, x in totals.items():
        print(
            f"The {name}: {x}" if isinstance(x, str) else f"Against {name}: {x:.3g} times as fast"
        )
    checked = sorted({"SMALL", size} if "numpy" in libraries else {"SMALL"})
    if size not in checked:
        print("Without NumPy, only the results at the small sizes were checked.")
    return {"size": size, "checked": checked, "programs": rows, "summary": totals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loops", action="store_true", help="time tests/loops instead")
    parser.add_argument("--small", action="store_true", help="use the small sizes throughout")
    parser.add_argument("--only", default="", help="run the programs that match this pattern")
    parser.add_argument("--without", action="append", default=[], choices=("numpy", "cupy"))
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    folder = TESTS / ("loops" if options.loops else "programs")
    paths = [path for path in sorted(folder.glob("*.py")) if re.search(options.only, path.stem)]
    if not paths:
        parser.error(f"no program in {folder} matches {options.only!r}")
    figures = run_all(paths, "SMALL" if options.small else "LARGE", options.without)
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))
    if any("error" in found["wgarray"] for found in figures["programs"].values()):
        raise SystemExit("Some results differ from NumPy's.")


if __name__ == "__main__":
    main()

"""Time the whole programs of tests/programs on NumPy, wgarray and, if it is installed, CuPy.

    python benchmarks/programs.py [--small] [--only PATTERN] [--without LIBRARY] [--json FILE]

Only a program's import changes. Its inputs are made by NumPy and uploaded beforehand; a time covers
`run` and reading all its results back, which must agree with NumPy's. Each program and library has
a new process with empty shader caches. A few of those do their first runs side by side, and then
each is timed warm while all the others wait.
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
from typing import Any

import numpy
from turns import take_turns

PROGRAMS = sorted(pathlib.Path(__file__).parent.parent.glob("tests/programs/*.py"))
CACHES = (
    "CUPY_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "__GL_SHADER_DISK_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
)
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
        to_host(self.np.zeros(1) + 1)  # opens the device, and waits for the uploads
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
    found = {name: counts[name] for name in ("dispatches", "downloads", "compiles")}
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
        if library != "numpy":
            figures["first"] = runner.once()
            small.once()
    except Exception as error:
        if library != "cupy":
            raise
        yield {"error": f"{type(error).__name__}: {error}".splitlines()[0][:100]}
        return
    yield figures
    figures |= {"warm": runner.warm(), "small": small.warm()}
    figures |= {"wgarray": our_details, "cupy": cupy_details}.get(library, lambda _: {})(runner)
    yield figures
    numpy.savez(pathlib.Path(folder, "results.npz"), **runner.results)


def measure(paths: list[pathlib.Path], libraries: list[str], size: str) -> dict[str, Any]:
    """By program and library. The first library's results are taken as the truth."""
    rows: dict[str, Any] = {path.stem: {} for path in paths}
    with tempfile.TemporaryDirectory() as root:
        calls = [(path, x, size, tempfile.mkdtemp(dir=root)) for path in paths for x in libraries]
        for (path, library, _, folder), found in zip(calls, take_turns(job, calls)):
            if "warm" in found:
                got, rtol = (
                    numpy.load(pathlib.Path(folder, "results.npz")),
                    load(path, "numpy")["RTOL"],
                )
                if library == libraries[0]:
                    want = got
                elif wrong := [name for name in want if not agrees(got[name], want[name], rtol)]:
                    found = {"error": f"other results for {wrong}"}
            rows[path.stem][library] = found
    return rows


def summary(rows: dict[str, Any]) -> dict[str, float]:
    """How many times as fast wgarray is, in geometric means, and at worst."""
    found = {}
    for peer, kind in (("cupy", "warm"), ("cupy", "first"), ("cupy", "small"), ("numpy", "warm")):
        pairs = [
            (x[peer], x["wgarray"])
            for x in rows.values()
            if kind in x.get(peer, ()) and kind in x["wgarray"]
        ]
        if pairs:
            found[f"{peer} {kind}"] = statistics.geometric_mean(a[kind] / b[kind] for a, b in pairs)
        if pairs and peer == "numpy":
            ratios = [(a[kind] - b["draws"]) / max(1e-3, b[kind] - b["draws"]) for a, b in pairs]
            found["numpy warm, least, without draws"] = min(ratios)
    return found


def _cells(found: dict[str, Any]) -> str:
    def cell(library: str, name: str, scale: float, form: str) -> str:
        value = found.get(library, {}).get(name)
        return "-".rjust(len(f"{0:{form}}")) if value is None else f"{value * scale:{form}}"

    columns = [
        ("warm", 1e3, "8.1f"),
        ("first", 1, "6.1f"),
        ("small", 1e3, "7.1f"),
        ("MiB", 1, "6.0f"),
    ]
    pairs = [cell(library, *column) for column in columns for library in ("wgarray", "cupy")]
    counts = [cell("wgarray", name, 1, "6") for name in ("dispatches", "downloads")]
    return "".join([cell("numpy", "warm", 1e3, "8.0f"), *pairs, *counts])


def run_all(size: str = "LARGE", only: str = "", without: tuple[str, ...] = ()) -> dict[str, Any]:
    names = [x for x in ("numpy", "wgarray", "cupy") if x not in without]
    libraries = [x for x in names if importlib.util.find_spec(x)]
    paths = [path for path in PROGRAMS if re.search(only, path.stem)]
    together = max(1, (os.cpu_count() or 1) // len(libraries))
    print("Milliseconds for NumPy; then for wgarray and CuPy, warm ms, first s, small ms and MiB;")
    print("then wgarray's dispatches and read-backs.")
    rows = {}
    for start in range(0, len(paths), together):
        for name, found in measure(paths[start : start + together], libraries, size).items():
            print(f"{name:20}{_cells(found)}", found["wgarray"].get("error", ""), flush=True)
            rows[name] = found
    print(
        *(f"Against {name}: {x:.2f} times as fast" for name, x in summary(rows).items()), sep="\n"
    )
    return {"size": size, "programs": rows, "summary": summary(rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="use the small sizes throughout")
    parser.add_argument("--only", default="", help="run the programs that match this pattern")
    parser.add_argument("--without", action="append", default=[], choices=("numpy", "cupy"))
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    figures = run_all("SMALL" if options.small else "LARGE", options.only, tuple(options.without))
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))
    if any("error" in found["wgarray"] for found in figures["programs"].values()):
        raise SystemExit("Some results differ from NumPy's.")


if __name__ == "__main__":
    main()

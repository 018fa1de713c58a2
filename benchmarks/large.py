"""Check work on a float32 array that spans buffers, and time it beside a smaller array.

python benchmarks/large.py [--gib 2 12] [--repeats 3] [--folder FOLDER]

The larger array needs twice its size in device memory, and its size in the folder.
"""

import argparse
import pathlib
import tempfile
import time
import warnings
from collections.abc import Callable

import numpy

import wgarray as wg

COLUMNS = 4096
PERIOD = 13  # row i holds (i + j) % PERIOD - 6 in column j, so that every sum is exact
PICKS = 1 << 16  # the rows to gather

Work = tuple[Callable[[], wg.ndarray], Callable[[wg.ndarray], bool]]  # a job, and its check


def host_rows(numbers: numpy.ndarray) -> numpy.ndarray:
    return ((numbers[:, None] + numpy.arange(COLUMNS)) % PERIOD - 6).astype("float32")


def jobs(rows: int, path: pathlib.Path) -> dict[str, Work]:
    """Return the work to time on an array with this many rows."""
    steps = wg.arange(rows, dtype="int32")[:, None] + wg.arange(COLUMNS, dtype="int32")
    x = (steps % PERIOD - 6).astype("float32")
    del steps
    period = host_rows(numpy.arange(PERIOD))
    counts = numpy.bincount(numpy.arange(rows) % PERIOD)
    # The sample has the rows on both sides of every border between windows.
    borders = numpy.arange(0, rows, 1 << 13)
    sample = numpy.unique(numpy.clip(borders[:, None] + [-2, -1, 0, 1], 0, rows - 3))
    host_weights = period.T[:, :12].repeat(16, 1)
    weights = wg.asarray(host_weights)
    picks = numpy.random.default_rng(0).integers(rows, size=min(PICKS, rows))
    index = wg.asarray(picks)

    def has_rows(want: numpy.ndarray) -> Callable[[wg.ndarray], bool]:
        return lambda found: numpy.array_equal(numpy.asarray(found[sample]), want)

    def save() -> wg.ndarray:
        wg.save(path, x)
        return x

    here = host_rows(sample)
    return {
        "stencil": (
            lambda: x[:-2] - 2 * x[1:-1] + x[2:],
            has_rows(here - 2 * host_rows(sample + 1) + host_rows(sample + 2)),
        ),
        "sum": (x.sum, lambda found: found == counts @ period.sum(1)),
        "down columns": (lambda: x.sum(0), lambda found: (found == counts @ period).all().item()),
        "along rows": (lambda: x.argmax(1), has_rows(here.argmax(1))),
        "x @ vector": (lambda: x @ weights[:, 0], has_rows(here @ host_weights[:, 0])),
        "x @ matrix": (lambda: x @ weights, has_rows(here @ host_weights)),
        "gather": (
            lambda: x[index],
            lambda found: numpy.array_equal(numpy.asarray(found[-99:]), host_rows(picks[-99:])),
        ),
        "save": (save, lambda _: numpy.array_equal(numpy.load(path, "r")[sample], here)),
    }


def measure(gib: float, repeats: int, folder: str | None, skipped: list[str]) -> dict[str, float]:
    """Return each job's best speed in billions of elements a second, after checking its result."""
    rows, speeds = int(gib * 2**30) // (4 * COLUMNS), {}
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        for name, (job, is_right) in jobs(rows, pathlib.Path(temporary, "x.npy")).items():
            if name in skipped:
                continue
            times = []
            for _ in range(1 if name == "save" else repeats):
                found = None
                wg.synchronize()
                began = time.perf_counter()
                found = job()
                wg.synchronize()
                times.append(time.perf_counter() - began)
            if found is None or not is_right(found):
                raise SystemExit(f"{name} is wrong at {gib} GiB")
            speeds[name] = (found.size if name == "gather" else rows * COLUMNS) / min(times) / 1e9
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, nargs=2, default=[2, 12])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where to save the arrays")
    parser.add_argument("--skip", nargs="*", default=[], help="the names of jobs to leave out")
    options = parser.parse_args()
    warnings.simplefilter("ignore", wg.PerformanceWarning)
    small, large = (measure(x, options.repeats, options.folder, options.skip) for x in options.gib)
    print(wg.devices()[0], "in billions of elements a second")
    print("| Work | {:g} GiB | {:g} GiB | Ratio |\n|---|--:|--:|--:|".format(*options.gib))
    for name, speed in small.items():
        print(f"| {name} | {speed:.3g} | {large[name]:.3g} | {large[name] / speed:.2f} |")


if __name__ == "__main__":
    main()

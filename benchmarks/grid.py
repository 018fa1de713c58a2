"""Time single operations beside CuPy: each dtype with each pattern, and shapes of matrix products.

    python benchmarks/grid.py [--shrink N] [--only PATTERN] [--json FILE]

An elementwise operand takes 256 MiB. Each call is started before the next is made, and each of our
answers is checked against NumPy's. The table has our speed as a multiple of CuPy's, or without CuPy
our milliseconds.
"""

import argparse
import importlib.util
import json
import os
import pathlib
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy
from turns import take_turns

import wgarray

DTYPES = [numpy.dtype(code).name for code in "?bBhHiIqQefdFD"]
ROWS, ROW_BYTES = 8192, 32768
BATCHES, CALLS = 3, 40

PATTERNS: dict[str, Callable[..., Any]] = {
    "a+b": lambda a, b: a + b,
    "row": lambda a, b: a + b[0],
    "column": lambda a, b: a + b[:, :1],
    "scalar": lambda a, b: a * True,
    "shifted": lambda a, b: a[:, 1:] + b[:, :-1],
    "b.T": lambda a, b: a + b.reshape(b.shape[::-1]).T,
    "a==b": lambda a, b: a == b,
    "sum": lambda a, b: a.sum(),
    "sum0": lambda a, b: a.sum(0),
    "sum1": lambda a, b: a.sum(1),
    "max": lambda a, b: a.max(),
    "max0": lambda a, b: a.max(0),
    "max1": lambda a, b: a.max(1),
}

# The shapes of two float32 operands, and which of them are transposed.
PRODUCTS = {
    "ragged": ((3001, 2999), (2999, 3003), ""),
    "a.T@b": ((4096, 4096), (4096, 4096), "a"),
    "a@b.T": ((4096, 4096), (4096, 4096), "b"),
    "tall": ((1 << 20, 64), (64, 64), ""),
    "batched": ((16384, 32, 32), (16384, 32, 32), ""),
    "long K": ((128, 1 << 19), (1 << 19, 128), ""),
    "A@x": ((8192, 8192), (8192,), ""),
    "x@A": ((8192,), (8192, 8192), ""),
}

Case = tuple[str, Callable[..., Any], list[Any]]


def _cases(name: str, shrink: int) -> Iterator[Case]:
    rng = numpy.random.default_rng(0)
    if name != "matmul":
        shape = ROWS // shrink, ROW_BYTES // shrink // numpy.dtype(name).itemsize
        pair = [rng.integers(-1, 2, shape, "int8").astype(name) for _ in range(2)]
        yield from ((label, pattern, pair) for label, pattern in PATTERNS.items())
        return
    for label, (*shapes, turned) in PRODUCTS.items():
        sizes = [[n // shrink if n >= 1024 else n for n in shape] for shape in shapes]

        def product(a: Any, b: Any, turned: Any = turned) -> Any:
            return (a.T if turned == "a" else a) @ (b.T if turned == "b" else b)

        yield label, product, [rng.integers(-1, 2, size, "int8").astype("f4") for size in sizes]


def _seconds(call: Callable[[], Any], wait: Callable[[], Any]) -> float:
    times = []
    for _ in range(1 + BATCHES):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        wait()
        times.append((time.perf_counter() - start) / CALLS)
    return statistics.median(times[1:])


def _started(function: Callable[..., Any], *arrays: Any) -> Any:
    result = function(*arrays)
    wgarray.flush()
    return result


def job(name: str, shrink: int) -> Iterator[dict[str, Any]]:
    """Seconds by case and library. The inputs are small integers, so that all sums are exact."""
    os.environ.update(WGARRAY_FALLBACK="error", WGARRAY_PLACEMENT="device")
    cupy: Any = importlib.util.find_spec("cupy") and importlib.import_module("cupy")
    calls, last = [], None
    for label, function, inputs in _cases(name, shrink):
        if inputs is not last:
            last, ours = inputs, list(map(wgarray.array, inputs))
            theirs = cupy and list(map(cupy.array, inputs))
        # NumPy's running totals in float16 stop growing at 2048.
        want = function(
            *(x.astype("f4") if name == "float16" and "sum" in label else x for x in inputs)
        )
        got = numpy.asarray(function(*ours))
        if not numpy.array_equal(got, want.astype(got.dtype)):
            raise SystemExit(f"{label} of {name} differs from NumPy's")
        calls.append((label, "wgarray", partial(_started, function, *ours), wgarray.synchronize))
        if cupy:
            function(*theirs)
            calls.append(
                (label, "cupy", partial(function, *theirs), cupy.cuda.Device().synchronize)
            )
    found: dict[str, Any] = {}
    yield found
    for label, library, call, wait in calls:
        found.setdefault(label, {})[library] = _seconds(call, wait)
    yield found


def _shown(seconds: dict[str, float]) -> float:
    return seconds["cupy"] / seconds["wgarray"] if "cupy" in seconds else 1e3 * seconds["wgarray"]


def run_all(shrink: int = 1, only: str = "") -> dict[str, Any]:
    names, rows = [x for x in (*DTYPES, "matmul") if re.search(only, x)], {}
    together, heading = os.cpu_count() or 1, None
    for start in range(0, len(names), together):
        part = names[start : start + together]
        for name, row in zip(part, take_turns(job, [(x, shrink) for x in part])):
            if heading != (heading := list(row)):
                print(" " * 11 + "".join(f"{label:>8}" for label in row))
            print(f"{name:11}" + "".join(f"{_shown(x):8.2f}" for x in row.values()), flush=True)
            rows[name] = row
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shrink", type=int, default=1, help="divide the long axes by this")
    parser.add_argument("--only", default="", help="run the dtypes, or matmul, that match this")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    figures = run_all(options.shrink, options.only)
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

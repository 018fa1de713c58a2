"""Time what the host does: small calls, reads, transfers, starting up, and how loops scale.

python benchmarks/host.py [--shrink N] [--json FILE]

All work is forced onto the device, except in the rows marked `auto`, where it is placed by size.
"""

import argparse
import importlib
import importlib.util
import json
import multiprocessing
import os
import pathlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy
from workloads import small_operations, stencil

import wgarray

MIB = 2**20
FIRST_RESULT = "import wgarray as np; print((np.arange(9) * 2.0).sum())"


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def common(np: Any, wait: Callable[[], Any], download: Any, shrink: int) -> dict[str, float]:
    small, host = np.ones(1024, "float32"), numpy.ones(256 * MIB // shrink, "uint8")
    large = np.array(host)
    return {
        "small call, µs": _small_call(np, wait),
        "scalar read, µs": 1e6 * _seconds(lambda: float(large[5, ...]), 200),
        "sum and read, µs": 1e6 * _seconds(lambda: float(small.sum()), 200),
        "upload, GB/s": host.nbytes / 1e9 / _seconds(lambda: (np.array(host), wait()), 5),
        "download, GB/s": host.nbytes / 1e9 / _seconds(lambda: download(large), 5),
    }


def _small_call(np: Any, wait: Callable[[], Any]) -> float:
    """The microseconds of one operator on 1,024 elements."""

    def run(x: Any) -> Any:
        for _ in range(50):
            x = small_operations(np, x)
        wait()
        return x

    return 1e6 / 10_000 * _seconds(partial(run, np.ones(1024, "float32")), 5)


def _small_calls_on_host() -> dict[str, float]:
    """Time small calls under `auto` and in NumPy. This needs a process that has made no array."""
    os.environ["WGARRAY_PLACEMENT"] = "auto"
    return {
        "small call, auto, µs": _small_call(wgarray, wgarray.synchronize),
        "small call in NumPy, µs": _small_call(numpy, lambda: None),
    }


def _diffuse(side: int, steps: int) -> tuple[float, float]:
    """The seconds and peak MiB of a loop that never reads."""

    def run() -> None:
        u = wgarray.ones((side, side))
        for _ in range(steps):
            u[1:-1, 1:-1] = stencil(wgarray, u)
        wgarray.synchronize()

    wgarray.synchronize()
    wgarray.reset_stats()
    return _seconds(run, 1), wgarray.stats()["peak_bytes"] / MIB


def scaling(shrink: int) -> dict[str, float]:
    """Multiples of the time and memory of a stencil loop, at ten times the elements or steps."""
    side, steps = 3000 // shrink, 200
    base, found = _diffuse(side, steps), {}
    for name, sizes in (("size", (round(side * 10**0.5), steps)), ("steps", (side, 10 * steps))):
        for what, more, less in zip(("time", "memory"), _diffuse(*sizes), base):
            found[f"{what} at ten times the {name}"] = more / less
    return found


def run_all(shrink: int = 1) -> dict[str, Any]:
    def start(placement: str) -> None:
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as pip leaves a package
        variables["WGARRAY_PLACEMENT"] = placement
        command = [sys.executable, "-c", FIRST_RESULT]
        subprocess.run(command, env=variables, check=True, capture_output=True)

    os.environ["WGARRAY_PLACEMENT"] = "device"
    ours = scaling(shrink) | common(wgarray, wgarray.synchronize, numpy.asarray, shrink)
    ours["import and first result, s"] = _seconds(partial(start, "device"), 3)
    ours["import and first result, auto, s"] = _seconds(partial(start, "auto"), 3)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = {"wgarray": ours | pool.submit(_small_calls_on_host).result()}
    if importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        found["cupy"] = common(cupy, cupy.cuda.Device().synchronize, cupy.asnumpy, shrink)
    for name in found["wgarray"]:
        print(f"{name:32}", *(f"{x[name]:8.2f}" for x in found.values() if name in x))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shrink", type=int, default=1, help="divide the long axes by this")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    figures = run_all(options.shrink)
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))

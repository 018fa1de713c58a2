"""The times of a few large operations, on the device and in NumPy."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy

import wgarray
from wgarray._check.case import forcing_device, proving_device
from wgarray._dtypes import COMPLEX64, FLOAT32, FLOAT64, DType
from wgarray._runtime.adapters import Device

MOST_RUNS = 20
GPU_SECONDS = 0.25  # the time after which no further run starts, on each side
SOFTWARE_SECONDS = 0.02
SOFTWARE_SHRINKAGE = 8  # each side of a matrix is this much shorter on a software adapter


class Workload(NamedTuple):
    """A function of one square matrix."""

    name: str
    function: Callable[..., object]
    dtype: DType
    side: int


WORKLOADS = [
    Workload("speed-exp-float32", lambda x: numpy.exp(x) * x + 1, FLOAT32, 2048),
    Workload("speed-exp-float64", lambda x: numpy.exp(x) * x + 1, FLOAT64, 2048),
    Workload("speed-sum-float32", lambda x: x.sum(), FLOAT32, 4096),
    Workload("speed-sort-float32", lambda x: numpy.sort(x, None), FLOAT32, 2048),
    Workload("speed-fft-complex64", lambda x: numpy.fft.fft(x), COMPLEX64, 2048),
    Workload("speed-matmul-float32", lambda x: x @ x, FLOAT32, 2048),
    Workload("speed-matmul-float64", lambda x: x @ x, FLOAT64, 1024),
]


def _best_time(run: Callable[[], object], patience: float) -> float:
    """Return the shortest time of some runs, not counting a first one that may compile."""
    run()
    best, end = math.inf, time.perf_counter() + patience
    for _ in range(MOST_RUNS):
        start = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - start)
        if time.perf_counter() > end:
            break
    return best


def measure(workload: Workload, device: Device) -> str:
    """Time a workload on the default device, with its input already there, and then in NumPy."""
    is_software = device.kind == "software"
    side = workload.side // SOFTWARE_SHRINKAGE if is_software else workload.side
    patience = SOFTWARE_SECONDS if is_software else GPU_SECONDS
    host = numpy.random.default_rng(0).random((side, side)).astype(workload.dtype)

    def run() -> object:
        result = workload.function(x)  # work whose result is not held would be dropped
        wgarray.synchronize()
        return result

    with forcing_device(), proving_device():
        x = wgarray.array(host)
        ours = _best_time(run, patience)
    theirs = _best_time(lambda: workload.function(host), patience)
    size = f"{side} x {side}"
    return f"{size:>11}{1e3 * ours:12.3f}{1e3 * theirs:12.3f}{theirs / ours:10.3g}"

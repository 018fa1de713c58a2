"""Time wgarray beside NumPy, and beside CuPy and JAX where they are installed.

    python benchmarks/run.py [--shrink N] [--only PATTERN] [--alone] [--json FILE]

A time is the median over batches of calls, with one wait at the end of each batch. Every call is
started before the next is made, so lazy evaluation can neither drop nor share any of them. Each
library's answer is checked against NumPy's.
"""

import argparse
import importlib.util
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy
from workloads import WORKLOADS, Workload

import wgarray

WARM_UP_SECONDS = 0.3  # an idle GPU lowers its clocks
BATCHES = 9
BATCH_SECONDS = 0.03
MAX_CALLS = 200


class Library(NamedTuple):
    name: str
    version: str
    prepare: Callable[[Callable[..., Any]], Callable[..., Any]]  # a workload's function, for it
    upload: Callable[[Any], Any]
    wait: Callable[[Any], Any]
    download: Callable[[Any], Any] = numpy.asarray


def _started(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        result = function(wgarray, *inputs)
        wgarray.flush()
        return result

    return call


def libraries(with_peers: bool, with_jax: bool = True) -> list[Library]:
    found = [
        Library("NumPy", numpy.__version__, lambda f: partial(f, numpy), numpy.array, lambda _: 0),
        Library(
            "wgarray", wgarray.__version__, _started, wgarray.array, lambda _: wgarray.synchronize()
        ),
    ]
    if with_peers and importlib.util.find_spec("cupy"):
        import cupy

        def wait(_: Any) -> None:
            cupy.cuda.Device().synchronize()

        found.append(
            Library(
                "CuPy", cupy.__version__, lambda f: partial(f, cupy), cupy.array, wait, cupy.asnumpy
            )
        )
    if with_peers and with_jax and importlib.util.find_spec("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")

        def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
            return jax.jit(partial(function, jax.numpy))

        found.append(
            Library("JAX", jax.__version__, compiled, jax.numpy.array, jax.block_until_ready)
        )
    return found


def seconds_per_call(
    call: Callable[[], Any], wait: Callable[[Any], Any], repeat: bool = True
) -> dict[str, float]:
    """In batches, and for one call with its own wait."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / calls

    first = batch(1)
    if not repeat:
        return {"batched": first, "single": first}
    warm = time.perf_counter() + WARM_UP_SECONDS
    once = batch(1)
    while time.perf_counter() < warm:
        once = batch(4)
    batches = 1 if once > 10 * BATCH_SECONDS else BATCHES
    calls = max(1, min(MAX_CALLS, int(BATCH_SECONDS / once)))
    batched = statistics.median(batch(calls) for _ in range(batches))
    single = batched if calls == 1 else statistics.median(batch(1) for _ in range(BATCHES))
    return {"batched": batched, "single": single}


def measure(
    library: Library, workload: Workload, inputs: list[Any], repeat: bool = True
) -> tuple[Any, dict[str, float]]:
    """The answer, and `seconds_per_call`."""
    call = partial(library.prepare(workload.function), *map(library.upload, inputs))
    return library.download(call()), seconds_per_call(call, library.wait, repeat)


def agrees(got: Any, want: Any, rtol: float) -> bool:
    same_kind = (got.shape, got.dtype) == (want.shape, want.dtype)
    return same_kind and bool(abs(got - want).max() <= rtol * abs(want).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shrink", type=int, default=1, help="divide the long axes by this")
    parser.add_argument("--only", default="", help="run the work whose name matches this pattern")
    parser.add_argument("--json", help="also write the figures to this file")
    parser.add_argument("--alone", action="store_true", help="leave out CuPy and JAX")
    parser.add_argument("--once", action="store_true", help="time one call, just to check answers")
    options = parser.parse_args()
    os.environ.update(WGARRAY_FALLBACK="error", WGARRAY_PLACEMENT="device")

    peers, device = libraries(not options.alone), wgarray.zeros(1).device
    versions = {library.name: library.version for library in peers}
    print(f"{device.name} ({device.backend}, {device.driver});", versions)
    print(f"{'ms per call':34}" + "".join(f"{name:>10}" for name in versions), end="")
    rival = "CuPy" if "CuPy" in versions else "NumPy"
    print(f"{'vs ' + rival:>10}{'one call':>10}")
    rows, wrong = {}, []
    for workload in (w for w in WORKLOADS if re.search(options.only, w.name)):
        inputs, times, want = workload.inputs(options.shrink), {}, None
        for library in peers:
            got, times[library.name] = measure(library, workload, inputs, not options.once)
            want = got if want is None else want
            if not agrees(got, want, workload.rtol):
                wrong.append(f"{library.name} on {workload.name}")
        cells = [f"{1e3 * t['batched']:10.3f}" for t in times.values()]
        cells += [f"{times[rival][k] / times['wgarray'][k]:9.2f}x" for k in ("batched", "single")]
        print(f"{workload.name:34}" + "".join(cells), flush=True)
        rows[workload.name] = times
    if options.json:
        figures = {"device": device.name, "shrink": options.shrink, "versions": versions}
        with open(options.json, "w") as file:
            json.dump(figures | {"seconds": rows}, file, indent=1)
    if wrong:
        sys.exit("Answers that differ from NumPy's: " + "; ".join(wrong))


if __name__ == "__main__":
    main()

"""Time `jit` and `grad`: the host's cost of a replay, and whole functions beside `jax.jit`.

python benchmarks/transforms.py [--shrink N] [--alone] [--json FILE]

The method is that of `run.py`. A gradient is that of the sum of the squares of the result.
"""

import argparse
import json
import os
import pathlib
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
from run import agrees, libraries, measure
from workloads import WORKLOADS

import wgarray

CALLS = 12  # in a batch; few enough that the host never waits for the device


def replay_seconds(length: int, batches: int) -> tuple[int, float]:
    """The dispatches in one call of a chain that cannot fuse, and the host's time for it."""

    @wgarray.jit
    def chain(x: Any, weights: Any) -> Any:
        for step in range(length):
            x = x @ weights if step % 2 else wgarray.tanh(x)
        return x

    x, times = wgarray.ones((16, 16), "float32"), []
    for _ in range(batches):
        wgarray.synchronize()
        wgarray.reset_stats()
        start = time.perf_counter()
        for _ in range(CALLS):
            chain(x, x)
        times.append((time.perf_counter() - start) / CALLS)
    return wgarray.stats()["dispatches"] // CALLS, statistics.median(times)


def with_gradient(np: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    grad = wgarray.grad if np is wgarray else sys.modules["jax"].grad
    return grad(lambda x: (function(np, x) ** 2).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shrink", type=int, default=1, help="divide the long axes by this")
    parser.add_argument("--alone", action="store_true", help="leave out JAX")
    parser.add_argument("--json", help="also write the figures to this file")
    parser.add_argument("--once", action="store_true", help="time one call, just to check answers")
    options = parser.parse_args()
    figures: dict[str, Any] = {}
    os.environ.update(WGARRAY_FALLBACK="error", WGARRAY_PLACEMENT="device")

    print(wgarray.zeros(1).device)
    for length in (1, 10, 100, 250):
        count, seconds = replay_seconds(length, 1 if options.once else 60)
        figures[f"replay of {count}"] = seconds
        print(f"a replay of {count:3} dispatches: {1e6 * seconds:7.1f} µs on the host")

    _, ours, *peers = libraries(not options.alone)
    compiled = [ours._replace(prepare=lambda f: wgarray.jit(partial(f, wgarray)))]
    compiled += [library for library in peers if library.name == "JAX"]
    print(f"{'ms per call':34}" + "".join(f"{x.name:>10}{'gradient':>10}" for x in compiled))
    for work in (w for w in WORKLOADS if re.search("softmax|stencil|n-body", w.name)):
        inputs, cells = work.inputs(options.shrink), ""
        want = work.function(numpy, *inputs)
        backward = work._replace(function=lambda np, x, f=work.function: with_gradient(np, f)(x))
        gradients = []
        for library in compiled:
            got, seconds = measure(library, work, inputs, not options.once)
            gradient, more = measure(library, backward, inputs, not options.once)
            gradients.append(gradient)
            # By the mean, since rounding alone makes up the gradient through softmax's maximum.
            is_close = abs(gradient - gradients[0]).mean() <= 1e-4 * abs(gradient).mean()
            if not (agrees(got, want, work.rtol) and is_close):
                sys.exit(f"{library.name} has another answer for {work.name}")
            figures[f"{work.name}, {library.name}"] = seconds["batched"], more["batched"]
            cells += f"{1e3 * seconds['batched']:10.3f}{1e3 * more['batched']:10.3f}"
        print(f"{work.name:34}{cells}", flush=True)
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

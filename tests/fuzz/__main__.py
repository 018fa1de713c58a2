"""Runs seeded random programs on wgarray and on NumPy, and prints each difference, shrunk.

The programs run in worker processes. If one dies or hangs, that is a difference like any other.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed

from .families import run_family
from .running import PLACEMENTS, RUNNERS
from .worker import UNSPECIFIED

OUTCOMES = ("same", "different", UNSPECIFIED)
REPORT_EVERY = 200  # programs


def summary(counts):
    groups = (*OUTCOMES, "shaders"), PLACEMENTS, filter(counts.get, RUNNERS)
    return "; ".join(", ".join(f"{counts[name]} {name}" for name in names) for names in groups)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=int, help="the number of seeds")
    add("--family", type=int, default=20, help="how many seeds in a row share their operations")
    add("--length", type=int, default=14, help="statements in a program, apart from small steps")
    add("--mode", choices=RUNNERS, help="the transforms to run under; by default each family draws")
    add("--placement", choices=PLACEMENTS, help="where work runs; by default each family draws")
    add("--jobs", type=int, default=1, help="how many families run at a time")
    add("--patience", type=float, default=300, help="seconds after which a program has hung")
    options = parser.parse_args()
    os.environ.setdefault("WGARRAY_FALLBACK", "error")
    os.environ.setdefault("GALLIVM_PERF", "nopt")  # see tests/conftest.py
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    seeds = range(options.first, options.first + options.count)
    families = [list(x) for _, x in itertools.groupby(seeds, lambda seed: seed // options.family)]
    totals, reported = collections.Counter(), 0
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"))
    try:
        for future in as_completed([pool.submit(run_family, x, options) for x in families]):
            texts, counts = future.result()
            totals.update(counts)
            done = sum(totals[name] for name in OUTCOMES)
            if done == options.count or done >= reported + REPORT_EVERY:
                texts.append(f"# {done} programs: {summary(totals)}")
                reported = done
            for text in texts:
                print(text, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return totals["different"] > 0


if __name__ == "__main__":
    sys.exit(main())

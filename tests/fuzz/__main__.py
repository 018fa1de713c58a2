"""Runs seeded random programs on wgarray and on NumPy, and prints each difference, shrunk.

The programs run in a worker process. If it dies or hangs, that is a difference like any other.
"""

import argparse
import collections
import os
import sys

from .cases import generate
from .running import NEXT, RUNNERS
from .shrinking import shrink
from .worker import UNSPECIFIED, Worker


def report(worker, case, failure, siblings):
    """Return a short script that fails alike, with an earlier sibling if it needs its plans."""

    def fails(candidate):
        return (worker.run(candidate) or "").split(":")[0] == failure.split(":")[0]

    paired = [case._replace(lines=(*x.lines, NEXT, *case.lines)) for x in reversed(siblings)]
    if not failure.startswith("Hang") and (found := next(filter(fails, [case, *paired]), None)):
        case = shrink(found, fails)
        failure = worker.run(case) or failure
    else:
        failure += "\nNot shrunk: it hung, or it did not fail again."
    return "".join(f"# {line}\n" for line in failure.splitlines()) + case.script()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=int, help="the number of seeds")
    add("--family", type=int, default=20, help="how many seeds in a row share their operations")
    add("--length", type=int, default=14, help="statements in a program")
    add("--mode", choices=RUNNERS, help="the transforms to run under; by default each family draws")
    add("--patience", type=float, default=300, help="seconds after which a program has hung")
    options = parser.parse_args()
    os.environ.setdefault("WGARRAY_FALLBACK", "error")
    os.environ.setdefault("GALLIVM_PERF", "nopt")  # see tests/conftest.py

    worker, siblings, is_reported = Worker(options.patience), [], False
    modes, outcomes = collections.Counter(), collections.Counter(same=0, different=0)
    last = options.first + options.count - 1
    for seed in range(options.first, last + 1):
        if seed % options.family == 0:
            siblings, is_reported = [], False
        case = generate(seed, options.family, options.length, options.mode)
        failure = worker.run(case, keep_plans=True)
        outcome = {None: "same", UNSPECIFIED: UNSPECIFIED}.get(failure, "different")
        outcomes[outcome] += 1
        modes[case.mode] += outcome != UNSPECIFIED
        if outcome == "different":
            text = (
                f"# {failure.splitlines()[0]}"
                if is_reported
                else report(worker, case, failure, siblings)
            )
            print(f"# seed {seed}\n{text}\n", flush=True)
            is_reported = True
        siblings.append(case)
        if seed == last or (seed + 1) % 200 == 0:
            counts = ", ".join(f"{n} {name}" for name, n in outcomes.items())
            print(
                f"# to seed {seed}: {counts}; {worker.compiles} shaders; {dict(modes)}", flush=True
            )
    worker.stop()
    return outcomes["different"] > 0


if __name__ == "__main__":
    sys.exit(main())

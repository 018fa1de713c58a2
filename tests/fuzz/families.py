"""Runs the seeds of one family in a worker, and shrinks the first difference among them."""

import collections
import functools

from .cases import generate
from .running import NEXT
from .shrinking import shrink
from .worker import UNSPECIFIED, Worker

_worker = functools.cache(Worker)  # each job keeps one, and so the shaders that it has compiled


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


def run_family(seeds, options):
    """Return the text of each difference, and counts of outcomes, shaders, modes and placements."""
    worker, siblings, texts = _worker(options.patience), [], []
    counts = collections.Counter(shaders=-worker.compiles)
    for seed in seeds:
        case = generate(
            seed, options.family, options.length, options.mode, placement=options.placement
        )
        failure = worker.run(case, keep_plans=True)
        outcome = {None: "same", UNSPECIFIED: UNSPECIFIED}.get(failure, "different")
        counts.update([outcome] if outcome == UNSPECIFIED else [outcome, case.mode, case.placement])
        if outcome == "different":
            text = (
                f"# {failure.splitlines()[0]}" if texts else report(worker, case, failure, siblings)
            )
            texts.append(f"# seed {seed}\n{text}\n")
        siblings.append(case)
    counts["shaders"] += worker.compiles
    return texts, counts

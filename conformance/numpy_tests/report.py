"""The counts for each file and for each class of failure, as Markdown tables."""

import collections
from collections.abc import Iterable, Mapping, Sequence

from conformance.numpy_tests.journal import Journal, Outcome
from conformance.numpy_tests.known_failures import Rule, rule_for, unexplained

COLUMNS = ("Tests", "Passed", "Passed with shaders", "Failed", "Skipped", "Not run")


def show(journals: Mapping[str, Journal], rules: Sequence[Rule]) -> bool:
    """Print the report, and return whether every test has run and every failure is explained."""
    by_file = {file: journal.outcomes() for file, journal in journals.items()}
    outcomes = [x for found in by_file.values() for x in found]
    failed = [x for x in outcomes if x.problems]
    for outcome in failed:
        for problem in unexplained(outcome, rules):
            print(f"Unexplained: {outcome.test}\n    {problem}")
    rows = [(f"`{file}`", *_counts(found)) for file, found in by_file.items()]
    _print_table(("File", *COLUMNS), [*rows, ("All", *_counts(outcomes))])
    classes = collections.Counter(_class_of(x, rules) for x in failed)
    _print_table(("Class", "Failed"), sorted(classes.items()))
    is_whole = all(by_file.values()) and not _counts(outcomes)[-1]
    return is_whole and "Unexplained" not in classes


def _class_of(outcome: Outcome, rules: Sequence[Rule]) -> str:
    """Return the class of a test's first problem, provided that all its problems have one."""
    first = rule_for(outcome.test, outcome.problems[0], rules)
    return "Unexplained" if first is None or unexplained(outcome, rules) else first.kind


def _counts(outcomes: Sequence[Outcome]) -> tuple[int, ...]:
    states = collections.Counter(x.state for x in outcomes)
    on_device = sum(x.state == "passed" and x.used_device for x in outcomes)
    not_run = states["waiting"] + states["started"]
    return len(outcomes), states["passed"], on_device, states["failed"], states["skipped"], not_run


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for name, *counts in rows:
        print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |")

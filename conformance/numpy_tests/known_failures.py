"""The rules in known_failures.txt, which put failures into classes."""

import dataclasses
import pathlib
import re
from collections.abc import Sequence

from conformance.numpy_tests.journal import Outcome

PATH = pathlib.Path(__file__).with_suffix(".txt")


@dataclasses.dataclass(frozen=True)
class Rule:
    """A problem that some tests are known to have.

    Attributes:
        kind: The name of its class.
        tests: What the test's name must contain.
        problem: What the failed statement and its exception must contain.
    """

    kind: str
    tests: re.Pattern[str]
    problem: re.Pattern[str]


def load(path: pathlib.Path = PATH) -> list[Rule]:
    """Read the rules. The head of the file explains its form."""
    rules, kind = [], ""
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            kind = line.strip("[]")
        elif line and not line.startswith("#"):
            names, problem = line.split(maxsplit=1)
            tests = "|".join(re.escape(x).replace(r"\*", ".*") for x in names.split(","))
            rules.append(Rule(kind, re.compile(rf"(^|::)({tests})(::|\[|$)"), re.compile(problem)))
    return rules


def rule_for(test: str, problem: str, rules: Sequence[Rule]) -> Rule | None:
    """Return the first rule that explains one problem of a test."""
    return next((x for x in rules if x.tests.search(test) and x.problem.search(problem)), None)


def unexplained(outcome: Outcome, rules: Sequence[Rule]) -> list[str]:
    """Return those problems of a test that no rule explains."""
    return [x for x in outcome.problems if rule_for(outcome.test, x, rules) is None]

"""Makes a failing case as short as it can be while it still fails."""

import re

import numpy

from .names import Unspecified, namespace
from .running import DERIVATIVES, NEXT, InvalidProgram, difference, quietly, run


def _without(lines, place):
    """Remove a line, and every later one that needs its variable."""
    gone, kept = set(), list(lines[:place])
    for number, line in enumerate(lines[place:]):
        if line == NEXT and number:
            gone = set()
        if number == 0 or gone & set(re.findall(r"\bv\d+\b", line)):
            gone.update(re.findall(r"^(v\d+) = ", line))
        else:
            kept.append(line)
    return tuple(kept)


def _as_input(case, place):
    """Replace a computed variable by an input, so that the lines it came from can go."""
    lines, names = list(case.lines), namespace(numpy)
    found = re.match(r"(v\d+) = (?!data)", lines[place])
    if found:
        with quietly():
            try:
                exec("\n".join(lines[: place + 1]), names)
            except Exception:
                return case.lines
        x, style = names[found[1]], "smooth" if case.mode in DERIVATIVES else "tame"
        seed = found[1][1:]  # a seed also names its input, so no two may share one
        lines[place] = f"{found[1]} = data({seed}, {x.shape}, '{x.dtype}', '{style}')"
    return tuple(lines)


def shrink(case, fails=difference):
    def better(**change):
        candidate = case._replace(**change)
        return candidate if candidate != case and fails(candidate) else case

    for _ in range(2):
        for place in reversed(range(len(case.lines))):
            case = better(lines=_without(case.lines, place))
            if place < len(case.lines):
                case = better(lines=_as_input(case, place))
    for simpler in (
        {"short_stream": False},
        {"fuse": True},
        {"reuse": True},
        {"placement": "device"},
    ):
        case = better(**simpler)
    return case if case.mode in DERIVATIVES else better(mode="plain")


def assert_agrees(case):
    """Assert that wgarray gives NumPy's results on a case, and that there were some to compare."""
    try:
        compared = run(case)
    except (Unspecified, InvalidProgram) as error:
        raise AssertionError(f"nothing was compared in:\n{case.script()}") from error
    except Exception as error:
        raise AssertionError(shrink(case).script()) from error
    assert compared, f"nothing was compared in:\n{case.script()}"

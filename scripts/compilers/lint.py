"""Finds in WGSL what a target's compiler is known to refuse, or to take too long over."""

import re
from collections.abc import Iterator

from wgarray._codegen.target import Target

# FXC took about 10 s over 5,000 statements of emulated float64, and its time grows with the square.
MOST_FXC_STATEMENTS = 6000

_FUNCTION = re.compile(r"^fn (\w+)\((?:[^\n]*\}$|.*?^\})", re.M | re.S)
_VARIABLE_BOUND = re.compile(r"for \(var (\w+)[^;]*; \1 <=? (?![\du() *]+;)[^;]*;")


def inlined_statements(text: str) -> int:
    """Return the number of statements in the last function, once every call is inlined."""
    counts: dict[str, int] = {}
    for function in _FUNCTION.finditer(text):
        calls = re.findall(r"(\w+)\(", function[0])
        counts[function[1]] = function[0].count(";") + sum(counts.get(x, 0) for x in calls)
    return list(counts.values())[-1]


def _bytes_of(kind: str) -> int:
    if array := re.fullmatch(r"array<(.*), (\d+)u?>", kind):
        return _bytes_of(array[1]) * int(array[2])
    if vector := re.fullmatch(r"vec(\d)<(.*)>", kind):
        return _bytes_of(vector[2]) * (2 if vector[1] == "2" else 4)
    return 8 if "64" in kind else 4


def _beyond_limits(text: str, target: Target) -> Iterator[str]:
    shared = sum(map(_bytes_of, re.findall(r"var<workgroup> \w+: (.*);", text)))
    fields = re.search(r"struct Params \{(.*)\}", text)
    immediates = 4 * fields[1].count(":") if fields and "var<immediate>" in text else 0
    for what, used, most in [
        ("bytes of workgroup memory", shared, target.workgroup_bytes),
        ("bytes of immediates", immediates, target.immediate_bytes),
        ("storage bindings", text.count("var<storage"), target.max_bindings),
    ]:
        if used > most:
            yield f"it has {used} {what}, and the target allows {most}"


def _unsuited_to_fxc(text: str) -> Iterator[str]:
    if "Barrier()" in text and (loop := _VARIABLE_BOUND.search(text)):
        yield f"FXC may refuse its barriers, because of the bound in `{loop[0]}`"
    if (count := inlined_statements(text)) > MOST_FXC_STATEMENTS:
        yield f"FXC would take too long over its {count} inlined statements"


def complaints(text: str, target: Target) -> list[str]:
    """Return what is wrong with a shader for a target. Nothing is compiled."""
    text = re.sub(r"//.*", "", text)
    found = list(_beyond_limits(text, target))
    if not target.float64 and re.search(r"\bf64\b|\dlf\b", text):
        found.append("it uses f64, which the target lacks")
    if not target.int64 and re.search(r"\b[iu]64\b|\dl[iu]\b", text):
        found.append("it uses 64-bit integers, which the target lacks")
    if not target.subgroups and re.search(r"\bsubgroup", text):
        found.append("it uses subgroups, which the target lacks")
    if target.through_fxc:
        found += _unsuited_to_fxc(text)
    return found

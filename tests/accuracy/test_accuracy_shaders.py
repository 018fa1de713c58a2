"""No shader calls one of WGSL's transcendental builtins, whose accuracy is the driver's choice."""

import re

from accuracy_cases import CASES, COMPLEXES, FLOATS
from accuracy_compare import on_device
from accuracy_inputs import operands

BUILTIN = re.compile(r"\b(exp2?|log2?|pow|a?(?:sin|cos|tan)h?|atan2|degrees|radians)\s*\(")


def builtins_in(source):
    return set(BUILTIN.findall(re.sub(r"//.*", "", source)))


def test_the_pattern_tells_builtins_from_our_functions():
    assert builtins_in("let y = f32_exp(x) + atanh (x) * log2(x); // sin(x)") == {"atanh", "log2"}


def test_no_transcendental_builtin(stream):
    for case in CASES:
        if case.promise in ("real", "complex") and case.dtypes[0] in FLOATS + COMPLEXES:
            on_device(case, [x[:64] for x in operands(case)])
    sources = stream.runtime.compiled_shaders()
    assert sources
    assert set().union(*map(builtins_in, sources)) == set()

"""No shader calls one of WGSL's transcendental builtins, whose accuracy is the driver's choice."""

import re

import pytest
from accuracy_cases import CASES, COMPLEXES, FLOATS
from accuracy_inputs import operands

import wgarray as wg
from wgarray._engine.program import Program

pytestmark = pytest.mark.optimised

BUILTIN = re.compile(r"\b(exp2?|log2?|pow|a?(?:sin|cos|tan)h?|atan2|degrees|radians)\s*\(")


def builtins_in(source):
    return set(BUILTIN.findall(re.sub(r"//.*", "", source)))


def test_the_pattern_tells_builtins_from_our_functions():
    assert builtins_in("let y = f32_exp(x) + atanh (x) * log2(x); // sin(x)") == {"atanh", "log2"}


def sources_of(case, stream):
    """Return the shaders of a case. They are compiled, but Mesa makes no code until they run."""
    results = getattr(wg, case.name)(*(wg.array(x[:64]) for x in operands(case)))
    plan = stream.plans.make(Program(stream.nodes, ())).plan
    assert plan.dispatches, results
    return [dispatch.source.text for dispatch in plan.dispatches]


def test_no_transcendental_builtin(stream):
    sources = stream.runtime.compiled_shaders()  # those of the earlier tests
    for case in CASES:
        if case.promise in ("real", "complex") and case.dtypes[0] in FLOATS + COMPLEXES:
            sources += sources_of(case, stream)
    assert set().union(*map(builtins_in, sources)) == set()

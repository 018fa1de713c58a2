"""The yardsticks themselves: the two references agree, and wrong answers measure as wrong."""

import math

import numpy
import pytest
from accuracy_cases import cases
from accuracy_compare import is_subnormal
from accuracy_errors import errors_of
from accuracy_inputs import operands, quiet
from accuracy_reference import NAIVE_IF_COMPLEX, by_mpmath, by_wider_type

pytestmark = [pytest.mark.optimised, pytest.mark.native_only]

NARROW = [
    case
    for case in cases("real") + cases("complex")
    if case.loop[0] == case.dtypes[-1]
    and case.dtypes[-1] in ("float32", "complex64")
    and not (case.promise == "complex" and case.name in NAIVE_IF_COMPLEX)
]


@pytest.mark.parametrize("case", NARROW, ids=str)
@quiet
def test_mpmath_agrees_with_the_wider_type(case):
    arrays = operands(case)
    usable = numpy.all([numpy.isfinite(x) & (x != 0) & ~is_subnormal(x) for x in arrays], axis=0)
    chosen = numpy.random.default_rng(8).choice(numpy.flatnonzero(usable), 60)
    first, second = (
        numpy.array(
            [part.rounded("float64") for part in by(case.name, [x[chosen] for x in arrays])]
        )
        for by in (by_mpmath, by_wider_type)
    )
    size = abs(first).max(axis=0)
    if case.name.startswith("logaddexp"):
        size += abs(numpy.maximum(*arrays)[chosen])
    near = abs(first - second) <= 1e-12 * size + 1e-300
    assert (near | (first == second) | (numpy.isnan(first) & numpy.isnan(second))).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_errors_are_counted_in_ulp(dtype):
    eps, inf = float(numpy.finfo(dtype).eps), math.inf
    rows = [(8, 2, 0), (8, 2 + 10 * eps, 5), (8, 2 - eps, 0.5), (-0.0, -0.0, 0), (inf, inf, 0)]
    rows += [(-0.0, 0.0, inf), (8, math.nan, inf), (8, inf, inf), (inf, 2, inf), (math.nan, 2, inf)]
    x, got, errors = numpy.array(rows, dtype).T
    numpy.testing.assert_allclose(errors_of("cbrt", [x], got)[1], errors, atol=0.01)

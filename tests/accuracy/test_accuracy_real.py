"""The inexact real functions: 4 ulp, or 1 in float16, with NumPy's special values."""

import math
from fractions import Fraction

import numpy
import pytest
from accuracy_cases import FLOATS, cases
from accuracy_compare import assert_all, assert_bits, is_subnormal, same_or_flushed
from accuracy_errors import Measurement, bound, errors_of, measure
from accuracy_inputs import quiet, singles

import wgarray as wg

pytestmark = pytest.mark.optimised


@pytest.mark.parametrize("case", cases("real"), ids=str)
def test_error(case):
    measure(case).assert_within(bound(case), case)


def representable_powers(dtype):
    """Return bases, exponents and results, all of which the dtype holds exactly."""
    info = numpy.finfo(dtype)
    least, most = Fraction(float(info.tiny)), Fraction(float(info.max))
    rows = [(2.0, n, 2.0**n) for n in range(info.minexp, info.maxexp)]
    for root in [*range(-30, 0), *range(1, 31), 0.5, -0.25, 1.5, -2.5, 100, 255, 1001]:
        for n in range(-40, 41):
            power = Fraction(root) ** n
            if least <= abs(power) <= most and Fraction(float(dtype.type(power))) == power:
                rows.append((root, n, float(power)))
                if 0 < root <= 30:
                    rows.append((root * root, n / 2, float(power)))
    return numpy.array(rows, dtype).T.copy()


@pytest.mark.parametrize("dtype", FLOATS)
def test_power_is_exact_where_the_answer_is_representable(dtype):
    x, y, want = representable_powers(numpy.dtype(dtype))
    assert_bits(wg.power(wg.array(x), wg.array(y)), want, "power", (x, y))
    for n in (1, 2, 3, 4, 5, -2, 1.5, -0.5, -1.5):
        at = y == n
        assert_bits(wg.array(x[at]) ** n, want[at], f"x ** {n}", (x[at],))
    assert_bits(10.0 ** wg.array(y[x == 10]), want[x == 10], "10 ** y", (y[x == 10],))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent, name", [(0.5, "sqrt"), (2, "square"), (-1, "reciprocal")])
@quiet
def test_scalar_exponents_that_are_exact_functions(dtype, exponent, name):
    x = singles(dtype)[~is_subnormal(singles(dtype))]
    got, want = numpy.asarray(wg.array(x) ** exponent), getattr(numpy, name)(x)
    assert got.dtype == want.dtype
    assert_all(same_or_flushed(got, want), f"x ** {exponent}", (x,), got, want)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [0, 1, 3, 4, 7, -2, -0.5, 1.5, -1.5, 2.5, math.inf])
def test_other_scalar_exponents(dtype, exponent):
    x = singles(dtype)[~is_subnormal(singles(dtype))][:: 1 if dtype == "float16" else 5]
    arrays, got = [x, numpy.full_like(x, exponent)], numpy.asarray(wg.array(x) ** exponent)
    assert got.dtype == dtype
    found = Measurement(arrays, got, *errors_of("power", arrays, got))
    found.assert_within(1 if dtype == "float16" else 4, f"x ** {exponent}")

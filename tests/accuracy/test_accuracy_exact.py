"""Every ufunc whose result is exact gives NumPy's bits, and refuses the dtypes NumPy refuses."""

import numpy
import pytest
from accuracy_cases import INTEGERS, UFUNCS, cases
from accuracy_compare import (
    as_tuple,
    assert_all,
    flushed,
    flushed_readings,
    is_subnormal,
    on_device,
    same_bits,
    same_or_flushed,
)
from accuracy_inputs import operands, quiet

import wgarray as wg

pytestmark = pytest.mark.optimised

SELECTIONS = {"maximum", "minimum", "fmax", "fmin"}


def expected(case, arrays):
    results = as_tuple(case.ufunc(*arrays))
    if case.name == "reciprocal" and results[0].dtype.kind in "iu":
        return (numpy.where(arrays[0] == 0, 0, results[0]),)  # undefined in NumPy
    return results


def with_flushed_step(case, arrays):
    """Yield where normal operands lead to a subnormal before the last step, with the results."""
    if case.loop[0].kind != "f" or case.loop[0].itemsize == 2:
        return
    x, y = arrays[0].astype(case.loop[0]), arrays[-1]
    if case.name in ("floor_divide", "remainder", "divmod"):
        # NumPy's steps with the C remainder as zero, though a test of its bits may find a sign.
        involved, unlike = is_subnormal(numpy.fmod(x, y)), (x < 0) != (y < 0)
        for step in (numpy.zeros_like(x), unlike.astype(x.dtype)):
            ratio = x / y - step
            quotient = numpy.floor(ratio) + (ratio - numpy.floor(ratio) > 0.5)
            results = [numpy.copysign(quotient, x / y), numpy.copysign(step * y, y)]
            yield involved, results[1:] if case.name == "remainder" else results
    elif case.name in ("multiply", "divide", "ldexp"):
        # A result just below the least normal number may be flushed before it is rounded up.
        below = abs(case.ufunc(2 * x, y)) < 2 * numpy.finfo(x.dtype).tiny
        yield below & numpy.isfinite(2 * x), [0 * case.ufunc(x, y)]


@quiet
def matches(case, arrays, results, number):
    """Return where one of the results is right."""
    got, signed_zeros = results[number], case.name not in SELECTIONS
    good = same_or_flushed(got, expected(case, arrays)[number], signed_zeros)
    if case.name == "nextafter" and got.dtype == "float16":
        # Between two zeros, NumPy 2.4 returns the first and NumPy 2.5 the second.
        good |= (arrays[0] == 0) & (arrays[1] == 0) & (got == 0)
    for where, read in flushed_readings(arrays):
        # A selection may compare its operands as zeros and still return one of them whole.
        seen = flushed(got[where]) if case.name in SELECTIONS else got[where]
        good[where] |= same_or_flushed(seen, expected(case, read)[number], signed_zeros)
    for involved, others in with_flushed_step(case, arrays):
        good |= involved & same_bits(got, others[number])
    return good


def marked(case):
    """Mark an exact case with no 64-bit dtype, whose shader is the same on every feature set."""
    dtypes = {numpy.dtype(x).name for x in (*case.dtypes, *case.loop)}
    is_narrow = dtypes.isdisjoint(["int64", "uint64", "float64", "complex128"])
    return pytest.param(case, marks=[pytest.mark.native_only] * is_narrow, id=str(case))


@pytest.mark.parametrize("case", list(map(marked, cases("exact"))))
@quiet
def test_numpys_bits(case):
    arrays = operands(case)
    results = on_device(case, arrays)
    for number, want in enumerate(expected(case, arrays)):
        good = matches(case, arrays, results, number)
        assert_all(good, f"{case}, result {number}", arrays, results[number], want)


@pytest.mark.parametrize("case", cases("refused"), ids=str)
def test_refused_dtypes(case):
    arrays = [wg.array(numpy.ones(3, dtype)) for dtype in case.dtypes]
    with pytest.raises(TypeError):
        getattr(wg, case.name)(*arrays)


def test_every_alias_is_the_same_ufunc():
    names = [name for name, value in vars(numpy).items() if isinstance(value, numpy.ufunc)]
    names = [name for name in names if getattr(numpy, name).__name__ in UFUNCS]
    assert [n for n in names if getattr(wg, n) is not getattr(wg, getattr(numpy, n).__name__)] == []


@pytest.mark.parametrize("dtype", [name for name in INTEGERS if name[0] == "i"])
def test_negative_integer_powers_raise(dtype):
    x = wg.array([1, 2, 3], dtype)
    for base, exponent in [(x, -1), (x, wg.array([2, -1, 0], dtype)), (2, x - 2)]:
        with pytest.raises(ValueError, match="negative integer powers"):
            wg.power(base, exponent)

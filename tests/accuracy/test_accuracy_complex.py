"""Complex functions and arithmetic: 8 ulp of the modulus, branch cuts and special values.

`power` is measured where |y log x| is at most `COMPLEX_POWER_LIMIT`, and `exp2` where the
imaginary part is at most `COMPLEX_EXP2_LIMIT` in size. The others are measured everywhere.
"""

import math

import numpy
import pytest
from accuracy_annex_g import FUNCTIONS, allowed
from accuracy_cases import COMPLEXES, case_of, cases
from accuracy_compare import assert_all, is_subnormal, on_device, parts, same_bits
from accuracy_errors import Measurement, bound, errors_of, measure
from accuracy_inputs import complex_of, cross, operands, quiet

pytestmark = pytest.mark.optimised

NAN = complex(math.nan, math.nan)


def grid(dtype, *values):
    values = numpy.array([*values, *(-v for v in values), math.nan])
    return complex_of(*cross(values, values), dtype)


def close(got, want):
    """Return where values agree: zeros, infinities and NaN exactly, and others to 8 ulp."""
    near = abs(got - want) <= 8 * numpy.spacing(abs(want).astype(got.dtype))
    return same_bits(got, want) | (near & (want != 0))


@pytest.mark.parametrize("case", cases("complex"), ids=str)
def test_error(case):
    measure(case).assert_within(bound(case), case)


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", FUNCTIONS)
@quiet
def test_infinities_and_nan(name, dtype):
    z = grid(dtype, 0.0, 0.5, 1, 2, 4, 5, 1000, math.inf)
    z = z[~numpy.isfinite(z)]
    (got,) = on_device(case_of(name, dtype), (z,))
    choices = [allowed(name, v.real, v.imag) for v in z.tolist()]
    first, last = (numpy.array([[p[i] for p in pair] for pair in choices]).T for i in (0, -1))
    good = [close(part, a) | close(part, b) for part, a, b in zip(parts(got), first, last)]
    assert_all(good[0] & good[1], name, (z,), got, complex_of(*first, dtype))


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", FUNCTIONS)
@quiet
def test_both_sides_of_the_axes(name, dtype):
    """Every cut lies on an axis. There the sign of a zero picks the side, and zeros stay signed."""
    case = case_of(name, dtype)
    z = grid(dtype, 0.0, 1e-20, 0.5, 1, 1.25, 2, 4, 5, 50)
    z = z[numpy.isfinite(z) & ((z.real == 0) | (z.imag == 0))]
    (got,) = on_device(case, (z,))
    Measurement([z], got, *errors_of(name, [z], got)).assert_within(8, name)
    want = case.ufunc(z.astype("complex128"))
    re, im = ((b != 0) | same_bits(a, b) for a, b in zip(parts(got), parts(want)))
    # No standard gives a sign to the zero real part of these two, and NumPy's formulas cancel.
    assert_all((re | (name in ("expm1", "log1p"))) & im, name, (z,), got, want)


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("name", ["multiply", "divide", "square", "reciprocal"])
@quiet
def test_arithmetic_with_infinities_and_nan(name, dtype):
    """The Array API leaves these open, so NumPy's answer is right, and so is Annex G's."""
    case, z = case_of(name, dtype), grid(dtype, 0.0, 1, math.inf)
    arrays = cross(z, z) if len(case.dtypes) == 2 else (z,)
    (got,), want = on_device(case, arrays), case.ufunc(*arrays)
    x, y = numpy.ones_like(z) if name == "reciprocal" else arrays[0], arrays[-1]
    size_x, size_y = (numpy.hypot(v.real, v.imag) for v in (x, y))
    size = size_x * size_y if name in ("multiply", "square") else size_x / size_y
    annex_g = (numpy.isinf(size) & numpy.isinf(got)) | ((size == 0) & (got == 0))
    assert_all(same_bits(got, want, signed_zeros=False) | annex_g, name, arrays, got, want)


@pytest.mark.parametrize("dtype", COMPLEXES)
@quiet
def test_absolute_and_sign_with_infinities_and_nan(dtype):
    (z,) = operands(case_of("sign", dtype))
    z = z[(~numpy.isfinite(z) | (z == 0)) & ~is_subnormal(z)]
    (size,), want = on_device(case_of("absolute", dtype), (z,)), numpy.hypot(z.real, z.imag)
    assert_all(same_bits(size, want), "absolute", (z,), size, want)
    # NumPy lets an infinite part hide a NaN, and the Array API does not.
    want = numpy.where(numpy.isnan(z), NAN, numpy.sign(z))
    (sign,) = on_device(case_of("sign", dtype), (z,))
    assert_all(same_bits(sign, want, signed_zeros=False), "sign", (z,), sign, want)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_special_powers(dtype):
    rows = [(z, 0, 1) for z in grid(dtype, 0.0, 2, math.inf)]
    rows += [(0, y, 0) for y in (1, 2, 0.5, 3 + 1j)] + [(1, y, 1) for y in (2.5, -7, 1j)]
    rows += [(NAN, 2.5, NAN), (2, NAN, NAN), (0, -1, NAN), (0, 1j, NAN)]
    rows += [(1j, 2, -1), (1 + 1j, 2, 2j), (1 + 2j, 3, -11 - 2j), (2j, -1, -0.5j), (-3, 3, -27)]
    x, y, want = numpy.array(rows, dtype).T.copy()
    (got,) = on_device(case_of("power", dtype), (x, y))
    assert_all(same_bits(got, want, signed_zeros=False), "power", (x, y), got, want)

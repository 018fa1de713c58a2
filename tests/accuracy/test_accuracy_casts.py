"""Casts between all dtypes: NumPy's bits in range, and one defined result out of range."""

import math

import numpy
import pytest
from accuracy_cases import DTYPES, FLOATS, INTEGERS
from accuracy_compare import assert_all, assert_bits, flushed, same_or_flushed
from accuracy_inputs import SWEEP, complex_of, join, neighbours, quiet, random_bits, singles

import wgarray as wg

pytestmark = [
    pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning"),
    pytest.mark.optimised,
]


def integer_ties(dtype):
    """Return integers halfway between two floats, and their neighbours, where roundings differ."""
    rng, info, values = numpy.random.default_rng(5), numpy.iinfo(dtype), []
    for digits in (11, 24, 53):
        for shift in range(info.bits - digits):
            for n in rng.integers(2 ** (digits - 1), 2**digits, 6).tolist() + [2**digits - 1]:
                values += [s * (((2 * n + 1) << shift) + d) for s in (1, -1) for d in (-1, 0, 1)]
    return numpy.array([n for n in values if info.min <= n <= info.max], dtype)


def float_ties(dtype):
    """Return floats halfway between two narrower ones, and the limits of the integers."""
    rng, pieces = numpy.random.default_rng(6), []
    for narrow in ("float16", "float32"):
        x = join(narrow, random_bits(narrow, rng, 2 * SWEEP), [0, 2.0**-14, 2.0**-24])
        info = numpy.finfo(narrow)
        pieces.append(x.astype("float64") + numpy.spacing(x).astype("float64") / 2)
        pieces.append([(float(info.max) + 2.0**info.maxexp) / 2])
    limits = [2.0**n + step for n in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0, 1)]
    return neighbours(join(dtype, *pieces, limits, numpy.negative(limits)))


@quiet
def sources(dtype):
    x = singles(dtype)
    if x.dtype.kind == "c":
        ties = float_ties(x.real.dtype)
        return join(dtype, x, complex_of(ties, ties[::-1]))
    if x.itemsize <= 2:
        return x
    return join(dtype, x, float_ties(dtype) if x.dtype.kind == "f" else integer_ties(dtype))


def fits(x, target):
    if x.dtype.kind not in "fc" or target not in INTEGERS:
        return numpy.ones(x.shape, bool)
    info, whole = numpy.iinfo(target), numpy.trunc(x.real.astype("float64"))
    return (whole >= float(info.min)) & (whole < float(info.max + 1))


@pytest.mark.parametrize("source", DTYPES)
@quiet
def test_in_range(source):
    x = sources(source)
    device = wg.array(x)
    for target in DTYPES:
        got, want = numpy.asarray(device.astype(target)), x.astype(target)
        assert got.dtype == target
        good = same_or_flushed(got, want) | same_or_flushed(got, flushed(x).astype(target))
        if x.dtype.kind in "fc" and target in ("float32", "complex64"):
            # A value just below the least normal number may be flushed before it is rounded up.
            small = [abs(part) < 2.0**-126 for part in (x.real, x.imag)]
            re, im = (numpy.where(s, 0 * part, part) for s, part in zip(small, (x.real, x.imag)))
            good |= same_or_flushed(got, complex_of(re, im).astype(target))
        assert_all(good | ~fits(x, target), f"{source} to {target}", (x,), got, want)


def saturated(value, target):
    """Return the defined result of a cast to an integer that is out of range.

    NaN gives 0. Wide targets saturate; narrow ones saturate to int32 and then wrap.
    """
    info = numpy.iinfo(target if numpy.dtype(target).itemsize >= 4 else "int32")
    return 0 if math.isnan(value) else int(max(info.min, min(value, info.max)))


@pytest.mark.parametrize("source", FLOATS)
@quiet
def test_out_of_range(source):
    every = sources(source)
    for target in INTEGERS:
        x = every[~fits(every, target)]
        want = numpy.array([saturated(v, target) % 2**64 for v in x.tolist()], "uint64")
        assert_bits(wg.array(x).astype(target), want.astype(target), f"to {target}", (x,))

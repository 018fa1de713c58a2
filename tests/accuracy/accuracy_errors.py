"""The error of an inexact function, in units in the last place of the true result's modulus."""

from typing import NamedTuple

import numpy
from accuracy_cases import ARITHMETIC
from accuracy_compare import assert_all, flushed_readings, is_subnormal, on_device, parts
from accuracy_inputs import complex_of, operands, quiet
from accuracy_reference import Precise, needs_mpmath, reference

import wgarray as wg

MPMATH_SAMPLE = 1200  # inputs; each takes 0.1 to 1 ms


def bound(case):
    """Return the promised error in ulp."""
    return 8 if case.promise == "complex" else 1 if case.loop[-1] == "float16" else 4


class Measurement(NamedTuple):
    arrays: list[numpy.ndarray]
    got: numpy.ndarray
    want: numpy.ndarray
    errors: numpy.ndarray

    def assert_within(self, limit, label):
        assert_all(self.errors <= limit, label, *self)


def _modulus_exponent(true):
    largest = numpy.max([part.exponent for part in true], axis=0)
    squares = sum(numpy.ldexp(part.high, part.exponent - largest) ** 2 for part in true)
    return largest + (squares >= 1)


def _part_error(got, true, unit):
    """Return the error in ulp of a number whose exponent is `unit`.

    A wrong NaN or infinity is infinitely wrong.
    """
    info, want = numpy.finfo(got.dtype), true.rounded(got.dtype)
    scaled = numpy.ldexp(got.astype("float64"), -unit)
    # At the very top of the range, infinity counts as the next float.
    at_top = numpy.isinf(got) & (true.exponent == info.maxexp)
    scaled = numpy.where(at_top, numpy.ldexp(numpy.sign(scaled), info.maxexp - unit), scaled)
    high, low = (numpy.ldexp(x, true.exponent - unit) for x in (true.high, true.low))
    error = abs(scaled - high - low) * 2.0 ** (info.nmant + 1)
    error[numpy.isnan(error) | (numpy.isfinite(got) & (true.exponent > info.maxexp + 1))] = (
        numpy.inf
    )
    error[(numpy.isinf(got) & (got == want)) | (numpy.isnan(got) & numpy.isnan(want))] = 0
    if got.itemsize > 2:
        just_below_normal = numpy.nextafter(want, 0)
        error[(got == 0) & (is_subnormal(want) | is_subnormal(just_below_normal))] = 0
    return error


def _has_subnormal_product(arrays):
    tiny = numpy.finfo(arrays[0].dtype).tiny
    products = [(a, b) for a in parts(arrays[0]) for b in parts(arrays[-1])]
    return numpy.any([(abs(a * b) <= tiny) & (a != 0) & (b != 0) for a, b in products], axis=0)


@quiet
def errors_of(name, arrays, got):
    """Return the rounded true results and `got`'s errors. Operands have the loop's dtype."""
    info, true = numpy.finfo(got.dtype), reference(name, arrays)
    rounded = [part.rounded(info.dtype) for part in true]
    want = complex_of(*rounded, got.dtype) if len(true) == 2 else rounded[0]
    unit = _modulus_exponent(true)
    cancels = name in ("logaddexp", "logaddexp2")
    if cancels:
        unit = numpy.maximum(unit, Precise.of(numpy.maximum(*arrays).astype("float64")).exponent)
    unit = numpy.maximum(unit, info.minexp + 1)
    errors = [_part_error(*pair, unit) for pair in zip(parts(got), true)]
    if len(true) == 1:
        if cancels:
            # The smaller term of the sum may be subnormal, and flushed.
            exp = numpy.exp if name == "logaddexp" else numpy.exp2
            term = exp(-abs(arrays[0] - arrays[1]))
            errors[0][is_subnormal(term) & (got == numpy.maximum(*arrays))] = 0
        else:
            errors[0][(got == 0) & (numpy.signbit(got) != numpy.signbit(want))] = numpy.inf
            errors[0][(true[0].high == 0) & (got != 0)] = numpy.inf
        return want, errors[0]
    if name in ("multiply", "square"):
        # A part is the sum of two products, and the driver may flush either.
        lost = numpy.ldexp(2.0, info.minexp + info.nmant + 1 - unit)
        errors = [numpy.maximum(e - lost * _has_subnormal_product(arrays), 0) for e in errors]
    errors = numpy.hypot(*errors)
    if name in ARITHMETIC:
        # One infinite part makes a complex infinity, which is right if the modulus overflows.
        overflows = (unit > info.maxexp) & ~numpy.isfinite(getattr(numpy, name)(*arrays))
        errors[(overflows | numpy.isinf(want)) & numpy.isinf(got)] = 0
    return want, errors


def _is_partly_flushed(name, z, got, want):
    """Return where a driver has flushed a tiny part of z in some steps and not in others.

    Halving a part, as sinh does, is enough to make it subnormal.
    """
    info = numpy.finfo(z.dtype)
    if (wg.array([info.tiny]) * 0.5).item() != 0:
        return numpy.zeros(z.shape, bool)
    kept = (numpy.where(abs(part) < 2 * info.tiny, 0 * part, part) for part in parts(z))
    without = complex_of(*kept, z.dtype)
    other, _ = errors_of(name, [without], got)
    either = [
        numpy.isclose(x, a, 8 * info.eps, 0) | numpy.isclose(x, b, 8 * info.eps, 0)
        for x, a, b in zip(parts(got), parts(want), parts(other))
    ]
    no_worse = (abs(got - want) <= abs(other - want)) & numpy.isfinite(other - want)
    return (without != z) & (numpy.all(either, axis=0) | no_worse)


@quiet
def measure(case):
    """Run a case. Complex operands that are not finite, and zero divisors, are left out."""
    arrays, dtype = operands(case), case.loop[0]
    chosen = numpy.arange(len(arrays[0]))
    if case.promise == "complex":
        regular = numpy.all([numpy.isfinite(x) for x in arrays], axis=0)
        if case.name in ("divide", "reciprocal"):
            regular &= arrays[-1] != 0
        chosen = chosen[regular]
    if needs_mpmath(case.name, dtype) and len(chosen) > MPMATH_SAMPLE:
        chosen = numpy.random.default_rng(4).choice(chosen, MPMATH_SAMPLE, replace=False)
    arrays = [x[chosen] for x in arrays]
    (got,) = on_device(case, arrays)
    want, errors = errors_of(case.name, [x.astype(dtype) for x in arrays], got)
    for where, read in flushed_readings(arrays):
        _, others = errors_of(case.name, [x.astype(dtype) for x in read], got[where])
        if case.promise == "complex" and case.name in ("divide", "reciprocal"):
            others[(read[-1] == 0) & ~numpy.isfinite(got[where])] = 0
        errors[where] = numpy.minimum(errors[where], others)
    if case.promise == "complex" and len(arrays) == 1 and (errors > bound(case)).any():
        where = numpy.flatnonzero(errors > bound(case))
        excused = _is_partly_flushed(case.name, arrays[0][where], got[where], want[where])
        errors[where[excused]] = 0
    return Measurement(arrays, got, want, errors)

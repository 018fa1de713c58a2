"""Running a case, comparing bits, allowing for flushed subnormals, and showing failures."""

import itertools

import numpy
from accuracy_inputs import complex_of

import wgarray as wg

SHOWN = 6  # inputs in a failure message


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def on_device(case, arrays):
    """Return the results of a case, which must be device arrays of NumPy's dtypes."""
    results = as_tuple(getattr(wg, case.name)(*map(wg.array, arrays)))
    assert all(wg.is_wgarray(x) and x.shape == arrays[0].shape for x in results)
    assert tuple(x.dtype for x in results) == case.loop[len(arrays) :]
    return tuple(map(numpy.asarray, results))


def parts(x):
    return [x.real, x.imag] if x.dtype.kind == "c" else [x]


def is_subnormal(x):
    """Return where a driver may flush. It may not in float16, which is computed in float32."""
    if x.dtype.kind == "c":
        return is_subnormal(x.real) | is_subnormal(x.imag)
    if x.dtype.kind != "f" or x.itemsize == 2:
        return numpy.zeros(x.shape, bool)
    return (x != 0) & (abs(x) < numpy.finfo(x.dtype).tiny)


def flushed(x):
    if x.dtype.kind == "c":
        return complex_of(flushed(x.real), flushed(x.imag), x.dtype)
    return numpy.where(is_subnormal(x), numpy.copysign(0, x), x) if x.dtype.kind == "f" else x


def flushed_readings(arrays):
    """Yield each way to read some operands' subnormals as zeros, as positions and operands."""
    for choice in itertools.product((False, True), repeat=len(arrays)):
        masks = [is_subnormal(x) for x, flush in zip(arrays, choice) if flush]
        if masks and len(where := numpy.flatnonzero(numpy.all(masks, axis=0))):
            yield where, [flushed(x[where]) if f else x[where] for x, f in zip(arrays, choice)]


def same_bits(got, want, signed_zeros=True):
    """Return where two arrays are identical, taking all NaNs as one."""
    if got.dtype.kind == "c":
        return numpy.all([same_bits(*p, signed_zeros) for p in zip(parts(got), parts(want))], 0)
    if got.dtype.kind != "f":
        return got == want
    same_sign = (numpy.signbit(got) == numpy.signbit(want)) | (not signed_zeros)
    return ((got == want) & same_sign) | (numpy.isnan(got) & numpy.isnan(want))


def same_or_flushed(got, want, signed_zeros=True):
    """Return where two arrays are identical, or `got` has a zero for a subnormal."""
    matches = [
        same_bits(a, b, signed_zeros) | (is_subnormal(b) & (a == 0))
        for a, b in zip(parts(got), parts(want))
    ]
    return numpy.all(matches, axis=0)


def assert_all(good, label, arrays, got, want, errors=None):
    """Fail with the worst inputs if there are errors to rank them by, else with a spread."""
    assert good.size, f"{label}: nothing was compared"
    bad = numpy.flatnonzero(~good)
    if errors is None:
        shown = bad[:: max(1, len(bad) // SHOWN)]
    else:
        shown = bad[numpy.argsort(-errors[bad], kind="stable")]
    lines = [f"{label}: {len(bad)} of {good.size} are wrong"]
    for i in shown[:SHOWN]:
        inputs = ", ".join(str(x[i]) for x in arrays)
        size = "" if errors is None else f" ({errors[i]:.3g} ulp)"
        lines.append(f"  at {inputs}: got {got[i]!s}, want {want[i]!s}{size}")
    if len(bad):
        raise AssertionError("\n".join(lines))


def assert_bits(got, want, label, arrays):
    got = numpy.asarray(got)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    assert_all(same_bits(got, want), label, arrays, got, want)

"""Values of the inexact functions, more precise than the dtype under test.

float64 serves the narrower types. Long double serves float64 where it has more digits and more
range. mpmath serves everywhere else, and where NumPy's own formula is naive.
"""

import math
import operator
from typing import NamedTuple

import mpmath
import numpy
from accuracy_compare import parts
from accuracy_inputs import quiet

LONG_DOUBLE_IS_WIDER = numpy.finfo(numpy.longdouble).maxexp > numpy.finfo("float64").maxexp
NAIVE_IF_COMPLEX = {"expm1", "log1p", "exp2"}
FAR = 1 << 20  # the exponent of an infinity, and minus that of a zero

_MPMATH = {
    **{f"arc{f}": getattr(mpmath, f"a{f}") for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "arctan2": mpmath.atan2,
    "exp2": lambda x: mpmath.exp(x * mpmath.ln2),
    "log2": lambda x: mpmath.log(x) / mpmath.ln2,
    "logaddexp": lambda x, y: max(x, y) + mpmath.log1p(mpmath.exp(-abs(x - y))),
    "logaddexp2": lambda x, y: max(x, y) + mpmath.log1p(2 ** -abs(x - y)) / mpmath.ln2,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "float_power": mpmath.power,
    "deg2rad": mpmath.radians,
    "rad2deg": mpmath.degrees,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "absolute": abs,
}


class Precise(NamedTuple):
    """(high + low) * 2**exponent, where high is in [0.5, 1) or is zero, infinite or NaN."""

    high: numpy.ndarray
    low: numpy.ndarray
    exponent: numpy.ndarray

    @classmethod
    def of(cls, x):
        fraction, exponent = numpy.frexp(x)
        high, finite = fraction.astype("float64"), numpy.isfinite(x)
        low = numpy.where(finite, fraction - high, 0).astype("float64")
        return cls(high, low, numpy.where(x == 0, -FAR, numpy.where(finite, exponent, FAR)))

    def put(self, index, value):
        fraction, exponent = mpmath.frexp(value)
        self.high[index] = float(fraction)
        self.low[index] = float(fraction - float(fraction))
        self.exponent[index] = max(-FAR, min(exponent, FAR)) if value else -FAR

    def rounded(self, dtype):
        return numpy.ldexp(self.high, self.exponent).astype(dtype)


def needs_mpmath(name, dtype):
    if dtype.kind == "c" and name in NAIVE_IF_COMPLEX:
        return True
    return numpy.finfo(dtype).bits == 64 and not LONG_DOUBLE_IS_WIDER


@quiet
def reference(name, arrays):
    """Return a `Precise` for each part of the result. Complex operands must be finite."""
    method = by_mpmath if needs_mpmath(name, arrays[0].dtype) else by_wider_type
    return method(name, arrays)


def by_wider_type(name, arrays):
    dtype = arrays[0].dtype
    wider = numpy.result_type(dtype, "longdouble" if numpy.finfo(dtype).bits == 64 else "float64")
    result = getattr(numpy, name)(*(x.astype(wider) for x in arrays))
    if name.endswith("power") and dtype.kind == "f":
        # glibc's long double pow(-inf, -2**63) is infinite.
        result = numpy.where(numpy.isinf(arrays[0]), numpy.power(*arrays), result)
    return [Precise.of(part) for part in parts(result)]


def _to_mpmath(x, has_cut):
    """Convert a number. mpmath has one zero, so a zero part moves to its own side of any cut."""
    if not (has_cut and isinstance(x, complex)):
        return mpmath.mpmathify(x)
    return mpmath.mpc(*(v or mpmath.ldexp(math.copysign(1, v), -5000) for v in (x.real, x.imag)))


def by_mpmath(name, arrays):
    """Return mpmath's results, but NumPy's at poles and for special values of real functions."""
    arrays = [x.astype(numpy.result_type(x, "float64")) for x in arrays]
    plain = getattr(numpy, name)(*arrays)
    if arrays[0].dtype.kind == "c":
        pole = numpy.isin(arrays[-1], [0, 1, -1, 1j, -1j]) & ~numpy.isfinite(plain)
        ordinary = ~pole & ((arrays[0] != 0) | (plain != 0))
    else:
        ordinary = numpy.all([numpy.isfinite(x) & (x != 0) for x in (*arrays, plain)], axis=0)
    function = _MPMATH.get(name) or getattr(mpmath, name)
    has_cut = name.startswith(("arc", "log", "sqrt")) or name.endswith("power")
    result = [Precise.of(part) for part in parts(plain)]
    for i in numpy.flatnonzero(ordinary):
        # The inverse functions are sums of logarithms, which cancel far from the unit circle.
        spare = 2 * abs(math.frexp(max(abs(part[i]) for part in parts(arrays[0])))[1])
        with mpmath.workprec(200 + spare * name.startswith("arc")):
            value = function(*(_to_mpmath(x[i].item(), has_cut) for x in arrays))
            for part, number in zip(result, (value.real, value.imag)):
                part.put(i, number)
    return result

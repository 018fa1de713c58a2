"""The cases for functions of single elements: each row of the scalar tables, and their like."""

import itertools
import math

import mpmath as mp
import numpy
from derivative_sweep import PIECES, SHARED, Case

import wgarray as wg
from wgarray import special
from wgarray._array.core import wrap
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import activations, table, transcendental
from wgarray._primitives.scalar.special import polygamma
from wgarray.nn import functional as F

INF = math.inf


def extremes(dtype):
    """Return a tiny and a huge number, whose squares are out of a dtype's range."""
    return (1e-30, 1e30) if numpy.finfo(dtype).bits == 32 else (1e-170, 1e170)


def signed(*sizes):
    return [0.0, *sizes, *(-x for x in sizes)]


def line(dtype):
    """Return the special points of functions of one argument."""
    (tiny, huge), eps = extremes(dtype), float(numpy.finfo(dtype).eps)
    saturated = math.floor(math.log(numpy.finfo(dtype).max) * 0.45)
    if dtype.kind == "c":
        on_axes = [0, 1, -1, 1j, -1j, 0.5, 0.5j, 1e-5, 1e-5j, tiny * (1 + 2j), huge * (2 - 1j)]
        near_cuts = [complex(a, b) for a, b in itertools.product((2, -2), (1e-6, -1e-6))]
        others = [0.3 - 0.4j, -1e-4 + 2e-4j, 1.001 + 1e-4j, 12 + 1j, -1 - 12j, -saturated + 1j]
        return [(z,) for z in [*on_axes, *near_cuts, *(1j * z for z in near_cuts), *others]]
    small = tiny, 1e-7, 1e-4, 0.3, 0.5, 0.999, 1 - eps
    large = 1, 1 + eps, 1.5, math.pi / 2, 2, 3.7, 7, 12, 20, saturated, 1e3, huge**0.4, huge, INF
    return [(x,) for x in signed(*small, *large)]


def plane(dtype):
    """Return the special points of functions of two arguments."""
    tiny, huge = extremes(dtype)
    if dtype.kind == "c":
        return list(itertools.product([0, 1, -1 + 0.5j, 1e-5j, 3 - 2j], [0, 1, 2, 0.5 - 1j]))
    edge = float(numpy.finfo(dtype).max) * 0.9
    pairs = itertools.product([0, tiny, 1e-4, 1, -1, 2, -0.7, 30, huge, INF, -INF], repeat=2)
    return [*pairs, (3, 3.0001), (edge, huge**0.67), (edge, edge), (0, 1.5), (0, 3), (-2, 3)]


def few_pairs(dtype):
    """Return points for functions of two arguments that are linear in pieces."""
    if dtype.kind == "c":
        return [(0, 0), (1 + 2j, 3 - 1j), (2 - 1j, -1j)]
    return [*itertools.product([0, 1, -1, 2.5, -7], repeat=2), (extremes(dtype)[1], 1), (1, INF)]


def only(points, holds):
    """Return the points at which a condition holds."""
    return lambda dtype: [x for x in points(dtype) if holds(*x)]


def moderate(*xs):
    return all(abs(x) < 1e4 for x in xs)


def row(operation):
    """Return a row of a table as a function of arrays."""
    return lambda *xs: wrap(MathValue.apply(operation, xs))


def unary(function, reference, kinds="f", points=line, **options):
    return Case(function, reference, points, kinds, **options)


def binary(function, reference, kinds="f", points=plane, **options):
    return Case(function, reference, points, kinds, **options)


def steps(function, reference, points=None, kinds="f"):
    """Return the case of a function that is smooth in pieces, with jumps or kinks between."""
    return Case(function, reference, points or only(line, moderate), kinds, PIECES)


def trunc(x):
    return mp.floor(x) if x > 0 else mp.ceil(x)


def decay(x):
    """Return exp(-|x|), but zero far below every dtype's range, where mpmath is slow."""
    return mp.exp(-abs(x)) if abs(x) < 1e4 else mp.mpf(0)


def expit(x):
    return (1 if x > 0 else decay(x)) / (1 + decay(x))


def logaddexp(x, y):
    return max(x, y) + mp.log(1 + decay(x - y))


def ndtr(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2 if abs(x) < 100 else int(x > 0)


def gelu_tanh(x):
    return x * expit(mp.sqrt(8 / mp.pi) * (x + mp.mpf(0.044715) * x**3))


def power(x, y):
    """Return x ** y, with a stand-in far beyond every dtype's range for what lies further."""
    if x == 0:
        return 1 if y == 0 else 0 if y.real > 0 else mp.inf
    size = (y * mp.log(x if isinstance(x, mp.mpc) else abs(x))).real
    if abs(size) > 1e4 and (x > 0 or mp.isint(y)):
        return 0 if size < 0 else mp.exp(10000) * (1 + x + y) ** 2
    return x**y


def angle(y, x):
    """Return the angle of a point, plus whole turns that keep it from jumping at the axis."""
    return (
        mp.nan
        if x == y == 0
        else mp.atan2(y, x) % (2 * mp.pi)
        if x < -abs(y) / 8
        else mp.atan2(y, x)
    )


def _erfinv(x):
    """Return erfinv by Newton's method, since mpmath's own takes long at this precision."""
    with mp.workprec(100):
        y = mp.erfinv(x)
    for _ in range(5):
        y -= (mp.erf(y) - x) * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
    return y


def off_real_cut(x):
    """Return whether a point is real, or else off the negative axis, where the sides differ."""
    return not (isinstance(x, complex) and x.imag == 0 and x.real < 0)


def complex_only(holds, points=line):
    """Return all the real points, and those complex ones at which a condition holds."""
    return lambda d: [x for x in points(d) if d.kind == "f" or holds(*map(complex, x))]


CUT_BELOW_ZERO = complex_only(off_real_cut)
CUT_BELOW_ONE = complex_only(lambda z: z.imag != 0 or z.real >= 1)
IN_RANGE = complex_only(lambda z: abs(z) < 1e4)  # beyond this, one ulp is many periods


def gamma_points(dtype):
    sizes = 1e-7, 0.3, 1, 1.4616321, 2, 2.5, 7.999, 20.25
    return [(x,) for x in [*signed(*sizes), 1e-12, 1e3, 1e12, INF]]


def gamma_case(function, reference):
    return unary(function, reference, points=gamma_points, depth=130, ulps=16)


def ordered(choose):
    return lambda x, y: choose(x, y, key=lambda z: (z.real, z.imag))


def extreme(function, choose):
    """Return the case of a maximum or a minimum. Between complex numbers, it jumps at a tie."""
    points = complex_only(lambda x, y: x != y, few_pairs)
    return binary(function, ordered(choose), "fc", points, kinks=PIECES)


ABOVE_MINUS_INF = only(line, lambda x: x > -INF)  # a power has a value there, but not near it
ABOVE_ZERO = only(line, lambda x: x > 0)  # the cases of the norms have zero
DIVISIBLE = only(few_pairs, lambda x, y: y != 0 and moderate(x, y))

# The key is the name of the row.
ROWS = {
    "add": binary(wg.add, lambda x, y: x + y, "fc", few_pairs),
    "subtract": binary(wg.subtract, lambda x, y: x - y, "fc", few_pairs),
    "multiply": binary(wg.multiply, lambda x, y: x * y, "fc", only(few_pairs, moderate)),
    "scale": binary(row(table.scale), lambda x, y: x * y, "fc", only(few_pairs, moderate)),
    "divide": binary(wg.divide, lambda x, y: x / y, "fc", is_linear=True),
    "floor_divide": steps(wg.floor_divide, lambda x, y: mp.floor(x / y), DIVISIBLE),
    "remainder": steps(wg.remainder, lambda x, y: x - y * mp.floor(x / y), DIVISIBLE),
    "fmod": steps(wg.fmod, lambda x, y: x - y * trunc(x / y), DIVISIBLE),
    "negative": unary(wg.negative, lambda x: -x, "fc"),
    "positive": unary(wg.positive, lambda x: x, "fc"),
    "conjugate": unary(wg.conjugate, mp.conj, "fc"),
    "times_i": unary(row(transcendental._times_i), lambda x: 1j * x, "c"),
    "square": unary(wg.square, lambda x: x * x, "fc"),
    "reciprocal": unary(wg.reciprocal, lambda x: 1 / x, "fc"),
    "absolute": unary(wg.absolute, abs, "fc", kinks=SHARED),
    "sign": steps(wg.sign, mp.sign, line, "fc"),
    "sqrt": unary(wg.sqrt, mp.sqrt, "fc", CUT_BELOW_ZERO),
    "length": unary(row(table.length), mp.sqrt, points=ABOVE_ZERO),
    "length_slope": unary(row(table.length_slope), lambda x: 0.5 / x, points=ABOVE_ZERO),
    "floor": steps(wg.floor, mp.floor),
    "ceil": steps(wg.ceil, mp.ceil),
    "trunc": steps(wg.trunc, trunc),
    "rint": steps(wg.rint, mp.nint, kinds="fc"),
    "copysign": steps(wg.copysign, lambda x, y: abs(x) if y >= 0 else -abs(x), few_pairs),
    "fraction": steps(lambda x: wg.modf(x)[0], lambda x: x - trunc(x)),
    "ldexp": unary(lambda x: wg.ldexp(x, -70), lambda x: mp.ldexp(x, -70)),
    "frexp_mantissa": steps(lambda x: wg.frexp(x)[0], lambda x: mp.frexp(x)[0], line),
    "nextafter": binary(wg.nextafter, lambda x, y: x, points=few_pairs),
    "spacing": unary(wg.spacing, lambda x: 0),
    "constant_copy": unary(row(table.constant_copy), lambda x: 0, "fc"),
    "following": unary(
        lambda x: row(table.following)(x, x, 2 * x), lambda x: x + x * x, "fc", only(line, moderate)
    ),
    "nonnegative": unary(row(table.nonnegative), lambda x: x, points=only(line, lambda x: x >= 0)),
    "exp": unary(wg.exp, mp.exp, "fc", IN_RANGE),
    "exp2": unary(wg.exp2, lambda x: mp.exp(x * mp.ln2), "fc", IN_RANGE),
    "expm1": unary(wg.expm1, lambda x: mp.exp(x) - 1, "fc", IN_RANGE),
    "log": unary(wg.log, mp.log, "fc", CUT_BELOW_ZERO),
    "log2": unary(wg.log2, lambda x: mp.log(x) / mp.ln2, "fc", CUT_BELOW_ZERO),
    "log10": unary(wg.log10, lambda x: mp.log(x) / mp.ln10, "fc", CUT_BELOW_ZERO),
    "log1p": unary(wg.log1p, lambda x: mp.log(1 + x), "fc"),
    "cbrt": unary(wg.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "expit": unary(special.expit, expit),
    "expit_slope": unary(row(transcendental.expit_slope), lambda x: expit(x) * expit(-x)),
    "logaddexp": binary(wg.logaddexp, logaddexp),
    "logaddexp2": binary(wg.logaddexp2, lambda x, y: logaddexp(x * mp.ln2, y * mp.ln2) / mp.ln2),
    "power": binary(wg.power, power, "fc", only(plane, lambda x, y: x != -INF)),
    "power_3_2": unary(lambda x: x**1.5, lambda x: x * mp.sqrt(x)),
    "power_m1_2": unary(lambda x: x**-0.5, lambda x: 1 / mp.sqrt(x), points=ABOVE_MINUS_INF),
    "power_m3_2": unary(lambda x: x**-1.5, lambda x: 1 / mp.sqrt(x) / x, points=ABOVE_MINUS_INF),
    "sinh": unary(wg.sinh, mp.sinh, "fc", IN_RANGE),
    "cosh": unary(wg.cosh, mp.cosh, "fc", IN_RANGE),
    "tanh": unary(wg.tanh, mp.tanh, "fc", IN_RANGE),
    "sech_squared": unary(
        row(transcendental.sech_squared), lambda x: 4 * expit(2 * x) * expit(-2 * x)
    ),
    "arcsinh": unary(wg.arcsinh, mp.asinh, "fc"),
    "arccosh": unary(wg.arccosh, mp.acosh, "fc", CUT_BELOW_ONE),
    "arctanh": unary(wg.arctanh, mp.atanh, "fc"),
    "sin": unary(wg.sin, mp.sin, "fc", IN_RANGE),
    "cos": unary(wg.cos, mp.cos, "fc", IN_RANGE),
    "tan": unary(wg.tan, mp.tan, "fc", IN_RANGE),
    "arcsin": unary(wg.arcsin, mp.asin, "fc"),
    "arccos": unary(wg.arccos, mp.acos, "fc"),
    "arctan": unary(wg.arctan, mp.atan, "fc"),
    "arctan2": binary(wg.arctan2, angle),
    "hypot": binary(wg.hypot, mp.hypot, kinks=SHARED),
    "deg2rad": unary(wg.deg2rad, mp.radians),
    "rad2deg": unary(wg.rad2deg, mp.degrees),
    "maximum": extreme(wg.maximum, max),
    "minimum": extreme(wg.minimum, min),
    "fmax": extreme(wg.fmax, max),
    "fmin": extreme(wg.fmin, min),
    "heaviside": steps(wg.heaviside, lambda x, y: y if x == 0 else int(x > 0), few_pairs),
    "where": steps(lambda x, y: wg.where(x > 2, x, y), lambda x, y: x if x > 2 else y, few_pairs),
    "erf": unary(special.erf, lambda x: 2 * ndtr(x * mp.sqrt(2)) - 1),
    "erfc": unary(special.erfc, lambda x: 2 * ndtr(-x * mp.sqrt(2))),
    "erfinv": unary(special.erfinv, _erfinv, points=only(line, moderate), depth=130),
    "ndtr": unary(special.ndtr, ndtr),
    "gammaln": gamma_case(special.gammaln, lambda x: mp.log(abs(mp.gamma(x)))),
    "digamma": gamma_case(special.digamma, mp.digamma),
    "polygamma1": gamma_case(row(polygamma(1)), lambda x: mp.psi(1, x)),
    "logit": unary(special.logit, lambda x: mp.log(x / (1 - x))),
    "xlogy": binary(special.xlogy, lambda x, y: x and x * mp.log(y), is_linear=True),
    "relu": steps(F.relu, lambda x: max(x, 0), line),
    "gelu": unary(F.gelu, lambda x: x * ndtr(x)),
    "gelu_slope": unary(row(activations.gelu_slope), lambda x: ndtr(x) + x * mp.npdf(x)),
    "gelu_tanh": unary(lambda x: F.gelu(x, "tanh"), gelu_tanh),
    "silu": unary(F.silu, lambda x: x * expit(x)),
}

"""The scalar table: each elementwise function's code for every dtype, and its derivatives.

An entry gives its code by kind of dtype, as `ScalarEmitter` describes, and then its partial
derivative by each argument. A partial is a number, None for zero, or a function of `MathValue`s.
The names of that function's parameters say which residuals it needs: x, y and z are the arguments,
and out is the result. A function with no partials cannot be differentiated.

A zero that a partial computes is an ordinary number, and gives NaN beside an infinite slope. Only
None, a False in a boolean partial, and a zero in a `Share` are structural, and mask one.
"""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeVar

import numpy

from wgarray._codegen.maths import (
    complex_functions,
    complex_trigonometric,
    exponential,
    hyperbolic,
    logistic,
    trigonometric,
)
from wgarray._codegen.scalar import casts, complexes, fields, integer, real
from wgarray._codegen.scalar import remainder as remainders
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, larger, select, smaller
from wgarray._core.trace import requires_grad
from wgarray._dtypes import BOOL, COMPLEX64, is_complex

if TYPE_CHECKING:
    from wgarray._core.value import Value
    from wgarray._primitives.elementwise import HostScalar, MathValue

# The value of a partial derivative. None stands for zero.
Derivative: TypeAlias = "MathValue | Wirtinger | Share | Carried | float | None"
Partial: TypeAlias = "Callable[..., Derivative] | Derivative"
_ScalarT = TypeVar("_ScalarT", bound=Scalar)

ARGUMENT_NAMES = ("x", "y", "z")

_DIVISION_COST = {"iu": 40, "f": 1200}  # a float64 remainder may loop 117 times
_COMPLEX_FUNCTION_COST = 300


class Wirtinger(NamedTuple):
    """The derivatives by z and by its conjugate, of a function that is not holomorphic."""

    by_z: MathValue | float | None
    by_conjugate: MathValue | float | None


class Share(NamedTuple):
    """A partial derivative that is zero just where the function did not pick the argument."""

    share: MathValue


class Carried(NamedTuple):
    """A partial derivative that is itself a tangent or a cotangent, with structural zeros."""

    derivative: MathValue


class ScalarFunction(ScalarEmitter):
    """A scalar function with its derivatives. Calling it with a `MathValue` applies it.

    Attributes:
        partials: The partial derivative by each argument.
        needs: For each partial, the names of the values that it is a function of.
        returns: Whether the result has the "same" dtype as the arguments, is a "bool", or has
            the dtype of their "real" parts.
    """

    __slots__ = ("needs", "partials", "returns")

    def __init__(
        self,
        name: str,
        code: Mapping[str, Callable[..., Scalar]],
        *partials: Partial,
        cost: int | Mapping[str, int] = 1,
        closed: bool = False,
        returns: Literal["same", "bool", "real"] = "same",
    ) -> None:
        super().__init__(name, code, cost, closed or returns == "bool")
        self.partials = partials
        self.returns = returns
        self.needs = [
            tuple(inspect.signature(p).parameters) if callable(p) else () for p in partials
        ]

    def __call__(self, *arguments: Value | HostScalar) -> MathValue:
        # `MathValue` is built on this table, so it cannot be imported here.
        for x in arguments:
            if hasattr(x, "apply"):
                return x.apply(self, arguments)
        raise TypeError(f"{self.name} needs a MathValue among its arguments")


def _same(x: Scalar) -> Scalar:
    return x


def _always(truth: bool) -> Callable[[Expr], Expr]:
    """Return code for a predicate whose answer does not depend on its argument."""
    return lambda x: (x == x) ^ (not truth)


def _swapped(
    function: Callable[[_ScalarT, _ScalarT], Expr],
) -> Callable[[_ScalarT, _ScalarT], Expr]:
    return lambda x, y: function(y, x)


def _negated(
    function: Callable[[_ScalarT, _ScalarT], Expr],
) -> Callable[[_ScalarT, _ScalarT], Expr]:
    return lambda x, y: ~function(x, y)


def _predicate(name: str, code: Mapping[str, Callable[..., Expr]]) -> ScalarFunction:
    return ScalarFunction(name, code, returns="bool")


def _function(name: str, module: ModuleType, partial: Partial, cost: int) -> ScalarFunction:
    """Return the entry for the function `name` of one real argument in `module`.

    The code for complex numbers is the function of that name in the matching complex module.
    """
    twin = complex_trigonometric if module in (hyperbolic, trigonometric) else complex_functions
    code = {"f": getattr(module, name), "c": getattr(twin, name)}
    return ScalarFunction(name, code, partial, cost={"f": cost, "c": _COMPLEX_FUNCTION_COST})


def _logical(name: str, function: Callable[..., Expr]) -> ScalarFunction:
    """Return the entry for a logical function, which takes any nonzero argument as true."""
    return _predicate(name, {"biufc": lambda *xs: function(*map(casts.is_nonzero, xs))})


# Slopes. A formula may be accurate while its derivative, taken step by step, cancels or leaves the
# range. `with_slopes` then states that derivative too.

constant_copy = ScalarFunction("constant_copy", {"fc": _same}, None, closed=True)
# This gives x, and adds z times the derivative of y to that of x.
following = ScalarFunction(
    "following", {"fc": lambda x, y, z: x}, 1, lambda z: z, None, closed=True, cost=0
)
# A slope that goes through this is NaN, to every order, outside its function's domain.
nonnegative = ScalarFunction(
    "nonnegative", {"f": lambda x: select(real.less(x, x.like(0)), math.nan, x)}, 1, closed=True
)


def with_slopes(
    value: MathValue, *slopes: tuple[MathValue, Callable[[], MathValue | float]]
) -> MathValue:
    """Return `value`, with stated derivatives in place of those of the steps that computed it.

    Each of `slopes` is an argument, and a function that computes the derivative by it. That is
    called only if the argument is being differentiated, so a first derivative pays nothing for
    the second.
    """
    found = constant_copy(value) if any(requires_grad(x) for x, _ in slopes) else value
    for x, slope in slopes:
        if requires_grad(x):
            found = following(found, x, slope())
    return found


def _log_domain(x: MathValue) -> MathValue:
    """Return `x`, but NaN where it is real and has no logarithm."""
    return x if is_complex(x.dtype) else nonnegative(x)


# Arithmetic

add = ScalarFunction("add", {"b": operator.or_, "iuf": operator.add, "c": complexes.add}, 1, 1)
subtract = ScalarFunction("subtract", {"iuf": operator.sub, "c": complexes.subtract}, 1, -1)
multiply = ScalarFunction(
    "multiply",
    {"b": operator.and_, "iuf": operator.mul, "c": complexes.multiply},
    lambda y: y,
    lambda x: x,
)
divide = ScalarFunction(
    "divide",
    {"f": real.divide, "c": complexes.divide},
    lambda y: 1 / y,
    lambda y, out: -(out / y),
    cost=12,
)
floor_divide = ScalarFunction(
    "floor_divide",
    {"iu": lambda x, y: integer.floored_divmod(x, y)[0], "f": remainders.floor_divide},
    None,
    None,
    cost=_DIVISION_COST,
)
remainder = ScalarFunction(
    "remainder",
    {"iu": lambda x, y: integer.floored_divmod(x, y)[1], "f": remainders.remainder},
    1,
    lambda x, y: -floor_divide(x, y),
    cost=_DIVISION_COST,
)
fmod = ScalarFunction(
    "fmod",
    {"iu": lambda x, y: integer.truncated_divmod(x, y)[1], "f": remainders.fmod},
    1,
    lambda x, y, out: rint((out - x) / y),
    cost=_DIVISION_COST,
)
gcd = ScalarFunction("gcd", {"iu": integer.gcd}, cost=1000)
lcm = ScalarFunction("lcm", {"iu": integer.lcm}, cost=1000)
negative = ScalarFunction("negative", {"iuf": operator.neg, "c": complexes.negative}, -1)
positive = ScalarFunction("positive", {"iufc": _same}, 1, closed=True)
conjugate = ScalarFunction(
    "conjugate", {"iuf": _same, "c": complexes.conjugate}, Wirtinger(None, 1)
)
square = ScalarFunction(
    "square", {"iuf": lambda x: x * x, "c": lambda x: complexes.multiply(x, x)}, lambda x: 2 * x
)
reciprocal = ScalarFunction(
    "reciprocal",
    {
        "iu": integer.reciprocal,
        "f": lambda x: real.divide(1, x),
        "c": lambda x: complexes.divide(_one(x), x),
    },
    lambda out: -(out * out),
    cost=12,
)
absolute = ScalarFunction(
    "absolute",
    {"b": _same, "iu": integer.absolute, "f": real.absolute, "c": complexes.absolute},
    lambda x: conjugate(sign(x)) if is_complex(x.dtype) else _kinked_sign(x),
    returns="real",
)
sign: ScalarFunction = ScalarFunction(
    "sign",
    {"iu": integer.sign, "f": real.sign, "c": complexes.sign},
    lambda x, out: _sign_partial(x, out),
    cost=3,
)
sqrt = _function("sqrt", real, lambda out: 0.5 / out, cost=20)

# The square root of a sum of squares, as in a norm. At its kink the slope is taken to be zero, and
# there is no second derivative. Where the sum has overflowed, the slope is NaN rather than zero.
length = ScalarFunction("length", {"f": real.sqrt}, lambda out: length_slope(out), cost=20)
length_slope: ScalarFunction = ScalarFunction(
    "length_slope",
    {
        "f": lambda x: select(
            real.is_zero(x), 0, select(real.is_inf(x), math.nan, real.divide(0.5, x))
        )
    },
    lambda x, out: -out / x,
    cost=13,
)


def _one(like: Complex) -> Complex:
    return Complex(like.re.like(1), like.re.like(0))


def _sign_partial(x: MathValue, out: MathValue) -> Wirtinger | None:
    """Return the derivative of `sign`, which is zero unless the argument is complex."""
    if not is_complex(x.dtype):
        return None
    half = (0.5 / absolute(x)).astype(x.dtype)
    return Wirtinger(half, -(out * out) * half)


def _kinked_sign(x: MathValue) -> MathValue:
    """Return the slope of |x|. At zero it is taken to be zero, and has no derivative."""
    found = sign(x)
    return following(found, where(equal(x, 0), x, 0), math.nan) if requires_grad(x) else found


# Rounding

floor = ScalarFunction("floor", {"biu": _same, "f": real.floor}, None, closed=True)
ceil = ScalarFunction("ceil", {"biu": _same, "f": real.ceil}, None, closed=True)
trunc = ScalarFunction("trunc", {"biu": _same, "f": real.trunc}, None, closed=True)
rint: ScalarFunction = ScalarFunction(
    "rint", {"f": real.rint, "c": lambda x: Complex(*map(real.rint, x))}, None, closed=True, cost=4
)

# The fields of a float

copysign = ScalarFunction(
    "copysign", {"f": real.copy_sign}, lambda x, out: _kinked_sign(x) * sign(out), None, closed=True
)
fraction = ScalarFunction("fraction", {"f": fields.fraction}, 1, closed=True, cost=5)
ldexp = ScalarFunction(
    "ldexp", {"f": fields.ldexp}, lambda y, out: exp2(y.astype(out.dtype)), None, cost=30
)
frexp_mantissa = ScalarFunction(
    "frexp_mantissa",
    {"f": fields.frexp_mantissa},
    lambda x, out: constant_copy(out / x),
    closed=True,
    cost=15,
)
frexp_exponent = ScalarFunction(
    "frexp_exponent", {"f": fields.frexp_exponent}, closed=True, cost=15
)
nextafter = ScalarFunction(
    "nextafter", {"f": fields.nextafter, "e": fields.nextafter_half}, 1, None, closed=True, cost=15
)
spacing = ScalarFunction("spacing", {"f": fields.spacing, "e": fields.spacing_half}, None, cost=20)

# Exponentials

_LN2, _LN10 = math.log(2), math.log(10)

exp = _function("exp", exponential, lambda out: out, cost=35)
exp2: ScalarFunction = _function("exp2", exponential, lambda out: out * _LN2, cost=40)
expm1 = _function("expm1", exponential, lambda x: exp(x), cost=40)
log = _function("log", exponential, lambda x: 1 / _log_domain(x), cost=45)
log2 = _function("log2", exponential, lambda x: (1 / _LN2) / _log_domain(x), cost=90)
log10 = _function("log10", exponential, lambda x: (1 / _LN10) / _log_domain(x), cost=90)
log1p = _function("log1p", exponential, lambda x: 1 / _log_domain(1 + x), cost=60)
cbrt = ScalarFunction("cbrt", {"f": exponential.cbrt}, lambda out: 1 / (3 * out * out), cost=120)
expit_slope = ScalarFunction(
    "expit_slope", {"f": logistic.expit_slope}, lambda x, out: out * tanh(-0.5 * x), cost=50
)
expit = ScalarFunction("expit", {"f": logistic.expit}, lambda x: expit_slope(x), cost=50)
logaddexp = ScalarFunction(
    "logaddexp",
    {"f": exponential.logaddexp},
    lambda x, y: expit(_gap(x, y)),
    lambda x, y: expit(_gap(y, x)),
    cost=100,
)
logaddexp2 = ScalarFunction(
    "logaddexp2",
    {"f": exponential.logaddexp2},
    lambda x, y: expit(_gap(x, y) * _LN2),
    lambda x, y: expit(_gap(y, x) * _LN2),
    cost=110,
)
power: ScalarFunction = ScalarFunction(
    "power",
    {"iu": integer.power, "f": exponential.power, "c": complex_functions.power},
    lambda x, y: _power_by_base(x, y),
    lambda x, y, out: _power_by_exponent(x, y, out),
    cost={"iu": 640, "f": 150, "c": 700},
)


def _lowered_power(x: MathValue, y: MathValue) -> tuple[MathValue, MathValue]:
    """Return x ** (y - 1) as a numerator and a denominator, since y - 1 would round a small y."""
    size = absolute(x)
    divides = logical_and(less(absolute(y), 0.5), logical_and(greater(size, 0), isfinite(size)))
    return power(x, where(divides, y, y - 1)), where(divides, x, 1)


def _power_by_base(x: MathValue, y: MathValue) -> MathValue:
    """Return y * x ** (y - 1), which is zero for y = 0 whatever x is."""
    above, below = _lowered_power(x, y)
    slope = scale(y, above) / below

    def curvature() -> MathValue:
        direct = scale(y, scale(y - 1, power(x, y - 2)))
        return where(equal(below, 1), direct, (y - 1) * slope / below)

    return with_slopes(slope, (x, curvature), (y, lambda: _power_by_both(x, y)))


def _power_by_exponent(x: MathValue, y: MathValue, out: MathValue) -> MathValue:
    """Return x ** y * log(x), which is zero for x = 0 and y > 0."""
    logarithm = log(x)
    found = _times_logarithm(out, logarithm)
    return with_slopes(
        found, (x, lambda: _power_by_both(x, y)), (y, lambda: _times_logarithm(found, logarithm))
    )


def _power_by_both(x: MathValue, y: MathValue) -> MathValue:
    """Return the mixed second derivative of x ** y."""
    above, below = _lowered_power(x, y)
    return _times_logarithm(above, 1 + y * log(x)) / below


def _times_logarithm(x: MathValue, logarithm: MathValue) -> MathValue:
    """Multiply a power by a logarithm of its base. A zero outweighs an infinity, but not NaN."""
    return where(isinf(logarithm), scale(x, logarithm), x * logarithm)


def _half_power(name: str, code: Callable[[Expr, Expr], Expr], partial: Partial) -> ScalarFunction:
    """Return the entry for a power that `code` computes from the base and its square root.

    That takes a quarter of the time of `power`. No step overflows unless the result does.
    """

    def from_root(x: Expr) -> Expr:
        x = select(real.is_zero(x) | real.is_inf(x), real.absolute(x), x)
        return code(x, real.sqrt(x))

    return ScalarFunction(name, {"f": from_root}, partial, cost=45)


# The entries that replace `power` for some constant exponents.
HALF_POWERS = {
    1.5: _half_power("power_3_2", operator.mul, lambda x: 1.5 * sqrt(x)),
    -0.5: _half_power("power_m1_2", lambda _, r: real.divide(1, r), lambda x, out: -0.5 * out / x),
    -1.5: _half_power(
        "power_m3_2", lambda x, r: real.divide(real.divide(1, r), x), lambda x, out: -1.5 * out / x
    ),
}


def _gap(x: MathValue, y: MathValue) -> MathValue:
    """Return x - y, but 0 between equal infinities."""
    gap = x - y
    return with_slopes(where(logical_and(isinf(x), equal(x, y)), 0, gap), (gap, lambda: 1))


# Hyperbolic functions

sinh: ScalarFunction = _function("sinh", hyperbolic, lambda x: cosh(x), cost=70)
cosh: ScalarFunction = _function("cosh", hyperbolic, lambda x: sinh(x), cost=70)
tanh: ScalarFunction = _function("tanh", hyperbolic, lambda x: _tanh_slope(x), cost=65)
sech_squared = ScalarFunction(
    "sech_squared",
    {"f": lambda x: logistic.expit_slope(x * 2) * 4},
    lambda x, out: -2 * tanh(x) * out,
    cost=52,
)
arcsinh = _function("arcsinh", hyperbolic, lambda x: _arcsinh_slope(x), cost=100)
arccosh = _function("arccosh", hyperbolic, lambda x: _arccosh_slope(x), cost=100)
arctanh = _function("arctanh", hyperbolic, lambda x: _arctanh_slope(x), cost=80)


def _tanh_slope(x: MathValue) -> MathValue:
    """Return 1 / cosh(x) ** 2. As 1 - tanh(x) ** 2, it would lose every digit far from zero."""
    if not is_complex(x.dtype):
        return sech_squared(x)
    decay = exp(where(less(x, 0), 2 * x, -2 * x))
    slope = 4 * decay / square(1 + decay)
    return with_slopes(slope, (x, lambda: -2 * tanh(x) * slope))


def _over_root(x: MathValue, root: MathValue, factor: float) -> MathValue:
    """Return 1 / root, where the square of `root` is a constant plus factor * x ** 2."""
    slope = 1 / root
    return with_slopes(slope, (x, lambda: x * slope * -factor * slope * slope))


def _over_quadratic(x: MathValue, slope: MathValue, factor: float) -> MathValue:
    """Return `slope`, which is 1 / (1 + factor * x ** 2), with its derivative."""
    return with_slopes(slope, (x, lambda: x * slope * (-2 * factor) * slope))


def _arcsinh_slope(x: MathValue) -> MathValue:
    if not is_complex(x.dtype):
        return _over_root(x, hypot(x, 1), 1)
    return _over_root(x, _cosine_of_arcsin(_times_i(x)), 1)


def _arccosh_slope(x: MathValue) -> MathValue:
    return _over_root(x, sqrt(x - 1) * sqrt(_plus_one(x)), 1)


def _arctanh_slope(x: MathValue) -> MathValue:
    return _over_quadratic(x, 1 / _log_domain(1 - x) / _log_domain(1 + x), -1)


# Trigonometry

sin: ScalarFunction = _function("sin", trigonometric, lambda x: cos(x), cost=60)
cos: ScalarFunction = _function("cos", trigonometric, lambda x: -sin(x), cost=60)
tan = _function("tan", trigonometric, lambda x: _tan_slope(x), cost=80)
arcsin = _function("arcsin", trigonometric, lambda x: _arcsin_slope(x), cost=60)
arccos = _function("arccos", trigonometric, lambda x: -_arcsin_slope(x), cost=60)
arctan = _function("arctan", trigonometric, lambda x: _arctan_slope(x), cost=60)
arctan2 = ScalarFunction(
    "arctan2",
    {"f": trigonometric.arctan2},
    lambda x, y: _turning(x, y),
    lambda x, y: -_turning(y, x),
    cost=80,
)
hypot: ScalarFunction = ScalarFunction(
    "hypot",
    {"f": complexes.hypot},
    lambda x, y: _stretching(x, y),
    lambda x, y: _stretching(y, x),
    cost=35,
)
deg2rad = ScalarFunction("deg2rad", {"f": lambda x: x * (math.pi / 180)}, math.pi / 180)
rad2deg = ScalarFunction("rad2deg", {"f": lambda x: x * (180 / math.pi)}, 180 / math.pi)


# A product with 1j would lose the sign of a zero, which tells the sides of a branch cut apart.
# The slope is an array because a number may not be complex.
_times_i = ScalarFunction(
    "times_i", {"c": lambda x: Complex(-x.im, x.re)}, lambda x: where(isnan(x), x, 1j)
)


def _tan_slope(x: MathValue) -> MathValue:
    return _tanh_slope(_times_i(x)) if is_complex(x.dtype) else 1 + square(tan(x))


def _arcsin_slope(x: MathValue) -> MathValue:
    return _over_root(x, _cosine_of_arcsin(x), -1)


def _arctan_slope(x: MathValue) -> MathValue:
    if not is_complex(x.dtype):
        return _over_quadratic(x, 1 / (1 + x * x), 1)
    return _over_quadratic(x, 1 / (x + 1j) / (x - 1j), 1)


def _plus_one(x: MathValue) -> MathValue:
    """Return x + 1, keeping the sign of a zero imaginary part."""
    return x - -1


def _cosine_of_arcsin(x: MathValue) -> MathValue:
    """Return sqrt(1 - x ** 2), keeping the sign of a zero imaginary part on a branch cut."""
    return sqrt(-(x - 1) if is_complex(x.dtype) else 1 - x) * sqrt(_plus_one(x))


def _direction(x: MathValue, y: MathValue) -> tuple[MathValue, MathValue, MathValue]:
    """Return x / r, y / r and r, where r is hypot(x, y). The ratios survive an overflow of r."""
    radius = hypot(x, y)
    shrink = 1 - 0.5 * isinf(radius).astype(x.dtype)
    x, y = x * shrink, y * shrink
    shrunk = hypot(x, y)
    return x / shrunk, y / shrunk, radius


def _stretching(x: MathValue, y: MathValue) -> MathValue:
    """Return the slope of hypot(x, y) by x, which is taken to be zero at the origin."""
    along, across, radius = _direction(x, y)
    return with_slopes(
        where(equal(radius, 0), 0, along),
        (x, lambda: across / radius * across),
        (y, lambda: -(across / radius * along)),
    )


def _turning(x: MathValue, y: MathValue) -> MathValue:
    """Return the slope of arctan2(x, y) by x."""
    radius = hypot(x, y)
    along, across = x / radius / radius, y / radius / radius
    return with_slopes(
        across, (x, lambda: -2 * along * across), (y, lambda: (along - across) * (along + across))
    )


# Comparison and selection

equal: ScalarFunction = _predicate(
    "equal", {"biu": operator.eq, "f": real.equal, "c": complexes.equal}
)
not_equal = _predicate(
    "not_equal", {"biu": operator.ne, "f": _negated(real.equal), "c": _negated(complexes.equal)}
)
less = _predicate("less", {"biu": operator.lt, "f": real.less, "c": complexes.less})
less_equal = _predicate(
    "less_equal", {"biu": operator.le, "f": real.less_equal, "c": complexes.less_equal}
)
greater = _predicate(
    "greater", {"biu": operator.gt, "f": _swapped(real.less), "c": _swapped(complexes.less)}
)
greater_equal = _predicate(
    "greater_equal",
    {"biu": operator.ge, "f": _swapped(real.less_equal), "c": _swapped(complexes.less_equal)},
)
isnan: ScalarFunction = _predicate(
    "isnan", {"biu": _always(False), "f": real.is_nan, "c": complexes.is_nan}
)
isinf = _predicate("isinf", {"biu": _always(False), "f": real.is_inf, "c": complexes.is_inf})
isfinite = _predicate(
    "isfinite", {"biu": _always(True), "f": real.is_finite, "c": complexes.is_finite}
)
signbit = _predicate("signbit", {"f": real.sign_bit})


def _share(wins: MathValue, tie: MathValue, like: MathValue) -> Share:
    """Return 1 where an argument wins a comparison, a half where it ties, and 0 elsewhere."""
    return Share(wins.astype(like.dtype) + 0.5 * tie.astype(like.dtype))


maximum = ScalarFunction(
    "maximum",
    {"b": operator.or_, "iu": larger, "f": real.maximum, "c": complexes.maximum},
    lambda x, y: _share(logical_or(greater(x, y), isnan(x)), equal(x, y), x),
    lambda x, y: _share(logical_or(greater(y, x), isnan(y)), equal(x, y), x),
    closed=True,
    cost=3,
)
minimum = ScalarFunction(
    "minimum",
    {"b": operator.and_, "iu": smaller, "f": real.minimum, "c": complexes.minimum},
    lambda x, y: _share(logical_or(less(x, y), isnan(x)), equal(x, y), x),
    lambda x, y: _share(logical_or(less(y, x), isnan(y)), equal(x, y), x),
    closed=True,
    cost=3,
)


def _ignoring_nan(name: str, extreme: ScalarFunction, beats: ScalarFunction) -> ScalarFunction:
    """Return the entry for an extreme that gives the other argument where one is NaN."""

    def code(x: Scalar, y: Scalar) -> Scalar:
        model = x.re if isinstance(x, Complex) else x
        dtype = numpy.promote_types(model.dtype, COMPLEX64) if isinstance(x, Complex) else x.dtype
        x_nan, y_nan = (isnan.emit([v], dtype, BOOL) for v in (x, y))
        return select(y_nan, x, select(x_nan, y, extreme.emit([x, y], dtype, dtype)))

    return ScalarFunction(
        name,
        {"biufc": code},
        lambda x, y: _share(logical_or(beats(x, y), isnan(y)), equal(x, y), x),
        lambda x, y: _share(logical_or(beats(y, x), isnan(x)), equal(x, y), x),
        closed=True,
        cost=5,
    )


fmax = _ignoring_nan("fmax", maximum, greater)
fmin = _ignoring_nan("fmin", minimum, less)
heaviside = ScalarFunction(
    "heaviside", {"f": real.heaviside}, None, lambda x: equal(x, 0), closed=True
)
where: ScalarFunction = ScalarFunction(
    "where", {"b": select}, None, lambda x: x, lambda x: logical_not(x), closed=True
)

# Bits and logic

bitwise_and = ScalarFunction("bitwise_and", {"biu": operator.and_}, closed=True)
bitwise_or = ScalarFunction("bitwise_or", {"biu": operator.or_}, closed=True)
bitwise_xor = ScalarFunction("bitwise_xor", {"biu": operator.xor}, closed=True)
invert = ScalarFunction("invert", {"biu": operator.invert})
bitwise_count = ScalarFunction("bitwise_count", {"iu": integer.count_bits}, closed=True, cost=3)
left_shift = ScalarFunction("left_shift", {"iu": integer.left_shift}, cost=3)
right_shift = ScalarFunction("right_shift", {"iu": integer.right_shift}, closed=True, cost=3)
logical_and = _logical("logical_and", operator.and_)
logical_or: ScalarFunction = _logical("logical_or", operator.or_)
logical_xor = _logical("logical_xor", operator.xor)
logical_not: ScalarFunction = _logical("logical_not", operator.invert)


# `scale` is a product in which zero times anything is zero, for formulas whose limit that is.


def _scale(times: Callable[[_ScalarT, _ScalarT], Scalar]) -> Callable[[_ScalarT, _ScalarT], Scalar]:
    """Return code that multiplies with `times`, but gives zero if either factor is zero."""

    def code(x: _ScalarT, y: _ScalarT) -> Scalar:
        zero = (
            Complex(x.re.like(0), x.re.like(0)) if isinstance(x, Complex) else constant(0, x.dtype)
        )
        return select(casts.is_nonzero(x) & casts.is_nonzero(y), times(x, y), zero)

    return code


scale: ScalarFunction = ScalarFunction(
    "scale",
    {"f": _scale(operator.mul), "c": _scale(complexes.multiply)},
    lambda y: y,
    lambda x: x,
    cost=3,
)

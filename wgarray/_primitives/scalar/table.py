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
    trigonometric,
)
from wgarray._codegen.scalar import casts, complexes, fields, integer, real
from wgarray._codegen.scalar import remainder as remainders
from wgarray._codegen.scalar.operation import ScalarEmitter
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, larger, select, smaller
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
    lambda y, out: out * -(1 / y),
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
    lambda x: conjugate(sign(x)),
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
# there is no second derivative.
length = ScalarFunction("length", {"f": real.sqrt}, lambda out: length_slope(out), cost=20)
length_slope: ScalarFunction = ScalarFunction(
    "length_slope",
    {"f": lambda x: select(real.is_zero(x), 0, real.divide(0.5, x))},
    lambda x, out: -out / x,
    cost=13,
)


def _one(like: Complex) -> Complex:
    return Complex(like.re.like(1), like.re.like(0))


def _sign_partial(x: MathValue, out: MathValue) -> Wirtinger | None:
    """Return the derivative of `sign`, which is zero unless the argument is complex."""
    if not is_complex(x.dtype):
        return None
    half = where(equal(x, 0), 0, 0.5 / absolute(x)).astype(x.dtype)
    return Wirtinger(half, -(out * out) * half)


# Rounding

floor = ScalarFunction("floor", {"biu": _same, "f": real.floor}, None, closed=True)
ceil = ScalarFunction("ceil", {"biu": _same, "f": real.ceil}, None, closed=True)
trunc = ScalarFunction("trunc", {"biu": _same, "f": real.trunc}, None, closed=True)
rint: ScalarFunction = ScalarFunction(
    "rint", {"f": real.rint, "c": lambda x: Complex(*map(real.rint, x))}, None, closed=True, cost=4
)

# The fields of a float

copysign = ScalarFunction(
    "copysign", {"f": real.copy_sign}, lambda x, out: sign(x) * sign(out), None, closed=True
)
fraction = ScalarFunction("fraction", {"f": fields.fraction}, 1, closed=True, cost=5)
ldexp = ScalarFunction(
    "ldexp", {"f": fields.ldexp}, lambda y, out: exp2(y.astype(out.dtype)), None, cost=30
)
frexp_mantissa = ScalarFunction(
    "frexp_mantissa",
    {"f": fields.frexp_mantissa},
    lambda x, out: where(equal(x, 0), 1, out / x),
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
log = _function("log", exponential, lambda x: 1 / x, cost=45)
log2 = _function("log2", exponential, lambda x: (1 / _LN2) / x, cost=90)
log10 = _function("log10", exponential, lambda x: (1 / _LN10) / x, cost=90)
log1p = _function("log1p", exponential, lambda x: 1 / (1 + x), cost=60)
cbrt = ScalarFunction("cbrt", {"f": exponential.cbrt}, lambda out: 1 / (3 * out * out), cost=120)
logaddexp = ScalarFunction(
    "logaddexp",
    {"f": exponential.logaddexp},
    lambda x, y: 1 / (1 + exp(_gap(y, x))),
    lambda x, y: 1 / (1 + exp(_gap(x, y))),
    cost=100,
)
logaddexp2 = ScalarFunction(
    "logaddexp2",
    {"f": exponential.logaddexp2},
    lambda x, y: 1 / (1 + exp2(_gap(y, x))),
    lambda x, y: 1 / (1 + exp2(_gap(x, y))),
    cost=110,
)
power: ScalarFunction = ScalarFunction(
    "power",
    {"iu": integer.power, "f": exponential.power, "c": complex_functions.power},
    lambda x, y: scale(y, power(x, y - 1)),
    lambda x, out: scale(out, log(where(equal(x, 0), 1, x))),
    cost={"iu": 640, "f": 150, "c": 700},
)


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
    return where(logical_and(isinf(x), equal(x, y)), 0, x - y)


# Hyperbolic functions

sinh: ScalarFunction = _function("sinh", hyperbolic, lambda x: cosh(x), cost=70)
cosh: ScalarFunction = _function("cosh", hyperbolic, lambda x: sinh(x), cost=70)
tanh = _function("tanh", hyperbolic, lambda out: 1 - out * out, cost=65)
arcsinh = _function("arcsinh", hyperbolic, lambda out: 1 / cosh(out), cost=100)
arccosh = _function("arccosh", hyperbolic, lambda x: 1 / (sqrt(x - 1) * sqrt(x + 1)), cost=100)
arctanh = _function("arctanh", hyperbolic, lambda x: 1 / ((1 - x) * (1 + x)), cost=80)

# Trigonometry

sin: ScalarFunction = _function("sin", trigonometric, lambda x: cos(x), cost=60)
cos: ScalarFunction = _function("cos", trigonometric, lambda x: -sin(x), cost=60)
tan = _function("tan", trigonometric, lambda out: 1 + out * out, cost=80)
arcsin = _function("arcsin", trigonometric, lambda x: 1 / _cosine_of_arcsin(x), cost=60)
arccos = _function("arccos", trigonometric, lambda x: -1 / _cosine_of_arcsin(x), cost=60)
arctan = _function("arctan", trigonometric, lambda x: 1 / (1 + x * x), cost=60)
arctan2 = ScalarFunction(
    "arctan2",
    {"f": trigonometric.arctan2},
    lambda x, y: _over_squared_radius(y, hypot(x, y)),
    lambda x, y: _over_squared_radius(-x, hypot(x, y)),
    cost=80,
)
hypot: ScalarFunction = ScalarFunction(
    "hypot",
    {"f": complexes.hypot},
    lambda x, out: scale(x, 1 / out),
    lambda y, out: scale(y, 1 / out),
    cost=35,
)
deg2rad = ScalarFunction("deg2rad", {"f": lambda x: x * (math.pi / 180)}, math.pi / 180)
rad2deg = ScalarFunction("rad2deg", {"f": lambda x: x * (180 / math.pi)}, 180 / math.pi)


def _cosine_of_arcsin(x: MathValue) -> MathValue:
    """Return sqrt(1 - x ** 2), keeping the sign of a zero imaginary part on a branch cut."""
    return sqrt(-(x - 1) if is_complex(x.dtype) else 1 - x) * sqrt(1 + x)


def _over_squared_radius(x: MathValue, radius: MathValue) -> MathValue:
    return scale(scale(x, 1 / radius), 1 / radius)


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
isnan = _predicate("isnan", {"biu": _always(False), "f": real.is_nan, "c": complexes.is_nan})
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
    lambda x, y: _share(greater(x, y), equal(x, y), x),
    lambda x, y: _share(greater(y, x), equal(x, y), x),
    closed=True,
    cost=3,
)
minimum = ScalarFunction(
    "minimum",
    {"b": operator.and_, "iu": smaller, "f": real.minimum, "c": complexes.minimum},
    lambda x, y: _share(less(x, y), equal(x, y), x),
    lambda x, y: _share(less(y, x), equal(x, y), x),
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
logical_or = _logical("logical_or", operator.or_)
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

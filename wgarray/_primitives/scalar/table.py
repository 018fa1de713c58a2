"""The scalar table's entries for arithmetic, rounding, comparison, selection and logic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

import numpy

from wgarray._codegen.maths import (
    complex_functions,
)
from wgarray._codegen.scalar import casts, complexes, fields, integer, real
from wgarray._codegen.scalar import remainder as remainders
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, larger, select, smaller
from wgarray._core.trace import requires_grad
from wgarray._dtypes import BOOL, COMPLEX64, is_complex
from wgarray._primitives.scalar.function import (
    ScalarFunction,
    Share,
    Wirtinger,
)

if TYPE_CHECKING:
    from wgarray._primitives.elementwise import MathValue

_ScalarT = TypeVar("_ScalarT", bound=Scalar)

COMPLEX_FUNCTION_COST = 300
_DIVISION_COST = {"iu": 40, "f": 1200}  # a float64 remainder may loop 117 times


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
sqrt = ScalarFunction(
    "sqrt",
    {"f": real.sqrt, "c": complex_functions.sqrt},
    lambda out: 0.5 / out,
    cost={"f": 20, "c": COMPLEX_FUNCTION_COST},
)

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

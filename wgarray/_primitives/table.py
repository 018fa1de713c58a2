"""The scalar table: each elementwise operation's code for every dtype, and its derivatives.

A partial derivative is a number, None for zero, or a function. The names of that function's
parameters (x, y and z for the arguments, out for the result) say which values must be saved for it.
"""

import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from wgarray._kernels.maths import exponential, hyperbolic
from wgarray._kernels.scalar import casts, complexes, integer, real
from wgarray._kernels.scalar.operation import Operation
from wgarray._kernels.scalar.value import Complex, Scalar, Val, constant, larger, select, smaller

ARGUMENT_NAMES = ("x", "y", "z")


class Wirtinger(NamedTuple):
    """The derivatives by z and by its conjugate, of a function that is not holomorphic."""

    by_z: Any
    by_conjugate: Any


class ScalarOp(Operation):
    """An operation with derivatives. Calling it on `Term`s applies it, as the derivatives do."""

    __slots__ = ("needs", "partials", "returns")

    def __init__(
        self,
        name: str,
        code: Mapping[str, Callable[..., Any]],
        *partials: Any,
        cost: int = 1,
        closed: bool = False,
        returns: str = "same",
    ) -> None:
        """`returns` is "same", "bool" or "real": the result's dtype, given the arguments'."""
        super().__init__(name, code, cost, closed or returns == "bool")
        self.partials = partials
        self.returns = returns
        self.needs = [
            tuple(inspect.signature(p).parameters) if callable(p) else () for p in partials
        ]

    def __call__(self, *arguments: Any) -> Any:
        return next(x for x in arguments if hasattr(x, "apply")).apply(self, arguments)


def _same(x: Scalar) -> Scalar:
    return x


def _always(truth: bool) -> Callable[[Val], Val]:
    return lambda x: (x == x) ^ (not truth)


def _swapped(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: function(y, x)


def _negated(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: ~function(x, y)


def _predicate(name: str, code: Mapping[str, Callable[..., Any]]) -> ScalarOp:
    return ScalarOp(name, code, returns="bool")


def _logical(name: str, function: Callable[..., Val]) -> ScalarOp:
    return _predicate(name, {"biufc": lambda *xs: function(*map(casts.is_nonzero, xs))})


# Arithmetic

add = ScalarOp("add", {"b": operator.or_, "iuf": operator.add, "c": complexes.add}, 1, 1)
subtract = ScalarOp("subtract", {"iuf": operator.sub, "c": complexes.subtract}, 1, -1)
multiply = ScalarOp(
    "multiply",
    {"b": operator.and_, "iuf": operator.mul, "c": complexes.multiply},
    lambda y: y,
    lambda x: x,
)
divide = ScalarOp(
    "divide",
    {"f": real.divide, "c": complexes.divide},
    lambda y: 1 / y,
    lambda y, out: -out / y,
    cost=12,
)
floor_divide = ScalarOp(
    "floor_divide", {"iu": lambda x, y: integer.floored_divmod(x, y)[0]}, None, None, cost=30
)
remainder = ScalarOp(
    "remainder",
    {"iu": lambda x, y: integer.floored_divmod(x, y)[1]},
    1,
    lambda x, y: -floor_divide(x, y),
    cost=30,
)
negative = ScalarOp("negative", {"iuf": operator.neg, "c": complexes.negative}, -1)
positive = ScalarOp("positive", {"iufc": _same}, 1, closed=True)
conjugate = ScalarOp("conjugate", {"iuf": _same, "c": complexes.conjugate}, Wirtinger(None, 1))
square = ScalarOp(
    "square", {"iuf": lambda x: x * x, "c": lambda x: complexes.multiply(x, x)}, lambda x: 2 * x
)
reciprocal = ScalarOp(
    "reciprocal",
    {"f": lambda x: real.divide(1, x), "c": lambda x: complexes.divide(_one(x), x)},
    lambda out: -(out * out),
    cost=12,
)
absolute = ScalarOp(
    "absolute",
    {"b": _same, "iu": integer.absolute, "f": real.absolute, "c": complexes.absolute},
    lambda x: conjugate(sign(x)),
    returns="real",
)
sign: ScalarOp = ScalarOp(
    "sign",
    {"iu": integer.sign, "f": real.sign, "c": complexes.sign},
    lambda x, out: _sign_partial(x, out),
    cost=3,
)
sqrt = ScalarOp("sqrt", {"f": real.sqrt}, lambda out: 0.5 / out, cost=20)


def _one(like: Complex) -> Complex:
    return Complex(like.re.like(1), like.re.like(0))


def _sign_partial(x: Any, out: Any) -> Wirtinger | None:
    if x.dtype.kind != "c":
        return None
    half = where(equal(x, 0), 0, 0.5 / absolute(x)).astype(x.dtype)
    return Wirtinger(half, -(out * out) * half)


# Rounding

floor = ScalarOp("floor", {"biu": _same, "f": real.floor}, None, closed=True)
ceil = ScalarOp("ceil", {"biu": _same, "f": real.ceil}, None, closed=True)
trunc = ScalarOp("trunc", {"biu": _same, "f": real.trunc}, None, closed=True)
rint = ScalarOp(
    "rint", {"f": real.rint, "c": lambda x: Complex(*map(real.rint, x))}, None, closed=True, cost=4
)

# Exponentials

exp = ScalarOp("exp", {"f": exponential.exp}, lambda out: out, cost=35)
expm1 = ScalarOp("expm1", {"f": exponential.expm1}, lambda x: exp(x), cost=40)
log = ScalarOp("log", {"f": exponential.log}, lambda x: 1 / x, cost=45)
tanh = ScalarOp("tanh", {"f": hyperbolic.tanh}, lambda out: 1 - out * out, cost=55)
power: ScalarOp = ScalarOp(
    "power",
    {"iu": integer.power, "f": exponential.power},
    lambda x, y: scale(y, power(x, y - 1)),
    lambda x, out: scale(out, log(where(equal(x, 0), 1, x))),
    cost=150,
)

# Comparison and selection

equal: ScalarOp = _predicate("equal", {"biu": operator.eq, "f": real.equal, "c": complexes.equal})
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


def _share(wins: Any, tie: Any, like: Any) -> Any:
    """1 for the winner of a comparison, and a half each in a tie."""
    return wins.astype(like.dtype) + 0.5 * tie.astype(like.dtype)


maximum = ScalarOp(
    "maximum",
    {"b": operator.or_, "iu": larger, "f": real.maximum, "c": complexes.maximum},
    lambda x, y: _share(greater(x, y), equal(x, y), x),
    lambda x, y: _share(greater(y, x), equal(x, y), x),
    closed=True,
    cost=3,
)
minimum = ScalarOp(
    "minimum",
    {"b": operator.and_, "iu": smaller, "f": real.minimum, "c": complexes.minimum},
    lambda x, y: _share(less(x, y), equal(x, y), x),
    lambda x, y: _share(less(y, x), equal(x, y), x),
    closed=True,
    cost=3,
)
where: ScalarOp = ScalarOp(
    "where", {"b": select}, None, lambda x: x, lambda x: logical_not(x), closed=True
)

# Bits and logic

bitwise_and = ScalarOp("bitwise_and", {"biu": operator.and_}, closed=True)
bitwise_or = ScalarOp("bitwise_or", {"biu": operator.or_}, closed=True)
bitwise_xor = ScalarOp("bitwise_xor", {"biu": operator.xor}, closed=True)
invert = ScalarOp("invert", {"biu": operator.invert})
left_shift = ScalarOp("left_shift", {"iu": integer.left_shift}, cost=3)
right_shift = ScalarOp("right_shift", {"iu": integer.right_shift}, closed=True, cost=3)
logical_and = _logical("logical_and", operator.and_)
logical_or = _logical("logical_or", operator.or_)
logical_xor = _logical("logical_xor", operator.xor)
logical_not: ScalarOp = _logical("logical_not", operator.invert)


# The product in the chain rule. Zero times anything is zero, so that an infinite or undefined
# derivative along a path that does not matter (the other branch of `where`) adds no NaN.


def _scale(times: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def code(x: Any, y: Any) -> Any:
        zero = (
            Complex(x.re.like(0), x.re.like(0)) if isinstance(x, Complex) else constant(0, x.dtype)
        )
        return select(casts.is_nonzero(x) & casts.is_nonzero(y), times(x, y), zero)

    return code


scale: ScalarOp = ScalarOp(
    "scale",
    {"f": _scale(operator.mul), "c": _scale(complexes.multiply)},
    lambda y: y,
    lambda x: x,
    cost=3,
)

"""Translation of the table of scalar functions to ONNX's operators.

Each formula works in float32, float64 or int64, and its result is then rounded or wrapped. An
operation that no formula gives accurately, for all values, is left out.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy

from wgarray._dtypes import BOOL, INT32, INT64, UINT64, DType, is_float, is_integer
from wgarray._onnx import tensors
from wgarray._onnx.structural import computed, is_structural, marked
from wgarray._onnx.tensors import Tensor, Unsupported, cast, isnan, pointwise, where
from wgarray._primitives.scalar import activations, chain_rule, special, table, transcendental
from wgarray._primitives.scalar.function import ScalarFunction

Formulas = dict[ScalarFunction, Callable[..., Tensor]]

_exp, _log, _sqrt, _floor, _isinf, _larger, _smaller = (
    partial(pointwise, name) for name in ("Exp", "Log", "Sqrt", "Floor", "IsInf", "Max", "Min")
)
_fmod = partial(pointwise, "Mod", fmod=1)


def converted(x: Tensor, dtype: DType) -> Tensor:
    """Cast as `astype` does. A float beyond an integer's range gives the nearest end, and NaN 0."""
    if not is_float(x.dtype) or not is_integer(dtype):
        return cast(x, dtype)
    x, wide = tensors.widened(x), INT32 if dtype.itemsize < 4 else dtype
    low, high = numpy.iinfo(wide).min, numpy.iinfo(wide).max
    found = where(x <= float(low), low, where(x >= float(high + 1), high, cast(x, wide)))
    return cast(where(isnan(x), 0, found), dtype)


def ordered(x: Tensor) -> Tensor:
    """Widen `x` so that it compares as before, which flips the highest bit of a uint64."""
    wide = tensors.widened(x)
    return pointwise("BitwiseXor", wide, -(2**63)) if x.dtype == UINT64 else wide


def _from_ordered(x: Tensor, dtype: DType) -> Tensor:
    """Undo `ordered`, and cast to `dtype`."""
    return cast(ordered(cast(x, dtype)) if dtype == UINT64 else x, dtype)


def _truncated_divmod(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the quotient rounded towards zero, and the remainder.

    It never divides by 0, or by -1, which with the lowest integer would also stop the runtime.
    """
    is_unsafe = y.equals(0) | y.equals(-1)
    quotient = where(is_unsafe, x * y, x / where(is_unsafe, 1, y))
    return quotient, where(is_unsafe, 0, x - quotient * y)


def _wraps(rest: Tensor, y: Tensor) -> Tensor:
    """Return whether a truncated remainder has the wrong sign for floored division."""
    return ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))


def _floored(rest: Tensor, y: Tensor) -> Tensor:
    """Turn the remainder of a truncated division by `y` into that of a floored one."""
    return where(_wraps(rest, y), rest + y, rest)


def _integer_floor_divide(x: Tensor, y: Tensor) -> Tensor:
    quotient, rest = _truncated_divmod(x, y)
    return quotient - cast(_wraps(rest, y), INT64)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Divide floats so that the result agrees with the remainder, which floor(x / y) does not."""
    rest = _fmod(x, y)
    quotient = (x - rest) / y - cast(_wraps(rest, y), x.dtype)
    whole = _floor(quotient)
    return where(y.equals(0), x / y, whole + cast(quotient - whole > 0.5, x.dtype))


def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    """Return x ** y by repeated squaring, since Pow may round through float64."""
    found, known = tensors.constant(1), y.literal
    for bit in range(63 if known is None else int(known.max()).bit_length()):
        found = where(pointwise("BitwiseAnd", y, 1 << bit).equals(0), found, found * x)
        x = x * x
    return found


def _power_of_two(count: Tensor, limit: int) -> Tensor:
    """Return 2 ** count, or 0 outside range(limit), by a table: BitShift takes no signed types."""
    powers = numpy.append(1 << numpy.arange(limit), 0)
    entry = where((count < 0) | (count > limit), limit, count)
    return tensors.take(tensors.constant(powers), entry)


def _right_shift(x: Tensor, count: Tensor) -> Tensor:
    divisor = _power_of_two(count, 63)
    return where(divisor.equals(0), -cast(x < 0, INT64), _integer_floor_divide(x, divisor))


def _trunc(x: Tensor) -> Tensor:
    return where(x >= 0, _floor(x), pointwise("Ceil", x))


def _sign(x: Tensor) -> Tensor:
    return where(x > 0, 1, where(x < 0, -1, x))


def _sigmoid(x: Tensor) -> Tensor:
    """Return the sigmoid. onnxruntime's own has no correct digits in the lower tail.

    A logarithm of the result needs those digits.
    """
    return 1 / (1 + _exp(-x))


def _gelu_tanh(x: Tensor) -> Tensor:
    return x * _sigmoid(x * (x * x * activations._CUBIC + activations._LINEAR))


def _expm1(x: Tensor) -> Tensor:
    half = pointwise("Tanh", x * 0.5)
    return where(abs(x) < 0.5, 2 * half / (1 - half), _exp(x) - 1)


def _log1p(x: Tensor) -> Tensor:
    """Return log(1 + x), times a ratio that makes up for the rounding of 1 + x."""
    total = 1 + x
    return where(total.equals(1) | x.equals(math.inf), x, _log(total) * (x / (total - 1)))


def _logarithm(base: int, x: Tensor) -> Tensor:
    """Return a logarithm, exact at whole powers of `base`, where a floor would magnify an error."""
    found = _log(x) / math.log(base)
    whole = pointwise("Round", found)
    return where(pointwise("Pow", base, whole).equals(x), whole, found)


def _cbrt(x: Tensor) -> Tensor:
    """Return the cube root. One step of Newton's method makes up for the rounding of 1 / 3."""
    root = _sign(x) * pointwise("Pow", abs(x), 1 / 3)
    return where(x.equals(0) | _isinf(x), x, root + (x / (root * root) - root) / 3)


def _log_of_sum(unit: float, x: Tensor, y: Tensor) -> Tensor:
    """Return log(b ** x + b ** y) to the base b, whose natural logarithm is `unit`."""
    gap = where(x.equals(y), 0, abs(x - y))
    return _larger(x, y) + _log1p(_exp(gap * -unit)) / unit


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    long, short = _larger(abs(x), abs(y)), _smaller(abs(x), abs(y))
    ratio = where(long.equals(0), 0, short / long)
    return where(_isinf(x) | _isinf(y), math.inf, long * _sqrt(1 + ratio * ratio))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    is_left, is_below = ((v < 0) | (1 / v < 0) for v in (x, y))  # 1 / v finds -0
    slope = where(abs(x).equals(abs(y)), abs(_sign(y)), abs(y / x))
    angle = pointwise("Atan", slope)
    angle = where(is_left, math.pi - angle, angle)
    return where(is_below, -angle, angle)


def _gelu_slope(x: Tensor) -> Tensor:
    density = _exp(x * x * -0.5) / math.sqrt(2 * math.pi)
    share = pointwise("Erf", x * math.sqrt(0.5)) * 0.5 + 0.5
    return share + where(_isinf(x), 0, x * density)


def _passing_over_nan(extreme: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
    return where(isnan(y), x, where(isnan(x), y, extreme(x, y)))


def _same(x: Tensor) -> Tensor:
    return x


def _always(truth: bool) -> Callable[[Tensor], Tensor]:
    return lambda _: tensors.constant(truth, BOOL)


def _operators(names: dict[ScalarFunction, str]) -> Formulas:
    return {operation: partial(pointwise, name) for operation, name in names.items()}


_LOGICAL: Formulas = {
    table.logical_and: operator.and_,
    table.logical_or: operator.or_,
    table.logical_xor: operator.xor,
    table.logical_not: operator.invert,
}
_BOOLEAN: Formulas = _LOGICAL | {
    **dict.fromkeys([table.bitwise_and, table.multiply, table.minimum], operator.and_),
    **dict.fromkeys([table.bitwise_or, table.add, table.maximum], operator.or_),
    table.bitwise_xor: operator.xor,
    table.invert: operator.invert,
}
_COMPARISONS: Formulas = {
    table.equal: Tensor.equals,
    table.not_equal: lambda x, y: ~x.equals(y),
    table.less: operator.lt,
    table.less_equal: operator.le,
    table.greater: operator.gt,
    table.greater_equal: operator.ge,
}
# These formulas are the same for integers and floats.
_RING: Formulas = {
    table.add: operator.add,
    table.subtract: operator.sub,
    table.multiply: operator.mul,
    table.negative: operator.neg,
    table.square: lambda x: x * x,
    table.positive: _same,
    table.conjugate: _same,
}
# These formulas do not care whether the highest bit is a sign, and so serve uint64 too.
_BITS: Formulas = {
    **_RING,
    **dict.fromkeys([table.floor, table.ceil, table.trunc], _same),
    table.bitwise_and: partial(pointwise, "BitwiseAnd"),
    table.bitwise_or: partial(pointwise, "BitwiseOr"),
    table.bitwise_xor: partial(pointwise, "BitwiseXor"),
    table.invert: partial(pointwise, "BitwiseNot"),
    table.left_shift: lambda x, count: x * _power_of_two(count, 64),
    table.isnan: _always(False),
    table.isinf: _always(False),
    table.isfinite: _always(True),
}
_ORDER: Formulas = {
    **_COMPARISONS,
    **dict.fromkeys([table.maximum, table.fmax], lambda x, y: where(x < y, y, x)),
    **dict.fromkeys([table.minimum, table.fmin], lambda x, y: where(x < y, x, y)),
}
_INTEGER: Formulas = {
    **_BITS,
    **_ORDER,
    table.absolute: abs,
    table.sign: _sign,
    table.floor_divide: _integer_floor_divide,
    table.remainder: lambda x, y: _floored(_truncated_divmod(x, y)[1], y),
    table.fmod: lambda x, y: _truncated_divmod(x, y)[1],
    table.reciprocal: lambda x: where(abs(x).equals(1), x, 0),
    transcendental.power: _integer_power,
    table.right_shift: _right_shift,
    activations.relu: lambda x: where(x < 0, 0, x),
}
_FLOAT: Formulas = {
    **_RING,
    **_COMPARISONS,
    **_operators(
        {table.divide: "Div", table.reciprocal: "Reciprocal", transcendental.power: "Pow"}
    ),
    **_operators({transcendental.sin: "Sin", transcendental.cos: "Cos", transcendental.tan: "Tan"}),
    **_operators(
        {
            transcendental.arcsin: "Asin",
            transcendental.arccos: "Acos",
            transcendental.arctan: "Atan",
        }
    ),
    **_operators(
        {transcendental.sinh: "Sinh", transcendental.cosh: "Cosh", transcendental.tanh: "Tanh"}
    ),
    **_operators(
        {
            transcendental.arcsinh: "Asinh",
            transcendental.arccosh: "Acosh",
            transcendental.arctanh: "Atanh",
        }
    ),
    **_operators({table.floor: "Floor", table.ceil: "Ceil", table.rint: "Round"}),
    **_operators({special.erf: "Erf", activations.relu: "Relu", activations.gelu: "Gelu"}),
    **{
        op: partial(lambda n, x: pointwise("Pow", x, n), n)
        for n, op in transcendental.HALF_POWERS.items()
    },
    table.absolute: abs,
    table.sign: _sign,
    table.sqrt: _sqrt,
    transcendental.cbrt: _cbrt,
    table.trunc: _trunc,
    table.fraction: lambda x: where(_isinf(x), 0, x - _trunc(x)),
    table.floor_divide: _floor_divide,
    table.remainder: lambda x, y: _floored(_fmod(x, y), y),
    table.fmod: _fmod,
    transcendental.exp: _exp,
    transcendental.exp2: partial(pointwise, "Pow", 2),
    transcendental.expm1: _expm1,
    transcendental.log: _log,
    transcendental.log2: partial(_logarithm, 2),
    transcendental.log10: partial(_logarithm, 10),
    transcendental.log1p: _log1p,
    transcendental.logaddexp: partial(_log_of_sum, 1),
    transcendental.logaddexp2: partial(_log_of_sum, math.log(2)),
    transcendental.arctan2: _arctan2,
    transcendental.hypot: _hypot,
    transcendental.deg2rad: lambda x: x * (math.pi / 180),
    transcendental.rad2deg: lambda x: x * (180 / math.pi),
    table.isnan: isnan,
    table.isinf: _isinf,
    table.isfinite: lambda x: abs(x) < math.inf,
    table.maximum: _larger,
    table.minimum: _smaller,
    table.fmax: partial(_passing_over_nan, _larger),
    table.fmin: partial(_passing_over_nan, _smaller),
    table.heaviside: lambda x, y: where(x.equals(0), y, where(x < 0, 0, _sign(x))),
    table.scale: lambda x, y: where(x.equals(0) | y.equals(0), 0, x * y),
    table.length: partial(pointwise, "Sqrt"),
    table.length_slope: lambda x: where(x.equals(0), 0, where(_isinf(x), math.nan, 0.5 / x)),
    chain_rule.by_slope: lambda x, y: marked(is_structural(x), x * y),
    chain_rule.by_share: lambda x, y: marked(is_structural(x) | y.equals(0), x * y),
    chain_rule.by_derivative: lambda x, y: marked(is_structural(x) | is_structural(y), x * y),
    chain_rule.plain: computed,
    chain_rule.seed: lambda x: marked(x.equals(0), x),
    chain_rule.add: operator.add,
    table.constant_copy: _same,
    table.nonnegative: lambda x: where(x < 0, math.nan, x),
    transcendental.sech_squared: lambda x: _sigmoid(x * 2) * _sigmoid(x * -2) * 4,
    transcendental.expit: _sigmoid,
    transcendental.expit_slope: lambda x: _sigmoid(x) * _sigmoid(-x),
    special.logit: lambda x: where(x < 0.25, _log(x / (1 - x)), _log1p((2 * x - 1) / (1 - x))),
    special.xlogy: lambda x, y: where(x.equals(0) & ~isnan(y), 0, x * _log(y)),
    activations.gelu_slope: _gelu_slope,
    activations.gelu_tanh: _gelu_tanh,
    activations.silu: lambda x: x * _sigmoid(x),
}


def applied(operation: ScalarFunction, arguments: Sequence[Tensor], result: DType) -> Tensor:
    """Apply a scalar function to arguments that have the dtypes that it works in.

    The result has the dtype `result`, and broadcasts to the arguments' shape.
    """
    dtype = arguments[0].dtype
    if operation is table.where:
        condition, yes, no = arguments
        found = where(condition, yes, no)
        if (
            is_float(no.dtype)
            and no.literal is not None
            and numpy.signbit(no.literal).all()
            and not numpy.any(no.literal)
        ):
            return marked(~condition | is_structural(yes), found)  # it selects a derivative
        return found
    if operation is chain_rule.restore:
        x, absent = arguments
        return marked(absent & (x.equals(0) | isnan(x)), x)
    if operation is chain_rule.is_absent:
        return is_structural(arguments[0])
    if operation.name.startswith(chain_rule.CONVERSION):
        return marked(is_structural(arguments[0]), cast(arguments[0], result))
    if operation is table.following:
        return arguments[0]
    if operation in (_BOOLEAN if dtype == BOOL else _LOGICAL):
        return _BOOLEAN[operation](*(cast(x, BOOL) for x in arguments))
    if dtype == UINT64 and operation in _ORDER:
        return _from_ordered(_ORDER[operation](*map(ordered, arguments)), result)
    formulas = _FLOAT if is_float(dtype) else _BITS if dtype == UINT64 else _INTEGER
    if operation not in formulas:
        raise Unsupported(f"of {dtype}")
    return cast(formulas[operation](*map(tensors.widened, arguments)), result)

"""The ufuncs."""

from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._array.checks import raise_if_any
from wgarray._array.core import wrap
from wgarray._array.ranges import known_facts
from wgarray._array.ufunc import compare, ufunc
from wgarray._dtypes import FLOAT16, DType
from wgarray._graph import Value
from wgarray._primitives import table
from wgarray._primitives.elementwise import Term, cast, evaluate
from wgarray._primitives.table import ScalarOp

_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."


def _power(
    operation: ScalarOp, operands: Sequence[Any], dtypes: tuple[DType, ...], result: DType
) -> Value:
    """The commonest exponents need no logarithm, and integers refuse negative ones."""
    base, exponent = operands
    if isinstance(exponent, Value):
        if exponent.dtype.kind == result.kind == "i" and exponent.size:
            facts = known_facts(exponent)
            if facts is None or facts.low < 0:
                raise_if_any(wrap(exponent) < 0, ValueError, _NEGATIVE_POWER)
        exponent = 0
    elif isinstance(base, Value):
        x = Term.of(cast(base, result))
        if exponent == 2:
            return table.square(x)
        if result.kind == "f" and exponent in (-1, 0.5):
            return table.sqrt(x) if exponent > 0 else table.reciprocal(x)
        if result.kind == "f" and exponent in table.HALF_POWERS:
            return table.HALF_POWERS[exponent](x)
        if result.kind == "f" and result != FLOAT16 and exponent in (3, 4):
            return table.square(x) * x if exponent == 3 else table.square(table.square(x))
    if result.kind == "i" and exponent < 0:
        raise ValueError(_NEGATIVE_POWER)
    return evaluate(operation, operands, dtypes, result)


add = ufunc(numpy.add, table.add)
subtract = ufunc(numpy.subtract, table.subtract)
multiply = ufunc(numpy.multiply, table.multiply)
divide = ufunc(numpy.divide, table.divide)
floor_divide = ufunc(numpy.floor_divide, table.floor_divide)
remainder = ufunc(numpy.remainder, table.remainder)
divmod = ufunc(numpy.divmod, table.floor_divide, table.remainder)
fmod = ufunc(numpy.fmod, table.fmod)
gcd = ufunc(numpy.gcd, table.gcd)
lcm = ufunc(numpy.lcm, table.lcm)
negative = ufunc(numpy.negative, table.negative)
positive = ufunc(numpy.positive, table.positive)
conjugate = ufunc(numpy.conjugate, table.conjugate)
square = ufunc(numpy.square, table.square)
reciprocal = ufunc(numpy.reciprocal, table.reciprocal)
absolute = ufunc(numpy.absolute, table.absolute)
fabs = ufunc(numpy.fabs, table.absolute)
sign = ufunc(numpy.sign, table.sign)
sqrt = ufunc(numpy.sqrt, table.sqrt)

floor = ufunc(numpy.floor, table.floor)
ceil = ufunc(numpy.ceil, table.ceil)
trunc = ufunc(numpy.trunc, table.trunc)
rint = ufunc(numpy.rint, table.rint)

copysign = ufunc(numpy.copysign, table.copysign)
modf = ufunc(numpy.modf, table.fraction, table.trunc)
frexp = ufunc(numpy.frexp, table.frexp_mantissa, table.frexp_exponent)
ldexp = ufunc(numpy.ldexp, table.ldexp)
nextafter = ufunc(numpy.nextafter, table.nextafter)
spacing = ufunc(numpy.spacing, table.spacing)

exp = ufunc(numpy.exp, table.exp)
exp2 = ufunc(numpy.exp2, table.exp2)
expm1 = ufunc(numpy.expm1, table.expm1)
log = ufunc(numpy.log, table.log)
log2 = ufunc(numpy.log2, table.log2)
log10 = ufunc(numpy.log10, table.log10)
log1p = ufunc(numpy.log1p, table.log1p)
cbrt = ufunc(numpy.cbrt, table.cbrt)
logaddexp = ufunc(numpy.logaddexp, table.logaddexp)
logaddexp2 = ufunc(numpy.logaddexp2, table.logaddexp2)
power = ufunc(numpy.power, table.power, rule=_power)
float_power = ufunc(numpy.float_power, table.power)

sinh = ufunc(numpy.sinh, table.sinh)
cosh = ufunc(numpy.cosh, table.cosh)
tanh = ufunc(numpy.tanh, table.tanh)
arcsinh = ufunc(numpy.arcsinh, table.arcsinh)
arccosh = ufunc(numpy.arccosh, table.arccosh)
arctanh = ufunc(numpy.arctanh, table.arctanh)

sin = ufunc(numpy.sin, table.sin)
cos = ufunc(numpy.cos, table.cos)
tan = ufunc(numpy.tan, table.tan)
arcsin = ufunc(numpy.arcsin, table.arcsin)
arccos = ufunc(numpy.arccos, table.arccos)
arctan = ufunc(numpy.arctan, table.arctan)
arctan2 = ufunc(numpy.arctan2, table.arctan2)
hypot = ufunc(numpy.hypot, table.hypot)
deg2rad = ufunc(numpy.deg2rad, table.deg2rad)
rad2deg = ufunc(numpy.rad2deg, table.rad2deg)
radians = ufunc(numpy.radians, table.deg2rad)
degrees = ufunc(numpy.degrees, table.rad2deg)

equal = ufunc(numpy.equal, table.equal, rule=compare)
not_equal = ufunc(numpy.not_equal, table.not_equal, rule=compare)
less = ufunc(numpy.less, table.less, rule=compare)
less_equal = ufunc(numpy.less_equal, table.less_equal, rule=compare)
greater = ufunc(numpy.greater, table.greater, rule=compare)
greater_equal = ufunc(numpy.greater_equal, table.greater_equal, rule=compare)
isnan = ufunc(numpy.isnan, table.isnan)
isinf = ufunc(numpy.isinf, table.isinf)
isfinite = ufunc(numpy.isfinite, table.isfinite)
signbit = ufunc(numpy.signbit, table.signbit)
maximum = ufunc(numpy.maximum, table.maximum)
minimum = ufunc(numpy.minimum, table.minimum)
fmax = ufunc(numpy.fmax, table.fmax)
fmin = ufunc(numpy.fmin, table.fmin)
heaviside = ufunc(numpy.heaviside, table.heaviside)

bitwise_and = ufunc(numpy.bitwise_and, table.bitwise_and)
bitwise_or = ufunc(numpy.bitwise_or, table.bitwise_or)
bitwise_xor = ufunc(numpy.bitwise_xor, table.bitwise_xor)
invert = ufunc(numpy.invert, table.invert)
bitwise_count = ufunc(numpy.bitwise_count, table.bitwise_count)
left_shift = ufunc(numpy.left_shift, table.left_shift)
right_shift = ufunc(numpy.right_shift, table.right_shift)
logical_and = ufunc(numpy.logical_and, table.logical_and)
logical_or = ufunc(numpy.logical_or, table.logical_or)
logical_xor = ufunc(numpy.logical_xor, table.logical_xor)
logical_not = ufunc(numpy.logical_not, table.logical_not)

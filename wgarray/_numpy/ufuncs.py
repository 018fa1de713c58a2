"""NumPy's ufuncs. The string under each is its docstring, for editors and for `help`."""

from collections.abc import Sequence
from typing import Any

import numpy

from wgarray import _orders
from wgarray._array import core
from wgarray._array.core import wrap
from wgarray._array.index_bounds import known_facts
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import compare, ufunc
from wgarray._array.value_checks import unless_any
from wgarray._core.trace import requires_grad
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, DType, is_float, is_signed
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, cast, evaluate
from wgarray._primitives.scalar import table, transcendental
from wgarray._primitives.scalar.function import ScalarFunction

_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."


def _power(
    operation: ScalarFunction, operands: Sequence[Any], dtypes: tuple[DType, ...], result: DType
) -> Value:
    """Raise to a power, with no logarithm for the commonest exponents."""
    base, exponent = operands
    if isinstance(exponent, Value):
        if is_signed(exponent.dtype) and is_signed(result) and exponent.size:
            facts = known_facts(exponent)
            if facts is None or facts.low < 0:
                operands = (
                    base,
                    unless_any(exponent, wrap(exponent) < 0, ValueError, _NEGATIVE_POWER),
                )
        exponent = 0
    elif isinstance(base, Value):
        x = MathValue.of(cast(base, result))
        if exponent == 2:
            return table.square(x)
        if is_float(result) and exponent in (-1, 0.5):
            return table.sqrt(x) if exponent > 0 else table.reciprocal(x)
        if is_float(result) and exponent in transcendental.HALF_POWERS:
            return transcendental.HALF_POWERS[exponent](x)
        if is_float(result) and result != FLOAT16 and exponent in (3, 4):
            return table.square(x) * x if exponent == 3 else table.square(table.square(x))
    if is_signed(result) and exponent < 0:
        raise ValueError(_NEGATIVE_POWER)
    return evaluate(operation, operands, dtypes, result)


def root_of_squares(x: ndarray) -> ndarray:
    """Return the square root of a sum of squares. Its gradient at zero is zero, as for `abs`."""
    if not (is_float(x.dtype) and requires_grad(x)):
        return sqrt(x)
    axes = _orders.of_layout(x._layout)
    return core.result(views.restore(table.length(MathValue.of(views.arrange(x, axes))), axes))


add = ufunc(numpy.add, table.add)
"""Return x1 + x2."""
subtract = ufunc(numpy.subtract, table.subtract)
"""Return x1 - x2."""
multiply = ufunc(numpy.multiply, table.multiply)
"""Return x1 * x2."""
divide = ufunc(numpy.divide, table.divide)
"""Return x1 / x2, which is a float even for integers."""
floor_divide = ufunc(numpy.floor_divide, table.floor_divide)
"""Return x1 // x2: the quotient, rounded down."""
remainder = ufunc(numpy.remainder, table.remainder)
"""Return x1 % x2, which has the sign of x2."""
divmod = ufunc(numpy.divmod, table.floor_divide, table.remainder)
"""Return the pair x1 // x2 and x1 % x2."""
fmod = ufunc(numpy.fmod, table.fmod)
"""Return the remainder of x1 over x2 that has the sign of x1."""
gcd = ufunc(numpy.gcd, table.gcd)
"""Return the greatest common divisor of integers."""
lcm = ufunc(numpy.lcm, table.lcm)
"""Return the least common multiple of integers."""
negative = ufunc(numpy.negative, table.negative)
"""Return -x."""
positive = ufunc(numpy.positive, table.positive)
"""Return +x, which is a copy."""
conjugate = ufunc(numpy.conjugate, table.conjugate)
"""Return x with the sign of its imaginary part changed."""
square = ufunc(numpy.square, table.square)
"""Return x * x."""
reciprocal = ufunc(numpy.reciprocal, table.reciprocal)
"""Return 1 / x, in the dtype of x."""
absolute = ufunc(numpy.absolute, table.absolute)
"""Return the magnitude of real or complex numbers."""
fabs = ufunc(numpy.fabs, table.absolute)
"""Return the magnitude of real numbers, as floats."""
sign = ufunc(numpy.sign, table.sign)
"""Return -1, 0 or 1 for real numbers, and x / abs(x) for complex ones."""
sqrt = ufunc(numpy.sqrt, table.sqrt)
"""Return the square root, which is NaN for a negative real number."""

floor = ufunc(numpy.floor, table.floor)
"""Round down to a whole number."""
ceil = ufunc(numpy.ceil, table.ceil)
"""Round up to a whole number."""
trunc = ufunc(numpy.trunc, table.trunc)
"""Round towards zero to a whole number."""
rint = ufunc(numpy.rint, table.rint)
"""Round to the nearest whole number, with ties going to the even one."""

copysign = ufunc(numpy.copysign, table.copysign)
"""Return the magnitude of x1 with the sign of x2."""
modf = ufunc(numpy.modf, table.fraction, table.trunc)
"""Return the fraction and the whole part, both with the sign of x."""
frexp = ufunc(numpy.frexp, table.frexp_mantissa, table.frexp_exponent)
"""Return a mantissa of magnitude in [0.5, 1) and an exponent, which `ldexp` turns back into x."""
ldexp = ufunc(numpy.ldexp, transcendental.ldexp)
"""Return x1 * 2**x2, for integers x2."""
nextafter = ufunc(numpy.nextafter, table.nextafter)
"""Return the float next to x1 on the side of x2."""
spacing = ufunc(numpy.spacing, table.spacing)
"""Return the gap from x to the next float away from zero."""

exp = ufunc(numpy.exp, transcendental.exp)
"""Return e**x."""
exp2 = ufunc(numpy.exp2, transcendental.exp2)
"""Return 2**x."""
expm1 = ufunc(numpy.expm1, transcendental.expm1)
"""Return exp(x) - 1, accurate for small x."""
log = ufunc(numpy.log, transcendental.log)
"""Return the natural logarithm."""
log2 = ufunc(numpy.log2, transcendental.log2)
"""Return the logarithm to base 2."""
log10 = ufunc(numpy.log10, transcendental.log10)
"""Return the logarithm to base 10."""
log1p = ufunc(numpy.log1p, transcendental.log1p)
"""Return log(1 + x), accurate for small x."""
cbrt = ufunc(numpy.cbrt, transcendental.cbrt)
"""Return the real cube root."""
logaddexp = ufunc(numpy.logaddexp, transcendental.logaddexp)
"""Return log(exp(x1) + exp(x2)), without overflow on the way."""
logaddexp2 = ufunc(numpy.logaddexp2, transcendental.logaddexp2)
"""Return log2(2**x1 + 2**x2), without overflow on the way."""
power = ufunc(numpy.power, transcendental.power, rule=_power)
"""Return x1 ** x2. Integers refuse negative exponents."""
float_power = ufunc(numpy.float_power, transcendental.power)
"""Return x1 ** x2, in float64 or complex128."""

sinh = ufunc(numpy.sinh, transcendental.sinh)
"""Return the hyperbolic sine."""
cosh = ufunc(numpy.cosh, transcendental.cosh)
"""Return the hyperbolic cosine."""
tanh = ufunc(numpy.tanh, transcendental.tanh)
"""Return the hyperbolic tangent."""
arcsinh = ufunc(numpy.arcsinh, transcendental.arcsinh)
"""Return the inverse of `sinh`."""
arccosh = ufunc(numpy.arccosh, transcendental.arccosh)
"""Return the inverse of `cosh`."""
arctanh = ufunc(numpy.arctanh, transcendental.arctanh)
"""Return the inverse of `tanh`."""

sin = ufunc(numpy.sin, transcendental.sin)
"""Return the sine of an angle in radians."""
cos = ufunc(numpy.cos, transcendental.cos)
"""Return the cosine of an angle in radians."""
tan = ufunc(numpy.tan, transcendental.tan)
"""Return the tangent of an angle in radians."""
arcsin = ufunc(numpy.arcsin, transcendental.arcsin)
"""Return the angle in [-pi/2, pi/2] whose sine is x."""
arccos = ufunc(numpy.arccos, transcendental.arccos)
"""Return the angle in [0, pi] whose cosine is x."""
arctan = ufunc(numpy.arctan, transcendental.arctan)
"""Return the angle in [-pi/2, pi/2] whose tangent is x."""
arctan2 = ufunc(numpy.arctan2, transcendental.arctan2)
"""Return the angle in [-pi, pi] of the point whose y is x1 and whose x is x2."""
hypot = ufunc(numpy.hypot, transcendental.hypot)
"""Return sqrt(x1**2 + x2**2), without overflow on the way."""
deg2rad = ufunc(numpy.deg2rad, transcendental.deg2rad)
"""Convert degrees to radians."""
rad2deg = ufunc(numpy.rad2deg, transcendental.rad2deg)
"""Convert radians to degrees."""
radians = ufunc(numpy.radians, transcendental.deg2rad)
"""Convert degrees to radians."""
degrees = ufunc(numpy.degrees, transcendental.rad2deg)
"""Convert radians to degrees."""

equal = ufunc(numpy.equal, table.equal, rule=compare)
"""Return x1 == x2."""
not_equal = ufunc(numpy.not_equal, table.not_equal, rule=compare)
"""Return x1 != x2."""
less = ufunc(numpy.less, table.less, rule=compare)
"""Return x1 < x2."""
less_equal = ufunc(numpy.less_equal, table.less_equal, rule=compare)
"""Return x1 <= x2."""
greater = ufunc(numpy.greater, table.greater, rule=compare)
"""Return x1 > x2."""
greater_equal = ufunc(numpy.greater_equal, table.greater_equal, rule=compare)
"""Return x1 >= x2."""
isnan = ufunc(numpy.isnan, table.isnan)
"""Return True where x is NaN."""
isinf = ufunc(numpy.isinf, table.isinf)
"""Return True where x is an infinity of either sign."""
isfinite = ufunc(numpy.isfinite, table.isfinite)
"""Return True where x is neither NaN nor an infinity."""
signbit = ufunc(numpy.signbit, table.signbit)
"""Return True where the sign bit is set, as it is for -0.0 too."""
maximum = ufunc(numpy.maximum, table.maximum)
"""Return the larger of x1 and x2, or NaN if either is."""
minimum = ufunc(numpy.minimum, table.minimum)
"""Return the smaller of x1 and x2, or NaN if either is."""
fmax = ufunc(numpy.fmax, table.fmax)
"""Return the larger of x1 and x2, passing over a NaN."""
fmin = ufunc(numpy.fmin, table.fmin)
"""Return the smaller of x1 and x2, passing over a NaN."""
heaviside = ufunc(numpy.heaviside, table.heaviside)
"""Return 0 where x1 is negative, 1 where it is positive, and x2 where it is zero."""

bitwise_and = ufunc(numpy.bitwise_and, table.bitwise_and)
"""Return x1 & x2."""
bitwise_or = ufunc(numpy.bitwise_or, table.bitwise_or)
"""Return x1 | x2."""
bitwise_xor = ufunc(numpy.bitwise_xor, table.bitwise_xor)
"""Return x1 ^ x2."""
invert = ufunc(numpy.invert, table.invert)
"""Return ~x: every bit flipped."""
bitwise_count = ufunc(numpy.bitwise_count, table.bitwise_count)
"""Return how many bits are set in the magnitude of an integer."""
left_shift = ufunc(numpy.left_shift, table.left_shift)
"""Return x1 << x2."""
right_shift = ufunc(numpy.right_shift, table.right_shift)
"""Return x1 >> x2."""
logical_and = ufunc(numpy.logical_and, table.logical_and)
"""Return True where both x1 and x2 are true."""
logical_or = ufunc(numpy.logical_or, table.logical_or)
"""Return True where x1 or x2 is true, or both."""
logical_xor = ufunc(numpy.logical_xor, table.logical_xor)
"""Return True where just one of x1 and x2 is true."""
logical_not = ufunc(numpy.logical_not, table.logical_not)
"""Return True where x is false."""

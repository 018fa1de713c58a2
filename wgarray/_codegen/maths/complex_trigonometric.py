"""Complex trigonometric and hyperbolic functions and their inverses.

Branch cuts and special values are those of the Array API standard, which follows C99 Annex G.
"""

import math
from collections.abc import Callable

from wgarray._codegen.maths import exponential, hyperbolic, trigonometric
from wgarray._codegen.maths.complex_functions import rescale, scaled_exp, sqrt
from wgarray._codegen.scalar import complexes, real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Complex, Expr, from_bits, multiply_add, select

HUGE = 2.0**60  # 1 is lost beside this in either precision, and its square is finite


def _mirrored(function: Callable[[Complex], Complex], z: Complex) -> Complex:
    """Return f(i z) / i, for an odd function f that commutes with conjugation."""
    im, re = function(Complex(z.im, z.re))
    return Complex(re, im)


def _times_sign(x: Expr, y: Expr) -> Expr:
    """Return x, negated if the sign bit of y is set."""
    return from_bits(x.bits() ^ y.bits() & 1 << x.type.width - 1, x.dtype)


def _hyperbolic(z: Complex, odd: bool) -> Complex:
    """Return sinh(z) if `odd`, and otherwise cosh(z)."""
    size = scaled_exp(real.absolute(z.re), z.re.like(0))
    sine, cosine = trigonometric.sin_cos(z.im)
    # These are twice sinh(x) and twice cosh(x), scaled as `size` is.
    decay = real.divide(size.one, size.exp)
    sinh_x = real.copy_sign(multiply_add(size.expm1, decay, size.expm1), z.re)
    cosh_x = multiply_add(size.one, decay, size.exp)

    def part(rising: Expr, turning: Expr) -> Expr:
        """Return the rescaled product, which is zero if a factor is, even beside NaN."""
        zero = _times_sign(real.copy_sign(rising.like(0), rising), turning)
        vanishes = real.is_zero(rising) | real.is_zero(turning)
        return select(vanishes, zero, rescale(rising * turning, size.exponent - 1))

    first, second = (sinh_x, cosh_x) if odd else (cosh_x, sinh_x)
    no_angle = real.is_inf(z.re) & ~real.is_finite(z.im)
    re = select(no_angle, z.re if odd else math.inf, part(first, cosine))
    return Complex(re, part(second, sine))


@wgsl_function
def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=True)


@wgsl_function
def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=False)


@wgsl_function
def tanh(z: Complex) -> Complex:
    # With h = tanh(x) and t = tan(y), this is (h (1 + t**2) + i t (1 - h**2)) / (1 + h**2 t**2).
    size, t = scaled_exp(real.absolute(z.re) * 2, z.re.like(0)), trigonometric.tan(z.im)
    total = size.exp + size.one
    h = real.divide(size.expm1, total)
    slope = h * t
    below = multiply_add(slope, slope, 1)
    re = real.divide(multiply_add(slope, t, h), below)
    # 1 - h**2 cancels as h nears 1, but it is also 4 exp(2 x) / (exp(2 x) + 1)**2.
    flat = h > 0.5
    top = select(flat, size.exp * 4, 1 - h * h)
    im = real.divide(t * top, select(flat, total * total * below, below))
    im = rescale(im, select(flat, -size.exponent, 0))
    infinite = real.is_inf(z.re)
    re = select(infinite, 1, select(real.is_zero(z.re), 0, re))
    im = select(infinite | real.is_zero(z.im), real.copy_sign(im.like(0), z.im), im)
    return Complex(real.copy_sign(re, z.re), im)


def sin(z: Complex) -> Complex:
    return _mirrored(sinh, z)


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.im, z.re))


def tan(z: Complex) -> Complex:
    return _mirrored(tanh, z)


def _arcsin_parts(z: Complex) -> tuple[Expr, Expr, Expr]:
    """Return the sides opposite and adjacent to the angle Re arcsin(z), and |Im arcsin(z)|.

    They come from sqrt(1 - z) and sqrt(1 + z), as Kahan showed. In the first quadrant nothing
    cancels.
    """
    huge = complexes.size_bits(z) > z.re.like(HUGE).bits()
    # Quartering a huge z keeps the products finite, and only subtracts log(4) from the height.
    opposite, y = complexes.times(z, select(huge, z.re.like(0.25), 1))
    x, y = real.absolute(opposite), real.absolute(y)
    minus, plus = sqrt(Complex(1 - x, y)), sqrt(Complex(1 + x, y))
    adjacent = select(huge, y, multiply_add(minus.re, plus.re, minus.im * plus.im))
    height = hyperbolic.arcsinh(multiply_add(minus.re, plus.im, minus.im * plus.re))
    height = select(complexes.is_inf(z), math.inf, select(huge, height + math.log(4), height))
    height = select(complexes.size_bits(z) < x.like(1 / HUGE).bits(), y, height)  # y / 2 may flush
    return opposite, select(real.is_zero(z.re), 1, adjacent), height


@wgsl_function
def arcsin(z: Complex) -> Complex:
    opposite, adjacent, height = _arcsin_parts(z)
    return Complex(trigonometric.arctan2(opposite, adjacent), real.copy_sign(height, z.im))


@wgsl_function
def arccos(z: Complex) -> Complex:
    opposite, adjacent, height = _arcsin_parts(z)
    return Complex(trigonometric.arctan2(adjacent, opposite), real.copy_sign(height, -z.im))


def arcsinh(z: Complex) -> Complex:
    return _mirrored(arcsin, z)


def arccosh(z: Complex) -> Complex:
    angle, height = arccos(z)
    return Complex(real.absolute(height), real.copy_sign(angle, z.im))


@wgsl_function
def arctanh(z: Complex) -> Complex:
    # This is log1p(4 x / |1 - z|**2) / 4 + i arctan2(2 y, 1 - |z|**2) / 2.
    x, y = real.absolute(z.re), real.absolute(z.im)
    gap, unit = 1 - x, 2.0 ** -real.fraction_bits(x)
    huge = complexes.size_bits(z) > x.like(HUGE).bits()
    shrink = complexes.squaring_scale(z, 2.0 ** -complexes.squaring_step(x), 1, 1)
    a, b = gap * shrink, y * shrink
    # Beside the pole y**2 underflows, and the real part is log(2 / y) / 2.
    pole = real.is_zero(gap) & real.less(y, y.like(unit * unit / 4))
    top, bottom = select(pole, (x.like(unit), y), (x * shrink * 4, multiply_add(a, a, b * b)))
    logarithm = exponential.log1p(real.divide(top, bottom) * shrink)
    re = select(pole, (logarithm + math.log(2 / unit)) * 0.5, logarithm * 0.25)
    re = select(complexes.is_inf(z) | real.is_zero(x), 0, re)
    im = trigonometric.arctan2(y * 2, gap * (1 + x) - y * y) * 0.5
    im = select(real.is_inf(y) | (huge & ~complexes.is_nan(z)), math.pi / 2, im)
    return Complex(real.copy_sign(re, z.re), real.copy_sign(im, z.im))


def arctan(z: Complex) -> Complex:
    return _mirrored(arctanh, z)

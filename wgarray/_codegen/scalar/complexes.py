"""Complex arithmetic and NumPy's ordering of complex numbers."""

import math

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, wgsl_function, when
from wgarray._codegen.scalar.value import Complex, Expr, larger, select


def add(x: Complex, y: Complex) -> Complex:
    return Complex(x.re + y.re, x.im + y.im)


def subtract(x: Complex, y: Complex) -> Complex:
    return Complex(x.re - y.re, x.im - y.im)


def times(x: Complex, factor: Expr) -> Complex:
    """Multiply a complex number by a real one."""
    return Complex(x.re * factor, x.im * factor)


def size_bits(x: Complex) -> Expr:
    """Return the bits of the magnitude of the larger part. NaN is larger than infinity."""
    return larger(real.magnitude_bits(x.re), real.magnitude_bits(x.im))


def exponent_bits(exponent: int, like: Expr) -> int:
    """Return the bits of 2 ** exponent, in the type of `like`."""
    return exponent + real.bias(like) << real.fraction_bits(like)


def multiply_unscaled(x: Complex, y: Complex) -> Complex:
    """Multiply two numbers whose partial products stay in the range of normal numbers."""
    return Complex(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)


@wgsl_function
def multiply(x: Complex, y: Complex) -> Complex:
    """Multiply two numbers, and do so again scaled if a partial product may have left the range."""
    bias, point = real.bias(x.re), real.fraction_bits(x.re)
    plain = multiply_unscaled(x, y)
    result, size = Var(plain), size_bits(plain)
    small = size < exponent_bits(point + 2 - bias, x.re)
    with when(small | (size >= exponent_bits(bias + 1, x.re))):
        before, after = (
            select(small, x.re.like(2.0 ** (way * point)), 2.0 ** (-way * (bias // 2 + 2)))
            for way in (1, -1)
        )
        scaled = multiply_unscaled(times(x, before), times(y, before))
        usable = is_finite(scaled)
        parts = (
            select(usable & (small | ~real.is_finite(first)), second * after * after, first)
            for first, second in zip(plain, scaled)
        )
        result.set(Complex(*parts))
    return result.get()


def negative(x: Complex) -> Complex:
    return Complex(-x.re, -x.im)


def conjugate(x: Complex) -> Complex:
    return Complex(x.re, -x.im)


def headroom(x: Complex, degree: float = 1) -> Expr:
    """Return a power of four that moves x clear of either end of the range, raised to `degree`.

    It is 1 for nearly every x, so that a part much smaller than the other is not lost.
    """
    size, bias, point = size_bits(x), real.bias(x.re), real.fraction_bits(x.re)
    up = select(size < exponent_bits(2 * point - bias, x.re), x.re.like(4.0 ** (point * degree)), 1)
    return select(size >= exponent_bits(bias - 1, x.re), 4.0**-degree, up)


@wgsl_function
def divide(x: Complex, y: Complex) -> Complex:
    """Divide by Smith's method, which scales by the larger part of y so that nothing is squared."""
    after = headroom(x, -1) * headroom(y)
    by_zero = times(x, after.like(math.inf))
    x, y = times(x, headroom(x)), times(y, headroom(y))
    upright = real.less(real.absolute(y.re), real.absolute(y.im))
    large, small = select(upright, (y.im, -y.re), (y.re, y.im))
    re, im = select(upright, (x.im, -x.re), (x.re, x.im))
    ratio = real.divide(small, large)
    scale = large + small * ratio
    ordinary = Complex(real.divide(re + im * ratio, scale), real.divide(im - re * ratio, scale))
    return select(size_bits(y) == 0, by_zero, times(ordinary, after))


def squaring_step(x: Expr) -> int:
    """Return the n for which scaling by 2 ** n or 2 ** -n lets any float be squared."""
    return real.bias(x) * 3 // 4


def squaring_scale(x: Complex, large: float, ordinary: float, small: float) -> Expr:
    """Choose a number by whether the squares of x's parts overflow, are accurate or underflow."""
    size, limit = size_bits(x), real.bias(x.re) // 2 - 4
    is_small = size < exponent_bits(real.fraction_bits(x.re) - limit, x.re)
    rest = select(is_small, x.re.like(small), ordinary)
    return select(size > exponent_bits(limit, x.re), large, rest)


@wgsl_function
def hypot(x: Expr, y: Expr) -> Expr:
    """Return sqrt(x * x + y * y), scaling by a power of two so that the squares stay in range."""
    point, step = Complex(x, y), 2.0 ** squaring_step(x)
    a, b = times(point, squaring_scale(point, 1 / step, 1, step))
    root = real.sqrt(a * a + b * b) * squaring_scale(point, step, 1, 1 / step)
    return select(is_inf(point), math.inf, root)


def absolute(x: Complex) -> Expr:
    return hypot(x.re, x.im)


@wgsl_function
def sign(x: Complex) -> Complex:
    """Return x / |x|. If just one part is infinite, the result points along that axis."""
    x = times(x, headroom(x))
    size = absolute(x)
    ordinary = Complex(*(select(real.is_zero(size), 0, real.divide(part, size)) for part in x))
    axis = Complex(*(select(real.is_inf(part), real.sign(part), 0) for part in x))
    nan = Complex(size.like(math.nan), size.like(math.nan))
    return select(
        is_nan(x) | (real.is_inf(x.re) & real.is_inf(x.im)), nan, select(is_inf(x), axis, ordinary)
    )


def is_nan(x: Complex) -> Expr:
    return real.is_nan(x.re) | real.is_nan(x.im)


def is_inf(x: Complex) -> Expr:
    return real.is_inf(x.re) | real.is_inf(x.im)


def is_finite(x: Complex) -> Expr:
    return real.is_finite(x.re) & real.is_finite(x.im)


def equal(x: Complex, y: Complex) -> Expr:
    return real.equal(x.re, y.re) & real.equal(x.im, y.im)


def _real_part_less(x: Complex, y: Complex) -> Expr:
    return real.less(x.re, y.re) & ~real.is_nan(x.im) & ~real.is_nan(y.im)


def less(x: Complex, y: Complex) -> Expr:
    return _real_part_less(x, y) | (real.equal(x.re, y.re) & real.less(x.im, y.im))


def less_equal(x: Complex, y: Complex) -> Expr:
    return _real_part_less(x, y) | (real.equal(x.re, y.re) & real.less_equal(x.im, y.im))


def maximum(x: Complex, y: Complex) -> Complex:
    return select(is_nan(x) | less_equal(y, x), x, y)


def minimum(x: Complex, y: Complex) -> Complex:
    return select(is_nan(x) | less_equal(x, y), x, y)

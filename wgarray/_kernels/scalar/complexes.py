"""Complex arithmetic and NumPy's ordering of complex numbers."""

import math

from wgarray._kernels.scalar import real
from wgarray._kernels.scalar.tracing import routine
from wgarray._kernels.scalar.value import Complex, Val, larger, select


def add(x: Complex, y: Complex) -> Complex:
    return Complex(x.re + y.re, x.im + y.im)


def subtract(x: Complex, y: Complex) -> Complex:
    return Complex(x.re - y.re, x.im - y.im)


def multiply(x: Complex, y: Complex) -> Complex:
    return Complex(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)


def negative(x: Complex) -> Complex:
    return Complex(-x.re, -x.im)


def conjugate(x: Complex) -> Complex:
    return Complex(x.re, -x.im)


@routine
def divide(x: Complex, y: Complex) -> Complex:
    """Smith's method: divide through by the larger part of y, so that nothing is squared."""
    upright = real.less(real.absolute(y.re), real.absolute(y.im))
    large, small = select(upright, (y.im, -y.re), (y.re, y.im))
    re, im = select(upright, (x.im, -x.re), (x.re, x.im))
    ratio = select(real.is_zero(large), 0, real.divide(small, large))
    scale = large + small * ratio
    ordinary = Complex(real.divide(re + im * ratio, scale), real.divide(im - re * ratio, scale))
    by_zero = Complex(x.re * math.inf, x.im * math.inf)
    return select(real.is_zero(y.re) & real.is_zero(y.im), by_zero, ordinary)


@routine
def hypot(x: Val, y: Val) -> Val:
    """sqrt(x * x + y * y), scaled by a power of two so that the squares stay in range."""
    limit = 2.0 ** (real.bias(x) // 2 - 4)
    step = 2.0 ** (real.bias(x) * 3 // 4)
    size = larger(real.absolute(x), real.absolute(y))
    one, up, down = x.like(1), x.like(step), x.like(1 / step)
    tiny = size < 2.0 ** real.fraction_bits(x) / limit
    before, after = select(size > limit, (down, up), select(tiny, (up, down), (one, one)))
    a, b = x * before, y * before
    return select(real.is_inf(x) | real.is_inf(y), math.inf, real.sqrt(a * a + b * b) * after)


def absolute(x: Complex) -> Val:
    return hypot(x.re, x.im)


@routine
def sign(x: Complex) -> Complex:
    """x / |x|. With one infinite part it points along that axis."""
    size = absolute(x)
    ordinary = Complex(*(select(real.is_zero(size), 0, real.divide(part, size)) for part in x))
    axis = Complex(*(select(real.is_inf(part), real.sign(part), 0) for part in x))
    nan = Complex(size.like(math.nan), size.like(math.nan))
    return select(real.is_inf(x.re) & real.is_inf(x.im), nan, select(is_inf(x), axis, ordinary))


def is_nan(x: Complex) -> Val:
    return real.is_nan(x.re) | real.is_nan(x.im)


def is_inf(x: Complex) -> Val:
    return real.is_inf(x.re) | real.is_inf(x.im)


def is_finite(x: Complex) -> Val:
    return real.is_finite(x.re) & real.is_finite(x.im)


def equal(x: Complex, y: Complex) -> Val:
    return real.equal(x.re, y.re) & real.equal(x.im, y.im)


def _real_part_less(x: Complex, y: Complex) -> Val:
    return real.less(x.re, y.re) & ~real.is_nan(x.im) & ~real.is_nan(y.im)


def less(x: Complex, y: Complex) -> Val:
    return _real_part_less(x, y) | (real.equal(x.re, y.re) & real.less(x.im, y.im))


def less_equal(x: Complex, y: Complex) -> Val:
    return _real_part_less(x, y) | (real.equal(x.re, y.re) & real.less_equal(x.im, y.im))


def maximum(x: Complex, y: Complex) -> Complex:
    return select(is_nan(x) | less_equal(y, x), x, y)


def minimum(x: Complex, y: Complex) -> Complex:
    return select(is_nan(x) | less_equal(x, y), x, y)

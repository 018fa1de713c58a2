"""Operations on the sign, exponent and fraction of a float."""

import math

from wgarray._codegen.scalar import casts, real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import Expr, from_bits, larger, select, smaller
from wgarray._dtypes import INT32

EXPONENT_LIMIT = 4096  # scaling by 2 to this power, or its inverse, takes any float out of range


def _is_ordinary(x: Expr) -> Expr:
    """Return whether x is finite and not zero."""
    return real.is_finite(x) & ~real.is_zero(x)


@wgsl_function
def ldexp(x: Expr, count: Expr) -> Expr:
    mantissa, exponent = real.unpack(x)
    count = smaller(larger(count, -EXPONENT_LIMIT), EXPONENT_LIMIT).to(INT32)
    return select(
        _is_ordinary(x), real.pack(real.sign_bit(x), exponent + count, mantissa << 2, x), x
    )


def frexp_mantissa(x: Expr) -> Expr:
    bits = real.unpack(x)[0] + (real.bias(x) - 2 << real.fraction_bits(x))
    return select(_is_ordinary(x), real.copy_sign(from_bits(bits, x.dtype), x), x)


def frexp_exponent(x: Expr) -> Expr:
    return select(_is_ordinary(x), real.unpack(x)[1] + 1, 0)


def fraction(x: Expr) -> Expr:
    """Return the fractional part of x, which is the first result of `modf`."""
    return real.copy_sign(select(real.is_inf(x), 0, x - real.trunc(x)), x)


def _step(x: Expr, y: Expr, sign: int) -> Expr:
    """Return the bits of the next float after x towards y, given their bits and the sign's mask."""
    x_size, y_size = x & sign - 1, y & sign - 1
    inwards = (x_size > y_size) | ((x ^ y) >= sign)
    found = select(x_size == 0, y & sign | 1, select(inwards, x - 1, x + 1))
    return select((x == y) | ((x_size | y_size) == 0), y, found)


def nextafter(x: Expr, y: Expr) -> Expr:
    found = from_bits(_step(x.bits(), y.bits(), 1 << x.type.width - 1), x.dtype)
    return select(real.is_nan(x) | real.is_nan(y), math.nan, found)


def nextafter_half(x: Expr, y: Expr) -> Expr:
    """Return `nextafter` for float16 values, which are held as float32."""
    found = casts.from_half_bits(_step(casts.half_bits(x), casts.half_bits(y), 0x8000))
    # For float16 alone, NumPy goes from one zero to the other by staying where it is.
    found = select(real.is_zero(x) & real.is_zero(y), x, found)
    return select(real.is_nan(x) | real.is_nan(y), math.nan, found)


@wgsl_function
def spacing(x: Expr) -> Expr:
    """Return the step from x to the next float away from zero."""
    point = real.fraction_bits(x)
    size = real.magnitude_bits(x)
    exponent = larger((size >> point).to(INT32), 1) - (real.bias(x) + point)
    step = real.pack(real.sign_bit(x) & (size != 0), exponent, size.like(4 << point), x)
    is_largest = real.is_inf(from_bits(size + 1, x.dtype))
    step = select(is_largest, real.copy_sign(x.like(math.inf), x), step)
    return select(real.is_finite(x), step, math.nan)


def spacing_half(x: Expr) -> Expr:
    """Return the step to the next float16 above x, as NumPy does for that dtype alone."""
    return select(real.is_finite(x), nextafter_half(x, x.like(math.inf)) - x, math.nan)

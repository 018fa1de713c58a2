"""IEEE 754 binary64 in integer arithmetic, for devices without shader-f64.

Results are correctly rounded over the whole range, subnormals included. A value is its bits, held
in a uint64 that may itself be emulated.

The public functions use only the bits of their arguments, so `routes` applies them to native floats
too. `floor`, `compare` and `convert` also take float32.
"""

import math

import numpy

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.deferred import defer
from wgarray._codegen.scalar.remainder import DIGIT_BITS, divide_digit, estimate_inverse
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import (
    Expr,
    HostReal,
    MachineType,
    constant,
    from_bits,
    hidden_zero,
    implementations,
    larger,
    leading_zeros,
    machine,
    select,
    smaller,
    split_words,
)
from wgarray._codegen.target import Target
from wgarray._codegen.writer import scope
from wgarray._dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType, is_float

POINT = 52
BIAS = 1023
SIGN = 1 << 63
INFINITY = 0x7FF << POINT


def _float(bits: Expr) -> Expr:
    return from_bits(bits, FLOAT64)


def _shift_sticky(x: Expr, count: Expr | int) -> Expr:
    """Return x >> count, with the last bit set if any set bit was shifted out."""
    kept = x >> count
    return kept | ((kept << count) != x).to(x.dtype)


def _fields(size: Expr) -> tuple[Expr, Expr]:
    """Split a magnitude's bits into mantissa and biased exponent. Subnormals stay as they are."""
    exponent = larger((size >> POINT).to(UINT32), 1)
    return size - ((exponent - 1).to(UINT64) << POINT), exponent


@wgsl_function
def _add(x: Expr, y: Expr) -> Expr:
    large, small = select(real.magnitude_bits(x) < real.magnitude_bits(y), (y, x), (x, y))
    a, exponent = _fields(real.magnitude_bits(large))
    b, lower = _fields(real.magnitude_bits(small))
    # Ten spare bits: with them, a sticky bit is enough even when the sum loses its leading bit.
    a, b = a << 10, _shift_sticky(b << 10, smaller(exponent - lower, 63))
    opposed = real.sign_bit(x) ^ real.sign_bit(y)
    total = select(opposed, a - b, a + b)
    shift = smaller(smaller(leading_zeros(total), exponent), 63)
    moved = total << shift
    rest = moved.to(UINT32) & 0xFFF  # the last bit that stays, and the eleven that go
    up = (rest & 0x7FF) + (rest >> 11) > 0x400
    bits = ((exponent - shift).to(UINT64) << POINT) + (moved >> 11) + up.to(UINT64)
    sign = large.bits() & SIGN
    bits = select(total == 0, x.bits() & y.bits() & SIGN, smaller(bits, INFINITY) | sign)
    limit = select(opposed & (lower == 0x7FF), math.nan, large)
    return select(exponent == 0x7FF, limit, _float(bits))


def _negative(x: Expr) -> Expr:
    return _float(x.bits() ^ SIGN)


def _signed_add(x: Expr, y: Expr, sign: Expr) -> Expr:
    """Return x + y if `sign` is 0.0, and x - y if it is -0.0.

    This is one function so that deferred additions and subtractions share one copy of the code.
    """
    return _add(x, _float(y.bits() ^ sign.bits()))


def _product_high(a: Expr, b: Expr) -> Expr:
    """Return the high half of a product of numbers below 2 ** 63, with a sticky last bit."""
    (a0, a1), (b0, b1) = ([word.to(UINT64) for word in split_words(x)] for x in (a, b))
    low = a0 * b0
    middle = a0 * b1 + a1 * b0 + (low >> 32)
    return a1 * b1 + (middle >> 32) | ((low | middle).to(UINT32) != 0).to(UINT64)


@wgsl_function
def _multiply(x: Expr, y: Expr) -> Expr:
    (a, a_exponent), (b, b_exponent) = real.unpack(x), real.unpack(y)
    product = _product_high(a << 7, b << 7)  # its top bit is at 54 or 55
    carry = (product >> 55) != 0
    product = select(carry, product >> 1 | product & 1, product)
    sign = (x.bits() ^ y.bits()) & SIGN
    ordinary = real.pack(sign != 0, a_exponent + b_exponent + carry.to(INT32), product, x)
    zero, finite = real.is_zero(x) | real.is_zero(y), real.is_finite(x) & real.is_finite(y)
    limit = select(zero | real.is_nan(x) | real.is_nan(y), math.nan, _float(sign | INFINITY))
    return select(finite, select(zero, _float(sign), ordinary), limit)


@wgsl_function
def _scaled_integer(negative: Expr, size: Expr, exponent: Expr, dtype: DType) -> Expr:
    """Return the float nearest to size * 2 ** exponent for an unsigned size, with the given sign.

    `size` must be at least as wide as the float.
    """
    like, top = constant(1, dtype), size.type.width - 1
    zeros = leading_zeros(size) & top
    mantissa = _shift_sticky(size << zeros, top - 2 - real.fraction_bits(like))
    mantissa = mantissa.to(like.type.unsigned.dtype)
    return select(
        size == 0, 0, real.pack(negative, exponent + top - zeros.to(INT32), mantissa, like)
    )


def _signed_integer(x: Expr, exponent: Expr, dtype: DType = FLOAT64) -> Expr:
    """Return the float nearest to x * 2 ** exponent for a signed x."""
    return _scaled_integer(x < 0, select(x < 0, -x, x).bits(), exponent, dtype)


@wgsl_function
def _product_error(x: Expr, y: Expr, product: Expr) -> Expr:
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = map(real.unpack, (x, y, product))
    unit = a_exponent + b_exponent - 2 * POINT
    error = (a * b - (c << smaller(c_exponent - POINT - unit, 63))).to(INT64)
    found = _signed_integer(select(real.sign_bit(product), -error, error), unit)
    is_normal = (c_exponent > -BIAS) & real.is_finite(product)
    return select(is_normal, found, 0)


def product_error(x: Expr, y: Expr, product: Expr) -> Expr:
    """Return x * y - product, where `product` is their rounded product."""
    return defer(_product_error, x, y, product)


@wgsl_function
def divide(x: Expr, y: Expr) -> Expr:
    (top, top_exponent), (bottom, bottom_exponent) = real.unpack(x), real.unpack(y)
    below = top < bottom
    rest, divisor = select(below, top << 1, top).to(INT64), bottom.to(INT64)
    inverse, quotient = estimate_inverse(divisor), divisor.like(0)
    for _ in range((POINT + 2) // DIGIT_BITS):
        digit, rest = divide_digit(rest, divisor, inverse, constant(DIGIT_BITS, INT32))
        quotient = (quotient << DIGIT_BITS) + digit
    mantissa = (quotient - (rest < 0).to(INT64)).bits() | (rest != 0).to(UINT64)
    exponent = top_exponent - bottom_exponent - below.to(INT32)
    negative = real.sign_bit(x) ^ real.sign_bit(y)
    return real.special_quotient(x, y, real.pack(negative, exponent, mantissa, x))


@wgsl_function
def sqrt(x: Expr) -> Expr:
    mantissa, exponent = real.unpack(x)
    square = (mantissa << (exponent & 1)).to(INT64)
    estimate = machine(FLOAT32).unary("sqrt", square.to(FLOAT32))
    root, inverse = estimate.to(INT32).to(INT64), 0.5 / estimate
    # Two Newton steps of 14 bits each. The remainder is small, so 64 wrapping bits hold it.
    for scale in (2.0**14, 1.0):
        step = real.floor((square - root * root).to(FLOAT32) * inverse * scale + 0.5)
        root, square = (root << 14) + step.to(INT32).to(INT64), square << 28
    rest = square - root * root
    mantissa = (root - (rest < 0).to(INT64)).bits() | (rest != 0).to(UINT64)
    return real.special_root(x, real.pack(real.sign_bit(x), exponent >> 1, mantissa, x))


def _exponent(x: Expr) -> Expr:
    return (real.magnitude_bits(x) >> real.fraction_bits(x)).to(INT32) - real.bias(x)


@wgsl_function
def floor(x: Expr) -> Expr:
    exponent, point = _exponent(x), real.fraction_bits(x)
    fraction = x.bits().like((1 << point) - 1) >> smaller(larger(exponent, 0), point)
    whole = from_bits((x.bits() + select(real.sign_bit(x), fraction, 0)) & ~fraction, x.dtype)
    small = select(real.is_zero(x), x, select(real.sign_bit(x), x.like(-1), 0))
    return select(exponent < 0, small, whole)


@wgsl_function
def _compare(x: Expr, y: Expr, symbol: str) -> Expr:
    def rank(value: Expr) -> Expr:
        size = real.magnitude_bits(value).to(INT64 if x.dtype == FLOAT64 else INT32)
        return select(real.sign_bit(value), -size, size)

    a, b = rank(x), rank(y)
    ordered = a < b if symbol == "less" else a <= b if symbol == "at_most" else a == b
    return ordered & ~real.is_nan(x) & ~real.is_nan(y)


def compare(symbol: str, x: Expr, y: Expr) -> Expr:
    """Apply `<`, `<=` or `==`."""
    return _compare(x, y, {"<": "less", "<=": "at_most", "==": "equal"}[symbol])


@wgsl_function
def _widen(x: Expr) -> Expr:
    """Convert a float32 to float64."""
    mantissa, exponent = real.unpack(x)
    size = ((exponent + (BIAS - 1)).to(UINT32).to(UINT64) << POINT) + (mantissa.to(UINT64) << 29)
    size = select(real.is_zero(x), 0, select(real.is_finite(x), size, size | INFINITY))
    return _float(size | real.sign_bit(x).to(UINT64) << 63)


@wgsl_function
def _narrow(x: Expr) -> Expr:
    """Round a float64 to float32."""
    mantissa, exponent = real.unpack(x)
    short = _shift_sticky(mantissa, 27).to(UINT32)
    found = real.pack(real.sign_bit(x), exponent, short, constant(1, FLOAT32))
    return select(real.is_nan(x), math.nan, found)


@wgsl_function
def _truncate(x: Expr, unsigned: DType) -> Expr:
    """Truncate x towards zero, and return the bits of that integer, which is no narrower than x."""
    exponent, top = _exponent(x), 8 * unsigned.itemsize - 1
    mantissa = x.bits().to(unsigned) << top - real.fraction_bits(x) | 1 << top
    size = select(exponent < 0, 0, mantissa >> (top - exponent & top))
    return select(real.sign_bit(x), -size, size)


def convert(x: Expr, dtype: DType) -> Expr:
    """Convert a float to another machine type, or an integer to a float."""
    signed, unsigned = (
        (INT64, UINT64) if 8 in (x.dtype.itemsize, dtype.itemsize) else (INT32, UINT32)
    )
    if is_float(x.dtype):
        if is_float(dtype):
            return _narrow(x) if dtype == FLOAT32 else _widen(x)
        return _truncate(x, unsigned).to(dtype)
    unscaled = constant(0, INT32)
    if x.dtype == unsigned:
        return _scaled_integer(unscaled != 0, x, unscaled, dtype)
    return _signed_integer(x.to(signed), unscaled, dtype)


class SoftFloat(MachineType):
    """The emulated float64 type."""

    native = False

    def constant(self, number: HostReal) -> Expr:
        bits = self.unsigned.constant(numpy.float64(number).view(UINT64))
        if number == 0 and self.unsigned.native:
            # Mesa 22 compiles a `select` of this zero or the bits of -1.0 as a negation, which
            # gives -0.0. It cannot do so if the zero is hidden.
            return Expr(self, f"({bits} ^ u64({hidden_zero()}))")
        return self.from_bits(bits)

    def unary(self, name: str, x: Expr) -> Expr:
        if name == "floor":
            return floor(x)
        function = _negative if name == "-" else sqrt
        return defer(function, x) if scope().target.through_fxc else function(x)

    def binary(self, symbol: str, x: Expr, y: Expr) -> Expr:
        if symbol in "+-":
            return defer(_signed_add, x, y, self.constant(0.0 if symbol == "+" else -0.0))
        return defer(_multiply if symbol == "*" else divide, x, y)

    def compare(self, symbol: str, x: Expr, y: Expr) -> Expr:
        return compare(symbol, x, y)

    def convert(self, x: Expr, to: MachineType) -> Expr:
        return convert(x, to.dtype)

    def bits(self, x: Expr) -> Expr:
        return Expr(self.unsigned, x.code)

    def from_bits(self, bits: Expr) -> Expr:
        return Expr(self, bits.code)


def _soft(target: Target, dtype: DType) -> MachineType | None:
    return (
        SoftFloat(machine(UINT64).name, dtype) if dtype == FLOAT64 and not target.float64 else None
    )


implementations.append(_soft)

"""Conversions between dtypes, and the bit patterns of the narrow ones."""

from typing import TypeVar

import numpy

from wgarray import _dtypes
from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import wgsl_function
from wgarray._codegen.scalar.value import (
    Complex,
    Expr,
    Scalar,
    constant,
    from_bits,
    hidden_zero,
    machine_dtype,
    select,
    u32,
)
from wgarray._codegen.writer import scope
from wgarray._dtypes import (
    FLOAT16,
    FLOAT32,
    INT32,
    UINT32,
    DType,
    is_bool,
    is_complex,
    is_float,
    is_signed,
)

_ScalarT = TypeVar("_ScalarT", Expr, Scalar)


@wgsl_function
def half_bits(x: Expr) -> Expr:
    """Round a float32 or a float64 to float16, and return its 16 bits."""
    if scope().target.converts_halves and x.dtype == FLOAT32:
        # The builtin may lose the sign of a NaN, so the sign is copied separately.
        packed = x.type.unsigned.let(f"pack2x16float(vec2({x}, 0.0))")
        return (packed & 0x7FFF | x.bits() >> 16 & 0x8000) ^ hidden_zero()
    mantissa, exponent = real.unpack(x)
    dropped = real.fraction_bits(x) - 12
    sticky = (mantissa & (1 << dropped) - 1) != 0
    mantissa = (mantissa >> dropped).to(UINT32) | sticky.to(UINT32)
    bits = real.round_fields(real.sign_bit(x), exponent, mantissa, 10, 15)
    return select(real.is_nan(x), bits | 0x200, bits)


@wgsl_function
def from_half_bits(bits: Expr) -> Expr:
    """Return the float32 that equals the float16 in the low bits of a uint32."""
    size = bits & 0x7FFF
    if scope().target.converts_halves:
        wide = u32(f"bitcast<u32>(unpack2x16float({size}).x)")
        return from_bits(wide | (bits & 0x8000) << 16, FLOAT32)
    wide = (size << 13) + select(size >= 0x7C00, bits.like(224 << 23), 112 << 23)
    wide = select(size < 0x400, (size.to(FLOAT32) * 2.0**-24).bits(), wide)
    return from_bits(wide | (bits & 0x8000) << 16, FLOAT32)


def narrow(x: _ScalarT, dtype: DType) -> _ScalarT:
    """Wrap or round the result of a machine operation to what `dtype` can hold."""
    if isinstance(x, Complex) or dtype.itemsize >= 4 or is_bool(dtype):
        return x
    if is_float(dtype):
        return from_half_bits(half_bits(x))
    spare = 32 - 8 * dtype.itemsize
    return x << spare >> spare if is_signed(dtype) else x & 0xFFFFFFFF >> spare


def decode(bits: Expr, dtype: DType) -> Expr:
    """Return the value whose bits are the low ones of a uint32, for a dtype under four bytes."""
    if is_bool(dtype):
        return (bits & 0xFF) != 0
    if is_float(dtype):
        return from_half_bits(bits)
    return narrow(bits.to(machine_dtype(dtype)), dtype)


def encode(x: Expr, dtype: DType) -> Expr:
    """Return the bits of a value in the low bits of a uint32, with the other bits zero."""
    if is_float(dtype):
        return half_bits(x)
    return x.to(UINT32) & (1 << 8 * dtype.itemsize) - 1


@wgsl_function
def _saturate(x: Expr, dtype: DType) -> Expr:
    """Truncate a float to an integer. One out of range gives the nearest end, and NaN gives 0."""
    info = numpy.iinfo(dtype)
    high, low = x >= float(info.max + 1), x <= float(info.min)
    inside = select(high | low | real.is_nan(x), 0, x).to(dtype)
    return select(real.is_nan(x), 0, select(high, info.max, select(low, info.min, inside)))


def is_nonzero(x: Scalar) -> Expr:
    if isinstance(x, Complex):
        return is_nonzero(x.re) | is_nonzero(x.im)
    if is_bool(x.dtype):
        return x
    return ~real.is_zero(x) if is_float(x.dtype) else x != 0


def cast(x: Scalar, source: DType, dtype: DType) -> Scalar:
    """Convert a value from the dtype `source` to `dtype`, as `astype` does."""
    if dtype == source:
        return x
    if is_bool(dtype):
        return is_nonzero(x)
    if is_complex(dtype):
        part = _dtypes.component(dtype)
        if isinstance(x, Complex):
            return Complex(x.re.to(part), x.im.to(part))
        return Complex(x.to(part), constant(0, part))
    if isinstance(x, Complex):
        x = x.re
    if dtype == FLOAT16:
        return narrow(x if is_float(x.dtype) else x.to(FLOAT32), dtype)
    if is_float(x.dtype) and not is_float(dtype):
        x = _saturate(x, INT32 if dtype.itemsize < 4 else dtype)
    return narrow(x.to(machine_dtype(dtype)), dtype)

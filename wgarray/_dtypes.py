"""The fourteen dtypes that live on the device, and the questions asked about any dtype.

Other modules classify a dtype with these functions and never read its `kind`, so that a dtype
whose kind NumPy does not know needs a change here alone.
"""

from typing import Any

import numpy

DType = numpy.dtype[Any]

BOOL: DType = numpy.dtype("bool")
INT8: DType = numpy.dtype("int8")
INT16: DType = numpy.dtype("int16")
INT32: DType = numpy.dtype("int32")
INT64: DType = numpy.dtype("int64")
UINT8: DType = numpy.dtype("uint8")
UINT16: DType = numpy.dtype("uint16")
UINT32: DType = numpy.dtype("uint32")
UINT64: DType = numpy.dtype("uint64")
FLOAT16: DType = numpy.dtype("float16")
FLOAT32: DType = numpy.dtype("float32")
FLOAT64: DType = numpy.dtype("float64")
COMPLEX64: DType = numpy.dtype("complex64")
COMPLEX128: DType = numpy.dtype("complex128")

ALL = (
    BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64,
    FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128,
)  # fmt: skip

# Maps each spelling of a device dtype (long and long long, say) to one object.
ON_DEVICE = {dtype: dtype for dtype in ALL}


def kind_of(dtype: DType) -> str:
    """Return NumPy's letter for the family of a dtype, to look it up in a table of families."""
    return dtype.kind


def is_bool(dtype: DType) -> bool:
    return dtype.kind == "b"


def is_signed(dtype: DType) -> bool:
    """Return whether a dtype is a signed integer."""
    return dtype.kind == "i"


def is_unsigned(dtype: DType) -> bool:
    """Return whether a dtype is an unsigned integer."""
    return dtype.kind == "u"


def is_integer(dtype: DType) -> bool:
    """Return whether a dtype is a signed or unsigned integer. Bool is neither."""
    return dtype.kind in "iu"


def is_exact(dtype: DType) -> bool:
    """Return whether a dtype is an integer or bool."""
    return dtype.kind in "biu"


def is_float(dtype: DType) -> bool:
    """Return whether a dtype is a real floating-point type."""
    return dtype.kind == "f"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DType) -> bool:
    """Return whether a dtype is floating-point, real or complex. Only these have derivatives."""
    return dtype.kind in "fc"


def is_real_number(dtype: DType) -> bool:
    """Return whether a dtype is an integer or a real floating-point type."""
    return dtype.kind in "iuf"


def is_real(dtype: DType) -> bool:
    """Return whether a dtype is bool, an integer or a real floating-point type."""
    return dtype.kind in "biuf"


def is_numeric(dtype: DType) -> bool:
    """Return whether a dtype is bool or any kind of number."""
    return dtype.kind in "biufc"


def is_text(dtype: DType) -> bool:
    """Return whether a dtype holds strings or bytes, which stay on the host."""
    return dtype.kind in "SUT"


_COMPONENTS = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}


def component(dtype: DType) -> DType:
    """Return the dtype of the real part of a number."""
    return _COMPONENTS.get(dtype, dtype)


def word_count(dtype: DType) -> int:
    """Return how many 32-bit words one value takes as a kernel parameter."""
    return max(1, dtype.itemsize // 4)

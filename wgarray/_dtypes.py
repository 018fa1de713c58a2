"""The fourteen dtypes that live on the device."""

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
    *(BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64),
    *(FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128),
)

# Maps each spelling of a device dtype (long and long long, say) to one object.
ON_DEVICE = {dtype: dtype for dtype in ALL}


def component(dtype: DType) -> DType:
    """The dtype of the real part."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc"


def word_count(dtype: DType) -> int:
    """How many 32-bit words one value takes as a kernel parameter."""
    return max(1, dtype.itemsize // 4)

"""Array arguments that go to the device only where they must.

A Python number that stays on the host keeps its weak type in promotion. An array that stays there
can be checked without waiting for the device.
"""

from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._array.convert import device_dtype, holds_arrays, stream_among, to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import registry
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import is_host_scalar
from wgarray._core.value import Value
from wgarray._dtypes import DType
from wgarray._engine.stream import Stream
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._types import HostArray


def beside(x: object, *others: object) -> Any:
    """Return `x` as it is if it is a host scalar, and otherwise as a device array.

    What is uploaded goes to the device of the first device array among `others`.
    """
    return x if is_host_scalar(x) else to_device(x, None, stream_among(others))


def to_array(x: object, dtype: DType | None = None) -> ndarray:
    """Return `to_device(x, dtype)`, but cast or stack on whichever side is cheaper."""
    if isinstance(x, Array):
        if dtype is None:
            return x  # type: ignore[return-value]  # `ndarray` stands for scalars too
    elif not isinstance(x, list | tuple):
        return to_device(x, dtype)
    return to_device(registry[numpy.asarray](x, dtype))


def stream_for_numbers(operands: Sequence[object]) -> Stream:
    """Return `stream_among(operands)`, but open no device if one has a dtype that it lacks."""
    for x in operands:
        if isinstance(x, numpy.ndarray | numpy.generic):
            device_dtype(x.dtype)
    return stream_among(operands)


def as_array(x: object, dtype: DType | None = None) -> AnyArray:
    """Return a device array if `x` is or holds one, and otherwise a host array.

    `dtype` applies only to host data that is not yet an array, such as a list of numbers.
    """
    if isinstance(x, Array) or (isinstance(x, list | tuple) and holds_arrays(x)):
        return to_device(x)
    return numpy.asarray(x, None if isinstance(x, numpy.ndarray) else dtype)


def dtype_if_on_device(x: object) -> Any:
    """Return the dtype of a device array, or anything else as it is, for NumPy's dtype rules."""
    return x.dtype if isinstance(x, Array) else x


def as_parameter(x: object, stream: Stream) -> AnyArray:
    """Return a device array if `x` is or holds one, and otherwise a host array.

    The values of a host array can be checked without waiting for the device. A dtype that the
    device does not hold raises HostOnly.
    """
    if isinstance(x, Array) or (isinstance(x, list | tuple) and holds_arrays(x)):
        return to_device(x, None, stream)
    host = numpy.asarray(x)
    device_dtype(host.dtype)
    return host


def require_vector(x: Value | HostArray) -> None:
    """Raise NumPy's ValueError unless `x` has exactly one axis."""
    if x.ndim != 1:
        problem = "too deep" if x.ndim else "of too small depth"
        raise ValueError(f"object {problem} for desired array")

"""Arrays that steer a computation, such as quantiles and bin edges, and must be checked first."""

from typing import Any

import numpy

from wgarray._array.convert import device_dtype, holds_arrays, to_device
from wgarray._array.core import Array
from wgarray._engine.stream import Stream


def as_parameter(x: Any, stream: Stream) -> Any:
    """An array on the side where `x` is, so that checking a host one waits for no device."""
    if isinstance(x, Array) or (isinstance(x, list | tuple) and holds_arrays(x)):
        return to_device(x, None, stream)
    host = numpy.asarray(x)
    device_dtype(host.dtype)
    return host


def require_vector(x: Any) -> None:
    if x.ndim != 1:
        problem = "too deep" if x.ndim else "of too small depth"
        raise ValueError(f"object {problem} for desired array")

"""Arrays that steer a computation, such as quantiles and bin edges, and must be checked first."""

import numpy

from wgarray._array.convert import device_dtype, holds_arrays, to_device
from wgarray._array.core import Array
from wgarray._core.value import Value
from wgarray._engine.stream import Stream
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._types import HostArray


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

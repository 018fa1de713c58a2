"""Checks of a draw's arguments.

Whatever is doubtful raises HostOnly before anything is drawn. NumPy then takes the call, and
raises its own error or serves the odd case.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, as_dtype, holds_arrays, to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import HOST_SCALARS
from wgarray._array.value_checks import raise_if_any
from wgarray._core.trace import is_traced
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT32, FLOAT64, DType
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue
from wgarray._random.sources import VariateSource


def require(condition: Any) -> None:
    """The condition may be an array, and is read back if it is on the device."""
    if isinstance(condition, Array) and is_traced(condition):
        raise_if_any(~condition, ValueError, "a random draw has a parameter out of range")  # type: ignore[operator]
    elif condition is not True and (condition is False or not condition.all()):
        raise HostOnly


def leave_scalars_to_host(size: Any, parameters: Sequence[Any] = ()) -> None:
    if size is None and all(isinstance(x, HOST_SCALARS) for x in parameters):
        raise HostOnly


def as_array(x: Any, kinds: str) -> Any:
    """An array of one of some dtype kinds, left on the host if it is there."""
    if not isinstance(x, Array):
        x = to_device(x) if isinstance(x, list | tuple) and holds_arrays(x) else numpy.asarray(x)
    require(x.dtype.kind in kinds)
    return x


def shape_for(size: Any, parameters: Sequence[Any]) -> Shape:
    """The shape of a draw, to which its parameters must broadcast."""
    shapes = [x.shape for x in parameters if getattr(x, "shape", ())]
    wanted = () if size is None else as_shape(size)
    shape = numpy.broadcast_shapes(wanted, *shapes) if shapes else wanted
    if size is None:
        require(bool(shape) or any(isinstance(x, Array) for x in parameters))
    else:
        require(shape == wanted)
    return shape


def finish(value: Value, size: Any) -> Any:
    return core.result(value) if size is None else core.wrap(value)


def transformed(
    source: VariateSource,
    size: Any,
    parameters: Sequence[Any],
    is_valid: Callable[..., Any],
    transform: Callable[..., Value],
) -> Any:
    """`transform(shape, *parameters)`, for float64 parameters that pass `is_valid`."""
    leave_scalars_to_host(size, parameters)
    arrays = [as_array(x, "biuf").astype(FLOAT64, copy=False) for x in parameters]
    shape = shape_for(size, arrays)
    with numpy.errstate(all="ignore"):
        require(is_valid(*arrays))
    terms = [MathValue.of(to_device(x, None, source.stream)) for x in arrays]
    return finish(transform(shape, *terms), size)


def standard(draw: Callable[[Shape, DType], Value], size: Any, dtype: Any, out: Any) -> Any:
    """A draw without parameters, in float32 or float64, which may fill `out` in memory order."""
    if out is None:
        leave_scalars_to_host(size)
    dtype = as_dtype(dtype)
    require(dtype in (FLOAT32, FLOAT64))
    if out is None:
        return core.wrap(draw(as_shape(size), dtype))
    require(isinstance(out, Array) and not core.is_scalar(out) and out.dtype == dtype)
    require(out.flags.writeable and out.flags.forc)
    require(size is None or as_shape(size) == out.shape)
    target = views.transpose(out) if out.flags.fnc else out
    assign(target, draw(target.shape, dtype))
    return out

"""The checks and conversions of a draw's arguments.

Anything doubtful raises HostOnly before a number is drawn. NumPy then takes the call, and either
raises its own error or serves the unusual case. The exception is a bad element of a parameter
that has a late error instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, as_dtype, download, holds_arrays, to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import HOST_SCALARS
from wgarray._array.hosted import is_on_host
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import T, unless_any
from wgarray._core.trace import capturing, innermost_hiding_trace, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT32, DType, kind_of
from wgarray._engine.apply import stream_for
from wgarray._engine.transfers import HOST_COPY_BYTES
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.checks import after, checked
from wgarray._primitives.elementwise import MathValue, cast
from wgarray._random.sources import VariateSource
from wgarray._types import ArrayLike, DTypeLike, ShapeLike

Size: TypeAlias = ShapeLike | None  # the `size` argument of a draw


def require(condition: Any) -> None:
    """Raise HostOnly unless a bool, or every element of a boolean array, is true."""
    if condition is not True and (condition is False or not condition.all()):
        raise HostOnly


def provided(condition: Any, parameter: T) -> T:
    """Do `require` for a condition on the values of parameters, and return one of those.

    A device array is read back for this. If it is traced, the parameter has a late error instead.
    """
    if isinstance(condition, Array) and is_traced(condition):
        failed = ~condition  # type: ignore[operator]
        return unless_any(
            parameter, failed, ValueError, "a random draw has a parameter out of range"
        )
    require(condition)
    return parameter


def leave_scalars_to_host(size: Size, parameters: Sequence[object] = ()) -> None:
    """Raise HostOnly for a draw of one number whose parameters are all host scalars.

    Traced code cannot draw on the host, so there the device draws single numbers too.
    """
    if size is None and all(isinstance(x, HOST_SCALARS) for x in parameters):
        require(innermost_hiding_trace() is not None)


def as_array(x: Any, kinds: str) -> Any:
    """Convert `x` to an array of one of some dtype kinds. Host data stays on the host."""
    if not isinstance(x, Array):
        x = to_device(x) if isinstance(x, list | tuple) and holds_arrays(x) else numpy.asarray(x)
    require(kind_of(x.dtype) in kinds)
    return x


def shape_for(size: Size, parameters: Sequence[Any]) -> Shape:
    """Return the shape of a draw, to which its parameters must broadcast."""
    shapes = [x.shape for x in parameters if getattr(x, "shape", ())]
    wanted = () if size is None else as_shape(size)
    shape = numpy.broadcast_shapes(wanted, *shapes) if shapes else wanted
    if size is not None:
        require(shape == wanted)
    elif not shape and not any(isinstance(x, Array) for x in parameters):
        leave_scalars_to_host(size)
    return shape


def finish(value: Value, size: Size) -> ndarray:
    """Return a draw as an array, or as a scalar if it has no axes and no `size` was given."""
    return core.result(value) if size is None else core.wrap(value)


def transformed(
    source: VariateSource,
    size: Size,
    parameters: Sequence[ArrayLike],
    is_valid: Callable[..., object],
    transform: Callable[..., Value],
) -> ndarray:
    """Return `transform(shape, *parameters)` for float64 parameters that pass `is_valid`."""
    leave_scalars_to_host(size, parameters)
    arrays = [as_floats(x) for x in parameters]
    shape = shape_for(size, arrays)
    with numpy.errstate(all="ignore"):
        arrays[-1] = provided(is_valid(*arrays), arrays[-1])
    terms = [MathValue.of(to_device(x, None, source.stream)) for x in arrays]
    return finish(transform(shape, *terms), size)


def as_floats(x: ArrayLike) -> Any:
    """Convert a real parameter to float64. Host data stays on the host."""
    found = as_array(x, "biuf")
    require(found.dtype.itemsize <= FLOAT64.itemsize)
    return found.astype(FLOAT64, copy=False)


def as_counts(x: Any) -> Any:
    """Convert a parameter to int64. As in NumPy, only an array must do so without loss."""
    found = as_array(x, "biuf")
    if isinstance(x, numpy.ndarray) or (isinstance(x, Array) and not core.is_scalar(x)):
        require(numpy.can_cast(found.dtype, INT64))
    elif not isinstance(found, Array):
        require((found > -(2**63)) & (found < 2**63) if found.dtype != BOOL else True)
    return found.astype(INT64, copy=False)


class Parameter(NamedTuple):
    """An argument of a draw, with a test for its bad elements and the message for those."""

    value: ArrayLike
    is_bad: Callable[[Any], Any]
    problem: str
    convert: Callable[[ArrayLike], Any] = as_floats


def _to_check(given: object, converted: Any) -> Any:
    """Return a converted parameter, as NumPy's array if it is small and the host has it."""
    if not isinstance(given, Array) or capturing() or is_traced(given):
        return converted
    is_placed = given._layout.nbytes <= HOST_COPY_BYTES and is_on_host(given)
    if not is_placed and given._storage.node.host is None:
        return converted
    # A plain value is read, since reading an array counts towards placing it on the host.
    return download(Value(given._storage, given._layout, given._offset)).astype(converted.dtype)


def _unless(failed: Any, problem: str, x: Any, shape: Shape) -> Any:
    """Return `x`, which has a late ValueError if any of some booleans on the device is true.

    One that is true raises HostOnly instead if the host has them, or if the draw's shape leaves
    it no element to carry the error.
    """
    is_late = isinstance(failed, Array) and (
        capturing() or is_traced(failed) or not (is_on_host(failed) or 0 in shape)
    )
    if not is_late:
        require(not failed.any())
        return x
    check = checked(cast(core.wrap(failed).any(), UINT32), 1, problem, ValueError)
    return core.wrap(after(to_device(x, None, stream_for([check])), check))


def terms_of(
    source: VariateSource,
    size: Size,
    parameters: Sequence[Parameter],
    together: tuple[Callable[..., Any], str] | None = None,
) -> tuple[Shape, list[MathValue]]:
    """Return a draw's shape, and its parameters on the device.

    Only an empty draw reads them back to check them. `together` is a further test, which takes all
    the parameters, and its message.
    """
    leave_scalars_to_host(size, [x.value for x in parameters])
    arrays = [x.convert(x.value) for x in parameters]
    shape = shape_for(size, arrays)
    with numpy.errstate(all="ignore"):
        seen = [_to_check(x.value, array) for x, array in zip(parameters, arrays)]
        for n, x in enumerate(parameters):
            arrays[n] = _unless(x.is_bad(seen[n]), x.problem, arrays[n], shape)
        if together is not None:
            arrays[-1] = _unless(together[0](*seen), together[1], arrays[-1], shape)
    return shape, [MathValue.of(to_device(x, None, source.stream)) for x in arrays]


def standard(
    draw: Callable[[Shape, DType], Value], size: Any, dtype: DTypeLike | None, out: Any
) -> ndarray:
    """Make a draw that has no parameters, in float32 or float64. It fills `out` in memory order."""
    if out is None:
        leave_scalars_to_host(size)
    dtype = as_dtype(dtype)
    require(dtype in (FLOAT32, FLOAT64))
    if out is None:
        return finish(draw(shape_for(size, ()), dtype), size)
    require(isinstance(out, Array) and not core.is_scalar(out) and out.dtype == dtype)
    require(out.flags.writeable and out.flags.forc)
    require(size is None or as_shape(size) == out.shape)
    target = views.transpose(out) if out.flags.fnc else out
    assign(target, draw(target.shape, dtype))
    return out

"""Converting between an index for each axis and a position in the flattened array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import stream_among
from wgarray._array.dispatch import HOST_SCALARS, implements
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import within
from wgarray._dtypes import INT64, is_bool, is_exact
from wgarray._layouts import Shape
from wgarray._numpy.arguments.aliases import AnyArray, Arrays
from wgarray._numpy.arguments.common import as_shape, is_fortran
from wgarray._numpy.arguments.indices import (
    IndexMode,
    as_mode,
    index_to_device,
    position_dtype,
    with_bounds,
    wrap_or_clip,
)
from wgarray._numpy.arguments.operands import as_array
from wgarray._numpy.arguments.results import are_host_data, giving_host_scalars
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike, Order, ShapeLike

# Host scalars go to NumPy, whose results then stand where the signatures say `ndarray`.
_host_ravel: Callable[..., Any] = numpy.ravel_multi_index
_host_unravel: Callable[..., Any] = numpy.unravel_index


def _as_integers(x: ArrayLike) -> AnyArray:
    """Return `as_array(x)` in an integer dtype. Anything but integers and bools is refused."""
    found = as_array(x)
    if not is_exact(found.dtype):
        raise TypeError("only int indices permitted")
    return found.astype(INT64) if is_bool(found.dtype) else found


def _size_of(shape: Shape) -> int:
    """Return the number of elements in a shape, which must fit in an int64."""
    size = math.prod(shape)
    if size > numpy.iinfo(INT64).max:
        raise ValueError("the dimensions are too large for their size to be an index")
    return size


def _direction(order: Order) -> int:
    """Return the step, 1 or -1, that lists the axes from the slowest to the fastest."""
    step = -1 if is_fortran(order) else 1
    if order in ("A", "a", "K", "k"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return step


@giving_host_scalars(lambda multi_index, *_, **__: are_host_data(multi_index))
@implements(numpy.ravel_multi_index)
def ravel_multi_index(
    multi_index: Arrays,
    dims: ShapeLike,
    mode: IndexMode | list[IndexMode] | tuple[IndexMode, ...] = "raise",
    order: Order = "C",
) -> ndarray:
    """Turn one index array for each axis into positions in the flattened array.

    Host scalars give a host scalar. In the mode "raise", the call waits for indices that are on the
    device, unless their bounds are already known, as those of `arange` are. In traced code a bad
    one raises when the result is read instead.
    """
    given = list(multi_index)
    if all(isinstance(x, HOST_SCALARS) for x in given):
        return _host_ravel(tuple(given), as_shape(dims), mode, order)
    shape, step = as_shape(dims), _direction(order)
    modes = list(map(as_mode, mode if isinstance(mode, list | tuple) else [mode] * len(shape)))
    if len(modes) != len(shape):
        raise ValueError(f"list of clipmodes has wrong length ({len(modes)}, not {len(shape)})")
    if len(given) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    size, coordinates = _size_of(shape), [_as_integers(x) for x in given]
    joint = _layouts.broadcast_shapes([x.shape for x in coordinates])
    stream = stream_among(coordinates)
    if 0 in joint:
        return core.wrap(empty(joint, INT64, stream))
    if not size:
        raise ValueError("cannot ravel if shape has zero entries (is empty).")
    total = None
    for index, length, rule in list(zip(coordinates, shape, modes))[::step]:
        index = index_to_device(index, stream)
        if rule != "raise":
            index = wrap_or_clip(index, length, rule)
        else:
            index = within(index, 0, length - 1, ValueError, "invalid entry in coordinates array")
        digit = MathValue.of(index).astype(position_dtype(size))
        total = digit + (0 if total is None else total * length)
    assert total is not None
    return core.result(with_bounds(total.astype(INT64), 0, size - 1))


@giving_host_scalars(lambda indices, *_, **__: are_host_data(indices))
@implements(numpy.unravel_index)
def unravel_index(indices: ArrayLike, shape: ShapeLike, order: Order = "C") -> tuple[ndarray, ...]:
    """Turn positions in the flattened array into one index array for each axis.

    A host scalar gives host scalars. The call waits for positions that are on the device, unless
    their bounds are already known, as those of `arange` are. In traced code a bad one raises when
    the result is read instead.
    """
    shape = as_shape(shape)
    if isinstance(indices, HOST_SCALARS):
        return _host_unravel(indices, shape, order)
    step, size = _direction(order), _size_of(shape)
    index = index_to_device(_as_integers(indices), None)
    if index.ndim and not shape:
        raise ValueError("multiple indices are not supported for 0d arrays")
    message = f"index {{}} is out of bounds for array with size {size}"
    index = within(index, 0, size - 1, ValueError, message)
    rest, found = MathValue.of(index).astype(position_dtype(size)), []
    for length in shape[::-step]:
        digit = table.remainder(rest, length).astype(INT64)
        found.append(core.result(with_bounds(digit, 0, length - 1)))
        rest = table.floor_divide(rest, length)
    return tuple(found[::-step])

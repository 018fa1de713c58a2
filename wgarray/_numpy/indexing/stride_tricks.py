"""Views that reach an array's memory directly."""

from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import to_device
from wgarray._array.core import Array, view
from wgarray._array.dispatch import implements
from wgarray._numpy.arguments.common import as_integers, as_shape, host_like
from wgarray._primitives import views


def _strided(x: Array, shape: _layouts.Shape, strides: _layouts.Shape, writeable: bool) -> Any:
    """Parallel writes to elements that overlap would race, so such a view is read-only."""
    return view(
        x, views.restride(x, shape, strides), writeable and _layouts.is_injective(shape, strides)
    )


@implements(numpy.lib.stride_tricks.as_strided, creates=True)
def as_strided(
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: Any = None,
) -> Any:
    """A view with any shape and strides (in bytes). Its bounds are always checked."""
    x = to_device(x)
    width, shape = x.dtype.itemsize, x.shape if shape is None else as_shape(shape)
    if strides is None:
        steps = _layouts.dense_strides(shape) if x._layout.contiguous else x._layout.strides
    elif any(stride % width for stride in as_integers(strides)):
        raise ValueError(f"strides on the device must be multiples of the item size, {width}")
    else:
        steps = tuple(stride // width for stride in as_integers(strides))
    if len(steps) != len(shape):
        raise ValueError("mismatch in length of strides and shape")
    low, high = (x._offset + end for end in _layouts.extent(shape, steps))
    if 0 not in shape and (low < 0 or (high + 1) * width > x._storage.node.layout.nbytes):
        raise ValueError("the view would reach outside the array's memory")
    return _strided(x, shape, steps, bool(writeable))


@implements(numpy.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    """A view of every window of a shape, with the window's axes last."""
    x = to_device(x)
    wanted = numpy.lib.stride_tricks.sliding_window_view(host_like(x), window_shape, axis).shape
    strides = x._layout.strides
    axes = range(x.ndim) if axis is None else as_integers(axis)
    return _strided(x, wanted, strides + tuple(strides[a] for a in axes), writeable)

"""The functions of `numpy.lib.stride_tricks`, which give views with arbitrary strides."""

from __future__ import annotations

from collections.abc import Callable

import numpy

from wgarray import _layouts
from wgarray._array.core import Array, view
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.links import apparent_layout
from wgarray._errors import TracingError, with_user_line
from wgarray._layouts import Shape
from wgarray._numpy.arguments.common import as_integers, as_shape, host_like
from wgarray._numpy.arguments.operands import to_array
from wgarray._placement.mirror import whole_layout
from wgarray._primitives import views
from wgarray._types import ArrayLike, Axes, HostArray, ShapeLike


def _strided(x: Array, shape: Shape, strides: Shape, writeable: bool) -> ndarray:
    """Return a view with strides in elements.

    It is read-only if its elements overlap, since parallel writes to them would race.
    """
    return view(
        x, views.restride(x, shape, strides), writeable and _layouts.is_injective(shape, strides)
    )


@implements(numpy.lib.stride_tricks.as_strided, creates=True)
def as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> ndarray:
    """Return a view with any shape and strides, which are in bytes.

    The strides must be multiples of the item size. A view that would reach outside the array's
    memory raises ValueError, whatever `check_bounds` is. A view whose elements overlap is
    read-only, whatever `writeable` is.
    """
    x = to_array(x)
    if _layouts.moving_strides(apparent_layout(x)) != _layouts.moving_strides(x._layout):
        problem = "a view at a traced position does not have its array's strides"
        raise TracingError(with_user_line(problem, "use sliding_window_view, or copy the view"))
    width, shape = x.dtype.itemsize, x.shape if shape is None else as_shape(shape)
    if strides is None:
        steps = _layouts.dense_strides(shape) if x._layout.contiguous else x._layout.strides
    elif any(stride % width and n > 1 for stride, n in zip(as_integers(strides), shape)):
        raise ValueError(f"strides on the device must be multiples of the item size, {width}")
    else:
        steps = tuple(stride // width for stride in as_integers(strides))
    if len(steps) != len(shape):
        raise ValueError("mismatch in length of strides and shape")
    low, high = (x._offset + end for end in _layouts.extent(shape, steps))
    if 0 not in shape and (low < 0 or (high + 1) * width > whole_layout(x._storage).nbytes):
        raise ValueError("the view would reach outside the array's memory")
    return _strided(x, shape, steps, bool(writeable))


@implements(numpy.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: ArrayLike,
    window_shape: ShapeLike,
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> ndarray:
    """Return a view of every window of a shape, with the window's axes last.

    If the windows overlap, the view is read-only, whatever `writeable` is.
    """
    x = to_array(x)
    host_windows: Callable[..., HostArray] = numpy.lib.stride_tricks.sliding_window_view
    wanted = host_windows(host_like(x), window_shape, axis).shape  # raises NumPy's errors too
    strides = x._layout.strides
    axes = range(x.ndim) if axis is None else as_integers(axis)
    return _strided(x, wanted, strides + tuple(strides[a] for a in axes), bool(writeable))

"""Views of values. None adds an operation to the stream, except a reshape that has to copy."""

from collections.abc import Sequence

from wgarray import _dtypes, _layouts, _orders
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._engine.stream import MAX_ELEMENTS
from wgarray._layouts import Shape
from wgarray._orders import AxisOrder
from wgarray._primitives.elementwise import copy


def restride(x: Value, shape: Shape, strides: Shape, shift: int = 0) -> Value:
    """Return a view of the storage of `x` with any strides, starting `shift` elements after `x`.

    The caller must keep the view within the storage.
    """
    offset = 0 if 0 in shape else x._offset + shift
    return Value(x._storage, _layouts.strided(shape, strides, x._layout.dtype), offset)


def reshape(x: Value, shape: Shape) -> Value:
    """Return `x` in another shape, as a view if its strides allow and otherwise as a copy."""
    layout = _layouts.reshape(x._layout, shape)
    if layout is None:
        return Value(copy(x)._storage, _layouts.dense(shape, x.dtype))
    return Value(x._storage, layout, x._offset)


def permute(x: Value, axes: Sequence[int]) -> Value:
    return Value(x._storage, _layouts.permute(x._layout, tuple(axes)), x._offset)


def arrange(x: Value, axes: AxisOrder) -> Value:
    """Put the axes in an order, so that a value computed from `x` lies in memory in that order."""
    if axes is None or not x.ndim:
        return x
    return Value(x._storage, _orders.arrange(x._layout, axes), x._offset)


def restore(x: Value, axes: AxisOrder) -> Value:
    """Undo `arrange` for a value that was computed from arranged ones."""
    return x if axes is None else Value(x._storage, _orders.restore(x._layout, axes), x._offset)


def copy_in_order(x: Value, axes: AxisOrder) -> Value:
    """Return a copy that lies in memory in an order."""
    return restore(copy(arrange(x, axes)), axes)


def transpose(x: Value) -> Value:
    """Reverse the order of the axes."""
    return permute(x, range(x.ndim - 1, -1, -1))


def swap_last(x: Value) -> Value:
    """Exchange the last two axes."""
    return permute(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def broadcast(x: Value, shape: Shape) -> Value:
    layout = _layouts.broadcast(x._layout, shape)
    if layout is None:
        raise ValueError(
            f"could not broadcast input array from shape {_layouts.format_shape(x.shape)} "
            f"into shape {_layouts.format_shape(shape)}"
        )
    return Value(x._storage, layout, x._offset)


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    """Add axes of length one. `axes` are their positions in the result."""
    layout = _layouts.unsqueeze(x._layout, tuple(axes))
    return Value(x._storage, layout, x._offset if layout.size else 0)


def section(x: Value, axis: int, part: slice) -> Value:
    """Slice one axis."""
    shape, strides = list(x.shape), list(x._layout.strides)
    chosen = range(*part.indices(shape[axis]))
    shift = chosen.start * strides[axis]
    shape[axis], strides[axis] = len(chosen), strides[axis] * chosen.step
    return restride(x, tuple(shape), tuple(strides), shift)


def flip(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        x = section(x, axis, slice(None, None, -1))
    return x


def require_numbered(whole: _layouts.Layout, dtype: _dtypes.DType) -> None:
    """Raise MemoryError if a storage of some layout has too many elements of a narrower dtype."""
    if (count := whole.nbytes // dtype.itemsize) > MAX_ELEMENTS:
        raise MemoryError(
            f"the array holds {count:,} elements of {dtype}, but the limit for one array is "
            f"{MAX_ELEMENTS:,}; take this view of a copy of a part of it"
        )


def part(x: Value, which: int) -> Value:
    """Return a view of the real (0) or imaginary (1) part of a complex value."""
    strides = tuple(2 * stride for stride in x._layout.strides)
    layout = _layouts.strided(x.shape, strides, _dtypes.component(x.dtype))
    if type(x._storage) is Storage:  # asking any other for its node would upload it
        require_numbered(x._storage.node.layout, layout.dtype)
    return Value(x._storage, layout, 2 * x._offset + which)

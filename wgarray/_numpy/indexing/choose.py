"""Taking each element from one of several arrays, or keeping elements by a condition."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array.convert import device_dtype, stream_among, to_device
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import is_host_scalar
from wgarray._array.value_checks import within
from wgarray._core.value import Value
from wgarray._dtypes import BOOL, INT64
from wgarray._engine.stream import Stream
from wgarray._layouts import Shape
from wgarray._numpy.arguments.aliases import AnyArray, Arrays
from wgarray._numpy.arguments.common import deliver, device_output, require_cast
from wgarray._numpy.arguments.indices import IndexMode, as_mode, index_to_device, wrap_or_clip
from wgarray._numpy.arguments.operands import as_array, stream_for_numbers
from wgarray._numpy.indexing import take
from wgarray._numpy.manipulation import shapes
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue, copy, fill
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike


def _promoted(choices: Iterable[ArrayLike], stream: Stream) -> list[Value]:
    """Return arrays and numbers in their common dtype. A Python integer wraps, as in `where`."""
    given = [x if is_host_scalar(x) else to_device(x, None, stream) for x in choices]
    dtype = device_dtype(numpy.result_type(*map(promoted_as, given)))
    return [
        to_device(x if isinstance(x, Array) else numpy.asarray(x).astype(dtype), dtype, stream)
        for x in given
    ]


def _first_match(conditions: Sequence[Value], choices: Sequence[Value], shape: Shape) -> Value:
    """Return, for each element, the choice of the first condition that holds there.

    There is one more choice than there are conditions, and it is taken where none holds.
    """
    found = choices[-1]
    for condition, choice in reversed(list(zip(conditions, choices))):
        found = table.where(MathValue.of(condition), choice, found)
    return copy(views.broadcast(found, shape))


@implements(numpy.select)
def select(condlist: Arrays, choicelist: Arrays, default: ArrayLike = 0) -> ndarray:
    """Take each element from the first choice whose condition is true there, or from `default`."""
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    stream = stream_for_numbers([*condlist, *choicelist, default])
    choices = _promoted([*choicelist, default], stream)
    conditions = [to_device(x, None, stream) for x in condlist]
    shape = _layouts.broadcast_shapes([x.shape for x in (*conditions, *choices)])
    for number, condition in enumerate(conditions):
        if condition.dtype != BOOL:
            raise TypeError(f"invalid entry {number} in condlist: should be boolean ndarray")
    return wrap(_first_match(conditions, choices, shape))


def _gather_choices(stacked: ndarray, index: ndarray, shape: Shape) -> Value:
    """Take each element from the slice of `stacked` that `index` names, in a single gather."""
    stacked = shapes.expand_dims(stacked, tuple(range(1, len(shape) + 2 - stacked.ndim)))
    spread = shapes.broadcast_to(index, (1, *shape))
    return views.reshape(take.take_along_axis(stacked, spread, 0), shape)


@implements(numpy.choose)
def choose(
    a: ArrayLike, choices: Arrays, out: AnyArray | None = None, mode: IndexMode = "raise"
) -> ndarray:
    """Take each element from the one of `choices` that `a` names at that position.

    In the mode "raise", the call waits for an `a` that is on the device, unless its bounds are
    already known. In traced code the error is raised when the result is read instead. If `out` is a
    NumPy array, the call runs on the host.
    """
    out, mode, count = device_output(out), as_mode(mode), len(choices)
    if not count:
        raise ValueError("0-length sequence.")
    is_stacked = isinstance(choices, Array | numpy.ndarray)
    stream = stream_for_numbers([a, choices] if is_stacked else [a, *choices])
    options = [to_device(choices, None, stream)] if is_stacked else _promoted(choices, stream)
    index = index_to_device(as_array(a), stream)
    require_cast(index.dtype, INT64, "safe")
    shape = _layouts.broadcast_shapes([index.shape, *(x.shape[is_stacked:] for x in options)])
    if out is not None and out.shape != shape:
        raise TypeError("choose: invalid shape for output array.")
    if 0 in shape:
        return deliver(fill(shape, 0, options[0].dtype, stream), out)
    is_safe = index.dtype == BOOL and count > 1
    if mode == "raise" and not is_safe:
        index = index.astype(INT64) if index.dtype == BOOL else index
        index = within(index, 0, count - 1, ValueError, "invalid entry in choice array")
    index = wrap_or_clip(index, count, "clip" if mode == "raise" else mode)
    if is_stacked:
        return deliver(_gather_choices(wrap(options[0]), index, shape), out)
    return deliver(_first_match([index == n for n in range(count - 1)], options, shape), out)


@implements(numpy.compress)
def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the slices along an axis for which `condition` is true.

    If `condition` is on the device, the call waits for it, since the result's length depends on it.
    If `out` is a NumPy array, the call runs on the host.
    """
    out, mask = device_output(out), as_array(condition)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    x = to_device(a, None, stream_for_numbers([a, mask]))
    if axis is None and mask.size < x.size:
        x = x.flat[: mask.size]
    x, axis = shapes.axis_or_flattened(x, axis)
    mask, length = mask.astype(BOOL, copy=False), x.shape[axis]
    if mask.size > length and mask[length:].any():
        raise IndexError(f"the condition is true beyond axis {axis}, whose size is {length}")
    before = (slice(None),) * axis
    return deliver(x[*before, : mask.size][*before, mask[:length]], out)


@implements(numpy.extract, creates=True)
def extract(condition: ArrayLike, arr: ArrayLike) -> ndarray:
    """Return a vector of the elements of `arr` where `condition` is true.

    If `condition` is on the device, the call waits for it, since the result's length depends on it.
    """
    return compress(
        as_array(condition).reshape(-1), to_device(arr, None, stream_among([condition]))
    )

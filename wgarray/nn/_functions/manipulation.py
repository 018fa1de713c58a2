"""The array functions `flatten`, `topk` and `pad`, with PyTorch's arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import (
    Sequence,
)
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._array.ndarray import ndarray
from wgarray._core.device_only import device_only
from wgarray._dtypes import is_complex
from wgarray._names import stable
from wgarray._numpy.creation.from_shape import zeros_like
from wgarray._numpy.manipulation import padding
from wgarray._numpy.sorting.sort import as_indices
from wgarray._primitives import views
from wgarray._primitives.elementwise import MathValue
from wgarray._primitives.pad import padded
from wgarray._primitives.sort import reordered, sorting_order
from wgarray._types import ArrayLike

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@stable
class TopK(NamedTuple):
    """The result of `topk`: the chosen values, and their indices along the axis."""

    values: ndarray
    indices: ndarray


def flatten(input: ArrayLike, start_dim: int = 0, end_dim: int = -1) -> ndarray:
    """Return the input with the axes from `start_dim` to `end_dim`, both included, merged."""
    x = to_device(input)
    shape = x.shape or (1,)
    first, last = (normalize_axis_index(dim, len(shape)) for dim in (start_dim, end_dim))
    if first > last:
        raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim} in shape {x.shape}")
    return x.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


@device_only
def topk(
    input: ArrayLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> TopK:
    """Return the k largest or smallest values along the axis `dim`, and their int64 indices.

    They are always in order, whatever `sorted` says, and equal values are in the order of their
    indices. NaN counts as the largest.
    """
    given = to_device(input)
    if is_complex(given.dtype):
        raise TypeError(f"topk needs real numbers, not {given.dtype}")
    x = given.reshape(given.shape or (1,))
    axis = normalize_axis_index(dim, x.ndim)
    length = x.shape[axis]
    if not 0 <= operator.index(k) <= length:
        raise ValueError(f"k must be from 0 to the axis's length of {length}, not {k}")
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :]) if given.ndim or not k else ()
    if 0 in shape:
        nothing = core.wrap(views.section(x, axis, slice(k)))
        return TopK(nothing.copy(), zeros_like(nothing, "int64"))
    if largest:  # a descending sort would put NaN last
        backwards = views.flip(sorting_order(views.flip(x, [axis]), axis), [axis])
        order: Any = length - 1 - MathValue.of(views.section(backwards, axis, slice(k)))
    else:
        order = views.section(sorting_order(x, axis), axis, slice(k))
    found = reordered(x, order, axis), as_indices(order, length - 1)
    return TopK(*(core.wrap(views.reshape(part, shape)) for part in found))


def _cropped(x: ndarray, pairs: list[tuple[int, int]]) -> ndarray:
    """Return a view of `x` from which the negative widths among `pairs` have been cut."""
    return x[..., *(slice(max(0, -a), n - max(0, -b)) for n, (a, b) in zip(x.shape, pairs))]


@device_only
def pad(
    input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> ndarray:
    """Return a copy of the input with its last axes padded.

    Args:
        input: An array of any dtype.
        pad: The widths before and after each axis, starting from the last: (left, right), or (left,
            right, top, bottom) and so on. A negative width crops.
        mode: "constant", "reflect" (mirror about the edge), "replicate" (repeat the edge) or
            "circular" (wrap round).
        value: The constant, by default 0.
    """
    x = to_device(input)
    sides = list(map(operator.index, pad))
    if len(sides) % 2 or len(sides) > 2 * x.ndim:
        raise ValueError(f"pad must have two widths for each of some axes of {x.shape}, not {pad}")
    if mode != "constant" and mode not in _NUMPY_MODES:
        raise ValueError(f"mode must be one of {['constant', *_NUMPY_MODES]}, not {mode!r}")
    if mode != "constant" and value:
        raise ValueError(f"padding with mode {mode!r} takes no value")
    if not any(sides):
        return x.copy()
    sides += [0] * (2 * x.ndim - len(sides))
    pairs = list(zip(sides[::2], sides[1::2]))[::-1]
    widths = [(max(0, a), max(0, b)) for a, b in pairs]
    crops_first = mode in ("constant", "circular")
    for size, pair, width in zip(x.shape, pairs, widths):
        kept = size + sum(pair) - (sum(width) if crops_first else 0)
        widest = {"reflect": max(0, size - 1), "circular": kept}.get(mode, math.inf)
        if kept < 0 or max(width) > widest:
            raise ValueError(f"an axis of length {size} is too short for {mode} padding by {pair}")
    if not crops_first:
        return _cropped(padding.pad(x, widths, _NUMPY_MODES[mode]), pairs)
    x = _cropped(x, pairs)
    if mode == "circular":
        return padding.pad(x, widths, "wrap")
    shape = tuple(size + sum(width) for size, width in zip(x.shape, widths))
    if value or not x.size or shape == x.shape:
        return padding.pad(x, widths, constant_values=value or 0)
    return core.wrap(
        padded(x, shape, tuple(before for before, _ in widths))
    )  # this primitive fuses

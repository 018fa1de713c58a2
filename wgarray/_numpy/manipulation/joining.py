"""Joining arrays: `concatenate`, `stack` and its variants, and `block`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy

from wgarray._array.convert import all_to_device, convert, device_dtype
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.aliases import AnyArray, Arrays
from wgarray._numpy.arguments.common import as_axis, deliver, device_output, require_cast
from wgarray._numpy.creation import from_data
from wgarray._numpy.manipulation import shapes
from wgarray._primitives import assign
from wgarray._types import ArrayLike, Casting, DTypeLike


def _arrays_to_join(arrays: Arrays, verb: str) -> list[ndarray]:
    """Return a sequence of arrays on the device. `verb` names the operation in errors."""
    if not hasattr(arrays, "__getitem__"):
        raise TypeError(
            f'arrays to {verb} must be passed as a "sequence" type such as list or tuple.'
        )
    if not len(arrays):
        raise ValueError(f"need at least one array to {verb}")
    return all_to_device(list(arrays))


def _check_shapes(parts: Sequence[Array], axis: int) -> None:
    """Raise ValueError unless the parts have the same shape, apart from their length on `axis`."""
    first = parts[0].shape
    for number, x in enumerate(parts):
        if x.ndim != len(first):
            raise ValueError(
                "all the input arrays must have same number of dimensions, but the array at index "
                f"0 has {len(first)} dimension(s) and the array at index {number} has {x.ndim}"
            )
        for place, (wanted, size) in enumerate(zip(first, x.shape)):
            if place != axis and size != wanted:
                raise ValueError(
                    "all the input array dimensions except for the concatenation axis must match "
                    f"exactly, but along dimension {place}, the array at index 0 has size {wanted} "
                    f"and the array at index {number} has size {size}"
                )


@implements(numpy.concatenate)
def concatenate(
    arrays: Arrays,
    /,
    axis: SupportsIndex | None = 0,
    out: AnyArray | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> ndarray:
    """Join arrays end to end along an axis that they have, or flattened if `axis` is None.

    A new result is always in C order. If `out` is a NumPy array, the call runs on the host.
    """
    out, parts = device_output(out), _arrays_to_join(arrays, "concatenate")
    members = arrays if isinstance(arrays, list | tuple) else parts
    if axis is None:
        parts, axis = [shapes.reshape(x, -1) for x in parts], 0
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, parts[0].ndim)
    _check_shapes(parts, axis)
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both")
    # Python's numbers, which only `axis=None` lets through, take the dtype of the arrays.
    given = [x if type(x) in (int, float, complex) else y.dtype for x, y in zip(members, parts)]
    dtype = dtype if out is None else out.dtype
    dtype = device_dtype(numpy.result_type(*given) if dtype is None else dtype)
    for source in {x if isinstance(x, numpy.dtype) else numpy.result_type(x, dtype) for x in given}:
        require_cast(source, dtype, casting)
    return deliver(assign.concatenate([convert(x, dtype) for x in parts], axis, dtype), out)


@implements(numpy.stack)
def stack(
    arrays: Arrays,
    axis: SupportsIndex = 0,
    out: AnyArray | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> ndarray:
    """Join arrays of one shape along a new axis.

    A bool as `axis` raises TypeError, though NumPy takes it for an integer. If `out` is a NumPy
    array, the call runs on the host.
    """
    parts = _arrays_to_join(arrays, "stack")
    if len({x.shape for x in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    parts = [shapes.expand_dims(x, axis) for x in parts]
    return concatenate(parts, axis, out, dtype=dtype, casting=casting)


@implements(numpy.vstack)
def vstack(
    tup: Arrays, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> ndarray:
    """Join arrays along the first axis, with each vector as a row."""
    parts = [shapes.atleast_2d(x) for x in _arrays_to_join(tup, "stack")]
    return concatenate(parts, 0, dtype=dtype, casting=casting)


row_stack = vstack  # an old name, which NumPy deprecates


@implements(numpy.hstack)
def hstack(
    tup: Arrays, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> ndarray:
    """Join arrays along the second axis, or vectors end to end."""
    parts = [shapes.atleast_1d(x) for x in _arrays_to_join(tup, "stack")]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@implements(numpy.dstack)
def dstack(tup: Arrays) -> ndarray:
    """Join arrays along the third axis, after passing each through `atleast_3d`."""
    return concatenate([shapes.atleast_3d(x) for x in _arrays_to_join(tup, "stack")], 2)


@implements(numpy.column_stack)
def column_stack(tup: Arrays) -> ndarray:
    """Join vectors and matrices side by side, with each vector as a column."""
    parts = _arrays_to_join(tup, "stack")
    return concatenate([x if x.ndim > 1 else shapes.reshape(x, (x.size, 1)) for x in parts], 1)


def _blocks_in(arrays: object, depth: int = 0) -> list[tuple[object, int]]:
    """Return each block in some nested lists, with its depth."""
    if isinstance(arrays, tuple):
        raise TypeError("only lists can be used to arrange blocks, not tuples")
    if not isinstance(arrays, list):
        return [(arrays, depth)]
    if not arrays:
        raise ValueError("a list of blocks cannot be empty")
    return [found for inner in arrays for found in _blocks_in(inner, depth + 1)]


@implements(numpy.block, creates=True)
def block(arrays: ArrayLike | list[Any]) -> ndarray:
    """Assemble one array from nested lists of its parts."""
    given, depths = zip(*_blocks_in(arrays))
    if len(set(depths)) > 1:
        raise ValueError(f"List depths are mismatched: there are blocks at {sorted(set(depths))}")
    blocks = all_to_device(given)
    if not depths[0]:
        return from_data.array(blocks[0])
    return _assembled(arrays, -depths[0], iter(blocks), max(depths[0], *(x.ndim for x in blocks)))


def _assembled(nested: Any, axis: int, blocks: Iterator[ndarray], ndim: int) -> ndarray:
    """Join the next blocks as some lists nest. A closure's cycle would keep the blocks alive."""
    if not axis:
        return from_data.array(next(blocks), copy=None, ndmin=ndim)
    return concatenate([_assembled(inner, axis + 1, blocks, ndim) for inner in nested], axis)

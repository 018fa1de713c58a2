"""Finding and counting the nonzero elements of an array, and choosing elements by a condition."""

from __future__ import annotations

from typing import overload

import numpy

from wgarray._array.convert import device_dtype, to_device
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import is_host_scalar
from wgarray._dtypes import BOOL, INT64
from wgarray._numpy.arguments.common import NOT_GIVEN
from wgarray._numpy.arguments.operands import stream_for_numbers
from wgarray._numpy.manipulation import joining, shapes
from wgarray._numpy.maths.reductions import sum
from wgarray._primitives.compact import coordinates, true_positions
from wgarray._primitives.elementwise import evaluate
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike, Axes


def _truth(a: ArrayLike) -> ndarray:
    """Return which elements are nonzero. Records have no cast to bool, so they raise HostOnly."""
    return to_device(to_device(a), BOOL)


@implements(numpy.nonzero)
def nonzero(a: ArrayLike) -> tuple[ndarray, ...]:
    """Return the indices of the nonzero elements, as one array for each axis.

    The length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
    mask = _truth(a)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d first.")
    return tuple(map(wrap, coordinates(true_positions(mask), mask.shape, INT64)))


@implements(numpy.flatnonzero, creates=True)
def flatnonzero(a: ArrayLike) -> ndarray:
    """Return the indices of the nonzero elements in the flattened array.

    The length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
    return nonzero(shapes.reshape(_truth(a), -1))[0]


@implements(numpy.argwhere, creates=True)
def argwhere(a: ArrayLike) -> ndarray:
    """Return the indices of the nonzero elements, as one row for each element.

    The length of the result depends on the values, so this cannot be used inside `jit` or `vmap`.
    """
    mask = _truth(a)
    return wrap(joining.stack(nonzero(shapes.atleast_1d(mask)))[: mask.ndim].copy().T)


@overload
def where(condition: ArrayLike, /) -> tuple[ndarray, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> ndarray: ...
@implements(numpy.where)
def where(
    condition: ArrayLike, x: ArrayLike = NOT_GIVEN, y: ArrayLike = NOT_GIVEN, /
) -> ndarray | tuple[ndarray, ...]:
    """Return the elements of `x` where the condition holds, and those of `y` elsewhere.

    With the condition alone, this is `nonzero`. Only that form waits for the device, and it cannot
    be used inside `jit` or `vmap`.
    """
    if x is NOT_GIVEN and y is NOT_GIVEN:
        return nonzero(condition)
    if x is NOT_GIVEN or y is NOT_GIVEN:
        raise ValueError("either both or neither of x and y should be given")
    stream = stream_for_numbers((condition, x, y))
    branches = [v if is_host_scalar(v) else to_device(v, None, stream) for v in (x, y)]
    dtype = device_dtype(numpy.result_type(*map(promoted_as, branches)))
    # A Python integer that does not fit wraps before NumPy 2.5, and raises from then on.
    zero = numpy.zeros((), dtype)
    branches = [v if isinstance(v, Array) else numpy.where(True, v, zero) for v in branches]
    chosen = to_device(condition, None, stream)
    return wrap(evaluate(table.where, (chosen, *branches), (BOOL, dtype, dtype), dtype))


@implements(numpy.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """Return the number of nonzero elements along some axes, by default all."""
    return sum(_truth(a), axis, keepdims=keepdims)

"""`bincount`, which counts by bin number, and `digitize`, which finds the bin numbers."""

from __future__ import annotations

from typing import SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import all_to_device, stream_among, to_device
from wgarray._array.dispatch import implements
from wgarray._array.index_bounds import exact_facts, known_facts
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any, within
from wgarray._core.trace import is_traced, require_known
from wgarray._core.value import Value
from wgarray._dtypes import (
    FLOAT64,
    INT64,
    UINT32,
    DType,
    is_bool,
    is_complex,
    is_float,
    is_unsigned,
    kind_of,
)
from wgarray._engine.apply import stream_for
from wgarray._errors import warn
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import as_integer, require_cast
from wgarray._numpy.arguments.operands import as_parameter, require_vector
from wgarray._numpy.sorting.sort import as_indices
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, fill
from wgarray._primitives.reduce import SUM
from wgarray._primitives.scalar import table
from wgarray._primitives.scatter_add import scatter_fold
from wgarray._primitives.search import insertion_points
from wgarray._types import ArrayLike


def tally(numbers: Value, length: int, weights: Value | None, dtype: DType) -> ndarray:
    """Return how often each bin number occurs in a vector, or the sum of its weights.

    Every number must be from 0 to `length - 1`, and this is not checked.
    """
    stream, work = stream_for([numbers]), dtype
    if weights is None:
        weights, work = fill((), 1, UINT32, stream), UINT32
    elif dtype.itemsize < 4:
        work = numpy.dtype("u4" if is_bool(dtype) else f"{kind_of(dtype)}4")
    stream.check_size(_layouts.dense((length,), dtype))
    totals = fill((length,), 0, work, stream)
    if numbers.size:
        cells = views.restride(totals, numbers.shape, (0,))
        scatter_fold(SUM, cells, cast(weights, work), cast(numbers, UINT32), False, (numbers, None))
    return core.wrap(cast(totals, dtype))


def _bins_needed(numbers: Value, least: int) -> int:
    """Return the length of the result of `bincount`, which is no less than `least`.

    The bounds of the numbers are read from the device unless they are known, or lie within `least`.
    """
    if is_unsigned(numbers.dtype) and numpy.iinfo(numbers.dtype).max < least:
        return least
    facts = known_facts(numbers)
    if facts is None or not (facts.tight or (facts.low >= 0 and facts.high < least)):
        facts = exact_facts(numbers)
    if facts.low < 0:
        raise ValueError("'list' argument must have no negative elements")
    return max(least, facts.high + 1)


@implements(numpy.bincount)
def bincount(
    x: ArrayLike, /, weights: ArrayLike | None = None, minlength: SupportsIndex = 0
) -> ndarray:
    """Return how often each non-negative integer occurs in `x`, or the sum of its weights.

    The call waits for the device to find the largest number, unless an earlier call found it or the
    numbers are known to be below `minlength`. Weights are added in another order than in NumPy, so
    the last bits may differ.

    Inside `jit` or `vmap`, `minlength` is required and is the length of the result. A number
    outside that range raises ValueError when the result is read.
    """
    numbers, *given = all_to_device([x] if weights is None else [x, weights])
    require_vector(numbers)
    if isinstance(x, list | tuple) and is_float(numbers.dtype):
        if numbers.size:
            warn("bincount needs integers; these will be truncated", DeprecationWarning)
        numbers = to_device(numbers, INT64)
    if not is_unsigned(numbers.dtype):
        require_cast(numbers.dtype, INT64, "safe")
    length = as_integer(minlength)
    if length < 0:
        raise ValueError("'minlength' must not be negative")
    if not numbers.size:
        return tally(numbers, length, None, INT64)
    if is_traced(numbers) and length:
        message = "in traced code, the numbers given to bincount must be below minlength"
        numbers = within(numbers, 0, length - 1, ValueError, message)
    else:
        require_known(numbers, "the length of bincount depends on values", "give minlength")
        length = _bins_needed(numbers, length)
    if not given:
        return tally(numbers, length, None, INT64)
    require_vector(given[0])
    require_cast(given[0].dtype, FLOAT64, "safe")
    if given[0].size != numbers.size:
        raise ValueError("The weights and list don't have the same length.")
    return tally(numbers, length, given[0], FLOAT64)


def _is_falling(bins: AnyArray) -> ArrayLike:
    """Return whether bin edges decrease, and raise ValueError if they are not monotonic.

    The first two neighbours that differ set the direction. A pair with a NaN counts as a fall.
    """
    if bins.size < 2:
        return False
    earlier, later = bins[:-1], bins[1:]
    moves, rises, falls = earlier != later, earlier < later, earlier > later
    is_falling = (moves & ~rises)[moves.argmax(keepdims=True)]
    message = "bins must be monotonically increasing or decreasing"
    return unless_any(is_falling[0], numpy.where(is_falling, rises, falls), ValueError, message)


@implements(numpy.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> ndarray:
    """Return the number of the bin that each value falls in, given the bins' edges in order.

    Edges that are not monotonic raise ValueError. To check for that, the call waits for the device
    if `bins` is a device array. Inside `jit` or `vmap`, the error is raised when the result is read
    instead.
    """
    stream = stream_among([x, bins])
    x, bins = to_device(x, None, stream), as_parameter(bins, stream)
    if is_complex(x.dtype):
        raise TypeError("x may not be complex")
    require_vector(bins)
    require_cast(bins.dtype, FLOAT64, "safe")
    is_falling = _is_falling(bins)
    edges = to_device(numpy.where(is_falling, bins[::-1], bins), None, stream)
    places = insertion_points(edges, x, not right)
    places = table.where(to_device(is_falling, None, stream), bins.size - places, places)
    return core.result(as_indices(places, bins.size))

"""Finding, picking and repeating elements."""

from typing import Any

import numpy

from wgarray._array.convert import device_dtype, stream_among, to_device
from wgarray._array.core import Array, promoted_as, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ufunc import is_host_scalar
from wgarray._dtypes import BOOL, INT64
from wgarray._numpy.arguments.common import NOT_GIVEN
from wgarray._numpy.manipulation import joining, shapes
from wgarray._primitives.compact import coordinates, true_positions
from wgarray._primitives.elementwise import evaluate
from wgarray._primitives.scalar import table


@implements(numpy.nonzero)
def nonzero(a: Any) -> Any:
    """The positions of the elements that are not zero, as one index array for each axis."""
    mask = to_device(a, BOOL)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d first.")
    return tuple(map(wrap, coordinates(true_positions(mask), mask.shape, INT64)))


@implements(numpy.flatnonzero, creates=True)
def flatnonzero(a: Any) -> Any:
    """The positions in the flattened array of the elements that are not zero."""
    return nonzero(shapes.reshape(to_device(a, BOOL), -1))[0]


@implements(numpy.argwhere, creates=True)
def argwhere(a: Any) -> Any:
    """The positions of the elements that are not zero, one to a row."""
    mask = to_device(a, BOOL)
    return joining.stack(nonzero(shapes.atleast_1d(mask)), axis=1)[:, : mask.ndim].copy()


@implements(numpy.where)
def where(condition: Any, x: Any = NOT_GIVEN, y: Any = NOT_GIVEN, /) -> Any:
    """`x` where the condition holds and `y` elsewhere. With the condition alone, `nonzero`."""
    if x is NOT_GIVEN and y is NOT_GIVEN:
        return nonzero(condition)
    if x is NOT_GIVEN or y is NOT_GIVEN:
        raise ValueError("either both or neither of x and y should be given")
    stream = stream_among((condition, x, y))
    branches = [v if is_host_scalar(v) else to_device(v, None, stream) for v in (x, y)]
    dtype = device_dtype(numpy.result_type(*map(promoted_as, branches)))
    # A Python integer that does not fit wraps before NumPy 2.5, and raises from then on.
    zero = numpy.zeros((), dtype)
    branches = [v if isinstance(v, Array) else numpy.where(True, v, zero) for v in branches]
    chosen = to_device(condition, None, stream)
    return wrap(evaluate(table.where, (chosen, *branches), (BOOL, dtype, dtype), dtype))

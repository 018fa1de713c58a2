"""Traces and diagonals of stacks of matrices."""

from typing import Any

import numpy

from wgarray._array.dispatch import implements
from wgarray._numpy.indexing import diagonals
from wgarray._numpy.maths import reductions


@implements(numpy.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    """The sums of the diagonals across two axes."""
    return reductions.sum(diagonals.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(numpy.linalg.trace)
def matrix_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    """The sum of a diagonal of each matrix in the last two axes."""
    return trace(x, offset, -2, -1, dtype)


@implements(numpy.linalg.diagonal)
def matrix_diagonal(x: Any, /, *, offset: int = 0) -> Any:
    """A diagonal of each matrix in the last two axes."""
    return diagonals.diagonal(x, offset, -2, -1)

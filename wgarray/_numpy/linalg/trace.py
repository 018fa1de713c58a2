"""The trace of a matrix, and `linalg.diagonal`. `numpy.diagonal` is in `indexing.diagonals`."""

from __future__ import annotations

from typing import SupportsIndex

import numpy

from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.indexing import diagonals
from wgarray._numpy.maths import reductions
from wgarray._types import ArrayLike, DTypeLike


@implements(numpy.trace)
def trace(
    a: ArrayLike,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: DTypeLike | None = None,
    out: AnyArray | None = None,
) -> ndarray:
    """Return the sum of a diagonal across two axes.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    return reductions.sum(diagonals.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(numpy.linalg.trace)
def matrix_trace(
    x: ArrayLike, /, *, offset: SupportsIndex = 0, dtype: DTypeLike | None = None
) -> ndarray:
    """Return the sum of a diagonal of each matrix in the last two axes.

    The terms are added in another order than in NumPy, so the last bits may differ.
    """
    return trace(x, offset, -2, -1, dtype)


@implements(numpy.linalg.diagonal)
def matrix_diagonal(x: ArrayLike, /, *, offset: SupportsIndex = 0) -> ndarray:
    """Return a diagonal of each matrix in the last two axes, as a read-only view."""
    return diagonals.diagonal(x, offset, -2, -1)

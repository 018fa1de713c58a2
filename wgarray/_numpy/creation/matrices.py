"""Building diagonal, triangular and Vandermonde matrices."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy

from wgarray import _layouts
from wgarray._array.convert import device_dtype, stream_named, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import INT32, INT64
from wgarray._engine.apply import stream_for
from wgarray._engine.stream import Stream
from wgarray._numpy.arguments.common import as_matrix_shape
from wgarray._numpy.creation import from_shape
from wgarray._numpy.indexing import diagonals
from wgarray._numpy.manipulation import shapes
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue, positions
from wgarray._primitives.scalar import table
from wgarray._types import ArrayLike, DTypeLike


def _lower_mask(rows: int, columns: int, k: SupportsIndex, stream: Stream) -> MathValue:
    """Return a boolean matrix that is true on and below diagonal `k`."""
    k = min(max(operator.index(k), -rows), columns)
    offsets = positions(_layouts.strided((rows, columns), (-1, 1), INT32), stream)
    return table.less_equal(offsets, k)


@implements(numpy.tri, creates=True)
def tri(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = float,
    *,
    like: object = None,
) -> ndarray:
    """Return an `N` by `M` matrix with ones on and below diagonal `k`, and zeros above it.

    `N`, `M` and `k` must be integers, where NumPy also takes floats. `like` does not change the
    type of the result.
    """
    rows, columns = as_matrix_shape(N, M)
    return wrap(_lower_mask(rows, columns, k, stream_named(None)).astype(device_dtype(dtype)))


def _triangle(m: ArrayLike, k: SupportsIndex, keep_lower: bool) -> ndarray:
    """Return a copy of `m` that keeps either what is on and below diagonal `k`, or the rest."""
    x = to_device(m)
    if not x.ndim:
        raise TypeError("a triangle needs an array of at least one dimension")
    lower = _lower_mask(x.shape[-min(x.ndim, 2)], x.shape[-1], k, stream_for([x]))
    return wrap(table.where(lower, x, 0) if keep_lower else table.where(lower, 0, x))


@implements(numpy.tril)
def tril(m: ArrayLike, k: SupportsIndex = 0) -> ndarray:
    """Return a copy of `m` with zeros above diagonal `k` of its last two axes."""
    return _triangle(m, k, keep_lower=True)


@implements(numpy.triu)
def triu(m: ArrayLike, k: SupportsIndex = 0) -> ndarray:
    """Return a copy of `m` with zeros below diagonal `k` of its last two axes."""
    return _triangle(m, operator.index(k) - 1, keep_lower=False)


@implements(numpy.diagflat, creates=True)
def diagflat(v: ArrayLike, k: SupportsIndex = 0) -> ndarray:
    """Return a square matrix with the flattened `v` on diagonal `k`, and zeros elsewhere."""
    x, k = to_device(v), operator.index(k)
    found = from_shape.zeros_like(x, shape=(x.size + abs(k),) * 2)
    assign(diagonals.diagonal(found, k), shapes.reshape(x, -1))
    return found


@implements(numpy.diag)
def diag(v: ArrayLike, k: SupportsIndex = 0) -> ndarray:
    """Return a matrix with a vector on diagonal `k`, or a view of that diagonal of a matrix."""
    x = to_device(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if x.ndim == 1:
        return diagflat(x, k)
    found = diagonals.diagonal(x, k)
    return found if x is v else found.copy()


@implements(numpy.vander)
def vander(x: ArrayLike, N: SupportsIndex | None = None, increasing: bool = False) -> ndarray:
    """Return the matrix whose columns are `N` powers of a vector, by default the highest first.

    The powers are formed by repeated squaring, so their last bits may differ from NumPy's.
    """
    x = to_device(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    shape, dtype = (len(x), len(x) if N is None else N), numpy.promote_types(x.dtype, INT64)
    powers = from_shape.ones(shape, dtype, device=x.device)
    factor, known, width = x.astype(dtype)[:, None], 1, powers.shape[1]
    while known < width:  # `factor` is x ** known, so each pass doubles the known columns
        powers[:, known : 2 * known] = powers[:, : min(known, width - known)] * factor
        factor, known = factor * factor, 2 * known
    return powers if increasing else powers[:, ::-1].copy()

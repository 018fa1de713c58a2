"""Triangles, diagonals and traces of matrices, and their indices."""

import operator
from typing import Any

import numpy

from wgarray._array.convert import (
    device_dtype,
    stream_named,
    to_device,
)
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import INT32, INT64
from wgarray._engine.apply import stream_for
from wgarray._engine.stream import Stream
from wgarray._numpy.arguments.common import as_matrix_shape
from wgarray._numpy.creation import from_shape
from wgarray._numpy.indexing import diagonals
from wgarray._numpy.manipulation import shapes
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue, iota
from wgarray._primitives.scalar import table


def _lower(rows: int, columns: int, k: Any, stream: Stream) -> MathValue:
    k = min(max(operator.index(k), -rows), columns)
    return table.less_equal(iota((columns,), stream, INT32) - k, iota((rows, 1), stream, INT32))


@implements(numpy.tri, creates=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, *, like: Any = None) -> Any:
    """A matrix with ones on and below diagonal `k`, and zeros above."""
    rows, columns = as_matrix_shape(N, M)
    return wrap(_lower(rows, columns, k, stream_named(None)).astype(device_dtype(dtype)))


def _triangle(m: Any, k: Any, keep_lower: bool) -> Any:
    x = to_device(m)
    if not x.ndim:
        raise TypeError("a triangle needs an array of at least one dimension")
    lower = _lower(x.shape[-min(x.ndim, 2)], x.shape[-1], k, stream_for([x]))
    return wrap(table.where(lower, x, 0) if keep_lower else table.where(lower, 0, x))


@implements(numpy.tril)
def tril(m: Any, k: Any = 0) -> Any:
    """A copy with zeros above diagonal `k`."""
    return _triangle(m, k, keep_lower=True)


@implements(numpy.triu)
def triu(m: Any, k: Any = 0) -> Any:
    """A copy with zeros below diagonal `k`."""
    return _triangle(m, operator.index(k) - 1, keep_lower=False)


@implements(numpy.diagflat, creates=True)
def diagflat(v: Any, k: Any = 0) -> Any:
    """A matrix with the flattened array on diagonal `k`."""
    x, k = to_device(v), operator.index(k)
    found = from_shape.zeros_like(x, shape=(x.size + abs(k),) * 2)
    assign(diagonals.diagonal(found, k), shapes.reshape(x, -1))
    return found


@implements(numpy.diag)
def diag(v: Any, k: Any = 0) -> Any:
    """A matrix with a vector on diagonal `k`, or that diagonal of a matrix."""
    x = to_device(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(x, k) if x.ndim == 1 else diagonals.diagonal(x, k)


@implements(numpy.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    """The matrix whose columns are powers of a vector, by default the highest first."""
    x = to_device(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    shape, dtype = (len(x), len(x) if N is None else N), numpy.promote_types(x.dtype, INT64)
    powers = from_shape.ones(shape, dtype, device=x.device)
    factor, known, width = x.astype(dtype)[:, None], 1, powers.shape[1]
    while known < width:  # `factor` is x ** known, and doubles the columns that are done
        powers[:, known : 2 * known] = powers[:, : min(known, width - known)] * factor
        factor, known = factor * factor, 2 * known
    return powers if increasing else powers[:, ::-1].copy()

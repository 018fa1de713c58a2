"""Triangles and traces of matrices."""

import operator
from typing import Any

import numpy

from wgarray._array.convert import device_dtype, tape_named, to_device
from wgarray._array.core import wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import INT32
from wgarray._engine.apply import tape_for
from wgarray._engine.tape import Tape
from wgarray._numpy import reductions, shapes
from wgarray._numpy.arguments import as_shape
from wgarray._primitives import table
from wgarray._primitives.elementwise import Term, iota


def _lower(rows: int, columns: int, k: Any, tape: Tape) -> Term:
    k = min(max(operator.index(k), -rows), columns)
    return table.less_equal(iota((columns,), tape, INT32) - k, iota((rows, 1), tape, INT32))


@implements(numpy.tri, creates=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, *, like: Any = None) -> Any:
    rows, columns = as_shape([max(operator.index(n), 0) for n in (N, N if M is None else M)])
    return wrap(_lower(rows, columns, k, tape_named(None)).astype(device_dtype(dtype)))


def _triangle(m: Any, k: Any, keep_lower: bool) -> Any:
    x = to_device(m)
    if not x.ndim:
        raise TypeError("a triangle needs an array of at least one dimension")
    lower = _lower(x.shape[-min(x.ndim, 2)], x.shape[-1], k, tape_for([x]))
    return wrap(table.where(lower, x, 0) if keep_lower else table.where(lower, 0, x))


@implements(numpy.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, keep_lower=True)


@implements(numpy.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, operator.index(k) - 1, keep_lower=False)


@implements(numpy.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return reductions.sum(shapes.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(numpy.linalg.trace)
def matrix_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(numpy.linalg.diagonal)
def matrix_diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return shapes.diagonal(x, offset, -2, -1)

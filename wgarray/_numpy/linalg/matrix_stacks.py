"""Helpers that the functions of `numpy.linalg` share, for checking and building matrices.

A stack is an array of the shape (batch, rows, columns).
"""

from __future__ import annotations

import math

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import to_device
from wgarray._array.core import wrap
from wgarray._array.ndarray import ndarray
from wgarray._array.value_checks import unless_any
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT64, DType, is_complex, is_inexact
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.results import owning
from wgarray._numpy.creation import from_shape
from wgarray._numpy.manipulation import shapes
from wgarray._numpy.maths.clip import clip
from wgarray._primitives.elementwise import fill, iota
from wgarray._types import ArrayLike, Axes


def as_inexact(a: ndarray) -> ndarray:
    """Return `a` in a dtype that `numpy.linalg` computes in. Integers become float64."""
    if a.dtype == FLOAT16:
        raise TypeError("array type float16 is unsupported in linalg")
    return a if is_inexact(a.dtype) else to_device(a, FLOAT64)


def require_matrices(a: Value, square: bool) -> None:
    """Raise LinAlgError unless `a` is a matrix or a stack of them, and square if that is asked."""
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def as_matrices(a: ArrayLike, square: bool) -> ndarray:
    """Return a matrix or a stack of them on the device, in a dtype that `numpy.linalg` uses."""
    matrices = to_device(a)
    require_matrices(matrices, square)
    return as_inexact(matrices)


def unless_failed(x: Value, failed: Value, message: str) -> Value:
    """Return `x`, or raise LinAlgError if any of `failed` is true. In traced code it comes late."""
    return unless_any(x, wrap(failed), LinAlgError, message) if failed.size else x


def adjoint(x: ndarray) -> ndarray:
    """Return the conjugate transpose of the last two axes, which is a view if `x` is real."""
    flipped = shapes.swapaxes(x, -1, -2)
    return ufuncs.conjugate(flipped) if is_complex(x.dtype) else flipped


def require_matrix(x: Value) -> None:
    """Raise LinAlgError unless `x` has exactly two axes."""
    if x.ndim != 2:
        raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")


def stacked(a: ndarray) -> ndarray:
    """Return a matrix, or an array of them with any batch axes, as a stack."""
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def unstacked(x: ndarray, like: ndarray) -> ndarray:
    """Return a stack with its first axis split into the batch axes of the matrices `like`."""
    return owning(x.reshape(*like.shape[:-2], *x.shape[1:]))


def zeros_beside(like: ndarray, *shape: int, dtype: DType | None = None) -> ndarray:
    """Return zeros on the device of `like`, and by default of its dtype."""
    return wrap(fill(shape, 0, dtype or like.dtype, stream_for([like])))


def index_grid(like: ndarray, rows: int, columns: int) -> tuple[ndarray, ndarray]:
    """Return row numbers as a column and column numbers as a row, on the device of `like`."""
    stream = stream_for([like])
    return wrap(iota((rows, 1), stream)), wrap(iota((1, columns), stream))


def identities(like: ndarray, rows: int, columns: int) -> ndarray:
    """Return an identity matrix of this shape for each matrix of the stack `like`, in its dtype."""
    i, j = index_grid(like, rows, columns)
    return zeros_beside(like, len(like), rows, columns) + (i == j)


def squared_moduli(x: ndarray) -> ndarray:
    """Return `abs(x) ** 2`, without taking a square root."""
    return x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x


def frobenius(a: ndarray) -> ndarray:
    """Return the Frobenius norm of each matrix of a stack, with the matrix axes kept."""
    return ufuncs.sqrt(squared_moduli(a).sum((1, 2), keepdims=True))


def normalised(rows: ndarray) -> ndarray:
    """Return the rows scaled to length one."""
    return rows / ufuncs.sqrt(squared_moduli(rows).sum(2, keepdims=True))


def largest_part(x: ndarray, axis: Axes) -> ndarray:
    """Return the largest magnitude of a real or imaginary part along some axes, which are kept."""
    sizes = ufuncs.maximum(abs(x.real), abs(x.imag)) if is_complex(x.dtype) else abs(x)
    return sizes.max(axis, keepdims=True)


def scale_factors(largest: ndarray) -> tuple[ndarray, ndarray]:
    """Return the power of two that brings `largest` near 1, and its inverse.

    Scaling by it is exact, and keeps squares from overflowing or underflowing.
    """
    limit = numpy.finfo(largest.dtype).maxexp - 2
    exponent = clip(ufuncs.frexp(largest)[1], -limit, limit)
    one = from_shape.ones_like(largest)
    return ufuncs.ldexp(one, -exponent), ufuncs.ldexp(one, exponent)


def per_matrix(tolerance: ArrayLike, like: ndarray) -> float | ndarray:
    """Return one tolerance, or one for each matrix, so that it broadcasts with singular values."""
    if isinstance(tolerance, int | float):
        return tolerance
    return to_device(tolerance, stream=stream_for([like]))[..., None]

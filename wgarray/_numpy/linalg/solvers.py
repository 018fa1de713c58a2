"""Linear systems, inverses, determinants and Cholesky factors."""

import math
import operator
from typing import Any

import numpy
from numpy.linalg import LinAlgError

from wgarray import _layouts
from wgarray._array import core
from wgarray._array.convert import all_to_device, to_device
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.value_checks import raise_if_any
from wgarray._core.value import Value
from wgarray._dtypes import FLOAT16, FLOAT64, is_complex, is_inexact
from wgarray._numpy.linalg.products import matmul
from wgarray._numpy.maths import reductions
from wgarray._primitives import views
from wgarray._primitives.elementwise import cast, copy
from wgarray._primitives.linalg import cholesky as cholesky_primitive
from wgarray._primitives.linalg import lu

# NumPy's own named tuple, which it does not export.
SlogdetResult: Any = numpy.linalg._linalg.SlogdetResult


def _as_inexact(a: Array) -> Array:
    if a.dtype == FLOAT16:
        raise TypeError("array type float16 is unsupported in linalg")
    return a if is_inexact(a.dtype) else to_device(a, FLOAT64)


def _require_matrices(a: Array, square: bool) -> None:
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def as_matrices(a: Any, square: bool) -> Array:
    """A stack of matrices on the device, in the dtype that `numpy.linalg` would give back."""
    matrices = to_device(a)
    _require_matrices(matrices, square)
    return _as_inexact(matrices)


def adjoint(x: Any) -> Any:
    """The conjugate transpose of the last two axes; a view if `x` is real."""
    flipped = numpy.swapaxes(x, -1, -2)
    return numpy.conjugate(flipped) if is_complex(x.dtype) else flipped


def _raise_if_any(failed: Value, message: str) -> None:
    if failed.size:
        raise_if_any(core.wrap(failed), LinAlgError, message)


def _solve(a: Value, b: Value) -> Value:
    """Batch axes along which `a` is only broadcast become columns, so it is factorised once."""
    batch = _layouts.broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    rank, (n, k) = len(batch), b.shape[-2:]
    b = views.broadcast(b, (*batch, n, k))
    if 0 in batch or not n:
        return copy(b)
    sizes = (1,) * (rank + 2 - a.ndim) + a.shape[:-2]
    own = [axis for axis in range(rank) if sizes[axis] > 1]
    order = [*own, rank, *(axis for axis in range(rank) if axis not in own), rank + 1]
    b = views.permute(b, order)
    rows = b.shape[: len(own) + 1]
    columns = math.prod(b.shape[len(rows) :])
    x, singular = lu.solve(views.reshape(a, (*rows, n)), views.reshape(b, (*rows, columns)))
    x = copy(views.permute(views.reshape(x, b.shape), [order.index(i) for i in range(rank + 2)]))
    _raise_if_any(singular, "Singular matrix")
    return x


@implements(numpy.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """The x with `a @ x == b`, for square `a`. A singular matrix raises LinAlgError."""
    a, b = all_to_device([a, b])
    a, b = as_matrices(a, square=True), _as_inexact(b)
    if not b.ndim:
        raise ValueError("solve: Input operand 1 does not have enough dimensions (has 0)")
    columns = views.unsqueeze(b, [1]) if b.ndim == 1 else b
    if columns.shape[-2] != a.shape[-1]:
        raise ValueError(
            "solve: Input operand 1 has a mismatch in its core dimension 0 "
            f"(size {columns.shape[-2]} is different from {a.shape[-1]})"
        )
    dtype = numpy.promote_types(a.dtype, b.dtype)
    x = _solve(cast(a, dtype), cast(columns, dtype))
    return core.wrap(views.reshape(x, x.shape[:-1]) if b.ndim == 1 else x)


@implements(numpy.linalg.inv)
def inv(a: Any) -> Any:
    """The inverses of square matrices. A singular one raises LinAlgError."""
    a = as_matrices(a, square=True)
    if not a.size:
        return core.wrap(copy(a))
    x, singular = lu.solve(a, lu.identity(a))
    _raise_if_any(singular, "Singular matrix")
    return core.wrap(x)


def _determinant_factors(a: Any) -> Any:
    a = as_matrices(a, square=True)
    return core.wrap(lu.determinant_factors(a)) if a.size else a.reshape(a.shape[:-1])


def _sign_and_logarithm(factors: Any) -> tuple[Any, Any]:
    size = abs(factors)
    singular = reductions.any(size == 0, -1)
    logarithm = numpy.where(singular, -math.inf, reductions.sum(numpy.log(size), -1))
    if is_complex(factors.dtype):
        sign = numpy.sign(reductions.prod(numpy.sign(factors), -1))  # the modulus drifts from 1
    else:
        sign = reductions.prod(1 - 2 * (factors < 0).astype(factors.dtype), -1)
    return numpy.where(singular, 0, sign), logarithm


@implements(numpy.linalg.slogdet)
def slogdet(a: Any) -> Any:
    """The signs of determinants and the logarithms of their magnitudes."""
    return SlogdetResult(*map(core.result, _sign_and_logarithm(_determinant_factors(a))))


@implements(numpy.linalg.det)
def det(a: Any) -> Any:
    """The determinants of square matrices."""
    factors = _determinant_factors(a)
    sign, logarithm = _sign_and_logarithm(factors)
    # The plain product is the more accurate, but only safe if no part of it can leave the range.
    span = reductions.sum(abs(numpy.log(abs(factors))), -1)
    safe = span < -math.log(numpy.finfo(factors.dtype).tiny)
    product = reductions.prod(factors, -1)
    return core.result(numpy.where(safe, product, sign * numpy.exp(logarithm)))


@implements(numpy.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    """The lower triangular L with L @ L.conj().mT equal to a positive definite matrix."""
    a = as_matrices(a, square=True)
    if not a.size:
        return core.wrap(copy(a))
    factor, failed = cholesky_primitive.cholesky(views.swap_last(a) if upper else a)
    factor = copy(views.swap_last(factor)) if upper else factor
    _raise_if_any(failed, "Matrix is not positive definite")
    return core.wrap(factor)


@implements(numpy.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    """Square matrices raised to a whole power, which may be negative."""
    a = to_device(a)
    _require_matrices(a, square=True)
    try:
        n = operator.index(n)
    except TypeError as error:
        raise TypeError("exponent must be an integer") from error
    if n == 0:
        return core.wrap(copy(views.broadcast(lu.identity(a), a.shape)))
    power = base = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        power = matmul(power, power)
        if digit == "1":
            power = matmul(power, base)
    return power


@implements(numpy.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    """The inverse of an array under `tensordot` over `ind` axes."""
    a = to_device(a)
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(numpy.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    """The x with `tensordot(a, x, x.ndim) == b`."""
    a, b = all_to_device([a, b])
    order = list(range(a.ndim))
    for axis in () if axes is None else axes:
        order.remove(axis)
        order.append(axis)
    a = a.transpose(order)
    shape = a.shape[b.ndim - a.ndim :]
    n = math.prod(shape)
    if a.size != n * n:
        raise LinAlgError(
            "Input arrays must satisfy the requirement "
            "prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
        )
    return solve(a.reshape(n, n), b.reshape(b.size)).reshape(shape)

"""Linear systems, inverses, determinants and Cholesky factors."""

from typing import Any

import numpy
from numpy.linalg import LinAlgError

from wgarray._array.convert import to_device
from wgarray._array.core import Array
from wgarray._dtypes import FLOAT16, FLOAT64


def _as_inexact(a: Array) -> Array:
    if a.dtype == FLOAT16:
        raise TypeError("array type float16 is unsupported in linalg")
    return a if a.dtype.kind in "fc" else to_device(a, FLOAT64)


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
    return numpy.conjugate(flipped) if x.dtype.kind == "c" else flipped

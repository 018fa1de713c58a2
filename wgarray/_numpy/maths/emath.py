"""The functions of `numpy.emath`, which turn complex if a real argument is outside their domain."""

from __future__ import annotations

import numpy

from wgarray._array.convert import all_to_device, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    is_float,
    is_integer,
    is_real_number,
    is_signed,
)
from wgarray._numpy import ufuncs
from wgarray._types import ArrayLike


def _complex_if(x: ndarray, outside: ndarray) -> ndarray:
    """Return `x`, converted to a complex dtype if any element of `outside` is true."""
    if not outside.any():
        return x
    single = x.dtype == FLOAT32 or (is_integer(x.dtype) and x.itemsize <= 2)
    return x.astype(COMPLEX64 if single else COMPLEX128)


def _complex_if_negative(x: ArrayLike) -> ndarray:
    """Return `x` on the device, converted to a complex dtype if any real value is negative."""
    x = to_device(x)
    return _complex_if(x, x < 0) if is_signed(x.dtype) or is_float(x.dtype) else x


def _complex_if_beyond_one(x: ArrayLike) -> ndarray:
    """Return `x` on the device, converted to a complex dtype if a real value is outside [-1, 1]."""
    x = to_device(x)
    return _complex_if(x, abs(x) > 1) if is_real_number(x.dtype) else x


@implements(numpy.emath.sqrt)
def sqrt(x: ArrayLike) -> ndarray:
    """Return the square root of each element. The result is complex if any element is negative.

    The dtype of the result depends on the values, so a call on signed real numbers waits for the
    device, and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.sqrt(_complex_if_negative(x))


@implements(numpy.emath.log)
def log(x: ArrayLike) -> ndarray:
    """Return the natural logarithm of each element. The result is complex if any is negative.

    The dtype of the result depends on the values, so a call on signed real numbers waits for the
    device, and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.log(_complex_if_negative(x))


@implements(numpy.emath.log2)
def log2(x: ArrayLike) -> ndarray:
    """Return the base-2 logarithm of each element. The result is complex if any is negative.

    The dtype of the result depends on the values, so a call on signed real numbers waits for the
    device, and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.log2(_complex_if_negative(x))


@implements(numpy.emath.log10)
def log10(x: ArrayLike) -> ndarray:
    """Return the base-10 logarithm of each element. The result is complex if any is negative.

    The dtype of the result depends on the values, so a call on signed real numbers waits for the
    device, and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.log10(_complex_if_negative(x))


@implements(numpy.emath.logn)
def logn(n: ArrayLike, x: ArrayLike) -> ndarray:
    """Return the logarithm of `x` to base `n`, which is complex if either has a negative element.

    The dtype of the result depends on the values, so a call on signed real numbers waits for the
    device, and cannot be made inside `jit` or `vmap`.
    """
    n, x = all_to_device([n, x])
    return log(x) / log(n)


@implements(numpy.emath.power)
def power(x: ArrayLike, p: ArrayLike) -> ndarray:
    """Return `x` to the power `p`. The result is complex if any element of `x` is negative.

    The dtype of the result depends on the values if `x` holds signed real numbers or `p` holds
    signed integers. Such a call waits for the device, and those values cannot be traced by `jit` or
    `vmap`.
    """
    x, p = all_to_device([x, p])
    if is_signed(p.dtype) and (p < 0).any():
        p = p.astype(FLOAT64)
    return ufuncs.power(_complex_if_negative(x), p)


@implements(numpy.emath.arccos)
def arccos(x: ArrayLike) -> ndarray:
    """Return the inverse cosine of each element. The result is complex if any is outside [-1, 1].

    The dtype of the result depends on the values, so a call on real numbers waits for the device,
    and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.arccos(_complex_if_beyond_one(x))


@implements(numpy.emath.arcsin)
def arcsin(x: ArrayLike) -> ndarray:
    """Return the inverse sine of each element. The result is complex if any is outside [-1, 1].

    The dtype of the result depends on the values, so a call on real numbers waits for the device,
    and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.arcsin(_complex_if_beyond_one(x))


@implements(numpy.emath.arctanh)
def arctanh(x: ArrayLike) -> ndarray:
    """Return the inverse of `tanh` for each element, as complex numbers if any is outside [-1, 1].

    The dtype of the result depends on the values, so a call on real numbers waits for the device,
    and cannot be made inside `jit` or `vmap`.
    """
    return ufuncs.arctanh(_complex_if_beyond_one(x))

"""`numpy.emath`: functions that turn complex when a real argument is outside their domain.

The dtype of the result depends on the values, so each call on real numbers waits for the device.
"""

from typing import Any as _Any

import numpy as _numpy

from wgarray import _dtypes
from wgarray._array import convert as _convert
from wgarray._array.dispatch import implements as _implements

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _complex_if(x: _Any, outside: _Any) -> _Any:
    if not outside.any():
        return x
    single = x.dtype == _dtypes.FLOAT32 or (_dtypes.is_integer(x.dtype) and x.itemsize <= 2)
    return x.astype(_dtypes.COMPLEX64 if single else _dtypes.COMPLEX128)


def _from_zero(x: _Any) -> _Any:
    x = _convert.to_device(x)
    return _complex_if(x, x < 0) if x.dtype.kind in "if" else x


def _within_one(x: _Any) -> _Any:
    x = _convert.to_device(x)
    return _complex_if(x, abs(x) > 1) if _dtypes.is_real_number(x.dtype) else x


@_implements(_numpy.emath.sqrt)
def sqrt(x: _Any) -> _Any:
    """The square root, complex if any value is negative."""
    return _numpy.sqrt(_from_zero(x))


@_implements(_numpy.emath.log)
def log(x: _Any) -> _Any:
    """The natural logarithm, complex if any value is negative."""
    return _numpy.log(_from_zero(x))


@_implements(_numpy.emath.log2)
def log2(x: _Any) -> _Any:
    """The logarithm to base 2, complex if any value is negative."""
    return _numpy.log2(_from_zero(x))


@_implements(_numpy.emath.log10)
def log10(x: _Any) -> _Any:
    """The logarithm to base 10, complex if any value is negative."""
    return _numpy.log10(_from_zero(x))


@_implements(_numpy.emath.logn)
def logn(n: _Any, x: _Any) -> _Any:
    """The logarithm of `x` to base `n`, complex if any value of either is negative."""
    n, x = _convert.all_to_device([n, x])
    return log(x) / log(n)


@_implements(_numpy.emath.power)
def power(x: _Any, p: _Any) -> _Any:
    """`x` to the power `p`, complex if any value of `x` is negative."""
    x, p = _convert.all_to_device([x, p])
    if _dtypes.is_signed(p.dtype) and (p < 0).any():
        p = p.astype(_dtypes.FLOAT64)
    return _numpy.power(_from_zero(x), p)


@_implements(_numpy.emath.arccos)
def arccos(x: _Any) -> _Any:
    """The inverse cosine, complex if any value is outside [-1, 1]."""
    return _numpy.arccos(_within_one(x))


@_implements(_numpy.emath.arcsin)
def arcsin(x: _Any) -> _Any:
    """The inverse sine, complex if any value is outside [-1, 1]."""
    return _numpy.arcsin(_within_one(x))


@_implements(_numpy.emath.arctanh)
def arctanh(x: _Any) -> _Any:
    """The inverse of tanh, complex if any value is outside [-1, 1]."""
    return _numpy.arctanh(_within_one(x))

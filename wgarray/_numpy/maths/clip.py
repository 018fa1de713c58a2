"""Limiting values: `clip` to given bounds, and `nan_to_num` to the finite range."""

from __future__ import annotations

import math
from typing import Any

import numpy

from wgarray._array.convert import HostOnly, device_dtype, to_device
from wgarray._array.core import promoted_as
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._array.ufunc import is_host_scalar
from wgarray._dtypes import is_complex, is_inexact, is_integer
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import NOT_GIVEN
from wgarray._numpy.creation import from_data
from wgarray._numpy.indexing import put
from wgarray._types import ArrayLike

# `clip` calls NumPy's ufuncs, which check its keywords and then dispatch to the device. These names
# shed NumPy's annotations, which promise a host array.
_maximum: numpy.ufunc = numpy.maximum
_minimum: numpy.ufunc = numpy.minimum


def _bound(*spellings: ArrayLike | None) -> Any:
    """Return the one spelling of a bound that the caller gave, or None if there is none.

    The Array API standard lets either bound be left out, however the other is given.
    """
    given = [x for x in spellings if x is not NOT_GIVEN]
    if len(given) > 1:
        raise ValueError("give a bound as `a_min` or `a_max`, or as `min` or `max`, but not both")
    return given[0] if given else None


@implements(numpy.clip)
def clip(
    a: ArrayLike,
    min: ArrayLike | None = NOT_GIVEN,
    max: ArrayLike | None = NOT_GIVEN,
    out: AnyArray | None = None,
    *,
    a_min: ArrayLike | None = NOT_GIVEN,
    a_max: ArrayLike | None = NOT_GIVEN,
    **kwargs: object,
) -> ndarray:
    """Return `a` with its values limited to the range from `min` to `max`.

    The second and third parameters are named `min` and `max`, as in the Array API standard, and
    NumPy's `a_min` and `a_max` are keywords. So giving a bound both by position and as `min` or
    `max` raises TypeError, where NumPy raises ValueError.
    """
    a, low, high = to_device(a), _bound(a_min, min), _bound(a_max, max)
    if is_integer(a.dtype):  # a bound beyond the dtype's range limits nothing
        low = None if type(low) is int and low <= numpy.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= numpy.iinfo(a.dtype).max else high
    if low is not None and high is not None:  # the array and both bounds promote together
        bounds = [x if is_host_scalar(x) else to_device(x) for x in (low, high)]
        common = numpy.result_type(a.dtype, *map(promoted_as, bounds))
        a, (low, high) = to_device(a, device_dtype(common)), bounds
    if high is None:
        return _maximum(a, a if low is None else low, out=out, **kwargs)
    return _minimum(a if low is None else _maximum(a, low), high, out=out, **kwargs)


def _finite(
    x: ndarray, nan: ArrayLike, posinf: ArrayLike | None, neginf: ArrayLike | None
) -> ndarray:
    """Return a copy of a real array with NaN and the infinities replaced."""
    found, largest = x.copy(), numpy.finfo(x.dtype).max
    put.copyto(found, nan, where=ufuncs.isnan(x))
    put.copyto(found, largest if posinf is None else posinf, where=x == math.inf)
    put.copyto(found, -largest if neginf is None else neginf, where=x == -math.inf)
    return found


@implements(numpy.nan_to_num)
def nan_to_num(
    x: ArrayLike,
    copy: bool | None = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> ndarray:
    """Replace NaN and the infinities with finite numbers.

    With `copy=False`, a NumPy array is changed in place by NumPy, as a host fallback.
    """
    if not copy and isinstance(x, numpy.ndarray):
        raise HostOnly
    x = from_data.array(to_device(x) if copy else x, copy=copy)
    if is_inexact(x.dtype):
        for part in (x.real, x.imag) if is_complex(x.dtype) else (x,):
            part[...] = _finite(part, nan, posinf, neginf)
    return x if x.ndim else x[()]

"""Choosing, limiting and moving elements."""

import math
from typing import Any

import numpy

from wgarray._array.convert import HostOnly, device_dtype, to_device
from wgarray._array.core import promoted_as
from wgarray._array.dispatch import implements
from wgarray._array.ufunc import is_host_scalar
from wgarray._dtypes import is_complex, is_inexact, is_integer
from wgarray._numpy.arguments.common import NOT_GIVEN
from wgarray._numpy.creation import from_data
from wgarray._numpy.indexing import put


def _bound(*spellings: Any) -> Any:
    """The standard lets either bound be left out, whichever way the other is given."""
    given = [x for x in spellings if x is not NOT_GIVEN]
    if len(given) > 1:
        raise ValueError("give a bound as `a_min` or `a_max`, or as `min` or `max`, but not both")
    return given[0] if given else None


@implements(numpy.clip)
def clip(
    a: Any,
    min: Any = NOT_GIVEN,
    max: Any = NOT_GIVEN,
    out: Any = None,
    *,
    a_min: Any = NOT_GIVEN,
    a_max: Any = NOT_GIVEN,
    **kwargs: Any,
) -> Any:
    """Raise values below a lower bound to it, and lower those above an upper bound."""
    a, low, high = to_device(a), _bound(a_min, min), _bound(a_max, max)
    if is_integer(a.dtype):  # a bound beyond the dtype's range limits nothing
        low = None if type(low) is int and low <= numpy.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= numpy.iinfo(a.dtype).max else high
    if low is not None and high is not None:  # all three promote together
        bounds = [x if is_host_scalar(x) else to_device(x) for x in (low, high)]
        common = numpy.result_type(a.dtype, *map(promoted_as, bounds))
        a, (low, high) = to_device(a, device_dtype(common)), bounds
    if high is None:
        return numpy.maximum(a, a if low is None else low, out=out, **kwargs)
    return numpy.minimum(a if low is None else numpy.maximum(a, low), high, out=out, **kwargs)


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    found, largest = x.copy(), numpy.finfo(x.dtype).max
    put.copyto(found, nan, where=numpy.isnan(x))
    put.copyto(found, largest if posinf is None else posinf, where=x == math.inf)
    put.copyto(found, -largest if neginf is None else neginf, where=x == -math.inf)
    return found


@implements(numpy.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """Replace NaN and the infinities with finite numbers."""
    if not copy and isinstance(x, numpy.ndarray):
        raise HostOnly
    x = from_data.array(to_device(x) if copy else x, copy=copy)
    if is_inexact(x.dtype):
        for part in (x.real, x.imag) if is_complex(x.dtype) else (x,):
            part[...] = _finite(part, nan, posinf, neginf)
    return x if x.ndim else x[()]

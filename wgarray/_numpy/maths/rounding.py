"""`round` and `fix`. The other functions that round, such as `floor` and `rint`, are ufuncs."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy

from wgarray._array.convert import HostOnly, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._core.value import Value
from wgarray._dtypes import is_bool, is_complex, is_integer
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.common import deliver, device_output, require_cast
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._types import ArrayLike


def _power_of_ten(exponent: int) -> float:
    """Return a power of ten by repeated multiplication, as NumPy computes it.

    Beyond 1e22 that differs from `10.0 ** exponent`.
    """
    power = 1.0
    for _ in range(min(exponent, 400)):
        power *= 10
    return power


def _rounded(x: ndarray, decimals: int) -> Value:
    """Return a new value that holds `x` rounded, in both parts if it is complex."""
    if is_complex(x.dtype):
        found = empty(x.shape, x.dtype, stream_for([x]))
        for which, part in enumerate((x.real, x.imag)):
            assign(views.part(found, which), _rounded(part, decimals))
        return found
    if is_integer(x.dtype) and decimals >= 0:
        return x.copy()
    if not decimals:
        return ufuncs.rint(x)
    factor = _power_of_ten(abs(decimals))
    scaled = ufuncs.rint(x * factor) / factor if decimals > 0 else ufuncs.rint(x / factor) * factor
    return scaled.astype(x.dtype, copy=False)


@implements(numpy.round, numpy.around)
def round(a: ArrayLike, decimals: SupportsIndex = 0, out: AnyArray | None = None) -> ndarray:
    """Round to a number of decimal places, with ties going to the even digit."""
    out, x, decimals = device_output(out), to_device(a), operator.index(decimals)
    if is_bool(x.dtype) and decimals:
        blank = None if out is None else numpy.zeros(1, out.dtype)
        numpy.round(numpy.zeros(1, bool), decimals, blank)  # NumPy refuses most such calls
        raise HostOnly
    found = _rounded(x, decimals)
    if out is not None and out.shape == found.shape:
        require_cast(found.dtype, out.dtype, "same_kind")
    return deliver(found, out)


@implements(numpy.fix)
def fix(x: ArrayLike, out: AnyArray | None = None) -> ndarray:
    """Round towards zero to a whole number."""
    return ufuncs.trunc(x, out=out)

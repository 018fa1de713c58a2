"""The parts of complex numbers."""

import math
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import to_device
from wgarray._array.core import Array, view, wrap
from wgarray._array.dispatch import implements
from wgarray._dtypes import is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._primitives import elementwise, views


@implements(numpy.real)
def real(val: Any) -> Any:
    """The real part."""
    val = to_device(val)
    return _part(val, 0) if is_complex(val.dtype) else val


@implements(numpy.imag)
def imag(val: Any) -> Any:
    """The imaginary part."""
    val = to_device(val)
    if is_complex(val.dtype):
        return _part(val, 1)
    zeros = elementwise.fill(val.shape, 0, val.dtype, stream_for([val]))
    if core.is_scalar(val):
        return core.result(zeros)
    found = wrap(zeros)
    found._writeable = False
    return found


def _part(x: Array, which: int) -> Any:
    value = views.part(x, which)
    return core.result(value) if core.is_scalar(x) else view(x, value)


@implements(numpy.angle)
def angle(z: Any, deg: Any = False) -> Any:
    """The phase of complex numbers, in radians unless `deg` is set."""
    z = to_device(z)
    found = ufuncs.arctan2(z.imag if is_complex(z.dtype) else 0, z.real)
    return found * (180 / math.pi) if deg else found


@implements(numpy.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    """The real part if every imaginary part is tiny, and otherwise the array itself."""
    a = to_device(a)
    a = core.view(a, a) if core.is_scalar(a) else a
    if not is_complex(a.dtype):
        return a
    limit = tol * numpy.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if (abs(a.imag) < limit).all() else a

"""The real part, the imaginary part and the angle of complex numbers."""

from __future__ import annotations

import math

import numpy

from wgarray._array import core
from wgarray._array.core import Array, view, wrap
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_complex
from wgarray._engine.apply import stream_for
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.operands import to_array
from wgarray._primitives import elementwise, views
from wgarray._types import ArrayLike


@implements(numpy.real)
def real(val: ArrayLike) -> ndarray:
    """Return the real part of each element, as a view."""
    val = to_array(val)
    return _part(val, 0) if is_complex(val.dtype) else val


@implements(numpy.imag)
def imag(val: ArrayLike) -> ndarray:
    """Return the imaginary part of each element: a view, or read-only zeros for real input."""
    val = to_array(val)
    if is_complex(val.dtype):
        return _part(val, 1)
    zeros = elementwise.fill(val.shape, 0, val.dtype, stream_for([val]))
    if core.is_scalar(val):
        return core.result(zeros)
    found = wrap(zeros)
    found._writeable = False
    return found


def _part(x: Array, which: int) -> ndarray:
    """Return the real (0) or imaginary (1) part of a complex array or scalar."""
    value = views.part(x, which)
    return core.result(value) if core.is_scalar(x) else view(x, value)


@implements(numpy.angle)
def angle(z: ArrayLike, deg: bool = False) -> ndarray:
    """Return the phase of each complex number, in radians, or in degrees if `deg` is true."""
    z = to_array(z)
    found = ufuncs.arctan2(z.imag if is_complex(z.dtype) else 0, z.real)
    return found * (180 / math.pi) if deg else found


@implements(numpy.real_if_close)
def real_if_close(a: ArrayLike, tol: float = 100) -> ndarray:
    """Return the real part if every imaginary part is close to zero, and otherwise the array.

    The dtype of the result depends on the values, so a call on complex input waits for the device,
    and cannot be made inside `jit` or `vmap`.
    """
    a = to_array(a)
    a = core.view(a, a) if core.is_scalar(a) else a
    if not is_complex(a.dtype):
        return a
    limit = tol * numpy.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if (abs(a.imag) < limit).all() else a

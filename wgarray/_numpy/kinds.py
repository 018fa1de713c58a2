"""Telling real from complex and finite from infinite, element by element."""

import math
from typing import Any

import numpy

from wgarray._array import core
from wgarray._array.convert import HostOnly, tape_among, to_device
from wgarray._array.dispatch import implements
from wgarray._numpy import creation, shapes, ufuncs, writing


@implements(numpy.angle)
def angle(z: Any, deg: Any = False) -> Any:
    """The phase of complex numbers, in radians unless `deg` is set."""
    z = to_device(z)
    found = ufuncs.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return found * (180 / math.pi) if deg else found


@implements(numpy.iscomplex)
def iscomplex(x: Any) -> Any:
    """Where the imaginary part is not zero."""
    return shapes.imag(to_device(x)) != 0


@implements(numpy.isreal)
def isreal(x: Any) -> Any:
    """Where the imaginary part is zero."""
    return ~iscomplex(x)


def _is_infinity(x: Any, infinity: float, out: Any) -> Any:
    x = to_device(x, None, tape_among((x, out)))
    if x.dtype.kind == "c":
        raise TypeError(f"the sign of an infinity is ambiguous for {x.dtype} values")
    return ufuncs.equal(x, infinity, out=out)


@implements(numpy.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    """Where the value is minus infinity."""
    return _is_infinity(x, -math.inf, out)


@implements(numpy.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    """Where the value is plus infinity."""
    return _is_infinity(x, math.inf, out)


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    found, largest = x.copy(), numpy.finfo(x.dtype).max
    writing.copyto(found, nan, where=numpy.isnan(x))
    writing.copyto(found, largest if posinf is None else posinf, where=x == math.inf)
    writing.copyto(found, -largest if neginf is None else neginf, where=x == -math.inf)
    return found


@implements(numpy.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """Replace NaN and the infinities with finite numbers."""
    if not copy and isinstance(x, numpy.ndarray):
        raise HostOnly
    x = creation.array(to_device(x) if copy else x, copy=copy)
    if x.dtype.kind in "fc":
        for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
            part[...] = _finite(part, nan, posinf, neginf)
    return x if x.ndim else x[()]


@implements(numpy.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    """The real part if every imaginary part is tiny, and otherwise the array itself."""
    a = to_device(a)
    a = core.view(a, a) if core.is_scalar(a) else a
    if a.dtype.kind != "c":
        return a
    limit = tol * numpy.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if (abs(a.imag) < limit).all() else a

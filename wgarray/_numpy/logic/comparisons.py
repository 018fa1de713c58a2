"""Comparing whole arrays, exactly or within a tolerance."""

from __future__ import annotations

from collections.abc import Callable
from math import isfinite

import numpy

from wgarray._array.convert import HostOnly, all_to_device
from wgarray._array.dispatch import implements
from wgarray._array.fallback import on_host
from wgarray._array.ndarray import ndarray
from wgarray._numpy.arguments.operands import beside
from wgarray._types import ArrayLike


@implements(numpy.isclose)
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> ndarray:
    """Return where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    given = (a, b, rtol, atol)
    x, y, rtol, atol = (beside(one, *given) for one in given)
    if isinstance(rtol, float) and isinstance(atol, float) and not isfinite(rtol + atol):
        numpy.isclose(0, 0, rtol, atol)  # this warns of a tolerance that is not finite
    if isinstance(y, int):
        y = float(y)
    elif hasattr(y, "dtype"):  # the difference of two integers could wrap
        y = y.astype(numpy.result_type(y.dtype, 1.0))
    close = ((abs(x - y) <= atol + rtol * abs(y)) & numpy.isfinite(y)) | (x == y)
    return close | (numpy.isnan(x) & numpy.isnan(y)) if equal_nan else close


@implements(numpy.allclose)
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Return whether `isclose` holds everywhere, as a Python bool."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def _all_equal(
    original: Callable[..., bool], first: object, second: object, **options: bool
) -> bool:
    """Return the result of `original`, which is NumPy's `array_equal` or `array_equiv`."""
    try:
        x, y = all_to_device([first, second])
    except HostOnly:  # comparing None or text, say, is not counted as a fallback
        return bool(on_host(original, (first, second), options, counted=False, only_reads=True))
    except ValueError:  # a ragged list
        return False
    if original is numpy.array_equal:
        fits = x.shape == y.shape
    else:
        fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1]))
    if not fits:
        return False
    same = x == y
    if options.get("equal_nan"):
        same = same | (numpy.isnan(x) & numpy.isnan(y))
    return bool(same.all())


@implements(numpy.array_equal)
def array_equal(a1: object, a2: object, equal_nan: bool = False) -> bool:
    """Return whether two arrays agree in shape and in every element, as a Python bool.

    The call waits for the device, unless the shapes differ.
    """
    return _all_equal(numpy.array_equal, a1, a2, equal_nan=equal_nan)


@implements(numpy.array_equiv)
def array_equiv(a1: object, a2: object) -> bool:
    """Return whether two arrays broadcast together and then agree in every element.

    The result is a Python bool. The call waits for the device, unless the shapes do not
    broadcast.
    """
    return _all_equal(numpy.array_equiv, a1, a2)

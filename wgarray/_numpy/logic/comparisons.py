"""Whether arrays are equal or close."""

from typing import Any

import numpy

from wgarray._array.convert import HostOnly, all_to_device
from wgarray._array.dispatch import implements, on_host
from wgarray._numpy.arguments.operands import beside


@implements(numpy.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    """Where `abs(a - b) <= atol + rtol * abs(b)`."""
    given = (a, b, rtol, atol)
    x, y, rtol, atol = (beside(one, *given) for one in given)
    if isinstance(y, int):
        y = float(y)
    elif hasattr(y, "dtype"):  # or the difference could wrap
        y = y.astype(numpy.result_type(y.dtype, 1.0))
    close = ((abs(x - y) <= atol + rtol * abs(y)) & numpy.isfinite(y)) | (x == y)
    return close | (numpy.isnan(x) & numpy.isnan(y)) if equal_nan else close


@implements(numpy.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def _all_equal(original: Any, first: Any, second: Any, **options: Any) -> bool:
    try:
        x, y = list[Any](all_to_device([first, second]))
    except HostOnly:  # None or text, say, which is no fallback
        return bool(on_host(original, (first, second), options, counted=False))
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
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> bool:
    """Whether two arrays agree in shape and in every element."""
    return _all_equal(numpy.array_equal, a1, a2, equal_nan=equal_nan)


@implements(numpy.array_equiv)
def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays broadcast together and then agree in every element."""
    return _all_equal(numpy.array_equiv, a1, a2)

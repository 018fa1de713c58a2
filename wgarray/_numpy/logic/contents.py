"""Testing an array's contents for an infinity of one sign."""

from __future__ import annotations

import math

import numpy

from wgarray._array.convert import stream_among, to_device
from wgarray._array.dispatch import implements
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import is_complex
from wgarray._numpy import ufuncs
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._types import ArrayLike


def _is_infinity(x: ArrayLike, infinity: float, out: AnyArray | None) -> ndarray:
    x = to_device(x, None, stream_among((x, out)))
    if is_complex(x.dtype):
        raise TypeError(f"the sign of an infinity is ambiguous for {x.dtype} values")
    return ufuncs.equal(x, infinity, out=out)


@implements(numpy.isneginf)
def isneginf(x: ArrayLike, out: AnyArray | None = None) -> ndarray:
    """Return where `x` is minus infinity."""
    return _is_infinity(x, -math.inf, out)


@implements(numpy.isposinf)
def isposinf(x: ArrayLike, out: AnyArray | None = None) -> ndarray:
    """Return where `x` is plus infinity."""
    return _is_infinity(x, math.inf, out)

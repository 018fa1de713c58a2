"""Telling real from complex and finite from infinite, element by element."""

import math
from typing import Any

import numpy

from wgarray._array.convert import stream_among, to_device
from wgarray._array.dispatch import implements
from wgarray._dtypes import is_complex
from wgarray._numpy import ufuncs


def _is_infinity(x: Any, infinity: float, out: Any) -> Any:
    x = to_device(x, None, stream_among((x, out)))
    if is_complex(x.dtype):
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

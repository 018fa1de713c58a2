"""What the layers' functions do to their arguments."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray._array.convert import stream_among, to_device
from wgarray._dtypes import FLOAT16, FLOAT32, is_float
from wgarray._layouts import Shape

MAX_REACH = 1 << 31  # of a window along an axis, with its padding; kernels count in 32 bits


def float_operands(name: str, *arrays: Any, needed: int = 1) -> list[Any]:
    """The arrays on one device, in their common floating-point dtype.

    After the first `needed`, None stays None.
    """
    if any(x is None for x in arrays[:needed]):
        raise TypeError(f"{name} needs an array, not None")
    stream = stream_among(arrays)
    found = [None if x is None else to_device(x, None, stream) for x in arrays]
    dtype = numpy.result_type(*[x.dtype for x in found if x is not None])
    if not is_float(dtype):
        raise TypeError(f"{name} needs floating-point arrays, not {dtype}")
    return [None if x is None else to_device(x, dtype) for x in found]


def widened(x: Any) -> Any:
    """float16 as float32, in which to compute. The cast fuses, and so costs no memory."""
    return x.astype(FLOAT32) if x is not None and x.dtype == FLOAT16 else x


def per_axis(name: str, given: Any, count: int, least: int = 1) -> Shape:
    """One integer for each of some axes, from one for all or a sequence."""
    found = tuple(map(operator.index, given if isinstance(given, Sequence) else [given]))
    if len(found) not in (1, count):
        raise ValueError(f"{name} must be an integer or {count} of them, not {given!r}")
    if min(found) < least:
        raise ValueError(f"{name} must be at least {least}, not {given!r}")
    return found * (count // len(found))

"""Checks and conversions of arguments, which the functions of `nn` share."""

from __future__ import annotations

import operator
from collections.abc import (
    Sequence,
)
from typing import Any, TypeAlias, overload

import numpy

from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import FLOAT16, FLOAT32, is_float
from wgarray._layouts import Shape
from wgarray._types import ArrayLike

PerAxis: TypeAlias = int | Sequence[int]  # one integer for all spatial axes, or one for each

# How far the windows along an axis may reach, padding included, since kernels count in 32 bits.
MAX_REACH = 1 << 31


def float_operands(name: str, *arrays: ArrayLike | None, needed: int = 1) -> list[Any]:
    """Return the operands of the function `name` on one device, in their common float dtype.

    The first `needed` must be arrays. Any later one may be None, and then stays None.
    """
    if any(x is None for x in arrays[:needed]):
        raise TypeError(f"{name} needs an array, not None")
    stream = stream_among(arrays)
    found = [None if x is None else to_device(x, None, stream) for x in arrays]
    dtype = numpy.result_type(*[x.dtype for x in found if x is not None])
    if not is_float(dtype):
        raise TypeError(f"{name} needs floating-point arrays, not {dtype}")
    return [None if x is None else to_device(x, dtype) for x in found]


@overload
def widened(x: ndarray) -> ndarray: ...
@overload
def widened(x: None) -> None: ...
def widened(x: ndarray | None) -> ndarray | None:
    """Return a float16 array as float32, in which to compute, and anything else as it is.

    The cast fuses with what reads it, and so costs no memory.
    """
    return x.astype(FLOAT32) if x is not None and x.dtype == FLOAT16 else x


def per_axis(name: str, given: PerAxis, count: int, least: int = 1) -> Shape:
    """Return the setting `name` as an integer for each of `count` axes, none below `least`."""
    found = tuple(map(operator.index, given if isinstance(given, Sequence) else [given]))
    if len(found) not in (1, count):
        raise ValueError(f"{name} must be an integer or {count} of them, not {given!r}")
    if min(found) < least:
        raise ValueError(f"{name} must be at least {least}, not {given!r}")
    return found * (count // len(found))

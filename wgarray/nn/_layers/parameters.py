"""Helpers with which the layers' constructors check sizes and create parameters."""

from __future__ import annotations

import math
import operator

from wgarray._array.convert import device_dtype
from wgarray._array.ndarray import ndarray
from wgarray._dtypes import FLOAT32, is_float
from wgarray._numpy.creation.from_shape import zeros
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import DTypeLike, ShapeLike
from wgarray.nn import init


def require_at_least(least: int, **sizes: int) -> None:
    """Raise ValueError if any of the named sizes is below `least`."""
    for name, size in sizes.items():
        if operator.index(size) < least:
            raise ValueError(f"{name} must be at least {least}, not {size}")


def new_parameter(shape: ShapeLike, device: DeviceLike | None, dtype: DTypeLike | None) -> ndarray:
    """Return an array of zeros to serve as a parameter. Its dtype defaults to float32."""
    dtype = FLOAT32 if dtype is None else device_dtype(dtype)
    if not is_float(dtype):
        raise TypeError(f"a layer's dtype must be floating-point, not {dtype}")
    return zeros(shape, dtype, device=device)


def init_uniform(fan: int, *parameters: ndarray | None) -> None:
    """Fill parameters uniformly within 1 / sqrt(fan) of zero, skipping any that is None."""
    bound = 1 / math.sqrt(fan) if fan else 0
    for x in parameters:
        if x is not None:
            init.uniform_(x, -bound, bound)

"""What the layers' constructors and reprs have in common."""

import math
import operator
from typing import Any

from wgarray._array.convert import device_dtype
from wgarray._dtypes import FLOAT32, is_float
from wgarray._numpy.creation.from_shape import zeros
from wgarray.nn import init


def require_at_least(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if operator.index(size) < least:
            raise ValueError(f"{name} must be at least {least}, not {size}")


def new_parameter(shape: Any, device: Any, dtype: Any) -> Any:
    """Zeros for a parameter, in float32 unless a dtype is given."""
    dtype = FLOAT32 if dtype is None else device_dtype(dtype)
    if not is_float(dtype):
        raise TypeError(f"a layer's dtype must be floating-point, not {dtype}")
    return zeros(shape, dtype, device=device)


def init_uniform(fan: int, *parameters: Any) -> None:
    """Within 1 / sqrt(fan). None is passed over."""
    bound = 1 / math.sqrt(fan) if fan else 0
    for x in parameters:
        if x is not None:
            init.uniform_(x, -bound, bound)

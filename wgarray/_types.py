"""The type aliases of public signatures and of host data, and a quick maker of named tuples.

A function that gives an array is annotated with `ndarray`. That covers the device scalar which it
gives when the result has no axes, since a scalar has the same attributes but cannot be written.
"""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy
from numpy.typing import ArrayLike, DTypeLike

__all__ = [
    "ArrayLike", "Axes", "Bytes", "Casting", "DTypeLike", "HostArray", "Number", "Order",
    "ShapeLike", "new_tuple",
]  # fmt: skip

Number: TypeAlias = bool | int | float | complex
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
Order: TypeAlias = Literal["K", "A", "C", "F"] | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "same_value", "unsafe"]

HostArray: TypeAlias = numpy.ndarray[Any, Any]
Bytes: TypeAlias = numpy.ndarray[Any, numpy.dtype[numpy.uint8]]

new_tuple = tuple.__new__  # makes a named tuple in a third of its constructor's time

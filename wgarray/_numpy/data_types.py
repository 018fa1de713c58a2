"""Questions about dtypes and memory, which need no element."""

from __future__ import annotations

from typing import Any

import numpy

from wgarray._array.convert import as_dtype
from wgarray._array.core import Array, promoted_as
from wgarray._array.dispatch import implements


def _described(x: Any) -> Any:
    return x.dtype if isinstance(x, Array) else x


@implements(numpy.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    """The dtype that promotion gives for these arrays, dtypes and scalars."""
    return numpy.result_type(
        *(promoted_as(x) if isinstance(x, Array) else x for x in arrays_and_dtypes)
    )


@implements(numpy.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> Any:
    """Whether a casting rule allows a conversion between two dtypes."""
    to = to if to is None else as_dtype(to)
    return numpy.can_cast(_described(from_), to, casting)


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, Array | numpy.ndarray) else x


class finfo:
    """`numpy.finfo` of a dtype, or an array, with Python's numbers as the standard asks."""

    def __init__(self, dtype: Any) -> None:
        self._host = numpy.finfo(_dtype_of(dtype))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._host, name)
        return found.item() if isinstance(found, numpy.generic) else found

    def __repr__(self) -> str:
        return repr(self._host)

    def __str__(self) -> str:
        return str(self._host)


def iinfo(int_type: Any) -> Any:
    """`numpy.iinfo` of a dtype, or of an array's."""
    return numpy.iinfo(_dtype_of(int_type))

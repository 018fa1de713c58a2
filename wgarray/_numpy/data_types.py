"""NumPy's data type routines: promotion, casting, and the limits of a dtype. No array is read."""

from __future__ import annotations

from typing import Any

import numpy

from wgarray._array.convert import as_dtype
from wgarray._array.core import Array, promoted_as
from wgarray._array.dispatch import implements
from wgarray._dtypes import DType
from wgarray._numpy.arguments.aliases import AnyArray
from wgarray._numpy.arguments.operands import dtype_if_on_device
from wgarray._types import ArrayLike, Casting, DTypeLike, Number


@implements(numpy.result_type)
def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike | None) -> DType:
    """Return the dtype that promotion gives for these arrays, dtypes and scalars."""
    return numpy.result_type(
        *(promoted_as(x) if isinstance(x, Array) else x for x in arrays_and_dtypes)
    )


@implements(numpy.can_cast)
def can_cast(
    from_: AnyArray | numpy.generic | DTypeLike, to: DTypeLike, casting: Casting = "safe"
) -> bool:
    """Return whether a casting rule allows a cast from one dtype, or an array's, to another."""
    to = to if to is None else as_dtype(to)
    return numpy.can_cast(dtype_if_on_device(from_), to, casting)


def _dtype_of(x: object) -> Any:
    """Return the dtype of an array on either side, or anything else as it is."""
    return x.dtype if isinstance(x, Array | numpy.ndarray) else x


class finfo:
    """The limits of a floating-point dtype, or of an array's, with the attributes of NumPy's.

    The attributes are Python numbers, as the Array API standard says, where NumPy's are scalars of
    the dtype.
    """

    def __init__(self, dtype: AnyArray | DTypeLike | Number | numpy.generic) -> None:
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


def iinfo(int_type: AnyArray | DTypeLike | int | numpy.generic) -> numpy.iinfo[Any]:
    """Return the limits of an integer dtype, as a `numpy.iinfo`.

    It also takes an array, as the Array API standard says, though NumPy's does not.
    """
    return numpy.iinfo(_dtype_of(int_type))

"""Questions about dtypes and memory, which need no element."""

from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import as_dtype
from wgarray._array.core import Array, is_scalar, promoted_as
from wgarray._array.dispatch import implements
from wgarray._dtypes import is_complex
from wgarray._numpy.manipulation.shapes import is_only_fortran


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


@implements(numpy.iscomplexobj)
def iscomplexobj(x: Any) -> Any:
    """Whether the dtype is complex, whatever the values."""
    return is_complex(x.dtype) if isinstance(x, Array) else numpy.iscomplexobj(x)


@implements(numpy.isrealobj)
def isrealobj(x: Any) -> Any:
    """Whether the dtype is not complex, whatever the values."""
    return not iscomplexobj(x)


@implements(numpy.isfortran)
def isfortran(a: Any) -> Any:
    """Whether an array is contiguous in Fortran order and not in C order."""
    return is_only_fortran(a) if isinstance(a, Array) else a.flags.fnc


def isscalar(element: Any) -> bool:
    """Whether this is a number, on the host or on the device, and not an array."""
    return is_scalar(element) if isinstance(element, Array) else numpy.isscalar(element)


def _overlap(a: Any, b: Any, host_test: Any) -> bool:
    if not isinstance(a, Array) or not isinstance(b, Array):
        return not isinstance(a, Array) and not isinstance(b, Array) and bool(host_test(a, b))
    if a._storage is not b._storage or not a.size or not b.size:
        return False
    distance = b._offset * b.dtype.itemsize - a._offset * a.dtype.itemsize
    if _layouts.disjoint(a._layout, b._layout, distance):
        return False
    # NumPy's solver looks only at addresses, and untouched host pages cost nothing.
    memory = numpy.empty(a._storage.node.layout.nbytes, "u1")
    twins = [
        numpy.ndarray(x.shape, x.dtype, memory, x._offset * x.dtype.itemsize, x.strides)  # type: ignore[attr-defined]
        for x in (a, b)
    ]
    return bool(host_test(*twins))


@implements(numpy.shares_memory)
def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> Any:
    """Whether two arrays have an element's memory in common."""
    return _overlap(a, b, lambda x, y: numpy.shares_memory(x, y, max_work))


@implements(numpy.may_share_memory)
def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> Any:
    """Whether the ranges of memory that two arrays span overlap."""
    return _overlap(a, b, lambda x, y: numpy.may_share_memory(x, y, max_work))

"""x"""

from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.core import Array
from wgarray._array.dispatch import implements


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

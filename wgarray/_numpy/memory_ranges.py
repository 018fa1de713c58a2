"""Whether two arrays share memory. Neither array is read."""

from __future__ import annotations

from collections.abc import Callable

import numpy

from wgarray import _layouts
from wgarray._array.core import Array
from wgarray._array.dispatch import implements
from wgarray._array.lending import lent_memory
from wgarray._core.links import true_owner
from wgarray._errors import TracingError, with_user_line
from wgarray._placement.mirror import whole_layout


def _overlap(a: object, b: object, host_test: Callable[..., bool], max_work: int) -> bool:
    """Return what NumPy's `host_test` says of host arrays that are laid out as `a` and `b` are."""
    if not isinstance(a, Array) or not isinstance(b, Array):
        hosts = [lent_memory(x) if isinstance(x, Array) else x for x in (a, b)]
        return all(x is not None for x in hosts) and bool(host_test(*hosts, max_work))
    if true_owner(a._storage) is not true_owner(b._storage) or not a.size or not b.size:
        return False
    if a._storage is not b._storage:
        if host_test is numpy.may_share_memory:
            return True
        problem = "whether a view at a traced position shares memory depends on that position"
        raise TracingError(with_user_line(problem, "use may_share_memory"))
    distance = b._offset * b.dtype.itemsize - a._offset * a.dtype.itemsize
    if _layouts.disjoint(a._layout, b._layout, distance):
        return False
    # NumPy's solver looks only at addresses, and untouched host pages cost nothing.
    memory = numpy.empty(whole_layout(a._storage).nbytes, "u1")
    stand_ins = [
        numpy.ndarray(x.shape, x.dtype, memory, x._offset * x.dtype.itemsize, x.strides)  # type: ignore[attr-defined]
        for x in (a, b)
    ]
    return bool(host_test(*stand_ins, max_work))


@implements(numpy.shares_memory)
def shares_memory(a: object, b: object, /, max_work: int = -1) -> bool:
    """Return whether two arrays have the memory of any element in common.

    A device array shares memory with a NumPy array only if that is a loan of it.
    """
    return _overlap(a, b, numpy.shares_memory, max_work)


@implements(numpy.may_share_memory)
def may_share_memory(a: object, b: object, /, max_work: int = 0) -> bool:
    """Return whether two arrays might share memory, by default judging by the ranges they span.

    A device array shares memory with a NumPy array only if that is a loan of it. The answer may be
    False for views that interleave without touching, where NumPy's is True.
    """
    return _overlap(a, b, numpy.may_share_memory, max_work)

"""Code that was written for host arrays alone, and would go wrong on what it is usually given."""

import types
from collections.abc import Sequence
from typing import Any

import numpy

from wgarray import _layouts
from wgarray._array.convert import download
from wgarray._array.core import Array
from wgarray._core.trace import is_traced, requires_grad
from wgarray._core.value import Value
from wgarray._types import HostArray

# These libraries call these functions to get NumPy's own arrays, which compiled code then takes.
HOST_LIBRARIES = frozenset(("scipy", "matplotlib", "mpl_toolkits"))
CONVERSIONS = frozenset((
    numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d, numpy.broadcast_arrays, numpy.ravel,
))  # fmt: skip

Frame = types.FrameType | None


def wants_host_arrays(function: Any, args: Sequence[Any], caller: Frame) -> bool:
    """Whether a call of NumPy's function is a host library's way to convert its arguments."""
    return (
        function in CONVERSIONS
        and caller is not None
        and str(caller.f_globals.get("__name__")).partition(".")[0] in HOST_LIBRARIES
        and not any(isinstance(x, Array) and (requires_grad(x) or is_traced(x)) for x in args)
    )


def applies_strides(caller: Frame) -> bool:
    """NumPy's `as_strided` does not dispatch. It converts, then applies the device's strides."""
    return caller is not None and caller.f_code is numpy.lib.stride_tricks.as_strided.__code__


def in_its_storage(x: Array) -> HostArray:
    """A view with the strides of `x` into a host copy of all the memory that `x` is part of."""
    width, layout = x.dtype.itemsize, x._layout
    count = x._storage.node.layout.nbytes // width
    memory = download(Value(x._storage, _layouts.dense((count,), x.dtype)))
    memory.flags.writeable = False  # a write would not reach the device
    strides = [stride * width for stride in layout.strides]
    return numpy.ndarray(x.shape, x.dtype, memory, x._offset * width, strides)

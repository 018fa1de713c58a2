"""The pickled form of an array: a version, a NumPy array, and whether it was a scalar."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy

from wgarray._array import core
from wgarray._array.convert import from_host
from wgarray._array.hosted import hosted
from wgarray._array.lending import copy_out
from wgarray._array.protocols import Protocols
from wgarray._core.home import home_of
from wgarray._names import stable
from wgarray._runtime.forks import process
from wgarray._types import HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

VERSION = 1


def reduce(x: Protocols) -> tuple[object, ...]:
    """Return what `__reduce__` returns for an array or a device scalar."""
    return restore_array, (VERSION, copy_out(x), core.is_scalar(x))


@stable
def restore_array(version: int, host: HostArray, is_scalar: bool) -> ndarray:
    """Rebuild a pickled array or scalar on the default device."""
    if version > VERSION:
        raise ValueError("this array was pickled by a newer wgarray; upgrade to read it")
    native = host.astype(host.dtype.newbyteorder("="), copy=False)
    if process.is_forked and not is_scalar:  # a pool hangs if its worker fails to unpickle a task
        return hosted(numpy.array(native), home_of())
    return from_host(native[()] if is_scalar else native)

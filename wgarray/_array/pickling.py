"""The pickled form of an array: a version, a NumPy array, and whether it was a scalar."""

from __future__ import annotations

import contextlib
import os
import pickle
from typing import IO, TYPE_CHECKING, cast

import numpy

from wgarray._array import core
from wgarray._array.convert import from_host
from wgarray._array.hosted import hosted
from wgarray._array.lending import copy_out
from wgarray._array.protocols import Protocols
from wgarray._core.home import home_of
from wgarray._interop.python import is_feeding_a_queue
from wgarray._names import stable
from wgarray._runtime.forks import process
from wgarray._types import HostArray

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray

VERSION = 1


def reduce(x: Protocols) -> tuple[object, ...]:
    """Return what `__reduce__` returns for an array or a device scalar."""
    try:
        return restore_array, (VERSION, copy_out(x), core.is_scalar(x))
    except IndexError as error:
        if is_feeding_a_queue():
            raise pickle.PicklingError(f"an array has a late IndexError: {error}") from error
        raise


class _Reduced:
    """Pickles as an array whose elements have already been read."""

    def __init__(self, x: Protocols) -> None:
        self._parts = reduce(x)

    def __reduce__(self) -> tuple[object, ...]:
        return self._parts


def dump(x: Protocols, file: str | os.PathLike[str] | IO[bytes]) -> None:
    """Pickle an array to a path or an open file, which is not touched until it is computed."""
    reduced = _Reduced(x)
    if hasattr(file, "write"):
        pickle.dump(reduced, cast(IO[bytes], file))
        return
    with open(os.fspath(file), "wb") as opened:
        pickle.dump(reduced, opened, protocol=5)  # this protocol makes no copy of the elements


@stable
def restore_array(version: int, host: HostArray, is_scalar: bool) -> ndarray:
    """Rebuild a pickled array or scalar on the default device."""
    if version > VERSION:
        raise ValueError("this array was pickled by a newer wgarray; upgrade to read it")
    native = host.astype(host.dtype.newbyteorder("="), copy=False)
    # A pool hangs if a task or a result cannot be unpickled. So elements that the device cannot
    # take wait on the host, and the first use that needs the device meets the error.
    if not process.is_forked:
        with contextlib.suppress(Exception):
            return from_host(native[()] if is_scalar else native)
    return hosted(native[()] if is_scalar else numpy.array(native), home_of())

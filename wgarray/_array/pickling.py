"""The pickled form of an array: a version, a NumPy array, and whether it was a scalar."""

from typing import Any

from wgarray._array import core
from wgarray._array.convert import upload
from wgarray._names import stable
from wgarray._types import HostArray

VERSION = 1


def reduce(x: Any) -> tuple[Any, ...]:
    return restore_array, (VERSION, x.__array__(), core.is_scalar(x))


@stable
def restore_array(version: int, host: HostArray, is_scalar: bool) -> Any:
    """The array on the default device."""
    if version > VERSION:
        raise ValueError("this array was pickled by a newer wgarray; upgrade to read it")
    native = host.astype(host.dtype.newbyteorder("="), copy=False)
    return (core.result if is_scalar else core.wrap)(upload(native))

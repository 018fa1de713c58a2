"""The pickled form of an array: a version, a NumPy array, and whether it was a scalar.

Pickles name `restore`, so it must keep its name and its module.
"""

from typing import Any

from wgarray._array import core
from wgarray._array.convert import HostArray, upload

VERSION = 1


def reduce(x: Any) -> tuple[Any, ...]:
    return restore, (VERSION, x.__array__(), core.is_scalar(x))


def restore(version: int, host: HostArray, is_scalar: bool) -> Any:
    """The array on the default device."""
    if version > VERSION:
        raise ValueError("this array was pickled by a newer wgarray; upgrade to read it")
    native = host.astype(host.dtype.newbyteorder("="), copy=False)
    return (core.result if is_scalar else core.wrap)(upload(native))

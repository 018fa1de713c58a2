"""What Dask asks of any value in a graph: its size, and a token that names its contents."""

import hashlib
import uuid
from typing import Any

from dask.sizeof import sizeof
from dask.tokenize import normalize_token

from wgarray._array.core import Array, is_scalar
from wgarray._array.hosted import home_of_array, host_copy
from wgarray._core.home import Home, other_homes
from wgarray._core.storage import Storage
from wgarray._interop.hooks import when_imported


def without_repeats(x: Any) -> Any:
    """Return a view of a NumPy or device array that keeps one element of each broadcast axis."""
    if 0 not in x.strides:
        return x
    return x[tuple(slice(None if stride else 1) for stride in x.strides)]


@sizeof.register(Array)
def _size(x: Array) -> int:
    return int(without_repeats(x).nbytes)


@normalize_token.register(Array)
def _token(x: Array) -> tuple[object, ...]:
    """Name an array's contents without moving them.

    Elements that the host has are hashed, since it writes them in place. A node never changes, so a
    random name for it can stand for its bytes.
    """
    kind = "wgarray", is_scalar(x), x._python_type, x.dtype.str, x.shape
    if not x.size:
        return kind
    home = home_of_array(x)
    with home.lock:
        host = None if _is_named(x) else host_copy(without_repeats(x))
        if host is not None:
            place = home.device.index if home in other_homes else None
            return *kind, place, host.shape, hashlib.sha256(host.data).hexdigest()
        node = x._storage.node
        if not hasattr(node, "token"):
            node.token = uuid.uuid4().hex
        return *kind, node.token, x._layout.strides, x._offset


def _is_named(x: Array) -> bool:
    """Return whether an array has a node, and has been given a token from it."""
    is_uploaded = type(x._gate) is not Home and type(x._storage) is Storage
    return is_uploaded and hasattr(x._storage.node, "token")


when_imported("wgarray.nn", "wgarray._interop.dask_networks")

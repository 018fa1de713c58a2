"""What Dask asks of any value in a graph: its size, and a token that names its contents."""

import threading
import uuid
from typing import Any

from dask.sizeof import sizeof
from dask.tokenize import normalize_token

from wgarray._array.core import Array, is_scalar
from wgarray._interop.hooks import when_imported

_token_lock = threading.RLock()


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
    """Name an array's contents without reading them.

    A node never changes, so a random name for it can stand for its bytes.
    """
    kind = "wgarray", is_scalar(x), x._python_type, x.dtype.str, x.shape
    if not x.size:
        return kind
    node = x._storage.node
    with _token_lock:
        if not hasattr(node, "token"):
            node.token = uuid.uuid4().hex
    return *kind, node.token, x._layout.strides, x._offset


when_imported("wgarray.nn", "wgarray._interop.dask_networks")

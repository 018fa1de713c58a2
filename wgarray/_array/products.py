"""The quick way for `@` and `dot` of small vectors and matrices that are on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wgarray._array.core import classes, new_object
from wgarray._array.hosted import SCALAR_CLASSES
from wgarray._core.policy import policy
from wgarray._core.trace import open_captures
from wgarray._runtime.stats import counters

if TYPE_CHECKING:
    from wgarray._array.ndarray import ndarray


def small_product(function: Callable[[Any, Any], Any], x: Any, y: Any) -> ndarray | None:
    """Return NumPy's product of two arrays if it is plainly small work, and otherwise None."""
    kind = classes["array"]
    if type(x) is not kind or type(y) is not kind or open_captures:
        return None
    home, a, b = x._gate.readable, x._host_view, y._host_view
    if home is None or y._gate.readable is not home:
        return None
    limit = policy.limit
    if a.size * b.size > limit and (b.ndim != 1 or a.size > limit or b.size > limit):
        return None
    with home.lock:
        found = function(a, b)
    counters.host_operations += 1
    if found.ndim:
        result = new_object(kind)
        result._base = None
        result._writeable = True
        if not found.flags.c_contiguous:
            found = found.copy()
    else:
        result = SCALAR_CLASSES[type(found)]()
    result._host_view = found
    result._gate = home
    return result

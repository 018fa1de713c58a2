"""The read-back of just those elements that NumPy prints of an array."""

import numpy

from wgarray._array.convert import download
from wgarray._array.core import Array
from wgarray._core.trace import device_only_scopes
from wgarray._core.value import Value
from wgarray._placement.mirror import HostStorage
from wgarray._primitives import views
from wgarray._primitives.assign import concatenate
from wgarray._types import HostArray


def shown(x: Value, threshold: int | None = None, edgeitems: int | None = None) -> HostArray:
    """Return a host array that prints as `x` would. What a summary omits is left unset."""
    options = numpy.get_printoptions()
    edge = options["edgeitems"] if edgeitems is None else edgeitems
    most = options["threshold"] if threshold is None else threshold
    is_on_host = isinstance(x, Array) and x._gate.readable is not None
    if is_on_host and not device_only_scopes and x.size > most:
        return x._host_view  # type: ignore[attr-defined]
    is_only_here = isinstance(x, Array) and type(x._storage) is HostStorage
    if x.size <= most or is_only_here or edge < 1 or options.get("override_repr") is not None:
        return download(x)
    corners, places = x, []
    for axis, size in enumerate(x.shape):
        places.append(numpy.r_[:edge, size - edge : size] if size > 2 * edge else range(size))
        if size > 2 * edge:
            ends = [views.section(corners, axis, s) for s in (slice(edge), slice(-edge, None))]
            corners = concatenate(ends, axis, x.dtype)
    host = numpy.empty(x.shape, x.dtype)  # pages that are never touched cost nothing
    host[numpy.ix_(*places)] = download(corners)
    return host

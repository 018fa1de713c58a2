"""What is known about the values of an integer array, for checking indices."""

import numpy

from wgarray import _view
from wgarray._array.convert import download
from wgarray._graph import IndexFacts, Value
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import is_whole
from wgarray._primitives.reduce import MAX, MIN, reduce
from wgarray._primitives.views import unsqueeze


def host_facts(index: numpy.ndarray, seek_repeats: bool = True) -> IndexFacts:
    """Of a host array that is not empty. Looking for repeats takes a sort."""
    low, high = int(index.min()), int(index.max())
    possible = seek_repeats and index.size <= high - low + 1
    return IndexFacts(low, high, possible and bool(numpy.diff(numpy.sort(index, None)).all()))


def known_facts(x: Value) -> IndexFacts | None:
    """Bounds that cost no wait for the device. They may be those of the whole storage."""
    node = x._storage.node
    if node.host is not None and (node.facts is None or not is_whole(x)):
        facts = host_facts(download(x))
        if is_whole(x):
            node.facts = facts
        return facts
    if node.facts is None or x.dtype != node.layout.dtype:
        return None
    low, high, distinct = node.facts
    return IndexFacts(low, high, distinct and _view.is_injective(x.shape, x._layout.strides))


def exact_facts(x: Value) -> IndexFacts:
    """The least and greatest value, read from the device."""
    ends = [unsqueeze(reduce(kind, x, tuple(range(x.ndim))), [0]) for kind in (MIN, MAX)]
    low, high = download(concatenate(ends, 0, x.dtype)).tolist()
    known = known_facts(x)
    facts = IndexFacts(low, high, known is not None and known.distinct)
    if is_whole(x):
        x._storage.node.facts = facts
    return facts

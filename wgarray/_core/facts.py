"""What the host can learn about integers without asking the device."""

import numpy

from wgarray._core.node import IndexFacts, Node
from wgarray._dtypes import is_integer
from wgarray._types import HostArray

FEW_INDICES = 64  # Python goes through this many in less time than a call of NumPy's takes


def host_facts(index: HostArray, seek_repeats: bool = True) -> IndexFacts:
    """Return the exact bounds of a host array that is not empty.

    Learning whether the elements of a long array are distinct takes a sort, which is done only with
    `seek_repeats`.
    """
    if index.size <= FEW_INDICES:
        few = index.ravel().tolist()
        return IndexFacts(min(few), max(few), len(set(few)) == len(few), tight=True)
    low, high = int(index.min()), int(index.max())
    possible = seek_repeats and index.size <= high - low + 1
    distinct = possible and bool(numpy.diff(numpy.sort(index, None)).all())
    return IndexFacts(low, high, distinct, tight=True)


def facts_of(node: Node) -> IndexFacts | None:
    """Return what is known about a node's elements, which is exact if the host has seen them.

    Equal uploads share a node, so the answer must not depend on what earlier uses have asked.
    """
    facts, host, layout = node.facts, node.host, node.layout
    if host is not None and not (facts and facts.tight) and is_integer(layout.dtype):
        facts = node.facts = host_facts(host[: layout.nbytes].view(layout.dtype))
    return facts

"""Bounds on the elements of integer arrays, which let indices be checked without a read-back."""

import operator

import numpy

from wgarray import _layouts
from wgarray._array.convert import download
from wgarray._core.node import IndexFacts, Node
from wgarray._core.primitive import LEAF
from wgarray._core.storage import new_storage
from wgarray._core.trace import capturing, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import is_integer
from wgarray._engine.apply import whole
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import MAP, is_whole
from wgarray._primitives.gather import GATHER
from wgarray._primitives.reduce import MAX, MIN, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.views import unsqueeze
from wgarray._types import HostArray

FEW_INDICES = 64  # Python goes through this many in less time than a call of NumPy's takes
MAX_STEPS = 8  # the most arithmetic operations through which bounds are carried
_LINEAR = {table.add: operator.add, table.subtract: operator.sub, table.multiply: operator.mul}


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


def _derive_facts(node: Node) -> None:
    """Carry bounds through pending arithmetic with host integers, as in `i + 1`."""
    chain: list[Node] = []
    while node.facts is None:
        op = node.op
        if op.primitive is not MAP or len(chain) == MAX_STEPS:
            return
        if op.params.operation not in _LINEAR or op.operands != (node.layout,):
            return
        chain.append(node)
        (node,) = node.inputs
        if node.layout.dtype != op.result.dtype:
            return
    facts = node.facts
    for later in reversed(chain):
        (operation, _, is_array, dtype), (low, high, distinct, tight) = later.op.params, facts
        k = int(numpy.frombuffer(later.args, dtype, 1, 4)[0])
        pairs = [(end, k) if is_array[0] else (k, end) for end in (low, high)]
        low, high = sorted(_LINEAR[operation](*pair) for pair in pairs)
        if low < numpy.iinfo(dtype).min or high > numpy.iinfo(dtype).max:
            return
        tight = tight and later.layout.size == later.inputs[0].layout.size
        facts = later.facts = IndexFacts(low, high, distinct and low < high, tight)


def known_facts(x: Value, size: int = 0) -> IndexFacts | None:
    """Return bounds on `x` that cost no wait for the device, or None if there are none.

    They may be the bounds of its whole storage. If those already fit an axis of `size`, no closer
    ones are sought.
    """
    node = x._storage.node
    if (capture := capturing()) is not None and capture.is_outside(x._storage):
        return None  # the storage may hold other values at a replay
    is_same_dtype = x.dtype == node.layout.dtype
    if node.facts is None and is_same_dtype:
        if node.host is not None and (size or is_whole(x)):
            node.facts = host_facts(download(whole(x._storage)))
        elif node.op is not LEAF:
            with node.stream.lock:
                _derive_facts(node)
    facts = node.facts if is_same_dtype else None
    if facts is not None and x._layout is node.layout:
        return facts
    if node.host is not None and not (facts and (is_whole(x) or facts.is_within(size))):
        return host_facts(download(x))
    if facts is None:
        return None
    low, high, distinct, tight = facts
    injective = _layouts.is_injective(x.shape, x._layout.strides)
    return IndexFacts(low, high, distinct and injective, tight and is_whole(x))


def exact_facts(x: Value) -> IndexFacts:
    """Return the exact bounds of `x`, which are read back from the device."""
    ends = [unsqueeze(reduce(kind, x, tuple(range(x.ndim))), [0]) for kind in (MIN, MAX)]
    low, high = download(concatenate(ends, 0, x.dtype)).tolist()
    known = known_facts(x)
    facts = IndexFacts(low, high, known is not None and known.distinct, tight=True)
    if is_whole(x):
        x._storage.node.facts = facts
    return facts


def facts_of_source(x: Value) -> IndexFacts | None:
    """Return the bounds of the array that `x` is a pending gather from, or else None.

    They are read back just once and kept, and so serve every later batch drawn from that array.
    """
    node = x._storage.node
    with node.stream.lock:
        if node.op.primitive is not GATHER or is_traced(x):
            return None
        source = node.inputs[0]
        if source.op is not LEAF or source.layout.dtype != x.dtype or source.facts is not None:
            return None
        storage = new_storage(source)
    return exact_facts(whole(storage))._replace(distinct=False, tight=False)


def learn_free_facts(x: Value) -> None:
    """Note the bounds of a storage of integers that the host has seen, for a gather to inherit.

    A gather's plan would otherwise depend on whether an earlier use had asked for them.
    """
    node = x._storage.node
    if node.host is not None and node.facts is None and is_integer(node.layout.dtype):
        known_facts(whole(x._storage))

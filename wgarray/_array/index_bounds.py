"""Bounds on the elements of integer arrays, which let indices be checked without a read-back."""

import operator

import numpy

from wgarray import _layouts
from wgarray._array.convert import download
from wgarray._codegen.scalar.value import Expr, from_bits, select
from wgarray._core.facts import facts_of, host_facts
from wgarray._core.node import IndexFacts, Node
from wgarray._core.primitive import LEAF
from wgarray._core.storage import new_storage
from wgarray._core.trace import capturing, is_traced
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, is_complex, is_float
from wgarray._engine.apply import stream_for, whole
from wgarray._primitives.assign import concatenate
from wgarray._primitives.elementwise import MAP, evaluate, is_whole, positions, stopped
from wgarray._primitives.gather import GATHER
from wgarray._primitives.reduce import MAX, MIN, reduce
from wgarray._primitives.scalar import table
from wgarray._primitives.scalar.function import ScalarFunction
from wgarray._primitives.views import unsqueeze
from wgarray._types import HostArray

MAX_STEPS = 8  # the most arithmetic operations through which bounds are carried
_LINEAR = {table.add: operator.add, table.subtract: operator.sub, table.multiply: operator.mul}


def _opposite_first(x: Expr, row: Expr) -> Expr:
    """Return `x`, or in row 0 the number that takes its place when the order is reversed."""
    opposite = from_bits(x.bits() ^ 1 << x.type.width - 1, x.dtype) if is_float(x.dtype) else ~x
    return select(row == 0, opposite, x)


_OPPOSITE_FIRST = ScalarFunction("opposite_first", {"iuf": _opposite_first}, closed=True)


def _derive_facts(node: Node) -> None:
    """Carry bounds through pending arithmetic with host integers, as in `i + 1`.

    Bounds that come from a host copy only spare a check. They are not tight, so a bad index that
    the device computes gives a late error whether or not the host has seen its operand.
    """
    chain: list[Node] = []
    while (facts := facts_of(node)) is None:
        op = node.op
        if op.primitive is not MAP or len(chain) == MAX_STEPS:
            return
        if op.params.operation not in _LINEAR or op.operands != (node.layout,):
            return
        chain.append(node)
        (node,) = node.inputs
        if node.layout.dtype != op.result.dtype:
            return
    if node.host is not None:
        facts = facts._replace(tight=False)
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
    facts = None
    if is_same_dtype and (node.host is None or size or is_whole(x)):
        if node.facts is None and node.host is None and node.op is not LEAF:
            with node.stream.lock:
                _derive_facts(node)
        facts = facts_of(node)
    if facts is not None and x._layout is node.layout:
        return facts
    if node.host is not None and not (facts and (is_whole(x) or facts.is_within(size))):
        return host_facts(download(x))
    if facts is None:
        return None
    low, high, distinct, tight = facts
    injective = _layouts.is_injective(x.shape, x._layout.strides)
    return IndexFacts(low, high, distinct and injective, tight and is_whole(x))


def read_extremes(x: Value) -> HostArray:
    """Read the least and the greatest element of `x` back from the device, in one transfer."""
    dtype, stream = x.dtype, stream_for([x])
    if dtype.itemsize < 4 or is_complex(dtype) or 2 * x._layout.nbytes > stream.max_bytes:
        ends = [unsqueeze(reduce(kind, x, tuple(range(x.ndim))), [0]) for kind in (MIN, MAX)]
        return download(concatenate(ends, 0, dtype))
    # One reduction finds both, as the greatest of the elements and of their opposites.
    rows = positions(_layouts.strided((2, *x.shape), (1, *[0] * x.ndim), UINT32), stream)
    both = evaluate(_OPPOSITE_FIRST, (stopped(x), rows), (dtype, UINT32), dtype)
    found = reduce(MAX, both, tuple(range(1, both.ndim)))
    del rows, both  # or they would be stored
    opposite, high = download(found)
    return numpy.array([-opposite if is_float(dtype) else ~opposite, high])


def exact_facts(x: Value) -> IndexFacts:
    """Return the exact bounds of `x`, which are read back from the device."""
    low, high = read_extremes(x).tolist()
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
        if source.op is not LEAF or source.layout.dtype != x.dtype or facts_of(source) is not None:
            return None
        storage = new_storage(source)
    return exact_facts(whole(storage))._replace(distinct=False, tight=False)

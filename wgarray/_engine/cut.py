"""Where to cut a stream that has grown too long.

A fixed length would start each flush at a different phase of a loop, and each phase needs its own
plan. So the cut is chosen by content: where the fewest bytes that could have been fused away must
be stored, and among those places where the operations that follow are rarest, so that the end of
an outer loop is preferred to that of an inner one. The least hash of them breaks a tie.
"""

from collections import Counter
from collections.abc import Sequence

from wgarray._core.node import Node

WINDOW = 16  # operations in the hash; as many stay on the stream, so no fresh expression is split
_SHIFT = 64 // WINDOW
_MASK = (1 << 64) - 1


def choose_cut(nodes: Sequence[Node]) -> int:
    """How many nodes to run: at least half."""
    places = []
    crossing = signature = 0  # `crossing` is right up to a constant
    read_later: set[Node] = set()
    for position in range(len(nodes) - 1, len(nodes) // 2 - 1, -1):
        node = nodes[position]
        signature = (
            (signature << _SHIFT) + (node.op.fingerprint or node.op.compute_fingerprint())
        ) & _MASK
        if node.op.inline and (node in read_later or node.owner() is not None):
            crossing -= node.layout.nbytes
        for source in node.inputs:
            op = source.op
            if op.inline and source not in read_later and source.owner() is None:
                read_later.add(source)
                crossing += source.layout.nbytes
        if len(nodes) - position >= WINDOW:
            places.append((crossing, signature, position))
    if not places:
        return len(nodes)
    seen = Counter([signature for _, signature, _ in places])
    # A count varies by one with the phase, so only a far smaller one is rarer.
    common = 2 * min(seen.values()) + 1
    return min(places, key=lambda p: (p[0], seen[p[1]] > common, p[1]))[2]

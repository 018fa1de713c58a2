"""Where to cut a tape that has grown too long.

A fixed length would start each flush at a different phase of a loop, and each phase needs its own
plan. So the cut is chosen by content: where the fewest bytes that could have been fused away must
be stored, and among those places at the least hash of the operations that follow.
"""

from collections.abc import Sequence

from wgarray._graph import Node

WINDOW = 16  # operations in the hash; as many stay on the tape, so no fresh expression is split
_SHIFT = 64 // WINDOW
_MASK = (1 << 64) - 1


def choose_cut(nodes: Sequence[Node]) -> int:
    """How many nodes to run: at least half."""
    best, cut = None, len(nodes)
    crossing = signature = 0  # `crossing` is right up to a constant
    read_later: set[Node] = set()
    for position in range(len(nodes) - 1, len(nodes) // 2 - 1, -1):
        node = nodes[position]
        signature = ((signature << _SHIFT) + node.op.salt) & _MASK
        if node.op.inline and (node in read_later or node.owner() is not None):
            crossing -= node.layout.nbytes
        for source in node.inputs:
            op = source.op
            if op is not None and op.inline and source not in read_later and source.owner() is None:
                read_later.add(source)
                crossing += source.layout.nbytes
        if len(nodes) - position >= WINDOW and (best is None or (crossing, signature) < best):
            best, cut = (crossing, signature), position
    return cut

"""Chooses where to cut a stream that has grown too long.

A fixed length would start each flush at a different phase of a loop, and each phase needs its own
plan. So the cut is chosen by content, by three rules in turn:

- It stores the fewest bytes that could have been fused away.
- The operations that follow it are the rarest, which prefers the end of an outer loop to that of
  an inner one.
- The hash of those operations is the least. It does not depend on what the process ran earlier.
"""

from collections import Counter
from collections.abc import Sequence

from wgarray._core.node import Node

# The hash covers this many operations. As many stay pending, so the newest expression is not split.
WINDOW = 16
_SHIFT = 64 // WINDOW
_MASK = (1 << 64) - 1


def choose_cut(nodes: Sequence[Node]) -> int:
    """Return how many of the pending nodes to run, which is at least half of them."""
    crossings, signatures = [], []  # for a cut before each node of the later half, last first
    crossing = 0  # the fusable bytes that a cut here would store, plus some constant
    signature = 0  # a rolling hash of the operations that follow
    read_later: set[Node] = set()
    for node in reversed(nodes[len(nodes) // 2 :]):
        op = node.op
        signature = ((signature << _SHIFT) + (op.fingerprint or op.compute_fingerprint())) & _MASK
        if op.inline and (node in read_later or node.owner() is not None):
            crossing -= node.layout.nbytes
        for source in node.inputs:
            if source.op.inline and source not in read_later and source.owner() is None:
                read_later.add(source)
                crossing += source.layout.nbytes
        crossings.append(crossing)
        signatures.append(signature)
    del crossings[: WINDOW - 1], signatures[: WINDOW - 1]
    if not crossings:
        return len(nodes)
    seen = Counter(signatures)
    # A count varies by one with the loop's phase, so only a far smaller count is taken as rarer.
    common = 2 * min(seen.values()) + 1
    least = min(crossings)
    cheapest = [number for number, crossing in enumerate(crossings) if crossing == least]
    rarest = [number for number in cheapest if seen[signatures[number]] <= common] or cheapest
    return len(nodes) - WINDOW - min(rarest, key=signatures.__getitem__)

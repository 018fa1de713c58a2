"""Finds the passes of loops over changing shapes in a program, so that each is planned alone.

A flush holds many passes, and no two flushes have the same sizes. One pass is short, and the next
differs from it only in its sizes. The cuts depend on the program alone, not on what ran earlier.
"""

from collections.abc import Sequence
from itertools import accumulate

from wgarray._codegen.step import ceil_div
from wgarray._core.primitive import Op
from wgarray._engine.fusion import DISPATCH_BYTES
from wgarray._engine.program import Program
from wgarray._engine.resizing.outlines import form_of

# A loop is cut up if this many passes in a row have new shapes. Fewer, such as the layers of a
# network, are better planned as a whole.
MIN_PASSES = 12
# Long passes fill a flush sooner, so it is enough that three of them have this many operations.
MIN_LONG_PASSES, MIN_NODES = 3, 256
MAX_TRIES = 8  # the later operations that may be the same one in the next pass
CONTEXT = 3  # the forms that must match for an operation to be tried


def find_cuts(program: Program) -> list[int]:
    """Return the positions at which to cut a program, in rising order. There may be none."""
    ops = [node.op for node in program.nodes]
    if len(ops) < MIN_PASSES:
        return []
    variants: dict[object, list[Op]] = {}
    for op in dict.fromkeys(ops):
        variants.setdefault(op.form or form_of(op), []).append(op)
    changing = {op for found in variants.values() if len(found) >= MIN_LONG_PASSES for op in found}
    if not changing:
        return []
    letters = {op: chr(n) for n, found in enumerate(variants.values()) for op in found}
    text = "".join(map(letters.__getitem__, ops))
    last_reader = {x: n for n, node in enumerate(program.nodes) for x in node.inputs}
    ends = [last_reader.get(node, n) for n, node in enumerate(program.nodes)]
    cuts: list[int] = []
    position = done = 0
    while position < len(ops):
        period = _period(ops, text, position) if ops[position] in changing else 0
        if not period:
            position += 1
            continue
        start, stop = position, position + period
        while start > done and text[start - 1] == text[start - 1 + period]:
            start -= 1
        while stop < len(text) and text[stop] == text[stop - period]:
            stop += 1
        phase = _best_cut(program, ends, start + period, period)
        if phase is not None:
            cuts += range(start + (phase - start) % period, stop + 1, period)
        position = done = stop
    return [cut for cut in dict.fromkeys(cuts) if 0 < cut < len(ops)]


def _period(ops: Sequence[Op], text: str, start: int) -> int:
    """Return the length of a pass, if enough passes have other sizes at a position, or else 0.

    `text` has a letter for the form of each op.
    """
    context, later = text[start : start + CONTEXT], start
    for _ in range(MAX_TRIES):
        later = text.find(context, later + 1)
        if later < 0:
            break
        period = later - start
        passes = min(MIN_PASSES, max(MIN_LONG_PASSES, ceil_div(MIN_NODES, period)))
        is_loop = text.startswith(text[start:later] * passes, start)
        if is_loop and 4 * len(set(ops[start : start + passes * period : period])) > 3 * passes:
            return period
    return 0


def _best_cut(program: Program, ends: Sequence[int], start: int, period: int) -> int | None:
    """Return the best cut in the pass at `start`, or None if each would store too much.

    `ends` has the position of each node's last reader. A cut should store no value that could be
    fused, and part no other temporary from its reader, since their kernels might be joined.
    """
    nodes, first = program.nodes, start - period
    stored, parted = [0] * (2 * period + 1), [0] * (2 * period + 1)  # the changes at each position
    for position in range(first, start + period):
        node = nodes[position]
        if node not in program.kept and not node.op.is_write:
            nbytes = node.layout.nbytes * node.op.inline
            for at, sign in ((position, 1), (ends[position], -1)):
                if at - first < 2 * period:
                    stored[at + 1 - first] += sign * nbytes
                    parted[at + 1 - first] += sign
    choices = []
    for cut, nbytes, count in zip(
        range(first, start + period), accumulate(stored), accumulate(parted)
    ):
        if cut >= start:
            before, after = nodes[cut - 1].op, nodes[cut].op
            names = [op.primitive.describe(op) for op in (before, after)]
            choices.append((nbytes, count, not before.is_write, names, cut))
    best = min(choices)
    return best[-1] if best[0] <= DISPATCH_BYTES else None

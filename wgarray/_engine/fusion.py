"""Chooses the values that are stored. Each other value is computed inside the kernels that read it.

The pass runs backwards, so that when it reaches a node it knows every kernel that wants the node
and through which strides.
"""

import math
from typing import NamedTuple

from wgarray import _layouts
from wgarray._codegen.step import Word
from wgarray._codegen.target import Target
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF, Read
from wgarray._dtypes import DType
from wgarray._engine.assumptions import Assumptions
from wgarray._engine.program import Options, Program
from wgarray._layouts import Shape
from wgarray._types import new_tuple

# These limits on one kernel bound its compile time and its parameters.
MAX_MEMBERS = 256
MAX_COST = 1500
MAX_BUFFERS = 16
# Fusing a running total over the passes of a loop keeps a temporary of each pass alive. The total
# is stored instead once those temporaries pass both of these limits.
MAX_WAITING = 3  # as a multiple of the total's own size
MAX_WAITING_BYTES = 32 << 20

# Costs are in bytes of memory traffic. An H100 does ten float32 instructions per byte, and a
# laptop's GPU a few; a dispatch takes as long as moving a megabyte, or more.
INSTRUCTION_BYTES = 0.25
DISPATCH_BYTES = 1 << 20
MAX_USES = 16  # a value wanted in more ways than this is stored, whatever it costs


class Edge(NamedTuple):
    """A `Read` of one operand, in the coordinates of the kernel's loop."""

    source: Node | None
    dtype: DType | None
    strides: Shape
    offset: Word
    fuse: bool


class Member(NamedTuple):
    """A node that a kernel evaluates, at the positions that `strides` and `offset` give."""

    node: Node
    strides: Shape
    offset: int
    edges: list[Edge]


class FusionGroup:
    """A stored node, and the nodes that are fused into its kernel.

    Attributes:
        root: The stored node.
        position: The root's position in the program.
        loop: The index space of the kernel.
        members: The root and the fused nodes, last first.
        buffers: The nodes that the kernel would bind, and as which dtypes, if no more were fused.
        size: A measure of the kernel's length, which MAX_MEMBERS limits.
        cost: Roughly the kernel's instructions for each point, which MAX_COST limits.
    """

    __slots__ = ("buffers", "cost", "loop", "members", "position", "root", "size")

    def __init__(self, root: Node, position: int) -> None:
        self.root = root
        self.position = position
        self.loop: Shape = root.op.loop
        self.members: list[Member] = []
        self.buffers: set[tuple[Node, DType | None]] = set()
        self.size = 0
        self.cost = 0


class Fusion:
    """The partition of a program into kernels.

    Attributes:
        groups: The fusion groups, in program order.
        first_word: The position in the program's words at which each node's `args` start.
        unread: The nodes that others depend on without reading them, as `after` does. They may hold
            a check, and so must be computed.
        in_place: The writes that may overwrite the memory of the value they replace.
    """

    def __init__(
        self, program: Program, target: Target, assumptions: Assumptions, options: Options
    ) -> None:
        self._target = target
        self._assumptions = assumptions
        self._kept = program.kept
        self.first_word = program.first_words()
        self._edges = {node: self._own_edges(node) for node in program.nodes}
        self._work: dict[Node, float] = {}  # the `_estimate` of each node that may be fused
        self._reduced: set[Node] = set()  # the nodes so far that a kernel such as a sum reads whole
        last_reader = {}
        for position, node in enumerate(program.nodes):
            last_reader.update(dict.fromkeys(node.inputs, position))
            if options.fuse and node.op.inline and node not in self._kept:
                self._work[node] = self._estimate(node)
            elif not node.op.inline and _reads_all_of_one(node):
                self._reduced.add(node.inputs[0])
        # For each node whose memory a write takes over, this has the position of that write.
        self._overwritten = {
            node.inputs[0]: position
            for position, node in enumerate(program.nodes)
            if options.reuse
            and node.op.is_write
            and node.inputs[0] not in self._kept
            and last_reader[node.inputs[0]] == position
        }
        self.in_place = {program.nodes[position] for position in self._overwritten.values()}
        # For each node not yet placed, this has the groups that read it, with their strides and
        # offsets, and the words that those offsets came from.
        self._uses: dict[Node, dict[tuple[FusionGroup, Shape, int], set[int]]] = {}
        self._in_memory: set[Node] = set()  # the nodes that some reader needs stored
        self.unread: set[Node] = set()
        self.groups: list[FusionGroup] = []
        for position in reversed(range(len(program.nodes))):
            self._place(program.nodes[position], position)
        self.groups.reverse()

    def _own_edges(self, node: Node) -> list[Edge]:
        """Return a node's reads, in the coordinates of its own loop."""
        return [self._own_edge(node, read) for read in node.op.reads]

    def _own_edge(self, node: Node, read: Read) -> Edge:
        if read.operand is None:
            return Edge(None, None, read.strides, Word(0, read.shift), False)
        source, layout = node.inputs[read.operand], node.op.operands[read.operand]
        offset = self.first_word[node] + read.operand, read.shift
        if (layout.high - layout.low + 1) * layout.dtype.itemsize == source.layout.nbytes:
            offset = 0, read.shift - layout.low  # a view of the whole span has a fixed offset
        fuse = read.fuse and layout.dtype == source.layout.dtype
        return new_tuple(Edge, (source, layout.dtype, read.strides, new_tuple(Word, offset), fuse))

    def _cost(self, node: Node) -> int:
        """Return roughly the instructions for one element of a node, emulation included."""
        if self._target.float64:  # nothing else is slowed
            return int(node.op.cost)
        layouts = (node.layout, *node.op.operands)
        return int(node.op.cost * max(self._target.slowdown(x.dtype) for x in layouts))

    def _estimate(self, node: Node) -> float:
        """Return the cost in bytes of one element, if all that can be fused into it is."""
        instruction = INSTRUCTION_BYTES * max(1, node.layout.dtype.itemsize // 4)
        work = self._cost(node) * instruction
        edges = {(e.source, e.strides, e.offset.plus): e for e in self._edges[node]}
        for source, dtype, _, _, fuse in edges.values():
            if source is not None and dtype is not None:
                share = min(1.0, source.layout.size / node.layout.size)
                fetch = self._work.get(source, dtype.itemsize) if fuse else dtype.itemsize
                if source in self._reduced:  # With a second reader, it is stored if it is costly.
                    fetch = min(fetch, dtype.itemsize)
                # A broadcast operand will be stored if it is costly, so it costs a load at most.
                work += min(fetch, dtype.itemsize * share + instruction) if share < 1 else fetch
        return min(work, 1e9)

    def _place(self, node: Node, position: int) -> None:
        """Fuse a node into the kernels that read it, or make it the root of a new group."""
        uses = self._uses.pop(node, {})
        members = self._fused(node, uses)
        if len(node.inputs) > len(node.op.reads) and not node.op.is_write:
            self.unread.update(set(node.inputs) - {edge.source for edge in self._edges[node]})
        if members is None:
            self.groups.append(FusionGroup(node, position))
            members = [(self.groups[-1], Member(node, (), 0, self._edges[node]))]
        else:
            for words in uses.values():
                for word in words:
                    self._assumptions.keep_distance(word)
        for group, member in members:
            group.members.append(member)
            group.size += _size(member)
            group.cost += self._cost(node)
            group.buffers.discard((node, node.layout.dtype))
            for source, dtype, strides, offset, fuse in member.edges:
                if source is None:
                    continue
                group.buffers.add((source, dtype))
                if not fuse:
                    self._in_memory.add(source)
                elif source in self._work:
                    use = (group, strides, self._assumptions.peek(offset))
                    self._uses.setdefault(source, {}).setdefault(use, set()).add(offset.number)

    def _fused(
        self, node: Node, uses: dict[tuple[FusionGroup, Shape, int], set[int]]
    ) -> list[tuple[FusionGroup, Member]] | None:
        """Return the node as a member of each kernel that reads it, or None to store it."""
        if node not in self._work or node in self._in_memory or not 0 < len(uses) <= MAX_USES:
            return None
        if node.op.primitive.has_effect and not any(_covers(g.loop, s, node) for g, s, _ in uses):
            return None
        groups = [group for group, _, _ in uses]
        latest = max(group.position for group in groups)
        if any(self._overwritten.get(source, latest) < latest for source in node.inputs):
            return None
        if not self._is_cheaper_fused(node, groups):
            return None
        members = []
        for group, strides, offset in uses:
            edges = []
            for edge in self._edges[node]:
                seen = _layouts.compose(group.loop, strides, offset, node.op.loop, edge.strides)
                if seen is None:
                    return None
                start = new_tuple(Word, (edge.offset.number, edge.offset.plus + seen[1]))
                edges.append(new_tuple(Edge, (edge.source, edge.dtype, seen[0], start, edge.fuse)))
            member = new_tuple(Member, (node, strides, offset, edges))
            if not self._fits(group, member, groups.count(group)):
                return None
            members.append((group, member))
        return members

    def _is_cheaper_fused(self, node: Node, groups: list[FusionGroup]) -> bool:
        """Return whether computing a node in each group costs no more than storing it."""
        size, work, op = node.layout.size, self._work[node], node.op
        if len(groups) == len(op.reads) == len(node.inputs) == self._cost(node) == 1:
            # A cheap function of one stored value, such as a scaled index, needs no extra load.
            (source,) = node.inputs
            if source not in self._work and source.layout.dtype == node.layout.dtype:
                return True
        repeats = [math.prod(group.loop) / size for group in groups]
        traffic = node.layout.dtype.itemsize * (1 + sum(min(1.0, r) for r in repeats))
        # Fusing many shifts of a small value would save a dispatch but multiply the code.
        dispatch = DISPATCH_BYTES / size if len(groups) == 1 else 0
        return sum(repeats) * work <= work + traffic + dispatch

    def _is_temporary(self, x: Node, dtype: DType | None) -> bool:
        """Return whether a value is sure to be stored, but only until its last reader runs."""
        if x.op is LEAF or x in self._kept:
            return False
        return x in self._in_memory or not x.op.inline or dtype != x.layout.dtype

    def _fits(self, group: FusionGroup, member: Member, times: int) -> bool:
        """Return whether a group stays within its limits if a member is added some times."""
        node, windows = member.node, self._target.windows
        if group.size + times * _size(member) > MAX_MEMBERS:
            return False
        if group.cost + times * self._cost(node) > MAX_COST:
            return False
        buffers = group.buffers - {(node, node.layout.dtype)}
        buffers.update((e.source, e.dtype) for e in member.edges if e.source is not None)
        written = group.root.inputs[0] if group.root.op.is_write else None
        waiting = sum(
            x.layout.nbytes for x, d in buffers if x is not written and self._is_temporary(x, d)
        )
        if waiting > max(MAX_WAITING_BYTES, MAX_WAITING * node.layout.nbytes):
            return False
        # The kernel also binds its result or a staged copy of it, and perhaps a search's positions.
        outputs = windows(group.root.layout.nbytes) + (not group.root.op.inline)
        bindings: float = outputs + sum(windows(source.layout.nbytes) for source, _ in buffers)
        if any(x.layout.nbytes > self._target.max_bytes for x, _ in (*buffers, (group.root, None))):
            bindings = self._bindings_by_boxes(group, [member] * times, buffers)
        return len(buffers) < MAX_BUFFERS and bindings <= self._target.max_bindings

    def _bindings_by_boxes(
        self, group: FusionGroup, added: list[Member], buffers: set[tuple[Node, DType | None]]
    ) -> float:
        """Return the most bindings that a group can need, once its loop has been cut up.

        Each walk through an array then needs one, but an indexed array needs all of its own.
        """
        op, windows = group.root.op, self._target.windows
        if not (op.inline or op.primitive.spans_buffers):
            return math.inf
        walks = dict.fromkeys(buffers, 0.0)
        for node, _, _, edges in group.members + added:
            for edge, read in zip(edges, node.op.reads):
                if edge[:2] in walks:
                    is_walk = read.fuse or node.op.primitive.overwrites
                    walks[edge[:2]] += 1 if is_walk else math.inf  # type: ignore[index]
        outputs = 1 + (not op.inline)
        return outputs + sum(min(n, windows(x.layout.nbytes)) for (x, _), n in walks.items())


def _reads_all_of_one(node: Node) -> bool:
    """Return whether a node has just one operand, which is as large as the value that it views."""
    return len(node.inputs) == 1 and node.op.operands[0].size == node.inputs[0].layout.size


def _covers(loop: Shape, strides: Shape, node: Node) -> bool:
    """Return whether a loop reads every element of a node."""
    moving = tuple(size if stride else 1 for size, stride in zip(loop, strides))
    return math.prod(moving) == node.layout.size and _layouts.is_injective(moving, strides)


def _size(member: Member) -> int:
    """Return what a member counts towards MAX_MEMBERS: more than 1 if it has many parameters."""
    total = 0
    for edge in member.edges:
        total += 1 + len(edge.strides) // 4
    return total // 2 or 1

"""Joins the plans of a program's consecutive parts into one plan."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from wgarray._codegen.step import Block, Step, Word
from wgarray._codegen.target import Target
from wgarray._core.node import Node
from wgarray._engine import slots
from wgarray._engine.assumptions import Conditions, Views
from wgarray._engine.dependence import find_dependence
from wgarray._engine.plan import Plan, PlannedDispatch
from wgarray._engine.program import Program
from wgarray._engine.resizing.outlines import Outline
from wgarray._types import new_tuple


class _PlannedPart(Step):
    """A part of a program, as one step that uses a block for each of its own plan's slots.

    Attributes:
        start: The position in the program of its first node.
        shift: What to add to the number of one of its words, other than 0, to get the program's.
    """

    def __init__(self, plan: Plan, blocks: list[Block], start: int, shift: int) -> None:
        self.plan, self.blocks, self.start, self.shift = plan, blocks, start, shift

    def reads(self) -> list[Block]:
        return self.blocks

    def writes(self) -> list[Block]:
        return []

    def number(self, own: int) -> int:
        """Return the program's number for one of the part's words."""
        return own and own + self.shift

    def word(self, own: Word) -> Word:
        return Word(self.number(own.number), own.plus)

    def dispatches(self) -> list[PlannedDispatch]:
        """Return the part's dispatches, with the program's slots, words and positions."""
        found, shift, places = [], self.shift, [block.slot for block in self.blocks]
        for source, own, words, workgroups, effort, name, position in self.plan.dispatches:
            bound = tuple([places[slot] for slot in own])
            words = tuple([new_tuple(Word, (x[0] + shift, x[1])) if x[0] else x for x in words])
            fields = source, bound, words, workgroups, effort, name, self.start + position
            found.append(new_tuple(PlannedDispatch, fields))
        return found


def stitch(
    program: Program,
    cuts: Sequence[int],
    plan_of: Callable[[Outline, list[int]], Plan],
    target: Target,
    reuse: bool,
) -> Plan:
    """Plan a program in the parts between some cuts. `plan_of` is given each with its words."""
    nodes, words = program.nodes, program.words.tolist()
    held, stop, outlines = set(program.kept), 1, []
    for end, start in pairwise([len(nodes), *reversed(cuts), 0]):
        outline = Outline(nodes[start:end], held)
        held.update(outline.inputs)
        first, stop = stop, stop + sum([len(node.args) for node in outline.nodes]) // 4
        outlines.append((outline, start, first, stop))
    blocks: dict[Node, Block] = {node: Block(node.layout.nbytes) for node in program.inputs}
    inputs, parts = list(blocks.values()), []
    for outline, start, first, stop in reversed(outlines):
        plan = plan_of(outline, [0, *words[first:stop]])
        own = [*map(blocks.__getitem__, outline.inputs), *map(Block, plan.capacities)]
        for position, slot in plan.results:
            blocks[outline.nodes[position]] = own[slot]
        parts.append(_PlannedPart(plan, own, start, first - 1))
    for node in program.kept:
        blocks[node].kept = True
    kept = [(n, blocks[node]) for n, node in enumerate(nodes) if node in program.kept]
    capacities = slots.allocate(parts, inputs, [block for _, block in kept], target, reuse)
    return Plan(
        tuple([dispatch for part in parts for dispatch in part.dispatches()]),
        tuple(capacities[len(inputs) :]),
        tuple((position, block.slot) for position, block in kept),
        _joined_conditions(parts, words),
        find_dependence(program, [position for position, _ in kept]),
    )


def _joined_conditions(parts: Sequence[_PlannedPart], words: Sequence[int]) -> Conditions:
    distances: list[tuple[int, int]] = []
    apart: list[Views] = []
    ranges: list[tuple[int, int, int]] = []
    for part in parts:
        own = part.plan.conditions
        for a, b in own.distances:
            distances.append((part.number(a), part.number(b)))
        for shape, a_walk, at, b_walk, bt in own.apart:
            apart.append((shape, a_walk, part.word(at), b_walk, part.word(bt)))
        for number, least, most in own.ranges:
            ranges.append((part.number(number), least, most))
    return Conditions(tuple(words), tuple(distances), tuple(apart), tuple(ranges))

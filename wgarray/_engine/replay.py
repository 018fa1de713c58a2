"""Runs a graph again and again, with no Python for each operation."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import ref

import numpy

from wgarray._engine.apply import pack_offsets, point, require_on, twin
from wgarray._engine.graph import Graph, Instruction
from wgarray._engine.plan import Plan
from wgarray._engine.program import Program
from wgarray._engine.tape import other_tapes
from wgarray._errors import surely
from wgarray._graph import Node, Op, Owners, Storage, Value, nobody
from wgarray._levels import Routine
from wgarray._runtime.driver import Command

MAX_VARIANTS = 8  # plans of one stage, for different sets of inputs that it may overwrite


def _is_sole_owner(storage: Storage) -> bool:
    owner = storage.node.owner
    return not isinstance(owner, Owners) or all(x() in (storage, None) for x in owner)


def _hand_over(written: Sequence[Storage], outputs: Sequence[Storage]) -> None:
    for storage, contents in zip(written, outputs):
        point(storage, contents)


class _Variant:
    """A stage's plan, and where its inputs, outputs and scalars are."""

    def __init__(self, stage: "_Stage", overwritten: Sequence[int]) -> None:
        layouts, tape = stage.graph.layouts, stage.tape
        nodes = {n: Node(None, (), b"", layouts[n], tape, nobody) for n in stage.inputs}
        pending, lines = [], {}
        for op, operands, (number,), scalars, _, line in stage.instructions:
            args = pack_offsets([x.offset for x in operands]) + scalars
            inputs = tuple(nodes[x.number] for x in operands)
            node = nodes[number] = Node(op, inputs, args, layouts[number], tape, nobody)  # type: ignore[arg-type]
            pending.append(node)
            lines[node] = line
        kept = {*stage.inputs, *stage.outputs}.difference(overwritten)
        program = Program(pending, {nodes[number] for number in kept})
        numbers, starts = {node: n for n, node in nodes.items()}, program.first_words()
        self.plan: Plan = tape.make_plan(program)
        self.words = program.words
        self.lines = [lines[node] for node in program.nodes]
        self.inputs = [numbers[node] for node in program.inputs]
        self.outputs = [
            (numbers[program.nodes[position]], program.nodes[position].layout, register)
            for position, register in self.plan.results
        ]
        self.scalars = [
            (which, starts[nodes[n]])
            for which, n in enumerate(stage.graph.scalars)
            if nodes.get(n) in starts
        ]


class _Stage:
    """Operations with no routine between them, planned as a whole."""

    def __init__(self, graph: Graph, instructions: list[Instruction], later: set[int]) -> None:
        self.graph, self.instructions, self.tape = graph, instructions, instructions[0].tape
        made = {step.results[0] for step in instructions}
        self.inputs = sorted({x.number for step in instructions for x in step.operands} - made)
        self.outputs = sorted(made & later)
        self._variants: dict[tuple[int, ...], _Variant] = {}

    def _variant(self, overwritten: tuple[int, ...]) -> _Variant:
        if overwritten not in self._variants:
            if len(self._variants) >= MAX_VARIANTS:
                del self._variants[next(iter(self._variants))]
            self._variants[overwritten] = _Variant(self, overwritten)
        return self._variants[overwritten]

    def run(self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]) -> None:
        """`spent` are the inputs that nothing needs afterwards, unless it owns them too."""
        self.tape.exclusively(self._run, held, spent, scalars)

    def _run(
        self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]
    ) -> None:
        self.tape.commit(*self.prepare(held, spent, scalars), nobody)

    def prepare(
        self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]
    ) -> tuple[Plan, list[Command], Any]:
        """What to commit. The outputs are added to `held`, and are right once that is done."""
        tape = self.tape
        if other_tapes:
            require_on(tape, [held[n] for n in self.inputs])
        inputs = dict(zip(self.inputs, tape.leases([held[n].node for n in self.inputs])))
        overwritten = tuple([n for n in spent if _is_sole_owner(held[n])])
        variant = self._variants.get(overwritten) or self._variant(overwritten)
        words, plan = variant.words, variant.plan
        if variant.scalars:
            words = words.copy()
            for which, start in variant.scalars:
                data = numpy.frombuffer(scalars[which], numpy.uint32)
                words[start : start + len(data)] = data
        leases = tape.with_room(plan.reserve, [inputs[n] for n in variant.inputs], tape.context)
        for number, layout, register in variant.outputs:
            storage = held[number] = Storage()
            storage.trace = None
            storage.node = Node(None, (), b"", layout, tape, ref(storage))
            storage.node.data = leases[register]
        return plan, plan.commands(words, leases, tape.context), variant.lines


class _Call:
    """A routine between stages."""

    def __init__(self, instruction: Instruction) -> None:
        self._instruction = instruction
        self.inputs = sorted({x.number for x in instruction.operands})

    def run(self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]) -> None:
        routine, operands, numbers = self._instruction[:3]
        assert isinstance(routine, Routine)
        inputs = [Value(held[n], layout, offset) for n, layout, offset in operands]
        held.update((n, twin(x._storage)) for n, x in zip(numbers, routine.evaluate(inputs)))


def _grouping(step: Instruction) -> Any:
    return step.tape if isinstance(step.action, Op) else step.results


class Replay:
    """A graph as plans. Its outputs must each be the whole of a value."""

    def __init__(self, graph: Graph, expendable: Sequence[int] = ()) -> None:
        """`expendable` are the positions of the inputs whose memory may be reused."""
        self._graph = graph
        self._outputs = [x.number for x in graph.outputs]
        groups = [list(group) for _, group in itertools.groupby(graph.instructions, _grouping)]
        precious = {*graph.inputs, *graph.constants} - {graph.inputs[i] for i in expendable}
        later = set(self._outputs)
        self._parts: list[tuple[_Stage | _Call, list[int]]] = []
        for group in reversed(groups):
            is_stage = isinstance(group[0].action, Op)
            part = _Stage(graph, group, later) if is_stage else _Call(group[0])
            self._parts.append((part, [n for n in part.inputs if n not in later | precious]))
            later.update(part.inputs)
        self._parts.reverse()
        # An output that is an input, or is given twice, needs a storage of its own.
        seen = {*graph.inputs, *graph.constants}
        self._shared = []
        for position, number in enumerate(self._outputs):
            if number in seen:
                self._shared.append(position)
            seen.add(number)

    @property
    def is_atomic(self) -> bool:
        """Whether an error can come only before anything has run."""
        return len(self._parts) <= 1

    def __call__(
        self,
        inputs: Sequence[Storage],
        scalars: Sequence[bytes] = (),
        written: Sequence[Storage] = (),
    ) -> list[Storage]:
        """No storage may be given twice if it is expendable. Queues the work without submitting.

        The storages of `written` take the contents of the first outputs: all of them, or none.
        """
        held = dict(zip(self._graph.inputs, inputs))
        held.update(self._graph.constants)
        for part, spent in self._parts:
            if written and isinstance(part, _Stage) and self.is_atomic:
                return part.tape.exclusively(self._update, part, held, spent, scalars, written)
            part.run(held, spent, scalars)
            for number in spent:
                del held[number]
        outputs = self._collect(held)
        if written:
            surely(partial(_hand_over, written, outputs))
        return outputs

    def _update(
        self,
        stage: _Stage,
        held: dict[int, Storage],
        spent: Sequence[int],
        scalars: Sequence[bytes],
        written: Sequence[Storage],
    ) -> list[Storage]:
        """The old contents may be overwritten, so they are given up in the same commit."""
        work, outputs = stage.prepare(held, spent, scalars), self._collect(held)
        stage.tape.commit(*work, partial(_hand_over, written, outputs))
        return outputs

    def _collect(self, held: dict[int, Storage]) -> list[Storage]:
        outputs = [held[number] for number in self._outputs]
        for position in self._shared:
            outputs[position] = twin(outputs[position])
        return outputs

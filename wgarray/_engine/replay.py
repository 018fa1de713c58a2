"""Runs a graph again and again, with no Python for each operation."""

import itertools
from collections.abc import Sequence
from functools import partial
from weakref import ref

import numpy

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF, Op
from wgarray._core.storage import Owners, Storage, nobody
from wgarray._core.value import Value
from wgarray._engine.apply import clone_storage, pack_offsets, rebind, require_on
from wgarray._engine.graph import Equation, Graph
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.open_devices import other_streams
from wgarray._engine.program import Program
from wgarray._engine.stream import Line
from wgarray._errors import run_to_completion
from wgarray._lru import LruCache
from wgarray._runtime.interface import Command

MAX_VARIANTS = 8  # plans of one stage, for different sets of inputs that it may overwrite


def _is_sole_owner(storage: Storage) -> bool:
    owner = storage.node.owner
    return not isinstance(owner, Owners) or all(x() in (storage, None) for x in owner)


def _hand_over(written: Sequence[Storage], outputs: Sequence[Storage]) -> None:
    for storage, contents in zip(written, outputs):
        rebind(storage, contents)


class _Variant:
    """A stage's plan, and where its inputs, outputs and scalars are."""

    def __init__(self, stage: "_Stage", overwritten: Sequence[int]) -> None:
        layouts, stream = stage.graph.layouts, stage.stream
        nodes = {n: Node(LEAF, (), b"", layouts[n], stream, nobody) for n in stage.inputs}
        pending, lines = [], {}
        for op, operands, (number,), scalars, _, line in stage.equations:
            assert isinstance(op, Op)
            args = pack_offsets([x.offset for x in operands]) + scalars
            inputs = tuple(nodes[x.number] for x in operands)
            node = nodes[number] = Node(op, inputs, args, layouts[number], stream, nobody)
            pending.append(node)
            lines[node] = line
        kept = {*stage.inputs, *stage.outputs}.difference(overwritten)
        program = Program(pending, {nodes[number] for number in kept})
        numbers, starts = {node: n for n, node in nodes.items()}, program.first_words()
        self.loaded = stream.plans.make(program)
        self.words = program.words
        self.lines = [lines[node] for node in program.nodes]
        self.inputs = [numbers[node] for node in program.inputs]
        self.outputs = [
            (numbers[program.nodes[position]], program.nodes[position].layout, slot)
            for position, slot in self.loaded.plan.results
        ]
        self.scalars = [
            (which, starts[nodes[n]])
            for which, n in enumerate(stage.graph.scalars)
            if nodes.get(n) in starts
        ]


class _Stage:
    """Operations with no routine between them, planned as a whole."""

    def __init__(self, graph: Graph, equations: list[Equation], later: set[int]) -> None:
        self.graph, self.equations, self.stream = graph, equations, equations[0].stream
        made = {step.results[0] for step in equations}
        self.inputs = sorted({x.number for step in equations for x in step.operands} - made)
        self.outputs = sorted(made & later)
        self._variants: LruCache[tuple[int, ...], _Variant] = LruCache(MAX_VARIANTS)

    def run(self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]) -> None:
        """`spent` are the inputs that nothing needs afterwards, unless it owns them too."""
        self.stream.run_locked(self._run, held, spent, scalars)

    def _run(
        self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]
    ) -> None:
        self.stream.commit(*self.prepare(held, spent, scalars), nobody)

    def prepare(
        self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]
    ) -> tuple[LoadedPlan, list[Command], list[Line]]:
        """What to commit. The outputs are added to `held`, and are right once that is done."""
        stream = self.stream
        if other_streams:
            require_on(stream, [held[n] for n in self.inputs])
        inputs = dict(zip(self.inputs, stream.leases([held[n].node for n in self.inputs])))
        overwritten = tuple([n for n in spent if _is_sole_owner(held[n])])
        variant = self._variants.get(overwritten)
        if variant is None:
            variant = self._variants.put(overwritten, _Variant(self, overwritten))
        words, loaded = variant.words, variant.loaded
        if variant.scalars:
            words = words.copy()
            for which, start in variant.scalars:
                data = numpy.frombuffer(scalars[which], numpy.uint32)
                words[start : start + len(data)] = data
        leases = stream.with_room(loaded.reserve, [inputs[n] for n in variant.inputs])
        for number, layout, slot in variant.outputs:
            storage = held[number] = Storage()
            storage.marks = None
            storage.node = Node(LEAF, (), b"", layout, stream, ref(storage))
            storage.node.data = leases[slot]
        return loaded, loaded.commands(words, leases), variant.lines


class _Call:
    """A routine between stages."""

    def __init__(self, equation: Equation) -> None:
        self._equation = equation
        self.inputs = sorted({x.number for x in equation.operands})

    def run(self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]) -> None:
        op, operands, numbers = self._equation[:3]
        assert isinstance(op, HigherOrderOp)
        inputs = [Value(held[n], layout, offset) for n, layout, offset in operands]
        held.update((n, clone_storage(x._storage)) for n, x in zip(numbers, op.evaluate(inputs)))


def _grouping(step: Equation) -> object:
    return step.stream if isinstance(step.action, Op) else step.results


class Replay:
    """A graph as plans. Its outputs must each be the whole of a value."""

    def __init__(self, graph: Graph, expendable: Sequence[int] = ()) -> None:
        """`expendable` are the positions of the inputs whose memory may be reused."""
        self._graph = graph
        self._outputs = [x.number for x in graph.outputs]
        groups = [list(group) for _, group in itertools.groupby(graph.equations, _grouping)]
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
                return part.stream.run_locked(self._update, part, held, spent, scalars, written)
            part.run(held, spent, scalars)
            for number in spent:
                del held[number]
        outputs = self._collect(held)
        if written:
            run_to_completion(partial(_hand_over, written, outputs))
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
        stage.stream.commit(*work, partial(_hand_over, written, outputs))
        return outputs

    def _collect(self, held: dict[int, Storage]) -> list[Storage]:
        outputs = [held[number] for number in self._outputs]
        for position in self._shared:
            outputs[position] = clone_storage(outputs[position])
        return outputs

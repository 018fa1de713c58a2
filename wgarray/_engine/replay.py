"""A replay: a graph that is planned once, and then runs with no Python for each operation."""

import itertools
from collections.abc import Sequence
from functools import partial
from weakref import ref

import numpy

from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.home import other_homes
from wgarray._core.node import Node
from wgarray._core.primitive import LEAF, Op
from wgarray._core.storage import Owners, Storage, move, nobody
from wgarray._core.value import Value
from wgarray._engine.apply import clone_storage, pack_offsets, require_on
from wgarray._engine.graph import Equation, Graph
from wgarray._engine.late_errors import this_thread
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.program import Program
from wgarray._engine.stream import Line
from wgarray._errors import run_to_completion
from wgarray._lru import LruCache
from wgarray._runtime.interface import Command

MAX_VARIANTS = 8  # the plans of one stage, for different sets of inputs that it may overwrite


def _is_sole_owner(storage: Storage) -> bool:
    """Return whether no other storage shares this one's node, which is to be overwritten."""
    node = storage.node
    if node.host is not None:
        node.stream.release_constant(node)
    owner = node.owner
    return not isinstance(owner, Owners) or all(x() in (storage, None) for x in owner.values())


def _hand_over(written: Sequence[Storage], outputs: Sequence[Storage]) -> None:
    """Give each written storage the contents of the output in its position, which is used up."""
    for storage, contents in zip(written, outputs):
        node = contents.node
        if storage.node is not node:
            if type(node.owner) is ref:  # a node with one owner is quicker to hand on again
                node.owner = nobody
            move(storage, node)


class _StagePlan:
    """A stage's plan for one set of overwritten inputs, and where its values are in it."""

    def __init__(self, stage: "_PlannedStage", overwritten: Sequence[int]) -> None:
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


class _PlannedStage:
    """A run of equations on one device with no higher-order op, planned as a whole."""

    def __init__(self, graph: Graph, equations: list[Equation], later: set[int]) -> None:
        self.graph, self.equations, self.stream = graph, equations, equations[0].stream
        made = {x.results[0] for x in equations}
        self.inputs = sorted({x.number for equation in equations for x in equation.operands} - made)
        self.outputs = sorted(made & later)
        self._variants: LruCache[tuple[int, ...], _StagePlan] = LruCache(MAX_VARIANTS)

    def run(self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]) -> None:
        """Queue the stage, and add its outputs to `held`, the storages by value number.

        The graph has no further use for the inputs in `spent`, so they may be overwritten unless
        another storage shares them.
        """
        self.stream.run_on([held[n] for n in self.inputs], self._run, held, spent, scalars)

    def _run(
        self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]
    ) -> None:
        self.stream.commit(*self.prepare(held, spent, scalars), nobody)

    def prepare(
        self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]
    ) -> tuple[LoadedPlan, list[Command], list[Line]]:
        """Return the arguments of `Stream.commit`, and add the outputs to come to `held`."""
        stream = self.stream
        if other_homes:
            require_on(stream, [held[n] for n in self.inputs])
        inputs = dict(zip(self.inputs, stream.leases([held[n].node for n in self.inputs])))
        overwritten = tuple([n for n in spent if _is_sole_owner(held[n])])
        variant = self._variants.get(overwritten)
        if variant is None:
            variant = self._variants.put(overwritten, _StagePlan(self, overwritten))
        words, loaded = variant.words, variant.loaded
        if variant.scalars:
            words = words.copy()
            for which, start in variant.scalars:
                data = numpy.frombuffer(scalars[which], numpy.uint32)
                words[start : start + len(data)] = data
        leases = stream.with_room(loaded.reserve, [inputs[n] for n in variant.inputs])
        for number, layout, slot in variant.outputs:
            storage = held[number] = Storage()
            storage.marks = storage.mirror = storage.account = None
            storage.node = Node(LEAF, (), b"", layout, stream, ref(storage))
            storage.node.data = leases[slot]
        first_bit = 0
        if stream.late_errors.is_active or loaded.plan.dependence.checks:
            sources = [held[n].node for n in variant.inputs]
            results = [held[n].node for n, _, _ in variant.outputs]
            first_bit = stream.prepare_checks(loaded, words, sources, results, this_thread.serial)
        return loaded, loaded.commands(words, leases, first_bit), variant.lines


class _HostStage:
    """A higher-order op, which Python evaluates between planned stages."""

    def __init__(self, equation: Equation) -> None:
        self._equation = equation
        self.inputs = sorted({x.number for x in equation.operands})

    def run(self, held: dict[int, Storage], spent: Sequence[int], scalars: Sequence[bytes]) -> None:
        op, operands, numbers = self._equation[:3]
        assert isinstance(op, HigherOrderOp)
        inputs = [Value(held[n], layout, offset) for n, layout, offset in operands]
        held.update((n, clone_storage(x._storage)) for n, x in zip(numbers, op.evaluate(inputs)))


def _grouping(equation: Equation) -> object:
    """Return a key that is equal for neighbouring equations of the same stage."""
    return equation.stream if isinstance(equation.action, Op) else equation.results


class Replay:
    """A graph as a series of stages. Each of its outputs must be the whole of a value."""

    def __init__(self, graph: Graph, donated: Sequence[int] = ()) -> None:
        """Split a graph into stages. The inputs at the `donated` positions may be overwritten."""
        self._graph = graph
        self._outputs = [x.number for x in graph.outputs]
        groups = [list(group) for _, group in itertools.groupby(graph.equations, _grouping)]
        protected = {*graph.inputs, *graph.constants} - {graph.inputs[i] for i in donated}
        later = set(self._outputs)
        self._parts: list[tuple[_PlannedStage | _HostStage, list[int]]] = []
        for group in reversed(groups):
            is_stage = isinstance(group[0].action, Op)
            part = _PlannedStage(graph, group, later) if is_stage else _HostStage(group[0])
            self._parts.append((part, [n for n in part.inputs if n not in later | protected]))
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
        """Queue the graph's work without submitting it, and return its outputs.

        No donated storage may be given twice. The storages in `written` take the contents of the
        first outputs, which must not be used again: either all of them do, or none. The caller then
        holds the locks of their streams.
        """
        held = dict(zip(self._graph.inputs, inputs))
        held.update(self._graph.constants)
        for part, spent in self._parts:
            if written and isinstance(part, _PlannedStage) and self.is_atomic:
                arguments = part, held, spent, scalars, written
                return part.stream.run_on([*inputs, *written], self._update, *arguments)
            part.run(held, spent, scalars)
            for number in spent:
                del held[number]
        outputs = self._collect(held)
        if written:
            run_to_completion(partial(_hand_over, written, outputs))
        return outputs

    def _update(
        self,
        stage: _PlannedStage,
        held: dict[int, Storage],
        spent: Sequence[int],
        scalars: Sequence[bytes],
        written: Sequence[Storage],
    ) -> list[Storage]:
        """Run the only stage and update `written` in one commit.

        The stage may overwrite their old contents, so no interrupt may come between the two.
        """
        work, outputs = stage.prepare(held, spent, scalars), self._collect(held)
        stage.stream.commit(*work, partial(_hand_over, written, outputs))
        return outputs

    def _collect(self, held: dict[int, Storage]) -> list[Storage]:
        """Return the outputs, each in a storage of its own."""
        outputs = [held[number] for number in self._outputs]
        for position in self._shared:
            outputs[position] = clone_storage(outputs[position])
        return outputs

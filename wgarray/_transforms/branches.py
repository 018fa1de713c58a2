"""A choice between two graphs, and a graph that is recomputed instead of saved."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from wgarray._array.convert import download
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke
from wgarray._engine.graph import Graph
from wgarray._engine.replay import Replay
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import MathValue, copy
from wgarray._primitives.scalar import table
from wgarray._transforms.batch_trace import BatchTrace, over_batch
from wgarray._transforms.boundary import picked, spread
from wgarray._transforms.jvp_trace import or_zeros, run_jvp
from wgarray._transforms.tracing import call_traced, result_layouts
from wgarray._transforms.vjp_trace import linearize


class _Graphs(HigherOrderOp):
    """Runs one of some graphs of one signature. Their inputs follow `own` inputs of its own."""

    name: str
    own: int

    def __init__(self, graphs: list[Graph]) -> None:
        self.graphs = graphs

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return result_layouts(self.graphs[0])

    def again(self, inputs: Sequence[Value], function: Callable[[Graph], Any]) -> list[Value]:
        """The same kind of routine, with a function of each graph in its place."""
        thunks = [functools.partial(function, graph) for graph in self.graphs]
        return call_traced(self.name, thunks, type(self), inputs[: self.own])

    def depending(self, flags: Sequence[Any]) -> list[bool]:
        found = [graph.depending(flags[self.own :]) for graph in self.graphs]
        return [any(column) for column in zip(*found)]

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        pairs = zip(self.depending(tangents), self.abstract_eval(inputs))
        moving = [flag and is_inexact(layout.dtype) for flag, layout in pairs]

        def with_tangents(graph: Graph) -> list[Value]:
            results, found = run_jvp(graph, inputs[self.own :], tangents[self.own :])
            return results + or_zeros(picked(found, moving), picked(results, moving))

        found = self.again(inputs, with_tangents)
        return found[: len(moving)], spread(found[len(moving) :], moving)

    def pulled(self, graph: Graph, inputs: Sequence[Value], wanted: Any, given: Any) -> list[Value]:
        """The cotangents of the wanted inputs, from a second run."""
        _, pullback = linearize(graph, inputs[self.own :], wanted[self.own :])
        found = picked(pullback(given, last=True), wanted[self.own :])
        return or_zeros(found, picked(inputs, wanted))

    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        def pull(given: list[Value | None]) -> list[Value | None]:
            found = self.again(inputs, lambda graph: self.pulled(graph, inputs, wanted, given))
            return spread(found, wanted)

        return invoke(self, inputs), pull

    def batch(
        self, trace: Any, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        wanted, given, flags = self.depending(batched), inputs[self.own :], batched[self.own :]

        def on_batch(graph: Graph) -> list[Value]:
            return over_batch(graph, given, flags, BatchTrace(trace.name, trace.size), wanted)

        return self.again(inputs, on_batch), wanted


class Checkpoint(_Graphs):
    name, own, inline = "checkpoint", 0, True

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return self.graphs[0]([copy(x) for x in inputs])


class Cond(_Graphs):
    """Its own input is the boolean that numbers the graph to run."""

    name, own = "cond", 1

    @functools.cached_property
    def _replays(self) -> list[Replay]:
        return [Replay(graph) for graph in self.graphs]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        found = self._replays[int(download(inputs[0]))]([copy(x)._storage for x in inputs[1:]])
        return list(map(Value, found, self.abstract_eval(inputs)))

    def batch(
        self, trace: Any, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        if not batched[0]:
            return super().batch(trace, inputs, batched)
        # What neither branch changes stays as it is, and so may stay the same for the whole batch.
        no, yes = ([self._passed(graph, x.number) for x in graph.outputs] for graph in self.graphs)
        kept = [a if a == b else None for a, b in zip(no, yes)]
        wanted = [place is None or batched[1 + place] for place in kept]

        def both(given: list[Value]) -> list[Value]:
            rows = zip(kept, *(graph(given[1:]) for graph in self.graphs))
            return [
                table.where(MathValue.of(given[0]), b, a) if k is None else a for k, a, b in rows
            ]

        return over_batch(both, inputs, batched, BatchTrace(trace.name, trace.size), wanted), wanted

    @staticmethod
    def _passed(graph: Graph, number: int) -> int | None:
        return graph.inputs.index(number) if number in graph.inputs else None

"""The higher-order op behind `cond`."""

from collections.abc import Sequence

from wgarray._array.convert import download
from wgarray._core.value import Value
from wgarray._engine.graph import Graph
from wgarray._engine.replay import Replay
from wgarray._locks import cached_property
from wgarray._primitives.elementwise import MathValue, copy
from wgarray._primitives.scalar import table
from wgarray._transforms.batch_trace import BatchTrace, run_batched
from wgarray._transforms.graph_call import GraphCall


class Cond(GraphCall):
    """A choice between two graphs. It runs `graphs[1]` if its first input is true."""

    name, num_selectors = "cond", 1

    @cached_property
    def _replays(self) -> list[Replay]:
        return [Replay(graph) for graph in self.graphs]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        outputs = self._replays[int(download(inputs[0]))]([copy(x)._storage for x in inputs[1:]])
        return list(map(Value, outputs, self.abstract_eval(inputs)))

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """Batch the branches. If the predicate is batched, run both and select their results."""
        if not batched[0]:
            return super().batch(trace, inputs, batched)
        # An input that both branches return unchanged needs no selection, and may stay unbatched.
        no, yes = map(_forwarded_inputs, self.graphs)
        forwarded = [a if a == b else None for a, b in zip(no, yes)]
        batched_out = [position is None or batched[1 + position] for position in forwarded]

        def select(values: list[Value]) -> list[Value]:
            rows = zip(forwarded, *(graph(values[1:]) for graph in self.graphs))
            return [
                table.where(MathValue.of(values[0]), b, a) if k is None else a for k, a, b in rows
            ]

        inner = BatchTrace(trace.name, trace.size)
        return run_batched(select, inputs, batched, inner, batched_out), batched_out


def _forwarded_inputs(graph: Graph) -> list[int | None]:
    """Return, for each output of a graph, the position of the input that it is, or else None."""
    inputs = graph.inputs
    return [inputs.index(x.number) if x.number in inputs else None for x in graph.outputs]

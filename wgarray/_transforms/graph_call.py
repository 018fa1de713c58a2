"""The rules that `cond` and `checkpoint` share, as ops that call a graph."""

import functools
from collections.abc import Callable, Sequence

from wgarray._core.higher_order import HigherOrderOp, Pullback
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke
from wgarray._engine.graph import Graph
from wgarray._layouts import Layout
from wgarray._transforms.batch_trace import BatchTrace, run_batched
from wgarray._transforms.jvp_trace import instantiate_zeros, run_jvp
from wgarray._transforms.masks import compress, expand
from wgarray._transforms.tracing import result_layouts, trace_and_invoke
from wgarray._transforms.vjp_trace import linearize


class GraphCall(HigherOrderOp):
    """An op that runs one of some graphs, which all have the same signature.

    Each rule transforms the graphs, and invokes an op of the same class on the new ones. Reverse
    mode keeps only the inputs as residuals, and runs the graph again in the backward pass.

    Attributes:
        name: The function that the user called, for messages.
        num_selectors: How many of the first inputs choose the graph. The graph takes the rest.
    """

    name: str
    num_selectors: int

    def __init__(self, graphs: list[Graph]) -> None:
        self.graphs = graphs

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return result_layouts(self.graphs[0])

    def _invoke_transformed(
        self, inputs: Sequence[Value], transform: Callable[[Graph], list[Value]]
    ) -> list[Value]:
        """Invoke an op of this class in which `transform(graph)` takes the place of each graph."""
        thunks = [functools.partial(transform, graph) for graph in self.graphs]
        return trace_and_invoke(self.name, thunks, type(self), inputs[: self.num_selectors])

    def _dependent_results(self, mask: Sequence[bool]) -> list[bool]:
        """Return which results depend, in any of the graphs, on the inputs in the mask."""
        masks = [graph.depending(mask[self.num_selectors :]) for graph in self.graphs]
        return [any(column) for column in zip(*masks)]

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        dependent = self._dependent_results([x is not None for x in tangents])
        layouts, n = self.abstract_eval(inputs), self.num_selectors
        nonzero = [flag and is_inexact(x.dtype) for flag, x in zip(dependent, layouts)]

        def graph_jvp(graph: Graph) -> list[Value]:
            results, tangents_out = run_jvp(graph, inputs[n:], tangents[n:])
            return results + instantiate_zeros(
                compress(tangents_out, nonzero), compress(results, nonzero)
            )

        outputs = self._invoke_transformed(inputs, graph_jvp)
        return outputs[: len(nonzero)], expand(outputs[len(nonzero) :], nonzero)

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], Pullback]:
        n = self.num_selectors

        def graph_vjp(cotangents: list[Value | None], graph: Graph) -> list[Value]:
            _, graph_pullback = linearize(graph, inputs[n:], wanted[n:])
            cotangents_in = compress(graph_pullback(cotangents, last=True), wanted[n:])
            return instantiate_zeros(cotangents_in, compress(inputs, wanted))

        def pullback(cotangents: list[Value | None]) -> list[Value | None]:
            transform = functools.partial(graph_vjp, cotangents)
            return expand(self._invoke_transformed(inputs, transform), wanted)

        return invoke(self, inputs), pullback

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        batched_out, n = self._dependent_results(batched), self.num_selectors

        def graph_batch(graph: Graph) -> list[Value]:
            inner = BatchTrace(trace.name, trace.size)
            return run_batched(graph, inputs[n:], batched[n:], inner, batched_out)

        return self._invoke_transformed(inputs, graph_batch), batched_out

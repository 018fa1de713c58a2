"""The higher-order ops behind `custom_jvp` and `custom_vjp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Generic, TypeAlias, TypeVar

from wgarray import _layouts
from wgarray._array.convert import stream_among
from wgarray._core.higher_order import FlatFunction, HigherOrderOp, Pullback
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, placeholder, stream_for
from wgarray._layouts import Layout
from wgarray._primitives.elementwise import copy, zeros_like
from wgarray._primitives.reduce import SUM, reduce
from wgarray._transforms.batch_trace import BatchTrace, run_batched
from wgarray._transforms.custom_closures import Closure, traced_closure_error
from wgarray._transforms.jvp_trace import instantiate_zeros
from wgarray._transforms.linear_trace import as_rule_zeros, run_linear
from wgarray._transforms.tracing import result_layouts, trace
from wgarray._transforms.vjp_trace import linearize

# From primals and tangents, to results and their tangents. Zeros are given as values, not as None.
FlatJvp: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], tuple[list[Value], list[Value]]]
# From primals, to results and their pullback, whose zeros are likewise values.
FlatVjp: TypeAlias = Callable[[Sequence[Value]], tuple[list[Value], FlatFunction]]
Rule = TypeVar("Rule")


def placeholders_like(values: Sequence[Value]) -> list[Value]:
    """Return the values' shapes, dtypes and devices, as placeholders that hold no memory."""
    return [placeholder(_layouts.dense(x.shape, x.dtype), stream_for([x])) for x in values]


class _CustomOp(HigherOrderOp, Generic[Rule]):
    """A flat function with a derivative rule. Its last inputs are the closure constants."""

    inline = True

    def __init__(self, function: FlatFunction, rule: Rule, closure: Closure) -> None:
        self.function, self.rule, self.closure = function, rule, closure

    def _require_constant_closure(self, nonzero: Sequence[object]) -> None:
        """Raise TypeError if a closure constant needs a derivative, which no rule can give."""
        if any(self.closure.constants(nonzero)):
            raise traced_closure_error()

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        copies, stream = [copy(x) for x in inputs], stream_among(inputs)
        graph, _, written = trace("a custom function", lambda _: self.function(copies), [], stream)
        return result_layouts(graph)[len(written) :]

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        return [copy(x) for x in self.function([copy(x) for x in inputs])]

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """Batch the function and its rule with this trace, since they may close over its values."""
        function = functools.partial(run_batched, self.function, batched=batched, trace=trace)
        op = type(self)(function, self._batched_rule(trace, batched), self.closure)
        results = invoke(op, inputs)
        return results, [True] * len(results)

    def _batched_rule(self, trace: BatchTrace, batched: Sequence[bool]) -> Rule:
        """Return the rule for a whole batch, in which every result has a batch axis."""
        raise NotImplementedError


class CustomJvpOp(_CustomOp[FlatJvp]):
    """A call of a `custom_jvp` function. Reverse mode transposes its rule."""

    name, has_plain_jvp = "custom_jvp", True

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        self._require_constant_closure(tangents)
        results, tangents_out = self.rule(inputs, as_rule_zeros(tangents, inputs))
        return results, [*tangents_out]

    def _batched_rule(self, trace: BatchTrace, batched: Sequence[bool]) -> FlatJvp:
        n = len(batched)

        def flat_rule(values: list[Value]) -> list[Value]:
            return [x for part in self.rule(values[:n], values[n:]) for x in part]

        def rule(
            primals: Sequence[Value], tangents: Sequence[Value]
        ) -> tuple[list[Value], list[Value]]:
            outputs = run_batched(flat_rule, [*primals, *tangents], [*batched, *batched], trace)
            return outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]

        return rule


class CustomVjpOp(_CustomOp[FlatVjp]):
    """A call of a `custom_vjp` function."""

    name = "custom_vjp"

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], Pullback]:
        self._require_constant_closure(wanted)
        results, pullback = self.rule(inputs)
        abstract_results = placeholders_like(results)

        def backward(cotangents: list[Value | None]) -> list[Value | None]:
            given = instantiate_zeros(cotangents, abstract_results)
            return self._pull_back(pullback, given)

        return results, backward

    def _pull_back(self, pullback: FlatFunction, given: list[Value]) -> list[Value | None]:
        """Call the rule's pullback, and follow the structural zeros through it."""
        return run_linear(self.name, lambda x: (None, pullback([*filter(None, x)])), given)[1]

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        """Apply the transpose of the pullback. Reverse mode finds it, since that is linear."""
        self._require_constant_closure(tangents)
        results, pullback = self.rule(inputs)
        wanted = [is_inexact(x.dtype) for x in results]
        _, pushforward = linearize(pullback, [zeros_like(x) for x in results], wanted)
        return results, pushforward(tangents, last=True)

    def _batched_rule(self, trace: BatchTrace, batched: Sequence[bool]) -> FlatVjp:
        def rule(primals: Sequence[Value]) -> tuple[list[Value], FlatFunction]:
            pullbacks = []

            def forward(values: list[Value]) -> list[Value]:
                results, pullback = self.rule(values)
                pullbacks.append(pullback)
                return results

            def backward(cotangents: list[Value]) -> list[Value]:
                found = run_batched(pullbacks[0], cotangents, [True] * len(cotangents), trace)
                return [x if b else reduce(SUM, x, (0,)) for x, b in zip(found, batched)]

            return run_batched(forward, primals, batched, trace), backward

        return rule


class StructuralVjpOp(CustomVjpOp):
    """A call of a function whose backward rule keeps structural zeros by itself."""

    def _pull_back(self, pullback: FlatFunction, given: list[Value]) -> list[Value | None]:
        return [*pullback(given)]

"""The higher-order ops behind `scan`, `fori_loop` and `while_loop`.

A loop's body is a graph, and each rule builds another loop with a transformed body. As in JAX,
`consts` are the closure constants, `carry` passes from step to step, `xs` are the arrays of which
each step reads one row, and `ys` are the arrays to which each step gives one row.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias, TypeVar

from wgarray import _layouts
from wgarray._array.convert import download, stream_among
from wgarray._core.higher_order import FlatFunction, HigherOrderOp, Pullback
from wgarray._core.storage import Storage
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, is_inexact
from wgarray._engine.apply import invoke, placeholder, whole
from wgarray._engine.capture import CaptureTrace
from wgarray._engine.graph import Graph, Reference
from wgarray._engine.replay import Replay
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout
from wgarray._locks import cached_property
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import MathValue, absent_like, copy, fill
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.reduce import ANY, reduce
from wgarray._primitives.scalar import table
from wgarray._transforms.batch_trace import BatchTrace, broadcast_batch, run_batched
from wgarray._transforms.flattening import usage_error
from wgarray._transforms.jvp_trace import instantiate_zeros, run_jvp
from wgarray._transforms.masks import compress, expand
from wgarray._transforms.tracing import invoke_with_state, result_layouts, trace
from wgarray._transforms.vjp_trace import linearize

T = TypeVar("T")

# One step of a scan: from the carry and a row of each of `xs`, to a new carry and the rows of `ys`.
ScanBody: TypeAlias = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


def _dense(x: Value, skip: int = 0) -> Layout:
    """Return the C-order layout of a value without its first `skip` axes."""
    return _layouts.dense(x.shape[skip:], x.dtype)


def _swap_leading_axes(values: Sequence[Value], mask: Sequence[bool]) -> list[Value]:
    """Exchange the first two axes of the values in the mask: the steps and the batch."""
    return [views.permute(x, (1, 0, *range(2, x.ndim))) if f else x for x, f in zip(values, mask)]


def _row(x: Value, index: MathValue) -> tuple[Value, Value]:
    """Return the view and the offset by which `gather` and `scatter` reach a C-order row."""
    return views.permute(x, range(1, x.ndim)), index * (x.size // x.shape[0])


def _split_in_three(items: Sequence[T], first: int, second: int) -> tuple[list[T], ...]:
    """Split a sequence into lists of the two given lengths, and the rest."""
    return list(items[:first]), list(items[first : first + second]), list(items[first + second :])


class _Loop(HigherOrderOp):
    """A loop from `consts`, the first carry and any `xs`, to the last carry and any `ys`.

    Attributes:
        graph: The body. It takes and gives the same, but with one row of each of `xs` and `ys`.
    """

    def __init__(self, graph: Graph, num_consts: int, num_carry: int) -> None:
        self.graph, self.num_consts, self.num_carry = graph, num_consts, num_carry

    def parts(self, per_input: Sequence[T]) -> tuple[list[T], ...]:
        """Split a list with an entry for each input into those of `consts`, the carry and `xs`."""
        return _split_in_three(per_input, self.num_consts, self.num_carry)

    def _fixed_point(
        self, mask: Sequence[bool], inexact_only: bool
    ) -> tuple[list[bool], list[bool]]:
        """Return which inputs and results depend on those in the mask, after any number of steps.

        With `inexact_only`, integers and booleans never count, since they have no tangents.
        """
        mask_in = list(mask)
        possible = [not inexact_only or is_inexact(x.layout.dtype) for x in self.graph.outputs]
        while True:
            reached = [a and b for a, b in zip(self.graph.depending(mask_in), possible)]
            consts, carry, xs = self.parts(mask_in)
            grown = [a or b for a, b in zip(carry, reached)]
            if grown == carry:
                return mask_in, carry + reached[self.num_carry :]
            mask_in = consts + grown + xs

    def _batched_carry(
        self, inputs: Sequence[Value], batched: Sequence[bool], batched_out: list[bool], size: int
    ) -> list[Value]:
        """Return the first carry, with a batch axis on each part that would gain one later."""
        triples = zip(self.parts(inputs)[1], self.parts(batched)[1], batched_out)
        return [broadcast_batch(x, size) if needs and not has else x for x, has, needs in triples]

    def _jvp_loop(
        self, primals: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[ScanBody, list[Value], list[Value], list[bool]]:
        """Return the body, the first carry and the `xs` of a loop that also computes tangents.

        In its carry, `xs` and `ys`, the nonzero tangents come before the primals. The last item
        returned says which results of the original loop have such a tangent.
        """
        given, n = [x is not None for x in tangents], self.num_carry
        nonzero_in, nonzero_out = self._fixed_point(given, inexact_only=True)
        nonzero_carry, nonzero_xs = nonzero_out[:n], self.parts(nonzero_in)[2]
        consts, init, xs = self.parts(primals)
        consts_dot, init_dot, xs_dot = self.parts(tangents)
        first_dot = instantiate_zeros(
            compress(init_dot, nonzero_carry), compress(init, nonzero_carry)
        )
        a, b = len(first_dot), sum(nonzero_xs)

        def body(carry: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            dots = consts_dot + expand(carry[:a], nonzero_carry) + expand(rows[:b], nonzero_xs)
            results, tangents_out = run_jvp(self.graph, consts + carry[a:] + rows[b:], dots)
            dots_out = instantiate_zeros(
                compress(tangents_out, nonzero_out), compress(results, nonzero_out)
            )
            return dots_out[:a] + results[:n], dots_out[a:] + results[n:]

        return body, first_dot + init, [x for x in xs_dot if x is not None] + xs, nonzero_out


class ScanLoop(_Loop):
    """A loop with a fixed number of steps.

    Attributes:
        order: The index of the row that each step reads and writes.
    """

    name = "scan"
    _replay: Replay | None = None  # one step, which the first `evaluate` compiles
    _step_consts: list[Storage]  # what that step takes after the loop's own values

    def __init__(self, graph: Graph, num_consts: int, num_carry: int, order: range) -> None:
        super().__init__(graph, num_consts, num_carry)
        self.order = order

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        layouts, n = result_layouts(self.graph), self.num_carry
        return layouts[:n] + [
            _layouts.dense((len(self.order), *x.shape), x.dtype) for x in layouts[n:]
        ]

    def _compile(self, values: list[Value], num_results: int) -> Replay:
        """Compile one step, which takes its index as a scalar and writes its rows into `ys`.

        `values` are the carry, `ys`, `consts` and `xs`. The step replaces the first `num_results`.
        """
        stream, n, capture = stream_among(values), self.num_carry, CaptureTrace("scan")
        arguments = [placeholder(_dense(x), stream) for x in values]

        def step() -> list[Reference]:
            index = MathValue.of(capture.make_variable(fill((), 0, UINT32, stream)))
            state, consts, xs = _split_in_three(arguments, num_results, self.num_consts)
            rows = [gather(*_row(x, index), distinct=True) for x in xs]
            outputs = self.graph(consts + state[:n] + rows)
            for y, row in zip(state[n:], outputs[n:]):
                view, offset = _row(y, index)
                scatter(view, row, offset)
            return [capture.refer(x) for x in outputs[:n] + state[n:]]

        references = capture.run_inside(step)
        own = [x._storage for x in arguments]
        self._step_consts = [storage for storage in capture.outside if storage not in own]
        return Replay(capture.graph(own + self._step_consts, references, []), range(num_results))

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        consts, results, xs = self.parts([copy(x) for x in inputs])
        stream, layouts = stream_among(inputs), self.abstract_eval(inputs)
        results += [empty(x.shape, x.dtype, stream) for x in layouts[self.num_carry :]]
        if not self.order:
            return results
        self._replay = self._replay or self._compile(results + consts + xs, len(results))
        state = [x._storage for x in results]
        others = [x._storage for x in consts + xs] + self._step_consts
        for index in self.order:
            state = self._replay(state + others, [index.to_bytes(4, "little")])
        return list(map(Value, state, layouts))

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        body, init, xs, nonzero = self._jvp_loop(inputs, tangents)
        carry, ys = run_scan(body, init, xs, self.order)
        a, b = sum(nonzero[: self.num_carry]), sum(nonzero[self.num_carry :])
        return carry[a:] + ys[b:], expand(carry[:a] + ys[:b], nonzero)

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        batched_in, batched_out = self._fixed_point(batched, inexact_only=False)
        (consts, _, xs), n = self.parts(inputs), self.num_carry

        def body(carry: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            inner = BatchTrace(trace.name, trace.size)
            outputs = run_batched(self.graph, consts + carry + rows, batched_in, inner, batched_out)
            return outputs[:n], outputs[n:]

        init = self._batched_carry(inputs, batched, batched_out, trace.size)
        xs = _swap_leading_axes(xs, self.parts(batched_in)[2])
        carry, ys = run_scan(body, init, xs, self.order)
        return carry + _swap_leading_axes(ys, batched_out[n:]), batched_out

    def _linearize_body(
        self, nonzero_in: list[bool], nonzero_out: list[bool], stream: Stream
    ) -> tuple[Graph, Graph, list[Value]]:
        """Split the body's vjp into a forward graph and a backward graph.

        Return the two, and the closure constants of the derivative rules, which both take first.
        The forward graph is the body with the residuals as further outputs. Those are only values
        that depend on the carry, since the backward graph recomputes the rest. The backward graph
        takes `consts`, the rows of `xs`, the residuals, the cotangents of `consts` so far, and the
        cotangents of the results. It gives the cotangents of the inputs.
        """
        count, nonzero_consts = len(nonzero_in), self.parts(nonzero_in)[0]
        layouts = [self.graph.layouts[number] for number in self.graph.inputs]
        cotangent_layouts = compress(layouts, nonzero_consts)
        cotangent_layouts += compress(result_layouts(self.graph), nonzero_out)

        def body_with_consts(primals: list[Value]) -> list[Value]:
            """Return `consts` too, so that the pullback adds to their cotangents so far."""
            return primals[: self.num_consts] + self.graph(primals)

        def body_vjp(values: list[Value]) -> list[Value]:
            results, pullback = linearize(body_with_consts, values[:count], nonzero_in)
            found = pullback(expand(values[count:], nonzero_consts + nonzero_out), last=True)
            cotangents = instantiate_zeros(
                compress(found, nonzero_in), compress(values, nonzero_in)
            )
            return results[self.num_consts :] + cotangents

        # If a checkpoint were traced through, what it recomputes would count as residuals.
        layouts += cotangent_layouts
        joint, read, written = trace("scan", body_vjp, layouts, stream, keeps_ops=True)
        if written:
            problem = "a derivative rule in a loop writes to an outside array"
            raise usage_error(problem, "keep it pure")
        rule_consts, primals, cotangents_out = _split_in_three(joint.inputs, len(read), count)
        consts, carry, rows = self.parts(primals)
        outputs, cotangents_in, _ = _split_in_three(
            joint.outputs, len(nonzero_out), sum(nonzero_in)
        )
        linear = joint.reached(cotangents_out)
        used = [x for step in joint.equations if step.results[0] in linear for x in step.operands]
        needed = {x.number for x in used + cotangents_in}
        residuals = sorted(needed & (joint.reached(carry) - linear))
        outputs += [Reference(number, joint.layouts[number]) for number in residuals]
        forward = joint.part(rule_consts + primals, outputs)
        backward_inputs = rule_consts + consts + rows + residuals + cotangents_out
        backward = joint.part(backward_inputs, cotangents_in)
        return forward, backward, [copy(whole(storage)) for storage in read]

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], Pullback]:
        """Run a scan that stacks the residuals. The pullback is a scan in the opposite order."""
        nonzero_in, nonzero_out = self._fixed_point(wanted, inexact_only=True)
        stream, n = stream_among(inputs), self.num_carry
        forward, backward, rule_consts = self._linearize_body(nonzero_in, nonzero_out, stream)
        consts, init, xs = self.parts(inputs)

        def forward_body(carry: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            outputs = forward(rule_consts + consts + carry + rows)
            return outputs[:n], outputs[n:]

        carry, stacked = run_scan(forward_body, init, xs, self.order)
        num_ys = len(nonzero_out) - n
        results, residuals = carry + stacked[:num_ys], xs + stacked[num_ys:]
        abstract_results = [placeholder(_dense(x), stream) for x in compress(results, nonzero_out)]

        def backward_body(carry: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            k = len(residuals)
            outputs = backward(rule_consts + consts + rows[:k] + carry + rows[k:])
            return outputs[: len(carry)], outputs[len(carry) :]

        def pullback(cotangents: list[Value | None]) -> list[Value | None]:
            given = instantiate_zeros(compress(cotangents, nonzero_out), abstract_results)
            a = sum(nonzero_out[:n])
            first = [absent_like(x) for x in compress(consts, nonzero_in)] + given[:a]
            last, xs_bar = run_scan(backward_body, first, residuals + given[a:], self.order[::-1])
            return expand(last + xs_bar, nonzero_in)

        return results, pullback


class WhileLoop(_Loop):
    """A loop that takes another step while the last value of its carry, a boolean, is true."""

    name = "while"

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return result_layouts(self.graph)

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.graph, range(self.num_consts, self.num_consts + self.num_carry))

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        consts, carry, _ = self.parts([copy(x)._storage for x in inputs])
        layouts = self.abstract_eval(inputs)
        while download(Value(carry[-1], layouts[-1])):
            carry = self._replay(consts + carry)
        return list(map(Value, carry, layouts))

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        body, init, _, nonzero = self._jvp_loop(inputs, tangents)
        carry = run_while(lambda carry: body(carry, [])[0], init)
        return carry[sum(nonzero) :], expand(carry, nonzero)

    def linearize(
        self, inputs: Sequence[Value], wanted: Sequence[bool]
    ) -> tuple[list[Value], Pullback]:
        """Run the loop, and return a pullback that raises if a cotangent ever reaches it."""
        error = usage_error(
            "while_loop has no derivative in reverse mode",
            "use jvp or jacfwd, or a loop of fixed length: scan or fori_loop",
        )

        def pullback(cotangents: list[Value | None]) -> NoReturn:
            raise error

        return invoke(self, inputs), pullback

    def batch(
        self, trace: BatchTrace, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """Batch the body. If the condition is batched, step until the last element is done."""
        batched_in, batched_out = self._fixed_point(batched, inexact_only=False)
        consts, n, has_batched_condition = self.parts(inputs)[0], self.num_carry, batched_out[-1]
        if has_batched_condition:
            batched_out = [True] * n
            batched_in = batched_in[: self.num_consts] + batched_out

        def step_unless_done(values: list[Value]) -> list[Value]:
            pairs = zip(self.graph(values), values[self.num_consts :])
            return [table.where(MathValue.of(values[-1]), new, old) for new, old in pairs]

        def with_condition(carry: list[Value]) -> list[Value]:
            return [*carry, reduce(ANY, carry[-1], (0,))] if has_batched_condition else carry

        def body(carry: list[Value]) -> list[Value]:
            step = step_unless_done if has_batched_condition else self.graph
            inner = BatchTrace(trace.name, trace.size)
            outputs = run_batched(step, consts + carry[:n], batched_in, inner, batched_out)
            return with_condition(outputs)

        init = self._batched_carry(inputs, batched, batched_out, trace.size)
        return run_while(body, with_condition(init))[:n], batched_out


def run_scan(
    body: ScanBody, init: list[Value], xs: list[Value], order: range, name: str = "scan"
) -> tuple[list[Value], list[Value]]:
    """Trace a body and scan it over the rows that `order` gives. Return the last carry and `ys`.

    The arrays that the body closes over and writes are carried too.
    """
    n, layouts = len(init), [*map(_dense, init), *(_dense(x, 1) for x in xs)]

    def flat_body(values: list[Value]) -> list[Value]:
        return [x for part in body(values[:n], values[n:]) for x in part]

    graph, read, written = trace(name, flat_body, layouts, stream_among(init + xs))
    inputs = [*map(whole, read + written), *map(copy, init + xs)]
    loop = ScanLoop(graph, len(read), len(written) + n, order)
    results = invoke_with_state(loop, inputs, written)
    return results[:n], results[n:]


def run_while(body: FlatFunction, init: list[Value]) -> list[Value]:
    """Trace a body, repeat it while the carry's last value is true, and return the last carry."""
    graph, read, written = trace("while_loop", body, list(map(_dense, init)), stream_among(init))
    inputs = [*map(whole, read + written), *map(copy, init)]
    return invoke_with_state(WhileLoop(graph, len(read), len(written) + len(init)), inputs, written)

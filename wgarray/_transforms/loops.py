"""Loops whose bodies are graphs, and their rules. Each rule is another such loop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from wgarray import _layouts
from wgarray._array.convert import download, stream_among
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.value import Value
from wgarray._dtypes import UINT32, is_inexact
from wgarray._engine.apply import invoke, placeholder, whole
from wgarray._engine.capture import CaptureTrace
from wgarray._engine.graph import Graph, Reference
from wgarray._engine.replay import Replay
from wgarray._layouts import Layout
from wgarray._primitives import views
from wgarray._primitives.assign import empty
from wgarray._primitives.elementwise import MathValue, copy, fill, zeros_like
from wgarray._primitives.gather import gather, scatter
from wgarray._primitives.reduce import ANY, reduce
from wgarray._primitives.scalar import table
from wgarray._transforms.batch_trace import BatchTrace, over_batch, repeated
from wgarray._transforms.boundary import misuse, picked, spread
from wgarray._transforms.jvp_trace import Function, or_zeros, run_jvp
from wgarray._transforms.tracing import invoke_with_state, result_layouts, trace
from wgarray._transforms.vjp_trace import linearize

Step = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


def _dense(x: Value, skip: int = 0) -> Layout:
    return _layouts.dense(x.shape[skip:], x.dtype)


def _swapped(values: Sequence[Value], flags: Sequence[bool]) -> list[Value]:
    """With the first two axes exchanged where flagged."""
    return [views.permute(x, (1, 0, *range(2, x.ndim))) if f else x for x, f in zip(values, flags)]


def _row(x: Value, index: MathValue) -> tuple[Value, Value]:
    """One row of a C-order value, as `gather` and `scatter` take it."""
    return views.permute(x, range(1, x.ndim)), index * (x.size // x.shape[0])


class _Loop(HigherOrderOp):
    """Inputs: constants, the carry, and any arrays to walk. Results: the carry, and any stacks."""

    def __init__(self, graph: Graph, constants: int, carried: int) -> None:
        self.graph, self.constants, self.carried = graph, constants, carried

    def parts(self, items: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        a, b = self.constants, self.constants + self.carried
        return list(items[:a]), list(items[a:b]), list(items[b:])

    def settled(self, given: Sequence[Any], floats: bool) -> tuple[list[bool], list[bool]]:
        """The inputs and the results that the flagged inputs reach, in any number of steps."""
        flags, n = [bool(x) for x in given], self.carried
        possible = [not floats or is_inexact(x.layout.dtype) for x in self.graph.outputs]
        while True:
            reached = [a and b for a, b in zip(self.graph.depending(flags), possible)]
            fixed, carry, walked = self.parts(flags)
            grown = [a or b for a, b in zip(carry, reached)]
            if grown == carry:
                return flags, carry + reached[n:]
            flags = fixed + grown + walked

    def batched_carry(
        self, inputs: Sequence[Value], given: Sequence[bool], wanted: Sequence[bool], size: int
    ) -> list[Value]:
        pairs = zip(self.parts(inputs)[1], self.parts(given)[1], wanted)
        return [repeated(x, size) if needs and not has else x for x, has, needs in pairs]

    def with_tangents(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[Step, list[Value], list[Value], list[bool]]:
        """A step, a carry and arrays to walk that have tangents in front; which results get one."""
        (flags, moving), n = self.settled(tangents, floats=True), self.carried
        (fixed, carry, walked), (by_fixed, by_carry, by_walked) = map(
            self.parts, (inputs, tangents)
        )
        first = or_zeros(picked(by_carry, moving[:n]), picked(carry, moving[:n]))
        walking = self.parts(flags)[2]
        a, b = len(first), sum(walking)

        def step(state: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            given = by_fixed + spread(state[:a], moving[:n]) + spread(rows[:b], walking)
            results, found = run_jvp(self.graph, fixed + state[a:] + rows[b:], given)
            moved = or_zeros(picked(found, moving), picked(results, moving))
            return moved[:a] + results[:n], moved[a:] + results[n:]

        return step, first + carry, picked(by_walked, walking) + walked, moving


class _Scan(_Loop):
    def __init__(self, graph: Graph, constants: int, carried: int, order: range) -> None:
        super().__init__(graph, constants, carried)
        self.order = order

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        layouts, n = result_layouts(self.graph), self.carried
        return layouts[:n] + [
            _layouts.dense((len(self.order), *x.shape), x.dtype) for x in layouts[n:]
        ]

    def _compile(self, values: list[Value], changing: int) -> Replay:
        """One step, which takes its number as a scalar and writes its rows into the stacks.

        `values` are the carry, the stacks, the constants and the walked arrays.
        """
        stream, n, capture = stream_among(values), self.carried, CaptureTrace("scan")
        given = [placeholder(_dense(x), stream) for x in values]

        def one_step() -> list[Reference]:
            index = MathValue.of(capture.make_variable(fill((), 0, UINT32, stream)))
            fixed, walked = given[changing:][: self.constants], given[changing + self.constants :]
            rows = [gather(*_row(x, index), distinct=True) for x in walked]
            found = self.graph(fixed + given[:n] + rows)
            for stack, row in zip(given[n:changing], found[n:]):
                view, offset = _row(stack, index)
                scatter(view, row, offset)
            return [capture.refer(x) for x in found[:n] + given[n:changing]]

        outputs = capture.run_inside(one_step)
        own = [x._storage for x in given]
        self._others = [storage for storage in capture.outside if storage not in own]
        return Replay(capture.graph(own + self._others, outputs, []), range(changing))

    _replay: Replay | None = None

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        fixed, carry, walked = self.parts([copy(x) for x in inputs])
        stream, layouts = stream_among(inputs), self.abstract_eval(inputs)
        carry += [empty(x.shape, x.dtype, stream) for x in layouts[self.carried :]]
        if not self.order:
            return carry
        self._replay = self._replay or self._compile(carry + fixed + walked, len(carry))
        state = [x._storage for x in carry]
        others = [x._storage for x in fixed + walked] + self._others
        for index in self.order:
            state = self._replay(state + others, [index.to_bytes(4, "little")])
        return list(map(Value, state, layouts))

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        step, carry, walked, moving = self.with_tangents(inputs, tangents)
        state, stacks = run_scan(step, carry, walked, self.order)
        a, b = sum(moving[: self.carried]), sum(moving[self.carried :])
        return state[a:] + stacks[b:], spread(state[:a] + stacks[:b], moving)

    def batch(
        self, trace: Any, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        (flags, wanted), n = self.settled(batched, floats=False), self.carried
        fixed, _, walked = self.parts(inputs)

        def step(state: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            inner = BatchTrace(trace.name, trace.size)
            found = over_batch(self.graph, fixed + state + rows, flags, inner, wanted)
            return found[:n], found[n:]

        carry = self.batched_carry(inputs, batched, wanted, trace.size)
        state, stacks = run_scan(step, carry, _swapped(walked, self.parts(flags)[2]), self.order)
        return state + _swapped(stacks, wanted[n:]), wanted

    def _halves(
        self, flags: list[bool], moving: list[bool], stream: Any
    ) -> tuple[Graph, Graph, list[Value]]:
        """A step that also gives what its pullback needs, that pullback, and their own constants.

        The pullback takes the constants, the rows, what was saved, and cotangents: the totals so
        far for the constants, then the results'. What does not depend on the carry is recomputed.
        """
        count, fixed_flags = len(flags), self.parts(flags)[0]
        layouts = [self.graph.layouts[number] for number in self.graph.inputs]
        late = picked(layouts, fixed_flags) + picked(result_layouts(self.graph), moving)

        def passing_constants(given: list[Value]) -> list[Value]:
            return given[: self.constants] + self.graph(given)

        def both(given: list[Value]) -> list[Value]:
            results, pullback = linearize(passing_constants, given[:count], flags)
            found = pullback(spread(given[count:], fixed_flags + moving), last=True)
            return results[self.constants :] + or_zeros(picked(found, flags), picked(given, flags))

        joint, read, written = trace("scan", both, layouts + late, stream)
        if written:
            raise misuse("a derivative rule in a loop writes to an outside array", "keep it pure")
        extra, own, given = (joint.inputs[part] for part in _cuts(len(read), count))
        fixed, carry, rows = self.parts(own)
        results, cotangents = joint.outputs[: len(moving)], joint.outputs[len(moving) :]
        later = joint.reached(given)
        used = [x for s in joint.equations if s.results[0] in later for x in s.operands]
        saved = sorted({x.number for x in used + cotangents} & (joint.reached(carry) - later))
        forward = joint.part(extra + own, results + [Reference(n, joint.layouts[n]) for n in saved])
        backward = joint.part(extra + fixed + rows + saved + given, cotangents)
        return forward, backward, [copy(whole(storage)) for storage in read]

    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        (flags, moving), n = self.settled(wanted, floats=True), self.carried
        forward, backward, extra = self._halves(flags, moving, stream_among(inputs))
        fixed, carry, walked = self.parts(inputs)

        def advance(state: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            found = forward(extra + fixed + state + rows)
            return found[:n], found[n:]

        state, stacks = run_scan(advance, carry, walked, self.order)
        results, known = state + stacks[: len(moving) - n], walked + stacks[len(moving) - n :]
        models = [placeholder(_dense(x), stream_among(inputs)) for x in picked(results, moving)]

        def retreat(totals: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
            found = backward(extra + fixed + rows[: len(known)] + totals + rows[len(known) :])
            return found[: len(totals)], found[len(totals) :]

        def pull(given: list[Value | None]) -> list[Value | None]:
            found, a = or_zeros(picked(given, moving), models), sum(moving[:n])
            totals = [zeros_like(x) for x in picked(fixed, flags)] + found[:a]
            totals, rows = run_scan(retreat, totals, known + found[a:], self.order[::-1])
            return spread(totals + rows, flags)

        return results, pull


def _cuts(first: int, second: int) -> list[slice]:
    return [slice(first), slice(first, first + second), slice(first + second, None)]


class _While(_Loop):
    """The last of the carry says whether to take another step."""

    def abstract_eval(self, inputs: Sequence[Value]) -> list[Layout]:
        return result_layouts(self.graph)

    @functools.cached_property
    def _replay(self) -> Replay:
        return Replay(self.graph, range(self.constants, self.constants + self.carried))

    def evaluate(self, inputs: Sequence[Value]) -> list[Value]:
        fixed, state, _ = self.parts([copy(x)._storage for x in inputs])
        layouts = self.abstract_eval(inputs)
        while download(Value(state[-1], layouts[-1])):
            state = self._replay(fixed + state)
        return list(map(Value, state, layouts))

    def jvp(
        self, inputs: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[list[Value], list[Value | None]]:
        step, carry, _, moving = self.with_tangents(inputs, tangents)
        state = run_while(lambda state: step(state, [])[0], carry)
        return state[sum(moving) :], spread(state, moving)

    def linearize(self, inputs: Sequence[Value], wanted: Sequence[bool]) -> Any:
        error = misuse(
            "while_loop has no derivative in reverse mode",
            "use jvp or jacfwd, or a loop of fixed length: scan or fori_loop",
        )

        def pull(_: Any) -> Any:
            raise error

        return invoke(self, inputs), pull

    def batch(
        self, trace: Any, inputs: Sequence[Value], batched: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        (flags, wanted), fixed = self.settled(batched, floats=False), self.parts(inputs)[0]
        together = not wanted[-1]
        if not together:  # every element steps until the last is done, and then keeps its carry
            wanted = [True] * self.carried
            flags = flags[: self.constants] + wanted

        def held_when_done(given: list[Value]) -> list[Value]:
            pairs = zip(self.graph(given), given[self.constants :])
            return [table.where(MathValue.of(given[-1]), new, old) for new, old in pairs]

        def with_flag(state: list[Value]) -> list[Value]:
            return state if together else [*state, reduce(ANY, state[-1], (0,))]

        def step(state: list[Value]) -> list[Value]:
            body, inner = (
                self.graph if together else held_when_done,
                BatchTrace(trace.name, trace.size),
            )
            return with_flag(over_batch(body, fixed + state[: self.carried], flags, inner, wanted))

        carry = self.batched_carry(inputs, batched, wanted, trace.size)
        return run_while(step, with_flag(carry))[: self.carried], wanted


def run_scan(
    step: Step, carry: list[Value], walked: list[Value], order: range, name: str = "scan"
) -> tuple[list[Value], list[Value]]:
    """The last carry, and the stacked rows that the steps gave. `order` numbers the rows."""
    n, layouts = len(carry), [*map(_dense, carry), *(_dense(x, 1) for x in walked)]

    def flat(given: list[Value]) -> list[Value]:
        return [x for part in step(given[:n], given[n:]) for x in part]

    graph, read, written = trace(name, flat, layouts, stream_among(carry + walked))
    inputs = [*map(whole, read + written), *map(copy, carry + walked)]
    results = invoke_with_state(_Scan(graph, len(read), len(written) + n, order), inputs, written)
    return results[:n], results[n:]


def run_while(step: Function, carry: list[Value]) -> list[Value]:
    """Step while the last of the carry, a boolean, is true."""
    graph, read, written = trace("while_loop", step, list(map(_dense, carry)), stream_among(carry))
    inputs = [*map(whole, read + written), *map(copy, carry)]
    return invoke_with_state(_While(graph, len(read), len(written) + len(carry)), inputs, written)

"""Reverse-mode differentiation.

The forward pass lists each call with its residuals, and the backward pass walks that list from its
end. Each value has one accumulator for its cotangent, the size of its storage. The cotangent of a
view is added through the same view of the accumulator, so reading or writing one row touches only
that row. The cotangents of large slices, as in a stencil, wait to be added all in one pass.
Those of a few parts that fill a value between them, as after `split`, are written side by side.

An accumulator starts as structural zeros, which mask infinite slopes in elements that were never
read. Only the final cotangents, which go to the user, have ordinary zeros instead.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from wgarray import _layouts
from wgarray._core.device_only import device_only
from wgarray._core.higher_order import FlatFunction, HigherOrderOp, Pullback
from wgarray._core.primitive import Op, Scattered, VjpCall, VjpOperand
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._dtypes import is_complex, is_inexact
from wgarray._engine.apply import invoke, run, share, stream_for, unwrap
from wgarray._engine.stream import Stream
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign, empty
from wgarray._primitives.elementwise import MathValue, converted, copy, fill, plain, zeros_like
from wgarray._primitives.pad import padded
from wgarray._primitives.reduce import SUM, reduce, sum_derivative
from wgarray._primitives.scalar.chain_rule import structural_zero
from wgarray._primitives.scatter_add import scatter_add
from wgarray._transforms.custom_closures import require_no_traced_closure
from wgarray._transforms.jvp_trace import instantiate_zeros

MAX_SLICES = 9  # the most cotangents of slices that wait for one pass, and hold memory until then


class _HigherOrderVjpCall(NamedTuple):
    """The counterpart of `VjpCall` for a higher-order op. Its pullback holds the residuals."""

    sources: list[VjpOperand | None]
    results: list[VjpOperand | None]
    pullback: Pullback


class VjpTrace(Trace[int]):
    """The forward pass. A storage's mark is the number of the value that it holds.

    Attributes:
        calls: The calls that depend on the differentiated inputs, in program order.
        num_final: How many of the first values are inputs whose cotangents go to the user.
    """

    differentiates = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.calls: list[VjpCall | _HigherOrderVjpCall] = []
        self.num_final = 0
        self._numbers = itertools.count()

    def new_operand(self, x: Value) -> VjpOperand:
        """Give the present contents of a value's storage a new number, and return the operand."""
        number = next(self._numbers)
        self.mark(x._storage, number)
        return VjpOperand(
            number, x._storage.node.layout, x._layout, x._offset, number < self.num_final
        )

    def operand_of(self, x: Value, any_dtype: bool = False) -> VjpOperand | None:
        """Return which numbered value `x` views and how, or None if it needs no cotangent."""
        number = self.mark_of(x)
        if number is None or not (any_dtype or is_inexact(x._layout.dtype)):
            return None
        return VjpOperand(
            number, x._storage.node.layout, x._layout, x._offset, number < self.num_final
        )

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        sources = [self.operand_of(x) for x in operands]
        if op.is_write:  # a storage that holds floats may be written through a view of its bytes
            sources[0] = self.operand_of(operands[0], any_dtype=True)
        result = run(op, operands, scalars, stream, self.depth)
        has_cotangent = op.is_write or is_inexact(op.result.dtype)
        if has_cotangent and op.primitive.differentiable and any(sources):
            wanted = [x is not None for x in sources]
            residuals = op.primitive.residuals(op, operands, result, wanted)
            self.calls.append(VjpCall(op, sources, self.new_operand(result), scalars, residuals))
        return result

    @device_only
    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        sources, primals = [self.operand_of(x) for x in inputs], [unwrap(x, self) for x in inputs]
        wanted = [x is not None for x in sources]
        if not any(wanted):
            return invoke(op, primals)
        with self.suspended():
            results, pullback = op.linearize(primals, wanted) or _transpose_jvp(op, primals, wanted)
        require_no_traced_closure(results, self)
        results = [copy(x) for x in results]
        numbered = [self.new_operand(x) if is_inexact(x.dtype) else None for x in results]
        self.calls.append(_HigherOrderVjpCall(sources, numbered, pullback))
        return results


class _BackwardPass:
    """One walk back over some calls, with the cotangents so far by the numbers of their values."""

    def __init__(self) -> None:
        # Each accumulator has as many elements as its value's storage, in C order.
        self._totals: dict[int, Value] = {}
        # These accumulators are whole storages that nothing else views, so they may be written.
        self._private: set[int] = set()
        # These final accumulators are known to have no structural zeros left.
        self._plain: set[int] = set()
        # For each value, its layout, and the waiting cotangents of its slices by shape and start.
        self._slices: dict[int, tuple[Layout, dict[tuple[Shape, Shape], Value]]] = {}
        # For each value that had no accumulator, the waiting cotangents of other views of it.
        self._parts: dict[int, list[tuple[VjpOperand, Value]]] = {}

    def _collect_parts(self, number: int) -> None:
        """Add a value's waiting parts to its accumulator, or make one of them if they fill it."""
        parts = self._parts.pop(number)
        if number in self._totals or not _is_partition([source for source, _ in parts]):
            for source, x in parts:
                self._add_in_place(source, x)
            return
        whole = parts[0][0].whole
        total = self._totals[number] = empty(whole.shape, whole.dtype, stream_for([parts[0][1]]))
        for source, x in parts:
            assign(Value(total._storage, source.layout, source.offset), x)
        self._private.add(number)

    def _collect(self, number: int) -> bool:
        """Add a value's waiting slices to its accumulator. Return whether it has a cotangent."""
        if number in self._parts:
            self._collect_parts(number)
        if number in self._slices:
            whole, parts = self._slices.pop(number)
            for (_, starts), x in parts.items():
                self._add_whole(number, padded(x, whole.shape, starts, is_derivative=True))
        return number in self._totals

    def take(self, source: VjpOperand) -> Value | None:
        """Remove and return the finished cotangent of a whole value, or None if it is zero."""
        if not self._collect(source.number):
            return None
        total = views.reshape(self._totals.pop(source.number), source.layout.shape)
        return plain(total) if source.is_final and source.number not in self._plain else total

    def _accumulator_view(self, source: VjpOperand, beside: Value) -> Value:
        """Return a writable view of an accumulator. A new one goes on the device of `beside`."""
        number, whole, layout, offset, is_final = source
        if number not in self._private:
            total = self._totals.get(number)
            if total is None:
                is_plain = is_final or not is_inexact(whole.dtype)
                zero = 0 if is_plain else structural_zero(whole.dtype)
                total = fill(whole.shape, zero, whole.dtype, stream_for([beside]))
                if is_plain:
                    self._plain.add(number)
            self._totals[number] = copy(total)
            self._private.add(number)
        return Value(self._totals[number]._storage, layout, offset)

    def add(
        self, source: VjpOperand, cotangent: Value | Scattered, is_finished: bool = False
    ) -> None:
        """Add the cotangent of a view to the accumulator of the value that it views.

        `is_finished` promises that it has only ordinary zeros if the value is final.
        """
        if isinstance(cotangent, Scattered):
            values, offsets, distinct = cotangent
            values = converted(values, source.layout.dtype)
            scatter_add(self._accumulator_view(source, values), values, offsets, distinct)
            return
        layout, value = _sum_broadcast_axes(source, cotangent)
        is_finished = is_finished or value.size < max(cotangent.size, source.layout.size)
        is_finished = is_finished and is_complex(value.dtype) >= is_complex(layout.dtype)
        value = converted(value, layout.dtype)
        source = source._replace(layout=layout)
        if not _layouts.is_injective(layout.shape, layout.strides):
            scatter_add(self._accumulator_view(source, value), value, None, distinct=False)
        elif layout.size == source.whole.size and layout.dtype == source.whole.dtype:
            self._add_whole(source.number, _in_memory_order(value, layout))
            if is_finished and source.is_final:
                self._plain.add(source.number)
        elif (starts := _start_of_large_slice(source)) is not None:
            parts = self._slices.setdefault(source.number, (source.whole, {}))[1]
            same = parts.get((layout.shape, starts))
            parts[layout.shape, starts] = value if same is None else MathValue.of(same) + value
            if len(parts) == MAX_SLICES:
                self._collect(source.number)
        elif source.number not in self._totals and MAX_SLICES * layout.size >= source.whole.size:
            waiting = self._parts.setdefault(source.number, [])
            waiting.append((source, value))
            if sum(x.size for _, x in waiting) >= source.whole.size:
                self._collect_parts(source.number)
        else:
            self._add_in_place(source, value)

    def _add_in_place(self, source: VjpOperand, value: Value) -> None:
        target = self._accumulator_view(source, value)
        assign(target, MathValue.of(target) + value)

    def _add_whole(self, number: int, value: Value) -> None:
        """Add a cotangent that covers a value's storage, in the storage's order."""
        total = self._totals.get(number)
        self._totals[number] = (
            value if total is None else MathValue.of(views.reshape(total, value.shape)) + value
        )
        self._private.discard(number)

    def run(self, calls: list[VjpCall | _HigherOrderVjpCall]) -> None:
        """Apply the calls' rules from last to first. Emptying the list frees their residuals."""
        cotangents_in: Sequence[Value | Scattered | None]
        while calls:
            call, is_finished = calls.pop(), False
            if isinstance(call, _HigherOrderVjpCall):
                cotangents = [x and self.take(x) for x in call.results]
                cotangents_in = call.pullback(cotangents) if any(cotangents) else []
            elif not self._collect(call.result.number):
                continue
            elif call.op.is_write:
                cotangents_in = self._transpose_write(call)
            else:
                cotangent = self.take(call.result)
                assert cotangent is not None
                cotangents_in = call.op.primitive.vjp(call, cotangent)
                is_finished = call.op.primitive.finishes_cotangents
            for source, part in zip(call.sources, cotangents_in):
                if source is not None and part is not None:
                    self.add(source, part, is_finished)

    def _transpose_write(self, call: VjpCall) -> Sequence[Value | Scattered | None]:
        """Return what a write's rule gives, and pass the rest of the cotangent to the old value."""
        number, old = call.result.number, call.sources[0]
        written = self._accumulator_view(call.result, self._totals[number])
        cotangents_in = call.op.primitive.vjp(call, written)
        total = self._totals.pop(number)
        if old is not None:
            is_first = old.number not in self._totals
            self._add_whole(old.number, total)
            if is_first:
                self._private.add(old.number)
        return cotangents_in


class VjpFunction:
    """The pullback of a function that has run under a `VjpTrace`."""

    def __init__(
        self, trace: VjpTrace, inputs: list[VjpOperand | None], results: list[VjpOperand | None]
    ) -> None:
        self._calls, self._inputs, self._results = trace.calls, inputs, results

    @device_only
    def __call__(
        self, cotangents: Sequence[Value | None], last: bool = False
    ) -> list[Value | None]:
        """Return the inputs' cotangents, given those of the results. None stands for zero.

        `last` promises that there will be no further call, so residuals are freed on the way.
        """
        backward = _BackwardPass()
        for source, x in zip(self._results, cotangents, strict=True):
            if source is not None and x is not None:
                backward.add(source, share(x))
        backward.run(self._calls if last else list(self._calls))
        return [source and backward.take(source) for source in self._inputs]


def linearize(
    function: FlatFunction,
    primals: Sequence[Value],
    wanted: Sequence[bool],
    name: str = "vjp",
    is_final: bool = False,
) -> tuple[list[Value], VjpFunction]:
    """Call a function on copies of the primals, and return its results and its pullback.

    `wanted` says which of the primals need a cotangent. With `is_final`, those cotangents have only
    ordinary zeros, as a user expects.
    """
    trace, inputs = VjpTrace(name), [copy(x) for x in primals]
    trace.num_final = sum(wanted) if is_final else 0
    sources = [trace.new_operand(x) if w else None for x, w in zip(inputs, wanted, strict=True)]

    def traced() -> tuple[list[Value], VjpFunction]:
        results = function(inputs)
        pullback = VjpFunction(trace, sources, [trace.operand_of(x) for x in results])
        return [unwrap(x, trace) for x in results], pullback

    try:
        return trace.run_inside(traced)
    finally:
        trace.calls = []  # marks may outlive the call, and would keep the residuals alive


def _transpose_jvp(
    op: HigherOrderOp, primals: list[Value], wanted: list[bool]
) -> tuple[list[Value], Pullback]:
    """Return an op's results and pullback, by transposing its `jvp` rule.

    That rule is linear in the tangents, so differentiating it in reverse mode gives its transpose.
    """
    results: list[Value] = []

    def linear(tangents: list[Value]) -> list[Value]:
        nonzero = [x if w else None for x, w in zip(tangents, wanted)]
        primals_out, tangents_out = op.jvp(primals, nonzero)
        results.extend(primals_out)
        return instantiate_zeros(tangents_out, results)

    _, pullback = linearize(linear, [zeros_like(x) for x in primals], wanted)
    return results, pullback


def _is_partition(parts: Sequence[VjpOperand]) -> bool:
    """Return whether some views, none of which repeats an element, have each one once in all."""
    whole = parts[0].whole
    if any(x.layout.dtype != whole.dtype for x in parts):
        return False
    return sum(x.layout.size for x in parts) == whole.size and all(
        _layouts.disjoint(a.layout, b.layout, (b.offset - a.offset) * whole.dtype.itemsize)
        for a, b in itertools.combinations(parts, 2)
    )


def _start_of_large_slice(source: VjpOperand) -> Shape | None:
    """Return the index at which a view starts in its storage, if it is a large slice.

    Such a slice has a step of one along each axis, and covers at least half the storage.
    """
    _, whole, layout, offset, _ = source
    if 2 * layout.size < whole.size or layout.dtype != whole.dtype:
        return None
    if len(layout.shape) != len(whole.shape):
        return None
    starts = tuple(map(int, numpy.unravel_index(offset, whole.shape)))
    axes = zip(starts, layout.shape, layout.strides, whole.shape, whole.strides)
    fits = all(start + n <= size and (n == 1 or a == b) for start, n, a, size, b in axes)
    return starts if fits else None


def _sum_broadcast_axes(source: VjpOperand, cotangent: Value) -> tuple[Layout, Value]:
    """Sum a view's cotangent over the axes along which the view was broadcast.

    Return the view's layout with those axes cut to length one, and the sum.
    """
    layout = source.layout
    shape = _layouts.broadcast_shapes([layout.shape, cotangent.shape])
    strides = _layouts.walk(layout, shape)
    x = views.broadcast(cotangent, shape)
    repeated = tuple(
        a for a, (size, step) in enumerate(zip(shape, strides)) if size > 1 and not step
    )
    if repeated:
        x = reduce(SUM, x, repeated) if source.is_final else sum_derivative(x, repeated)
        x = views.unsqueeze(x, repeated)
    return _layouts.strided(x.shape, strides, layout.dtype), x


def _in_memory_order(x: Value, layout: Layout) -> Value:
    """Undo the flips and the transposition of a view that covers its storage."""
    if layout.contiguous:
        return x
    x = views.flip(x, [axis for axis, stride in enumerate(layout.strides) if stride < 0])
    return views.permute(x, sorted(range(x.ndim), key=lambda axis: -abs(layout.strides[axis])))

"""Reverse-mode differentiation: a record of calls, and the backward walk over it.

Each recorded value has one accumulator, the size of its storage. The cotangent of a read is added
through the same view, so reading or writing a row costs a row. Those of large slices, as in a
stencil, wait to be added all in one pass.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from wgarray import _layouts
from wgarray._core.higher_order import HigherOrderOp
from wgarray._core.primitive import Op, VjpCall, VjpOperand
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._dtypes import is_inexact
from wgarray._engine.apply import invoke, run, share, stream_for, unwrap
from wgarray._layouts import Layout, Shape
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import MathValue, cast, copy, fill, zeros_like
from wgarray._primitives.gather import Scattered
from wgarray._primitives.pad import padded
from wgarray._primitives.reduce import SUM, reduce
from wgarray._primitives.scatter_add import scatter_add
from wgarray._transforms.closures import require_no_closure
from wgarray._transforms.jvp_trace import Function, or_zeros

MAX_SLICES = 9  # that wait for one pass; each holds its cotangent until then


class _Joint(NamedTuple):
    """A recorded routine."""

    sources: list[VjpOperand | None]
    results: list[VjpOperand | None]
    pull: Callable[[list[Value | None]], Sequence[Value | None]]


class VjpTrace(Trace):
    """The calls that depend on some inputs. A storage's mark is the number of its value."""

    differentiates = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.calls: list[VjpCall | _Joint] = []
        self._numbers = itertools.count()

    def follow(self, x: Value) -> VjpOperand:
        """Give a storage's present value a new number."""
        number = next(self._numbers)
        self.mark(x._storage, number)
        return VjpOperand(number, x._storage.node.layout, x._layout, x._offset)

    def source_of(self, x: Value, any_dtype: bool = False) -> VjpOperand | None:
        number = self.mark_of(x)
        if number is None or not (any_dtype or is_inexact(x._layout.dtype)):
            return None
        return VjpOperand(number, x._storage.node.layout, x._layout, x._offset)

    def process_op(self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Any) -> Value:
        sources = [self.source_of(x) for x in operands]
        if op.is_write:  # floats may be kept in a storage that is written as bytes
            sources[0] = self.source_of(operands[0], any_dtype=True)
        result = run(op, operands, scalars, stream, self.depth)
        carries = op.is_write or is_inexact(op.result.dtype)
        if carries and op.primitive.differentiable and any(sources):
            saved = op.primitive.residuals(op, operands, result, [x is not None for x in sources])
            self.calls.append(VjpCall(op, sources, self.follow(result), scalars, saved))
        return result

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        sources, plain = [self.source_of(x) for x in inputs], [unwrap(x, self) for x in inputs]
        wanted = [x is not None for x in sources]
        if not any(wanted):
            return invoke(op, plain)
        with self.suspended():
            results, pull = op.linearize(plain, wanted) or _transposed(op, plain, wanted)
        require_no_closure(results, self)
        results = [copy(x) for x in results]
        numbered = [self.follow(x) if is_inexact(x.dtype) else None for x in results]
        self.calls.append(_Joint(sources, numbered, pull))
        return results


class Cotangents:
    def __init__(self) -> None:
        self._totals: dict[int, Value] = {}  # each with as many elements as its storage, in C order
        self._private: set[int] = set()  # totals that are whole storages which nothing else views
        self._slices: dict[int, tuple[Layout, dict[tuple[Shape, Shape], Value]]] = {}

    def _has(self, number: int) -> bool:
        """Whether a value has a cotangent, which is then all in its total."""
        if number in self._slices:
            whole, parts = self._slices.pop(number)
            for (_, starts), x in parts.items():
                self._add_whole(number, padded(x, whole.shape, starts))
        return number in self._totals

    def take(self, source: VjpOperand) -> Value | None:
        """Remove the finished cotangent of a whole value."""
        if not self._has(source.number):
            return None
        return views.reshape(self._totals.pop(source.number), source.layout.shape)

    def _open(self, source: VjpOperand, like: Value) -> Value:
        """A writable view of an accumulator."""
        number, whole, layout, offset = source
        if number not in self._private:
            total = self._totals.get(number)
            if total is None:
                total = fill(whole.shape, 0, whole.dtype, stream_for([like]))
            self._totals[number] = copy(total)
            self._private.add(number)
        return Value(self._totals[number]._storage, layout, offset)

    def add(self, source: VjpOperand, cotangent: Value | Scattered) -> None:
        if isinstance(cotangent, Scattered):
            values, offsets, distinct = cotangent
            scatter_add(self._open(source, values), values, offsets, distinct)
            return
        layout, value = _without_repeats(source.layout, cotangent)
        value = cast(value, layout.dtype)
        source = source._replace(layout=layout)
        if not _layouts.is_injective(layout.shape, layout.strides):
            scatter_add(self._open(source, value), value, None, distinct=False)
        elif layout.size == source.whole.size and layout.dtype == source.whole.dtype:
            self._add_whole(source.number, _in_memory_order(value, layout))
        elif (starts := _start_of_large_slice(source)) is not None:
            parts = self._slices.setdefault(source.number, (source.whole, {}))[1]
            same = parts.get((layout.shape, starts))
            parts[layout.shape, starts] = value if same is None else MathValue.of(same) + value
            if len(parts) == MAX_SLICES:
                self._has(source.number)
        else:
            target = self._open(source, value)
            assign(target, MathValue.of(target) + value)

    def _add_whole(self, number: int, value: Value) -> None:
        total = self._totals.get(number)
        self._totals[number] = (
            value if total is None else MathValue.of(views.reshape(total, value.shape)) + value
        )
        self._private.discard(number)

    def run(self, calls: list[VjpCall | _Joint]) -> None:
        """Walk the calls backwards. The list is used up, so saved values are freed on the way."""
        while calls:
            call = calls.pop()
            if isinstance(call, _Joint):
                given = [x and self.take(x) for x in call.results]
                found = call.pull(given) if any(given) else []
            elif not self._has(call.result.number):
                continue
            elif call.op.is_write:
                found = self._undo_write(call)
            else:
                cotangent = self.take(call.result)
                assert cotangent is not None
                found = call.op.primitive.vjp(call, cotangent)
            for source, part in zip(call.sources, found):
                if source is not None and part is not None:
                    self.add(source, part)

    def _undo_write(self, call: VjpCall) -> Sequence[Any]:
        number, old = call.result.number, call.sources[0]
        found = call.op.primitive.vjp(call, self._open(call.result, self._totals[number]))
        total = self._totals.pop(number)
        if old is not None:
            is_first = old.number not in self._totals
            self._add_whole(old.number, total)
            if is_first:
                self._private.add(old.number)
        return found


class Pullback:
    """The function from the cotangents of some results to those of the inputs. None is zero."""

    def __init__(
        self, record: VjpTrace, inputs: list[VjpOperand | None], results: list[VjpOperand | None]
    ) -> None:
        self._calls, self._inputs, self._results = record.calls, inputs, results

    def __call__(self, given: Sequence[Value | None], last: bool = False) -> list[Value | None]:
        """The `last` call frees the saved values as it goes."""
        cotangents = Cotangents()
        for source, x in zip(self._results, given, strict=True):
            if source is not None and x is not None:
                cotangents.add(source, share(x))
        cotangents.run(self._calls if last else list(self._calls))
        return [source and cotangents.take(source) for source in self._inputs]


def linearize(
    function: Function, inputs: Sequence[Value], wanted: Sequence[bool], name: str = "vjp"
) -> tuple[list[Value], Pullback]:
    """A function's results and its pullback. It works on copies of the inputs."""
    record, copies = VjpTrace(name), [copy(x) for x in inputs]
    sources = [record.follow(x) if w else None for x, w in zip(copies, wanted, strict=True)]

    def follow() -> tuple[list[Value], Pullback]:
        results = function(copies)
        pullback = Pullback(record, sources, [record.source_of(x) for x in results])
        return [unwrap(x, record) for x in results], pullback

    try:
        return record.run_inside(follow)
    finally:
        record.calls = []  # marks may outlive the call, and would keep the saved values alive


def _transposed(
    op: HigherOrderOp, inputs: list[Value], wanted: list[bool]
) -> tuple[list[Value], Any]:
    """The pullback of a routine's tangents, which are linear, is its own."""
    results: list[Value] = []

    def tangents_of(given: list[Value]) -> list[Value]:
        found = op.jvp(inputs, [x if w else None for x, w in zip(given, wanted)])
        results.extend(found[0])
        return or_zeros(found[1], results)

    _, pullback = linearize(tangents_of, [zeros_like(x) for x in inputs], wanted)
    return results, pullback


def _start_of_large_slice(source: VjpOperand) -> Shape | None:
    """Where a view starts along each axis, if it is plain slices of at least half its storage."""
    _, whole, layout, offset = source
    if 2 * layout.size < whole.size or (layout.dtype, len(layout.shape)) != (
        whole.dtype,
        len(whole.shape),
    ):
        return None
    starts = tuple(map(int, numpy.unravel_index(offset, whole.shape)))
    axes = zip(starts, layout.shape, layout.strides, whole.shape, whole.strides)
    fits = all(start + n <= size and (n == 1 or a == b) for start, n, a, size, b in axes)
    return starts if fits else None


def _without_repeats(layout: Layout, x: Value) -> tuple[Layout, Value]:
    """Sum a cotangent over the axes along which its view stands still."""
    shape = _layouts.broadcast_shapes([layout.shape, x.shape])
    strides = _layouts.walk(layout, shape)
    x = views.broadcast(x, shape)
    repeated = tuple(
        a for a, (size, step) in enumerate(zip(shape, strides)) if size > 1 and not step
    )
    if repeated:
        x = views.unsqueeze(reduce(SUM, x, repeated), repeated)
    return _layouts.strided(x.shape, strides, layout.dtype), x


def _in_memory_order(x: Value, layout: Layout) -> Value:
    """Undo the flips and the transposition of a view that covers its storage."""
    if layout.contiguous:
        return x
    x = views.flip(x, [axis for axis, stride in enumerate(layout.strides) if stride < 0])
    return views.permute(x, sorted(range(x.ndim), key=lambda axis: -abs(layout.strides[axis])))

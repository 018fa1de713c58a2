"""The backward walk over a record.

Each recorded value has one accumulator, the size of its storage. The cotangent of a read is added
through the same view, so reading or writing a row costs a row.
"""

from wgarray import _view
from wgarray._engine.apply import tape_for
from wgarray._graph import Record, Source, Value
from wgarray._primitives import views
from wgarray._primitives.assign import assign
from wgarray._primitives.elementwise import Term, cast, copy, fill
from wgarray._primitives.gather import Scattered
from wgarray._primitives.reduce import SUM, reduce
from wgarray._primitives.sort import scatter_add
from wgarray._view import Layout


class Cotangents:
    def __init__(self) -> None:
        self._totals: dict[int, Value] = {}  # each with as many elements as its storage, in C order
        self._private: set[int] = set()  # totals that are whole storages which nothing else views

    def take(self, source: Source) -> Value | None:
        """Remove the finished cotangent of a whole value."""
        total = self._totals.pop(source.number, None)
        if total is None:
            return None
        return views.reshape(total, source.layout.shape)

    def _open(self, source: Source, like: Value) -> Value:
        """A writable view of an accumulator."""
        number, whole, layout, offset = source
        if number not in self._private:
            total = self._totals.get(number)
            if total is None:
                total = fill(whole.shape, 0, whole.dtype, tape_for([like]))
            self._totals[number] = copy(total)
            self._private.add(number)
        return Value(self._totals[number]._storage, layout, offset)

    def add(self, source: Source, cotangent: Value | Scattered) -> None:
        if isinstance(cotangent, Scattered):
            values, offsets, distinct = cotangent
            scatter_add(self._open(source, values), values, offsets, distinct)
            return
        layout, value = _without_repeats(source.layout, cotangent)
        value = cast(value, layout.dtype)
        source = source._replace(layout=layout)
        if not _view.is_injective(layout.shape, layout.strides):
            scatter_add(self._open(source, value), value, None, distinct=False)
        elif layout.size == source.whole.size and layout.dtype == source.whole.dtype:
            self._add_whole(source.number, _in_memory_order(value, layout))
        else:
            target = self._open(source, value)
            assign(target, Term.of(target) + value)

    def _add_whole(self, number: int, value: Value) -> None:
        total = self._totals.get(number)
        self._totals[number] = (
            value if total is None else Term.of(views.reshape(total, value.shape)) + value
        )
        self._private.discard(number)

    def run(self, record: Record) -> None:
        """Walk the record backwards. It is used up, so saved values are freed along the way."""
        while record.calls:
            call = record.calls.pop()
            number = call.result.number
            if number not in self._totals:
                continue
            if call.op.result is not None:
                cotangent = self.take(call.result)
                assert cotangent is not None
                found = call.op.primitive.pull_back(call, cotangent)
            else:
                found = call.op.primitive.pull_back(
                    call, self._open(call.result, self._totals[number])
                )
                total, old = self._totals.pop(number), call.sources[0]
                if old is not None:
                    is_first = old.number not in self._totals
                    self._add_whole(old.number, total)
                    if is_first:
                        self._private.add(old.number)
            for source, part in zip(call.sources, found):
                if source is not None and part is not None:
                    self.add(source, part)


def _without_repeats(layout: Layout, x: Value) -> tuple[Layout, Value]:
    """Sum a cotangent over the axes along which its view stands still."""
    shape = _view.broadcast_shapes([layout.shape, x.shape])
    strides = _view.walk(layout, shape)
    x = views.broadcast(x, shape)
    repeated = tuple(
        a for a, (size, step) in enumerate(zip(shape, strides)) if size > 1 and not step
    )
    if repeated:
        x = views.unsqueeze(reduce(SUM, x, repeated), repeated)
    return _view.strided(x.shape, strides, layout.dtype), x


def _in_memory_order(x: Value, layout: Layout) -> Value:
    """Undo the flips and the transposition of a view that covers its storage."""
    if layout.contiguous:
        return x
    x = views.flip(x, [axis for axis, stride in enumerate(layout.strides) if stride < 0])
    return views.permute(x, sorted(range(x.ndim), key=lambda axis: -abs(layout.strides[axis])))

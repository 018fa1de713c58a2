"""Batching: running a function of one element on a whole batch.

The function sees placeholders. Each is marked with the storage of the whole batch, which has the
batch axis outermost. So a view of a placeholder is the same view of that storage, with one more
axis and stride in front.
"""

import gc
import weakref
from collections.abc import Sequence

from wgarray import _layouts
from wgarray._core.device_only import device_only
from wgarray._core.higher_order import FlatFunction, HigherOrderOp
from wgarray._core.primitive import Op
from wgarray._core.storage import Storage
from wgarray._core.trace import Trace
from wgarray._core.value import Value
from wgarray._engine.apply import (
    blank,
    invoke,
    placeholder,
    replace,
    share,
    stream_for,
    unwrap,
    whole,
)
from wgarray._engine.stream import Stream
from wgarray._errors import user_line
from wgarray._primitives import views
from wgarray._primitives.assign import empty, is_unwritten, overwrite
from wgarray._primitives.elementwise import copy


class BatchTrace(Trace[Value]):
    """Adds a batch axis to each operation. A storage's mark holds its contents for every element.

    Attributes:
        size: The length of the batch axis.
    """

    hides_values = True

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name)
        self.size = size
        # The storages that were unbatched until a write, with their old contents and its line.
        self._became_batched: weakref.WeakKeyDictionary[Storage, tuple[Value, tuple[str, int]]]
        self._became_batched = weakref.WeakKeyDictionary()

    def element(self, x: Value, shape: _layouts.Shape | None = None) -> Value:
        """Return the placeholder that the function sees for a value whose first axis is the batch.

        `shape` is that of one element, and by default that of `x` without its first axis.
        """
        layout = _layouts.dense(x.shape[1:] if shape is None else shape, x.dtype)
        element = placeholder(layout, stream_for([x]))
        self.mark(element._storage, copy(x))
        return element

    def is_batched(self, x: Value) -> bool:
        """Return whether a value may differ between the elements of the batch."""
        return self.mark_of(x) is not None

    def stacked(self, x: Value) -> Value:
        """Undo `element`: return `x` with the batch axis first, broadcast if `x` is unbatched."""
        contents = self.mark_of(x)
        if contents is None:
            return self._batched_view(unwrap(x, self), 0, x)
        stride, rest = divmod(x._storage.node.layout.nbytes, x.dtype.itemsize)
        return self._batched_view(copy(self._trimmed(x, contents)) if rest else contents, stride, x)

    def _batched_view(self, contents: Value, stride: int, x: Value) -> Value:
        """Return the view `x` of the storage of `contents`, behind a batch axis of this stride."""
        layout = _layouts.strided((self.size, *x.shape), (stride, *x._layout.strides), x.dtype)
        return Value(contents._storage, layout, x._offset)

    def _trimmed(self, x: Value, contents: Value) -> Value:
        """View each element's storage without its last bytes, which do not fill an item of `x`.

        Those bytes misalign the next element, so a view with a wider dtype uses a copy of this.
        """
        nbytes, width = x._storage.node.layout.nbytes, contents.dtype.itemsize
        length = (nbytes - nbytes % x.dtype.itemsize) // width
        return views.restride(contents, (self.size, length), (nbytes // width, 1))

    def before_overwrite(self, target: Value, source: Value) -> None:
        if self.is_batched(source):
            self._note_becoming_batched(target._storage)

    def _note_becoming_batched(self, storage: Storage) -> None:
        if self not in (storage.marks or ()) and storage not in self._became_batched:
            self._became_batched[storage] = unwrap(whole(storage), self), user_line()

    def _prepare_to_write(self, target: Value) -> None:
        """Give the target of a write batched contents that no other storage's mark shares."""
        storage, contents = target._storage, self.mark_of(target)
        if contents is not None:
            self.mark(storage, share(contents))
            return
        self._note_becoming_batched(storage)
        old = self.stacked(whole(storage))
        new = empty(old.shape, old.dtype, stream_for([old])) if is_unwritten(old) else copy(old)
        blank(storage)
        storage.marks = {k: x for k, x in (storage.marks or {}).items() if k.depth > self.depth}
        self.mark(storage, new)

    def process_op(
        self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Stream
    ) -> Value:
        if op.is_write:
            others = [self.stacked(x) for x in operands[1:]]
            self._prepare_to_write(operands[0])
            if self.size:
                target, contents = self.stacked(operands[0]), self.mark_of(operands[0])
                assert contents is not None
                op.primitive.batch(op, [target, *others], scalars)
                if target._storage is not contents._storage:  # the write went to a trimmed copy
                    overwrite(self._trimmed(operands[0], contents), whole(target._storage))
            return operands[0]
        if not self.size:
            return self.element(empty((0, *op.result.shape), op.result.dtype, stream))
        result = op.primitive.batch(op, [self.stacked(x) for x in operands], scalars)
        return self.element(result, op.result.shape)

    def outer_value(self, x: Value) -> Value:
        """Return `x` as the traces outside see it: with the batch axis first, if it is batched."""
        return share(self.stacked(x)) if self.is_batched(x) else unwrap(x, self)

    def inner_values(self, values: Sequence[Value], batched: Sequence[bool]) -> list[Value]:
        """Undo `outer_value` for some values. `batched` says which have a batch axis."""
        return [self.element(x) if b else share(x) for x, b in zip(values, batched, strict=True)]

    @device_only
    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        batched = [self.is_batched(x) for x in inputs]
        values = [self.outer_value(x) for x in inputs]
        if not any(batched):
            return invoke(op, values)
        return self.inner_values(*op.batch(self, values, batched))

    def undo_escaping_writes(self) -> tuple[str, int] | None:
        """Restore each array that a write made batched, and that has outlived the trace.

        Return the user's line for one of those writes, or None if there was none.
        """
        if self._became_batched:
            gc.collect()
        line = None
        for storage, (old, line) in list(self._became_batched.items()):  # noqa: B007
            replace(whole(storage), old)
        return line


def run_batched(
    function: FlatFunction,
    inputs: Sequence[Value],
    batched: Sequence[bool],
    trace: BatchTrace,
    batched_out: Sequence[bool] | None = None,
) -> list[Value]:
    """Call a function once for a whole batch, and return its results.

    `batched` says which inputs have a batch axis. `batched_out` says which results must be given
    one even if they are the same for every element; by default, all must.
    """

    def traced() -> list[Value]:
        results = function(trace.inner_values(inputs, batched))
        mask = [True] * len(results) if batched_out is None else batched_out
        return [
            share(trace.stacked(x)) if b else trace.outer_value(x) for x, b in zip(results, mask)
        ]

    return trace.run_inside(traced)


def broadcast_batch(x: Value, size: int) -> Value:
    """Broadcast a value along a new batch axis of the given length."""
    return views.broadcast(x, (size, *x.shape))

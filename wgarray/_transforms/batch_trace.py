"""Running a function of one element on a whole batch.

The function sees placeholders. Each is marked with the real storage, which has the batch axis
outermost, so a view of the one is the same view of the other with one more stride.
"""

import gc
import weakref
from collections.abc import Sequence
from typing import Any

from wgarray import _layouts
from wgarray._core.higher_order import HigherOrderOp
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
from wgarray._errors import user_line
from wgarray._primitives import views
from wgarray._primitives.assign import empty, is_unwritten, overwrite
from wgarray._primitives.elementwise import copy
from wgarray._transforms.jvp_trace import Function


class BatchTrace(Trace):
    hides_values = True

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name)
        self.size = size
        # Storages that held one value for the whole batch until a line wrote to them.
        self._spread: weakref.WeakKeyDictionary[Storage, tuple[Value, tuple[str, int]]]
        self._spread = weakref.WeakKeyDictionary()

    def element(self, x: Value, shape: _layouts.Shape | None = None) -> Value:
        """What the function sees of a value whose first axis is the batch."""
        layout = _layouts.dense(x.shape[1:] if shape is None else shape, x.dtype)
        found = placeholder(layout, stream_for([x]))
        self.mark(found._storage, copy(x))
        return found

    def is_batched(self, x: Value) -> bool:
        return self.mark_of(x) is not None

    def stacked(self, x: Value) -> Value:
        """The reverse of `element`. A value that is the same throughout is broadcast."""
        contents = self.mark_of(x)
        if contents is None:
            return self._seen_in(unwrap(x, self), 0, x)
        step, rest = divmod(x._storage.node.layout.nbytes, x.dtype.itemsize)
        return self._seen_in(copy(self._reachable(x, contents)) if rest else contents, step, x)

    def _seen_in(self, contents: Value, step: int, x: Value) -> Value:
        layout = _layouts.strided((self.size, *x.shape), (step, *x._layout.strides), x.dtype)
        return Value(contents._storage, layout, x._offset)

    def _reachable(self, x: Value, contents: Value) -> Value:
        """Each element's storage, less the last bytes if they do not fill an item of `x`.

        Those bytes put the next element out of line, so such a view works on a copy of this.
        """
        nbytes, width = x._storage.node.layout.nbytes, contents.dtype.itemsize
        length = (nbytes - nbytes % x.dtype.itemsize) // width
        return views.restride(contents, (self.size, length), (nbytes // width, 1))

    def before_replace(self, storage: Storage) -> None:
        if self not in (storage.marks or ()) and storage not in self._spread:
            self._spread[storage] = unwrap(whole(storage), self), user_line()

    def _prepare_to_write(self, target: Value) -> None:
        storage, contents = target._storage, self.mark_of(target)
        if contents is not None:
            self.mark(storage, share(contents))
            return
        self.before_replace(storage)
        old = self.stacked(whole(storage))
        new = empty(old.shape, old.dtype, stream_for([old])) if is_unwritten(old) else copy(old)
        blank(storage)
        storage.marks = {k: x for k, x in (storage.marks or {}).items() if k.depth > self.depth}
        self.mark(storage, new)

    def process_op(self, op: Op, operands: Sequence[Value], scalars: bytes, stream: Any) -> Value:
        if op.is_write:
            others = [self.stacked(x) for x in operands[1:]]
            self._prepare_to_write(operands[0])
            if self.size:
                target, contents = self.stacked(operands[0]), self.mark_of(operands[0])
                assert contents is not None
                op.primitive.batch(op, [target, *others], scalars)
                if target._storage is not contents._storage:
                    overwrite(self._reachable(operands[0], contents), whole(target._storage))
            return operands[0]
        if not self.size:
            return self.element(empty((0, *op.result.shape), op.result.dtype, stream))
        found = op.primitive.batch(op, [self.stacked(x) for x in operands], scalars)
        return self.element(found, op.result.shape)

    def leaving(self, x: Value) -> Value:
        """`stacked` if it is batched, and otherwise as it is."""
        return share(self.stacked(x)) if self.is_batched(x) else unwrap(x, self)

    def entering(self, values: Sequence[Value], batched: Sequence[bool]) -> list[Value]:
        return [self.element(x) if b else share(x) for x, b in zip(values, batched, strict=True)]

    def process_higher_order(self, op: HigherOrderOp, inputs: Sequence[Value]) -> list[Value]:
        batched = [self.is_batched(x) for x in inputs]
        plain = [self.leaving(x) for x in inputs]
        if not any(batched):
            return invoke(op, plain)
        return self.entering(*op.batch(self, plain, batched))

    def restore_outside(self) -> tuple[str, int] | None:
        """At the end: undo writes to arrays that outlive the batch, and give the line of one."""
        if self._spread:
            gc.collect()
        line = None
        for storage, (old, line) in list(self._spread.items()):  # noqa: B007
            replace(whole(storage), old)
        return line


def over_batch(
    function: Function,
    inputs: Sequence[Value],
    batched: Sequence[bool],
    trace: BatchTrace,
    wanted: Sequence[bool] | None = None,
) -> list[Value]:
    """A function's results, with a batch axis where it is `wanted`, or else in all."""

    def run() -> list[Value]:
        results = function(trace.entering(inputs, batched))
        flags = [True] * len(results) if wanted is None else wanted
        return [share(trace.stacked(x)) if f else trace.leaving(x) for x, f in zip(results, flags)]

    return trace.run_inside(run)


def repeated(x: Value, size: int) -> Value:
    """The same value for each of a batch."""
    return views.broadcast(x, (size, *x.shape))
